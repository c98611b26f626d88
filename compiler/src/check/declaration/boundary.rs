//! `boundary` rules, of the state's fields and of locals.

use stencilc_grammar::ast::{self, Expr, Name};

use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::spelling::did_you_mean;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::operations::apply::warn_if_lost;
use crate::check::operations::subscript::NamedAxes;
use crate::check::values::expect::{expect_constant, expect_list_index};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Boundary, FieldId, IdRange, Mode};
use crate::region::{AXES, Axis};

/// Takes the place of wrong modes, and keeps the reads that they should cover from being errors too.
pub const STAND_IN: Modes = Modes {
    parts: [Boundary {
        low: Some(Mode::Nearest),
        high: Some(Mode::Nearest),
    }; 2],
    factor: None,
    complex_value: None,
};

/// What a rule says of the two ends of an axis.
#[derive(Clone, Copy)]
pub struct Modes {
    /// For the real part of a field, and for any imaginary part.
    parts: [Boundary; 2],
    /// The parts of `f` in `periodic(f)`, unless it is 1.
    factor: Option<[f64; 2]>,
    /// Where it has a value that no real field takes.
    complex_value: Option<Span>,
}

/// A rule as it applies to one of the names in it.
#[derive(Clone, Copy)]
pub struct FieldRule<'r> {
    pub name: Name<'r>,
    /// `None` for a single field, or for all the items of a list.
    index: Option<&'r Expr<'r>>,
    /// Empty for every axis.
    axes: &'r [Name<'r>],
    modes: Modes,
}

impl<'r> FieldRule<'r> {
    pub fn all_of(
        rule: &'r ast::Boundary<'r>,
        modes: Modes,
    ) -> impl Iterator<Item = FieldRule<'r>> {
        rule.fields.iter().map(move |(name, index)| FieldRule {
            name: *name,
            index: index.as_ref(),
            axes: &rule.axes,
            modes,
        })
    }

    /// `named` is what its name stands for.
    pub fn apply(self, evaluator: &mut Evaluator<'_>, named: Assignable) -> CheckResult<()> {
        let name = self.name;
        let fields = self.fields(evaluator, named)?;
        let is_bounded = self.bounded_axes(evaluator, fields.start)?;
        let draft = &mut evaluator.draft;
        for field in fields {
            if draft.fields.is_used(field) {
                let message = format!("`{name}` is read or assigned before its `boundary`");
                return Diagnostic::error(name.span, message)
                    .label("too late")
                    .help("put the rule straight after the declaration")
                    .into();
            }
            if let Some(value) = self.modes.complex_value
                && draft.fields.imaginary_part(field).is_none()
            {
                return Diagnostic::error(
                    value,
                    format!("`{name}` is real, but this value is complex"),
                )
                .label("this is complex")
                .help("add `: complex` to the declaration of the field")
                .into();
            }
            for axis in Axis::all().filter(|&axis| is_bounded[axis]) {
                if let Some(factor) = self.modes.factor {
                    draft.fields.set_factor(field, axis, factor);
                }
                if let Err(first) =
                    draft
                        .fields
                        .set_boundary(field, axis, self.modes.parts, name.span)
                {
                    let field = draft.fields.name(field);
                    let axis = draft.grid.name(axis);
                    let message = format!("`{field}` has two boundary rules along `{axis}`");
                    return Diagnostic::error(name.span, message)
                        .label("the second")
                        .related(first, "the first")
                        .help("a rule without `along` covers every axis: give each axis a rule of its own")
                        .into();
                }
            }
            expect_one_value_at_corners(draft, field, name)?;
        }
        Ok(())
    }

    fn fields(
        self,
        evaluator: &mut Evaluator<'_>,
        named: Assignable,
    ) -> CheckResult<IdRange<FieldId>> {
        let Some(index) = self.index else {
            return Ok(named.fields());
        };
        let Assignable::FieldList { first, count } = named else {
            let name = self.name;
            let axis = evaluator.draft.last_axis_name();
            return Diagnostic::error(index.span, format!("`{name}` is not a list of fields"))
                .label("an index")
                .help(format!(
                    "an axis comes after `along`: `boundary {name} along {axis}: ...`"
                ))
                .into();
        };
        let index = evaluator.operand(index)?;
        let position = expect_list_index(&evaluator.draft.terms, index, count)?;
        Ok(Assignable::Field(first.item(position)).fields())
    }

    fn bounded_axes(
        self,
        evaluator: &mut Evaluator<'_>,
        field: FieldId,
    ) -> CheckResult<[bool; AXES]> {
        let name = self.name;
        let has_axis = evaluator.draft.fields[field].axes();
        let mut named = NamedAxes::default();
        for &axis_name in self.axes {
            let axis = evaluator.axis_named(axis_name)?;
            named.add(&evaluator.draft.grid, axis, axis_name.span)?;
            if !has_axis[axis] {
                let message = format!("`{name}` is not over the axis `{axis_name}`");
                return Diagnostic::error(axis_name.span, message)
                    .label("it has no edge here")
                    .into();
            }
        }
        if has_axis == [false; AXES] {
            let message = format!("`{name}` is over no axis of the grid");
            return Diagnostic::error(name.span, message)
                .label("it has no edge")
                .into();
        }
        Ok(if self.axes.is_empty() {
            has_axis
        } else {
            named.mask()
        })
    }
}

