//! Which parts of a program depend on which. The order of the statements is ignored, which errs towards more.

use std::ops::Range;

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::active_nodes;
use super::spec::{AdjointSpec, Dependent};
use crate::program::{
    Declared, Dimension, Field, Formula, Graph, Leaf, Node, NodeId, Program, Statement, Tape,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    /// Or a local.
    State(Declared),
    Result(usize),
    Record(usize),
}

impl Variable {
    pub fn of(leaf: Leaf, program: &Program) -> Option<Variable> {
        Some(match leaf {
            Leaf::Read(version) => Variable::field(program.field_of(version)),
            Leaf::Scalar(scalar) => Variable::scalar(scalar as usize),
            Leaf::Result(statement) => Variable::Result(statement as usize),
            Leaf::Record(record) => Variable::Record(record as usize),
            _ => return None,
        })
    }

    pub fn field(field: usize) -> Variable {
        Variable::State(Declared::Field(field))
    }

    pub fn scalar(scalar: usize) -> Variable {
        Variable::State(Declared::Scalar(scalar))
    }
}

pub type Variables = FxHashSet<Variable>;

/// Whether its adjoint is too large or too scattered to be kept for the end, so that each step hands it on.
pub fn is_passing(field: &Field) -> bool {
    field.has(Dimension::Time) || field.point_set().is_some()
}

pub fn start_of(program: &Program, declared: Declared) -> &Formula {
    match declared {
        Declared::Field(field) => &program.fields[field].start,
        Declared::Scalar(scalar) => &program.scalars[scalar].start,
    }
}

#[derive(Clone, Copy)]
pub enum Dependence {
    Any,
    /// Not through a condition or a jump.
    Smooth,
}

impl Dependence {
    fn inputs(self, graph: &Graph, root: NodeId, program: &Program) -> Vec<Variable> {
        let nodes = match self {
            Dependence::Any => graph.below(root),
            Dependence::Smooth => active_nodes(graph, root, |_| true),
        };
        let variable = |id| {
            if let Node::Leaf(leaf) = graph[id] {
                Variable::of(leaf, program)
            } else {
                None
            }
        };
        nodes.into_iter().filter_map(variable).collect()
    }

    pub fn of_formula(self, formula: &Formula, program: &Program) -> Vec<Variable> {
        let mut graph = Graph::default();
        let root = formula.expand(&mut graph);
        self.inputs(&graph, root, program)
    }

    /// Each input with what the step makes of it.
    fn of_step(self, program: &Program) -> Vec<[Variable; 2]> {
        self.of_statements(program, 0..program.statements.len())
    }

    /// The same for some of its statements, and the records.
    pub fn of_statements(self, program: &Program, statements: Range<usize>) -> Vec<[Variable; 2]> {
        let mut edges = Vec::new();
        for index in statements {
            let result = Variable::Result(index);
            let (inputs, output) = match &program.statements[index] {
                Statement::OnGrid(operation) => {
                    let inputs = self.inputs(&program.graph, operation.value(), program);
                    (inputs, operation.target().map_or(result, Variable::field))
                }
                &Statement::Get { scalar } => (vec![Variable::scalar(scalar)], result),
                Statement::Set { scalar, value } => {
                    edges.push([result, Variable::scalar(*scalar)]);
                    (self.of_formula(value, program), result)
                }
                _ => continue,
            };
            edges.extend(inputs.into_iter().map(|input| [input, output]));
        }
        for (index, record) in program.records.iter().enumerate() {
            edges.extend(
                self.of_formula(&record.value, program)
                    .into_iter()
                    .map(|input| [input, Variable::Record(index)]),
            );
        }
        edges
    }
}

