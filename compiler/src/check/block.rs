//! Blocks, and the statements that choose between them or repeat them.
//!
//! A `for` means its body written out for each value of its variable. It is first tried as a loop, whose counter is
//! known only at run time. If anything in the body fails then, the attempt is discarded and the body is written out.

use std::ops::Range;

use stencilc_grammar::ast::{Block, Expr, ExprKind, For};

use super::budget::STATEMENT_WORK;
use super::checker::Checker;
use super::failure::{Failure, Outcome};
use super::limits::with_stack;
use super::place::Local;
use super::progress::Present;
use super::terms::Summary;
use super::value::{Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Leaf, Statement};

/// A loop that comes to no more assignments than this is written out, so that it is fused with its surroundings.
const MAX_SHORT_LOOP: u64 = 6;

/// Whether the statement after this one can be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continues,
    LeavesLoop,
}

/// A point of the step, to which the checker can go back.
#[derive(Clone, Copy)]
struct Mark {
    statements: usize,
    effects: u64,
    operations: usize,
}

impl Checker<'_> {
    /// Checks the statements of a block in its own scope.
    pub(super) fn block(&mut self, block: &Block<'_>) -> Outcome<Flow> {
        let (locals, live_fields) = (self.locals.len(), self.live_fields);
        let flow = with_stack(|| self.statements_of(block));
        self.locals.truncate(locals);
        self.live_fields = live_fields;
        flow
    }

    fn statements_of(&mut self, block: &Block<'_>) -> Outcome<Flow> {
        self.budget.work(1, block.span)?;
        for statement in &block.statements {
            match self.statement(statement) {
                Ok(Flow::Continues) => {}
                Ok(Flow::LeavesLoop) => return Ok(Flow::LeavesLoop),
                Err(failure) if self.stops_at_failures() => return Err(failure),
                Err(failure) => self.report(failure),
            }
        }
        Ok(Flow::Continues)
    }

    /// A failure in a procedure has its calls to collect, and one in a loop on trial may be no error.
    fn stops_at_failures(&self) -> bool {
        self.calls.depth > 0 || self.blocks.trials > 0 || self.has_given_up()
    }

    /// Reports the wrong names in the part of an `if` that begins at this offset, which is not dropped.
    fn keep_part(&mut self, offset: usize) -> Outcome<()> {
        for error in self
            .names
            .errors_in_branch
            .get(&offset)
            .into_iter()
            .flatten()
        {
            if self.stops_at_failures() {
                return error.clone().into();
            }
            self.report(error.clone().into());
        }
        Ok(())
    }

    fn branch(&mut self, block: &Block<'_>) -> Outcome<Flow> {
        self.keep_part(block.span.start)?;
        self.block(block)
    }

    pub(super) fn branches(
        &mut self,
        arms: &[(Expr<'_>, Block<'_>)],
        otherwise: Option<&Block<'_>>,
        span: Span,
    ) -> Outcome<Flow> {
        let (start, outer) = (self.mark(), self.blocks);
        let mut opened = Vec::new();
        let flow = self.open_branches(arms, otherwise, &mut opened);
        self.blocks = outer;
        let Some(&first) = opened.first() else {
            return flow;
        };
        self.forget_since(first);
        flow?;
        for _ in opened {
            self.emit(Statement::End, span)?;
        }
        if self.effects == start.effects {
            self.discard_since(first);
        }
        Ok(Flow::Continues)
    }

    /// Each `else if` opens a block inside the `Else` of the one before. Notes the `If`s in `opened`.
    fn open_branches(
        &mut self,
        arms: &[(Expr<'_>, Block<'_>)],
        otherwise: Option<&Block<'_>>,
        opened: &mut Vec<usize>,
    ) -> Outcome<Flow> {
        let depth = self.blocks.depth;
        for (number, (condition, block)) in arms.iter().enumerate() {
            match self.evaluate_as(Type::Condition, condition)? {
                Value::Truth(true) => return self.branch(block),
                Value::Truth(false) => {}
                value => {
                    let help = "reduce it with `sum`, `min` or `max`, or choose at each point: `u = if c then a else b`";
                    let formula = self.uniform(
                        value,
                        condition.span,
                        "the condition of an `if` statement",
                        help,
                    )?;
                    let id = self.term(value).id;
                    self.blocks.on_counters +=
                        usize::from(self.terms.summary(id).is_constant_in_each_pass());
                    self.blocks.depth = depth + 1;
                    let opening =
                        self.emit(Statement::If { condition: formula }, condition.span)?;
                    opened.push(opening);
                    self.branch(block)?;
                    if number + 1 < arms.len() || otherwise.is_some() {
                        self.emit(Statement::Else, block.span)?;
                        self.forget_since(opening);
                    }
                }
            }
            self.keep_part(block.span.end - 1)?;
        }
        otherwise.map_or(Ok(Flow::Continues), |block| self.branch(block))
    }

    pub(super) fn repeat(&mut self, each: &For<'_>) -> Outcome<()> {
        let numbers = self.passes_of(each)?;
        let passes = numbers.size_hint().0 as u64;
        let may_leave = self.names.may_be_left.contains(&each.variable.span.start);
        if passes == 0 {
            return Ok(());
        }
        if passes == 1 || self.blocks.is_along {
            return self.write_out(each, numbers, may_leave && !self.blocks.is_along);
        }

        let (start, present) = (self.mark(), std::mem::take(&mut self.present));
        let trial = self.in_loop(numbers.start, passes, each.body.span, |this, opening| {
            let counter = this.leaf(
                Leaf::Result(opening as u32),
                Summary {
                    counter: true,
                    ..Summary::default()
                },
                None,
            );
            this.blocks.trials += 1;
            this.pass(each, counter).map(drop)
        });
        let effects = self.effects - start.effects;
        let cause = match trial {
            Ok(())
                if effects > 0
                    && (may_leave || effects.saturating_mul(passes) > MAX_SHORT_LOOP) =>
            {
                return Ok(());
            }
            Ok(()) => None,
            Err(failure) if self.has_given_up() || !self.names.used[each.variable.span.start] => {
                return Err(failure);
            }
            Err(failure) => Some(failure),
        };
        self.budget
            .work(cause.as_ref().map_or(0, Failure::size) / 8, each.body.span)?;
        self.go_back_to(start, present);
        if cause.is_none() && effects == 0 {
            return Ok(());
        }
        self.write_out(each, numbers, may_leave).map_err(|failure| {
            match cause.and_then(|cause| cause.span()) {
                Some(cause) if self.budget.is_spent() => failure.because(
                    cause,
                    format!(
                        "`{}` must be a constant here, so its loop is written out",
                        each.variable
                    ),
                ),
                _ => failure,
            }
        })
    }

    fn passes_of(
        &mut self,
        For {
            variable, range, ..
        }: &For<'_>,
    ) -> Outcome<Range<i64>> {
        let numbers = self.evaluate_range(range).or_else(|failure| match self.evaluate(&range.end) {
            Ok(end @ Value::Varying(_)) if self.type_of(end) == Type::Number => {
                let help =
                    format!("give the greatest number of passes, and leave earlier with `until {variable} >= ...`");
                self.not_constant(end, range.end.span, "the end of a range").help(help).into()
            }
            _ => Err(failure),
        })?;
        // `i..n` may well be empty for some `i`, but `n..0` is meant to count down.
        let written_end = numbers.end - i64::from(range.inclusive);
        let is_literal = matches!(range.end.kind, ExprKind::Number(_) | ExprKind::Unary(..));
        if is_literal && written_end <= 0 && numbers.start > 0 {
            let warning = Diagnostic::warning(
                range.span(),
                "this loop never runs, because a range counts only upwards",
            )
            .label(format!("from {} to {written_end}", numbers.start))
            .help(format!(
                "count up, and use `n - 1 - {variable}` in the body"
            ));
            self.warnings.insert(range.span(), warning);
        }
        Ok(numbers)
    }

    fn write_out(&mut self, each: &For<'_>, numbers: Range<i64>, may_leave: bool) -> Outcome<()> {
        let passes = |this: &mut Self, _| {
            let failures = this.failures;
            for number in numbers {
                this.budget.work(STATEMENT_WORK, each.range.span())?;
                if this.pass(each, Value::Number(number as f64))? == Flow::LeavesLoop
                    || this.failures > failures
                {
                    break;
                }
            }
            Ok(())
        };
        if !may_leave {
            return passes(self, 0);
        }
        // An `until` needs a loop to leave, and one pass of it holds all.
        let start = self.mark();
        self.in_loop(0, 1, each.body.span, passes)?;
        if self.effects == start.effects {
            self.discard_since(start.statements);
        }
        Ok(())
    }

    /// `body` gets the number of the statement that opens the loop.
    fn in_loop(
        &mut self,
        first: i64,
        passes: u64,
        span: Span,
        body: impl FnOnce(&mut Self, usize) -> Outcome<()>,
    ) -> Outcome<()> {
        let (opening, outer) = (
            self.emit(Statement::Loop { first, passes }, span)?,
            self.blocks,
        );
        self.forget_since(opening);
        self.blocks.depth += 1;
        let outcome = body(self, opening);
        self.blocks = outer;
        self.forget_since(opening);
        outcome?;
        self.emit(Statement::End, span).map(drop)
    }

    fn pass(&mut self, each: &For<'_>, variable: Value) -> Outcome<Flow> {
        self.locals.push(Local::Value(Ok(variable)));
        let flow = self.block(&each.body);
        self.locals.pop();
        flow
    }

    /// An `until` in a loop.
    pub(super) fn leave(&mut self, condition: &Expr<'_>, span: Span) -> Outcome<Flow> {
        self.outside_along("`until`", span)?;
        let value = self.evaluate_as(Type::Condition, condition)?;
        if let Value::Truth(false) = value {
            return Ok(Flow::Continues);
        }
        let help = "reduce it with `sum`, `min` or `max`, as in `until max(abs(change)) < 1e-6`";
        let formula = self.uniform(value, condition.span, "the condition of an `until`", help)?;
        let line = self.line_of(span);
        self.emit(
            Statement::Leave {
                condition: formula,
                line,
            },
            span,
        )?;
        Ok(if let Value::Truth(true) = value {
            Flow::LeavesLoop
        } else {
            Flow::Continues
        })
    }

    /// Where two ways through the step meet, neither the present values nor the results of a block are known.
    fn forget_since(&mut self, opening: usize) {
        self.present = Present::forgotten();
        self.gathers.forget_since(opening);
    }

    fn mark(&self) -> Mark {
        Mark {
            statements: self.statements.len(),
            effects: self.effects,
            operations: self.budget.operations,
        }
    }

    fn go_back_to(&mut self, mark: Mark, present: Present) {
        self.discard_since(mark.statements);
        (self.effects, self.budget.operations, self.present) =
            (mark.effects, mark.operations, present);
    }

    /// The numbers of the statements are not used again, because nodes of the graph name them.
    fn discard_since(&mut self, first: usize) {
        self.statements[first..].fill(None);
    }
}
