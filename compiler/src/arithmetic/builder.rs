//! Writes primitive operations in ordinary notation. It folds constants and absorbs negations, and none of that
//! changes a bit of the result.
//!
//! A condition is all ones or zero, so the maths functions use masks in place of branches: `condition & x` is `x` or 0,
//! `x | condition` is `x` or NaN, and `x ^ y.sign_bit()` negates `x` where `y` is negative or true.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use super::format::FloatFormat;
use crate::program::{Graph, Leaf, Node, NodeId, Offsets, Op, Precision, Real};

pub struct OpBuilder {
    graph: RefCell<Graph>,
    pub format: FloatFormat,
    /// Whether it may write FMAs.
    pub fma: bool,
}

/// A node of the builder's graph. Its operators add nodes.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub builder: &'a OpBuilder,
    pub id: NodeId,
}

/// A value or a number.
pub trait IntoValue<'a>: Copy {
    fn on(self, builder: &'a OpBuilder) -> Value<'a>;
}

impl<'a> IntoValue<'a> for Value<'a> {
    fn on(self, _: &'a OpBuilder) -> Value<'a> {
        self
    }
}

impl<'a> IntoValue<'a> for f64 {
    fn on(self, builder: &'a OpBuilder) -> Value<'a> {
        builder.number(self)
    }
}

impl OpBuilder {
    pub fn new(precision: Precision, fma: bool) -> OpBuilder {
        OpBuilder {
            graph: RefCell::default(),
            format: FloatFormat::of(precision),
            fma,
        }
    }

    pub fn finish(self) -> Graph {
        self.graph.into_inner()
    }

    pub fn value(&self, id: NodeId) -> Value<'_> {
        Value { builder: self, id }
    }

