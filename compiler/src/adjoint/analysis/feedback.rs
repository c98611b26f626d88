//! Finds the loops whose passes may have another derivative than the solution that they converge to.
//!
//! Each pass of Jacobi's method is the same smooth map, so the derivative converges along with the values. A method
//! like conjugate gradients takes its coefficients from reductions over the data. It may converge in a few passes for
//! that data and for no data near it, and the derivative of those passes then says nothing about the solution.

use std::ops::Range;

use super::activity::Activity;
use super::blocks::{BlockItem, BlockTree};
use super::dependence::{Dependence, FlowVariable, Variables, downstream, upstream};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::adjoint::links::{FeedbackLoop, LoopReels};
use crate::adjoint::spec::AdjointSpec;
use crate::adjoint::tape::TapedNumber;
use crate::program::{
    Declared, Formula, Graph, Leaf, Node, Op, Operation, Program, Reduction, Statement,
};

/// Each loop with an `until` in which a derivative flows through a reduction that is fed back, inner ones first. The
/// steps are such a loop if the program has an `until`. `taped` is what the backward step takes from the tape.
pub fn feedback_loops(
    program: &Program,
    spec: &AdjointSpec,
    activity: &Activity,
    blocks: &BlockTree,
    taped: &[TapedNumber],
) -> Vec<FeedbackLoop> {
    let mut candidates = Vec::new();
    add_until_loops(program, &blocks.items, &mut candidates);
    if let Some(until) = &program.until {
        candidates.push(UntilLoop {
            statements: 0..program.statements.len(),
            conditions: vec![&until.condition],
            is_loop_of_steps: true,
        });
    }

    let mut found = Vec::new();
    let mut single_activities = None;
    for candidate in candidates {
        let reductions = candidate.fed_back_reductions(program, &activity.in_step);
        if reductions.is_empty() {
            continue;
        }
        // Extremes in a loop that a clock ends choose the longest stable time step. The user wants the derivative of
        // those very passes.
        let is_sum = |&statement: &usize| reduction_at(program, statement) == Some(Reduction::Sum);
        let converges = candidate.converges(program);
        if !converges && !reductions.iter().any(is_sum) {
            continue;
        }

        let mut independents = Vec::new();
        let activities = single_activities.get_or_insert_with(|| activity_of_each(program, spec));
        for (independent, active) in activities.iter() {
            let is_active = |&reduction: &usize| active.contains(&output_of(program, reduction));
            if reductions.iter().any(is_active) {
                independents.push(*independent);
            }
        }
        let opener = candidate.statements.start;
        found.push(FeedbackLoop {
            line: (!candidate.is_loop_of_steps).then(|| program.origins.lines[opener]),
            independents,
            converges,
            reels: candidate.reels(program, reductions[0], taped),
        });
    }
    found
}

/// Each independent, with what would be active in the step if it were the only one.
fn activity_of_each(program: &Program, spec: &AdjointSpec) -> Vec<(Declared, Variables)> {
    let mut activities = Vec::new();
    for &independent in &spec.independents {
        let alone = AdjointSpec {
            independents: vec![independent],
            ..spec.clone()
        };
        activities.push((independent, Activity::of(program, &alone).in_step));
    }
    activities
}

struct UntilLoop<'a> {
    statements: Range<usize>,
    /// The conditions of its `until`s.
    conditions: Vec<&'a Formula>,
    is_loop_of_steps: bool,
}

fn add_until_loops<'a>(program: &'a Program, items: &[BlockItem], loops: &mut Vec<UntilLoop<'a>>) {
    stacker::maybe_grow(128 << 10, 4 << 20, || {
        for item in items {
            match item {
                BlockItem::Loop {
                    statements,
                    body,
                    exits,
                } => {
                    add_until_loops(program, body, loops);
                    if !exits.is_empty() {
                        let condition = |&exit: &usize| program.statements[exit].formula();
                        loops.push(UntilLoop {
                            statements: statements.clone(),
                            conditions: exits.iter().filter_map(condition).collect(),
                            is_loop_of_steps: false,
                        });
                    }
                }
                BlockItem::If {
                    then, otherwise, ..
                } => {
                    add_until_loops(program, then, loops);
                    add_until_loops(program, otherwise, loops);
                }
                BlockItem::AfterExit { body, .. } => add_until_loops(program, body, loops),
                BlockItem::Plain(_) | BlockItem::Ordered(_) => {}
            }
        }
    });
}

/// A read of one point is a `Reduce` too, but does not count.
fn reduction_at(program: &Program, statement: usize) -> Option<Reduction> {
    let operation = program.statements[statement].operation()?;
    let over = IndexBox::of_operation(operation);
    let (reduction, kept) = match *operation {
        Operation::Reduce {
            reduction, kept, ..
        } => (reduction, Kept::only_layers(kept)),
        Operation::Project {
            field, reduction, ..
        } => (
            reduction,
            Kept::by_field(program.field(field), &over.layers),
        ),
        _ => return None,
    };
    (!kept.has_single_terms(&over)).then_some(reduction)
}

/// The variable that gets the value of a reduction.
fn output_of(program: &Program, statement: usize) -> FlowVariable {
    let operation = program.statements[statement].operation();
    FlowVariable::written_by(operation.expect("it reduces"), statement)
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

impl UntilLoop<'_> {
    /// The statements of the active reductions that depend on their earlier results, within the loop.
    fn fed_back_reductions(&self, program: &Program, active: &Variables) -> Vec<usize> {
        let edges = Dependence::Differentiable.edges_of(program, self.statements.clone());
        let mut found = Vec::new();
        for statement in self.statements.clone() {
            if reduction_at(program, statement).is_none() {
                continue;
            }
            let result = output_of(program, statement);
            if !active.contains(&result) {
                continue;
            }
            let uses = edges.iter().filter(|edge| edge.input == result);
            if downstream(uses.map(|edge| edge.output), &edges).contains(&result) {
                found.push(statement);
            }
        }
        found
    }

    /// Whether an `until` tests what the loop computes from the fields, other than through a running total.
    fn converges(&self, program: &Program) -> bool {
        let mut edges = Dependence::Any.edges_of(program, self.statements.clone());
        edges.retain(|edge| match edge.output {
            FlowVariable::Result(statement) => !accumulates(program, statement),
            _ => true,
        });
        let mut tested = Vec::new();
        for condition in &self.conditions {
            tested.extend(Dependence::Any.inputs_of(condition, program));
        }
        let tested = upstream(tested, &edges);
        self.statements.clone().any(|statement| {
            program.statements[statement].operation().is_some()
                && tested.contains(&FlowVariable::Result(statement))
        })
    }

    fn reels(
        &self,
        program: &Program,
        first_reduction: usize,
        taped: &[TapedNumber],
    ) -> Option<LoopReels> {
        if self.is_loop_of_steps {
            return None;
        }
        let taped = taped.iter().find_map(|number| match number {
            TapedNumber::Loop(taped) if taped.statements == self.statements => Some(taped),
            _ => None,
        })?;
        // A projection, and the collecting of an array, are still parts of a reduction.
        let assigns = |&statement: &usize| match program.statements[statement].operation() {
            Some(Operation::Assign { value, .. }) => {
                !matches!(program.graph[*value], Node::Leaf(Leaf::Collected(_)))
            }
            other => matches!(other, Some(Operation::Inject { .. })),
        };
        let first_update = (first_reduction..self.statements.end).find(assigns);
        Some(LoopReels {
            passes: taped.passes_reel,
            exit: taped.exit_reel,
            first_update: first_update.unwrap_or(first_reduction),
        })
    }
}
