//! The gaps between the accesses to each array: the part of a reuse distance that depends on no size.
//!
//! A sweep goes towards higher coordinates. So of all the offsets at which it reads an array, the highest meets each
//! element first: it is the *leading access*. Each other offset meets the element after the next higher one has, and the
//! difference of the two is a *gap*. Here are those of `a[y-1] + a[x-1] + a[x+1] + a[y+1]`, as `(y, x)`:
//!
//! | Offset | Next higher | Gap |
//! |---|---|---|
//! | (-1, 0) | (0, -1) | (1, -1) |
//! | (0, -1) | (0, 1) | (0, 2) |
//! | (0, 1) | (1, 0) | (1, -1) |
//! | (1, 0) | None | None: it leads |
//!
//! A register block of two rows moves two rows at a time, so an access to an even row never meets an odd one. The even
//! and the odd rows are then two *streams*, each with its own gaps and its own leading access.
//!
//! [`distances`](super::distances) turns gaps into distances, once the size of a tile is known.

use super::geometry::Extent;
use crate::machine::{Bytes, Lines};
use crate::program::Precision;
use crate::region::{AXES, Point, Region, X, Y, Z, by_axis};

/// How a sweep uses one array.
#[derive(Clone, Debug, PartialEq)]
pub struct ArrayUse {
    /// Every offset that is read or written.
    pub offsets: Vec<Point>,
    pub read: bool,
    pub written: bool,
    /// Written with streaming stores.
    pub streamed: bool,
    /// The axes that it has. It is the same all along the others.
    pub axes: [bool; AXES],
    /// How far it is read further on each axis for each point of the sweep: 2 for `a[2*x]`, and 1/2 for `a[x/2]`.
    pub scale: [f64; AXES],
    /// The bytes of an element, over those of a value that the kernel computes.
    pub width: f64,
    /// Of the whole array.
    pub size: Bytes,
}

/// From one access of a stream to the next higher one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Gap {
    /// In register blocks on z and y, and in points on x. None for a leading access.
    pub step: Option<Point>,
    /// On each axis, how many neighbouring points of the sweep read the same element. It is 1 for most arrays, 2 for
    /// `a[x/2]`, and infinite on an axis that the array lacks.
    pub repeats: Extent,
    /// Whether the array is only written, so that streaming stores would not load it.
    pub is_write_only: bool,
    /// Whether the access is the first to touch its row, and is shifted along x. Then it needs one more line, beyond the
    /// end of each strip.
    pub overhangs: bool,
}

/// The gaps of all arrays of a kernel, under one register block.
#[derive(Clone, Debug)]
pub(super) struct Gaps {
    /// Each distinct gap, with the lines that its accesses load in a unit of work if they all miss.
    pub all: Vec<(Gap, Lines)>,
    /// The planes and rows of the register block, and 1 on x.
    pub block: Extent,
    pub precision: Precision,
}

/// One access of a register block to an array. They sort by stream, and then in the order of memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct StreamAccess {
    /// Its plane and row, modulo those by which a register block moves.
    stream: [i64; 2],
    /// Where it is in its stream, in the units of [`Gap::step`].
    position: Point,
}

impl Gaps {
    /// `block` is the size of the register block, of which only z and y matter.
    pub fn new(arrays: &[ArrayUse], block: Point, precision: Precision) -> Gaps {
        let mut gaps = Gaps {
            all: Vec::new(),
            block: [block[Z] as f64, block[Y] as f64, 1.0],
            precision,
        };
        for array in arrays {
            // An ordinary store loads its line first, and a streaming store does not.
            let is_loaded = array.read || (array.written && !array.streamed);
            if is_loaded {
                gaps.add_array(array, block);
            }
        }
        gaps
    }

    fn add_array(&mut self, array: &ArrayUse, block: Point) {
        let repeats = by_axis(|axis| {
            if array.axes[axis] {
                (1.0 / array.scale[axis]).max(1.0)
            } else {
                f64::INFINITY
            }
        });
        // While a register block computes one line of each of its rows, an access passes one line, or two for `a[2*x]`.
        // A unit of work is one line of results, so the rows share that.
        let rows_in_block = (block[Z] * block[Y]) as f64;
        let lines = Lines(array.width * array.scale[X].max(1.0) / rows_in_block);

        let accesses = accesses_in_order(array, block);
        for (index, access) in accesses.iter().enumerate() {
            let step = match accesses.get(index + 1) {
                Some(higher) if higher.stream == access.stream => Some(by_axis(|axis| {
                    higher.position[axis] - access.position[axis]
                })),
                _ => None,
            };
            let follows_in_its_row = step.is_some_and(|step| step[Z] == 0 && step[Y] == 0);
            let gap = Gap {
                step,
                repeats,
                is_write_only: !array.read,
                overhangs: access.position[X] != 0 && !follows_in_its_row,
            };
            self.add(gap, lines);
        }
    }

    /// Equal gaps are merged, since each plan that is tried goes through the list.
    fn add(&mut self, gap: Gap, lines: Lines) {
        match self.all.iter_mut().find(|(known, _)| *known == gap) {
            Some((_, sum)) => *sum += lines,
            None => self.all.push((gap, lines)),
        }
    }
}

/// The distinct accesses of all rows of a register block to one array, sorted.
fn accesses_in_order(array: &ArrayUse, block: Point) -> Vec<StreamAccess> {
    // The 2 of `a[2*y]`, and otherwise 1.
    let factor: Point = array.scale.map(|scale| scale.max(1.0) as i64);
    // The rows of the block that read different rows of the array. `Gap::repeats` covers those that read the same.
    let rows: Point = by_axis(|axis| {
        let differ = axis != X && array.axes[axis] && array.scale[axis] >= 1.0;
        if differ { block[axis] } else { 1 }
    });
    // How far the accesses move in the array from one block to the next. A row is one stream, since its points share
    // lines.
    let period: Point = [factor[Z] * rows[Z], factor[Y] * rows[Y], 1];

    let mut accesses = Vec::new();
    for row in Region::of_size(rows).rows() {
        for offset in &array.offsets {
            let element: Point = by_axis(|axis| {
                if array.axes[axis] {
                    factor[axis] * row[axis] + offset[axis]
                } else {
                    0
                }
            });
            accesses.push(StreamAccess {
                stream: [Z, Y].map(|axis| element[axis].rem_euclid(period[axis])),
                position: by_axis(|axis| element[axis].div_euclid(period[axis])),
            });
        }
    }
    accesses.sort_unstable();
    accesses.dedup();
    accesses
}
