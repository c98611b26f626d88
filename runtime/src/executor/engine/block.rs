//! Runs one time block of one segment, and collects its reductions and samples.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cranelift_entity::EntityRef;
use stencilc_compiler::Planned;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::Region;
use stencilc_compiler::total::Total;

use super::marching::march;
use super::orders::{Orders, Rows, Samples};
use super::worker::Worker;
use crate::cluster::merge_totals;
use crate::error::Error;
use crate::executor::driver::TimeBlock;
use crate::executor::halos::Exchange;
use crate::executor::numbers::{Numbers, is_due};
use crate::executor::site::Site;
use crate::storage::buffer_pool::BufferPool;
use crate::storage::memory::reserved;
use crate::threads::{Apart, Member, ThreadPool};

/// A time block is cut short rather than hold more sampled corners than this, or than a part of the grid's points.
const SAMPLED_CORNERS: f64 = (1 << 20) as f64;
const SAMPLED_SHARE_OF_GRID: f64 = 0.25;
/// The corners that the ranks merge at once.
const MERGED_CORNERS: usize = 1 << 16;

/// What lasts from one time block to the next, so that none allocates.
pub struct Engine {
    segments: Vec<Prepared>,
    /// Of each point set's corners.
    hulls: Vec<Region>,
    pub(super) rows: Rows,
    /// Each reduction of each pass of the last block.
    totals: Vec<Total>,
    workers: Vec<Mutex<Worker>>,
    /// How far each worker is in the wavefronts of a march.
    progress: Vec<Apart<AtomicU64>>,
}

struct Prepared {
    samples: Samples,
    /// The most passes of a time block.
    longest: u64,
    exchange: Option<Exchange>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    pub fn new(site: &Site) -> Result<Engine, Error> {
        let prepare = |planned @ Planned { schedule, plan, .. }: &Planned| {
            let samples = Samples::of(schedule, &site.points);
            let room = SAMPLED_CORNERS
                .max(SAMPLED_SHARE_OF_GRID * schedule.grid.volume() / plan.ranks() as f64);
            let longest = ((room / samples.row_length as f64) as u64).clamp(1, plan.time_block);
            Prepared {
                samples,
                longest,
                exchange: site.sharers().map(|_| Exchange::of_block(site, planned)),
            }
        };
        let segments: Vec<_> = site.compiled().segments.iter().map(prepare).collect();
        let most = segments
            .iter()
            .map(|own| own.samples.row_length * own.longest as usize)
            .max()
            .unwrap_or(0);
        let mut corners = reserved(most, "the receivers")?;
        corners.resize_with(most, AtomicU64::default);
        Ok(Engine {
            segments,
            hulls: site.points.iter().map(|set| set.hull).collect(),
            rows: Rows {
                corners,
                ..Rows::default()
            },
            totals: Vec::new(),
            workers: (0..site.compiled().workers())
                .map(|_| Worker::new(&site.executable, site.guard).map(Mutex::new))
                .collect::<Result<_, _>>()?,
            progress: (0..site.compiled().workers())
                .map(|_| Apart::default())
                .collect(),
        })
    }

    /// The most passes of a segment's time block.
    pub fn longest(&self, segment: usize) -> u64 {
        self.segments[segment].longest
    }

