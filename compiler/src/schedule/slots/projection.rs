//! Gives a projection its kernel, and the ring buffer through which that hands over the terms.

use super::assigner::Assigner;
use super::placement::{Placement, prepare};
use crate::places::divided_up;
use crate::program::Operation;
use crate::region::{AXES, Point, X, Y, Z};
use crate::schedule::nests::stages::NestStage;
use crate::schedule::{Projection, RingBuffer, Work};
use crate::total::columns::TERMS_AT_ONCE;

/// The terms of one call stay in L1, unless a few rows are more than that.
const MOST_POINTS: i64 = 2048;

/// `operation` is the projection, among those of the segment.
pub fn add_stage(assigner: &mut Assigner, stage: &NestStage, operation: usize) {
    let segment = assigner.staged.segment;
    let Operation::Project {
        field,
        reduction,
        region,
        layers,
        divisor,
        every,
        ..
    } = segment.operations[operation]
    else {
        unreachable!("the stage is a projection")
    };
    let output = &stage.outputs[0];
    prepare(assigner, output, Placement::Apart);
    let to = assigner.slot_of[&output.content];

    let axes = segment.fields[field].flat_axes;
    let kernel = assigner.kernels.len();
    // `Schedule::fit_ring_buffers` gives it its place.
    let terms = assigner.add_ring_buffer(RingBuffer {
        producer: kernel,
        stage: kernel,
        margin: [0; AXES],
        extent: chunk_of_terms(region.extent(), axes),
        lasts: false,
        start: 0,
        length: 0,
        strides: [0; AXES],
        rolls: None,
    });
    assigner.slot_of.insert(output.content, terms);
    assigner.add_kernel(&stage.nests[0], None, &[]);
    assigner.slot_of.insert(output.content, to);

    let work = Work::Project(Projection {
        kernel,
        terms,
        to,
        reduction,
        divisor,
        axes,
        region,
        layers,
    });
    let span = segment.fields[field].span;
    assigner.add_sweeps(work, &[output.region], span, output.layers, every);
}

/// The most terms that are computed at once, of a box that is reduced along `axes`. Where rows are kept, several
/// that go to the same results are added together.
fn chunk_of_terms(extent: Point, axes: [bool; AXES]) -> Point {
    let together = TERMS_AT_ONCE as i64;
    let width = extent[X].min(MOST_POINTS);
    let rows = (MOST_POINTS / width).max(1);
    let chunk = if axes[X] {
        [1, rows, width]
    } else if axes[Y] {
        [1, divided_up(rows, together) * together, width]
    } else if axes[Z] {
        [together, rows, width]
    } else {
        [1, rows, width]
    };
    [chunk[Z].min(extent[Z]), chunk[Y].min(extent[Y]), width]
}
