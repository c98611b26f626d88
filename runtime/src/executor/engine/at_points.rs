//! Sources and receivers, a batch of corners at a time.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use stencilc_compiler::program::{Leaf, Real, Scratch};
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::{PointValue, Slot};

use super::context::Context;
use crate::code::control_word::denormals;
use crate::storage::points::{Corner, injected};

/// One worker's memory for them. Only the batch in the program's precision is ever used.
#[derive(Default)]
pub struct AtPoints(Batch<f32>, Batch<f64>);

#[derive(Default)]
struct Batch<T> {
    corners: Vec<Corner>,
    values: Vec<T>,
    registers: Scratch<T>,
}

impl AtPoints {
    fn batch<T: Real>(&mut self) -> &mut Batch<T> {
        let both: [&mut dyn Any; 2] = [&mut self.0, &mut self.1];
        both.into_iter()
            .find_map(|batch| batch.downcast_mut())
            .expect("there are two precisions")
    }

    /// # Safety
    /// `region` is part of the context's piece, and it is that part's turn.
    pub unsafe fn inject<T: Real>(
        &mut self,
        context: &Context,
        to: Slot,
        value: &PointValue,
        region: &Region,
    ) {
        // What a source reads of its target is from before the statement, so a grid point stays within one batch.
        let keeps_points_whole = value.reads.iter().any(|&(_, slot)| slot == to);
        let (layer, denormals) = (
            context.layer::<T>(to, 0),
            denormals(&context.orders.site.compiled().program),
        );
        // SAFETY: the caller's promise covers every corner, since they are in `region`.
        unsafe {
            self.batch().for_each(
                context,
                value,
                region,
                keeps_points_whole,
                |corner, value: T| {
                    let target = layer.at(corner.at);
                    target.write(injected(target.read(), corner.weight, value, denormals));
                    context.push_ghosts::<T>(to, &Region::at(corner.at));
                },
            );
        }
    }

    /// # Safety
    /// As for [`AtPoints::inject`].
    pub unsafe fn sample<T: Real>(
        &mut self,
        context: &Context,
        value: &PointValue,
        region: &Region,
    ) {
        if context.piece.is_owned {
            let places = context
                .orders
                .corners(context.piece.pass as usize, value.statement);
            let store = |corner: &Corner, value: T| {
                places[corner.place].store((corner.weight * value.widen()).to_bits(), Relaxed)
            };
            // SAFETY: the caller's promise.
            unsafe { self.batch().for_each(context, value, region, false, store) };
        }
    }
}

impl<T: Real> Batch<T> {
    /// Visits the corners in `region` with the value at each.
    ///
    /// # Safety
    /// As for [`AtPoints::inject`].
    unsafe fn for_each(
        &mut self,
        context: &Context,
        value: &PointValue,
        region: &Region,
        keeps_points_whole: bool,
        mut visit: impl FnMut(&Corner, T),
    ) {
        let mut rest = context.orders.site.points[value.set]
            .within(region)
            .peekable();
        while rest.peek().is_some() {
            self.corners.clear();
            self.corners
                .extend(rest.by_ref().take(value.formula.batch()));
            let last = self.corners[self.corners.len() - 1].at;
            self.corners.extend(std::iter::from_fn(|| {
                rest.next_if(|next| keeps_points_whole && next.at == last)
            }));
            // SAFETY: the caller's promise.
            unsafe { self.evaluate(context, value) };
            self.corners
                .iter()
                .zip(&self.values)
                .for_each(|(corner, &value)| visit(corner, value));
        }
    }

    /// # Safety
    /// The corners are in a part of the context's piece whose turn it is.
    unsafe fn evaluate(
        &mut self,
        context: &Context,
        value @ PointValue { formula, .. }: &PointValue,
    ) {
        self.values.clear();
        self.registers.denormals = denormals(&context.orders.site.compiled().program);
        for corners in self.corners.chunks(formula.batch()) {
            self.values.extend(formula.evaluate(
                &mut self.registers,
                corners.len(),
                |leaf, out: &mut [T]| {
                    let each = out.iter_mut().zip(corners);
                    match leaf {
                        Leaf::Uniform(index) => {
                            out.fill(T::with_bits(context.uniforms()[index as usize]))
                        }
                        Leaf::Coordinate(axis) => each
                            .for_each(|(out, corner)| *out = T::round_from(corner.at[axis] as f64)),
                        Leaf::Index(axis) => each
                            .for_each(|(out, corner)| *out = T::with_bits(corner.at[axis] as u64)),
                        Leaf::PointIndex => {
                            each.for_each(|(out, corner)| *out = T::round_from(corner.point as f64))
                        }
                        _ => {
                            let (version, offsets) =
                                formula.read(leaf).expect("no other leaf stands in a step");
                            let slot = value.slot_of(version);
                            for (out, corner) in each {
                                // SAFETY: `check_bounds` covers the piece with these offsets, and the walk their turn.
                                *out = unsafe {
                                    context
                                        .layer::<T>(slot, corner.point)
                                        .at(offsets.from(corner.at))
                                        .read()
                                };
                            }
                        }
                    }
                },
            ));
        }
    }
}
