//! The types of a field's values.

use std::fmt;

use serde::Serialize;
use stencilc_compiler::program;

/// The type of every field's values.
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

/// `f32` or `f64`.
pub trait Element: sealed::Sealed {}

impl Element for f32 {}
impl Element for f64 {}

pub(crate) mod sealed {
    use ndarray::ArrayViewD;

    #[derive(Clone)]
    pub enum AnyView<'a> {
        F32(ArrayViewD<'a, f32>),
        F64(ArrayViewD<'a, f64>),
    }

    pub trait Sealed: stencilc_compiler::program::Real {
        fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_>;
    }

    impl Sealed for f32 {
        fn erase(view: ArrayViewD<'_, f32>) -> AnyView<'_> {
            AnyView::F32(view)
        }
    }

    impl Sealed for f64 {
        fn erase(view: ArrayViewD<'_, f64>) -> AnyView<'_> {
            AnyView::F64(view)
        }
    }
}
