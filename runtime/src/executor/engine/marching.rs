//! Carries out one worker's part of a march.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cranelift_entity::EntityRef;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{AXES, Point, Region};
use stencilc_compiler::schedule::SweepId;
use stencilc_compiler::traversal::Piece;
use stencilc_compiler::traversal::wavefront::{SlabTile, WavefrontVisitor};

use super::context::Context;
use super::orders::Orders;
use super::worker::Worker;
use crate::code::executable::Ordered;
use crate::threads::{Apart, Member};

/// # Safety
/// `ordered` is of the orders' segment, and `progress` was 0 when the round began. Only the members of this round use
/// the site's buffers, and each does this.
pub unsafe fn march<T: Real>(
    orders: &Orders,
    ordered: &Ordered,
    member: &Member,
    worker: &mut Worker,
    progress: &[Apart<AtomicU64>],
) {
    let piece = Piece::plain(SweepId::new(0), Region::EMPTY);
    let (moved, is_alone, precision) = ([0; AXES], false, PhantomData::<T>);
    let mut marching = Marching {
        orders,
        ordered,
        member,
        worker,
        progress,
        piece,
        moved,
        is_alone,
        precision,
    };
    ordered
        .march
        .visit(member.index, member.count, &mut marching);
}

/// Only `Wavefront::go` calls its methods, so each box comes in its turn, and is inside the bounds that were checked.
struct Marching<'a, T> {
    orders: &'a Orders<'a>,
    ordered: &'a Ordered,
    member: &'a Member<'a>,
    worker: &'a mut Worker,
    progress: &'a [Apart<AtomicU64>],
    piece: Piece,
    moved: Point,
    /// Another worker has panicked, so nothing has its turn any more.
    is_alone: bool,
    precision: PhantomData<T>,
}

impl<T: Real> WavefrontVisitor for Marching<'_, T> {
    fn start_column(&mut self, moved: Point) {
        self.moved = moved;
    }

    fn sweep(&mut self, sweep: SweepId, region: &Region) {
        self.piece.sweep = sweep;
        if !self.is_alone {
            // SAFETY: see the type.
            unsafe {
                self.worker.sweep::<T>(
                    &Context::new(self.orders, &self.piece).moved(self.moved),
                    region,
                )
            };
        }
    }

    fn slab_tile(&mut self, leg: usize, tile: &SlabTile) {
        let (context, Worker { slab, caller, .. }) = (
            Context::new(self.orders, &self.piece).moved(self.moved),
            &mut *self.worker,
        );
        if !self.is_alone {
            // SAFETY: see the type.
            unsafe { slab.run::<T>(&context, caller, self.ordered, leg, tile) };
        }
    }

    fn report(&mut self, progress: u64) {
        self.progress[self.member.index].0.store(progress, SeqCst);
        self.member.wake_the_others();
    }

    fn wait_for(&mut self, worker: usize, progress: u64) {
        self.is_alone = self.is_alone
            || !self
                .member
                .wait_until(|| self.progress[worker].0.load(SeqCst) >= progress);
    }

    fn barrier(&mut self) {
        self.is_alone = self.is_alone || !self.member.barrier();
    }
}
