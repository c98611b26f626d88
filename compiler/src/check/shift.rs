//! Takes a value at another point, or limits where it can be read.

use rustc_hash::FxHashMap;

use super::budget::NODE_WORK;
use super::checker::{Checker, Context};
use super::failure::Outcome;
use super::limits::{MAX_OFFSET, MAX_TOTAL_SCALE, with_stack};
use super::reach::{Reach, Window};
use super::terms::WindowId;
use super::value::{Term, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Node, NodeId, Offset, Offsets, Op, Scale};
use crate::region::{Axis, Point, Region, by_axis};

/// What each node has become at each of the offsets at which it is read.
type Moved = FxHashMap<(NodeId, Offsets), Value>;

impl Checker<'_> {
    /// `value` is no list. No fixed coordinate is negative.
    pub(super) fn shift(&mut self, value: Value, offsets: Offsets, span: Span) -> Outcome<Value> {
        let Value::Varying(term) = value else {
            return Ok(value);
        };
        let summary = *self.terms.summary(term.id);
        if summary.random && offsets != Offsets::NONE {
            return Diagnostic::error(
                span,
                "`random` and `normal` cannot be read at another point",
            )
            .label("shifted")
            .help("store the numbers in a field, and shift that")
            .into();
        }
        for axis in Axis::all() {
            let Offset::At(fixed) = offsets.0[axis] else {
                continue;
            };
            self.readable_from(term, axis, fixed..fixed + 1, span)?;
        }
        let known = self.terms.size();
        let term = Term {
            window: self
                .terms
                .add_window(self.terms.window(term.window).shifted(offsets)),
            ..term
        };
        let offsets = self.felt_by(term.id, offsets);
        let shifted = if offsets == Offsets::NONE {
            self.hold(Value::Varying(term))
        } else if summary.sampled {
            return Diagnostic::error(span, "an expression that holds a sample cannot be shifted")
                .label("shifted")
                .help("put the subscript on the fields in it")
                .into();
        } else if self.context == Context::Start {
            // A start value is computed point by point.
            match self.push_down(term.id, offsets, &mut Moved::default(), span)? {
                constant if self.is_constant(constant) && term.window == WindowId::default() => {
                    constant
                }
                moved => Value::Varying(Term {
                    id: self.term(moved).id,
                    ..term
                }),
            }
        } else {
            Value::Varying(Term {
                id: self.terms.add(Node::Shift(term.id, offsets)),
                ..term
            })
        };
        self.budget
            .work(NODE_WORK * (self.terms.size() - known), span)?;
        self.within_reach(shifted, span)
    }

    /// `offsets` without the axes along which a node does not vary.
    fn felt_by(&self, id: NodeId, offsets: Offsets) -> Offsets {
        let along = &self.terms.summary(id).along;
        Offsets(by_axis(|axis| {
            if along[axis].varies() {
                offsets.0[axis]
            } else {
                Offset::By(0)
            }
        }))
    }

    fn within_reach(&self, value: Value, span: Span) -> Outcome<Value> {
        let Value::Varying(term) = value else {
            return Ok(value);
        };
        let along = &self.terms.summary(term.id).along;
        if along
            .iter()
            .any(|along| along.reach.is_some_and(Reach::is_scaled_too_far))
        {
            let message =
                format!("nested factors or divisors may multiply to at most {MAX_TOTAL_SCALE}");
            return Diagnostic::error(span, message)
                .label("the limit is passed here")
                .help("store a stage in a field")
                .into();
        }
        let farthest = by_axis(|axis| along[axis].reach.map_or(0, Reach::farthest));
        let Some(axis) = Axis::all().find(|&axis| farthest[axis] > MAX_OFFSET) else {
            return Ok(value);
        };
        Diagnostic::error(span, format!("an offset may be at most {MAX_OFFSET}"))
            .label(format!(
                "with the offsets inside it, this reaches {} along `{}`",
                farthest[axis],
                self.grid.name(axis)
            ))
            .help("store a stage in a field")
            .into()
    }

    /// `value`, which is a number or a condition, to be read only in `window`.
    pub(super) fn limit(&mut self, value: Value, window: &Window, span: Span) -> Outcome<Value> {
        self.budget.work(NODE_WORK, span)?;
        let term = self.term(value);
        let window = self
            .terms
            .add_window(self.terms.window(term.window).intersect(window));
        Ok(Value::Varying(Term { window, ..term }))
    }

    /// The value of a source or a receiver at the points of `set`, and where within `size` it can be read.
    pub(super) fn at_points(
        &mut self,
        set: u32,
        term: Term,
        size: Point,
        span: Span,
    ) -> Outcome<(NodeId, Region)> {
        let within = self.readable_at_points(set, term, size, span)?;
        let value = self.push_down(term.id, Offsets::NONE, &mut Moved::default(), span)?;
        Ok((self.term(value).id, within))
    }

    /// A node at `offsets`, with no shift of anything but a single read.
    fn push_down(
        &mut self,
        id: NodeId,
        offsets: Offsets,
        moved: &mut Moved,
        span: Span,
    ) -> Outcome<Value> {
        let (offsets, unchanged) = (self.felt_by(id, offsets), Value::Varying(Term::of(id)));
        let node = self.terms.graph[id];
        match node {
            Node::Leaf(Leaf::Number(bits)) => return Ok(Value::Number(f64::from_bits(bits))),
            Node::Leaf(Leaf::Bits(bits)) => return Ok(Value::Truth(bits != 0)),
            _ if offsets == Offsets::NONE && !self.terms.summary(id).shifts => {
                return Ok(unchanged);
            }
            _ => {}
        }
        if let Some(&known) = moved.get(&(id, offsets)) {
            return Ok(known);
        }
        self.budget.work(NODE_WORK, span)?;
        let value = with_stack(|| match node {
            Node::Leaf(Leaf::Coordinate(axis)) => match offsets.0[axis] {
                Offset::By(by) => self.apply(Op::Add, &[unchanged, Value::Number(by.into())], span),
                Offset::At(fixed) => Ok(Value::Number(fixed as f64)),
                Offset::Scaled(scale) => self.scaled_coordinate(unchanged, scale, span),
            },
            Node::Leaf(_) => {
                let read = self.terms.add(Node::Shift(id, offsets));
                let summary = self.terms.summary(read);
                let is_one_number = !(summary.varies() || summary.time || summary.per_point);
                if is_one_number {
                    self.probe(read, span)
                } else {
                    Ok(Value::Varying(Term::of(read)))
                }
            }
            Node::Hold(operand) => self
                .push_down(operand, offsets, moved, span)
                .map(|value| self.hold(value)),
            Node::Shift(operand, inner) => {
                let value = match offsets.try_then(inner) {
                    Some(both) => self.push_down(operand, both, moved, span)?,
                    None if matches!(self.terms.graph[operand], Node::Leaf(Leaf::Read(_))) => {
                        let (stage, offsets) = self.stage(id, offsets, span)?;
                        self.push_down(stage, offsets, moved, span)?
                    }
                    None => {
                        let within = self.push_down(operand, inner, moved, span)?;
                        let within = self.term(within).id;
                        self.push_down(within, offsets, moved, span)?
                    }
                };
                Ok(self.hold(value))
            }
            Node::Apply(op, _) => {
                let operands = node
                    .operands()
                    .iter()
                    .map(|&operand| self.push_down(operand, offsets, moved, span));
                let operands: Vec<_> = operands.collect::<Outcome<_>>()?;
                self.apply(op, &operands, span)
            }
        })?;
        moved.insert((id, offsets), value);
        Ok(value)
    }

    fn scaled_coordinate(&mut self, coordinate: Value, scale: Scale, span: Span) -> Outcome<Value> {
        let mut with =
            |op, value, number: f64| self.apply(op, &[value, Value::Number(number)], span);
        if scale.over == 1 {
            let product = with(Op::Mul, coordinate, scale.times.into())?;
            return with(Op::Add, product, scale.plus.into());
        }
        // The half keeps the quotient clear of whole numbers, however it is rounded.
        let sum = with(Op::Add, coordinate, f64::from(scale.plus) + 0.5)?;
        let quotient = with(Op::Div, sum, scale.over.into())?;
        self.apply(Op::Floor, &[quotient], span)
    }
}
