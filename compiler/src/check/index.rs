//! Reads the arithmetic of a subscript, such as `x - 1`, `2*x + 1` or `floor((x+1)/2)`, off the graph. It may have come
//! through arguments and lets.

use super::checker::Checker;
use super::failure::Outcome;
use super::limits::MAX_OFFSET;
use super::value::{Value, snapped};
use super::words::show;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Node, NodeId, Offset, Op, Scale};

/// `slope * a + plus`
#[derive(Clone, Copy)]
struct Line {
    slope: f64,
    plus: f64,
}

/// A line of the `floor` of a line, and so on, of a leaf.
pub struct Index {
    pub leaf: Leaf,
    /// The outermost first.
    lines: Vec<Line>,
}

impl Checker<'_> {
    pub(super) fn as_index(&mut self, value: Value, span: Span) -> Outcome<Option<Index>> {
        let Value::Varying(term) = value else {
            return Ok(None);
        };
        let graph = &self.terms.graph;
        let number = |id: NodeId| {
            if let Node::Leaf(Leaf::Number(n)) = graph[id] {
                Some(f64::from_bits(n))
            } else {
                None
            }
        };
        let either = |a, b| number(b).map(|by| (a, by)).or(number(a).map(|by| (b, by)));
        // The addends are summed in the order in which they are written.
        let (mut lines, mut slope, mut addends) = (Vec::new(), 1.0, Vec::new());
        let mut id = term.id;
        loop {
            self.budget.work(1, span)?;
            let mut end_line = || {
                lines.push(Line {
                    slope,
                    plus: addends.drain(..).rev().sum(),
                })
            };
            let peeled = match graph[id] {
                Node::Leaf(leaf) => {
                    end_line();
                    return Ok(Some(Index { leaf, lines }));
                }
                Node::Apply(Op::Floor, [inner, ..]) => {
                    end_line();
                    slope = 1.0;
                    Some((inner, 1.0, 0.0))
                }
                Node::Hold(inner) => Some((inner, 1.0, 0.0)),
                Node::Apply(Op::Neg, [inner, ..]) => Some((inner, -1.0, 0.0)),
                Node::Apply(Op::Add, [a, b, ..]) => {
                    either(a, b).map(|(inner, by)| (inner, 1.0, by))
                }
                Node::Apply(Op::Sub, [a, b, ..]) => number(b)
                    .map(|by| (a, 1.0, -by))
                    .or(number(a).map(|by| (b, -1.0, by))),
                Node::Apply(Op::Mul, [a, b, ..]) => {
                    either(a, b).map(|(inner, by)| (inner, by, 0.0))
                }
                Node::Apply(Op::Div, [a, b, ..]) => number(b).map(|by| (a, 1.0 / by, 0.0)),
                Node::Apply(..) | Node::Shift(..) => None,
            };
            let Some((inner, factor, addend)) = peeled else {
                return Ok(None);
            };
            addends.extend((addend != 0.0).then_some(slope * addend));
            (id, slope) = (inner, slope * factor);
        }
    }

    /// Reads `value` as a leaf plus a constant.
    pub(super) fn displacement(
        &mut self,
        value: Value,
        span: Span,
    ) -> Outcome<Option<(Leaf, f64)>> {
        Ok(self
            .as_index(value, span)?
            .and_then(|index| Some((index.leaf, index.displacement()?))))
    }
}

impl Index {
    /// What is added to the leaf, if nothing else is done to it.
    pub fn displacement(&self) -> Option<f64> {
        if let [Line { slope: 1.0, plus }] = self.lines[..] {
            Some(snapped(plus))
        } else {
            None
        }
    }

    /// The leaf is the coordinate `axis`.
    pub fn offset(&self, axis: &str, span: Span) -> Outcome<Offset> {
        let mut offset = Offset::By(0);
        for (depth, line) in self.lines.iter().enumerate() {
            offset = line
                .offset(depth > 0, axis, span)?
                .try_then(offset)
                .ok_or_else(|| {
                    Diagnostic::error(
                        span,
                        format!(
                            "a subscript has one factor or one divisor, from 1 to {}",
                            Scale::MAX
                        ),
                    )
                    .label("this has more")
                    .help(format!(
                        "give each its own brackets, as in `e[2*{axis}][floor({axis}/2)]`"
                    ))
                })?;
        }
        Ok(offset)
    }
}

impl Line {
    fn offset(self, is_floored: bool, axis: &str, span: Span) -> Outcome<Offset> {
        let error = |message: String, number| {
            Diagnostic::error(span, message).label(format!("this is {}", show(number)))
        };
        let divides =
            0.0 < snapped(self.slope) && snapped(self.slope) < 1.0 || self.slope.is_infinite();
        let (role, scale) = if divides {
            ("divisor", 1.0 / self.slope)
        } else {
            ("factor", self.slope)
        };
        let scale = snapped(scale);
        if scale.fract() != 0.0 || !(1.0..=Scale::MAX.into()).contains(&scale) {
            let help = match scale {
                ..0.0 => {
                    "no read runs backwards; a `boundary` with `reflect` or `mirror` gives the image beyond an edge"
                        .into()
                }
                _ => format!("scales nest, as in `e[4*{axis}][4*{axis}]` or `e[floor({axis}/2)][3*{axis}]`"),
            };
            return error(
                format!("a {role} must be a whole number from 1 to {}", Scale::MAX),
                scale,
            )
            .help(help)
            .into();
        }
        if divides && !is_floored {
            return Diagnostic::error(span, "an index must be a whole number")
                .label("this falls between points")
                .help(format!("round it down: `[floor({axis}/{scale})]`"))
                .into();
        }
        let (times, over) = if divides { (1.0, scale) } else { (scale, 1.0) };
        let plus = if is_floored {
            snapped(self.plus * over).floor()
        } else {
            snapped(self.plus)
        };
        if plus.fract() != 0.0 {
            return error("an offset must be a whole number".into(), self.plus).into();
        }
        // `shift` counts the points of the field. This only keeps the arithmetic in range.
        Offset::scaled(times as i64, plus as i64, over as i64)
            .filter(|_| plus.abs() <= f64::from(i16::MAX))
            .ok_or_else(|| {
                error(format!("an offset may be at most {MAX_OFFSET}"), self.plus).into()
            })
    }
}
