//! In which steps each node and statement is needed.
//!
//! What has the period `p` is needed in the steps where `t + 1` is a multiple of `p`. Assignments and control have the
//! period 1, and a record has its `every`. Anything else has the greatest common divisor of the periods of its users: a
//! reduction that serves records every 4 and every 6 steps is taken every 2. With no user that is 0, and it is dropped.

use cranelift_entity::EntityRef;
use num_integer::gcd;
use rustc_hash::FxHashMap;

use crate::check::draft::{CheckUser, FinishedStep, IndexChecks, StatementNumber};
use crate::program::{Leaf, Node, NodeId, Operation, Statement};

pub struct Periods {
    nodes: Vec<u64>,
    statements: Vec<u64>,
}

/// What may be needed.
#[derive(Clone, Copy)]
enum Need {
    Node(NodeId),
    Statement(StatementNumber),
}

impl Periods {
    /// `first_version` is the one that statement 0 makes.
    pub fn of(
        nodes: &[Node],
        step: &FinishedStep,
        checks: &IndexChecks,
        first_version: usize,
    ) -> Periods {
        let maker_of = |leaf| match leaf {
            Leaf::Result(statement) | Leaf::Collected(statement) => {
                Some(Need::Statement(statement as usize))
            }
            Leaf::Read(version) => {
                let maker = version.index().checked_sub(first_version)?;
                (maker < step.statements.len()).then_some(Need::Statement(maker))
            }
            _ => None,
        };

        let mut pending: Vec<(Need, u64)> = Vec::new();
        for (number, statement) in step.statements.iter().enumerate() {
            if let Some(statement) = statement
                && !only_gives_a_value(statement)
                && !step.temporaries.contains(&number)
            {
                pending.push((Need::Statement(number), 1));
                let leaves = statement
                    .formula()
                    .into_iter()
                    .flat_map(|formula| formula.leaves());
                pending.extend(leaves.filter_map(maker_of).map(|need| (need, 1)));
            }
        }
        for record in &step.records {
            let needs = record.value.leaves().filter_map(maker_of);
            pending.extend(needs.map(|need| (need, record.every)));
        }
        let mut checks_of: FxHashMap<StatementNumber, Vec<StatementNumber>> = FxHashMap::default();
        for &(user, check) in &checks.uses {
            match user {
                CheckUser::Statement(statement) => {
                    checks_of.entry(statement).or_default().push(check)
                }
                CheckUser::Period(period) => pending.push((Need::Statement(check), period)),
            }
        }

        let mut periods = Periods {
            nodes: vec![0; nodes.len()],
            statements: vec![0; step.statements.len()],
        };
        while let Some((need, period)) = pending.pop() {
            match need {
                Need::Node(id) => {
                    let Some(period) = shorten(&mut periods.nodes[id.index()], period) else {
                        continue;
                    };
                    let node = &nodes[id.index()];
                    pending.extend(node.as_leaf().and_then(maker_of).map(|need| (need, period)));
                    pending.extend(
                        node.operands()
                            .iter()
                            .map(|&operand| (Need::Node(operand), period)),
                    );
                }
                Need::Statement(number) => {
                    let Some(statement) = &step.statements[number] else {
                        continue;
                    };
                    let operation = statement.operation();
                    let can_skip_steps = !matches!(operation, Some(Operation::Assign { .. }));
                    let period = if can_skip_steps { period } else { 1 };
                    let Some(period) = shorten(&mut periods.statements[number], period) else {
                        continue;
                    };
                    pending
                        .extend(operation.map(|operation| (Need::Node(operation.value()), period)));
                    let its_checks = checks_of.get(&number).into_iter().flatten();
                    pending.extend(its_checks.map(|&check| (Need::Statement(check), period)));
                }
            }
        }
        periods
    }

    pub fn is_node_needed(&self, index: usize) -> bool {
        self.nodes[index] > 0
    }

    /// `None` if it is never needed.
    pub fn of_statement(&self, number: StatementNumber) -> Option<u64> {
        match self.statements[number] {
            0 => None,
            period => Some(period),
        }
    }
}

/// Makes `known` serve a user with this period too. Gives it if it has changed, which it does fewer than 64 times.
fn shorten(known: &mut u64, period: u64) -> Option<u64> {
    let before = std::mem::replace(known, gcd(*known, period));
    (*known != before).then_some(*known)
}

fn only_gives_a_value(statement: &Statement) -> bool {
    match statement {
        Statement::OnGrid(operation) => operation.target().is_none(),
        _ => matches!(statement, Statement::Observe { .. } | Statement::Get { .. }),
    }
}
