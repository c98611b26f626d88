//! Writes primitive operations in ordinary notation. It folds constants and absorbs negations, and none of that
//! changes a bit of the result.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use crate::program::{Graph, Leaf, Node, NodeId, Offsets, Op, Precision, Real};

/// The layout of a floating-point number.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub precision: Precision,
    pub width: u8,
    /// The stored bits of the significand.
    pub fraction: u8,
    pub bias: i32,
    /// The least normal number.
    pub least: f64,
    pub greatest: f64,
}

impl Format {
    pub fn of(precision: Precision) -> Format {
        let (width, fraction, bias, least, greatest) = match precision {
            Precision::F32 => (32, 23, 127, f32::MIN_POSITIVE.into(), f32::MAX.into()),
            Precision::F64 => (64, 52, 1023, f64::MIN_POSITIVE, f64::MAX),
        };
        Format {
            precision,
            width,
            fraction,
            bias,
            least,
            greatest,
        }
    }

    pub fn pick<T>(self, single: T, double: T) -> T {
        match self.precision {
            Precision::F32 => single,
            Precision::F64 => double,
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        self.pick(f32::with_bits(bits).widen(), f64::from_bits(bits))
    }
}

pub fn two_to(exponent: impl Into<i32>) -> f64 {
    libm::scalbn(1.0, exponent.into())
}

/// From the first to the last set bit of a normal number's significand.
pub fn significant_bits(value: f64) -> u8 {
    53 - (value.to_bits() | 1 << 52).trailing_zeros() as u8
}

pub struct Builder {
    graph: RefCell<Graph>,
    pub format: Format,
    pub fma: bool,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub builder: &'a Builder,
    pub id: NodeId,
}

/// A value or a number.
pub trait Operand<'a>: Copy {
    fn on(self, builder: &'a Builder) -> Value<'a>;
}

impl<'a> Operand<'a> for Value<'a> {
    fn on(self, _: &'a Builder) -> Value<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn on(self, builder: &'a Builder) -> Value<'a> {
        builder.number(self)
    }
}

impl Builder {
    pub fn new(precision: Precision, fma: bool) -> Builder {
        Builder {
            graph: RefCell::default(),
            format: Format::of(precision),
            fma,
        }
    }

    pub fn finish(self) -> Graph {
        self.graph.into_inner()
    }

