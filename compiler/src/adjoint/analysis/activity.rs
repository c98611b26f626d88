//! Activity analysis. A variable is *varied* if it depends on an independent, *useful* if a dependent depends on it,
//! and *active* if it is both. Only active variables get an adjoint.
//!
//! With `field c = speed^2` and `step { u = c * u + damping }`, for the derivative of `u` by `speed`: `speed` and `c`
//! are active at the start, `c` and `u` in the step, and `damping` is useful but not varied.

use super::dependence::{Dependence, FlowEdge, FlowVariable, Variables, downstream, upstream};
use super::streams::is_streamed;
use crate::adjoint::spec::{AdjointSpec, Dependent};
use crate::program::{Declared, Program};

/// The active variables.
pub struct Activity {
    /// While the start values are computed.
    pub at_start: Variables,
    pub in_step: Variables,
}

impl Activity {
    pub fn of(program: &Program, spec: &AdjointSpec) -> Activity {
        let mut start_edges = Vec::new();
        let mut step_edges = Dependence::Differentiable.edges_of_step(program);
        for &declared in &program.start_order {
            if spec.loaded.contains(&declared) {
                continue;
            }
            let output = FlowVariable::Declared(declared);
            for input in Dependence::Differentiable.inputs_of_start(program, declared) {
                start_edges.push(FlowEdge { input, output });
                if matches!(declared, Declared::Field(id) if is_streamed(program, id)) {
                    step_edges.push(FlowEdge { input, output });
                }
            }
        }

        let independents = spec
            .independents
            .iter()
            .copied()
            .map(FlowVariable::Declared);
        let varied_at_start = downstream(independents, &start_edges);
        let varied_in_step = downstream(varied_at_start.iter().copied(), &step_edges);

        let dependents = spec.dependents.iter().map(|&dependent| match dependent {
            Dependent::State(declared) => FlowVariable::Declared(declared),
            Dependent::Record(record) => FlowVariable::Record(record),
        });
        let useful_in_step = upstream(dependents, &step_edges);
        let useful_at_start = upstream(useful_in_step.iter().copied(), &start_edges);

        Activity {
            at_start: &varied_at_start & &useful_at_start,
            in_step: &varied_in_step & &useful_in_step,
        }
    }
}
