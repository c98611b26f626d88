//! The operations on values, and their one definition. Every back end must give these bits.
//!
//! A condition is a value like any other: all ones for true, and zero for false.

use super::element::ElementType;
use super::random::{absorb, mix};
use super::real::Real;

pub const MAX_OPERANDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Add,
    Sub,
    Mul,
    Div,
    /// `a * b + c`, rounded once.
    MulAdd,
    /// `a * b - c`, rounded once.
    MulSub,
    /// `c - a * b`, rounded once.
    NegMulAdd,
    /// `if a < b then a else b`.
    Lesser,
    /// `if a > b then a else b`.
    Greater,
    Less,
    LessEqual,
    Equal,
    /// True for a NaN too.
    NotEqual,
    And,
    Or,
    Xor,
    /// `if a then b else c`, where `a` is a condition.
    Select,
    /// Wrapping, on the bits.
    IntAdd,
    IntSub,
    /// Of the low 32 bits of each operand, without signs.
    IntMul,
    ShiftLeft(u8),
    /// Fills with zeros.
    ShiftRight(u8),
    /// A whole number below 2^23 that depends on every bit of both operands. No kernel has it: it is for uniforms.
    Scramble,
    /// What is read back once the operand has been stored in this type.
    RoundTo(ElementType),
    /// Only the root of a `Scatter`: a `Lookup`, and the term that is added to the element that it reads.
    Deposit,
    /// A function of the language. Fixing the arithmetic leaves none of these in a step.
    Call(Function),
    /// `if c then function(a, b) else d`: the way out of vector code, for the rare lanes that it cannot serve.
    Patch(Function),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Erf,
    Ceil,
    /// Takes halves to even.
    Round,
    Sign,
    /// Of `y`, then `x`.
    Atan2,
    Power,
    Modulo,
    Min,
    Max,
    /// `sqrt(a^2 + b^2)`, with no overflow or underflow on the way.
    Hypot,
    /// A power of two whose square brings the larger magnitude near 1. It counts as constant in a derivative.
    RootScale,
}

impl Function {
    pub const ALL: [Function; 22] = {
        use Function::*;
        [
            Exp, Log, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Erf, Ceil, Round, Sign,
            Atan2, Power, Modulo, Min, Max, Hypot, RootScale,
        ]
    };

    pub fn arity(self) -> usize {
        match self {
            Function::Atan2
            | Function::Power
            | Function::Modulo
            | Function::Min
            | Function::Max
            | Function::Hypot
            | Function::RootScale => 2,
            _ => 1,
        }
    }

    /// A function of one argument ignores `b`.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Function::Exp => libm::exp(a),
            Function::Log => libm::log(a),
            Function::Sin => libm::sin(a),
            Function::Cos => libm::cos(a),
            Function::Tan => libm::tan(a),
            Function::Asin => libm::asin(a),
            Function::Acos => libm::acos(a),
            Function::Atan => libm::atan(a),
            Function::Sinh => libm::sinh(a),
            Function::Cosh => libm::cosh(a),
            Function::Tanh => libm::tanh(a),
            Function::Erf => libm::erf(a),
            Function::Ceil => a.ceil(),
            Function::Round => a.round_ties_even(),
            Function::Sign if a == 0.0 => 0.0,
            Function::Sign => a.signum(),
            Function::Atan2 => libm::atan2(a, b),
            Function::Power if b == 2.0 => a * a,
            Function::Power => libm::pow(a, b),
            Function::Modulo => match libm::fmod(a, b) {
                0.0 => 0f64.copysign(b),
                rest if (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Function::Min if a < b || a.is_nan() => a,
            Function::Max if a > b || a.is_nan() => a,
            Function::Min | Function::Max => b,
            Function::Hypot => libm::hypot(a, b),
            Function::RootScale => {
                let stored_exponent = |number: f64| (number.abs().to_bits() >> 52) as i32;
                let exponent = stored_exponent(a).max(stored_exponent(b)) - 1023;
                libm::scalbn(1.0, (-exponent).div_euclid(2))
            }
        }
    }
}

