//! Adds the values of a register block to a reduction. Only one operation for each accumulator waits for the turn before.

use super::accumulators::{COUNT, ONE_TERM, SCALE};
use super::code::{MAX_TERMS, ValueId, VectorOp};
use super::writer::RowWriter;
use crate::program::Precision::{F32, F64};
use crate::program::{Op, Reduction};
use crate::total::sum::{BINS, ROUNDERS};

/// The reduction's accumulators start at `first`. If the block is `partial`, only the lanes inside the box count.
pub fn reduce(
    writer: &mut RowWriter,
    reduction: Reduction,
    first: usize,
    values: &[ValueId],
    partial: bool,
) {
    let mut terms = values.to_vec();
    if partial {
        let inside = writer.push(VectorOp::Inside, &[]);
        let identity = writer.push(
            VectorOp::Constant(writer.code.precision.encode(reduction.identity())),
            &[],
        );
        terms
            .iter_mut()
            .for_each(|term| *term = writer.apply(Op::Select, &[inside, *term, identity]));
    }
    match reduction {
        Reduction::Sum => terms
            .chunks(MAX_TERMS)
            .for_each(|terms| sum(writer, first, terms)),
        Reduction::Min => extreme(writer, Op::Lesser, first, terms),
        Reduction::Max => extreme(writer, Op::Greater, first, terms),
    }
}

fn extreme(writer: &mut RowWriter, pick: Op, accumulator: usize, mut terms: Vec<ValueId>) {
    let combine = |writer: &mut RowWriter, a, b| {
        // A NaN in `b` is picked anyway.
        let (picked, is_nan) = (
            writer.apply(pick, &[a, b]),
            writer.apply(Op::NotEqual, &[a, a]),
        );
        writer.apply(Op::Or, &[picked, is_nan])
    };
    while terms.len() > 1 {
        let join = |pair: &[ValueId]| {
            if let [a, b] = *pair {
                combine(writer, a, b)
            } else {
                pair[0]
            }
        };
        terms = terms.chunks(2).map(join).collect();
    }
    let so_far = writer.push(VectorOp::Carried(accumulator), &[]);
    let total = combine(writer, terms[0], so_far);
    writer.push(VectorOp::Carry(accumulator), &[total]);
}

fn sum(writer: &mut RowWriter, first: usize, terms: &[ValueId]) {
    let [scale, mut sizes] =
        [SCALE, COUNT].map(|vector| writer.push_in(F64, VectorOp::Carried(first + vector), &[]));
    let (mut added, mut count): (Option<[ValueId; BINS]>, u64) = (None, 0);
    let halves = if writer.code.precision == F32 && writer.code.shape.lanes > 1 {
        2
    } else {
        1
    };
    for &term in terms {
        for half in 0..halves {
            let wide = match writer.code.precision {
                F32 => writer.push_in(F64, VectorOp::Widen { high: half == 1 }, &[term]),
                F64 => term,
            };
            let digits = split(writer, wide, scale, &mut sizes);
            added = Some(match added {
                Some(earlier) => std::array::from_fn(|bin| {
                    writer.apply(Op::IntAdd, &[earlier[bin], digits[bin]])
                }),
                None => digits,
            });
            count += ONE_TERM;
        }
    }
    let rescue = VectorOp::Rescue {
        first: first as u32,
        terms: terms.len() as u8,
    };
    writer.push(rescue, &[&[sizes], terms].concat());

    let count = writer.push_in(F64, VectorOp::Constant(count), &[]);
    for (vector, more) in added
        .into_iter()
        .flatten()
        .enumerate()
        .chain([(COUNT, count)])
    {
        let so_far = writer.push_in(F64, VectorOp::Carried(first + vector), &[]);
        let total = writer.apply(Op::IntAdd, &[so_far, more]);
        writer.push_in(F64, VectorOp::Carry(first + vector), &[total]);
    }
}

/// Each rounder plus the term's digit, as in `total::sum`. The bit that tells a term too large joins `sizes`.
fn split(
    writer: &mut RowWriter,
    term: ValueId,
    scale: ValueId,
    sizes: &mut ValueId,
) -> [ValueId; BINS] {
    let [high, middle, middle_and_low] = [ROUNDERS[0], ROUNDERS[1], ROUNDERS[1] + ROUNDERS[2]]
        .map(|rounder| writer.push_in(F64, VectorOp::Constant(rounder.to_bits()), &[]));
    // Scaling is exact, so fusing it changes no bit. Every CPU that has masks for row ends can fuse.
    let fuses = writer.code.features().may_add_fmas;
    let scaled_with = |writer: &mut RowWriter, [fused, plain]: [Op; 2], other| match fuses {
        true => writer.apply(fused, &[term, scale, other]),
        false => {
            let scaled = writer.apply(Op::Mul, &[term, scale]);
            writer.apply(plain, &[scaled, other])
        }
    };
    let first = scaled_with(writer, [Op::MulAdd, Op::Add], high);
    let head = writer.apply(Op::Sub, &[first, high]);
    *sizes = writer.apply(Op::Or, &[*sizes, head]);
    let rest = scaled_with(writer, [Op::MulSub, Op::Sub], head);
    let second = writer.apply(Op::Add, &[rest, middle]);
    let low_less_digit = writer.apply(Op::Sub, &[middle_and_low, second]);
    [
        first,
        second,
        writer.apply(Op::Add, &[rest, low_less_digit]),
    ]
}
