//! Row functions through Cranelift, at scalar and 128-bit width: the path for every CPU.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{
    self, BlockArg, Endianness, InstBuilder, MemFlagsData, SigRef, Type, types,
};
use cranelift_frontend::FunctionBuilder;

use super::abi::{self, HelpRequest, REQUEST_VECTORS, VECTOR_BYTES};
use super::nest::{argument, backwards, counted_loop};
use crate::program::{Function, Op, Precision};
use crate::region::{Axis, X};
use crate::vector::accumulators::ALARM;
use crate::vector::{Address, RowCode, Stream, ValueId, VectorOp};

/// With more constants than this, each is made where it is used instead of living through the loop.
const MAX_HOISTED: usize = 24;

pub fn scratch_bytes(code: &RowCode) -> usize {
    (code.accumulators + REQUEST_VECTORS) * VECTOR_BYTES
}

/// Each of `loops` goes as far along the row as it can and leaves the rest to the next. The last is scalar.
pub fn build_rows(builder: &mut FunctionBuilder, loops: &[RowCode], help: SigRef) {
    let entry = builder.current_block().expect("the entry block is open");
    let [arguments, z, first_y, end_y] = builder
        .block_params(entry)
        .try_into()
        .expect("a row function has four parameters");
    let (first_x, end_x) = (
        argument(builder, arguments, abi::LO + X.index()),
        argument(builder, arguments, abi::HI + X.index()),
    );
    let scratch = argument(builder, arguments, abi::SCRATCH);
    counted_loop(
        builder,
        first_y,
        end_y,
        loops[0].shape.unroll[1],
        |builder, y| {
            let y = if loops[0].shape.descends[1] {
                backwards(builder, y, first_y, end_y)
            } else {
                y
            };
            let mut x = first_x;
            for code in loops {
                let mut row = Row::start(builder, code, [z, y, x], arguments, scratch, help);
                x = counted_loop(
                    builder,
                    x,
                    end_x,
                    code.shape.lanes * code.shape.unroll[X],
                    |builder, x| {
                        row.position[X] = x;
                        row.x_bytes = builder
                            .ins()
                            .ishl_imm_u(x, i64::from(code.precision.bytes().ilog2()));
                        code.main
                            .iter()
                            .for_each(|&value| row.translate(builder, value));
                    },
                );
            }
        },
    );
}

struct Row<'a> {
    code: &'a RowCode,
    values: Vec<Option<ir::Value>>,
    /// For each value: see [`bits_matter`].
    bits_matter: Vec<bool>,
    pointers: Vec<ir::Value>,
    position: [ir::Value; 3],
    x_bytes: ir::Value,
    arguments: ir::Value,
    scratch: ir::Value,
    help: SigRef,
    element: Type,
    vector: Type,
}

fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

fn cast(builder: &mut FunctionBuilder, to: Type, value: ir::Value) -> ir::Value {
    builder.ins().bitcast(
        to,
        MemFlagsData::new().with_endianness(Endianness::Little),
        value,
    )
}

fn constant(builder: &mut FunctionBuilder, of: Type, lane: impl Fn(u64) -> u64) -> ir::Value {
    match of {
        types::F32 => builder
            .ins()
            .f32const(ir::immediates::Ieee32::with_bits(lane(0) as u32)),
        types::F64 => builder
            .ins()
            .f64const(ir::immediates::Ieee64::with_bits(lane(0))),
        _ => {
            let bytes = |index| {
                lane(index)
                    .to_le_bytes()
                    .into_iter()
                    .take(of.lane_type().bytes() as usize)
            };
            let constant = builder
                .func
                .dfg
                .constants
                .insert((0..of.lane_count().into()).flat_map(bytes).collect());
            builder.ins().vconst(of, constant)
        }
    }
}

