//! Goes through the statements of a block, and into the blocks of procedures and of `along`.

use rustc_hash::FxHashSet;
use stencilc_grammar::ast::{self, Along, Block, Body, Expr, Name, OrderedAxis, StatementKind};

use super::assign::assign;
use super::local::{declare_let, declare_local_field, declare_local_scalar};
use super::record::declare_record;
use crate::check::declaration::boundary::declare_local_boundary;
use crate::check::draft::{Assignable, ProgramDraft, StatementNumber};
use crate::check::errors::limits::with_stack;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::{Evaluator, Local};
use crate::check::names::{Called, Callee};
use crate::check::operations::emit::emit;
use crate::check::operations::hidden::search_stored_check;
use crate::check::operations::read::read;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Direction, FieldId, Statement};

pub fn check_step(evaluator: &mut Evaluator<'_>, step: &Block<'_>) -> CheckResult<()> {
    let mut checker = BlockChecker {
        evaluator,
        loops_on_trial: 0,
    };
    checker.block(step)?;
    Ok(())
}

/// How a statement or a block ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    FallsThrough,
    /// By an `until` that is always true, so that what follows it in the loop is never reached.
    LeavesLoop,
}

pub struct BlockChecker<'e, 'a> {
    pub evaluator: &'e mut Evaluator<'a>,
    /// How many of the open loops would be written out after a failure.
    pub loops_on_trial: usize,
}

impl BlockChecker<'_, '_> {
    pub fn draft(&mut self) -> &mut ProgramDraft {
        &mut self.evaluator.draft
    }

    pub fn emit(&mut self, statement: Statement, span: Span) -> CheckResult<StatementNumber> {
        emit(self.draft(), statement, span)
    }

    /// Checks the statements of a block in a new scope.
    pub fn block(&mut self, block: &Block<'_>) -> CheckResult<Exit> {
        let local_count = self.evaluator.stack.local_count();
        let live_fields = self.draft().fields.live_count();
        let exit = with_stack(|| self.statements(block));
        self.evaluator.stack.truncate_locals(local_count);
        self.draft().fields.set_live_count(live_fields);
        exit
    }

    fn statements(&mut self, block: &Block<'_>) -> CheckResult<Exit> {
        self.draft().budget.work(1, block.span)?;
        for statement in &block.statements {
            match self.statement(statement) {
                Ok(Exit::FallsThrough) => {}
                Ok(Exit::LeavesLoop) => return Ok(Exit::LeavesLoop),
                Err(failure) => self.recover(failure)?,
            }
        }
        Ok(Exit::FallsThrough)
    }

    /// Reports a failure so that checking can go on, or else passes it up. One in a procedure has its calls to collect,
    /// and one in a loop on trial may be no error.
    pub fn recover(&mut self, failure: CheckFailure) -> CheckResult<()> {
        if self.evaluator.stack.depth() > 0
            || self.loops_on_trial > 0
            || self.draft().has_given_up()
        {
            return Err(failure);
        }
        self.draft().log.report(failure);
        Ok(())
    }

    fn statement(&mut self, statement: &ast::Statement<'_>) -> CheckResult<Exit> {
        let span = statement.span;
        let evaluator = &mut *self.evaluator;
        evaluator.draft.budget.work(1, span)?;
        match &statement.kind {
            StatementKind::Assign(assignment) => assign(evaluator, assignment)?,
            StatementKind::Let(name, expr) => declare_let(evaluator, *name, expr)?,
            StatementKind::Record { name, value, every } => {
                declare_record(evaluator, *name, value, every.as_ref())?
            }
            StatementKind::Field(field) => declare_local_field(evaluator, field)?,
            StatementKind::Scalar(scalar) => declare_local_scalar(evaluator, scalar)?,
            StatementKind::Boundary(rule) => declare_local_boundary(evaluator, rule)?,
            StatementKind::If(arms, otherwise) => {
                return self.if_statement(arms, otherwise.as_ref(), span);
            }
            StatementKind::For(for_loop) => self.for_statement(for_loop)?,
            StatementKind::Along(along) => self.ordered_block(along, span)?,
            StatementKind::Until(condition) => return self.until_statement(condition, span),
            StatementKind::Call(name, arguments) => self.call_procedure(*name, arguments, span)?,
        }
        Ok(Exit::FallsThrough)
    }

