//! The statements of the step that have been emitted, and what is known at the end of them.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::assignable::Assignable;
use crate::check::values::AxisSet;
use crate::diagnostic::Span;
use crate::program::{
    Direction, ElementType, FieldId, Layers, NodeId, Origin, Origins, PointSetId, Record,
    Reduction, Statement,
};
use crate::region::Region;

/// An index into [`StepDraft::statements`]. Nodes of the graph name statements by it.
pub type StatementNumber = usize;

/// The open blocks that remain in the program. Those of a constant `if` or a written-out `for` do not.
#[derive(Clone, Copy, Default)]
pub struct OpenBlocks {
    /// Of the branches and loops. A chain of `else if` counts once.
    pub depth: usize,
    /// How many are branches that only the counters of loops decide.
    pub counter_branches: usize,
    /// Whether one is an ordered block.
    pub is_ordered: bool,
}

/// What a statement computes that only gives a value. The parts are those of an `Operation`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Gather {
    Reduce {
        reduction: Reduction,
        region: Region,
        layers: Layers,
        kept: Layers,
        value: NodeId,
    },
    Sample {
        set: PointSetId,
        within: Region,
        layers: Layers,
        value: NodeId,
        is_check: bool,
    },
    /// A hidden local is filled, by an assignment or else by a reduction with a divisor.
    Fill {
        axes: AxisSet,
        span: Region,
        element: ElementType,
        reduction: Option<(Reduction, u64)>,
        region: Region,
        layers: Layers,
        value: NodeId,
    },
}

/// An `if` in an expression, whose condition uses a coordinate.
#[derive(Clone, Copy)]
pub struct CoordinateChoice {
    pub select: NodeId,
    pub condition: Span,
}

/// Which statements gave fields and scalars their present values, as far as that is known.
#[derive(Default)]
struct ReachingDefinitions {
    statements: FxHashMap<Assignable, StatementNumber>,
    /// Whether two ways through the step have met, so that a field without a statement may still have changed.
    has_joined: bool,
}

/// What it takes to discard all that is emitted from some point on.
pub struct Rollback {
    first_statement: StatementNumber,
    effect_count: u64,
    definitions: ReachingDefinitions,
}

#[derive(Default)]
pub struct StepDraft {
    /// Whoever opens a block restores this at its end.
    pub blocks: OpenBlocks,
    /// `None` where one has been discarded. Its number is not used again.
    statements: Vec<Option<Statement>>,
    /// How many of them assign or leave a loop.
    effect_count: u64,
    /// The assignments to hidden locals that are dropped if nothing reads them. They count as no effect.
    temporaries: FxHashSet<StatementNumber>,
    /// The statement that opened the latest ordered block.
    ordered_opening: StatementNumber,
    /// For each statement that was emitted in an ordered block but runs before it, the statement that opens the block.
    hoisted: FxHashMap<StatementNumber, StatementNumber>,
    definitions: ReachingDefinitions,
    /// The statement of each reduction and sample of the open blocks, in the order of those, so that none is taken twice.
    /// Each goes with the period of the record that took it, or with 1: to share between two periods would take it
    /// more often than both together.
    gathers: IndexMap<(Gather, u64), StatementNumber, FxBuildHasher>,
    records: Vec<Record>,
    /// By the numbers in `Binding::Record`, the one or two `records` that hold each. One with an error is missing.
    record_parts: FxHashMap<u32, Range<usize>>,
    /// For the warnings of branches that are never taken.
    choices: Vec<CoordinateChoice>,
    origins: Origins,
    /// The offset at which each line of the source begins.
    line_starts: Vec<usize>,
}

impl StepDraft {
    pub fn new(source: &str) -> StepDraft {
        let mut line_starts = vec![0];
        for (offset, line_break) in source.match_indices(['\n', '\r']) {
            let next = offset + 1;
            if line_break == "\n" || !source[next..].starts_with('\n') {
                line_starts.push(next);
            }
        }
        StepDraft {
            line_starts,
            ..StepDraft::default()
        }
    }

    /// From 1.
    pub fn line_of(&self, span: Span) -> usize {
        self.line_starts
            .partition_point(|&start| start <= span.start)
    }

    pub fn statements(&self) -> &[Option<Statement>] {
        &self.statements
    }

    pub fn effect_count(&self) -> u64 {
        self.effect_count
    }

    /// Checks nothing: statements come through `emit`.
    pub fn push(&mut self, statement: Statement, span: Span) -> StatementNumber {
        let number = self.statements.len();
        if let Some(defined) = defined_by(&statement) {
            self.definitions.statements.insert(defined, number);
        }
        self.effect_count += u64::from(has_effect(&statement));
        if let Statement::Along { .. } = statement {
            self.ordered_opening = number;
        }
        self.origins.lines.push(self.line_of(span));
        self.statements.push(Some(statement));
        number
    }

    /// The statement has a target, and was the last to be pushed.
    pub fn make_temporary(&mut self, statement: StatementNumber) {
        self.temporaries.insert(statement);
        self.effect_count -= 1;
    }

    pub fn ordered_opening(&self) -> StatementNumber {
        self.ordered_opening
    }

    /// Those of the ordered block that is open, if one is.
    pub fn ordered_axes(&self) -> &[Direction] {
        match self.statements.get(self.ordered_opening) {
            Some(Some(Statement::Along { axes })) if self.blocks.is_ordered => axes,
            _ => &[],
        }
    }

