//! The value that a field or a scalar holds at the present point of the program.

use super::emit::emit;
use super::factors::with_factors;
use super::parts::from_parts;
use crate::check::draft::{Assignable, EvalContext, ProgramDraft, StatementNumber};
use crate::check::errors::CheckResult;
use crate::check::values::{AxisSet, GraphTerm, NodeSummary, RestrictionId, Value};
use crate::diagnostic::Span;
use crate::program::{Dimension, FieldId, Leaf, ScalarId, Statement, Version};

pub fn read(draft: &mut ProgramDraft, assignable: Assignable, span: Span) -> CheckResult<Value> {
    match assignable {
        Assignable::Field(field) => read_field(draft, field, span),
        Assignable::Scalar(scalar) => {
            let real = read_scalar(draft, scalar, span)?;
            let Some(imaginary) = draft.scalars.imaginary_part(scalar) else {
                return Ok(real);
            };
            let parts = [real, read_scalar(draft, imaginary, span)?];
            from_parts(draft, parts, span)
        }
        Assignable::FieldList { count, .. } => {
            draft.budget.list(count, span)?;
            let mut items = Vec::with_capacity(count);
            for field in assignable.fields() {
                items.push(read_field(draft, field, span)?);
            }
            Ok(draft.lists.add(items))
        }
    }
}

/// Stands for a scalar or a reduction in an expression that only gives its size.
pub fn unknown_number(draft: &mut ProgramDraft) -> Value {
    let id = draft.terms.stand_in(NodeSummary::of_number_in_f64());
    Value::Varying(GraphTerm::of(id))
}

fn read_field(draft: &mut ProgramDraft, id: FieldId, span: Span) -> CheckResult<Value> {
    let mut stored = read_part(draft, id, span)?;
    if let Some(imaginary) = draft.fields.imaginary_part(id) {
        let parts = [stored, read_part(draft, imaginary, span)?];
        stored = from_parts(draft, parts, span)?;
    }
    if draft.context.is_shape() {
        return Ok(stored);
    }
    with_factors(draft, id, stored, span)
}

fn read_part(draft: &mut ProgramDraft, id: FieldId, span: Span) -> CheckResult<Value> {
    let set = draft.fields[id].point_set();
    if draft.context.is_shape() {
        // Its boundary may be yet to come, and a leaf keeps its first summary.
        let stand_in = draft
            .terms
            .stand_in(NodeSummary::of_shape(&draft.fields[id]));
        return Ok(Value::Varying(GraphTerm::new(
            stand_in,
            set,
            RestrictionId::NONE,
        )));
    }
    let version = present_version(draft, id, span)?;
    draft.fields.note_use(id);
    let summary = NodeSummary::of_read(&draft.fields[id]);
    Ok(draft.terms.leaf(Leaf::Read(version), summary, set))
}

/// Why a field with these axes cannot be assigned, if it cannot.
pub fn why_read_only(draft: &ProgramDraft, dimensions: &[Dimension]) -> Option<&'static str> {
    let axes = AxisSet::of(dimensions);
    if dimensions.contains(&Dimension::Time) {
        Some("it is over `t`")
    } else if axes.points.is_some() && axes.is_on_grid() {
        Some("it is over both a point set and an axis of the grid")
    } else if draft.dimensions(axes) != dimensions {
        Some("its axes are not in the order of their declarations, with the data axes first")
    } else {
        None
    }
}

fn present_version(draft: &mut ProgramDraft, field: FieldId, span: Span) -> CheckResult<Version> {
    if draft.context == EvalContext::Until
        || why_read_only(draft, &draft.fields[field].dimensions).is_some()
        || !draft.step.may_have_changed(field)
    {
        return Ok(Version::at_start(field));
    }
    let statement = definition_of(
        draft,
        Assignable::Field(field),
        Statement::Observe { field },
        span,
    )?;
    Ok(draft.version_made_by(statement))
}

fn read_scalar(draft: &mut ProgramDraft, scalar: ScalarId, span: Span) -> CheckResult<Value> {
    if draft.context.is_shape() {
        return Ok(unknown_number(draft));
    }
    let leaf = if draft.context.is_in_step() {
        let statement = definition_of(
            draft,
            Assignable::Scalar(scalar),
            Statement::Get { scalar },
            span,
        )?;
        Leaf::Result(statement as u32)
    } else {
        Leaf::Scalar(scalar)
    };
    Ok(draft
        .terms
        .leaf(leaf, NodeSummary::of_number_in_f64(), None))
}

/// The statement that gave the present value. If that is not known, `naming` is emitted to give the value a name.
fn definition_of(
    draft: &mut ProgramDraft,
    assignable: Assignable,
    naming: Statement,
    span: Span,
) -> CheckResult<StatementNumber> {
    match draft.step.definition_of(assignable) {
        Some(statement) => Ok(statement),
        None => emit(draft, naming, span),
    }
}
