//! The names in expressions.

use stencilc_grammar::ast::{Brackets, Expr, ExprKind, Loop, Name, Range, Subscript};

use super::resolver::Resolver;
use crate::check::errors::limits::with_stack;
use crate::check::names::binding::{Binding, Called, Callee, Role};
use crate::check::names::builtin::Builtin;
use crate::diagnostic::Span;

pub fn resolve_expression<'a>(resolver: &mut Resolver<'a>, expr: &'a Expr<'a>) {
    with_stack(|| match &expr.kind {
        ExprKind::Number(_) | ExprKind::Imaginary(_) => {}
        ExprKind::Name(name) => resolve_value(resolver, *name),
        ExprKind::Unary(_, operand) => resolve_expression(resolver, operand),
        ExprKind::Chain(first, rest) => {
            resolve_expression(resolver, first);
            for (_, operand) in rest {
                resolve_expression(resolver, operand);
            }
        }
        ExprKind::If(arms, otherwise) => {
            for (condition, value) in arms {
                resolve_expression(resolver, condition);
                resolve_expression(resolver, value);
            }
            resolve_expression(resolver, otherwise);
        }
        ExprKind::Let(parts, body) => resolver.nested(|resolver| {
            for (name, part) in parts {
                resolve_expression(resolver, part);
                resolver.declare_local(*name, Role::Let);
            }
            resolve_expression(resolver, body);
        }),
        ExprKind::Call(name, arguments) => {
            resolve_call(resolver, *name, arguments, Called::InExpression, expr.span)
        }
        ExprKind::Series(name, terms) => {
            resolve_series_name(resolver, *name);
            resolve_loop(resolver, terms);
        }
        ExprKind::Reduction(name, operand, axes) => {
            resolve_reduction_name(resolver, *name);
            resolve_expression(resolver, operand);
            for &axis in axes {
                resolve_value(resolver, axis);
            }
        }
        ExprKind::List(items) => {
            for item in items {
                resolve_expression(resolver, item);
            }
        }
        ExprKind::Comprehension(items) => resolve_loop(resolver, items),
        ExprKind::Index(base, all_brackets) => {
            resolve_expression(resolver, base);
            for brackets in all_brackets {
                resolve_brackets(resolver, brackets);
            }
        }
    })
}

pub fn resolve_optional<'a>(resolver: &mut Resolver<'a>, expr: Option<&'a Expr<'a>>) {
    if let Some(expr) = expr {
        resolve_expression(resolver, expr);
    }
}

fn resolve_series_name<'a>(resolver: &mut Resolver<'a>, name: Name<'a>) {
    match resolver.bind(name) {
        Binding::Callee(Callee::Builtin(Builtin::Sum | Builtin::Min | Builtin::Max)) => {}
        Binding::Broken => {}
        binding => resolver.refuse(name, |names| {
            let error = names.wrong_kind(name, binding, "a series");
            error.help("only the built-in `sum`, `min` and `max` take a `for`")
        }),
    }
}

fn resolve_reduction_name<'a>(resolver: &mut Resolver<'a>, name: Name<'a>) {
    match resolver.bind(name) {
        Binding::Callee(Callee::Builtin(
            Builtin::Sum | Builtin::Mean | Builtin::Min | Builtin::Max,
        )) => {}
        // What a parameter stands for is known only at each call.
        Binding::Broken | Binding::Local(_, Role::Parameter) => {}
        binding => resolver.refuse(name, |names| {
            let error = names.wrong_kind(name, binding, "a reduction");
            error.help("only the built-in `sum`, `mean`, `min` and `max` take `along`")
        }),
    }
}

fn resolve_loop<'a>(resolver: &mut Resolver<'a>, each: &'a Loop<'a>) {
    resolve_range(resolver, &each.range);
    resolver.nested(|resolver| {
        resolver.declare_local(each.variable, Role::Counter);
        resolve_expression(resolver, &each.body);
    });
}

pub fn resolve_range<'a>(resolver: &mut Resolver<'a>, range: &'a Range<'a>) {
    resolve_expression(resolver, &range.start);
    resolve_expression(resolver, &range.end);
}

pub fn resolve_brackets<'a>(resolver: &mut Resolver<'a>, brackets: &'a Brackets<'a>) {
    let outer = std::mem::replace(&mut resolver.enclosing.is_subscript, true);
    for subscript in &brackets.subscripts {
        match subscript {
            Subscript::Plain(expr) => resolve_expression(resolver, expr),
            Subscript::Fixed(axis, coordinate) => {
                resolve_value(resolver, *axis);
                resolve_expression(resolver, coordinate);
            }
            Subscript::Range(axis, range) => {
                resolve_value(resolver, *axis);
                resolve_range(resolver, range);
            }
            Subscript::Points(set) => {
                // The names of the axes would be no help here.
                resolver.enclosing.is_subscript = false;
                resolve_value(resolver, *set);
            }
        }
    }
    resolver.enclosing.is_subscript = outer;
}

/// A name that may stand for anything but a function or a procedure.
pub fn resolve_value<'a>(resolver: &mut Resolver<'a>, name: Name<'a>) {
    if let binding @ Binding::Callee(_) = resolver.bind(name) {
        resolver.refuse(name, |names| {
            let error = names.wrong_kind(name, binding, "a value");
            error.help(format!("call it: `{name}(...)`"))
        });
    }
}

pub fn resolve_call<'a>(
    resolver: &mut Resolver<'a>,
    name: Name<'a>,
    arguments: &'a [Expr<'a>],
    called: Called,
    span: Span,
) {
    let binding = resolver.bind(name);
    match binding {
        // What a parameter stands for is known only at each call.
        Binding::Broken | Binding::Local(_, Role::Parameter) => {}
        Binding::Callee(callee) => {
            let names = &resolver.names;
            if let Some(error) = names.wrong_call(name, callee, called, arguments.len(), span) {
                resolver.refuse(name, |_| error);
            }
        }
        _ => resolver.refuse(name, |names| {
            let error = names.wrong_kind(name, binding, called.wanted());
            error.help(help_for_called_value(name, binding))
        }),
    }
    let takes_functions = !matches!(binding, Binding::Callee(Callee::Builtin(_)));
    for argument in arguments {
        match argument.kind {
            ExprKind::Name(name) if takes_functions => {
                resolver.bind(name);
            }
            _ => resolve_expression(resolver, argument),
        }
    }
}

fn help_for_called_value(name: Name<'_>, binding: Binding) -> String {
    if Builtin::ALL
        .iter()
        .any(|&(builtin, _)| builtin == name.text)
    {
        return format!("this name hides the built-in `{name}`: rename it");
    }
    match binding {
        Binding::Field(_) | Binding::Let(_) | Binding::Local(_, Role::Field | Role::Let) => {
            format!("a neighbour is read with square brackets, as in `{name}[x+1]`")
        }
        _ => "a product needs `*`, and an index square brackets".into(),
    }
}
