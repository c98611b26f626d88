//! From the vector IR of one row to Cranelift's IR.

use cranelift_codegen::ir::{InstBuilder, Type, Value, types};
use cranelift_frontend::FunctionBuilder;

use super::memory::{self, Pointer};
use super::operations::{apply, cast, constant, unaligned, widen};
use super::rare::{Runtime, vector_offset};
use crate::backend::abi;
use crate::backend::clif::argument;
use crate::program::{Op, Precision};
use crate::region::{AXES, Axis, X};
use crate::vector::{Address, RowCode, Stream, ValueId, VectorOp};

/// A constant further into the setup than this is made where it is used, instead of living through the loop.
const MAX_HOISTED: usize = 24;

pub struct RowTranslator<'a> {
    code: &'a RowCode,
    runtime: Runtime,
    /// What each value of the vector IR has become. `None` for one that is not translated yet, or has no result.
    values: Vec<Option<Value>>,
    /// For each value: see [`bits_matter`].
    bits_matter: Vec<bool>,
    /// For each stream, its address at x = 0 in this row.
    pointers: Vec<Value>,
    /// The coordinates of the first lane.
    position: [Value; AXES],
    /// Its x in bytes. Meaningless in the setup.
    x_bytes: Value,
    /// The type of one lane.
    element: Type,
    /// That of `lanes` elements, which may be 1.
    vector: Type,
}

