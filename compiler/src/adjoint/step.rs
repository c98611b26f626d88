//! Goes through the forward statements from last to first, and writes the adjoint of each.

use std::ops::Range;

use cranelift_entity::EntityRef;

use super::accounts::{Key, size_of_adjoint};
use super::activity::{Variable, is_passing};
use super::links::Reel;
use super::outline::Item;
use super::points::Points;
use super::reverser::Reverser;
use super::spec::Dependent;
use super::taping::Kept;
use super::term::Term;
use crate::program::{
    Declared, FieldId, NodeId, Op, Operation, Reduction, Statement, Tape, Version,
};
use crate::region::{Axis, Region};

/// How the forward run went through a loop that it may have left.
#[derive(Clone, Copy)]
struct Course {
    is_last_pass: NodeId,
    /// The statement at which the last pass ended.
    exit: NodeId,
}

fn key_of(declared: Declared) -> Key {
    match declared {
        Declared::Field(field) => Key::Field(field),
        Declared::Scalar(scalar) => Key::Scalar(scalar),
    }
}

impl Reverser<'_> {
    fn is_passing(&self, declared: Declared) -> bool {
        matches!(declared, Declared::Field(field) if is_passing(&self.from.forward.fields[field]))
    }

    /// Takes the adjoints of the state from the end of a step to its start.
    pub fn reverse_step(&mut self, items: &[Item]) {
        let forward = self.from.forward;
        for &output in &self.from.spec.dependents {
            if let Dependent::State(declared) = output
                && self.is_active(Variable::State(declared))
            {
                if !self.is_passing(declared) {
                    self.accounts.declare(&mut self.out, key_of(declared));
                } else if let (Declared::Field(table), Some(_)) =
                    (declared, self.start_value(declared))
                {
                    self.refusal = Some(format!(
                        "cannot differentiate an objective of `{}` through its start value, since it is over `t` or a \
                         point set; put it in a record",
                        forward.fields[table].name
                    ));
                }
            }
        }
        self.reverse_items(items, None);
        self.statement = forward.statements.len();
        (0..forward.fields.len())
            .for_each(|field| self.accounts.join(&mut self.out, Version::new(field)));
        for table in (0..forward.fields.len()).rev() {
            if is_passing(&forward.fields[table]) && !self.has_no_account(table) {
                self.reverse_start_field(table);
            }
        }
    }

    /// Takes the adjoints of the start values to those that they are computed from.
    pub fn reverse_start(&mut self) {
        for &declared in self.from.forward.start_order.iter().rev() {
            match declared {
                _ if self.is_passing(declared) => {}
                Declared::Field(field) => self.reverse_start_field(field),
                Declared::Scalar(scalar) => {
                    let Some((value, seed)) = self.start_and_adjoint(declared) else {
                        continue;
                    };
                    match self.from.forward.scalars[scalar].reduced {
                        Some((_, region)) => self.pull(value, Term::on(region, seed)),
                        None => self.pull_number(value, seed),
                    }
                    self.probe_start(declared);
                }
            }
        }
    }

    fn start_and_adjoint(&mut self, declared: Declared) -> Option<(NodeId, NodeId)> {
        Some((
            self.start_value(declared)?,
            self.accounts.value(&mut self.out, key_of(declared))?,
        ))
    }

    fn reverse_start_field(&mut self, id: FieldId) {
        let Some((value, seed)) = self.start_and_adjoint(Declared::Field(id)) else {
            return;
        };
        let (field, mut region) = (
            &self.from.forward.fields[id],
            Region::of_size(size_of_adjoint(self.from.forward, id)),
        );
        for (axis, own) in Axis::all()
            .filter(|&axis| field.axes()[axis])
            .zip(field.start_region.into_iter().cycle())
        {
            (region.lo[axis], region.hi[axis]) = (own.lo[axis], own.hi[axis]);
        }
        self.pull(value, Term::on(region, seed));
        self.probe_start(Declared::Field(id));
    }

    fn reverse_items(&mut self, items: &[Item], course: Option<Course>) {
        for item in items.iter().rev() {
            match *item {
                Item::Plain(statement) => self.reverse_statement(statement),
                Item::Along(ref statements) => self.reverse_sweep(statements.clone()),
                Item::Loop {
                    ref statements,
                    ref body,
                    ref leaves,
                } => self.reverse_loop(statements, body, leaves),
                Item::If {
                    statement,
                    ref then,
                    ref otherwise,
                } => {
                    let branches = [then, otherwise].map(|items| self.reverse_block(items, course));
                    self.branch(branches, |this| {
                        let condition = this.from.forward.statements[statement]
                            .formula()
                            .expect("it has a condition");
                        let condition = condition.expand(&mut this.graph);
                        this.primal(condition)
                    });
                }
                Item::Rest { first, ref body } => {
                    let body = self.reverse_block(body, course);
                    self.branch([body, Vec::new()], |this| {
                        let (Course { is_last_pass, exit }, graph) =
                            (course.expect("a loop is left"), this.out.graph());
                        let had_left = graph.with(Op::Less, exit, first as f64);
                        let was_skipped = graph.apply(Op::And, &[is_last_pass, had_left]);
                        graph.not(was_skipped)
                    });
                }
            }
        }
    }

    fn reverse_block(&mut self, items: &[Item], course: Option<Course>) -> Vec<usize> {
        self.out.open();
        stacker::maybe_grow(128 << 10, 4 << 20, || self.reverse_items(items, course));
        self.accounts.end_block(&mut self.out);
        self.out.close()
    }

    fn branch(
        &mut self,
        [then, otherwise]: [Vec<usize>; 2],
        condition: impl FnOnce(&mut Self) -> NodeId,
    ) {
        if then.is_empty() && otherwise.is_empty() {
            return;
        }
        let condition = condition(self);
        self.out.emit(Statement::If {
            condition: self.out.formula(condition),
        });
        self.out.place(then);
        if !otherwise.is_empty() {
            self.out.emit(Statement::Else);
            self.out.place(otherwise);
        }
        self.out.emit(Statement::End);
    }

    fn reverse_loop(&mut self, statements: &Range<usize>, body: &[Item], leaves: &[usize]) {
        let Statement::Loop { first, passes } = self.from.forward.statements[statements.start]
        else {
            unreachable!("a loop has its statement")
        };
        let opener = self
            .out
            .draft
            .statement(Statement::Loop { first: 1, passes });
        let reels = (!leaves.is_empty()).then(|| [(); 2].map(|()| self.reel(Reel::Kept)));
        let recalls = reels.map(|reels| {
            reels.map(|reel| {
                self.out
                    .draft
                    .statement(Statement::Tape(Tape::Recall { reel }))
            })
        });
        let graph = self.out.graph();
        let (begun, most) = (graph.result(opener), graph.number(passes as f64));
        let count = recalls.map_or(most, |[count, _]| graph.result(count));
        let course = recalls.map(|[_, exit]| Course {
            is_last_pass: graph.with(Op::Equal, begun, 1.0),
            exit: graph.result(exit),
        });
        let (left, is_done) = (
            graph.apply(Op::Sub, &[count, begun]),
            graph.apply(Op::LessEqual, &[count, begun]),
        );
        let counter = graph.with(Op::Add, left, first as f64);
        self.count_with(statements.start, counter);

        let body = self.reverse_block(body, course);
        if body.is_empty() {
            return;
        }
        self.out
            .place(recalls.into_iter().flatten().chain([opener]).chain(body));
        if let Some(reels) = reels {
            self.kept.push(Kept::Course {
                reels,
                statements: statements.clone(),
                leaves: leaves.to_vec(),
            });
            self.out.emit(Statement::Leave {
                condition: self.out.formula(is_done),
                line: 0,
            });
        }
        self.out.emit(Statement::End);
    }

    /// The adjoint of a statement's number, with what the records owe it.
    fn take_result(&mut self, statement: usize) -> Option<NodeId> {
        if !self.is_active(Variable::Result(statement)) {
            return None;
        }
        if let Some(shares) = self.from.slopes.of_records.get(&statement) {
            let reel = self.reel(Reel::Seed(shares.clone()));
            let seed = self.out.compute(Statement::Tape(Tape::Recall { reel }));
            self.accounts
                .add_number(&mut self.out, Key::Result(statement), seed);
        }
        self.accounts.take(&mut self.out, Key::Result(statement))
    }

    pub fn reverse_statement(&mut self, index: usize) {
        let forward = self.from.forward;
        self.statement = index;
        self.accounts.join(&mut self.out, forward.version_of(index));
        match forward.statements[index] {
            Statement::OnGrid(operation) => self.reverse_operation(index, operation),
            Statement::Get { scalar } => {
                if let Some(owed) = self.take_result(index) {
                    self.accounts
                        .add_number(&mut self.out, Key::Scalar(scalar), owed);
                }
            }
            Statement::Set { scalar, ref value } => {
                let is_active = self.is_active(Variable::scalar(scalar));
                let later = is_active
                    .then(|| self.accounts.take(&mut self.out, Key::Scalar(scalar)))
                    .flatten();
                let owed: Vec<_> = later.into_iter().chain(self.take_result(index)).collect();
                if !owed.is_empty() {
                    let (value, owed) = (value.expand(&mut self.graph), self.out.graph().sum(owed));
                    self.pull_number(value, owed);
                }
            }
            _ => {}
        }
        self.probe_statement(index);
    }

    fn reverse_operation(&mut self, index: usize, operation: Operation) {
        let active = operation
            .target()
            .filter(|&field| self.is_active(Variable::field(field)));
        let seed = active.and_then(|field| self.accounts.value(&mut self.out, Key::Field(field)));
        match (operation, seed) {
            (
                Operation::Assign {
                    field,
                    region,
                    value,
                    fresh,
                },
                Some(seed),
            ) => {
                if fresh {
                    self.accounts.take(&mut self.out, Key::Field(field));
                } else {
                    self.accounts
                        .cut_out(&mut self.out, Key::Field(field), region);
                }
                self.pull(value, Term::on(region, seed));
                // Whatever waited with the seed of an edge would keep a copy of the whole field alive.
                if 2.0 * region.volume() < self.from.forward.field(field).region().volume() {
                    self.accounts
                        .settle_fields(&mut self.out, Key::Field(field));
                }
            }
            (
                Operation::Inject {
                    set, within, value, ..
                },
                Some(seed),
            ) => self.pull_at_points(value, seed, Points { set, within }),
            (
                Operation::Sample {
                    set, within, value, ..
                },
                _,
            ) => {
                if let Some(shares) = self.from.slopes.of_records.get(&index) {
                    let seed = self.seed_at_points(set, shares);
                    self.pull_at_points(value, seed, Points { set, within });
                }
            }
            (
                Operation::Reduce {
                    reduction,
                    region,
                    value,
                    ..
                },
                _,
            ) => {
                if let Some(seed) = self.take_result(index) {
                    let term = self.shared_out(reduction, region, value, seed);
                    self.pull(value, term);
                }
            }
            _ => {}
        }
    }

    /// The adjoint of the terms of a reduction. An extreme is found again, by the very operations that look for its ties.
    fn shared_out(
        &mut self,
        reduction: Reduction,
        region: Region,
        value: NodeId,
        seed: NodeId,
    ) -> Term {
        if reduction == Reduction::Sum || region.volume() == 1.0 {
            return Term::on(region, seed);
        }
        let value = self.primal(value);
        let extreme = self.out.reduce(reduction, region, value);
        let (is_tie, one) = (
            self.out.graph().apply(Op::Equal, &[value, extreme]),
            self.out.graph().number(1.0),
        );
        let tie = self.out.graph().only_where(Some(is_tie), one);
        let ties = self.out.reduce(Reduction::Sum, region, tie);
        Term {
            gate: Some(is_tie),
            ..Term::on(region, self.out.graph().apply(Op::Div, &[seed, ties]))
        }
    }
}
