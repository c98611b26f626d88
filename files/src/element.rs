//! The Rust types in which fields are stored.

use std::fmt::Debug;

pub use half::{bf16, f16};
pub use stencilc_compiler::program::ElementType;
use zerocopy::{FromBytes, IntoBytes};

/// The Rust type of an [`ElementType`].
pub trait Stored: Copy + Default + Debug + Send + Sync + FromBytes + IntoBytes + 'static {
    const TYPE: ElementType;

    /// Keeps the low bits.
    fn of_bits(bits: u64) -> Self;

    fn as_bits(self) -> u64;

    /// Rounds as [`ElementType::encode`] does.
    #[inline]
    fn rounded(value: f64) -> Self {
        Self::of_bits(Self::TYPE.encode(value))
    }

    /// This is exact.
    #[inline]
    fn widened(self) -> f64 {
        Self::TYPE.decode(self.as_bits())
    }
}

macro_rules! stored {
    ($type:ty, $bits:ty, $element:ident) => {
        impl Stored for $type {
            const TYPE: ElementType = ElementType::$element;

            #[inline]
            fn of_bits(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $bits).to_ne_bytes())
            }

            #[inline]
            fn as_bits(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()).into()
            }
        }
    };
}

stored!(u8, u8, U8);
stored!(i16, u16, I16);
stored!(f16, u16, F16);
stored!(bf16, u16, Bf16);
stored!(f32, u32, F32);
stored!(f64, u64, F64);

/// Evaluates `$body` with `$T` as the [`Stored`] type of an [`ElementType`].
#[macro_export]
macro_rules! with_stored {
    ($element:expr, $T:ident => $body:expr) => {
        match $element {
            $crate::element::ElementType::U8 => {
                type $T = u8;
                $body
            }
            $crate::element::ElementType::I16 => {
                type $T = i16;
                $body
            }
            $crate::element::ElementType::F16 => {
                type $T = $crate::element::f16;
                $body
            }
            $crate::element::ElementType::Bf16 => {
                type $T = $crate::element::bf16;
                $body
            }
            $crate::element::ElementType::F32 => {
                type $T = f32;
                $body
            }
            $crate::element::ElementType::F64 => {
                type $T = f64;
                $body
            }
        }
    };
}

/// The bytes of a real number, or of a complex one whose parts have `part_bytes` each.
pub(crate) fn number_bytes(part_bytes: usize, is_complex: bool) -> usize {
    if is_complex {
        2 * part_bytes
    } else {
        part_bytes
    }
}

/// What a format without floating-point numbers of 16 bits holds in place of `element`. No value changes.
pub(crate) fn without_halves(element: ElementType) -> ElementType {
    match element {
        ElementType::F16 | ElementType::Bf16 => ElementType::F32,
        other => other,
    }
}
