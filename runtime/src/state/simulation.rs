//! The fields, scalars, point sets and records of one simulation, and the workers that last as long as it does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cranelift_entity::EntityRef;
use stencilc_compiler::Compiled;
use stencilc_compiler::plan::ExecutorKind;
use stencilc_compiler::plan::ranks::owned_by;
use stencilc_compiler::points::Position;
use stencilc_compiler::program::{
    Declared, Dimension, Field, FieldId, PointSetId, Precision, Real, ScalarId, Statement,
};
use stencilc_compiler::region::{AXES, Axis, Region, X, by_axis};
use stencilc_compiler::total::Total;

use crate::cluster::{Cluster, merge_totals};
use crate::code::executable::Executable;
use crate::error::Error;
use crate::executor::engine::Engine;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::state::start::Start;
use crate::storage::buffer_pool::{BufferPool, buffer_classes};
use crate::storage::memory::Guard;
use crate::storage::points::PointSet;
use crate::storage::{Buffer, BufferId, HOME, Spec, Storage};
use crate::threads::ThreadPool;

/// The computed rows of the fields over `t` take at most this much memory, or else one row each.
const MAX_TABLE_BYTES: f64 = (64 << 20) as f64;

#[derive(Default)]
pub struct Inputs {
    /// In place of the program's positions.
    pub points: Vec<(PointSetId, Vec<Position>)>,
    /// The rows of each field over `t` that will be loaded.
    pub time_rows: Vec<(FieldId, u64)>,
    pub first_step: u64,
    /// The other processes, if the plan is for several.
    pub cluster: Option<Arc<dyn Cluster>>,
    pub guard: Option<Guard>,
}

pub struct State {
    pub(crate) site: Site,
    pub(crate) buffer_pool: BufferPool,
    pub(crate) engine: Engine,
    pub(crate) thread_pool: Mutex<ThreadPool>,
    pub(crate) numbers: Numbers,
    /// For each field.
    pub(crate) loans: Vec<Loan>,
    /// The steps that a table holds, and so the most in a time block.
    pub(crate) table_steps: u64,
    pub(crate) step: u64,
    pub(crate) is_half_done: bool,
}

/// What callers may have done to a field since the last run.
pub(crate) struct Loan {
    /// One may hold a pointer to it.
    pub is_lent: AtomicBool,
    pub was_written: AtomicBool,
}

/// Goes by the whole grid, so that all ranks agree.
fn table_steps(compiled: &Compiled, computed_tables: &[FieldId], points: &[PointSet]) -> u64 {
    let program = &compiled.program;
    let extent = |field: &Field, dimension: Dimension| match dimension {
        Dimension::Axis(axis) => field.size[axis] as f64,
        Dimension::Points(set) => points[set].positions.len() as f64,
        Dimension::Time => 1.0,
    };
    let row = |field: &Field| {
        field
            .dimensions
            .iter()
            .map(|&dimension| extent(field, dimension))
            .product::<f64>()
    };
    let row: f64 = computed_tables
        .iter()
        .map(|&id| row(&program.fields[id]))
        .sum();
    ((MAX_TABLE_BYTES / row.max(1.0)) as u64 / program.precision.bytes() as u64)
        .clamp(1, compiled.main().plan.time_block)
}

fn point_sets(
    compiled: &Compiled,
    mut given: Vec<(PointSetId, Vec<Position>)>,
) -> Result<Vec<PointSet>, Error> {
    let program = &compiled.program;
    let checked = |set: PointSetId| {
        let loaded = given
            .iter_mut()
            .rfind(|(id, _)| *id == set)
            .map(|(_, positions)| std::mem::take(positions));
        PointSet::new(
            program,
            set,
            loaded.unwrap_or_else(|| program.point_sets[set].positions.clone()),
        )
    };
    (0..program.point_sets.len()).map(checked).collect()
}

/// A buffer of each of these classes, the first of which hold the fields. Those may be over points and over `t`.
fn specs(
    Compiled { program, .. }: &Compiled,
    classes: &[usize],
    points: impl Fn(PointSetId) -> usize,
    rows: impl Fn(FieldId) -> u64,
) -> Vec<Spec> {
    let axes = program.grid.has_axes();
    let mut specs: Vec<_> = classes
        .iter()
        .map(|&class| Spec {
            class,
            axes,
            points: None,
            steps: None,
        })
        .collect();
    for (id, (field, spec)) in program.fields.iter().zip(&mut specs).enumerate() {
        spec.axes = field.axes();
        spec.points = field.point_set().map(&points);
        spec.steps = field.has(Dimension::Time).then(|| rows(id));
    }
    specs
}

