//! `boundary` rules, of the state's fields and of locals.

use stencilc_grammar::ast::{self, Expr, Name};

use crate::check::draft::Assignable;
use crate::check::errors::spelling::did_you_mean;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::operations::apply::warn_if_lost;
use crate::check::operations::subscript::NamedAxes;
use crate::check::values::expect::{expect_constant, expect_list_index};
use crate::check::values::{IndexAxis, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{Boundary, ElementType, FieldId, IdRange, Mode};

/// Takes the place of wrong modes, and keeps the reads that they should cover from being errors too.
pub const STAND_IN: Modes = Modes {
    parts: [Boundary {
        low: Some(Mode::Nearest),
        high: Some(Mode::Nearest),
    }; 2],
    factor: None,
    values: [None; 2],
};

/// The value in the parentheses of a mode.
#[derive(Clone, Copy)]
struct ModeValue {
    parts: [f64; 2],
    is_complex: bool,
    span: Span,
}

/// What a rule says of the two ends of an axis.
#[derive(Clone, Copy)]
pub struct Modes {
    /// For the real part of a field, and for any imaginary part.
    parts: [Boundary; 2],
    /// The parts of `f` in `periodic(f)`, unless it is 1.
    factor: Option<[f64; 2]>,
    /// Of the low end and of the high one.
    values: [Option<ModeValue>; 2],
}

/// A rule as it applies to one of the names in it.
#[derive(Clone, Copy)]
pub struct FieldRule<'r> {
    pub name: Name<'r>,
    /// `None` for a single field, or for all the items of a list.
    index: Option<&'r Expr<'r>>,
    /// Empty for every axis of the grid.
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
        let axes = self.bounded_axes(evaluator, fields.start)?;
        let draft = &mut evaluator.draft;
        for field in fields {
            if draft.fields.is_used(field) {
                let message = format!("`{name}` is read or assigned before its `boundary`");
                return Diagnostic::error(name.span, message)
                    .label("too late")
                    .help("put the rule straight after the declaration")
                    .into();
            }
            for value in self.modes.values.into_iter().flatten() {
                if value.is_complex && draft.fields.imaginary_part(field).is_none() {
                    return Diagnostic::error(
                        value.span,
                        format!("`{name}` is real, but this value is complex"),
                    )
                    .label("this is complex")
                    .help("add `: complex` to the declaration of the field")
                    .into();
                }
                if draft.fields[field].element != ElementType::F64 {
                    for part in value.parts {
                        warn_if_lost(draft, Value::Number(part).at(value.span));
                    }
                }
            }
            for &axis in &axes {
                if let Some(factor) = self.modes.factor {
                    draft.fields.set_factor(field, axis, factor);
                }
                if let Err(first) =
                    draft
                        .fields
                        .set_boundary(field, axis, self.modes.parts, name.span)
                {
                    let field = draft.fields.name(field);
                    let axis = draft.axis_name(axis);
                    let message = format!("`{field}` has two boundary rules along `{axis}`");
                    return Diagnostic::error(name.span, message)
                        .label("the second")
                        .related(first, "the first")
                        .help("a rule without `along` covers every axis: give each axis a rule of its own")
                        .into();
                }
            }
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
    ) -> CheckResult<Vec<IndexAxis>> {
        let name = self.name;
        let mut named = NamedAxes::default();
        let mut axes = Vec::new();
        for &axis_name in self.axes {
            let axis = evaluator.index_axis_named(axis_name)?;
            named.add(&evaluator.draft, axis, axis_name.span)?;
            if !evaluator.draft.fields[field].has(axis.into()) {
                let message = format!("`{name}` is not over the axis `{axis_name}`");
                return Diagnostic::error(axis_name.span, message)
                    .label("it has no edge here")
                    .into();
            }
            axes.push(axis);
        }
        let draft = &evaluator.draft;
        let field = &draft.fields[field];
        if self.axes.is_empty() {
            let on_grid = draft.grid.axes.iter().filter(|&&axis| field.axes()[axis]);
            axes.extend(on_grid.map(|&axis| IndexAxis::Grid(axis)));
        }
        if axes.is_empty() {
            let help = field.layers().axes().next().map(|axis| {
                let axis = draft.axis_name(IndexAxis::Data(axis));
                format!("a data axis must be named: `boundary {name} along {axis}: ...`")
            });
            return Diagnostic::error(name.span, format!("`{name}` is over no axis of the grid"))
                .label("it has no edge")
                .maybe_help(help)
                .into();
        }
        Ok(axes)
    }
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
        values: [low.values[0], high.values[0]],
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
    let value = match &written.argument {
        Some(argument) => Some(mode_value(evaluator, argument, what)?),
        None => None,
    };
    let parts = value.map_or([0.0; 2], |value| value.parts);
    Ok(Modes {
        parts: parts.map(|part| Boundary::both(with_value(part))),
        factor: None,
        values: [value, None],
    })
}

fn periodic_with_factor(evaluator: &mut Evaluator<'_>, argument: &Expr<'_>) -> CheckResult<Modes> {
    let value = mode_value(evaluator, argument, "the factor of `periodic`")?;
    let factor = value.parts;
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
        values: [Some(value), None],
    })
}

fn mode_value(
    evaluator: &mut Evaluator<'_>,
    argument: &Expr<'_>,
    what: &str,
) -> CheckResult<ModeValue> {
    let span = argument.span;
    let value = evaluator.evaluate(argument)?;
    let terms = &evaluator.draft.terms;
    let mut parts = [0.0; 2];
    for (number, part) in parts.iter_mut().zip(terms.parts(value)) {
        *number = expect_constant(terms, part.at(span), what)?;
    }
    Ok(ModeValue {
        parts,
        is_complex: value.is_complex(),
        span,
    })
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
