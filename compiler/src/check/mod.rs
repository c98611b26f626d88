//! From source text to a [`Program`], or to the reasons why there is none.
//!
//! The text is parsed, `outline` sorts its declarations and `resolve` binds every name. The [`Checker`] then runs the
//! program at compile time: constants give numbers, everything else gives nodes of a graph, and statements are
//! emitted in order. `finish` drops those that nothing uses.

mod assign;
mod block;
mod boundary;
mod budget;
mod builtin;
mod call;
mod coverage;
mod declaration;
mod defines;
mod difference;
mod expression;
mod failure;
mod field;
mod finish;
mod list;
mod names;
mod operator;
mod outline;
mod place;
mod reach;
mod record;
mod reduction;
mod resolve;
mod shift;
mod spelling;
mod start;
mod step;
mod subscript;
mod terms;
mod untaken;
mod value;

use std::collections::BTreeMap;
use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};
use stencilc_grammar::parse_program;

use self::block::Blocks;
use self::budget::Budget;
use self::call::Calls;
use self::declaration::Postponed;
use self::defines::Defines;
use self::difference::Stencil;
use self::failure::{Failure, Outcome};
use self::list::List;
use self::names::Names;
use self::outline::Outline;
use self::place::{Local, Place, Present};
use self::reduction::Gathers;
use self::terms::Terms;
use self::untaken::Choice;
use self::value::Value;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    Declared, Field, FieldId, FieldList, Graph, Grid, NodeId, PointSet, Precision, Program, Record, Reduction, Scalar,
    ScalarId, Statement,
};
use crate::region::{Axis, Region};

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
const MAX_FIELDS: usize = 1024;
const MAX_OFFSET: i64 = 64;
/// Checking stops once it has found this many errors.
const MAX_ERRORS: usize = 50;

/// Values that take the place of the program's own.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// In axis order. One number sets every axis.
    pub size: Option<Vec<u64>>,
    pub steps: Option<u64>,
    pub precision: Option<Precision>,
    /// The name of a `const` or a `scalar`, and its value as text. The last for a name counts.
    pub defines: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Checked {
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
}

/// Errors and warnings come in the order of the source.
pub fn check(source: &str, overrides: &Overrides) -> Result<Checked, Vec<Diagnostic>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(vec![Diagnostic::error(None, "the source is larger than the limit of 1 MiB")]);
    }
    let declarations =
        parse_program(source).map_err(|errors| errors.into_iter().map(Into::into).collect::<Vec<_>>())?;
    let outline = Outline::of(&declarations)?;
    let defines = Defines::parse(&overrides.defines, &declarations, source.len())?;
    let (names, errors) = resolve::resolve(&declarations, &defines);

    let mut checker = Checker::new(source, &names, errors);
    let program = checker.program(&outline, &defines, overrides);
    match program {
        Some(program) if checker.errors.is_empty() => {
            let mut warnings: Vec<_> = checker.warnings.into_values().map(|each| defines.attribute(each)).collect();
            warnings.extend(names.unused());
            warnings.sort_by_key(|warning| warning.span);
            Ok(Checked { program, warnings })
        }
        _ => {
            let mut errors: Vec<_> = checker.errors.into_iter().map(|error| defines.attribute(error)).collect();
            errors.sort_by_key(|error| error.span);
            Err(errors)
        }
    }
}

/// What is being evaluated, which decides what an expression may use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    Constant,
    Start,
    Step,
    Record { every: u64 },
    Until,
}

impl Context {
    fn is_in_step(self) -> bool {
        matches!(self, Context::Step | Context::Record { .. })
    }
}

