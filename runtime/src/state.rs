//! The fields, point sets and records of one simulation.
//!
//! Between runs, field `f` is in buffer `f`, at an address that never changes.

use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use stencilc_compiler::Compiled;
use stencilc_compiler::plan::Backend;
use stencilc_compiler::plan::ranks::owned_by;
use stencilc_compiler::program::{Dimension, FieldId, PointSetId, Precision, Program, Real, Reduction};
use stencilc_compiler::region::{AXES, Region, X};

use crate::cluster::Cluster;
use crate::crew::in_parallel;
use crate::points::PointSet;
use crate::storage::{Buffer, Spec, Storage, home_patch};
use crate::{Error, Executable, Guard, start};

/// The computed rows of the fields over `t` take at most this much memory, or else one row each.
const MAX_WINDOW_BYTES: f64 = (64 << 20) as f64;

#[derive(Default)]
pub struct Inputs {
    /// In place of the program's positions.
    pub points: Vec<(PointSetId, Vec<[f64; AXES]>)>,
    /// The rows of each field over `t` that will be loaded.
    pub time_rows: Vec<(FieldId, u64)>,
    pub first_step: u64,
    /// The other processes, if the plan is for several.
    pub cluster: Option<Arc<dyn Cluster>>,
    pub guard: Option<Guard>,
}

pub struct State {
    pub(crate) executable: Arc<Executable>,
    pub(crate) storage: Storage,
    pub(crate) points: Vec<PointSet>,
    /// The fields over `t` that are computed for each time block, in order.
    pub(crate) windows: Vec<FieldId>,
    /// The steps that a window holds, and so the most in a time block.
    pub(crate) window_steps: u64,
    pub(crate) records: Vec<Vec<f64>>,
    pub(crate) step: u64,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub finite: bool,
}

fn checked_points(program: &Program, set: PointSetId, positions: Vec<[f64; AXES]>) -> Result<PointSet, Error> {
    let grid = &program.grid;
    for (index, position) in positions.iter().enumerate() {
        if let Some(axis) = (0..AXES).find(|&axis| !(0.0..=(grid.size[axis] - 1) as f64).contains(&position[axis])) {
            let (set, name) =
                (program.point_sets[set].name.clone(), grid.names[axis.saturating_sub(grid.first_axis())].clone());
            return Err(Error::PointOutside {
                set,
                index,
                axis: name,
                value: position[axis],
                last: grid.size[axis] - 1,
            });
        }
    }
    Ok(PointSet::new(positions))
}

/// Goes by the whole grid, so that all ranks agree.
fn window_steps(compiled: &Compiled, windows: &[FieldId], points: &[PointSet]) -> u64 {
    let Compiled { program, plan, .. } = compiled;
    let extent = |dimension: &Dimension| match *dimension {
        Dimension::Axis(axis) => program.grid.size[axis] as f64,
        Dimension::Points(set) => points[set].positions.len() as f64,
        Dimension::Time => 1.0,
    };
    let row: f64 = windows.iter().map(|&id| program.fields[id].dimensions.iter().map(extent).product::<f64>()).sum();
    ((MAX_WINDOW_BYTES / row.max(1.0)) as u64 / program.precision.bytes() as u64).clamp(1, plan.time_block)
}

