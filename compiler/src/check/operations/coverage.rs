//! The points at which an expression can be read.

use std::ops::Range;

use crate::check::draft::ProgramDraft;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::{
    AxisRanges, AxisSummary, Deferred, GivenSpan, GraphTerm, IndexAxis, IndexInterval,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Field, Leaf, Node, NodeId};
use crate::region::{Axis, Region};

/// The `named` coordinates, and on the other axes those `within` a box at which `term` can be read.
pub fn covered_region(
    draft: &ProgramDraft,
    term: GraphTerm,
    named: &AxisRanges,
    within: Region,
    span: Span,
) -> CheckResult<Region> {
    let summary = draft.terms.summary(term.id);
    let restriction = draft.terms.restriction(term);
    let mut region = within;
    let mut too_small = Vec::new();
    for &axis in &draft.grid.axes {
        let along = &summary.along[axis];
        let name = draft.grid.name(axis);
        let indices = within.along(axis);
        let readable = along.readable.clip(indices.clone());
        if named[axis].is_none() && along.always_readable.clip(indices.clone()) != readable {
            return depends_on_the_iteration(span);
        }
        let coordinates = match (&named[axis], &restriction.ranges[axis]) {
            (Some(named), _) => named.clone(),
            (None, Some(range)) => IndexInterval::from(range).clip(readable.clone()),
            (None, None) => readable.clone(),
        };
        region.lo[axis] = coordinates.start;
        region.hi[axis] = coordinates.end;
        if !coordinates.is_empty() {
            expect_readable(draft, term, axis, coordinates, span)?;
        } else if !readable.is_empty() {
            let message = format!("this covers no point of the grid: its ranges leave no `{name}`");
            return Diagnostic::error(span, message)
                .label("it can be read nowhere")
                .help("an expression can be read only where all its ranges and all its reads allow")
                .into();
        } else if summary.has_scale || along.span != GivenSpan::of(indices.clone()) {
            let first = indices.start;
            let last = indices.end - 1;
            too_small.push(format!(
                "no `{name}` from {first} to {last} keeps all its reads on their fields"
            ));
        } else {
            let size = indices.end - indices.start;
            let needed = size + readable.start - readable.end + 1;
            too_small.push(format!(
                "`{name}` needs at least {needed} points and has {size}"
            ));
        }
    }
    if too_small.is_empty() {
        return Ok(region);
    }
    let message = format!("this covers no point of the grid: {}", too_small.join("; "));
    Diagnostic::error(span, message)
        .label("at every point, some read is outside")
        .help("enlarge the grid, or give the fields that it reads a `boundary`")
        .into()
}

