//! Elements that are narrower than the lanes, and gathers, in Cranelift's IR.

use cranelift_codegen::ir::{InstBuilder, Type, Value, types};
use cranelift_frontend::FunctionBuilder;

use super::operations::{cast, type_of, unaligned};

/// A pointer, and the bytes to add to it.
pub type Pointer = (Value, i32);

fn integer_of(bytes: usize) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("an integer has so many bytes")
}

/// Consecutive elements of so many bytes, each in the low bits of a lane.
pub fn load_narrow(
    builder: &mut FunctionBuilder,
    vector: Type,
    (pointer, offset): Pointer,
    element_bytes: usize,
) -> Value {
    let all = integer_of(element_bytes * vector.lane_count() as usize);
    let mut bits = builder.ins().load(all, unaligned(), pointer, offset);
    if !vector.is_vector() {
        bits = builder.ins().uextend(vector.as_int(), bits);
        return cast(builder, vector, bits);
    }
    if all != types::I64 {
        bits = builder.ins().uextend(types::I64, bits);
    }
    bits = builder.ins().scalar_to_vector(types::I64X2, bits);
    let elements = integer_of(element_bytes).by(vector.bytes() / element_bytes as u32);
    bits = cast(builder, elements.expect("they fill a vector"), bits);
    while type_of(builder, bits).lane_count() > vector.lane_count() {
        bits = builder.ins().uwiden_low(bits);
    }
    cast(builder, vector, bits)
}

/// The inverse of [`load_narrow`].
pub fn store_narrow(
    builder: &mut FunctionBuilder,
    value: Value,
    (pointer, offset): Pointer,
    element_bytes: usize,
) {
    let vector = type_of(builder, value);
    let mut bits = if vector.is_vector() {
        let lane_bytes = vector.lane_type().bytes() as usize;
        let mut picks = Vec::new();
        for lane in 0..vector.lane_count() as usize {
            picks.extend((0..element_bytes).map(|byte| (lane * lane_bytes + byte) as u8));
        }
        picks.resize(vector.bytes() as usize, 0);
        let picks = builder.func.dfg.immediates.push(picks.into());
        let bytes = cast(builder, types::I8X16, value);
        let packed = builder.ins().shuffle(bytes, bytes, picks);
        first_integer(builder, types::I64X2, packed)
    } else {
        cast(builder, vector.as_int(), value)
    };
    let all = integer_of(element_bytes * vector.lane_count() as usize);
    if all != type_of(builder, bits) {
        bits = builder.ins().ireduce(all, bits);
    }
    builder.ins().store(unaligned(), bits, pointer, offset);
}

fn first_integer(builder: &mut FunctionBuilder, integers: Type, value: Value) -> Value {
    let bits = cast(builder, integers, value);
    builder.ins().extractlane(bits, 0)
}

/// The bits of each lane, as a signed integer of 64 bits.
pub fn integers(builder: &mut FunctionBuilder, value: Value) -> Vec<Value> {
    let vector = type_of(builder, value);
    let bits = cast(builder, vector.as_int(), value);
    let mut integers = Vec::new();
    for lane in 0..vector.lane_count() {
        let mut integer = bits;
        if vector.is_vector() {
            integer = builder.ins().extractlane(bits, lane as u8);
        }
        if vector.lane_type() == types::F32 {
            integer = builder.ins().sextend(types::I64, integer);
        }
        integers.push(integer);
    }
    integers
}

/// Each lane gets the bits that start at the element with its index.
pub fn gather(
    builder: &mut FunctionBuilder,
    vector: Type,
    (pointer, offset): Pointer,
    element_bytes: usize,
    indices: &[Value],
) -> Value {
    let mut result = None;
    for (lane, &index) in indices[..vector.lane_count() as usize].iter().enumerate() {
        let shift = i64::from(element_bytes.ilog2());
        let bytes = builder.ins().ishl_imm_u(index, shift);
        let element = builder.ins().iadd(pointer, bytes);
        let bits = builder
            .ins()
            .load(vector.lane_type(), unaligned(), element, offset);
        result = Some(match result {
            None if vector.is_vector() => builder.ins().splat(vector, bits),
            None => bits,
            Some(so_far) => builder.ins().insertlane(so_far, bits, lane as u8),
        });
    }
    result.expect("a vector has a lane")
}