impl State {
    /// Checks that the memory is there, and allocates the fields. [`State::initialize`] gives them values.
    pub fn new(executable: Arc<Executable>, mut inputs: Inputs) -> Result<State, Error> {
        let Compiled { program, schedule, plan, layout, .. } = executable.compiled();
        assert!(plan.ranks() == 1 || inputs.cluster.is_some(), "a plan for several ranks needs a cluster");
        let mut points = Vec::new();
        for (set, declared) in program.point_sets.iter().enumerate() {
            let given =
                inputs.points.iter_mut().rfind(|(id, _)| *id == set).map(|(_, positions)| std::mem::take(positions));
            points.push(checked_points(program, set, given.unwrap_or_else(|| declared.positions.clone()))?);
        }
        let loaded_rows = |field: FieldId| inputs.time_rows.iter().rfind(|(id, _)| *id == field).map(|&(_, rows)| rows);
        let is_window = |&id: &FieldId| program.fields[id].has(Dimension::Time) && loaded_rows(id).is_none();
        let windows: Vec<_> = (0..program.fields.len()).filter(is_window).collect();
        let window_steps = window_steps(executable.compiled(), &windows, &points);
        let mut specs: Vec<_> =
            schedule.buffers.iter().map(|buffer| Spec { axes: buffer.axes, points: None, steps: None }).collect();
        for (id, (field, spec)) in program.fields.iter().zip(&mut specs).enumerate() {
            spec.points = field.point_set().map(|set| points[set].positions.len());
            spec.steps = field.has(Dimension::Time).then(|| loaded_rows(id).unwrap_or(window_steps));
        }
        let mut interpreter_bytes = 0.0;
        if plan.backend == Backend::Reference {
            interpreter_bytes = specs.len() as f64 * layout.owned.volume() * program.precision.bytes() as f64;
            specs.truncate(program.fields.len());
        }
        let storage = Storage::new(&specs, layout, interpreter_bytes, inputs.guard)?;
        let records = vec![Vec::new(); program.records.len()];
        let Inputs { first_step: step, cluster, guard, .. } = inputs;
        let state = State { executable, storage, points, windows, window_steps, records, step, cluster };
        if guard.is_none() {
            state.touch_pages();
        }
        Ok(state)
    }

    /// Goes on under another plan for the same program. The buffers must be the same.
    pub fn replan(&mut self, executable: Arc<Executable>) {
        let (old, new) = (self.compiled(), executable.compiled());
        let axes = |compiled: &Compiled| compiled.schedule.buffers.iter().map(|buffer| buffer.axes).collect::<Vec<_>>();
        assert!(old.layout == new.layout && axes(old) == axes(new) && self.windows.is_empty());
        self.window_steps = new.plan.time_block;
        self.executable = executable;
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        self.executable.compiled()
    }

    /// Faults the whole-grid buffers in, each part from the thread that will mostly use it.
    fn touch_pages(&self) {
        const PAGE: usize = 4096;
        let workers = self.compiled().plan.workers;
        in_parallel(workers, |worker| {
            for buffer in self.storage.buffers.iter().filter(|buffer| buffer.spec.steps.is_none()) {
                for byte in (buffer.bytes * worker / workers..buffer.bytes * (worker + 1) / workers).step_by(PAGE) {
                    // SAFETY: the byte is in the buffer, in this worker's share, and zero already.
                    unsafe { buffer.data().add(byte).write_volatile(0) };
                }
            }
        });
    }

    /// Gives each worker's part of a field to `work`.
    fn in_parts<R: Send>(&self, buffer: &Buffer, work: impl Fn(Region) -> R + Sync) -> Vec<R> {
        let Compiled { plan, layout, .. } = self.compiled();
        let region = buffer.project(layout.owned);
        let mut parts = [1; AXES];
        let long_enough = (0..AXES).find(|&axis| region.extent()[axis] >= 4 * plan.workers as i64);
        long_enough.into_iter().for_each(|axis| parts[axis] = plan.workers as i64);
        let part = |worker| work(owned_by(worker, parts, &Region::of_size(region.extent())).shifted(region.lo));
        in_parallel(parts.iter().product::<i64>() as usize, part)
    }

    /// Computes the start values of the fields that are not `loaded`.
    pub fn initialize(&mut self, loaded: &[FieldId]) {
        let Compiled { program, layout, .. } = self.compiled();
        let (fields, patch) = (self.storage.buffers.iter().collect::<Vec<_>>(), home_patch(layout));
        let compute = if program.precision == Precision::F32 { start::compute::<f32> } else { start::compute::<f64> };
        for (id, field) in program.fields.iter().enumerate() {
            if !loaded.contains(&id) && !field.has(Dimension::Time) {
                // SAFETY: the parts are disjoint and in the home patch, and `self` is borrowed for writing.
                self.in_parts(fields[id], |part| unsafe {
                    compute(field, fields[id], &fields, part, &patch, fields[id].layers())
                });
            }
        }
    }

