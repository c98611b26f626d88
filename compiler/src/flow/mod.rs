//! Cuts a step into straight segments, between the points where a reduction is needed, control branches or the
//! work moves to a grid of another fineness. Each is then scheduled and planned by itself.
//!
//! [`spans`] finds the cuts, with the help of [`sizes`], [`nature`] and [`ordered`]. [`snapshots`] finds the old values that cross a
//! cut, and [`sinking`] moves assignments across one. [`extract`] makes a segment of each span, and [`liveness`] finds the
//! fields that outlive each. [`splices`] then joins the last segment of each loop with the first, and
//! [`shortcuts`] adds a segment for the usual step, where the [`calendar`] shows that it needs no cut.

mod calendar;
mod control;
mod extract;
mod liveness;
mod nature;
mod ordered;
mod segment;
mod shortcuts;
mod sinking;
mod sizes;
mod snapshots;
mod spans;
mod splices;

pub use control::{Control, Flow, Run, Shortcuts, Splice};
pub use nature::SegmentKind;
pub use segment::{AlongBlock, Passes, Segment};

use crate::program::Program;

/// There is always a segment, even if it is empty. `is_shared` says that ranks will share the grid.
pub fn cut(program: &Program, is_shared: bool) -> (Flow, Vec<Segment>) {
    let sizes = sizes::OperationSizes::of(program);
    let levels = spans::Levels::new(program, &sizes, is_shared);
    let (mut flow, mut spans) = spans::find(program, &levels);
    let snapshots = snapshots::find(program, &spans);
    sinking::sink(program, &levels, &snapshots, &flow, &mut spans);
    let fields = extract::all_fields(program, &snapshots);
    let segments = extract::segments(program, fields, &spans, &snapshots, &sizes);
    // Follows the snapshots, which may be all that a span has to do.
    let mut segments = drop_empty(&mut flow, segments);
    liveness::mark(&flow, &mut segments, program.fields.len());
    splices::add(program, &levels, &mut flow, &mut segments);
    shortcuts::add(program, is_shared, &mut flow, &mut segments);
    (flow, segments)
}

/// Drops the segments that have no operations, but leaves at least one. The runs then number the others in their order.
fn drop_empty(flow: &mut Flow, segments: Vec<Segment>) -> Vec<Segment> {
    let is_all_empty = segments.iter().all(|segment| segment.operations.is_empty());
    let mut of_span: Vec<_> = segments.into_iter().map(Some).collect();
    let mut kept = Vec::new();
    flow.for_each_run(&mut |run| {
        if let Some(span) = run.segment.take()
            && let Some(segment) = of_span[span].take()
            && (!segment.operations.is_empty() || is_all_empty && kept.is_empty())
        {
            run.segment = Some(kept.len());
            kept.push(segment);
        }
    });
    kept
}
