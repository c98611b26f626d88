//! The names in statements, and where each kind of statement may stand.

use stencilc_grammar::ast::{
    Block, Boundary, Expr, Field, Indices, Name, Statement, StatementKind,
};

use super::expression::{
    resolve_brackets, resolve_call, resolve_expression, resolve_optional, resolve_range,
    resolve_value,
};
use super::resolver::Resolver;
use crate::check::errors::limits::with_stack;
use crate::check::names::binding::{Binding, Called, Role};
use crate::check::names::table::Droppable;
use crate::diagnostic::{Diagnostic, Span};

/// What surrounds a statement, within its step or procedure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Within {
    /// Only the braces of the step.
    Step,
    /// Some block, but no `for`.
    Block,
    /// The innermost `for`, by the offset of its variable.
    Loop(usize),
}

impl Within {
    /// What surrounds the statements of an `if` or an `along` that stands here.
    fn inner_block(self) -> Within {
        match self {
            Within::Step => Within::Block,
            Within::Block | Within::Loop(_) => self,
        }
    }
}

pub fn resolve_block<'a>(resolver: &mut Resolver<'a>, block: &'a Block<'a>, within: Within) {
    with_stack(|| {
        resolver.nested(|resolver| {
            for statement in &block.statements {
                resolve_statement(resolver, statement, within);
            }
        })
    });
}

fn resolve_statement<'a>(
    resolver: &mut Resolver<'a>,
    statement: &'a Statement<'a>,
    within: Within,
) {
    match &statement.kind {
        StatementKind::Assign(assignment) => {
            resolver.bind_target(assignment.target);
            for brackets in &assignment.brackets {
                resolve_brackets(resolver, brackets);
            }
            resolve_expression(resolver, &assignment.value);
        }
        StatementKind::Let(name, value) => {
            resolve_expression(resolver, value);
            // The `until` below the step may read those at its top level.
            if within == Within::Step {
                resolver.declare_value(*name, Binding::Let, "`let`");
            } else {
                resolver.declare_local(*name, Role::Let);
            }
        }
        StatementKind::Record { name, value, every } => {
            resolve_expression(resolver, value);
            resolve_optional(resolver, every.as_ref());
            if within == Within::Step {
                resolver.declare_record(*name);
            } else {
                resolver.error(|_| misplaced_record(statement.span));
            }
        }
        StatementKind::Field(field) => {
            resolve_field(resolver, field);
            declare_in_block(resolver, field.name, Role::Field, within);
        }
        StatementKind::Scalar(scalar) => {
            resolve_optional(resolver, scalar.start.as_ref());
            declare_in_block(resolver, scalar.name, Role::Scalar, within);
        }
        StatementKind::Boundary(rule) => resolve_local_boundary(resolver, rule),
        StatementKind::If(arms, otherwise) => {
            resolve_if(resolver, arms, otherwise.as_ref(), within.inner_block())
        }
        StatementKind::For(for_loop) => {
            resolve_range(resolver, &for_loop.range);
            resolver.nested(|resolver| {
                resolver.declare_local(for_loop.variable, Role::Counter);
                let within = Within::Loop(for_loop.variable.span.start);
                resolve_block(resolver, &for_loop.body, within);
            });
        }
        StatementKind::Along(along) => {
            for axis in &along.axes {
                resolve_value(resolver, axis.name);
            }
            resolve_block(resolver, &along.body, within.inner_block());
        }
        StatementKind::Until(condition) => {
            resolve_expression(resolver, condition);
            if let Within::Loop(variable) = within {
                resolver.names.loops_with_until.insert(variable);
            } else {
                resolver.error(|_| misplaced_until(statement.span));
            }
        }
        StatementKind::Call(name, arguments) => resolve_call(
            resolver,
            *name,
            arguments,
            Called::AsStatement,
            statement.span,
        ),
    }
}

fn resolve_if<'a>(
    resolver: &mut Resolver<'a>,
    arms: &'a [(Expr<'a>, Block<'a>)],
    otherwise: Option<&'a Block<'a>>,
    within: Within,
) {
    let outer = resolver.enclosing.part;
    for (condition, block) in arms {
        resolve_expression(resolver, condition);
        resolver.enclosing.part = Some(Droppable::block(block));
        resolve_block(resolver, block, within);
        resolver.enclosing.part = Some(Droppable::condition_after(block));
    }
    if let Some(block) = otherwise {
        resolver.enclosing.part = Some(Droppable::block(block));
        resolve_block(resolver, block, within);
    }
    resolver.enclosing.part = outer;
}

/// The names that the declaration uses. It does not declare the field.
pub fn resolve_field<'a>(resolver: &mut Resolver<'a>, field: &'a Field<'a>) {
    for (axis, indices) in &field.axes {
        resolve_value(resolver, *axis);
        match indices {
            Some(Indices::Count(count)) => resolve_expression(resolver, count),
            Some(Indices::Range(range)) => resolve_range(resolver, range),
            None => {}
        }
    }
    resolve_optional(resolver, field.start.as_ref());
}

/// At the top level of the step a name hides no other.
fn declare_in_block<'a>(resolver: &mut Resolver<'a>, name: Name<'a>, role: Role, within: Within) {
    if within == Within::Step {
        resolver.forbid_hiding(name);
    }
    resolver.declare_local(name, role);
}

pub fn resolve_boundary<'a>(resolver: &mut Resolver<'a>, rule: &'a Boundary<'a>) {
    // A rule for a field is no use of it.
    for &(field, _) in &rule.fields {
        resolver.bind_without_use(field);
    }
    for &axis in &rule.axes {
        resolver.bind_without_use(axis);
    }
    for (_, index) in &rule.fields {
        resolve_optional(resolver, index.as_ref());
    }
    resolve_optional(resolver, rule.low.argument.as_ref());
    if let Some(high) = &rule.high {
        resolve_optional(resolver, high.argument.as_ref());
    }
}

fn resolve_local_boundary<'a>(resolver: &mut Resolver<'a>, rule: &'a Boundary<'a>) {
    resolve_boundary(resolver, rule);
    // An axis may be a parameter, which this uses.
    for &axis in &rule.axes {
        resolve_value(resolver, axis);
    }
    for &(name, _) in &rule.fields {
        match resolver.names.binding(name) {
            Binding::Broken => {}
            binding @ Binding::Local(_, Role::Field) if resolver.is_in_innermost_scope(binding) => {
            }
            binding => resolver.refuse(name, |_| {
                Diagnostic::error(name.span, format!("`{name}` is not a field of this block"))
                    .label(format!("this is {} from elsewhere", binding.describe()))
                    .help("a `boundary` stands beside the declaration of its field")
            }),
        }
    }
}

fn misplaced_record(statement: Span) -> Diagnostic {
    let keyword = statement.first_bytes("record".len());
    Diagnostic::error(
        keyword,
        "a `record` may stand only at the top level of the step",
    )
    .label("inside a block")
    .help("assign the value to a `scalar` here and record that; `every n` takes fewer rows")
}

fn misplaced_until(statement: Span) -> Diagnostic {
    let keyword = statement.first_bytes("until".len());
    Diagnostic::error(keyword, "this `until` has no `for` to leave")
        .label("in no loop of its own step or procedure")
        .help("the `until` that ends the run comes after the `}` of the step")
}
