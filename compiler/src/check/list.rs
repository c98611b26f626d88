//! Lists, and operations that work on them item by item.

use stencilc_grammar::ast::{Brackets, Expr, ExprKind};

use super::budget::ITEM_WORK;
use super::checker::Checker;
use super::failure::Outcome;
use super::limits::with_stack;
use super::names::Binding;
use super::place::Place;
use super::value::{List, Value};
use super::words::counted;
use crate::diagnostic::{Diagnostic, Span};

impl Checker<'_> {
    /// Pays before it makes the items, so that a list that is too long takes no memory.
    pub(super) fn list(
        &mut self,
        length: usize,
        span: Span,
        mut item: impl FnMut(&mut Self, usize) -> Outcome<Value>,
    ) -> Outcome<Value> {
        self.budget
            .work(ITEM_WORK.saturating_mul(length + 1), span)?;
        let items: Vec<_> = (0..length)
            .map(|position| item(self, position))
            .collect::<Outcome<_>>()?;
        let is_constant = items.iter().all(|&item| self.is_constant(item));
        self.lists.push(List {
            items: items.into(),
            is_constant,
        });
        Ok(Value::List {
            index: self.lists.len() as u32 - 1,
            held: false,
        })
    }

    /// `None` if `value` is no list.
    pub(super) fn items(&self, value: Value) -> Option<&[Value]> {
        if let Value::List { index, .. } = value {
            Some(&self.lists[index as usize].items)
        } else {
            None
        }
    }

    pub(super) fn length(&self, value: Value) -> Option<usize> {
        self.items(value).map(<[Value]>::len)
    }

    /// An item of a list. A value that is no list stands for every item.
    pub(super) fn item(&mut self, value: Value, position: usize) -> Value {
        let Value::List { index, held } = value else {
            return value;
        };
        let item = self.lists[index as usize].items[position];
        if held { self.hold(item) } else { item }
    }

    /// Applies `each` to operands that are no lists, and otherwise to their items.
    pub(super) fn itemwise<const N: usize>(
        &mut self,
        operands: [Value; N],
        span: Span,
        each: &impl Fn(&mut Self, [Value; N]) -> Outcome<Value>,
    ) -> Outcome<Value> {
        let mut lengths = operands.iter().filter_map(|&operand| self.length(operand));
        let Some(length) = lengths.next() else {
            return each(self, operands);
        };
        if let Some(other) = lengths.find(|&other| other != length) {
            return unequal_lengths(length, other, span).into();
        }
        with_stack(|| {
            self.list(length, span, |this, position| {
                let items = operands.map(|operand| this.item(operand, position));
                this.itemwise(items, span, each)
            })
        })
    }

    /// The position in a list of `length` items that `subscript`, the first in `brackets`, names.
    pub(super) fn position_in(
        &self,
        length: usize,
        subscript: Value,
        brackets: &Brackets<'_>,
    ) -> Outcome<usize> {
        let span = brackets.subscripts[0].span();
        if let Value::Varying(_) = subscript {
            let help = "choose with `if`, or keep the values in a field over that axis, such as `field c[x]`";
            return self
                .not_constant(subscript, span, "the index of a list")
                .help(help)
                .into();
        }
        if brackets.subscripts.len() > 1 {
            return Diagnostic::error(brackets.span, "a list takes one index")
                .label("too many")
                .help("give each its own brackets, as in `c[i][j]` or `f[i][x+1]`")
                .into();
        }
        self.index_below(length, subscript, span)
    }

    pub(super) fn index_below(&self, length: usize, index: Value, span: Span) -> Outcome<usize> {
        let position = self.whole(index, span, "the index of a list")?;
        usize::try_from(position)
            .ok()
            .filter(|&position| position < length)
            .ok_or_else(|| {
                let length = counted(length, "item", "items");
                Diagnostic::error(
                    span,
                    format!("the index {position} is outside a list of {length}"),
                )
                .label("out of range")
                .help("indices start at 0, and none counts from the end")
                .into()
            })
    }

    /// The built-in `len`, which does not read a list of fields.
    pub(super) fn len(&mut self, of: &Expr<'_>) -> Outcome<Value> {
        if let ExprKind::Name(name) = of.kind
            && matches!(self.names.binding(name), Binding::Field(index) if index as usize >= self.state.len())
        {
            return self.too_early(of.span);
        }
        if let Some(Place::Fields { count, .. }) = self.place_of(of)? {
            return Ok(Value::Number(count as f64));
        }
        let value = self.evaluate(of)?;
        let Some(length) = self.length(value) else {
            let found = self.type_of(value).describe();
            return Diagnostic::error(of.span, format!("`len` takes a list, not {found}"))
                .label(format!("this is {found}"))
                .help(format!(
                    "the size of an axis is a name such as `n{}`",
                    self.last_axis_name()
                ))
                .into();
        };
        Ok(Value::Number(length as f64))
    }
}

pub fn unequal_lengths(one: usize, other: usize, span: Span) -> Diagnostic {
    Diagnostic::error(
        span,
        format!(
            "this pairs a list of {} with one of {other}",
            counted(one, "item", "items")
        ),
    )
    .label("the lengths differ")
    .help("lists are combined item by item, and a single value goes with every item")
}
