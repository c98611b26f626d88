//! What the user is told of a run that blew up.

use std::ops::Range;

use stencilc_compiler::program::{Declared, Program, Statement};
use stencilc_runtime::Culprit;

use crate::Checked;

pub const WAY_OUT: &str =
    "the run is unstable, or divides by zero; with --allow-nan (the option `allow_nan`) it goes on";

/// As in `k = 2`, for each axis of the statement.
fn coordinates_of(program: &Program, culprit: &Culprit) -> Vec<String> {
    let statement = &program.statements[culprit.statement];
    let mut coordinates = Vec::new();
    if let (Some((data, point)), Some(operation)) = (culprit.layer, statement.operation()) {
        for (axis, index) in data.entries() {
            let name = &program.data_axis_names[axis.number as usize];
            coordinates.push(format!("{name} = {index}"));
        }
        if let Some(set) = operation.layers().points {
            coordinates.push(format!("{} = {point}", program.point_sets[set].name));
        }
    }
    if let Some(point) = culprit.point {
        let target = statement.versioned();
        for &axis in &program.grid.axes {
            if target.is_none_or(|field| !program.field(field).flat_axes[axis]) {
                coordinates.push(format!("{} = {}", program.grid.name(axis), point[axis]));
            }
        }
    }
    coordinates
}

impl Checked {
    fn name_of(&self, declared: Declared) -> &str {
        let name = match declared {
            Declared::Field(field) => &self.program().field(field).name,
            Declared::Scalar(scalar) => &self.program().scalars[scalar].name,
        };
        // What the compiler keeps for a name is called like `u.start`.
        name.split('.').next().unwrap_or(name)
    }

    pub(super) fn not_finite_at_the_start(&self, holder: Declared, step: u64) -> String {
        format!(
            "NaN or infinity in `{}` at the start, t = {step}",
            self.name_of(holder)
        )
    }

    /// For a blow-up that is only known to lie within these steps.
    pub(super) fn blow_up_within(&self, holder: Declared, steps: &Range<u64>) -> String {
        let last = steps.end - 1;
        let when = match steps.start {
            first if first == last => format!("at t = {first}"),
            first => format!("between t = {first} and t = {last}"),
        };
        format!(
            "a step made NaN or infinity out of finite values {when}, and left it in `{}`",
            self.name_of(holder)
        )
    }

    /// `program` is the compiled one, whose statements and axes the culprit refers to.
    pub(super) fn blow_up_at(&self, program: &Program, step: u64, culprit: Culprit) -> String {
        let mut text = self.source().name().to_owned();
        if let Some(line) = program.origins.lines.get(culprit.statement) {
            text += &format!(":{line}");
        }
        text +=
            &format!(": this statement made NaN or infinity out of finite values at t = {step}");
        let coordinates = coordinates_of(program, &culprit);
        if !coordinates.is_empty() {
            text += &format!(", first at {}", coordinates.join(", "));
        }
        if let Some(holder) = culprit.holder {
            let is_stored_here = match &program.statements[culprit.statement] {
                Statement::Set { scalar, .. } => holder == Declared::Scalar(*scalar),
                other => other.versioned().map(Declared::Field) == Some(holder),
            };
            let how = if is_stored_here {
                "in"
            } else {
                "and it reached"
            };
            text += &format!(", {how} `{}`", self.name_of(holder));
        }
        text
    }
}
