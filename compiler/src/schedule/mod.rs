//! Turns each segment of a step into a list of sweeps over buffers.
//!
//! - [`nests`] decides what each loop nest computes: which statements are fused, which expressions are stored, and which
//!   of those stay in ring buffers.
//! - [`slots`] gives every value a buffer.
//! - [`ir`] is the result, with the questions that later stages ask of it.
//!
//! The scheduler knows no machine. A [`Policy`] sets its limits and the model supplies [`OperationCosts`]. Each
//! [`Strategy`] names a policy, and `compile` lets the model rank the [`candidates`] that they give.
//!
//! Invariants: a sweep never reads a point that it writes, except the one being computed and, in an ordered block, those
//! of other planes. Whoever writes a point also writes the ghost cells that mirror it, so a ghost cell is only another
//! name for a point of the grid.

mod ir;
mod nests;
mod policy;
mod scheduler;
mod slots;

pub use ir::access::Access;
pub use ir::blocks::Dependence;
pub use ir::body::{Body, Scalar};
pub use ir::edges::Edges;
pub use ir::ghosts::{ClassId, Ghosts};
pub use ir::handles::{Slot, SweepId};
pub use ir::ring_buffers::{Feed, Producer, RingBuffer, around};
pub use ir::sweeps::{
    BetweenRecords, Block, Buffer, Evaluation, FormulaValue, Kernel, Outcome, PointValue,
    Projection, Schedule, Sweep, Work,
};
pub use policy::{OperationCosts, Policy, Strategy};
pub use scheduler::{Candidate, candidates, schedule};
