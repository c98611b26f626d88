//! Reads the arithmetic of a subscript off the graph, since it may have come through arguments and lets.
//!
//! A subscript is one leaf, with constants added and multiplied, and `floor`s between those. Each stretch between two
//! `floor`s is one affine map. So `floor((x+1)/2) - 1` is the leaf `x` under two maps: `0.5 * a + 0.5` inside the
//! `floor`, and `1 * a - 1` outside it.

use super::terms::TermGraph;
use super::value::{SpannedValue, Value, snapped};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::ExpansionBudget;
use crate::check::errors::limits::MAX_LONG_OFFSET;
use crate::check::errors::wording::show;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Graph, Leaf, Node, NodeId, Offset, Op, Scale};

/// `slope * a + plus`
#[derive(Clone, Copy)]
struct AffineMap {
    slope: f64,
    plus: f64,
}

pub struct AffineSubscript {
    pub leaf: Leaf,
    /// The outermost first. The result of each of the others goes through a `floor`.
    maps: Vec<AffineMap>,
}

impl AffineSubscript {
    /// `None` if `subscript` has any other form.
    pub fn of(
        terms: &TermGraph,
        budget: &mut ExpansionBudget,
        subscript: SpannedValue,
    ) -> CheckResult<Option<Self>> {
        let Value::Varying(term) = subscript.value else {
            return Ok(None);
        };
        let mut maps = Vec::new();
        // Since the last `floor`, the subscript is `slope * id` plus the addends.
        let mut id = term.id;
        let mut slope = 1.0;
        let mut addends = Vec::new();
        loop {
            budget.work(1, subscript.span)?;
            let node = terms.node(id);
            if let Node::Leaf(_) | Node::Apply(Op::Floor, _) = node {
                // The addends are summed in the order in which they are written.
                let plus = addends.drain(..).rev().sum();
                maps.push(AffineMap { slope, plus });
                slope = 1.0;
            }
            match node {
                Node::Leaf(leaf) => return Ok(Some(AffineSubscript { leaf, maps })),
                Node::Apply(Op::Floor, [inner, ..]) => id = inner,
                _ => {
                    let Some((inner, map)) = as_affine_map(terms.graph(), node) else {
                        return Ok(None);
                    };
                    if map.plus != 0.0 {
                        addends.push(slope * map.plus);
                    }
                    slope *= map.slope;
                    id = inner;
                }
            }
        }
    }

    /// What is added to the leaf, if nothing else is done to it.
    pub fn displacement(&self) -> Option<f64> {
        match self.maps[..] {
            [AffineMap { slope: 1.0, plus }] => Some(snapped(plus)),
            _ => None,
        }
    }

    /// The one offset that the maps come to. The leaf is the coordinate `axis`.
    pub fn offset(&self, axis: &str, span: Span) -> CheckResult<Offset> {
        let mut outer = Offset::By(0);
        for (depth, map) in self.maps.iter().enumerate() {
            let is_floored = depth > 0;
            let Some(both) = map.offset(is_floored, axis, span)?.try_then(outer) else {
                let message = format!(
                    "a subscript has one factor or one divisor, from 1 to {}",
                    Scale::MAX
                );
                let help =
                    format!("give each its own brackets, as in `e[2*{axis}][floor({axis}/2)]`");
                return Diagnostic::error(span, message)
                    .label("this has more")
                    .help(help)
                    .into();
            };
            outer = both;
        }
        Ok(outer)
    }
}

/// The leaf that stands first in a sum, as `x` does in `x - dt * v + 1`.
pub fn first_term(graph: &Graph, mut id: NodeId) -> Option<Leaf> {
    while let Node::Apply(Op::Add | Op::Sub, [left, ..]) | Node::Hold(left) = graph[id] {
        id = left;
    }
    graph[id].as_leaf()
}

/// Reads a node as a map of its one operand that is not a constant.
fn as_affine_map(graph: &Graph, node: Node) -> Option<(NodeId, AffineMap)> {
    let map = |inner, slope, plus| Some((inner, AffineMap { slope, plus }));
    let constant = |id: NodeId| match graph[id] {
        Node::Leaf(Leaf::Number(bits)) => Some(f64::from_bits(bits)),
        _ => None,
    };
    match node {
        Node::Hold(inner) => map(inner, 1.0, 0.0),
        Node::Apply(Op::Neg, [inner, ..]) => map(inner, -1.0, 0.0),
        Node::Apply(op, [a, b, ..]) => match (op, constant(a), constant(b)) {
            (Op::Add, _, Some(number)) => map(a, 1.0, number),
            (Op::Add, Some(number), _) => map(b, 1.0, number),
            (Op::Sub, _, Some(number)) => map(a, 1.0, -number),
            (Op::Sub, Some(number), _) => map(b, -1.0, number),
            (Op::Mul, _, Some(number)) => map(a, number, 0.0),
            (Op::Mul, Some(number), _) => map(b, number, 0.0),
            (Op::Div, _, Some(number)) => map(a, 1.0 / number, 0.0),
            _ => None,
        },
        Node::Leaf(_) | Node::Shift(..) | Node::Lookup(..) => None,
    }
}

impl AffineMap {
    /// Writes it as `floor((times * a + plus) / over)` with whole numbers, where `times` or `over` is 1.
    fn offset(self, is_floored: bool, axis: &str, span: Span) -> CheckResult<Offset> {
        let slope = snapped(self.slope);
        let divides = (0.0 < slope && slope < 1.0) || slope.is_infinite();
        let scale = if divides {
            snapped(1.0 / self.slope)
        } else {
            slope
        };
        if scale.fract() != 0.0 || !(1.0..=f64::from(Scale::MAX)).contains(&scale) {
            let role = if divides { "divisor" } else { "factor" };
            return wrong_scale(role, scale, axis, span).into();
        }
        if divides && !is_floored {
            return Diagnostic::error(span, "an index must be a whole number")
                .label("this falls between points")
                .help(format!("round it down, as in `[floor({axis}/{scale})]`, or interpolate: `[{axis} = {axis}/{scale}]`"))
                .into();
        }

        let times = if divides { 1.0 } else { scale };
        let over = if divides { scale } else { 1.0 };
        // `times * a` is whole, so under a `floor` the fraction of `plus` changes nothing.
        let plus = if is_floored {
            snapped(self.plus * over).floor()
        } else {
            snapped(self.plus)
        };
        let error = |message: &str| {
            Diagnostic::error(span, message).label(format!("this is {}", show(self.plus)))
        };
        if plus.fract() != 0.0 {
            return error("an offset must be a whole number").into();
        }
        match Offset::scaled(times as i64, plus as i64, over as i64) {
            Some(offset) if plus.abs() <= MAX_LONG_OFFSET as f64 => Ok(offset),
            _ => error("an offset may be at most 2^30").into(),
        }
    }
}

fn wrong_scale(role: &str, scale: f64, axis: &str, span: Span) -> Diagnostic {
    let help = if scale < 0.0 {
        format!("a flip takes a computed index: `e[{axis} = n{axis}-1 - {axis}]`")
    } else {
        format!("scales nest, as in `e[4*{axis}][4*{axis}]`, and `e[{axis} = ...]` takes any index")
    };
    Diagnostic::error(
        span,
        format!("a {role} must be a whole number from 1 to {}", Scale::MAX),
    )
    .label(format!("this is {}", show(scale)))
    .help(help)
}
