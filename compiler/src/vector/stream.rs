//! How the vector IR names memory: a pointer that moves with the loops, and a constant offset from it.
//!
//! The reads `u[x-1]`, `u[x+1]` and `u[y+1]` are three addresses in one stream, at the offsets -1, 1 and `strides[Y]`.

use crate::layout::dot;
use crate::program::{ElementType, Offset, Offsets};
use crate::region::{Axis, Point, X};

/// A pointer that moves with the loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// An index into [`buffers`](super::buffers).
    pub buffer: usize,
    pub element_type: ElementType,
    /// What the strides apply to: each index as it is, times a factor, or over a divisor.
    pub scales: Offsets,
    /// In elements; 0 on an axis that is fixed or that the buffer lacks.
    pub strides: Point,
    /// The part of the offset that is too large for an instruction. Nearly always 0.
    pub base: i64,
    /// Set if the buffer is a ring buffer that rolls.
    pub ring: Option<RingLayer>,
    /// Set if the setup of each row [aims](super::VectorOp::Aim) it, to the number of the value that says how far.
    pub aim: Option<u32>,
}

/// One layer of a [ring buffer](crate::schedule::RingBuffer): on `axis`, the index is `(index + plus) mod layers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RingLayer {
    pub axis: Axis,
    pub plus: i32,
    pub layers: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// An index into [`RowCode::streams`](super::RowCode::streams).
    pub stream: u32,
    /// In elements.
    pub offset: i32,
}

impl Stream {
    /// Where it points while `at` is computed, in elements from the buffer's point (0, 0, 0).
    pub fn element(&self, at: Point) -> i64 {
        let mut at = self.scales.from(at);
        if let Some(RingLayer { axis, plus, layers }) = self.ring {
            at[axis] = (at[axis] + i64::from(plus)).rem_euclid(layers.into());
        }
        self.base + dot(at, self.strides)
    }

    pub fn element_bytes(&self) -> i64 {
        self.element_type.bytes() as i64
    }

    /// False if a whole row reads one element.
    pub fn moves_along_the_row(&self) -> bool {
        self.strides[X] != 0
    }

    pub fn ring_on(&self, axis: Axis) -> Option<RingLayer> {
        self.ring.filter(|ring| ring.axis == axis)
    }

    /// The `times`, `plus` and `over` of one axis: its index `i` reads `floor((times * i + plus) / over)`.
    pub fn terms(&self, axis: Axis) -> [i64; 3] {
        Offset::terms(self.scales.0[axis]).expect("a fixed index is part of the offset")
    }
}
