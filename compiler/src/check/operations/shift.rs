//! Takes a value at another point.
//!
//! In the step a shift stays one node of the graph. Start values, sources and receivers are computed point by point, so
//! their shifts are pushed down to the reads: `(u + x)[x+1]` becomes `u[x+1] + (x + 1)`.

use rustc_hash::FxHashMap;

use super::apply::apply;
use super::coverage::expect_readable;
use super::reduction::probe;
use super::stage::store_inner_read;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::{MAX_OFFSET, MAX_TOTAL_SCALE, with_stack};
use crate::check::values::{GraphTerm, ReadReach, RestrictionId, TermGraph, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Node, NodeId, Offset, Offsets, Op, Scale};
use crate::region::{Axis, by_axis};

/// `value` is no list. No fixed coordinate is negative.
pub fn shift(
    draft: &mut ProgramDraft,
    value: Value,
    offsets: Offsets,
    span: Span,
) -> CheckResult<Value> {
    let Value::Varying(term) = value else {
        return Ok(value);
    };
    if draft.terms.summary(term.id).has_random && offsets != Offsets::NONE {
        return Diagnostic::error(
            span,
            "`random` and `normal` cannot be read at another point",
        )
        .label("shifted")
        .help("store the numbers in a field, and shift that")
        .into();
    }
    for axis in Axis::all() {
        if let Offset::At(fixed) = offsets.0[axis] {
            expect_readable(draft, term, axis, fixed..fixed + 1, span)?;
        }
    }
    let size_before = draft.terms.size();
    let term = draft.terms.shift_restriction(term, offsets);
    let shifted = shift_node(draft, term, offsets, span)?;
    let growth = draft.terms.size() - size_before;
    draft.budget.work(NODE_WORK * growth, span)?;
    if let Value::Varying(term) = shifted {
        expect_within_reach(draft, term.id, span)?;
    }
    Ok(shifted)
}

/// The restriction of `term` is shifted already.
fn shift_node(
    draft: &mut ProgramDraft,
    term: GraphTerm,
    offsets: Offsets,
    span: Span,
) -> CheckResult<Value> {
    let offsets = effective_offsets(&draft.terms, term.id, offsets);
    if offsets == Offsets::NONE {
        // Nothing is fused across a shift, even one that moves nothing.
        return Ok(draft.terms.hold(Value::Varying(term)));
    }
    if draft.terms.summary(term.id).has_sample {
        return Diagnostic::error(span, "an expression that holds a sample cannot be shifted")
            .label("shifted")
            .help("put the subscript on the fields in it")
            .into();
    }
    let id = if draft.context == EvalContext::Start {
        let pushed = push_shifts_down(draft, term.id, offsets, span)?;
        if draft.lists.is_constant(pushed) && term.restriction == RestrictionId::NONE {
            return Ok(pushed);
        }
        draft.terms.term(pushed).id
    } else {
        draft.terms.add(Node::Shift(term.id, offsets))
    };
    Ok(Value::Varying(term.with_node(id)))
}

/// `offsets` without the axes along which a node does not vary.
fn effective_offsets(terms: &TermGraph, id: NodeId, offsets: Offsets) -> Offsets {
    let along = &terms.summary(id).along;
    Offsets(by_axis(|axis| {
        if along[axis].varies() {
            offsets.0[axis]
        } else {
            Offset::By(0)
        }
    }))
}

fn expect_within_reach(draft: &ProgramDraft, id: NodeId, span: Span) -> CheckResult<()> {
    let along = &draft.terms.summary(id).along;
    if along
        .iter()
        .any(|along| along.reach.is_some_and(ReadReach::is_scaled_too_far))
    {
        let message =
            format!("nested factors or divisors may multiply to at most {MAX_TOTAL_SCALE}");
        return Diagnostic::error(span, message)
            .label("the limit is passed here")
            .help("store a stage in a field")
            .into();
    }
    for axis in Axis::all() {
        let farthest = along[axis].reach.map_or(0, ReadReach::farthest);
        if farthest > MAX_OFFSET {
            let name = draft.grid.name(axis);
            return Diagnostic::error(span, format!("an offset may be at most {MAX_OFFSET}"))
                .label(format!(
                    "with the offsets inside it, this reaches {farthest} along `{name}`"
                ))
                .help("store a stage in a field")
                .into();
        }
    }
    Ok(())
}

/// A node at `offsets`, with no shift of anything but a single read.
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
        let offsets = effective_offsets(terms, id, offsets);
        match terms.node(id) {
            Node::Leaf(Leaf::Number(bits)) => return Ok(Value::Number(f64::from_bits(bits))),
            Node::Leaf(Leaf::Bits(bits)) => return Ok(Value::Truth(bits != 0)),
            _ => {}
        }
        if offsets == Offsets::NONE && !terms.summary(id).has_shift {
            return Ok(Value::Varying(GraphTerm::of(id)));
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
            Node::Lookup(..) => todo!("FIELDS"),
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
        let summary = self.draft.terms.summary(shifted);
        if summary.varies() || summary.has_time || summary.is_per_point {
            Ok(Value::Varying(GraphTerm::of(shifted)))
        } else {
            probe(self.draft, shifted, self.span)
        }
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
