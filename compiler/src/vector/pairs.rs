//! Finds the lookups that read neighbouring elements, as those of an interpolation do. One gather serves both, since
//! its time depends on how many pieces it loads and not on their size.
//!
//! On the grid, neighbours have the same steps and differ in their offsets. Along a data axis they differ in their steps,
//! which are `s` and `s + 1` before the clamps. Where a clamp acts, both read the same element.

use rustc_hash::FxHashSet;

use super::addresses::Addresses;
use super::ranges::constant;
use crate::program::{Offset, Offsets, Op, Precision};
use crate::region::{AXES, Axis};
use crate::schedule::{Body, Scalar, Slot};

/// The lookups before one among which its partner is sought. This keeps the time linear.
const MOST_CANDIDATES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum InPair {
    First,
    Second,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pairing {
    pub in_pair: InPair,
    /// Set for the later of two neighbours along a data axis: the earlier one's step along the layers. It goes by that
    /// step too, unless its own is equal.
    pub partner_step: Option<u32>,
}

/// What a lookup reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Read {
    slot: Slot,
    offsets: Offsets,
    steps: [Option<u32>; AXES + 1],
}

impl Read {
    fn moved(mut self, axis: Axis, by: i32) -> Read {
        let mut shift = Offsets::NONE;
        shift.0[axis] = Offset::By(by);
        self.offsets = self.offsets.then(shift);
        self
    }
}

/// For each step of the body.
pub(super) fn find(
    body: &Body,
    precision: Precision,
    addresses: &Addresses,
) -> Vec<Option<Pairing>> {
    let mut reads = Vec::new();
    for (number, step) in body.steps.iter().enumerate() {
        if let Scalar::Lookup {
            buffer: slot,
            offsets,
            steps,
            ..
        } = *step
        {
            reads.push((
                number,
                Read {
                    slot,
                    offsets,
                    steps,
                },
            ));
        }
    }
    let all: FxHashSet<Read> = reads.iter().map(|&(_, read)| read).collect();
    let mut pairings = vec![None; body.steps.len()];
    let mut pair = |number: usize, in_pair, partner_step| {
        pairings[number] = Some(Pairing {
            in_pair,
            partner_step,
        });
    };
    let mut single: Vec<(usize, Read)> = Vec::new();
    for (number, read) in reads {
        let buffer = addresses.buffer(read.slot);
        if buffer.layer_length > 1 || buffer.stream.moves_along_the_row() {
            let contiguous = Axis::all().rfind(|&axis| buffer.stream.strides[axis] == 1);
            if let Some(in_pair) = contiguous.and_then(|axis| on_the_grid(read, axis, &all)) {
                pair(number, in_pair, None);
            }
            continue;
        }
        let mut candidates = single.iter().enumerate().rev().take(MOST_CANDIDATES);
        let found = candidates.find_map(|(position, &(_, earlier))| {
            Some((position, along_the_layers(body, precision, earlier, read)?))
        });
        match found {
            Some((position, [of_earlier, of_later])) => {
                let (earlier_number, earlier) = single.remove(position);
                pair(earlier_number, of_earlier, None);
                pair(number, of_later, earlier.steps[AXES]);
            }
            None => single.push((number, read)),
        }
    }
    pairings
}

/// A longer run of neighbours is paired from its start.
fn on_the_grid(read: Read, axis: Axis, all: &FxHashSet<Read>) -> Option<InPair> {
    let has = |by| all.contains(&read.moved(axis, by));
    let before = (1..).take_while(|&by| has(-by)).count();
    if before % 2 == 1 {
        Some(InPair::Second)
    } else {
        has(1).then_some(InPair::First)
    }
}

/// What each of two reads is in their pair, if they make one.
fn along_the_layers(body: &Body, precision: Precision, a: Read, b: Read) -> Option<[InPair; 2]> {
    if a.slot != b.slot || a.offsets != b.offsets || a.steps[..AXES] != b.steps[..AXES] {
        return None;
    }
    let a = a.steps[AXES]?;
    let b = b.steps[AXES]?;
    if is_at_most_one_more(body, precision, a, b) {
        Some([InPair::First, InPair::Second])
    } else {
        is_at_most_one_more(body, precision, b, a).then_some([InPair::Second, InPair::First])
    }
}

/// Whether the form of two whole numbers shows that `upper` is `lower` or `lower + 1`.
fn is_at_most_one_more(body: &Body, precision: Precision, mut lower: u32, mut upper: u32) -> bool {
    let mut is_clamped = false;
    while let Scalar::Apply(op, [a, b, ..]) = body.steps[upper as usize] {
        if op == Op::Add && a == lower && constant(body, precision, b) == Some(1.0) {
            return true;
        }
        let Scalar::Apply(lower_op, [lower_a, lower_b, ..]) = body.steps[lower as usize] else {
            return false;
        };
        // With the other operand the same, none of these moves two numbers further apart.
        (lower, upper) = match op {
            _ if op != lower_op => return false,
            Op::Lesser | Op::Greater if b == lower_b => {
                is_clamped = true;
                (lower_a, a)
            }
            // Below a clamp, a sum could be too large to be exact.
            _ if is_clamped => return false,
            Op::Add | Op::Sub if b == lower_b => (lower_a, a),
            Op::Add if a == lower_a => (lower_b, b),
            _ => return false,
        };
    }
    false
}
