//! One sweep of one pass, as a worker sees it.

use cranelift_entity::{EntityRef, PrimaryMap};
use stencilc_compiler::program::{DataIndex, Real};
use stencilc_compiler::region::{Point, Region};
use stencilc_compiler::schedule::{Slot, Sweep};
use stencilc_compiler::traversal::Piece;

use super::launch::Launch;
use crate::storage::element::Element;
use crate::storage::ghosts::GhostCells;
use crate::storage::{Buffer, BufferId, HOME, Layer, LayerIndex, UntypedLayer};

/// Finds the memory of each slot for one piece.
pub struct SweepContext<'a> {
    pub launch: &'a Launch<'a>,
    pub piece: &'a Piece,
    /// The buffer of each slot in the piece's pass.
    buffers: &'a [Option<BufferId>],
    /// `None` if every point is at its own address.
    relocation: Option<&'a Relocation<'a>>,
    /// The present layer, on the sweep's data axes. It has none until [`SweepContext::in_layer`] gives it some.
    pub data: &'a DataIndex,
    /// Those of the pass, and then the present layer's coordinates.
    uniforms: &'a [u64],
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
            data: &DataIndex::NONE,
            uniforms: launch.uniforms(piece.pass as usize),
        }
    }

    /// The same in one layer. `uniforms` is memory for those of its kernels.
    #[inline]
    pub fn in_layer<'l, T: Real>(
        &self,
        data: &'l DataIndex,
        uniforms: &'l mut Vec<u64>,
    ) -> SweepContext<'l>
    where
        'a: 'l,
    {
        uniforms.clear();
        uniforms.extend_from_slice(self.launch.uniforms(self.pass()));
        uniforms.extend(
            data.entries()
                .map(|(_, index)| T::round_from(index.into()).bits()),
        );
        if let Some(point) = data.point {
            uniforms.extend(
                [point.index, point.count].map(|number| T::round_from(number as f64).bits()),
            );
        }
        SweepContext {
            data,
            uniforms,
            ..*self
        }
    }

    /// The number of the present layer among the sweep's.
    #[inline]
    pub fn layer_number(&self) -> usize {
        self.sweep().layers.number_with_point(self.data)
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
    pub fn buffer(&self, slot: Slot) -> &'a Buffer {
        let id = self.buffers[slot.index()].expect("a slot that a sweep touches is used");
        &self.launch.site.storage.buffers[id]
    }

    /// A slot's values in this pass and layer, addressed by the points of the piece.
    #[inline]
    pub fn untyped_layer(&self, slot: Slot) -> UntypedLayer {
        let number = self.buffer(slot).layout.layers.number_with_point(self.data);
        self.numbered_layer(slot, number)
    }

    /// The same with its type.
    #[inline]
    pub fn layer<T: Element>(&self, slot: Slot) -> Layer<T> {
        self.untyped_layer(slot).typed()
    }

    /// The address that its point (0, 0, 0) has or would have.
    #[inline]
    pub fn origin(&self, slot: Slot) -> *mut u8 {
        self.untyped_layer(slot).at(HOME)
    }

    /// Any layer of a slot in this pass. See [`Buffer::layer_number`].
    #[inline]
    pub fn numbered_layer(&self, slot: Slot, number: usize) -> UntypedLayer {
        let step = self.launch.block.step(self.pass());
        let index = LayerIndex { step, number };
        let layer = self
            .buffer(slot)
            .untyped_layer_in_pass(self.piece.wraps, index, self.pass());
        match self.relocation {
            Some(relocation) if relocation.slots[slot] => layer.moved(relocation.by),
            _ => layer,
        }
    }

    #[inline]
    pub fn uniforms(&self) -> &'a [u64] {
        self.uniforms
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
    pub unsafe fn push_ghosts(&self, slot: Slot, region: &Region) {
        let ghosts = self.ghosts(slot);
        if ghosts.has_images() {
            let buffer = self.buffer(slot);
            let index = LayerIndex {
                step: 0,
                number: buffer.layout.layers.number_with_point(self.data),
            };
            // SAFETY: who may write a point may write its images.
            unsafe { ghosts.push_layer(buffer, index, region, self.piece.wraps) };
        }
    }
}
