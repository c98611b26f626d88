//! Takes a value at another point.

use rustc_hash::FxHashMap;

use super::budget::NODE_WORK;
use super::failure::Outcome;
use super::value::{Term, Value};
use super::{Checker, Context, MAX_OFFSET, with_stack};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Node, NodeId, Offset, Offsets, Op};
use crate::region::Axis;

impl Checker<'_> {
    /// Each offset is within the limit, and each fixed coordinate inside the grid.
    pub(super) fn shift(&mut self, value: Value, offsets: Offsets, span: Span) -> Outcome<Value> {
        match value {
            Value::Varying(term) => self.shift_term(term, offsets, span),
            Value::List { index, .. } if !self.is_constant(value) => with_stack(|| {
                self.list(self.lists[index as usize].items.len(), span, |this, at| {
                    this.shift(this.lists[index as usize].items[at], offsets, span)
                })
            }),
            _ => Ok(value),
        }
    }

    fn shift_term(&mut self, term: Term, mut offsets: Offsets, span: Span) -> Outcome<Value> {
        let summary = *self.terms.summary(term.id);
        if summary.random && offsets != Offsets::NONE {
            return Diagnostic::error(span, "`random` cannot be read at another point").label("shifted").into();
        }
        for axis in Axis::all().filter(|&axis| summary.reach[axis].is_none()) {
            offsets.0[axis] = Offset::By(0);
        }
        if offsets == Offsets::NONE {
            return Ok(self.hold(Value::Varying(term)));
        }
        if summary.gathered {
            return Diagnostic::error(span, "an expression that holds a reduction or a sample cannot be shifted")
                .label("shifted")
                .help("put the subscript on the fields in it")
                .into();
        }
        if self.context == Context::Start {
            return self.shift_coordinates(term, offsets, span);
        }

        for axis in Axis::all() {
            let (Offset::At(fixed), Some(reach)) = (offsets.0[axis], summary.uncovered[axis]) else { continue };
            self.reads_inside(axis, fixed..fixed + 1, reach, span)?;
        }
        let known = self.terms.graph.nodes().len();
        let id = self.terms.add(Node::Shift(term.id, offsets));
        self.budget.work(NODE_WORK * (self.terms.graph.nodes().len() - known), span)?;
        for (axis, reach) in Axis::all().zip(self.terms.summary(id).reach) {
            let Some(farthest) = reach.map(|reach| reach.farthest()).filter(|&far| far > MAX_OFFSET) else { continue };
            return Diagnostic::error(span, format!("an offset may be at most {MAX_OFFSET}"))
                .label(format!("with the offsets inside it, this reaches {farthest} along `{}`", self.axis_name(axis)))
                .help("store a stage in a field")
                .into();
        }
        Ok(Value::Varying(Term { id, ..term }))
    }

    /// A start value is computed point by point, so its shifts are moved into its coordinates.
    fn shift_coordinates(&mut self, term: Term, offsets: Offsets, span: Span) -> Outcome<Value> {
        let mut moved: FxHashMap<NodeId, Value> = FxHashMap::default();
        let below = self.terms.graph.below(term.id);
        self.budget.work(NODE_WORK * below.len(), span)?;
        for id in below {
            let unchanged = Value::Varying(Term { id, set: None });
            let reach = self.terms.summary(id).reach;
            let is_affected = Axis::all().any(|axis| reach[axis].is_some() && offsets.0[axis] != Offset::By(0));
            let value = match self.terms.graph[id] {
                Node::Leaf(Leaf::Number(bits)) => Value::Number(f64::from_bits(bits)),
                Node::Leaf(Leaf::Bits(bits)) => Value::Truth(bits != 0),
                _ if !is_affected => unchanged,
                Node::Leaf(Leaf::Coordinate(axis)) => match offsets.0[axis] {
                    Offset::By(by) => self.apply(Op::Add, &[unchanged, Value::Number(by.into())], span)?,
                    Offset::At(fixed) => Value::Number(fixed as f64),
                },
                Node::Hold(operand) => moved[&operand],
                node @ Node::Apply(op, _) => {
                    let operands: Vec<_> = node.operands().iter().map(|operand| moved[operand]).collect();
                    self.apply(op, &operands, span)?
                }
                Node::Leaf(_) | Node::Shift(..) => {
                    return Diagnostic::error(span, "a start value reads other fields at the same point only")
                        .label("this reads a field at another point")
                        .help("write the earlier value as a `fn` of the coordinates, or compute this in the step")
                        .into();
                }
            };
            moved.insert(id, value);
        }
        Ok(match moved[&term.id] {
            Value::Varying(Term { id, .. }) => Value::Varying(Term { id, ..term }),
            constant => constant,
        })
    }
}
