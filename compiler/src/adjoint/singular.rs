//! Finds where the chain rule would multiply 0 by infinity.
//!
//! An adjoint of 0 counts as 0 whatever slope follows it. That is right for a branch that was not taken, and for an
//! overflow, as in `1 / (1 + exp(u))`. It is wrong where the 0 and the infinity have one cause, and their product has a
//! limit:
//!
//! | Cause | Example, at `u = 0` | The 0 comes from |
//! |---|---|---|
//! | A pole | `1 / (1 + 1/u)` | an operation that makes the infinity finite again |
//! | A root | `sqrt(u)^2` | an operation that is flat at 0 |
//! | The origin of `atan2` | `sqrt(u^2 + v^2) * cos(atan2(v, u))` | a factor that vanishes there |
//!
//! At such a point the slope that would be 0 is made NaN, so that the gradient is refused. The root of a sum of squares
//! is no such case: it is a kink like that of `abs`, and has derivative 0 at 0.

use rustc_hash::FxHashMap;

use super::activity::{Activity, Variable, start_of};
use super::paths::passes;
use super::spec::AdjointSpec;
use crate::program::{Function, Graph, Leaf, Node, NodeId, Op, Program, Statement};

/// What holds for all values of a variable or a node.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Form {
    pub is_active: bool,
    /// A division by zero may make it infinite.
    has_pole: bool,
    /// It is a sum of squares, so where it is 0, its derivatives are too.
    pub is_square: bool,
    /// It is a sum of roots, so where it is 0, its derivatives are infinite.
    is_root: bool,
}

/// What is known of one node. Each condition is `None` if it can hold nowhere.
#[derive(Clone, Copy, Default)]
pub struct Hazard {
    pub form: Form,
    /// Where it is computed from a division by zero.
    pub at_pole: Option<NodeId>,
    /// Where it is computed from a root of 0.
    pub at_root: Option<NodeId>,
    /// Where it is computed from `atan2(0, 0)`.
    pub at_origin: Option<NodeId>,
}

pub type Hazards = FxHashMap<NodeId, Hazard>;

/// The form of each active variable.
pub struct Forms(FxHashMap<Variable, Form>);

impl Forms {
    pub fn of(program: &Program, spec: &AdjointSpec, activity: &Activity) -> Forms {
        let mut forms = Forms(FxHashMap::default());
        for &variable in activity.at_start.union(&activity.in_step) {
            let is_input = matches!(variable, Variable::State(declared) if spec.independents.contains(&declared));
            forms.0.insert(
                variable,
                Form {
                    is_active: true,
                    has_pole: false,
                    is_square: !is_input,
                    is_root: false,
                },
            );
        }
        let mut graph = program.graph.clone();
        let definitions = definitions(program, spec, &mut graph);
        forms.settle(program, &mut graph, &definitions);
        // Only now is it known which roots are those of squares.
        for (variable, form) in &mut forms.0 {
            form.is_root = !matches!(variable, Variable::State(declared) if spec.independents.contains(declared));
        }
        forms.settle(program, &mut graph, &definitions);
        forms
    }

    /// Weakens each form until it holds for all that is assigned to its variable.
    fn settle(&mut self, program: &Program, graph: &mut Graph, definitions: &[(Variable, NodeId)]) {
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for &(variable, value) in definitions {
                let Some(&old) = self.0.get(&variable) else {
                    continue;
                };
                let assigned = hazards(graph, value, |leaf| self.get(Variable::of(leaf, program)))
                    [&value]
                    .form;
                if !assigned.is_active {
                    continue;
                }
                let new = Form {
                    is_active: true,
                    has_pole: old.has_pole || assigned.has_pole,
                    is_square: old.is_square && assigned.is_square,
                    is_root: old.is_root && assigned.is_root,
                };
                has_changed |= new != old;
                self.0.insert(variable, new);
            }
        }
    }

    pub fn get(&self, variable: Option<Variable>) -> Form {
        variable
            .and_then(|variable| self.0.get(&variable))
            .copied()
            .unwrap_or_default()
    }
}

/// Each variable with each expression that is assigned to it.
fn definitions(
    program: &Program,
    spec: &AdjointSpec,
    graph: &mut Graph,
) -> Vec<(Variable, NodeId)> {
    let mut all = Vec::new();
    for &declared in &program.start_order {
        if !spec.loaded.contains(&declared) {
            all.push((
                Variable::State(declared),
                start_of(program, declared).expand(graph),
            ));
        }
    }
    for (index, statement) in program.statements.iter().enumerate() {
        let result = Variable::Result(index);
        match statement {
            Statement::OnGrid(operation) => {
                all.push((
                    operation.target().map_or(result, Variable::field),
                    operation.value(),
                ));
            }
            Statement::Get { scalar } => {
                all.push((result, graph.leaf(Leaf::Scalar(*scalar as u32))))
            }
            Statement::Set { scalar, value } => {
                let value = value.expand(graph);
                all.push((result, value));
                all.push((Variable::scalar(*scalar), value));
            }
            _ => {}
        }
    }
    all
}

