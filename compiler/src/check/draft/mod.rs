//! The program so far.

mod assignable;
mod context;
mod fields;
mod point_sets;
mod scalars;
mod step;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use stencilc_grammar::ast::Name;

pub use self::assignable::Assignable;
pub use self::context::EvalContext;
use self::fields::DeclaredFields;
use self::point_sets::PointSets;
pub use self::point_sets::WrittenPositions;
use self::scalars::DeclaredScalars;
pub use self::scalars::StartReduction;
use self::step::StepDraft;
pub use self::step::{CoordinateChoice, Gather, StatementNumber};
use super::errors::Log;
use super::errors::budget::ExpansionBudget;
use super::values::{Lists, TermGraph};
use crate::check::values::Value;
use crate::program::{
    Declared, Dimension, Field, Grid, NodeId, Precision, Scalar, ScalarId, Statement, Until,
    Version,
};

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
    pub point_sets: PointSets,
    pub fields: DeclaredFields,
    /// What each read of a field with `periodic(f)` gives, by the leaves of its parts.
    pub reads_with_factors: FxHashMap<[NodeId; 2], Value>,
    pub scalars: DeclaredScalars,
    /// The order in which start values are computed. Each may read those before it.
    pub start_order: Vec<Declared>,
    pub step: StepDraft,
    pub until: Option<Until>,
}

impl ProgramDraft {
    pub fn new(source: &str, point_sets: &[Name<'_>], log: Log) -> ProgramDraft {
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
            point_sets: PointSets::named(point_sets),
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

    /// The dimensions of a field that names no axes.
    pub fn grid_dimensions(&self) -> Vec<Dimension> {
        self.grid
            .axes
            .iter()
            .copied()
            .map(Dimension::Axis)
            .collect()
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

    pub fn field_of(&self, version: Version) -> &Field {
        // Before the step has statements, every version is that of a start value.
        if let Some(number) = version.index().checked_sub(self.fields.state_count())
            && let Some(Some(statement)) = self.step.statements().get(number)
            && let Some(field) = Statement::versioned(statement)
        {
            return &self.fields[field];
        }
        &self.fields[version.start_field()]
    }
}
