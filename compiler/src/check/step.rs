//! The statements of a block, and what they add to the program.

use stencilc_grammar::ast::{self, Expr, Name, StatementKind};

use super::block::Flow;
use super::budget::{NODE_WORK, STATEMENT_WORK};
use super::checker::Checker;
use super::failure::{Failure, Outcome};
use super::limits::MAX_F32_AXIS_SIZE;
use super::names::Binding;
use super::place::{Local, Place};
use super::reach::Window;
use super::value::{Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Operation, Precision, Statement};
use crate::region::Axis;

impl Checker<'_> {
    pub(super) fn statement(&mut self, statement: &ast::Statement<'_>) -> Outcome<Flow> {
        let span = statement.span;
        self.budget.work(1, span)?;
        match &statement.kind {
            StatementKind::Assign(assignment) => self.assign(assignment)?,
            StatementKind::Let(name, expr) => self.name_value(*name, expr)?,
            StatementKind::Record { name, value, every } => {
                self.record(*name, value, every.as_ref())?
            }
            StatementKind::Field(field) => {
                self.declare_local(|this| this.local_field(field).map(Local::Place))?
            }
            StatementKind::Scalar(scalar) => {
                self.declare_local(|this| this.local_scalar(scalar).map(Local::Place))?
            }
            StatementKind::Boundary(rule) => self.local_boundary(rule)?,
            StatementKind::If(arms, otherwise) => {
                return self.branches(arms, otherwise.as_ref(), span);
            }
            StatementKind::For(each) => self.repeat(each)?,
            StatementKind::Along(along) => self.along(along, span)?,
            StatementKind::Until(condition) => return self.leave(condition, span),
            StatementKind::Call(name, arguments) => self.call_procedure(*name, arguments, span)?,
        }
        Ok(Flow::Continues)
    }

    fn name_value(&mut self, name: Name<'_>, expr: &Expr<'_>) -> Outcome<()> {
        let Binding::Let(index) = self.names.binding(name) else {
            return self.declare_local(|this| Ok(Local::Value(Ok(this.evaluate_let(name, expr)?))));
        };
        self.named[index as usize] = Some(self.evaluate_let(name, expr)?);
        Ok(())
    }

    /// Fills the next slot of the frame, also after an error.
    fn declare_local(&mut self, make: impl FnOnce(&mut Self) -> Outcome<Local>) -> Outcome<()> {
        let local = make(self);
        self.locals.push(
            local
                .as_ref()
                .map_or(Local::Value(Err(Failure::REPORTED)), Local::clone),
        );
        local.map(drop)
    }

    fn local_field(&mut self, field: &ast::Field<'_>) -> Outcome<Place> {
        self.outside_along("a declaration", field.name.span)?;
        let shape = self.declared_shape(field)?;
        if shape.is_table {
            let axes = self.grid.names.join(", ");
            return Diagnostic::error(field.axes[0].0.span, "a local field is over every axis of the grid")
                .label("these axes make a table")
                .help(format!("remove them, or give a size as in `[{axes} = 5]`; a table is declared outside the step"))
                .into();
        }
        let span = field
            .start
            .as_ref()
            .map_or(field.name.span, |start| start.span);
        let value = field
            .start
            .as_ref()
            .map_or(Ok(Value::Number(0.0)), |start| self.evaluate(start))?;
        let place = self.add_fields(field.name, shape, value, span)?;
        self.store(place, value, &Window::OPEN, true, span)?;
        Ok(place)
    }

    fn local_scalar(&mut self, scalar: &ast::Scalar<'_>) -> Outcome<Place> {
        self.outside_along("a declaration", scalar.name.span)?;
        let span = scalar
            .start
            .as_ref()
            .map_or(scalar.name.span, |start| start.span);
        let value = scalar
            .start
            .as_ref()
            .map_or(Ok(Value::Number(0.0)), |start| {
                self.evaluate_as(Type::Number, start)
            })?;
        let id = self.scalars.len() + self.local_scalars;
        self.local_scalars += 1;
        self.set(id, value, span)?;
        Ok(Place::Scalar(id))
    }

    pub(super) fn emit_operation(&mut self, operation: Operation, span: Span) -> Outcome<usize> {
        let along = &self.terms.summary(operation.value()).along;
        let (Operation::Assign { region, .. }
        | Operation::Reduce { region, .. }
        | Operation::Inject { within: region, .. }
        | Operation::Sample { within: region, .. }) = operation;
        let is_large = |axis: Axis| {
            self.grid.size[axis] > MAX_F32_AXIS_SIZE || region.hi[axis] > along[axis].in_f32.hi
        };
        let inexact = Axis::all().find(|&axis| along[axis].coordinate && is_large(axis));
        if let (Precision::F32, Some(axis)) = (self.precision, inexact) {
            let name = self.grid.name(axis);
            let message = format!(
                "in f32 a step can use the coordinate `{name}` only up to 2^24 (16,777,216) points"
            );
            let label = match self.grid.size[axis].max(region.hi[axis]) {
                size if size > MAX_F32_AXIS_SIZE => format!("`{name}` has {size} points"),
                _ => format!("its factors take `{name}` beyond that"),
            };
            return Diagnostic::error(span, message)
                .label(label)
                .help("use `precision f64`, or compute this in the start value of a field")
                .into();
        }
        if let Operation::Inject { value, .. } | Operation::Sample { value, .. } = operation {
            // Each computes its own copy of a `let`.
            self.budget
                .work(NODE_WORK * self.terms.graph.below(value).len(), span)?;
        }
        self.emit(Statement::OnGrid(operation), span)
    }

    /// Gives the number of the statement.
    pub(super) fn emit(&mut self, statement: Statement, span: Span) -> Outcome<usize> {
        self.budget.work(STATEMENT_WORK, span)?;
        self.emits_along(&statement, span)?;
        let number = self.statements.len();
        let (place, has_effect) = match statement {
            Statement::OnGrid(operation) => (
                operation.target().map(Place::Field),
                operation.target().is_some(),
            ),
            Statement::Observe { field } => (Some(Place::Field(field)), false),
            Statement::Get { scalar } => (Some(Place::Scalar(scalar)), false),
            Statement::Set { scalar, .. } => (Some(Place::Scalar(scalar)), true),
            Statement::Leave { .. } => (None, true),
            Statement::If { .. }
            | Statement::Else
            | Statement::Loop { .. }
            | Statement::Along { .. }
            | Statement::End
            | Statement::Tape(_) => (None, false),
        };
        self.present
            .makers
            .extend(place.map(|place| (place, number)));
        self.effects += u64::from(has_effect);
        self.origins.lines.truncate(number);
        self.origins.lines.push(self.line_of(span));
        self.statements.push(Some(statement));
        Ok(number)
    }
}
