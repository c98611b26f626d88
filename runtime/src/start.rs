//! Start values, computed in f64 and rounded once.

use stencilc_compiler::layout::Patch;
use stencilc_compiler::program::{Dimension, Field, Leaf, Real, Scratch};
use stencilc_compiler::region::{Point, Region, X};

use crate::storage::Buffer;

/// The finaliser of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn absorb(key: u64, index: u64) -> u64 {
    mix(key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// Saved runs depend on these numbers, so they must never change.
fn fill_random(out: &mut [f64], seed: u64, step: u64, point: usize, [z, y, x]: Point) {
    let row = [step, point as u64, z as u64, y as u64].into_iter().fold(mix(seed), absorb);
    for (out, x) in out.iter_mut().zip(x as u64..) {
        *out = (absorb(row, x) >> 40) as i32 as f64 / f64::from(1 << 24);
    }
}

/// Computes a field on a region of a patch, in these layers.
///
/// # Safety
/// `region` is in `patch`, and no other thread writes the fields or reads this one there.
pub unsafe fn compute<T: Real>(
    field: &Field,
    target: &Buffer,
    fields: &[&Buffer],
    region: Region,
    patch: &Patch,
    layers: impl Iterator<Item = (u64, usize)>,
) {
    let (region, mut scratch) = (target.project(region), Scratch::default());
    debug_assert_eq!(field.has(Dimension::Time), target.spec.steps.is_some());
    for (step, point) in layers {
        for [z, y, first] in region.rows() {
            for x in (first..region.hi[X]).step_by(field.start.batch()) {
                let (at, count) = ([z, y, x], field.start.batch().min((region.hi[X] - x) as usize));
                let values = field.start.evaluate(&mut scratch, count, |leaf, out: &mut [f64]| match leaf {
                    Leaf::Coordinate(X) => out.iter_mut().zip(x..).for_each(|(out, x)| *out = x as f64),
                    Leaf::Coordinate(axis) => out.fill(at[axis] as f64),
                    Leaf::Time => out.fill(step as f64),
                    Leaf::PointIndex => out.fill(point as f64),
                    Leaf::Random(seed) => fill_random(out, seed, step, point, at),
                    Leaf::Read(earlier) => {
                        let layer = fields[earlier as usize].layer::<T>(patch.shift, step, point);
                        // SAFETY: an earlier field is over some of this one's axes, so the point is in its patch.
                        let read = |x| unsafe { layer.at([z, y, x]).read() };
                        out.iter_mut().zip(x..).for_each(|(out, x)| *out = read(x).widen());
                    }
                    _ => unreachable!("{leaf:?} stands in no start value"),
                });
                // SAFETY: the row is in the patch, and the caller keeps other threads from it.
                let row = unsafe {
                    std::slice::from_raw_parts_mut(target.layer::<T>(patch.shift, step, point).at(at), count)
                };
                row.iter_mut().zip(values).for_each(|(out, &value)| *out = T::round_from(value));
            }
        }
    }
}
