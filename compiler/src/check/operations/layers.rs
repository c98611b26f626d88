//! The layers and the region over which an expression is computed, and the axes that its target must have.

use super::coverage::covered_region;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::values::{AxisSet, DataAxes, DataRanges, GraphTerm, IndexInterval, Restriction};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    DataRange, Dimension, FieldId, Layers, MAX_DATA_AXES, MAX_DATA_LAYERS, MAX_FIELD_DATA_AXES,
    NodeId, PointSetId,
};
use crate::region::{Axis, Point, Region, by_axis};

/// Work on the grid keeps time blocks, but takes a call for each layer. Off the grid, many layers go in one batch.
const MAX_LAYERS_AT_ONE_POINT: usize = 256;

/// Where a statement or a start value computes its expression.
#[derive(Clone, Copy)]
pub struct Domain {
    pub region: Region,
    pub layers: Layers,
    /// For a source or a sample, the set round whose positions it does so. They lie within `region`.
    pub set: Option<PointSetId>,
}

impl Domain {
    pub fn new(region: Region, layers: Layers) -> Domain {
        Domain {
            region,
            layers,
            set: None,
        }
    }

    /// For a node that varies along no axis of the grid. `layers` are on the grid.
    pub fn beside_the_grid(draft: &ProgramDraft, id: NodeId, layers: Layers) -> Domain {
        if layers.points.is_some() || layers.data_count() > MAX_LAYERS_AT_ONE_POINT {
            return Domain::new(draft.grid.region(), layers.off_grid(layers.points));
        }
        Domain::new(Region::at(anchor_of(draft, id)), layers)
    }
}

/// A point of the grid that is near the fixed reads of a node.
pub fn anchor_of(draft: &ProgramDraft, id: NodeId) -> Point {
    let anchor = draft.terms.summary(id).anchor;
    by_axis(|axis| anchor[axis].clamp(0, draft.grid.size[axis] - 1))
}

fn names_of(draft: &ProgramDraft, axes: DataAxes) -> String {
    let names = draft
        .data_axes
        .among(axes)
        .map(|axis| draft.axis_name(Dimension::Data(axis)));
    names.collect::<Vec<_>>().join("`, `")
}

/// On the grid: all indices of `axes`, except where `ranges` has fewer.
pub fn layers_along(
    draft: &ProgramDraft,
    axes: DataAxes,
    ranges: &DataRanges,
    span: Span,
) -> CheckResult<Layers> {
    if axes.count() > MAX_DATA_AXES {
        let message = format!("an expression may vary along at most {MAX_DATA_AXES} data axes");
        return Diagnostic::error(span, message)
            .label(format!("this varies along `{}`", names_of(draft, axes)))
            .help("reduce along some of them first")
            .into();
    }
    let mut found = Vec::new();
    let mut count = 1.0;
    for axis in draft.data_axes.among(axes) {
        let mut range = DataRange::whole(axis);
        if let Some(indices) = ranges.get(&axis) {
            if indices.is_empty() {
                let name = draft.axis_name(Dimension::Data(axis));
                let message = format!("this covers no point: its ranges leave no `{name}`");
                return Diagnostic::error(span, message)
                    .label("it can be read nowhere")
                    .into();
            }
            range.start = indices.start as u32;
            range.end = indices.end as u32;
        }
        count *= range.count() as f64;
        found.push(range);
    }
    if count > MAX_DATA_LAYERS as f64 {
        let message = "the sizes of the data axes may multiply to at most 2^24 (16,777,216)";
        return Diagnostic::error(span, message)
            .label(format!("`{}` come to {count}", names_of(draft, axes)))
            .into();
    }
    Ok(Layers::of(found))
}

/// Checks that a field can have these data axes. `what` names it.
pub fn expect_room_in_a_field(
    draft: &ProgramDraft,
    axes: DataAxes,
    what: impl std::fmt::Display,
    span: Span,
) -> CheckResult<()> {
    if axes.count() > MAX_FIELD_DATA_AXES {
        let message = format!("{what} may have at most {MAX_FIELD_DATA_AXES} data axes");
        return Diagnostic::error(span, message)
            .label(format!("this has `{}`", names_of(draft, axes)))
            .into();
    }
    layers_along(draft, axes, &DataRanges::new(), span)?;
    Ok(())
}

/// The first axis that `term` needs and a field lacks.
pub fn missing_axis(draft: &ProgramDraft, field: FieldId, term: GraphTerm) -> Option<Dimension> {
    let needed = draft.dimensions(draft.terms.needed_axes(term));
    needed
        .into_iter()
        .find(|&axis| !draft.fields[field].has(axis))
}

/// The error for a value that varies along an axis which its target lacks.
pub fn lacks_axis(draft: &ProgramDraft, field: FieldId, axis: Dimension, span: Span) -> Diagnostic {
    let target = draft.fields.name(field);
    let name = draft.axis_name(axis);
    let other_way = match (axis, draft.fields[field].point_set()) {
        (Dimension::Points(_), None) if !draft.fields[field].is_off_grid() => {
            format!("add it as a source: `{target}[@{name}] += ...`")
        }
        (Dimension::Points(_), _) => format!("keep it in a field over `{name}`"),
        (Dimension::Axis(_), Some(set)) => {
            format!("sample it: `e[@{}]`", draft.point_sets.name(set))
        }
        _ => format!("fix the index: `e[{name} = 0]`"),
    };
    let message = format!("this varies along `{name}`, which is not an axis of `{target}`");
    Diagnostic::error(span, message)
        .label(format!("it has a value at every `{name}`"))
        .help(format!(
            "reduce it, as in `sum(e along {name})`, or {other_way}"
        ))
}

/// The indices of a field that is assigned. On an axis of the grid that it lacks, it has only the index 0.
pub fn stored_indices(draft: &ProgramDraft, field: FieldId) -> Region {
    let field = &draft.fields[field];
    let mut indices = field.span;
    if !field.is_off_grid() {
        for axis in Axis::all().filter(|&axis| !field.axes()[axis]) {
            indices.hi[axis] = 1;
        }
    }
    indices
}

/// The layers of a field that get `term`: those `named`, and on the other axes those at which it can be read.
pub fn assigned_layers(
    draft: &ProgramDraft,
    field: FieldId,
    term: GraphTerm,
    named: &DataRanges,
    span: Span,
) -> CheckResult<Layers> {
    let mut ranges = draft.terms.restriction(term).data_ranges.clone();
    for (&axis, indices) in named {
        if let Some(range) = ranges.insert(axis, indices.clone())
            && let Some(outside) = IndexInterval::from(&range).end_outside(indices)
        {
            let name = draft.axis_name(Dimension::Data(axis));
            return Diagnostic::error(span, format!("this cannot be read at `{name} = {outside}`"))
                .label(format!("a range limits it to `{name} = {range:?}`"))
                .into();
        }
    }
    let axes = AxisSet::of(&draft.fields[field].dimensions);
    let mut layers = layers_along(draft, axes.data, &ranges, span)?;
    layers.points = axes.points;
    layers.is_off_grid = !axes.is_on_grid();
    Ok(layers)
}

/// Where an assignment of `term` runs. `named` holds the ranges on its left side.
pub fn assigned_domain(
    draft: &ProgramDraft,
    field: FieldId,
    term: GraphTerm,
    named: &Restriction,
    span: Span,
) -> CheckResult<Domain> {
    let region = covered_region(
        draft,
        term,
        &named.ranges,
        stored_indices(draft, field),
        span,
    )?;
    let layers = assigned_layers(draft, field, term, &named.data_ranges, span)?;
    Ok(Domain::new(region, layers))
}
