//! The declarations of fields: their axes and sizes, and the items of a list.

use stencilc_grammar::ast::{self, Name};

use super::budget::STATEMENT_WORK;
use super::checker::Checker;
use super::failure::Outcome;
use super::limits::MAX_FIELDS;
use super::names::Binding;
use super::place::Place;
use super::value::Value;
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Boundary, Dimension, Field, Formula};
use crate::region::{AXES, Point, by_axis};

/// What the brackets in the declaration of a field say.
pub struct Shape {
    dimensions: Vec<Dimension>,
    /// `None` if it states no size, and so takes that of its start value.
    size: Option<Point>,
    pub is_table: bool,
}

impl Checker<'_> {
    pub(super) fn whole_grid(&self) -> Vec<Dimension> {
        self.grid
            .axes
            .iter()
            .copied()
            .map(Dimension::Axis)
            .collect()
    }

    pub(super) fn declared_shape(&mut self, field: &ast::Field<'_>) -> Outcome<Shape> {
        let whole_grid = self.whole_grid();
        if field.axes.is_empty() {
            return Ok(Shape {
                dimensions: whole_grid,
                size: None,
                is_table: false,
            });
        }
        let dimensions = self.dimensions(field.axes.iter().map(|(name, _)| *name))?;
        let mut size = None;
        for (dimension, (name, stated)) in dimensions.iter().zip(&field.axes) {
            let Some(stated) = stated else { continue };
            let Dimension::Axis(axis) = *dimension else {
                return Diagnostic::error(
                    stated.span,
                    "only an axis of the grid can have its own size",
                )
                .label("remove this")
                .help(format!(
                    "a table over `{name}` has a value for each step, or for each point of a set"
                ))
                .into();
            };
            size.get_or_insert(self.grid.size)[axis] = self.evaluate_size(*name, stated)?;
        }
        Ok(Shape {
            is_table: size.is_none() || dimensions != whole_grid,
            dimensions,
            size,
        })
    }

    fn dimensions<'s>(&mut self, names: impl Iterator<Item = Name<'s>>) -> Outcome<Vec<Dimension>> {
        let mut dimensions = Vec::new();
        for name in names {
            let dimension = match self.names.binding(name) {
                // In a procedure an axis may be a parameter.
                Binding::Local(..) => Dimension::Axis(self.named_axis(name)?),
                _ => self.names.expect(
                    name,
                    "an axis, `t` or a point set",
                    |binding| match binding {
                        Binding::Axis(axis) => Some(Dimension::Axis(axis)),
                        Binding::Time => Some(Dimension::Time),
                        Binding::Points(set) => Some(Dimension::Points(set as usize)),
                        _ => None,
                    },
                )?,
            };
            let is_set = |dimension: &Dimension| matches!(dimension, Dimension::Points(_));
            if dimensions.contains(&dimension) {
                return Diagnostic::error(name.span, format!("the axis `{name}` is named twice"))
                    .label("named again")
                    .into();
            }
            if is_set(&dimension) && dimensions.iter().any(is_set) {
                return Diagnostic::error(name.span, "a field may be over only one point set")
                    .label("the second")
                    .into();
            }
            dimensions.push(dimension);
        }
        Ok(dimensions)
    }

    /// Adds one field, or one for each item if its first `value`, which stands at `span`, is a list.
    pub(super) fn add_fields(
        &mut self,
        name: Name<'_>,
        Shape {
            dimensions,
            size,
            is_table,
        }: Shape,
        value: Value,
        span: Span,
    ) -> Outcome<Place> {
        let first = self.fields.len();
        let place = match self.items(value) {
            None => Place::Field(first),
            Some([]) => {
                return Diagnostic::error(span, "a list of fields needs an item")
                    .label("this is empty")
                    .into();
            }
            Some(items) if items.iter().any(|&item| self.items(item).is_some()) => {
                return Diagnostic::error(span, "a list of fields is one level deep")
                    .label("this holds lists")
                    .help("number the items with one index, as in `f[3*i + j]`")
                    .into();
            }
            Some(items) => Place::Fields {
                first,
                count: items.len(),
            },
        };
        let size = size.map_or_else(|| self.size_of(value, span), Ok)?;
        let size =
            by_axis(|axis| if dimensions.contains(&Dimension::Axis(axis)) { size } else { self.grid.size }[axis]);
        self.widest = by_axis(|axis| self.widest[axis].max(size[axis]));
        self.live_fields += place.fields().len();
        if self.live_fields > MAX_FIELDS {
            let error = Diagnostic::error(name.span, "a program has at most 1,024 fields")
                .label("the limit is passed here")
                .help("each item of a list counts, and each local until its block ends");
            return self.give_up(error);
        }
        self.budget.work(
            place.fields().len() * (2 * STATEMENT_WORK + name.text.len() / 4),
            span,
        )?;
        self.fields.extend(place.fields().map(|field| Field {
            name: if let Place::Field(_) = place {
                name.text.into()
            } else {
                format!("{name}[{}]", field - first)
            },
            dimensions: dimensions.clone(),
            size,
            is_table,
            start: Formula::default(),
            start_region: None,
            boundary: [Boundary::NONE; AXES],
        }));
        Ok(place)
    }
}
