//! Chooses between taping a field and taping what is computed from it.
//!
//! In `next = 2*u - old + c * laplace(u)`, the derivative by `c` needs the Laplacian. Taping `u` or the Laplacian
//! writes as much. But the backward step reads a taped Laplacian at one point, and need not compute it again.

use rustc_hash::{FxHashMap, FxHashSet};

use super::reverser::{Reverser, TapedExpressions};
use crate::adjoint::analysis::precision::statement_precision;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::tape::FieldValue;
use crate::program::{Declared, Graph, Leaf, Node, NodeId, Op, Operation, Statement};

/// The stencils to tape in place of the fields that a first attempt has taped. There are none if the tape would grow.
pub fn expressions_worth_taping(attempt: &Reverser) -> TapedExpressions {
    let graph = &attempt.graph;
    let program = attempt.primal.program;
    let sole_users = sole_users(attempt);
    let changes = |leaf| match leaf {
        Leaf::Read(version) => !attempt.is_constant(Declared::Field(attempt.field_of(version))),
        _ => false,
    };

    let mut expressions = TapedExpressions::default();
    // What must still be taped beside those.
    let mut fields = FxHashSet::default();
    for &(root, statement) in &attempt.requests {
        let changing = graph.depending_on(root, changes);
        let unshifted = unshifted_nodes(attempt, statement);
        let mut seen = FxHashSet::default();
        let mut unvisited = vec![root];
        while let Some(id) = unvisited.pop() {
            if !changing.contains(&id) || !seen.insert(id) {
                continue;
            }
            match graph[id] {
                Node::Leaf(Leaf::Read(version)) => {
                    fields.insert(attempt.value_of(version));
                }
                // Only sums: one more use of a product could change whether it is fused, and so the bits of the run.
                Node::Apply(Op::Add | Op::Sub, _)
                    if unshifted.contains(&id)
                        && sole_users[&id] == Some(statement)
                        && !shifts_below(graph, id).is_empty() =>
                {
                    expressions.insert(id, statement);
                }
                node => unvisited.extend(node.operands()),
            }
        }
    }

    let bytes = |value: FieldValue| {
        let table = value.tape_table(program);
        IndexBox::of_field(&table).volume() * table.element.bytes() as f64
    };
    let old_bytes: f64 = attempt.taped_fields().into_iter().map(bytes).sum();
    let mut new_bytes: f64 = fields.into_iter().map(bytes).sum();
    for (&node, &statement) in &expressions {
        new_bytes += bytes(FieldValue::Expression { statement, node });
    }
    if new_bytes > old_bytes {
        expressions.clear();
    }
    expressions
}

/// For each node whose primal value is used, the statement that needs it, or `None` if several do.
fn sole_users(attempt: &Reverser) -> FxHashMap<NodeId, Option<usize>> {
    let mut users = FxHashMap::default();
    for &(root, statement) in &attempt.requests {
        for id in attempt.graph.below(root) {
            let user = users.entry(id).or_insert(Some(statement));
            if *user != Some(statement) {
                *user = None;
            }
        }
    }
    users
}

fn shifts_below(graph: &Graph, root: NodeId) -> Vec<NodeId> {
    let mut nodes = graph.below(root);
    nodes.retain(|&id| matches!(graph[id], Node::Shift(..)));
    nodes
}

/// The nodes of an assignment that stand under no shift there, and so are evaluated on just its region. There are none
/// for another kind of statement, or in an ordered block. Nor are there in an f64 statement of an f32 program: a part of it
/// could be computed in f32 once it stands alone.
fn unshifted_nodes(attempt: &Reverser, statement: usize) -> FxHashSet<NodeId> {
    let graph = &attempt.graph;
    let program = attempt.primal.program;
    let mut nodes = FxHashSet::default();
    if let Some(&Statement::OnGrid(Operation::Assign { value, .. })) =
        program.statements.get(statement)
        && program.enclosing_ordered_block(statement).is_none()
        && statement_precision(program, statement) == program.precision
    {
        nodes.extend(graph.below(value));
        for id in graph.below_all(&shifts_below(graph, value)) {
            nodes.remove(&id);
        }
    }
    nodes
}
