//! Emits the statements that store a value in a field, or in a list of them.

use crate::check::declaration::field::values_by_field;
use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::operations::emit::emit_operation;
use crate::check::operations::gather::require_checks;
use crate::check::operations::hidden::store_checks;
use crate::check::operations::layers::{assigned_domain, lacks_axis, missing_axis};
use crate::check::operations::lowering::prepare;
use crate::check::values::{Restriction, SpannedValue};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{FieldId, Operation};
use std::ops::Range;

/// Assigns to each field of `target`, for the first time if `fresh`. The reads of `right` name their versions, so the
/// items of a list do not see each other's stores, and neither do the parts of a complex field.
pub fn store(
    draft: &mut ProgramDraft,
    target: Assignable,
    right: SpannedValue,
    named: &Restriction,
    fresh: bool,
) -> CheckResult<()> {
    let span = right.span;
    let mut ranges = named
        .ranges
        .iter()
        .flatten()
        .chain(named.data_ranges.values());
    let is_empty = ranges.any(Range::is_empty);
    // Preparing a value may emit statements that read the fields, so those all come before the first store.
    let mut stores = Vec::new();
    for (field, term) in values_by_field(draft, target, right)? {
        if let Some(axis) = missing_axis(draft, field, term) {
            return lacks_axis(draft, field, axis, span).into();
        }
        expect_axes_of_ordered_block(draft, field, span)?;
        if is_empty {
            continue;
        }
        let domain = assigned_domain(draft, field, term, named, span)?;
        let ready = prepare(draft, term.id, domain, Some(field), span)?;
        if draft.step.blocks.is_ordered {
            store_checks(draft, field, &ready, span)?;
        } else {
            require_checks(draft, &ready, span)?;
        }
        stores.push(Operation::Assign {
            field,
            region: domain.region,
            layers: domain.layers,
            value: ready.value,
            fresh,
        });
    }
    for assign in stores {
        emit_operation(draft, assign, span)?;
    }
    Ok(())
}

fn expect_axes_of_ordered_block(
    draft: &ProgramDraft,
    field: FieldId,
    span: Span,
) -> CheckResult<()> {
    let has_axis = draft.fields[field].axes();
    let Some(missing) = draft
        .step
        .ordered_axes()
        .iter()
        .find(|direction| !has_axis[direction.axis])
    else {
        return Ok(());
    };
    let name = draft.fields.name(field);
    let axis = draft.grid.name(missing.axis);
    Diagnostic::error(
        span,
        format!("`{name}` is not over `{axis}`, so this `along` block cannot assign it"),
    )
    .label("a target has all the axes of its block")
    .help(format!(
        "to add the planes up, write `sum(e along {axis})` outside the block"
    ))
    .into()
}
