//! Values that are the same at every point: those of scalars, records and conditions. They are computed off the grid.
//!
//! In `2 * u[x = 0] + sum(v)`, the product reads the grid and is taken from it by a probe. What remains is a formula in
//! f64, which adds the results of two statements.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::coverage::{expect_on_grid, first_varying_axis};
use super::reduction::{needs_probe, probe};
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::values::{GraphTerm, SpannedValue};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Formula, Leaf, Node, NodeId};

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
    expect_on_grid(draft, term, span)?;
    if let Some(axis) = first_varying_axis(draft, term) {
        return Diagnostic::error(span, format!("{what} must be the same at every point"))
            .label(format!(
                "this has a value at every `{}`",
                draft.grid.name(axis)
            ))
            .help(help)
            .into();
    }
    let root = off_the_grid(draft, term, span)?;
    Ok(Formula::extract(draft.terms.graph(), root))
}

/// Probes each part of `root` that reads the grid, and gives the node that joins them. `root` varies along no axis.
pub fn off_the_grid(draft: &mut ProgramDraft, root: GraphTerm, span: Span) -> CheckResult<NodeId> {
    let nodes = nodes_down_to_probes(draft, root.id, span)?;
    // A read that no probe takes depends on a point set too, so it cannot be taken once for all points.
    for &id in &nodes {
        let reads_grid = matches!(
            draft.terms.node(id),
            Node::Leaf(Leaf::Read(_)) | Node::Shift(..)
        );
        if reads_grid && !needs_probe(&draft.terms, id) {
            expect_on_grid(draft, root, span)?;
        }
    }

    let mut copies = FxHashMap::default();
    for id in nodes {
        let copy = match draft.terms.node(id) {
            _ if needs_probe(&draft.terms, id) => {
                let result = probe(draft, id, span)?;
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
    Ok(copies[&root.id])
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
