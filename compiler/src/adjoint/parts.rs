//! Chooses between taping a field and taping what is computed from it.
//!
//! Both write as much. But the backward step reads a taped Laplacian at one point, and need not compute it again.

use rustc_hash::{FxHashMap, FxHashSet};

use super::reverser::Reverser;
use super::taping::Site;
use crate::program::{Leaf, Node, NodeId, Op, Operation, Statement};

/// The parts of assignments that can stand in for all that a first attempt has put on the tape, if they are no more.
pub fn worth_taping(attempt: &Reverser) -> FxHashMap<NodeId, usize> {
    let (graph, forward) = (&attempt.graph, attempt.from.forward);
    let changes = |leaf| matches!(leaf, Leaf::Read(version) if !attempt.is_constant(attempt.field_of(version)));
    let (mut parts, mut fields) = (FxHashMap::default(), FxHashSet::default());
    let mut users: FxHashMap<NodeId, usize> = FxHashMap::default();
    for &(root, statement) in &attempt.asked {
        graph.below(root).into_iter().for_each(|id| {
            users
                .entry(id)
                .and_modify(|own| {
                    *own = if *own == statement {
                        statement
                    } else {
                        usize::MAX
                    }
                })
                .or_insert(statement);
        });
    }
    for &(root, statement) in &attempt.asked {
        let (changing, at_home) = (
            graph.reaching(root, changes),
            taken_only_in_place(attempt, statement),
        );
        let (mut unvisited, mut seen) = (vec![root], FxHashSet::default());
        while let Some(id) = unvisited.pop() {
            match graph[id] {
                _ if !changing.contains(&id) || !seen.insert(id) => {}
                Node::Leaf(Leaf::Read(version)) => drop(fields.insert(attempt.site_of(version))),
                // One more use of a product could change whether it is fused, and so the bits of the run.
                Node::Apply(Op::Add | Op::Sub, _)
                    if at_home.contains(&id) && users[&id] == statement && shifts(attempt, id) =>
                {
                    parts.insert(id, statement);
                }
                node => unvisited.extend(node.operands()),
            }
        }
    }
    let size = |site: Site| forward.field(site.field(forward)).region().volume();
    let with: f64 = parts
        .iter()
        .map(|(&node, &statement)| Site::Part { statement, node })
        .chain(fields)
        .map(size)
        .sum();
    if with <= attempt.sites.iter().map(|&(site, _)| size(site)).sum() {
        parts
    } else {
        FxHashMap::default()
    }
}

fn shifts(attempt: &Reverser, root: NodeId) -> bool {
    attempt
        .graph
        .below(root)
        .into_iter()
        .any(|id| matches!(attempt.graph[id], Node::Shift(..)))
}

/// The nodes of an assignment outside any `along` block that stand under no shift there.
fn taken_only_in_place(attempt: &Reverser, statement: usize) -> FxHashSet<NodeId> {
    let (graph, all) = (&attempt.graph, &attempt.from.forward.statements);
    let Some(&Statement::OnGrid(Operation::Assign { value, .. })) = all.get(statement) else {
        return FxHashSet::default();
    };
    let nodes = graph.below(value);
    let shifted: Vec<_> = nodes
        .iter()
        .copied()
        .filter(|&id| matches!(graph[id], Node::Shift(..)))
        .collect();
    let mut nodes = FxHashSet::from_iter(nodes);
    graph
        .below_all(&shifted)
        .iter()
        .for_each(|id| _ = nodes.remove(id));
    if attempt.from.forward.along_round(statement).is_some() {
        FxHashSet::default()
    } else {
        nodes
    }
}
