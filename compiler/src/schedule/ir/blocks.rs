//! The sweeps of an ordered segment, block by block, and what depends on what among them.

use std::ops::Range;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::distances::{ReadDistances, plane_at};
use super::handles::{Slot, SweepId};
use super::sweeps::{Block, Schedule, Sweep};
use crate::region::{AXES, Point, Region, by_axis};
use crate::verifier::{Verdict, ensure};

/// One sweep must have done a point before another does the point at some distance from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dependence {
    /// From the earlier point to the later.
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
    /// Whether it has an ordered block. Then every sweep is in one of `blocks`, and updates in place.
    pub fn is_ordered(&self) -> bool {
        !self.blocks.is_empty()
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

    fn writes(&self, sweep: SweepId, slot: Slot) -> bool {
        self.written_by(sweep).any(|written| written == slot)
    }

    /// Each load of a sweep.
    fn reads(&self, sweep: SweepId) -> impl Iterator<Item = (Slot, ReadDistances)> {
        let sweep = &self.sweeps[sweep];
        let (loads, _) = self.loads_and_stores(sweep);
        loads.into_iter().map(|(slot, offsets)| {
            let ghosts = self.ghosts_of(slot);
            let distances = ReadDistances::of(offsets, &sweep.region, &ghosts.span, &ghosts.rules);
            (slot, distances)
        })
    }

    /// How far these sweeps read, on each axis, what one of them writes. Where that is 0 their columns are independent.
    pub fn coupling(&self, sweeps: Range<usize>) -> Point {
        let ids = sweeps.map(SweepId::new);
        let written: FxHashSet<Slot> = ids.clone().flat_map(|id| self.written_by(id)).collect();
        let mut furthest = [0; AXES];
        for (slot, distances) in ids.flat_map(|id| self.reads(id)) {
            if written.contains(&slot) {
                furthest = by_axis(|axis| furthest[axis].max(distances.furthest(axis)));
            }
        }
        furthest
    }

    /// An order of a block's points that keeps to these, which are linear, gives the same bits as the written one.
    ///
    /// In `along y { u = u[y-1] + u[y+1, x+1] }` the first read takes a new value, so it must follow the write at the
    /// distance (1, 0). The second takes an old one, so the write must follow it, at the distance (1, 1).
    pub fn dependences(&self, block: &Block) -> FxHashSet<Dependence> {
        let mut writes = Vec::new();
        for writer in block.ids() {
            writes.extend(self.written_by(writer).map(|slot| (slot, writer)));
        }
        // Each read of a written slot, and whether the writer comes before the reader within a plane.
        let mut reads = FxHashSet::default();
        for reader in block.ids() {
            for (slot, distances) in self.reads(reader) {
                for &(_, writer) in writes.iter().filter(|&&(written, _)| written == slot) {
                    reads.insert((distances, writer.cmp(&reader)));
                }
            }
        }
        let mut dependences = FxHashSet::default();
        for (distances, writer_order) in reads {
            for offset in distances.corners() {
                if offset == [0; AXES] {
                    continue;
                }
                let plane = plane_at(offset, &block.axes);
                let reads_new_value = plane.then(writer_order).is_lt();
                let sign = if reads_new_value { -1 } else { 1 };
                dependences.insert(Dependence {
                    distance: offset.map(|by| sign * by),
                    is_in_plane: plane.is_eq(),
                });
            }
        }
        dependences
    }

    /// The points of a slot that a block writes before it reads them.
    pub fn overwritten(&self, block: &Block, slot: Slot) -> Region {
        let Some(writer) = block.ids().find(|&id| self.writes(id, slot)) else {
            return Region::EMPTY;
        };
        if !self.sweeps[writer].layers.is_whole() {
            return Region::EMPTY;
        }
        for reader in block.ids() {
            for (_, distances) in self.reads(reader).filter(|&(read, _)| read == slot) {
                for offset in distances.corners() {
                    let order = plane_at(offset, &block.axes).then(writer.cmp(&reader));
                    if !order.is_lt() {
                        return Region::EMPTY;
                    }
                }
            }
        }
        self.sweeps[writer].region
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
        let lattice = self.lattice_of(slot);
        // A larger grid would read its ghost cells there, and a rank has other indices of another level.
        let suits = |sweep: &Sweep| {
            let touches = || sweep.accesses.iter().any(|access| access.slot == slot);
            sweep.lattice.ratio == lattice.ratio && (sweep.lattice == lattice || !touches())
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
        for block in &self.blocks {
            for id in block.ids() {
                for (slot, distances) in self.reads(id) {
                    ensure!(
                        !(self.writes(id, slot) && distances.is_sideways(&block.axes)),
                        "{id} overwrites neighbours in {slot}"
                    );
                }
            }
        }
        Ok(())
    }
}
