//! A program as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::EntityRef;

use super::declaration::StartKind;
use super::declaration::{Declared, Field, FieldList, Grid, PointSet, Record, Scalar, Until};
use super::graph::{Graph, Leaf, Node, Version};
use super::handles::{FieldId, IdRange, PointSetId, ScalarId};
use super::layers::{DataAxis, Layers};
use super::lookup::IndexSite;
use super::origins::Origins;
use super::real::Precision;
use super::statement::{Operation, Statement, Tape};
use crate::places::Ratios;
use crate::region::Region;

#[derive(Clone, Debug)]
pub struct Program {
    pub precision: Precision,
    pub grid: Grid,
    /// By `DataAxis::number`. One that the compiler made for a list of constants is hidden.
    pub data_axis_names: Vec<String>,
    /// Where the points of each span lie. The programs of a gradient all have those of the original.
    pub ratios: Arc<Ratios>,
    /// `None` where neither the program nor an override gives a number: a run then does one step by default.
    pub steps: Option<u64>,
    /// Those that are part of the state.
    pub fields: Vec<Field>,
    /// Fields that live within a step. Each is first assigned `fresh`.
    pub locals: Vec<Field>,
    /// The lists among `fields`.
    pub lists: Vec<FieldList>,
    /// Those that are part of the state.
    pub scalars: Vec<Scalar>,
    /// How many more scalars live within a step. Each is `Set` before it is read.
    pub local_scalars: usize,
    /// Every field and scalar of the state, in the order in which their start values are computed.
    pub start_order: Vec<Declared>,
    pub point_sets: Vec<PointSet>,
    /// The expressions of the operations.
    pub graph: Graph,
    /// What each [`Leaf::Uniform`] names: an expression of `t` and results, computed in f64 and rounded once.
    pub timeline: Graph,
    /// Those of the step.
    pub statements: Vec<Statement>,
    /// The statements that check a computed index: a `Reduce` by `FirstNonzero`, or a `Sample` that `is_check`. A result
    /// other than 0 ends the run. Nothing else uses their results.
    pub index_checks: BTreeMap<usize, IndexSite>,
    /// The statements that are computed in f64 although the program is in f32. Fixing the arithmetic fills this in.
    pub wide_statements: BTreeSet<usize>,
    pub origins: Origins,
    pub records: Vec<Record>,
    pub until: Option<Until>,
    /// Whether denormal operands and results count as zero during a step.
    pub flush_denormals: bool,
    /// Whether `t` counts down, as in an adjoint.
    pub runs_backwards: bool,
}

impl Program {
    /// A field of the state, or a local.
    pub fn field(&self, field: FieldId) -> &Field {
        match field.index().checked_sub(self.fields.len()) {
            Some(local) => &self.locals[local],
            None => &self.fields[field],
        }
    }

    /// The one in which a statement's expression is computed, once the arithmetic is fixed.
    pub fn precision_of(&self, statement: usize) -> Precision {
        if self.wide_statements.contains(&statement) {
            Precision::F64
        } else {
            self.precision
        }
    }

    pub fn data_axis_name(&self, axis: DataAxis) -> &str {
        &self.data_axis_names[axis.number as usize]
    }

    /// The declared set whose points those of `set` follow, which is usually itself.
    pub fn root_set(&self, set: PointSetId) -> PointSetId {
        self.point_sets[set]
            .shadow_of
            .map_or(set, |shadow| shadow.root)
    }

    /// The axes of the array that a statement gives. The default if it gives one number.
    pub fn result_layers(&self, statement: usize) -> Layers {
        match self.statements[statement].operation() {
            Some(&Operation::Sample { set, layers, .. }) => {
                layers.off_grid(Some(self.root_set(set)))
            }
            Some(&Operation::Reduce { kept, .. }) => kept,
            _ => Layers::default(),
        }
    }

