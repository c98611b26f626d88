//! A checked program: names resolved, functions and series expanded, constants folded and regions fixed.

mod formula;
mod graph;
mod op;
mod real;

pub use formula::{Formula, Scratch};
pub use graph::{Graph, Leaf, Node, NodeId, Offset, Offsets};
pub use op::{Function, MAX_OPERANDS, Op};
pub use real::{Precision, Real};

use crate::region::{AXES, Point, Region};

/// An index into [`Program::fields`].
pub type FieldId = usize;
/// An index into [`Program::point_sets`].
pub type PointSetId = usize;

/// The values of a field between two assignments.
///
/// Version `f` is field `f` at the start of the step. Version `fields.len() + s` is what statement `s` leaves in
/// its target, so a later version has a larger number.
pub type Version = u32;

#[derive(Clone, Debug)]
pub struct Program {
    pub precision: Precision,
    pub grid: Grid,
    /// `None` where neither the program nor an override gives a number: a run then does one step by default.
    pub steps: Option<u64>,
    pub fields: Vec<Field>,
    pub point_sets: Vec<PointSet>,
    /// The expressions of the statements.
    pub graph: Graph,
    /// The values of [`Leaf::Uniform`]: expressions in `t` alone, computed in f64 and rounded once.
    pub uniforms: Formula,
    pub statements: Vec<Statement>,
    pub records: Vec<Record>,
    pub until: Option<Until>,
    /// Whether results that are denormal become zero during a step.
    pub flush_denormals: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// The declared axes, which are the last `names.len()` of the three.
    pub names: Vec<String>,
    pub size: Point,
}

impl Grid {
    /// The first of the three axes that the program declares.
    pub fn first_axis(&self) -> usize {
        AXES - self.names.len()
    }

    pub fn region(&self) -> Region {
        Region::of_size(self.size)
    }
}

/// An axis of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Axis(usize),
    Time,
    Points(PointSetId),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// In the order of the declaration, which is that of its files. At most one is a point set.
    pub dimensions: Vec<Dimension>,
    /// Declared with a list of axes, and so read-only.
    pub is_table: bool,
    /// In f64. Its leaves are constants, `Coordinate`, `Time`, `PointIndex`, `Random` and reads of earlier fields
    /// over some of the same dimensions. A field over `t` reads, in place of a field that the step assigns, a later
    /// table that keeps that field's start values.
    pub start: Formula,
    pub boundary: [Option<Boundary>; AXES],
}

impl Field {
    pub fn has(&self, dimension: Dimension) -> bool {
        self.dimensions.contains(&dimension)
    }

    pub fn axes(&self) -> [bool; AXES] {
        std::array::from_fn(|axis| self.has(Dimension::Axis(axis)))
    }

