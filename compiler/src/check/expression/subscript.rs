//! What stands in square brackets: an index into a list, offsets, scales, fixed or computed indices, ranges or a
//! point set.

use std::ops::Range;

use stencilc_grammar::ast::{self, Brackets, Expr, ExprKind, Subscript, Unary};

use super::evaluator::Evaluator;
use crate::check::draft::{Assignable, EvalContext};
use crate::check::errors::{CheckResult, depends_on_the_iteration};
use crate::check::operations::apply::itemwise;
use crate::check::operations::index::{at_indices, is_table_of_numbers, look_up_item};
use crate::check::operations::parts::{first_real_item, partwise};
use crate::check::operations::read::read;
use crate::check::operations::sample::sample;
use crate::check::operations::shift::shift;
use crate::check::operations::size::restrict;
use crate::check::operations::subscript::{
    CoordinateLimit, NamedAxes, SubscriptMeaning, expect_no_counter, expect_one_index, is_shift,
    list_position, meaning_of, names_an_axis,
};
use crate::check::values::expect::{expect_constant, expect_type, expect_whole};
use crate::check::values::{IndexAxis, NodeSummary, Restriction, SpannedValue, Type, Value};
use crate::diagnostic::Diagnostic;
use crate::program::{Leaf, Offset, Offsets, PointSetId};

/// What the subscripts in one pair of brackets come to.
struct Subscripts {
    offsets: Offsets,
    /// The computed ones, and the fixed ones of data axes.
    indices: Vec<(IndexAxis, SpannedValue)>,
    ranges: Restriction,
}

