//! Adds the statements that put on the tape what the backward step asks for.

use rustc_hash::FxHashMap;

use crate::adjoint::builder::draft::{Draft, DraftVersion, Lifetime, zero};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::links::FeedbackLoop;
use crate::adjoint::tape::{FieldValue, TapedLoop, TapedNumber};
use crate::program::{
    Field, FieldId, Function, Leaf, NodeId, Op, Operation, Program, ScalarId, Statement, Tape,
};

/// The exit of a loop that runs to its end. It is after every statement.
const NEVER_LEFT: f64 = f64::INFINITY;

pub struct Taping {
    pub program: Program,
    /// For each taped value, the table that writes it.
    pub tables: Vec<FieldId>,
    /// See [`AdjointLinks::overrun`](crate::adjoint::AdjointLinks::overrun).
    pub overrun: Option<ScalarId>,
}

pub fn add_taping(
    program: &Program,
    values: &[FieldValue],
    numbers: &[TapedNumber],
    feedback_loops: &[FeedbackLoop],
) -> Taping {
    let mut inserter = TapeInserter {
        program,
        draft: Draft::copy_of(program),
        inserted: FxHashMap::default(),
    };
    let mut tables = Vec::new();
    for &value in values {
        tables.push(inserter.tape_field(value));
    }
    for number in numbers {
        match *number {
            TapedNumber::Result { reel, statement } => inserter.tape_result(reel, statement),
            TapedNumber::Loop(ref taped) => inserter.tape_loop(taped),
        }
    }
    let overrun = inserter.let_loops_overrun(numbers, feedback_loops);

    let order = inserter.order();
    let (mut program, renumbering) = inserter.draft.finish(&order);
    for table in &mut tables {
        *table = renumbering.fields[*table];
        // Only the backward program reads the layers, so only it fills their ghost cells.
        program.fields[*table].boundary = Default::default();
    }
    Taping {
        program,
        tables,
        overrun: overrun.map(|scalar| renumbering.scalars[scalar]),
    }
}

/// In its methods, `before` is the statement of `program` in front of which the new ones go.
struct TapeInserter<'a> {
    program: &'a Program,
    draft: Draft,
    /// For each statement, the new ones before it. Those after the last are under the number of statements.
    inserted: FxHashMap<usize, Vec<usize>>,
}