    pub fn value(&self, id: NodeId) -> Value<'_> {
        Value { builder: self, id }
    }

    fn add(&self, node: Node) -> Value<'_> {
        self.value(self.graph.borrow_mut().add(node))
    }

    pub fn leaf(&self, leaf: Leaf) -> Value<'_> {
        self.add(Node::Leaf(leaf))
    }

    pub fn number(&self, value: f64) -> Value<'_> {
        self.bits(self.format.precision.encode(value))
    }

    /// Equal patterns are one node. NaNs and denormals stay bits, which no conversion can change or flush.
    pub fn bits(&self, bits: u64) -> Value<'_> {
        let ones = self.format.precision.ones();
        let value = self.format.decode(bits);
        self.leaf(match bits & ones {
            _ if value == 0.0 || value.abs() >= self.format.least => Leaf::Number(value.to_bits()),
            bits if bits == ones => Leaf::Bits(u64::MAX),
            bits => Leaf::Bits(bits),
        })
    }

    pub fn apply<'a>(&'a self, op: Op, operands: &[Value<'a>]) -> Value<'a> {
        self.fold(op, operands).unwrap_or_else(|| {
            self.add(Node::Apply(
                op,
                std::array::from_fn(|i| operands.get(i).map_or(NodeId(0), |value| value.id)),
            ))
        })
    }

    fn fold<'a>(&'a self, op: Op, operands: &[Value<'a>]) -> Option<Value<'a>> {
        fn compute<T: Real>(op: Op, patterns: &[u64]) -> u64 {
            op.apply(
                &patterns
                    .iter()
                    .map(|&bits| T::with_bits(bits))
                    .collect::<Vec<T>>(),
            )
            .bits()
        }
        if let Some(patterns) = operands
            .iter()
            .map(|operand| operand.pattern())
            .collect::<Option<Vec<u64>>>()
        {
            return Some(
                self.bits(self
                    .format
                    .pick::<fn(_, &[u64]) -> _>(compute::<f32>, compute::<f64>)(
                    op, &patterns,
                )),
            );
        }
        match (op, operands) {
            (Op::Select, &[condition, yes, no]) => condition
                .pattern()
                .map(|bits| if bits != 0 { yes } else { no }),
            (Op::And | Op::Or | Op::Xor, &[a, b]) => {
                [(a, b), (b, a)]
                    .into_iter()
                    .find_map(|(mask, other)| match (op, mask.pattern()?) {
                        (Op::And, 0) => Some(mask),
                        (Op::Or | Op::Xor, 0) => Some(other),
                        (Op::And, bits) if bits == self.format.precision.ones() => Some(other),
                        (Op::Or, bits) if bits == self.format.precision.ones() => Some(mask),
                        _ => None,
                    })
            }
            _ => None,
        }
    }
}

impl<'a> Value<'a> {
    fn node(self) -> Node {
        self.builder.graph.borrow()[self.id]
    }

    pub fn format(self) -> Format {
        self.builder.format
    }

    fn pattern(self) -> Option<u64> {
        match self.node() {
            Node::Leaf(Leaf::Number(bits)) => {
                Some(self.format().precision.encode(f64::from_bits(bits)))
            }
            Node::Leaf(Leaf::Bits(bits)) => Some(bits & self.format().precision.ones()),
            _ => None,
        }
    }

    pub fn constant(self) -> Option<f64> {
        self.pattern().map(|bits| self.format().decode(bits))
    }

    /// The operand and `true` for a negation; otherwise the value itself and `false`.
    pub fn without_neg(self) -> (Value<'a>, bool) {
        match self.node() {
            Node::Apply(Op::Neg, [operand, ..]) => (self.builder.value(operand), true),
            _ => (self, false),
        }
    }

    fn negated_if(self, negate: bool) -> Value<'a> {
        if negate { -self } else { self }
    }

    /// Of a product or of its negation.
    pub fn factors(self) -> Option<[Value<'a>; 2]> {
        let (product, negated) = self.without_neg();
        let Node::Apply(Op::Mul, [a, b, ..]) = product.node() else {
            return None;
        };
        Some([
            self.builder.value(a).negated_if(negated),
            self.builder.value(b),
        ])
    }

    pub fn shifted(self, offsets: Offsets) -> Value<'a> {
        match self.node() {
            Node::Leaf(Leaf::Number(_) | Leaf::Bits(_) | Leaf::Uniform(_)) => self,
            _ => self.builder.add(Node::Shift(self.id, offsets)),
        }
    }

    pub fn unary(self, op: Op) -> Value<'a> {
        self.builder.apply(op, &[self])
    }

    pub fn with(self, op: Op, other: impl Operand<'a>) -> Value<'a> {
        self.builder.apply(op, &[self, other.on(self.builder)])
    }

    pub fn abs(self) -> Value<'a> {
        self.without_neg().0.unary(Op::Abs)
    }

    pub fn floor(self) -> Value<'a> {
        self.unary(Op::Floor)
    }

    pub fn sign_bit(self) -> Value<'a> {
        self & -0.0
    }

    /// A NaN stays a NaN.
    pub fn at_most(self, limit: f64) -> Value<'a> {
        limit.on(self.builder).with(Op::Lesser, self)
    }

    /// A NaN stays a NaN.
    pub fn at_least(self, limit: f64) -> Value<'a> {
        limit.on(self.builder).with(Op::Greater, self)
    }

    pub fn below(self, other: impl Operand<'a>) -> Value<'a> {
        self.with(Op::Less, other)
    }

    pub fn above(self, other: impl Operand<'a>) -> Value<'a> {
        other.on(self.builder).below(self)
    }

    pub fn equal(self, other: impl Operand<'a>) -> Value<'a> {
        self.with(Op::Equal, other)
    }

    pub fn not_equal(self, other: impl Operand<'a>) -> Value<'a> {
        self.with(Op::NotEqual, other)
    }

    pub fn select(self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Value<'a> {
        self.builder.apply(
            Op::Select,
            &[self, yes.on(self.builder), no.on(self.builder)],
        )
    }

    /// The factors without negations, and whether their product is to be negated. A constant takes the sign in.
    fn unsigned_factors(self, other: Value<'a>) -> (Value<'a>, Value<'a>, bool) {
        let ((a, a_negated), (b, b_negated)) = (self.without_neg(), other.without_neg());
        match a_negated != b_negated {
            true if a.constant().is_some() => (-a, b, false),
            true if b.constant().is_some() => (a, -b, false),
            negated => (a, b, negated),
        }
    }

    /// `self * factor + addend`, rounded once if the machine can.
    pub fn mul_add(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Value<'a> {
        let (factor, addend) = (factor.on(self.builder), addend.on(self.builder));
        if !self.builder.fma {
            return self * factor + addend;
        }
        let ((a, a_negated), (b, b_negated)) = (self.without_neg(), factor.without_neg());
        // Keeping a constant's sign keeps it in one register.
        let (op, operands) = match (a_negated != b_negated, addend.without_neg()) {
            (false, (c, false)) => (Op::MulAdd, [a, b, c]),
            (false, (c, true)) => (Op::MulSub, [a, b, c]),
            (true, (c, false)) => (Op::NegMulAdd, [a, b, c]),
            (true, (c, true)) if b.constant().is_some() => (Op::MulSub, [a, -b, c]),
            (true, (c, true)) => (Op::MulSub, [-a, b, c]),
        };
        self.builder.apply(op, &operands)
    }

    /// What the rounding of `self * other` loses. Without FMA that is exact if one factor fits half the significand,
    /// and otherwise good to its last bits.
    pub fn product_error(self, other: impl Operand<'a>) -> Value<'a> {
        let other = other.on(self.builder);
        if self.builder.fma {
            return self.mul_add(other, -(self * other));
        }
        let upper_half = self
            .builder
            .bits(u64::MAX << (self.format().fraction / 2 + 1));
        let [(a, a_rest), (b, b_rest)] =
            [self, other].map(|value| (value & upper_half, value - (value & upper_half)));
        a * b - self * other + a * b_rest + a_rest * b + a_rest * b_rest
    }

    /// The coefficients start with the constant term.
    pub fn polynomial(self, coefficients: &[f64]) -> Value<'a> {
        let terms = coefficients
            .iter()
            .rev()
            .map(|&coefficient| self.builder.number(coefficient));
        terms
            .reduce(|sum, coefficient| sum.mul_add(self, coefficient))
            .expect("a polynomial has a coefficient")
    }

    /// `x + x^3 * p(x^2)`, where `p` has these coefficients.
    pub fn odd_series(self, coefficients: &[f64]) -> Value<'a> {
        let square = self * self;
        (self * square).mul_add(square.polynomial(coefficients), self)
    }
}

impl<'a> Neg for Value<'a> {
    type Output = Value<'a>;

    fn neg(self) -> Value<'a> {
        match self.without_neg() {
            (operand, true) => operand,
            _ => self.unary(Op::Neg),
        }
    }
}

impl<'a, R: Operand<'a>> Add<R> for Value<'a> {
    type Output = Value<'a>;

    fn add(self, other: R) -> Value<'a> {
        match (self.without_neg(), other.on(self.builder).without_neg()) {
            (_, (b, true)) => self.with(Op::Sub, b),
            ((a, true), (b, false)) => b.with(Op::Sub, a),
            _ => self.with(Op::Add, other),
        }
    }
}

