//! What stands in square brackets: an index into a list, offsets, scales, fixed coordinates, ranges or a point set.

use std::ops::Range;

use stencilc_grammar::ast::{self, Brackets, Expr, ExprKind, Name, Subscript, Unary};

use super::checker::Checker;
use super::failure::Outcome;
use super::limits::{MAX_OFFSET, MAX_TOTAL_SCALE};
use super::reach::Window;
use super::terms::Summary;
use super::value::{Type, Value, snapped};
use super::words::show;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Offset, Offsets};
use crate::region::{AXES, Axis, Point, by_axis};

/// The points that a fixed coordinate or a range may name.
#[derive(Clone, Copy)]
pub struct Extent<'s> {
    pub size: Point,
    /// The field, on the left side of an assignment.
    pub target: Option<Name<'s>>,
}

impl Checker<'_> {
    /// `span` covers the base and the brackets.
    pub(super) fn index(
        &mut self,
        base: Value,
        brackets: &Brackets<'_>,
        span: Span,
    ) -> Outcome<Value> {
        if let Some(set) = self.point_subscript(brackets)? {
            return self.itemwise([base], span, &|this, [item]| this.sample(item, set, span));
        }
        let (mut offsets, mut window) = (Offsets::NONE, Window::OPEN);
        let mut named = [None; AXES];
        for (position, subscript) in brackets.subscripts.iter().enumerate() {
            let axis = match subscript {
                Subscript::Plain(expr) => {
                    let value = self.evaluate_subscript(expr)?;
                    if let Some(length) = self.length(base)
                        && position == 0
                        && !self.moves_list(base, value, expr)?
                    {
                        let position = self.position_in(length, value, brackets)?;
                        return Ok(self.item(base, position));
                    }
                    let Some((axis, offset)) =
                        self.offset(self.first_item(base), value, expr.span)?
                    else {
                        continue;
                    };
                    offsets.0[axis] = offset;
                    axis
                }
                Subscript::Fixed(axis, coordinate) => {
                    let axis = self.named_axis(*axis)?;
                    let extent = self.extent_of(base, axis, span)?;
                    offsets.0[axis] = Offset::At(self.fixed_coordinate(axis, coordinate, extent)?);
                    axis
                }
                Subscript::Range(axis, range) => {
                    let axis = self.named_axis(*axis)?;
                    let extent = self.extent_of(base, axis, span)?;
                    window.ranges[axis] = Some(self.coordinates(axis, range, extent)?);
                    axis
                }
                Subscript::Points(_) => unreachable!("a point set stands alone"),
            };
            self.name_once(&mut named, axis, subscript.span())?;
        }
        self.itemwise([base], span, &|this, [item]| {
            if let Value::Callee(_) = item {
                return this.expect(Type::Number, item, span);
            }
            let shifted = this.shift(item, offsets, span)?;
            if window == Window::OPEN {
                Ok(shifted)
            } else {
                this.limit(shifted, &window, span)
            }
        })
    }

    /// An expression may be taken at the points of any field, so its reads decide the rest.
    fn extent_of(&mut self, value: Value, axis: Axis, span: Span) -> Outcome<Extent<'static>> {
        let mut size = by_axis(|axis| self.widest[axis].max(self.grid.size[axis]));
        size[axis] = size[axis].max(self.given_sizes(value, axis, span)?[0].0.unwrap_or(0));
        Ok(Extent { size, target: None })
    }

    /// A value that is no list, or the first such in a list.
    fn first_item(&self, mut value: Value) -> Value {
        while let Some([first, ..]) = self.items(value) {
            value = *first;
        }
        value
    }

    /// Whether the first subscript of a list says where its items are read, and so is no index.
    fn moves_list(&mut self, list: Value, subscript: Value, expr: &Expr<'_>) -> Outcome<bool> {
        // `c[x]` on a constant list is an attempt to look a value up, not a shift by nothing.
        if !matches!(subscript, Value::Varying(_))
            || self.is_constant(list) && matches!(expr.kind, ExprKind::Name(_))
        {
            return Ok(false);
        }
        let summary = match self.first_item(list) {
            Value::Varying(term) => *self.terms.summary(term.id),
            _ => Summary::default(),
        };
        self.moves(subscript, &summary, expr.span)
    }

    /// Whether `subscript` names an axis of a value with this summary.
    pub(super) fn moves(&mut self, subscript: Value, of: &Summary, span: Span) -> Outcome<bool> {
        Ok(
            match self
                .as_index(subscript, span)?
                .map(|index| (index.leaf, index.displacement()))
            {
                Some((Leaf::Coordinate(_), _)) => true,
                Some((Leaf::Time, Some(_))) => of.fields && of.time,
                Some((Leaf::PointIndex, Some(_))) => of.fields && of.per_point,
                _ => false,
            },
        )
    }

    /// The set of `[@p]`, or `None` for any other brackets.
    pub(super) fn point_subscript(&mut self, brackets: &Brackets<'_>) -> Outcome<Option<u32>> {
        let Some(Subscript::Points(name)) = brackets
            .subscripts
            .iter()
            .find(|s| matches!(s, Subscript::Points(_)))
        else {
            return Ok(None);
        };
        if brackets.subscripts.len() > 1 {
            return Diagnostic::error(
                brackets.span,
                format!("`@{name}` must stand alone in its brackets"),
            )
            .label("a point set gives every coordinate")
            .into();
        }
        match self.name(*name)? {
            value @ Value::Varying(term) if self.as_leaf(value) == Some(Leaf::PointIndex) => {
                Ok(term.set)
            }
            _ => self
                .names
                .wrong_kind(*name, self.names.binding(*name), "a point set")
                .into(),
        }
    }

    pub(super) fn name_once(
        &self,
        named: &mut [Option<Span>; AXES],
        axis: Axis,
        span: Span,
    ) -> Outcome<()> {
        match named[axis].replace(span) {
            None => Ok(()),
            first => Diagnostic::error(
                span,
                format!("the axis `{}` is named twice", self.grid.name(axis)),
            )
            .label("named again")
            .related(first, "first named here")
            .into(),
        }
    }

    pub(super) fn last_axis_name(&self) -> &str {
        self.grid.names.last().map_or("x", String::as_str)
    }

    pub(super) fn axis(&self, value: Value, span: Span) -> Outcome<Axis> {
        match self.as_leaf(value) {
            Some(Leaf::Coordinate(axis)) => Ok(axis),
            leaf => Diagnostic::error(span, "expected an axis of the grid")
                .label("not an axis")
                .help(match leaf {
                    Some(Leaf::Time) => NO_OTHER_STEPS.into(),
                    _ => format!("the grid's axes are `{}`", self.grid.names.join("`, `")),
                })
                .into(),
        }
    }

    pub(super) fn named_axis(&mut self, name: Name<'_>) -> Outcome<Axis> {
        let value = self.name(name)?;
        self.axis(value, name.span)
    }

    pub(super) fn fixed_coordinate(
        &mut self,
        axis: Axis,
        expr: &Expr<'_>,
        extent: Extent<'_>,
    ) -> Outcome<i64> {
        let coordinate = self.evaluate_whole(expr, "a fixed coordinate")?;
        self.inside(extent, axis, coordinate, expr.span)
    }

    pub(super) fn coordinates(
        &mut self,
        axis: Axis,
        range: &ast::Range<'_>,
        extent: Extent<'_>,
    ) -> Outcome<Range<i64>> {
        let coordinates = self.evaluate_range(range)?;
        // `4..nx-4` may be empty on a small grid, but `1..-1` is meant to count from the end.
        let written_end = coordinates.end - i64::from(range.inclusive);
        if let (ExprKind::Unary(Unary::Negate, _), ..0) = (&range.end.kind, written_end) {
            self.inside(extent, axis, written_end, range.end.span)?;
        }
        if !coordinates.is_empty() {
            self.inside(extent, axis, coordinates.start, range.start.span)?;
            self.inside(extent, axis, coordinates.end - 1, range.end.span)?;
        }
        Ok(coordinates)
    }

    fn inside(&self, extent: Extent<'_>, axis: Axis, coordinate: i64, span: Span) -> Outcome<i64> {
        let (size, name) = (extent.size[axis], self.grid.name(axis));
        if (0..size).contains(&coordinate) {
            return Ok(coordinate);
        }
        let (place, count) = match extent.target {
            _ if size == self.grid.size[axis] => ("the grid".into(), format!("n{name}")),
            Some(target) => (format!("`{target}`"), format!("size({target}, {name})")),
            None => ("every field".into(), format!("size(e, {name})")),
        };
        let help = if coordinate < 0 {
            "nothing counts from the end"
        } else {
            "coordinates start at 0"
        };
        Diagnostic::error(span, format!("`{name} = {coordinate}` is outside {place}"))
            .label(format!("`{name}` runs from 0 to {}", size - 1))
            .help(format!("{help}: the last point is `{name} = {count} - 1`"))
            .into()
    }

    pub(super) fn evaluate_subscript(&mut self, expr: &Expr<'_>) -> Outcome<Value> {
        let outer = std::mem::replace(&mut self.budget.in_subscript, true);
        let value = self.evaluate(expr);
        self.budget.in_subscript = outer;
        value
    }

    /// `None` for `t` or a point set that `base` is over anyway, as in `w[t]`.
    fn offset(
        &mut self,
        base: Value,
        subscript: Value,
        span: Span,
    ) -> Outcome<Option<(Axis, Offset)>> {
        let of_base = if let Value::Varying(term) = base {
            Some(term)
        } else {
            None
        };
        let is_over_time = of_base.is_some_and(|term| self.terms.summary(term.id).time);
        let error = |message: &str, label: &str| Diagnostic::error(span, message).label(label);
        let index = self.as_index(subscript, span)?;
        let displacement = index
            .as_ref()
            .and_then(|index| Some((index.leaf, index.displacement()?)));
        if let (Some(index), None) = (index, displacement)
            && let Leaf::Coordinate(axis) = index.leaf
        {
            return Ok(Some((axis, index.offset(self.grid.name(axis), span)?)));
        }
        // Behind a divisor a longer way is still few points of the field, which `shift` counts.
        let is_scaled = of_base.is_some_and(|term| self.terms.summary(term.id).scales);
        let longest = if is_scaled {
            MAX_OFFSET * MAX_TOTAL_SCALE
        } else {
            MAX_OFFSET
        };
        match (displacement, subscript) {
            (Some((Leaf::Coordinate(axis), by)), _) if by.abs() > longest as f64 => {
                let label = format!("this is {} along `{}`", show(by), self.grid.name(axis));
                error(&format!("an offset may be at most {MAX_OFFSET}"), &label).into()
            }
            (Some((Leaf::Coordinate(axis), by)), _) if snapped(2.0 * by).abs() == 1.0 => {
                let (name, sign) = (self.grid.name(axis), if by < 0.0 { '-' } else { '+' });
                error(
                    "an offset must be a whole number",
                    &format!("this is {}", show(by)),
                )
                .help(format!(
                    "the value half a point away is `diff(u, {name} {sign} 1/2, 0, radius)`"
                ))
                .into()
            }
            (Some((Leaf::Coordinate(axis), by)), _) => Ok(Some((
                axis,
                Offset::By(self.whole(Value::Number(by), span, "an offset")? as i32),
            ))),
            (Some((Leaf::Time, 0.0)), _) if is_over_time => Ok(None),
            (Some((Leaf::Time, _)), _) if is_over_time => error(
                "a field over `t` is read at the running step only",
                "another step",
            )
            .help("shift it where it is declared, or keep its earlier value in a second field")
            .into(),
            (Some((Leaf::Time, _)), _) => error(
                "a field holds only its present values",
                "`t` is not an axis here",
            )
            .help(NO_OTHER_STEPS)
            .into(),
            (Some((Leaf::PointIndex, by)), Value::Varying(term)) => match of_base {
                Some(base) if by == 0.0 && base.set == term.set => Ok(None),
                _ => error("a point set is not an axis here", "expected an axis")
                    .help("the values at the points of a set `p` are `u[@p]`")
                    .into(),
            },
            (_, Value::Varying(term)) => {
                let summary = self.terms.summary(term.id);
                let label = match summary {
                    Summary { time: true, .. } => "`t` is not a constant",
                    Summary { gathered: true, .. } => "a scalar or a reduction is not a constant",
                    _ => "the offset is not constant",
                };
                error("a subscript must be an axis plus or minus a constant", label)
                    .help("write `u[x+1]` for a neighbour or `u[x = 0]` for a fixed place, and choose with `if`")
                    .into()
            }
            _ => {
                let axis = self.last_axis_name();
                error("a subscript must name an axis", "no axis")
                    .help(format!("write `[{axis}+1]` for a neighbour or `[{axis} = 1]` for a fixed place; only a list takes an index"))
                    .into()
            }
        }
    }
}

const NO_OTHER_STEPS: &str =
    "keep an earlier step in a second field: `let next = ...  old = u  u = next`";
