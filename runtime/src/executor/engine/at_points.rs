//! Sources and receivers, a batch of corners at a time.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use stencilc_compiler::program::{Leaf, LookupBatch, Real, Scratch};
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::{FormulaValue, PointValue, Slot};

use super::context::SweepContext;
use crate::code::control_word::denormals;
use crate::storage::points::{Corner, injected};

/// One worker's memory for them. Each segment uses the batch in its precision.
#[derive(Default)]
pub struct AtPoints {
    single: CornerBatch<f32>,
    double: CornerBatch<f64>,
}

#[derive(Default)]
struct CornerBatch<T> {
    corners: Vec<Corner>,
    /// The formula's value at each.
    values: Vec<T>,
    registers: Scratch<T>,
}

impl AtPoints {
    fn batch<T: Real>(&mut self) -> &mut CornerBatch<T> {
        let batch: &mut dyn Any = if size_of::<T>() == size_of::<f32>() {
            &mut self.single
        } else {
            &mut self.double
        };
        batch.downcast_mut().expect("there are two precisions")
    }

    /// # Safety
    /// `region` is part of the context's piece, and it is that part's turn.
    pub unsafe fn inject<T: Real>(
        &mut self,
        context: &SweepContext,
        to: Slot,
        source: &PointValue,
        region: &Region,
    ) {
        // What a source reads of its target is from before the statement, so a grid point stays within one batch.
        let keeps_points_whole = source.value.reads.iter().any(|&(_, slot)| slot == to);
        let layer = context.untyped_layer(to);
        let denormals = denormals(context.launch.site.program());
        let add = |corner: &Corner, value: T| {
            // SAFETY: the corner is in `region`, so the caller's promise covers it.
            unsafe {
                let old = T::round_from(layer.read(corner.at));
                layer.write(
                    corner.at,
                    injected(old, corner.weight, value, denormals).widen(),
                );
                context.push_ghosts(to, &Region::at(corner.at));
            }
        };
        let batch = self.batch();
        // SAFETY: the caller's promise.
        unsafe { batch.for_each_corner(context, source, region, keeps_points_whole, add) };
    }

    /// # Safety
    /// As for [`AtPoints::inject`].
    pub unsafe fn sample<T: Real>(
        &mut self,
        context: &SweepContext,
        receiver: &PointValue,
        region: &Region,
    ) {
        if !context.piece.is_owned {
            return;
        }
        let statement = receiver.value.statement;
        let all_layers = context.launch.corners(context.pass(), statement);
        let of_a_layer = all_layers.len() / context.sweep().layers.data_count();
        let words = &all_layers[context.layer_number() * of_a_layer..];
        let is_check = context.launch.samples.of_statement(statement).is_check;
        let store = |corner: &Corner, value: T| {
            let weight = if is_check { 1.0 } else { corner.weight };
            words[corner.place].store((weight * value.widen()).to_bits(), Relaxed)
        };
        let batch = self.batch();
        // SAFETY: the caller's promise.
        unsafe { batch.for_each_corner(context, receiver, region, false, store) };
    }
}

impl<T: Real> CornerBatch<T> {
    /// Visits the corners in `region` with the value at each. A batch is evaluated before any of it is visited.
    ///
    /// # Safety
    /// As for [`AtPoints::inject`].
    unsafe fn for_each_corner(
        &mut self,
        context: &SweepContext,
        PointValue { set, value }: &PointValue,
        region: &Region,
        keeps_points_whole: bool,
        mut visit: impl FnMut(&Corner, T),
    ) {
        let set = &context.launch.site.points[*set];
        let mut rest = set.within(region).peekable();
        while rest.peek().is_some() {
            self.corners.clear();
            self.corners
                .extend(rest.by_ref().take(value.formula.batch()));
            if keeps_points_whole {
                // The corners at one grid point follow each other.
                let last = self.corners[self.corners.len() - 1].at;
                while let Some(corner) = rest.next_if(|next| next.at == last) {
                    self.corners.push(corner);
                }
            }
            // SAFETY: the caller's promise.
            unsafe { self.evaluate(context, value) };
            for (corner, &value) in self.corners.iter().zip(&self.values) {
                visit(corner, value);
            }
        }
    }

