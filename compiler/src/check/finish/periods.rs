//! In which steps each node and statement is needed.
//!
//! What has the period `p` is needed in the steps where `t + 1` is a multiple of `p`. Assignments and control have the
//! period 1, and a record has its `every`. Anything else has the greatest common divisor of the periods of its users: a
//! reduction that serves records every 4 and every 6 steps is taken every 2. With no user that is 0, and it is dropped.

use cranelift_entity::EntityRef;
use num_integer::gcd;

use crate::check::draft::StatementNumber;
use crate::program::{Leaf, Node, NodeId, Record, Statement};

pub struct Periods {
    nodes: Vec<u64>,
    statements: Vec<u64>,
}

impl Periods {
    /// `first_version` is the one that statement 0 makes.
    pub fn of(
        nodes: &[Node],
        emitted: &[Option<Statement>],
        records: &[Record],
        first_version: usize,
    ) -> Periods {
        let mut search = PeriodSearch {
            periods: Periods {
                nodes: vec![0; nodes.len()],
                statements: vec![0; emitted.len()],
            },
            emitted,
            first_version,
        };
        for (number, statement) in emitted.iter().enumerate() {
            let Some(statement) = statement else { continue };
            if only_gives_a_value(statement) {
                continue;
            }
            search.need_statement(number, 1);
            if let Some(formula) = statement.formula() {
                for leaf in formula.leaves() {
                    search.need_leaf(leaf, 1);
                }
            }
        }
        for record in records {
            for leaf in record.value.leaves() {
                search.need_leaf(leaf, record.every);
            }
        }
        // One loop backwards is enough, because the node that a statement computes is older than the leaf of its result.
        for (index, node) in nodes.iter().enumerate().rev() {
            let period = search.periods.nodes[index];
            if period == 0 {
                continue;
            }
            if let Node::Leaf(leaf) = node {
                search.need_leaf(*leaf, period);
            }
            for &operand in node.operands() {
                search.need_node(operand, period);
            }
        }
        search.periods
    }

    pub fn is_node_needed(&self, index: usize) -> bool {
        self.nodes[index] > 0
    }

    pub fn statement_count(&self) -> usize {
        self.statements.len()
    }

    /// `None` if it is never needed.
    pub fn of_statement(&self, number: StatementNumber) -> Option<u64> {
        match self.statements[number] {
            0 => None,
            period => Some(period),
        }
    }
}

struct PeriodSearch<'s> {
    /// Of the users found so far.
    periods: Periods,
    emitted: &'s [Option<Statement>],
    first_version: usize,
}

impl PeriodSearch<'_> {
    fn need_leaf(&mut self, leaf: Leaf, period: u64) {
        match leaf {
            Leaf::Result(statement) => self.need_statement(statement as usize, period),
            Leaf::Read(version) if version.index() >= self.first_version => {
                self.need_statement(version.index() - self.first_version, period);
            }
            _ => {}
        }
    }

    fn need_statement(&mut self, number: StatementNumber, period: u64) {
        let known = &mut self.periods.statements[number];
        *known = gcd(*known, period);
        if let Some(Statement::OnGrid(operation)) = &self.emitted[number] {
            self.need_node(operation.value(), period);
        }
    }

    fn need_node(&mut self, id: NodeId, period: u64) {
        let known = &mut self.periods.nodes[id.index()];
        *known = gcd(*known, period);
    }
}

fn only_gives_a_value(statement: &Statement) -> bool {
    match statement {
        Statement::OnGrid(operation) => operation.target().is_none(),
        _ => matches!(statement, Statement::Observe { .. } | Statement::Get { .. }),
    }
}
