//! Finds where a step must be cut: at each *marker* (an `if`, `else`, `for`, `until` or the end of a block), round ordered
//! blocks, before an operation that needs a reduction of its own span, and before one on a finer or a coarser grid, which
//! wants a plan of its own. Operations of different [natures](super::nature) are parted too.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::control::{Control, Flow, Run};
use super::nature::{Nature, SegmentKind};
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
    pub kind: SegmentKind,
    /// Whether it ends with the snapshots that stand before the next statement. Those of fields off the grid go to a
    /// span that is off the grid, and the others to one that is not.
    pub takes_closing_snapshots: bool,
}

impl StatementSpan {
    /// Whether it leaves the snapshots before its first statement to the spans before it.
    pub fn is_a_marker(&self) -> bool {
        self.is_ordered || self.kind == SegmentKind::Scatter
    }
}

/// The `segment` of each run is the number of its span.
pub fn find(program: &Program, levels: &Levels) -> (Flow, Vec<StatementSpan>) {
    let mut cutter = Cutter {
        program,
        levels,
        ordered: ordered::find(program),
        has_work_off_the_grid: program.operations().any(|(_, operation)| {
            operation
                .target()
                .is_some_and(|field| program.field(field).is_off_grid())
        }),
        next: 0,
        spans: Vec::new(),
    };
    let body = cutter.block();
    let Some(run) = cutter.joinable(&body) else {
        let shortcuts = Default::default();
        return (Flow::Structured { body, shortcuts }, cutter.spans);
    };
    let passes = &mut cutter.spans[0].passes;
    passes.repeats = true;
    passes.in_a_row = program.steps;
    passes.tested_every = program.until.as_ref().map(|until| until.every);
    (Flow::Straight(run), cutter.spans)
}

/// Tells which operations are on grids so alike that they can share a segment.
pub struct Levels<'a> {
    program: &'a Program,
    sizes: &'a OperationSizes<'a>,
    /// Whether ranks share the grid, and some field has a periodic axis.
    shares_a_periodic_grid: bool,
}

impl<'a> Levels<'a> {
    pub fn new(program: &'a Program, sizes: &'a OperationSizes<'a>, is_shared: bool) -> Levels<'a> {
        let fields = program.fields.iter().chain(&program.locals);
        let mut boundaries = fields.flat_map(|field| field.boundary);
        Levels {
            program,
            sizes,
            shares_a_periodic_grid: is_shared && boundaries.any(|boundary| boundary.is_periodic()),
        }
    }

    /// Statements that are no operations suit any.
    pub fn are_alike(&self, statements: impl IntoIterator<Item = usize>) -> bool {
        let mut level = None;
        for statement in statements {
            if self.program.statements[statement].operation().is_none() {
                continue;
            }
            level = self.with(level, statement);
            if level.is_none() {
                return false;
            }
        }
        true
    }

    /// The level of a span once the operation of a statement has joined it, if it may. `so_far` is `None` before the
    /// first.
    fn with(&self, so_far: Option<Level>, statement: usize) -> Option<Level> {
        let operation = self.program.statements[statement].operation()?;
        let nature = Nature::of(self.program, statement)?;
        let fineness = self.sizes.fineness(operation);
        let Some(so_far) = so_far else {
            return Some(Level { nature, fineness });
        };
        let is_tiny =
            self.shares_a_periodic_grid && self.sizes.is_on_a_tiny_level(operation, FEW_POINTS);
        if is_tiny || nature != so_far.nature {
            return None;
        }
        let fineness = so_far.fineness.joined(fineness)?;
        Some(Level { nature, fineness })
    }
}

/// What the operations of a span have in common.
#[derive(Clone, Copy)]
struct Level {
    nature: Nature,
    fineness: Fineness,
}

/// Goes through the statements once, as a parser does.
struct Cutter<'a> {
    program: &'a Program,
    levels: &'a Levels<'a>,
    /// The statements of each ordered segment.
    ordered: Vec<Range<usize>>,
    /// Whether any field off the grid is assigned, and so may need a snapshot.
    has_work_off_the_grid: bool,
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
            let ordered = self.ordered_from(end);
            let next = self.program.statements.get(end);
            let is_a_scatter = matches!(next, Some(Statement::OnGrid(Operation::Scatter { .. })));
            if ordered.is_some()
                || is_a_scatter
                || matches!(next, Some(Statement::If { .. } | Statement::Loop { .. }))
            {
                body.extend(self.close_with_snapshots());
            }
            if let Some(statements) = ordered {
                body.push(self.add_ordered_span(statements));
                continue;
            }
            if is_a_scatter {
                body.push(self.add_span(Run::default(), end + 1, false));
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
        let nature = (self.next..end).find_map(|index| Nature::of(self.program, index));
        self.spans.push(StatementSpan {
            kind: nature.map_or(SegmentKind::OnGrid, |nature| nature.kind),
            takes_closing_snapshots: false,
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

    /// Lets the last span take the snapshots before a marker. Gives an empty span for those that it cannot take, if
    /// there may be any.
    fn close_with_snapshots(&mut self) -> Option<Control> {
        let last = self.spans.len() - 1;
        self.spans[last].takes_closing_snapshots = true;
        let is_off_grid = self.spans[last].kind == SegmentKind::OffGrid;
        if !is_off_grid && !self.has_work_off_the_grid {
            return None;
        }
        let control = self.add_span(Run::default(), self.next, false);
        let added = &mut self.spans[last + 1];
        added.takes_closing_snapshots = true;
        if !is_off_grid {
            added.kind = SegmentKind::OffGrid;
        }
        Some(control)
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
        let condition = self.program.statements[statement].formula();
        let is_on_time_alone =
            condition.is_some_and(|formula| formula.results_used().next().is_none());
        for span in &mut self.spans[first..] {
            span.passes.is_certain &= is_on_time_alone;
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
                Statement::OnGrid(Operation::Scatter { .. }) => return (run, index),
                Statement::OnGrid(operation) => {
                    level = self.levels.with(level, index);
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
    /// Whether an operation's value depends on a waiting statement.
    fn holds_up(&mut self, program: &Program, value: NodeId) -> bool {
        if self.statements.is_empty() {
            return false;
        }
        let mut uniforms = Vec::new();
        for leaf in new_leaves(&program.graph, vec![value], &mut self.clear_in_graph) {
            match leaf {
                Leaf::Uniform(node) => uniforms.push(NodeId(node)),
                Leaf::Collected(statement) if self.statements.contains(&(statement as usize)) => {
                    return true;
                }
                _ => {}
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
pub fn new_leaves(
    graph: &Graph,
    mut pending: Vec<NodeId>,
    seen: &mut FxHashSet<NodeId>,
) -> Vec<Leaf> {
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