    /// `self.rows` has the block's uniforms.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub(super) unsafe fn run<T: Real>(
        &mut self,
        site: &Site,
        buffer_pool: &mut BufferPool,
        thread_pool: &mut ThreadPool,
        block: TimeBlock,
    ) {
        let (planned, loaded) = (
            &site.compiled().segments[block.segment],
            &site.executable.segments[block.segment],
        );
        self.bind(planned, buffer_pool, block.passes);
        let Prepared {
            samples, exchange, ..
        } = &mut self.segments[block.segment];
        let orders = Orders {
            site,
            planned,
            loaded,
            block,
            rows: &self.rows,
            samples,
        };
        let workers = &self.workers[..planned.plan.workers];
        let mut run_phases = |phases: std::ops::Range<usize>| {
            if !phases.is_empty() {
                // SAFETY: the caller's promise, and the phases before these are done.
                thread_pool.run(workers.len(), &|member| unsafe {
                    work::<T>(&orders, phases.clone(), member, workers)
                });
            }
        };
        let mut first_phase = 0;
        if let Some(exchange) = exchange {
            first_phase = loaded.walk.before_halos;
            // SAFETY: the early phases touch no halo, and the workers wait while halos are packed and unpacked.
            unsafe { exchange.run(site, &self.rows.buffers, &mut || run_phases(0..first_phase)) };
        }
        run_phases(first_phase..loaded.walk.phases.len());
        if let Some(ordered) = &loaded.ordered {
            let progress = &self.progress[..workers.len()];
            progress.iter().for_each(|own| own.0.store(0, Relaxed));
            // SAFETY: the caller's promise, and the halos have come.
            thread_pool.run(workers.len(), &|member| unsafe {
                march::<T>(
                    &orders,
                    ordered,
                    member,
                    &mut lock(&workers[member.index]),
                    progress,
                )
            });
        }
        self.collect(site, block);
    }

    /// Finds the buffer of each slot in each pass, and the sweeps that the pass needs.
    fn bind(
        &mut self,
        Planned { schedule, .. }: &Planned,
        buffer_pool: &mut BufferPool,
        passes: usize,
    ) {
        let (
            Rows {
                buffers, needed, ..
            },
            slots,
        ) = (&mut self.rows, schedule.buffers.len());
        buffers.clear();
        needed.clear();
        buffer_pool.lend(schedule, buffers);
        for row in (0..passes).map(|pass| pass * slots) {
            let buffer_of = |slot: stencilc_compiler::schedule::Slot| {
                buffers[row + slot.index()]
                    .expect("a slot that a sweep touches is used")
                    .index()
            };
            buffer_pool
                .edges
                .play(schedule, buffer_of, &self.hulls, |is_needed| {
                    needed.push(is_needed)
                });
            schedule
                .renamed
                .values()
                .for_each(|slot| buffers.push(buffers[row + slot.index()]));
        }
        buffer_pool.take_back(schedule, &buffers[passes * slots..]);
    }

    /// Joins what the workers and the ranks have reduced and sampled.
    fn collect(&mut self, site: &Site, block: TimeBlock) {
        let reductions = &site.executable.segments[block.segment].reductions;
        self.totals.clear();
        (0..block.passes).for_each(|_| {
            self.totals
                .extend(reductions.iter().map(|&(own, _)| Total::new(own)))
        });
        if !reductions.is_empty() {
            for worker in &self.workers[..site.compiled().segments[block.segment].plan.workers] {
                self.totals
                    .iter_mut()
                    .zip(lock(worker).totals.drain(..))
                    .for_each(|(total, part)| total.merge(&part));
            }
        }
        if let Some(cluster) = site.cluster.as_deref() {
            merge_totals(cluster, &mut self.totals);
            let sampled = self.segments[block.segment].samples.row_length * block.passes;
            for corners in self.rows.corners[..sampled].chunks_mut(MERGED_CORNERS) {
                let mut words: Vec<_> = corners.iter().map(|corner| corner.load(Relaxed)).collect();
                cluster.merge_bits(&mut words);
                corners
                    .iter_mut()
                    .zip(words)
                    .for_each(|(corner, word)| *corner.get_mut() = word);
            }
        }
    }

    /// Hands over the results of one pass of the last block.
    pub(super) fn deliver(
        &mut self,
        site: &Site,
        block: TimeBlock,
        pass: usize,
        numbers: &mut Numbers,
    ) {
        let reductions = &site.executable.segments[block.segment].reductions;
        for (&(_, statement), total) in reductions
            .iter()
            .zip(&self.totals[pass * reductions.len()..])
        {
            numbers.results[statement] = total.value();
        }
        let Samples { all, row_length } = &self.segments[block.segment].samples;
        for sample in all
            .iter()
            .filter(|sample| is_due(block.step(pass), sample.every))
        {
            let corners = &mut self.rows.corners[pass * row_length..][sample.columns.clone()];
            let take = |sum: f64, corner: &mut AtomicU64| {
                sum + f64::from_bits(std::mem::take(corner.get_mut()))
            };
            let row = &mut numbers.samples[sample.statement];
            row.clear();
            row.extend(
                corners
                    .chunks_mut(sample.width)
                    .map(|corners| corners.iter_mut().fold(0.0, take)),
            );
            numbers.results[sample.statement] = row.iter().sum();
        }
    }
}

/// Tasks go to the same worker in every block, and so stay in its caches.
///
/// # Safety
/// The phases before these are done, and only the members of this round use the site's buffers.
unsafe fn work<T: Real>(
    orders: &Orders,
    phases: std::ops::Range<usize>,
    member: &Member,
    workers: &[Mutex<Worker>],
) {
    let mut worker = lock(&workers[member.index]);
    for phase in phases.clone() {
        if phase > phases.start && !member.barrier() {
            return;
        }
        for task in orders.loaded.walk.phases[phase]
            .iter()
            .skip(member.index)
            .step_by(member.count)
        {
            // SAFETY: the tasks of a phase are independent, each goes to one worker, and barriers part the phases.
            unsafe { worker.run::<T>(orders, task) };
        }
    }
}
