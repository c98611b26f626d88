//! The declarations that are constant: precision, steps, consts, the grid and point sets.

use stencilc_grammar::ast::{DeclarationKind, Expr, ExprKind, Name};

use super::checker::{Checker, Context};
use super::defines::Defines;
use super::defines::Overrides;
use super::failure::{Failure, Outcome};
use super::names::Binding;
use super::outline::Outline;
use super::value::{Type, Value, snapped};
use super::words::{counted, show};
use crate::diagnostic::{Diagnostic, Span};
use crate::points::on_axis;
use crate::program::{PointSet, Precision};
use crate::region::{AXES, Axis};

/// Far beyond any memory, and far enough below 2^63 that no coordinate overflows.
const MAX_AXIS_SIZE: u64 = 1 << 40;

impl<'a> Checker<'a> {
    /// Evaluates the consts and what may use them or be used by them. Gives the number of steps.
    pub(super) fn settings(
        &mut self,
        outline: &Outline<'a>,
        defines: &'a Defines<'a>,
        overrides: &Overrides,
    ) -> Option<u64> {
        let (mut steps, mut state_count) = (overrides.steps, 0);
        for declaration in outline.declarations {
            match &declaration.kind {
                DeclarationKind::Precision(name) => {
                    self.precision = self.attempt(Context::Constant, |_| precision(*name)).unwrap_or_default();
                }
                DeclarationKind::Steps(count) if steps.is_none() => {
                    let count = |this: &mut Self| this.evaluate_at_least(0, count, "the number of steps");
                    steps = self.attempt(Context::Constant, count).map(|count| count as u64);
                }
                DeclarationKind::Const(name, value) => {
                    let value = defines.value(name.text).unwrap_or(value);
                    self.attempt(Context::Constant, |this| this.declare_or_postpone(*name, value, state_count));
                }
                DeclarationKind::Field(_) | DeclarationKind::Scalar(_) => state_count += 1,
                DeclarationKind::Grid(axes) => {
                    self.grid.names = axes.iter().map(|(name, _)| name.text.into()).collect();
                    self.grid.axes = Axis::innermost(axes.len()).to_vec();
                    self.grid.size[AXES - axes.len()..].fill(0);
                    self.attempt(Context::Constant, |this| this.size_grid(axes, overrides.size.as_deref()));
                }
                _ => {}
            }
        }
        self.precision = overrides.precision.unwrap_or(self.precision);
        steps
    }

