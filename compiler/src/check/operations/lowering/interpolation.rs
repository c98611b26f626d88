//! From an index to its two neighbours, their weights and its check.
//!
//! The neighbours are `below` and `below + 1`, and both can be read. At the last index that can, `below` is the one
//! before it and the value starts from the upper neighbour. So the derivative by the index comes out as the slope of
//! the interval above, or there of the one below.

use super::checks::{Checks, Lowered};
use super::place::{WholeIndex, whole_numbers};
use super::writer::{Writer, whole};
use crate::check::errors::CheckResult;
use crate::check::operations::bounds::{Bounds, Interval};
use crate::check::values::{IndexInterval, Value};
use crate::program::{ElementType, IndexSite, Op};
use std::ops::Range;

const ZERO: Value = Value::Number(0.0);

pub struct Neighbours {
    pub below: WholeIndex,
    /// `None` if `below` is the index itself.
    pub weight: Option<Weight>,
}

pub struct Weight {
    /// How far the index lies above the whole number at or below it.
    fraction: Value,
    /// Whether that whole number is `below + 1`.
    is_last: Value,
}

/// `coordinates` are those that the distance in `bounds` is from. `is_narrow` rounds the weight to f32.
pub fn neighbours_of(
    writer: &mut Writer<'_>,
    index: Value,
    bounds: Bounds,
    readable: IndexInterval,
    coordinates: Range<i64>,
    is_narrow: bool,
) -> CheckResult<Neighbours> {
    let last = readable.hi - 1;
    if readable.lo == last {
        let below = WholeIndex::constant(writer, last);
        return Ok(Neighbours {
            below,
            weight: None,
        });
    }
    let mut range = whole_numbers(Interval {
        least: bounds.value.least.floor(),
        most: bounds.value.most.floor(),
    });
    let mut distance = whole_numbers(bounds.distance);
    let mut highest = last;
    let mut base = index;
    let mut weight = None;
    if !bounds.is_whole {
        let floor = writer.apply(Op::Floor, &[index])?;
        let mut fraction = writer.apply(Op::Sub, &[index, floor])?;
        if is_narrow {
            fraction = writer.apply(Op::RoundTo(ElementType::F32), &[fraction])?;
        }
        let mut is_last = Value::Truth(false);
        if range.hi > last {
            is_last = writer.apply(Op::LessEqual, &[whole(last), index])?;
            distance.lo = distance
                .lo
                .min((distance.lo - 1).max(last - coordinates.end));
        }
        base = writer.choose(is_last, whole(last - 1), floor)?;
        highest = last - 1;
        weight = Some(Weight { fraction, is_last });
    }
    // Any other index fails its check.
    range.lo = range.lo.clamp(readable.lo, highest);
    range.hi = (range.hi - 1).clamp(range.lo, highest) + 1;
    distance.hi = distance.hi.max(distance.lo + 1);
    let below = WholeIndex {
        base: writer.node(base),
        by: 0,
        range,
        distance,
    };
    Ok(Neighbours { below, weight })
}

/// 0 where the index is finite and its neighbours can be read, and else the index.
pub fn check_term(
    writer: &mut Writer<'_>,
    index: Value,
    bounds: Bounds,
    readable: IndexInterval,
) -> CheckResult<Value> {
    let IndexInterval { lo, hi } = readable;
    let lowest = if lo == IndexInterval::ALL.lo {
        f64::NEG_INFINITY
    } else {
        lo as f64
    };
    let highest = if hi == IndexInterval::ALL.hi {
        f64::INFINITY
    } else {
        (hi - 1) as f64
    };
    let Interval { least, most } = bounds.value;
    let may_be_low = least < lowest || least.is_infinite();
    let may_be_high = most > highest || most.is_infinite();

    // A NaN fails any of these comparisons.
    let mut is_good = Value::Truth(true);
    if may_be_low && may_be_high && readable == IndexInterval::ALL {
        let magnitude = writer.apply(Op::Abs, &[index])?;
        is_good = writer.apply(Op::Less, &[magnitude, Value::Number(highest)])?;
    } else if may_be_low || may_be_high {
        let up_to = |limit: f64| {
            if limit.is_finite() {
                Op::LessEqual
            } else {
                Op::Less
            }
        };
        if may_be_low {
            is_good = writer.apply(up_to(lowest), &[Value::Number(lowest), index])?;
        }
        if may_be_high {
            let is_low_enough = writer.apply(up_to(highest), &[index, Value::Number(highest)])?;
            is_good = writer.both(is_good, is_low_enough)?;
        }
    } else if bounds.may_be_nan {
        is_good = writer.apply(Op::Equal, &[index, index])?;
    }

    let mut reported = index;
    if !(lo..hi).contains(&0) {
        let is_zero = writer.apply(Op::Equal, &[index, ZERO])?;
        reported = writer.choose(is_zero, Value::Number(IndexSite::BAD_ZERO), index)?;
    }
    writer.choose(is_good, ZERO, reported)
}

/// The value between those at the two neighbours.
pub fn blend(
    writer: &mut Writer<'_>,
    weight: &Weight,
    low: Lowered,
    high: Lowered,
) -> CheckResult<Lowered> {
    let Weight { fraction, is_last } = *weight;
    let start = writer.choose(is_last, high.value, low.value)?;
    let rise = writer.apply(Op::Sub, &[high.value, low.value])?;
    let step = writer.apply(Op::Mul, &[fraction, rise])?;
    let between = writer.apply(Op::Add, &[start, step])?;

    // At a whole index that is `start` already, unless 0 has met an infinity or a NaN. To choose `start` at every whole
    // index would hide the slope from a gradient.
    let is_whole = writer.apply(Op::Equal, &[fraction, ZERO])?;
    let is_nan = writer.apply(Op::NotEqual, &[between, between])?;
    let is_spoilt = writer.both(is_whole, is_nan)?;
    let value = writer.choose(is_spoilt, start, between)?;

    let mut checks = Checks::of_choice(writer, is_last, &high.checks, &low.checks)?;
    let of_upper = Checks::of_choice(writer, is_whole, &Checks::default(), &high.checks)?;
    checks.add_all(writer, &of_upper)?;
    Ok(Lowered { value, checks })
}
