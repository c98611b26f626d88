//! Finds where a step must be cut: at each marker of a block, before an operation that needs a reduction of its own
//! span, and before one on a finer or a coarser grid, which wants a plan of its own.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::control::{Control, Flow, Run};
use super::ordered;
use super::segment::Passes;
use super::sizes::{Fineness, Sizes};
use crate::program::{Graph, Leaf, Node, NodeId, Operation, Program, ScalarId, Statement, Tape};

/// A halo goes round a periodic axis at most once. So where ranks share a level of this few points, its operations
/// exchange their halos one by one.
const FEW_POINTS: i64 = 16;

/// Consecutive statements without a marker. There is one, perhaps empty, before and after each marker.
pub struct Span {
    pub statements: Range<usize>,
    pub passes: Passes,
    /// Whether it is a run of `along` blocks, which counts as one marker.
    pub is_ordered: bool,
}

/// The `segment` of each run is the number of its span.
pub fn find(program: &Program, sizes: &Sizes, is_shared: bool) -> (Flow, Vec<Span>) {
    let mut boundaries = program
        .fields
        .iter()
        .chain(&program.locals)
        .flat_map(|field| field.boundary);
    let shares_rings = is_shared && boundaries.any(|boundary| boundary.is_periodic());
    let mut cutter = Cutter {
        program,
        sizes,
        shares_rings,
        next: 0,
        ordered: ordered::runs(program),
        spans: Vec::new(),
    };
    let body = cutter.block();
    let Some(run) = cutter.joinable(&body) else {
        return (Flow::Structured(body), cutter.spans);
    };
    let passes = &mut cutter.spans[0].passes;
    let tested_every = program.until.as_ref().map(|until| until.every);
    *passes = Passes {
        repeats: true,
        in_a_row: program.steps,
        tested_every,
        ..*passes
    };
    (Flow::Straight(run), cutter.spans)
}

struct Cutter<'a> {
    program: &'a Program,
    sizes: &'a Sizes<'a>,
    shares_rings: bool,
    /// The first statement that is in no span yet.
    next: usize,
    ordered: Vec<Range<usize>>,
    spans: Vec<Span>,
}

/// What waits for the reductions of a span.
#[derive(Default)]
struct Late {
    statements: FxHashSet<usize>,
    scalars: FxHashSet<ScalarId>,
    /// The nodes of the graph, and of the timeline, that are known not to wait.
    cleared: [FxHashSet<NodeId>; 2],
}

