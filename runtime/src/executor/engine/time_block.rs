//! Runs one time block of one segment, and collects its reductions and samples.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::direct;
use cranelift_entity::EntityRef;
use stencilc_compiler::Planned;
use stencilc_compiler::program::{MAX_DATA_LAYERS, Operation, Precision, Real, Reduction, is_due};
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::{Schedule, Slot};
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::Traversal;

use super::launch::{Launch, PassTables};
use super::samples::SampleColumns;
use super::traversal::Team;
use crate::cluster::{Cluster, merge_totals};
use crate::error::Error;
use crate::executor::driver::TimeBlock;
use crate::executor::halos::Exchange;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::storage::buffer_pool::BufferPool;
use crate::storage::memory::reserved;
use crate::threads::ThreadPool;

/// A time block is cut short rather than hold more sampled corners than this, or than a part of the grid's points.
const SAMPLED_CORNERS: f64 = (1 << 20) as f64;
const SAMPLED_SHARE_OF_GRID: f64 = 0.25;
/// Or more totals than this.
const MOST_TOTALS: usize = 1 << 18;
/// The corners that the ranks merge at once.
const MERGED_CORNERS: usize = 1 << 16;

/// What lasts from one time block to the next, so that none allocates.
pub struct Engine {
    segments: Vec<PreparedSegment>,
    /// Of each point set's corners.
    hulls: Vec<Region>,
    /// Those of the last time block. The driver fills in the uniforms before the next.
    pub(super) tables: PassTables,
    /// Each reduction of each layer of each pass of the last time block.
    totals: Vec<Total>,
    /// Those of one statement's results.
    kept_totals: Vec<Total>,
    team: Team,
}

/// What depends on a segment and on the point sets that were loaded.
struct PreparedSegment {
    samples: SampleColumns,
    /// See [`Launch::reduced_layers`].
    reduced_layers: usize,
    /// In a time block.
    most_passes: u64,
    /// `None` if one rank has the whole grid.
    exchange: Option<Exchange>,
}

impl PreparedSegment {
    fn new(site: &Site, planned: &Planned) -> PreparedSegment {
        let Planned { schedule, plan, .. } = planned;
        let samples = SampleColumns::of(schedule, site);
        let mut reduced_layers = 1;
        let mut reductions = 1;
        for kernel in &schedule.kernels {
            for _ in kernel.body.reductions() {
                reduced_layers = reduced_layers
                    .max(kernel.layers.data_count() * site.point_count(&kernel.layers));
                reductions += 1;
            }
        }
        let with_totals = (MOST_TOTALS / (reduced_layers * reductions)) as u64;
        let part_of_grid = SAMPLED_SHARE_OF_GRID * schedule.grid.volume() / plan.ranks() as f64;
        let fitting = SAMPLED_CORNERS.max(part_of_grid) / samples.row_length as f64;
        PreparedSegment {
            samples,
            reduced_layers,
            most_passes: (fitting as u64).min(with_totals).clamp(1, plan.time_block),
            exchange: site.sharers().map(|_| Exchange::of_block(site, planned)),
        }
    }
}

/// A kernel counts the layers of a lookup in floating point, and would leave its buffer if that rounded.
fn check_layer_counts(site: &Site, schedule: &Schedule) -> Result<(), Error> {
    for slot in schedule
        .kernels
        .iter()
        .flat_map(|kernel| kernel.body.looked_up())
    {
        let layers = &schedule.ghosts_of(slot).layers;
        if let Some(set) = layers.points
            && (layers.data_count() * site.point_count(layers)) as u64 > MAX_DATA_LAYERS
        {
            let set = site.program().point_sets[set].name.clone();
            return Err(Error::TooManyLayers { set });
        }
    }
    Ok(())
}

impl Engine {
    pub fn new(site: &Site) -> Result<Engine, Error> {
        let mut segments = Vec::new();
        let mut most_corners = 0;
        for planned in &site.compiled().segments {
            check_layer_counts(site, &planned.schedule)?;
            let segment = PreparedSegment::new(site, planned);
            let corners = segment.samples.row_length * segment.most_passes as usize;
            most_corners = most_corners.max(corners);
            segments.push(segment);
        }
        let mut corners = reserved(most_corners, "the receivers")?;
        corners.resize_with(most_corners, AtomicU64::default);
        Ok(Engine {
            segments,
            hulls: site.points.iter().map(|set| set.hull).collect(),
            tables: PassTables {
                corners,
                ..PassTables::default()
            },
            totals: Vec::new(),
            kept_totals: Vec::new(),
            team: Team::new(site)?,
        })
    }

    /// In a time block of this segment.
    pub fn most_passes(&self, segment: usize) -> u64 {
        self.segments[segment].most_passes
    }

    /// `self.tables` has the block's uniforms.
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
        let Planned { schedule, plan, .. } = &site.compiled().segments[block.segment];
        self.bind(schedule, buffer_pool, block.passes);
        let segment = &mut self.segments[block.segment];
        let launch = Launch {
            site,
            schedule,
            plan,
            loaded: &site.executable.segments[block.segment],
            block,
            tables: self.tables.slices(),
            samples: &segment.samples,
            reduced_layers: segment.reduced_layers,
        };
        let exchange = segment.exchange.as_mut();
        // SAFETY: the caller's promise.
        unsafe { self.team.run::<T>(&launch, exchange, thread_pool) };

