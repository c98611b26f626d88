//! Evaluates expressions, writing out series and comprehensions.

use std::ops::Range;
use std::sync::Arc;

use stencilc_grammar::ast::{self, Binary, Expr, ExprKind, Loop, Name, Unary};

use super::call_stack::{CallStack, Local};
use super::globals::Globals;
use crate::check::draft::{EvalContext, ProgramDraft};
use crate::check::errors::limits::with_stack;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::names::{Binding, Builtin, Callee, Names};
use crate::check::operations::apply::itemwise;
use crate::check::operations::difference::Differences;
use crate::check::operations::operator::{binary, operate, select};
use crate::check::operations::parts::from_parts;
use crate::check::values::expect::{expect_constant, expect_type, expect_whole};
use crate::check::values::{Deferred, SpannedValue, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Function, Node, Op};

/// A draft, with the values of the names that expressions may use.
pub struct Evaluator<'a> {
    pub names: &'a Names<'a>,
    pub globals: Globals<'a>,
    pub stack: CallStack,
    pub draft: ProgramDraft,
    pub(super) differences: Differences,
}

/// What gives a computed value the name that reports call it by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NamedBy {
    Let,
    Call,
}

impl<'a> Evaluator<'a> {
    pub fn new(names: &'a Names<'a>, draft: ProgramDraft) -> Self {
        Evaluator {
            names,
            globals: Globals::new(names.value_count()),
            stack: CallStack::new(names.functions().len()),
            draft,
            differences: Differences::default(),
        }
    }

    /// Checks one declaration. Its error is reported, and checking goes on with the next.
    pub fn attempt<T>(
        &mut self,
        context: EvalContext,
        work: impl FnOnce(&mut Self) -> CheckResult<T>,
    ) -> Option<T> {
        if self.draft.has_given_up() {
            return None;
        }
        self.draft.context = context;
        match work(self) {
            Ok(result) => Some(result),
            Err(failure) => {
                self.draft.log.report(failure);
                None
            }
        }
    }

    pub fn evaluate(&mut self, expr: &Expr<'_>) -> CheckResult<Value> {
        self.draft.budget.work(1, expr.span)?;
        // Each arm is a function of its own, so that a level of nesting takes the stack of only one.
        let value = match &expr.kind {
            ExprKind::Number(number) => Ok(Value::Number(*number)),
            ExprKind::Imaginary(number) => from_parts(
                &mut self.draft,
                [0.0, *number].map(Value::Number),
                expr.span,
            ),
            ExprKind::Name(name) => self.evaluate_name(*name),
            ExprKind::Unary(operator, operand) => {
                with_stack(|| self.unary(*operator, operand, expr.span))
            }
            ExprKind::Chain(first, rest) => with_stack(|| self.chain(first, rest)),
            ExprKind::If(arms, otherwise) => with_stack(|| self.choice(arms, otherwise, expr.span)),
            ExprKind::Let(parts, body) => with_stack(|| self.let_in(parts, body)),
            ExprKind::Call(name, arguments) => {
                with_stack(|| self.named_call(*name, arguments, expr.span))
            }
            ExprKind::Series(name, each) => with_stack(|| self.series(*name, each, expr.span)),
            ExprKind::Reduction(name, operand, axes) => {
                with_stack(|| self.reduction_along(*name, operand, axes, expr.span))
            }
            ExprKind::List(items) => with_stack(|| self.list(items, expr.span)),
            ExprKind::Comprehension(each) => with_stack(|| self.comprehension(each, expr.span)),
            ExprKind::Index(base, brackets) => with_stack(|| self.subscripted(base, brackets)),
        }?;
        if expr.is_parenthesized() {
            return Ok(self.draft.terms.parenthesized(value));
        }
        Ok(value)
    }

    pub fn operand(&mut self, expr: &Expr<'_>) -> CheckResult<SpannedValue> {
        Ok(self.evaluate(expr)?.at(expr.span))
    }

    pub fn operand_of_type(&mut self, wanted: Type, expr: &Expr<'_>) -> CheckResult<SpannedValue> {
        let operand = self.operand(expr)?;
        expect_type(&self.draft.terms, wanted, operand)?;
        Ok(operand)
    }

    /// `what` names the use of the value, as in "an offset".
    pub fn evaluate_constant(&mut self, expr: &Expr<'_>, what: &str) -> CheckResult<f64> {
        let operand = self.operand(expr)?;
        expect_constant(&self.draft.terms, operand, what)
    }