/// Those of `root` and of all nodes below it. Their conditions are added to the graph.
pub fn hazards(graph: &mut Graph, root: NodeId, form_of: impl Fn(Leaf) -> Form) -> Hazards {
    let mut all = Hazards::default();
    for id in graph.below(root) {
        let mut hazard = match graph[id] {
            Node::Leaf(leaf) => of_stored(graph, id, form_of(leaf)),
            Node::Shift(operand, _) if matches!(graph[operand], Node::Leaf(_)) => {
                of_stored(graph, id, all[&operand].form)
            }
            Node::Shift(operand, offsets) => {
                let Hazard {
                    form,
                    at_pole,
                    at_root,
                    at_origin,
                } = all[&operand];
                let mut shifted =
                    |condition: Option<NodeId>| Some(graph.shifted(condition?, offsets));
                Hazard {
                    form,
                    at_pole: shifted(at_pole),
                    at_root: shifted(at_root),
                    at_origin: shifted(at_origin),
                }
            }
            Node::Hold(operand) => all[&operand],
            Node::Apply(op, _) => of_operation(graph, id, op, &all),
        };
        if !hazard.form.is_active {
            // A weight or an offset leaves a sum of squares what it is, unless it is known to be negative.
            let is_square = graph.constant(id).is_none_or(|number| number >= 0.0);
            hazard = Hazard {
                form: Form {
                    is_square,
                    ..Form::default()
                },
                ..Hazard::default()
            };
        }
        all.insert(id, hazard);
    }
    all
}

/// Only its value tells how a stored number came about.
fn of_stored(graph: &mut Graph, id: NodeId, form: Form) -> Hazard {
    let at_pole = form.has_pole.then(|| graph.is_infinite(id));
    let at_root = form.is_root.then(|| graph.is_zero(id));
    Hazard {
        form,
        at_pole,
        at_root,
        at_origin: None,
    }
}

fn of_operation(graph: &mut Graph, id: NodeId, op: Op, all: &Hazards) -> Hazard {
    let node = graph[id];
    let mut active = Vec::new();
    for (place, operand) in node.operands().iter().enumerate() {
        if passes(node, place) && all[operand].form.is_active {
            active.push(all[operand]);
        }
    }
    if active.is_empty() {
        return Hazard::default();
    }
    let a = node.operands()[0];
    let b = node.operands()[op.arity().min(2) - 1];
    let exponent = if op == Op::Sqrt {
        Some(0.5)
    } else {
        graph.constant(b)
    };
    let is_power_of_active =
        matches!(op, Op::Sqrt | Op::Call(Function::Power)) && all[&a].form.is_active;
    let is_kink = all[&a].form.is_square && exponent.is_some_and(|exponent| exponent >= 0.5);
    let takes_root = is_power_of_active
        && !is_kink
        && exponent.is_none_or(|exponent| 0.0 < exponent && exponent < 1.0);

    let mut at_pole = inherited(graph, node, all, |hazard| hazard.at_pole);
    let mut at_root = inherited(graph, node, all, |hazard| hazard.at_root);
    let mut at_origin = inherited(graph, node, all, |hazard| hazard.at_origin);
    let own_pole = match op {
        Op::Div => {
            at_pole = all[&a].at_pole;
            all[&b].form.is_active.then(|| graph.is_zero(b))
        }
        Op::Call(Function::Log) => Some(graph.is_zero(a)),
        Op::Call(Function::Power)
            if is_power_of_active && exponent.is_none_or(|exponent| exponent < 0.0) =>
        {
            Some(graph.is_zero(a))
        }
        Op::Call(Function::Power | Function::Min | Function::Max) => None,
        // What the other functions make infinite, they have made overflow.
        Op::Call(_) => {
            at_pole = None;
            None
        }
        _ => None,
    };
    at_pole = graph.either(at_pole, own_pole);
    if takes_root {
        let is_zero = graph.is_zero(a);
        let is_steep = exponent.is_none().then(|| graph.with(Op::Less, b, 1.0));
        let own_root = graph.both(Some(is_zero), is_steep);
        at_root = graph.either(at_root, own_root);
    }
    if op == Op::Call(Function::Atan2) {
        let sides = [graph.is_zero(a), graph.is_zero(b)];
        let is_origin = graph.apply(Op::And, &sides);
        at_origin = graph.either(at_origin, Some(is_origin));
    }

    let are_roots = active.iter().all(|hazard| hazard.form.is_root);
    let is_root = match op {
        Op::Add => are_roots && active.len() == 2,
        Op::Neg | Op::Select => are_roots,
        Op::Mul => are_roots && active.len() == 1,
        Op::Div => all[&a].form.is_root,
        _ => takes_root && exponent.is_some(),
    };
    let is_square = is_square(graph, node, all);
    let form = Form {
        is_active: true,
        has_pole: at_pole.is_some(),
        is_square,
        is_root,
    };
    Hazard {
        form,
        at_pole,
        at_root,
        at_origin,
    }
}