    fn declare_or_postpone(&mut self, name: Name<'a>, expr: &'a Expr<'a>, state_count: usize) -> Outcome<()> {
        self.postponed.is_needed = false;
        match (self.declare_const(name, expr), self.names.binding(name)) {
            (Err(_), Binding::Const(index)) if self.postponed.is_needed && !self.has_given_up() => {
                self.postponed.consts.insert(index, (name, expr, state_count));
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    /// Evaluates the consts that waited for no more than the state that is declared by now.
    pub(super) fn declare_postponed(&mut self) {
        while let Some(first) = self.postponed.consts.first_entry().filter(|first| first.get().2 <= self.state.len()) {
            let (name, expr, _) = first.remove();
            self.attempt(Context::Constant, |this| this.declare_const(name, expr));
        }
    }

    pub(super) fn read_const(&mut self, name: Name<'_>, index: u32) -> Outcome<Value> {
        if self.postponed.consts.contains_key(&index) {
            return self.too_early(name.span);
        }
        self.named[index as usize].ok_or(Failure::REPORTED)
    }

    /// Fails for what needs the length of a list of fields that is not declared yet.
    pub(super) fn too_early<T>(&mut self, span: Span) -> Outcome<T> {
        self.postponed.is_needed = true;
        Diagnostic::error(span, "the length of a list of fields is not known yet")
            .label("this needs it")
            .help("the grid, the steps, point sets and boundary values come first: give the length a const of its own")
            .into()
    }

    fn declare_const(&mut self, name: Name<'_>, expr: &Expr<'_>) -> Outcome<()> {
        let value = self.evaluate(expr)?;
        if !self.is_constant(value) {
            let help = "use a `field`, a `scalar` or a `fn` for a value that varies, or a `let` in the step";
            return self.not_constant(value, expr.span, &format!("the value of `{name}`")).help(help).into();
        }
        if let Binding::Const(index) = self.names.binding(name) {
            self.named[index as usize] = Some(value);
        }
        Ok(())
    }

    fn size_grid(&mut self, axes: &[(Name<'_>, Expr<'_>)], given: Option<&[u64]>) -> Outcome<()> {
        if let Some(given) = given.filter(|given| given.len() != 1 && given.len() != axes.len()) {
            let (numbers, rank) = (counted(given.len(), "number", "numbers"), counted(axes.len(), "axis", "axes"));
            return Diagnostic::error(None, format!("the size given has {numbers}, but the grid has {rank}"))
                .help(format!("give one for each of `{}`, or a single one for all", self.grid.names.join("`, `")))
                .into();
        }
        for (position, (name, expr)) in axes.iter().enumerate() {
            let what = format!("the size of `{name}`");
            let (size, span) = match given {
                Some(given) => (given[position % given.len()] as f64, None),
                None => (snapped(self.evaluate_constant(expr, &what)?), Some(expr.span)),
            };
            let error = |message| Diagnostic::error(span, message).label(format!("this is {}", show(size)));
            if size > MAX_AXIS_SIZE as f64 {
                return error(format!("{} points along `{name}` do not fit in any memory", show(size))).into();
            }
            if size < 1.0 {
                return error(format!("{what} must be at least 1")).into();
            }
            self.grid.size[AXES - axes.len() + position] = self.whole(Value::Number(size), expr.span, &what)?;
        }
        Ok(())
    }

    pub(super) fn point_set(&mut self, name: Name<'_>, expr: &Expr<'_>) {
        let positions = self.attempt(Context::Constant, |this| this.positions(expr)).unwrap_or_default();
        self.point_sets.push(PointSet { name: name.text.into(), positions });
    }

    fn positions(&mut self, expr: &Expr<'_>) -> Outcome<Vec<[f64; AXES]>> {
        let value = self.evaluate(expr)?;
        let rows = self.items(value).ok_or_else(|| self.not_positions(expr.span, self.type_of(value).describe()))?;
        let count = rows.len();
        let positions = rows.iter().enumerate().map(|(number, &row)| {
            let span = match &expr.kind {
                ExprKind::List(written) => written[number].span,
                _ => expr.span,
            };
            self.position(number, row, span)
        });
        let positions = positions.collect();
        // A const may give the same list to any number of sets.
        self.budget.work(AXES * count, expr.span)?;
        positions
    }

    fn position(&self, number: usize, row: Value, span: Span) -> Outcome<[f64; AXES]> {
        let coordinates = match self.items(row) {
            Some(items) if items.len() == self.grid.names.len() => items,
            Some(items) => {
                let found = format!("a position with {}", counted(items.len(), "coordinate", "coordinates"));
                return self.not_positions(span, &found).into();
            }
            None => return self.not_positions(span, Type::describe(self.type_of(row))).into(),
        };
        let mut position = [0.0; AXES];
        for (&axis, &coordinate) in self.grid.axes.iter().zip(coordinates) {
            let (at, last) = (self.constant(coordinate, span, "a position")?, self.grid.size[axis] - 1);
            let Some(at) = on_axis(at, self.grid.size[axis]) else {
                let (name, found) = (self.grid.name(axis), show(at));
                return Diagnostic::error(span, format!("point {number} is outside the grid, at `{name} = {found}`"))
                    .label(format!("`{name}` runs from 0 to {last}"))
                    .help(format!("positions are in grid coordinates, in the order `{}`", self.grid.names.join(", ")))
                    .into();
            };
            position[axis] = at;
        }
        Ok(position)
    }

    fn not_positions(&self, span: Span, found: &str) -> Diagnostic {
        let axes = self.grid.names.join(", ");
        Diagnostic::error(span, format!("a point set is a list of positions `[{axes}]`"))
            .label(format!("this is {found}"))
            .help(format!("even a single point has two pairs of brackets: `[[{axes}]]`"))
    }
}

fn precision(name: Name<'_>) -> Outcome<Precision> {
    match name.text {
        "f32" => Ok(Precision::F32),
        "f64" => Ok(Precision::F64),
        _ => {
            Diagnostic::error(name.span, format!("unknown precision `{name}`")).label("expected `f32` or `f64`").into()
        }
    }
}
