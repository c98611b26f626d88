//! Finds which fields outlive each segment. The others give up their buffers, so locals share memory.

use cranelift_entity::EntityRef;

use super::control::{Control, Flow, Run};
use super::segment::Segment;
use crate::program::{Leaf, Node};

/// For each field, whether what it holds may yet be read.
type Live = Vec<bool>;

/// The first `state_fields` outlive the step.
pub fn mark(flow: &Flow, segments: &mut [Segment], state_fields: usize) {
    let mut live: Live = (0..segments[0].fields.len())
        .map(|field| field < state_fields)
        .collect();
    match flow {
        Flow::Straight(run) => back_through_run(run, segments, &mut live),
        Flow::Structured { body, .. } => back_through(body, segments, &mut live, &Vec::new(), true),
    }
}

fn join(live: &mut Live, other: &Live) {
    for (live, &other) in live.iter_mut().zip(other) {
        *live |= other;
    }
}

/// Turns what is live after `body` into what is live before it. `after_loop` is live after the innermost loop.
///
/// `is_final` says that `live` is complete. Until then a later visit will mark the segments again, so an inner loop needs
/// only one visit, and nested loops do not take exponential time.
fn back_through(
    body: &[Control],
    segments: &mut [Segment],
    live: &mut Live,
    after_loop: &Live,
    is_final: bool,
) {
    for control in body.iter().rev() {
        match control {
            Control::Once(run) => back_through_run(run, segments, live),
            Control::Repeat { run, .. } => {
                back_through_loop(&[Control::Once(run.clone())], segments, live, is_final);
            }
            Control::Loop { body, .. } => back_through_loop(body, segments, live, is_final),
            Control::If {
                then, otherwise, ..
            } => {
                let mut other = live.clone();
                back_through(then, segments, live, after_loop, is_final);
                back_through(otherwise, segments, &mut other, after_loop, is_final);
                join(live, &other);
            }
            Control::Leave { .. } => join(live, after_loop),
        }
    }
}

fn back_through_loop(body: &[Control], segments: &mut [Segment], live: &mut Live, is_final: bool) {
    let after_loop = live.clone();
    back_through(body, segments, live, &after_loop, false);
    // The next pass reads what the first one does, so one more visit is enough.
    if is_final {
        join(live, &after_loop);
        back_through(body, segments, live, &after_loop, true);
    }
}

fn back_through_run(run: &Run, segments: &mut [Segment], live: &mut Live) {
    let Some(segment) = run.segment.map(|segment| &mut segments[segment]) else {
        return;
    };
    segment.outlives.clone_from(live);
    for (index, operation) in segment.operations.iter().enumerate().rev() {
        let Some(field) = operation.target() else {
            continue;
        };
        let replaces_all = operation.is_fresh() || operation.assigns_all_of(&segment.fields[field]);
        // A plane may read the old values of the later ones.
        let mut blocks = segment.along.iter();
        let is_swept = blocks.any(|block| block.operations.contains(&index));
        // A table keeps its buffer, even one of the tape.
        live[field] = !replaces_all || is_swept || segment.fields[field].is_table;
    }
    // The first versions are what the fields hold at the start.
    for node in segment.graph.nodes() {
        if let Node::Leaf(Leaf::Read(version)) = node
            && let Some(live) = live.get_mut(version.index())
        {
            *live = true;
        }
    }
}
