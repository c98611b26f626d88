//! The limits on a lookup.

use super::writer::Writer;
use crate::check::errors::CheckResult;
use crate::check::errors::limits::{MAX_F32_AXIS_SIZE, MAX_LOOKUP_ELEMENTS};
use crate::check::values::IndexAxis;
use crate::diagnostic::Diagnostic;
use crate::program::{Lookup, Version};
use crate::region::{AXES, Axis, X};

/// What a row of a buffer may have beside its points.
const ROW_PADDING: f64 = 64.0;

/// Checks that a lookup can have the indices up to `end`, and compute them exactly if it `has_steps`.
pub fn expect_exact(
    writer: &Writer<'_>,
    axis: IndexAxis,
    end: i64,
    has_steps: bool,
) -> CheckResult<()> {
    let draft = &writer.draft;
    let (limit, message, help) = if has_steps && draft.computes_in_f32() {
        let message = "in f32 a computed index or a long offset works only up to 2^24 (16,777,216)";
        (MAX_F32_AXIS_SIZE, message, Some("use `precision f64`"))
    } else {
        (
            i32::MAX.into(),
            "a computed index or a long offset works only below 2^31",
            None,
        )
    };
    if end <= limit {
        return Ok(());
    }
    let name = draft.axis_name(axis);
    Diagnostic::error(writer.span, message)
        .label(format!("along `{name}` this needs indices up to {end}"))
        .maybe_help(help)
        .into()
}

/// Checks that the elements which a lookup can reach lie near enough to each other, in any order of storage.
pub fn expect_within_reach(
    writer: &Writer<'_>,
    version: Version,
    lookup: &Lookup,
) -> CheckResult<()> {
    let draft = &writer.draft;
    let field = draft.field_of(version);
    let mut extents = [1.0; AXES];
    for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
        let padding = if axis == X { ROW_PADDING } else { 0.0 };
        extents[axis] = field.span.extent()[axis] as f64 + padding;
    }
    let layer: f64 = extents.iter().product();
    let mut elements: f64 = 0.0;
    for axis in Axis::all() {
        elements = elements.max(f64::from(lookup.counts[axis]) * layer / extents[axis]);
    }
    let mut stride = layer
        * field
            .point_set()
            .map_or(1, |set| draft.point_sets.positions(set).len()) as f64;
    for (position, range) in field.layers().ranges().iter().enumerate().rev() {
        elements = elements.max(f64::from(lookup.counts[AXES + position]) * stride);
        stride *= range.count() as f64;
    }
    if elements < MAX_LOOKUP_ELEMENTS {
        return Ok(());
    }
    Diagnostic::error(
        writer.span,
        "a computed index can choose among at most 2^31 elements",
    )
    .label(format!(
        "in `{}`, with the padding of its rows, this spans {elements:.1e}",
        field.name
    ))
    .help("bound the index with `clamp`, or split the field into a list")
    .into()
}