impl<'a, R: Operand<'a>> Sub<R> for Value<'a> {
    type Output = Value<'a>;

    fn sub(self, other: R) -> Value<'a> {
        let other = other.on(self.builder);
        let absorbs = other.without_neg().1 || self.without_neg().1 && other.constant().is_some();
        if absorbs {
            self.add(other.neg())
        } else {
            self.with(Op::Sub, other)
        }
    }
}

impl<'a, R: Operand<'a>> Mul<R> for Value<'a> {
    type Output = Value<'a>;

    fn mul(self, other: R) -> Value<'a> {
        let (a, b, negated) = self.unsigned_factors(other.on(self.builder));
        match (a.constant(), b.constant()) {
            (Some(1.0), _) => b,
            (_, Some(1.0)) => a,
            (Some(-1.0), _) => -b,
            (_, Some(-1.0)) => -a,
            _ => a.with(Op::Mul, b).negated_if(negated),
        }
    }
}

impl<'a, R: Operand<'a>> Div<R> for Value<'a> {
    type Output = Value<'a>;

    fn div(self, other: R) -> Value<'a> {
        let (a, b, negated) = self.unsigned_factors(other.on(self.builder));
        a.with(Op::Div, b).negated_if(negated)
    }
}

macro_rules! on_bits {
    ($trait:ident, $method:ident, by $op:ident) => {
        impl<'a> $trait<u8> for Value<'a> {
            type Output = Value<'a>;

            fn $method(self, by: u8) -> Value<'a> {
                self.unary(Op::$op(by))
            }
        }
    };
    ($trait:ident, $method:ident, $op:ident) => {
        impl<'a, R: Operand<'a>> $trait<R> for Value<'a> {
            type Output = Value<'a>;

            fn $method(self, other: R) -> Value<'a> {
                self.with(Op::$op, other)
            }
        }
    };
}

on_bits!(BitAnd, bitand, And);
on_bits!(BitOr, bitor, Or);
on_bits!(BitXor, bitxor, Xor);
on_bits!(Shl, shl, by ShiftLeft);
on_bits!(Shr, shr, by ShiftRight);
