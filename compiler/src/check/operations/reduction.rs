//! From the grid to single numbers.

use super::apply::{apply, warn_if_lost};
use super::coverage::{covered_region, expect_on_grid};
use super::emit::{emit_operation, forbid_in_ordered_block, pay_for_copy};
use super::parts::{from_parts, tied_parts};
use super::read::unknown_number;
use super::size::indices_of_value;
use crate::check::draft::{EvalContext, Gather, ProgramDraft, StartReduction};
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::expect::expect_type;
use crate::check::values::{
    GraphTerm, NO_RANGES, NodeSummary, SpannedValue, TermGraph, Type, Value,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, Leaf, Node, NodeId, Op, Operation, Reduction, Scalar, ScalarId};
use crate::region::{Axis, Region};

pub struct Reduced {
    pub value: Value,
    /// How many points it is taken over.
    pub points: f64,
}

/// `name` is that of the built-in function, for errors.
pub fn reduce(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    name: &str,
    operand: SpannedValue,
    span: Span,
) -> CheckResult<Reduced> {
    if draft.terms.type_of(operand.value) == Type::List {
        let series = if reduction == Reduction::Sum {
            "sum"
        } else {
            name
        };
        let message = format!("`{name}` with one argument reduces over the grid, not over a list");
        return Diagnostic::error(operand.span, message)
            .label("this is a list")
            .help(format!(
                "combine its items with `{series}(f[q] for q in 0..len(f))`"
            ))
            .into();
    }
    if reduction == Reduction::Sum && operand.value.is_complex() {
        let [real, imaginary] = tied_parts(draft, operand.value, span)?;
        let real = reduce(draft, reduction, name, real.at(operand.span), span)?;
        let imaginary = reduce(draft, reduction, name, imaginary.at(operand.span), span)?;
        return Ok(Reduced {
            value: from_parts(draft, [real.value, imaginary.value], span)?,
            points: real.points,
        });
    }
    forbid_in_ordered_block(draft, "a reduction", span)?;
    let misplaced = |message, help| {
        Diagnostic::error(span, message)
            .label("a reduction")
            .help(help)
            .into()
    };
    match draft.context {
        EvalContext::Constant => {
            let message = format!("`{name}` over the grid is not a constant");
            return misplaced(message, "keep it in a `scalar`");
        }
        EvalContext::Until => {
            let message = format!("the `until` below the step cannot take `{name}` over the grid");
            let help = "take it in the step, with a `record` or into a `scalar`, and test that";
            return misplaced(message, help);
        }
        EvalContext::Shape { .. } => {
            let value = unknown_number(draft);
            return Ok(Reduced { value, points: 1.0 });
        }
        EvalContext::Start | EvalContext::Step | EvalContext::Record { .. } => {}
    }
    expect_type(&draft.terms, Type::Number, operand)?;
    warn_if_lost(draft, operand);
    let term = draft.terms.term(operand.value);
    expect_on_grid(draft, term, operand.span)?;
    let region = reduced_region(draft, term, span)?;
    Ok(Reduced {
        value: take_reduction(draft, reduction, region, term.id, span)?,
        points: region.volume(),
    })
}

/// An axis along which `term` does not vary counts once.
fn reduced_region(draft: &mut ProgramDraft, term: GraphTerm, span: Span) -> CheckResult<Region> {
    let indices = indices_of_value(draft, Value::Varying(term).at(span))?;
    let summary = draft.terms.summary(term.id);
    let restriction = draft.terms.restriction(term);
    for &axis in &draft.grid.axes {
        let always_varies = summary.along[axis].always_varies || restriction.limits(axis);
        if summary.has_counter && draft.terms.varies_along(term, axis) != always_varies {
            return depends_on_the_iteration(span);
        }
    }
    let mut single_points = NO_RANGES;
    for axis in Axis::all() {
        if !draft.terms.varies_along(term, axis) {
            let anchor = summary.anchor[axis].clamp(0, draft.grid.size[axis] - 1);
            single_points[axis] = Some(anchor..anchor + 1);
        }
    }
    covered_region(draft, term, &single_points, indices, span)
}

