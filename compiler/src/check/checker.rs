//! All that is known while a program is checked. The files of the constructs add their methods to it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Budget;
use super::failure::{Failure, Outcome};
use super::limits::MAX_ERRORS;
use super::names::Names;
use super::place::{Local, Place};
use super::progress::{Blocks, Calls, Choice, Gathers, Postponed, Present, WrittenSet};
use super::terms::Terms;
use super::value::{List, Value};
use super::weights::Stencil;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    Declared, Field, FieldId, FieldList, Grid, NodeId, Origins, PointSet, Precision, Record,
    Reduction, Scalar, ScalarId, Statement,
};
use crate::region::{Axis, Point, Region};

/// What is being evaluated, which decides what an expression may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Constant,
    Start,
    Step,
    Record {
        every: u64,
    },
    Until,
    /// The argument of `size` or `zeros`, which is never computed.
    Shape {
        has_lets: bool,
    },
}

impl Context {
    pub fn is_in_step(self) -> bool {
        matches!(self, Context::Step | Context::Record { .. })
    }

    pub fn is_shape(self) -> bool {
        matches!(self, Context::Shape { .. })
    }
}

pub struct Checker<'a> {
    pub names: &'a Names<'a>,
    pub line_starts: Vec<usize>,
    pub errors: Vec<Diagnostic>,
    /// With those that repeat an error.
    pub failures: usize,
    pub warnings: BTreeMap<Span, Diagnostic>,
    pub choices: Vec<Choice>,
    pub budget: Budget,
    pub is_past_a_limit: bool,
    pub context: Context,

    /// The consts and the lets of the step itself, `None` until evaluated without an error.
    pub named: Vec<Option<Value>>,
    pub postponed: Postponed<'a>,
    /// The fields and scalars that are declared so far, `None` for one with an error.
    pub state: Vec<Option<Place>>,
    pub locals: Vec<Local>,
    /// Where the locals of the call being expanded begin.
    pub frame: usize,
    pub calls: Calls,
    pub lists: Vec<List>,
    pub terms: Terms,
    pub weights: FxHashMap<Stencil, Vec<f64>>,

    pub precision: Precision,
    /// It has no axes before its declaration, and a size of 0 after an error there.
    pub grid: Grid,
    /// The greatest size of the grid or any field so far.
    pub widest: Point,
    pub point_sets: Vec<PointSet>,
    pub written_sets: Vec<WrittenSet<'a>>,
    /// The `state_fields` of the state, and then the locals.
    pub fields: Vec<Field>,
    pub state_fields: usize,
    /// Those of the state and of the open blocks.
    pub live_fields: usize,
    pub field_lists: Vec<FieldList>,
    /// Where each field got its rule for each axis.
    pub boundary_rules: FxHashMap<(FieldId, Axis), Span>,
    /// The fields that have been read or assigned, and so can get no more rules.
    pub touched: FxHashSet<FieldId>,
    pub scalars: Vec<Scalar>,
    pub local_scalars: usize,
    pub start_order: Vec<Declared>,
    pub start_reductions: FxHashMap<(Reduction, Region, NodeId), ScalarId>,

    /// `None` where one has been discarded.
    pub statements: Vec<Option<Statement>>,
    pub origins: Origins,
    /// How many of them assign or leave a loop.
    pub effects: u64,
    pub blocks: Blocks,
    pub present: Present,
    pub gathers: Gathers,
    pub records: Vec<Option<Record>>,
}

impl<'a> Checker<'a> {
    pub fn new(source: &str, names: &'a Names<'a>, errors: Vec<Diagnostic>) -> Self {
        let ends_line =
            |(at, end): &(usize, &str)| *end == "\n" || !source[at + 1..].starts_with('\n');
        let later_lines = source
            .match_indices(['\n', '\r'])
            .filter(ends_line)
            .map(|(at, _)| at + 1);
        Checker {
            names,
            line_starts: std::iter::once(0).chain(later_lines).collect(),
            errors,
            failures: 0,
            warnings: BTreeMap::new(),
            choices: Vec::new(),
            budget: Budget::default(),
            is_past_a_limit: false,
            context: Context::Constant,
            named: vec![None; names.value_count],
            postponed: Postponed::default(),
            state: Vec::new(),
            locals: Vec::new(),
            frame: 0,
            calls: Calls::of(names.functions.len()),
            lists: Vec::new(),
            terms: Terms::default(),
            weights: FxHashMap::default(),
            precision: Precision::default(),
            grid: Grid {
                names: Vec::new(),
                axes: Vec::new(),
                size: [1; 3],
            },
            widest: [1; 3],
            point_sets: Vec::new(),
            written_sets: Vec::new(),
            fields: Vec::new(),
            state_fields: 0,
            live_fields: 0,
            field_lists: Vec::new(),
            boundary_rules: FxHashMap::default(),
            touched: FxHashSet::default(),
            scalars: Vec::new(),
            local_scalars: 0,
            start_order: Vec::new(),
            start_reductions: FxHashMap::default(),
            statements: Vec::new(),
            origins: Origins::default(),
            effects: 0,
            blocks: Blocks::default(),
            present: Present::default(),
            gathers: Gathers::default(),
            records: Vec::new(),
        }
    }

    pub fn line_of(&self, span: Span) -> usize {
        self.line_starts
            .partition_point(|&start| start <= span.start)
    }

    /// Checks one declaration. Its error is noted, and checking goes on with the next.
    pub fn attempt<T>(
        &mut self,
        context: Context,
        work: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Option<T> {
        if self.has_given_up() {
            return None;
        }
        self.context = context;
        work(self).map_err(|failure| self.report(failure)).ok()
    }

    pub fn has_given_up(&self) -> bool {
        self.budget.is_spent() || self.is_past_a_limit || self.errors.len() >= MAX_ERRORS
    }

    /// Fails with an error after which nothing more is checked.
    pub fn give_up<T>(&mut self, error: Diagnostic) -> Outcome<T> {
        self.is_past_a_limit = true;
        error.into()
    }

    /// A mistake in a function is reported for its first call only.
    pub fn report(&mut self, failure: Failure) {
        self.failures += 1;
        let Some(error) = failure.into_diagnostic() else {
            return;
        };
        if !self
            .errors
            .iter()
            .any(|known| known.span == error.span && known.message == error.message)
        {
            self.errors.push(error);
        }
    }
}