/// Where a condition holds for an operand whose changes reach the node.
fn inherited(
    graph: &mut Graph,
    node: Node,
    all: &Hazards,
    condition: fn(&Hazard) -> Option<NodeId>,
) -> Option<NodeId> {
    let mut any = None;
    for (place, operand) in node.operands().iter().enumerate() {
        let Some(mut holds) = condition(&all[operand]) else {
            continue;
        };
        if let Node::Apply(Op::Select, [choice, ..]) = node {
            let is_taken = if place == 1 {
                choice
            } else {
                graph.not(choice)
            };
            holds = graph.apply(Op::And, &[is_taken, holds]);
        }
        any = graph.either(any, Some(holds));
    }
    any
}

fn is_square(graph: &Graph, node: Node, all: &Hazards) -> bool {
    let Node::Apply(op, [a, b, c, _]) = node else {
        return false;
    };
    let is_square = |id: NodeId| all[&id].form.is_square;
    let is_weight = |id: NodeId| is_square(id) && !all[&id].form.is_active;
    let is_multiple = |product: NodeId, factor: NodeId| match graph[product] {
        _ if product == factor => true,
        Node::Apply(Op::Mul, [left, right, ..]) => {
            left == factor && is_weight(right) || right == factor && is_weight(left)
        }
        _ => false,
    };
    match op {
        Op::Add | Op::Call(Function::Min | Function::Max) => is_square(a) && is_square(b),
        Op::Mul => is_square(a) && is_square(b) || is_multiple(a, b) || is_multiple(b, a),
        Op::Div => is_square(a) && graph.constant(b).is_none_or(|divisor| divisor > 0.0),
        Op::Abs => is_square(a),
        Op::Select => is_square(b) && is_square(c),
        Op::Call(Function::Power) => match graph.constant(b) {
            Some(exponent) if is_square(a) => exponent >= 1.0,
            Some(exponent) => {
                exponent >= 2.0
                    && (exponent % 2.0 == 0.0 || matches!(graph[a], Node::Apply(Op::Abs, _)))
            }
            None => false,
        },
        _ => false,
    }
}

/// Where the 0 of `slope`, by which a node changes with one operand, would hide an infinite slope below that.
pub fn hides_infinity(
    graph: &mut Graph,
    id: NodeId,
    place: usize,
    slope: NodeId,
    all: &Hazards,
) -> Option<NodeId> {
    let Node::Apply(op, operands) = graph[id] else {
        return None;
    };
    let Hazard {
        at_pole,
        mut at_root,
        mut at_origin,
        ..
    } = all[&operands[place]];
    if matches!(op, Op::Mul | Op::Div) {
        // A factor of 0 with a finite slope of its own does make the product flat, as in `u * sqrt(u)`.
        let other = all[&operands[1 - place]];
        at_root = at_root
            .zip(other.at_root)
            .map(|(own, other)| graph.apply(Op::And, &[own, other]));
        at_origin = at_origin.filter(|_| other.form.is_active);
    }
    let mut hides = graph.either(at_root, at_origin);
    let absorbs = matches!(
        (op, place),
        (Op::Div, 1)
            | (
                Op::Call(Function::Power | Function::Exp | Function::Atan),
                0
            )
    );
    if absorbs && let Some(at_pole) = at_pole {
        let is_infinite = graph.is_infinite(operands[place]);
        let absorbs_pole = graph.apply(Op::And, &[at_pole, is_infinite]);
        hides = graph.either(hides, Some(absorbs_pole));
    }
    let hides = hides?;
    let is_flat = graph.is_zero(slope);
    Some(graph.apply(Op::And, &[hides, is_flat]))
}
