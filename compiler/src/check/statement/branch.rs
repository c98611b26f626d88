//! `if` statements. A constant condition keeps or drops its block, and any other becomes a branch of the program.

use stencilc_grammar::ast::{Block, Expr};

use super::block::{BlockChecker, Exit};
use crate::check::draft::StatementNumber;
use crate::check::errors::CheckResult;
use crate::check::names::Droppable;
use crate::check::operations::uniform::uniform_formula;
use crate::check::values::{SpannedValue, Type, Value};
use crate::diagnostic::Span;
use crate::program::Statement;

impl BlockChecker<'_, '_> {
    pub fn if_statement(
        &mut self,
        arms: &[(Expr<'_>, Block<'_>)],
        otherwise: Option<&Block<'_>>,
        span: Span,
    ) -> CheckResult<Exit> {
        let effects_before = self.draft().step.effect_count();
        let outer = self.draft().step.blocks;
        let mut openings = Vec::new();
        let exit = self.arms(arms, otherwise, &mut openings);
        self.draft().step.blocks = outer;
        let Some(&first) = openings.first() else {
            return exit;
        };
        self.draft().step.join(first);
        exit?;
        for _ in openings {
            self.emit(Statement::End, span)?;
        }
        self.discard_if_idle(first, effects_before);
        Ok(Exit::FallsThrough)
    }

    /// Each `else if` opens a block inside the `Else` of the one before. The `If`s are left open, and listed in
    /// `openings`.
    fn arms(
        &mut self,
        arms: &[(Expr<'_>, Block<'_>)],
        otherwise: Option<&Block<'_>>,
        openings: &mut Vec<StatementNumber>,
    ) -> CheckResult<Exit> {
        let depth = self.draft().step.blocks.depth + 1;
        for (number, (condition, block)) in arms.iter().enumerate() {
            let condition = self.evaluator.operand_of_type(Type::Condition, condition)?;
            match condition.value {
                Value::Truth(true) => return self.kept_block(block),
                Value::Truth(false) => {}
                _ => {
                    let opening = self.open_branch(condition, depth)?;
                    openings.push(opening);
                    self.kept_block(block)?;
                    if number + 1 < arms.len() || otherwise.is_some() {
                        self.emit(Statement::Else, block.span)?;
                        self.draft().step.join(opening);
                    }
                }
            }
            self.report_names_in(Droppable::condition_after(block))?;
        }
        match otherwise {
            Some(block) => self.kept_block(block),
            None => Ok(Exit::FallsThrough),
        }
    }

    fn open_branch(
        &mut self,
        condition: SpannedValue,
        depth: usize,
    ) -> CheckResult<StatementNumber> {
        let draft = self.draft();
        let what = "the condition of an `if` statement";
        let help = "reduce it with `sum`, `min` or `max`, or choose at each point: `u = if c then a else b`";
        let formula = uniform_formula(draft, condition, what, help)?;
        let id = draft.terms.term(condition.value).id;
        if draft.terms.summary(id).is_constant_in_each_iteration() {
            draft.step.blocks.counter_branches += 1;
        }
        draft.step.blocks.depth = depth;
        self.emit(Statement::If { condition: formula }, condition.span)
    }

    fn kept_block(&mut self, block: &Block<'_>) -> CheckResult<Exit> {
        self.report_names_in(Droppable::block(block))?;
        self.block(block)
    }

    /// The errors in the names of a part count once it is known not to be dropped.
    fn report_names_in(&mut self, part: Droppable) -> CheckResult<()> {
        for error in self.evaluator.names.errors_in(part) {
            self.recover(error.clone().into())?;
        }
        Ok(())
    }
}