/// Beyond a corner the earlier axis has the last word, but a factor applies to all that a read gives.
fn expect_one_value_at_corners(
    draft: &ProgramDraft,
    field: FieldId,
    name: Name<'_>,
) -> CheckResult<()> {
    let has_value = |mode: Option<Mode>| match mode {
        Some(Mode::Constant(value) | Mode::OddReflect(value) | Mode::OddMirror(value)) => {
            value != 0.0
        }
        _ => false,
    };
    let mut wall = None;
    for &axis in &draft.grid.axes {
        if let Some(wall) = wall
            && draft.fields.factor(field, axis).is_some()
        {
            let message = format!(
                "`{name}` has a periodic factor along `{}`, so its boundary along `{}` can have no value but 0",
                draft.grid.name(axis),
                draft.grid.name(wall)
            );
            return Diagnostic::error(name.span, message)
                .label("the two disagree beyond the corners")
                .help("hold the wall at 0, and add its value as a source")
                .into();
        }
        let mut rules = draft
            .fields
            .parts(field)
            .map(|part| draft.fields[part].boundary[axis]);
        if rules.any(|rule| has_value(rule.low) || has_value(rule.high)) {
            wall = Some(axis);
        }
    }
    Ok(())
}

/// A rule in a block. With an error in its modes, the fields still get the stand-in.
pub fn declare_local_boundary(
    evaluator: &mut Evaluator<'_>,
    written: &ast::Boundary<'_>,
) -> CheckResult<()> {
    let modes = evaluate_modes(evaluator, written);
    for rule in FieldRule::all_of(written, *modes.as_ref().unwrap_or(&STAND_IN)) {
        let named = evaluator
            .assignable_named(rule.name)?
            .ok_or(CheckFailure::REPORTED)?;
        rule.apply(evaluator, named)?;
    }
    modes?;
    Ok(())
}

pub fn evaluate_modes(
    evaluator: &mut Evaluator<'_>,
    rule: &ast::Boundary<'_>,
) -> CheckResult<Modes> {
    let low = evaluate_mode(evaluator, &rule.low)?;
    let Some(second) = &rule.high else {
        return Ok(low);
    };
    let high = evaluate_mode(evaluator, second)?;
    if low.parts[0].is_periodic() != high.parts[0].is_periodic() || low.factor != high.factor {
        let span = rule.low.span.to(second.span);
        return Diagnostic::error(span, "`periodic` pairs with no other mode")
            .label("one end is periodic")
            .help("a periodic axis joins its two ends: write `periodic` alone")
            .into();
    }
    Ok(Modes {
        parts: [0, 1].map(|part| Boundary {
            low: low.parts[part].low,
            high: high.parts[part].high,
        }),
        factor: low.factor,
        complex_value: low.complex_value.or(high.complex_value),
    })
}

