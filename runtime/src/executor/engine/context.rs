//! One sweep of one pass, as a worker sees it.

use cranelift_entity::EntityRef;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{AXES, Point, Region};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::traversal::Piece;

use super::orders::Orders;
use crate::storage::ghosts::GhostCells;
use crate::storage::{Buffer, BufferId, Layer};

pub struct Context<'a> {
    pub orders: &'a Orders<'a>,
    pub piece: &'a Piece,
    moved: Point,
    buffers: &'a [Option<BufferId>],
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(orders: &'a Orders, piece: &'a Piece) -> Context<'a> {
        let buffers =
            &orders.rows.buffers[piece.pass as usize * orders.planned.schedule.buffers.len()..];
        Context {
            orders,
            piece,
            moved: [0; AXES],
            buffers,
        }
    }

    /// For a column of a march that lies so far from the one whose place its private slots take.
    #[inline]
    pub fn moved(self, moved: Point) -> Context<'a> {
        Context { moved, ..self }
    }

    #[inline]
    fn buffer(&self, slot: Slot) -> &Buffer {
        &self.orders.site.storage.buffers
            [self.buffers[slot.index()].expect("a slot that a sweep touches is used")]
    }

    #[inline]
    pub fn layer<T: Real>(&self, slot: Slot, point: usize) -> Layer<T> {
        let (buffer, pass) = (self.buffer(slot), self.piece.pass as usize);
        let mut layer = buffer.in_pass(
            buffer.layer(self.piece.wraps, self.orders.block.step(pass), point),
            pass,
        );
        if self.moved != [0; AXES]
            && self
                .orders
                .loaded
                .ordered
                .as_ref()
                .is_some_and(|own| own.moves[slot])
        {
            layer.origin = layer.at(self.moved.map(|by| -by));
        }
        layer
    }

    pub fn uniforms(&self) -> &'a [u64] {
        let count = self.orders.planned.schedule.uniforms.result_count();
        &self.orders.rows.uniforms[self.piece.pass as usize * count..][..count]
    }

    /// Added to a point of the piece, gives its index in the slot.
    #[inline]
    pub fn shift(&self, slot: Slot) -> Point {
        self.buffer(slot).layout.shift(self.piece.wraps)
    }

    #[inline]
    pub fn ghosts(&self, slot: Slot) -> &'a GhostCells {
        &self.orders.site.executable.ghosts[self.orders.planned.schedule.buffers[slot].ghosts]
    }

    /// # Safety
    /// The caller has just written `region` of the slot.
    #[inline]
    pub unsafe fn push_ghosts<T: Real>(&self, slot: Slot, region: &Region) {
        let ghosts = self.ghosts(slot);
        if ghosts.has_images() {
            // SAFETY: who may write a point may write its images.
            unsafe {
                ghosts.push(
                    self.buffer(slot).whole_layer::<T>(0, 0),
                    region,
                    self.shift(slot),
                )
            };
        }
    }
}
