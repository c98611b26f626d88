//! Arrays as C sees them.

use std::ffi::c_void;

use stencilc::ElementType;
use stencilc::ndarray::{ArrayViewD, IxDyn, ShapeBuilder};

use crate::edge::{Failure, Result};

/// The most axes of an array.
pub const STENCILC_MAX_DIMS: usize = 8;

/// The type in which a field is stored. Later versions may add types.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(clippy::enum_variant_names, reason = "C has no namespaces")]
pub enum Type {
    StencilcF64 = 0,
    StencilcF32 = 1,
    /// IEEE 754's half precision, as in `_Float16`.
    StencilcF16 = 2,
    /// The upper 16 bits of a `float`.
    StencilcBf16 = 3,
    StencilcI16 = 4,
    StencilcU8 = 5,
}

impl Type {
    pub(crate) fn of(element: ElementType) -> Type {
        match element {
            ElementType::F64 => Type::StencilcF64,
            ElementType::F32 => Type::StencilcF32,
            ElementType::F16 => Type::StencilcF16,
            ElementType::Bf16 => Type::StencilcBf16,
            ElementType::I16 => Type::StencilcI16,
            ElementType::U8 => Type::StencilcU8,
            other => unreachable!("C has no name for {other}"),
        }
    }
}

/// Element (i, j) is at `data[i*strides[0] + j*strides[1]]`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Array {
    pub data: *mut c_void,
    /// `sizeof(float)` or `sizeof(double)`, or in the array of a field the size of its `stencilc_type`.
    pub element_size: usize,
    pub ndim: usize,
    pub shape: [usize; STENCILC_MAX_DIMS],
    /// In elements. A field's last stride need not be 1. In an input, all zeros stand for C order without padding.
    pub strides: [usize; STENCILC_MAX_DIMS],
}

pub(crate) enum View<'a> {
    F32(ArrayViewD<'a, f32>),
    F64(ArrayViewD<'a, f64>),
}

impl Array {
    pub(crate) fn of<T>(view: ArrayViewD<T>) -> Result<Array> {
        if view.ndim() > STENCILC_MAX_DIMS {
            return Err(Failure::argument(
                "it has more than STENCILC_MAX_DIMS axes; copy it with `stencilc_get`".into(),
            ));
        }
        let data = view.as_ptr().cast_mut().cast();
        let mut array = Array {
            data,
            element_size: size_of::<T>(),
            ndim: view.ndim(),
            ..Array::default()
        };
        for (axis, (&extent, &stride)) in view.shape().iter().zip(view.strides()).enumerate() {
            array.shape[axis] = extent;
            array.strides[axis] = stride.unsigned_abs();
        }
        Ok(array)
    }

    /// # Safety
    /// Unless `data` is NULL, every element that the array describes is a `T` that nothing writes during `'a`.
    pub(crate) unsafe fn view<'a, T>(&self, name: &str) -> Result<ArrayViewD<'a, T>> {
        let wrong = |cause: &str| Failure::argument(format!("cannot load `{name}`: {cause}"));
        let too_large = || wrong("its shape and strides are larger than any memory");
        let shape = self
            .shape
            .get(..self.ndim)
            .ok_or_else(|| wrong("its `ndim` is above STENCILC_MAX_DIMS"))?;
        if shape.contains(&0) {
            return ArrayViewD::from_shape(shape, &[]).map_err(|_| too_large());
        }
        let data = self.data.cast::<T>();
        let strides = &self.strides[..self.ndim];
        if data.is_null() || !data.is_aligned() {
            return Err(wrong("its `data` is NULL or not aligned"));
        }
        let most_elements = isize::MAX as usize / size_of::<T>();
        if elements_reached(shape, strides) > most_elements {
            return Err(too_large());
        }
        let is_packed = strides.iter().all(|&stride| stride == 0);
        let layout = if is_packed {
            IxDyn(shape).into()
        } else {
            IxDyn(shape).strides(IxDyn(strides))
        };
        // SAFETY: the caller's promise, and the checks above that no offset overflows.
        Ok(unsafe { ArrayViewD::from_shape_ptr(layout, data) })
    }
}

/// A bound on both the number of elements and their offsets. It is `usize::MAX` if either overflows.
fn elements_reached(shape: &[usize], strides: &[usize]) -> usize {
    let mut count = 1usize;
    let mut span = 1usize;
    for (&extent, &stride) in shape.iter().zip(strides) {
        count = count.saturating_mul(extent);
        span = span.saturating_add(extent.saturating_mul(stride));
    }
    count.max(span)
}
