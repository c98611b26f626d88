//! Walks the syntax tree in the order of the text, and fills in the [`Names`].

mod expression;
mod resolver;
mod scope;
mod statement;

use std::collections::HashMap;

use cranelift_entity::EntityRef;
use stencilc_grammar::ast::{
    Body, Declaration, DeclarationKind, Function, Name, Statement, StatementKind,
};

use self::expression::{resolve_expression, resolve_optional};
use self::resolver::Resolver;
use self::statement::{Within, resolve_block, resolve_boundary, resolve_field};
use super::binding::{Binding, Callee, Role};
use super::table::Names;
use crate::check::defines::Defines;
use crate::diagnostic::Diagnostic;
use crate::program::PointSetId;
use crate::region::Axis;

/// Also gives the errors outside `if` statements. Those inside are kept in the names.
pub fn resolve<'a>(
    declarations: &'a [Declaration<'a>],
    defines: &'a Defines<'a>,
) -> (Names<'a>, Vec<Diagnostic>) {
    // Errors point to declarations further down, so those are listed first.
    let mut globals = HashMap::new();
    let mut axis_names = Vec::new();
    for declaration in declarations {
        for name in global_names(&declaration.kind) {
            globals.entry(name.text).or_insert(name.span);
        }
        if let DeclarationKind::Grid(axes) = &declaration.kind {
            axis_names.extend(axes.iter().map(|(name, _)| name.text));
        }
    }

    let mut resolver = Resolver::new(defines.end(), globals, axis_names);
    for declaration in declarations {
        resolve_declaration(&mut resolver, declaration, defines);
    }
    resolver.finish()
}

/// Those at the top level of the step count too.
fn global_names<'a>(kind: &DeclarationKind<'a>) -> Vec<Name<'a>> {
    match kind {
        DeclarationKind::Grid(axes) => axes.iter().map(|(name, _)| *name).collect(),
        DeclarationKind::Const(name, _) | DeclarationKind::Axis(name, _) => vec![*name],
        DeclarationKind::Points(points) => vec![points.name],
        DeclarationKind::Function(function) => vec![function.name],
        DeclarationKind::Field(field) => vec![field.name],
        DeclarationKind::Scalar(scalar) => vec![scalar.name],
        DeclarationKind::Step(step) => step.statements.iter().filter_map(declared_name).collect(),
        _ => Vec::new(),
    }
}

fn declared_name<'a>(statement: &Statement<'a>) -> Option<Name<'a>> {
    match &statement.kind {
        StatementKind::Let(name, _) | StatementKind::Record { name, .. } => Some(*name),
        StatementKind::Field(field) => Some(field.name),
        StatementKind::Scalar(scalar) => Some(scalar.name),
        _ => None,
    }
}

fn resolve_declaration<'a>(
    resolver: &mut Resolver<'a>,
    declaration: &'a Declaration<'a>,
    defines: &'a Defines<'a>,
) {
    match &declaration.kind {
        DeclarationKind::Precision(_) => {}
        DeclarationKind::Steps(value) | DeclarationKind::Until(value) => {
            resolve_expression(resolver, value)
        }
        DeclarationKind::Grid(axes) => {
            for (&axis, (name, size)) in Axis::innermost(axes.len()).iter().zip(axes) {
                resolve_expression(resolver, size);
                resolver.declare_axis(*name, Binding::Axis(axis), Binding::Size(axis), None);
            }
        }
        DeclarationKind::Axis(name, size) => {
            resolve_expression(resolver, size);
            resolve_optional(resolver, defines.size_of(*name));
            let number = resolver.names.data_axes.len() as u32;
            let axis = Binding::DataAxis(number);
            resolver.declare_axis(*name, axis, Binding::DataSize(number), Some("data axis"));
            resolver.names.data_axes.push(*name);
        }
        DeclarationKind::Const(name, value) => {
            resolve_expression(resolver, value);
            resolve_optional(resolver, defines.value(name.text));
            resolver.declare_value(*name, Binding::Const, "const");
        }
        DeclarationKind::Function(function) => resolve_function(resolver, function),
        DeclarationKind::Field(field) => {
            resolve_field(resolver, field);
            resolver.declare_state(field.name, Binding::Field, "field");
        }
        DeclarationKind::Scalar(scalar) => {
            resolve_optional(resolver, scalar.start.as_ref());
            resolve_optional(resolver, defines.value(scalar.name.text));
            resolver.declare_state(scalar.name, Binding::Scalar, "scalar");
        }
        DeclarationKind::Boundary(rule) => resolve_boundary(resolver, rule),
        DeclarationKind::Points(points) => {
            resolve_expression(resolver, &points.positions);
            let binding = Binding::Points(PointSetId::new(resolver.names.point_sets.len()));
            resolver.declare(points.name, binding, Some("point set"));
            resolver.names.point_sets.push(points.name);
        }
        DeclarationKind::Step(step) => resolve_block(resolver, step, Within::Step),
    }
}

/// A procedure is declared before its body, so that it can call itself. A function is declared after it.
fn resolve_function<'a>(resolver: &mut Resolver<'a>, function: &'a Function<'a>) {
    let name = function.name;
    let index = resolver.names.functions.len() as u32;
    resolver.names.functions.push(function);
    match function.body {
        Body::Expression(_) => {
            resolver.enclosing.function = Some(name.text);
            resolve_body(resolver, function);
            resolver.enclosing.function = None;
            resolver.declare(
                name,
                Binding::Callee(Callee::Function(index)),
                Some("function"),
            );
        }
        Body::Block(_) => {
            resolver.declare(
                name,
                Binding::Callee(Callee::Procedure(index)),
                Some("procedure"),
            );
            resolve_body(resolver, function);
            // Calling itself does not count as a use.
            resolver.names.is_used[name.span.start] = false;
        }
    }
}

fn resolve_body<'a>(resolver: &mut Resolver<'a>, function: &'a Function<'a>) {
    resolver.nested(|resolver| {
        for &parameter in &function.parameters {
            resolver.declare_local(parameter, Role::Parameter);
        }
        match &function.body {
            Body::Expression(body) => resolve_expression(resolver, body),
            Body::Block(body) => resolve_block(resolver, body, Within::Block),
        }
    });
}
