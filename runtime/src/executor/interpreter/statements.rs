//! Runs the statements of a step, one after the other.

use std::ops::Range;
use std::rc::Rc;

use stencilc_compiler::points::stored;
use stencilc_compiler::program::{
    Direction, FieldId, Formula, Offsets, Operation, PointSetId, Program, Real, Reduction,
    Statement,
};
use stencilc_compiler::region::{Axis, Point, Region};
use stencilc_compiler::total::Total;

use super::array::Array;
use super::control::Cursor;
use super::outline::Outline;
use super::trace::{Cell, Culprit, Source, Trail};
use super::values::{Overwritten, Values};
use crate::code::control_word::denormals;
use crate::error::Error;
use crate::executor::numbers::{Numbers, is_due};
use crate::executor::site::Site;
use crate::executor::watch::Watch;
use crate::storage::Buffer;
use crate::storage::points::injected;

/// A statement is computed in batches of about this many points, so that its intermediate arrays stay small.
const BATCH_POINTS: f64 = (1 << 18) as f64;
const LEAST_BATCH_THICKNESS: i64 = 8;

pub struct Interpreter<'a, C> {
    site: &'a Site,
    program: &'a Program,
    outline: Outline,
    values: Values<'a, C>,
    /// Used only if the cells are traced.
    trail: Trail,
}

/// An assignment in an ordered block.
struct OrderedAssignment {
    statement: usize,
    field: FieldId,
    region: Region,
}

/// One of the grid points round a source or a receiver.
struct CornerValue<C> {
    at: Point,
    weight: f64,
    /// The statement's value there.
    value: C,
}

impl<'a, C: Cell> Interpreter<'a, C> {
    /// # Safety
    /// `buffers` has the buffer of each field, and nothing else uses the site's buffers during this or any later call.
    pub unsafe fn load(site: &'a Site, buffers: Vec<&'a Buffer>) -> Self {
        let program = site.program();
        Interpreter {
            site,
            program,
            outline: Outline::of(program),
            // SAFETY: the caller's promise.
            values: unsafe { Values::load(site, buffers) },
            trail: Trail::new(program),
        }
    }

    /// Copies the fields back to their buffers.
    pub fn store(&self) {
        for field in self.program.field_ids() {
            self.values.write_buffer(field, &self.values.fields[field]);
        }
    }

    /// Does one step, and takes its records.
    pub fn step(
        &mut self,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let program = self.program;
        self.values.begin_step(step);
        let mut cursor = Cursor::at_the_start_of(step);
        while cursor.statement < program.statements.len() {
            self.execute(cursor.statement, numbers, watch)?;
            cursor.advance(program, &self.outline.closers, numbers, watch)?;
        }
        numbers.take_records(program, &self.site.points, step);
        Ok(())
    }

