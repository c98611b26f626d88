//! The declarations of point sets.

use stencilc_grammar::ast::{ExprKind, Name, Points};

use crate::check::draft::{EvalContext, ProgramDraft, WrittenPositions};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_AXIS_SIZE;
use crate::check::errors::wording::counted;
use crate::check::expression::Evaluator;
use crate::check::values::Value;
use crate::check::values::expect::expect_constant;
use crate::diagnostic::{Diagnostic, Span};
use crate::points::on_axis;
use crate::program::{Grid, Interpolation, PointSetId};
use crate::region::{AXES, Region};

/// A set with an error has no positions.
pub fn declare_point_set(evaluator: &mut Evaluator<'_>, set: PointSetId, points: &Points<'_>) {
    let interpolation = evaluator.attempt(EvalContext::Constant, |_| {
        interpolation_named(points.interpolation)
    });
    let expr = &points.positions;
    let written = WrittenPositions {
        whole: expr.span,
        items: match &expr.kind {
            ExprKind::List(items) => items.iter().map(|item| item.span).collect(),
            _ => Vec::new(),
        },
    };
    let positions = evaluator.attempt(EvalContext::Constant, |evaluator| {
        let value = evaluator.evaluate(expr)?;
        positions_in(&mut evaluator.draft, value, &written)
    });
    let draft = &mut evaluator.draft;
    draft.point_sets.declare(
        set,
        interpolation.unwrap_or_default(),
        positions.unwrap_or_default(),
        written,
        &draft.grid,
    );
}

fn interpolation_named(name: Option<Name<'_>>) -> CheckResult<Interpolation> {
    let Some(name) = name else {
        return Ok(Interpolation::Linear);
    };
    if name.text == "sinc" {
        return Ok(Interpolation::Sinc);
    }
    Diagnostic::error(name.span, format!("unknown kind of points `{name}`"))
        .label("expected `sinc`")
        .help("a set that states no kind has linear weights")
        .into()
}

fn positions_in(
    draft: &mut ProgramDraft,
    list: Value,
    written: &WrittenPositions,
) -> CheckResult<Vec<[f64; AXES]>> {
    let Some(items) = draft.lists.items(list) else {
        let found = draft.terms.type_of(list).describe();
        return not_positions(&draft.grid, written.whole, found).into();
    };
    let positions = (0..items.len())
        .map(|number| position_in(draft, items[number], number, written))
        .collect();
    // A const may give the same list to any number of sets.
    draft.budget.work(AXES * items.len(), written.whole)?;
    positions
}

/// `item` is the one with this number in its set.
fn position_in(
    draft: &ProgramDraft,
    item: Value,
    number: usize,
    written: &WrittenPositions,
) -> CheckResult<[f64; AXES]> {
    let grid = &draft.grid;
    let span = written.span_of(number);
    let Some(coordinates) = draft.lists.items(item) else {
        return not_positions(grid, span, draft.terms.type_of(item).describe()).into();
    };
    if coordinates.len() != grid.axes.len() {
        let count = counted(coordinates.len(), "coordinate", "coordinates");
        return not_positions(grid, span, &format!("a position with {count}")).into();
    }
    let mut position = [0.0; AXES];
    for (&axis, coordinate) in grid.axes.iter().zip(coordinates) {
        let at = expect_constant(&draft.terms, coordinate.at(span), "a position")?;
        let size = grid.size[axis];
        // A field that is larger than the grid may hold it.
        let Some(fitted) = on_axis(at, 0..size).or_else(|| on_axis(at, 0..MAX_AXIS_SIZE)) else {
            return written.outside(grid, number, axis, at, 0..size).into();
        };
        position[axis] = fitted;
    }
    Ok(position)
}

fn not_positions(grid: &Grid, span: Span, found: &str) -> Diagnostic {
    let axes = grid.names.join(", ");
    Diagnostic::error(
        span,
        format!("a point set is a list of positions `[{axes}]`"),
    )
    .label(format!("this is {found}"))
    .help(format!(
        "even a single point has two pairs of brackets: `[[{axes}]]`"
    ))
}

/// A position that no statement uses must still lie on some field.
pub fn check_unused_positions(evaluator: &mut Evaluator<'_>) {
    let widest = evaluator.draft.fields.widest();
    for set in PointSetId::first(evaluator.draft.point_sets.count()) {
        // After an error the field that it lies on may be missing.
        if evaluator.draft.log.has_errors() && widest != evaluator.draft.grid.size {
            return;
        }
        evaluator.attempt(EvalContext::Constant, |Evaluator { draft, .. }| {
            draft.point_sets.fit(
                set,
                Region::of_size(widest),
                None,
                &draft.grid,
                &mut draft.budget,
            )
        });
    }
}