impl<'a> RowTranslator<'a> {
    /// Translates the setup of the row that starts at `position`.
    pub fn start(
        builder: &mut FunctionBuilder,
        code: &'a RowCode,
        position: [Value; AXES],
        runtime: Runtime,
    ) -> RowTranslator<'a> {
        let mut pointers = Vec::new();
        for stream in &code.streams {
            let origin = argument(builder, runtime.arguments, abi::BUFFERS + stream.buffer);
            pointers.push(row_pointer(builder, stream, origin, position));
        }
        let element = match code.precision {
            Precision::F32 => types::F32,
            Precision::F64 => types::F64,
        };
        let vector = element
            .by(code.shape.lanes as u32)
            .expect("the lanes make a Cranelift type");
        let mut row = RowTranslator {
            code,
            runtime,
            values: vec![None; code.instructions.len()],
            bits_matter: bits_matter(code),
            pointers,
            position,
            x_bytes: position[X],
            element,
            vector,
        };
        for (index, &value) in code.setup.iter().enumerate() {
            match code.at(value).kind {
                VectorOp::Constant(_) if index >= MAX_HOISTED => {}
                VectorOp::Aim(stream) => row.aim(builder, stream, code.at(value).operands()[0]),
                _ => row.values[value as usize] = row.translate(builder, value),
            }
        }
        row
    }

    fn aim(&mut self, builder: &mut FunctionBuilder, stream: u32, bytes: ValueId) {
        let bytes = self.operand(builder, bytes);
        let bytes = memory::integers(builder, bytes)[0];
        let pointer = &mut self.pointers[stream as usize];
        *pointer = builder.ins().iadd(*pointer, bytes);
    }

    /// Translates the inner loop's turn at `x`.
    pub fn turn(&mut self, builder: &mut FunctionBuilder, x: Value) {
        self.position[X] = x;
        let shift = i64::from(self.code.lane_bytes().ilog2());
        self.x_bytes = builder.ins().ishl_imm_u(x, shift);
        for &value in &self.code.main {
            self.values[value as usize] = self.translate(builder, value);
        }
    }

    fn translate(&self, builder: &mut FunctionBuilder, value: ValueId) -> Option<Value> {
        let instruction = self.code.at(value);
        match instruction.kind {
            // An order becomes a part of its users.
            VectorOp::Order(_) => return None,
            VectorOp::Blend(_) | VectorOp::Permute => return Some(self.shuffle(builder, value)),
            _ => {}
        }
        let mut operands = Vec::new();
        for &operand in instruction.operands() {
            operands.push(self.operand(builder, operand));
        }
        match instruction.kind {
            VectorOp::Store(address) if self.code.is_narrow(address) => {
                let pointer = self.address(builder, address);
                let bytes = self.code.element_at(address).bytes();
                memory::store_narrow(builder, operands[0], pointer, bytes);
            }
            VectorOp::Report(reported) => {
                self.runtime
                    .report(builder, self.code, reported, self.position, operands[0])
            }
            VectorOp::Store(address) => {
                let (pointer, offset) = self.address(builder, address);
                builder
                    .ins()
                    .store(unaligned(), operands[0], pointer, offset);
            }
            VectorOp::Carry(accumulator) => {
                let offset = vector_offset(accumulator);
                builder
                    .ins()
                    .store(unaligned(), operands[0], self.runtime.scratch, offset);
            }
            VectorOp::Rescue { first, .. } => {
                self.runtime.rescue(builder, self.code, first, &operands)
            }
            _ => return Some(self.compute(builder, value, &operands)),
        }
        None
    }

    /// An instruction that has a result.
    fn compute(&self, builder: &mut FunctionBuilder, value: ValueId, operands: &[Value]) -> Value {
        let instruction = self.code.at(value);
        let precision = instruction.precision;
        let result_type = self.type_in(precision);
        match instruction.kind {
            VectorOp::Constant(bits) => constant(builder, result_type, |_| bits),
            VectorOp::LaneNumbers { as_integers: true } => {
                constant(builder, result_type, |lane| lane)
            }
            VectorOp::LaneNumbers { as_integers: false } => {
                constant(builder, result_type, |lane| precision.encode(lane as f64))
            }
            VectorOp::Uniform(index) => {
                let uniforms = argument(builder, self.runtime.arguments, abi::UNIFORMS);
                self.load_splat(builder, uniforms, abi::byte_of(index as usize))
            }
            VectorOp::Coordinate { axis, offset } => {
                let index = builder
                    .ins()
                    .iadd_imm_s(self.position[axis], i64::from(offset));
                let coordinate = builder.ins().fcvt_from_sint(self.element, index);
                self.splat(builder, coordinate)
            }
            VectorOp::Index(axis) => {
                let mut index = self.position[axis];
                if self.element == types::F32 {
                    index = builder.ins().ireduce(types::I32, index);
                }
                let bits = cast(builder, self.element, index);
                self.splat(builder, bits)
            }
            VectorOp::Load(address) if self.code.is_narrow(address) => {
                let pointer = self.address(builder, address);
                let bytes = self.code.element_at(address).bytes();
                memory::load_narrow(builder, self.vector, pointer, bytes)
            }
            VectorOp::Gather { address, .. } | VectorOp::GatherFar(address) => {
                let mut indices = Vec::new();
                for &operand in operands {
                    indices.extend(memory::integers(builder, operand));
                }
                let pointer = self.address(builder, address);
                let bytes = self.code.element_at(address).bytes();
                memory::gather(builder, self.vector, pointer, bytes, &indices)
            }
            VectorOp::Load(address) => {
                let (pointer, offset) = self.address(builder, address);
                builder
                    .ins()
                    .load(self.vector, unaligned(), pointer, offset)
            }
            VectorOp::Splat(address) => {
                let (pointer, offset) = self.address(builder, address);
                self.load_splat(builder, pointer, offset)
            }
            VectorOp::Apply(Op::Patch(function)) => {
                self.runtime.patch(builder, self.code, function, operands)
            }
            VectorOp::Apply(op @ (Op::Lesser | Op::Greater))
                if self.bits_matter[value as usize] =>
            {
                // A pick leaves a denormal as it is, where it must be flushed. A product with 1 does only that.
                let picked = apply(builder, op, operands);
                let one = constant(builder, result_type, |_| precision.encode(1.0));
                builder.ins().fmul(picked, one)
            }
            VectorOp::Apply(op) => apply(builder, op, operands),
            VectorOp::Widen { high } => widen(builder, operands[0], high),
            VectorOp::Carried(accumulator) => {
                let offset = vector_offset(accumulator);
                builder
                    .ins()
                    .load(result_type, unaligned(), self.runtime.scratch, offset)
            }
            VectorOp::Order(_)
            | VectorOp::Blend(_)
            | VectorOp::Permute
            | VectorOp::Store(_)
            | VectorOp::Carry(_)
            | VectorOp::Aim(_)
            | VectorOp::Report(_)
            | VectorOp::Rescue { .. } => {
                unreachable!("{:?} is translated before", instruction.kind)
            }
            VectorOp::Inside
            | VectorOp::Align(_)
            | VectorOp::Table(_)
            | VectorOp::GatherPairs { .. }
            | VectorOp::Unzip { .. }
            | VectorOp::PrefetchAt(_)
            | VectorOp::PermuteTwo
            | VectorOp::Estimate
            | VectorOp::Confirm
            | VectorOp::CompareAndSelect(_)
            | VectorOp::PickOrNan(_)
            | VectorOp::StoreStreaming(_)
            | VectorOp::StoreMasked(_) => {
                unreachable!("Cranelift's targets lack {:?}", instruction.kind)
            }
        }
    }

    /// A blend or a permute, as a shuffle of the bytes of two vectors.
    fn shuffle(&self, builder: &mut FunctionBuilder, value: ValueId) -> Value {
        let instruction = self.code.at(value);
        let &[first, second] = instruction.operands() else {
            unreachable!("a shuffle has two operands")
        };
        let lanes = self.code.shape.lanes as u64;
        let bytes = self.code.lane_bytes() as u64;
        let mut picks = Vec::new();
        for lane in 0..lanes {
            // Counts through the lanes of the first vector, and then of the second.
            let source = match (instruction.kind, self.code.at(first).kind) {
                (VectorOp::Blend(chosen), _) => lane + lanes * u64::from(chosen >> lane & 1),
                (_, VectorOp::Order(order)) => order.source(lane),
                _ => unreachable!("a permute has an order"),
            };
            picks.extend((0..bytes).map(|byte| (source * bytes + byte) as u8));
        }
        let picks = builder.func.dfg.immediates.push(picks.into());

        let inputs = match instruction.kind {
            VectorOp::Permute => [second, second],
            _ => [first, second],
        };
        let [a, b] = inputs.map(|input| {
            let input = self.operand(builder, input);
            cast(builder, types::I8X16, input)
        });
        let shuffled = builder.ins().shuffle(a, b, picks);
        cast(builder, self.vector, shuffled)
    }

    fn operand(&self, builder: &mut FunctionBuilder, value: ValueId) -> Value {
        if let Some(translated) = self.values[value as usize] {
            return translated;
        }
        let instruction = self.code.at(value);
        let VectorOp::Constant(bits) = instruction.kind else {
            unreachable!("{:?} is used before it is defined", instruction.kind)
        };
        constant(builder, self.type_in(instruction.precision), |_| bits)
    }

    fn address(&self, builder: &mut FunctionBuilder, address: Address) -> Pointer {
        let stream = &self.code.streams[address.stream as usize];
        let x_bytes = match stream.terms(X) {
            [1, _, 1] if stream.element_bytes() == self.code.lane_bytes() => self.x_bytes,
            _ => {
                let x = scaled(builder, self.position[X], stream, X);
                builder
                    .ins()
                    .ishl_imm_u(x, i64::from(stream.element_bytes().ilog2()))
            }
        };
        let mut pointer = self.pointers[address.stream as usize];
        if stream.moves_along_the_row() {
            pointer = builder.ins().iadd(pointer, x_bytes);
        }
        (pointer, address.offset * stream.element_bytes() as i32)
    }

    fn load_splat(&self, builder: &mut FunctionBuilder, pointer: Value, offset: i32) -> Value {
        let element = builder
            .ins()
            .load(self.element, unaligned(), pointer, offset);
        self.splat(builder, element)
    }

    fn splat(&self, builder: &mut FunctionBuilder, element: Value) -> Value {
        if self.vector.is_vector() {
            builder.ins().splat(self.vector, element)
        } else {
            element
        }
    }

    /// The type of a value whose lanes have this precision.
    fn type_in(&self, precision: Precision) -> Type {
        if precision == self.code.precision {
            self.vector
        } else if self.vector.is_vector() {
            types::F64X2
        } else {
            types::F64
        }
    }
}

