//! The names in expressions.

use stencilc_grammar::ast::{Brackets, Expr, ExprKind, Loop, Name, Range, Subscript};

use super::scope::Resolver;
use crate::check::builtin::Builtin;
use crate::check::limits::with_stack;
use crate::check::names::{Binding, Called, Callee, Role};
use crate::diagnostic::Span;

impl<'a> Resolver<'a> {
    pub fn expression(&mut self, expr: &'a Expr<'a>) {
        with_stack(|| match &expr.kind {
            ExprKind::Number(_) => {}
            ExprKind::Name(name) => self.value(*name),
            ExprKind::Unary(_, operand) => self.expression(operand),
            ExprKind::Chain(first, rest) => {
                self.expression(first);
                rest.iter()
                    .for_each(|(_, operand)| self.expression(operand));
            }
            ExprKind::If(arms, otherwise) => {
                arms.iter()
                    .flat_map(|(condition, value)| [condition, value])
                    .for_each(|part| self.expression(part));
                self.expression(otherwise);
            }
            ExprKind::Let(parts, body) => self.nested(|this| {
                for (name, part) in parts {
                    this.expression(part);
                    this.declare_local(*name, Role::Let);
                }
                this.expression(body);
            }),
            ExprKind::Call(name, arguments) => {
                self.call(*name, arguments, Called::InExpression, expr.span)
            }
            ExprKind::Series(name, each) => {
                match self.bind(*name) {
                    Binding::Callee(Callee::Builtin(
                        Builtin::Sum | Builtin::Min | Builtin::Max,
                    ))
                    | Binding::Broken => {}
                    binding => self.refuse(*name, |names| {
                        let error = names.wrong_kind(*name, binding, "a series");
                        error.help("only the built-in `sum`, `min` and `max` take a `for`")
                    }),
                }
                self.each(each);
            }
            ExprKind::List(items) => items.iter().for_each(|item| self.expression(item)),
            ExprKind::Comprehension(each) => self.each(each),
            ExprKind::Index(base, all) => {
                self.expression(base);
                all.iter().for_each(|brackets| self.brackets(brackets));
            }
        })
    }

    fn each(&mut self, each: &'a Loop<'a>) {
        self.range(&each.range);
        self.nested(|this| {
            this.declare_local(each.variable, Role::Variable);
            this.expression(&each.body);
        });
    }

    pub fn range(&mut self, range: &'a Range<'a>) {
        self.expression(&range.start);
        self.expression(&range.end);
    }

    pub fn brackets(&mut self, brackets: &'a Brackets<'a>) {
        let outer = std::mem::replace(&mut self.in_subscript, true);
        for subscript in &brackets.subscripts {
            match subscript {
                Subscript::Plain(expr) => self.expression(expr),
                Subscript::Fixed(axis, coordinate) => {
                    self.value(*axis);
                    self.expression(coordinate);
                }
                Subscript::Range(axis, range) => {
                    self.value(*axis);
                    self.range(range);
                }
                Subscript::Points(set) => {
                    self.in_subscript = false;
                    self.value(*set);
                }
            }
        }
        self.in_subscript = outer;
    }

    pub fn value(&mut self, name: Name<'a>) {
        if let binding @ Binding::Callee(_) = self.bind(name) {
            self.refuse(name, |names| {
                names
                    .wrong_kind(name, binding, "a value")
                    .help(format!("call it: `{name}(...)`"))
            });
        }
    }

    pub fn call(&mut self, name: Name<'a>, arguments: &'a [Expr<'a>], called: Called, span: Span) {
        let binding = self.bind(name);
        match binding {
            // What a parameter stands for is known only at each call.
            Binding::Broken | Binding::Local(_, Role::Parameter) => {}
            Binding::Callee(callee) => {
                if let Some(error) =
                    self.names
                        .wrong_call(name, callee, called, arguments.len(), span)
                {
                    self.refuse(name, |_| error);
                }
            }
            _ => {
                let help = match binding {
                    _ if Builtin::ALL
                        .iter()
                        .any(|(builtin, _)| *builtin == name.text) =>
                    {
                        format!("this name hides the built-in `{name}`: rename it")
                    }
                    Binding::Field(_)
                    | Binding::Let(_)
                    | Binding::Local(_, Role::Field | Role::Let) => {
                        format!("a neighbour is read with square brackets, as in `{name}[x+1]`")
                    }
                    _ => "a product needs `*`, and an index square brackets".into(),
                };
                self.refuse(name, |names| {
                    names.wrong_kind(name, binding, called.wanted()).help(help)
                });
            }
        }
        let takes_functions = !matches!(binding, Binding::Callee(Callee::Builtin(_)));
        for argument in arguments {
            match argument.kind {
                ExprKind::Name(name) if takes_functions => drop(self.bind(name)),
                _ => self.expression(argument),
            }
        }
    }
}
