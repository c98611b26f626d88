//! Evaluates a sweep's formula on one batch.

use stencilc_compiler::program::{Leaf, LookupBatch, Offsets, Real, Scratch};
use stencilc_compiler::region::{AXES, Axis, Region};
use stencilc_compiler::schedule::FormulaValue;

use super::batches::{Along, Batch};
use crate::cluster::Cluster;
use crate::code::control_word::denormals;
use crate::executor::engine::context::SweepContext;
use crate::storage::element::{Element, with_element};
use crate::storage::{Buffer, HOME, LayerIndex, UntypedLayer};

/// One thread's memory for a sweep.
pub struct Evaluator<'a, T> {
    reader: Reader<'a>,
    registers: Scratch<T>,
    /// Of the elements that a batch reads, and of those that it looks up.
    offsets: [Vec<i64>; 2],
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    context: &'a SweepContext<'a>,
    value: &'a FormulaValue,
    /// The array of each statement.
    arrays: &'a [Vec<f64>],
}

impl<'a, T: Real> Evaluator<'a, T> {
    pub fn new(
        context: &'a SweepContext<'a>,
        value: &'a FormulaValue,
        arrays: &'a [Vec<f64>],
    ) -> Self {
        let mut registers = Scratch::default();
        registers.denormals = denormals(context.launch.site.program());
        Evaluator {
            reader: Reader {
                context,
                value,
                arrays,
            },
            registers,
            offsets: Default::default(),
        }
    }

    /// The values of each result of the formula.
    ///
    /// # Safety
    /// The batch is of the context's sweep, within the bounds that were checked if that is on the grid. Nothing writes
    /// what it reads meanwhile.
    pub unsafe fn evaluate(&mut self, batch: &Batch) -> impl Iterator<Item = &[T]> {
        let reader = self.reader;
        let [of_reads, of_lookups] = &mut self.offsets;
        // SAFETY: the caller's promise.
        let fill = move |leaf, out: &mut [T]| unsafe { reader.fill(leaf, batch, of_reads, out) };
        // SAFETY: the caller's promise.
        let look_up = move |lookup: &LookupBatch<T>, out: &mut [T]| unsafe {
            reader.look_up(lookup, batch, of_lookups, out)
        };
        reader
            .value
            .formula
            .evaluate_with_lookups(&mut self.registers, batch.length, fill, look_up)
    }
}

/// The cluster, if an off-grid sweep must ask its ranks for the points of a buffer.
pub fn holders<'a>(context: &SweepContext<'a>, buffer: &Buffer) -> Option<&'a dyn Cluster> {
    let is_spread = context.sweep().layers.is_off_grid && buffer.spec.axes != [false; AXES];
    context.launch.site.cluster.as_deref().filter(|_| is_spread)
}

impl Reader<'_> {
    /// # Safety
    /// As for [`Evaluator::evaluate`].
    unsafe fn fill<T: Real>(
        &self,
        leaf: Leaf,
        batch: &Batch,
        offsets: &mut Vec<i64>,
        out: &mut [T],
    ) {
        let mut count_up = |axis: Along, first: i64, convert: fn(i64) -> T| {
            for (number, out) in (0..).zip(out.iter_mut()) {
                *out = convert(first + number * batch.step(axis));
            }
        };
        let as_number = |index: i64| T::round_from(index as f64);
        match leaf {
            Leaf::Coordinate(axis) => count_up(Along::Grid(axis), batch.at[axis], as_number),
            Leaf::Index(axis) => count_up(Along::Grid(axis), batch.at[axis], |index| {
                T::with_bits(index as u64)
            }),
            Leaf::PointIndex => count_up(Along::Points, batch.point as i64, as_number),
            Leaf::DataCoordinate(axis) => {
                let first = batch
                    .data
                    .along(axis)
                    .expect("the sweep runs along the axis");
                count_up(Along::Data(axis), first.into(), as_number);
            }
            Leaf::Uniform(index) => out.fill(T::with_bits(self.context.uniforms()[index as usize])),
            Leaf::Collected(statement) => {
                for (out, &value) in out
                    .iter_mut()
                    .zip(&self.arrays[statement as usize][batch.number..])
                {
                    *out = T::round_from(value);
                }
            }
            _ => {
                let read = self.value.formula.read(leaf);
                let (version, at) = read.expect("no other leaf stands in a step");
                let buffer = self.context.buffer(self.value.slot_of(version));
                assert!(
                    !self.context.sweep().layers.is_off_grid || buffer.layout.layers.is_off_grid,
                    "only a lookup reads the grid from off it"
                );
                locate::<T>(buffer, batch, at, None, offsets);
                // SAFETY: `locate` keeps to the buffer's layers, and the caller vouches for the points.
                unsafe { gather(self.first_layer(buffer), offsets, out) };
            }
        }
    }

    /// # Safety
    /// As for [`Evaluator::evaluate`].
    unsafe fn look_up<T: Real>(
        &self,
        read: &LookupBatch<T>,
        batch: &Batch,
        offsets: &mut Vec<i64>,
        out: &mut [T],
    ) {
        let buffer = self.context.buffer(self.value.slot_of(read.version));
        if self.context.sweep().layers.is_off_grid {
            let reach = Region::at(read.lookup.least().from(HOME))
                .hull(&Region::at(read.lookup.greatest().from(HOME)));
            assert!(
                buffer
                    .project(buffer.layout.grid)
                    .contains(&buffer.project(reach)),
                "a lookup off the grid stays on its field"
            );
        }
        locate(buffer, batch, read.lookup.least(), Some(read), offsets);
        let layer = self.first_layer(buffer);
        let Some(cluster) = holders(self.context, buffer) else {
            // SAFETY: the steps are clamped, and this rank holds all that they reach.
            return unsafe { gather(layer, offsets, out) };
        };
        let counted = buffer.counted();
        let mut words = vec![0; out.len()];
        for (number, word) in words.iter_mut().enumerate() {
            if counted.contains(&buffer.project(Region::at(read.point(number, HOME)))) {
                // SAFETY: the point is one of this rank's own.
                unsafe { gather(layer, &offsets[number..=number], &mut out[number..=number]) };
                *word = out[number].bits();
            }
        }
        cluster.merge_bits(&mut words);
        for (out, word) in out.iter_mut().zip(words) {
            *out = T::with_bits(word);
        }
    }

    fn first_layer(&self, buffer: &Buffer) -> UntypedLayer {
        let step = self.context.launch.block.first_step;
        buffer.untyped_layer_in_pass(HOME, LayerIndex { step, number: 0 }, 0)
    }
}