fn take_reduction(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    region: Region,
    value: NodeId,
    span: Span,
) -> CheckResult<Value> {
    let leaf = if draft.context == EvalContext::Start {
        let reduction = StartReduction {
            reduction,
            region,
            value,
        };
        Leaf::Scalar(reduce_at_start(draft, reduction, span)?)
    } else {
        take(draft, Gather::Reduce(reduction, region, value), span)?
    };
    Ok(draft
        .terms
        .leaf(leaf, NodeSummary::of_number_in_f64(), None))
}

/// A reduction in a start value is the start value of a hidden scalar.
fn reduce_at_start(
    draft: &mut ProgramDraft,
    taken: StartReduction,
    span: Span,
) -> CheckResult<ScalarId> {
    draft.budget.operation(span)?;
    expect_timeless(
        &draft.terms,
        taken.value,
        span,
        "a reduction in a start value",
    )?;
    if let Some(holder) = draft.scalars.holder_of(&taken) {
        return Ok(holder);
    }
    pay_for_copy(draft, taken.value, span)?;
    let holder = draft.add_state_scalar(Scalar {
        start_checks: Vec::new(),
        name: draft.scalars.next_holder_name(),
        start: Formula::extract(draft.terms.graph(), taken.value),
        reduced: Some((taken.reduction, taken.region, Default::default())),
    });
    draft.scalars.note_holder(taken, holder);
    Ok(holder)
}

/// For what is computed once, before the steps.
pub fn expect_timeless(
    terms: &TermGraph,
    value: NodeId,
    span: Span,
    what: &str,
) -> CheckResult<()> {
    if !terms.summary(value).has_time {
        return Ok(());
    }
    Diagnostic::error(span, format!("{what} cannot depend on `t`"))
        .label("it is computed once, before the steps")
        .help("compute it in the step")
        .into()
}

/// Emits the statement, unless one has done the same. If nothing uses its result, it is dropped in the end.
pub fn take(draft: &mut ProgramDraft, gather: Gather, span: Span) -> CheckResult<Leaf> {
    draft.budget.operation(span)?;
    let every = match draft.context {
        EvalContext::Record { every } => every,
        _ => 1,
    };
    if let Some(statement) = draft.step.find_gather(gather, every) {
        return Ok(Leaf::Result(statement as u32));
    }
    let operation = match gather {
        Gather::Reduce(reduction, region, value) => Operation::Reduce {
            kept: Default::default(),
            layers: Default::default(),
            reduction,
            region,
            value,
            every,
        },
        Gather::Sample(set, within, value) => Operation::Sample {
            is_check: false,
            layers: Default::default(),
            set,
            within,
            value,
            every,
        },
    };
    let statement = emit_operation(draft, operation, span)?;
    draft.step.note_gather(gather, every, statement);
    Ok(Leaf::Result(statement as u32))
}

/// Takes from the grid a value that is the same all over it, such as `u[y = 1, x = 2]`, as the maximum over one point.
pub fn probe(draft: &mut ProgramDraft, id: NodeId, span: Span) -> CheckResult<Value> {
    // Only numbers are reduced, so a condition goes as 1 or 0.
    let is_condition = draft.terms.summary(id).is_condition;
    let mut value = Value::Varying(GraphTerm::of(id));
    if is_condition {
        let operands = [value, Value::Number(1.0), Value::Number(0.0)];
        value = apply(draft, Op::Select, &operands, span)?;
    }
    let term = draft.terms.term(value);
    let region = reduced_region(draft, term, span)?;
    let result = take_reduction(draft, Reduction::Max, region, term.id, span)?;
    if is_condition {
        apply(draft, Op::NotEqual, &[result, Value::Number(0.0)], span)
    } else {
        Ok(result)
    }
}

/// Whether a node that does not vary over the grid is still computed there, in the precision of the fields.
pub fn needs_probe(terms: &TermGraph, id: NodeId) -> bool {
    let summary = terms.summary(id);
    let is_computed_in_f64 = summary.has_f64 && !matches!(terms.node(id), Node::Shift(..));
    (summary.has_field || summary.has_shift) && !summary.is_per_point && !is_computed_in_f64
}
