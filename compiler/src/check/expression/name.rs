//! The value that a name has, and the field or the scalar that it stands for.

use stencilc_grammar::ast::Name;

use super::call_stack::Local;
use super::evaluator::Evaluator;
use crate::check::draft::{Assignable, EvalContext, ProgramDraft};
use crate::check::errors::{CheckFailure, CheckResult};
use crate::check::names::Binding;
use crate::check::operations::parts::from_parts;
use crate::check::operations::read::{read, unknown_number};
use crate::check::operations::subscript::{as_dimension, expect_axis, expect_index_axis};
use crate::check::values::{IndexAxis, NodeSummary, Value};
use crate::diagnostic::Diagnostic;
use crate::program::{Dimension, Leaf};
use crate::region::Axis;

impl Evaluator<'_> {
    #[inline(never)]
    pub(super) fn evaluate_name(&mut self, name: Name<'_>) -> CheckResult<Value> {
        let draft = &mut self.draft;
        match self.names.binding(name) {
            Binding::Local(slot, _) => match self.stack.local(slot) {
                Local::Assignable(assignable) => read(draft, *assignable, name.span),
                Local::Value(value) => {
                    // Each use of a wrong argument copies its error.
                    let copied = value.as_ref().err().map_or(0, CheckFailure::size);
                    draft.budget.work(copied, name.span)?;
                    value.clone()
                }
            },
            Binding::Let(_) if !draft.context.may_use_lets() => {
                misplaced_let(name, draft.context).into()
            }
            Binding::Const(index) | Binding::Let(index) => self.globals.value(index, name.span),
            Binding::Pi => Ok(Value::Number(std::f64::consts::PI)),
            Binding::Axis(axis) | Binding::Size(axis) if draft.grid.size[axis] == 0 => {
                Err(CheckFailure::REPORTED)
            }
            Binding::Size(axis) => Ok(Value::Number(draft.grid.size[axis] as f64)),
            Binding::Axis(axis) => {
                let summary = NodeSummary::of_coordinate(axis);
                Ok(draft.terms.leaf(Leaf::Coordinate(axis), summary, None))
            }
            Binding::DataAxis(number) => {
                let axis = draft.data_axes.get(number).ok_or(CheckFailure::REPORTED)?;
                let summary = NodeSummary::of_data_coordinate(axis);
                Ok(draft.terms.leaf(Leaf::DataCoordinate(axis), summary, None))
            }
            Binding::DataSize(number) => {
                let axis = draft.data_axes.get(number).ok_or(CheckFailure::REPORTED)?;
                Ok(Value::Number(axis.size.into()))
            }
            Binding::Time => {
                let summary = NodeSummary {
                    has_time: true,
                    ..NodeSummary::default()
                };
                Ok(draft.terms.leaf(Leaf::Time, summary, None))
            }
            Binding::Points(set) => {
                let summary = NodeSummary {
                    is_per_point: true,
                    ..NodeSummary::default()
                };
                Ok(draft.terms.leaf(Leaf::PointIndex, summary, Some(set)))
            }
            binding @ (Binding::Field(_) | Binding::Scalar(_))
                if draft.context == EvalContext::Constant =>
            {
                state_in_constant(name, binding).into()
            }
            Binding::Scalar(index)
                if draft.context.is_shape() && !self.globals.is_state_declared(index) =>
            {
                Ok(unknown_number(draft))
            }
            Binding::Field(index)
                if draft.context.is_shape() && !self.globals.is_state_declared(index) =>
            {
                self.globals.too_early(name.span)
            }
            Binding::Field(_) | Binding::Scalar(_) => {
                let assignable = self.assignable_named(name)?.ok_or(CheckFailure::REPORTED)?;
                read(&mut self.draft, assignable, name.span)
            }
            Binding::Record(index) => read_record(draft, name, index),
            Binding::Callee(callee) => Ok(Value::Callee(callee)),
            Binding::Broken => Err(CheckFailure::REPORTED),
        }
    }

    /// `None` for a name that stands for anything else.
    pub fn assignable_named(&self, name: Name<'_>) -> CheckResult<Option<Assignable>> {
        match self.names.binding(name) {
            binding @ (Binding::Field(index) | Binding::Scalar(index)) => {
                // Only a constant is evaluated before the state above it is declared.
                if !self.globals.is_state_declared(index) {
                    return state_in_constant(name, binding).into();
                }
                self.globals.state(index).map(Some)
            }
            Binding::Local(slot, _) => match self.stack.local(slot) {
                Local::Assignable(assignable) => Ok(Some(*assignable)),
                Local::Value(_) => Ok(None),
            },
            _ => Ok(None),
        }
    }

    /// The name may be that of a parameter.
    pub fn axis_named(&mut self, name: Name<'_>) -> CheckResult<Axis> {
        let value = self.evaluate_name(name)?;
        expect_axis(&self.draft, value.at(name.span))
    }

    /// The same for an axis of the grid or a data axis.
    pub fn index_axis_named(&mut self, name: Name<'_>) -> CheckResult<IndexAxis> {
        let value = self.evaluate_name(name)?;
        expect_index_axis(&self.draft, value.at(name.span))
    }

    /// The same for any axis that a field may have. `wanted` says which would do.
    pub fn dimension_named(&mut self, name: Name<'_>, wanted: &str) -> CheckResult<Dimension> {
        if let Binding::Local(..)
        | Binding::Axis(_)
        | Binding::DataAxis(_)
        | Binding::Time
        | Binding::Points(_) = self.names.binding(name)
        {
            let value = self.evaluate_name(name)?;
            if let Some(dimension) = as_dimension(&self.draft, value) {
                return Ok(dimension);
            }
        }
        self.names.unexpected(name, wanted)
    }
}

