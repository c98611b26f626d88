//! Gives the producers of a stage their kernels, and lays out their ring buffers.

use super::assigner::Assigner;
use crate::flow::Segment;
use crate::machine::line_points;
use crate::region::{Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::ir::ring_buffers::{Feed, Producer, RingBuffer, around};
use crate::schedule::nests::stages::{LoopNest, NestStage};

/// A chunk is this many layers thick, or a multiple, so that it holds whole register blocks.
const LAYERS: i64 = 4;
/// A chunk with fewer points would not pay for the calls of its kernels.
const LEAST_POINTS: i64 = 2048;
const MOST_ROWS: i64 = 64;
const MOST_COLUMNS: i64 = 4096;

/// Gives the feed of each of the stage's nests, which is `None` for one that reads no producer.
pub fn add_producers(assigner: &mut Assigner, stage: &NestStage) -> Vec<Option<Feed>> {
    if stage.producers.is_empty() {
        return vec![None; stage.nests.len()];
    }
    let segment = assigner.staged.segment;
    let axis = segment.grid.first_axis();
    let regions = stage.nests.iter().flat_map(|nest| &nest.regions);
    let covered = regions.fold(Region::EMPTY, |hull, region| hull.hull(region));
    let chunk = chunk_for(covered.extent(), axis, assigner.policy.largest_chunk);
    let mut memory = RingMemory {
        segment,
        chunk,
        axis,
        ends: [0; 2],
    };
    // For each nest, its reach into each producer, and the producers that it reads.
    let reaches: Vec<_> = stage.nests.iter().map(|nest| stage.reaches(nest)).collect();
    let mut producers_of = vec![Vec::new(); stage.nests.len()];

    for (index, producer) in stage.producers.iter().enumerate() {
        let mut readers = Vec::new();
        let mut widest = Region::EMPTY;
        let mut kept_layers = 0;
        for (reader, reaches) in reaches.iter().enumerate() {
            let reach = reaches[index];
            if !reach.all.is_empty() {
                readers.push(reader);
                widest = widest.hull(&reach.all);
                kept_layers = kept_layers.max(reach.all.hi[axis] - 1 - reach.hindmost[axis]);
            }
        }
        let first_result = assigner.buffers.next_key();
        for content in producer.body.stores() {
            let slot = assigner.add_ring_buffer(memory.allocate(&widest, kept_layers));
            assigner.slot_of.insert(content, slot);
        }
        let nest = LoopNest {
            regions: vec![around(&covered, &widest).intersect(&producer.regions[0])],
            size: stage.nests[0].size,
            ..producer.clone()
        };
        let kernel = assigner.add_kernel(&nest, None, &[]);
        for reader in readers {
            producers_of[reader].push(Producer {
                kernel,
                reach: reaches[reader][index].all,
                first_result,
                result_count: producer.body.stores().count(),
            });
        }
    }

    let mut feeds = Vec::new();
    for (index, producers) in producers_of.into_iter().enumerate() {
        feeds.push((!producers.is_empty()).then_some(Feed {
            producers,
            chunk,
            axis,
            lasts: index == 0,
        }));
    }
    feeds
}

/// The chunk for boxes of up to `extent`, whose ring buffers roll along `axis`.
fn chunk_for(extent: Point, axis: Axis, largest: Option<Point>) -> Point {
    let mut chunk = [1, extent[Y].min(MOST_ROWS), extent[X].min(MOST_COLUMNS)];
    if axis != X {
        let layer: i64 = axis.inner().iter().map(|&inner| chunk[inner]).product();
        chunk[axis] = (LEAST_POINTS / layer / LAYERS).max(1) * LAYERS;
    }
    match largest {
        Some(largest) => by_axis(|axis| chunk[axis].min(largest[axis])),
        None => chunk,
    }
}

/// A worker's memory for the ring buffers of one stage.
struct RingMemory<'a> {
    segment: &'a Segment,
    chunk: Point,
    /// The grid's outermost.
    axis: Axis,
    /// The elements that are taken so far, by ring buffers that do not last and by those that do.
    ends: [i64; 2],
}

impl RingMemory<'_> {
    /// For a producer that is read at `reach`, where a chunk reads so many layers of the chunk before.
    fn allocate(&mut self, reach: &Region, kept_layers: i64) -> RingBuffer {
        let mut extent = around(&Region::of_size(self.chunk), reach).extent();
        let rolling_axis = (self.axis != X).then_some(self.axis);
        if let Some(axis) = rolling_axis {
            let layers = (self.chunk[axis] + kept_layers) as u64;
            extent[axis] = layers.next_power_of_two() as i64;
        }
        // A row may start anywhere in a line. Strides and the length are an odd number of lines, as in a layout.
        let line = line_points(self.segment.precision);
        let row_lines = ((extent[X] + 2 * line - 2) / line) | 1;
        let plane_lines = (row_lines * extent[Y]) | 1;
        let length = ((plane_lines * extent[Z]) | 1) * line;
        let strides = [plane_lines * line, row_lines * line, 1];

        let lasts = rolling_axis.is_some() && kept_layers > 0;
        let start = self.ends[usize::from(lasts)];
        self.ends[usize::from(lasts)] += length;
        let has_axis = self.segment.grid.has_axes();
        RingBuffer {
            lasts,
            start,
            length,
            extent,
            strides: by_axis(|axis| if has_axis[axis] { strides[axis] } else { 0 }),
            rolls: rolling_axis,
        }
    }
}
