//! From source text to a [`Program`], or to the reasons why there is none.
//!
//! The text is parsed, `outline` sorts its declarations and `names` binds every name. The checker then runs the program
//! at compile time: constants give numbers, everything else gives nodes of a graph, and statements are emitted in order.
//!
//! Each folder uses only those above it:
//!
//! | Folder | Job |
//! |---|---|
//! | `errors` | Failures, the log of diagnostics, and the limits on a program |
//! | `names` | What each name in the text stands for |
//! | `values` | What an expression evaluates to, and what is known of each node of the graph |
//! | `draft` | The program so far: its fields, scalars, point sets and statements |
//! | `operations` | What can be done with values, as functions of the draft. None evaluates any syntax |
//! | `expression` | Evaluates the syntax of expressions |
//! | `declaration` | The declarations |
//! | `statement` | The statements of the step and of procedures |
//! | `finish` | Drops what nothing uses, and makes the `Program` |
//!
//! Only two types have methods that call each other across files, as the grammar nests: `expression::Evaluator` and
//! `statement::BlockChecker`.

mod declaration;
mod defines;
mod draft;
mod errors;
mod expression;
mod finish;
mod names;
mod operations;
mod outline;
mod statement;
mod values;

use stencilc_grammar::parse_program;

use self::defines::Defines;
pub use self::defines::Overrides;
use self::draft::{EvalContext, ProgramDraft};
use self::errors::Log;
pub use self::errors::limits::MAX_SOURCE_BYTES;
use self::expression::Evaluator;
use self::outline::ProgramOutline;
use crate::diagnostic::Diagnostic;
use crate::program::{PointSetId, Program};

#[derive(Clone, Debug)]
pub struct Checked {
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
}

/// Errors and warnings come in the order of the source.
pub fn check(source: &str, overrides: &Overrides) -> Result<Checked, Vec<Diagnostic>> {
    if source.len() > MAX_SOURCE_BYTES {
        let message = "the source is larger than the limit of 1 MiB";
        return Err(vec![Diagnostic::error(None, message)]);
    }
    let declarations = parse_program(source)
        .map_err(|errors| errors.into_iter().map(Into::into).collect::<Vec<_>>())?;
    let outline = ProgramOutline::of(&declarations)?;
    let defines = Defines::parse(&overrides.defines, &declarations, source.len())?;
    let (names, name_errors) = names::resolve(&declarations, &defines);

    let draft = ProgramDraft::new(source, &names, Log::new(name_errors));
    let mut evaluator = Evaluator::new(&names, draft);
    declare_all(&mut evaluator, &outline, &defines, overrides);
    let mut draft = evaluator.draft;

    let in_source_order = |diagnostics: Vec<Diagnostic>| {
        let mut attributed: Vec<_> = diagnostics
            .into_iter()
            .map(|diagnostic| defines.attribute(diagnostic))
            .collect();
        attributed.sort_by_key(|diagnostic| diagnostic.span);
        attributed
    };
    if draft.log.has_errors() {
        return Err(in_source_order(draft.log.into_errors()));
    }
    finish::warn_of_untaken_branches(&mut draft);
    let mut warnings = in_source_order(draft.log.take_warnings());
    warnings.extend(names.unused());
    warnings.sort_by_key(|warning| warning.span);
    Ok(Checked {
        program: finish::into_program(draft),
        warnings,
    })
}

/// Goes by kind of declaration, not by position: a boundary must be known before any read of its field.
fn declare_all<'a>(
    evaluator: &mut Evaluator<'a>,
    outline: &ProgramOutline<'a>,
    defines: &'a Defines<'a>,
    overrides: &Overrides,
) {
    declaration::declare_settings(evaluator, outline, defines, overrides);
    let grid = &evaluator.draft.grid;
    let grid_has_error = grid.names.is_empty() || grid.size.contains(&0);
    if grid_has_error {
        return;
    }
    evaluator.draft.fields.note_size(grid.size);
    for (set, points) in PointSetId::enumerate(&outline.point_sets) {
        declaration::declare_point_set(evaluator, set, points);
    }
    declaration::declare_state(evaluator, outline, defines);
    if let Some(step) = outline.step {
        evaluator.attempt(EvalContext::Step, |evaluator| {
            statement::check_step(evaluator, step)
        });
    }
    // Follows the step, whose local fields may be the ones that hold a position.
    declaration::check_unused_positions(evaluator);
    if let Some(condition) = outline.until {
        evaluator.draft.until = evaluator.attempt(EvalContext::Until, |evaluator| {
            declaration::check_until(evaluator, condition)
        });
    }
}