/// One mode, at both ends.
fn evaluate_mode(evaluator: &mut Evaluator<'_>, written: &ast::Mode<'_>) -> CheckResult<Modes> {
    let name = written.name;
    let (with_value, what): (fn(f64) -> Mode, _) = match (written.is_negated, name.text) {
        (true, "reflect") => (Mode::OddReflect, "the value at the wall"),
        (true, "mirror") => (Mode::OddMirror, "the value at the wall"),
        (true, "none" | "periodic" | "nearest" | "constant") => {
            return Diagnostic::error(written.span, format!("there is no mode `-{name}`"))
                .label("only `reflect` and `mirror` take a minus sign")
                .maybe_help(
                    (name.text == "periodic").then_some("an antiperiodic axis is `periodic(-1)`"),
                )
                .into();
        }
        (_, "constant") if written.argument.is_none() => {
            return Diagnostic::error(name.span, "`constant` needs a value")
                .label("no value")
                .help("write `constant(0)`")
                .into();
        }
        (_, "constant") => (Mode::Constant, "the value beyond the edge"),
        (_, "periodic") if let Some(factor) = &written.argument => {
            return periodic_with_factor(evaluator, factor);
        }
        _ => {
            let mode = mode_without_value(written)?;
            return Ok(Modes {
                parts: [Boundary {
                    low: mode,
                    high: mode,
                }; 2],
                ..STAND_IN
            });
        }
    };
    let (value, complex_value) = match &written.argument {
        Some(argument) => mode_value(evaluator, argument, what)?,
        None => ([0.0; 2], None),
    };
    Ok(Modes {
        parts: value.map(|part| Boundary::both(with_value(part))),
        factor: None,
        complex_value,
    })
}

fn periodic_with_factor(evaluator: &mut Evaluator<'_>, argument: &Expr<'_>) -> CheckResult<Modes> {
    let (factor, complex_value) = mode_value(evaluator, argument, "the factor of `periodic`")?;
    if factor == [0.0; 2] || !factor.iter().all(|part| part.is_finite()) {
        return Diagnostic::error(
            argument.span,
            "the factor of `periodic` must be finite, and not 0",
        )
        .label("values beyond the low end are divided by this")
        .help("Bloch's condition is `periodic(exp(1j * phase))`")
        .into();
    }
    Ok(Modes {
        parts: [Boundary::both(Mode::Periodic); 2],
        factor: (factor != [1.0, 0.0]).then_some(factor),
        complex_value,
    })
}

/// The parts of a constant, and its span if it is complex.
fn mode_value(
    evaluator: &mut Evaluator<'_>,
    argument: &Expr<'_>,
    what: &str,
) -> CheckResult<([f64; 2], Option<Span>)> {
    let span = argument.span;
    let value = evaluator.evaluate(argument)?;
    let draft = &mut evaluator.draft;
    let mut numbers = [0.0; 2];
    for (number, part) in numbers.iter_mut().zip(draft.terms.parts(value)) {
        *number = expect_constant(&draft.terms, part.at(span), what)?;
        warn_if_lost(draft, part.at(span));
    }
    Ok((numbers, value.is_complex().then_some(span)))
}

/// `None` for the mode `none`.
fn mode_without_value(written: &ast::Mode<'_>) -> CheckResult<Option<Mode>> {
    let name = written.name;
    let mode = match name.text {
        "none" => None,
        "periodic" => Some(Mode::Periodic),
        "nearest" => Some(Mode::Nearest),
        "reflect" => Some(Mode::Reflect),
        "mirror" => Some(Mode::Mirror),
        _ => return unknown_mode(name).into(),
    };
    let Some(argument) = &written.argument else {
        return Ok(mode);
    };
    let has_odd_form = matches!(mode, Some(Mode::Reflect | Mode::Mirror));
    Diagnostic::error(argument.span, format!("`{name}` takes no value"))
        .label("remove this")
        .maybe_help(has_odd_form.then(|| format!("`-{name}(k)` has the value `k` at the wall")))
        .into()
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
