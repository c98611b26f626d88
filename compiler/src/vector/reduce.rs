//! Adds the values of a register block to a reduction.
//!
//! The block's terms are combined with each other first, so only one operation for each accumulator waits for the turn
//! before.

use super::accumulators::{COUNT, ONE_TERM, SCALE};
use super::instruction::{MAX_TERMS, Reported, ValueId, VectorOp};
use super::writer::RowWriter;
use crate::program::Precision::{F32, F64};
use crate::program::{Op, Reduction};
use crate::region::Point;
use crate::total::sum::{BINS, ROUNDERS};

/// One of the reductions of a body.
#[derive(Clone, Copy)]
pub struct Reducer {
    pub reduction: Reduction,
    /// How many come before it.
    pub number: usize,
    /// Where its accumulators start.
    pub first: usize,
}

/// There is a value for the vector at each of `points`. If the block `is_edge`, only the lanes inside the box count.
pub fn reduce(
    writer: &mut RowWriter,
    reducer: Reducer,
    values: &[ValueId],
    points: &[Point],
    is_edge: bool,
) {
    let Reducer {
        reduction, first, ..
    } = reducer;
    let mut terms = values.to_vec();
    if is_edge {
        let inside = writer.push(VectorOp::Inside, &[]);
        let identity = writer.code.precision.encode(reduction.identity());
        let identity = writer.push(VectorOp::Constant(identity), &[]);
        for term in &mut terms {
            *term = writer.apply(Op::Select, &[inside, *term, identity]);
        }
    }
    match reduction {
        Reduction::FirstNonzero => {
            for (term, point) in terms.into_iter().zip(points) {
                let reported = Reported {
                    reduction: reducer.number as u32,
                    offset: point.map(|by| by as u16),
                };
                writer.push(VectorOp::Report(reported), &[term]);
            }
        }
        Reduction::Sum => {
            for group in terms.chunks(MAX_TERMS) {
                add_to_sum(writer, first, group);
            }
        }
        Reduction::Min => add_to_extreme(writer, Op::Lesser, first, terms),
        Reduction::Max => add_to_extreme(writer, Op::Greater, first, terms),
    }
}

/// Combines the terms in a balanced tree.
fn add_to_extreme(writer: &mut RowWriter, pick: Op, accumulator: usize, mut terms: Vec<ValueId>) {
    while terms.len() > 1 {
        let mut winners = Vec::new();
        for pair in terms.chunks(2) {
            match *pair {
                [a, b] => winners.push(pick_or_nan(writer, pick, a, b)),
                _ => winners.push(pair[0]),
            }
        }
        terms = winners;
    }
    let so_far = writer.push(VectorOp::Carried(accumulator), &[]);
    let total = pick_or_nan(writer, pick, terms[0], so_far);
    writer.push(VectorOp::Carry(accumulator), &[total]);
}

/// `pick` gives its second operand if either is NaN, so it is applied both ways round. Two numbers give the same bits
/// twice, but for the sign of a zero. A NaN comes out once, and stays a NaN whatever other bits are set in it.
fn pick_or_nan(writer: &mut RowWriter, pick: Op, a: ValueId, b: ValueId) -> ValueId {
    let picked = writer.apply(pick, &[a, b]);
    let picked_backwards = writer.apply(pick, &[b, a]);
    writer.apply(Op::Or, &[picked, picked_backwards])
}

/// See [`accumulators`](super::accumulators). There are at most [`MAX_TERMS`].
fn add_to_sum(writer: &mut RowWriter, first: usize, terms: &[ValueId]) {
    let scale = writer.push_in(F64, VectorOp::Carried(first + SCALE), &[]);
    // A full count and a term that is too large have the same bit set, so one test finds both.
    let mut alarm_bits = writer.push_in(F64, VectorOp::Carried(first + COUNT), &[]);
    // A vector of f32 makes two of f64.
    let halves = if writer.code.precision == F32 && writer.code.shape.lanes > 1 {
        2
    } else {
        1
    };

    let mut digit_sums: Option<[ValueId; BINS]> = None;
    for &term in terms {
        for half in 0..halves {
            let wide = match writer.code.precision {
                F32 => writer.push_in(F64, VectorOp::Widen { high: half == 1 }, &[term]),
                F64 => term,
            };
            let mut digits = split(writer, wide, scale, &mut alarm_bits);
            if let Some(earlier) = digit_sums {
                for (digit, sum) in digits.iter_mut().zip(earlier) {
                    *digit = writer.apply(Op::IntAdd, &[sum, *digit]);
                }
            }
            digit_sums = Some(digits);
        }
    }
    let rescue = VectorOp::Rescue {
        first: first as u32,
        terms: terms.len() as u8,
    };
    writer.push(rescue, &[&[alarm_bits], terms].concat());

    let count = ONE_TERM * halves * terms.len() as u64;
    let count = writer.push_in(F64, VectorOp::Constant(count), &[]);
    for (bin, digits) in digit_sums.expect("there is a term").into_iter().enumerate() {
        add_integers(writer, first + bin, digits);
    }
    add_integers(writer, first + COUNT, count);
}

fn add_integers(writer: &mut RowWriter, accumulator: usize, integers: ValueId) {
    let so_far = writer.push_in(F64, VectorOp::Carried(accumulator), &[]);
    let total = writer.apply(Op::IntAdd, &[so_far, integers]);
    writer.push_in(F64, VectorOp::Carry(accumulator), &[total]);
}

/// Each rounder plus the term's digit, as `split` in `total/sum.rs` computes and explains them. The bit that tells a
/// term too large joins `alarm_bits`.
fn split(
    writer: &mut RowWriter,
    term: ValueId,
    scale: ValueId,
    alarm_bits: &mut ValueId,
) -> [ValueId; BINS] {
    let mut constant = |value: f64| writer.push_in(F64, VectorOp::Constant(value.to_bits()), &[]);
    let high = constant(ROUNDERS[0]);
    let middle = constant(ROUNDERS[1]);
    let middle_and_low = constant(ROUNDERS[1] + ROUNDERS[2]);

    let first = scale_then(writer, Op::Add, [term, scale, high]);
    let head = writer.apply(Op::Sub, &[first, high]);
    *alarm_bits = writer.apply(Op::Or, &[*alarm_bits, head]);
    let rest = scale_then(writer, Op::Sub, [term, scale, head]);
    let second = writer.apply(Op::Add, &[rest, middle]);
    let low_less_digit = writer.apply(Op::Sub, &[middle_and_low, second]);
    let third = writer.apply(Op::Add, &[rest, low_less_digit]);
    [first, second, third]
}

/// `term * scale + other` or `term * scale - other`. Scaling is exact, so fusing it changes no bit.
fn scale_then(writer: &mut RowWriter, op: Op, [term, scale, other]: [ValueId; 3]) -> ValueId {
    if writer.code.features().may_add_fmas {
        let fused = if op == Op::Add {
            Op::MulAdd
        } else {
            Op::MulSub
        };
        writer.apply(fused, &[term, scale, other])
    } else {
        let scaled = writer.apply(Op::Mul, &[term, scale]);
        writer.apply(op, &[scaled, other])
    }
}
