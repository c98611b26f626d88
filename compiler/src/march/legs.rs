//! Sorts the blocks of a segment by how they are run.

use std::ops::Range;

use cranelift_entity::EntityRef;

use super::slant::Slant;
use crate::program::{Direction, Offset};
use crate::region::{AXES, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Block, Schedule, SweepId};

/// The blocks of one solve share a slab only while it can hold whole rows.
const MAX_SHARED_ROW: i64 = 8192;

/// One block that runs on the fields themselves, or some that run in one slab.
#[derive(Clone, Debug)]
pub struct Leg {
    pub blocks: Range<usize>,
    pub sweeps: Range<usize>,
    /// Of its sweeps.
    pub hull: Region,
    /// See [`Schedule::coupling`].
    pub coupling: Point,
    /// How far it reads anything, on each axis.
    pub reach: Point,
    /// Those of its first block's axes on which the order matters.
    pub axes: Vec<Direction>,
    /// `Some` if it runs in a slab.
    pub slant: Option<Slant>,
    /// Otherwise, whether one call of its kernel may take all the planes of its last axis.
    pub takes_planes_at_once: bool,
}

pub fn legs(schedule: &Schedule) -> Vec<Leg> {
    let leg = |blocks: Range<usize>, slant| {
        let Block { axes, sweeps } = &schedule.blocks[blocks.start];
        let sweeps = sweeps.start..schedule.blocks[blocks.end - 1].sweeps.end;
        let (hull, coupling) = (
            schedule.hull_of(sweeps.clone()),
            schedule.coupling(sweeps.clone()),
        );
        let axes: Vec<_> = axes
            .iter()
            .copied()
            .filter(|own| coupling[own.axis] > 0)
            .collect();
        let takes_planes_at_once = sweeps.len() == 1
            && fits_a_kernel(schedule, SweepId::new(sweeps.start), &axes, coupling);
        let loads = sweeps.clone().flat_map(|id| {
            schedule
                .loads_and_stores(&schedule.sweeps[SweepId::new(id)])
                .0
        });
        let reach = loads.fold([0; AXES], |most, (_, offsets)| {
            by_axis(|axis| {
                if let Offset::By(by) = offsets.0[axis] {
                    most[axis].max(by.abs().into())
                } else {
                    most[axis]
                }
            })
        });
        Leg {
            blocks,
            sweeps,
            hull,
            coupling,
            reach,
            axes,
            slant,
            takes_planes_at_once,
        }
    };
    let (mut legs, coupling) = (
        Vec::<Leg>::new(),
        schedule.coupling(0..schedule.sweeps.len()),
    );
    for (index, block) in schedule.blocks.iter().enumerate() {
        let slant = Slant::of(schedule, block, coupling);
        let joined = legs
            .last()
            .filter(|last| last.slant.is_some() && slant.is_some())
            .map(|last| leg(last.blocks.start..index + 1, last.slant));
        match joined.filter(|joined| {
            joined.has_rows_apart() && Slant::suits(schedule, joined.sweeps.clone())
        }) {
            Some(joined) => *legs.last_mut().expect("there is a leg to join") = joined,
            None => legs.push(leg(index..index + 1, slant)),
        }
    }
    legs
}

/// A kernel goes through z and then y, and writes no ghost cells.
fn fits_a_kernel(schedule: &Schedule, sweep: SweepId, axes: &[Direction], coupling: Point) -> bool {
    let has_images = |slot| schedule.ghosts[schedule.buffers[slot].ghosts].has_images();
    let is_its_order = match axes.last().map(|last| last.axis) {
        Some(Y) => coupling[Z] == 0 || axes.iter().any(|own| own.axis == Z),
        last => last == Some(Z),
    };
    is_its_order && !schedule.written_by(sweep).any(has_images)
}

impl Leg {
    /// Whether its kernels in a slab compute whole vectors, and keep the lanes that are not theirs. A load waits long
    /// for a masked store, and the slanted ends of a band would take a call for each step.
    pub fn is_guarded(&self) -> bool {
        self.slant
            .is_some_and(|slant| self.coupling[slant.lanes.axis] > 0)
    }

    /// Whether no value passes between rows, and a slab can hold them whole.
    pub fn has_rows_apart(&self) -> bool {
        self.coupling[..X.index()] == [0, 0] && self.hull.extent()[X] <= MAX_SHARED_ROW
    }
}
