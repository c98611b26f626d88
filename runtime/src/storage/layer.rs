//! How a point of a buffer is found: by its layer, and then by its coordinates.

use stencilc_compiler::layout::dot;
use stencilc_compiler::program::{ElementType, Real};
use stencilc_compiler::region::{Point, X};

use super::element::{Element, with_element};

/// Names one layer of a buffer. Each part is ignored unless the buffer is over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerIndex {
    pub step: u64,
    /// Among the layers of one step. See [`Buffer::layer_number`](super::Buffer::layer_number).
    pub number: usize,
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

/// A [`Layer`] for code that is compiled once for all types of elements.
#[derive(Clone, Copy)]
pub struct UntypedLayer {
    /// With strides in bytes.
    pub(super) bytes: Layer<u8>,
    pub element: ElementType,
}

impl UntypedLayer {
    /// The first byte of a point. See [`Layer::at`].
    #[inline]
    pub fn at(&self, point: Point) -> *mut u8 {
        self.bytes.at(point)
    }

    /// The layer in which each point has the address that the one `by` from it has here.
    #[inline]
    pub fn moved(mut self, by: Point) -> UntypedLayer {
        self.bytes.origin = self.at(by);
        self
    }

    /// With its type.
    #[inline]
    pub fn typed<E: Element>(&self) -> Layer<E> {
        assert_eq!(E::TYPE, self.element);
        Layer {
            origin: self.bytes.origin.cast(),
            strides: self
                .bytes
                .strides
                .map(|stride| stride / size_of::<E>() as i64),
        }
    }

    /// # Safety
    /// The point is in bounds, and no other thread writes it.
    #[inline]
    pub unsafe fn read(&self, point: Point) -> f64 {
        let address = self.at(point);
        // SAFETY: the caller's promise, and the elements have this type.
        unsafe { with_element!(self.element, E => address.cast::<E>().read().to_f64()) }
    }

    /// Rounds the value to the layer's type.
    ///
    /// # Safety
    /// The point is in bounds, and no other thread uses it.
    #[inline]
    pub unsafe fn write(&self, point: Point, value: f64) {
        let address = self.at(point);
        // SAFETY: the caller's promise, and the elements have this type.
        unsafe { with_element!(self.element, E => address.cast::<E>().write(E::from_f64(value))) }
    }

    /// Reads the points from `start` on. A buffer that lacks the rows' axis has one value for them all.
    ///
    /// # Safety
    /// The points are in bounds, and no other thread writes them.
    pub unsafe fn read_row<T: Real>(&self, start: Point, out: &mut [T]) {
        let first = self.at(start);
        // SAFETY: the caller's promise, and the elements have this type. Those of a row are adjacent.
        unsafe {
            if self.bytes.strides[X] == 0 {
                return out.fill(T::round_from(self.read(start)));
            }
            with_element!(self.element, E => widen_row::<E, T>(first.cast(), out))
        }
    }

    /// Rounds the values to the layer's type.
    ///
    /// # Safety
    /// So many elements from `start` on are in bounds, and no other thread uses them.
    pub unsafe fn write_row<T: Real>(&self, start: Point, values: &[T]) {
        let first = self.at(start);
        // SAFETY: the caller's promise, and the elements have this type.
        unsafe { with_element!(self.element, E => round_row::<E, T>(values, first.cast())) }
    }

    /// # Safety
    /// As for [`UntypedLayer::write_row`].
    pub unsafe fn clear_row(&self, start: Point, count: usize) {
        let bytes = count * self.element.bytes();
        // SAFETY: the caller's promise.
        unsafe { self.at(start).write_bytes(0, bytes) };
    }
}

/// # Safety
/// `from` starts as many elements as `out` has, which no other thread writes.
unsafe fn widen_row<E: Element, T: Real>(from: *const E, out: &mut [T]) {
    // SAFETY: the caller's promise.
    let row = unsafe { std::slice::from_raw_parts(from, out.len()) };
    for (out, value) in out.iter_mut().zip(row) {
        *out = T::round_from(value.to_f64());
    }
}

/// # Safety
/// `to` starts as many elements as `values` has, which no other thread uses.
unsafe fn round_row<E: Element, T: Real>(values: &[T], to: *mut E) {
    // SAFETY: the caller's promise.
    let row = unsafe { std::slice::from_raw_parts_mut(to, values.len()) };
    for (out, &value) in row.iter_mut().zip(values) {
        *out = E::from_f64(value.widen());
    }
}

/// # Safety
/// Both ranges of `count` elements are in bounds and apart, and no other thread writes either or reads the target.
#[inline]
pub unsafe fn copy_row<T: Element>(from: *const T, to: *mut T, count: usize) {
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
