//! A JIT compiler for stencil computations.
