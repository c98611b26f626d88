//! The order in which workers visit a segment of ordered (`along`) blocks.
//!
//! The blocks are sorted into [loop nests](OrderedNest). Axes along which no value passes are cut into *columns*, each
//! of which goes through all nests while it is in cache, and threads share the columns. Where there are none, they
//! share each nest, as a [`Pipeline`] or plane by plane.
//!
//! Where values pass along the rows, a vector cannot run along a row. It then runs across a *band* of rows, each of
//! which lags behind the one before. This is Lamport's [hyperplane](Hyperplane) method. The points that are computed
//! together form a *diagonal*. For `u = u[y-1] + u[x-1]` and a band of three rows, the diagonals are numbered so:
//!
//! ```text
//!            in the field, x ->                in the slab, lanes ->
//! lane 0     0 1 2 3 4 5                       diagonal 0    (0,0)   .     .
//! lane 1     1 2 3 4 5 6                       diagonal 1    (0,1) (1,0)   .
//! lane 2     2 3 4 5 6 7                       diagonal 2    (0,2) (1,1) (2,0)       (y,x)
//! ```
//!
//! A band is transposed into a worker's own [`Slab`], in which each diagonal is contiguous.
//!
//! Invariant: each point of each sweep is visited once, after all that it depends on, and two threads never hold points
//! of which one depends on the other.

mod calls;
mod decomposition;
mod hyperplane;
mod nest;
mod order;
mod parallelogram;
mod slab;
mod tiles;
mod transposed;

pub use calls::{CallScratch, SlabCall};
pub use decomposition::{Decomposition, NestSharing, Owners, Pipeline, SlabSize};
pub use hyperplane::{Bands, Hyperplane};
pub use nest::{OrderedNest, ordered_nests};
pub use order::{Wavefront, WavefrontVisitor};
pub use parallelogram::Parallelogram;
pub use slab::{Slab, SlabTile};
pub use transposed::{ArraySource, SlabArray, slab_arrays};
