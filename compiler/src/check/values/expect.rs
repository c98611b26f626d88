//! Checks that a value is of the kind that its use needs. In each, `what` names that use, as in "an offset".

use super::restriction::RestrictionId;
use super::summary::NodeSummary;
use super::terms::TermGraph;
use super::value::{SpannedValue, Type, Value, snapped};
use crate::check::errors::CheckResult;
use crate::check::errors::limits::MAX_AXIS_SIZE;
use crate::check::errors::wording::{counted, show};
use crate::diagnostic::{Diagnostic, Span};

/// Above this, an f64 no longer holds every whole number.
const MAX_WHOLE: f64 = (1u64 << 53) as f64;

#[inline]
pub fn expect_type(terms: &TermGraph, wanted: Type, operand: SpannedValue) -> CheckResult<Value> {
    let found = terms.type_of(operand.value);
    if found == wanted {
        return Ok(operand.value);
    }
    wrong_type(wanted, found, operand.span)
}

/// A real or a complex one.
pub fn expect_any_number(terms: &TermGraph, operand: SpannedValue) -> CheckResult<Value> {
    if operand.value.is_complex() {
        return Ok(operand.value);
    }
    expect_type(terms, Type::Number, operand)
}

/// For a value that goes into `target`, which is a real field or scalar.
pub fn expect_real_for(
    terms: &TermGraph,
    target: impl std::fmt::Display,
    operand: SpannedValue,
) -> CheckResult<Value> {
    if !operand.value.is_complex() {
        return expect_type(terms, Type::Number, operand);
    }
    Diagnostic::error(
        operand.span,
        format!("{target} is real, but this value is complex"),
    )
    .label("this is complex")
    .help("add `: complex` to the declaration, or take `real(...)` of the value")
    .into()
}

#[cold]
fn wrong_type(wanted: Type, found: Type, span: Span) -> CheckResult<Value> {
    if (wanted, found) == (Type::Number, Type::Complex) {
        return Diagnostic::error(span, "expected a real number, found a complex one")
            .label("this is complex")
            .help("`real`, `imag`, `abs` and `arg` give real numbers")
            .into();
    }
    let help = match (wanted, found) {
        (Type::Number, Type::Condition) => {
            Some("conditions are not numbers: write `if condition then 1 else 0`")
        }
        (Type::Condition, Type::Number | Type::Complex) => {
            Some("numbers are not conditions: compare it, as in `a != 0`")
        }
        (_, Type::List) => Some("pick an item with a constant index, as in `c[0]`"),
        (_, Type::Function) => Some("call it, with its arguments in parentheses"),
        _ => None,
    };
    let message = format!("expected {}, found {}", wanted.describe(), found.describe());
    Diagnostic::error(span, message)
        .label(format!("this is {}", found.describe()))
        .maybe_help(help)
        .into()
}

pub fn expect_constant(terms: &TermGraph, operand: SpannedValue, what: &str) -> CheckResult<f64> {
    match expect_type(terms, Type::Number, operand)? {
        Value::Number(number) => Ok(number),
        _ => not_constant(terms, operand, what).into(),
    }
}

pub fn not_constant(terms: &TermGraph, operand: SpannedValue, what: &str) -> Diagnostic {
    let label = match operand.value {
        Value::Varying(term) => match terms.summary(term.id) {
            NodeSummary {
                has_field: true, ..
            } => "this reads a field",
            NodeSummary { has_time: true, .. } => "this depends on `t`, which is not a constant",
            NodeSummary { has_f64: true, .. } => "this depends on a scalar or a reduction",
            summary if summary.has_coordinates() || !summary.data.is_empty() => {
                "this depends on a coordinate"
            }
            _ if term.restriction != RestrictionId::NONE => "this holds a range, `zeros` or `crop`",
            _ => "this is known only when the program runs",
        },
        Value::Complex { .. } => {
            let [real, imaginary] = terms.parts(operand.value);
            let varying = if real.as_term().is_some() {
                real
            } else {
                imaginary
            };
            return not_constant(terms, varying.at(operand.span), what);
        }
        _ => "an item of this list is not",
    };
    Diagnostic::error(operand.span, format!("{what} must be constant")).label(label)
}

pub fn expect_whole(number: f64, span: Span, what: &str) -> CheckResult<i64> {
    let number = snapped(number);
    let error =
        |message| Diagnostic::error(span, message).label(format!("this is {}", show(number)));
    if number.abs() > MAX_WHOLE {
        error(format!("{what} is too large: whole numbers go up to 2^53")).into()
    } else if number.fract() != 0.0 {
        error(format!("{what} must be a whole number"))
            .help("every number is real, so `1/2` is 0.5: round it with `floor(...)`")
            .into()
    } else {
        Ok(number as i64)
    }
}

/// The position that `index` names in a list of `length` items.
pub fn expect_list_index(
    terms: &TermGraph,
    index: SpannedValue,
    length: usize,
) -> CheckResult<usize> {
    let what = "the index of a list";
    let position = expect_whole(expect_constant(terms, index, what)?, index.span, what)?;
    if (0..length as i64).contains(&position) {
        return Ok(position as usize);
    }
    let length = counted(length, "item", "items");
    Diagnostic::error(
        index.span,
        format!("the index {position} is outside a list of {length}"),
    )
    .label("out of range")
    .help("indices start at 0, and none counts from the end")
    .into()
}

/// A size without a span comes from an override, and is a whole number.
pub fn expect_axis_size(axis: &str, size: f64, span: Option<Span>) -> CheckResult<i64> {
    let error = |message| Diagnostic::error(span, message).label(format!("this is {}", show(size)));
    if size > MAX_AXIS_SIZE as f64 {
        let points = show(size);
        return error(format!(
            "{points} points along `{axis}` do not fit in any memory"
        ))
        .into();
    }
    if size < 1.0 {
        return error(format!("the size of `{axis}` must be at least 1")).into();
    }
    match span {
        Some(span) => expect_whole(size, span, &format!("the size of `{axis}`")),
        None => Ok(size as i64),
    }
}

pub fn unequal_lengths(one: usize, other: usize, span: Span) -> Diagnostic {
    let one = counted(one, "item", "items");
    Diagnostic::error(
        span,
        format!("this pairs a list of {one} with one of {other}"),
    )
    .label("the lengths differ")
    .help("lists are combined item by item, and a single value goes with every item")
}
