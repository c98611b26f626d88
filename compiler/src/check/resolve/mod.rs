//! Binds every name to its declaration, also in code that is never expanded.

mod expression;
mod scope;
mod statement;

use stencilc_grammar::ast::{
    Body, Declaration, DeclarationKind, Expr, Function, Name, StatementKind,
};

use self::scope::{Entry, Resolver, next};
use self::statement::Within;
use super::builtin::Builtin;
use super::defines::Defines;
use super::names::{Binding, Callee, Names, Role};
use crate::diagnostic::Diagnostic;
use crate::region::Axis;

pub fn resolve<'a>(
    declarations: &'a [Declaration<'a>],
    defines: &'a Defines<'a>,
) -> (Names<'a>, Vec<Diagnostic>) {
    let mut resolver = Resolver::default();
    resolver.names.bindings = vec![Binding::Broken; defines.end];
    resolver.names.used = vec![false; defines.end];
    let builtins = Builtin::ALL
        .iter()
        .map(|&(name, builtin)| (name, Binding::Callee(Callee::Builtin(builtin))));
    for (name, binding) in builtins.chain([("t", Binding::Time), ("pi", Binding::Pi)]) {
        resolver.scope.insert(
            name,
            Entry {
                binding,
                declared: None,
            },
        );
    }
    for name in declarations
        .iter()
        .flat_map(|declaration| declared_names(&declaration.kind))
    {
        resolver
            .names
            .declared
            .entry(name.text)
            .or_insert(name.span);
    }
    for declaration in declarations {
        if let DeclarationKind::Grid(axes) = &declaration.kind {
            resolver.axes.extend(axes.iter().map(|(name, _)| name.text));
        }
    }
    declarations
        .iter()
        .for_each(|declaration| resolver.declaration(declaration, defines));
    (resolver.names, resolver.errors)
}

fn declared_names<'a>(kind: &DeclarationKind<'a>) -> Vec<Name<'a>> {
    match kind {
        DeclarationKind::Grid(axes) => axes.iter().map(|(name, _)| *name).collect(),
        DeclarationKind::Const(name, _) | DeclarationKind::Points(name, _) => vec![*name],
        DeclarationKind::Function(function) => vec![function.name],
        DeclarationKind::Field(field) => vec![field.name],
        DeclarationKind::Scalar(scalar) => vec![scalar.name],
        DeclarationKind::Step(step) => (step.statements.iter())
            .filter_map(|statement| match &statement.kind {
                StatementKind::Let(name, _) | StatementKind::Record { name, .. } => Some(*name),
                StatementKind::Field(field) => Some(field.name),
                StatementKind::Scalar(scalar) => Some(scalar.name),
                _ => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}

impl<'a> Resolver<'a> {
    fn declaration(&mut self, declaration: &'a Declaration<'a>, defines: &'a Defines<'a>) {
        match &declaration.kind {
            DeclarationKind::Precision(_) => {}
            DeclarationKind::Steps(value) | DeclarationKind::Until(value) => self.expression(value),
            DeclarationKind::Grid(axes) => {
                for (&axis, (name, size)) in Axis::innermost(axes.len()).iter().zip(axes) {
                    self.expression(size);
                    self.axis(*name, axis);
                }
            }
            DeclarationKind::Const(name, value) => {
                self.definable(*name, Some(value), defines);
                self.declare_value(*name, Binding::Const, "const");
            }
            DeclarationKind::Function(function) => self.function(function),
            DeclarationKind::Field(field) => {
                self.field(field);
                let binding = Binding::Field(next(&mut self.state_count));
                self.declare(field.name, binding, Some("field"));
            }
            DeclarationKind::Scalar(scalar) => {
                self.definable(scalar.name, scalar.start.as_ref(), defines);
                let binding = Binding::Scalar(next(&mut self.state_count));
                self.declare(scalar.name, binding, Some("scalar"));
            }
            DeclarationKind::Boundary(rule) => self.boundary(rule),
            DeclarationKind::Points(name, positions) => {
                self.expression(positions);
                self.declare(
                    *name,
                    Binding::Points(self.names.point_sets.len() as u32),
                    Some("point set"),
                );
                self.names.point_sets.push(*name);
            }
            DeclarationKind::Step(step) => self.block(step, Within::Step),
        }
    }

    /// A value, and the one that replaces it from outside.
    fn definable(&mut self, name: Name<'a>, value: Option<&'a Expr<'a>>, defines: &'a Defines<'a>) {
        value
            .into_iter()
            .chain(defines.value(name.text))
            .for_each(|value| self.expression(value));
    }

    fn axis(&mut self, name: Name<'a>, axis: Axis) {
        let size = format!("n{name}");
        let taken = self.find(&size).and_then(|entry| entry.declared);
        let is_repeated = self
            .find(name.text)
            .is_some_and(|entry| matches!(entry.binding, Binding::Axis(_)));
        if taken.is_some() && !is_repeated {
            self.error(|_| {
                Diagnostic::error(name.span, format!("`{size}` is declared twice"))
                    .label(format!("this axis declares `{size}`, its size"))
                    .related(taken, "first declared here")
                    .help("rename one of them")
            });
        }
        self.declare(name, Binding::Axis(axis), None);
        self.sizes.push((
            size,
            Entry {
                binding: Binding::Size(axis),
                declared: Some(name.span),
            },
        ));
    }

    fn function(&mut self, function: &'a Function<'a>) {
        let (name, index) = (function.name, self.names.functions.len() as u32);
        self.names.functions.push(function);
        let with_parameters = |this: &mut Self, body: &dyn Fn(&mut Self)| {
            this.nested(|this| {
                function
                    .parameters
                    .iter()
                    .for_each(|&parameter| this.declare_local(parameter, Role::Parameter));
                body(this);
            });
        };
        match &function.body {
            Body::Expression(body) => {
                self.function = Some(name.text);
                with_parameters(self, &|this| this.expression(body));
                self.function = None;
                self.declare(
                    name,
                    Binding::Callee(Callee::Function(index)),
                    Some("function"),
                );
            }
            Body::Block(body) => {
                self.declare(
                    name,
                    Binding::Callee(Callee::Procedure(index)),
                    Some("procedure"),
                );
                with_parameters(self, &|this| this.block(body, Within::Block));
                // Calling itself is no use.
                self.names.used[name.span.start] = false;
            }
        }
    }

    fn declare_value(&mut self, name: Name<'a>, binding: fn(u32) -> Binding, kind: &'static str) {
        self.declare(name, binding(self.names.value_count as u32), Some(kind));
        self.names.value_count += 1;
    }
}
