//! Gives random numbers the axes of their target, which is not known where they are written.

use rustc_hash::FxHashMap;

use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::values::NodeSummary;
use crate::diagnostic::Span;
use crate::program::{FieldId, Layers, Leaf, Members, Node, NodeId};

/// Without a target, noise differs along the grid's axes or else along the points of `layers`.
pub fn members_of(draft: &ProgramDraft, layers: Layers, target: Option<FieldId>) -> Members {
    let mut members = Members {
        has_points: layers.points.is_some(),
        is_off_grid: layers.points.is_some(),
        ..Members::default()
    };
    if let Some(target) = target {
        members.is_off_grid = layers.is_off_grid;
        for (member, axis) in members
            .data
            .iter_mut()
            .zip(draft.fields[target].layers().axes())
        {
            *member = Some(axis);
        }
    }
    members
}

/// The expression at `root`, with noise that differs along `members`.
pub fn with_members(
    draft: &mut ProgramDraft,
    root: NodeId,
    members: Members,
    span: Span,
) -> CheckResult<NodeId> {
    if members == Members::default() || !draft.terms.summary(root).has_random {
        return Ok(root);
    }
    let summary = NodeSummary {
        data: members.data.into_iter().flatten().collect(),
        is_per_point: members.has_points,
        ..NodeSummary::of_noise()
    };
    let mut copies = FxHashMap::default();
    for id in draft.terms.graph().below(root) {
        draft.budget.work(NODE_WORK, span)?;
        let copy = match draft.terms.node(id) {
            Node::Leaf(Leaf::Noise(distribution, seed, _)) => draft
                .terms
                .add_leaf(Leaf::Noise(distribution, seed, members), summary),
            Node::Leaf(_) => id,
            node => draft
                .terms
                .add(node.map_operands(|operand| copies[&operand])),
        };
        draft.step.pass_name(id, copy);
        copies.insert(id, copy);
    }
    Ok(copies[&root])
}
