//! `boundary` rules, of the state's fields and of locals.

use stencilc_grammar::ast::{self, Expr, Name};

use crate::check::draft::Assignable;
use crate::check::errors::spelling::did_you_mean;
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::operations::apply::warn_if_lost;
use crate::check::operations::subscript::NamedAxes;
use crate::check::values::Value;
use crate::check::values::expect::expect_list_index;
use crate::diagnostic::Diagnostic;
use crate::program::{Boundary, FieldId, IdRange, Mode};
use crate::region::{AXES, Axis};

/// Takes the place of wrong modes, and keeps the reads that they should cover from being errors too.
pub const STAND_IN: Boundary = Boundary {
    low: Some(Mode::Nearest),
    high: Some(Mode::Nearest),
};

/// A rule as it applies to one of the names in it.
#[derive(Clone, Copy)]
pub struct FieldRule<'r> {
    pub name: Name<'r>,
    /// `None` for a single field, or for all the items of a list.
    index: Option<&'r Expr<'r>>,
    /// Empty for every axis.
    axes: &'r [Name<'r>],
    boundary: Boundary,
}

impl<'r> FieldRule<'r> {
    pub fn all_of(
        rule: &'r ast::Boundary<'r>,
        boundary: Boundary,
    ) -> impl Iterator<Item = FieldRule<'r>> {
        rule.fields.iter().map(move |(name, index)| FieldRule {
            name: *name,
            index: index.as_ref(),
            axes: &rule.axes,
            boundary,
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
            for axis in Axis::all().filter(|&axis| is_bounded[axis]) {
                if let Err(first) = draft
                    .fields
                    .set_boundary(field, axis, self.boundary, name.span)
                {
                    let field = &draft.fields[field].name;
                    let axis = draft.grid.name(axis);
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

/// A rule in a block. With an error in its modes, the fields still get the stand-in.
pub fn declare_local_boundary(
    evaluator: &mut Evaluator<'_>,
    written: &ast::Boundary<'_>,
) -> CheckResult<()> {
    let boundary = evaluate_modes(evaluator, written);
    for rule in FieldRule::all_of(written, *boundary.as_ref().unwrap_or(&STAND_IN)) {
        let named = evaluator
            .assignable_named(rule.name)?
            .ok_or(CheckFailure::REPORTED)?;
        rule.apply(evaluator, named)?;
    }
    boundary?;
    Ok(())
}

pub fn evaluate_modes(
    evaluator: &mut Evaluator<'_>,
    rule: &ast::Boundary<'_>,
) -> CheckResult<Boundary> {
    let low = evaluate_mode(evaluator, &rule.low)?;
    let Some(second) = &rule.high else {
        return Ok(Boundary { low, high: low });
    };
    let high = evaluate_mode(evaluator, second)?;
    if (low == Some(Mode::Periodic)) != (high == Some(Mode::Periodic)) {
        let span = rule.low.span.to(second.span);
        return Diagnostic::error(span, "`periodic` pairs with no other mode")
            .label("one end is periodic")
            .help("a periodic axis joins its two ends: write `periodic` alone")
            .into();
    }
    Ok(Boundary { low, high })
}

/// `None` for the mode `none`.
fn evaluate_mode(
    evaluator: &mut Evaluator<'_>,
    written: &ast::Mode<'_>,
) -> CheckResult<Option<Mode>> {
    let name = written.name;
    let mut value = |what| mode_value(evaluator, written, what);
    let mode = match (written.is_negated, name.text) {
        (true, "reflect") => Mode::OddReflect(value("the value at the wall")?),
        (true, "mirror") => Mode::OddMirror(value("the value at the wall")?),
        (true, "none" | "periodic" | "nearest" | "constant") => {
            return Diagnostic::error(written.span, format!("there is no mode `-{name}`"))
                .label("only `reflect` and `mirror` take a minus sign")
                .into();
        }
        (_, "constant") if written.argument.is_none() => {
            return Diagnostic::error(name.span, "`constant` needs a value")
                .label("no value")
                .help("write `constant(0)`")
                .into();
        }
        (_, "constant") => Mode::Constant(value("the value beyond the edge")?),
        _ => return mode_without_value(written),
    };
    Ok(Some(mode))
}

/// 0 if none is written.
fn mode_value(
    evaluator: &mut Evaluator<'_>,
    written: &ast::Mode<'_>,
    what: &str,
) -> CheckResult<f64> {
    let Some(argument) = &written.argument else {
        return Ok(0.0);
    };
    let value = evaluator.evaluate_constant(argument, what)?;
    warn_if_lost(&mut evaluator.draft, Value::Number(value).at(argument.span));
    Ok(value)
}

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
