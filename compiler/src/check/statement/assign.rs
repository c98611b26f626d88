//! Assignments to fields, to lists of them and to scalars.

use stencilc_grammar::ast::{Assignment, Brackets, Expr, Name, Subscript};

use super::source::{expect_addition, inject};
use super::store::store;
use crate::check::declaration::field::scalar_formulas;
use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::names::{Binding, Names, Role};
use crate::check::operations::edges::indices_of;
use crate::check::operations::emit::emit;
use crate::check::operations::operator::binary;
use crate::check::operations::read::{read, why_read_only};
use crate::check::operations::subscript::{CoordinateLimit, NamedAxes};
use crate::check::values::expect::expect_any_number;
use crate::check::values::{Restriction, SpannedValue};
use crate::diagnostic::Diagnostic;
use crate::program::{ScalarId, Statement};

pub fn assign(evaluator: &mut Evaluator<'_>, assignment: &Assignment<'_>) -> CheckResult<()> {
    let name = assignment.target;
    let (target, brackets) = left_side(evaluator, assignment)?;
    evaluator
        .draft
        .budget
        .work(target.fields().len(), assignment.span)?;
    for field in target.fields() {
        evaluator.draft.fields.note_use(field);
    }
    let mut region = Restriction::NONE;
    if let Some(brackets) = brackets {
        if let Some(set) = evaluator.point_set_in(brackets)? {
            expect_addition(assignment)?;
            let right = right_side(evaluator, target, &assignment.value)?;
            return inject(&mut evaluator.draft, target, set, right, assignment);
        }
        region = named_region(evaluator, name, target, brackets)?;
    }

    let mut right = right_side(evaluator, target, &assignment.value)?;
    let draft = &mut evaluator.draft;
    if let Some(operator) = assignment.update {
        let old = read(draft, target, name.span)?.at(name.span);
        right.value = binary(draft, operator, [old, right], assignment.span)?;
    }
    match target {
        Assignable::Scalar(scalar) => set_scalar(draft, scalar, right),
        _ => store(draft, target, right, &region, false),
    }
}

/// What is assigned, and the brackets that hold its region or its point set.
fn left_side<'b, 's>(
    evaluator: &mut Evaluator<'_>,
    assignment: &'b Assignment<'s>,
) -> CheckResult<(Assignable, Option<&'b Brackets<'s>>)> {
    let name = assignment.target;
    let mut target = writable(evaluator, name)?;
    let mut brackets = &assignment.brackets[..];
    if let [first, rest @ ..] = brackets
        && let Some(item) = evaluator.item_of(target, first)?
    {
        target = item;
        brackets = rest;
    }
    match (target, brackets) {
        (Assignable::Scalar(_), [first, ..]) => {
            Diagnostic::error(first.span, format!("the scalar `{name}` is one number"))
                .label("it has no items and no regions")
                .into()
        }
        (_, [first, second, ..]) => {
            // An index on what is no list is the better error.
            if let Subscript::Plain(_) = first.subscripts[0] {
                named_region(evaluator, name, target, first)?;
            }
            Diagnostic::error(second.span, "the left side takes one region")
                .label("the second")
                .help("name all its axes in one pair of brackets, after any index: `f[3][y = 0, x = 1..5]`")
                .into()
        }
        _ => Ok((target, brackets.first())),
    }
}

fn right_side(
    evaluator: &mut Evaluator<'_>,
    target: Assignable,
    expr: &Expr<'_>,
) -> CheckResult<SpannedValue> {
    match target {
        Assignable::FieldList { .. } => evaluator.operand(expr),
        Assignable::Field(_) | Assignable::Scalar(_) => {
            let operand = evaluator.operand(expr)?;
            expect_any_number(&evaluator.draft.terms, operand)?;
            Ok(operand)
        }
    }
}

fn writable(evaluator: &Evaluator<'_>, name: Name<'_>) -> CheckResult<Assignable> {
    let Some(target) = evaluator.assignable_named(name)? else {
        return Err(not_assignable(evaluator.names, name));
    };
    if let Some(field) = target.fields().next()
        && let Some(reason) =
            why_read_only(&evaluator.draft, &evaluator.draft.fields[field].dimensions)
    {
        return Diagnostic::error(name.span, format!("`{name}` is read-only, because {reason}"))
            .label("cannot be assigned")
            .help("a field that is assigned has up to two data axes, and then axes of the grid or a point set")
            .into();
    }
    Ok(target)
}

fn not_assignable(names: &Names<'_>, name: Name<'_>) -> CheckFailure {
    let binding = names.binding(name);
    let wrong_kind = names.wrong_kind(name, binding, "a field or a scalar");
    let error = match binding {
        // Such a local cannot be assigned only if its declaration has an error.
        Binding::Broken | Binding::Local(_, Role::Field | Role::Scalar) => {
            return CheckFailure::REPORTED;
        }
        Binding::Local(_, Role::Parameter) => {
            let message = format!("`{name}` stands for a value here, so it cannot be assigned");
            Diagnostic::error(name.span, message)
                .label("its argument is as a `let`")
                .help("pass just the name of a field or a scalar, or an item of a list of fields")
        }
        Binding::Const(_) | Binding::Let(_) | Binding::Local(_, Role::Let) => wrong_kind.help(
            "declare a `field` or a `scalar` to assign, or name the new value with another `let`",
        ),
        _ => wrong_kind,
    };
    error.into()
}

fn named_region(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    target: Assignable,
    brackets: &Brackets<'_>,
) -> CheckResult<Restriction> {
    let field = target.fields().start;
    let mut region = Restriction::NONE;
    let mut named = NamedAxes::default();
    for subscript in &brackets.subscripts {
        let (Subscript::Fixed(axis, _) | Subscript::Range(axis, _)) = subscript else {
            let axis = evaluator.draft.last_axis_name();
            let help = format!(
                "`{name} = ...` gives every point its next value, and `{name}[{axis} = 0] = ...` a part of them"
            );
            return Diagnostic::error(
                subscript.span(),
                "the left side takes a region, not an offset or an index",
            )
            .label("expected `axis = coordinate` or `axis = range`")
            .help(help)
            .into();
        };
        let written = *axis;
        let axis = evaluator.index_axis_named(written)?;
        named.add(&evaluator.draft, axis, subscript.span())?;
        if !evaluator.draft.fields[field].has(axis.into()) {
            return Diagnostic::error(
                written.span,
                format!("`{name}` is not over the axis `{written}`"),
            )
            .label("it has one value all along this")
            .into();
        }
        let indices = indices_of(&evaluator.draft.fields[field], axis);
        let limit = CoordinateLimit {
            axis,
            start: indices.start,
            end: indices.end,
            target: Some(name),
        };
        if let Subscript::Fixed(_, coordinate) = subscript {
            let index = evaluator.operand(coordinate)?;
            let coordinate = evaluator.fixed_coordinate(index, limit)?;
            region.set_range(axis, coordinate..coordinate + 1);
        } else if let Subscript::Range(_, range) = subscript {
            region.set_range(axis, evaluator.coordinate_range(range, limit)?);
        }
    }
    Ok(region)
}

pub fn set_scalar(
    draft: &mut ProgramDraft,
    scalar: ScalarId,
    right: SpannedValue,
) -> CheckResult<()> {
    let imaginary = draft.scalars.imaginary_part(scalar);
    let values = scalar_formulas(draft, right, imaginary.is_some(), "the value of a scalar")?;
    for (scalar, value) in std::iter::once(scalar).chain(imaginary).zip(values) {
        emit(draft, Statement::Set { scalar, value }, right.span)?;
    }
    Ok(())
}
