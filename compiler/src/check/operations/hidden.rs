//! Fields that the checker makes for its own use: locals in the step, and tables in a start value.

use super::emit::{before_ordered_block, emit_operation};
use super::gather::{
    Ready, emit_reduction, emit_sample, expect_timeless, kept_layers, require_checks, result_of,
    take, with_checks,
};
use super::layers::{Domain, expect_room_in_a_field, stored_indices};
use crate::check::draft::{EvalContext, Gather, ProgramDraft, StatementNumber, StoredCheck};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::STATEMENT_WORK;
use crate::check::values::{AxisSet, IndexAxis, NodeSummary, Value};
use crate::diagnostic::Span;
use crate::program::{
    Boundary, Declared, ElementType, FieldId, Leaf, NodeId, Operation, Reduction, StartKind,
    Version,
};
use crate::region::Region;
use cranelift_entity::EntityRef;

/// A field that the checker makes for its own use.
#[derive(Clone)]
pub struct Hidden {
    /// The start of its name.
    pub purpose: &'static str,
    pub axes: AxisSet,
    /// On those of the grid's axes that it has.
    pub span: Region,
    pub element: ElementType,
    pub boundaries: Vec<(IndexAxis, Boundary)>,
}

/// How the values of an expression go into a hidden field.
#[derive(Clone, Copy)]
pub enum Filling {
    AsTheyAre,
    /// Along the axes that the field lacks, and then divided. Off the grid, a step takes no divisor but 1.
    Reduced(Reduction, u64),
    /// At the set of the domain.
    Sampled,
}

/// Gives the read of a hidden field that holds what comes of `ready`, and 0 elsewhere.
pub fn fill(
    draft: &mut ProgramDraft,
    hidden: &Hidden,
    filling: Filling,
    ready: Ready,
    span: Span,
) -> CheckResult<NodeId> {
    expect_room_in_a_field(
        draft,
        hidden.axes.data,
        format_args!("a {}", hidden.purpose),
        span,
    )?;
    draft.budget.work(STATEMENT_WORK, span)?;
    if draft.context == EvalContext::Start {
        let version = fill_at_start(draft, hidden, filling, ready, span)?;
        return Ok(read_of(draft, version));
    }
    let array = match filling {
        Filling::Sampled => emit_sample(draft, &ready, span)?,
        Filling::Reduced(reduction, _) if !hidden.axes.is_on_grid() => {
            emit_reduction(draft, reduction, &ready, hidden.axes, span)?
        }
        Filling::Reduced(..) | Filling::AsTheyAre => {
            let statement = with_checks(draft, &ready, span, |draft| {
                fill_local(draft, hidden, filling, &ready, span)
            })?;
            return Ok(read_of(draft, draft.version_made_by(statement)));
        }
    };
    let collected = draft
        .terms
        .add_leaf(Leaf::Collected(array as u32), NodeSummary::default());
    let layers = kept_layers(ready.domain.layers, hidden.axes);
    let copy = Ready::unchecked(collected, Domain::new(draft.grid.region(), layers));
    let statement = fill_local(draft, hidden, Filling::AsTheyAre, &copy, span)?;
    let result = result_of(&mut draft.terms, array, hidden.axes);
    let read = read_of(draft, draft.version_made_by(statement));
    draft.array_results.insert(read, result);
    Ok(read)
}

fn read_of(draft: &mut ProgramDraft, version: Version) -> NodeId {
    let field = draft.field_of(version);
    let mut summary = NodeSummary::of_read(field);
    summary.has_f64 = field.is_off_grid();
    draft.terms.add_leaf(Leaf::Read(version), summary)
}

fn fill_local(
    draft: &mut ProgramDraft,
    hidden: &Hidden,
    filling: Filling,
    ready: &Ready,
    span: Span,
) -> CheckResult<StatementNumber> {
    let Domain { region, layers, .. } = ready.domain;
    let value = ready.value;
    let reduction = match filling {
        Filling::Reduced(reduction, divisor) => Some((reduction, divisor)),
        Filling::AsTheyAre | Filling::Sampled => None,
    };
    let gather = Gather::Fill {
        axes: hidden.axes,
        span: hidden.span,
        element: hidden.element,
        reduction,
        region,
        layers,
        value,
    };
    take(draft, gather, span, |draft, every| {
        let field = add_hidden(draft, hidden);
        match reduction {
            Some((reduction, divisor)) => Operation::Project {
                field,
                reduction,
                region,
                layers,
                divisor,
                value,
                every,
            },
            None => {
                let region = on_own_axes(draft, field, region);
                Operation::Assign {
                    field,
                    region,
                    layers,
                    value,
                    fresh: true,
                }
            }
        }
    })
}

