//! Carries the forms of `calculus::singular` through fields and scalars, as a data-flow analysis.
//!
//! After `energy = u^2 + v^2`, a later `sqrt(energy)` is a norm and not a singular root. That is known only if all that
//! is ever assigned to `energy` is a sum of squares. So each variable starts with the strongest form, and loses what
//! some assignment does not have, until nothing changes.
//!
//! The radicands are then found the other way: from each such root back to the sums that it may be taken of.

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::dependence::{FlowVariable, Variables, start_of};
use crate::adjoint::calculus::singular::{Form, Hazards, hazards, radicand_leaves};
use crate::adjoint::spec::AdjointSpec;
use crate::program::{
    Declared, Graph, Leaf, Mode, NodeId, Operation, Program, Reduction, Statement,
};

#[derive(Default)]
pub struct Forms {
    /// The form of each active variable.
    by_variable: FxHashMap<FlowVariable, Form>,
    /// The sums of squares that come under a root, at once or through other such sums.
    radicands: Variables,
}

/// One expression that is assigned to a variable.
struct Definition {
    variable: FlowVariable,
    value: NodeId,
    /// Whether the variable gets a sum of its values at several points, or has them added to it.
    is_summed: bool,
}

impl Forms {
    pub fn of(program: &Program, spec: &AdjointSpec, activity: &Activity) -> Forms {
        let mut forms = Forms::default();
        for &variable in activity.at_start.union(&activity.in_step) {
            let form = strongest_form(program, spec, variable);
            forms.by_variable.insert(variable, form);
        }
        let mut graph = program.graph.clone();
        let mut definitions = definitions(program, spec, &mut graph);
        definitions.retain(|definition| forms.by_variable.contains_key(&definition.variable));
        forms.weaken_to_fixed_point(program, &mut graph, &definitions);
        if forms
            .by_variable
            .values()
            .any(|form| form.hides_cancellation)
        {
            forms.find_radicands(program, &mut graph, &definitions);
        }
        forms
    }

    /// The default form is that of what is not active.
    pub fn get(&self, variable: Option<FlowVariable>) -> Form {
        let form = variable.and_then(|variable| self.by_variable.get(&variable));
        form.copied().unwrap_or_default()
    }

    /// Whether a root in another statement could take a cancellation in this variable for a kink.
    pub fn may_cancel_under_root(&self, variable: FlowVariable) -> bool {
        self.radicands.contains(&variable) && self.by_variable[&variable].hides_cancellation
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
        definitions: &[Definition],
    ) {
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for definition in definitions {
                let old = self.by_variable[&definition.variable];
                let assigned = self.hazards(program, graph, definition.value)[&definition.value];
                let mut new = old;
                if assigned.form.is_active {
                    new = old.either(assigned.form);
                } else {
                    new.is_nonnegative &= assigned.form.is_nonnegative;
                }
                new.hides_cancellation |= assigned.at_cancellation.is_some()
                    || definition.is_summed && !new.is_nonnegative;
                has_changed |= new != old;
                self.by_variable.insert(definition.variable, new);
            }
        }
    }

    fn find_radicands(&mut self, program: &Program, graph: &mut Graph, definitions: &[Definition]) {
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for definition in definitions.iter().rev() {
                let hazards = self.hazards(program, graph, definition.value);
                let is_radicand = self.radicands.contains(&definition.variable);
                for leaf in radicand_leaves(graph, definition.value, is_radicand, &hazards) {
                    if let Some(variable) = FlowVariable::of(leaf, program) {
                        has_changed |= self.radicands.insert(variable);
                    }
                }
            }
        }
    }
}

/// The form of an active variable as far as no expression gives it its values.
fn strongest_form(program: &Program, spec: &AdjointSpec, variable: FlowVariable) -> Form {
    let mut form = Form {
        is_active: true,
        is_square: true,
        is_nonnegative: true,
        ..Form::default()
    };
    let FlowVariable::Declared(declared) = variable else {
        return form;
    };
    // An independent may be changed in any direction, whatever its start value looks like.
    form.is_square = !spec.independents.contains(&declared);
    form.is_nonnegative = form.is_square && !spec.loaded.contains(&declared);
    if let Declared::Field(field) = declared {
        let boundaries = program.field(field).boundary;
        for mode in boundaries.iter().flat_map(|ends| [ends.low, ends.high]) {
            match mode {
                Some(Mode::Constant(ghost)) => form.is_nonnegative &= ghost >= 0.0,
                Some(Mode::OddReflect(wall) | Mode::OddMirror(wall)) => {
                    form.is_nonnegative = false;
                    form.is_square &= wall == 0.0;
                }
                _ => {}
            }
        }
    }
    form
}

fn definitions(program: &Program, spec: &AdjointSpec, graph: &mut Graph) -> Vec<Definition> {
    let mut definitions = Vec::new();
    let mut define = |variable, value, is_summed| {
        definitions.push(Definition {
            variable,
            value,
            is_summed,
        });
    };
    for &declared in &program.start_order {
        if !spec.loaded.contains(&declared) {
            let value = start_of(program, declared).expand(graph);
            let is_summed = starts_as_sum(program, declared);
            define(FlowVariable::Declared(declared), value, is_summed);
        }
    }
    for (index, statement) in program.statements.iter().enumerate() {
        let result = FlowVariable::Result(index);
        match statement {
            Statement::OnGrid(operation) => {
                let is_summed = match operation {
                    Operation::Project { .. } | Operation::Scatter { .. } => todo!("FIELDS"),
                    Operation::Assign { .. } => false,
                    Operation::Inject { .. } | Operation::Sample { .. } => true,
                    Operation::Reduce { reduction, .. } => *reduction == Reduction::Sum,
                };
                let variable = FlowVariable::written_by(operation, index);
                define(variable, operation.value(), is_summed);
            }
            Statement::Get { scalar } => define(result, graph.leaf(Leaf::Scalar(*scalar)), false),
            Statement::Set { scalar, value } => {
                let value = value.expand(graph);
                define(result, value, false);
                define(FlowVariable::scalar(*scalar), value, false);
            }
            _ => {}
        }
    }
    for (index, record) in program.records.iter().enumerate() {
        for item in record.value.expand_all(graph) {
            define(FlowVariable::Record(index), item, false);
        }
    }
    definitions
}

/// Whether it is a scalar that starts as a sum over the grid.
pub fn starts_as_sum(program: &Program, declared: Declared) -> bool {
    match declared {
        Declared::Field(_) => false,
        Declared::Scalar(id) => matches!(program.scalars[id].reduced, Some((Reduction::Sum, ..))),
    }
}
