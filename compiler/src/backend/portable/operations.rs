//! The operations of a program in Cranelift's IR. Each works on scalars and on vectors alike.
//!
//! All values have a floating-point type. Conditions and integers are cast to one and back, which costs no instruction
//! in a vector.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_frontend::FunctionBuilder;

use crate::program::Op;

pub fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

pub fn type_of(builder: &FunctionBuilder, value: Value) -> Type {
    builder.func.dfg.value_type(value)
}

/// The same bits as another type.
pub fn cast(builder: &mut FunctionBuilder, to: Type, value: Value) -> Value {
    let flags = MemFlagsData::new().with_endianness(Endianness::Little);
    builder.ins().bitcast(to, flags, value)
}

fn bits_of(builder: &mut FunctionBuilder, value: Value) -> Value {
    cast(builder, type_of(builder, value).as_int(), value)
}

/// `bits_of_lane` gives the bits of each lane from its number.
pub fn constant(
    builder: &mut FunctionBuilder,
    of: Type,
    bits_of_lane: impl Fn(u64) -> u64,
) -> Value {
    match of {
        types::F32 => builder
            .ins()
            .f32const(Ieee32::with_bits(bits_of_lane(0) as u32)),
        types::F64 => builder.ins().f64const(Ieee64::with_bits(bits_of_lane(0))),
        _ => {
            let lane_bytes = of.lane_type().bytes() as usize;
            let mut bytes = Vec::new();
            for lane in 0..of.lane_count() {
                bytes.extend(&bits_of_lane(lane.into()).to_le_bytes()[..lane_bytes]);
            }
            let constant = builder.func.dfg.constants.insert(bytes.into());
            builder.ins().vconst(of, constant)
        }
    }
}

/// Whether any bit is set.
pub fn any(builder: &mut FunctionBuilder, value: Value) -> Value {
    let bits = bits_of(builder, value);
    if type_of(builder, bits).is_vector() {
        builder.ins().vany_true(bits)
    } else {
        builder.ins().icmp_imm_s(IntCC::NotEqual, bits, 0)
    }
}

/// Any primitive operation but `Patch`.
pub fn apply(builder: &mut FunctionBuilder, op: Op, operands: &[Value]) -> Value {
    match (op, operands) {
        (Op::Sqrt, &[a]) => builder.ins().sqrt(a),
        (Op::Floor, &[a]) => builder.ins().floor(a),
        (Op::Add, &[a, b]) => builder.ins().fadd(a, b),
        (Op::Sub, &[a, b]) => builder.ins().fsub(a, b),
        (Op::Mul, &[a, b]) => builder.ins().fmul(a, b),
        (Op::Div, &[a, b]) => builder.ins().fdiv(a, b),
        (Op::MulAdd, &[a, b, c]) => builder.ins().fma(a, b, c),
        (Op::MulSub, &[a, b, c]) => {
            let addend = builder.ins().fneg(c);
            builder.ins().fma(a, b, addend)
        }
        (Op::NegMulAdd, &[a, b, c]) => {
            let factor = builder.ins().fneg(a);
            builder.ins().fma(factor, b, c)
        }
        (Op::Less, &[a, b]) => compare(builder, FloatCC::LessThan, a, b),
        (Op::LessEqual, &[a, b]) => compare(builder, FloatCC::LessThanOrEqual, a, b),
        (Op::Equal, &[a, b]) => compare(builder, FloatCC::Equal, a, b),
        (Op::NotEqual, &[a, b]) => compare(builder, FloatCC::NotEqual, a, b),
        // Cranelift's `fmin` and `fmax` have other rules for NaNs and zeros.
        (Op::Lesser, &[a, b]) => {
            let picks_a = compare(builder, FloatCC::LessThan, a, b);
            apply_to_bits(builder, Op::Select, &[picks_a, a, b])
        }
        (Op::Greater, &[a, b]) => {
            let picks_a = compare(builder, FloatCC::LessThan, b, a);
            apply_to_bits(builder, Op::Select, &[picks_a, a, b])
        }
        _ => apply_to_bits(builder, op, operands),
    }
}

/// All ones where the condition holds.
fn compare(builder: &mut FunctionBuilder, condition: FloatCC, a: Value, b: Value) -> Value {
    let float = type_of(builder, a);
    let mut mask = builder.ins().fcmp(condition, a, b);
    if !float.is_vector() {
        mask = builder.ins().bmask(float.as_int(), mask);
    }
    cast(builder, float, mask)
}

fn apply_to_bits(builder: &mut FunctionBuilder, op: Op, operands: &[Value]) -> Value {
    let float = type_of(builder, operands[0]);
    let bits: Vec<_> = operands
        .iter()
        .map(|&operand| bits_of(builder, operand))
        .collect();
    let result = match (op, &bits[..]) {
        (Op::And, &[a, b]) => builder.ins().band(a, b),
        (Op::Or, &[a, b]) => builder.ins().bor(a, b),
        (Op::Xor, &[a, b]) => builder.ins().bxor(a, b),
        (Op::Select, &[condition, yes, no]) => builder.ins().bitselect(condition, yes, no),
        (Op::IntAdd, &[a, b]) => builder.ins().iadd(a, b),
        (Op::IntSub, &[a, b]) => builder.ins().isub(a, b),
        (Op::IntMul, &[a, b]) if float.lane_type() == types::F32 => builder.ins().imul(a, b),
        (Op::IntMul, &[a, b]) => {
            let low_word = constant(builder, float, |_| u32::MAX.into());
            let low_word = bits_of(builder, low_word);
            let a = builder.ins().band(a, low_word);
            let b = builder.ins().band(b, low_word);
            builder.ins().imul(a, b)
        }
        (Op::ShiftLeft(by), &[a]) => builder.ins().ishl_imm_u(a, i64::from(by)),
        (Op::ShiftRight(by), &[a]) => builder.ins().ushr_imm_u(a, i64::from(by)),
        _ => unreachable!("{op:?} is lowered before"),
    };
    cast(builder, float, result)
}

/// An f32, or one half of a vector of them, as f64.
pub fn widen(builder: &mut FunctionBuilder, mut value: Value, high: bool) -> Value {
    if !type_of(builder, value).is_vector() {
        return builder.ins().fpromote(types::F64, value);
    }
    if high {
        let halves = cast(builder, types::F64X2, value);
        let high_half = builder.ins().extractlane(halves, 1);
        let in_both_halves = builder.ins().splat(types::F64X2, high_half);
        value = cast(builder, types::F32X4, in_both_halves);
    }
    builder.ins().fvpromote_low(value)
}
