//! Decides which statements of an f32 program are computed in f64.

use std::collections::BTreeSet;

use super::facts::{self, Facts};
use crate::program::{
    ElementType, FieldId, Graph, Leaf, Node, NodeId, Op, Operation, Precision, Program, Statement,
};

/// Fills in `wide_statements`. Those that it has already stay, as in an adjoint that follows its forward statements.
pub fn settle(program: &mut Program) {
    let mut fields = program.fields.iter().chain(&program.locals);
    let has_f64_field = fields.any(|field| field.element == ElementType::F64);
    let may_be_wide = has_f64_field || !program.wide_statements.is_empty();
    if program.precision == Precision::F64 || !may_be_wide {
        return;
    }

    let roots: Vec<NodeId> = program
        .operations()
        .map(|(_, operation)| operation.value())
        .collect();
    let facts = facts::gather(&program.graph, &roots, &mut Graph::default());
    let reads_f64 = has_below(&program.graph, &facts, |node| match node {
        Node::Leaf(Leaf::Read(version)) => is_f64(program, program.field_of(version)),
        _ => false,
    });
    let mut wide = std::mem::take(&mut program.wide_statements);
    for (index, operation) in program.operations() {
        if reads_f64[operation.value().index()] || keeps_all_digits(program, operation, &facts) {
            wide.insert(index);
        }
    }
    widen_checks(program, &facts, &mut wide);
    widen_ordered_blocks(program, &facts, &mut wide);
    program.wide_statements = wide;
}

fn is_f64(program: &Program, field: FieldId) -> bool {
    program.field(field).element == ElementType::F64
}

/// For each node that is used, whether it or anything that it is computed from is `wanted`.
fn has_below(graph: &Graph, facts: &[Facts], wanted: impl Fn(Node) -> bool) -> Vec<bool> {
    let mut found: Vec<bool> = Vec::with_capacity(facts.len());
    for (&node, facts) in graph.nodes().iter().zip(facts) {
        let inherits = node.operands().iter().any(|operand| found[operand.index()]);
        found.push(facts.uses > 0 && (inherits || wanted(node)));
    }
    found
}

/// Whether it gives an f64 field a value that is in f64 already, or adds to one.
fn keeps_all_digits(program: &Program, operation: &Operation, facts: &[Facts]) -> bool {
    let value = operation.value();
    let is_f64_already = facts[value.index()].uniform.is_some()
        || matches!(program.graph[value], Node::Leaf(Leaf::Collected(_)));
    let adds = matches!(
        operation,
        Operation::Inject { .. } | Operation::Scatter { .. }
    );
    let target = operation.target();
    target.is_some_and(|field| is_f64(program, field)) && (is_f64_already || adds)
}

/// A check must find the very index that is used. So it follows the next statement that looks something up.
fn widen_checks(program: &Program, facts: &[Facts], wide: &mut BTreeSet<usize>) {
    let looks_up = has_below(&program.graph, facts, |node| {
        matches!(node, Node::Lookup(..))
    });
    let mut waiting = Vec::new();
    for (index, operation) in program.operations() {
        if program.index_checks.contains_key(&index) {
            waiting.push(index);
        } else if looks_up[operation.value().index()] {
            if wide.contains(&index) {
                wide.extend(&waiting);
            }
            waiting.clear();
        }
    }
}

/// An ordered block runs as one segment, which has one precision. Its f32 statements keep their roundings.
fn widen_ordered_blocks(program: &mut Program, facts: &[Facts], wide: &mut BTreeSet<usize>) {
    let mut block: Option<Vec<usize>> = None;
    let mut widened = Vec::new();
    for (index, statement) in program.statements.iter().enumerate() {
        match (statement, &mut block) {
            (Statement::Along { .. }, _) => block = Some(Vec::new()),
            (Statement::OnGrid(_), Some(members)) => members.push(index),
            (Statement::End, Some(members)) => {
                if members.iter().any(|member| wide.contains(member)) {
                    widened.extend(members.iter().filter(|member| !wide.contains(member)));
                }
                block = None;
            }
            _ => {}
        }
    }
    for index in widened {
        wide.insert(index);
        if let Some(operation) = program.statements[index].operation_mut() {
            *operation.value_mut() = with_roundings(&mut program.graph, facts, operation.value());
        }
    }
}

/// The expression at `root`, with each number rounded to f32.
fn with_roundings(graph: &mut Graph, facts: &[Facts], root: NodeId) -> NodeId {
    let mut rounded = vec![NodeId::default(); facts.len()];
    for id in graph.below(root) {
        let facts = &facts[id.index()];
        let is_uniform = facts.uniform.is_some();
        let mut copy = id;
        if !is_uniform {
            copy = graph.add(graph[id].map_operands(|operand| rounded[operand.index()]));
        }
        let may_round = is_uniform
            || matches!(
                graph[id],
                Node::Apply(
                    Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt | Op::Call(_),
                    _
                )
            );
        if may_round && !facts.is_condition {
            copy = graph.apply(Op::RoundTo(ElementType::F32), &[copy]);
        }
        rounded[id.index()] = copy;
    }
    rounded[root.index()]
}
