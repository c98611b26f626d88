//! Does what the traversal asks of one worker: sweeps, slab tiles, and waits for the other workers.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cranelift_entity::EntityRef;
use stencilc_compiler::program::{DataIndex, Real};
use stencilc_compiler::region::{AXES, Point, Region};
use stencilc_compiler::schedule::SweepId;
use stencilc_compiler::traversal::Piece;
use stencilc_compiler::traversal::wavefront::{SlabTile, Wavefront, WavefrontVisitor};

use super::preload::list_preloads;
use super::slab::SlabMemory;
use crate::executor::engine::context::{Relocation, SweepContext};
use crate::executor::engine::launch::Launch;
use crate::executor::engine::worker::Worker;
use crate::threads::{CachePadded, Member};

/// # Safety
/// `wavefront` is the launch's, and `progress` was 0 when the round began. Only the members of this round use the
/// site's buffers, and each does this.
pub unsafe fn run_wavefront<T: Real>(
    launch: &Launch,
    wavefront: &Wavefront,
    data: &DataIndex,
    member: &Member,
    worker: &mut Worker,
    slab: &mut SlabMemory,
    progress: &[CachePadded<AtomicU64>],
) {
    let mut driver = WavefrontDriver {
        launch,
        wavefront,
        data,
        uniforms: Vec::new(),
        member,
        worker,
        slab,
        progress,
        piece: Piece::plain(SweepId::new(0), Region::EMPTY),
        relocation: None,
        has_given_up: false,
        precision: PhantomData::<T>,
    };
    wavefront.visit(member.index, member.count, &mut driver);
}

/// Only [`Wavefront::visit`] calls its methods, so each box comes in its turn, and is inside the bounds that were
/// checked.
struct WavefrontDriver<'a, T> {
    launch: &'a Launch<'a>,
    wavefront: &'a Wavefront,
    /// The layer that all sweeps do, if it has any axis.
    data: &'a DataIndex,
    /// Memory for those of that layer.
    uniforms: Vec<u64>,
    member: &'a Member<'a>,
    worker: &'a mut Worker,
    slab: &'a mut SlabMemory,
    /// What each worker has last reported.
    progress: &'a [CachePadded<AtomicU64>],
    /// Names the present sweep. Its places are not used, since the traversal gives each box.
    piece: Piece,
    /// Of the present column's locals. `None` in the first column of a part.
    relocation: Option<Relocation<'a>>,
    /// Another worker has panicked, so nothing has its turn any more.
    has_given_up: bool,
    precision: PhantomData<T>,
}

impl<T: Real> WavefrontVisitor for WavefrontDriver<'_, T> {
    fn start_column(&mut self, shift: Point) {
        self.relocation = (shift != [0; AXES]).then_some(Relocation {
            slots: &self.wavefront.reuses_memory,
            by: shift.map(|by| -by),
        });
    }

    fn sweep(&mut self, sweep: SweepId, region: &Region) {
        if self.has_given_up {
            return;
        }
        self.piece.sweep = sweep;
        let mut context = SweepContext::new(self.launch, &self.piece, self.relocation.as_ref());
        if *self.data != DataIndex::NONE {
            context = context.in_layer::<T>(self.data, &mut self.uniforms);
        }
        // SAFETY: the traversal says that it is this box's turn.
        unsafe { self.worker.sweep::<T>(&context, region) };
    }

    fn slab_tile(&mut self, nest: usize, tile: &SlabTile, next: Option<&SlabTile>) {
        if self.has_given_up {
            return;
        }
        let mut context = SweepContext::new(self.launch, &self.piece, self.relocation.as_ref());
        if *self.data != DataIndex::NONE {
            context = context.in_layer::<T>(self.data, &mut self.uniforms);
        }
        let caller = &mut self.worker.caller;
        if let Some(slab) = &self.wavefront.slabs[nest]
            && slab.plan.preload
        {
            caller.preload(|list| list_preloads::<T>(&context, slab, tile, next, list));
        }
        let slab = &mut *self.slab;
        // SAFETY: the traversal says that it is this tile's turn.
        unsafe { slab.run::<T>(&context, caller, self.wavefront, nest, tile) };
    }

    fn report(&mut self, progress: u64) {
        self.progress[self.member.index].0.store(progress, SeqCst);
        self.member.wake_the_others();
    }

    fn wait_for(&mut self, worker: usize, progress: u64) {
        if !self.has_given_up {
            let counter = &self.progress[worker].0;
            self.has_given_up = !self.member.wait_until(|| counter.load(SeqCst) >= progress);
        }
    }

    fn barrier(&mut self) {
        if !self.has_given_up {
            self.has_given_up = !self.member.barrier();
        }
    }
}
