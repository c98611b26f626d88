//! Finds where a step must be cut: at each *marker* (an `if`, `else`, `for`, `until` or the end of a block), round ordered
//! blocks, before an operation that needs a reduction of its own span, and before one on a finer or a coarser grid, which
//! wants a plan of its own.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::control::{Control, Flow, Run};
use super::ordered;
use super::segment::Passes;
use super::sizes::{Fineness, OperationSizes};
use crate::program::{Graph, Leaf, Node, NodeId, Operation, Program, ScalarId, Statement, Tape};

/// A halo goes round a periodic axis at most once. So where ranks share a level of this few points, its operations
/// exchange their halos one by one.
const FEW_POINTS: i64 = 16;

/// Consecutive statements without a marker. There is one, perhaps empty, before and after each marker.
pub struct StatementSpan {
    pub statements: Range<usize>,
    /// Those that its segment does, in their order. They differ from `statements` once any has sunk into the next span.
    pub order: Vec<usize>,
    pub passes: Passes,
    /// Whether it is an ordered segment, which counts as one marker.
    pub is_ordered: bool,
}

/// The `segment` of each run is the number of its span.
pub fn find(program: &Program, levels: &Levels) -> (Flow, Vec<StatementSpan>) {
    let mut cutter = Cutter {
        program,
        levels,
        ordered: ordered::find(program),
        next: 0,
        spans: Vec::new(),
    };
    let body = cutter.block();
    let Some(run) = cutter.joinable(&body) else {
        return (Flow::Structured(body), cutter.spans);
    };
    let passes = &mut cutter.spans[0].passes;
    passes.repeats = true;
    passes.in_a_row = program.steps;
    passes.tested_every = program.until.as_ref().map(|until| until.every);
    (Flow::Straight(run), cutter.spans)
}

/// Tells which operations are on grids so alike that they can share a segment.
pub struct Levels<'a> {
    sizes: &'a OperationSizes<'a>,
    /// Whether ranks share the grid, and some field has a periodic axis.
    shares_a_periodic_grid: bool,
}

impl<'a> Levels<'a> {
    pub fn new(program: &Program, sizes: &'a OperationSizes<'a>, is_shared: bool) -> Levels<'a> {
        let fields = program.fields.iter().chain(&program.locals);
        let mut boundaries = fields.flat_map(|field| field.boundary);
        Levels {
            sizes,
            shares_a_periodic_grid: is_shared && boundaries.any(|boundary| boundary.is_periodic()),
        }
    }

    pub fn are_alike<'o>(&self, operations: impl IntoIterator<Item = &'o Operation>) -> bool {
        let mut level = None;
        for operation in operations {
            level = self.with(level, operation);
            if level.is_none() {
                return false;
            }
        }
        true
    }

    /// The level of a span once an operation has joined it, if it may. `so_far` is `None` before the first.
    fn with(&self, so_far: Option<Fineness>, operation: &Operation) -> Option<Fineness> {
        let level = self.sizes.fineness(operation);
        let Some(so_far) = so_far else {
            return Some(level);
        };
        if self.shares_a_periodic_grid && self.sizes.is_on_a_tiny_level(operation, FEW_POINTS) {
            return None;
        }
        so_far.joined(level)
    }
}

/// Goes through the statements once, as a parser does.
struct Cutter<'a> {
    program: &'a Program,
    levels: &'a Levels<'a>,
    /// The statements of each ordered segment.
    ordered: Vec<Range<usize>>,
    /// The first statement that is in no span yet.
    next: usize,
    spans: Vec<StatementSpan>,
}

