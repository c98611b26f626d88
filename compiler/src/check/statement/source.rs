//! Sources, which add a value round the positions of a point set.

use super::store::store;
use crate::check::declaration::field::values_by_field;
use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::operations::apply::common_set;
use crate::check::operations::emit::{emit_operation, forbid_in_ordered_block};
use crate::check::operations::gather::require_checks;
use crate::check::operations::layers::{assigned_layers, lacks_axis, missing_axis};
use crate::check::operations::operator::{binary, operate};
use crate::check::operations::parts::partwise;
use crate::check::operations::read::read;
use crate::check::operations::reduction::{Reducer, reduce};
use crate::check::operations::sample::{Corners, at_corners};
use crate::check::operations::size::restrict;
use crate::check::values::expect::expect_any_number;
use crate::check::values::{AxisSet, DataRanges, Restriction, SpannedValue};
use crate::diagnostic::Diagnostic;
use crate::program::{Dimension, Op, Operation, PointSetId, Reduction};
use stencilc_grammar::ast::{Assignment, Binary, Name};

pub fn expect_addition(assignment: &Assignment<'_>) -> CheckResult<()> {
    if !matches!(assignment.update, Some(Binary::Add | Binary::Subtract)) {
        let message = "at a point set, values can only be added or subtracted";
        return Diagnostic::error(assignment.span, message)
            .label("expected `+=` or `-=`")
            .help("a position may lie between grid points; to set one grid point, write `u[y = 1, x = 2] = ...`")
            .into();
    }
    Ok(())
}

/// `target[@set] += value`
pub fn inject(
    draft: &mut ProgramDraft,
    target: Assignable,
    set: PointSetId,
    mut right: SpannedValue,
    assignment: &Assignment<'_>,
) -> CheckResult<()> {
    let span = right.span;
    if assignment.update == Some(Binary::Subtract) {
        right.value = operate(draft, Op::Neg, [right], span)?;
    }
    forbid_in_ordered_block(draft, "a source", span)?;
    if draft.fields[target.fields().start].is_off_grid() {
        return add_all_points(draft, target, set, right, assignment.target);
    }
    let mut sources = Vec::new();
    for (field, term) in values_by_field(draft, target, right)? {
        common_set(draft, term.point_set(), Some(set), span)?;
        if let Some(axis) = missing_axis(draft, field, term.without_set()) {
            return lacks_axis(draft, field, axis, span).into();
        }
        let all_layers = draft.fields[field].layers();
        let whole: DataRanges = all_layers
            .axes()
            .map(|axis| (axis, 0..axis.size.into()))
            .collect();
        let corners = Corners {
            set,
            indices: draft.fields[field].span,
            has_axis: draft.fields[field].axes(),
            layers: assigned_layers(draft, field, term, &whole, span)?,
        };
        let ready = at_corners(draft, term, corners, Some(field), span)?;
        require_checks(draft, &ready, span)?;
        sources.push(Operation::Inject {
            field,
            set: ready.domain.set.unwrap_or(set),
            within: ready.domain.region,
            layers: all_layers,
            value: ready.value,
        });
    }
    for source in sources {
        emit_operation(draft, source, span)?;
    }
    Ok(())
}

/// A source into a field that has no axis of the grid. Every coordinate is ignored, so each point adds all its value.
fn add_all_points(
    draft: &mut ProgramDraft,
    target: Assignable,
    set: PointSetId,
    right: SpannedValue,
    name: Name<'_>,
) -> CheckResult<()> {
    let span = right.span;
    if let Some(own) = draft.fields[target.fields().start].point_set() {
        let own = draft.point_sets.name(own);
        return Diagnostic::error(
            name.span,
            format!("`{name}` is over the points `{own}`, and takes no source"),
        )
        .label("it has no grid points to spread a value over")
        .help(format!("assign it: `{name} += ...`"))
        .into();
    }
    let reducer = Reducer {
        name: "sum",
        reduction: Reduction::Sum,
        is_mean: false,
        along: Some(AxisSet::of(&[Dimension::Points(set)])),
    };
    let mut at_each_point = Restriction::NONE;
    at_each_point.points = Some(set);
    let total = partwise(draft, right.value, span, &mut |draft, part| {
        expect_any_number(&draft.terms, part.at(span))?;
        let terms = restrict(draft, part, &at_each_point, span)?;
        reduce(draft, reducer, terms.at(span), span)
    })?;
    let old = read(draft, target, name.span)?.at(name.span);
    let sum = binary(draft, Binary::Add, [old, total.at(span)], span)?;
    store(draft, target, sum.at(span), &Restriction::NONE, false)
}
