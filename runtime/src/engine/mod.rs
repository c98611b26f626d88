//! Runs time blocks with compiled kernels on a crew of workers.

mod home;
mod worker;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use stencilc_compiler::Compiled;
use stencilc_compiler::program::{Real, Statement};

use self::worker::Worker;
use crate::block::{Block, Columns, Results};
use crate::cluster::Exchange;
use crate::crew::{Barrier, Closed, with_crew};
use crate::denormals::Mode;
use crate::run::Advance;
use crate::storage::home_patch;
use crate::{Error, State};

/// What the workers are to do next.
#[derive(Default)]
struct Orders {
    block: Block,
    /// The steps of this run before the block.
    steps_before: u64,
    /// The buffer of each slot in each step of the block, and after it.
    buffers: Vec<usize>,
    phases: Range<usize>,
}

struct Engine<'a, T> {
    state: &'a State,
    /// For each sweep, the steps of a run for which it is needed in a rank's own part.
    steps_needed: Vec<u64>,
    reduced: Columns,
    sampled: Columns,
    /// The weighted value of each sampled corner, as bits. One worker of one rank writes each.
    corners: Vec<AtomicU64>,
    orders: RwLock<Orders>,
    workers: Vec<Mutex<Worker<T>>>,
}

/// Calls `run` with a way to advance the state by blocks of up to `longest` steps, and then moves the fields home.
///
/// # Safety
/// Nothing else uses the state's buffers meanwhile.
pub unsafe fn drive<T: Real, R>(state: &State, longest: u64, run: impl FnOnce(&mut Advance) -> R) -> Result<R, Error> {
    let Compiled { schedule, plan, layout, .. } = state.compiled();
    let engine = Engine::<T>::new(state, longest);
    let mut buffers: Vec<_> = (0..schedule.buffers.len()).collect();
    // The caller may have written the fields since the last run.
    for (buffer, described) in state.storage.buffers.iter().zip(&schedule.buffers) {
        let ghosts = &state.executable.ghosts[described.ghosts];
        // SAFETY: no worker runs yet, and the own part is in the home patch.
        unsafe {
            ghosts.fill_constants::<T>(buffer, layout);
            if described.live {
                ghosts.push_layers::<T>(buffer, &layout.owned, &home_patch(layout));
            }
        }
    }
    let mut exchange = state.cluster.as_deref().filter(|_| plan.ranks() > 1).map(|cluster| {
        // SAFETY: no worker runs yet.
        unsafe { Exchange::of_constants(state, cluster).run::<T>(&buffers, &mut || ()) };
        Exchange::of_block(state, cluster)
    });

    let mut steps_done = 0;
    let ended = with_crew(
        plan.workers,
        |worker, barrier| engine.work(worker, barrier),
        |dispatch| {
            run(&mut |block, results| {
                engine.start(block, steps_done, &buffers);
                let (walk, phases) = (&state.executable.walk, |phases| engine.dispatch(phases, dispatch));
                let mut first_phase = 0;
                if let Some(exchange) = &mut exchange {
                    first_phase = walk.before_halos;
                    // SAFETY: the early phases touch no halo, and the workers wait while halos are packed and unpacked.
                    unsafe { exchange.run::<T>(&buffers, &mut || phases(0..first_phase)) };
                }
                phases(first_phase..walk.phases.len());
                engine.finish(block, &mut buffers, results);
                steps_done += block.steps;
            })
        },
    );
    // SAFETY: the workers have ended.
    unsafe { home::move_fields(state, buffers) };
    ended
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a, T: Real> Engine<'a, T> {
    fn new(state: &'a State, longest: u64) -> Self {
        let Compiled { program, schedule, plan, .. } = state.compiled();
        let hulls: Vec<_> = state.points.iter().map(|set| set.hull).collect();
        let steps_needed = schedule.steps_needed(&hulls);
        let reduced = Columns::new(program, |statement| usize::from(matches!(statement, Statement::Reduce { .. })));
        let sampled = Columns::new(program, |statement| {
            if let Statement::Sample { set, .. } = statement { state.points[*set].owners.len() } else { 0 }
        });
        let corners = (0..sampled.row_length() * longest as usize).map(|_| AtomicU64::new(0)).collect();
        let workers = (0..plan.workers).map(|_| Mutex::new(Worker::new(&state.executable))).collect();
        Engine { state, steps_needed, reduced, sampled, corners, orders: RwLock::default(), workers }
    }

    fn orders(&self) -> std::sync::RwLockWriteGuard<'_, Orders> {
        self.orders.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, block: &mut Block, steps_before: u64, buffers: &[usize]) {
        let Compiled { program, schedule, .. } = self.state.compiled();
        let mut orders = self.orders();
        orders.buffers.clear();
        orders.buffers.extend(buffers);
        for step in 0..block.steps as usize {
            for &slot in &schedule.renamed {
                let buffer = orders.buffers[step * buffers.len() + slot];
                orders.buffers.push(buffer);
            }
        }
        if self.reduced.row_length() > 0 {
            let identity = |statement: &Statement| {
                if let Statement::Reduce { reduction, .. } = statement { Some(reduction.identity()) } else { None }
            };
            let row: Vec<_> = program.statements.iter().filter_map(identity).collect();
            self.workers.iter().for_each(|worker| lock(worker).partial = row.repeat(block.steps as usize));
        }
        orders.steps_before = steps_before;
        std::mem::swap(&mut orders.block, block);
    }

    fn dispatch(&self, phases: Range<usize>, dispatch: &dyn Fn()) {
        if !phases.is_empty() {
            self.orders().phases = phases;
            dispatch();
        }
    }

    /// One worker's share of the ordered phases. Its tasks are the same in every block, and so stay in its caches.
    fn work(&self, index: usize, barrier: &Barrier) -> Result<(), Closed> {
        let orders = self.orders.read().unwrap_or_else(PoisonError::into_inner);
        let mut worker = lock(&self.workers[index]);
        let _mode = Mode::set(self.state.compiled().program.flush_denormals);
        for phase in orders.phases.clone() {
            if phase > orders.phases.start {
                barrier.wait()?;
            }
            for task in self.state.executable.walk.phases[phase].iter().skip(index).step_by(self.workers.len()) {
                // SAFETY: the tasks of a phase are independent, each goes to one worker, and barriers part the phases.
                unsafe { worker.run(self, &orders, task) };
            }
        }
        Ok(())
    }

    fn finish(&self, block: &mut Block, buffers: &mut [usize], results: &mut Results) {
        let mut orders = self.orders();
        std::mem::swap(&mut orders.block, block);
        buffers.copy_from_slice(&orders.buffers[block.steps as usize * buffers.len()..]);
        if self.reduced.row_length() + self.sampled.row_length() == 0 {
            return;
        }
        let mut partials: Vec<u64> = self
            .workers
            .iter()
            .flat_map(|worker| std::mem::take(&mut lock(worker).partial))
            .map(f64::to_bits)
            .collect();
        let used = &self.corners[..self.sampled.row_length() * block.steps as usize];
        let mut corners: Vec<u64> = used.iter().map(|corner| corner.load(Relaxed)).collect();
        if let Some(cluster) = &self.state.cluster {
            used.iter().for_each(|corner| corner.store(0, Relaxed));
            partials = cluster.gather(&partials);
            cluster.merge_bits(&mut corners);
        }
        let per_worker = self.reduced.row_length() * block.steps as usize;
        for (index, statement) in self
            .state
            .compiled()
            .program
            .statements
            .iter()
            .enumerate()
            .filter(|(_, statement)| statement.target().is_none())
        {
            for step in (0..block.steps as usize).filter(|&step| block.is_due(step, statement.every())) {
                if let Statement::Reduce { reduction, .. } = statement {
                    let parts = partials[self.reduced.range(step, index).start..].iter().step_by(per_worker);
                    let total =
                        parts.fold(reduction.identity(), |total, &part| reduction.combine(total, f64::from_bits(part)));
                    results.set_reduced(step, index, total);
                } else if let Statement::Sample { set, .. } = statement {
                    let row = results.of(step, index);
                    row.fill(0.0);
                    for (&point, &corner) in
                        self.state.points[*set].owners.iter().zip(&corners[self.sampled.range(step, index)])
                    {
                        row[point] += f64::from_bits(corner);
                    }
                }
            }
        }
    }
}