/// Checks that `term` can be read at all of `coordinates`.
pub fn expect_readable(
    draft: &ProgramDraft,
    term: GraphTerm,
    axis: Axis,
    coordinates: Range<i64>,
    span: Span,
) -> CheckResult<()> {
    let breaking = |rule| worst_read(draft, term.id, axis, &coordinates, rule);
    let name = draft.grid.name(axis);
    if let Some(StrayRead { from, at, field }) = breaking(|along| along.readable) {
        let indices = field.span.along(axis);
        let what = if indices == (0..draft.grid.size[axis]) {
            "the grid".into()
        } else if at < indices.start && indices.start > 0 {
            format!(
                "`{}`, whose first point is `{name} = {}`",
                field.name, indices.start
            )
        } else {
            format!(
                "`{}`, whose last point is `{name} = {}`",
                field.name,
                indices.end - 1
            )
        };
        let message =
            format!("at `{name} = {from}` this reads `{name} = {at}`, which is outside {what}");
        return Diagnostic::error(span, message)
            .label("no boundary covers the read")
            .help(format!(
                "stay further from the edge, or declare a `boundary` along `{name}` for the fields that it reads"
            ))
            .into();
    }
    if let Some(StrayRead { from, field, .. }) = breaking(|along| along.within_image) {
        let message = format!("at `{name} = {from}` this reads beyond the first image of a field");
        return Diagnostic::error(span, message)
            .label(format!("`{name}` has only {} points", field.span.extent()[axis]))
            .help("a boundary with two modes, `-reflect` or `-mirror` does not repeat: enlarge the grid")
            .into();
    }
    if let Some(StrayRead { from, at, field }) = breaking(|along| along.near_edge) {
        let message = format!(
            "a read may lie at most {MAX_OFFSET} points beyond the edge of `{}`",
            field.name
        );
        let edge = if at < field.span.lo[axis] {
            format!("the first is {}", field.span.lo[axis])
        } else {
            format!("the last is {}", field.span.hi[axis] - 1)
        };
        return Diagnostic::error(span, message)
            .label(format!("at `{name} = {from}` this reads `{name} = {at}`, and {edge}"))
            .help(format!(
                "a read takes the same indices whatever the size: a coarser field is read as `e[floor({name}/2)]`"
            ))
            .into();
    }
    if let Some(range) = &draft.terms.restriction(term).ranges[axis]
        && let Some(outside) = IndexInterval::from(range).end_outside(&coordinates)
    {
        return Diagnostic::error(span, format!("this cannot be read at `{name} = {outside}`"))
            .label(format!("a range limits it to `{name} = {range:?}`"))
            .into();
    }
    Ok(())
}

/// While the index `from` is computed, `field` is read `at` an index that it does not allow.
struct StrayRead<'f> {
    from: i64,
    at: i64,
    field: &'f Field,
}

/// The read that breaks `rule` worst, if a node is computed on `coordinates`.
///
/// The interval of a node is what those of its operands have in common. So the read is found by going down into the
/// operand whose interval ends first, on the side that is broken.
fn worst_read<'d>(
    draft: &'d ProgramDraft,
    mut id: NodeId,
    axis: Axis,
    coordinates: &Range<i64>,
    rule: fn(&AxisSummary) -> IndexInterval,
) -> Option<StrayRead<'d>> {
    let allowed = |id| rule(&draft.terms.summary(id).along[axis]);
    let from = allowed(id).end_outside(coordinates)?;
    let is_too_low = from < allowed(id).lo;
    let tightness = |id| {
        if is_too_low {
            allowed(id).lo
        } else {
            -allowed(id).hi
        }
    };
    let mut at = from;
    loop {
        if let Some(deferred) = draft.terms.as_deferred(id) {
            let parts = deferred.parts_along(IndexAxis::Grid(axis)).into_iter();
            let tightest = parts.max_by_key(|&part| tightness(part));
            match *deferred {
                Deferred::FarShift {
                    axis: moved,
                    offset,
                    ..
                } if moved == axis => at = offset.of(at),
                Deferred::Projected { ref reduction, .. }
                    if tightness(reduction.value) == tightness(id) =>
                {
                    id = reduction.value;
                    continue;
                }
                _ => {}
            }
            id = tightest.expect("a deferred value has a part");
            continue;
        }
        match draft.terms.node(id) {
            // A shape is never computed, and has no field to name.
            Node::Leaf(Leaf::Neighbour(_)) => return None,
            Node::Leaf(Leaf::Read(version)) => {
                let field = draft.field_of(version);
                return Some(StrayRead { from, at, field });
            }
            Node::Shift(operand, offsets) => {
                id = operand;
                at = offsets.0[axis].of(at);
            }
            node => {
                let tightest = node
                    .operands()
                    .iter()
                    .max_by_key(|&&operand| tightness(operand));
                id = *tightest.expect("only reads set limits");
            }
        }
    }
}

/// The first axis of the grid along which `term` varies.
pub fn first_varying_axis(draft: &ProgramDraft, term: GraphTerm) -> Option<Axis> {
    let mut axes = draft.grid.axes.iter().copied();
    axes.find(|&axis| draft.terms.varies_along(term, axis))
}
