//! Statements that only give a value: reductions, samples and index checks.
//!
//! None is emitted twice for one value, and those that nothing uses are dropped in the end. In a start value, a hidden
//! scalar of the state does the same job.

use super::emit::{emit_operation, pay_for_copy};
use super::layers::{Domain, anchor_of};
use crate::check::draft::{
    CheckUser, EvalContext, Gather, ProgramDraft, StartReduction, StatementNumber,
};
use crate::check::errors::CheckResult;
use crate::check::values::{AxisSet, GraphTerm, NodeSummary, TermGraph, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, IndexSite, Layers, Leaf, NodeId, Operation, Reduction, Scalar};
use crate::region::Region;

/// An expression in the form that a program has, and where it is computed.
pub struct Ready {
    pub value: NodeId,
    /// For each computed index that may be bad: a term that is 0 unless it is, and is used.
    pub checks: Vec<(IndexSite, NodeId)>,
    pub domain: Domain,
}

impl Ready {
    pub fn unchecked(value: NodeId, domain: Domain) -> Ready {
        Ready {
            value,
            checks: Vec::new(),
            domain,
        }
    }

    pub fn roots_mut(&mut self) -> impl Iterator<Item = &mut NodeId> {
        let terms = self.checks.iter_mut().map(|(_, term)| term);
        std::iter::once(&mut self.value).chain(terms)
    }

    /// The value, and the terms of the checks.
    pub fn roots(&self) -> Vec<NodeId> {
        let terms = self.checks.iter().map(|&(_, term)| term);
        std::iter::once(self.value).chain(terms).collect()
    }

    /// As the formula of a start value, with the sites of its checks.
    pub fn into_start(
        self,
        draft: &mut ProgramDraft,
        span: Span,
    ) -> CheckResult<(Formula, Vec<IndexSite>)> {
        let roots = self.roots();
        for &root in &roots {
            pay_for_copy(draft, root, span)?;
        }
        let sites = self.checks.into_iter().map(|(site, _)| site).collect();
        Ok((Formula::extract_all(draft.terms.graph(), &roots), sites))
    }
}

/// Emits the statement, unless one has done the same. `operation` makes it, given its period.
pub fn take(
    draft: &mut ProgramDraft,
    gather: Gather,
    span: Span,
    operation: impl FnOnce(&mut ProgramDraft, u64) -> Operation,
) -> CheckResult<StatementNumber> {
    draft.budget.operation(span)?;
    let every = draft.context.period();
    if let Some(statement) = draft.step.find_gather(gather, every) {
        return Ok(statement);
    }
    let operation = operation(draft, every);
    let statement = emit_operation(draft, operation, span)?;
    if operation.target().is_some() {
        draft.step.make_temporary(statement);
    }
    draft.step.note_gather(gather, every, statement);
    Ok(statement)
}

fn take_reduction(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    value: NodeId,
    Domain { region, layers, .. }: Domain,
    kept: Layers,
    span: Span,
) -> CheckResult<StatementNumber> {
    let gather = Gather::Reduce {
        reduction,
        region,
        layers,
        kept,
        value,
    };
    take(draft, gather, span, |_, every| Operation::Reduce {
        reduction,
        region,
        layers,
        kept,
        value,
        every,
    })
}

fn take_sample(
    draft: &mut ProgramDraft,
    value: NodeId,
    domain: Domain,
    is_check: bool,
    span: Span,
) -> CheckResult<StatementNumber> {
    let set = domain.set.expect("a sample has a point set");
    let within = domain.region;
    let layers = domain.layers;
    let gather = Gather::Sample {
        set,
        within,
        layers,
        value,
        is_check,
    };
    take(draft, gather, span, |_, every| Operation::Sample {
        set,
        within,
        layers,
        value,
        every,
        is_check,
    })
}

/// The layers of the array that a reduction over `layers` gives, if it keeps these axes.
pub fn kept_layers(layers: Layers, kept: AxisSet) -> Layers {
    if kept.is_empty() {
        return Layers::default();
    }
    let data = layers.filtered(|axis| kept.data.contains(axis));
    data.off_grid(kept.points)
}

/// Emits the checks of an expression, and then the statement that computes it.
pub fn with_checks(
    draft: &mut ProgramDraft,
    ready: &Ready,
    span: Span,
    emit: impl FnOnce(&mut ProgramDraft) -> CheckResult<StatementNumber>,
) -> CheckResult<StatementNumber> {
    let checks = emit_checks(draft, ready, span)?;
    let statement = emit(draft)?;
    draft
        .checks
        .note_uses(CheckUser::Statement(statement), &checks);
    Ok(statement)
}

fn emit_checks(
    draft: &mut ProgramDraft,
    ready: &Ready,
    span: Span,
) -> CheckResult<Vec<StatementNumber>> {
    let mut statements = Vec::new();
    for (site, term) in &ready.checks {
        statements.push(emit_check(draft, site, *term, ready.domain, span)?);
    }
    Ok(statements)
}

