//! What an evaluated subscript means: an axis, an offset, a coordinate or an index into a list.

use stencilc_grammar::ast::{Brackets, Name};

use super::size::given_spans;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::limits::{MAX_OFFSET, MAX_TOTAL_SCALE};
use crate::check::errors::wording::show;
use crate::check::values::affine::AffineSubscript;
use crate::check::values::expect::{expect_list_index, expect_whole, not_constant};
use crate::check::values::{GraphTerm, NodeSummary, SpannedValue, TermGraph, Value, snapped};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Grid, Leaf, Offset};
use crate::region::{AXES, Axis};

const NO_OTHER_STEPS: &str =
    "keep an earlier step in a second field: `let next = ...  old = u  u = next`";

/// Where each axis has been named so far, in one pair of brackets or one rule.
#[derive(Default)]
pub struct NamedAxes([Option<Span>; AXES]);

impl NamedAxes {
    pub fn add(&mut self, grid: &Grid, axis: Axis, span: Span) -> CheckResult<()> {
        let Some(first) = self.0[axis].replace(span) else {
            return Ok(());
        };
        Diagnostic::error(
            span,
            format!("the axis `{}` is named twice", grid.name(axis)),
        )
        .label("named again")
        .related(first, "first named here")
        .into()
    }

    pub fn mask(&self) -> [bool; AXES] {
        self.0.map(|span| span.is_some())
    }
}

/// The coordinates that a fixed coordinate or a range may name.
#[derive(Clone, Copy)]
pub struct CoordinateLimit<'s> {
    pub axis: Axis,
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
        axis: Axis,
    ) -> CheckResult<Self> {
        let given = given_spans(draft, operand, axis)?.span.indices();
        let widest = draft.fields.widest()[axis].max(draft.grid.size[axis]);
        Ok(CoordinateLimit {
            axis,
            start: 0,
            end: given.map_or(widest, |given| widest.max(given.end)),
            target: None,
        })
    }

    pub fn expect_inside(self, grid: &Grid, coordinate: i64, span: Span) -> CheckResult<()> {
        if (self.start..self.end).contains(&coordinate) {
            return Ok(());
        }
        let name = grid.name(self.axis);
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
        let (what, written_size) = match self.target {
            _ if self.end == grid.size[self.axis] => ("the grid".into(), format!("n{name}")),
            Some(target) => (format!("`{target}`"), format!("size({target}, {name})")),
            None => ("every field".into(), format!("size(e, {name})")),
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

pub fn expect_axis(draft: &ProgramDraft, operand: SpannedValue) -> CheckResult<Axis> {
    let help = match draft.terms.as_leaf(operand.value) {
        Some(Leaf::Coordinate(axis)) => return Ok(axis),
        Some(Leaf::Time) => NO_OTHER_STEPS.into(),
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
        return Ok(false);
    };
    Ok(match (affine.leaf, affine.displacement()) {
        (Leaf::Coordinate(_), _) => true,
        (Leaf::Time, Some(_)) => item.has_field && item.has_time,
        (Leaf::PointIndex, Some(_)) => item.has_field && item.is_per_point,
        _ => false,
    })
}

/// The position in a list of `length` items that `index`, the first subscript in `brackets`, names.
pub fn list_position(
    terms: &TermGraph,
    index: SpannedValue,
    brackets: &Brackets<'_>,
    length: usize,
) -> CheckResult<usize> {
    if let Value::Varying(_) = index.value {
        let help =
            "choose with `if`, or keep the values in a field over that axis, such as `field c[x]`";
        return not_constant(terms, index, "the index of a list")
            .help(help)
            .into();
    }
    if brackets.subscripts.len() > 1 {
        return Diagnostic::error(brackets.span, "a list takes one index")
            .label("too many")
            .help("give each its own brackets, as in `c[i][j]` or `f[i][x+1]`")
            .into();
    }
    expect_list_index(terms, index, length)
}

/// Reads a subscript such as `x + 1` or `2*x`. `None` for `t` or a point set that `base` is over anyway, as in `w[t]`.
pub fn axis_offset(
    draft: &mut ProgramDraft,
    base: Value,
    subscript: SpannedValue,
) -> CheckResult<Option<(Axis, Offset)>> {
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
        return not_an_offset(&draft.terms, term, span).into();
    };
    let base = base.as_term();
    let base_summary = base.map(|base| draft.terms.summary(base.id));
    match (affine.leaf, affine.displacement()) {
        (Leaf::Coordinate(axis), None) => {
            Ok(Some((axis, affine.offset(draft.grid.name(axis), span)?)))
        }
        (Leaf::Coordinate(axis), Some(by)) => {
            let is_scaled = base_summary.is_some_and(|base| base.has_scale);
            let offset = plain_offset(draft.grid.name(axis), by, is_scaled, span)?;
            Ok(Some((axis, offset)))
        }
        (Leaf::Time, Some(_)) if !base_summary.is_some_and(|base| base.has_time) => {
            Diagnostic::error(span, "a field holds only its present values")
                .label("`t` is not an axis here")
                .help(NO_OTHER_STEPS)
                .into()
        }
        (Leaf::Time, Some(0.0)) => Ok(None),
        (Leaf::Time, Some(_)) => {
            Diagnostic::error(span, "a field over `t` is read at the running step only")
                .label("another step")
                .help("shift it where it is declared, or keep its earlier value in a second field")
                .into()
        }
        (Leaf::PointIndex, Some(0.0))
            if base.is_some_and(|base| base.point_set() == term.point_set()) =>
        {
            Ok(None)
        }
        (Leaf::PointIndex, Some(_)) => Diagnostic::error(span, "a point set is not an axis here")
            .label("expected an axis")
            .help("the values at the points of a set `p` are `u[@p]`")
            .into(),
        _ => not_an_offset(&draft.terms, term, span).into(),
    }
}

/// `axis + by`, on a value that has factors or divisors inside it if `is_scaled`.
fn plain_offset(axis: &str, by: f64, is_scaled: bool, span: Span) -> CheckResult<Offset> {
    // Behind a divisor a longer way is still few points of the field, which `shift` counts.
    let longest = if is_scaled {
        MAX_OFFSET * MAX_TOTAL_SCALE
    } else {
        MAX_OFFSET
    };
    if by.abs() > longest as f64 {
        return Diagnostic::error(span, format!("an offset may be at most {MAX_OFFSET}"))
            .label(format!("this is {} along `{axis}`", show(by)))
            .into();
    }
    if snapped(2.0 * by).abs() == 1.0 {
        let sign = if by < 0.0 { '-' } else { '+' };
        return Diagnostic::error(span, "an offset must be a whole number")
            .label(format!("this is {}", show(by)))
            .help(format!(
                "the value half a point away is `diff(u, {axis} {sign} 1/2, 0, radius)`"
            ))
            .into();
    }
    Ok(Offset::By(expect_whole(by, span, "an offset")? as i32))
}

fn not_an_offset(terms: &TermGraph, subscript: GraphTerm, span: Span) -> Diagnostic {
    let label = match terms.summary(subscript.id) {
        NodeSummary { has_time: true, .. } => "`t` is not a constant",
        NodeSummary { has_f64: true, .. } => "a scalar or a reduction is not a constant",
        _ => "the offset is not constant",
    };
    Diagnostic::error(span, "a subscript must be an axis plus or minus a constant")
        .label(label)
        .help(
            "write `u[x+1]` for a neighbour or `u[x = 0]` for a fixed place, and choose with `if`",
        )
}
