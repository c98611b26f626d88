//! Makes the forward program leave on the tape what the backward one asks for. It changes no value of the run.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::draft::{Draft, Life, Origin, zero};
use super::links::Iteration;
use crate::program::{
    Field, FieldId, Formula, Function, NodeId, Op, Operation, Program, Scalar, ScalarId, Statement,
    Tape, Version,
};
use crate::region::Region;

/// Where a loop is said to be left if it runs to its end.
pub const NEVER_LEFT: f64 = f64::INFINITY;

/// Values of the forward step over the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Version(Version),
    /// What a field holds before the `along` block that opens at a statement, or after the one that it ends.
    Before {
        statement: usize,
        field: FieldId,
    },
    After {
        statement: usize,
        field: FieldId,
    },
    /// What an assignment in the `along` block between `opener` and `end` leaves on each plane.
    Swept {
        statement: usize,
        opener: usize,
        end: usize,
    },
    /// A part of an assignment's value, on its region.
    Part {
        statement: usize,
        node: NodeId,
    },
}

impl Site {
    /// The field that it is of, or that it is computed for.
    pub fn field(self, program: &Program) -> FieldId {
        match self {
            Site::Version(version) => program.field_of(version),
            Site::Before { field, .. } | Site::After { field, .. } => field,
            Site::Swept { statement, .. } | Site::Part { statement, .. } => {
                program.field_of(program.version_of(statement))
            }
        }
    }

    pub fn table(self, program: &Program) -> Field {
        let field = program.field(self.field(program));
        let blank = Field {
            name: format!("{}.tape", field.name),
            is_table: true,
            ..program.blank_field(field.size)
        };
        if let Site::Part { .. } = self {
            blank
        } else {
            Field {
                boundary: field.boundary,
                ..blank
            }
        }
    }
}

/// Numbers of the forward step.
pub enum Kept {
    Result {
        reel: usize,
        statement: usize,
    },
    /// How many passes a loop began, and which of its `leaves` ended the last.
    Course {
        reels: [usize; 2],
        statements: Range<usize>,
        leaves: Vec<usize>,
    },
}

struct Taper<'a> {
    program: &'a Program,
    draft: Draft,
    /// What goes before each statement, or after the last.
    added: FxHashMap<usize, Vec<usize>>,
}

pub struct Taped {
    pub program: Program,
    /// For each site.
    pub tables: Vec<FieldId>,
    /// See [`Links::overrun`](super::Links::overrun).
    pub overrun: Option<ScalarId>,
}

pub fn taped(program: &Program, sites: &[Site], kept: &[Kept], iterations: &[Iteration]) -> Taped {
    let mut taper = Taper {
        program,
        draft: Draft::of(program),
        added: FxHashMap::default(),
    };
    let tables: Vec<_> = sites.iter().map(|&site| taper.site(site)).collect();
    kept.iter().for_each(|kept| taper.numbers(kept));
    let overrun = taper.let_overrun(kept, iterations);
    let (
        Taper {
            draft, mut added, ..
        },
        count,
    ) = (taper, program.statements.len());
    let with_added = |index| {
        added
            .remove(&index)
            .into_iter()
            .flatten()
            .chain((index < count).then_some(index))
    };
    let (mut taped, numbering) =
        draft.finish(&(0..=count).flat_map(with_added).collect::<Vec<_>>());
    let tables: Vec<_> = tables
        .into_iter()
        .map(|table| numbering.fields[table])
        .collect();
    tables
        .iter()
        .for_each(|&table| taped.fields[table].boundary = Default::default());
    Taped {
        program: taped,
        tables,
        overrun: overrun.map(|scalar| numbering.scalars[scalar]),
    }
}

