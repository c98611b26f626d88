//! Carries the forms of `calculus::singular` through fields and scalars, as a data-flow analysis.
//!
//! After `energy = u^2 + v^2`, a later `sqrt(energy)` is a norm and not a singular root. That is known only if all that
//! is ever assigned to `energy` is a sum of squares. So each variable starts with the strongest form, and loses what
//! some assignment does not have, until nothing changes.

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::dependence::{FlowVariable, start_of};
use crate::adjoint::calculus::singular::{Form, Hazards, hazards};
use crate::adjoint::spec::AdjointSpec;
use crate::program::{Graph, Leaf, NodeId, Program, Statement};

/// The form of each active variable.
pub struct Forms(FxHashMap<FlowVariable, Form>);

/// A variable, with one expression that is assigned to it.
type AssignedNode = (FlowVariable, NodeId);

impl Forms {
    pub fn of(program: &Program, spec: &AdjointSpec, activity: &Activity) -> Forms {
        // An independent may be changed in any direction, whatever its start value looks like.
        let is_independent = |variable: FlowVariable| match variable {
            FlowVariable::Declared(declared) => spec.independents.contains(&declared),
            _ => false,
        };
        let mut forms = Forms(FxHashMap::default());
        for &variable in activity.at_start.union(&activity.in_step) {
            let form = Form {
                is_active: true,
                is_square: !is_independent(variable),
                ..Form::default()
            };
            forms.0.insert(variable, form);
        }
        let mut graph = program.graph.clone();
        let definitions = definitions(program, spec, &mut graph);
        forms.weaken_to_fixed_point(program, &mut graph, &definitions);
        forms
    }

    /// The default form is that of what is not active.
    pub fn get(&self, variable: Option<FlowVariable>) -> Form {
        let form = variable.and_then(|variable| self.0.get(&variable));
        form.copied().unwrap_or_default()
    }

    /// The hazards of an expression whose leaves are those of `program`.
    pub fn hazards(&self, program: &Program, graph: &mut Graph, root: NodeId) -> Hazards {
        hazards(graph, root, |leaf| {
            self.get(FlowVariable::of(leaf, program))
        })
    }

    fn weaken_to_fixed_point(
        &mut self,
        program: &Program,
        graph: &mut Graph,
        definitions: &[AssignedNode],
    ) {
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for &(variable, value) in definitions {
                let Some(&old) = self.0.get(&variable) else {
                    continue;
                };
                let assigned = self.hazards(program, graph, value)[&value].form;
                if !assigned.is_active {
                    continue;
                }
                let new = old.either(assigned);
                has_changed |= new != old;
                self.0.insert(variable, new);
            }
        }
    }
}

fn definitions(program: &Program, spec: &AdjointSpec, graph: &mut Graph) -> Vec<AssignedNode> {
    let mut definitions = Vec::new();
    for &declared in &program.start_order {
        if !spec.loaded.contains(&declared) {
            let value = start_of(program, declared).expand(graph);
            definitions.push((FlowVariable::Declared(declared), value));
        }
    }
    for (index, statement) in program.statements.iter().enumerate() {
        let result = FlowVariable::Result(index);
        match statement {
            Statement::OnGrid(operation) => {
                definitions.push((
                    FlowVariable::written_by(operation, index),
                    operation.value(),
                ));
            }
            Statement::Get { scalar } => {
                definitions.push((result, graph.leaf(Leaf::Scalar(*scalar))));
            }
            Statement::Set { scalar, value } => {
                let value = value.expand(graph);
                definitions.push((result, value));
                definitions.push((FlowVariable::scalar(*scalar), value));
            }
            _ => {}
        }
    }
    definitions
}