impl Cutter<'_> {
    /// Goes up to the `Else` or the `End` of the present block.
    fn block(&mut self) -> Vec<Control> {
        let mut body = Vec::new();
        loop {
            let (run, end) = self.longest_span(self.next, Waiting::default());
            body.push(self.add_span(run, end, false));
            if let Some(statements) = self.ordered_from(end) {
                body.push(self.add_ordered_span(statements));
                continue;
            }
            let marker = match self.program.statements.get(end) {
                None | Some(Statement::Else | Statement::End) => return body,
                Some(Statement::If { .. }) => self.branch(end),
                Some(&Statement::Loop { passes, .. }) => self.repetition(end, passes),
                Some(Statement::Leave { .. }) => Control::Leave { statement: end },
                // The span ended at a reduction or a change of level.
                Some(_) => continue,
            };
            body.push(marker);
            self.next += 1;
        }
    }

    /// Makes a span of the statements up to `end`. The blocks round it will multiply its one pass.
    fn add_span(&mut self, mut run: Run, end: usize, is_ordered: bool) -> Control {
        run.segment = Some(self.spans.len());
        self.spans.push(StatementSpan {
            statements: self.next..end,
            order: (self.next..end).collect(),
            passes: Passes {
                repeats: false,
                in_a_row: Some(1),
                tested_every: None,
                most_in_a_step: 1.0,
                assumed_in_a_step: 1.0,
                is_certain: true,
            },
            is_ordered,
        });
        self.next = end;
        Control::Once(run)
    }

    /// It has no reduction, so nothing in it waits.
    fn add_ordered_span(&mut self, statements: Range<usize>) -> Control {
        let mut run = Run::default();
        for index in statements.clone() {
            if scalar_of(&self.program.statements[index]).is_some() {
                run.before.push(index);
            }
        }
        self.add_span(run, statements.end, true)
    }

    /// The ordered segment that starts at this statement, if one does.
    fn ordered_from(&self, first: usize) -> Option<Range<usize>> {
        let found = self.ordered.binary_search_by_key(&first, |all| all.start);
        found.ok().map(|index| self.ordered[index].clone())
    }

    /// The block after the marker at `self.next`.
    fn inner_block(&mut self) -> Vec<Control> {
        self.next += 1;
        stacker::maybe_grow(128 << 10, 4 << 20, || self.block())
    }

    fn branch(&mut self, statement: usize) -> Control {
        let first = self.spans.len();
        let then = self.inner_block();
        let otherwise = match self.program.statements[self.next] {
            Statement::Else => self.inner_block(),
            _ => Vec::new(),
        };
        for span in &mut self.spans[first..] {
            span.passes.is_certain = false;
        }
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
        let assumed = assumed_passes(&body, count);
        for StatementSpan { passes, .. } in &mut self.spans[first..] {
            passes.most_in_a_step = (passes.most_in_a_step * count as f64).min(f64::MAX);
            passes.assumed_in_a_step = (passes.assumed_in_a_step * assumed as f64).min(f64::MAX);
            passes.is_certain &= is_certain;
        }
        let Some(run) = self.joinable(&body) else {
            return Control::Loop { statement, body };
        };
        let passes = &mut self.spans[first].passes;
        passes.repeats = true;
        passes.in_a_row = Some(count);
        Control::Repeat { statement, run }
    }

    /// The one run of a body, if no pass of it needs a reduction of the pass before. Then time blocks can join passes.
    fn joinable(&self, body: &[Control]) -> Option<Run> {
        let [Control::Once(once)] = body else {
            return None;
        };
        let statements = &self.spans[once.segment?].statements;
        // A scalar that waits in one pass waits from the start of the next, and may make others wait. So the span is
        // found again with those waiting, until it comes out shorter or no more wait.
        let mut after = once.after.clone();
        loop {
            let mut waiting = Waiting::default();
            for &index in &after {
                let scalar = scalar_of(&self.program.statements[index]);
                waiting.scalars.extend(scalar);
            }
            let (mut run, end) = self.longest_span(statements.start, waiting);
            if end < statements.end || run.after.len() == after.len() {
                run.segment = once.segment;
                return (end == statements.end).then_some(run);
            }
            after = run.after;
        }
    }

    /// The longest span from `first` on, and its end. The run tells which statements on scalars wait for its pass.
    fn longest_span(&self, first: usize, mut waiting: Waiting) -> (Run, usize) {
        let mut run = Run::default();
        let mut level = None;
        for (index, statement) in self.program.statements.iter().enumerate().skip(first) {
            if self.ordered_from(index).is_some() {
                return (run, index);
            }
            match statement {
                Statement::OnGrid(operation) => {
                    level = self.levels.with(level, operation);
                    if level.is_none() || waiting.holds_up(self.program, operation.value()) {
                        return (run, index);
                    }
                    if let Operation::Reduce { .. } | Operation::Sample { .. } = operation {
                        waiting.statements.insert(index);
                    }
                }
                Statement::Tape(Tape::Keep { statement, .. })
                    if waiting.statements.contains(statement) =>
                {
                    run.after.push(index);
                }
                Statement::Tape(_) => run.before.push(index),
                Statement::Observe { .. } => {}
                Statement::Get { scalar } | Statement::Set { scalar, .. } => {
                    if waiting.scalars.contains(scalar) || waiting.holds_up_formula(statement) {
                        waiting.statements.insert(index);
                        waiting.scalars.insert(*scalar);
                        run.after.push(index);
                    } else {
                        run.before.push(index);
                    }
                }
                // A marker.
                _ => return (run, index),
            }
        }
        (run, self.program.statements.len())
    }
}

