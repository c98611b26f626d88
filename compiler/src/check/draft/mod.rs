//! The program so far.

mod assignable;
mod checks;
mod context;
mod data_axes;
mod fields;
mod listed;
mod point_sets;
mod scalars;
mod step;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

pub use self::assignable::Assignable;
pub use self::checks::{CheckUser, IndexChecks, StoredCheck};
pub use self::context::EvalContext;
use self::data_axes::DeclaredAxes;
use self::fields::DeclaredFields;
pub use self::fields::FactoredRead;
pub use self::listed::ListTables;
use self::point_sets::PointSets;
pub use self::point_sets::WrittenPositions;
use self::scalars::DeclaredScalars;
pub use self::scalars::StartReduction;
use self::step::StepDraft;
pub use self::step::{CoordinateChoice, FinishedStep, Gather, StatementNumber};
use super::errors::Log;
use super::errors::budget::ExpansionBudget;
use super::names::Names;
use super::values::{AxisSet, IndexAxis, Lists, TermGraph, Value};
use crate::program::{
    Boundary, Declared, Dimension, ElementType, Field, FieldId, Formula, Grid, NodeId, Offsets,
    Precision, Scalar, ScalarId, StartKind, Statement, Until, Version,
};

use crate::region::{AXES, Region};

/// What the operations work on. Each part keeps its own invariants, and a function that needs only one takes only that.
pub struct ProgramDraft {
    pub context: EvalContext,
    pub log: Log,
    pub budget: ExpansionBudget,

    pub terms: TermGraph,
    pub lists: Lists,

    pub precision: Precision,
    /// It has no axes before its declaration, and a size of 0 after an error there.
    pub grid: Grid,
    /// How many steps to run, if the program or an override says so.
    pub steps: Option<u64>,
    pub data_axes: DeclaredAxes,
    pub point_sets: PointSets,
    pub fields: DeclaredFields,
    pub list_tables: ListTables,
    /// What each read of a field with `periodic(f)` gives, by the leaves of its parts.
    pub reads_with_factors: FxHashMap<[NodeId; 2], Value>,
    /// The way back from each part of those.
    pub factored_reads: FxHashMap<NodeId, FactoredRead>,
    /// In start values, the operand and the offsets of the shift that each node has come of by being pushed down.
    pub unpushed: FxHashMap<NodeId, (NodeId, Offsets)>,
    /// For the read of each hidden local that holds a sample or a reduction, the same value as a record takes it.
    pub array_results: FxHashMap<NodeId, NodeId>,
    /// The uniform conditions of the `if`s round the expression that is being evaluated, and which way each went.
    pub branches: Vec<(NodeId, bool)>,
    pub checks: IndexChecks,
    pub scalars: DeclaredScalars,
    /// The order in which start values are computed. Each may read those before it.
    pub start_order: Vec<Declared>,
    pub step: StepDraft,
    pub until: Option<Until>,
}

impl ProgramDraft {
    pub fn new(source: &str, names: &Names<'_>, log: Log) -> ProgramDraft {
        ProgramDraft {
            context: EvalContext::Constant,
            log,
            budget: ExpansionBudget::default(),
            terms: TermGraph::default(),
            lists: Lists::default(),
            precision: Precision::default(),
            grid: Grid {
                names: Vec::new(),
                axes: Vec::new(),
                size: [1; 3],
            },
            steps: None,
            data_axes: DeclaredAxes::named(names.data_axes()),
            point_sets: PointSets::named(names.point_sets()),
            list_tables: ListTables::default(),
            factored_reads: FxHashMap::default(),
            unpushed: FxHashMap::default(),
            array_results: FxHashMap::default(),
            branches: Vec::new(),
            checks: IndexChecks::default(),
            fields: DeclaredFields::default(),
            reads_with_factors: FxHashMap::default(),
            scalars: DeclaredScalars::default(),
            start_order: Vec::new(),
            step: StepDraft::new(source),
            until: None,
        }
    }

    pub fn has_given_up(&self) -> bool {
        self.budget.is_spent() || self.log.is_closed()
    }

    /// In the order that a field must have to be assigned: the data axes, the point set, and the axes of the grid.
    pub fn dimensions(&self, axes: AxisSet) -> Vec<Dimension> {
        let data = self.data_axes.among(axes.data).map(Dimension::Data);
        let on_grid = self.grid.axes.iter().filter(|&&axis| axes.grid[axis]);
        data.chain(axes.points.map(Dimension::Points))
            .chain(on_grid.map(|&axis| Dimension::Axis(axis)))
            .collect()
    }

