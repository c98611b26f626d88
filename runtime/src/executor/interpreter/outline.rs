//! What the interpreter works out about a program before it runs. None of it depends on the precision.

use std::collections::HashMap;

use stencilc_compiler::program::{
    Formula, Leaf, Node, NodeId, Offsets, Program, Statement, Version,
};
use stencilc_compiler::region::Region;

pub struct Outline {
    /// For each statement. It has no nodes unless the statement is on the grid.
    pub expressions: Vec<Expression>,
    /// For each statement that opens a block, the `Else` or `End` that closes it. 0 for the others.
    pub closers: Vec<usize>,
    /// For each version that is read, the statement after which no pass of any loop reads it.
    last_reads: HashMap<Version, usize>,
}

/// The value of one statement.
pub struct Expression {
    /// In ascending order, so operands come first.
    pub nodes: Vec<NodeId>,
    /// Its value. A scatter has its term, and then the steps of its lookup.
    pub results: Vec<NodeId>,
    /// Its uniforms, as nodes of the timeline.
    pub uniforms: Vec<NodeId>,
    /// Gives the values of those, in their order.
    pub uniform_formula: Formula,
}

/// What the users of a node want of it.
#[derive(Clone, Copy)]
pub struct Demand {
    /// The hull of all that they read.
    pub region: Region,
    pub users: usize,
}

impl Outline {
    pub fn of(program: &Program) -> Outline {
        let closers = closers(&program.statements);
        let mut expressions = Vec::new();
        let mut last_reads = HashMap::new();
        // The end of the last loop that has been opened at the outermost level.
        let mut loop_end = 0;
        for (index, statement) in program.statements.iter().enumerate() {
            if let Statement::Loop { .. } = statement {
                loop_end = loop_end.max(closers[index]);
            }
            let expression = Expression::of(program, statement);
            for &id in &expression.nodes {
                if let Node::Leaf(Leaf::Read(version)) = program.graph[id] {
                    last_reads.insert(version, index.max(loop_end));
                }
            }
            expressions.push(expression);
        }
        Outline {
            expressions,
            closers,
            last_reads,
        }
    }

    /// Whether this statement or one that runs after it may read a version.
    pub fn is_live(&self, version: Version, statement: usize) -> bool {
        let last_read = self.last_reads.get(&version);
        last_read.is_some_and(|&last| last >= statement)
    }
}

fn closers(statements: &[Statement]) -> Vec<usize> {
    let mut closers = vec![0; statements.len()];
    let mut open_blocks: Vec<usize> = Vec::new();
    for (index, statement) in statements.iter().enumerate() {
        // An `Else` closes one block and opens another.
        if matches!(statement, Statement::Else | Statement::End) {
            let opener = open_blocks.pop().expect("a block is open");
            closers[opener] = index;
        }
        if statement.opens_a_block() {
            open_blocks.push(index);
        }
    }
    closers
}

impl Expression {
    fn of(program: &Program, statement: &Statement) -> Expression {
        let mut results = Vec::from_iter(statement.operation().map(|operation| operation.value()));
        if let Some(deposit) = results
            .first()
            .and_then(|&value| program.graph.deposit(value))
        {
            results = deposit.values;
        }
        let nodes = program.graph.below_all(&results);
        let mut uniforms = Vec::new();
        for &id in &nodes {
            if let Node::Leaf(Leaf::Uniform(root)) = program.graph[id] {
                uniforms.push(NodeId(root));
            }
        }
        Expression {
            uniform_formula: Formula::extract_all(&program.timeline, &uniforms),
            nodes,
            results,
            uniforms,
        }
    }

    /// The index of an operand in `nodes`.
    pub fn position(&self, operand: &NodeId) -> usize {
        self.nodes
            .binary_search(operand)
            .expect("an operand is below its user")
    }

    /// What is wanted of each node, if the results are wanted on `region`.
    pub fn demands(&self, program: &Program, region: Region) -> Vec<Demand> {
        let nothing = Demand {
            region: Region::EMPTY,
            users: 0,
        };
        let mut demands = vec![nothing; self.nodes.len()];
        for result in &self.results {
            demands[self.position(result)] = Demand { region, users: 1 };
        }
        for (index, &id) in self.nodes.iter().enumerate().rev() {
            let node = &program.graph[id];
            for operand in node.computed_operands() {
                let read = offsets_of(node).reach(&demands[index].region);
                let demand = &mut demands[self.position(operand)];
                demand.region = demand.region.hull(&read);
                demand.users += 1;
            }
        }
        demands
    }
}

/// Those at which a node reads its operands.
pub fn offsets_of(node: &Node) -> Offsets {
    match *node {
        Node::Shift(_, offsets) => offsets,
        _ => Offsets::NONE,
    }
}