    /// # Safety
    /// The corners are in a part of the context's piece whose turn it is.
    unsafe fn evaluate(&mut self, context: &SweepContext, value: &FormulaValue) {
        let formula = &value.formula;
        self.values.clear();
        self.registers.denormals = denormals(context.launch.site.program());
        for corners in self.corners.chunks(formula.batch()) {
            let load = |leaf, out: &mut [T]| {
                // SAFETY: the caller's promise.
                unsafe { load_leaf(context, value, leaf, corners, out) }
            };
            let look_up = |read: &LookupBatch<T>, out: &mut [T]| {
                // SAFETY: the caller's promise.
                unsafe { look_up(context, value.slot_of(read.version), read, corners, out) }
            };
            let mut results =
                formula.evaluate_with_lookups(&mut self.registers, corners.len(), load, look_up);
            self.values
                .extend(results.next().expect("the formula has a result"));
        }
    }
}

/// Gives `out` the value of one leaf of a formula at each corner.
///
/// # Safety
/// As for [`CornerBatch::evaluate`].
#[inline]
unsafe fn load_leaf<T: Real>(
    context: &SweepContext,
    value: &FormulaValue,
    leaf: Leaf,
    corners: &[Corner],
    out: &mut [T],
) {
    match leaf {
        Leaf::Uniform(index) => out.fill(T::with_bits(context.uniforms()[index as usize])),
        Leaf::Coordinate(axis) => {
            fill(out, corners, |corner| T::round_from(corner.at[axis] as f64))
        }
        Leaf::Index(axis) => fill(out, corners, |corner| T::with_bits(corner.at[axis] as u64)),
        Leaf::DataCoordinate(axis) => {
            let index = context
                .data
                .along(axis)
                .expect("the sweep runs along the axis");
            out.fill(T::round_from(index.into()));
        }
        Leaf::PointIndex => fill(out, corners, |corner| T::round_from(corner.point as f64)),
        _ => {
            let read = value.formula.read(leaf);
            let (version, offsets) = read.expect("no other leaf stands in a step");
            let slot = value.slot_of(version);
            let buffer = context.buffer(slot);
            let along_data = buffer.layout.layers.number_of(context.data);
            fill(out, corners, |corner| {
                let layer = context
                    .numbered_layer(slot, buffer.layer_number_from(along_data, corner.point));
                // SAFETY: `check_bounds` covers the piece with these offsets, and the caller vouches for the turn.
                T::round_from(unsafe { layer.read(offsets.from(corner.at)) })
            });
        }
    }
}

/// # Safety
/// As for [`CornerBatch::evaluate`].
unsafe fn look_up<T: Real>(
    context: &SweepContext,
    slot: Slot,
    read: &LookupBatch<T>,
    corners: &[Corner],
    out: &mut [T],
) {
    let buffer = context.buffer(slot);
    for (number, (out, corner)) in out.iter_mut().zip(corners).enumerate() {
        let along_data = read.data_layer(number, &buffer.layout.layers, context.data);
        let layer =
            context.numbered_layer(slot, buffer.layer_number_from(along_data, corner.point));
        // SAFETY: the steps are clamped, `check_bounds` covers all that they reach, and the caller vouches for the turn.
        *out = T::round_from(unsafe { layer.read(read.point(number, corner.at)) });
    }
}

#[inline]
fn fill<T>(out: &mut [T], corners: &[Corner], value_at: impl Fn(&Corner) -> T) {
    for (out, corner) in out.iter_mut().zip(corners) {
        *out = value_at(corner);
    }
}
