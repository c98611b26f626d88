//! Assignments to fields, to lists of them and to scalars, and sources.

use std::ops::Range;

use stencilc_grammar::ast::{Assignment, Binary, Brackets, Expr, Name, Subscript};

use crate::check::declaration::field::{scalar_formulas, values_by_field};
use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::names::{Binding, Names, Role};
use crate::check::operations::coverage::{covered_region, expect_on_grid};
use crate::check::operations::emit::{emit, emit_operation};
use crate::check::operations::operator::{binary, operate};
use crate::check::operations::read::read;
use crate::check::operations::sample::{AtPoints, at_points};
use crate::check::operations::subscript::{CoordinateLimit, NamedAxes};
use crate::check::values::expect::expect_any_number;
use crate::check::values::{AxisRanges, NO_RANGES, SpannedValue};
use crate::diagnostic::Diagnostic;
use crate::program::{Op, Operation, PointSetId, ScalarId, Statement};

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
    let mut region = NO_RANGES;
    if let Some(brackets) = brackets {
        if let Some(set) = evaluator.point_set_in(brackets)? {
            return inject(evaluator, target, set, assignment);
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
        && evaluator.draft.fields[field].is_table
    {
        let message = format!("`{name}` is read-only, because it is declared with a list of axes");
        return Diagnostic::error(name.span, message)
            .label("cannot be assigned")
            .help("declare it with no axes, or with all of the grid's in order and a size for at least one")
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
) -> CheckResult<AxisRanges> {
    let indices = evaluator.draft.fields[target.fields().start].span;
    let mut region = NO_RANGES;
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
        let axis = evaluator.axis_named(*axis)?;
        named.add(&evaluator.draft.grid, axis, subscript.span())?;
        let limit = CoordinateLimit {
            axis,
            start: indices.lo[axis],
            end: indices.hi[axis],
            target: Some(name),
        };
        if let Subscript::Fixed(_, coordinate) = subscript {
            let coordinate = evaluator.fixed_coordinate(coordinate, limit)?;
            region[axis] = Some(coordinate..coordinate + 1);
        } else if let Subscript::Range(_, range) = subscript {
            region[axis] = Some(evaluator.coordinate_range(range, limit)?);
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

/// Assigns to each field of `target`, for the first time if `fresh`. The reads of `right` name their versions, so the
/// items of a list do not see each other's stores, and neither do the parts of a complex field.
pub fn store(
    draft: &mut ProgramDraft,
    target: Assignable,
    right: SpannedValue,
    named: &AxisRanges,
    fresh: bool,
) -> CheckResult<()> {
    let is_empty = named.iter().flatten().any(Range::is_empty);
    for (field, term) in values_by_field(draft, target, right)? {
        expect_on_grid(draft, term, right.span)?;
        if is_empty {
            continue;
        }
        let indices = draft.fields[field].span;
        let assign = Operation::Assign {
            layers: Default::default(),
            field,
            region: covered_region(draft, term, named, indices, right.span)?,
            value: term.id,
            fresh,
        };
        emit_operation(draft, assign, right.span)?;
    }
    Ok(())
}

/// `target[@set] += value`
fn inject(
    evaluator: &mut Evaluator<'_>,
    target: Assignable,
    set: PointSetId,
    assignment: &Assignment<'_>,
) -> CheckResult<()> {
    if !matches!(assignment.update, Some(Binary::Add | Binary::Subtract)) {
        let message = "at a point set, values can only be added or subtracted";
        return Diagnostic::error(assignment.span, message)
            .label("expected `+=` or `-=`")
            .help("a position may lie between grid points; to set one grid point, write `u[y = 1, x = 2] = ...`")
            .into();
    }
    let mut right = right_side(evaluator, target, &assignment.value)?;
    let span = right.span;
    let draft = &mut evaluator.draft;
    if assignment.update == Some(Binary::Subtract) {
        right.value = operate(draft, Op::Neg, [right], span)?;
    }
    // Preparing a value may emit statements that read the fields, so those all come before the first source.
    let mut sources = Vec::new();
    for (field, term) in values_by_field(draft, target, right)? {
        let indices = draft.fields[field].span;
        let AtPoints { value, within } = at_points(draft, set, term, indices, span)?;
        sources.push(Operation::Inject {
            layers: Default::default(),
            field,
            set,
            within,
            value,
        });
    }
    for source in sources {
        emit_operation(draft, source, span)?;
    }
    Ok(())
}