impl Evaluator<'_> {
    /// `base[...][...]`
    pub(super) fn subscripted(
        &mut self,
        base: &Expr<'_>,
        all_brackets: &[Brackets<'_>],
    ) -> CheckResult<Value> {
        // One item of a list of fields is read without the others.
        let item = match self.draft.context {
            EvalContext::Constant | EvalContext::Shape { .. } => None,
            _ => self.as_field_item(base, &all_brackets[0])?,
        };
        let (mut value, rest) = match item {
            Some(item) => (read(&mut self.draft, item, base.span)?, &all_brackets[1..]),
            None => (self.evaluate(base)?, all_brackets),
        };
        for brackets in rest {
            value = self.apply_brackets(value.at(base.span.to(brackets.span)), brackets)?;
        }
        Ok(value)
    }

    /// The span of `base` covers the brackets too.
    fn apply_brackets(
        &mut self,
        base: SpannedValue,
        brackets: &Brackets<'_>,
    ) -> CheckResult<Value> {
        let span = base.span;
        if let Some(set) = self.point_set_in(brackets)? {
            return itemwise(&mut self.draft, [base.value], span, &mut |draft, [item]| {
                sample(draft, item.at(span), set)
            });
        }
        let mut found = Subscripts {
            offsets: Offsets::NONE,
            indices: Vec::new(),
            ranges: Restriction::NONE,
        };
        let mut named = NamedAxes::default();
        for (number, subscript) in brackets.subscripts.iter().enumerate() {
            let axis = match subscript {
                Subscript::Plain(expr) => {
                    let subscript = self.evaluate_subscript(expr)?;
                    if number == 0
                        && let Some(item) = self.picked_item(base, subscript, expr, brackets)?
                    {
                        return Ok(item);
                    }
                    let item = first_real_item(&mut self.draft, base.value, span)?;
                    match meaning_of(&mut self.draft, item, subscript)? {
                        SubscriptMeaning::Stays(dimension) => match IndexAxis::of(dimension) {
                            Some(axis) => axis,
                            None => continue,
                        },
                        SubscriptMeaning::Shifts(axis, offset) => {
                            found.offsets.0[axis] = offset;
                            IndexAxis::Grid(axis)
                        }
                        SubscriptMeaning::Computes(axis) => {
                            found.indices.push((axis, subscript));
                            axis
                        }
                    }
                }
                Subscript::Fixed(axis, index) => {
                    let axis = self.index_axis_named(*axis)?;
                    self.add_index(base, axis, index, &mut found)?;
                    axis
                }
                Subscript::Range(axis, range) => {
                    let axis = self.index_axis_named(*axis)?;
                    let limit = CoordinateLimit::of_value(&mut self.draft, base, axis)?;
                    found
                        .ranges
                        .set_range(axis, self.coordinate_range(range, limit)?);
                    axis
                }
                Subscript::Points(_) => unreachable!("a point set stands alone"),
            };
            named.add(&self.draft, axis, subscript.span())?;
        }
        partwise(&mut self.draft, base.value, span, &mut |draft, item| {
            if let Value::Callee(_) = item {
                return expect_type(&draft.terms, Type::Number, item.at(span));
            }
            let shifted = shift(draft, item, found.offsets, span)?;
            let indexed = at_indices(draft, shifted, &found.indices, span)?;
            if found.ranges == Restriction::NONE {
                return Ok(indexed);
            }
            restrict(draft, indexed, &found.ranges, span)
        })
    }

    /// `base[axis = expr]`
    fn add_index(
        &mut self,
        base: SpannedValue,
        axis: IndexAxis,
        expr: &Expr<'_>,
        found: &mut Subscripts,
    ) -> CheckResult<()> {
        let index = self.operand_of_type(Type::Number, expr)?;
        if let Value::Varying(term) = index.value {
            if self
                .draft
                .terms
                .summary(term.id)
                .is_constant_in_each_iteration()
            {
                return depends_on_the_iteration(expr.span);
            }
            found.indices.push((axis, index));
            return Ok(());
        }
        let limit = CoordinateLimit::of_value(&mut self.draft, base, axis)?;
        let fixed = self.fixed_coordinate(index, limit)?;
        match axis {
            IndexAxis::Grid(axis) => found.offsets.0[axis] = Offset::At(fixed),
            IndexAxis::Data(_) => found
                .indices
                .push((axis, Value::Number(fixed as f64).at(expr.span))),
        }
        Ok(())
    }

    /// The item that the first subscript in `brackets` picks. `None` if `base` is no list, or all its items are read.
    fn picked_item(
        &mut self,
        base: SpannedValue,
        subscript: SpannedValue,
        written: &Expr<'_>,
        brackets: &Brackets<'_>,
    ) -> CheckResult<Option<Value>> {
        let Some(length) = self.draft.lists.length(base.value) else {
            return Ok(None);
        };
        let draft = &mut self.draft;
        if subscript.value.as_term().is_some() && is_table_of_numbers(draft, base.value) {
            expect_no_counter(&draft.terms, subscript)?;
            if matches!(written.kind, ExprKind::Name(_)) || !is_shift(draft, subscript)? {
                expect_one_index(brackets)?;
                return look_up_item(draft, base, subscript).map(Some);
            }
            let warning = Diagnostic::warning(written.span, "this shifts each item of the list, which does nothing")
                .label("this looks nothing up")
                .help("for a lookup, keep the numbers in a field: `axis k = len(c)  field w[k] = c[k]`, then `w[k = ...]`");
            draft.log.warn(written.span, warning);
            return Ok(None);
        }
        if !self.is_list_index(base.value, subscript, written)? {
            return Ok(None);
        }
        let draft = &mut self.draft;
        let position = list_position(&draft.terms, subscript, brackets, length)?;
        Ok(Some(draft.lists.item(
            &mut draft.terms,
            base.value,
            position,
        )))
    }

    /// Whether the first subscript of a list picks an item. Otherwise it says where all the items are read.
    fn is_list_index(
        &mut self,
        list: Value,
        subscript: SpannedValue,
        written: &Expr<'_>,
    ) -> CheckResult<bool> {
        // `c[x]` on a constant list is an attempt to look a value up, not a shift by nothing.
        let is_look_up =
            self.draft.lists.is_constant(list) && matches!(written.kind, ExprKind::Name(_));
        if is_look_up || subscript.value.as_term().is_none() {
            return Ok(true);
        }
        let item = match first_real_item(&mut self.draft, list, subscript.span)? {
            Value::Varying(term) => *self.draft.terms.summary(term.id),
            _ => NodeSummary::default(),
        };
        Ok(!names_an_axis(&mut self.draft, subscript, &item)?)
    }

    /// What an expression names, if it is just a field, a scalar, a list of fields or an item of one.
    pub fn as_assignable(&mut self, expr: &Expr<'_>) -> CheckResult<Option<Assignable>> {
        match &expr.kind {
            _ if expr.is_parenthesized() => Ok(None),
            ExprKind::Name(name) => self.assignable_named(*name),
            ExprKind::Index(base, brackets) if brackets.len() == 1 => {
                self.as_field_item(base, &brackets[0])
            }
            _ => Ok(None),
        }
    }

    /// The item that `brackets` pick, if `base` is the name of a list of fields.
    fn as_field_item(
        &mut self,
        base: &Expr<'_>,
        brackets: &Brackets<'_>,
    ) -> CheckResult<Option<Assignable>> {
        if let ExprKind::Name(name) = base.kind
            && !base.is_parenthesized()
            && let Some(list) = self.assignable_named(name)?
        {
            return self.item_of(list, brackets);
        }
        Ok(None)
    }

    /// `None` if `list` is no list of fields, or the brackets hold no index.
    pub fn item_of(
        &mut self,
        list: Assignable,
        brackets: &Brackets<'_>,
    ) -> CheckResult<Option<Assignable>> {
        let Assignable::FieldList { first, count } = list else {
            return Ok(None);
        };
        let Subscript::Plain(expr) = &brackets.subscripts[0] else {
            return Ok(None);
        };
        let subscript = self.evaluate_subscript(expr)?;
        let item = NodeSummary::of_read(&self.draft.fields[first]);
        if names_an_axis(&mut self.draft, subscript, &item)? {
            return Ok(None);
        }
        let position = list_position(&self.draft.terms, subscript, brackets, count)?;
        Ok(Some(Assignable::Field(first.item(position))))
    }

    /// The set of `[@p]`, or `None` for any other brackets.
    pub fn point_set_in(&mut self, brackets: &Brackets<'_>) -> CheckResult<Option<PointSetId>> {
        let is_set = |subscript: &&Subscript<'_>| matches!(subscript, Subscript::Points(_));
        let Some(&Subscript::Points(name)) = brackets.subscripts.iter().find(is_set) else {
            return Ok(None);
        };
        if brackets.subscripts.len() > 1 {
            let message = format!("`@{name}` must stand alone in its brackets");
            return Diagnostic::error(brackets.span, message)
                .label("a point set gives every coordinate")
                .into();
        }
        let value = self.evaluate_name(name)?;
        match (value, self.draft.terms.as_leaf(value)) {
            (Value::Varying(term), Some(Leaf::PointIndex)) => Ok(term.point_set()),
            _ => self.names.unexpected(name, "a point set"),
        }
    }

    pub fn fixed_coordinate(
        &self,
        index: SpannedValue,
        limit: CoordinateLimit<'_>,
    ) -> CheckResult<i64> {
        let what = "a fixed coordinate";
        let coordinate = expect_whole(
            expect_constant(&self.draft.terms, index, what)?,
            index.span,
            what,
        )?;
        limit.expect_inside(&self.draft, coordinate, index.span)?;
        Ok(coordinate)
    }

    pub fn coordinate_range(
        &mut self,
        range: &ast::Range<'_>,
        limit: CoordinateLimit<'_>,
    ) -> CheckResult<Range<i64>> {
        let coordinates = self.evaluate_range(range)?;
        let draft = &self.draft;
        // `4..nx-4` may be empty on a small grid, but `1..-1` is meant to count from the end.
        let written_end = coordinates.end - i64::from(range.inclusive);
        if written_end < 0 && matches!(range.end.kind, ExprKind::Unary(Unary::Negate, _)) {
            limit.expect_inside(draft, written_end, range.end.span)?;
        }
        if !coordinates.is_empty() {
            limit.expect_inside(draft, coordinates.start, range.start.span)?;
            limit.expect_inside(draft, coordinates.end - 1, range.end.span)?;
        }
        Ok(coordinates)
    }

    /// Evaluates arithmetic that is usually read off the graph and never run.
    pub(super) fn evaluate_subscript(&mut self, expr: &Expr<'_>) -> CheckResult<SpannedValue> {
        let outer = self.draft.budget.is_in_subscript();
        self.draft.budget.set_in_subscript(true);
        let subscript = self.operand(expr);
        self.draft.budget.set_in_subscript(outer);
        subscript
    }
}
