//! The place that a name stands for, and the value that it holds at the present point of the program.

use cranelift_entity::EntityRef;
use stencilc_grammar::ast::{Brackets, Expr, ExprKind, Name, Subscript};

use super::checker::{Checker, Context};
use super::failure::{Failure, Outcome};
use super::names::Binding;
use super::place::{Local, Place};
use super::terms::Summary;
use super::value::Value;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Field, FieldId, Leaf, Statement, Version};

impl Checker<'_> {
    /// `None` for a name that stands for no place.
    pub(super) fn place_named(&self, name: Name<'_>) -> Outcome<Option<Place>> {
        match self.names.binding(name) {
            binding @ (Binding::Field(index) | Binding::Scalar(index)) => {
                match self.state.get(index as usize) {
                    Some(place) => place.map(Some).ok_or(Failure::REPORTED),
                    // Consts come before the whole state.
                    None => self.state_in_constant(name, binding).into(),
                }
            }
            Binding::Local(slot, _) => match self.locals[self.frame + slot as usize] {
                Local::Place(place) => Ok(Some(place)),
                Local::Value(_) => Ok(None),
            },
            _ => Ok(None),
        }
    }

    pub(super) fn state_in_constant(&self, name: Name<'_>, binding: Binding) -> Diagnostic {
        let help = match binding {
            Binding::Scalar(_) => {
                "a scalar may change without compiling again, and this cannot: make it a `const`"
            }
            _ => "a value that differs from point to point is a `field`, or a `let` in the step",
        };
        Diagnostic::error(
            name.span,
            format!(
                "`{name}` is {}, but a constant is needed here",
                binding.describe()
            ),
        )
        .label("not constant")
        .help(help)
    }

    /// The place that an expression names, if it is just a field, a scalar, a list of fields or an item of one.
    pub(super) fn place_of(&mut self, expr: &Expr<'_>) -> Outcome<Option<Place>> {
        match &expr.kind {
            _ if expr.is_parenthesized() => Ok(None),
            ExprKind::Name(name) => self.place_named(*name),
            ExprKind::Index(base, brackets) if brackets.len() == 1 => {
                self.item_named(base, &brackets[0])
            }
            _ => Ok(None),
        }
    }

    /// The item that `brackets` pick, if `base` names a list of fields.
    pub(super) fn item_named(
        &mut self,
        base: &Expr<'_>,
        brackets: &Brackets<'_>,
    ) -> Outcome<Option<Place>> {
        let ExprKind::Name(name) = base.kind else {
            return Ok(None);
        };
        let place = if base.is_parenthesized() {
            None
        } else {
            self.place_named(name)?
        };
        place.map_or(Ok(None), |place| self.item_of(place, brackets))
    }

    /// `None` if `place` is no list, or the brackets hold no index.
    pub(super) fn item_of(
        &mut self,
        place: Place,
        brackets: &Brackets<'_>,
    ) -> Outcome<Option<Place>> {
        let (Place::Fields { first, count }, Subscript::Plain(expr)) =
            (place, &brackets.subscripts[0])
        else {
            return Ok(None);
        };
        let subscript = self.evaluate_subscript(expr)?;
        if self.moves(subscript, &Summary::of_read(&self.fields[first]), expr.span)? {
            return Ok(None);
        }
        Ok(Some(Place::Field(
            first + self.position_in(count, subscript, brackets)?,
        )))
    }

    pub(super) fn read(&mut self, place: Place, span: Span) -> Outcome<Value> {
        match place {
            // Its boundary may be yet to come, so it gets a leaf that no statement can have.
            Place::Field(id) if self.context.is_shape() => {
                let field = &self.fields[id];
                let set = field.point_set().map(|set| set as u32);
                Ok(self.leaf(Leaf::Neighbour(id as u32), Summary::of_shape(field), set))
            }
            Place::Scalar(_) if self.context.is_shape() => Ok(self.unknown_number()),
            Place::Field(field) => {
                let version = self.version(field, span)?;
                self.touched.insert(field);
                let field = &self.fields[field];
                Ok(self.leaf(
                    Leaf::Read(version),
                    Summary::of_read(field),
                    field.point_set().map(|set| set as u32),
                ))
            }
            Place::Fields { first, count } => self.list(count, span, |this, at| {
                this.read(Place::Field(first + at), span)
            }),
            Place::Scalar(scalar) if self.context.is_in_step() => {
                let maker = self.maker(place, Statement::Get { scalar }, span)?;
                Ok(self.leaf(
                    Leaf::Result(maker as u32),
                    Summary::of_number_in_f64(),
                    None,
                ))
            }
            Place::Scalar(scalar) => Ok(self.leaf(
                Leaf::Scalar(scalar as u32),
                Summary::of_number_in_f64(),
                None,
            )),
        }
    }

    /// Stands for a scalar or a reduction in an expression that only gives its size.
    pub(super) fn unknown_number(&mut self) -> Value {
        self.leaf(Leaf::Neighbour(u32::MAX), Summary::of_number_in_f64(), None)
    }

    pub(super) fn field_of(&self, version: Version) -> &Field {
        let maker = version
            .index()
            .checked_sub(self.state_fields)
            .filter(|_| !self.statements.is_empty());
        let made = maker.and_then(|maker| {
            self.statements[maker]
                .as_ref()
                .and_then(Statement::versioned)
        });
        &self.fields[made.unwrap_or(version.index())]
    }

    fn version(&mut self, field: FieldId, span: Span) -> Outcome<Version> {
        let place = Place::Field(field);
        let may_have_changed = self.present.has_joined || self.present.makers.contains_key(&place);
        if self.context == Context::Until || self.fields[field].is_table || !may_have_changed {
            return Ok(Version::new(field));
        }
        Ok(Version::new(
            self.state_fields + self.maker(place, Statement::Observe { field }, span)?,
        ))
    }

    /// The statement that gave a place its present value. If that is not known, `look` is emitted to name the value.
    fn maker(&mut self, place: Place, look: Statement, span: Span) -> Outcome<usize> {
        self.present
            .makers
            .get(&place)
            .copied()
            .map_or_else(|| self.emit(look, span), Ok)
    }
}
