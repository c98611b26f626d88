//! Runs one operation, in the precision of its statement.

use std::rc::Rc;

use stencilc_compiler::points::stored;
use stencilc_compiler::program::{
    Direction, FieldId, Layers, Leaf, LookupBatch, Node, Operation, PointSetId, Real, Reduction,
};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X};
use stencilc_compiler::total::Total;

use super::array::Array;
use super::statements::Interpreter;
use super::trace::{Cell, Source};
use super::values::Layer;
use crate::cluster::merge_totals;
use crate::code::control_word::denormals;
use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::executor::scatter::{deposited, folded};
use crate::storage::HOME;
use crate::storage::points::injected;

/// A statement is computed in batches of about this many points, so that its intermediate arrays stay small.
const BATCH_POINTS: f64 = (1 << 18) as f64;
const LEAST_BATCH_THICKNESS: i64 = 8;

/// One of the grid points round a source or a receiver.
struct CornerValue<C> {
    at: Point,
    weight: f64,
    /// The statement's value there.
    value: C,
}

impl<S: Cell> Interpreter<'_, S> {
    /// `C` has the statement's precision. The first rank does all the work, and gives its results to the others.
    pub(super) fn operate<C: Cell>(
        &mut self,
        index: usize,
        operation: &Operation,
        numbers: &mut Numbers,
    ) -> Result<(), Error> {
        let step = self.values.step;
        let region = if operation.is_off_grid() {
            Region::at(HOME)
        } else {
            operation.covered()
        };
        let layers = self.layers_of(operation.layers());
        if let Some(field) = operation.target() {
            if self.site.is_idle() {
                return Ok(());
            }
            if operation.is_fresh() {
                self.begin_life(field);
            }
        }
        match *operation {
            Operation::Assign { field, value, .. } => match self.program.graph[value] {
                Node::Leaf(Leaf::Collected(statement)) => {
                    self.collect::<C>(index, field, &layers, statement as usize, numbers)
                }
                _ => self.assign::<C>(index, field, region, &layers),
            },
            Operation::Inject { field, set, .. } => self.inject::<C>(index, field, set, &layers),
            Operation::Project {
                field,
                reduction,
                divisor,
                ..
            } => self.project::<C>(index, field, reduction, divisor, region, &layers),
            Operation::Scatter { field, .. } => self.scatter::<C>(index, field, region, &layers),
            Operation::Reduce {
                reduction, kept, ..
            } => {
                let totals = self.reduce::<C>(index, reduction, kept, region, &layers);
                numbers.set_totals(self.program, index, step, &totals)?;
            }
            Operation::Sample { set, is_check, .. } => {
                numbers.samples[index] = self.sample::<C>(index, set, is_check, &layers);
                self.share_with_idle_ranks(&mut numbers.samples[index]);
                numbers.finish_sample(self.program, index, step)?;
            }
        }
        Ok(())
    }

    /// In C order.
    pub(super) fn layers_of(&self, layers: Layers) -> Vec<Layer> {
        let points = self.site.point_count(&layers);
        let mut all = Vec::new();
        for data in layers.data_indices() {
            all.extend((0..points).map(|point| Layer { data, point }));
        }
        all
    }

    /// Fills a local with zeros.
    fn begin_life(&mut self, field: FieldId) {
        let declared = self.program.field(field);
        let region = if declared.is_off_grid() {
            Region::at(HOME)
        } else {
            declared.span
        };
        let zeros = Array::from_fn(region, |_| S::default());
        self.values.fields[field] = Rc::new(vec![zeros; self.values.layer_count(field)]);
    }

    /// The statement's value on a region of one layer.
    fn value<C: Cell>(&self, index: usize, region: Region, layer: &Layer) -> Vec<C> {
        let expression = &self.outline.expressions[index];
        self.values
            .evaluate(expression, region, layer)
            .swap_remove(0)
    }

    /// What a statement leaves at a point of its field.
    fn as_stored<C: Cell>(
        &mut self,
        index: usize,
        field: FieldId,
        layer: &Layer,
        at: Point,
        cell: C,
    ) -> S {
        let rounded = self
            .program
            .field(field)
            .element
            .round(cell.number().widen());
        let cell = S::new(Real::round_from(rounded), cell.source());
        if S::IS_TRACED {
            self.trail
                .stored(self.program, index, (layer.data, layer.point), at, cell)
        } else {
            cell
        }
    }

    /// The values of an assignment on a region of one layer, as it stores them.
    pub(super) fn compute<C: Cell>(
        &mut self,
        index: usize,
        field: FieldId,
        region: Region,
        layer: &Layer,
    ) -> Array<S> {
        let mut cells = self.value::<C>(index, region, layer).into_iter();
        Array::from_fn(region, |at| {
            self.as_stored(
                index,
                field,
                layer,
                at,
                cells.next().expect("each point has a value"),
            )
        })
    }

    fn paste(&mut self, field: FieldId, layer: &Layer, computed: &Array<S>) {
        let number = self.values.layer_number(field, layer);
        if self.program.field(field).is_table {
            self.values.write_buffer(field, number, computed);
        } else {
            Rc::make_mut(&mut self.values.fields[field])[number]
                .paste(computed.region, &computed.values);
        }
    }

    fn assign<C: Cell>(&mut self, index: usize, field: FieldId, region: Region, layers: &[Layer]) {
        for layer in layers {
            for batch in batches(region) {
                let computed = self.compute::<C>(index, field, batch, layer);
                self.paste(field, layer, &computed);
            }
        }
    }

    /// Assigns the array of an earlier statement.
    fn collect<C: Cell>(
        &mut self,
        index: usize,
        field: FieldId,
        layers: &[Layer],
        from: usize,
        numbers: &Numbers,
    ) {
        for (layer, &value) in layers.iter().zip(&numbers.samples[from]) {
            let source = if value.is_finite() {
                Source::None
            } else {
                self.trail.source_of_result(from)
            };
            let cell = self.as_stored(
                index,
                field,
                layer,
                HOME,
                C::new(Real::round_from(value), source),
            );
            self.paste(field, layer, &Array::from_fn(Region::at(HOME), |_| cell));
        }
    }

    /// A total for each result.
    fn reduce<C: Cell>(
        &mut self,
        index: usize,
        reduction: Reduction,
        kept: Layers,
        region: Region,
        layers: &[Layer],
    ) -> Vec<Total> {
        let flushing = denormals(self.program);
        let points = self.site.point_count(&kept);
        let mut totals = vec![Total::new(reduction); kept.data_count() * points];
        let is_off_grid = self.program.statements[index]
            .operation()
            .is_some_and(Operation::is_off_grid);
        let mut source = Source::None;
        for layer in layers.iter().filter(|_| !self.site.is_idle()) {
            let total = &mut totals[kept.number_of(&layer.data) * points + layer.point % points];
            for batch in batches(region) {
                let terms = self.value::<C>(index, batch, layer);
                if reduction == Reduction::FirstNonzero {
                    for (mut at, term) in batch.points().zip(&terms) {
                        if is_off_grid {
                            at[X] = layer.point as i64;
                        }
                        total.add_at(at, flushing.operand(term.number()).widen());
                    }
                } else {
                    total.add_computed(&C::numbers(&terms), flushing);
                }
                for term in &terms {
                    source = source.min(term.source());
                }
            }
        }
        if let Some(cluster) = self.site.cluster.as_deref() {
            merge_totals(cluster, &mut totals);
        }
        let not_finite = totals
            .iter()
            .map(Total::value)
            .find(|value| !value.is_finite());
        self.trail
            .set_result(index, not_finite.unwrap_or(0.0), source);
        totals
    }

    fn project<C: Cell>(
        &mut self,
        index: usize,
        field: FieldId,
        reduction: Reduction,
        divisor: u64,
        region: Region,
        layers: &[Layer],
    ) {
        let target = self.program.field(field);
        let results = target.flattened(region);
        let no_terms = Array::from_fn(results, |_| (Total::new(reduction), Source::None));
        let mut totals = vec![None; self.values.layer_count(field)];
        for layer in layers {
            let (_, totals) = totals[self.values.layer_number(field, layer)]
                .get_or_insert_with(|| (*layer, no_terms.clone()));
            for batch in batches(region) {
                for (at, term) in batch.points().zip(self.value::<C>(index, batch, layer)) {
                    let position = totals.index(target.flattened(Region::at(at)).lo);
                    let (total, source) = &mut totals.values[position];
                    total.add_computed(&[term.number()], denormals(self.program));
                    *source = term.source().min(*source);
                }
            }
        }
        for (layer, totals) in totals.into_iter().flatten() {
            let computed = Array::from_fn(results, |at| {
                let (total, source) = totals.values[totals.index(at)];
                let value = total.quotient(divisor, C::Number::PRECISION);
                self.as_stored(
                    index,
                    field,
                    &layer,
                    at,
                    S::Double::new(Real::round_from(value), source),
                )
            });
            self.paste(field, &layer, &computed);
        }
    }

    /// Replaces one element with what `new` makes of it.
    fn update<C: Cell>(
        &mut self,
        index: usize,
        field: FieldId,
        (layer, at): (usize, Point),
        new: impl FnOnce(C) -> C,
    ) {
        let array = &self.values.fields[field][layer];
        let position = array.index(at);
        let cell = new(array.values[position].converted());
        let layers = self.program.field(field).layers();
        let points = self.site.point_count(&layers);
        let indices = Layer {
            data: layers.nth(layer / points),
            point: layer % points,
        };
        let cell = self.as_stored(index, field, &indices, at, cell);
        Rc::make_mut(&mut self.values.fields[field])[layer].values[position] = cell;
    }

    fn inject<C: Cell>(&mut self, index: usize, field: FieldId, set: PointSetId, layers: &[Layer]) {
        let flushing = denormals(self.program);
        for layer in layers {
            let number = self.values.layer_number(field, layer);
            for point in 0..self.site.points[set].positions.len() {
                for CornerValue { at, weight, value } in
                    self.corner_values::<C>(index, set, &Layer { point, ..*layer })
                {
                    self.update(index, field, (number, at), |old: C| {
                        let sum = injected(old.number(), weight, value.number(), flushing);
                        C::new(sum, old.source().min(value.source()))
                    });
                }
            }
        }
    }

    fn scatter<C: Cell>(&mut self, index: usize, field: FieldId, region: Region, layers: &[Layer]) {
        let program = self.program;
        let target = program.field(field);
        let flushing = denormals(program);
        let operation = program.statements[index]
            .operation()
            .expect("a scatter is an operation");
        let deposit = program
            .graph
            .deposit(operation.value())
            .expect("a scatter deposits");
        let add = |term: C::Number| {
            move |old: C| {
                C::new(
                    Real::round_from(deposited(old.number().widen(), term, flushing)),
                    old.source(),
                )
            }
        };
        let is_summed_first = target.is_off_grid() && !operation.is_off_grid();
        let mut totals = vec![
            Total::new(Reduction::Sum);
            if is_summed_first {
                self.values.layer_count(field)
            } else {
                0
            }
        ];
        for layer in layers {
            for row in declared_rows(region, program.grid.declared_order()) {
                let results =
                    self.values
                        .evaluate::<C>(&self.outline.expressions[index], row, layer);
                let results: Vec<_> = results.iter().map(|cells| C::numbers(cells)).collect();
                let places = LookupBatch::new(
                    deposit.version,
                    deposit.lookup,
                    results[1..].iter().map(|steps| &steps[..]),
                );
                for (number, at) in row.points().enumerate() {
                    let Some((at, term)) =
                        folded(target, places.point(number, at), results[0][number])
                    else {
                        continue;
                    };
                    let along_data = places.data_layer(number, &target.layers(), &layer.data);
                    let number = self
                        .values
                        .layer_number_from(field, along_data, layer.point);
                    if is_summed_first {
                        totals[number].add_computed(&[term], flushing);
                    } else {
                        self.update(index, field, (number, at), add(term));
                    }
                }
            }
        }
        for (number, total) in totals.iter().enumerate() {
            let sum = Real::round_from(total.value_for(C::Number::PRECISION));
            self.update(index, field, (number, HOME), add(sum));
        }
    }

    /// The value at each point of the set, in each layer.
    fn sample<C: Cell>(
        &self,
        index: usize,
        set: PointSetId,
        is_check: bool,
        layers: &[Layer],
    ) -> Vec<f64> {
        let mut samples = Vec::new();
        for layer in layers {
            for point in 0..self.site.points[set].positions.len() {
                let mut sample = 0.0;
                if !self.site.is_idle() {
                    for corner in self.corner_values::<C>(index, set, &Layer { point, ..*layer }) {
                        let value = corner.value.number().widen();
                        if is_check {
                            sample = Reduction::FirstNonzero.combine(sample, value);
                        } else {
                            sample += corner.weight * value;
                        }
                    }
                }
                samples.push(sample);
            }
        }
        samples
    }

    fn corner_values<C: Cell>(
        &self,
        index: usize,
        set: PointSetId,
        layer: &Layer,
    ) -> Vec<CornerValue<C>> {
        let position = self.site.points[set].positions[layer.point];
        let interpolation = self.program.point_sets[set].interpolation;
        let mut values = Vec::new();
        for corner in interpolation.corners(position) {
            let at = stored(corner, &self.program.grid);
            values.push(CornerValue {
                at,
                weight: interpolation.weight(position, corner),
                value: self.value::<C>(index, Region::at(at), layer)[0],
            });
        }
        values
    }

    /// The first rank has the whole grid. It gives its results to the others.
    pub(super) fn share_with_idle_ranks(&self, results: &mut [f64]) {
        let Some(cluster) = &self.site.cluster else {
            return;
        };
        let mut words: Vec<u64> = results.iter().map(|result| result.to_bits()).collect();
        if self.site.is_idle() {
            words.fill(0);
        }
        cluster.merge_bits(&mut words);
        for (result, word) in results.iter_mut().zip(words) {
            *result = f64::from_bits(word);
        }
    }
}

/// The lines of a region along the last of these axes, in the C order of the others.
fn declared_rows(region: Region, [outer, middle, _]: [Axis; AXES]) -> impl Iterator<Item = Region> {
    let planes = Direction::rising(outer).slices(region, 1);
    planes.flat_map(move |plane| Direction::rising(middle).slices(plane, 1))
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
