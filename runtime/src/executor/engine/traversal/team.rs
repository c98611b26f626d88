//! The workers of a simulation, and the one place that chooses their driver.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use stencilc_compiler::program::Real;
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::Traversal;
use stencilc_compiler::traversal::time_tiled::TimeTiling;
use stencilc_compiler::traversal::wavefront::Wavefront;

use super::time_tiled::{Balance, TileMemory, run_phases};
use super::wavefront::{SlabMemory, run_wavefront};
use crate::error::Error;
use crate::executor::engine::launch::Launch;
use crate::executor::engine::worker::Worker;
use crate::executor::halos::Exchange;
use crate::executor::site::Site;
use crate::threads::{CachePadded, ThreadPool};

/// As many workers as the busiest segment has work for.
pub struct Team {
    /// Only its own thread locks each during a round, so no lock is ever contended.
    memories: Vec<Mutex<ThreadMemory>>,
    /// How far each worker is in the pipelines of a wavefront traversal.
    progress: Vec<CachePadded<AtomicU64>>,
    balance: Balance,
    /// Room for the time of each worker in a time block.
    seconds: Vec<f64>,
}

/// Aligned, so that two threads never share a cache line.
#[repr(align(128))]
struct ThreadMemory {
    worker: Worker,
    tiles: TileMemory,
    slab: SlabMemory,
}

fn locked(memory: &Mutex<ThreadMemory>) -> MutexGuard<'_, ThreadMemory> {
    memory.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Team {
    pub fn new(site: &Site) -> Result<Team, Error> {
        let mut memories = Vec::new();
        let mut progress = Vec::new();
        for _ in 0..site.compiled().workers() {
            memories.push(Mutex::new(ThreadMemory {
                slab: SlabMemory::new(&site.executable)?,
                worker: Worker::new(&site.executable, site.guard)?,
                tiles: TileMemory::default(),
            }));
            progress.push(CachePadded::default());
        }
        Ok(Team {
            memories,
            progress,
            balance: Balance::new(site),
            seconds: Vec::new(),
        })
    }

    fn memory(&self, worker: usize) -> MutexGuard<'_, ThreadMemory> {
        locked(&self.memories[worker])
    }

    /// Runs a time block, with its halo exchange if ranks share the grid.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub unsafe fn run<T: Real>(
        &mut self,
        launch: &Launch,
        exchange: Option<&mut Exchange>,
        thread_pool: &mut ThreadPool,
    ) {
        // SAFETY: the caller's promise, and it is the launch's own traversal.
        unsafe {
            match &launch.loaded.traversal {
                Traversal::TimeTiled(tiling) => {
                    self.run_time_tiled::<T>(launch, tiling, exchange, thread_pool)
                }
                Traversal::Direct(_) => unreachable!("a direct segment needs no team"),
                Traversal::Wavefront(wavefront) => {
                    self.run_wavefront::<T>(launch, wavefront, exchange, thread_pool)
                }
            }
        }
    }

    /// The first trapezoids run while the halos are on their way.
    ///
    /// # Safety
    /// As for [`Team::run`], and `even` is the launch's tiling.
    unsafe fn run_time_tiled<T: Real>(
        &mut self,
        launch: &Launch,
        even: &TimeTiling,
        exchange: Option<&mut Exchange>,
        thread_pool: &mut ThreadPool,
    ) {
        let (tiling, is_timed) = self.balance.tiling(launch, even);
        let memories = &self.memories[..];
        let mut round = |phases: Range<usize>| {
            if phases.is_empty() {
                return;
            }
            // The job holds what it needs by value: see `Launch`.
            let copy = *launch;
            thread_pool.run(launch.plan.workers, &move |member| {
                let launch = &copy;
                launch.tables.fetch();
                let ThreadMemory { worker, tiles, .. } = &mut *locked(&memories[member.index]);
                // SAFETY: the caller's promise, and the rounds below take the phases in order.
                unsafe {
                    run_phases::<T>(
                        launch,
                        tiling,
                        phases.clone(),
                        is_timed,
                        member,
                        worker,
                        tiles,
                    )
                };
            });
        };
        let mut done = 0;
        if let Some(exchange) = exchange {
            done = tiling.before_halos;
            // SAFETY: the early phases touch no halo, and the workers wait while halos are packed and unpacked.
            unsafe { exchange.run(launch.site, launch.tables.buffers, &mut || round(0..done)) };
        }
        round(done..tiling.phases.len());
        if is_timed {
            self.seconds.clear();
            for memory in memories {
                let busy = std::mem::take(&mut locked(memory).tiles.busy);
                self.seconds.push(busy.as_secs_f64());
            }
            self.balance.note(launch, &self.seconds);
        }
    }

    /// Nothing runs before the halos have come.
    ///
    /// # Safety
    /// As for [`Team::run`], and `wavefront` is the launch's.
    unsafe fn run_wavefront<T: Real>(
        &self,
        launch: &Launch,
        wavefront: &Wavefront,
        exchange: Option<&mut Exchange>,
        thread_pool: &mut ThreadPool,
    ) {
        if let Some(exchange) = exchange {
            // SAFETY: the caller's promise, and the workers have not started.
            unsafe { exchange.run(launch.site, launch.tables.buffers, &mut || ()) };
        }
        let progress = &self.progress[..launch.plan.workers];
        // A slab holds one layer, so layers go one by one if they can. Otherwise each sweep does all its own.
        let layers = launch.schedule.independent_layers().unwrap_or_default();
        for data in layers.data_indices() {
            for counter in progress {
                counter.0.store(0, Relaxed);
            }
            thread_pool.run(launch.plan.workers, &|member| {
                let ThreadMemory { worker, slab, .. } = &mut *self.memory(member.index);
                // SAFETY: the caller's promise. The halos have come, the counters are 0, and each member does this.
                unsafe {
                    run_wavefront::<T>(launch, wavefront, &data, member, worker, slab, progress)
                };
            });
        }
    }

    /// Takes what the first `workers` have reduced into `totals`.
    pub fn merge_totals(&mut self, workers: usize, totals: &mut [Total]) {
        if totals.is_empty() {
            return;
        }
        for memory in &mut self.memories[..workers] {
            let memory = memory.get_mut().unwrap_or_else(PoisonError::into_inner);
            let parts = &mut memory.worker.totals;
            for (total, part) in totals.iter_mut().zip(parts.drain(..)) {
                total.merge(&part);
            }
        }
    }
}
