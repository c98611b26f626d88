//! The types of a field's values.

use std::fmt;

use half::{bf16, f16};
use ndarray::ArrayViewD;
use serde::Serialize;
use stencilc_compiler::program;

/// The type in which a program computes, and of each field that states none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl Precision {
    pub(crate) fn of(inner: program::Precision) -> Precision {
        match inner {
            program::Precision::F32 => Precision::F32,
            program::Precision::F64 => Precision::F64,
        }
    }

    pub(crate) fn inner(self) -> program::Precision {
        with_element!(self, T => <T as program::Real>::PRECISION)
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The type in which a field is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElementType {
    /// `u8`.
    U8,
    /// `i16`.
    I16,
    /// [`f16`](struct@f16).
    F16,
    /// [`bf16`].
    Bf16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl ElementType {
    pub(crate) fn of(inner: program::ElementType) -> ElementType {
        match inner {
            program::ElementType::U8 => ElementType::U8,
            program::ElementType::I16 => ElementType::I16,
            program::ElementType::F16 => ElementType::F16,
            program::ElementType::Bf16 => ElementType::Bf16,
            program::ElementType::F32 => ElementType::F32,
            program::ElementType::F64 => ElementType::F64,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// `f32` or `f64`.
pub trait Element: Storable + program::Real {}

impl Element for f32 {}
impl Element for f64 {}

/// The Rust type of an [`ElementType`].
pub trait Storable: sealed::Erasable {}

macro_rules! storable {
    ($($type:ty: $variant:ident),*) => {$(
        impl Storable for $type {}

        impl sealed::Erasable for $type {
            fn erase(view: ArrayViewD<'_, $type>) -> sealed::AnyView<'_> {
                sealed::AnyView::$variant(view)
            }
        }
    )*};
}

storable!(u8: U8, i16: I16, f16: F16, bf16: Bf16, f32: F32, f64: F64);

/// Evaluates `$body` with `$view` as the typed view in an `AnyView`.
macro_rules! with_view {
    ($any:expr, $view:ident => $body:expr) => {{
        use $crate::options::element::sealed::AnyView;
        match $any {
            AnyView::U8($view) => $body,
            AnyView::I16($view) => $body,
            AnyView::F16($view) => $body,
            AnyView::Bf16($view) => $body,
            AnyView::F32($view) => $body,
            AnyView::F64($view) => $body,
        }
    }};
}

pub(crate) use with_view;

pub(crate) mod sealed {
    use half::{bf16, f16};
    use ndarray::ArrayViewD;

    #[derive(Clone)]
    pub enum AnyView<'a> {
        U8(ArrayViewD<'a, u8>),
        I16(ArrayViewD<'a, i16>),
        F16(ArrayViewD<'a, f16>),
        Bf16(ArrayViewD<'a, bf16>),
        F32(ArrayViewD<'a, f32>),
        F64(ArrayViewD<'a, f64>),
    }

    pub trait Erasable: stencilc_files::element::Stored {
        fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_>;
    }
}
