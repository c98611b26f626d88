//! `for` statements, and the `until` that leaves them.
//!
//! A `for` means its body written out for each value of its variable. It is first put on *trial* as a loop, whose counter
//! is known only at run time. If anything in the body fails then, the trial is discarded and the body is written out.

use std::ops::Range;

use stencilc_grammar::ast::{Expr, ExprKind, For};

use super::block::{BlockChecker, Exit};
use crate::check::draft::StatementNumber;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::STATEMENT_WORK;
use crate::check::expression::{Evaluator, Local};
use crate::check::operations::emit::forbid_in_ordered_block;
use crate::check::operations::uniform::uniform_formula;
use crate::check::values::expect::not_constant;
use crate::check::values::{NodeSummary, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Statement};

/// A loop that comes to no more assignments than this is written out, so that it is fused with its surroundings.
const MAX_SHORT_LOOP: u64 = 6;

impl BlockChecker<'_, '_> {
    pub fn for_statement(&mut self, for_loop: &For<'_>) -> CheckResult<()> {
        let numbers = evaluate_iterations(self.evaluator, for_loop)?;
        let count = numbers.size_hint().0 as u64;
        if count == 0 {
            return Ok(());
        }
        if self.draft().step.blocks.is_ordered {
            return self.iterations(for_loop, numbers);
        }
        if count == 1 {
            return self.write_out(for_loop, numbers);
        }

        let operations_before = self.draft().budget.operations();
        let effects_before = self.draft().step.effect_count();
        let rollback = self.draft().step.prepare_rollback();
        let trial = self.try_as_loop(for_loop, numbers.start, count);
        let effects = self.draft().step.effect_count() - effects_before;
        let names = self.evaluator.names;
        let is_worth_a_loop = effects > 0
            && (names.has_until(for_loop) || effects.saturating_mul(count) > MAX_SHORT_LOOP);
        let trial_failure = match trial {
            Ok(()) if is_worth_a_loop => return Ok(()),
            Ok(()) => None,
            // A constant counter cannot mend a body that does not use it.
            Err(failure) if self.draft().has_given_up() || !names.is_used(for_loop.variable) => {
                return Err(failure);
            }
            Err(failure) => Some(failure),
        };

        let draft = self.draft();
        let failure_work = trial_failure
            .as_ref()
            .map_or(0, |failure| failure.size() / 8);
        draft.budget.work(failure_work, for_loop.body.span)?;
        draft.budget.reset_operations(operations_before);
        draft.step.roll_back(rollback);
        if trial_failure.is_none() && effects == 0 {
            return Ok(());
        }
        let Err(failure) = self.write_out(for_loop, numbers) else {
            return Ok(());
        };
        // If the copies are too many, the user needs to know why there are copies.
        if self.draft().budget.is_spent()
            && let Some(cause) = trial_failure.and_then(|failure| failure.span())
        {
            let label = format!(
                "`{}` must be a constant here, so its loop is written out",
                for_loop.variable
            );
            return Err(failure.because(cause, label));
        }
        Err(failure)
    }

    fn try_as_loop(&mut self, for_loop: &For<'_>, first: i64, count: u64) -> CheckResult<()> {
        self.emit_loop(first, count, for_loop.body.span, |this, opening| {
            let summary = NodeSummary {
                has_counter: true,
                ..NodeSummary::default()
            };
            let counter = this
                .draft()
                .terms
                .leaf(Leaf::Result(opening as u32), summary, None);
            this.loops_on_trial += 1;
            let exit = this.iteration(for_loop, counter);
            this.loops_on_trial -= 1;
            exit?;
            Ok(())
        })?;
        Ok(())
    }

    fn write_out(&mut self, for_loop: &For<'_>, numbers: Range<i64>) -> CheckResult<()> {
        if !self.evaluator.names.has_until(for_loop) {
            return self.iterations(for_loop, numbers);
        }
        // An `until` needs a loop to leave, so all the copies go into one that runs once.
        let effects_before = self.draft().step.effect_count();
        let opening = self.emit_loop(0, 1, for_loop.body.span, |this, _| {
            this.iterations(for_loop, numbers)
        })?;
        self.discard_if_idle(opening, effects_before);
        Ok(())
    }

