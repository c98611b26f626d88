//! Decides conditions on coordinates by interval arithmetic.
//!
//! Where `x` runs from 1 to 8, `x - 1` lies in `[0, 7]`, so `x - 1 < 8` is always true. A condition is a number here,
//! 1 for true and 0 for false.

use crate::program::{Graph, Leaf, Node, NodeId, Op};
use crate::region::Region;

/// A condition with more nodes than this is not examined.
const MAX_CONDITION_NODES: usize = 100;

/// What `condition` is all over `region`, if its coordinates and constants settle that.
pub fn decide(graph: &Graph, condition: NodeId, region: Region) -> Option<bool> {
    let mut nodes_left = MAX_CONDITION_NODES;
    let bounds = bounds_of(graph, condition, region, &mut nodes_left)?;
    bounds.is_exact().then_some(bounds.is_always_true())
}

/// Both ends are included.
#[derive(Clone, Copy)]
struct ValueBounds {
    least: f64,
    most: f64,
}

impl ValueBounds {
    const TRUE_OR_FALSE: ValueBounds = ValueBounds {
        least: 0.0,
        most: 1.0,
    };

    fn between(least: f64, most: f64) -> ValueBounds {
        ValueBounds { least, most }
    }

    fn of_condition(is_always_true: bool, is_ever_true: bool) -> ValueBounds {
        ValueBounds::between(is_always_true.into(), is_ever_true.into())
    }

    fn is_exact(self) -> bool {
        self.least == self.most
    }

    fn is_always_true(self) -> bool {
        self.least != 0.0
    }

    fn is_ever_true(self) -> bool {
        self.most != 0.0
    }
}

/// `None` if they are not known, or not finite.
fn bounds_of(
    graph: &Graph,
    id: NodeId,
    region: Region,
    nodes_left: &mut usize,
) -> Option<ValueBounds> {
    *nodes_left = nodes_left.checked_sub(1)?;
    let bounds = match graph[id] {
        Node::Lookup(..) => todo!("FIELDS"),
        Node::Leaf(Leaf::Number(bits)) => {
            ValueBounds::between(f64::from_bits(bits), f64::from_bits(bits))
        }
        Node::Leaf(Leaf::Bits(bits)) => ValueBounds::of_condition(bits != 0, bits != 0),
        Node::Leaf(Leaf::Coordinate(axis)) => {
            ValueBounds::between(region.lo[axis] as f64, (region.hi[axis] - 1) as f64)
        }
        Node::Leaf(_) => return None,
        Node::Hold(operand) => bounds_of(graph, operand, region, nodes_left)?,
        Node::Shift(operand, offsets) => {
            bounds_of(graph, operand, offsets.reach(&region), nodes_left)?
        }
        Node::Apply(op @ (Op::And | Op::Or | Op::Xor), [a, b, ..]) => {
            // One operand may decide it, whatever the other is.
            let a = bounds_of(graph, a, region, nodes_left).unwrap_or(ValueBounds::TRUE_OR_FALSE);
            let b = bounds_of(graph, b, region, nodes_left).unwrap_or(ValueBounds::TRUE_OR_FALSE);
            logical_bounds(op, a, b)
        }
        Node::Apply(op, [a, b, ..]) => {
            let a = bounds_of(graph, a, region, nodes_left)?;
            let b = match op.arity() {
                2 => bounds_of(graph, b, region, nodes_left)?,
                _ => a,
            };
            arithmetic_bounds(op, a, b)?
        }
    };
    (bounds.least.is_finite() && bounds.most.is_finite()).then_some(bounds)
}

fn logical_bounds(op: Op, a: ValueBounds, b: ValueBounds) -> ValueBounds {
    match op {
        Op::And => ValueBounds::of_condition(
            a.is_always_true() && b.is_always_true(),
            a.is_ever_true() && b.is_ever_true(),
        ),
        Op::Or => ValueBounds::of_condition(
            a.is_always_true() || b.is_always_true(),
            a.is_ever_true() || b.is_ever_true(),
        ),
        _ if a.is_exact() && b.is_exact() => {
            let differ = a.is_always_true() != b.is_always_true();
            ValueBounds::of_condition(differ, differ)
        }
        _ => ValueBounds::TRUE_OR_FALSE,
    }
}

/// An operation with one operand ignores `b`.
fn arithmetic_bounds(op: Op, a: ValueBounds, b: ValueBounds) -> Option<ValueBounds> {
    let are_always_equal = a.least == b.most && a.most == b.least;
    let overlap = a.least <= b.most && b.least <= a.most;
    Some(match op {
        Op::Neg => ValueBounds::between(-a.most, -a.least),
        Op::Abs => ValueBounds::between(a.least.max(-a.most).max(0.0), a.most.max(-a.least)),
        Op::Add => ValueBounds::between(a.least + b.least, a.most + b.most),
        Op::Sub => ValueBounds::between(a.least - b.most, a.most - b.least),
        Op::Mul => {
            let corners = [
                a.least * b.least,
                a.least * b.most,
                a.most * b.least,
                a.most * b.most,
            ];
            let least = corners.into_iter().fold(f64::INFINITY, f64::min);
            let most = corners.into_iter().fold(f64::NEG_INFINITY, f64::max);
            ValueBounds::between(least, most)
        }
        Op::Less => ValueBounds::of_condition(a.most < b.least, a.least < b.most),
        Op::LessEqual => ValueBounds::of_condition(a.most <= b.least, a.least <= b.most),
        Op::Equal => ValueBounds::of_condition(are_always_equal, overlap),
        Op::NotEqual => ValueBounds::of_condition(!overlap, !are_always_equal),
        _ => return None,
    })
}
