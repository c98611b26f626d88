//! What an evaluated subscript means: an axis, an offset, a coordinate, a computed index or an index into a list.

use stencilc_grammar::ast::{Brackets, Name};

use super::size::given_spans;
use crate::check::draft::ProgramDraft;
use crate::check::errors::limits::MAX_LONG_OFFSET;
use crate::check::errors::wording::show;
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::values::affine::{AffineSubscript, first_term};
use crate::check::values::expect::{expect_list_index, expect_whole, not_constant};
use crate::check::values::{IndexAxis, NodeSummary, SpannedValue, TermGraph, Value, snapped};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Dimension, Leaf, Offset};
use crate::region::Axis;

const NO_OTHER_STEPS: &str =
    "keep an earlier step in a second field: `let next = ...  old = u  u = next`";

/// Where each axis has been named so far, in one pair of brackets or one rule.
#[derive(Default)]
pub struct NamedAxes(Vec<(Dimension, Span)>);

impl NamedAxes {
    pub fn add(
        &mut self,
        draft: &ProgramDraft,
        axis: impl Into<Dimension>,
        span: Span,
    ) -> CheckResult<()> {
        let axis = axis.into();
        let Some(&(_, first)) = self.0.iter().find(|(known, _)| *known == axis) else {
            self.0.push((axis, span));
            return Ok(());
        };
        Diagnostic::error(
            span,
            format!("the axis `{}` is named twice", draft.axis_name(axis)),
        )
        .label("named again")
        .related(first, "first named here")
        .into()
    }

    pub fn dimensions(&self) -> Vec<Dimension> {
        self.0.iter().map(|&(axis, _)| axis).collect()
    }
}

/// The coordinates that a fixed coordinate or a range may name.
#[derive(Clone, Copy)]
pub struct CoordinateLimit<'s> {
    pub axis: IndexAxis,
    /// The first of them, and their end.
    pub start: i64,
    pub end: i64,
    /// The field, on the left side of an assignment.
    pub target: Option<Name<'s>>,
}

impl CoordinateLimit<'_> {
    /// An expression may be taken at the points of any field, so this is loose. Its reads decide the rest.
    pub fn of_value(
        draft: &mut ProgramDraft,
        operand: SpannedValue,
        axis: IndexAxis,
    ) -> CheckResult<Self> {
        let end = match axis {
            IndexAxis::Data(axis) => axis.size.into(),
            IndexAxis::Grid(axis) => {
                let given = given_spans(draft, operand, axis)?.span.indices();
                let widest = draft.fields.widest()[axis].max(draft.grid.size[axis]);
                given.map_or(widest, |given| widest.max(given.end))
            }
        };
        Ok(CoordinateLimit {
            axis,
            start: 0,
            end,
            target: None,
        })
    }

    pub fn expect_inside(
        self,
        draft: &ProgramDraft,
        coordinate: i64,
        span: Span,
    ) -> CheckResult<()> {
        if (self.start..self.end).contains(&coordinate) {
            return Ok(());
        }
        let name = draft.axis_name(self.axis);
        if let Some(target) = self.target.filter(|_| self.start > 0) {
            return Diagnostic::error(
                span,
                format!("`{name} = {coordinate}` is outside `{target}`"),
            )
            .label(format!(
                "`{name}` runs from {} to {}",
                self.start,
                self.end - 1
            ))
            .help("a field keeps the grid's indices, wherever its span starts")
            .into();
        }
        let (what, written_size) = match (self.axis, self.target) {
            (IndexAxis::Data(_), _) => ("its axis".into(), format!("n{name}")),
            (IndexAxis::Grid(axis), _) if self.end == draft.grid.size[axis] => {
                ("the grid".into(), format!("n{name}"))
            }
            (_, Some(target)) => (format!("`{target}`"), format!("size({target}, {name})")),
            (_, None) => ("every field".into(), format!("size(e, {name})")),
        };
        let rule = if coordinate < 0 {
            "nothing counts from the end"
        } else {
            "coordinates start at 0"
        };
        Diagnostic::error(span, format!("`{name} = {coordinate}` is outside {what}"))
            .label(format!("`{name}` runs from 0 to {}", self.end - 1))
            .help(format!(
                "{rule}: the last point is `{name} = {written_size} - 1`"
            ))
            .into()
    }
}

/// The axis whose coordinate `value` is, if it is no more than that.
pub fn as_dimension(draft: &ProgramDraft, value: Value) -> Option<Dimension> {
    match draft.terms.as_leaf(value)? {
        Leaf::Coordinate(axis) => Some(Dimension::Axis(axis)),
        Leaf::DataCoordinate(axis) => Some(Dimension::Data(axis)),
        Leaf::Time => Some(Dimension::Time),
        Leaf::PointIndex => value.as_term()?.point_set().map(Dimension::Points),
        _ => None,
    }
}

