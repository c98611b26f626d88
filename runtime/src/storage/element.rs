//! The Rust types of a buffer's elements.

use stencilc_compiler::program::{ElementType, Real};

/// Any bits make one.
pub trait Element: Copy {
    const TYPE: ElementType;

    fn to_f64(self) -> f64;
    /// Rounds as [`ElementType::encode`] does.
    fn from_f64(value: f64) -> Self;
    /// See [`ElementType::opposite`].
    fn opposite(self, twice: f64) -> Self;
}

impl<T: Real> Element for T {
    const TYPE: ElementType = ElementType::of_precision(T::PRECISION);

    #[inline]
    fn to_f64(self) -> f64 {
        self.widen()
    }

    #[inline]
    fn from_f64(value: f64) -> T {
        T::round_from(value)
    }

    #[inline]
    fn opposite(self, twice: f64) -> T {
        T::round_from(twice) - self
    }
}

macro_rules! short_element {
    ($name:ident, $bits:ty) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl Element for $name {
            const TYPE: ElementType = ElementType::$name;

            #[inline]
            fn to_f64(self) -> f64 {
                Self::TYPE.decode(self.0.into())
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                $name(Self::TYPE.encode(value) as $bits)
            }

            #[inline]
            fn opposite(self, twice: f64) -> Self {
                Self::from_f64(Self::TYPE.opposite(twice, self.to_f64()))
            }
        }
    };
}

short_element!(U8, u8);
short_element!(I16, u16);
short_element!(F16, u16);
short_element!(Bf16, u16);

/// Evaluates an expression in which `$name` is the [`Element`] of an `ElementType`.
macro_rules! with_element {
    ($element:expr, $name:ident => $body:expr) => {{
        use stencilc_compiler::program::ElementType;
        use $crate::storage::element as short;
        match $element {
            ElementType::U8 => {
                type $name = short::U8;
                $body
            }
            ElementType::I16 => {
                type $name = short::I16;
                $body
            }
            ElementType::F16 => {
                type $name = short::F16;
                $body
            }
            ElementType::Bf16 => {
                type $name = short::Bf16;
                $body
            }
            ElementType::F32 => {
                type $name = f32;
                $body
            }
            ElementType::F64 => {
                type $name = f64;
                $body
            }
        }
    }};
}

pub(crate) use with_element;
