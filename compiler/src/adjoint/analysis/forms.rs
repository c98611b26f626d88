//! Carries the forms of `calculus::singular` through fields and scalars, as a data-flow analysis.
//!
//! After `energy = u^2 + v^2`, a later `sqrt(energy)` is a norm and not a singular root. That is known only if all that
//! is ever assigned to `energy` is a sum of squares. So each variable starts with the strongest form, and loses what
//! some assignment does not have, until nothing changes.
//!
//! The radicands are then found the other way: from each such root back to the sums that it may be taken of.

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::dependence::{FlowVariable, Variables, expand_start};
use crate::adjoint::calculus::singular::{Form, Hazards, hazards, radicand_leaves};
use crate::adjoint::spec::AdjointSpec;
use crate::program::{
    Declared, Graph, Interpolation, Leaf, Mode, NodeId, Operation, PointSetId, Program, Reduction,
    StartKind, Statement,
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
    summing: Summing,
}

/// Whether a variable gets a sum of an expression's values at several points, or has them added to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Summing {
    None,
    /// No term has a negative weight.
    Unsigned,
    Signed,
}

impl Summing {
    fn by(reduction: Reduction) -> Summing {
        match reduction {
            Reduction::Sum => Summing::Unsigned,
            _ => Summing::None,
        }
    }

    fn at_points(program: &Program, set: PointSetId) -> Summing {
        match program.point_sets[set].interpolation {
            Interpolation::Linear | Interpolation::UnsignedSinc => Summing::Unsigned,
            Interpolation::Sinc => Summing::Signed,
        }
    }

    fn of_operation(program: &Program, operation: &Operation) -> Summing {
        match *operation {
            Operation::Assign { .. } => Summing::None,
            Operation::Scatter { .. } => Summing::Signed,
            Operation::Inject { set, .. } | Operation::Sample { set, .. } => {
                Summing::at_points(program, set)
            }
            Operation::Reduce { reduction, .. } | Operation::Project { reduction, .. } => {
                Summing::by(reduction)
            }
        }
    }

    pub fn of_start(program: &Program, declared: Declared) -> Summing {
        match declared {
            Declared::Field(field) => match program.fields[field].start_kind {
                StartKind::Plain | StartKind::Listed(_) => Summing::None,
                StartKind::Reduced { reduction, .. } => Summing::by(reduction),
                StartKind::Sampled { set, .. } => Summing::at_points(program, set),
            },
            Declared::Scalar(scalar) => match program.scalars[scalar].reduced {
                Some((reduction, ..)) => Summing::by(reduction),
                None => Summing::None,
            },
        }
    }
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
                new.is_nonnegative &= definition.summing != Summing::Signed;
                new.hides_cancellation |= assigned.at_cancellation.is_some()
                    || definition.summing != Summing::None && !new.is_nonnegative;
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
    let mut define = |variable, value, summing| {
        definitions.push(Definition {
            variable,
            value,
            summing,
        });
    };
    for &declared in &program.start_order {
        if !spec.loaded.contains(&declared) {
            let value = expand_start(program, declared, graph);
            let summing = Summing::of_start(program, declared);
            define(FlowVariable::Declared(declared), value, summing);
        }
    }
    for (index, statement) in program.statements.iter().enumerate() {
        let result = FlowVariable::Result(index);
        match statement {
            Statement::OnGrid(operation) => {
                let summing = Summing::of_operation(program, operation);
                let variable = FlowVariable::written_by(operation, index);
                define(variable, operation.value(), summing);
            }
            Statement::Get { scalar } => {
                define(result, graph.leaf(Leaf::Scalar(*scalar)), Summing::None)
            }
            Statement::Set { scalar, value } => {
                let value = value.expand(graph);
                define(result, value, Summing::None);
                define(FlowVariable::scalar(*scalar), value, Summing::None);
            }
            _ => {}
        }
    }
    for (index, record) in program.records.iter().enumerate() {
        for item in record.value.expand_all(graph) {
            define(FlowVariable::Record(index), item, Summing::None);
        }
    }
    definitions
}
