//! Sources and receivers, a batch of corners at a time.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use stencilc_compiler::program::{Leaf, Real, Scratch};
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::{PointValue, Slot};

use super::context::SweepContext;
use crate::code::control_word::denormals;
use crate::storage::points::{Corner, injected};

/// One worker's memory for them. Only the batch in the program's precision is ever used.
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
        let keeps_points_whole = source.reads.iter().any(|&(_, slot)| slot == to);
        let layer = context.layer::<T>(to);
        let denormals = denormals(context.launch.site.program());
        let add = |corner: &Corner, value: T| {
            let target = layer.at(corner.at);
            // SAFETY: the corner is in `region`, so the caller's promise covers it.
            unsafe {
                target.write(injected(target.read(), corner.weight, value, denormals));
                context.push_ghosts::<T>(to, &Region::at(corner.at));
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
        let words = context.launch.corners(context.pass(), receiver.statement);
        let store = |corner: &Corner, value: T| {
            words[corner.place].store((corner.weight * value.widen()).to_bits(), Relaxed)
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
        value: &PointValue,
        region: &Region,
        keeps_points_whole: bool,
        mut visit: impl FnMut(&Corner, T),
    ) {
        let set = &context.launch.site.points[value.set];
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
    unsafe fn evaluate(&mut self, context: &SweepContext, value: &PointValue) {
        let formula = &value.formula;
        self.values.clear();
        self.registers.denormals = denormals(context.launch.site.program());
        for corners in self.corners.chunks(formula.batch()) {
            let load = |leaf, out: &mut [T]| {
                // SAFETY: the caller's promise.
                unsafe { load_leaf(context, value, leaf, corners, out) }
            };
            let results = formula.evaluate(&mut self.registers, corners.len(), load);
            self.values.extend(results);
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
    value: &PointValue,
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
        Leaf::PointIndex => fill(out, corners, |corner| T::round_from(corner.point as f64)),
        _ => {
            let read = value.formula.read(leaf);
            let (version, offsets) = read.expect("no other leaf stands in a step");
            let slot = value.slot_of(version);
            fill(out, corners, |corner| {
                let layer = context.layer_of_position::<T>(slot, corner.point);
                // SAFETY: `check_bounds` covers the piece with these offsets, and the caller vouches for the turn.
                unsafe { layer.at(offsets.from(corner.at)).read() }
            });
        }
    }
}

#[inline]
fn fill<T>(out: &mut [T], corners: &[Corner], value_at: impl Fn(&Corner) -> T) {
    for (out, corner) in out.iter_mut().zip(corners) {
        *out = value_at(corner);
    }
}
