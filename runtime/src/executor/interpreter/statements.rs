//! Runs the statements of a step, one after the other.

use std::ops::Range;
use std::rc::Rc;

use stencilc_compiler::program::{
    Direction, FieldId, Formula, Offsets, Operation, Precision, Program, Real, Statement, is_due,
};
use stencilc_compiler::region::Region;

use super::array::Array;
use super::control::Cursor;
use super::outline::Outline;
use super::trace::{Cell, Culprit, Source, Traced, Trail};
use super::values::{Layer, Overwritten, Values};
use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::executor::site::Site;
use crate::executor::watch::Watch;
use crate::storage::Buffer;

/// It keeps its fields as `C`, which is wide enough for each of them and for each statement.
pub struct Interpreter<'a, C> {
    pub(super) site: &'a Site,
    pub(super) program: &'a Program,
    pub(super) outline: Outline,
    pub(super) values: Values<'a, C>,
    /// Used only if the cells are traced.
    pub(super) trail: Trail,
}

/// An assignment in an ordered block.
struct OrderedAssignment {
    statement: usize,
    field: FieldId,
    region: Region,
    layers: Vec<Layer>,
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
    pub fn store(&mut self) {
        for (id, field) in FieldId::enumerate(&self.program.fields) {
            if field.is_off_grid() && !field.is_table {
                // Every rank holds such a field.
                let arrays = self.values.fields[id].iter();
                let mut values: Vec<_> = arrays
                    .map(|array| array.values[0].number().widen())
                    .collect();
                self.share_with_idle_ranks(&mut values);
                for (array, value) in Rc::make_mut(&mut self.values.fields[id])
                    .iter_mut()
                    .zip(values)
                {
                    array.values[0] = C::new(Real::round_from(value), Source::None);
                }
            }
            for (layer, array) in self.values.fields[id].iter().enumerate() {
                self.values.write_buffer(id, layer, array);
            }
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
        for arrays in &self.values.fields[..self.program.fields.len()] {
            let cells = arrays.iter().flat_map(|array| &array.values);
            let sources = cells.map(|cell| cell.source());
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
                self.compute_uniforms(index, numbers);
                match program.precision_of(index) {
                    Precision::F32 => self.operate::<C::Single>(index, operation, numbers)?,
                    Precision::F64 => self.operate::<C::Double>(index, operation, numbers)?,
                }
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
            self.values
                .uniforms
                .insert(root, Traced::new(value, source));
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
                Statement::OnGrid(Operation::Assign {
                    field,
                    region,
                    layers,
                    ..
                }) => {
                    hull = hull.hull(&region);
                    assignments.push(OrderedAssignment {
                        statement,
                        field,
                        region,
                        layers: self.layers_of(layers),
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
            let &OrderedAssignment {
                statement, field, ..
            } = assignment;
            // One layer may read another, so all are computed before any is stored.
            let mut computed = Vec::new();
            for layer in &assignment.layers {
                computed.push(match self.program.precision_of(statement) {
                    Precision::F32 => self.compute::<C::Single>(statement, field, region, layer),
                    Precision::F64 => self.compute::<C::Double>(statement, field, region, layer),
                });
            }
            for (layer, computed) in assignment.layers.iter().zip(computed) {
                let layer = self.values.layer_number(field, layer);
                let target = &mut Rc::make_mut(&mut self.values.fields[field])[layer];
                let values = target.shifted(region, Offsets::NONE).into_owned();
                target.paste(region, &computed.values);
                let old = Array { region, values };
                self.values.overwritten.push(Overwritten {
                    statement,
                    field,
                    layer,
                    old,
                });
            }
        }
        self.values.overwritten.clear();
    }
}