    /// `body` gets the number of the statement that opens the loop, which is also returned.
    fn emit_loop(
        &mut self,
        first: i64,
        passes: u64,
        span: Span,
        body: impl FnOnce(&mut Self, StatementNumber) -> CheckResult<()>,
    ) -> CheckResult<StatementNumber> {
        let opening = self.emit(Statement::Loop { first, passes }, span)?;
        let outer = self.draft().step.blocks;
        self.draft().step.join(opening);
        self.draft().step.blocks.depth += 1;
        let outcome = body(self, opening);
        self.draft().step.blocks = outer;
        self.draft().step.join(opening);
        outcome?;
        self.emit(Statement::End, span)?;
        Ok(opening)
    }

    /// Stops after the first copy that has an error, which the others would only repeat.
    fn iterations(&mut self, for_loop: &For<'_>, numbers: Range<i64>) -> CheckResult<()> {
        let failures_before = self.draft().log.failure_count();
        for number in numbers {
            self.draft()
                .budget
                .work(STATEMENT_WORK, for_loop.range.span())?;
            let exit = self.iteration(for_loop, Value::Number(number as f64))?;
            if exit == Exit::LeavesLoop || self.draft().log.failure_count() > failures_before {
                break;
            }
        }
        Ok(())
    }

    fn iteration(&mut self, for_loop: &For<'_>, counter: Value) -> CheckResult<Exit> {
        self.evaluator.stack.push_local(Local::Value(Ok(counter)));
        let exit = self.block(&for_loop.body);
        self.evaluator.stack.pop_local();
        exit
    }

    pub fn until_statement(&mut self, condition: &Expr<'_>, span: Span) -> CheckResult<Exit> {
        forbid_in_ordered_block(self.draft(), "`until`", span)?;
        let condition = self.evaluator.operand_of_type(Type::Condition, condition)?;
        let exit = match condition.value {
            Value::Truth(false) => return Ok(Exit::FallsThrough),
            Value::Truth(true) => Exit::LeavesLoop,
            _ => Exit::FallsThrough,
        };
        let help = "reduce it with `sum`, `min` or `max`, as in `until max(abs(change)) < 1e-6`";
        let leave = Statement::Leave {
            condition: uniform_formula(
                self.draft(),
                condition,
                "the condition of an `until`",
                help,
            )?,
            line: self.draft().step.line_of(span),
        };
        self.emit(leave, span)?;
        Ok(exit)
    }
}

/// The values of the loop's variable.
fn evaluate_iterations(
    evaluator: &mut Evaluator<'_>,
    for_loop: &For<'_>,
) -> CheckResult<Range<i64>> {
    let For {
        variable, range, ..
    } = for_loop;
    let numbers = match evaluator.evaluate_range(range) {
        Ok(numbers) => numbers,
        Err(failure) => {
            // An end that is known only at run time gets advice that suits a loop.
            if let Ok(end) = evaluator.operand_of_type(Type::Number, &range.end)
                && let Value::Varying(_) = end.value
            {
                let help = format!(
                    "give the greatest number of passes, and leave earlier with `until {variable} >= ...`"
                );
                return not_constant(&evaluator.draft.terms, end, "the end of a range")
                    .help(help)
                    .into();
            }
            return Err(failure);
        }
    };
    // `i..n` may well be empty for some `i`, but `n..0` is meant to count down.
    let written_end = numbers.end - i64::from(range.inclusive);
    let is_literal = matches!(range.end.kind, ExprKind::Number(_) | ExprKind::Unary(..));
    if is_literal && written_end <= 0 && numbers.start > 0 {
        let message = "this loop never runs, because a range counts only upwards";
        let warning = Diagnostic::warning(range.span(), message)
            .label(format!("from {} to {written_end}", numbers.start))
            .help(format!(
                "count up, and use `n - 1 - {variable}` in the body"
            ));
        evaluator.draft.log.warn(range.span(), warning);
    }
    Ok(numbers)
}