    /// Those among `axes` that take an index, in the same order.
    pub fn index_axes(&self, axes: AxisSet) -> Vec<IndexAxis> {
        let dimensions = self.dimensions(axes).into_iter();
        dimensions.filter_map(IndexAxis::of).collect()
    }

    pub fn axis_name(&self, dimension: impl Into<Dimension>) -> &str {
        match dimension.into() {
            Dimension::Axis(axis) => self.grid.name(axis),
            Dimension::Data(axis) => self.data_axes.name(axis).unwrap_or("the list"),
            Dimension::Points(set) => self.point_sets.name(set),
            Dimension::Time => "t",
        }
    }

    /// A field with no start value and no boundary. It has `indices` on those of the grid's axes that it has.
    pub fn blank_field(
        &self,
        name: String,
        dimensions: Vec<Dimension>,
        indices: Region,
        element: ElementType,
    ) -> Field {
        let mut span = self.grid.region();
        for &dimension in &dimensions {
            if let Dimension::Axis(axis) = dimension {
                span.lo[axis] = indices.lo[axis];
                span.hi[axis] = indices.hi[axis];
            }
        }
        Field {
            name,
            dimensions,
            span,
            is_table: false,
            flat_axes: [false; AXES],
            element,
            start: Formula::default(),
            start_kind: StartKind::Plain,
            start_checks: Vec::new(),
            start_region: None,
            boundary: [Boundary::NONE; AXES],
        }
    }

    /// Whether values are being computed in f32, unless they are wide.
    pub fn computes_in_f32(&self) -> bool {
        self.precision == Precision::F32 && self.context.is_in_step()
    }

    /// Whether a node has the type f64 where others have f32.
    pub fn is_wide(&self, id: NodeId) -> bool {
        self.computes_in_f32() && self.terms.summary(id).is_wide
    }

    /// The type of a hidden field that holds the values of a node.
    pub fn element_for(&self, id: NodeId) -> ElementType {
        if self.computes_in_f32() && !self.is_wide(id) {
            ElementType::F32
        } else {
            ElementType::F64
        }
    }

    /// For the examples in messages.
    pub fn last_axis_name(&self) -> &str {
        self.grid.names.last().map_or("x", String::as_str)
    }

    pub fn add_state_scalar(&mut self, scalar: Scalar) -> ScalarId {
        let id = self.scalars.add_state(scalar);
        self.start_order.push(Declared::Scalar(id));
        id
    }

    /// What a statement leaves in its field.
    pub fn version_made_by(&self, statement: StatementNumber) -> Version {
        Version::new(self.fields.state_count() + statement)
    }

    /// `None` for the table of a list.
    pub fn field_id_of(&self, version: Version) -> Option<FieldId> {
        if ListTables::position_of(version).is_some() {
            return None;
        }
        // Before the step has statements, every version is that of a start value.
        if let Some(number) = version.index().checked_sub(self.fields.state_count())
            && let Some(Some(statement)) = self.step.statements().get(number)
            && let Some(field) = Statement::versioned(statement)
        {
            return Some(field);
        }
        Some(version.start_field())
    }

    pub fn field_of(&self, version: Version) -> &Field {
        match ListTables::position_of(version) {
            Some(position) => self.list_tables.get(position),
            None => &self.fields[self.field_id_of(version).expect("it is no list")],
        }
    }

    /// Whether a version comes of a statement in the ordered block that is open.
    pub fn is_made_in_ordered_block(&self, version: Version) -> bool {
        let first = self.version_made_by(self.step.ordered_opening());
        let maker = version.index().wrapping_sub(self.fields.state_count());
        self.step.blocks.is_ordered && version > first && !self.step.is_hoisted(maker)
    }

    /// That of `periodic(f)`, for the field that has this version.
    pub fn factor_of(&self, version: Version, axis: IndexAxis) -> Option<[f64; 2]> {
        self.fields.factor(self.field_id_of(version)?, axis)
    }

    /// Of the field that has this version.
    pub fn boundary_of(&self, version: Version, axis: IndexAxis) -> Boundary {
        match self.field_id_of(version) {
            Some(field) => self.fields.boundary(field, axis),
            None => Boundary::NONE,
        }
    }
}
