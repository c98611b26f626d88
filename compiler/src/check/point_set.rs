//! Point sets, and the check of their positions against the fields that use them.

use stencilc_grammar::ast::{Expr, ExprKind, Name};

use super::checker::{Checker, Context};
use super::failure::Outcome;
use super::limits::MAX_AXIS_SIZE;
use super::progress::WrittenSet;
use super::reach::Window;
use super::value::{Term, Type, Value};
use super::words::{counted, show};
use crate::diagnostic::{Diagnostic, Span};
use crate::points::{cell, hull, on_axis};
use crate::program::PointSet;
use crate::region::{AXES, Axis, Point, Region};

impl<'a> Checker<'a> {
    pub(super) fn point_set(&mut self, name: Name<'_>, expr: &'a Expr<'a>) {
        let positions = self
            .attempt(Context::Constant, |this| this.positions(expr))
            .unwrap_or_default();
        self.written_sets.push(WrittenSet {
            expr,
            hull: hull(&positions, &self.grid),
        });
        self.point_sets.push(PointSet {
            name: name.text.into(),
            positions,
        });
    }

    fn positions(&mut self, expr: &Expr<'_>) -> Outcome<Vec<[f64; AXES]>> {
        let value = self.evaluate(expr)?;
        let rows = self
            .items(value)
            .ok_or_else(|| self.not_positions(expr.span, self.type_of(value).describe()))?;
        let count = rows.len();
        let positions = rows
            .iter()
            .enumerate()
            .map(|(number, &row)| self.position(number, row, span_of(expr, number)))
            .collect();
        // A const may give the same list to any number of sets.
        self.budget.work(AXES * count, expr.span)?;
        positions
    }

    fn position(&self, number: usize, row: Value, span: Span) -> Outcome<[f64; AXES]> {
        let coordinates = match self.items(row) {
            Some(items) if items.len() == self.grid.names.len() => items,
            Some(items) => {
                let found = format!(
                    "a position with {}",
                    counted(items.len(), "coordinate", "coordinates")
                );
                return self.not_positions(span, &found).into();
            }
            None => {
                return self
                    .not_positions(span, Type::describe(self.type_of(row)))
                    .into();
            }
        };
        let mut position = [0.0; AXES];
        for (&axis, &coordinate) in self.grid.axes.iter().zip(coordinates) {
            let (at, size) = (
                self.constant(coordinate, span, "a position")?,
                self.grid.size[axis],
            );
            // A field that is larger than the grid may hold it.
            let fitted = on_axis(at, size).or_else(|| on_axis(at, MAX_AXIS_SIZE));
            position[axis] = fitted.ok_or_else(|| self.outside(number, axis, at, size, span))?;
        }
        Ok(position)
    }

    fn not_positions(&self, span: Span, found: &str) -> Diagnostic {
        let axes = self.grid.names.join(", ");
        Diagnostic::error(
            span,
            format!("a point set is a list of positions `[{axes}]`"),
        )
        .label(format!("this is {found}"))
        .help(format!(
            "even a single point has two pairs of brackets: `[[{axes}]]`"
        ))
    }

    /// Where `term` can be read within `size`, which must be at the grid points round each position of `set`.
    pub(super) fn readable_at_points(
        &mut self,
        set: u32,
        term: Term,
        size: Point,
        span: Span,
    ) -> Outcome<Region> {
        self.on_points(Some(set), term, span)?;
        let set = set as usize;
        self.fit_positions(set, size, Some(span))?;
        let region = self.covered(term, &Window::OPEN, size, span)?;
        if region.contains(&self.written_sets[set].hull) {
            return Ok(region);
        }
        self.budget
            .work(self.point_sets[set].positions.len(), span)?;
        for (number, &position) in self.point_sets[set].positions.iter().enumerate() {
            let cell = cell(position, &self.grid);
            let is_outside =
                |&axis: &Axis| cell.lo[axis] < region.lo[axis] || cell.hi[axis] > region.hi[axis];
            let Some(axis) = Axis::all().find(is_outside) else {
                continue;
            };
            let (set, name, at) = (
                self.names.point_sets[set],
                self.grid.name(axis),
                show(position[axis]),
            );
            let message =
                format!("this cannot be read at point {number} of `{set}`, where `{name} = {at}`");
            return Diagnostic::error(span, message)
                .label(format!(
                    "its reads allow `{name}` from {} to {}",
                    region.lo[axis],
                    region.hi[axis] - 1
                ))
                .related(set.span, "the positions")
                .help(
                    "move the point inwards, or declare a `boundary` for the fields that it reads",
                )
                .into();
        }
        Ok(region)
    }

    /// A position that no statement uses must still lie on some field.
    pub(super) fn check_unused_positions(&mut self) {
        for set in 0..self.point_sets.len() {
            // After an error the field that it lies on may be missing.
            if self.errors.is_empty() || self.widest == self.grid.size {
                self.attempt(Context::Constant, |this| {
                    this.fit_positions(set, this.widest, None)
                });
            }
        }
    }

    /// Checks that the positions lie within `size`, and moves those that miss it only by rounding.
    fn fit_positions(&mut self, set: usize, size: Point, used: Option<Span>) -> Outcome<()> {
        let WrittenSet { expr, hull: known } = self.written_sets[set];
        if Region::of_size(size).contains(&known) {
            return Ok(());
        }
        self.budget
            .work(self.point_sets[set].positions.len(), expr.span)?;
        for number in 0..self.point_sets[set].positions.len() {
            for &axis in &self.grid.axes {
                let at = self.point_sets[set].positions[number][axis];
                let Some(fitted) = on_axis(at, size[axis]) else {
                    let error = self.outside(number, axis, at, size[axis], span_of(expr, number));
                    let used = used.filter(|_| size[axis] != self.grid.size[axis]);
                    return error
                        .related(
                            used,
                            format!(
                                "this has {}",
                                counted(size[axis] as usize, "point", "points")
                            ),
                        )
                        .into();
                };
                self.point_sets[set].positions[number][axis] = fitted;
            }
        }
        self.written_sets[set].hull = hull(&self.point_sets[set].positions, &self.grid);
        Ok(())
    }

    fn outside(&self, number: usize, axis: Axis, at: f64, size: i64, span: Span) -> Diagnostic {
        let (name, order) = (self.grid.name(axis), self.grid.names.join(", "));
        let (place, help) = match size == self.grid.size[axis] {
            true => ("the grid", "positions are in grid coordinates"),
            false => (
                "a field",
                "positions are indices of each field that uses them",
            ),
        };
        Diagnostic::error(
            span,
            format!(
                "point {number} is outside {place}, at `{name} = {}`",
                show(at)
            ),
        )
        .label(format!("`{name}` runs from 0 to {}", size - 1))
        .help(format!("{help}, in the order `{order}`"))
    }
}

/// Where a position of a set is written.
fn span_of(set: &Expr<'_>, number: usize) -> Span {
    if let ExprKind::List(written) = &set.kind {
        written[number].span
    } else {
        set.span
    }
}
