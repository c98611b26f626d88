//! Which variables of a program depend on which. The order of the statements is ignored, which errs towards more.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::adjoint::calculus::paths::active_nodes;
use crate::program::{
    Declared, FieldId, Formula, Graph, Leaf, Node, NodeId, Operation, Program, ScalarId, StartKind,
    Statement,
};

/// Something that can have an adjoint. All versions of a field are one variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FlowVariable {
    /// A field or a scalar, which may be a local.
    Declared(Declared),
    /// The result of the statement with this number, be it a number or an array.
    Result(usize),
    Record(usize),
}

impl FlowVariable {
    /// The variable that a leaf reads, if it reads one.
    pub fn of(leaf: Leaf, program: &Program) -> Option<FlowVariable> {
        Some(match leaf {
            Leaf::Read(version) => FlowVariable::field(program.field_of(version)),
            Leaf::Scalar(scalar) => FlowVariable::scalar(scalar),
            Leaf::Result(statement) | Leaf::Collected(statement) => {
                FlowVariable::Result(statement as usize)
            }
            Leaf::Record(record) => FlowVariable::Record(record as usize),
            _ => return None,
        })
    }

    pub fn field(field: FieldId) -> FlowVariable {
        FlowVariable::Declared(Declared::Field(field))
    }

    pub fn scalar(scalar: ScalarId) -> FlowVariable {
        FlowVariable::Declared(Declared::Scalar(scalar))
    }

    /// The variable that gets the value of the operation of this statement.
    pub fn written_by(operation: &Operation, statement: usize) -> FlowVariable {
        match operation.target() {
            Some(field) => FlowVariable::field(field),
            None => FlowVariable::Result(statement),
        }
    }
}

pub type Variables = FxHashSet<FlowVariable>;

/// `output` is computed from `input`.
#[derive(Clone, Copy)]
pub struct FlowEdge {
    pub input: FlowVariable,
    pub output: FlowVariable,
}

#[derive(Clone, Copy)]
pub enum Dependence {
    Any,
    /// Not through a condition, an index that is whole, or a step function such as `round`. A field of whole numbers
    /// rounds what it is given.
    Differentiable,
}

impl Dependence {
    fn inputs(self, graph: &Graph, root: NodeId, program: &Program) -> Vec<FlowVariable> {
        let nodes = match self {
            Dependence::Any => graph.below(root),
            Dependence::Differentiable => active_nodes(graph, root, |_| true),
        };
        let mut inputs = Vec::new();
        for id in nodes {
            if let Node::Leaf(leaf) = graph[id] {
                inputs.extend(FlowVariable::of(leaf, program));
            }
        }
        inputs
    }

    pub fn inputs_of(self, formula: &Formula, program: &Program) -> Vec<FlowVariable> {
        let mut graph = Graph::default();
        let mut inputs = Vec::new();
        for root in formula.expand_all(&mut graph) {
            inputs.extend(self.inputs(&graph, root, program));
        }
        inputs
    }

    /// Whether it follows what is stored in a variable.
    fn enters(self, variable: FlowVariable, program: &Program) -> bool {
        match (self, variable) {
            (Dependence::Differentiable, FlowVariable::Declared(Declared::Field(field))) => {
                !program.field(field).element.is_whole_number()
            }
            _ => true,
        }
    }

    /// Those of a start value, without those of its index checks.
    pub fn inputs_of_start(self, program: &Program, declared: Declared) -> Vec<FlowVariable> {
        if !self.enters(FlowVariable::Declared(declared), program) {
            return Vec::new();
        }
        let mut graph = Graph::default();
        let root = expand_start(program, declared, &mut graph);
        self.inputs(&graph, root, program)
    }

    pub fn edges_of_step(self, program: &Program) -> Vec<FlowEdge> {
        self.edges_of(program, 0..program.statements.len())
    }

    /// The edges of some statements, and of all records.
    pub fn edges_of(self, program: &Program, statements: Range<usize>) -> Vec<FlowEdge> {
        let mut edges = Vec::new();
        let mut connect = |inputs: Vec<FlowVariable>, output| {
            if self.enters(output, program) {
                edges.extend(inputs.into_iter().map(|input| FlowEdge { input, output }));
            }
        };
        for index in statements {
            let result = FlowVariable::Result(index);
            match &program.statements[index] {
                Statement::OnGrid(operation) => {
                    let inputs = self.inputs(&program.graph, operation.value(), program);
                    connect(inputs, FlowVariable::written_by(operation, index));
                }
                Statement::Get { scalar } => connect(vec![FlowVariable::scalar(*scalar)], result),
                Statement::Set { scalar, value } => {
                    connect(self.inputs_of(value, program), result);
                    connect(vec![result], FlowVariable::scalar(*scalar));
                }
                _ => {}
            }
        }
        for (index, record) in program.records.iter().enumerate() {
            connect(
                self.inputs_of(&record.value, program),
                FlowVariable::Record(index),
            );
        }
        edges
    }
}

/// `sources`, and all that is computed from them.
pub fn downstream(
    sources: impl IntoIterator<Item = FlowVariable>,
    edges: &[FlowEdge],
) -> Variables {
    reachable(sources, edges.iter().map(|edge| (edge.input, edge.output)))
}

/// `sinks`, and all that they are computed from.
pub fn upstream(sinks: impl IntoIterator<Item = FlowVariable>, edges: &[FlowEdge]) -> Variables {
    reachable(sinks, edges.iter().map(|edge| (edge.output, edge.input)))
}

fn reachable(
    first: impl IntoIterator<Item = FlowVariable>,
    arrows: impl Iterator<Item = (FlowVariable, FlowVariable)>,
) -> Variables {
    let mut successors: FxHashMap<FlowVariable, Vec<FlowVariable>> = FxHashMap::default();
    for (from, to) in arrows {
        successors.entry(from).or_default().push(to);
    }
    let mut found = Variables::default();
    let mut unvisited = Vec::from_iter(first);
    while let Some(variable) = unvisited.pop() {
        if found.insert(variable) {
            unvisited.extend(successors.remove(&variable).unwrap_or_default());
        }
    }
    found
}

pub fn start_of(program: &Program, declared: Declared) -> &Formula {
    match declared {
        Declared::Field(field) => &program.fields[field].start,
        Declared::Scalar(scalar) => &program.scalars[scalar].start,
    }
}

/// Adds a start value to a graph. A list of constants has no formula, so its least item stands for it.
pub fn expand_start(program: &Program, declared: Declared, graph: &mut Graph) -> NodeId {
    if let Declared::Field(field) = declared
        && let StartKind::Listed(values) = &program.fields[field].start_kind
    {
        return graph.number(values.iter().copied().fold(f64::INFINITY, f64::min));
    }
    start_of(program, declared).expand(graph)
}

/// Whether some statement of the step can change it.
pub fn is_assigned(program: &Program, declared: Declared) -> bool {
    match declared {
        Declared::Field(field) => program.is_assigned(field),
        Declared::Scalar(id) => program
            .statements
            .iter()
            .any(|statement| matches!(*statement, Statement::Set { scalar, .. } if scalar == id)),
    }
}