/// Gives `offsets` the element that each value of a batch reads, counted from the point (0, 0, 0) of the buffer's first
/// layer in this step. `at` is where it reads on the grid, before the steps of a lookup.
pub fn locate<T: Real>(
    buffer: &Buffer,
    batch: &Batch,
    at: Offsets,
    lookup: Option<&LookupBatch<T>>,
    offsets: &mut Vec<i64>,
) {
    let last = batch.length as i64 - 1;
    let is_stepped =
        |position: usize| lookup.is_some_and(|lookup| lookup.lookup.counts[position] > 0);
    let points = buffer.spec.points.unwrap_or(usize::MAX);
    assert!(
        batch.point + ((last * batch.step(Along::Points)) as usize) < points,
        "a field has the points of its set"
    );
    let mut first = batch.point as i64 * buffer.point_stride;
    let mut step = batch.step(Along::Points) * buffer.point_stride;
    let mut strides = [0; stencilc_compiler::program::LOOKUP_AXES];
    strides[..AXES].copy_from_slice(&buffer.strides);
    for (position, axis) in (AXES..).zip(buffer.layout.layers.axes()) {
        let stride = buffer.data_stride(axis);
        if position < strides.len() && is_stepped(position) {
            strides[position] = stride;
            continue;
        }
        first += i64::from(
            batch
                .data
                .along(axis)
                .expect("the sweep runs along the axis"),
        ) * stride;
        step += batch.step(Along::Data(axis)) * stride;
    }
    for axis in Axis::all().filter(|&axis| batch.along != Along::Grid(axis)) {
        first += at.0[axis].of(batch.at[axis]) * strides[axis];
    }
    offsets.clear();
    offsets.extend((0..=last).map(|number| first + number * step));
    if let Along::Grid(axis) = batch.along {
        for (index, offset) in (batch.at[axis]..).zip(offsets.iter_mut()) {
            *offset += at.0[axis].of(index) * strides[axis];
        }
    }
    let Some(lookup) = lookup else { return };
    for position in lookup.lookup.stepped_axes() {
        for (offset, steps) in offsets.iter_mut().zip(lookup.all_steps(position)) {
            *offset += i64::from(steps) * strides[position];
        }
    }
}

/// # Safety
/// The elements at these offsets from the layer's point (0, 0, 0) are in its buffer, and nothing writes them.
unsafe fn gather<T: Real>(layer: UntypedLayer, offsets: &[i64], out: &mut [T]) {
    with_element!(layer.element, E => {
        let origin = layer.at(HOME).cast::<E>();
        for (out, &offset) in out.iter_mut().zip(offsets) {
            // SAFETY: the caller's promise.
            *out = T::round_from(unsafe { origin.wrapping_offset(offset as isize).read() }.to_f64());
        }
    })
}
