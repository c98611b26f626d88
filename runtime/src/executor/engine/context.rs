//! One sweep of one pass, as a worker sees it.

use cranelift_entity::{EntityRef, PrimaryMap};
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{Point, Region};
use stencilc_compiler::schedule::{Slot, Sweep};
use stencilc_compiler::traversal::Piece;

use super::launch::Launch;
use crate::storage::ghosts::GhostCells;
use crate::storage::{Buffer, BufferId, Layer};

/// Finds the memory of each slot for one piece.
pub struct SweepContext<'a> {
    pub launch: &'a Launch<'a>,
    pub piece: &'a Piece,
    /// The buffer of each slot in the piece's pass.
    buffers: &'a [Option<BufferId>],
    /// `None` if every point is at its own address.
    relocation: Option<&'a Relocation<'a>>,
}

/// Puts the points of some slots where others would be, which are still in the worker's caches.
pub struct Relocation<'a> {
    /// Whether each slot is one of them.
    pub slots: &'a PrimaryMap<Slot, bool>,
    /// From a point to the one whose address it takes.
    pub by: Point,
}

impl<'a> SweepContext<'a> {
    #[inline]
    pub fn new(
        launch: &'a Launch,
        piece: &'a Piece,
        relocation: Option<&'a Relocation>,
    ) -> SweepContext<'a> {
        SweepContext {
            launch,
            piece,
            buffers: launch.buffers(piece.pass as usize),
            relocation,
        }
    }

    #[inline]
    pub fn pass(&self) -> usize {
        self.piece.pass as usize
    }

    #[inline]
    pub fn sweep(&self) -> &'a Sweep {
        &self.launch.schedule.sweeps[self.piece.sweep]
    }

    #[inline]
    fn buffer(&self, slot: Slot) -> &Buffer {
        let id = self.buffers[slot.index()].expect("a slot that a sweep touches is used");
        &self.launch.site.storage.buffers[id]
    }

    /// A slot's values in this pass, addressed by the points of the piece.
    #[inline]
    pub fn layer<T: Real>(&self, slot: Slot) -> Layer<T> {
        self.layer_of_position(slot, 0)
    }

    /// The same for a field that has a layer for each position of a point set.
    #[inline]
    pub fn layer_of_position<T: Real>(&self, slot: Slot, position: usize) -> Layer<T> {
        let buffer = self.buffer(slot);
        let step = self.launch.block.step(self.pass());
        let mut layer = buffer.in_pass(buffer.layer(self.piece.wraps, step, position), self.pass());
        if let Some(relocation) = self.relocation
            && relocation.slots[slot]
        {
            layer.origin = layer.at(relocation.by);
        }
        layer
    }

    #[inline]
    pub fn uniforms(&self) -> &'a [u64] {
        self.launch.uniforms(self.pass())
    }

    /// Added to a point of the piece, gives its index in the slot.
    #[inline]
    pub fn shift(&self, slot: Slot) -> Point {
        self.buffer(slot).layout.shift(self.piece.wraps)
    }

    #[inline]
    pub fn ghosts(&self, slot: Slot) -> &'a GhostCells {
        let class = self.launch.schedule.buffers[slot].ghosts;
        &self.launch.site.executable.ghosts[class]
    }

    /// Writes the ghost cells that mirror `region` of a slot.
    ///
    /// # Safety
    /// The caller has just written that region.
    #[inline]
    pub unsafe fn push_ghosts<T: Real>(&self, slot: Slot, region: &Region) {
        let ghosts = self.ghosts(slot);
        if ghosts.has_images() {
            let layer = self.buffer(slot).whole_layer::<T>(0, 0);
            // SAFETY: who may write a point may write its images.
            unsafe { ghosts.push(layer, region, self.shift(slot)) };
        }
    }
}
