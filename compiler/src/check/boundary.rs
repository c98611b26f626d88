//! `boundary` rules, of the state's fields and of locals.

use stencilc_grammar::ast::{self, Expr, Name};

use super::checker::Checker;
use super::failure::{Failure, Outcome};
use super::place::Place;
use super::spelling::did_you_mean;
use super::value::Value;
use crate::diagnostic::Diagnostic;
use crate::program::{Boundary, FieldId, Mode};
use crate::region::{AXES, Axis};

/// Takes the place of wrong modes, and keeps the reads that they should cover from being errors too.
pub const STAND_IN: Boundary = Boundary {
    low: Some(Mode::Nearest),
    high: Some(Mode::Nearest),
};

/// A rule as it applies to one of the names in it.
#[derive(Clone, Copy)]
pub struct Rule<'r> {
    pub name: Name<'r>,
    pub index: Option<&'r Expr<'r>>,
    pub axes: &'r [Name<'r>],
    pub boundary: Boundary,
}

impl<'r> Rule<'r> {
    pub fn all_of(
        rule: &'r ast::Boundary<'r>,
        boundary: Boundary,
    ) -> impl Iterator<Item = Rule<'r>> {
        rule.fields.iter().map(move |(name, index)| Rule {
            name: *name,
            index: index.as_ref(),
            axes: &rule.axes,
            boundary,
        })
    }
}

