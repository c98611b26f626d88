//! Cuts a step into straight segments, between the points where a reduction is needed or control branches. Each is
//! then scheduled and planned by itself.

mod control;
mod extract;
mod liveness;
mod ordered;
mod segment;
mod snapshots;
mod spans;

pub use control::{Control, Flow, Run};
pub use segment::{Passes, Segment};

use crate::program::Program;

/// There is always a segment, even if it is empty.
pub fn cut(program: &Program) -> (Flow, Vec<Segment>) {
    let (mut flow, spans) = spans::find(program);
    let snapshots = snapshots::find(program, &spans);
    let mut segments = extract::segments(program, &spans, &snapshots);
    // Follows the snapshots, which may be all that a span has to do.
    drop_empty(&mut flow, &mut segments);
    liveness::mark(&flow, &mut segments, program.fields.len());
    (flow, segments)
}

fn drop_empty(flow: &mut Flow, segments: &mut Vec<Segment>) {
    let is_all_empty = segments.iter().all(|segment| segment.operations.is_empty());
    let mut spans: Vec<_> = std::mem::take(segments).into_iter().map(Some).collect();
    flow.for_each_run(&mut |run| {
        let segment = run.segment.take().and_then(|span| spans[span].take());
        if let Some(segment) = segment.filter(|own| !own.operations.is_empty() || is_all_empty && segments.is_empty()) {
            run.segment = Some(segments.len());
            segments.push(segment);
        }
    });
}