    /// The first `rows` steps of a field over `t` that is computed.
    pub fn tabulate<T: Real>(&self, field: FieldId, rows: u64) -> Result<ArrayD<T>, Error> {
        let Compiled { program, layout, .. } = self.compiled();
        assert_eq!(T::PRECISION, program.precision);
        let computed: Vec<_> = self.windows.iter().copied().filter(|&id| id <= field).collect();
        self.check_rows(0, rows, 0..field)?;
        let specs: Vec<_> =
            computed.iter().map(|&id| Spec { steps: Some(rows), ..self.storage.buffers[id].spec }).collect();
        let tables = Storage::new(&specs, layout, specs.last().map_or(0.0, |spec| spec.bytes(layout)), None)?;
        let mut fields: Vec<_> = self.storage.buffers.iter().collect();
        for (&id, table) in computed.iter().zip(&tables.buffers) {
            fields[id] = table;
            // SAFETY: only the new table is written, and nothing else has it.
            unsafe {
                start::compute::<T>(
                    &program.fields[id],
                    table,
                    &fields,
                    layout.owned,
                    &home_patch(layout),
                    table.layers(),
                )
            };
        }
        let (shape, first) = self.strided(field, fields[field]);
        // SAFETY: `strided` stays inside the buffer, which outlives the view.
        Ok(unsafe { ArrayViewD::from_shape_ptr(shape, first) }.to_owned())
    }

    /// The extent of this process's part of a field on each of its dimensions.
    pub fn shape(&self, field: FieldId) -> Vec<usize> {
        self.dimensions(field, &self.storage.buffers[field]).map(|(_, extent, _)| extent).collect()
    }

    /// Where that part starts in the whole field.
    pub fn origin(&self, field: FieldId) -> Vec<usize> {
        self.dimensions(field, &self.storage.buffers[field]).map(|(origin, ..)| origin).collect()
    }