    pub fn add(&self, node: Node) -> Value<'_> {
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
        if value == 0.0 || value.abs() >= self.format.least {
            self.leaf(Leaf::Number(value.to_bits()))
        } else if bits & ones == ones {
            self.leaf(Leaf::Bits(u64::MAX))
        } else {
            self.leaf(Leaf::Bits(bits & ones))
        }
    }

    pub fn apply<'a>(&'a self, op: Op, operands: &[Value<'a>]) -> Value<'a> {
        if let Some(folded) = self.fold(op, operands) {
            return folded;
        }
        let ids =
            std::array::from_fn(|index| operands.get(index).map_or(NodeId(0), |value| value.id));
        self.add(Node::Apply(op, ids))
    }

    /// The result, if constant operands decide it or the operation does nothing.
    fn fold<'a>(&'a self, op: Op, operands: &[Value<'a>]) -> Option<Value<'a>> {
        let patterns: Option<Vec<u64>> = operands.iter().map(|operand| operand.pattern()).collect();
        if let Some(patterns) = patterns {
            let bits = match self.format.precision {
                Precision::F32 => compute::<f32>(op, &patterns),
                Precision::F64 => compute::<f64>(op, &patterns),
            };
            return Some(self.bits(bits));
        }
        match (op, operands) {
            (Op::Select, &[condition, yes, no]) => {
                Some(if condition.pattern()? != 0 { yes } else { no })
            }
            (Op::And | Op::Or | Op::Xor, &[a, b]) => fold_mask(op, a, b).or(fold_mask(op, b, a)),
            (Op::RoundTo(element), &[a]) => {
                let is_rounded = matches!(a.node(), Node::Apply(earlier, _) if earlier == op);
                (is_rounded || !element.rounds(self.format.precision)).then_some(a)
            }
            _ => None,
        }
    }
}

/// An operation on the bit patterns of constants.
fn compute<T: Real>(op: Op, patterns: &[u64]) -> u64 {
    let operands: Vec<T> = patterns.iter().map(|&bits| T::with_bits(bits)).collect();
    op.apply(&operands).bits()
}

/// The result of a bitwise operation, if `mask` is all zeros or all ones.
fn fold_mask<'a>(op: Op, mask: Value<'a>, other: Value<'a>) -> Option<Value<'a>> {
    let ones = mask.format().precision.ones();
    match (op, mask.pattern()?) {
        (Op::And, 0) => Some(mask),
        (Op::Or | Op::Xor, 0) => Some(other),
        (Op::And, bits) if bits == ones => Some(other),
        (Op::Or, bits) if bits == ones => Some(mask),
        _ => None,
    }
}

impl<'a> Value<'a> {
    fn node(self) -> Node {
        self.builder.graph.borrow()[self.id]
    }

    pub fn format(self) -> FloatFormat {
        self.builder.format
    }

    /// The bits of a constant.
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
            Node::Leaf(
                Leaf::Number(_) | Leaf::Bits(_) | Leaf::Uniform(_) | Leaf::DataCoordinate(_),
            ) => self,
            _ => self.builder.add(Node::Shift(self.id, offsets)),
        }
    }

    pub fn unary(self, op: Op) -> Value<'a> {
        self.builder.apply(op, &[self])
    }

    pub fn with(self, op: Op, other: impl IntoValue<'a>) -> Value<'a> {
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

    pub fn below(self, other: impl IntoValue<'a>) -> Value<'a> {
        self.with(Op::Less, other)
    }

    pub fn above(self, other: impl IntoValue<'a>) -> Value<'a> {
        other.on(self.builder).below(self)
    }

    pub fn equal(self, other: impl IntoValue<'a>) -> Value<'a> {
        self.with(Op::Equal, other)
    }

    pub fn not_equal(self, other: impl IntoValue<'a>) -> Value<'a> {
        self.with(Op::NotEqual, other)
    }

    pub fn select(self, yes: impl IntoValue<'a>, no: impl IntoValue<'a>) -> Value<'a> {
        self.builder.apply(
            Op::Select,
            &[self, yes.on(self.builder), no.on(self.builder)],
        )
    }

    /// The factors without negations, and whether their product is to be negated. A constant takes the sign in.
    fn unsigned_factors(self, other: Value<'a>) -> (Value<'a>, Value<'a>, bool) {
        let (a, a_negated) = self.without_neg();
        let (b, b_negated) = other.without_neg();
        let negated = a_negated != b_negated;
        if negated && a.constant().is_some() {
            (-a, b, false)
        } else if negated && b.constant().is_some() {
            (a, -b, false)
        } else {
            (a, b, negated)
        }
    }

    /// `self * factor + addend`, rounded once if the machine can.
    pub fn mul_add(self, factor: impl IntoValue<'a>, addend: impl IntoValue<'a>) -> Value<'a> {
        let factor = factor.on(self.builder);
        let addend = addend.on(self.builder);
        if !self.builder.fma {
            return self * factor + addend;
        }
        let (a, a_negated) = self.without_neg();
        let (b, b_negated) = factor.without_neg();
        let (c, addend_negated) = addend.without_neg();
        let product_negated = a_negated != b_negated;
        // Signs go into the operation where they can, so that a constant and its negation share one register.
        let (op, operands) = match (product_negated, addend_negated) {
            (false, false) => (Op::MulAdd, [a, b, c]),
            (false, true) => (Op::MulSub, [a, b, c]),
            (true, false) => (Op::NegMulAdd, [a, b, c]),
            (true, true) if b.constant().is_some() => (Op::MulSub, [a, -b, c]),
            (true, true) => (Op::MulSub, [-a, b, c]),
        };
        self.builder.apply(op, &operands)
    }

    /// What the rounding of `self * other` loses. Without FMA that is exact if one factor fits half the significand,
    /// and otherwise good to its last bits.
    pub fn product_error(self, other: impl IntoValue<'a>) -> Value<'a> {
        let other = other.on(self.builder);
        if self.builder.fma {
            return self.mul_add(other, -(self * other));
        }
        // Dekker's product: the upper halves of the significands multiply exactly, and so do they with the rests.
        let upper_half = self
            .builder
            .bits(u64::MAX << (self.format().fraction / 2 + 1));
        let a = self & upper_half;
        let a_rest = self - a;
        let b = other & upper_half;
        let b_rest = other - b;
        a * b - self * other + a * b_rest + a_rest * b + a_rest * b_rest
    }

    /// By Horner's rule. The coefficients start with the constant term.
    pub fn polynomial(self, coefficients: &[f64]) -> Value<'a> {
        let (&highest, lower) = coefficients
            .split_last()
            .expect("a polynomial has a coefficient");
        let mut sum = self.builder.number(highest);
        for &coefficient in lower.iter().rev() {
            sum = sum.mul_add(self, coefficient);
        }
        sum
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

impl<'a, R: IntoValue<'a>> Add<R> for Value<'a> {
    type Output = Value<'a>;

    fn add(self, other: R) -> Value<'a> {
        match (self.without_neg(), other.on(self.builder).without_neg()) {
            (_, (b, true)) => self.with(Op::Sub, b),
            ((a, true), (b, false)) => b.with(Op::Sub, a),
            _ => self.with(Op::Add, other),
        }
    }
}

impl<'a, R: IntoValue<'a>> Sub<R> for Value<'a> {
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

impl<'a, R: IntoValue<'a>> Mul<R> for Value<'a> {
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

impl<'a, R: IntoValue<'a>> Div<R> for Value<'a> {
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
        impl<'a, R: IntoValue<'a>> $trait<R> for Value<'a> {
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