impl Checker<'_> {
    pub(super) fn local_boundary(&mut self, written: &ast::Boundary<'_>) -> Outcome<()> {
        let boundary = self.modes(written);
        for rule in Rule::all_of(written, *boundary.as_ref().unwrap_or(&STAND_IN)) {
            let place = self.place_named(rule.name)?.ok_or(Failure::REPORTED)?;
            self.set_boundary(place, rule)?;
        }
        boundary.map(drop)
    }

    pub(super) fn modes(&mut self, rule: &ast::Boundary<'_>) -> Outcome<Boundary> {
        let low = self.mode(&rule.low)?;
        let Some(second) = &rule.high else {
            return Ok(Boundary { low, high: low });
        };
        let high = self.mode(second)?;
        if (low == Some(Mode::Periodic)) != (high == Some(Mode::Periodic)) {
            return Diagnostic::error(
                rule.low.span.to(second.span),
                "`periodic` pairs with no other mode",
            )
            .label("one end is periodic")
            .help("a periodic axis joins its two ends: write `periodic` alone")
            .into();
        }
        Ok(Boundary { low, high })
    }

    fn mode(&mut self, written: &ast::Mode<'_>) -> Outcome<Option<Mode>> {
        let (name, argument) = (written.name, written.argument.as_ref());
        let mut value = |what| {
            let Some(argument) = argument else {
                return Outcome::Ok(0.0);
            };
            let value = self.evaluate_constant(argument, what)?;
            self.warn_if_lost(Value::Number(value), argument.span);
            Ok(value)
        };
        let mode = match (written.is_negated, name.text) {
            (true, "reflect") => {
                return Ok(Some(Mode::OddReflect(value("the value at the wall")?)));
            }
            (true, "mirror") => return Ok(Some(Mode::OddMirror(value("the value at the wall")?))),
            (true, "none" | "periodic" | "nearest" | "constant") => {
                let error = Diagnostic::error(written.span, format!("there is no mode `-{name}`"));
                return error
                    .label("only `reflect` and `mirror` take a minus sign")
                    .into();
            }
            (_, "constant") if argument.is_some() => {
                return Ok(Some(Mode::Constant(value("the value beyond the edge")?)));
            }
            (_, "constant") => {
                let error =
                    Diagnostic::error(name.span, "`constant` needs a value").label("no value");
                return error.help("write `constant(0)`").into();
            }
            (_, "none") => None,
            (_, "periodic") => Some(Mode::Periodic),
            (_, "nearest") => Some(Mode::Nearest),
            (_, "reflect") => Some(Mode::Reflect),
            (_, "mirror") => Some(Mode::Mirror),
            _ => return unknown_mode(name).into(),
        };
        let Some(argument) = argument else {
            return Ok(mode);
        };
        let has_odd_form = matches!(mode, Some(Mode::Reflect | Mode::Mirror));
        Diagnostic::error(argument.span, format!("`{name}` takes no value"))
            .label("remove this")
            .maybe_help(has_odd_form.then(|| format!("`-{name}(k)` has the value `k` at the wall")))
            .into()
    }

    pub(super) fn set_boundary(&mut self, place: Place, rule: Rule<'_>) -> Outcome<()> {
        let name = rule.name;
        let fields = match (place, rule.index) {
            (_, None) => place.fields(),
            (Place::Fields { first, count }, Some(index)) => {
                let value = self.evaluate(index)?;
                Place::Field(first + self.index_below(count, value, index.span)?).fields()
            }
            (_, Some(index)) => {
                return Diagnostic::error(index.span, format!("`{name}` is not a list of fields"))
                    .label("an index")
                    .help(format!(
                        "an axis comes after `along`: `boundary {name} along {}: ...`",
                        self.last_axis_name()
                    ))
                    .into();
            }
        };
        let axes = self.bounded_axes(fields.start, rule)?;
        for field in fields {
            if self.touched.contains(&field) {
                return Diagnostic::error(
                    name.span,
                    format!("`{name}` is read or assigned before its `boundary`"),
                )
                .label("too late")
                .help("put the rule straight after the declaration")
                .into();
            }
            for axis in Axis::all().filter(|&axis| axes[axis]) {
                if let Some(first) = self.boundary_rules.insert((field, axis), name.span) {
                    let (field, axis) = (&self.fields[field].name, self.grid.name(axis));
                    return Diagnostic::error(name.span, format!("`{field}` has two boundary rules along `{axis}`"))
                        .label("the second")
                        .related(first, "the first")
                        .help("a rule without `along` covers every axis: give each axis a rule of its own")
                        .into();
                }
                self.fields[field].boundary[axis] = rule.boundary;
            }
        }
        Ok(())
    }

    fn bounded_axes(
        &mut self,
        field: FieldId,
        Rule { name, axes, .. }: Rule<'_>,
    ) -> Outcome<[bool; AXES]> {
        let has = self.fields[field].axes();
        let mut named = [None; AXES];
        for &axis_name in axes {
            let axis = self.named_axis(axis_name)?;
            self.name_once(&mut named, axis, axis_name.span)?;
            if !has[axis] {
                let message = format!("`{name}` is not over the axis `{axis_name}`");
                return Diagnostic::error(axis_name.span, message)
                    .label("it has no edge here")
                    .into();
            }
        }
        if has == [false; AXES] {
            let message = format!("`{name}` is over no axis of the grid");
            return Diagnostic::error(name.span, message)
                .label("it has no edge")
                .into();
        }
        Ok(if axes.is_empty() {
            has
        } else {
            named.map(|span| span.is_some())
        })
    }
}

fn unknown_mode(name: Name<'_>) -> Diagnostic {
    let help = match name.text {
        "wrap" | "cyclic" => Some("write `periodic`".into()),
        "edge" | "clamp" => Some("write `nearest`".into()),
        "symmetric" => Some("write `reflect`".into()),
        "neumann" => Some("no flux is `mirror` through the edge points, `reflect` half a cell out".into()),
        "odd" | "antisymmetric" => Some("write `-reflect` or `-mirror`".into()),
        "zero" | "fixed" | "dirichlet" => {
            Some("write `constant(0)`, or `-reflect` for 0 half a cell out; with no rule the edges stay fixed".into())
        }
        other => did_you_mean(other, ["none", "periodic", "nearest", "reflect", "mirror", "constant"]),
    };
    Diagnostic::error(name.span, format!("unknown boundary mode `{name}`"))
        .label("expected `periodic`, `nearest`, `reflect`, `mirror`, `-reflect`, `-mirror`, `constant(k)` or `none`")
        .maybe_help(help)
}
