//! Assignments to fields, to lists of them and to scalars, and sources.

use std::ops::Range;

use stencilc_grammar::ast::{Assignment, Binary, Brackets, Expr, Name, Subscript};

use crate::check::declaration::field::{scalar_formulas, values_by_field};
use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::expression::Evaluator;
use crate::check::names::{Binding, Names, Role};
use crate::check::operations::apply::common_set;
use crate::check::operations::edges::indices_of;
use crate::check::operations::emit::{emit, emit_operation, forbid_in_ordered_block};
use crate::check::operations::gather::{require_checks, store_checks};
use crate::check::operations::layers::{
    assigned_domain, assigned_layers, lacks_axis, missing_axis,
};
use crate::check::operations::lowering::prepare;
use crate::check::operations::operator::{binary, operate};
use crate::check::operations::parts::partwise;
use crate::check::operations::read::{read, why_read_only};
use crate::check::operations::reduction::{Reducer, reduce};
use crate::check::operations::sample::{Corners, at_corners};
use crate::check::operations::size::restrict;
use crate::check::operations::subscript::{CoordinateLimit, NamedAxes};
use crate::check::values::expect::expect_any_number;
use crate::check::values::{AxisSet, DataRanges, Restriction, SpannedValue};
use crate::diagnostic::{Diagnostic, Span};
use crate::program::{
    Dimension, FieldId, Op, Operation, PointSetId, Reduction, ScalarId, Statement,
};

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

/// Assigns to each field of `target`, for the first time if `fresh`. The reads of `right` name their versions, so the
/// items of a list do not see each other's stores, and neither do the parts of a complex field.
pub fn store(
    draft: &mut ProgramDraft,
    target: Assignable,
    right: SpannedValue,
    named: &Restriction,
    fresh: bool,
) -> CheckResult<()> {
    let span = right.span;
    let mut ranges = named
        .ranges
        .iter()
        .flatten()
        .chain(named.data_ranges.values());
    let is_empty = ranges.any(Range::is_empty);
    // Preparing a value may emit statements that read the fields, so those all come before the first store.
    let mut stores = Vec::new();
    for (field, term) in values_by_field(draft, target, right)? {
        if let Some(axis) = missing_axis(draft, field, term) {
            return lacks_axis(draft, field, axis, span).into();
        }
        expect_axes_of_ordered_block(draft, field, span)?;
        if is_empty {
            continue;
        }
        let domain = assigned_domain(draft, field, term, named, span)?;
        let ready = prepare(draft, term.id, domain, Some(field), span)?;
        if draft.step.blocks.is_ordered {
            store_checks(draft, field, &ready, span)?;
        } else {
            require_checks(draft, &ready, span)?;
        }
        stores.push(Operation::Assign {
            field,
            region: domain.region,
            layers: domain.layers,
            value: ready.value,
            fresh,
        });
    }
    for assign in stores {
        emit_operation(draft, assign, span)?;
    }
    Ok(())
}

fn expect_axes_of_ordered_block(
    draft: &ProgramDraft,
    field: FieldId,
    span: Span,
) -> CheckResult<()> {
    let has_axis = draft.fields[field].axes();
    let Some(missing) = draft
        .step
        .ordered_axes()
        .iter()
        .find(|direction| !has_axis[direction.axis])
    else {
        return Ok(());
    };
    let name = draft.fields.name(field);
    let axis = draft.grid.name(missing.axis);
    Diagnostic::error(
        span,
        format!("`{name}` is not over `{axis}`, so this `along` block cannot assign it"),
    )
    .label("a target has all the axes of its block")
    .help(format!(
        "to add the planes up, write `sum(e along {axis})` outside the block"
    ))
    .into()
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
    forbid_in_ordered_block(draft, "a source", span)?;
    if draft.fields[target.fields().start].is_off_grid() {
        return add_all_points(draft, target, set, right, assignment.target);
    }
    let mut sources = Vec::new();
    for (field, term) in values_by_field(draft, target, right)? {
        common_set(draft, term.point_set(), Some(set), span)?;
        if let Some(axis) = missing_axis(draft, field, term.without_set()) {
            return lacks_axis(draft, field, axis, span).into();
        }
        let all_layers = draft.fields[field].layers();
        let whole: DataRanges = all_layers
            .axes()
            .map(|axis| (axis, 0..axis.size.into()))
            .collect();
        let corners = Corners {
            set,
            indices: draft.fields[field].span,
            has_axis: draft.fields[field].axes(),
            layers: assigned_layers(draft, field, term, &whole, span)?,
        };
        let ready = at_corners(draft, term, corners, Some(field), span)?;
        require_checks(draft, &ready, span)?;
        sources.push(Operation::Inject {
            field,
            set: ready.domain.set.unwrap_or(set),
            within: ready.domain.region,
            layers: all_layers,
            value: ready.value,
        });
    }
    for source in sources {
        emit_operation(draft, source, span)?;
    }
    Ok(())
}

/// A source into a field that has no axis of the grid. Every coordinate is ignored, so each point adds all its value.
fn add_all_points(
    draft: &mut ProgramDraft,
    target: Assignable,
    set: PointSetId,
    right: SpannedValue,
    name: Name<'_>,
) -> CheckResult<()> {
    let span = right.span;
    if let Some(own) = draft.fields[target.fields().start].point_set() {
        let own = draft.point_sets.name(own);
        return Diagnostic::error(
            name.span,
            format!("`{name}` is over the points `{own}`, and takes no source"),
        )
        .label("it has no grid points to spread a value over")
        .help(format!("assign it: `{name} += ...`"))
        .into();
    }
    let reducer = Reducer {
        name: "sum",
        reduction: Reduction::Sum,
        is_mean: false,
        along: Some(AxisSet::of(&[Dimension::Points(set)])),
    };
    let mut at_each_point = Restriction::NONE;
    at_each_point.points = Some(set);
    let total = partwise(draft, right.value, span, &mut |draft, part| {
        expect_any_number(&draft.terms, part.at(span))?;
        let terms = restrict(draft, part, &at_each_point, span)?;
        reduce(draft, reducer, terms.at(span), span)
    })?;
    let old = read(draft, target, name.span)?.at(name.span);
    let sum = binary(draft, Binary::Add, [old, total.at(span)], span)?;
    store(draft, target, sum.at(span), &Restriction::NONE, false)
}
