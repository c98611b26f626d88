//! The sweeps of an ordered segment, block by block, and what depends on what among them.

use std::cmp::Ordering;
use std::ops::Range;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::handles::{Slot, SweepId};
use super::reach::{Reach, plane_at};
use super::sweeps::{Block, Schedule, Sweep};
use crate::region::{AXES, Point, Region, by_axis};
use crate::verifier::{Verdict, ensure};

/// One sweep must have done a point before another does the point at some distance from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dependence {
    pub distance: Point,
    /// Whether both are in one plane, so that the order of the sweeps is enough.
    pub is_in_plane: bool,
}

impl Block {
    pub fn ids(&self) -> impl Iterator<Item = SweepId> + use<> {
        self.sweeps.clone().map(SweepId::new)
    }
}

impl Schedule {
    /// Whether it has an `along` block. Then every sweep is in one of `blocks`, and updates in place.
    pub fn is_ordered(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// The points that a slot has.
    pub fn size_of(&self, slot: Slot) -> Point {
        self.ghosts_of(slot).size
    }

    pub fn written_by(&self, sweep: SweepId) -> impl Iterator<Item = Slot> {
        self.sweeps[sweep]
            .accesses
            .iter()
            .filter(|access| access.writes)
            .map(|access| access.slot)
    }

    pub fn hull_of(&self, sweeps: Range<usize>) -> Region {
        sweeps.fold(Region::EMPTY, |hull, sweep| {
            hull.hull(&self.sweeps[SweepId::new(sweep)].region)
        })
    }

    /// Each load of a sweep.
    fn reaches(&self, sweep: SweepId) -> impl Iterator<Item = (Slot, Reach)> {
        let sweep = &self.sweeps[sweep];
        self.loads_and_stores(sweep)
            .0
            .into_iter()
            .map(|(slot, offsets)| {
                let rules = &self.ghosts_of(slot).rules;
                (
                    slot,
                    Reach::of(offsets, &sweep.region, self.size_of(slot), rules),
                )
            })
    }

    /// How far these sweeps read, on each axis, what one of them writes. Where that is 0 their columns are independent.
    pub fn coupling(&self, sweeps: Range<usize>) -> Point {
        let ids = || sweeps.clone().map(SweepId::new);
        let written: FxHashSet<Slot> = ids().flat_map(|id| self.written_by(id)).collect();
        let reads = ids()
            .flat_map(|id| self.reaches(id))
            .filter(|(slot, _)| written.contains(slot));
        reads.fold([0; AXES], |most, (_, reach)| {
            by_axis(|axis| most[axis].max(reach.furthest(axis)))
        })
    }

    /// An order of a block's points that keeps to these, which are linear, gives the same bits as the written one.
    pub fn dependences(&self, block: &Block) -> FxHashSet<Dependence> {
        let written: Vec<_> = block
            .ids()
            .flat_map(|id| self.written_by(id).map(move |slot| (slot, id)))
            .collect();
        let mut reads = FxHashSet::default();
        for reader in block.ids() {
            for (slot, reach) in self.reaches(reader) {
                let writers = written.iter().filter(|&&(own, _)| own == slot);
                reads.extend(writers.map(|(_, writer)| (reach, writer.cmp(&reader))));
            }
        }
        let dependence = |offset: Point, writer: Ordering| {
            let plane = plane_at(offset, &block.axes);
            let distance = if plane.then(writer).is_lt() {
                offset.map(|by| -by)
            } else {
                offset
            };
            Dependence {
                distance,
                is_in_plane: plane.is_eq(),
            }
        };
        let all = reads
            .into_iter()
            .flat_map(|(reach, writer)| reach.corners().map(move |by| dependence(by, writer)));
        all.filter(|own| own.distance != [0; AXES]).collect()
    }

    /// The points of a slot that a block writes before it reads them.
    pub fn overwritten(&self, block: &Block, slot: Slot) -> Region {
        let Some(writer) = block
            .ids()
            .find(|&id| self.written_by(id).any(|own| own == slot))
        else {
            return Region::EMPTY;
        };
        let follows_the_write = |reader: SweepId| {
            let mut offsets = self
                .reaches(reader)
                .filter(|&(own, _)| own == slot)
                .flat_map(|(_, reach)| reach.corners());
            offsets.all(|offset| {
                plane_at(offset, &block.axes)
                    .then(writer.cmp(&reader))
                    .is_lt()
            })
        };
        if block.ids().all(follows_the_write) {
            self.sweeps[writer].region
        } else {
            Region::EMPTY
        }
    }

    /// Whether what a slot holds matters only within the segment.
    pub fn is_private(&self, slot: Slot) -> bool {
        let is_handed_on = self
            .renamed
            .iter()
            .any(|(next, &from)| from == slot && self.buffers[next].outlives);
        self.buffers[slot].changes && !self.buffers[slot].live && !is_handed_on
    }

    /// Whether each column of a worker may put a slot's points where its first column does.
    pub fn stays_in_place(&self, slot: Slot) -> bool {
        // A larger grid would read its ghost cells there, and a rank has other indices of another level.
        let (lattice, touches) = (self.lattice_of(slot), |own: &Sweep| {
            own.accesses.iter().any(|own| own.slot == slot)
        });
        let suits = |own: &Sweep| {
            own.lattice.ratio == lattice.ratio && (own.lattice == lattice || !touches(own))
        };
        self.is_ordered()
            && self.is_private(slot)
            && !self.ghosts_of(slot).has_images()
            && self.sweeps.values().all(suits)
    }

    /// Blocks hold every sweep once, and no sweep writes a point that it reads at another point of the same plane.
    pub(super) fn verify_blocks(&self) -> Verdict {
        let listed = self.blocks.iter().flat_map(Block::ids);
        ensure!(
            !self.is_ordered() || listed.eq(self.sweeps.keys()),
            "the blocks do not hold the sweeps in order"
        );
        for (block, id) in self
            .blocks
            .iter()
            .flat_map(|block| block.ids().map(move |id| (block, id)))
        {
            for (slot, reach) in self
                .reaches(id)
                .filter(|&(slot, _)| self.written_by(id).any(|own| own == slot))
            {
                ensure!(
                    !reach.is_sideways(&block.axes),
                    "{id} overwrites neighbours in {slot}"
                );
            }
        }
        Ok(())
    }
}