fn scalar_of(statement: &Statement) -> Option<ScalarId> {
    match statement {
        Statement::Get { scalar } | Statement::Set { scalar, .. } => Some(*scalar),
        _ => None,
    }
}

/// The passes that predictions count of a loop that has at most `count`.
pub fn assumed_passes(body: &[Control], count: u64) -> u64 {
    if may_leave(body) { count.min(1) } else { count }
}

/// Whether a loop with this body has an `until`.
fn may_leave(body: &[Control]) -> bool {
    body.iter().any(|control| match control {
        Control::Leave { .. } => true,
        Control::If {
            then, otherwise, ..
        } => may_leave(then) || may_leave(otherwise),
        _ => false,
    })
}

/// What is known only once the pass of a span is over.
#[derive(Default)]
struct Waiting {
    /// Its reductions and receivers, and the statements on scalars that depend on those.
    statements: FxHashSet<usize>,
    /// The scalars that those statements get or set.
    scalars: FxHashSet<ScalarId>,
    /// The nodes that are known not to wait. A result is used only after its statement, so they never will.
    clear_in_graph: FxHashSet<NodeId>,
    clear_in_timeline: FxHashSet<NodeId>,
}

impl Waiting {
    /// Whether an expression on the grid has a uniform that depends on a waiting statement.
    fn holds_up(&mut self, program: &Program, value: NodeId) -> bool {
        if self.statements.is_empty() {
            return false;
        }
        let mut uniforms = Vec::new();
        for leaf in new_leaves(&program.graph, vec![value], &mut self.clear_in_graph) {
            if let Leaf::Uniform(node) = leaf {
                uniforms.push(NodeId(node));
            }
        }
        let leaves = new_leaves(&program.timeline, uniforms, &mut self.clear_in_timeline);
        leaves.into_iter().any(|leaf| match leaf {
            Leaf::Result(statement) => self.statements.contains(&(statement as usize)),
            _ => false,
        })
    }

    /// Whether a statement has a formula that uses the result of a waiting one.
    fn holds_up_formula(&self, statement: &Statement) -> bool {
        let Some(formula) = statement.formula() else {
            return false;
        };
        let mut used = formula.results_used();
        used.any(|used| self.statements.contains(&used))
    }
}

/// The leaves below `pending`, without going where `seen` has been.
fn new_leaves(graph: &Graph, mut pending: Vec<NodeId>, seen: &mut FxHashSet<NodeId>) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    while let Some(id) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        match graph[id] {
            Node::Leaf(leaf) => leaves.push(leaf),
            node => pending.extend(node.operands()),
        }
    }
    leaves
}
