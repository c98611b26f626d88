//! Moves reductions between their totals and a kernel's accumulators, whose layout `vector::accumulators` gives.

use stencilc_compiler::backend::abi::{REQUEST_VECTORS, VECTOR_BYTES};
use stencilc_compiler::program::{Denormals, Real, Reduction};
use stencilc_compiler::region::{Point, by_axis};
use stencilc_compiler::total::Total;
use stencilc_compiler::total::sum::{Digits, Sum, TOO_LARGE};
use stencilc_compiler::vector::accumulators::{ALARM, COUNT, OF_A_SUM, ONE_TERM, SCALE, SPOILT};

const WORDS: usize = VECTOR_BYTES / size_of::<u64>();
const MOST_LANES: usize = VECTOR_BYTES / size_of::<f32>();

/// A vector of the greatest width. A narrower kernel leaves the last lanes alone.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Vector([u64; WORDS]);

impl Vector {
    pub fn lanes<T: Real>(&self) -> &[T] {
        // SAFETY: `T` is a float, which any bits make, and the vector is aligned for it.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), VECTOR_BYTES / size_of::<T>()) }
    }

    /// The point that its first three words give.
    pub fn point(&self) -> Point {
        by_axis(|axis| self.0[axis.index()].cast_signed())
    }

    pub fn lanes_mut<T: Real>(&mut self) -> &mut [T] {
        // SAFETY: any bits make a float, any float makes bits, and the vector is aligned for `T`.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.0.as_mut_ptr().cast(),
                VECTOR_BYTES / size_of::<T>(),
            )
        }
    }
}

/// Makes the accumulators of one reduction ready for a kernel. Without a total, its terms will be dropped.
pub fn open<T: Real>(vectors: &mut [Vector], reduction: Reduction, total: Option<&Total>) {
    match (reduction, total) {
        (_, Some(Total::Sum(sum))) => open_sum(vectors, sum),
        (Reduction::FirstNonzero, _) => {}
        (Reduction::Sum, _) => vectors[..OF_A_SUM].fill(Vector::default()),
        _ => vectors[0]
            .lanes_mut()
            .fill(T::round_from(reduction.identity())),
    }
}

fn open_sum(vectors: &mut [Vector], sum: &Sum) {
    // A kernel could take a denormal scale for 0. No term fits under a NaN, so the runtime adds them all.
    let scale = if sum.scale().is_normal() {
        sum.scale()
    } else {
        f64::NAN
    };
    let alarm = if sum.is_nan() { 0 } else { TOO_LARGE };
    vectors[..=COUNT].fill(Vector::default());
    vectors[SCALE].0.fill(scale.to_bits());
    vectors[ALARM].0.fill(alarm);
}

/// Adds what a kernel has accumulated.
pub fn close<T: Real>(vectors: &[Vector], total: &mut Total, denormals: Denormals) {
    match total {
        // The kernel has reported its terms.
        Total::First(_) => {}
        Total::Sum(sum) => close_sum(vectors, sum),
        Total::Extreme(..) => total.add_computed(vectors[0].lanes::<T>(), denormals),
    }
}

fn close_sum(vectors: &[Vector], sum: &mut Sum) {
    for (lane, &count) in vectors[COUNT].0.iter().enumerate() {
        if (1..SPOILT).contains(&count) && !sum.is_nan() {
            sum.add_digits(Digits {
                bins: std::array::from_fn(|bin| vectors[bin].0[lane]),
                terms: count / ONE_TERM,
            });
        }
    }
}

/// Serves `HelpRequest::Rescue`, for the first `lanes` lanes of each of `terms`.
///
/// It empties the bins into `sum`. The kernel then adds the terms to them whether they fit or not. So if one does not,
/// they are all added here, and the bins are marked as spoilt, to be dropped.
pub fn rescue<T: Real>(
    vectors: &mut [Vector],
    sum: &mut Sum,
    terms: &[Vector],
    lanes: usize,
    denormals: Denormals,
) {
    let mut packed = [0.0; REQUEST_VECTORS * MOST_LANES];
    let packed = &mut packed[..terms.len() * lanes];
    for (index, vector) in terms.iter().enumerate() {
        for (lane, &term) in vector.lanes::<T>()[..lanes].iter().enumerate() {
            packed[index * lanes + lane] = denormals.operand(term).widen();
        }
    }
    close_sum(vectors, sum);
    let scale = f64::from_bits(vectors[SCALE].0[0]);
    let all_fit = packed.iter().all(|&term| Sum::fits(scale, term));
    if !all_fit {
        sum.add_all(packed);
    }
    open_sum(vectors, sum);
    if !all_fit {
        vectors[COUNT].0.fill(SPOILT);
    }
}