fn emit_check(
    draft: &mut ProgramDraft,
    site: &IndexSite,
    term: NodeId,
    mut domain: Domain,
    span: Span,
) -> CheckResult<StatementNumber> {
    let statement = if domain.set.is_some() {
        take_sample(draft, term, domain, true, span)?
    } else {
        // What is the same at every point is found at the first.
        let summary = draft.terms.summary(term);
        if !summary.varies() && !domain.layers.is_off_grid {
            domain.region = Region::at(domain.region.lo);
        }
        let kept = AxisSet {
            data: domain.layers.axes().collect(),
            ..AxisSet::default()
        };
        let kept = kept_layers(domain.layers, kept);
        take_reduction(draft, Reduction::FirstNonzero, term, domain, kept, span)?
    };
    draft
        .checks
        .sites
        .entry(statement)
        .or_insert_with(|| site.clone());
    Ok(statement)
}

/// Emits the checks of an expression that is computed whether or not anything uses it.
pub fn require_checks(draft: &mut ProgramDraft, ready: &Ready, span: Span) -> CheckResult<()> {
    if ready.checks.is_empty() {
        return Ok(());
    }
    if draft.context == EvalContext::Start {
        let only_checks = Ready {
            value: draft.terms.term(Value::Number(0.0)).id,
            checks: ready.checks.clone(),
            domain: ready.domain,
        };
        reduce_to_number(draft, Reduction::Max, only_checks, span)?;
        return Ok(());
    }
    let checks = emit_checks(draft, ready, span)?;
    let user = CheckUser::Period(draft.context.period());
    draft.checks.note_uses(user, &checks);
    Ok(())
}

/// Reduces along all the axes of the domain.
pub fn reduce_to_number(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    ready: Ready,
    span: Span,
) -> CheckResult<Value> {
    if draft.context == EvalContext::Start {
        let leaf = reduce_at_start(draft, reduction, ready, span)?;
        return Ok(draft
            .terms
            .leaf(leaf, NodeSummary::of_number_in_f64(), None));
    }
    let result = reduce_to_array(draft, reduction, &ready, AxisSet::default(), span)?;
    Ok(Value::Varying(GraphTerm::of(result)))
}

/// Gives the leaf of the result, which only a record can read if it keeps an axis. None of those is the grid's.
pub fn reduce_to_array(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    ready: &Ready,
    kept: AxisSet,
    span: Span,
) -> CheckResult<NodeId> {
    let statement = emit_reduction(draft, reduction, ready, kept, span)?;
    Ok(result_of(&mut draft.terms, statement, kept))
}

pub fn emit_reduction(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    ready: &Ready,
    kept: AxisSet,
    span: Span,
) -> CheckResult<StatementNumber> {
    let kept = kept_layers(ready.domain.layers, kept);
    with_checks(draft, ready, span, |draft| {
        take_reduction(draft, reduction, ready.value, ready.domain, kept, span)
    })
}

pub fn result_of(terms: &mut TermGraph, statement: StatementNumber, axes: AxisSet) -> NodeId {
    let summary = NodeSummary {
        data: axes.data,
        is_per_point: axes.points.is_some(),
        ..NodeSummary::of_number_in_f64()
    };
    terms.add_leaf(Leaf::Result(statement as u32), summary)
}

/// The leaf of the samples, which only a record can read.
pub fn sample_to_array(draft: &mut ProgramDraft, ready: &Ready, span: Span) -> CheckResult<NodeId> {
    let statement = emit_sample(draft, ready, span)?;
    let axes = AxisSet {
        data: ready.domain.layers.axes().collect(),
        points: ready.domain.set,
        ..AxisSet::default()
    };
    Ok(result_of(&mut draft.terms, statement, axes))
}

pub fn emit_sample(
    draft: &mut ProgramDraft,
    ready: &Ready,
    span: Span,
) -> CheckResult<StatementNumber> {
    with_checks(draft, ready, span, |draft| {
        take_sample(draft, ready.value, ready.domain, false, span)
    })
}

/// Takes a read from the grid whose every axis is fixed, as the maximum over one point.
pub fn probe_read(draft: &mut ProgramDraft, read: NodeId, span: Span) -> CheckResult<Value> {
    let domain = Domain::new(Region::at(anchor_of(draft, read)), Layers::default());
    reduce_to_number(draft, Reduction::Max, Ready::unchecked(read, domain), span)
}

/// A reduction in a start value is the start value of a hidden scalar.
fn reduce_at_start(
    draft: &mut ProgramDraft,
    reduction: Reduction,
    ready: Ready,
    span: Span,
) -> CheckResult<Leaf> {
    draft.budget.operation(span)?;
    let Domain { region, layers, .. } = ready.domain;
    let taken = StartReduction {
        reduction,
        region,
        layers,
        roots: ready.roots(),
    };
    for &root in &taken.roots {
        expect_timeless(&draft.terms, root, span, "a reduction in a start value")?;
    }
    if let Some(holder) = draft.scalars.holder_of(&taken) {
        return Ok(Leaf::Scalar(holder));
    }
    let (start, start_checks) = ready.into_start(draft, span)?;
    let holder = draft.add_state_scalar(Scalar {
        name: draft.scalars.next_holder_name(),
        start,
        start_checks,
        reduced: Some((reduction, region, layers)),
    });
    draft.scalars.note_holder(taken, holder);
    Ok(Leaf::Scalar(holder))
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