struct Checker<'a> {
    names: &'a Names<'a>,
    line_starts: Vec<usize>,
    errors: Vec<Diagnostic>,
    /// With those that repeat an error.
    failures: usize,
    warnings: BTreeMap<Span, Diagnostic>,
    choices: Vec<Choice>,
    budget: Budget,
    is_past_a_limit: bool,
    context: Context,

    /// The consts and the lets of the step itself, `None` until evaluated without an error.
    named: Vec<Option<Value>>,
    postponed: Postponed<'a>,
    /// The fields and scalars that are declared so far, `None` for one with an error.
    state: Vec<Option<Place>>,
    locals: Vec<Local>,
    /// Where the locals of the call being expanded begin.
    frame: usize,
    calls: Calls,
    lists: Vec<List>,
    terms: Terms,
    weights: FxHashMap<Stencil, Vec<f64>>,

    precision: Precision,
    /// It has no axes before its declaration, and a size of 0 after an error there.
    grid: Grid,
    point_sets: Vec<PointSet>,
    /// The `state_fields` of the state, and then the locals.
    fields: Vec<Field>,
    state_fields: usize,
    /// Those of the state and of the open blocks.
    live_fields: usize,
    field_lists: Vec<FieldList>,
    /// Where each field got its rule for each axis.
    boundary_rules: FxHashMap<(FieldId, Axis), Span>,
    /// The fields that have been read or assigned, and so can get no more rules.
    touched: FxHashSet<FieldId>,
    scalars: Vec<Scalar>,
    local_scalars: usize,
    start_order: Vec<Declared>,
    start_reductions: FxHashMap<(Reduction, Region, NodeId), ScalarId>,

    /// `None` where one has been discarded.
    statements: Vec<Option<Statement>>,
    /// How many of them assign or leave a loop.
    effects: u64,
    blocks: Blocks,
    present: Present,
    gathers: Gathers,
    records: Vec<Option<Record>>,
}

impl<'a> Checker<'a> {
    fn new(source: &str, names: &'a Names<'a>, errors: Vec<Diagnostic>) -> Self {
        let ends_line = |(at, end): &(usize, &str)| *end == "\n" || !source[at + 1..].starts_with('\n');
        let later_lines = source.match_indices(['\n', '\r']).filter(ends_line).map(|(at, _)| at + 1);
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
            grid: Grid { names: Vec::new(), axes: Vec::new(), size: [1; 3] },
            point_sets: Vec::new(),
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
            effects: 0,
            blocks: Blocks::default(),
            present: Present::default(),
            gathers: Gathers::default(),
            records: Vec::new(),
        }
    }

    /// Goes by kind of declaration, not by position: a boundary must be known before any read of its field.
    fn program(&mut self, outline: &Outline<'a>, defines: &'a Defines<'a>, overrides: &Overrides) -> Option<Program> {
        let steps = self.settings(outline, defines, overrides);
        if self.grid.names.is_empty() || self.grid.size.contains(&0) {
            return None;
        }
        outline.point_sets.iter().for_each(|(name, positions)| self.point_set(*name, positions));
        self.declare_state(outline, defines);
        outline.step.and_then(|step| self.attempt(Context::Step, |this| this.block(step)));
        let until = outline.until.and_then(|condition| self.attempt(Context::Until, |this| this.until(condition)));
        if !self.errors.is_empty() {
            return None;
        }
        for warning in self.untaken_branches() {
            self.warnings.extend(warning.span.map(|span| (span, warning)));
        }

        let declared = Program {
            precision: self.precision,
            grid: self.grid.clone(),
            steps,
            fields: take(&mut self.fields),
            locals: Vec::new(),
            lists: take(&mut self.field_lists),
            scalars: take(&mut self.scalars),
            local_scalars: 0,
            start_order: take(&mut self.start_order),
            point_sets: take(&mut self.point_sets),
            graph: Graph::default(),
            timeline: Graph::default(),
            statements: Vec::new(),
            records: self.records.drain(..).collect::<Option<_>>()?,
            until,
            flush_denormals: false,
        };
        // The old tables go before the new ones grow, which lowers the peak of memory.
        let nodes = take(&mut self.terms).graph.nodes().to_vec();
        Some(finish::finish(declared, self.state_fields, &nodes, take(&mut self.statements)))
    }

    /// Checks one declaration. Its error is noted, and checking goes on with the next.
    fn attempt<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Option<T> {
        if self.has_given_up() {
            return None;
        }
        self.context = context;
        work(self).map_err(|failure| self.report(failure)).ok()
    }

    fn has_given_up(&self) -> bool {
        self.budget.is_spent() || self.is_past_a_limit || self.errors.len() >= MAX_ERRORS
    }

    /// Fails with an error after which nothing more is checked.
    fn give_up<T>(&mut self, error: Diagnostic) -> Outcome<T> {
        self.is_past_a_limit = true;
        error.into()
    }

    /// A mistake in a function is reported for its first call only.
    fn report(&mut self, failure: Failure) {
        self.failures += 1;
        let Some(error) = failure.into_diagnostic() else { return };
        if !self.errors.iter().any(|known| known.span == error.span && known.message == error.message) {
            self.errors.push(error);
        }
    }
}

/// Runs one level of a recursion whose depth the program decides.
fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, work)
}

/// `1 axis`, `2 axes`
fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
