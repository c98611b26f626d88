//! The fields, scalars, point sets and records of one simulation, with the executor and the workers that advance them.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cranelift_entity::EntityRef;
use stencilc_compiler::Compiled;
use stencilc_compiler::model::Counted;

use stencilc_compiler::points::Position;
use stencilc_compiler::program::{Dimension, FieldId, IdRange, PointSetId, Program, Shadow};
use stencilc_compiler::region::{AXES, Region};

use super::computed_tables::table_rows;
use super::parts::in_parts;
use crate::cluster::Cluster;
use crate::code::executable::Executable;
use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::{self, Executor};
use crate::storage::buffer_pool::buffer_classes;
use crate::storage::memory::Guard;
use crate::storage::points::PointSet;
use crate::storage::{Buffer, BufferId, BufferSpec, Storage};
use crate::threads::ThreadPool;

/// `t` is an f64, which holds every whole number up to this one.
const LAST_EXACT_STEP: u64 = 1 << 53;

/// What must be known of a simulation before its memory is laid out. In each list, a later entry overrides an earlier.
#[derive(Default)]
pub struct Inputs {
    /// In place of the program's positions. A shadow follows its root, whatever it is given.
    pub points: Vec<(PointSetId, Vec<Position>)>,
    /// The rows of each field over `t` that will be loaded. The other fields over `t` become computed tables.
    pub time_rows: Vec<(FieldId, u64)>,
    pub first_step: u64,
    /// The other processes, if the plan is for several.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// For tests.
    pub guard: Option<Guard>,
    /// For tests: positive speeds to start from, which the workers take in turn.
    pub speeds: Option<Vec<f64>>,
}

pub struct State {
    pub(crate) site: Site,
    pub(crate) executor: Box<dyn Executor>,
    /// Behind a lock, because a summary needs workers and only borrows the state for reading.
    pub(crate) thread_pool: Mutex<ThreadPool>,
    pub(crate) numbers: Numbers,
    /// For each field.
    pub(crate) loans: Vec<Loan>,
    /// The rows that each computed table holds. If there is such a table, a time block has no more steps.
    pub(crate) table_rows: u64,
    /// The `t` of the next step.
    pub(crate) step: u64,
    /// Whether a step was ended in its middle, so that the fields are at no one `t`.
    pub(crate) is_half_done: bool,
}

/// What callers may have done to a field since the last run.
pub(crate) struct Loan {
    /// One of them may hold a pointer to it.
    pub is_lent: AtomicBool,
    pub was_written: AtomicBool,
}

/// What one process allocates for the engine's buffers, with one row of each field over `t`.
pub fn bytes_of_a_run(compiled: &Compiled) -> f64 {
    let program = &compiled.program;
    let points = |set: PointSetId| program.point_sets[set].positions.len();
    let specs = buffer_specs(compiled, &buffer_classes(compiled), points, |_| 1);
    specs.iter().map(|spec| spec.bytes(&compiled.layouts)).sum()
}

/// A buffer of each of these classes. The first hold the fields, and only those may be tables.
fn buffer_specs(
    compiled: &Compiled,
    classes: &[usize],
    points: impl Fn(PointSetId) -> usize,
    rows: impl Fn(FieldId) -> u64,
) -> Vec<BufferSpec> {
    let program = &compiled.program;
    let mut specs = Vec::new();
    for (id, &class) in classes.iter().enumerate() {
        let layers = compiled.layouts[class].layers;
        specs.push(match program.fields.get(id) {
            Some(field) => BufferSpec {
                class,
                axes: field.axes(),
                points: field.point_set().map(&points),
                steps: field.has(Dimension::Time).then(|| rows(FieldId::new(id))),
            },
            None => BufferSpec {
                class,
                axes: if layers.is_off_grid {
                    [false; AXES]
                } else {
                    program.grid.has_axes()
                },
                points: layers.points.map(&points),
                steps: None,
            },
        });
    }
    specs
}