impl Op {
    /// Whether the first two operands may change places.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | MulAdd | MulSub | NegMulAdd)
            || matches!(self, Equal | NotEqual | And | Or | Xor | IntAdd | IntMul)
    }

    pub fn arity(self) -> usize {
        match self {
            Op::Neg
            | Op::Abs
            | Op::Sqrt
            | Op::Floor
            | Op::ShiftLeft(_)
            | Op::ShiftRight(_)
            | Op::RoundTo(_) => 1,
            Op::MulAdd | Op::MulSub | Op::NegMulAdd | Op::Select => 3,
            Op::Patch(_) => 4,
            Op::Call(function) => function.arity(),
            _ => 2,
        }
    }

    /// Whether it makes a condition of two numbers.
    pub fn is_comparison(self) -> bool {
        matches!(self, Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual)
    }

    /// Whether it takes its operands as numbers rather than as bits, so that flushing turns a denormal one into 0.
    pub fn is_arithmetic(self) -> bool {
        use Op::*;
        let computes = matches!(
            self,
            Add | Sub | Mul | Div | MulAdd | MulSub | NegMulAdd | Sqrt | Floor
        );
        computes || matches!(self, Lesser | Greater) || self.is_comparison()
    }

    /// Applies the operation to each element. Operands past its arity are not read.
    pub fn apply_to<T: Real>(self, out: &mut [T], [a, b, c, d]: [&[T]; MAX_OPERANDS]) {
        let truth = |holds: bool| T::with_bits(if holds { u64::MAX } else { 0 });
        let low_word = |a: T| u64::from(a.bits() as u32);
        let call =
            |function: Function, a: T, b: T| T::round_from(function.apply(a.widen(), b.widen()));
        match self {
            Op::Neg => unary(out, a, |a| -a),
            Op::Abs => unary(out, a, T::abs),
            Op::Sqrt => unary(out, a, T::sqrt),
            Op::Floor => unary(out, a, T::floor),
            Op::RoundTo(element) => unary(out, a, |a| T::round_from(element.round(a.widen()))),
            Op::Add | Op::Deposit => binary(out, a, b, |a, b| a + b),
            Op::Sub => binary(out, a, b, |a, b| a - b),
            Op::Mul => binary(out, a, b, |a, b| a * b),
            Op::Div => binary(out, a, b, |a, b| a / b),
            Op::MulAdd => ternary(out, a, b, c, |a, b, c| a.mul_add(b, c)),
            Op::MulSub => ternary(out, a, b, c, |a, b, c| a.mul_add(b, -c)),
            Op::NegMulAdd => ternary(out, a, b, c, |a, b, c| (-a).mul_add(b, c)),
            Op::Lesser => binary(out, a, b, |a, b| if a < b { a } else { b }),
            Op::Greater => binary(out, a, b, |a, b| if a > b { a } else { b }),
            Op::Less => binary(out, a, b, |a, b| truth(a < b)),
            Op::LessEqual => binary(out, a, b, |a, b| truth(a <= b)),
            Op::Equal => binary(out, a, b, |a, b| truth(a == b)),
            Op::NotEqual => binary(out, a, b, |a, b| truth(a != b)),
            Op::And => binary(out, a, b, |a, b| T::with_bits(a.bits() & b.bits())),
            Op::Or => binary(out, a, b, |a, b| T::with_bits(a.bits() | b.bits())),
            Op::Xor => binary(out, a, b, |a, b| T::with_bits(a.bits() ^ b.bits())),
            Op::Select => ternary(out, a, b, c, |a, b, c| if a.bits() != 0 { b } else { c }),
            Op::IntAdd => binary(out, a, b, |a, b| {
                T::with_bits(a.bits().wrapping_add(b.bits()))
            }),
            Op::IntSub => binary(out, a, b, |a, b| {
                T::with_bits(a.bits().wrapping_sub(b.bits()))
            }),
            Op::IntMul => binary(out, a, b, |a, b| T::with_bits(low_word(a) * low_word(b))),
            Op::Scramble => binary(out, a, b, |a, b| {
                T::round_from((absorb(mix(a.bits()), b.bits()) >> 41) as f64)
            }),
            Op::ShiftLeft(by) => unary(out, a, |a| T::with_bits(a.bits() << by)),
            Op::ShiftRight(by) => unary(out, a, |a| T::with_bits(a.bits() >> by)),
            Op::Call(function) if function.arity() == 1 => unary(out, a, |a| call(function, a, a)),
            Op::Call(function) => binary(out, a, b, |a, b| call(function, a, b)),
            Op::Patch(function) => {
                for (lane, out) in out.iter_mut().enumerate() {
                    *out = if c[lane].bits() != 0 {
                        call(function, a[lane], b[lane])
                    } else {
                        d[lane]
                    };
                }
            }
        }
    }

    pub fn apply<T: Real>(self, operands: &[T]) -> T {
        let mut out = [T::default()];
        self.apply_to(
            &mut out,
            std::array::from_fn(|i| operands.get(i..=i).unwrap_or_default()),
        );
        out[0]
    }
}

fn unary<T: Real>(out: &mut [T], a: &[T], f: impl Fn(T) -> T) {
    for (out, &a) in out.iter_mut().zip(a) {
        *out = f(a);
    }
}

fn binary<T: Real>(out: &mut [T], a: &[T], b: &[T], f: impl Fn(T, T) -> T) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = f(a, b);
    }
}

fn ternary<T: Real>(out: &mut [T], a: &[T], b: &[T], c: &[T], f: impl Fn(T, T, T) -> T) {
    for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *out = f(a, b, c);
    }
}