/// The index that a stream reads on one axis while `index` is computed.
fn scaled(
    builder: &mut FunctionBuilder,
    index: ir::Value,
    stream: &Stream,
    axis: Axis,
) -> ir::Value {
    match stream.terms(axis) {
        [1, _, 1] => index,
        [times, _, 1] => builder.ins().imul_imm_s(index, times),
        [_, plus, over] => {
            // The high word of `(2 n + 1) * (2^63 / over)`. The added half keeps the rounded factor from changing it.
            let doubled = builder.ins().iadd(index, index);
            let odd = builder.ins().iadd_imm_s(doubled, 2 * plus + 1);
            let factor = builder.ins().iconst(types::I64, i64::MAX / over);
            builder.ins().smulhi(odd, factor)
        }
    }
}

fn type_of(builder: &FunctionBuilder, value: ir::Value) -> Type {
    builder.func.dfg.value_type(value)
}

fn bits_of(builder: &mut FunctionBuilder, value: ir::Value) -> ir::Value {
    cast(builder, type_of(builder, value).as_int(), value)
}

/// Whether any bit is set.
fn any(builder: &mut FunctionBuilder, value: ir::Value) -> ir::Value {
    let bits = bits_of(builder, value);
    if type_of(builder, bits).is_vector() {
        builder.ins().vany_true(bits)
    } else {
        builder.ins().icmp_imm_s(IntCC::NotEqual, bits, 0)
    }
}

/// For each value, whether a denormal in it could be told from 0 by a kernel that flushes. It cannot where only arithmetic
/// and reductions use the value, since those flush their operands themselves.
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

