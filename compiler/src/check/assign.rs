//! Assignments to fields, to lists of them and to scalars, and sources.

use std::ops::Range;

use stencilc_grammar::ast::{Assignment, Binary, Brackets, Name, Subscript};

use super::checker::Checker;
use super::failure::{Failure, Outcome};
use super::list::unequal_lengths;
use super::names::{Binding, Role};
use super::place::Place;
use super::reach::Window;
use super::subscript::Extent;
use super::value::{Term, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{FieldId, Op, Operation, ScalarId, Statement};
use crate::region::AXES;

pub const ONE_NUMBER: &str =
    "reduce it with `sum`, `mean`, `min` or `max`, fix every coordinate, or keep it in a `field`";

impl Checker<'_> {
    pub(super) fn assign(&mut self, assignment: &Assignment<'_>) -> Outcome<()> {
        let Assignment {
            target,
            update,
            value: expr,
            span,
            ..
        } = assignment;
        let (place, brackets) = self.left_side(assignment)?;
        self.budget.work(place.fields().len(), *span)?;
        self.touched.extend(place.fields());
        let mut named = Window::OPEN;
        if let Some(brackets) = brackets {
            if let Some(set) = self.point_subscript(brackets)? {
                return self.inject(place, set, assignment);
            }
            named = self.named_region(*target, place, brackets)?;
        }

        let mut value = match place {
            Place::Fields { .. } => self.evaluate(expr)?,
            Place::Field(_) | Place::Scalar(_) => self.evaluate_as(Type::Number, expr)?,
        };
        if let Some(operator) = update {
            let old = self.read(place, target.span)?;
            value = self.binary(*operator, [(old, target.span), (value, expr.span)], *span)?;
        }
        match place {
            Place::Scalar(scalar) => self.set(scalar, value, expr.span),
            _ => self.store(place, value, &named, false, expr.span),
        }
    }

    /// What is assigned, and the brackets that hold its region or its point set.
    fn left_side<'b, 's>(
        &mut self,
        assignment: &'b Assignment<'s>,
    ) -> Outcome<(Place, Option<&'b Brackets<'s>>)> {
        let (name, mut brackets) = (assignment.target, &assignment.brackets[..]);
        let mut place = self.assignable(name)?;
        if let [first, rest @ ..] = brackets
            && let Some(item) = self.item_of(place, first)?
        {
            (place, brackets) = (item, rest);
        }
        match (place, brackets) {
            (Place::Scalar(_), [first, ..]) => {
                Diagnostic::error(first.span, format!("the scalar `{name}` is one number"))
                    .label("it has no items and no regions")
                    .into()
            }
            (_, [first, second, ..]) => {
                // An index on what is no list is the better error.
                if let Subscript::Plain(_) = first.subscripts[0] {
                    self.named_region(name, place, first)?;
                }
                Diagnostic::error(second.span, "the left side takes one region")
                    .label("the second")
                    .help("name all its axes in one pair of brackets, after any index: `f[3][y = 0, x = 1..5]`")
                    .into()
            }
            _ => Ok((place, brackets.first())),
        }
    }

    fn assignable(&mut self, name: Name<'_>) -> Outcome<Place> {
        let Some(place) = self.place_named(name)? else {
            return Err(self.not_assignable(name));
        };
        if place
            .fields()
            .next()
            .is_some_and(|field| self.fields[field].is_table)
        {
            let message =
                format!("`{name}` is read-only, because it is declared with a list of axes");
            return Diagnostic::error(name.span, message)
                .label("cannot be assigned")
                .help("declare it with no axes, or with all of the grid's in order and a size for at least one")
                .into();
        }
        Ok(place)
    }

    fn not_assignable(&mut self, name: Name<'_>) -> Failure {
        let binding = self.names.binding(name);
        let error = self.names.wrong_kind(name, binding, "a field or a scalar");
        match binding {
            // Such a local stands for no place only if its declaration has an error.
            Binding::Broken | Binding::Local(_, Role::Field | Role::Scalar) => Failure::REPORTED,
            Binding::Local(_, Role::Parameter) => {
                Diagnostic::error(name.span, format!("`{name}` stands for a value here, so it cannot be assigned"))
                    .label("its argument is as a `let`")
                    .help("pass just the name of a field or a scalar, or an item of a list of fields")
                    .into()
            }
            Binding::Const(_) | Binding::Let(_) | Binding::Local(_, Role::Let) => {
                error.help("declare a `field` or a `scalar` to assign, or name the new value with another `let`").into()
            }
            _ => error.into(),
        }
    }

    pub(super) fn set(&mut self, scalar: ScalarId, value: Value, span: Span) -> Outcome<()> {
        let value = self.uniform(value, span, "the value of a scalar", ONE_NUMBER)?;
        self.emit(Statement::Set { scalar, value }, span).map(drop)
    }

    /// Each field of `place` with its part of `value`.
    pub(super) fn shares(
        &mut self,
        place: Place,
        value: Value,
        span: Span,
    ) -> Outcome<Vec<(FieldId, Term)>> {
        let fields = place.fields();
        if let Some(length) = self.length(value).filter(|&length| length != fields.len()) {
            return unequal_lengths(fields.len(), length, span).into();
        }
        let share = |(position, field)| {
            let item = self.item(value, position);
            let item = self.expect(Type::Number, item, span)?;
            self.warn_if_lost(item, span);
            Ok((field, self.term(item)))
        };
        fields.enumerate().map(share).collect()
    }

    /// The reads of `value` name their versions, so the items of a list do not see each other's stores.
    pub(super) fn store(
        &mut self,
        place: Place,
        value: Value,
        named: &Window,
        fresh: bool,
        span: Span,
    ) -> Outcome<()> {
        for (field, term) in self.shares(place, value, span)? {
            self.on_points(None, term, span)?;
            if !named.ranges.iter().flatten().any(Range::is_empty) {
                let region = self.covered(term, named, self.fields[field].size, span)?;
                self.emit_operation(
                    Operation::Assign {
                        field,
                        region,
                        value: term.id,
                        fresh,
                    },
                    span,
                )?;
            }
        }
        Ok(())
    }

    fn inject(&mut self, place: Place, set: u32, assignment: &Assignment<'_>) -> Outcome<()> {
        let expr = &assignment.value;
        if !matches!(assignment.update, Some(Binary::Add | Binary::Subtract)) {
            return Diagnostic::error(assignment.span, "at a point set, values can only be added or subtracted")
                .label("expected `+=` or `-=`")
                .help("a position may lie between grid points; to set one grid point, write `u[y = 1, x = 2] = ...`")
                .into();
        }
        let mut value = match place {
            Place::Fields { .. } => self.evaluate(expr)?,
            _ => self.evaluate_as(Type::Number, expr)?,
        };
        if assignment.update == Some(Binary::Subtract) {
            value = self.operate(Op::Neg, [(value, expr.span)], expr.span)?;
        }
        let mut sources = Vec::new();
        for (field, term) in self.shares(place, value, expr.span)? {
            let (value, within) = self.at_points(set, term, self.fields[field].size, expr.span)?;
            sources.push(Operation::Inject {
                field,
                set: set as usize,
                within,
                value,
            });
        }
        sources
            .into_iter()
            .try_for_each(|source| self.emit_operation(source, expr.span).map(drop))
    }

    fn named_region(
        &mut self,
        target: Name<'_>,
        place: Place,
        brackets: &Brackets<'_>,
    ) -> Outcome<Window> {
        let extent = Extent {
            size: self.fields[place.fields().start].size,
            target: Some(target),
        };
        let mut named = Window::OPEN;
        let mut spans = [None; AXES];
        for subscript in &brackets.subscripts {
            let (Subscript::Fixed(axis, _) | Subscript::Range(axis, _)) = subscript else {
                let axis = self.last_axis_name();
                return Diagnostic::error(subscript.span(), "the left side takes a region, not an offset or an index")
                    .label("expected `axis = coordinate` or `axis = range`")
                    .help(format!("`{target} = ...` gives every point its next value, and `{target}[{axis} = 0] = ...` a part of them"))
                    .into();
            };
            let axis = self.named_axis(*axis)?;
            self.name_once(&mut spans, axis, subscript.span())?;
            if let Subscript::Fixed(_, coordinate) = subscript {
                let coordinate = self.fixed_coordinate(axis, coordinate, extent)?;
                named.ranges[axis] = Some(coordinate..coordinate + 1);
            } else if let Subscript::Range(_, range) = subscript {
                named.ranges[axis] = Some(self.coordinates(axis, range, extent)?);
            }
        }
        Ok(named)
    }
}
