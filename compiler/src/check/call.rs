//! Calls, which are replaced by the body of their function or procedure.

use stencilc_grammar::MAX_NESTING;
use stencilc_grammar::ast::{Body, Expr, Name};

use super::budget::RECURSION_WORK;
use super::checker::Checker;
use super::coverage::depends_on_the_pass;
use super::failure::{Failure, Outcome};
use super::names::{Binding, Called, Callee};
use super::place::Local;
use super::value::Value;
use crate::diagnostic::{Diagnostic, Span};

impl<'a> Checker<'a> {
    pub(super) fn call_function(
        &mut self,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> Outcome<Value> {
        let index = match self.callee(name, Called::InExpression, arguments.len(), span)? {
            Callee::Builtin(builtin) => return self.call_builtin(builtin, name, arguments, span),
            Callee::Function(index) | Callee::Procedure(index) => index as usize,
        };
        let Body::Expression(body) = &self.names.functions[index].body else {
            unreachable!("the callee is a function")
        };
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            let value = self
                .evaluate(argument)
                .map_err(|failure| failure.in_argument(self.calls.depth));
            if let Err(failure) = &value {
                if self.has_given_up() {
                    return value;
                }
                self.budget.work(failure.size(), argument.span)?;
            }
            values.push(Local::Value(value));
        }
        self.expand(index, values, span, |this| this.evaluate(body))
    }

    pub(super) fn call_procedure(
        &mut self,
        name: Name<'_>,
        arguments: &[Expr<'_>],
        span: Span,
    ) -> Outcome<()> {
        let Callee::Procedure(index) =
            self.callee(name, Called::AsStatement, arguments.len(), span)?
        else {
            unreachable!("the callee is a procedure")
        };
        let Body::Block(body) = &self.names.functions[index as usize].body else {
            unreachable!("it has a block")
        };
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            self.budget.work(1, argument.span)?;
            values.push(match self.place_of(argument)? {
                Some(place) => Local::Place(place),
                None => Local::Value(Ok(self.evaluate_held(argument)?)),
            });
        }
        self.expand(index as usize, values, span, |this| {
            this.block(body).map(drop)
        })
    }

    /// What `name` calls, which is of the right kind and takes `given` arguments.
    fn callee(
        &mut self,
        name: Name<'_>,
        called: Called,
        given: usize,
        span: Span,
    ) -> Outcome<Callee> {
        match self.names.binding(name) {
            Binding::Callee(callee) => Ok(callee),
            Binding::Local(..) => match self.name(name)? {
                Value::Callee(callee) => self
                    .names
                    .wrong_call(name, callee, called, given, span)
                    .map_or(Ok(callee), Into::into),
                value => {
                    let (found, wanted) = (self.type_of(value).describe(), called.wanted());
                    Diagnostic::error(
                        name.span,
                        format!("`{name}` stands for {found}, not {wanted}"),
                    )
                    .label(format!("expected {wanted}"))
                    .help(format!(
                        "a neighbour is read with square brackets, as in `{name}[x+1]`"
                    ))
                    .into()
                }
            },
            _ => Err(Failure::REPORTED),
        }
    }

    fn expand<T>(
        &mut self,
        function: usize,
        mut arguments: Vec<Local>,
        span: Span,
        body: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        let outer = self.calls.active[function];
        self.may_nest(function, span)?;
        self.budget
            .work(if outer.is_some() { RECURSION_WORK } else { 0 }, span)?;
        let caller = std::mem::replace(&mut self.frame, self.locals.len());
        self.locals.append(&mut arguments);
        self.calls.active[function] = Some(self.blocks.on_counters);
        self.calls.recursive += usize::from(outer.is_some());
        self.calls.depth += 1;
        let result = body(self).map_err(|failure| failure.in_call(span, self.calls.depth));
        self.calls.depth -= 1;
        self.calls.recursive -= usize::from(outer.is_some());
        self.calls.active[function] = outer;
        self.locals.truncate(self.frame);
        self.frame = caller;
        result
    }

    fn may_nest(&mut self, function: usize, span: Span) -> Outcome<()> {
        let name = self.names.functions[function].name;
        let error = match self.calls.active[function] {
            // The condition that ends the recursion may be a constant once its loop is written out.
            Some(on_counters) if on_counters < self.blocks.on_counters => return depends_on_the_pass(span),
            Some(_) if self.calls.recursive.max(self.blocks.depth) >= MAX_NESTING => {
                Diagnostic::error(span, format!("`{name}` calls itself past the nesting limit of {MAX_NESTING}"))
                    .help("a call is replaced by its body, so only a constant condition can end a recursion")
            }
            _ if self.blocks.depth > MAX_NESTING => Diagnostic::error(
                span,
                format!("with the calls written out, blocks are nested more than {MAX_NESTING} deep"),
            ),
            _ => return Ok(()),
        };
        self.give_up(error.label("the limit is reached here"))
    }
}