/// `region` on the axes of the grid that a field has, and all of its stored indices on the others.
fn on_own_axes(draft: &ProgramDraft, field: FieldId, region: Region) -> Region {
    let mut own = stored_indices(draft, field);
    for &axis in &draft.grid.axes {
        if draft.fields[field].axes()[axis] {
            own.lo[axis] = region.lo[axis];
            own.hi[axis] = region.hi[axis];
        }
    }
    own
}

fn fill_at_start(
    draft: &mut ProgramDraft,
    hidden: &Hidden,
    filling: Filling,
    ready: Ready,
    span: Span,
) -> CheckResult<Version> {
    let what = format!("a {} in a start value", hidden.purpose);
    for root in ready.roots() {
        expect_timeless(&draft.terms, root, span, &what)?;
    }
    let Domain {
        region,
        layers,
        set,
    } = ready.domain;
    let (start, start_checks) = ready.into_start(draft, span)?;
    let id = add_hidden(draft, hidden);
    draft.start_order.push(Declared::Field(id));
    let field = &mut draft.fields[id];
    field.is_table = true;
    field.start = start;
    field.start_checks = start_checks;
    field.start_kind = match filling {
        Filling::AsTheyAre => StartKind::Plain,
        Filling::Reduced(reduction, divisor) => StartKind::Reduced {
            reduction,
            region,
            layers,
            divisor,
        },
        Filling::Sampled => StartKind::Sampled {
            set: set.expect("a sample has a point set"),
            within: region,
        },
    };
    Ok(Version::at_start(id))
}

fn add_hidden(draft: &mut ProgramDraft, hidden: &Hidden) -> FieldId {
    let name = format!("{}.field{}", hidden.purpose, draft.fields.next_id().index());
    let dimensions = draft.dimensions(hidden.axes);
    let field = draft.blank_field(name, dimensions, hidden.span, hidden.element);
    let id = draft.fields.add(field);
    for &(axis, boundary) in &hidden.boundaries {
        draft.fields.set_part_boundary(id, axis, boundary);
    }
    id
}

/// An ordered block can hold no reduction. So the terms of the checks of an assignment to `target` go into locals.
pub fn store_checks(
    draft: &mut ProgramDraft,
    target: FieldId,
    ready: &Ready,
    span: Span,
) -> CheckResult<()> {
    let Domain { region, layers, .. } = ready.domain;
    for (site, term) in &ready.checks {
        let hidden = Hidden {
            purpose: "check",
            axes: AxisSet::of(&draft.fields[target].dimensions),
            span: draft.fields[target].span,
            element: draft.precision.into(),
            boundaries: Vec::new(),
        };
        let field = add_hidden(draft, &hidden);
        let assign = |value, fresh| Operation::Assign {
            field,
            region,
            layers,
            value,
            fresh,
        };
        let zero = draft.terms.term(Value::Number(0.0)).id;
        before_ordered_block(draft, |draft| {
            emit_operation(draft, assign(zero, true), span)
        })?;
        emit_operation(draft, assign(*term, false), span)?;
        let site = site.clone();
        draft.checks.stored.push(StoredCheck {
            site,
            field,
            region,
            layers,
        });
    }
    Ok(())
}

/// `read` is that of the field of `stored`, after its block.
pub fn search_stored_check(
    draft: &mut ProgramDraft,
    stored: &StoredCheck,
    read: NodeId,
    span: Span,
) -> CheckResult<()> {
    let ready = Ready {
        value: read,
        checks: vec![(stored.site.clone(), read)],
        domain: Domain::new(stored.region, stored.layers),
    };
    require_checks(draft, &ready, span)
}
