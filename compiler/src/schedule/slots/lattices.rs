//! The places of one segment, which are as far apart as the points of the finest grid that it touches.

use crate::places::{Lattice, Ratios};
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::nests::contents::Content;
use crate::schedule::nests::stages::StagedSegment;

pub struct Lattices<'a> {
    ratios: &'a Ratios,
    /// The program's places from one of the segment's to the next.
    pub ratio: Point,
    /// Holds the place of every point that the segment touches.
    pub grid: Region,
}

impl<'a> Lattices<'a> {
    /// `inputs` has those of each stage.
    pub fn of(staged: &'a StagedSegment, inputs: &[Vec<Content>]) -> Lattices<'a> {
        let ratios = &*staged.segment.ratios;
        let mut ratio = [1; AXES];
        let mut end = [1; AXES];
        for axis in Axis::all() {
            let spans = spans_along(axis, staged, inputs);
            let ratios_of_spans = spans.iter().map(|span| ratios.along(axis, span));
            ratio[axis] = ratios_of_spans.min().unwrap_or(1);
            for span in &spans {
                let last_place = (span.hi[axis] - 1) * (ratios.along(axis, span) / ratio[axis]);
                end[axis] = end[axis].max(last_place + 1);
            }
        }
        Lattices {
            ratios,
            ratio,
            grid: Region::of_size(end),
        }
    }

    /// Means nothing on an axis where the segment does not touch that span.
    pub fn of_span(&self, span: Region) -> Lattice {
        Lattice {
            span,
            ratio: by_axis(|axis| (self.ratios.along(axis, &span) / self.ratio[axis]).max(1)),
        }
    }
}

/// The spans of all that a segment computes, or reads along this axis. An empty segment has the grid's.
fn spans_along(axis: Axis, staged: &StagedSegment, inputs: &[Vec<Content>]) -> Vec<Region> {
    let segment = staged.segment;
    if segment.operations.is_empty() {
        return vec![segment.grid.region()];
    }
    let mut spans = segment.spans.clone();
    spans.extend(staged.stored_boxes.iter().map(|stored| stored.span));
    for stage in staged
        .stages
        .iter()
        .filter(|stage| stage.projection.is_some())
    {
        spans.push(staged.span_of(stage.outputs[0].content));
    }
    for &content in inputs.iter().flatten() {
        if staged.axes_of(content)[axis] {
            spans.push(staged.span_of(content));
        }
    }
    spans.dedup();
    spans
}
