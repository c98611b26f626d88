//! From source text to a [`Program`], or to the reasons why there is none.
//!
//! The text is parsed, `outline` sorts its declarations and `resolve` binds every name. The [`Checker`] then runs the
//! program at compile time: constants give numbers, and everything else gives nodes of a graph.

mod budget;
mod builtin;
mod declaration;
mod defines;
mod difference;
mod expression;
mod failure;
mod field;
mod names;
mod outline;
mod record;
mod resolve;
mod shift;
mod spelling;
mod step;
mod subscript;
mod terms;
mod untaken;
mod value;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stencilc_grammar::parse_program;

use self::budget::Budget;
use self::defines::Defines;
use self::failure::{Failure, Outcome};
use self::names::Names;
use self::outline::Outline;
use self::record::Gathers;
use self::terms::Terms;
use self::untaken::Choice;
use self::value::{List, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Declared, Field, FieldId, Graph, Grid, PointSet, Precision, Program, Record, Statement, Version};
use crate::region::Axis;

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
const MAX_FIELDS: usize = 256;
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
    /// The name of a `const` and a constant expression or list, as text. The last for a name counts.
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

    let mut checker = Checker::new(&names, errors);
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
    Record,
    Until,
}

struct Checker<'a> {
    names: &'a Names<'a>,
    errors: Vec<Diagnostic>,
    warnings: BTreeMap<Span, Diagnostic>,
    choices: Vec<Choice>,
    budget: Budget,
    context: Context,

    /// The consts and lets, `None` until evaluated without an error.
    named: Vec<Option<Value>>,
    /// Parameters and `for` variables. A wrong argument is an error only where it is used.
    locals: Vec<Outcome<Value>>,
    /// Where the locals of the function being expanded begin.
    frame: usize,
    call_depth: usize,
    lists: Vec<List>,
    terms: Terms,
    /// By order of derivative and radius.
    weights: FxHashMap<(usize, usize), Vec<f64>>,

    precision: Precision,
    /// It has no axes before its declaration, and a size of 0 after an error there.
    grid: Grid,
    point_sets: Vec<PointSet>,
    fields: Vec<Field>,
    /// The latest version of each field, `None` for one whose declaration has an error.
    versions: Vec<Option<Version>>,
    /// Where each field got its rule for each axis.
    boundary_rules: FxHashMap<(FieldId, Axis), Span>,
    statements: Vec<Statement>,
    gathers: Gathers,
    records: Vec<Option<Record>>,
}

impl<'a> Checker<'a> {
    fn new(names: &'a Names<'a>, errors: Vec<Diagnostic>) -> Self {
        Checker {
            names,
            errors,
            warnings: BTreeMap::new(),
            choices: Vec::new(),
            budget: Budget::default(),
            context: Context::Constant,
            named: vec![None; names.value_count],
            locals: Vec::new(),
            frame: 0,
            call_depth: 0,
            lists: Vec::new(),
            terms: Terms::default(),
            weights: FxHashMap::default(),
            precision: Precision::default(),
            grid: Grid { names: Vec::new(), axes: Vec::new(), size: [1; 3] },
            point_sets: Vec::new(),
            fields: Vec::new(),
            versions: Vec::new(),
            boundary_rules: FxHashMap::default(),
            statements: Vec::new(),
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
        outline.fields.iter().for_each(|field| self.declare_field(field));
        outline.boundaries.iter().for_each(|boundary| self.boundary(boundary));
        outline.fields.iter().enumerate().for_each(|(id, field)| self.start_value(id, field));
        self.keep_start_values(outline);
        outline.step.iter().for_each(|statement| self.statement(statement));
        let until = outline.until.and_then(|condition| self.attempt(Context::Until, |this| this.until(condition)));
        for warning in self.untaken_branches() {
            self.warnings.extend(warning.span.map(|span| (span, warning)));
        }

        let mut statements = std::mem::take(&mut self.statements);
        Some(Program {
            precision: self.precision,
            grid: self.grid.clone(),
            steps,
            start_order: (0..self.fields.len()).map(Declared::Field).collect(),
            fields: std::mem::take(&mut self.fields),
            locals: Vec::new(),
            lists: Vec::new(),
            scalars: Vec::new(),
            local_scalars: 0,
            point_sets: std::mem::take(&mut self.point_sets),
            records: self.records.drain(..).collect::<Option<_>>()?,
            graph: std::mem::take(&mut self.terms).extract_for(&mut statements),
            timeline: Graph::default(),
            statements,
            until,
            flush_denormals: false,
        })
    }

    /// Checks one declaration or statement. Its error is noted, and checking goes on with the next.
    fn attempt<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Option<T> {
        if self.budget.is_spent() || self.errors.len() >= MAX_ERRORS {
            return None;
        }
        self.context = context;
        work(self).map_err(|failure| self.report(failure)).ok()
    }

    /// A mistake in a function is reported for its first call only.
    fn report(&mut self, failure: Failure) {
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