    pub fn point_set(&self) -> Option<PointSetId> {
        self.dimensions.iter().find_map(|d| if let Dimension::Points(set) = d { Some(*set) } else { None })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boundary {
    Periodic,
    Nearest,
    Reflect,
    Mirror,
    Constant(f64),
}

impl Boundary {
    /// The index in `0..size` that a read at `index` gives, or `None` for the constant.
    pub fn source(self, index: i64, size: i64) -> Option<i64> {
        match self {
            _ if (0..size).contains(&index) => Some(index),
            Boundary::Constant(_) => None,
            Boundary::Periodic => Some(index.rem_euclid(size)),
            Boundary::Nearest => Some(index.clamp(0, size - 1)),
            Boundary::Reflect => {
                let folded = index.rem_euclid(2 * size);
                Some(folded.min(2 * size - 1 - folded))
            }
            Boundary::Mirror => {
                let period = (2 * size - 2).max(1);
                let folded = index.rem_euclid(period);
                Some(folded.min(period - folded))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct PointSet {
    pub name: String,
    /// Inside the grid; 0 on the axes that the program does not declare. A run may replace them.
    pub positions: Vec<[f64; AXES]>,
}

/// In every statement, each read is inside the grid or covered by its field's boundary, and no region is empty.
#[derive(Clone, Debug)]
pub enum Statement {
    /// Stores `value` on `region`; the other points keep their values.
    Assign { field: FieldId, region: Region, value: NodeId },
    /// Adds `weight * value` at each corner of each point, in list order. `value` has no shifts.
    Inject { field: FieldId, set: PointSetId, value: NodeId },
    /// Interpolates `value`, which has no shifts, at each point. The result is [`Leaf::Result`] of this statement.
    Sample { set: PointSetId, value: NodeId, every: u64 },
    /// The result is [`Leaf::Result`] of this statement. On an axis that `value` does not depend on, `region` is one
    /// point thick and lies at a fixed coordinate that `value` reads, if there is one.
    Reduce { reduction: Reduction, region: Region, value: NodeId, every: u64 },
}

impl Statement {
    pub fn value(&self) -> NodeId {
        let (Statement::Assign { value, .. }
        | Statement::Inject { value, .. }
        | Statement::Sample { value, .. }
        | Statement::Reduce { value, .. }) = self;
        *value
    }

    pub fn target(&self) -> Option<FieldId> {
        match self {
            Statement::Assign { field, .. } | Statement::Inject { field, .. } => Some(*field),
            Statement::Sample { .. } | Statement::Reduce { .. } => None,
        }
    }

    /// The statement runs in the steps where `t + 1` is a multiple of this.
    pub fn every(&self) -> u64 {
        match self {
            Statement::Sample { every, .. } | Statement::Reduce { every, .. } => *every,
            Statement::Assign { .. } | Statement::Inject { .. } => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Min,
    Max,
}

impl Reduction {
    pub fn identity(self) -> f64 {
        match self {
            Reduction::Sum => 0.0,
            Reduction::Min => f64::INFINITY,
            Reduction::Max => f64::NEG_INFINITY,
        }
    }

    pub fn combine(self, a: f64, b: f64) -> f64 {
        match self {
            Reduction::Sum => a + b,
            Reduction::Min => Function::Min.apply(a, b),
            Reduction::Max => Function::Max.apply(a, b),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    pub name: String,
    pub every: u64,
    /// With a point set a row has one value a point; without, one number.
    pub set: Option<PointSetId>,
    /// In f64. Its leaves are constants, `Time`, `PointIndex` and `Result`.
    pub value: Formula,
}

#[derive(Clone, Debug)]
pub struct Until {
    /// A condition. Its leaves are constants, `Time` and `Record`.
    pub condition: Formula,
    /// The scalar records that it names.
    pub records: Vec<usize>,
    /// The least common multiple of their periods, saturating.
    pub every: u64,
}

impl Program {
    /// The field that a version belongs to.
    pub fn field_of(&self, version: Version) -> FieldId {
        match (version as usize).checked_sub(self.fields.len()) {
            None => version as usize,
            Some(statement) => self.statements[statement].target().expect("only assignments make versions"),
        }
    }

    /// The version that a statement makes.
    pub fn version_of(&self, statement: usize) -> Version {
        (self.fields.len() + statement) as Version
    }

    pub fn is_assigned(&self, field: FieldId) -> bool {
        self.statements.iter().any(|statement| statement.target() == Some(field))
    }

    /// The lattice updates of one step: the points of the largest region that a statement computes.
    pub fn updates_per_step(&self) -> f64 {
        let computed = self.statements.iter().filter_map(|statement| match statement {
            Statement::Assign { value, .. } if matches!(self.graph[*value], Node::Leaf(Leaf::Read(_))) => None,
            Statement::Assign { region, .. } | Statement::Reduce { region, .. } => Some(region.volume()),
            Statement::Inject { .. } | Statement::Sample { .. } => None,
        });
        computed.reduce(f64::max).unwrap_or(self.grid.region().volume())
    }
}