fn read_record(draft: &mut ProgramDraft, name: Name<'_>, index: u32) -> CheckResult<Value> {
    if draft.context != EvalContext::Until {
        let message =
            format!("`{name}` is a record, and only the `until` below the step reads a record");
        let help = "name its value with a `let` first, and use that";
        return Diagnostic::error(name.span, message)
            .label("cannot be read here")
            .maybe_help(draft.context.is_in_step().then_some(help))
            .into();
    }
    let records = draft
        .step
        .record_parts(index)
        .ok_or(CheckFailure::REPORTED)?;
    if !draft.step.record(records.start).is_one_number() {
        let message = format!("`{name}` has several values in a row, but `until` needs one number");
        return Diagnostic::error(name.span, message)
            .label("a record of a list, of points or along an axis")
            .help(
                "record a reduction such as `max(u)`, or one grid point such as `u[y = 1, x = 2]`",
            )
            .into();
    }
    let mut leaf = |record: usize| {
        draft
            .terms
            .leaf(Leaf::Record(record as u32), NodeSummary::default(), None)
    };
    let real = leaf(records.start);
    if records.len() == 1 {
        return Ok(real);
    }
    let parts = [real, leaf(records.start + 1)];
    from_parts(draft, parts, name.span)
}

fn misplaced_let(name: Name<'_>, context: EvalContext) -> Diagnostic {
    let message = match context {
        EvalContext::Start => {
            format!("`{name}` belongs to the step, so it has no value at the start")
        }
        _ => format!("`{name}` belongs to the step, but a constant is needed here"),
    };
    Diagnostic::error(name.span, message).label("a `let`")
}

fn state_in_constant(name: Name<'_>, binding: Binding) -> Diagnostic {
    let help = match binding {
        Binding::Scalar(_) => {
            "a scalar may change without compiling again, and this cannot: make it a `const`"
        }
        _ => "a value that differs from point to point is a `field`, or a `let` in the step",
    };
    let message = format!(
        "`{name}` is {}, but a constant is needed here",
        binding.describe()
    );
    Diagnostic::error(name.span, message)
        .label("not constant")
        .help(help)
}
