//! Start values, sources and receivers shift a read only once. Where its scales do not come to one offset, as in
//! `u[2*x][floor(x/2)]`, the inner read `u[2*x]` is kept in a hidden field: a *stage*.

use cranelift_entity::EntityRef;

use super::coverage::covered_region;
use super::emit::emit_operation;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_OFFSET;
use crate::check::values::{AxisSet, GraphTerm, IndexInterval, NO_RANGES, NodeSummary};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    Boundary, Declared, Field, Formula, Leaf, Node, NodeId, Offset, Offsets, Operation, StartKind,
    Version,
};
use crate::region::{AXES, Axis, Region};

/// `shifted` is a read with offsets. Gives a plain read, and the offsets at which that equals `shifted` at `outer`.
pub fn store_inner_read(
    draft: &mut ProgramDraft,
    shifted: NodeId,
    outer: Offsets,
    span: Span,
) -> CheckResult<(NodeId, Offsets)> {
    let Node::Shift(read, inner) = draft.terms.node(shifted) else {
        unreachable!("a stage is a shift")
    };
    let Node::Leaf(Leaf::Read(version)) = draft.terms.node(read) else {
        unreachable!("it shifts a read")
    };
    let along = draft.terms.summary(shifted).along;
    let mut stage = Field {
        name: format!("stage.{}", draft.fields.next_id().index()),
        boundary: [Boundary::NONE; AXES],
        start_kind: StartKind::Plain,
        start_checks: Vec::new(),
        start_region: None,
        span: Region::of_size([1; AXES]),
        ..draft.field_of(version).clone()
    };

    // The stage has each index at which `shifted` can be read, so it needs no boundary. Negative ones are moved up to 0.
    let read_span = draft.field_of(version).span;
    let mut first = [0; AXES];
    for axis in Axis::all() {
        let along = &along[axis];
        if along.varies() {
            // Beyond a constant boundary that would never end.
            let near_the_field = IndexInterval {
                lo: read_span.lo[axis] - MAX_OFFSET,
                hi: read_span.hi[axis] + MAX_OFFSET,
            };
            let possible = along
                .readable
                .intersect(along.within_image)
                .intersect(near_the_field.shifted(inner.0[axis]));
            first[axis] = possible.lo.min(0) as i32;
            stage.span.lo[axis] = possible.lo.max(0);
            stage.span.hi[axis] = stage.span.lo[axis] + (possible.hi - possible.lo).max(1);
        } else if draft.context == EvalContext::Start && !stage.axes()[axis] {
            // A table has the grid's size on the axes that it lacks.
            stage.span.hi[axis] = draft.grid.size[axis];
        }
    }
    let from_first = Offsets(first.map(Offset::By)).then(inner);
    let value = draft.terms.add(Node::Shift(read, from_first));
    let region = covered_region(draft, GraphTerm::of(value), &NO_RANGES, stage.span, span)?;
    let version = fill_stage(draft, &mut stage, value, region, span)?;

    // The span and the limits of a read of the stage are those of the read that it stands for.
    let mut summary = NodeSummary::of_read(&stage);
    let mut offsets = Offsets::NONE;
    for axis in Axis::all().filter(|&axis| stage.axes()[axis]) {
        if along[axis].varies() {
            summary.along[axis] = draft.terms.summary(value).along[axis];
            summary.along[axis].near_edge = IndexInterval::from(&stage.span.along(axis));
            let into_stage = outer.0[axis].try_then(Offset::By(-first[axis]));
            offsets.0[axis] = into_stage.expect("a shift composes");
        } else {
            offsets.0[axis] = Offset::At(0);
        }
    }
    draft.fields.add(stage);
    Ok((draft.terms.add_leaf(Leaf::Read(version), summary), offsets))
}

/// Gives `stage`, which will be the next field, its values: as a table at the start, or as a local in the step.
fn fill_stage(
    draft: &mut ProgramDraft,
    stage: &mut Field,
    value: NodeId,
    region: Region,
    span: Span,
) -> CheckResult<Version> {
    let field = draft.fields.next_id();
    if draft.context == EvalContext::Start {
        stage.is_table = true;
        stage.start = Formula::extract(draft.terms.graph(), value);
        draft.start_order.push(Declared::Field(field));
        return Ok(Version::at_start(field));
    }
    if stage.point_set().is_some() {
        let message = "a table over a point set takes one factor or one divisor, up to 8";
        return Diagnostic::error(span, message)
            .label("its scales come to more")
            .help("declare a second table that holds the inner read")
            .into();
    }
    stage.is_table = false;
    stage.start = Formula::default();
    stage.dimensions = draft.dimensions(AxisSet {
        grid: draft.grid.has_axes(),
        ..AxisSet::of(&stage.dimensions)
    });
    let assign = Operation::Assign {
        layers: stage.layers(),
        field,
        region,
        value,
        fresh: true,
    };
    let statement = emit_operation(draft, assign, span)?;
    Ok(draft.version_made_by(statement))
}
