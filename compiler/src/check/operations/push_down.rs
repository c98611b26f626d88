//! Start values, sources and samples are computed point by point, so their shifts are pushed down to the reads:
//! `(u + x)[x+1]` becomes `u[x+1] + (x + 1)`.

use rustc_hash::FxHashMap;

use super::apply::apply;
use super::gather::probe_read;
use super::stage::store_inner_read;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::values::{GraphTerm, Value};
use crate::diagnostic::Span;
use crate::program::{Leaf, Node, NodeId, Offset, Offsets, Op, Scale};

/// Whether a shifted read is taken once, from the grid, and then stands as a number. A number has no type of its own,
/// so that is not done where f64 differs from the precision in use.
pub fn is_taken_once(draft: &ProgramDraft, read: NodeId) -> bool {
    let summary = draft.terms.summary(read);
    summary.is_uniform() && !summary.has_time && !draft.is_wide(read)
}

/// A node at `offsets`, with no shift of anything but a single read. It has no deferred value, and no shift of a lookup.
pub fn push_shifts_down(
    draft: &mut ProgramDraft,
    id: NodeId,
    offsets: Offsets,
    span: Span,
) -> CheckResult<Value> {
    let done = FxHashMap::default();
    PushDown { draft, done, span }.push(id, offsets)
}

struct PushDown<'d> {
    draft: &'d mut ProgramDraft,
    /// What each node has become at each of the offsets at which it is read.
    done: FxHashMap<(NodeId, Offsets), Value>,
    span: Span,
}

impl PushDown<'_> {
    fn push(&mut self, id: NodeId, offsets: Offsets) -> CheckResult<Value> {
        let terms = &self.draft.terms;
        let offsets = terms.effective_offsets(id, offsets);
        if offsets == Offsets::NONE && !terms.summary(id).has_shift {
            return Ok(terms.value_of(id));
        }
        if let Some(&value) = self.done.get(&(id, offsets)) {
            return Ok(value);
        }
        self.draft.budget.work(NODE_WORK, self.span)?;
        let value = with_stack(|| self.push_into(id, offsets))?;
        self.done.insert((id, offsets), value);
        Ok(value)
    }

    fn push_into(&mut self, id: NodeId, offsets: Offsets) -> CheckResult<Value> {
        match self.draft.terms.node(id) {
            node @ Node::Lookup(lookup, [read, ..]) => {
                let mut steps = Vec::new();
                for &operand in node.computed_operands() {
                    let pushed = self.push(operand, offsets)?;
                    steps.push(self.draft.terms.term(pushed).id);
                }
                let id = self.draft.terms.add(Node::lookup(lookup, read, &steps));
                Ok(Value::Varying(GraphTerm::of(id)))
            }
            Node::Leaf(Leaf::Coordinate(axis)) => self.shift_coordinate(id, offsets.0[axis]),
            Node::Leaf(_) => self.shift_read(id, offsets),
            Node::Hold(operand) => {
                let value = self.push(operand, offsets)?;
                Ok(self.draft.terms.hold(value))
            }
            Node::Shift(operand, inner) => {
                let is_read = matches!(self.draft.terms.node(operand), Node::Leaf(Leaf::Read(_)));
                let value = if let Some(both) = offsets.try_then(inner) {
                    self.push(operand, both)?
                } else if is_read {
                    let (stage, offsets) = store_inner_read(self.draft, id, offsets, self.span)?;
                    self.push(stage, offsets)?
                } else {
                    // One shift after the other, so that they meet only at the reads.
                    let once = self.push(operand, inner)?;
                    let once = self.draft.terms.term(once).id;
                    self.push(once, offsets)?
                };
                Ok(self.draft.terms.hold(value))
            }
            node @ Node::Apply(op, _) => {
                let mut operands = Vec::new();
                for &operand in node.operands() {
                    operands.push(self.push(operand, offsets)?);
                }
                apply(self.draft, op, &operands, self.span)
            }
        }
    }

    fn shift_read(&mut self, read: NodeId, offsets: Offsets) -> CheckResult<Value> {
        let shifted = self.draft.terms.add(Node::Shift(read, offsets));
        if is_taken_once(self.draft, shifted) {
            return probe_read(self.draft, shifted, self.span);
        }
        Ok(Value::Varying(GraphTerm::of(shifted)))
    }

    fn shift_coordinate(&mut self, id: NodeId, offset: Offset) -> CheckResult<Value> {
        let coordinate = Value::Varying(GraphTerm::of(id));
        let mut with_constant = |op, value, number: f64| {
            apply(self.draft, op, &[value, Value::Number(number)], self.span)
        };
        match offset {
            Offset::By(by) => with_constant(Op::Add, coordinate, by.into()),
            Offset::At(fixed) => Ok(Value::Number(fixed as f64)),
            Offset::Scaled(Scale {
                times,
                plus,
                over: 1,
            }) => {
                let product = with_constant(Op::Mul, coordinate, times.into())?;
                with_constant(Op::Add, product, plus.into())
            }
            Offset::Scaled(Scale { plus, over, .. }) => {
                // The half keeps the quotient clear of whole numbers, however it is rounded.
                let sum = with_constant(Op::Add, coordinate, f64::from(plus) + 0.5)?;
                let quotient = with_constant(Op::Div, sum, over.into())?;
                apply(self.draft, Op::Floor, &[quotient], self.span)
            }
        }
    }
}