    pub fn evaluate_whole(&mut self, expr: &Expr<'_>, what: &str) -> CheckResult<i64> {
        expect_whole(self.evaluate_constant(expr, what)?, expr.span, what)
    }

    pub fn evaluate_at_least(
        &mut self,
        least: i64,
        expr: &Expr<'_>,
        what: &str,
    ) -> CheckResult<i64> {
        let number = self.evaluate_whole(expr, what)?;
        if number < least {
            return Diagnostic::error(expr.span, format!("{what} must be at least {least}"))
                .label(format!("this is {number}"))
                .into();
        }
        Ok(number)
    }

    pub fn evaluate_range(&mut self, range: &ast::Range<'_>) -> CheckResult<Range<i64>> {
        let start = self.evaluate_whole(&range.start, "the start of a range")?;
        let end = self.evaluate_whole(&range.end, "the end of a range")?;
        Ok(start..end + i64::from(range.inclusive))
    }

    /// The value of `let name = expr`.
    pub fn evaluate_let(&mut self, name: Name<'_>, expr: &Expr<'_>) -> CheckResult<Value> {
        let value = self.evaluate(expr)?;
        name_nodes(&mut self.draft, value, name, NamedBy::Let);
        Ok(self.draft.terms.hold(value))
    }

    fn named_call(
        &mut self,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> CheckResult<Value> {
        let value = self.call_function(name, arguments, span)?;
        name_nodes(&mut self.draft, value, name, NamedBy::Call);
        Ok(value)
    }

    fn unary(&mut self, operator: Unary, operand: &Expr<'_>, span: Span) -> CheckResult<Value> {
        let operand = self.operand(operand)?;
        match operator {
            Unary::Negate => operate(&mut self.draft, Op::Neg, [operand], span),
            Unary::Not => operate(
                &mut self.draft,
                Op::Xor,
                [operand, Value::Truth(true).at(span)],
                span,
            ),
        }
    }

    fn chain(&mut self, first: &Expr<'_>, rest: &[(Binary, Expr<'_>)]) -> CheckResult<Value> {
        let mut left = self.operand(first)?;
        if let Some((Binary::Add | Binary::Subtract, _)) = rest.first() {
            left.value = itemwise(
                &mut self.draft,
                [left.value],
                first.span,
                &mut |draft, [item]| Ok(draft.terms.finished_sum(item)),
            )?;
        }
        for (operator, next) in rest {
            let right = self.operand(next)?;
            let span = first.span.to(next.span);
            left = binary(&mut self.draft, *operator, [left, right], span)?.at(span);
        }
        Ok(left.value)
    }

    /// `if a then b else if c then d else e`. A branch that a constant condition drops is not evaluated.
    fn choice(
        &mut self,
        arms: &[(Expr<'_>, Expr<'_>)],
        otherwise: &Expr<'_>,
        span: Span,
    ) -> CheckResult<Value> {
        let outer = self.draft.branches.len();
        let evaluated = self.branches(arms, otherwise);
        self.draft.branches.truncate(outer);
        let (undecided, mut result) = evaluated?;
        for [condition, branch] in undecided.into_iter().rev() {
            result.value = select(&mut self.draft, [condition, branch, result], span)?;
        }
        Ok(result.value)
    }

    /// Each condition that is not constant with its branch, and the value if none holds.
    fn branches(
        &mut self,
        arms: &[(Expr<'_>, Expr<'_>)],
        otherwise: &Expr<'_>,
    ) -> CheckResult<(Vec<[SpannedValue; 2]>, SpannedValue)> {
        let mut undecided = Vec::new();
        for (condition, branch) in arms {
            let condition = self.operand(condition)?;
            match condition.value {
                Value::Truth(false) => {}
                Value::Truth(true) => return Ok((undecided, self.operand(branch)?)),
                _ => {
                    let outer = self.draft.branches.len();
                    self.note_branch(condition.value, true);
                    undecided.push([condition, self.operand(branch)?]);
                    self.draft.branches.truncate(outer);
                    self.note_branch(condition.value, false);
                }
            }
        }
        Ok((undecided, self.operand(otherwise)?))
    }

    fn note_branch(&mut self, condition: Value, is_true: bool) {
        if let Value::Varying(term) = condition
            && let summary = self.draft.terms.summary(term.id)
            && summary.is_condition
            && summary.is_uniform()
        {
            self.draft.branches.push((term.id, is_true));
        }
    }

    /// `let a = e let b = e in body`
    fn let_in(&mut self, parts: &[(Name<'_>, Expr<'_>)], body: &Expr<'_>) -> CheckResult<Value> {
        let outer = self.stack.local_count();
        let value = self.push_lets(parts).and_then(|()| self.evaluate(body));
        self.stack.truncate_locals(outer);
        value
    }

    #[inline(never)]
    fn push_lets(&mut self, parts: &[(Name<'_>, Expr<'_>)]) -> CheckResult<()> {
        for (name, part) in parts {
            let value = self.evaluate_let(*name, part)?;
            self.stack.push_local(Local::Value(Ok(value)));
        }
        Ok(())
    }

    fn list(&mut self, items: &[Expr<'_>], span: Span) -> CheckResult<Value> {
        self.draft.budget.list(items.len(), span)?;
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.push(self.evaluate(item)?);
        }
        Ok(self.draft.lists.add(values))
    }

    /// `[e for i in a..b]`
    fn comprehension(&mut self, each: &Loop<'_>, span: Span) -> CheckResult<Value> {
        let numbers = self.iterations(each)?;
        self.draft.budget.list(numbers.size_hint().0, span)?;
        let mut values = Vec::new();
        for number in numbers {
            values.push(self.iteration(each, number)?);
        }
        Ok(self.draft.lists.add(values))
    }

    /// `sum(e for i in a..b)`
    fn series(&mut self, name: Name<'_>, each: &Loop<'_>, span: Span) -> CheckResult<Value> {
        let op = match self.names.binding(name) {
            Binding::Callee(Callee::Builtin(Builtin::Sum)) => Op::Add,
            Binding::Callee(Callee::Builtin(Builtin::Min)) => Op::Call(Function::Min),
            Binding::Callee(Callee::Builtin(Builtin::Max)) => Op::Call(Function::Max),
            _ => return Err(CheckFailure::REPORTED),
        };
        let body = each.body.span;
        let mut total: Option<Value> = None;
        for number in self.iterations(each)? {
            let term = self.iteration(each, number)?;
            total = Some(match total {
                Some(total) => operate(&mut self.draft, op, [total.at(body), term.at(body)], span)?,
                // It may be the only term, whose type no operator would check.
                None => itemwise(&mut self.draft, [term], body, &mut |draft, [item]| {
                    if op != Op::Add || !item.is_complex() {
                        expect_type(&draft.terms, Type::Number, item.at(body))?;
                    }
                    Ok(draft.terms.finished_sum(item))
                })?,
            });
        }
        match total {
            Some(total) => Ok(total),
            None if op == Op::Add => Ok(Value::Number(0.0)),
            None => Diagnostic::error(
                each.range.span(),
                format!("`{name}` needs at least one term"),
            )
            .label("this range is empty")
            .into(),
        }
    }

    /// Pays for the whole loop first, which refuses a huge one at once.
    fn iterations(&mut self, each: &Loop<'_>) -> CheckResult<Range<i64>> {
        let numbers = self.evaluate_range(&each.range)?;
        self.draft
            .budget
            .work(numbers.size_hint().0, each.range.span())?;
        Ok(numbers)
    }

    fn iteration(&mut self, each: &Loop<'_>, number: i64) -> CheckResult<Value> {
        self.stack
            .push_local(Local::Value(Ok(Value::Number(number as f64))));
        let value = self.evaluate(&each.body);
        self.stack.pop_local();
        value
    }
}

