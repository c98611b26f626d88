//! The formulas of scalars, conditions and records, which are computed in f64 and off the grid.
//!
//! In `2 * u[x = 0] + sum(v)`, the product reads the grid and is taken from it by a *probe*: a maximum over one point.
//! What remains is a formula that adds the results of two statements.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::apply::apply;
use super::gather::{Ready, reduce_to_array, reduce_to_number, require_checks};
use super::layers::Domain;
use super::lowering::prepare;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::values::{AxisSet, GraphTerm, SpannedValue, TermGraph, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Dimension, Formula, Layers, Node, NodeId, Op, Reduction};

/// For a scalar whose value varies.
pub const HELP_FOR_SCALAR: &str =
    "reduce it with `sum`, `mean`, `min` or `max`, fix every coordinate, or keep it in a `field`";

/// The formula of a value that must be the same at every point. `what` names its use.
pub fn uniform_formula(
    draft: &mut ProgramDraft,
    SpannedValue { value, span }: SpannedValue,
    what: &str,
    help: &str,
) -> CheckResult<Formula> {
    let term = draft.terms.term(value);
    let varying = draft.terms.varying_axes(term, &draft.grid);
    if let Some(&axis) = draft.dimensions(varying).first() {
        let kind = if let Dimension::Points(_) = axis {
            "point of "
        } else {
            ""
        };
        return Diagnostic::error(span, format!("{what} must be the same at every point"))
            .label(format!(
                "this has a value at every {kind}`{}`",
                draft.axis_name(axis)
            ))
            .help(help)
            .into();
    }
    let root = off_the_grid(draft, term.id, Layers::default(), span)?;
    Ok(Formula::extract(draft.terms.graph(), root))
}

/// Probes each part of `root` that reads a field, and gives the node that joins them. `root` varies along no axis of
/// the grid, and is needed on `layers`.
pub fn off_the_grid(
    draft: &mut ProgramDraft,
    root: NodeId,
    layers: Layers,
    span: Span,
) -> CheckResult<NodeId> {
    // Only the whole tells which indices are used.
    if draft.terms.summary(root).has_deferred {
        let ready = prepare_probe(draft, root, layers, span)?;
        require_checks(draft, &ready, span)?;
    }
    let mut copies = FxHashMap::default();
    for id in nodes_down_to_probes(draft, root, span)? {
        let copy = match draft.terms.node(id) {
            _ if let Some(&results) = draft.array_results.get(&id) => results,
            _ if needs_probe(&draft.terms, id) => {
                let result = probe(draft, id, layers, span)?;
                draft.terms.term(result).id
            }
            Node::Leaf(_) => id,
            Node::Hold(operand) => copies[&operand],
            node => draft
                .terms
                .add(node.map_operands(|operand| copies[&operand])),
        };
        copies.insert(id, copy);
    }
    Ok(copies[&root])
}

/// `root` and all that it is computed from, without what lies below a node that needs a probe. Operands come first.
fn nodes_down_to_probes(
    draft: &mut ProgramDraft,
    root: NodeId,
    span: Span,
) -> CheckResult<BTreeSet<NodeId>> {
    let mut found = BTreeSet::from([root]);
    let mut unvisited = vec![root];
    while let Some(id) = unvisited.pop() {
        // Any number of formulas may copy one large `let`.
        draft.budget.work(NODE_WORK, span)?;
        if needs_probe(&draft.terms, id) {
            continue;
        }
        for &operand in draft.terms.node(id).operands() {
            if found.insert(operand) {
                unvisited.push(operand);
            }
        }
    }
    Ok(found)
}

/// Whether a node that does not vary over the grid is still computed as fields are, and in their precision.
pub fn needs_probe(terms: &TermGraph, id: NodeId) -> bool {
    let summary = terms.summary(id);
    let is_computed_in_f64 =
        summary.has_f64 && matches!(terms.node(id), Node::Apply(..) | Node::Hold(_));
    (summary.has_field || summary.has_shift || summary.has_random) && !is_computed_in_f64
}

/// For those of `layers` along which the node varies.
fn prepare_probe(
    draft: &mut ProgramDraft,
    id: NodeId,
    layers: Layers,
    span: Span,
) -> CheckResult<Ready> {
    let summary = draft.terms.summary(id);
    let mut own = layers.filtered(|axis| summary.data.contains(axis));
    own.points = layers
        .points
        .filter(|_| summary.is_per_point || summary.has_random);
    let domain = Domain::beside_the_grid(draft, id, own);
    prepare(draft, id, domain, None, span)
}

/// Takes a value that varies along no axis of the grid, such as `u[y = 1, x = 2]`. Its indices are not checked.
pub fn probe(
    draft: &mut ProgramDraft,
    id: NodeId,
    layers: Layers,
    span: Span,
) -> CheckResult<Value> {
    // Only numbers are reduced, so a condition goes as 1 or 0.
    let is_condition = draft.terms.summary(id).is_condition;
    let mut value = Value::Varying(GraphTerm::of(id));
    if is_condition {
        let operands = [value, Value::Number(1.0), Value::Number(0.0)];
        value = apply(draft, Op::Select, &operands, span)?;
    }
    let id = draft.terms.term(value).id;
    let mut ready = prepare_probe(draft, id, layers, span)?;
    ready.checks.clear();
    let kept = AxisSet {
        data: ready.domain.layers.axes().collect(),
        points: ready.domain.layers.points,
        ..AxisSet::default()
    };
    let result = if kept.is_empty() {
        reduce_to_number(draft, Reduction::Max, ready, span)?
    } else {
        let results = reduce_to_array(draft, Reduction::Max, &ready, kept, span)?;
        Value::Varying(GraphTerm::of(results))
    };
    if is_condition {
        apply(draft, Op::NotEqual, &[result, Value::Number(0.0)], span)
    } else {
        Ok(result)
    }
}
