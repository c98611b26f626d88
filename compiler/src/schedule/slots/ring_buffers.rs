//! Gives the producers of a stage their kernels and their ring buffers.

use super::assigner::Assigner;
use crate::region::{AXES, Axis, Point, Region, X, Y, by_axis};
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
    let first_producer = assigner.kernels.len();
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
        let rolls = (axis != X).then_some(axis);
        let mut margin = widest.extent().map(|points| points - 1);
        if let Some(axis) = rolls {
            margin[axis] = kept_layers;
        }
        // `Schedule::fit_ring_buffers` gives it its place.
        let ring_buffer = RingBuffer {
            producer: assigner.kernels.len(),
            stage: first_producer,
            margin,
            extent: [1; AXES],
            lasts: rolls.is_some() && kept_layers > 0,
            start: 0,
            length: 0,
            strides: [0; AXES],
            rolls,
        };
        let first_result = assigner.buffers.next_key();
        for content in producer.body.stores() {
            let slot = assigner.add_ring_buffer(ring_buffer);
            assigner.slot_of.insert(content, slot);
        }
        let nest = LoopNest {
            regions: vec![around(&covered, &widest).intersect(&producer.regions[0])],
            span: stage.nests[0].span,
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
            largest_chunk: chunk,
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
