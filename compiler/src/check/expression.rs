//! Evaluates expressions, expanding functions and series.

use stencilc_grammar::ast::{Binary, Expr, ExprKind, Loop, Name, Range, Unary};

use super::failure::{Failure, Outcome};
use super::names::Binding;
use super::terms::Summary;
use super::untaken::Choice;
use super::value::{Type, Value};
use super::{Checker, Context, with_stack};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Leaf, Op};

impl Checker<'_> {
    pub(super) fn evaluate(&mut self, expr: &Expr<'_>) -> Outcome<Value> {
        self.budget.work(1, expr.span)?;
        let value = match &expr.kind {
            ExprKind::Number(number) => Ok(Value::Number(*number)),
            ExprKind::Name(name) => self.name(*name),
            ExprKind::Unary(operator, operand) => with_stack(|| self.unary(*operator, operand, expr.span)),
            ExprKind::Chain(first, rest) => with_stack(|| self.chain(first, rest)),
            ExprKind::If(arms, otherwise) => with_stack(|| self.choice(arms, otherwise, expr.span)),
            ExprKind::Call(name, arguments) => with_stack(|| self.call(*name, arguments, expr.span)),
            ExprKind::Series(name, each) => with_stack(|| self.series(*name, each, expr.span)),
            ExprKind::List(items) => {
                with_stack(|| self.list(items.len(), expr.span, |this, at| this.evaluate(&items[at])))
            }
            ExprKind::Comprehension(each) => with_stack(|| self.comprehension(each, expr.span)),
            ExprKind::Index(base, all) => with_stack(|| {
                let value = self.evaluate(base)?;
                all.iter().try_fold(value, |value, brackets| self.index(value, brackets, base.span.to(brackets.span)))
            }),
        }?;
        Ok(if expr.is_parenthesized() { self.parenthesized(value) } else { value })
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

    pub(super) fn evaluate_at_least(&mut self, least: i64, expr: &Expr<'_>, what: &str) -> Outcome<i64> {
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
            Binding::Local(slot) => {
                let local = self.locals[self.frame + slot as usize].clone();
                self.budget.work(local.as_ref().err().map_or(0, Failure::size), name.span)?;
                local
            }
            Binding::Const(index) => self.named[index as usize].ok_or(Failure::REPORTED),
            Binding::Let(_) if self.context == Context::Constant => {
                Diagnostic::error(name.span, format!("`{name}` belongs to the step, but a constant is needed here"))
                    .label("a `let`")
                    .into()
            }
            Binding::Let(_) if self.context == Context::Start => {
                Diagnostic::error(name.span, format!("`{name}` belongs to the step, so it has no value at the start"))
                    .label("a `let`")
                    .into()
            }
            Binding::Let(index) => self.named[index as usize].ok_or(Failure::REPORTED),
            Binding::Pi => Ok(Value::Number(std::f64::consts::PI)),
            Binding::Axis(axis) | Binding::Size(axis) if self.grid.size[axis] == 0 => Err(Failure::REPORTED),
            Binding::Size(axis) => Ok(Value::Number(self.grid.size[axis] as f64)),
            Binding::Axis(axis) => Ok(self.leaf(Leaf::Coordinate(axis), Summary::of_coordinate(axis), None)),
            Binding::Time => Ok(self.leaf(Leaf::Time, Summary { time: true, ..Summary::default() }, None)),
            Binding::Points(set) => {
                Ok(self.leaf(Leaf::PointIndex, Summary { per_point: true, ..Summary::default() }, Some(set)))
            }
            Binding::Field(field) => self.read(name, field as usize),
            Binding::Record(record) => self.read_record(name, record),
            Binding::Broken | Binding::Function(_) | Binding::Builtin(_) => Err(Failure::REPORTED),
        }
    }

    fn read(&mut self, name: Name<'_>, field: usize) -> Outcome<Value> {
        if self.context == Context::Constant {
            return Diagnostic::error(name.span, format!("`{name}` is a field, but a constant is needed here"))
                .label("not constant")
                .help("a value that differs from point to point is a `field`, or a `let` in the step")
                .into();
        }
        let version = self.versions[field].ok_or(Failure::REPORTED)?;
        let field = &self.fields[field];
        Ok(self.leaf(Leaf::Read(version), Summary::of_read(field), field.point_set().map(|set| set as u32)))
    }

    fn unary(&mut self, operator: Unary, operand: &Expr<'_>, span: Span) -> Outcome<Value> {
        match operator {
            Unary::Negate => {
                let operand = self.evaluate_as(Type::Number, operand)?;
                self.apply(Op::Neg, &[operand], span)
            }
            Unary::Not => {
                let operand = self.evaluate_as(Type::Condition, operand)?;
                self.apply(Op::Xor, &[operand, Value::Truth(true)], span)
            }
        }
    }

    fn chain(&mut self, first: &Expr<'_>, rest: &[(Binary, Expr<'_>)]) -> Outcome<Value> {
        let is_logical = matches!(rest.first(), Some((Binary::And | Binary::Or, _)));
        let operands = if is_logical { Type::Condition } else { Type::Number };
        let mut left = self.evaluate_as(operands, first)?;
        let mut left_span = first.span;
        for (operator, next) in rest {
            let right = self.evaluate_as(operands, next)?;
            self.warn_of_rounding([(left, left_span), (right, next.span)]);
            left_span = first.span.to(next.span);
            left = self.binary(*operator, left, right, first.span.to(next.span))?;
        }
        Ok(left)
    }

    /// Constants are rounded where they meet a value of the grid.
    pub(super) fn warn_of_rounding<const N: usize>(&mut self, operands: [(Value, Span); N]) {
        let is_on_grid = |&(value, _): &(Value, Span)| {
            let Value::Varying(term) = value else { return false };
            let summary = self.terms.summary(term.id);
            (summary.fields || summary.free_axis().is_some()) && !summary.gathered
        };
        if self.context != Context::Start && !self.budget.in_subscript && operands.iter().any(is_on_grid) {
            operands.into_iter().for_each(|(value, span)| self.warn_if_lost(value, span));
        }
    }

    pub(super) fn binary(&mut self, operator: Binary, left: Value, right: Value, span: Span) -> Outcome<Value> {
        let op = match operator {
            Binary::Or => Op::Or,
            Binary::And => Op::And,
            Binary::Less | Binary::Greater => Op::Less,
            Binary::LessEqual | Binary::GreaterEqual => Op::LessEqual,
            Binary::Equal => Op::Equal,
            Binary::NotEqual => Op::NotEqual,
            Binary::Add => Op::Add,
            Binary::Subtract => Op::Sub,
            Binary::Multiply => Op::Mul,
            Binary::Divide => Op::Div,
            Binary::Modulo => Op::Call(Function::Modulo),
            Binary::Power => Op::Call(Function::Power),
        };
        let swapped = matches!(operator, Binary::Greater | Binary::GreaterEqual);
        self.apply(op, &if swapped { [right, left] } else { [left, right] }, span)
    }

    fn choice(&mut self, arms: &[(Expr<'_>, Expr<'_>)], otherwise: &Expr<'_>, span: Span) -> Outcome<Value> {
        let mut open = Vec::new();
        let mut last = otherwise;
        for (condition, branch) in arms {
            match self.evaluate_as(Type::Condition, condition)? {
                Value::Truth(false) => {}
                Value::Truth(true) => {
                    last = branch;
                    break;
                }
                value => open.push((value, condition.span, self.evaluate(branch)?, branch.span)),
            }
        }
        let mut result = self.evaluate(last)?;
        for (condition, condition_span, branch, branch_span) in open.into_iter().rev() {
            let (this, other) = (self.type_of(branch), self.type_of(result));
            if this != other {
                return Diagnostic::error(branch_span, "the branches of this `if` differ in kind")
                    .label(format!("this is {}", this.describe()))
                    .related(last.span, format!("this is {}", other.describe()))
                    .into();
            }
            if this == Type::List {
                return Diagnostic::error(branch_span, "only a constant condition can choose between lists")
                    .label("a list")
                    .help("choose between their items")
                    .into();
            }
            self.warn_of_rounding([(condition, condition_span), (branch, branch_span), (result, last.span)]);
            result = self.apply(Op::Select, &[condition, branch, result], span)?;
            let (test, select) = (self.term(condition).id, self.term(result).id);
            if self.context != Context::Start && self.terms.summary(test).coordinates.contains(&true) {
                self.choices.push(Choice { select, condition: condition_span });
            }
        }
        Ok(result)
    }

    fn call(&mut self, name: Name<'_>, arguments: &[Expr<'_>], span: Span) -> Outcome<Value> {
        let function = match self.names.binding(name) {
            Binding::Function(index) => self.names.functions[index as usize],
            Binding::Builtin(builtin) => return self.call_builtin(builtin, name, arguments, span),
            _ => return Err(Failure::REPORTED),
        };
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            let value = self.evaluate(argument).map_err(|failure| failure.in_argument(self.call_depth));
            if let Err(failure) = &value {
                if self.budget.is_spent() {
                    return value;
                }
                self.budget.work(failure.size(), argument.span)?;
            }
            values.push(value);
        }

        let caller = std::mem::replace(&mut self.frame, self.locals.len());
        self.locals.append(&mut values);
        self.call_depth += 1;
        let result = self.evaluate(&function.body).map_err(|failure| failure.in_call(span, self.call_depth));
        self.call_depth -= 1;
        self.locals.truncate(self.frame);
        self.frame = caller;
        result
    }

    fn series(&mut self, name: Name<'_>, each: &Loop<'_>, span: Span) -> Outcome<Value> {
        if self.names.binding(name) == Binding::Broken {
            return Err(Failure::REPORTED);
        }
        let mut total = None;
        for number in self.iterations(each)? {
            let term = self.iteration(each, number)?;
            let term = self.expect(Type::Number, term, each.body.span)?;
            total = Some(self.add_to(total, term, span)?);
        }
        Ok(total.unwrap_or(Value::Number(0.0)))
    }

    /// The first term of a sum is not added to anything.
    pub(super) fn add_to(&mut self, total: Option<Value>, term: Value, span: Span) -> Outcome<Value> {
        total.map_or(Ok(term), |total| self.apply(Op::Add, &[total, term], span))
    }

    fn comprehension(&mut self, each: &Loop<'_>, span: Span) -> Outcome<Value> {
        let numbers = self.iterations(each)?;
        self.list(numbers.size_hint().0, span, |this, at| this.iteration(each, numbers.start + at as i64))
    }

    /// Pays for the whole loop first, which refuses a huge one at once.
    fn iterations(&mut self, each: &Loop<'_>) -> Outcome<std::ops::Range<i64>> {
        let numbers = self.evaluate_range(&each.range)?;
        self.budget.work(numbers.size_hint().0, each.range.span())?;
        Ok(numbers)
    }

    fn iteration(&mut self, each: &Loop<'_>, number: i64) -> Outcome<Value> {
        self.locals.push(Ok(Value::Number(number as f64)));
        let value = self.evaluate(&each.body);
        self.locals.pop();
        value
    }
}