    pub fn is_hoisted(&self, statement: StatementNumber) -> bool {
        self.hoisted.contains_key(&statement)
    }

    /// Moves the statements from `first` on before the open ordered block.
    pub fn hoist_since(&mut self, first: StatementNumber) {
        for number in first..self.statements.len() {
            self.hoisted.insert(number, self.ordered_opening);
        }
    }

    pub fn discard_since(&mut self, first: StatementNumber) {
        self.statements[first..].fill(None);
    }

    /// For the start of a loop, where the present values are about to be forgotten anyway.
    pub fn prepare_rollback(&mut self) -> Rollback {
        Rollback {
            first_statement: self.statements.len(),
            effect_count: self.effect_count,
            definitions: std::mem::take(&mut self.definitions),
        }
    }

    pub fn roll_back(&mut self, rollback: Rollback) {
        self.discard_since(rollback.first_statement);
        self.effect_count = rollback.effect_count;
        self.definitions = rollback.definitions;
    }

    /// The statement that gave a field or a scalar its present value, if that is known.
    pub fn definition_of(&self, assignable: Assignable) -> Option<StatementNumber> {
        self.definitions.statements.get(&assignable).copied()
    }

    /// Since the start of the step.
    pub fn may_have_changed(&self, field: FieldId) -> bool {
        self.definitions.has_joined || self.definition_of(Assignable::Field(field)).is_some()
    }

    pub fn forget_definitions(&mut self) {
        self.definitions = ReachingDefinitions {
            has_joined: true,
            ..ReachingDefinitions::default()
        };
    }

    /// Two ways through the step meet here. So neither the present values are known, nor the results of the block that
    /// began with `opening`.
    pub fn join(&mut self, opening: StatementNumber) {
        self.forget_definitions();
        let kept = self
            .gathers
            .partition_point(|_, &statement| statement < opening);
        self.gathers.truncate(kept);
    }

    /// A statement that takes `gather` in all the steps in which one with the period `every` would.
    pub fn find_gather(&self, gather: Gather, every: u64) -> Option<StatementNumber> {
        let with_period = |period| self.gathers.get(&(gather, period)).copied();
        with_period(1).or_else(|| with_period(every))
    }

    pub fn note_gather(&mut self, gather: Gather, every: u64, statement: StatementNumber) {
        self.gathers.insert((gather, every), statement);
    }

    /// By the number in a `Leaf::Record`.
    pub fn record(&self, number: usize) -> &Record {
        &self.records[number]
    }

    pub fn record_parts(&self, binding: u32) -> Option<Range<usize>> {
        self.record_parts.get(&binding).cloned()
    }

    pub fn add_record(&mut self, binding: u32, parts: Vec<Record>) {
        let first = self.records.len();
        self.records.extend(parts);
        self.record_parts.insert(binding, first..self.records.len());
    }

    pub fn choices(&self) -> &[CoordinateChoice] {
        &self.choices
    }

    pub fn note_choice(&mut self, choice: CoordinateChoice) {
        self.choices.push(choice);
    }

    /// What reports call a node.
    pub fn node_name(&self, id: NodeId) -> Option<&str> {
        Some(&self.origins.nodes.get(&id)?.name)
    }

    pub fn name_node(&mut self, id: NodeId, name: Arc<str>, span: Span) {
        let line = Some(self.line_of(span));
        self.origins.nodes.insert(id, Origin { name, line });
    }

    /// Gives a node that has taken the place of another the name of that.
    pub fn pass_name(&mut self, from: NodeId, to: NodeId) {
        if let Some(origin) = self.origins.nodes.get(&from).cloned() {
            self.origins.nodes.entry(to).or_insert(origin);
        }
    }

    /// The step has no errors.
    pub fn finish(self) -> FinishedStep {
        let mut order: Vec<StatementNumber> = (0..self.statements.len()).collect();
        order.sort_by_key(|number| match self.hoisted.get(number) {
            Some(&opening) => (opening, false),
            None => (*number, true),
        });
        FinishedStep {
            order,
            temporaries: self.temporaries,
            statements: self.statements,
            records: self.records,
            origins: self.origins,
        }
    }
}

pub struct FinishedStep {
    /// `None` where one has been discarded.
    pub statements: Vec<Option<Statement>>,
    /// In which they run.
    pub order: Vec<StatementNumber>,
    pub temporaries: FxHashSet<StatementNumber>,
    pub records: Vec<Record>,
    pub origins: Origins,
}

/// The field or the scalar whose value a statement sets or names.
fn defined_by(statement: &Statement) -> Option<Assignable> {
    match statement {
        Statement::OnGrid(operation) => operation.target().map(Assignable::Field),
        Statement::Observe { field } => Some(Assignable::Field(*field)),
        Statement::Get { scalar } | Statement::Set { scalar, .. } => {
            Some(Assignable::Scalar(*scalar))
        }
        Statement::Leave { .. }
        | Statement::If { .. }
        | Statement::Else
        | Statement::Loop { .. }
        | Statement::Along { .. }
        | Statement::End
        | Statement::Tape(_) => None,
    }
}

fn has_effect(statement: &Statement) -> bool {
    match statement {
        Statement::OnGrid(operation) => operation.target().is_some(),
        _ => matches!(statement, Statement::Set { .. } | Statement::Leave { .. }),
    }
}