/// Reports name a computed value by its last `let`, or else by the outermost call that gave it.
#[inline(never)]
fn name_nodes(draft: &mut ProgramDraft, value: Value, name: Name<'_>, named_by: NamedBy) {
    if !draft.context.is_in_step() {
        return;
    }
    // The items of a list share the text, which is made only if one needs it.
    let mut text: Option<Arc<str>> = None;
    let items = draft
        .lists
        .items(value)
        .unwrap_or(std::slice::from_ref(&value));
    for part in items.iter().flat_map(|&item| draft.terms.parts(item)) {
        let Value::Varying(term) = part else {
            continue;
        };
        let is_computed = !matches!(draft.terms.node(term.id), Node::Leaf(_))
            || matches!(
                draft.terms.as_deferred(term.id),
                Some(Deferred::Indexed { .. })
            );
        let has_let = || {
            draft
                .step
                .node_name(term.id)
                .is_some_and(|known| !known.ends_with(')'))
        };
        if !is_computed || (named_by == NamedBy::Call && has_let()) {
            continue;
        }
        let text = text.get_or_insert_with(|| match named_by {
            NamedBy::Let => name.text.into(),
            NamedBy::Call => format!("{name}(...)").into(),
        });
        draft.step.name_node(term.id, Arc::clone(text), name.span);
    }
}