/// One of the grid, or a data axis.
pub fn expect_index_axis(draft: &ProgramDraft, operand: SpannedValue) -> CheckResult<IndexAxis> {
    match as_dimension(draft, operand.value) {
        Some(Dimension::Data(axis)) => Ok(IndexAxis::Data(axis)),
        Some(Dimension::Points(set)) => {
            let name = draft.point_sets.name(set);
            Diagnostic::error(operand.span, "a point set takes no index and no range")
                .label("expected an axis of the grid or a data axis")
                .help(format!("choose with `if {name} == 0 then a else b`, and reduce with `sum(e along {name})`"))
                .into()
        }
        _ => expect_axis(draft, operand).map(IndexAxis::Grid),
    }
}

pub fn expect_axis(draft: &ProgramDraft, operand: SpannedValue) -> CheckResult<Axis> {
    let help = match draft.terms.as_leaf(operand.value) {
        Some(Leaf::Coordinate(axis)) => return Ok(axis),
        Some(Leaf::Time) => NO_OTHER_STEPS.into(),
        Some(Leaf::DataCoordinate(_)) => {
            format!(
                "this is a data axis; the grid's axes are `{}`",
                draft.grid.names.join("`, `")
            )
        }
        _ => format!("the grid's axes are `{}`", draft.grid.names.join("`, `")),
    };
    Diagnostic::error(operand.span, "expected an axis of the grid")
        .label("not an axis")
        .help(help)
        .into()
}

/// Whether a subscript on a list says where its items are read, and so is no index. `item` describes the first.
pub fn names_an_axis(
    draft: &mut ProgramDraft,
    subscript: SpannedValue,
    item: &NodeSummary,
) -> CheckResult<bool> {
    let Some(affine) = AffineSubscript::of(&draft.terms, &mut draft.budget, subscript)? else {
        return Ok(leading_axis(&draft.terms, subscript.value).is_some());
    };
    Ok(match (affine.leaf, affine.displacement()) {
        (Leaf::Coordinate(_) | Leaf::DataCoordinate(_), _) => true,
        (Leaf::Time, Some(_)) => item.has_field && item.has_time,
        (Leaf::PointIndex, Some(_)) => item.has_field && item.is_per_point,
        _ => false,
    })
}

/// The axis that stands first in a sum.
fn leading_axis(terms: &TermGraph, subscript: Value) -> Option<IndexAxis> {
    match first_term(terms.graph(), subscript.as_term()?.id)? {
        Leaf::Coordinate(axis) => Some(IndexAxis::Grid(axis)),
        Leaf::DataCoordinate(axis) => Some(IndexAxis::Data(axis)),
        _ => None,
    }
}

/// A subscript such as `x + i` is no computed index, since the variable of a `for` is a constant in each pass.
pub fn expect_no_counter(terms: &TermGraph, subscript: SpannedValue) -> CheckResult<()> {
    match subscript.value {
        Value::Varying(term) if terms.summary(term.id).has_only_counters_and_coordinates() => {
            depends_on_the_iteration(subscript.span)
        }
        _ => Ok(()),
    }
}

/// Whether a subscript is an axis of the grid with a constant offset, factor or divisor.
pub fn is_shift(draft: &mut ProgramDraft, subscript: SpannedValue) -> CheckResult<bool> {
    let affine = AffineSubscript::of(&draft.terms, &mut draft.budget, subscript)?;
    Ok(affine.is_some_and(|affine| {
        matches!(affine.leaf, Leaf::Coordinate(_)) && affine.offset("", subscript.span).is_ok()
    }))
}

/// The position in a list of `length` items that `index`, the first subscript in `brackets`, names.
pub fn list_position(
    terms: &TermGraph,
    index: SpannedValue,
    brackets: &Brackets<'_>,
    length: usize,
) -> CheckResult<usize> {
    if let Value::Varying(_) = index.value {
        let help = "only a list of constant numbers takes a computed index: choose with `if`, or keep the items in a \
                    field over a data axis";
        return not_constant(terms, index, "the index of a list")
            .help(help)
            .into();
    }
    expect_one_index(brackets)?;
    expect_list_index(terms, index, length)
}

pub fn expect_one_index(brackets: &Brackets<'_>) -> CheckResult<()> {
    if brackets.subscripts.len() > 1 {
        return Diagnostic::error(brackets.span, "a list takes one index")
            .label("too many")
            .help("give each its own brackets, as in `c[i][j]` or `f[i][x+1]`")
            .into();
    }
    Ok(())
}