/// All that can be reached from `first`, along the edges or against them.
pub fn closure(
    first: impl IntoIterator<Item = Variable>,
    edges: &[[Variable; 2]],
    backwards: bool,
) -> Variables {
    let mut next: FxHashMap<Variable, Vec<Variable>> = FxHashMap::default();
    edges.iter().for_each(|edge| {
        next.entry(edge[usize::from(backwards)])
            .or_default()
            .push(edge[usize::from(!backwards)])
    });
    let (mut found, mut unvisited) = (Variables::default(), Vec::from_iter(first));
    while let Some(variable) = unvisited.pop() {
        if found.insert(variable) {
            unvisited.extend(next.remove(&variable).unwrap_or_default());
        }
    }
    found
}

/// What lies on a way from a start value of the spec to its objective.
pub struct Activity {
    pub at_start: Variables,
    pub in_step: Variables,
}

impl Activity {
    pub fn of(program: &Program, spec: &AdjointSpec) -> Activity {
        let (mut at_start, mut in_step) = (Vec::new(), Dependence::Smooth.of_step(program));
        for &declared in program
            .start_order
            .iter()
            .filter(|declared| !spec.loaded.contains(declared))
        {
            let inputs = Dependence::Smooth.of_formula(start_of(program, declared), program);
            let edges = inputs
                .iter()
                .map(|&input| [input, Variable::State(declared)]);
            if matches!(declared, Declared::Field(field) if is_passing(&program.fields[field])) {
                in_step.extend(edges.clone());
            }
            at_start.extend(edges);
        }
        let variable = |output: &Dependent| match *output {
            Dependent::State(declared) => Variable::State(declared),
            Dependent::Record(record) => Variable::Record(record),
        };
        let varied_at_start = closure(
            spec.independents.iter().copied().map(Variable::State),
            &at_start,
            false,
        );
        let varied = closure(varied_at_start.iter().copied(), &in_step, false);
        let useful = closure(spec.dependents.iter().map(variable), &in_step, true);
        let useful_at_start = closure(useful.iter().copied(), &at_start, true);
        Activity {
            at_start: &varied_at_start & &useful_at_start,
            in_step: &varied & &useful,
        }
    }
}

pub fn is_assigned(program: &Program, declared: Declared) -> bool {
    match declared {
        Declared::Field(field) => program.is_assigned(field),
        Declared::Scalar(own) => program
            .statements
            .iter()
            .any(|statement| matches!(*statement, Statement::Set { scalar, .. } if scalar == own)),
    }
}

/// What must be restored for a run of steps to take the same way again, and to write the same tape.
pub fn state_behind_tape(program: &Program) -> Vec<Declared> {
    let mut needed = Vec::new();
    for statement in &program.statements {
        match *statement {
            Statement::Tape(Tape::Turn { table }) => needed.push(Variable::field(table)),
            Statement::Tape(Tape::Keep { statement, .. }) => {
                needed.push(Variable::Result(statement))
            }
            Statement::If { ref condition } | Statement::Leave { ref condition, .. } => {
                needed.extend(Dependence::Any.of_formula(condition, program));
            }
            _ => {}
        }
    }
    needed.extend(
        program
            .until
            .iter()
            .flat_map(|until| Dependence::Any.of_formula(&until.condition, program)),
    );
    let needed = closure(needed, &Dependence::Any.of_step(program), true);
    let is_state = |&declared: &Declared| {
        let is_read = !matches!(declared, Declared::Field(field) if program.fields[field].is_table || is_scratch(program, field));
        needed.contains(&Variable::State(declared)) && is_assigned(program, declared) && is_read
    };
    program
        .start_order
        .iter()
        .copied()
        .filter(is_state)
        .collect()
}

/// Whether each step replaces all of the field before it reads any.
fn is_scratch(program: &Program, field: usize) -> bool {
    let is_read =
        |node: &Node| matches!(node, Node::Leaf(Leaf::Read(version)) if version.index() == field);
    let mut straight = program
        .statements
        .iter()
        .take_while(|statement| !statement.opens_a_block());
    let first = straight
        .find(|statement| statement.versioned() == Some(field))
        .and_then(Statement::operation);
    first.is_some_and(|first| first.region() == Some(program.fields[field].region()))
        && !program.graph.nodes().iter().any(is_read)
}
