//! Reverses the control flow. The backward step takes the branches that the forward one took, and makes as many passes.
//!
//! For a loop with an `until`, the tape says how many passes were begun and where the last one was left:
//!
//! ```text
//! for i in 0..100 {        recall passes, exit
//!     A                    for begun in 1..=100 {
//!     until done               if not (begun == 1 and exit is before B) { adjoint of B }
//!     B                        adjoint of A
//! }                            until passes <= begun
//!                          }
//! ```

use std::ops::Range;

use super::reverser::Reverser;
use crate::adjoint::analysis::blocks::BlockItem;
use crate::adjoint::links::Reel;
use crate::adjoint::tape::{TapedLoop, TapedNumber};
use crate::program::{NodeId, Op, Statement, Tape};

/// How the forward run ended the loop that is being reversed.
#[derive(Clone, Copy)]
pub(super) struct LoopEnding {
    /// Whether the pass that is being reversed was the last.
    is_last_pass: NodeId,
    /// The statement at which that ended.
    exit: NodeId,
}

impl Reverser<'_> {
    /// `ending` is that of the innermost loop, if it has an `until`.
    pub(super) fn reverse_items(&mut self, items: &[BlockItem], ending: Option<LoopEnding>) {
        for item in items.iter().rev() {
            match item {
                BlockItem::Plain(statement) => self.reverse_statement(*statement),
                BlockItem::Ordered(statements) => self.reverse_ordered_block(statements.clone()),
                BlockItem::Loop {
                    statements,
                    body,
                    exits,
                } => {
                    if exits.is_empty() {
                        self.reverse_counted_loop(statements.start, body);
                    } else {
                        self.reverse_until_loop(statements, body, exits);
                    }
                }
                BlockItem::If {
                    statement,
                    then,
                    otherwise,
                } => self.reverse_if(*statement, then, otherwise, ending),
                BlockItem::AfterExit { first, body } => {
                    self.reverse_after_exit(*first, body, ending.expect("a loop is left"));
                }
            }
        }
    }

    /// Gives the statements, which are not yet placed.
    fn reverse_block(&mut self, items: &[BlockItem], ending: Option<LoopEnding>) -> Vec<usize> {
        self.out.open_block();
        stacker::maybe_grow(128 << 10, 4 << 20, || self.reverse_items(items, ending));
        self.adjoints.end_block(&mut self.out);
        self.out.close_block()
    }

    fn reverse_if(
        &mut self,
        statement: usize,
        then: &[BlockItem],
        otherwise: &[BlockItem],
        ending: Option<LoopEnding>,
    ) {
        let then = self.reverse_block(then, ending);
        let otherwise = self.reverse_block(otherwise, ending);
        if then.is_empty() && otherwise.is_empty() {
            return;
        }
        let condition = self.primal.program.statements[statement].formula();
        let condition = condition
            .expect("it has a condition")
            .expand(&mut self.graph);
        let condition = self.primal_value(condition);
        self.emit_if(condition, then, otherwise);
    }

    fn reverse_after_exit(&mut self, first: usize, body: &[BlockItem], ending: LoopEnding) {
        let body = self.reverse_block(body, Some(ending));
        if body.is_empty() {
            return;
        }
        let graph = self.out.graph();
        let had_left = graph.with_number(Op::Less, ending.exit, first as f64);
        let was_skipped = graph.apply(Op::And, &[ending.is_last_pass, had_left]);
        let was_reached = graph.not(was_skipped);
        self.emit_if(was_reached, body, Vec::new());
    }

    fn emit_if(&mut self, condition: NodeId, then: Vec<usize>, otherwise: Vec<usize>) {
        let condition = self.out.draft.formula(condition);
        self.out.emit(Statement::If { condition });
        self.out.place(then);
        if !otherwise.is_empty() {
            self.out.emit(Statement::Else);
            self.out.place(otherwise);
        }
        self.out.emit(Statement::End);
    }

    fn reverse_counted_loop(&mut self, forward_opener: usize, body: &[BlockItem]) {
        let counters = self.counters_of(forward_opener);
        let opener = self.add_loop_opener(&counters);
        let graph = self.out.graph();
        let begun = graph.result(opener);
        let passes = graph.number(counters.count as f64);
        self.count_down(&counters, passes, begun);

        let body = self.reverse_block(body, None);
        if !body.is_empty() {
            self.out.place([opener]);
            self.out.place(body);
            self.out.emit(Statement::End);
        }
    }

    fn reverse_until_loop(
        &mut self,
        statements: &Range<usize>,
        body: &[BlockItem],
        exits: &[usize],
    ) {
        let counters = self.counters_of(statements.start);
        let opener = self.add_loop_opener(&counters);
        let passes_reel = self.add_reel(Reel::Primal);
        let exit_reel = self.add_reel(Reel::Primal);
        let [recall_passes, recall_exit] = [passes_reel, exit_reel].map(|reel| {
            self.out
                .draft
                .add_statement(Statement::Tape(Tape::Recall { reel }))
        });

        let graph = self.out.graph();
        let begun = graph.result(opener);
        let passes = graph.result(recall_passes);
        let ending = LoopEnding {
            is_last_pass: graph.with_number(Op::Equal, begun, 1.0),
            exit: graph.result(recall_exit),
        };
        self.count_down(&counters, passes, begun);

        let body = self.reverse_block(body, Some(ending));
        if body.is_empty() {
            return;
        }
        self.taped_numbers.push(TapedNumber::Loop(TapedLoop {
            passes_reel,
            exit_reel,
            statements: statements.clone(),
            exits: exits.to_vec(),
        }));
        self.out.place([recall_passes, recall_exit, opener]);
        self.out.place(body);
        let is_done = self.out.graph().apply(Op::LessEqual, &[passes, begun]);
        let condition = self.out.draft.formula(is_done);
        self.out.emit(Statement::Leave { condition, line: 0 });
        self.out.emit(Statement::End);
    }

    fn counters_of(&self, opener: usize) -> LoopCounters {
        let Statement::Loop { first, passes } = self.primal.program.statements[opener] else {
            unreachable!("a loop opens with its statement")
        };
        LoopCounters {
            opener,
            first,
            count: passes,
        }
    }

    /// The backward loop counts the passes that it has begun. Its statement is placed only if its body is not empty.
    fn add_loop_opener(&mut self, counters: &LoopCounters) -> usize {
        self.out.draft.add_statement(Statement::Loop {
            first: 1,
            passes: counters.count,
        })
    }

    /// Makes `passes - begun + first` stand for the forward loop's counter, which therefore needs no tape.
    fn count_down(&mut self, counters: &LoopCounters, passes: NodeId, begun: NodeId) {
        let graph = self.out.graph();
        let earlier_passes = graph.apply(Op::Sub, &[passes, begun]);
        let counter = graph.with_number(Op::Add, earlier_passes, counters.first as f64);
        self.primal_values
            .insert(self.graph.result(counters.opener), counter);
    }
}

/// The values that the counter of a forward loop takes, unless the loop is left.
struct LoopCounters {
    /// The statement whose result the counter is.
    opener: usize,
    first: i64,
    count: u64,
}
