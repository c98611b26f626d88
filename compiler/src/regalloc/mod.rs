//! Register allocation for the vector IR. An emitter encodes an allocation and the model counts one, so neither needs
//! the other. For Cranelift's targets the result is only an estimate of what Cranelift's own allocator does.

pub mod allocate;
mod belady;
mod machine_op;
pub mod pointers;