    /// The origin, the extent and the stride of each dimension.
    fn dimensions<'a>(&'a self, field: FieldId, buffer: &'a Buffer) -> impl Iterator<Item = (usize, usize, usize)> {
        let Compiled { program, layout, .. } = self.compiled();
        program.fields[field].dimensions.iter().map(|dimension| match *dimension {
            Dimension::Axis(axis) => {
                (layout.owned.lo[axis] as usize, layout.owned.extent()[axis] as usize, buffer.strides[axis] as usize)
            }
            Dimension::Time => (0, buffer.spec.steps.unwrap_or(0) as usize, buffer.step_stride as usize),
            Dimension::Points(_) => (0, buffer.spec.points.unwrap_or(0), buffer.point_stride as usize),
        })
    }

    fn strided<T: Real>(&self, field: FieldId, buffer: &Buffer) -> (StrideShape<IxDyn>, *mut T) {
        let Compiled { program, layout, .. } = self.compiled();
        assert_eq!(T::PRECISION, program.precision, "a field is viewed in its own precision");
        let (extents, strides): (Vec<_>, Vec<_>) =
            self.dimensions(field, buffer).map(|(_, extent, stride)| (extent, stride)).unzip();
        if extents.contains(&0) {
            return (IxDyn(&extents).into(), buffer.data().cast());
        }
        let first = buffer.layer::<T>(home_patch(layout).shift, buffer.steps().start, 0).at(layout.owned.lo);
        (IxDyn(&extents).strides(IxDyn(&strides)), first)
    }

    /// This process's part of a field, with its dimensions in the order of its declaration.
    pub fn view<T: Real>(&self, field: FieldId) -> ArrayViewD<'_, T> {
        let (shape, first) = self.strided(field, &self.storage.buffers[field]);
        // SAFETY: `strided` stays inside the buffer, and all that writes it borrows `self` for writing.
        unsafe { ArrayViewD::from_shape_ptr(shape, first) }
    }

    pub fn view_mut<T: Real>(&mut self, field: FieldId) -> ArrayViewMutD<'_, T> {
        let (shape, first) = self.strided(field, &self.storage.buffers[field]);
        // SAFETY: `strided` stays inside the buffer and names no element twice, and `self` is borrowed for writing.
        unsafe { ArrayViewMutD::from_shape_ptr(shape, first) }
    }

    /// The range and the mean of a field, over all ranks, each of which must ask.
    pub fn summary(&self, field: FieldId) -> Summary {
        let buffer = &self.storage.buffers[field];
        let tally =
            if self.compiled().program.precision == Precision::F32 { Self::tally::<f32> } else { Self::tally::<f64> };
        let mut tallies = self.in_parts(buffer, |part| tally(self, buffer, part));
        if let Some(cluster) = &self.cluster {
            let own = tallies.into_iter().fold(NO_TALLY, joined).map(f64::to_bits);
            tallies = cluster
                .gather(&own)
                .chunks(own.len())
                .map(|words| std::array::from_fn(|i| f64::from_bits(words[i])))
                .collect();
        }
        let [min, max, sum, count] = tallies.into_iter().fold(NO_TALLY, joined);
        Summary { min, max, mean: sum / count, finite: count == 0.0 || min.is_finite() && max.is_finite() }
    }

    fn tally<T: Real>(&self, buffer: &Buffer, part: Region) -> Tally {
        const LANES: usize = 8;
        let shift = home_patch(&self.compiled().layout).shift;
        let (mut lanes, mut has_nan) = ([[f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES], [0.0; LANES]], false);
        for layer in buffer.layers().map(|(step, point)| buffer.layer::<T>(shift, step, point)) {
            for start in part.rows() {
                // SAFETY: the part is in the home patch, and all that writes it borrows `self` for writing.
                let row = unsafe { std::slice::from_raw_parts(layer.at(start), part.extent()[X] as usize) };
                for chunk in row.chunks(LANES) {
                    for (lane, value) in chunk.iter().map(|value| value.widen()).enumerate() {
                        lanes[0][lane] = if value < lanes[0][lane] { value } else { lanes[0][lane] };
                        lanes[1][lane] = if value > lanes[1][lane] { value } else { lanes[1][lane] };
                        lanes[2][lane] += value;
                        has_nan |= value.is_nan();
                    }
                }
            }
        }
        let count = part.volume() * buffer.layers().count() as f64;
        let first =
            if has_nan { [f64::NAN, f64::NAN, f64::NAN, count] } else { [NO_TALLY[0], NO_TALLY[1], 0.0, count] };
        (0..LANES).map(|lane| [lanes[0][lane], lanes[1][lane], lanes[2][lane], 0.0]).fold(first, joined)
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
        &self.records
    }

    pub fn records_mut(&mut self) -> &mut [Vec<f64>] {
        &mut self.records
    }

    pub fn points(&self, set: PointSetId) -> &[[f64; AXES]] {
        &self.points[set].positions
    }

    /// Checks that a run of this many steps can be done.
    pub fn check_steps(&self, steps: u64) -> Result<(), Error> {
        if self.step.saturating_add(steps) > 1 << 53 {
            return Err(Error::TooManySteps { start: self.step, steps });
        }
        self.check_rows(self.step, steps, 0..self.compiled().program.fields.len())
    }

    fn check_rows(&self, start: u64, steps: u64, fields: std::ops::Range<FieldId>) -> Result<(), Error> {
        for field in fields.filter(|field| steps > 0 && !self.windows.contains(field)) {
            if let Some(rows) = self.storage.buffers[field].spec.steps.filter(|&rows| rows < start + steps) {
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

/// The least value, the greatest, the sum and the count.
type Tally = [f64; 4];

const NO_TALLY: Tally = [f64::INFINITY, f64::NEG_INFINITY, 0.0, 0.0];

fn joined(a: Tally, b: Tally) -> Tally {
    [Reduction::Min.combine(a[0], b[0]), Reduction::Max.combine(a[1], b[1]), a[2] + b[2], a[3] + b[3]]
}
