//! `random` and `normal` in a step: hashes of the point's index, under keys that come from the seed and `t`.
//!
//! The hashes work on words of 32 bits, so both precisions draw the same numbers. In f64 a word is the low half of a
//! lane, and the high half holds anything.
//!
//! The outer indices are enciphered into two words, so no two rows of a layer share them. That is done once a row. Each
//! point then takes three multiplications, with the constants of Chris Wellons's hash `triple32`.

use std::f64::consts::FRAC_PI_2;

use super::builder::{OpBuilder, Value};
use super::elementary::{log, small_sin_and_cos};
use super::format::{FloatFormat, two_to};
use crate::program::{Distribution, Graph, Grid, Leaf, Members, NodeId, Op};
use crate::region::Axis;

const FACTORS: [u64; 3] = [0xed5a_d4bb, 0xac4c_1b51, 0x3184_8bab];
/// Each key has 23 bits, which any uniform can carry.
const KEYS: usize = 3;

/// Adds the keys to the timeline, as numbers whose low word is the same in both precisions.
fn keys(
    timeline: &mut Graph,
    format: FloatFormat,
    distribution: Distribution,
    seed: u64,
) -> [NodeId; KEYS] {
    // Adding 2^23 to a whole number in f32 puts it into the low bits. In f64, 2^52 does, and the rest of the offset
    // gives the low word the same exponent bits.
    let in_f32 = two_to(23);
    let offset =
        timeline.number(format.pick(in_f32, two_to(52) + f64::from((in_f32 as f32).to_bits())));
    std::array::from_fn(|key| {
        let operands = [
            timeline.leaf(Leaf::Bits(distribution.salt(seed, key))),
            timeline.leaf(Leaf::Time),
        ];
        let bits = timeline.apply(Op::Scramble, &operands);
        timeline.apply(Op::Add, &[bits, offset])
    })
}

pub fn draw<'a>(
    builder: &'a OpBuilder,
    timeline: &mut Graph,
    grid: &Grid,
    distribution: Distribution,
    seed: u64,
    members: Members,
) -> Value<'a> {
    let keys = keys(timeline, builder.format, distribution, seed)
        .map(|key| builder.leaf(Leaf::Uniform(key.0)));
    let has_grid_axes = !members.has_points && !members.is_off_grid;
    let indices = grid.declared_order().map(|axis| {
        let size = if has_grid_axes { grid.size[axis] } else { 1 };
        index(builder, axis, size)
    });
    let [z, y, mut x] = indices.map(|index| index.low);
    if members.has_points {
        x = word_of(builder.leaf(Leaf::PointIndex));
    }
    let mut further: Vec<Value> = indices.iter().filter_map(|index| index.high).collect();
    for axis in members.data.into_iter().flatten() {
        further.push(word_of(builder.leaf(Leaf::DataCoordinate(axis))));
    }

    // A Feistel network: each round can be undone, so different rows end with different pairs of words.
    let mut a = add(keys[0], z);
    let mut b = add(keys[1], y);
    b = b ^ mix(a ^ keys[2]);
    a = a ^ mix(b);
    for word in further {
        (a, b) = (b ^ mix(a ^ word), a);
    }
    b = b ^ mix(a);

    match distribution {
        Distribution::Uniform => fraction(hash(x, a, b)),
        Distribution::Normal => {
            // Box and Muller's transform. Half a turn gives the sine all its values, equally often.
            let radius = (log(positive_fraction(hash(x, a, b))) * -2.0).unary(Op::Sqrt);
            let centred = fraction(hash(x, b, a)) - (0.5 - two_to(-24));
            let (sin, cos) = small_sin_and_cos(centred * FRAC_PI_2);
            (radius + radius) * (sin * cos)
        }
    }
}

/// A point's index on one axis.
#[derive(Clone, Copy)]
struct IndexWords<'a> {
    low: Value<'a>,
    /// On an axis so long that `low` repeats, a word that counts the repeats.
    high: Option<Value<'a>>,
}

fn index(builder: &OpBuilder, axis: Axis, size: i64) -> IndexWords<'_> {
    let low = if size == 1 {
        builder.bits(0)
    } else {
        builder.leaf(Leaf::Index(axis))
    };
    let mut high = None;
    if size > 1 << 32 {
        // Even a coordinate in f32 is near enough to tell the multiple of 2^32. Rounding puts that into the low bits.
        let repeats = builder.leaf(Leaf::Coordinate(axis)) * two_to(-32) - fraction(low);
        let rounded = repeats + 1.5 * two_to(builder.format.fraction);
        high = Some(rounded & builder.bits((1 << 22) - 1));
    }
    IndexWords { low, high }
}

/// A whole number up to 2^24 as a word.
fn word_of(number: Value) -> Value {
    let format = number.format();
    // From this size on the last bit is worth 1, so adding it to a smaller number puts that into the low bits.
    let unit = two_to(format.fraction);
    if format.width == 64 {
        return number + unit;
    }
    let is_small = number.below(unit);
    let low = (number + (is_small & unit)).with(Op::IntSub, unit);
    let unit_as_word = number.builder.bits(1 << format.fraction);
    add(low, is_small.select(0.0, unit_as_word))
}

fn add<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    a.with(Op::IntAdd, b)
}

fn times(word: Value, factor: u64) -> Value {
    word.with(Op::IntMul, word.builder.bits(factor))
}

fn low_word(word: Value) -> Value {
    word & word.builder.bits(u32::MAX.into())
}

/// Lets the high bits of a product, which are the best mixed, change the low ones.
fn fold(word: Value, by: u8) -> Value {
    word ^ (low_word(word) >> by)
}

fn mix(word: Value) -> Value {
    fold(times(fold(times(word, FACTORS[0]), 16), FACTORS[1]), 15)
}

fn hash<'a>(x: Value<'a>, first: Value<'a>, second: Value<'a>) -> Value<'a> {
    let word = fold(times(add(x, first), FACTORS[0]), 11) ^ second;
    times(fold(times(word, FACTORS[1]), 15), FACTORS[2])
}

/// `word / 2^32`, cut to 23 bits in f32.
fn fraction(word: Value) -> Value {
    let format = word.format();
    let top_first = if format.width == 32 { word } else { word << 32 };
    ((top_first >> (format.width - format.fraction)) | 1.0) - 1.0
}

/// `(word + 1/2) / 2^32`. A small one keeps all its bits in f32 too, since those make the tails.
fn positive_fraction(word: Value) -> Value {
    let rest = match word.format().width {
        32 => fraction(word << 23).mul_add(two_to(-23), two_to(-33)),
        _ => word.builder.number(two_to(-33)),
    };
    fraction(word) + rest
}