/// What one process allocates for its buffers, with one row of each field over `t`.
pub fn bytes_of_a_run(
    compiled @ Compiled {
        program, layouts, ..
    }: &Compiled,
) -> f64 {
    let specs = specs(
        compiled,
        &buffer_classes(compiled),
        |set| program.point_sets[set].positions.len(),
        |_| 1,
    );
    specs.iter().map(|spec| spec.bytes(layouts)).sum()
}

impl State {
    /// Checks that the memory is there, and allocates the fields. [`State::initialize`] gives them values.
    pub fn new(executable: Arc<Executable>, inputs: Inputs) -> Result<State, Error> {
        let Inputs {
            points,
            time_rows,
            first_step,
            cluster,
            guard,
        } = inputs;
        let compiled @ Compiled {
            program, layouts, ..
        } = executable.compiled();
        assert!(
            compiled.main().plan.ranks() == 1 || cluster.is_some(),
            "a plan for several ranks needs a cluster"
        );
        let points = point_sets(compiled, points)?;
        let loaded_rows = |field: FieldId| {
            time_rows
                .iter()
                .rfind(|(id, _)| *id == field)
                .map(|&(_, rows)| rows)
        };
        let is_computed =
            |&id: &FieldId| program.fields[id].has(Dimension::Time) && loaded_rows(id).is_none();
        let computed_tables: Vec<_> = (0..program.fields.len()).filter(is_computed).collect();
        let table_steps = table_steps(compiled, &computed_tables, &points);

        let mut classes = buffer_classes(compiled);
        let mut interpreter_bytes = 0.0;
        if compiled.executor == ExecutorKind::Interpreter {
            let locals = (0..program.locals.len())
                .map(|local| compiled.layout_of(program.fields.len() + local));
            let arrays = classes.iter().map(|&class| &layouts[class]).chain(locals);
            interpreter_bytes = arrays.map(|layout| layout.owned.volume()).sum::<f64>()
                * program.precision.bytes() as f64;
            classes.truncate(program.fields.len());
        }
        let rows = |field| loaded_rows(field).unwrap_or(table_steps);
        let specs = specs(compiled, &classes, |set| points[set].positions.len(), rows);
        let mut storage = Storage::new(&specs, layouts, interpreter_bytes, guard)?;
        let longest_block = compiled
            .segments
            .iter()
            .map(|segment| segment.plan.time_block)
            .fold(1, u64::max);
        program
            .turned_tables()
            .for_each(|table| storage.buffers[BufferId::new(table)].allow_turns(longest_block));
        let loan = |_| Loan {
            is_lent: false.into(),
            was_written: true.into(),
        };
        let (loans, buffer_pool) = (
            program.fields.iter().map(loan).collect(),
            BufferPool::new(classes, program.fields.len()),
        );
        let (numbers, thread_pool) = (
            Numbers::new(program, &points)?,
            Mutex::new(ThreadPool::new(compiled.workers())?),
        );
        let site = Site {
            executable,
            storage,
            points,
            computed_tables,
            cluster,
            guard,
        };
        let engine = Engine::new(&site)?;
        let mut state = State {
            site,
            buffer_pool,
            engine,
            thread_pool,
            numbers,
            loans,
            table_steps,
            step: first_step,
            is_half_done: false,
        };
        match state.compiled().program.precision {
            Precision::F32 => state.prepare_buffers::<f32>(guard.is_none()),
            Precision::F64 => state.prepare_buffers::<f64>(guard.is_none()),
        }
        Ok(state)
    }

    /// Goes on under another plan for the same program. The buffers must be the same.
    pub fn replan(&mut self, executable: Arc<Executable>) -> Result<(), Error> {
        let (old, new) = (self.compiled(), executable.compiled());
        assert!(
            old.layouts == new.layouts
                && buffer_classes(old) == buffer_classes(new)
                && self.site.computed_tables.is_empty()
        );
        if new.workers() != old.workers() {
            // The old thread pool goes first, so that the new one may have its CPUs.
            self.thread_pool = Mutex::new(ThreadPool::new(1)?);
            self.thread_pool = Mutex::new(ThreadPool::new(new.workers())?);
        }
        self.table_steps = new.main().plan.time_block;
        self.site.executable = executable;
        self.engine = Engine::new(&self.site)?;
        Ok(())
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        self.site.compiled()
    }

    pub(crate) fn buffer(&self, field: FieldId) -> &Buffer {
        &self.site.storage.buffers[self.buffer_pool.holder(field)]
    }

    pub(crate) fn field_buffers(&self) -> Vec<&Buffer> {
        (0..self.loans.len())
            .map(|field| self.buffer(field))
            .collect()
    }