/// Where a stream points at x = 0 in the row of `position`, if its buffer's point (0, 0, 0) is at `origin`.
fn row_pointer(
    builder: &mut FunctionBuilder,
    stream: &Stream,
    origin: Value,
    position: [Value; AXES],
) -> Value {
    let element_bytes = stream.element_bytes();
    let mut pointer = builder
        .ins()
        .iadd_imm_s(origin, stream.base * element_bytes);
    for axis in Axis::outer() {
        let mut index = scaled(builder, position[axis], stream, axis);
        if let Some(ring) = stream.ring_on(axis) {
            index = builder.ins().iadd_imm_s(index, i64::from(ring.plus));
            index = remainder(builder, index, ring.layers.into());
        }
        let stride = stream.strides[axis] * element_bytes;
        let offset = builder.ins().imul_imm_s(index, stride);
        pointer = builder.ins().iadd(pointer, offset);
    }
    pointer
}

/// The index that a stream reads on one axis while `index` is computed.
fn scaled(builder: &mut FunctionBuilder, index: Value, stream: &Stream, axis: Axis) -> Value {
    match stream.terms(axis) {
        [1, _, 1] => index,
        [times, _, 1] => builder.ins().imul_imm_s(index, times),
        [_, plus, over] => quotient(builder, index, plus, over),
    }
}

