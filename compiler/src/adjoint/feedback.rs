//! Finds the loops whose passes may have another derivative than the solution that they converge to.
//!
//! Each pass of Jacobi's method is the same smooth map, so the derivative converges along with the values. A method like
//! conjugate gradients takes its coefficients from reductions over its own data. It may converge in a few passes for
//! that data and for no data near it, and the derivative of those passes then says nothing about the solution.

use std::ops::Range;

use super::activity::{Activity, Dependence, Variable, closure};
use super::links::{Course, Iteration};
use super::outline::Item;
use super::reverser::Sources;
use super::spec::AdjointSpec;
use super::taping::Kept;
use crate::program::{Formula, Graph, Leaf, Node, Op, Operation, Program, Reduction, Statement};

/// Each loop with an `until` in which a derivative flows through a reduction that is fed back, inner ones first. The
/// steps are such a loop if the program has an `until`. `kept` is what the backward step takes from the tape.
pub fn iterations(from: &Sources, items: &[Item], kept: &[Kept]) -> Vec<Iteration> {
    let program = from.forward;
    let mut loops = Vec::new();
    add_loops(program, items, &mut loops);
    if let Some(until) = &program.until {
        loops.push(Loop {
            statements: 0..program.statements.len(),
            conditions: vec![&until.condition],
            is_steps: true,
        });
    }

    let mut suspects = Vec::new();
    for candidate in loops {
        let reductions = candidate.fed_back(from);
        // Extremes in a loop that a clock ends choose the longest stable time step. Its passes are what is asked about.
        let has_sums = reductions
            .iter()
            .any(|&statement| reduction_at(program, statement) == Some(Reduction::Sum));
        if has_sums || !reductions.is_empty() && candidate.converges(program) {
            suspects.push((candidate, reductions));
        }
    }
    if suspects.is_empty() {
        return Vec::new();
    }

    let mut activities = Vec::new();
    for &input in &from.spec.independents {
        activities.push((
            input,
            Activity::of(
                program,
                &AdjointSpec {
                    independents: vec![input],
                    ..from.spec.clone()
                },
            ),
        ));
    }
    let mut found = Vec::new();
    for (suspect, reductions) in suspects {
        let mut inputs = Vec::new();
        for (input, activity) in &activities {
            if reductions
                .iter()
                .any(|&reduction| activity.in_step.contains(&Variable::Result(reduction)))
            {
                inputs.push(*input);
            }
        }
        let line = (!suspect.is_steps).then(|| program.origins.lines[suspect.statements.start]);
        let course = suspect.course(program, reductions[0], kept);
        found.push(Iteration {
            line,
            inputs,
            converges: suspect.converges(program),
            course,
        });
    }
    found
}

struct Loop<'a> {
    statements: Range<usize>,
    /// Those of its `until`s.
    conditions: Vec<&'a Formula>,
    is_steps: bool,
}

fn add_loops<'a>(program: &'a Program, items: &[Item], loops: &mut Vec<Loop<'a>>) {
    stacker::maybe_grow(128 << 10, 4 << 20, || {
        for item in items {
            match item {
                Item::Loop {
                    statements,
                    body,
                    leaves,
                } => {
                    add_loops(program, body, loops);
                    if !leaves.is_empty() {
                        let conditions = leaves
                            .iter()
                            .filter_map(|&leave| program.statements[leave].formula());
                        let conditions = conditions.collect();
                        loops.push(Loop {
                            statements: statements.clone(),
                            conditions,
                            is_steps: false,
                        });
                    }
                }
                Item::If {
                    then, otherwise, ..
                } => {
                    add_loops(program, then, loops);
                    add_loops(program, otherwise, loops);
                }
                Item::Rest { body, .. } => add_loops(program, body, loops),
                Item::Plain(_) | Item::Along(_) => {}
            }
        }
    });
}

/// A read of one point is a `Reduce` too, but does not count.
fn reduction_at(program: &Program, statement: usize) -> Option<Reduction> {
    match program.statements[statement] {
        Statement::OnGrid(Operation::Reduce {
            reduction, region, ..
        }) if region.volume() > 1.0 => Some(reduction),
        _ => None,
    }
}

/// Whether the statement adds to a scalar, as `time += dt` does.
fn accumulates(program: &Program, statement: usize) -> bool {
    let Statement::Set { scalar, ref value } = program.statements[statement] else {
        return false;
    };
    let mut graph = Graph::default();
    let root = value.expand(&mut graph);
    let is_old_value = |&operand| match graph[operand] {
        Node::Leaf(Leaf::Result(source)) => matches!(
            program.statements[source as usize],
            Statement::Get { scalar: other } | Statement::Set { scalar: other, .. } if other == scalar
        ),
        _ => false,
    };
    matches!(graph[root], Node::Apply(Op::Add | Op::Sub, _))
        && graph[root].operands().iter().any(is_old_value)
}

impl Loop<'_> {
    /// The active reductions that depend on their own earlier results, within the loop.
    fn fed_back(&self, from: &Sources) -> Vec<usize> {
        let edges = Dependence::Smooth.of_statements(from.forward, self.statements.clone());
        let mut found = Vec::new();
        for statement in self.statements.clone() {
            let result = Variable::Result(statement);
            if reduction_at(from.forward, statement).is_none() || !from.active.contains(&result) {
                continue;
            }
            let users = edges
                .iter()
                .filter(|[input, _]| *input == result)
                .map(|&[_, user]| user);
            if closure(users, &edges, false).contains(&result) {
                found.push(statement);
            }
        }
        found
    }

    /// Whether an `until` tests what the loop computes from the fields, other than through a running total.
    fn converges(&self, program: &Program) -> bool {
        let mut edges = Dependence::Any.of_statements(program, self.statements.clone());
        edges.retain(|&[_, output]| !matches!(output, Variable::Result(statement) if accumulates(program, statement)));
        let mut tested = Vec::new();
        for condition in &self.conditions {
            tested.extend(Dependence::Any.of_formula(condition, program));
        }
        let tested = closure(tested, &edges, true);
        self.statements.clone().any(|statement| {
            program.statements[statement].operation().is_some()
                && tested.contains(&Variable::Result(statement))
        })
    }

    fn course(&self, program: &Program, first_reduction: usize, kept: &[Kept]) -> Option<Course> {
        let [passes, exit] = kept.iter().find_map(|kept| match kept {
            Kept::Course {
                reels, statements, ..
            } if !self.is_steps && *statements == self.statements => Some(*reels),
            _ => None,
        })?;
        let assigns = |&statement: &usize| {
            program.statements[statement]
                .operation()
                .and_then(Operation::target)
                .is_some()
        };
        let first_update = (first_reduction..self.statements.end)
            .find(assigns)
            .unwrap_or(first_reduction);
        Some(Course {
            passes,
            exit,
            first_update,
        })
    }
}