    fn call_procedure(
        &mut self,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> CheckResult<()> {
        let callee = self
            .evaluator
            .callee(name, Called::AsStatement, arguments.len(), span)?;
        let Callee::Procedure(index) = callee else {
            unreachable!("the callee is a procedure")
        };
        let Body::Block(body) = &self.evaluator.names.functions()[index as usize].body else {
            unreachable!("it has a block")
        };
        let mut locals = Vec::with_capacity(arguments.len());
        for argument in arguments {
            locals.push(procedure_argument(self.evaluator, argument)?);
        }
        let caller = self.evaluator.enter_call(index as usize, locals, span)?;
        let exit = self.block(body);
        self.evaluator.leave_call(caller, exit, span)?;
        Ok(())
    }

    fn ordered_block(&mut self, along: &Along<'_>, span: Span) -> CheckResult<()> {
        let outer = self.draft().step.blocks;
        if outer.is_ordered {
            let first_axis = along.axes[0].name;
            return Diagnostic::error(first_axis.span, "an `along` block cannot stand in another")
                .label("the inner block")
                .help("name all the axes in one block, the outermost first: `along y, x`")
                .into();
        }
        let axes = directions(self.evaluator, along)?;
        let effects_before = self.draft().step.effect_count();
        let opening = self.emit(Statement::Along { axes }, span)?;

        // Each plane sees what the planes before it have stored.
        self.draft().step.forget_definitions();
        self.draft().step.blocks.is_ordered = true;
        let exit = self.block(&along.body);
        self.draft().step.blocks = outer;
        self.draft().step.forget_definitions();
        let looked_up = std::mem::take(&mut self.draft().checks.looked_up);
        let stored_checks = std::mem::take(&mut self.draft().checks.stored);
        exit?;

        self.emit(Statement::End, span)?;
        expect_no_lookup_in_targets(self.draft(), opening, &looked_up)?;
        self.discard_if_idle(opening, effects_before);
        for stored in &stored_checks {
            let terms = read(self.draft(), Assignable::Field(stored.field), span)?;
            let terms = self.draft().terms.term(terms).id;
            search_stored_check(self.draft(), stored, terms, span)?;
        }
        Ok(())
    }

    /// Drops the block that began with `opening` if it neither assigns nor leaves a loop.
    pub fn discard_if_idle(&mut self, opening: StatementNumber, effects_before: u64) {
        let step = &mut self.draft().step;
        if step.effect_count() == effects_before {
            step.discard_since(opening);
        }
    }
}

/// A plane of an ordered block sees the planes before it, so it must be known which those are that it reads.
fn expect_no_lookup_in_targets(
    draft: &ProgramDraft,
    opening: StatementNumber,
    looked_up: &[(FieldId, Span)],
) -> CheckResult<()> {
    let statements = draft.step.statements()[opening..].iter().flatten();
    let targets: FxHashSet<FieldId> = statements
        .filter_map(|statement| statement.operation()?.target())
        .collect();
    let Some(&(field, span)) = looked_up.iter().find(|(field, _)| targets.contains(field)) else {
        return Ok(());
    };
    let name = draft.fields.name(field);
    Diagnostic::error(
        span,
        format!("this `along` block assigns `{name}`, and so cannot read it at a computed index"),
    )
    .label("this has a computed index, or an offset above 64")
    .help(format!(
        "to read the values from before the block, name them there: `let before = {name}`"
    ))
    .into()
}

/// A field or a scalar is passed by reference, and anything else as a `let` would hold it.
fn procedure_argument(evaluator: &mut Evaluator<'_>, argument: &Expr<'_>) -> CheckResult<Local> {
    evaluator.draft.budget.work(1, argument.span)?;
    if let Some(assignable) = evaluator.as_assignable(argument)? {
        return Ok(Local::Assignable(assignable));
    }
    let value = evaluator.evaluate(argument)?;
    Ok(Local::Value(Ok(evaluator.draft.terms.hold(value))))
}

fn directions(evaluator: &mut Evaluator<'_>, along: &Along<'_>) -> CheckResult<Vec<Direction>> {
    let mut directions: Vec<Direction> = Vec::new();
    for &OrderedAxis { name, descends } in &along.axes {
        let axis = evaluator.axis_named(name)?;
        if directions.iter().any(|earlier| earlier.axis == axis) {
            let message = format!(
                "`along` names the axis `{}` twice",
                evaluator.draft.grid.name(axis)
            );
            return Diagnostic::error(name.span, message)
                .label("the second time")
                .help("to go there and back, write one block for each direction")
                .into();
        }
        directions.push(Direction { axis, descends });
    }
    Ok(directions)
}
