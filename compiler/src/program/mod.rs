//! A checked program: names resolved, functions and series expanded, constants folded and regions fixed.

mod boundary;
mod declaration;
mod denormals;
mod direction;
mod formula;
mod graph;
mod handles;
mod offsets;
mod op;
mod origins;
mod part;
pub mod random;
mod real;
mod reduction;
mod statement;
mod text;
mod verify;
mod whole;

pub use boundary::{Beyond, Boundary, Mode};
pub use declaration::{
    Declared, Dimension, Field, FieldList, Grid, Interpolation, PointSet, Record, RecordAxis,
    Scalar, Until,
};
pub use denormals::Denormals;
pub use direction::Direction;
pub use formula::{Formula, Scratch};
pub use graph::{Graph, Leaf, Node, NodeId, Version};
pub use handles::{FieldId, IdRange, PointSetId, ScalarId};
pub use offsets::{Offset, Offsets, Scale};
pub use op::{Function, MAX_OPERANDS, Op};
pub use origins::{Origin, Origins};
pub use part::{Part, is_hidden};
pub use random::Distribution;
pub use real::{Precision, Real};
pub use reduction::Reduction;
pub use statement::{Operation, Statement, Tape};
pub use whole::Program;
