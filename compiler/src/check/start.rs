//! The fields and scalars of the state, and their start values.

use rustc_hash::FxHashMap;
use stencilc_grammar::ast::{self, Expr};

use super::assign::ONE_NUMBER;
use super::boundary::{Rule, STAND_IN};
use super::budget::NODE_WORK;
use super::checker::{Checker, Context};
use super::defines::Defines;
use super::failure::Outcome;
use super::names::Binding;
use super::outline::{Outline, State};
use super::place::Place;
use super::reach::Window;
use super::value::{Term, Type, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    Declared, Dimension, FieldId, FieldList, Formula, NodeId, Reduction, Scalar, ScalarId,
};
use crate::region::Region;

impl<'a> Checker<'a> {
    /// A field gets its boundaries straight after its declaration, wherever they stand: before anything reads it.
    pub(super) fn declare_state(&mut self, outline: &Outline<'a>, defines: &Defines<'a>) {
        let mut rules: FxHashMap<usize, Vec<Rule<'_>>> = FxHashMap::default();
        for written in &outline.boundaries {
            let boundary = self
                .attempt(Context::Constant, |this| this.modes(written))
                .unwrap_or(STAND_IN);
            for rule in Rule::all_of(written, boundary) {
                let pick = |binding| {
                    if let Binding::Field(index) = binding {
                        Some(index as usize)
                    } else {
                        None
                    }
                };
                if let Some(index) = self.attempt(Context::Constant, |this| {
                    this.names.expect(rule.name, "a field", pick)
                }) {
                    rules.entry(index).or_default().push(rule);
                }
            }
        }
        for (index, declared) in outline.state.iter().enumerate() {
            let place = match declared {
                State::Field(field) => {
                    self.attempt(Context::Start, |this| this.declare_field(field))
                }
                State::Scalar(scalar) => Some(self.declare_scalar(scalar, defines)),
            };
            self.state.push(place);
            self.declare_postponed();
            let Some(place) = place else { continue };
            for rule in rules.remove(&index).unwrap_or_default() {
                self.attempt(Context::Constant, |this| this.set_boundary(place, rule));
            }
        }
        self.state_fields = self.fields.len();
    }

    fn declare_field(&mut self, field: &ast::Field<'_>) -> Outcome<Place> {
        let shape = self.declared_shape(field)?;
        let span = field
            .start
            .as_ref()
            .map_or(field.name.span, |start| start.span);
        let value = field
            .start
            .as_ref()
            .map_or(Ok(Value::Number(0.0)), |start| self.evaluate(start))?;
        let place = self.add_fields(field.name, shape, value, span)?;
        self.start_order.extend(place.fields().map(Declared::Field));
        if let Place::Fields { .. } = place {
            self.field_lists.push(FieldList {
                name: field.name.text.into(),
                items: place.fields(),
            });
        }
        // From here on the field can be used, whatever is wrong with its start value.
        self.attempt(Context::Start, |this| {
            let shares = this.shares(place, value, span)?;
            shares
                .into_iter()
                .try_for_each(|(id, term)| this.start_field(id, field.name.text, term, span))
        });
        Ok(place)
    }

    fn start_field(&mut self, id: FieldId, name: &str, term: Term, span: Span) -> Outcome<()> {
        let (summary, window, field) = (
            self.terms.summary(term.id),
            self.terms.window(term.window),
            &self.fields[id],
        );
        let axes = self
            .grid
            .axes
            .iter()
            .copied()
            .filter(|&axis| summary.along[axis].varies() || window.limits(axis));
        let mut needed = (axes.map(|axis| (Dimension::Axis(axis), self.grid.name(axis))))
            .chain(summary.time.then_some((Dimension::Time, "t")))
            .chain(term.set.map(|set| {
                (
                    Dimension::Points(set as usize),
                    self.names.point_sets[set as usize].text,
                )
            }));
        if let Some((missing, axis)) = needed.find(|(dimension, _)| !field.has(*dimension)) {
            let help = match missing {
                _ if field.is_table => format!("add `{axis}` to the axes of `{name}`"),
                Dimension::Time => {
                    format!("assign `{name}` in the step, or declare a read-only `field {name}[t]`")
                }
                _ => format!("a value for each point is declared as `field {name}[{axis}]`"),
            };
            let message = format!(
                "the start value of `{name}` depends on `{axis}`, which is not one of its axes"
            );
            return Diagnostic::error(span, message)
                .label(format!("this varies with `{axis}`"))
                .help(help)
                .into();
        }
        let region = self.covered(term, &Window::OPEN, field.size, span)?;
        self.fields[id].start = self.start_formula(term.id, span)?;
        self.fields[id].start_region = (region != self.fields[id].region()).then_some(region);
        Ok(())
    }

    fn start_formula(&mut self, value: NodeId, span: Span) -> Outcome<Formula> {
        // Any number of items may copy one large expression.
        self.budget
            .work(NODE_WORK * self.terms.graph.below(value).len(), span)?;
        Ok(Formula::extract(&self.terms.graph, value))
    }

    fn declare_scalar(&mut self, scalar: &ast::Scalar<'_>, defines: &Defines<'a>) -> Place {
        let given = defines.value(scalar.name.text).or(scalar.start.as_ref());
        let start = self.attempt(Context::Start, |this| {
            this.scalar_start(given, scalar.name.span)
        });
        let name = scalar.name.text.into();
        Place::Scalar(self.add_scalar(Scalar {
            name,
            start: start.unwrap_or_default(),
            reduced: None,
        }))
    }

    fn scalar_start(&mut self, given: Option<&Expr<'_>>, name: Span) -> Outcome<Formula> {
        let span = given.map_or(name, |given| given.span);
        let value = given.map_or(Ok(Value::Number(0.0)), |given| {
            self.evaluate_as(Type::Number, given)
        })?;
        let id = self.term(value).id;
        self.timeless(id, span, "the start value of a scalar")?;
        self.uniform(value, span, "the start value of a scalar", ONE_NUMBER)
    }

    /// A reduction in a start value is that of a hidden scalar.
    pub(super) fn reduce_at_start(
        &mut self,
        reduction: Reduction,
        region: Region,
        value: NodeId,
        span: Span,
    ) -> Outcome<ScalarId> {
        self.budget.operation(span)?;
        self.timeless(value, span, "a reduction in a start value")?;
        if let Some(&known) = self.start_reductions.get(&(reduction, region, value)) {
            return Ok(known);
        }
        let name = format!("reduction.{}", self.start_reductions.len());
        let start = self.start_formula(value, span)?;
        let scalar = self.add_scalar(Scalar {
            name,
            start,
            reduced: Some((reduction, region)),
        });
        self.start_reductions
            .insert((reduction, region, value), scalar);
        Ok(scalar)
    }

    fn timeless(&self, value: NodeId, span: Span, what: &str) -> Outcome<()> {
        if !self.terms.summary(value).time {
            return Ok(());
        }
        Diagnostic::error(span, format!("{what} cannot depend on `t`"))
            .label("it is computed once, before the steps")
            .help("compute it in the step")
            .into()
    }

    fn add_scalar(&mut self, scalar: Scalar) -> ScalarId {
        self.start_order.push(Declared::Scalar(self.scalars.len()));
        self.scalars.push(scalar);
        self.scalars.len() - 1
    }
}
