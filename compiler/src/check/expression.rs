//! Evaluates expressions, writing out series and comprehensions.

use std::sync::Arc;

use stencilc_grammar::ast::{Binary, Brackets, Expr, ExprKind, Loop, Name, Range, Unary};

use super::builtin::Builtin;
use super::checker::{Checker, Context};
use super::failure::{Failure, Outcome};
use super::limits::with_stack;
use super::names::{Binding, Callee};
use super::place::Local;
use super::terms::Summary;
use super::value::{Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Leaf, Node, Op, Origin};

impl Checker<'_> {
    pub(super) fn evaluate(&mut self, expr: &Expr<'_>) -> Outcome<Value> {
        self.budget.work(1, expr.span)?;
        let value = match &expr.kind {
            ExprKind::Number(number) => Ok(Value::Number(*number)),
            ExprKind::Name(name) => self.name(*name),
            ExprKind::Unary(operator, operand) => {
                with_stack(|| self.unary(*operator, operand, expr.span))
            }
            ExprKind::Chain(first, rest) => with_stack(|| self.chain(first, rest)),
            ExprKind::If(arms, otherwise) => with_stack(|| self.choice(arms, otherwise, expr.span)),
            ExprKind::Let(parts, body) => with_stack(|| self.with_parts(parts, body)),
            ExprKind::Call(name, arguments) => {
                with_stack(|| self.call_function(*name, arguments, expr.span))
                    .inspect(|&value| self.note_origin(value, *name, false))
            }
            ExprKind::Series(name, each) => with_stack(|| self.series(*name, each, expr.span)),
            ExprKind::List(items) => with_stack(|| {
                self.list(items.len(), expr.span, |this, at| this.evaluate(&items[at]))
            }),
            ExprKind::Comprehension(each) => with_stack(|| self.comprehension(each, expr.span)),
            ExprKind::Index(base, all) => with_stack(|| self.indexed(base, all)),
        }?;
        Ok(if expr.is_parenthesized() {
            self.parenthesized(value)
        } else {
            value
        })
    }

    pub(super) fn evaluate_let(&mut self, name: Name<'_>, expr: &Expr<'_>) -> Outcome<Value> {
        let value = self.evaluate(expr)?;
        self.note_origin(value, name, true);
        Ok(self.hold(value))
    }

    /// Reports name a computed value by its last `let`, or else by the outermost call that gave it.
    fn note_origin(&mut self, value: Value, name: Name<'_>, is_let: bool) {
        let items = self
            .items(value)
            .map_or_else(|| vec![value], <[Value]>::to_vec);
        let (line, mut text) = (Some(self.line_of(name.span)), None);
        for item in items {
            if let Value::Varying(term) = item
                && self.context.is_in_step()
                && !matches!(self.terms.graph[term.id], Node::Leaf(_))
                && (is_let
                    || self
                        .origins
                        .nodes
                        .get(&term.id)
                        .is_none_or(|known| known.name.ends_with(')')))
            {
                let name = text.get_or_insert_with(|| {
                    Arc::from(format!(
                        "{}{}",
                        name.text,
                        if is_let { "" } else { "(...)" }
                    ))
                });
                self.origins.nodes.insert(
                    term.id,
                    Origin {
                        name: Arc::clone(name),
                        line,
                    },
                );
            }
        }
    }

    /// The value as a `let` has it.
    pub(super) fn evaluate_held(&mut self, expr: &Expr<'_>) -> Outcome<Value> {
        let value = self.evaluate(expr)?;
        Ok(self.hold(value))
    }

    pub(super) fn evaluate_as(&mut self, wanted: Type, expr: &Expr<'_>) -> Outcome<Value> {
        let value = self.evaluate(expr)?;
        self.expect(wanted, value, expr.span)
    }

    pub(super) fn evaluate_constant(&mut self, expr: &Expr<'_>, what: &str) -> Outcome<f64> {
        let value = self.evaluate(expr)?;
        self.constant(value, expr.span, what)
    }

    pub(super) fn evaluate_whole(&mut self, expr: &Expr<'_>, what: &str) -> Outcome<i64> {
        let value = self.evaluate(expr)?;
        self.whole(value, expr.span, what)
    }

    pub(super) fn evaluate_at_least(
        &mut self,
        least: i64,
        expr: &Expr<'_>,
        what: &str,
    ) -> Outcome<i64> {
        match self.evaluate_whole(expr, what)? {
            number if number >= least => Ok(number),
            number => Diagnostic::error(expr.span, format!("{what} must be at least {least}"))
                .label(format!("this is {number}"))
                .into(),
        }
    }

    pub(super) fn evaluate_range(&mut self, range: &Range<'_>) -> Outcome<std::ops::Range<i64>> {
        let start = self.evaluate_whole(&range.start, "the start of a range")?;
        let end = self.evaluate_whole(&range.end, "the end of a range")?;
        Ok(start..end + i64::from(range.inclusive))
    }

    pub(super) fn name(&mut self, name: Name<'_>) -> Outcome<Value> {
        match self.names.binding(name) {
            Binding::Local(slot, _) => match self.locals[self.frame + slot as usize].clone() {
                Local::Place(place) => self.read(place, name.span),
                Local::Value(value) => {
                    self.budget
                        .work(value.as_ref().err().map_or(0, Failure::size), name.span)?;
                    value
                }
            },
            Binding::Const(index) => self.read_const(name, index),
            Binding::Let(_)
                if matches!(
                    self.context,
                    Context::Constant | Context::Shape { has_lets: false }
                ) =>
            {
                Diagnostic::error(
                    name.span,
                    format!("`{name}` belongs to the step, but a constant is needed here"),
                )
                .label("a `let`")
                .into()
            }
            Binding::Let(_) if self.context == Context::Start => Diagnostic::error(
                name.span,
                format!("`{name}` belongs to the step, so it has no value at the start"),
            )
            .label("a `let`")
            .into(),
            Binding::Let(index) => self.named[index as usize].ok_or(Failure::REPORTED),
            Binding::Pi => Ok(Value::Number(std::f64::consts::PI)),
            Binding::Axis(axis) | Binding::Size(axis) if self.grid.size[axis] == 0 => {
                Err(Failure::REPORTED)
            }
            Binding::Size(axis) => Ok(Value::Number(self.grid.size[axis] as f64)),
            Binding::Axis(axis) => {
                Ok(self.leaf(Leaf::Coordinate(axis), Summary::of_coordinate(axis), None))
            }
            Binding::Time => Ok(self.leaf(
                Leaf::Time,
                Summary {
                    time: true,
                    ..Summary::default()
                },
                None,
            )),
            Binding::Points(set) => Ok(self.leaf(
                Leaf::PointIndex,
                Summary {
                    per_point: true,
                    ..Summary::default()
                },
                Some(set),
            )),
            binding @ (Binding::Field(_) | Binding::Scalar(_))
                if self.context == Context::Constant =>
            {
                self.state_in_constant(name, binding).into()
            }
            Binding::Scalar(_) if self.context.is_shape() => Ok(self.unknown_number()),
            Binding::Field(index)
                if self.context.is_shape() && index as usize >= self.state.len() =>
            {
                self.too_early(name.span)
            }
            Binding::Field(_) | Binding::Scalar(_) => {
                self.read(self.place_named(name)?.ok_or(Failure::REPORTED)?, name.span)
            }
            Binding::Record(record) => self.read_record(name, record),
            Binding::Callee(callee) => Ok(Value::Callee(callee)),
            Binding::Broken => Err(Failure::REPORTED),
        }
    }

    fn indexed(&mut self, base: &Expr<'_>, all: &[Brackets<'_>]) -> Outcome<Value> {
        // One item of a list of fields is read without the others.
        let item = if self.context == Context::Constant || self.context.is_shape() {
            None
        } else {
            self.item_named(base, &all[0])?
        };
        let (value, rest) = match item {
            Some(item) => (self.read(item, base.span)?, &all[1..]),
            None => (self.evaluate(base)?, all),
        };
        rest.iter().try_fold(value, |value, brackets| {
            self.index(value, brackets, base.span.to(brackets.span))
        })
    }

    fn unary(&mut self, operator: Unary, operand: &Expr<'_>, span: Span) -> Outcome<Value> {
        let operand = (self.evaluate(operand)?, operand.span);
        match operator {
            Unary::Negate => self.operate(Op::Neg, [operand], span),
            Unary::Not => self.operate(Op::Xor, [operand, (Value::Truth(true), span)], span),
        }
    }

    fn chain(&mut self, first: &Expr<'_>, rest: &[(Binary, Expr<'_>)]) -> Outcome<Value> {
        let mut left = (self.evaluate(first)?, first.span);
        for (operator, next) in rest {
            let (right, span) = ((self.evaluate(next)?, next.span), first.span.to(next.span));
            left = (self.binary(*operator, [left, right], span)?, span);
        }
        Ok(left.0)
    }

    fn choice(
        &mut self,
        arms: &[(Expr<'_>, Expr<'_>)],
        otherwise: &Expr<'_>,
        span: Span,
    ) -> Outcome<Value> {
        let mut open = Vec::new();
        let mut last = otherwise;
        for (condition, branch) in arms {
            match self.evaluate(condition)? {
                Value::Truth(false) => {}
                Value::Truth(true) => {
                    last = branch;
                    break;
                }
                value => open.push([
                    (value, condition.span),
                    (self.evaluate(branch)?, branch.span),
                ]),
            }
        }
        let mut result = self.evaluate(last)?;
        for [condition, branch] in open.into_iter().rev() {
            result = self.select([condition, branch, (result, last.span)], span)?;
        }
        Ok(result)
    }

    /// `let a = e let b = e in body`
    fn with_parts(&mut self, parts: &[(Name<'_>, Expr<'_>)], body: &Expr<'_>) -> Outcome<Value> {
        let outer = self.locals.len();
        let named = parts.iter().try_for_each(|(name, part)| {
            let value = self.evaluate_let(*name, part)?;
            self.locals.push(Local::Value(Ok(value)));
            Ok(())
        });
        let value = named.and_then(|()| self.evaluate(body));
        self.locals.truncate(outer);
        value
    }

    fn series(&mut self, name: Name<'_>, each: &Loop<'_>, span: Span) -> Outcome<Value> {
        let op = match self.names.binding(name) {
            Binding::Callee(Callee::Builtin(Builtin::Sum)) => Op::Add,
            Binding::Callee(Callee::Builtin(Builtin::Min)) => Op::Call(Function::Min),
            Binding::Callee(Callee::Builtin(Builtin::Max)) => Op::Call(Function::Max),
            _ => return Err(Failure::REPORTED),
        };
        let (mut total, at) = (None, each.body.span);
        for number in self.iterations(each)? {
            let term = self.iteration(each, number)?;
            total = Some(match total {
                Some(total) => self.operate(op, [(total, at), (term, at)], span)?,
                None => self.itemwise([term], at, &|this, [item]| {
                    this.expect(Type::Number, item, at)
                })?,
            });
        }
        total
            .or((op == Op::Add).then_some(Value::Number(0.0)))
            .ok_or_else(|| {
                let error = Diagnostic::error(
                    each.range.span(),
                    format!("`{name}` needs at least one term"),
                );
                error.label("this range is empty").into()
            })
    }

    fn comprehension(&mut self, each: &Loop<'_>, span: Span) -> Outcome<Value> {
        let numbers = self.iterations(each)?;
        self.list(numbers.size_hint().0, span, |this, at| {
            this.iteration(each, numbers.start + at as i64)
        })
    }

    /// Pays for the whole loop first, which refuses a huge one at once.
    fn iterations(&mut self, each: &Loop<'_>) -> Outcome<std::ops::Range<i64>> {
        let numbers = self.evaluate_range(&each.range)?;
        self.budget.work(numbers.size_hint().0, each.range.span())?;
        Ok(numbers)
    }

    fn iteration(&mut self, each: &Loop<'_>, number: i64) -> Outcome<Value> {
        self.locals
            .push(Local::Value(Ok(Value::Number(number as f64))));
        let value = self.evaluate(&each.body);
        self.locals.pop();
        value
    }
}