impl Cutter<'_> {
    /// Goes up to the `Else` or the `End` of the present block.
    fn block(&mut self) -> Vec<Control> {
        let mut body = Vec::new();
        loop {
            let (run, end) = self.straight(self.next, Late::default());
            body.push(self.once(run, end, false));
            if let Some(Range { end, .. }) = self.ordered_from(end) {
                let before = (self.next..end)
                    .filter(|&index| scalar_of(&self.program.statements[index]).is_some());
                body.push(self.once(
                    Run {
                        before: before.collect(),
                        ..Run::default()
                    },
                    end,
                    true,
                ));
                continue;
            }
            let marker = match self.program.statements.get(end) {
                None | Some(Statement::Else | Statement::End) => return body,
                Some(Statement::If { .. }) => self.branch(end),
                Some(&Statement::Loop { passes, .. }) => self.repetition(end, passes),
                Some(Statement::Leave { .. }) => Control::Leave { statement: end },
                Some(_) => continue,
            };
            body.push(marker);
            self.next += 1;
        }
    }

    /// Makes a span of the statements up to `end`.
    fn once(&mut self, run: Run, end: usize, is_ordered: bool) -> Control {
        let passes = Passes {
            repeats: false,
            in_a_row: Some(1),
            tested_every: None,
            most_in_a_step: 1.0,
            assumed_in_a_step: 1.0,
            is_certain: true,
        };
        self.spans.push(Span {
            statements: std::mem::replace(&mut self.next, end)..end,
            passes,
            is_ordered,
        });
        Control::Once(Run {
            segment: Some(self.spans.len() - 1),
            ..run
        })
    }

    fn ordered_from(&self, first: usize) -> Option<Range<usize>> {
        self.ordered
            .binary_search_by_key(&first, |run| run.start)
            .ok()
            .map(|place| self.ordered[place].clone())
    }

    /// The block after the marker at `self.next`.
    fn inner_block(&mut self) -> Vec<Control> {
        self.next += 1;
        stacker::maybe_grow(128 << 10, 4 << 20, || self.block())
    }

    fn branch(&mut self, statement: usize) -> Control {
        let first = self.spans.len();
        let then = self.inner_block();
        let has_else = matches!(self.program.statements[self.next], Statement::Else);
        let otherwise = if has_else {
            self.inner_block()
        } else {
            Vec::new()
        };
        self.spans[first..]
            .iter_mut()
            .for_each(|span| span.passes.is_certain = false);
        Control::If {
            statement,
            then,
            otherwise,
        }
    }

    fn repetition(&mut self, statement: usize, count: u64) -> Control {
        let first = self.spans.len();
        let body = self.inner_block();
        let is_certain = !may_leave(&body);
        let assumed = if is_certain { count } else { count.min(1) };
        for Span { passes, .. } in &mut self.spans[first..] {
            passes.most_in_a_step = (passes.most_in_a_step * count as f64).min(f64::MAX);
            passes.assumed_in_a_step = (passes.assumed_in_a_step * assumed as f64).min(f64::MAX);
            passes.is_certain &= is_certain;
        }
        let Some(run) = self.joinable(&body) else {
            return Control::Loop { statement, body };
        };
        let passes = &mut self.spans[first].passes;
        (passes.repeats, passes.in_a_row) = (true, Some(count));
        Control::Repeat { statement, run }
    }

    /// The one run of a body, if no pass of it needs a reduction of the pass before.
    fn joinable(&self, body: &[Control]) -> Option<Run> {
        let [Control::Once(once)] = body else {
            return None;
        };
        let (span, mut run) = (&self.spans[once.segment?].statements, once.clone());
        // A scalar that waits in one pass waits from the start of the next, and may make others wait.
        loop {
            let scalars = run
                .after
                .iter()
                .filter_map(|&index| scalar_of(&self.program.statements[index]))
                .collect();
            let (again, end) = self.straight(
                span.start,
                Late {
                    scalars,
                    ..Late::default()
                },
            );
            if end < span.end || again.after.len() == run.after.len() {
                return (end == span.end).then_some(Run {
                    segment: once.segment,
                    ..again
                });
            }
            run = again;
        }
    }

    /// The level of a span once an operation has joined it, if it may.
    fn level_with(&self, so_far: Option<Fineness>, operation: &Operation) -> Option<Fineness> {
        let own = self.sizes.fineness(operation);
        let Some(so_far) = so_far else {
            return Some(own);
        };
        so_far
            .joined(own)
            .filter(|_| !(self.shares_rings && self.sizes.is_within(operation, FEW_POINTS)))
    }

    /// The longest span from `first` on, and its end.
    fn straight(&self, first: usize, mut late: Late) -> (Run, usize) {
        let (mut run, mut level) = (Run::default(), None);
        for (index, statement) in self.program.statements.iter().enumerate().skip(first) {
            if let Some(operation) = statement.operation() {
                let Some(joined) = self.level_with(level, operation) else {
                    return (run, index);
                };
                level = Some(joined);
            }
            match statement {
                _ if self.ordered_from(index).is_some() => return (run, index),
                Statement::OnGrid(operation) if late.holds_up(self.program, operation.value()) => {
                    return (run, index);
                }
                Statement::OnGrid(Operation::Reduce { .. } | Operation::Sample { .. }) => {
                    late.statements.insert(index);
                }
                Statement::Tape(Tape::Keep { statement, .. })
                    if late.statements.contains(statement) =>
                {
                    run.after.push(index)
                }
                Statement::Tape(_) => run.before.push(index),
                Statement::OnGrid(_) | Statement::Observe { .. } => {}
                Statement::Get { scalar } | Statement::Set { scalar, .. } => {
                    let mut used = statement
                        .formula()
                        .into_iter()
                        .flat_map(|formula| formula.results_used());
                    if late.scalars.contains(scalar)
                        || used.any(|used| late.statements.contains(&used))
                    {
                        late.statements.insert(index);
                        late.scalars.insert(*scalar);
                        run.after.push(index);
                    } else {
                        run.before.push(index);
                    }
                }
                _ => return (run, index),
            }
        }
        (run, self.program.statements.len())
    }
}

fn scalar_of(statement: &Statement) -> Option<ScalarId> {
    if let Statement::Get { scalar } | Statement::Set { scalar, .. } = statement {
        Some(*scalar)
    } else {
        None
    }
}

fn may_leave(body: &[Control]) -> bool {
    body.iter().any(|control| match control {
        Control::Leave { .. } => true,
        Control::If {
            then, otherwise, ..
        } => may_leave(then) || may_leave(otherwise),
        _ => false,
    })
}

impl Late {
    /// A result is used only after its statement, so a node that did not wait never will.
    fn holds_up(&mut self, program: &Program, value: NodeId) -> bool {
        if self.statements.is_empty() {
            return false;
        }
        let [in_graph, in_timeline] = &mut self.cleared;
        let uniform = |leaf| {
            if let Leaf::Uniform(node) = leaf {
                Some(NodeId(node))
            } else {
                None
            }
        };
        let uniforms = new_leaves(&program.graph, vec![value], in_graph)
            .into_iter()
            .filter_map(uniform)
            .collect();
        let is_late = |leaf: &Leaf| matches!(leaf, Leaf::Result(used) if self.statements.contains(&(*used as usize)));
        new_leaves(&program.timeline, uniforms, in_timeline)
            .iter()
            .any(is_late)
    }
}

/// The leaves below `pending`, without going where `seen` has been.
fn new_leaves(graph: &Graph, mut pending: Vec<NodeId>, seen: &mut FxHashSet<NodeId>) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    while let Some(id) = pending.pop() {
        match graph[id] {
            _ if !seen.insert(id) => {}
            Node::Leaf(leaf) => leaves.push(leaf),
            node => pending.extend(node.operands()),
        }
    }
    leaves
}