/// What a subscript does that has no `=`.
pub enum SubscriptMeaning {
    /// It names an axis along which the value is taken as it is anyway, as in `w[t]`.
    Stays(Dimension),
    Shifts(Axis, Offset),
    /// It is the index along its first term.
    Computes(IndexAxis),
}

pub fn meaning_of(
    draft: &mut ProgramDraft,
    base: Value,
    subscript: SpannedValue,
) -> CheckResult<SubscriptMeaning> {
    let span = subscript.span;
    let Value::Varying(term) = subscript.value else {
        let axis = draft.last_axis_name();
        let help = format!(
            "write `[{axis}+1]` for a neighbour or `[{axis} = 1]` for a fixed place; only a list takes an index"
        );
        return Diagnostic::error(span, "a subscript must name an axis")
            .label("no axis")
            .help(help)
            .into();
    };
    let Some(affine) = AffineSubscript::of(&draft.terms, &mut draft.budget, subscript)? else {
        expect_no_counter(&draft.terms, subscript)?;
        return match leading_axis(&draft.terms, subscript.value) {
            Some(axis) => Ok(SubscriptMeaning::Computes(axis)),
            None => begins_with_no_axis(draft, span).into(),
        };
    };
    let base = base.as_term();
    let base_summary = base.map(|base| draft.terms.summary(base.id));
    match (affine.leaf, affine.displacement()) {
        (Leaf::Coordinate(axis), None) => {
            let offset = affine.offset(draft.grid.name(axis), span)?;
            Ok(SubscriptMeaning::Shifts(axis, offset))
        }
        (Leaf::Coordinate(axis), Some(by)) => {
            let offset = plain_offset(draft.grid.name(axis), by, span)?;
            Ok(SubscriptMeaning::Shifts(axis, offset))
        }
        (Leaf::DataCoordinate(axis), Some(0.0)) => {
            Ok(SubscriptMeaning::Stays(Dimension::Data(axis)))
        }
        (Leaf::DataCoordinate(axis), _) => Ok(SubscriptMeaning::Computes(IndexAxis::Data(axis))),
        (Leaf::Time, Some(_)) if !base_summary.is_some_and(|base| base.has_time) => {
            Diagnostic::error(span, "a field holds only its present values")
                .label("`t` is not an axis here")
                .help(NO_OTHER_STEPS)
                .into()
        }
        (Leaf::Time, Some(0.0)) => Ok(SubscriptMeaning::Stays(Dimension::Time)),
        (Leaf::Time, Some(_)) => {
            Diagnostic::error(span, "a field over `t` is read at the running step only")
                .label("another step")
                .help("shift it where it is declared, or keep its earlier value in a second field")
                .into()
        }
        (Leaf::PointIndex, Some(0.0))
            if let Some(set) = term.point_set()
                && base.is_some_and(|base| base.point_set() == Some(set)) =>
        {
            Ok(SubscriptMeaning::Stays(Dimension::Points(set)))
        }
        (Leaf::PointIndex, Some(_)) => Diagnostic::error(span, "a point set is not an axis here")
            .label("expected an axis")
            .help("the values at the points of a set `p` are `u[@p]`")
            .into(),
        _ => begins_with_no_axis(draft, span).into(),
    }
}

/// `axis + by`
fn plain_offset(axis: &str, by: f64, span: Span) -> CheckResult<Offset> {
    if by.abs() > MAX_LONG_OFFSET as f64 {
        return Diagnostic::error(span, "an offset may be at most 2^30")
            .label(format!("this is {} along `{axis}`", show(by)))
            .into();
    }
    if snapped(2.0 * by).abs() == 1.0 {
        let sign = if by < 0.0 { '-' } else { '+' };
        return Diagnostic::error(span, "an offset must be a whole number")
            .label(format!("this is {}", show(by)))
            .help(format!(
                                "the value half a point away is `diff(u, {axis} {sign} 1/2, 0, radius)`, or `u[{axis} = {axis} {sign} 1/2]`"
            ))
            .into();
    }
    Ok(Offset::By(expect_whole(by, span, "an offset")? as i32))
}

fn begins_with_no_axis(draft: &ProgramDraft, span: Span) -> Diagnostic {
    let axis = draft.last_axis_name();
    Diagnostic::error(
        span,
        "a subscript must be an axis, or a sum that begins with one",
    )
    .label("which axis is this for?")
    .help(format!(
        "write `u[{axis} - d]` for a distance, or `u[{axis} = i]` for any index"
    ))
}