fn point_sets(
    program: &Program,
    mut given: Vec<(PointSetId, Vec<Position>)>,
) -> Result<Vec<PointSet>, Error> {
    let mut positions = Vec::new();
    for (set, declared) in PointSetId::enumerate(&program.point_sets) {
        positions.push(match given.iter_mut().rfind(|(id, _)| *id == set) {
            Some((_, positions)) => std::mem::take(positions),
            None => declared.positions.clone(),
        });
    }
    for (set, declared) in PointSetId::enumerate(&program.point_sets) {
        if let Some(shadow) = declared.shadow_of {
            positions[set] = shadow_positions(&positions[shadow.root], shadow);
        }
    }
    let mut sets = Vec::new();
    for (set, positions) in program.point_set_ids().zip(positions) {
        sets.push(PointSet::new(program, set, positions)?);
    }
    Ok(sets)
}

fn shadow_positions(of_the_root: &[Position], shadow: Shadow) -> Vec<Position> {
    let mut positions = of_the_root.to_vec();
    for position in &mut positions {
        for (coordinate, is_ignored) in position.iter_mut().zip(shadow.ignored) {
            if is_ignored {
                *coordinate = 0.0;
            }
        }
    }
    positions
}

/// Lets each table of the tape stand for another layer in each pass of any time block.
fn allow_turns(compiled: &Compiled, storage: &mut Storage) {
    let time_blocks = compiled
        .segments
        .iter()
        .map(|segment| segment.plan.time_block);
    let longest = time_blocks.fold(1, u64::max);
    for table in compiled.program.turned_tables() {
        storage.buffers[BufferId::first_of(table)].allow_turns(longest);
    }
}

impl State {
    /// Checks that the memory is there, and allocates the fields. [`State::initialize`] gives them values.
    pub fn new(executable: Arc<Executable>, inputs: Inputs) -> Result<State, Error> {
        let compiled = executable.compiled();
        let program = &compiled.program;
        assert!(
            compiled.main().plan.ranks() == 1 || inputs.cluster.is_some(),
            "a plan for several ranks needs a cluster"
        );
        let points = point_sets(program, inputs.points)?;

        let mut loaded_rows = vec![None; program.fields.len()];
        for (field, rows) in inputs.time_rows {
            loaded_rows[field] = Some(rows);
        }
        let computed_tables: Vec<FieldId> = program
            .field_ids()
            .filter(|&id| program.fields[id].has(Dimension::Time) && loaded_rows[id].is_none())
            .collect();
        let table_rows = table_rows(compiled, &computed_tables, &points);

        let chosen = executor::choose(compiled);
        let specs = buffer_specs(
            compiled,
            &chosen.needs.buffer_classes,
            |set| points[set].positions.len(),
            |field| loaded_rows[field].unwrap_or(table_rows),
        );
        let other_bytes = chosen.needs.other_bytes;
        let mut storage = Storage::new(&specs, &compiled.layouts, other_bytes, inputs.guard)?;
        allow_turns(compiled, &mut storage);

        let new_loan = |_| Loan {
            is_lent: false.into(),
            was_written: true.into(),
        };
        let loans = program.fields.iter().map(new_loan).collect();
        let numbers = Numbers::new(program, &points)?;
        let mut thread_pool = ThreadPool::new(compiled.workers())?;
        thread_pool.make_ready()?;
        let site = Site {
            executable,
            storage,
            points,
            computed_tables,
            cluster: inputs.cluster,
            guard: inputs.guard,
            speeds: inputs.speeds,
        };
        // SAFETY: the buffers are new, are those that it asked for, and nothing else has them yet.
        let executor = unsafe { (chosen.new)(&site, &mut thread_pool) }?;
        Ok(State {
            site,
            executor,
            thread_pool: Mutex::new(thread_pool),
            numbers,
            loans,
            table_rows,
            step: inputs.first_step,
            is_half_done: false,
        })
    }

    /// Goes on under another plan for the same program. The executor and the buffers must be the same.
    pub fn replan(&mut self, executable: Arc<Executable>) -> Result<(), Error> {
        let old = self.compiled();
        let new = executable.compiled();
        assert!(
            old.executor == new.executor
                && old.layouts == new.layouts
                && buffer_classes(old) == buffer_classes(new)
                && self.site.computed_tables.is_empty()
        );
        if new.workers() != old.workers() {
            // The old thread pool goes first, so that the new one may have its CPUs.
            self.thread_pool = Mutex::new(ThreadPool::new(1)?);
            self.thread_pool = Mutex::new(ThreadPool::new(new.workers())?);
        }
        self.site.executable = executable;
        self.executor.replan(&self.site)
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        self.site.compiled()
    }

