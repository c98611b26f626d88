//! Turns boxes of buffers into the stretches of memory that kernels preload.

use stencilc_compiler::backend::abi::Stretch;
use stencilc_compiler::layout::dot;
use stencilc_compiler::machine::LINE_BYTES;
use stencilc_compiler::region::{Point, Region, Y};

/// Rows that lie closer than this many lines make one stretch.
const GAP_LINES: i64 = 4;

/// Adds a stretch for each row of a region of a buffer, or for each plane if its rows nearly touch. `origin` is the
/// address of the buffer's point (0, 0, 0).
#[inline]
pub fn add_stretches(
    origin: usize,
    element_bytes: usize,
    strides: Point,
    mut region: Region,
    list: &mut Vec<Stretch>,
) {
    let [_, rows, mut length] = region.extent();
    let gap = strides[Y] - length;
    if gap <= GAP_LINES * (LINE_BYTES / element_bytes) as i64 {
        region.hi[Y] = region.lo[Y] + 1;
        length += (rows - 1) * strides[Y];
    }
    list.extend(region.rows().map(|first| {
        let offset = dot(first, strides) as isize * element_bytes as isize;
        let start = origin.wrapping_add_signed(offset);
        let end = start.wrapping_add(length as usize * element_bytes);
        Stretch { start, end }
    }));
}

#[inline]
pub fn bytes_of(list: &[Stretch]) -> usize {
    let mut bytes = 0;
    for stretch in list {
        bytes += stretch.end.wrapping_sub(stretch.start);
    }
    bytes
}
