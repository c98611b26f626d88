//! The names in statements, and the places where each kind of statement may stand.

use stencilc_grammar::ast::{Assignment, Block, Boundary, Field, Name, Statement, StatementKind};

use super::scope::{Entry, Resolver, next};
use crate::check::limits::{MAX_ERRORS, with_stack};
use crate::check::names::{Binding, Called, Role};
use crate::check::spelling::did_you_mean;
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

impl<'a> Resolver<'a> {
    pub fn block(&mut self, block: &'a Block<'a>, within: Within) {
        with_stack(|| {
            self.nested(|this| {
                block
                    .statements
                    .iter()
                    .for_each(|each| this.statement(each, within))
            })
        });
    }

    fn statement(&mut self, statement: &'a Statement<'a>, within: Within) {
        let keyword =
            |text: &str| Span::new(statement.span.start, statement.span.start + text.len());
        match &statement.kind {
            StatementKind::Assign(assignment) => self.assignment(assignment),
            StatementKind::Let(name, value) => {
                self.expression(value);
                // The `until` below the step may read these.
                if within == Within::Step {
                    self.declare_value(*name, Binding::Let, "`let`");
                } else {
                    self.declare_local(*name, Role::Let);
                }
            }
            StatementKind::Record { name, value, every } => {
                std::iter::once(value)
                    .chain(every)
                    .for_each(|part| self.expression(part));
                if within == Within::Step {
                    let binding = Binding::Record(next(&mut self.record_count));
                    return self.declare(*name, binding, None);
                }
                self.error(|_| {
                    Diagnostic::error(keyword("record"), "a `record` may stand only at the top level of the step")
                        .label("inside a block")
                        .help("assign the value to a `scalar` here and record that; `every n` takes fewer rows")
                });
            }
            StatementKind::Field(field) => {
                self.field(field);
                self.declare_in_block(field.name, Role::Field, within);
            }
            StatementKind::Scalar(scalar) => {
                scalar.start.iter().for_each(|start| self.expression(start));
                self.declare_in_block(scalar.name, Role::Scalar, within);
            }
            StatementKind::Boundary(rule) => self.local_boundary(rule),
            StatementKind::If(arms, otherwise) => {
                let within = if within == Within::Step {
                    Within::Block
                } else {
                    within
                };
                let outer = self.branch;
                let last = otherwise.iter().map(|block| (None, block));
                for (condition, block) in arms
                    .iter()
                    .map(|(condition, block)| (Some(condition), block))
                    .chain(last)
                {
                    // A later condition is dropped along with the `else` that it stands in.
                    condition
                        .iter()
                        .for_each(|condition| self.expression(condition));
                    self.branch = Some(block.span.start);
                    self.block(block, within);
                    self.branch = Some(block.span.end - 1);
                }
                self.branch = outer;
            }
            StatementKind::For(each) => {
                self.range(&each.range);
                self.nested(|this| {
                    this.declare_local(each.variable, Role::Variable);
                    this.block(&each.body, Within::Loop(each.variable.span.start));
                });
            }
            StatementKind::Along(along) => {
                along.axes.iter().for_each(|&(_, axis)| self.value(axis));
                self.block(
                    &along.body,
                    if within == Within::Step {
                        Within::Block
                    } else {
                        within
                    },
                );
            }
            StatementKind::Until(condition) => {
                self.expression(condition);
                if let Within::Loop(variable) = within {
                    self.names.may_be_left.insert(variable);
                } else {
                    self.error(|_| {
                        Diagnostic::error(keyword("until"), "this `until` has no `for` to leave")
                            .label("in no loop of its own step or procedure")
                            .help("the `until` that ends the run comes after the `}` of the step")
                    });
                }
            }
            StatementKind::Call(name, arguments) => {
                self.call(*name, arguments, Called::AsStatement, statement.span)
            }
        }
    }

    pub fn field(&mut self, field: &'a Field<'a>) {
        for (axis, size) in &field.axes {
            self.value(*axis);
            size.iter().for_each(|size| self.expression(size));
        }
        field.start.iter().for_each(|start| self.expression(start));
    }

    fn assignment(&mut self, assignment: &'a Assignment<'a>) {
        let (name, known) = (assignment.target, self.errors_here().len());
        self.bind(name);
        if self
            .errors_here()
            .get(known)
            .is_some_and(|error| error.related.is_empty())
        {
            let is_place = |entry: &Entry| {
                matches!(
                    entry.binding,
                    Binding::Field(_)
                        | Binding::Scalar(_)
                        | Binding::Local(_, Role::Field | Role::Scalar | Role::Parameter)
                )
            };
            let places = self
                .scope
                .iter()
                .filter(|(_, entry)| is_place(entry))
                .map(|(name, _)| *name);
            let close = (self.error_count <= MAX_ERRORS)
                .then(|| did_you_mean(name.text, places))
                .flatten();
            let advice = || {
                format!(
                    "declare `field {name}` or `scalar {name}` first, or write `let {name} = ...`"
                )
            };
            self.errors_here()[known].help = Some(close.unwrap_or_else(advice));
        }
        assignment
            .brackets
            .iter()
            .for_each(|brackets| self.brackets(brackets));
        self.expression(&assignment.value);
    }

    /// At the top level of the step a name hides no other.
    fn declare_in_block(&mut self, name: Name<'a>, role: Role, within: Within) {
        if within == Within::Step
            && self
                .find(name.text)
                .is_some_and(|first| !self.is_own(first.binding))
        {
            self.taken(name);
        }
        self.declare_local(name, role);
    }

    pub fn boundary(&mut self, rule: &'a Boundary<'a>) {
        // A rule for a field is no use of it.
        for &name in rule.fields.iter().map(|(name, _)| name).chain(&rule.axes) {
            self.look_up(name);
        }
        let indices = rule.fields.iter().flat_map(|(_, index)| index);
        let values = std::iter::once(&rule.low)
            .chain(&rule.high)
            .flat_map(|mode| &mode.argument);
        indices.chain(values).for_each(|expr| self.expression(expr));
    }

    fn local_boundary(&mut self, rule: &'a Boundary<'a>) {
        self.boundary(rule);
        // An axis may be a parameter.
        rule.axes.iter().for_each(|&axis| self.value(axis));
        for &(name, _) in &rule.fields {
            let binding = self.names.binding(name);
            if binding != Binding::Broken
                && !(self.is_own(binding) && matches!(binding, Binding::Local(_, Role::Field)))
            {
                self.refuse(name, |_| {
                    Diagnostic::error(name.span, format!("`{name}` is not a field of this block"))
                        .label(format!("this is {} from elsewhere", binding.describe()))
                        .help("a `boundary` stands beside the declaration of its field")
                });
            }
        }
    }
}