    /// Only the caller's thread works where a forked process can start no others.
    pub(crate) fn thread_pool(&self) -> MutexGuard<'_, ThreadPool> {
        let mut thread_pool = self
            .thread_pool
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if thread_pool.muster().is_err() {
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

    /// Faults the whole-grid buffers in, each box from the worker whose task it is, and writes the constant ghosts.
    fn prepare_buffers<T: Real>(&mut self, touches: bool) {
        const PAGE_BYTES: usize = 4096;
        let (
            Site {
                executable,
                storage,
                ..
            },
            compiled,
        ) = (&self.site, self.compiled());
        let plan = &compiled.main().plan;
        let touch = |buffer @ Buffer { layout, .. }: &Buffer, task: usize| {
            let own = owned_by(task, plan.split, &Region::of_size(layout.owned.extent()))
                .shifted(layout.owned.lo);
            let layer = buffer.layer::<T>(HOME, 0, 0);
            for [z, y, first] in own.rows() {
                for x in (first..own.hi[X]).step_by(PAGE_BYTES / size_of::<T>()) {
                    // SAFETY: the point is in the home patch, in this worker's task alone, and zero already.
                    unsafe { layer.at([z, y, x]).write_volatile(T::default()) };
                }
            }
        };
        let is_whole = |buffer: &&Buffer| {
            buffer.spec.axes == buffer.layout.axes
                && buffer.spec.steps.is_none()
                && buffer.spec.points.is_none()
        };
        let own_buffers = || {
            storage
                .buffers
                .values()
                .filter(|buffer| !buffer.is_turned())
        };
        if touches {
            self.thread_pool().run(plan.workers, &|member| {
                for task in (member.index..plan.split.iter().product::<i64>() as usize)
                    .step_by(member.count)
                {
                    own_buffers()
                        .filter(is_whole)
                        .for_each(|buffer| touch(buffer, task));
                }
            });
        }
        for buffer in own_buffers() {
            // SAFETY: the buffer is of this class, and `self` is borrowed for writing.
            unsafe { executable.ghosts[buffer.spec.class].fill_constants::<T>(buffer) };
        }
    }

    /// Gives each worker's part of a region to `work`.
    pub(crate) fn in_parts<R: Send>(
        &self,
        region: Region,
        work: impl Fn(Region) -> R + Sync,
    ) -> Vec<R> {
        const LEAST_SHARED_POINTS: f64 = 4096.0;
        let (mut thread_pool, mut parts) = (self.thread_pool(), [1; AXES]);
        let long_enough =
            Axis::all().find(|&axis| region.extent()[axis] >= 4 * thread_pool.size() as i64);
        let Some(axis) = long_enough.filter(|_| region.volume() >= LEAST_SHARED_POINTS) else {
            return vec![work(region)];
        };
        parts[axis] = thread_pool.size() as i64;
        thread_pool.map(|member| {
            work(
                owned_by(member.index, parts, &Region::of_size(region.extent())).shifted(region.lo),
            )
        })
    }

    /// Computes the start values of all that is not `given`. All ranks call this together.
    pub fn initialize(&mut self, given: &[Declared]) {
        match self.compiled().program.precision {
            Precision::F32 => self.initialize_in::<f32>(given),
            Precision::F64 => self.initialize_in::<f64>(given),
        }
    }

    fn initialize_in<T: Real>(&mut self, given: &[Declared]) {
        let executable = self.site.executable.clone();
        for declared in executable
            .compiled()
            .program
            .start_order
            .iter()
            .filter(|declared| !given.contains(declared))
        {
            match *declared {
                Declared::Field(field) => self.start_field::<T>(field),
                Declared::Scalar(scalar) => {
                    self.numbers.scalars[scalar] = self.start_scalar::<T>(scalar)
                }
            }
        }
    }

    fn start_field<T: Real>(&mut self, id: FieldId) {
        let (field, fields) = (&self.compiled().program.fields[id], self.field_buffers());
        if field.has(Dimension::Time) {
            return;
        }
        // SAFETY: the parts are disjoint and in the home patch, no start value reads its own field, and `self` is
        // borrowed for writing.
        unsafe {
            let reads = (&fields[..], &self.numbers.scalars[..]);
            let start = Start::new::<T>(
                &self.site,
                (&field.start, field.size, field.start_region),
                reads,
                &[fields[id].layout.owned],
                0..0,
            );
            self.in_parts(fields[id].owned(), |part| {
                start.store::<T>(fields[id], part, HOME, fields[id].layers())
            });
        }
        *self.loans[id].was_written.get_mut() = true;
    }

    fn start_scalar<T: Real>(&mut self, id: ScalarId) -> f64 {
        let Compiled {
            program,
            shares,
            rank,
            ..
        } = self.compiled();
        let (scalar, scalars) = (&program.scalars[id], &self.numbers.scalars[..]);
        let Some((reduction, region)) = scalar.reduced else {
            return scalar.start.value(&mut Vec::new(), |leaf| {
                scalars[leaf.scalar().expect("it reads only scalars")]
            });
        };
        let size = by_axis(|axis| program.grid.size[axis].max(region.hi[axis]));
        let (own, fields) = (
            region.intersect(&shares.owned(*rank, size)),
            self.field_buffers(),
        );
        // SAFETY: `self` is borrowed for writing.
        let start = unsafe {
            Start::new::<T>(
                &self.site,
                (&scalar.start, size, None),
                (&fields, scalars),
                &[own],
                0..0,
            )
        };
        let parts = self.in_parts(own, |part| {
            let mut total = Total::new(reduction);
            // SAFETY: the part is in the home patch, and in the region that the checker found possible.
            unsafe { start.evaluate::<T>(part, HOME, (0, 0), |_, values| total.add_all(values)) };
            total
        });
        let mut total = [Total::new(reduction)];
        parts.iter().for_each(|part| total[0].merge(part));
        self.site
            .cluster
            .as_deref()
            .inspect(|cluster| merge_totals(*cluster, &mut total));
        total[0].value()
    }

    /// The `t` of the next step.
    pub fn step(&self) -> u64 {
        self.step
    }

    pub fn set_step(&mut self, step: u64) {
        self.step = step;
    }

    /// All rows of each record so far, one after the other.
    pub fn records(&self) -> &[Vec<f64>] {
        &self.numbers.records
    }

    pub fn records_mut(&mut self) -> &mut [Vec<f64>] {
        &mut self.numbers.records
    }

    /// Those of the state, hidden ones too.
    pub fn scalars(&self) -> &[f64] {
        &self.numbers.scalars[..self.compiled().program.scalars.len()]
    }

    pub fn scalars_mut(&mut self) -> &mut [f64] {
        &mut self.numbers.scalars[..self.site.compiled().program.scalars.len()]
    }

    /// The line of each `for` that has run out of passes before its `until` held, and how often it has.
    pub fn exhausted_loops(&self) -> BTreeMap<usize, u64> {
        let program = &self.compiled().program;
        let mut open_blocks = Vec::new();
        let mut loops_with_until = BTreeSet::new();
        for (index, statement) in program.statements.iter().enumerate() {
            match statement {
                Statement::If { .. } | Statement::Loop { .. } | Statement::Along { .. } => {
                    open_blocks.push(index)
                }
                Statement::End => _ = open_blocks.pop(),
                Statement::Leave { .. } => {
                    let is_a_loop = |opener: &&usize| {
                        matches!(program.statements[**opener], Statement::Loop { .. })
                    };
                    loops_with_until.extend(open_blocks.iter().rfind(is_a_loop).copied());
                }
                _ => {}
            }
        }
        let mut counts = BTreeMap::new();
        for statement in loops_with_until {
            let count = self.numbers.full_loops[statement];
            if count > 0 {
                *counts
                    .entry(program.origins.lines.get(statement).copied().unwrap_or(0))
                    .or_default() += count;
            }
        }
        counts
    }

    /// Fails if an error or the caller has ended a step in its middle.
    pub fn check_whole(&self) -> Result<(), Error> {
        if self.is_half_done {
            Err(Error::HalfDone { step: self.step })
        } else {
            Ok(())
        }
    }

    pub fn points(&self, set: PointSetId) -> &[Position] {
        &self.site.points[set].positions
    }

    /// Checks that a run of this many steps can be done.
    pub fn check_steps(&self, steps: u64) -> Result<(), Error> {
        self.check_whole()?;
        if self.compiled().program.runs_backwards {
            return Ok(());
        }
        if self.step.saturating_add(steps) > 1 << 53 {
            return Err(Error::TooManySteps {
                start: self.step,
                steps,
            });
        }
        self.check_rows(self.step, steps, 0..self.compiled().program.fields.len())
    }

    pub(crate) fn check_rows(
        &self,
        start: u64,
        steps: u64,
        fields: std::ops::Range<FieldId>,
    ) -> Result<(), Error> {
        for field in fields.filter(|field| steps > 0 && !self.site.computed_tables.contains(field))
        {
            if let Some(rows) = self
                .buffer(field)
                .spec
                .steps
                .filter(|&rows| rows < start + steps)
            {
                return Err(Error::TooFewRows {
                    field: self.compiled().program.fields[field].name.clone(),
                    rows,
                    start,
                    steps,
                });
            }
        }
        Ok(())
    }
}