impl TapeInserter<'_> {
    /// All statements of the new step.
    fn order(&self) -> Vec<usize> {
        let count = self.program.statements.len();
        let mut order = Vec::new();
        for index in 0..=count {
            if let Some(inserted) = self.inserted.get(&index) {
                order.extend(inserted);
            }
            if index < count {
                order.push(index);
            }
        }
        order
    }

    fn insert(&mut self, before: usize, statement: Statement) -> usize {
        let id = self.draft.add_statement(statement);
        self.inserted.entry(before).or_default().push(id);
        id
    }

    fn observe(&mut self, before: usize, field: FieldId) -> NodeId {
        let id = self.insert(before, Statement::Observe { field });
        self.draft.read(DraftVersion::MadeBy(id))
    }

    fn assign(&mut self, before: usize, field: FieldId, on: IndexBox, value: NodeId, fresh: bool) {
        let assignment = Operation::Assign {
            field,
            region: on.region,
            layers: on.layers,
            value,
            fresh,
        };
        self.insert(before, Statement::OnGrid(assignment));
    }

    fn get(&mut self, before: usize, scalar: ScalarId) -> NodeId {
        let id = self.insert(before, Statement::Get { scalar });
        self.draft.program.graph.result(id)
    }

    fn set(&mut self, before: usize, scalar: ScalarId, value: NodeId) {
        let value = self.draft.formula(value);
        self.insert(before, Statement::Set { scalar, value });
    }

    /// Gives the table.
    fn tape_field(&mut self, value: FieldValue) -> FieldId {
        let program = self.program;
        let table = value.tape_table(program);
        let mut on = IndexBox::of_field(&table);
        if let Some(statement) = value.statement(program) {
            self.run_in_every_step(statement);
        }
        let (before, node) = match value {
            FieldValue::Version(version) => {
                let before = program.maker_of(version).map_or(0, |maker| maker + 1);
                (
                    before,
                    self.draft.read(DraftVersion::in_copy_of(program, version)),
                )
            }
            FieldValue::BeforeBlock { opener, field } => (opener, self.observe(opener, field)),
            FieldValue::AfterBlock { end, field } => (end + 1, self.observe(end + 1, field)),
            FieldValue::InBlock {
                statement,
                opener,
                end,
            } => {
                // No table can turn inside an ordered block, so a local collects the planes.
                let local = Field {
                    name: table.name.replace(".tape", ".swept"),
                    element: table.element,
                    ..program.blank_field(on)
                };
                let local = self.draft.add_field(local, Lifetime::Local);
                let zero = self.draft.program.graph.number(0.0);
                let assigned = self.draft.read(DraftVersion::MadeBy(statement));
                self.assign(opener, local, on, zero, true);
                self.assign(statement + 1, local, on, assigned, false);
                (end + 1, self.observe(end + 1, local))
            }
            FieldValue::Expression { statement, node } => {
                let operation = program.statements[statement].operation();
                on = IndexBox::of_operation(operation.expect("it assigns"));
                (statement, node)
            }
            FieldValue::Array { statement, .. } => {
                on.layers = program.result_layers(statement);
                let array = Leaf::Collected(statement as u32);
                (statement + 1, self.draft.program.graph.leaf(array))
            }
        };
        let table = self.draft.add_field(table, Lifetime::State);
        self.insert(before, Statement::Tape(Tape::Turn { table }));
        self.assign(before, table, on, node, false);
        table
    }

    /// What serves only a record may skip steps, but the tape is written in each. So that statement then runs in each, and
    /// so do those that it takes values from.
    fn run_in_every_step(&mut self, statement: usize) {
        let program = self.program;
        let mut unvisited = vec![statement];
        while let Some(statement) = unvisited.pop() {
            let Some(
                Operation::Sample { every, value, .. }
                | Operation::Reduce { every, value, .. }
                | Operation::Project { every, value, .. },
            ) = self.draft.program.statements[statement].operation_mut()
            else {
                continue;
            };
            if std::mem::replace(every, 1) == 1 {
                continue;
            }
            for leaf in program.graph.leaves_below(*value) {
                match leaf {
                    Leaf::Read(version) => unvisited.extend(program.maker_of(version)),
                    Leaf::Result(used) | Leaf::Collected(used) => unvisited.push(used as usize),
                    _ => {}
                }
            }
        }
    }

    fn tape_result(&mut self, reel: usize, statement: usize) {
        if let Statement::Get { scalar } = self.program.statements[statement]
            && let Some(opener) = self.program.enclosing_ordered_block(statement)
        {
            // An ordered block sets no scalar, so it has the same value before the block.
            self.tape_scalar(opener, reel, scalar);
        } else {
            self.insert(
                statement + 1,
                Statement::Tape(Tape::Keep { reel, statement }),
            );
        }
    }

    fn tape_scalar(&mut self, before: usize, reel: usize, scalar: ScalarId) {
        let statement = self.insert(before, Statement::Get { scalar });
        self.insert(before, Statement::Tape(Tape::Keep { reel, statement }));
    }

    /// Two locals follow the passes that were begun and the exit that was taken. They are taped after the loop.
    fn tape_loop(&mut self, taped: &TapedLoop) {
        let opener = taped.statements.start;
        let Statement::Loop { first, .. } = self.program.statements[opener] else {
            unreachable!("a loop opens with its statement")
        };
        let passes = self.draft.add_local_scalar();
        let exit = self.draft.add_local_scalar();
        let graph = &mut self.draft.program.graph;
        let never = graph.number(NEVER_LEFT);
        let counter = graph.result(opener);
        let begun = graph.with_number(Op::Sub, counter, (first - 1) as f64);
        self.set(opener, passes, never);
        self.set(opener, exit, never);
        self.set(opener + 1, passes, begun);
        for &leave in &taped.exits {
            let graph = &mut self.draft.program.graph;
            let condition = self.program.statements[leave].formula();
            let is_taken = condition.expect("it has a condition").expand(graph);
            let here = graph.number(leave as f64);
            let taken_exit = graph.select(is_taken, here, never);
            self.set(leave, exit, taken_exit);
        }
        self.tape_scalar(taped.statements.end, taped.passes_reel, passes);
        self.tape_scalar(taped.statements.end, taped.exit_reel, exit);
    }

    /// Gives the scalar that makes the feedback loops that converge overrun, if there are any.
    fn let_loops_overrun(
        &mut self,
        numbers: &[TapedNumber],
        feedback_loops: &[FeedbackLoop],
    ) -> Option<ScalarId> {
        let mut overrun = None;
        for number in numbers {
            let TapedNumber::Loop(taped) = number else {
                continue;
            };
            let converges = feedback_loops.iter().any(|other| {
                other.converges
                    && other
                        .reels
                        .is_some_and(|reels| reels.passes == taped.passes_reel)
            });
            if converges {
                let switch = *overrun.get_or_insert_with(|| {
                    self.draft.add_state_scalar("loops.overrun".into(), zero())
                });
                self.delay_exits(taped, switch);
            }
        }
        overrun
    }

    /// Rewrites each `until holds` of a loop as follows, with `tests = 0` and `last_test = infinity` before the loop:
    ///
    /// ```text
    /// tests += 1
    /// last_test = min(last_test, if holds then 1.5 * tests + 3 else infinity)
    /// until if switch == 0 then holds else last_test <= tests
    /// ```
    fn delay_exits(&mut self, taped: &TapedLoop, switch: ScalarId) {
        let tests = self.draft.add_local_scalar();
        let last_test = self.draft.add_local_scalar();
        let none = self.draft.program.graph.number(0.0);
        let never = self.draft.program.graph.number(f64::INFINITY);
        self.set(taped.statements.start, tests, none);
        self.set(taped.statements.start, last_test, never);
        for &leave in &taped.exits {
            let Statement::Leave {
                ref condition,
                line,
            } = self.program.statements[leave]
            else {
                continue;
            };
            let old_tests = self.get(leave, tests);
            let old_last_test = self.get(leave, last_test);
            let switch = self.get(leave, switch);

            let graph = &mut self.draft.program.graph;
            let holds = condition.expand(graph);
            let new_tests = graph.with_number(Op::Add, old_tests, 1.0);
            let stretched = graph.scaled(1.0 + FeedbackLoop::EXTRA_SHARE, new_tests);
            let delayed = graph.with_number(Op::Add, stretched, FeedbackLoop::EXTRA_TESTS);
            let proposed = graph.select(holds, delayed, never);
            let new_last_test = graph.call(Function::Min, &[old_last_test, proposed]);
            let is_off = graph.is_zero(switch);
            let is_due = graph.apply(Op::LessEqual, &[new_last_test, new_tests]);
            let leaves_now = graph.select(is_off, holds, is_due);

            let condition = self.draft.formula(leaves_now);
            self.draft.program.statements[leave] = Statement::Leave { condition, line };
            self.set(leave, tests, new_tests);
            self.set(leave, last_test, new_last_test);
        }
    }
}
