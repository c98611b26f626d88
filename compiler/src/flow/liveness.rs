//! Finds which fields outlive each segment. The others give up their buffers, so locals share memory.

use cranelift_entity::EntityRef;

use super::control::{Control, Flow, Run};
use super::segment::Segment;
use crate::program::{Leaf, Node, Operation};

/// For each field, whether what it holds may yet be read.
type Live = Vec<bool>;

/// The first `state_fields` outlive the step.
pub fn mark(flow: &Flow, segments: &mut [Segment], state_fields: usize) {
    let mut live: Live = (0..segments[0].fields.len())
        .map(|field| field < state_fields)
        .collect();
    match flow {
        Flow::Straight(run) => back_through_run(run, segments, &mut live),
        Flow::Structured(body) => back_through(body, segments, &mut live, &Vec::new(), true),
    }
}

fn join(live: &mut Live, other: &Live) {
    live.iter_mut()
        .zip(other)
        .for_each(|(live, &other)| *live |= other);
}

/// Turns what is live after `body` into what is live before it. `left` is live after the innermost loop. Without
/// `marks` the segments' marks do not matter yet, which spares each inner loop its second visit.
fn back_through(
    body: &[Control],
    segments: &mut [Segment],
    live: &mut Live,
    left: &Live,
    marks: bool,
) {
    for control in body.iter().rev() {
        match control {
            Control::Once(run) => back_through_run(run, segments, live),
            Control::Repeat { run, .. } => {
                back_through_loop(&[Control::Once(run.clone())], segments, live, marks);
            }
            Control::Loop { body, .. } => back_through_loop(body, segments, live, marks),
            Control::If {
                then, otherwise, ..
            } => {
                let mut other = live.clone();
                back_through(then, segments, live, left, marks);
                back_through(otherwise, segments, &mut other, left, marks);
                join(live, &other);
            }
            Control::Leave { .. } => join(live, left),
        }
    }
}

fn back_through_loop(body: &[Control], segments: &mut [Segment], live: &mut Live, marks: bool) {
    let left = live.clone();
    back_through(body, segments, live, &left, false);
    // The next pass reads what the first one does, so one more visit is enough.
    if marks {
        join(live, &left);
        back_through(body, segments, live, &left, true);
    }
}

fn back_through_run(run: &Run, segments: &mut [Segment], live: &mut Live) {
    let Some(segment) = run.segment.map(|segment| &mut segments[segment]) else {
        return;
    };
    segment.outlives.clone_from(live);
    for (index, operation) in segment.operations.iter().enumerate().rev() {
        // A plane may read the old values of the later ones.
        let is_swept = segment
            .along
            .iter()
            .any(|(_, operations)| operations.contains(&index));
        let replaces_all = !is_swept
            && matches!(*operation, Operation::Assign { field, region, fresh, .. } if fresh || region == segment.fields[field].region());
        // A table keeps its buffer, even one of the tape.
        operation
            .target()
            .into_iter()
            .for_each(|field| live[field] = !replaces_all || segment.fields[field].is_table);
    }
    for node in segment.graph.nodes() {
        if let Node::Leaf(Leaf::Read(version)) = node
            && let Some(live) = live.get_mut(version.index())
        {
            *live = true;
        }
    }
}