    /// Does one step with traced cells, and finds what made the NaN or infinity that it leaves, if it made one.
    pub fn trace(
        &mut self,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Option<Culprit> {
        self.trail.begin_step(&numbers.scalars);
        if self.step(step, numbers, watch).is_err() {
            return self.trail.culprit_of_the_last_until();
        }
        let mut field_sources = Vec::new();
        for array in &self.values.fields[..self.program.fields.len()] {
            let sources = array.values.iter().map(|cell| cell.source());
            let made_in_the_step = sources.filter(|&source| source != Source::Inherited);
            field_sources.push(made_in_the_step.min().unwrap_or_default());
        }
        self.trail.first_culprit(self.program, &field_sources)
    }

    /// Does all of a statement but its branch.
    fn execute(
        &mut self,
        index: usize,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let program = self.program;
        let step = self.values.step;
        // A field whose old version is still kept would be copied when it is assigned.
        let versions = &mut self.values.versions;
        versions.retain(|&version, _| self.outline.is_live(version, index));

        let statement = &program.statements[index];
        match statement {
            Statement::OnGrid(operation) if is_due(step, operation.every()) => {
                self.operate(index, operation, numbers)
            }
            Statement::Get { .. } | Statement::Set { .. } | Statement::Tape(_) => {
                // SAFETY: `load` was promised the buffers.
                unsafe { watch.execute(self.site, index, step, 0, numbers) }?
            }
            Statement::Along { axes } => {
                self.ordered_block(index + 1..self.outline.closers[index], axes, numbers)
            }
            _ => {}
        }
        self.follow_numbers(index, numbers);
        if let Some(field) = statement.versioned() {
            let array = self.values.fields[field].clone();
            self.values
                .versions
                .insert(program.version_of(index), array);
        }
        Ok(())
    }

    fn follow_numbers(&mut self, index: usize, numbers: &Numbers) {
        if C::IS_TRACED {
            self.trail
                .follow_numbers(self.program, index, &numbers.results);
        }
    }

    fn compute_uniforms(&mut self, index: usize, numbers: &mut Numbers) {
        let expression = &self.outline.expressions[index];
        let values = numbers.values(&expression.uniform_formula, self.values.step);
        for (&root, value) in expression.uniforms.iter().zip(values) {
            let mut source = Source::None;
            if C::IS_TRACED && !value.is_finite() {
                let formula = Formula::extract(&self.program.timeline, root);
                source = self.trail.source_of(&formula);
            }
            let cell = C::new(Real::round_from(value), source);
            self.values.uniforms.insert(root, cell);
        }
    }

    /// The versions that such a block makes are not kept whole, which would copy a field for each plane.
    fn ordered_block(
        &mut self,
        statements: Range<usize>,
        axes: &[Direction],
        numbers: &mut Numbers,
    ) {
        let mut assignments = Vec::new();
        let mut hull = Region::EMPTY;
        for statement in statements {
            match self.program.statements[statement] {
                Statement::OnGrid(Operation::Assign { field, region, .. }) => {
                    hull = hull.hull(&region);
                    assignments.push(OrderedAssignment {
                        statement,
                        field,
                        region,
                    });
                }
                Statement::Get { .. } => {
                    numbers.execute(self.program, statement, self.values.step);
                    self.follow_numbers(statement, numbers);
                }
                _ => {}
            }
            self.compute_uniforms(statement, numbers);
        }
        if !self.site.is_idle() {
            self.plane_by_plane(&assignments, axes, hull);
        }
    }

    /// Cuts `region` into planes along each of `axes` in turn, and does all the assignments on each.
    fn plane_by_plane(
        &mut self,
        assignments: &[OrderedAssignment],
        axes: &[Direction],
        region: Region,
    ) {
        if let [outer, inner @ ..] = axes {
            for plane in outer.slices(region, 1) {
                self.plane_by_plane(assignments, inner, plane);
            }
            return;
        }
        for assignment in assignments {
            let region = assignment.region.intersect(&region);
            if region.is_empty() {
                continue;
            }
            let computed = self.compute(assignment.statement, region);
            let target = &mut self.values.fields[assignment.field];
            let values = target.shifted(region, Offsets::NONE).into_owned();
            Rc::make_mut(target).paste(region, &computed.values);
            self.values.overwritten.push(Overwritten {
                statement: assignment.statement,
                field: assignment.field,
                old: Array { region, values },
            });
        }
        self.values.overwritten.clear();
    }

    fn operate(&mut self, index: usize, operation: &Operation, numbers: &mut Numbers) {
        self.compute_uniforms(index, numbers);
        match *operation {
            Operation::Project { .. } | Operation::Scatter { .. } => todo!("FIELDS"),
            Operation::Assign { .. } | Operation::Inject { .. } if self.site.is_idle() => {}
            Operation::Assign {
                field,
                region,
                fresh,
                ..
            } => self.assign(index, field, region, fresh),
            Operation::Inject { field, set, .. } => self.inject(index, field, set),
            Operation::Reduce {
                reduction, region, ..
            } => {
                let mut result = [self.reduce(index, reduction, region)];
                share_with_idle_ranks(self.site, &mut result);
                numbers.results[index] = result[0];
            }
            Operation::Sample { set, .. } => {
                let mut samples = self.sample(index, set);
                share_with_idle_ranks(self.site, &mut samples);
                numbers.results[index] = samples.iter().sum();
                numbers.samples[index] = samples;
            }
        }
    }

    /// A `fresh` field is a local that begins its life here.
    fn assign(&mut self, index: usize, field: FieldId, region: Region, fresh: bool) {
        let declared = self.program.field(field);
        if fresh {
            let zeros = Array::from_fn(declared.span, |_| C::default());
            self.values.fields[field] = Rc::new(zeros);
        }
        for batch in batches(region) {
            let computed = self.compute(index, batch);
            if declared.is_table {
                self.values.write_buffer(field, &computed);
            } else {
                Rc::make_mut(&mut self.values.fields[field]).paste(batch, &computed.values);
            }
        }
    }

    fn reduce(&mut self, index: usize, reduction: Reduction, region: Region) -> f64 {
        let mut total = Total::new(reduction);
        let mut source = Source::None;
        if !self.site.is_idle() {
            for batch in batches(region) {
                let terms = self.compute(index, batch).values;
                total.add_computed(&C::numbers(&terms), denormals(self.program));
                for term in &terms {
                    source = source.min(term.source());
                }
            }
        }
        self.trail.set_result(index, total.value(), source);
        total.value()
    }

    fn inject(&mut self, index: usize, field: FieldId, set: PointSetId) {
        let denormals = denormals(self.program);
        for point in 0..self.site.points[set].positions.len() {
            for CornerValue { at, weight, value } in self.corner_values(index, set, point) {
                let target = Rc::make_mut(&mut self.values.fields[field]);
                let position = target.index(at);
                let old = target.values[position];
                let sum = injected(old.number(), weight, value.number(), denormals);
                let new = C::new(sum, old.source().min(value.source()));
                target.values[position] = self.trail.stored(self.program, index, at, new);
            }
        }
    }

    /// The value at each point of the set.
    fn sample(&self, index: usize, set: PointSetId) -> Vec<f64> {
        let mut samples = vec![0.0; self.site.points[set].positions.len()];
        if !self.site.is_idle() {
            for (point, sample) in samples.iter_mut().enumerate() {
                for corner in self.corner_values(index, set, point) {
                    *sample += corner.weight * corner.value.number().widen();
                }
            }
        }
        samples
    }

    fn corner_values(&self, index: usize, set: PointSetId, point: usize) -> Vec<CornerValue<C>> {
        let expression = &self.outline.expressions[index];
        let position = self.site.points[set].positions[point];
        let interpolation = self.program.point_sets[set].interpolation;
        let mut values = Vec::new();
        for corner in interpolation.corners(position) {
            let at = stored(corner, &self.program.grid);
            values.push(CornerValue {
                at,
                weight: interpolation.weight(position, corner),
                value: self.values.evaluate(expression, Region::at(at), point)[0],
            });
        }
        values
    }

    /// The values of a statement on a region, as it stores them.
    fn compute(&mut self, index: usize, region: Region) -> Array<C> {
        let expression = &self.outline.expressions[index];
        let values = self.values.evaluate(expression, region, 0);
        let mut array = Array { region, values };
        self.trail.store(self.program, index, &mut array);
        array
    }
}

/// The first rank has the whole grid. It gives its results to the others.
fn share_with_idle_ranks(site: &Site, results: &mut [f64]) {
    let Some(cluster) = &site.cluster else {
        return;
    };
    let mut words: Vec<u64> = results.iter().map(|result| result.to_bits()).collect();
    if site.is_idle() {
        words.fill(0);
    }
    cluster.merge_bits(&mut words);
    for (result, word) in results.iter_mut().zip(words) {
        *result = f64::from_bits(word);
    }
}

/// Cuts a region across its outermost axis that is long enough.
fn batches(region: Region) -> Vec<Region> {
    let extent = region.extent();
    let axis = Axis::all()
        .find(|&axis| extent[axis] > LEAST_BATCH_THICKNESS)
        .unwrap_or(Axis::Z);
    let fitting = (BATCH_POINTS * extent[axis] as f64 / region.volume()) as i64;
    let thickness = fitting.max(LEAST_BATCH_THICKNESS);
    let mut batches = Vec::new();
    for first in (region.lo[axis]..region.hi[axis]).step_by(thickness as usize) {
        let mut batch = region;
        batch.lo[axis] = first;
        batch.hi[axis] = (first + thickness).min(region.hi[axis]);
        batches.push(batch);
    }
    batches
}
