//! Joins the end of one pass through a loop with the start of the next. The steps are such a loop too.
//!
//! Conjugate gradients end a pass by updating their direction, and start the next by applying the operator to it. No
//! reduction stands between the two, so they can go through the cache together:
//!
//! ```text
//! as written    head  middle  tail | head  middle  tail | head  middle  tail
//! with a splice   head  middle     splice      middle     splice      middle  tail
//! ```
//!
//! The *tail* is the last segment of a body, the *head* its first, and their *splice* a third segment that does the one and
//! then the other. Nothing waits for a tail, so a run can put it off until it knows which segment comes next. If that is
//! the head, it runs the splice. If it is another, or if the run ends, the tail runs alone. So the loop may end anywhere.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::control::{Control, Flow, Run, Splice};
use super::nature::SegmentKind;
use super::segment::{Passes, Segment};
use super::spans::{Levels, assumed_passes};
use crate::program::{
    Dimension, FieldId, Formula, Graph, Leaf, Node, NodeId, Program, Statement, Version,
};

/// Adds the splices after the other segments, whose `outlives` must be known.
pub fn add(program: &Program, levels: &Levels, flow: &mut Flow, segments: &mut Vec<Segment>) {
    let Flow::Structured { body, .. } = flow else {
        return;
    };
    // A tape is turned and checkpointed between the passes, so none can be put off.
    if program.has_a_tape() {
        return;
    }
    let mut joiner = Joiner {
        program,
        levels,
        segments,
    };
    joiner.join_loops_in(body);
    if program.steps != Some(1) {
        joiner.join(body, Repetition::Steps);
    }
}

/// What goes through a body again and again.
#[derive(Clone, Copy)]
enum Repetition {
    Steps,
    /// A `for` of at most `passes`, of which predictions count `assumed`.
    Loop {
        passes: u64,
        assumed: u64,
    },
}

struct Joiner<'a> {
    program: &'a Program,
    levels: &'a Levels<'a>,
    segments: &'a mut Vec<Segment>,
}

impl Joiner<'_> {
    fn join_loops_in(&mut self, body: &mut [Control]) {
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            for control in body {
                match control {
                    Control::Loop { statement, body } => self.join_loop(*statement, body),
                    Control::If {
                        then, otherwise, ..
                    } => {
                        self.join_loops_in(then);
                        self.join_loops_in(otherwise);
                    }
                    Control::Once(_) | Control::Repeat { .. } | Control::Leave { .. } => {}
                }
            }
        });
    }

    fn join_loop(&mut self, statement: usize, body: &mut [Control]) {
        let Statement::Loop { passes, .. } = self.program.statements[statement] else {
            unreachable!("a loop has its statement")
        };
        self.join_loops_in(body);
        if passes > 1 {
            let assumed = assumed_passes(body, passes);
            self.join(body, Repetition::Loop { passes, assumed });
        }
    }

    /// Gives a body its splice, if it can have one.
    fn join(&mut self, body: &mut [Control], repetition: Repetition) {
        let mut unavoidable = body
            .iter_mut()
            .filter(|control| !may_skip_the_grid(control));
        let Some(&mut Control::Once(Run {
            segment: Some(head),
            ..
        })) = unavoidable.next()
        else {
            return;
        };
        let Some(Control::Once(last_run)) = unavoidable.next_back() else {
            return;
        };
        let tail = last_run.segment.expect("the run works on the grid");
        if !self.are_worth_joining(&self.segments[tail], &self.segments[head]) {
            return;
        }
        let (alone, joined) = share_passes(self.segments[head].passes, repetition);
        let splice = concatenate(&self.segments[tail], &self.segments[head], joined);
        self.segments[tail].passes = alone;
        self.segments[head].passes = alone;
        last_run.splice = Some(Splice {
            head,
            segment: self.segments.len(),
        });
        self.segments.push(splice);
    }

    /// Whether they could be one segment, and would find each other's data in the cache.
    fn are_worth_joining(&self, tail: &Segment, head: &Segment) -> bool {
        let is_plain =
            |segment: &Segment| segment.kind == SegmentKind::OnGrid && !segment.is_ordered();
        if !is_plain(tail) || !is_plain(head) || tail.precision != head.precision {
            return false;
        }
        let mut operations = tail.operations.iter();
        let has_results = operations.any(|operation| operation.target().is_none());
        let of_the_tail = touched_fields(tail);
        // The rows of such a table may have gone by the time that the tail runs.
        let is_over_time = |&field: &FieldId| tail.fields[field].has(Dimension::Time);
        !has_results
            && !of_the_tail.iter().any(is_over_time)
            && !of_the_tail.is_disjoint(&touched_fields(head))
            && self.are_on_one_level(tail, head)
    }

    fn are_on_one_level(&self, tail: &Segment, head: &Segment) -> bool {
        let statements = tail.statements.iter().chain(&head.statements);
        self.levels.are_alike(statements.copied())
    }
}

