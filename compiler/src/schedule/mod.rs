//! Each segment of a step as a list of sweeps over buffers.
//!
//! Invariants: a sweep never reads a point that it writes, except the one being computed and, in an `along`
//! block, those of other planes. Whoever writes a point also
//! writes its ghost images, so a ghost cell is only another name for a point of the grid.

mod access;
mod blocks;
mod body;
mod buffers;
mod builder;
mod classes;
mod edges;
mod fusion_along;
mod ghosts;
mod groups;
mod handles;
mod in_place;
mod lattices;
mod placement;
mod producers;
mod reach;
mod renames;
mod ring_buffers;
mod rows;
mod stages;
mod stored;
mod sweeps;
mod text;
mod verify;

pub use access::Access;
pub use blocks::Dependence;
pub use body::{Body, Scalar};
pub use edges::Edges;
pub use ghosts::Ghosts;
pub use handles::{Slot, SweepId};
pub use ring_buffers::{Feed, Producer, RingBuffer, around};
pub use sweeps::{Block, Buffer, Kernel, PointValue, Schedule, Sweep, Work};

use crate::flow::Segment;
use crate::machine::Machine;
use crate::region::Point;
use crate::verifier::verify_after;

/// One schedule for each segment, of which there is at least one. With a `chunk`, all that can be kept in ring buffers is,
/// and is computed in chunks of at most that size, and a few rows crowd a loop nest.
pub fn schedule<'a>(
    segments: &'a [Segment],
    machine: &Machine,
    chunk: Option<Point>,
) -> Vec<Schedule> {
    let mut families = renames::Families::of(&segments[0].fields);
    let limits = if chunk.is_some() {
        rows::Limits::FOR_TESTS
    } else {
        rows::Limits::USUAL
    };
    let stage = |segment: &'a Segment| {
        let contents = renames::find(segment, &mut families);
        if !segment.along.is_empty() {
            return stages::Staged {
                segment,
                stages: fusion_along::stages(segment, &contents),
                contents,
                stored_sizes: Vec::new(),
            };
        }
        let groups = groups::fuse(segment, &contents, limits);
        let stored = stored::choose(segment, &contents, &groups, machine, limits);
        let stages = stages::build(segment, &contents, &groups, &stored);
        let stored_sizes = stored
            .iter()
            .flat_map(|nest| nest.nodes.iter().map(|_| nest.size))
            .collect();
        stages::Staged {
            segment,
            contents,
            stages,
            stored_sizes,
        }
    };
    let mut staged: Vec<_> = segments.iter().map(stage).collect();
    let widest = machine.throughput(machine.isa.widest_bits());
    let divide_cost = widest.divide_f64 / widest.mixed;
    let assign = |staged: &[stages::Staged]| -> Vec<Schedule> {
        // Follows the stages of all segments, because only their loads show how deep the ghosts must be.
        let classes = classes::classify(staged, &families);
        let schedules = staged
            .iter()
            .map(|staged| match staged.segment.along.is_empty() {
                true => {
                    let schedule = buffers::assign(staged, &classes, chunk);
                    let buffers_per_kernel =
                        schedule.count_buffers_per_kernel(staged.segment.grid.has_axes());
                    Schedule {
                        divide_cost,
                        buffers_per_kernel,
                        ..schedule
                    }
                }
                false => in_place::assign(staged, &classes),
            });
        schedules
            .inspect(|schedule| verify_after("scheduling", || schedule.verify()))
            .collect()
    };
    let whole = assign(&staged);

    // Ring buffers cost some work twice, and may keep a field from being updated in place. So they must save memory, and
    // more than a core's own cache holds anyway.
    let least_saving =
        machine.share(machine.caches.len().min(2) - 1, 1) / segments[0].precision.bytes() as f64;
    let with_producers = |(staged, whole): (&mut stages::Staged, &Schedule)| {
        let stages = (chunk.is_some() || whole.stored_points() > least_saving)
            .then(|| producers::fold(staged))??;
        Some(std::mem::replace(&mut staged.stages, stages))
    };
    let unfolded: Vec<_> = staged.iter_mut().zip(&whole).map(with_producers).collect();
    if unfolded.iter().all(Option::is_none) {
        return whole;
    }
    let (fed, mut all_pay) = (assign(&staged), true);
    for (((staged, unfolded), fed), whole) in staged.iter_mut().zip(unfolded).zip(&fed).zip(&whole)
    {
        let pays = chunk.is_some() || fed.stored_points() + least_saving < whole.stored_points();
        if let Some(stages) = unfolded.filter(|_| !pays) {
            (staged.stages, all_pay) = (stages, false);
        }
    }
    if all_pay { fed } else { assign(&staged) }
}