impl Taper<'_> {
    fn add(&mut self, before: usize, statement: Statement) -> usize {
        let id = self.draft.statement(statement);
        self.added.entry(before).or_default().push(id);
        id
    }

    fn read(&mut self, version: Version) -> NodeId {
        self.draft.program.graph.read(version)
    }

    fn observe(&mut self, before: usize, field: FieldId) -> NodeId {
        let seen = self.add(before, Statement::Observe { field });
        self.read(Origin::Made(seen).version())
    }

    fn assign(
        &mut self,
        before: usize,
        field: FieldId,
        region: Region,
        value: NodeId,
        fresh: bool,
    ) {
        self.add(
            before,
            Statement::OnGrid(Operation::Assign {
                field,
                region,
                value,
                fresh,
            }),
        );
    }

    fn site(&mut self, site: Site) -> FieldId {
        let (program, table) = (self.program, site.table(self.program));
        let mut region = table.region();
        let (before, value) = match site {
            Site::Version(version) => (
                program.maker_of(version).map_or(0, |maker| maker + 1),
                self.read(Draft::version_in(program, version)),
            ),
            Site::Before { statement, field } => (statement, self.observe(statement, field)),
            Site::After { statement, field } => (statement + 1, self.observe(statement + 1, field)),
            Site::Swept {
                statement,
                opener,
                end,
            } => {
                let name = format!("{}.swept", program.field(site.field(program)).name);
                let local = self.draft.field(
                    Field {
                        name,
                        ..program.blank_field(table.size)
                    },
                    Life::Local,
                );
                let (zero, left) = (
                    self.draft.program.graph.number(0.0),
                    self.read(Origin::Made(statement).version()),
                );
                self.assign(opener, local, region, zero, true);
                self.assign(statement + 1, local, region, left, false);
                (end + 1, self.observe(end + 1, local))
            }
            Site::Part { statement, node } => {
                region = program.statements[statement]
                    .operation()
                    .and_then(Operation::region)
                    .expect("it assigns");
                (statement, node)
            }
        };
        let table = self.draft.field(table, Life::State);
        self.add(before, Statement::Tape(Tape::Turn { table }));
        self.assign(before, table, region, value, false);
        table
    }

    fn set(&mut self, before: usize, scalar: usize, value: NodeId) {
        let id = self.draft.set(scalar, value);
        self.added.entry(before).or_default().push(id);
    }

    fn keep_scalar(&mut self, before: usize, reel: usize, scalar: usize) {
        let statement = self.add(before, Statement::Get { scalar });
        self.add(before, Statement::Tape(Tape::Keep { reel, statement }));
    }

    fn get(&mut self, before: usize, scalar: ScalarId) -> NodeId {
        let statement = self.add(before, Statement::Get { scalar });
        self.draft.program.graph.result(statement)
    }

    /// Gives the scalar that makes the loops that converge overrun, if there are any.
    fn let_overrun(&mut self, kept: &[Kept], iterations: &[Iteration]) -> Option<ScalarId> {
        let mut overrun = None;
        for kept in kept {
            let Kept::Course {
                reels,
                statements,
                leaves,
            } = kept
            else {
                continue;
            };
            let is_this_loop = |iteration: &Iteration| {
                iteration
                    .course
                    .is_some_and(|course| course.passes == reels[0])
            };
            if iterations
                .iter()
                .any(|iteration| iteration.converges && is_this_loop(iteration))
            {
                let scalar = Scalar {
                    name: "loops.overrun".into(),
                    start: zero(),
                    reduced: None,
                };
                let switch = *overrun.get_or_insert_with(|| self.draft.scalar(scalar, Life::State));
                self.delay_leaves(statements.start, leaves, switch);
            }
        }
        overrun
    }

    /// Counts the tests of a loop. Unless `switch` is 0, it is left some tests after the first that held.
    fn delay_leaves(&mut self, opener: usize, leaves: &[usize], switch: ScalarId) {
        let tests = self.draft.local_scalar();
        let last_test = self.draft.local_scalar();
        let [none, never] =
            [0.0, f64::INFINITY].map(|number| self.draft.program.graph.number(number));
        self.set(opener, tests, none);
        self.set(opener, last_test, never);
        for &leave in leaves {
            let Statement::Leave {
                ref condition,
                line,
            } = self.program.statements[leave]
            else {
                continue;
            };
            let [earlier, old_last, switch] =
                [tests, last_test, switch].map(|scalar| self.get(leave, scalar));
            let graph = &mut self.draft.program.graph;
            let holds = condition.expand(graph);
            let count = graph.with(Op::Add, earlier, 1.0);
            let stretched = graph.scaled(1.0 + Iteration::EXTRA_SHARE, count);
            let delayed = graph.with(Op::Add, stretched, Iteration::EXTRA_TESTS);
            let proposed = graph.apply(Op::Select, &[holds, delayed, never]);
            let last = graph.call(Function::Min, &[old_last, proposed]);
            let choice = [
                graph.is_zero(switch),
                holds,
                graph.apply(Op::LessEqual, &[last, count]),
            ];
            let leaves_now = graph.apply(Op::Select, &choice);
            let condition = Formula::extract(graph, leaves_now);
            self.draft.program.statements[leave] = Statement::Leave { condition, line };
            self.set(leave, tests, count);
            self.set(leave, last_test, last);
        }
    }

    fn numbers(&mut self, kept: &Kept) {
        let all = &self.program.statements;
        match *kept {
            Kept::Result { reel, statement } => {
                match (self.program.along_round(statement), &all[statement]) {
                    (Some(opener), &Statement::Get { scalar }) => {
                        self.keep_scalar(opener, reel, scalar)
                    }
                    _ => drop(self.add(
                        statement + 1,
                        Statement::Tape(Tape::Keep { reel, statement }),
                    )),
                }
            }
            Kept::Course {
                reels,
                ref statements,
                ref leaves,
            } => {
                let Statement::Loop { first, .. } = all[statements.start] else {
                    unreachable!("a loop has a course")
                };
                let scalars @ [passes, exit] = [(); 2].map(|()| self.draft.local_scalar());
                let graph = &mut self.draft.program.graph;
                let (never, counter) = (graph.number(NEVER_LEFT), graph.result(statements.start));
                let begun = graph.with(Op::Sub, counter, (first - 1) as f64);
                scalars
                    .into_iter()
                    .for_each(|scalar| self.set(statements.start, scalar, never));
                self.set(statements.start + 1, passes, begun);
                for &leave in leaves {
                    let graph = &mut self.draft.program.graph;
                    let condition = all[leave]
                        .formula()
                        .expect("it has a condition")
                        .expand(graph);
                    let choice = [condition, graph.number(leave as f64), never];
                    let place = graph.apply(Op::Select, &choice);
                    self.set(leave, exit, place);
                }
                reels
                    .into_iter()
                    .zip(scalars)
                    .for_each(|(reel, scalar)| self.keep_scalar(statements.end, reel, scalar));
            }
        }
    }
}