/// Whether a pass may get through it without a segment. That holds for set-up work under `if t == 0`, for one.
fn may_skip_the_grid(control: &Control) -> bool {
    let all_may = |body: &[Control]| {
        stacker::maybe_grow(128 << 10, 4 << 20, || body.iter().all(may_skip_the_grid))
    };
    match control {
        Control::Once(run) | Control::Repeat { run, .. } => run.segment.is_none(),
        Control::Loop { body, .. } => all_may(body),
        Control::If {
            then, otherwise, ..
        } => all_may(then) || all_may(otherwise),
        Control::Leave { .. } => true,
    }
}

/// Those that it reads or assigns.
fn touched_fields(segment: &Segment) -> FxHashSet<FieldId> {
    let mut fields = FxHashSet::default();
    for operation in &segment.operations {
        fields.extend(operation.target());
    }
    for node in segment.graph.nodes() {
        if let Node::Leaf(Leaf::Read(version)) = *node {
            fields.insert(segment.field_of(version));
        }
    }
    fields
}

/// Shares the passes that a head and its tail each had: gives those that they still do alone, and those of their splice.
///
/// Where nobody knows how often a body runs, predictions count a pass from the middle, which has only the splice.
fn share_passes(whole: Passes, repetition: Repetition) -> (Passes, Passes) {
    // A run of one step has no splice, so in the worst case each step does both alone.
    let mut alone = Passes {
        assumed_in_a_step: 0.0,
        ..whole
    };
    let mut joined = whole;
    if let Repetition::Loop { passes, assumed } = repetition {
        alone.most_in_a_step = whole.most_in_a_step / passes as f64;
        joined.most_in_a_step -= alone.most_in_a_step;
        if assumed == passes {
            alone.assumed_in_a_step = whole.assumed_in_a_step / passes as f64;
            joined.assumed_in_a_step -= alone.assumed_in_a_step;
        }
    }
    (alone, joined)
}

/// A segment that does the tail and then the head. Its uniforms are the tail's, followed by the head's.
fn concatenate(tail: &Segment, head: &Segment, passes: Passes) -> Segment {
    let mut splice = Segment {
        uniforms: concatenate_uniforms(&tail.uniforms, &head.uniforms),
        outlives: head.outlives.clone(),
        passes,
        ..tail.clone()
    };
    let versions = versions_in_the_splice(tail, head);
    let earlier_uniforms = tail.uniforms.result_count() as u32;
    // For each node of the head, its node in the splice.
    let mut moved: Vec<NodeId> = Vec::new();
    for &node in head.graph.nodes() {
        let node = match node {
            Node::Leaf(Leaf::Read(version)) => Node::Leaf(Leaf::Read(versions[version.index()])),
            Node::Leaf(Leaf::Uniform(index)) => Node::Leaf(Leaf::Uniform(earlier_uniforms + index)),
            node => node.map_operands(|operand| moved[operand.index()]),
        };
        moved.push(splice.graph.add(node));
    }
    for (id, origin) in &head.named {
        splice.named.insert(moved[id.index()], origin.clone());
    }
    for mut operation in head.operations.iter().copied() {
        *operation.value_mut() = moved[operation.value().index()];
        splice.operations.push(operation);
    }
    splice.spans.extend_from_slice(&head.spans);
    splice.statements.extend_from_slice(&head.statements);
    splice.names.extend_from_slice(&head.names);
    splice
}

/// For each version of the head, its name in the splice.
fn versions_in_the_splice(tail: &Segment, head: &Segment) -> Vec<Version> {
    let mut versions: Vec<_> = tail.field_ids().map(Version::at_start).collect();
    for (index, operation) in tail.operations.iter().enumerate() {
        if let Some(field) = operation.target() {
            versions[field.index()] = tail.version_of(index);
        }
    }
    for index in 0..head.operations.len() {
        versions.push(tail.version_of(tail.operations.len() + index));
    }
    versions
}

fn concatenate_uniforms(first: &Formula, second: &Formula) -> Formula {
    let mut graph = Graph::default();
    let mut roots = first.expand_all(&mut graph);
    roots.extend(second.expand_all(&mut graph));
    Formula::extract_all(&graph, &roots)
}
