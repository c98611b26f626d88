//! Calls, which are replaced by the body of their function or procedure.

use stencilc_grammar::MAX_NESTING;
use stencilc_grammar::ast::{Body, Expr, Name};

use super::call_stack::{CallerState, Local};
use super::evaluator::Evaluator;
use crate::check::errors::budget::RECURSION_WORK;
use crate::check::errors::{CheckFailure, CheckResult, depends_on_the_iteration};
use crate::check::names::{Binding, Called, Callee};
use crate::check::values::Value;
use crate::diagnostic::{Diagnostic, Span};

impl Evaluator<'_> {
    pub(super) fn call_function(
        &mut self,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> CheckResult<Value> {
        let function = match self.callee(name, Called::InExpression, arguments.len(), span)? {
            Callee::Builtin(builtin) => return self.call_builtin(builtin, name, arguments, span),
            Callee::Function(index) | Callee::Procedure(index) => index as usize,
        };
        let Body::Expression(body) = &self.names.functions()[function].body else {
            unreachable!("the callee is a function")
        };
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            values.push(self.function_argument(argument)?);
        }
        let caller = self.enter_call(function, values, span)?;
        let result = self.evaluate(body);
        self.leave_call(caller, result, span)
    }

    /// An error is kept in the argument, because a constant condition in the body may drop its every use.
    fn function_argument(&mut self, argument: &Expr<'_>) -> CheckResult<Local> {
        let failure = match self.evaluate(argument) {
            Ok(value) => return Ok(Local::Value(Ok(value))),
            Err(failure) => failure.in_argument(self.stack.depth()),
        };
        if self.draft.has_given_up() {
            return Err(failure);
        }
        self.draft.budget.work(failure.size(), argument.span)?;
        Ok(Local::Value(Err(failure)))
    }

    /// What `name` calls, which is of the right kind and takes `given` arguments.
    #[inline(never)]
    pub fn callee(
        &mut self,
        name: Name<'_>,
        called: Called,
        given: usize,
        span: Span,
    ) -> CheckResult<Callee> {
        // The resolver has checked every call but those of a parameter.
        let value = match self.names.binding(name) {
            Binding::Callee(callee) => return Ok(callee),
            Binding::Local(..) => self.evaluate_name(name)?,
            _ => return Err(CheckFailure::REPORTED),
        };
        let Value::Callee(callee) = value else {
            let found = self.draft.terms.type_of(value).describe();
            let wanted = called.wanted();
            return Diagnostic::error(
                name.span,
                format!("`{name}` stands for {found}, not {wanted}"),
            )
            .label(format!("expected {wanted}"))
            .help(format!(
                "a neighbour is read with square brackets, as in `{name}[x+1]`"
            ))
            .into();
        };
        match self.names.wrong_call(name, callee, called, given, span) {
            Some(error) => error.into(),
            None => Ok(callee),
        }
    }

    /// Opens a frame for the body of a function or a procedure.
    #[inline(never)]
    pub fn enter_call(
        &mut self,
        function: usize,
        arguments: Vec<Local>,
        span: Span,
    ) -> CheckResult<CallerState> {
        self.expect_room_for_call(function, span)?;
        let is_recursive = self.stack.counter_branches_at_call(function).is_some();
        let work = if is_recursive { RECURSION_WORK } else { 0 };
        self.draft.budget.work(work, span)?;
        let counter_branches = self.draft.step.blocks.counter_branches;
        Ok(self.stack.enter(function, arguments, counter_branches))
    }

    /// Closes the frame, and adds the call to any failure of its body.
    pub fn leave_call<T>(
        &mut self,
        caller: CallerState,
        result: CheckResult<T>,
        span: Span,
    ) -> CheckResult<T> {
        let depth = self.stack.depth();
        self.stack.leave(caller);
        result.map_err(|failure| failure.in_call(span, depth))
    }

    fn expect_room_for_call(&mut self, function: usize, span: Span) -> CheckResult<()> {
        let blocks = self.draft.step.blocks;
        let error = match self.stack.counter_branches_at_call(function) {
            // The condition that ends the recursion may be a constant once its loop is written out.
            Some(earlier) if earlier < blocks.counter_branches => {
                return depends_on_the_iteration(span);
            }
            Some(_) if self.stack.recursive_depth().max(blocks.depth) >= MAX_NESTING => {
                let name = self.names.functions()[function].name;
                let message =
                    format!("`{name}` calls itself past the nesting limit of {MAX_NESTING}");
                let help = "a call is replaced by its body, so only a constant condition can end a recursion";
                Diagnostic::error(span, message).help(help)
            }
            _ if blocks.depth > MAX_NESTING => {
                let message = format!(
                    "with the calls written out, blocks are nested more than {MAX_NESTING} deep"
                );
                Diagnostic::error(span, message)
            }
            _ => return Ok(()),
        };
        self.draft
            .log
            .give_up(error.label("the limit is reached here"))
    }
}