/// `floor((index + plus) / over)`
fn quotient(builder: &mut FunctionBuilder, index: Value, plus: i64, over: i64) -> Value {
    // `floor(n / over)` is the high word of `(2 n + 1) * (2^63 / over)`, which is `(n + 1/2) / over`. The half
    // keeps that away from a whole number, so the rounding of the factor cannot change its floor.
    let doubled = builder.ins().iadd(index, index);
    let odd = builder.ins().iadd_imm_s(doubled, 2 * plus + 1);
    let factor = builder.ins().iconst(types::I64, i64::MAX / over);
    builder.ins().smulhi(odd, factor)
}

/// `index mod layers`, which is never negative.
fn remainder(builder: &mut FunctionBuilder, index: Value, layers: i64) -> Value {
    let rounds = quotient(builder, index, 0, layers);
    let passed = builder.ins().imul_imm_s(rounds, layers);
    builder.ins().isub(index, passed)
}

/// For each value, whether a denormal in it could be told from 0 by a kernel that flushes. It cannot where only
/// arithmetic and reductions use the value, since those flush their operands themselves.
fn bits_matter(code: &RowCode) -> Vec<bool> {
    let mut matter = vec![false; code.instructions.len()];
    for (user, instruction) in code.instructions.iter().enumerate().rev() {
        let operands = instruction.operands();
        let shows_bits = match instruction.kind {
            // This is how `min` and `max` pass a NaN on. Any other value comes through unchanged.
            VectorOp::Apply(Op::Or)
                if code.at(operands[1]).kind == VectorOp::Apply(Op::NotEqual) =>
            {
                matter[user]
            }
            VectorOp::Apply(op) => !op.is_arithmetic(),
            VectorOp::Carry(_) => false,
            _ => true,
        };
        for &operand in operands {
            matter[operand as usize] |= shows_bits;
        }
    }
    matter
}
