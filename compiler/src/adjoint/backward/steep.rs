//! Makes a derived program note whether it has met a steep point, such as a root of 0.
//!
//! Few runs do, and only those need their influences traced. Nothing on the grid reads the count, so it ends no time
//! block.

use super::reverser::Reverser;
use crate::adjoint::builder::draft::{start_leaf, zero};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::calculus::influence::normalised;
use crate::program::{Declared, NodeId, Op, Reduction, Statement};

impl Reverser<'_> {
    /// A node of `out` that is 1 where `root` is computed through a steep point, and else 0. `None` if that is nowhere,
    /// or not asked.
    pub(super) fn steep_marks(&mut self, root: NodeId) -> Option<NodeId> {
        if self.primal.spec.traces_influence {
            return None;
        }
        let after_steep = self.hazards(root)[&root].after_steep?;
        let after_steep = self.primal_value(after_steep);
        let graph = self.out.graph();
        let one = graph.number(1.0);
        Some(graph.only_where(Some(after_steep), one))
    }

    /// The same for a start value, whose linearisation no longer shows them.
    pub(super) fn steep_marks_of_start(&mut self, declared: Declared) -> Option<NodeId> {
        let stored = self.primal.partials.of_start.get(&declared)?.steep_marks?;
        let marks = self.graph.leaf(start_leaf(stored));
        Some(self.primal_value(marks))
    }

    /// `over` is `None` for a number that is the same at all points.
    pub(super) fn count_steep(&mut self, marks: Option<NodeId>, over: Option<IndexBox>) {
        let Some(mut count) = marks else {
            return;
        };
        if let Some(over) = over {
            count = self.out.reduce(Reduction::Max, over, count);
        }
        let scalar = *self.steep_count.get_or_insert_with(|| {
            self.out
                .draft
                .add_state_scalar("steep.count".into(), zero())
        });
        let old = self.out.emit_for_result(Statement::Get { scalar });
        let new = self.out.graph().apply(Op::Add, &[old, count]);
        self.out.set(scalar, new);
    }

    /// What goes back through an expression whose root has this adjoint, or this influence.
    pub(super) fn entering(&mut self, seed: NodeId) -> NodeId {
        if self.primal.spec.traces_influence {
            normalised(self.out.graph(), seed)
        } else {
            seed
        }
    }
}
