//! The statements of the step, and the regions that they cover.

use std::ops::Range;

use cranelift_entity::EntityRef;
use stencilc_grammar::ast::{self, Assignment, Binary, Brackets, ExprKind, Subscript, Unary};

use super::budget::NODE_WORK;
use super::failure::Outcome;
use super::names::Binding;
use super::terms::Reach;
use super::value::{Term, Type};
use super::{Checker, Context};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{FieldId, NodeId, Op, Operation, Precision, Statement, Version};
use crate::region::{AXES, Axis, Region};

/// Up to here an f32 holds every coordinate.
const MAX_F32_AXIS_SIZE: i64 = 1 << 24;

/// The coordinates that a statement names on each axis.
type Named = [Option<Range<i64>>; AXES];

impl Checker<'_> {
    pub(super) fn statement(&mut self, statement: &ast::Statement<'_>) {
        match statement {
            ast::Statement::Assign(assignment) => drop(self.attempt(Context::Step, |this| this.assign(assignment))),
            ast::Statement::Let(name, expr) => {
                let value = self.attempt(Context::Step, |this| this.evaluate(expr));
                if let (Binding::Let(index), Some(value)) = (self.names.binding(*name), value) {
                    self.named[index as usize] = Some(self.hold(value));
                }
            }
            ast::Statement::Record { name, value, every } => {
                let record = self.attempt(Context::Record, |this| this.record(*name, value, every.as_ref()));
                self.records.push(record);
            }
        }
    }

    fn assign(&mut self, assignment: &Assignment<'_>) -> Outcome<()> {
        let Assignment { target, place, update, value: expr, span } = assignment;
        let field = self.assignable(*target)?;
        let mut named = Named::default();
        if let Some(brackets) = place {
            if let Some(set) = self.point_subscript(brackets)? {
                return self.inject(field, set, assignment);
            }
            named = self.named_region(*target, brackets)?;
        }

        let mut value = self.evaluate_as(Type::Number, expr)?;
        self.warn_if_lost(value, expr.span);
        if let Some(operator) = update {
            let old = self.name(*target)?;
            value = self.binary(*operator, old, value, *span)?;
        }
        let term = self.term(value);
        self.on_points(None, term, expr.span)?;
        if named.iter().flatten().any(Range::is_empty) {
            return Ok(());
        }
        let region = self.covered(term.id, &named, expr.span)?;
        self.emit(Operation::Assign { field, region, value: term.id, fresh: false }, expr.span)
    }

    fn assignable(&self, name: ast::Name<'_>) -> Outcome<FieldId> {
        let binding = self.names.binding(name);
        if let Binding::Const(_) | Binding::Let(_) = binding {
            let help = "only a field can be assigned: declare one, or name the new value with another `let`";
            return self.names.wrong_kind(name, binding, "a field").help(help).into();
        }
        let field = self.field_named(name)?;
        if self.fields[field].is_table {
            return Diagnostic::error(
                name.span,
                format!("`{name}` is read-only, because it is declared with a list of axes"),
            )
            .label("cannot be assigned")
            .help(format!("declare it as `field {name}`, over the whole grid"))
            .into();
        }
        Ok(field)
    }

    fn inject(&mut self, field: FieldId, set: u32, assignment: &Assignment<'_>) -> Outcome<()> {
        let expr = &assignment.value;
        if !matches!(assignment.update, Some(Binary::Add | Binary::Subtract)) {
            return Diagnostic::error(assignment.span, "at a point set, values can only be added or subtracted")
                .label("expected `+=` or `-=`")
                .help("a position may lie between grid points; to set one grid point, write `u[y = 1, x = 2] = ...`")
                .into();
        }
        let mut value = self.evaluate_as(Type::Number, expr)?;
        self.warn_if_lost(value, expr.span);
        if assignment.update == Some(Binary::Subtract) {
            value = self.apply(Op::Neg, &[value], expr.span)?;
        }
        let term = self.term(value);
        self.on_points(Some(set), term, expr.span)?;
        self.emit(Operation::Inject { field, set: set as usize, within: self.grid.region(), value: term.id }, expr.span)
    }

    /// Checks that `term` can be computed at the points of `set`, or on the grid if there is none.
    pub(super) fn on_points(&self, set: Option<u32>, term: Term, span: Span) -> Outcome<()> {
        if let Some(own) = term.set.filter(|&own| Some(own) != set) {
            let name = self.names.point_sets[own as usize];
            return Diagnostic::error(span, format!("this has a value only at the points `{name}`"))
                .label(format!("over `{name}`"))
                .help(format!("use it in `u[@{name}] += ...` or in `record r = (...)[@{name}]`"))
                .into();
        }
        if set.is_some() && self.terms.summary(term.id).shifts {
            return Diagnostic::error(span, "an expression at a point set may have no offsets or fixed coordinates")
                .label("this reads at another point")
                .help("store it in a field first")
                .into();
        }
        Ok(())
    }

    pub(super) fn emit(&mut self, statement: Operation, span: Span) -> Outcome<()> {
        let coordinates = self.terms.summary(statement.value()).coordinates;
        let inexact = Axis::all().find(|&axis| coordinates[axis] && self.grid.size[axis] > MAX_F32_AXIS_SIZE);
        if let (Precision::F32, Some(axis)) = (self.precision, inexact) {
            let name = self.axis_name(axis);
            let message = format!("in f32 a step can use the coordinate `{name}` only up to 2^24 (16,777,216) points");
            return Diagnostic::error(span, message)
                .label(format!("`{name}` has {} points", self.grid.size[axis]))
                .help("use `precision f64`, or compute this in the start value of a field")
                .into();
        }
        if let Operation::Inject { value, .. } | Operation::Sample { value, .. } = statement {
            // Each computes its own copy of a `let`.
            self.budget.work(NODE_WORK * self.terms.graph.below(value).len(), span)?;
        }
        if let Some(field) = statement.target() {
            self.versions[field] = Some(Version::new(self.fields.len() + self.statements.len()));
        }
        self.statements.push(Statement::OnGrid(statement));
        Ok(())
    }

    fn named_region(&mut self, target: ast::Name<'_>, brackets: &Brackets<'_>) -> Outcome<Named> {
        let mut named = Named::default();
        let mut spans = [None; AXES];
        for subscript in &brackets.subscripts {
            let (Subscript::Fixed(axis, _) | Subscript::Range(axis, _)) = subscript else {
                let axis = self.axis_name(Axis::X);
                return Diagnostic::error(subscript.span(), "the left side takes a region, not an offset or an index")
                    .label("expected `axis = coordinate` or `axis = range`")
                    .help(format!("`{target} = ...` gives every point its next value, and `{target}[{axis} = 0] = ...` a part of them"))
                    .into();
            };
            let axis = self.named_axis(*axis)?;
            self.name_once(&mut spans, axis, subscript.span())?;
            if let Subscript::Fixed(_, coordinate) = subscript {
                let coordinate = self.fixed_coordinate(axis, coordinate)?;
                named[axis] = Some(coordinate..coordinate + 1);
            } else if let Subscript::Range(_, range) = subscript {
                named[axis] = Some(self.coordinates(axis, range)?);
            }
        }
        Ok(named)
    }

    fn coordinates(&mut self, axis: Axis, range: &ast::Range<'_>) -> Outcome<Range<i64>> {
        let coordinates = self.evaluate_range(range)?;
        // `4..nx-4` may be empty on a small grid, but `1..-1` is meant to count from the end.
        if let (ExprKind::Unary(Unary::Negate, _), ..0) =
            (&range.end.kind, coordinates.end - i64::from(range.inclusive))
        {
            self.inside_grid(axis, coordinates.end - i64::from(range.inclusive), range.end.span)?;
        }
        if !coordinates.is_empty() {
            self.inside_grid(axis, coordinates.start, range.start.span)?;
            self.inside_grid(axis, coordinates.end - 1, range.end.span)?;
        }
        Ok(coordinates)
    }

    /// The named coordinates, and on the other axes those at which `value` can be read.
    pub(super) fn covered(&self, value: NodeId, named: &Named, span: Span) -> Outcome<Region> {
        let mut region = self.grid.region();
        let mut too_small = Vec::new();
        for (axis, reach) in Axis::all().zip(self.terms.summary(value).uncovered) {
            let reach = reach.unwrap_or_default();
            if let Some(coordinates) = &named[axis] {
                self.reads_inside(axis, coordinates.clone(), reach, span)?;
                (region.lo[axis], region.hi[axis]) = (coordinates.start, coordinates.end);
                continue;
            }
            let (before, after) = (i64::from(-reach.least).max(0), i64::from(reach.most).max(0));
            (region.lo[axis], region.hi[axis]) = (before, self.grid.size[axis] - after);
            if region.hi[axis] <= region.lo[axis] {
                let (name, size) = (self.axis_name(axis), self.grid.size[axis]);
                too_small.push(format!("`{name}` needs at least {} points and has {size}", before + after + 1));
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

    /// Checks that the reads that no boundary covers stay inside the grid from all of `coordinates`.
    pub(super) fn reads_inside(&self, axis: Axis, coordinates: Range<i64>, reach: Reach, span: Span) -> Outcome<()> {
        let ends = [(coordinates.start, reach.least), (coordinates.end - 1, reach.most)];
        let mut reads = ends.into_iter().map(|(from, by)| (from, from + i64::from(by)));
        let Some((from, read)) = reads.find(|(_, read)| !(0..self.grid.size[axis]).contains(read)) else {
            return Ok(());
        };
        let name = self.axis_name(axis);
        Diagnostic::error(span, format!("at `{name} = {from}` this reads `{name} = {read}`, which is outside the grid"))
            .label("no boundary covers the read")
            .help(format!(
                "stay further from the edge, or declare a `boundary` along `{name}` for the fields that it reads"
            ))
            .into()
    }
}
