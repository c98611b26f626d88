//! What a processor that flushes denormals computes, worked out in arithmetic that does not.

use num_rational::BigRational;
use num_traits::Signed;

use super::op::{MAX_OPERANDS, Op};
use super::real::Real;

/// What becomes of the numbers between zero and the least normal one. Flushing makes them zero, as operands of
/// arithmetic and as its results. An operation on bits, such as `Select`, `Neg` or a copy, never changes one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Denormals {
    #[default]
    Kept,
    /// As on x86: a result is zero if it would be too small even after rounding to all digits.
    FlushedAfterRounding,
    /// As on Arm: a result is zero if it is too small before rounding.
    FlushedBeforeRounding,
}

/// A denormal becomes the zero of its sign.
fn flushed<T: Real>(value: T) -> T {
    if value.abs() < T::LEAST {
        T::with_bits(value.bits() ^ value.abs().bits())
    } else {
        value
    }
}

impl Denormals {
    /// What arithmetic takes `value` for.
    #[inline]
    pub fn operand<T: Real>(self, value: T) -> T {
        if self == Denormals::Kept {
            value
        } else {
            flushed(value)
        }
    }

    /// An operand whose magnitude is below this counts as 0.
    #[inline]
    pub fn least_operand<T: Real>(self) -> T {
        if self == Denormals::Kept {
            T::default()
        } else {
            T::LEAST
        }
    }

    /// As [`Op::apply_to`].
    pub fn apply_to<T: Real>(self, op: Op, out: &mut [T], operands: [&[T]; MAX_OPERANDS]) {
        // Nearly always no value is tiny, and this is the result.
        op.apply_to(out, operands);
        if self == Denormals::Kept || !op.is_arithmetic() {
            return;
        }

        if !has_tiny(out) && !operands[..op.arity()].iter().any(|values| has_tiny(values)) {
            return;
        }
        for (lane, out) in out.iter_mut().enumerate() {
            let taken =
                std::array::from_fn(|index| flushed(operands[index.min(op.arity() - 1)][lane]));
            *out = if may_underflow(op) {
                self.result(op, taken)
            } else {
                op.apply(&taken)
            };
        }
    }

    pub fn apply<T: Real>(self, op: Op, operands: &[T]) -> T {
        let mut out = [T::default()];
        self.apply_to(
            op,
            &mut out,
            std::array::from_fn(|index| operands.get(index..=index).unwrap_or_default()),
        );
        out[0]
    }

    /// Of operands that are flushed already.
    fn result<T: Real>(self, op: Op, operands: [T; 3]) -> T {
        let rounded = op.apply(&operands);
        if rounded.abs() != T::LEAST {
            return flushed(rounded);
        }
        // It may have been rounded up to the least normal number, with the few digits of a denormal.
        let exactly = |value: T| {
            BigRational::from_float(value.widen()).expect("a finite result has finite operands")
        };
        let [a, b, c] = operands.map(exactly);
        let exact = match op {
            Op::Mul => a * b,
            Op::Div => a / b,
            Op::MulAdd => a * b + c,
            Op::MulSub | Op::NegMulAdd => a * b - c,
            // So small a sum is exact.
            _ => return rounded,
        };
        let least_kept = match self {
            // With all digits, the numbers just below the least normal one would be half a denormal apart.
            // So those within a quarter of one round up.
            Denormals::FlushedAfterRounding => {
                exactly(T::LEAST) - exactly(T::with_bits(1)) / exactly(T::round_from(4.0))
            }
            _ => exactly(T::LEAST),
        };
        if exact.abs() < least_kept {
            // A zero of the same sign.
            rounded * T::default()
        } else {
            rounded
        }
    }
}

fn may_underflow(op: Op) -> bool {
    matches!(
        op,
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::MulAdd | Op::MulSub | Op::NegMulAdd
    )
}

/// It does not stop early, so that the loop is vectorised.
#[inline]
fn has_tiny<T: Real>(values: &[T]) -> bool {
    let mut any = false;
    for &value in values {
        any |= is_tiny(value);
    }
    any
}

/// Whether flushing could concern it.
#[inline]
fn is_tiny<T: Real>(value: T) -> bool {
    (value.abs() <= T::LEAST) & (value != T::default())
}