    /// The buffer that has a field's present values. For its shape alone there is [`Site::first_buffer`].
    pub(crate) fn buffer(&self, field: FieldId) -> &Buffer {
        &self.site.storage.buffers[self.executor.bring_back(&self.site, field)]
    }

    pub(crate) fn field_buffers(&self) -> Vec<&Buffer> {
        self.site
            .program()
            .field_ids()
            .map(|field| self.buffer(field))
            .collect()
    }

    /// For work between runs. In a forked process that can start no threads, it has only the caller's.
    pub(crate) fn thread_pool(&self) -> MutexGuard<'_, ThreadPool> {
        let mut thread_pool = self
            .thread_pool
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if thread_pool.make_ready().is_err() {
            *thread_pool = ThreadPool::new(1).expect("a thread pool of one starts no thread");
        }
        thread_pool
    }

    /// Only one thread pool of a process is bound to its CPUs, so two states that take turns hand it to each other.
    pub(crate) fn trade_thread_pools(&mut self, other: &mut State) {
        if self.thread_pool().size() == other.thread_pool().size() {
            std::mem::swap(&mut self.thread_pool, &mut other.thread_pool);
        }
    }

    /// Gives each worker's part of a region to `work`, or all of it to the caller's thread if it is small.
    pub(crate) fn in_parts<R: Send>(
        &self,
        region: Region,
        work: impl Fn(Region) -> R + Sync,
    ) -> Vec<R> {
        in_parts(Some(&mut self.thread_pool()), region, work)
    }

    /// The `t` of the next step.
    pub fn step(&self) -> u64 {
        self.step
    }

    pub fn set_step(&mut self, step: u64) {
        self.step = step;
    }

    /// For each record, all its rows so far, one after the other.
    pub fn records(&self) -> &[Vec<f64>] {
        &self.numbers.records
    }

    /// What the model charges for, with the points and the tables that were loaded.
    pub fn count(&self, counted: Counted) -> f64 {
        self.site.count(counted)
    }

    pub fn records_mut(&mut self) -> &mut [Vec<f64>] {
        &mut self.numbers.records
    }

    /// Those of the state, hidden ones too.
    pub fn scalars(&self) -> &[f64] {
        &self.numbers.scalars[..self.site.program().scalars.len()]
    }

    pub fn scalars_mut(&mut self) -> &mut [f64] {
        &mut self.numbers.scalars[..self.site.program().scalars.len()]
    }

    pub fn points(&self, set: PointSetId) -> &[Position] {
        &self.site.points[set].positions
    }

    /// Fails if an error or the caller has ended a step in its middle.
    pub fn check_whole(&self) -> Result<(), Error> {
        if self.is_half_done {
            return Err(Error::HalfDone { step: self.step });
        }
        Ok(())
    }

    /// Checks that a run of this many steps can be done.
    pub fn check_steps(&self, steps: u64) -> Result<(), Error> {
        self.check_whole()?;
        let program = self.site.program();
        // It goes over steps that the forward program has done.
        if program.runs_backwards {
            return Ok(());
        }
        if self.step.saturating_add(steps) > LAST_EXACT_STEP {
            return Err(Error::TooManySteps {
                start: self.step,
                steps,
            });
        }
        self.check_rows(self.step, steps, program.field_ids())
    }

    /// Checks that each of these fields that was loaded over `t` has a row for each of the steps.
    pub(crate) fn check_rows(
        &self,
        start: u64,
        steps: u64,
        fields: IdRange<FieldId>,
    ) -> Result<(), Error> {
        if steps == 0 {
            return Ok(());
        }
        for field in fields {
            if !self.site.computed_tables.contains(&field)
                && let Some(rows) = self.site.first_buffer(field).spec.steps
                && rows < start + steps
            {
                return Err(Error::TooFewRows {
                    field: self.site.program().fields[field].name.clone(),
                    rows,
                    start,
                    steps,
                });
            }
        }
        Ok(())
    }
}