    /// Whether it is one of the programs of a gradient that hand values to each other.
    pub fn has_a_tape(&self) -> bool {
        let is_on_a_tape = |statement: &Statement| matches!(statement, Statement::Tape(_));
        self.runs_backwards || self.statements.iter().any(is_on_a_tape)
    }

    /// The fields of the state.
    pub fn field_ids(&self) -> IdRange<FieldId> {
        FieldId::first(self.fields.len())
    }

    /// The fields of the state, and then the locals.
    pub fn all_field_ids(&self) -> IdRange<FieldId> {
        FieldId::first(self.fields.len() + self.locals.len())
    }

    /// The scalars of the state.
    pub fn scalar_ids(&self) -> IdRange<ScalarId> {
        ScalarId::first(self.scalars.len())
    }

    pub fn point_set_ids(&self) -> IdRange<PointSetId> {
        PointSetId::first(self.point_sets.len())
    }

    pub fn is_local_field(&self, field: FieldId) -> bool {
        field.index() >= self.fields.len()
    }

    pub fn is_local_scalar(&self, scalar: ScalarId) -> bool {
        scalar.index() >= self.scalars.len()
    }

    /// The statement that makes a version, unless it is there when the step starts.
    pub fn maker_of(&self, version: Version) -> Option<usize> {
        version.index().checked_sub(self.fields.len())
    }

    pub fn field_of(&self, version: Version) -> FieldId {
        match self.maker_of(version) {
            Some(statement) => self.statements[statement]
                .versioned()
                .expect("the statement makes a version"),
            None => version.start_field(),
        }
    }

    /// The version that a statement makes.
    pub fn version_of(&self, statement: usize) -> Version {
        Version::new(self.fields.len() + statement)
    }

    /// Each with the number of its statement.
    pub fn operations(&self) -> impl Iterator<Item = (usize, &Operation)> {
        self.statements
            .iter()
            .enumerate()
            .filter_map(|(index, statement)| Some((index, statement.operation()?)))
    }

    /// The grid, each field and each box that a statement covers.
    pub fn boxes(&self) -> impl Iterator<Item = Region> {
        let fields = self
            .fields
            .iter()
            .chain(&self.locals)
            .map(|field| field.span);
        let reduced = self
            .scalars
            .iter()
            .filter_map(|scalar| Some(scalar.reduced?.1));
        let of_start_values =
            self.fields
                .iter()
                .filter_map(|field| match field.start_kind {
                    StartKind::Reduced { region, .. }
                    | StartKind::Sampled { within: region, .. } => Some(region),
                    StartKind::Plain | StartKind::Listed(_) => None,
                });
        let covered = self.operations().map(|(_, operation)| operation.covered());
        fields
            .chain(reduced)
            .chain(of_start_values)
            .chain(covered)
            .chain([self.grid.region()])
    }

    /// Those that stand for layers of the tape.
    pub fn turned_tables(&self) -> impl Iterator<Item = FieldId> {
        self.statements
            .iter()
            .filter_map(|statement| match *statement {
                Statement::Tape(Tape::Turn { table }) => Some(table),
                _ => None,
            })
    }

    pub fn is_assigned(&self, field: FieldId) -> bool {
        self.operations()
            .any(|(_, operation)| operation.target() == Some(field))
    }

    /// The lattice updates of one step: the points of the largest region that a statement computes.
    pub fn updates_per_step(&self) -> f64 {
        let is_copy = |operation: &Operation| match *operation {
            Operation::Assign { value, .. } => {
                matches!(self.graph[value], Node::Leaf(Leaf::Read(_)))
            }
            _ => false,
        };
        self.operations()
            .filter(|(_, operation)| !is_copy(operation) && !operation.is_off_grid())
            .filter_map(|(_, operation)| {
                Some(operation.region()?.volume() * operation.layers().data_count() as f64)
            })
            .reduce(f64::max)
            .unwrap_or(self.grid.region().volume())
    }
}
