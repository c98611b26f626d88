//! The declarations of fields and scalars: their axes, spans and types, and the items of a list.

use stencilc_grammar::ast::{self, Expr, Indices, Name};

use super::settings::evaluate_axis_size;
use crate::check::draft::{Assignable, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::STATEMENT_WORK;
use crate::check::errors::limits::{MAX_FIELDS, MAX_OFFSET};
use crate::check::errors::spelling::did_you_mean;
use crate::check::expression::Evaluator;
use crate::check::operations::apply::warn_if_lost;
use crate::check::operations::layers::expect_room_in_a_field;
use crate::check::operations::parts::tied_parts;
use crate::check::operations::size::{axes_of_value, expect_index_span, indices_of_value};
use crate::check::operations::uniform::{HELP_FOR_SCALAR, uniform_formula};
use crate::check::values::expect::{expect_any_number, expect_real_for, unequal_lengths};
use crate::check::values::{AxisSet, GraphTerm, SpannedValue, Value};
use crate::diagnostic::Diagnostic;
use crate::program::{Dimension, ElementType, FieldId, Formula, Part, Scale};
use crate::region::Region;

/// What the brackets in the declaration of a field say.
pub struct DeclaredShape {
    /// `None` if it names no axes, and so takes those of its start value.
    pub dimensions: Option<Vec<Dimension>>,
    /// `None` if it states no span, and so takes that of its start value.
    indices: Option<Region>,
}

/// Without a type, a field or a scalar is complex if its start value or an item of that is.
fn has_complex_start(draft: &ProgramDraft, start: Value) -> bool {
    let items = draft
        .lists
        .items(start)
        .unwrap_or(std::slice::from_ref(&start));
    items.iter().any(|item| item.is_complex())
}

pub fn is_complex_scalar(
    draft: &ProgramDraft,
    type_name: Option<Name<'_>>,
    start: Value,
) -> CheckResult<bool> {
    match type_name {
        None => Ok(has_complex_start(draft, start)),
        Some(name) if name.text == "complex" => Ok(true),
        Some(name) if name.text == "f64" => Ok(false),
        Some(name) => {
            Diagnostic::error(name.span, format!("a scalar cannot have the type `{name}`"))
                .label("expected `complex`")
                .help("a real scalar is always f64, and states no type")
                .into()
        }
    }
}

/// The type in which a field is stored, and whether it has two parts of that type.
fn field_type(
    draft: &ProgramDraft,
    type_name: Option<Name<'_>>,
    start: Value,
) -> CheckResult<(ElementType, bool)> {
    let Some(name) = type_name else {
        return Ok((draft.precision.into(), has_complex_start(draft, start)));
    };
    if name.text == "complex" {
        return Ok((draft.precision.into(), true));
    }
    if let Some(&element) = ElementType::ALL
        .iter()
        .find(|element| element.name() == name.text)
    {
        return Ok((element, false));
    }
    let help = match name.text {
        "half" | "float16" => Some("write `f16`".into()),
        "bfloat16" => Some("write `bf16`".into()),
        "float" | "float32" => Some("write `f32`".into()),
        "double" | "float64" => Some("write `f64`".into()),
        "uint8" | "byte" | "bool" => Some("write `u8`".into()),
        "int16" | "short" => Some("write `i16`".into()),
        "complex64" | "complex128" => {
            Some("write `complex`, which has the program's `precision`".into())
        }
        other => did_you_mean(other, ["complex"]),
    };
    Diagnostic::error(name.span, format!("unknown type `{name}`"))
        .label("expected `f16`, `bf16`, `f32`, `f64`, `u8`, `i16` or `complex`")
        .maybe_help(help)
        .into()
}

/// The names of what holds the values of `name`.
pub fn part_names(name: &str, is_complex: bool) -> Vec<String> {
    if is_complex {
        Part::BOTH.map(|part| part.of(name)).to_vec()
    } else {
        vec![name.to_owned()]
    }
}

pub fn declared_shape(
    evaluator: &mut Evaluator<'_>,
    field: &ast::Field<'_>,
) -> CheckResult<DeclaredShape> {
    if field.axes.is_empty() {
        return Ok(DeclaredShape {
            dimensions: None,
            indices: None,
        });
    }
    let dimensions = declared_dimensions(evaluator, field)?;
    let mut indices = None;
    for (&dimension, (name, stated)) in dimensions.iter().zip(&field.axes) {
        let Some(stated) = stated else { continue };
        let Dimension::Axis(axis) = dimension else {
            let help = match dimension {
                Dimension::Data(_) => {
                    "a data axis has no spans: declare another `axis` of that size".into()
                }
                _ => format!(
                    "a table over `{name}` has a value for each step, or for each point of a set"
                ),
            };
            return Diagnostic::error(
                stated.span(),
                "only an axis of the grid can have its own size",
            )
            .label("remove this")
            .help(help)
            .into();
        };
        let range = match stated {
            Indices::Count(count) => 0..evaluate_axis_size(evaluator, *name, count)?,
            Indices::Range(range) => {
                let written = evaluator.evaluate_range(range)?;
                expect_index_span(&evaluator.draft, axis, written, range.span())?
            }
        };
        let indices = indices.get_or_insert(evaluator.draft.grid.region());
        indices.lo[axis] = range.start;
        indices.hi[axis] = range.end;
    }
    Ok(DeclaredShape {
        dimensions: Some(dimensions),
        indices,
    })
}

fn declared_dimensions(
    evaluator: &mut Evaluator<'_>,
    field: &ast::Field<'_>,
) -> CheckResult<Vec<Dimension>> {
    let is_set = |dimension: &Dimension| matches!(dimension, Dimension::Points(_));
    let mut dimensions = Vec::new();
    for &(name, _) in &field.axes {
        let dimension = evaluator.dimension_named(name, "an axis, `t` or a point set")?;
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

/// The start value of the field or the scalar `name`, which is 0 if none is written.
pub fn start_value(
    evaluator: &mut Evaluator<'_>,
    name: Name<'_>,
    start: Option<&Expr<'_>>,
) -> CheckResult<SpannedValue> {
    match start {
        Some(start) => evaluator.operand(start),
        None => Ok(Value::Number(0.0).at(name.span)),
    }
}

/// Adds one field, or one for each item if `start` is a list, and then any imaginary parts. It does not give them their
/// values.
pub fn add_fields(
    draft: &mut ProgramDraft,
    field: &ast::Field<'_>,
    shape: DeclaredShape,
    start: SpannedValue,
) -> CheckResult<Assignable> {
    let name = field.name;
    let (element, is_complex) = field_type(draft, field.type_name, start.value)?;
    let added = field_or_list(draft, start)?;
    let item_count = added.fields().len();
    let count = if is_complex {
        2 * item_count
    } else {
        item_count
    };
    let indices = match shape.indices {
        Some(indices) => indices,
        None => indices_of_value(draft, start)?,
    };
    let has_own_size =
        shape.indices.is_some() && shape.dimensions == Some(draft.dimensions(whole_grid(draft)));
    let may_be_table = shape.dimensions.is_some() && !has_own_size;
    let dimensions = match shape.dimensions {
        Some(dimensions) => dimensions,
        None => dimensions_for(draft, start)?,
    };
    expect_room_in_a_field(draft, AxisSet::of(&dimensions).data, "a field", name.span)?;
    let mut blank = draft.blank_field(String::new(), dimensions, indices, element);
    blank.is_table = may_be_table;
    expect_near_the_others(draft, name, &blank.span)?;
    draft.fields.note_size(blank.span.hi);

    let live_count = draft.fields.live_count() + count;
    draft.fields.set_live_count(live_count);
    if live_count > MAX_FIELDS {
        let error = Diagnostic::error(name.span, "a program has at most 1,024 fields")
            .label("the limit is passed here")
            .help("each item of a list counts, each local until its block ends, and a complex field twice");
        return draft.log.give_up(error);
    }
    let work_per_field = 2 * STATEMENT_WORK + name.text.len() / 4;
    draft.budget.work(count * work_per_field, start.span)?;

    for position in 0..count {
        let item = position % item_count;
        let whole = match added {
            Assignable::FieldList { .. } => format!("{name}[{item}]"),
            _ => name.text.into(),
        };
        if position >= item_count {
            let imaginary = draft.fields.next_id();
            draft
                .fields
                .join_parts(added.fields().start.item(item), imaginary);
        }
        let id = draft.fields.add(blank.clone());
        draft.fields[id].name = part_names(&whole, is_complex).swap_remove(position / item_count);
    }
    Ok(added)
}

fn whole_grid(draft: &ProgramDraft) -> AxisSet {
    AxisSet {
        grid: draft.grid.has_axes(),
        ..AxisSet::default()
    }
}

/// Those of a field that names none: the data axes of its start value, and the point set of that or else the grid's axes.
fn dimensions_for(draft: &mut ProgramDraft, start: SpannedValue) -> CheckResult<Vec<Dimension>> {
    let mut axes = axes_of_value(draft, start)?;
    axes.grid = draft
        .grid
        .has_axes()
        .map(|has_axis| has_axis && axes.points.is_none());
    Ok(draft.dimensions(axes))
}

/// Tiles would have to go through all the empty space between a field that lies far off and the others.
fn expect_near_the_others(
    draft: &ProgramDraft,
    name: Name<'_>,
    indices: &Region,
) -> CheckResult<()> {
    for &axis in &draft.grid.axes {
        let end = draft.fields.widest()[axis];
        let first = indices.lo[axis];
        if first > i64::from(Scale::MAX) * end + MAX_OFFSET {
            let axis = draft.grid.name(axis);
            let message = format!(
                "`{name}` starts at `{axis} = {first}`, far beyond the grid and every field"
            );
            return Diagnostic::error(name.span, message)
                .label(format!("those end at `{axis} = {}`", end - 1))
                .help("a span is in the grid's indices")
                .into();
        }
    }
    Ok(())
}

/// What the next declaration makes, if it has this start value.
fn field_or_list(draft: &ProgramDraft, start: SpannedValue) -> CheckResult<Assignable> {
    let first = draft.fields.next_id();
    let Some(items) = draft.lists.items(start.value) else {
        return Ok(Assignable::Field(first));
    };
    if items.is_empty() {
        return Diagnostic::error(start.span, "a list of fields needs an item")
            .label("this is empty")
            .into();
    }
    if items.iter().any(|item| matches!(item, Value::List { .. })) {
        return Diagnostic::error(start.span, "a list of fields is one level deep")
            .label("this holds lists")
            .help("number the items with one index, as in `f[3*i + j]`")
            .into();
    }
    let count = items.len();
    Ok(Assignable::FieldList { first, count })
}

/// Each field of `target` with its share of a value: an item of a list or else the whole, and a part of that if the
/// field is complex.
pub fn values_by_field(
    draft: &mut ProgramDraft,
    target: Assignable,
    SpannedValue { value, span }: SpannedValue,
) -> CheckResult<Vec<(FieldId, GraphTerm)>> {
    let fields = target.fields();
    if let Some(length) = draft.lists.length(value)
        && length != fields.len()
    {
        return unequal_lengths(fields.len(), length, span).into();
    }
    let mut values = Vec::with_capacity(fields.len());
    for (position, field) in fields.enumerate() {
        let item = draft.lists.item(&mut draft.terms, value, position);
        let parts = if draft.fields.imaginary_part(field).is_some() {
            expect_any_number(&draft.terms, item.at(span))?;
            tied_parts(draft, item, span)?
        } else {
            let target = format_args!("`{}`", draft.fields.name(field));
            draft
                .terms
                .parts(expect_real_for(&draft.terms, target, item.at(span))?)
        };
        for (field, part) in draft.fields.parts(field).zip(parts) {
            if draft.fields[field].element != ElementType::F64 {
                warn_if_lost(draft, part.at(span));
            }
            values.push((field, draft.terms.term(part)));
        }
    }
    Ok(values)
}

/// The formula of each part of a scalar's value. `what` names its use.
pub fn scalar_formulas(
    draft: &mut ProgramDraft,
    value: SpannedValue,
    is_complex: bool,
    what: &str,
) -> CheckResult<Vec<Formula>> {
    if !is_complex {
        expect_real_for(&draft.terms, "the scalar", value)?;
        return Ok(vec![uniform_formula(draft, value, what, HELP_FOR_SCALAR)?]);
    }
    let number = expect_any_number(&draft.terms, value)?;
    let mut formulas = Vec::new();
    for part in draft.terms.parts(number) {
        formulas.push(uniform_formula(
            draft,
            part.at(value.span),
            what,
            HELP_FOR_SCALAR,
        )?);
    }
    Ok(formulas)
}
