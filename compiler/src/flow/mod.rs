//! Cuts a step into straight segments, between the points where a reduction is needed, control branches or the
//! work moves to a grid of another fineness. Each is then scheduled and planned by itself.

mod control;
mod extract;
mod liveness;
mod ordered;
mod segment;
mod sizes;
mod snapshots;
mod spans;

use std::sync::Arc;

pub use control::{Control, Flow, Run};
pub use segment::{Passes, Segment};

use crate::places::Ratios;
use crate::program::Program;

/// There is always a segment, even if it is empty. `is_shared` says that ranks will share the grid.
pub fn cut(program: &Program, is_shared: bool) -> (Flow, Vec<Segment>) {
    let ratios = Arc::new(Ratios::of(program));
    let sizes = sizes::Sizes::of(program, &ratios);
    let (mut flow, spans) = spans::find(program, &sizes, is_shared);
    let snapshots = snapshots::find(program, &spans);
    let mut segments = extract::segments(program, &spans, &snapshots, &sizes, &ratios);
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
        if let Some(segment) =
            segment.filter(|own| !own.operations.is_empty() || is_all_empty && segments.is_empty())
        {
            run.segment = Some(segments.len());
            segments.push(segment);
        }
    });
}
