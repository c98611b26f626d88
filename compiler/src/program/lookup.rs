//! Reads at computed indices.
//!
//! The checker writes interpolation, far boundaries and the test of an index out in ordinary operations. What is left
//! is a read of one element: from a first index on each axis, it goes on by a computed whole number of *steps*.
//!
//! | Read | First index | Steps |
//! |---|---|---|
//! | `u[x = i]`, on `10..30` | `x = 10` | `i - 10`, below 20 |
//! | `u[x + d]`, with `d` from -2 to 2 | `x - 2` | `d + 2`, below 5. It may reach ghost cells |
//! | `f[k = i]` | `k = 0` | `i`, below `nk` |
//!
//! An interpolation is written `Select(Or(c, Bits(0)), exact, smooth)`. A gradient knows that form, and takes the
//! derivative of `smooth` even at a whole index.
//!
//! Steps are clamped to their range, and NaN counts as 0. So a lookup stays on its field whatever it is given.

use super::layers::MAX_FIELD_DATA_AXES;
use super::offsets::{Offset, Offsets};
use super::real::Real;
use crate::region::{AXES, Axis, by_axis};

/// The grid's axes, and then the field's data axes in the order of their declarations.
pub const LOOKUP_AXES: usize = AXES + MAX_FIELD_DATA_AXES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// On each axis of the grid: an offset from the point being computed, or an index. 0 where the field lacks the axis.
    pub first: [i32; AXES],
    /// Where `first` is an index.
    pub is_fixed: [bool; AXES],
    /// How many indices it can reach on each axis, or 0 if the axis has no steps. A data axis that has none is read
    /// at the present layer, and one that has steps counts all its indices.
    pub counts: [u32; LOOKUP_AXES],
}

impl Lookup {
    /// The positions in `counts` of the axes that have steps, in the order of the node's operands.
    pub fn stepped_axes(&self) -> impl Iterator<Item = usize> + use<> {
        let counts = self.counts;
        (0..LOOKUP_AXES).filter(move |&axis| counts[axis] > 0)
    }

    /// Whether it may read another index of a grid's axis than that of the point being computed.
    pub fn moves_along(&self, axis: Axis) -> bool {
        self.is_fixed[axis] || self.first[axis] != 0 || self.counts[axis] > 1
    }

    /// Where it reads if all steps are 0.
    pub fn least(&self) -> Offsets {
        self.after_steps([0; AXES])
    }

    /// Where it reads if all steps are as large as they can be.
    pub fn greatest(&self) -> Offsets {
        self.after_steps(by_axis(|axis| self.counts[axis].saturating_sub(1)))
    }

    /// Where it reads on the grid after these steps.
    #[inline]
    pub fn after_steps(&self, steps: [u32; AXES]) -> Offsets {
        Offsets(by_axis(|axis: Axis| {
            let index = self.first[axis] + steps[axis] as i32;
            if self.is_fixed[axis] {
                Offset::At(index.into())
            } else {
                Offset::By(index)
            }
        }))
    }

    /// The steps that a value stands for, on the axis at this position in `counts`.
    #[inline]
    pub fn steps<T: Real>(&self, axis: usize, value: T) -> u32 {
        (value.widen() as u32).min(self.counts[axis] - 1)
    }
}

/// A computed index, as an error names it.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexSite {
    pub line: usize,
    /// The name of its axis, or `None` if it picks an item of a list.
    pub axis: Option<String>,
}

impl IndexSite {
    /// A check's term is 0 where the index is good or unused, and else the index. This stands for a bad index of 0.
    pub const BAD_ZERO: f64 = 1.0 / (1u128 << 100) as f64;

    /// The index that a term other than 0 stands for.
    pub fn index_of(term: f64) -> f64 {
        if term == IndexSite::BAD_ZERO {
            0.0
        } else {
            term
        }
    }
}
