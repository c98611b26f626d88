//! A checked program: names resolved, functions and series expanded, constants folded and regions fixed.

mod boundary;
mod declaration;
mod denormals;
mod direction;
mod element;
mod formula;
mod graph;
mod handles;
mod layers;
mod lookup;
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
    Scalar, Shadow, StartKind, Until,
};
pub use denormals::Denormals;
pub use direction::Direction;
pub use element::ElementType;
pub use formula::{Formula, LookupBatch, Scratch};
pub use graph::{Graph, Leaf, Members, Node, NodeId, Version};
pub use handles::{FieldId, IdRange, PointSetId, ScalarId};
pub use layers::{
    DataAxis, DataIndex, DataRange, Layers, MAX_DATA_AXES, MAX_DATA_LAYERS, MAX_FIELD_DATA_AXES,
};
pub use lookup::{IndexSite, LOOKUP_AXES, Lookup};
pub use offsets::{Offset, Offsets, Scale};
pub use op::{Function, MAX_OPERANDS, Op};
pub use origins::{Origin, Origins};
pub use part::{Part, is_hidden};
pub use random::Distribution;
pub use real::{Precision, Real};
pub use reduction::Reduction;
pub use statement::{Operation, Statement, Tape, is_due};
pub use whole::Program;