        self.totals.clear();
        launch.start_totals(&mut self.totals);
        self.team.merge_totals(plan.workers, &mut self.totals);
        if let Some(cluster) = site.cluster.as_deref() {
            merge_totals(cluster, &mut self.totals);
            let sampled = segment.samples.row_length * block.passes;
            merge_corners(cluster, &mut self.tables.corners[..sampled]);
        }
    }

    /// As [`Engine::run`], for a direct segment.
    ///
    /// # Safety
    /// Nothing else uses the site's buffers meanwhile.
    pub(super) unsafe fn run_direct(
        &mut self,
        site: &Site,
        buffer_pool: &mut BufferPool,
        thread_pool: &mut ThreadPool,
        block: TimeBlock,
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        let Planned { schedule, plan, .. } = &site.compiled().segments[block.segment];
        let loaded = &site.executable.segments[block.segment];
        let (Traversal::Direct(pieces), 1) = (&loaded.traversal, block.passes) else {
            unreachable!("a direct segment has its traversal, and one pass at a time")
        };
        self.bind(schedule, buffer_pool, 1);
        let segment = &mut self.segments[block.segment];
        let launch = Launch {
            site,
            schedule,
            plan,
            loaded,
            block,
            tables: self.tables.slices(),
            samples: &segment.samples,
            reduced_layers: 1,
        };
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(exchange) = &mut segment.exchange {
                exchange.run(site, launch.tables.buffers, &mut || ());
            }
            match schedule.precision {
                Precision::F32 => direct::run::<f32>(&launch, pieces, thread_pool, numbers),
                Precision::F64 => direct::run::<f64>(&launch, pieces, thread_pool, numbers),
            }
        }
    }

    /// Finds the buffer of each slot in each pass, and the sweeps that the pass needs.
    fn bind(&mut self, schedule: &Schedule, buffer_pool: &mut BufferPool, passes: usize) {
        let PassTables {
            buffers, is_needed, ..
        } = &mut self.tables;
        buffers.clear();
        is_needed.clear();
        buffer_pool.lend(schedule, buffers);
        let slots = schedule.buffers.len();
        for pass in 0..passes {
            let row = pass * slots;
            let buffer_of = |slot: Slot| {
                let buffer = buffers[row + slot.index()];
                buffer.expect("a slot that a sweep touches is used").index()
            };
            let edges = &mut buffer_pool.edges;
            edges.play(schedule, buffer_of, &self.hulls, |needed| {
                is_needed.push(needed)
            });
            for slot in schedule.renamed.values() {
                buffers.push(buffers[row + slot.index()]);
            }
        }
        buffer_pool.take_back(schedule, &buffers[passes * slots..]);
    }

    /// Hands over the results of one pass of the last time block.
    pub(super) fn deliver(
        &mut self,
        site: &Site,
        block: TimeBlock,
        pass: usize,
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        let program = site.program();
        let step = block.step(pass);
        let reductions = &site.executable.segments[block.segment].reductions;
        let of_a_pass = self.segments[block.segment].reduced_layers * reductions.len();
        let mut errors = Vec::new();
        for (index, &(reduction, statement)) in reductions.iter().enumerate() {
            let totals = &self.totals[pass * of_a_pass + index..];
            let Some(&Operation::Reduce { layers, kept, .. }) =
                program.statements[statement].operation()
            else {
                unreachable!("a reduction has its statement")
            };
            self.kept_totals.clear();
            if layers.is_single() {
                self.kept_totals.push(totals[0]);
            } else {
                let count = kept.data_count() * site.point_count(&kept);
                self.kept_totals.resize(count, Total::new(reduction));
                for (data, total) in site
                    .each_layer(layers)
                    .zip(totals.iter().step_by(reductions.len()))
                {
                    self.kept_totals[kept.number_with_point(&data)].merge(total);
                }
            }
            if let Err(error) = numbers.set_totals(program, statement, step, &self.kept_totals) {
                errors.push((statement, error));
            }
        }
        let columns = &self.segments[block.segment].samples;
        for sample in &columns.samples {
            if !is_due(block.step(pass), sample.every) {
                continue;
            }
            let row = &mut self.tables.corners[pass * columns.row_length..];
            let positions = row[sample.columns.clone()].chunks_mut(sample.width);
            let values = &mut numbers.samples[sample.statement];
            values.clear();
            values.extend(positions.map(if sample.is_check {
                take_first
            } else {
                take_sum
            }));
            if let Err(error) = numbers.finish_sample(program, sample.statement, step) {
                errors.push((sample.statement, error));
            }
        }
        // A later statement may have met a bad index only because an earlier one did.
        match errors.into_iter().min_by_key(|&(statement, _)| statement) {
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }
}

/// Gives every rank the corners that the others have sampled.
fn merge_corners(cluster: &dyn Cluster, corners: &mut [AtomicU64]) {
    for chunk in corners.chunks_mut(MERGED_CORNERS) {
        let mut words: Vec<_> = chunk.iter().map(|corner| corner.load(Relaxed)).collect();
        cluster.merge_bits(&mut words);
        for (corner, word) in chunk.iter_mut().zip(words) {
            *corner.get_mut() = word;
        }
    }
}

/// As [`take_sum`], but gives the first corner that is not 0.
fn take_first(corners: &mut [AtomicU64]) -> f64 {
    let mut first = 0.0;
    for corner in corners {
        first = Reduction::FirstNonzero
            .combine(first, f64::from_bits(std::mem::take(corner.get_mut())));
    }
    first
}

/// Adds up the corners of one position, and leaves them 0 for the next time block.
fn take_sum(corners: &mut [AtomicU64]) -> f64 {
    let mut sum = 0.0;
    for corner in corners {
        sum += f64::from_bits(std::mem::take(corner.get_mut()));
    }
    sum
}
