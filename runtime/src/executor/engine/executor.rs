//! The engine as an executor. It computes in the site's buffers, among which the fields move.

use cranelift_entity::EntityRef;
use stencilc_compiler::Compiled;
use stencilc_compiler::plan::ranks::owned_by;
use stencilc_compiler::program::{FieldId, Precision};
use stencilc_compiler::region::{Region, X};

use super::lending::move_home;
use super::time_block::Engine;
use crate::error::Error;
use crate::executor::driver::{Driver, SegmentRunner, TimeBlock};
use crate::executor::halos::Exchange;
use crate::executor::interface::{Executor, Home, MemoryNeeds, Stepper};
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::storage::buffer_pool::{BufferPool, buffer_classes};
use crate::storage::memory::PAGE_BYTES;
use crate::storage::{Buffer, BufferId, HOME};
use crate::threads::ThreadPool;

pub struct EngineExecutor {
    engine: Engine,
    buffer_pool: BufferPool,
}

impl Executor for EngineExecutor {
    fn memory_needs(compiled: &Compiled) -> MemoryNeeds {
        MemoryNeeds {
            buffer_classes: buffer_classes(compiled),
            other_bytes: 0.0,
        }
    }

    unsafe fn new(site: &Site, thread_pool: &mut ThreadPool) -> Result<Self, Error> {
        let engine = Engine::new(site)?;
        // Guarded buffers are full of NaN, which must stay.
        if site.guard.is_none() {
            // SAFETY: the caller's promise. New buffers without a guard are zero.
            unsafe { touch_pages(site, thread_pool) };
        }
        for buffer in site.storage.buffers.values() {
            if !buffer.is_turned() {
                // SAFETY: these are the ghost cells of the buffer's class, and the caller keeps other threads away.
                unsafe { site.ghosts_of(buffer).fill_constants(buffer) };
            }
        }
        let classes = buffer_classes(site.compiled());
        Ok(EngineExecutor {
            engine,
            buffer_pool: BufferPool::new(classes, site.program().fields.len()),
        })
    }

    fn replan(&mut self, site: &Site) -> Result<(), Error> {
        self.engine = Engine::new(site)?;
        Ok(())
    }

    fn bring_back(&self, _: &Site, field: FieldId) -> BufferId {
        self.buffer_pool.holder(field)
    }

    unsafe fn refresh(&mut self, site: &Site, field: FieldId) {
        let holder = self.buffer_pool.holder(field);
        let buffer = &site.storage.buffers[holder];
        let ghosts = site.ghosts_of(buffer);
        // SAFETY: the rank's part is in the home patch, and the caller keeps other threads away.
        unsafe { ghosts.push_layers(buffer, &buffer.layout.owned, HOME) };
        self.buffer_pool.edges.forget(holder.index());
    }

    unsafe fn begin_run<'a>(
        &'a mut self,
        site: &'a Site,
        thread_pool: &'a mut ThreadPool,
    ) -> Result<Box<dyn Stepper + 'a>, Error> {
        if site.sharers().is_some() {
            let fields = site.program().field_ids();
            let holders: Vec<_> = fields
                .map(|field| Some(self.buffer_pool.holder(field)))
                .collect();
            // SAFETY: the caller keeps other threads from the buffers.
            unsafe { Exchange::of_constants(site).run(site, &holders, &mut || ()) };
        }
        let runner = EngineRunner {
            site,
            engine: &mut self.engine,
            buffer_pool: &mut self.buffer_pool,
            thread_pool,
        };
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { Driver::new(site, runner) }))
    }
}

/// The engine in the course of one run. Only `begin_run` makes one, which is promised the buffers for all its calls.
struct EngineRunner<'a> {
    site: &'a Site,
    engine: &'a mut Engine,
    buffer_pool: &'a mut BufferPool,
    thread_pool: &'a mut ThreadPool,
}

impl SegmentRunner for EngineRunner<'_> {
    fn most_passes(&self, segment: usize) -> u64 {
        self.engine.most_passes(segment)
    }

    fn uniforms(&mut self) -> &mut Vec<u64> {
        &mut self.engine.tables.uniforms
    }

    fn run(&mut self, block: TimeBlock) -> Result<(), Error> {
        let EngineRunner {
            site,
            engine,
            buffer_pool,
            thread_pool,
        } = self;
        // SAFETY: `begin_run` was promised the buffers.
        unsafe {
            match site.compiled().segments[block.segment].schedule.precision {
                Precision::F32 => engine.run::<f32>(site, buffer_pool, thread_pool, block),
                Precision::F64 => engine.run::<f64>(site, buffer_pool, thread_pool, block),
            }
        }
        Ok(())
    }

    fn run_direct(&mut self, block: TimeBlock, numbers: &mut Numbers) -> Result<(), Error> {
        // SAFETY: `begin_run` was promised the buffers.
        unsafe {
            self.engine.run_direct(
                self.site,
                self.buffer_pool,
                self.thread_pool,
                block,
                numbers,
            )
        }
    }

    fn deliver(
        &mut self,
        block: TimeBlock,
        pass: usize,
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        self.engine.deliver(self.site, block, pass, numbers)
    }

    fn buffer_pool(&mut self) -> Option<&mut BufferPool> {
        Some(self.buffer_pool)
    }

    fn refresh_table(&mut self, table: FieldId) {
        let buffer = self.site.first_buffer(table);
        let ghosts = self.site.ghosts_of(buffer);
        for patch in buffer.layout.patches() {
            // SAFETY: a patch lies in its copy of the grid, and `begin_run` was promised the buffers.
            unsafe { ghosts.push_layers(buffer, &patch.region, patch.wraps) };
        }
    }

    fn finish(self, homes: &[Home]) {
        self.buffer_pool.end_run(self.site.program().fields.len());
        // SAFETY: `begin_run` was promised the buffers.
        unsafe { move_home(self.site, self.buffer_pool, self.thread_pool, homes) };
    }
}

/// Faults in the buffers that are over the whole grid. A page is put near the CPU that touches it first, so each
/// worker touches the boxes that will be its tasks.
///
/// # Safety
/// The buffers are zero, and nothing else uses them meanwhile.
unsafe fn touch_pages(site: &Site, thread_pool: &mut ThreadPool) {
    let plan = &site.compiled().main().plan;
    let tasks = plan.tasks();
    let is_over_the_grid = |buffer: &&Buffer| {
        let spec = &buffer.spec;
        spec.axes == buffer.layout.axes && spec.steps.is_none() && spec.points.is_none()
    };
    thread_pool.run(plan.workers, &|member| {
        for task in (member.index..tasks).step_by(member.count) {
            for buffer in site.storage.buffers.values().filter(is_over_the_grid) {
                if buffer.is_turned() {
                    continue;
                }
                let owned = buffer.layout.owned;
                let part = owned_by(task, plan.split, &Region::of_size(owned.extent()));
                // SAFETY: the part is in the home patch and in this worker's task alone.
                unsafe { touch(buffer, part.shifted(owned.lo)) };
            }
        }
    });
}

/// # Safety
/// The part is in the home patch and is zero, and no other thread uses it.
unsafe fn touch(buffer: &Buffer, part: Region) {
    let points_per_page = PAGE_BYTES / buffer.layout.element.bytes();
    for index in buffer.layers() {
        let layer = buffer.untyped_layer(HOME, index);
        for [z, y, first] in part.rows() {
            for x in (first..part.hi[X]).step_by(points_per_page) {
                // SAFETY: the caller's promise.
                unsafe { layer.at([z, y, x]).write_volatile(0) };
            }
        }
    }
}
