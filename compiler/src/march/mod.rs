//! The order in which an ordered segment visits the grid. It takes the place of the walk.
//!
//! Axes along which no value passes are cut into *columns*, each of which goes through all blocks while it is in cache.
//! Threads share the columns. Where there are none they share each block, as a wavefront or plane by plane. A block
//! that runs along the rows is computed in a *slab*, in which they lie side by side.
//!
//! Invariant: each point of each sweep is visited once, after all that it depends on, and two threads never hold points
//! of which one depends on the other.

mod course;
mod legs;
mod order;
mod parallelogram;
mod slab;
mod slant;
mod turned;

pub use course::{Course, Front, Sharing};
pub use legs::{Leg, legs};
pub use order::{March, Marcher};
pub use parallelogram::Parallelogram;
pub use slab::{Slab, Span, Tile};
pub use slant::{Bands, Slant};
pub use turned::{Array, Source, turn};