impl<'a> Row<'a> {
    fn start(
        builder: &mut FunctionBuilder,
        code: &'a RowCode,
        position: [ir::Value; 3],
        arguments: ir::Value,
        scratch: ir::Value,
        help: SigRef,
    ) -> Row<'a> {
        let bytes = code.precision.bytes() as i64;
        let pointers = code.streams.iter().map(|stream| {
            let origin = argument(builder, arguments, abi::BUFFERS + stream.buffer);
            Axis::outer().fold(
                builder.ins().iadd_imm_s(origin, stream.base * bytes),
                |pointer, axis| {
                    let mut index = scaled(builder, position[axis], stream, axis);
                    if let Some(ring) = stream.ring_on(axis) {
                        index = builder.ins().iadd_imm_s(index, i64::from(ring.plus));
                        index = builder.ins().band_imm_u(index, i64::from(ring.layers - 1));
                    }
                    let offset = builder
                        .ins()
                        .imul_imm_s(index, stream.strides[axis] * bytes);
                    builder.ins().iadd(pointer, offset)
                },
            )
        });
        let pointers = pointers.collect();
        let element = if code.precision == Precision::F32 {
            types::F32
        } else {
            types::F64
        };
        let vector = element
            .by(code.shape.lanes as u32)
            .expect("the lanes make a Cranelift type");
        let values = vec![None; code.instructions.len()];
        let bits_matter = bits_matter(code);
        let mut row = Row {
            code,
            values,
            bits_matter,
            pointers,
            position,
            x_bytes: position[X],
            arguments,
            scratch,
            help,
            element,
            vector,
        };
        for (index, &value) in code.setup.iter().enumerate() {
            if index < MAX_HOISTED || !matches!(code.at(value).kind, VectorOp::Constant(_)) {
                row.translate(builder, value);
            }
        }
        row
    }

    fn splat(&self, builder: &mut FunctionBuilder, value: ir::Value) -> ir::Value {
        if self.vector.is_vector() {
            builder.ins().splat(self.vector, value)
        } else {
            value
        }
    }

    /// The type of a value whose lanes have this precision.
    fn type_in(&self, precision: Precision) -> Type {
        match precision == self.code.precision {
            true => self.vector,
            false if self.vector.is_vector() => types::F64X2,
            false => types::F64,
        }
    }

    fn operand(&self, builder: &mut FunctionBuilder, value: ValueId) -> ir::Value {
        let instruction = self.code.at(value);
        self.values[value as usize].unwrap_or_else(|| match instruction.kind {
            VectorOp::Constant(bits) => {
                constant(builder, self.type_in(instruction.precision), |_| bits)
            }
            kind => unreachable!("{kind:?} is used before it is defined"),
        })
    }

    fn address(&self, builder: &mut FunctionBuilder, address: Address) -> (ir::Value, i32) {
        let pointer = self.pointers[address.stream as usize];
        let stream = &self.code.streams[address.stream as usize];
        let x_bytes = match stream.terms(X) {
            [1, _, 1] => self.x_bytes,
            _ => {
                let x = scaled(builder, self.position[X], stream, X);
                builder
                    .ins()
                    .imul_imm_s(x, self.code.precision.bytes() as i64)
            }
        };
        let pointer = if stream.strides[X] != 0 {
            builder.ins().iadd(pointer, x_bytes)
        } else {
            pointer
        };
        (pointer, address.offset * self.code.precision.bytes() as i32)
    }

    fn translate(&mut self, builder: &mut FunctionBuilder, value: ValueId) {
        let instruction = self.code.at(value);
        if let VectorOp::Order(_) | VectorOp::Blend(_) | VectorOp::Permute = instruction.kind {
            return self.values[value as usize] =
                self.shuffle(builder, instruction.kind, instruction.operands());
        }
        let operands: Vec<_> = instruction
            .operands()
            .iter()
            .map(|&operand| self.operand(builder, operand))
            .collect();
        let own = self.type_in(instruction.precision);
        self.values[value as usize] = Some(match instruction.kind {
            VectorOp::Constant(bits) => constant(builder, own, |_| bits),
            VectorOp::LaneNumbers { as_integers: true } => constant(builder, own, |lane| lane),
            VectorOp::LaneNumbers { .. } => {
                constant(builder, own, |lane| self.code.precision.encode(lane as f64))
            }
            VectorOp::Uniform(index) => {
                let uniforms = argument(builder, self.arguments, abi::UNIFORMS);
                let uniform = builder.ins().load(
                    self.element,
                    unaligned(),
                    uniforms,
                    abi::byte_of(index as usize),
                );
                self.splat(builder, uniform)
            }
            VectorOp::Coordinate { axis, offset } => {
                let whole = builder
                    .ins()
                    .iadd_imm_s(self.position[axis], i64::from(offset));
                let coordinate = builder.ins().fcvt_from_sint(self.element, whole);
                self.splat(builder, coordinate)
            }
            VectorOp::Index(axis) => {
                let index = match self.element {
                    types::F32 => builder.ins().ireduce(types::I32, self.position[axis]),
                    _ => self.position[axis],
                };
                let index = cast(builder, self.element, index);
                self.splat(builder, index)
            }
            VectorOp::Load(address) => {
                let (pointer, offset) = self.address(builder, address);
                builder
                    .ins()
                    .load(self.vector, unaligned(), pointer, offset)
            }
            VectorOp::Splat(address) => {
                let (pointer, offset) = self.address(builder, address);
                let element = builder
                    .ins()
                    .load(self.element, unaligned(), pointer, offset);
                self.splat(builder, element)
            }
            VectorOp::Store(address) => {
                let (pointer, offset) = self.address(builder, address);
                builder
                    .ins()
                    .store(unaligned(), operands[0], pointer, offset);
                return;
            }
            VectorOp::Apply(op @ (Op::Lesser | Op::Greater))
                if self.bits_matter[value as usize] =>
            {
                // A pick leaves a denormal as it is, where it must be flushed. A product with 1 does only that.
                let picked = self.apply(builder, op, &operands);
                let one = constant(builder, own, |_| instruction.precision.encode(1.0));
                builder.ins().fmul(picked, one)
            }
            VectorOp::Apply(op) => self.apply(builder, op, &operands),
            VectorOp::Widen { .. } if !self.vector.is_vector() => {
                builder.ins().fpromote(types::F64, operands[0])
            }
            VectorOp::Widen { high: false } => builder.ins().fvpromote_low(operands[0]),
            VectorOp::Widen { high: true } => {
                let halves = cast(builder, types::F64X2, operands[0]);
                let high = builder.ins().extractlane(halves, 1);
                let spread = builder.ins().splat(types::F64X2, high);
                let lanes = cast(builder, types::F32X4, spread);
                builder.ins().fvpromote_low(lanes)
            }
            VectorOp::Rescue { first, terms } => {
                return self.rescue(builder, first, terms, &operands);
            }
            VectorOp::Carried(index) => builder.ins().load(
                own,
                unaligned(),
                self.scratch,
                (index * VECTOR_BYTES) as i32,
            ),
            VectorOp::Carry(index) => {
                builder.ins().store(
                    unaligned(),
                    operands[0],
                    self.scratch,
                    (index * VECTOR_BYTES) as i32,
                );
                return;
            }
            VectorOp::Estimate | VectorOp::Confirm => {
                unreachable!("only vectors of 512 bits iterate a division")
            }
            VectorOp::Order(_) | VectorOp::Blend(_) | VectorOp::Permute => {
                unreachable!("a shuffle is done above")
            }
            kind @ (VectorOp::Inside
            | VectorOp::Align(_)
            | VectorOp::StoreStreaming(_)
            | VectorOp::StoreMasked(_)) => {
                unreachable!("{kind:?} is for the AVX emitter")
            }
        });
    }

    /// An order has no value, since it becomes part of its users.
    fn shuffle(
        &self,
        builder: &mut FunctionBuilder,
        kind: VectorOp,
        operands: &[ValueId],
    ) -> Option<ir::Value> {
        let (&[first, second], lanes) = (operands.as_array()?, self.code.shape.lanes as u64);
        // Counts through the lanes of the first vector, and then of the second.
        let source = |lane: u64| match (kind, self.code.at(first).kind) {
            (VectorOp::Blend(chosen), _) => lane + lanes * u64::from(chosen >> lane & 1),
            (_, VectorOp::Order(order)) => order.source(lane),
            _ => unreachable!("a permute has an order"),
        };
        let bytes = self.code.precision.bytes() as u64;
        let picks: Vec<_> = (0..lanes * bytes)
            .map(|byte| (source(byte / bytes) * bytes + byte % bytes) as u8)
            .collect();
        let picks = builder.func.dfg.immediates.push(picks.into());
        let [a, b] = [
            if kind == VectorOp::Permute {
                second
            } else {
                first
            },
            second,
        ]
        .map(|value| {
            let value = self.operand(builder, value);
            cast(builder, types::I8X16, value)
        });
        let shuffled = builder.ins().shuffle(a, b, picks);
        Some(cast(builder, self.vector, shuffled))
    }

    fn apply(&self, builder: &mut FunctionBuilder, op: Op, operands: &[ir::Value]) -> ir::Value {
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        match op {
            Op::Sqrt => builder.ins().sqrt(a),
            Op::Floor => builder.ins().floor(a),
            Op::Add => builder.ins().fadd(a, b),
            Op::Sub => builder.ins().fsub(a, b),
            Op::Mul => builder.ins().fmul(a, b),
            Op::Div => builder.ins().fdiv(a, b),
            Op::MulAdd => builder.ins().fma(a, b, operands[2]),
            Op::MulSub => {
                let addend = builder.ins().fneg(operands[2]);
                builder.ins().fma(a, b, addend)
            }
            Op::NegMulAdd => {
                let factor = builder.ins().fneg(a);
                builder.ins().fma(factor, b, operands[2])
            }
            Op::Less => self.compare(builder, FloatCC::LessThan, a, b),
            Op::LessEqual => self.compare(builder, FloatCC::LessThanOrEqual, a, b),
            Op::Equal => self.compare(builder, FloatCC::Equal, a, b),
            Op::NotEqual => self.compare(builder, FloatCC::NotEqual, a, b),
            Op::Lesser | Op::Greater => {
                let (low, high) = if op == Op::Lesser { (a, b) } else { (b, a) };
                let picks_a = self.compare(builder, FloatCC::LessThan, low, high);
                self.on_bits(builder, Op::Select, &[picks_a, a, b])
            }
            Op::Patch(function) => self.patch(builder, function, operands),
            _ => self.on_bits(builder, op, operands),
        }
    }

    fn compare(
        &self,
        builder: &mut FunctionBuilder,
        condition: FloatCC,
        a: ir::Value,
        b: ir::Value,
    ) -> ir::Value {
        let holds = builder.ins().fcmp(condition, a, b);
        let mask = if self.vector.is_vector() {
            holds
        } else {
            builder.ins().bmask(self.vector.as_int(), holds)
        };
        cast(builder, self.vector, mask)
    }

    fn on_bits(&self, builder: &mut FunctionBuilder, op: Op, operands: &[ir::Value]) -> ir::Value {
        let bits: Vec<_> = operands
            .iter()
            .map(|&operand| bits_of(builder, operand))
            .collect();
        let result = match op {
            Op::And => builder.ins().band(bits[0], bits[1]),
            Op::Or => builder.ins().bor(bits[0], bits[1]),
            Op::Xor => builder.ins().bxor(bits[0], bits[1]),
            Op::Select => builder.ins().bitselect(bits[0], bits[1], bits[2]),
            Op::IntAdd => builder.ins().iadd(bits[0], bits[1]),
            Op::IntSub => builder.ins().isub(bits[0], bits[1]),
            Op::IntMul if self.element == types::F32 => builder.ins().imul(bits[0], bits[1]),
            Op::IntMul => {
                let low_word = constant(builder, self.vector, |_| u32::MAX.into());
                let low_word = bits_of(builder, low_word);
                let [a, b] = [bits[0], bits[1]].map(|factor| builder.ins().band(factor, low_word));
                builder.ins().imul(a, b)
            }
            Op::ShiftLeft(by) => builder.ins().ishl_imm_u(bits[0], i64::from(by)),
            Op::ShiftRight(by) => builder.ins().ushr_imm_u(bits[0], i64::from(by)),
            _ => unreachable!("{op:?} is lowered before"),
        };
        cast(builder, type_of(builder, operands[0]), result)
    }

    fn patch(
        &self,
        builder: &mut FunctionBuilder,
        function: Function,
        operands: &[ir::Value],
    ) -> ir::Value {
        let (rare, done) = (builder.create_block(), builder.create_block());
        let result = builder.append_block_param(done, self.vector);
        let is_needed = any(builder, operands[2]);
        builder
            .ins()
            .brif(is_needed, rare, &[], done, &[BlockArg::Value(operands[3])]);
        let vectors = self.ask_in(builder, rare, HelpRequest::Patch(function), operands);
        let patched =
            builder
                .ins()
                .load(self.vector, unaligned(), vectors, 3 * VECTOR_BYTES as i32);
        builder.ins().jump(done, &[BlockArg::Value(patched)]);
        builder.switch_to_block(done);
        result
    }

    fn rescue(&self, builder: &mut FunctionBuilder, first: u32, terms: u8, operands: &[ir::Value]) {
        let (rare, done) = (builder.create_block(), builder.create_block());
        let (wide, offset) = (
            self.type_in(Precision::F64),
            (first as usize + ALARM) * VECTOR_BYTES,
        );
        let alarm = builder
            .ins()
            .load(wide, unaligned(), self.scratch, offset as i32);
        let alarm = self.on_bits(builder, Op::And, &[operands[0], alarm]);
        let is_needed = any(builder, alarm);
        builder.ins().brif(is_needed, rare, &[], done, &[]);
        self.ask_in(
            builder,
            rare,
            HelpRequest::Rescue { first, terms },
            &operands[1..],
        );
        builder.ins().jump(done, &[]);
        builder.switch_to_block(done);
    }

    /// Starts the block `rare` with a call to the runtime, and gives where the vectors are.
    fn ask_in(
        &self,
        builder: &mut FunctionBuilder,
        rare: ir::Block,
        request: HelpRequest,
        values: &[ir::Value],
    ) -> ir::Value {
        builder.set_cold_block(rare);
        builder.switch_to_block(rare);
        let vectors = builder
            .ins()
            .iadd_imm_s(self.scratch, (self.code.accumulators * VECTOR_BYTES) as i64);
        for (index, &value) in values.iter().enumerate() {
            builder
                .ins()
                .store(unaligned(), value, vectors, (index * VECTOR_BYTES) as i32);
        }
        let help = argument(builder, self.arguments, abi::HELP);
        let [request, lanes] =
            [request.word(), self.code.shape.lanes].map(|n| builder.ins().iconst(types::I64, n));
        builder
            .ins()
            .call_indirect(self.help, help, &[self.arguments, request, vectors, lanes]);
        vectors
    }
}
