//! How a point of a buffer is found: by its layer, and then by its coordinates.

use stencilc_compiler::layout::dot;
use stencilc_compiler::program::{Precision, Real};
use stencilc_compiler::region::{Point, X};

/// Names one layer of a buffer. Each part is ignored unless the buffer is over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerIndex {
    pub step: u64,
    /// The index in a point set.
    pub point: usize,
}

impl LayerIndex {
    /// The only layer of a buffer that is over neither `t` nor a point set.
    pub const FIRST: LayerIndex = LayerIndex { step: 0, point: 0 };
}

/// One layer of a buffer, addressed by the coordinates of the whole grid.
#[derive(Clone, Copy)]
pub struct Layer<T> {
    /// Where the point (0, 0, 0) is or would be. It may lie outside the buffer.
    pub origin: *mut T,
    /// In elements, and 0 along an axis that the buffer lacks.
    pub strides: Point,
}

impl<T> Layer<T> {
    /// In bounds if the point is in the layer's patch or that patch's margin.
    #[inline]
    pub fn at(&self, point: Point) -> *mut T {
        self.origin
            .wrapping_offset(dot(point, self.strides) as isize)
    }
}

/// A [`Layer`] for code that is compiled once for both precisions. Its values are read and written as f64.
#[derive(Clone, Copy)]
pub struct UntypedLayer {
    /// With strides in bytes.
    pub(super) bytes: Layer<u8>,
    pub(super) precision: Precision,
}

impl UntypedLayer {
    /// The first byte of a point. See [`Layer::at`].
    #[inline]
    pub fn at(&self, point: Point) -> *mut u8 {
        self.bytes.at(point)
    }

    /// # Safety
    /// The point is in bounds, and no other thread writes it.
    #[inline]
    pub unsafe fn read(&self, point: Point) -> f64 {
        let address = self.at(point);
        // SAFETY: the caller's promise, and the elements have this precision.
        unsafe {
            match self.precision {
                Precision::F32 => address.cast::<f32>().read().widen(),
                Precision::F64 => address.cast::<f64>().read(),
            }
        }
    }

    /// Reads the points from `start` on. A buffer that lacks the rows' axis has one value for them all.
    ///
    /// # Safety
    /// The points are in bounds, and no other thread writes them.
    pub unsafe fn read_row(&self, start: Point, out: &mut [f64]) {
        let first = self.at(start);
        // SAFETY: the caller's promise, and the elements have this precision. Those of a row are adjacent.
        unsafe {
            match self.precision {
                _ if self.bytes.strides[X] == 0 => out.fill(self.read(start)),
                Precision::F32 => widen_row::<f32>(first.cast(), out),
                Precision::F64 => widen_row::<f64>(first.cast(), out),
            }
        }
    }

    /// Rounds the values to the layer's precision.
    ///
    /// # Safety
    /// So many elements from `start` on are in bounds, and no other thread uses them.
    pub unsafe fn write_row(&self, start: Point, values: &[f64]) {
        let first = self.at(start);
        // SAFETY: the caller's promise, and the elements have this precision.
        unsafe {
            match self.precision {
                Precision::F32 => round_row::<f32>(values, first.cast()),
                Precision::F64 => round_row::<f64>(values, first.cast()),
            }
        }
    }

    /// # Safety
    /// As for [`UntypedLayer::write_row`].
    pub unsafe fn clear_row(&self, start: Point, count: usize) {
        let bytes = count * self.precision.bytes();
        // SAFETY: the caller's promise.
        unsafe { self.at(start).write_bytes(0, bytes) };
    }
}

/// # Safety
/// `from` starts as many elements as `out` has, which no other thread writes.
unsafe fn widen_row<T: Real>(from: *const T, out: &mut [f64]) {
    // SAFETY: the caller's promise.
    let row = unsafe { std::slice::from_raw_parts(from, out.len()) };
    for (out, value) in out.iter_mut().zip(row) {
        *out = value.widen();
    }
}

/// # Safety
/// `to` starts as many elements as `values` has, which no other thread uses.
unsafe fn round_row<T: Real>(values: &[f64], to: *mut T) {
    // SAFETY: the caller's promise.
    let row = unsafe { std::slice::from_raw_parts_mut(to, values.len()) };
    for (out, &value) in row.iter_mut().zip(values) {
        *out = T::round_from(value);
    }
}

/// # Safety
/// Both ranges of `count` elements are in bounds and apart, and no other thread writes either or reads the target.
#[inline]
pub unsafe fn copy_row<T: Real>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        // An edge column is not worth a call.
        if count == 1 {
            to.write(from.read())
        } else {
            to.copy_from_nonoverlapping(from, count)
        }
    }
}
