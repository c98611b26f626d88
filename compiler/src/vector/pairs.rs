//! Finds the lookups that read neighbouring elements, as those of an interpolation do. One gather serves both, since
//! its time depends on how many pieces it loads and not on their size.

use rustc_hash::FxHashSet;

use super::addresses::Addresses;
use crate::program::{Offset, Offsets};
use crate::region::Axis;
use crate::schedule::{Body, Scalar};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum InPair {
    First,
    Second,
}

/// For each step of the body.
pub(super) fn find(body: &Body, addresses: &Addresses) -> Vec<Option<InPair>> {
    let mut lookups = FxHashSet::default();
    for step in &body.steps {
        if let Scalar::Lookup {
            buffer,
            offsets,
            steps,
            ..
        } = *step
        {
            lookups.insert((buffer, steps, offsets));
        }
    }
    let in_pair = |step: &Scalar| {
        let Scalar::Lookup {
            buffer,
            offsets,
            steps,
            ..
        } = *step
        else {
            return None;
        };
        let strides = addresses.buffer(buffer).stream.strides;
        let axis = Axis::all().rfind(|&axis| strides[axis] == 1)?;
        let has = |by| lookups.contains(&(buffer, steps, moved(offsets, axis, by)));
        // A longer run of neighbours is paired from its start.
        let before = (1..).take_while(|&by| has(-by)).count();
        if before % 2 == 1 {
            Some(InPair::Second)
        } else {
            has(1).then_some(InPair::First)
        }
    };
    body.steps.iter().map(in_pair).collect()
}

/// `by` elements further on an axis.
fn moved(offsets: Offsets, axis: Axis, by: i32) -> Offsets {
    let mut shift = Offsets::NONE;
    shift.0[axis] = Offset::By(by);
    offsets.then(shift)
}
