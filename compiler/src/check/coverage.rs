//! The points at which an expression can be read.

use std::ops::Range;

use super::checker::Checker;
use super::failure::Outcome;
use super::reach::Window;
use super::value::Term;
use super::words::show;
use crate::diagnostic::{Diagnostic, Span};
use crate::points::cell;
use crate::region::{Axis, Region};

impl Checker<'_> {
    /// The `named` coordinates, and on the other axes those at which `term` can be read.
    pub(super) fn covered(&self, term: Term, named: &Window, span: Span) -> Outcome<Region> {
        let mut region = self.grid.region();
        let mut too_small = Vec::new();
        for &axis in &self.grid.axes {
            let coordinates = named.0[axis].clone().unwrap_or_else(|| self.readable(term, axis));
            (region.lo[axis], region.hi[axis]) = (coordinates.start, coordinates.end);
            let along = self.terms.summary(term.id).along[axis];
            let [before, after] = along.uncovered.margins();
            if !named.limits(axis) && along.always_uncovered.margins() != [before, after] {
                return depends_on_the_pass(span);
            }
            let (name, size) = (self.grid.name(axis), self.grid.size[axis]);
            if !coordinates.is_empty() {
                self.readable_from(term, axis, coordinates, span)?;
            } else if before + after >= size {
                too_small.push(format!("`{name}` needs at least {} points and has {size}", before + after + 1));
            } else {
                return Diagnostic::error(
                    span,
                    format!("this covers no point of the grid: its ranges leave no `{name}`"),
                )
                .label("it can be read nowhere")
                .help("an expression can be read only where all its ranges and all its reads allow")
                .into();
            }
        }
        if too_small.is_empty() {
            return Ok(region);
        }
        Diagnostic::error(span, format!("this covers no point of the grid: {}", too_small.join("; ")))
            .label("at every point, some read is outside")
            .help("enlarge the grid, or give the fields that it reads a `boundary`")
            .into()
    }

    fn readable(&self, term: Term, axis: Axis) -> Range<i64> {
        let [before, after] = self.terms.summary(term.id).along[axis].uncovered.margins();
        let inside = before..self.grid.size[axis] - after;
        match &self.terms.window(term.window).0[axis] {
            Some(range) => inside.start.max(range.start)..inside.end.min(range.end),
            None => inside,
        }
    }

    /// Checks that `term` can be read at all of `coordinates`.
    pub(super) fn readable_from(&self, term: Term, axis: Axis, coordinates: Range<i64>, span: Span) -> Outcome<()> {
        let (along, size) = (self.terms.summary(term.id).along[axis], self.grid.size[axis]);
        let name = || self.grid.name(axis);
        if let Some((from, read)) = along.uncovered.escape(&coordinates, 0..size) {
            let name = name();
            let message = format!("at `{name} = {from}` this reads `{name} = {read}`, which is outside the grid");
            return Diagnostic::error(span, message)
                .label("no boundary covers the read")
                .help(format!(
                    "stay further from the edge, or declare a `boundary` along `{name}` for the fields that it reads"
                ))
                .into();
        }
        if let Some((from, _)) = along.imaged.escape(&coordinates, -size..2 * size) {
            let name = name();
            return Diagnostic::error(
                span,
                format!("at `{name} = {from}` this reads beyond the first image of a field"),
            )
            .label(format!("`{name}` has only {size} points"))
            .help("a boundary with two modes, `-reflect` or `-mirror` does not repeat: enlarge the grid")
            .into();
        }
        let Some(range) = &self.terms.window(term.window).0[axis] else { return Ok(()) };
        match [coordinates.start, coordinates.end - 1].into_iter().find(|end| !range.contains(end)) {
            None => Ok(()),
            Some(outside) => Diagnostic::error(span, format!("this cannot be read at `{} = {outside}`", name()))
                .label(format!("a range limits it to `{} = {}..{}`", name(), range.start, range.end))
                .into(),
        }
    }

    /// Checks that `term` has a value on the grid, or with `set` at the points of that one.
    pub(super) fn on_points(&self, set: Option<u32>, term: Term, span: Span) -> Outcome<()> {
        let Some(own) = term.set.filter(|&own| Some(own) != set) else { return Ok(()) };
        let name = self.names.point_sets[own as usize];
        Diagnostic::error(span, format!("this has a value only at the points `{name}`"))
            .label(format!("over `{name}`"))
            .help(format!("use it in `u[@{name}] += ...` or in `record r = (...)[@{name}]`"))
            .into()
    }

    /// Where `term` can be read, which must be at the grid points round each position of `set`.
    pub(super) fn readable_at_points(&mut self, set: u32, term: Term, span: Span) -> Outcome<Region> {
        self.on_points(Some(set), term, span)?;
        let region = self.covered(term, &Window::OPEN, span)?;
        if region == self.grid.region() {
            return Ok(region);
        }
        self.budget.work(self.point_sets[set as usize].positions.len(), span)?;
        for (number, &position) in self.point_sets[set as usize].positions.iter().enumerate() {
            let cell = cell(position, &self.grid);
            let is_outside = |&axis: &Axis| cell.lo[axis] < region.lo[axis] || cell.hi[axis] > region.hi[axis];
            let Some(axis) = Axis::all().find(is_outside) else { continue };
            let (set, name, at) = (self.names.point_sets[set as usize], self.grid.name(axis), show(position[axis]));
            return Diagnostic::error(
                span,
                format!("this cannot be read at point {number} of `{set}`, where `{name} = {at}`"),
            )
            .label(format!("its reads allow `{name}` from {} to {}", region.lo[axis], region.hi[axis] - 1))
            .related(set.span, "the positions")
            .help("move the point inwards, or declare a `boundary` for the fields that it reads")
            .into();
        }
        Ok(region)
    }
}

/// Has the loop written out, where its counter is a constant. So no user sees this as an error.
pub fn depends_on_the_pass<T>(span: Span) -> Outcome<T> {
    Diagnostic::error(span, "this differs in form from one pass of the loop to the next").into()
}
