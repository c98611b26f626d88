//! From a point's operations to the vector IR of a register block.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Address, Instruction, Kind, RowCode, RowEnds, Shape, Stream, Value, buffers, prefetch};
use crate::layout::Layout;
use crate::program::{MAX_OPERANDS, Offset, Offsets, Op, Precision, Reduction};
use crate::region::{Axis, Point, Region, X};
use crate::schedule::{Body, Scalar, Schedule, Slot};

/// Offsets of up to half this many elements fit an instruction.
const NEAR: i64 = 1 << 28;

struct Lowering<'a> {
    body: &'a Body,
    slots: Vec<Slot>,
    strides: Vec<Point>,
    /// The slots that are read at the point being computed.
    read_in_place: FxHashSet<Slot>,
    code: RowCode,
    stream_ids: FxHashMap<Stream, u32>,
    shared: FxHashMap<Instruction, Value>,
    varies: Vec<bool>,
    /// The loop being built.
    turn: Vec<Value>,
    /// The rows whose x-neighbours come from registers.
    shuffled: FxHashSet<Row>,
}

/// A slot and the offsets on the outer axes.
type Row = (Slot, Offset, Offset);

pub fn lower(body: &Body, schedule: &Schedule, layout: &Layout, shape: Shape) -> RowCode {
    let slots = buffers(body);
    let strides = slots.iter().map(|&slot| layout.shape(schedule.buffers[slot].axes).0).collect();
    let (streams, instructions, setup, main, prefetches, edge) = Default::default();
    let accumulators = body.reductions().count();
    let code = RowCode {
        precision: layout.precision,
        shape,
        streams,
        instructions,
        setup,
        main,
        prefetches,
        edge,
        accumulators,
    };
    let read_in_place = body.loads().filter(|&(_, offsets)| offsets == Offsets::NONE).map(|(slot, _)| slot).collect();
    let (stream_ids, shared, varies, turn, shuffled) = Default::default();
    let mut lowering =
        Lowering { body, slots, strides, read_in_place, code, stream_ids, shared, varies, turn, shuffled };

    lowering.code.main = lowering.block(shape.unroll, false);
    for (slot, offsets) in prefetch::lines(body, schedule, layout, shape) {
        let address = lowering.address(slot, offsets);
        lowering.code.prefetches.push(address);
    }
    if shape.row_ends != RowEnds::Scalar {
        lowering.code.edge = lowering.block([shape.unroll[0], shape.unroll[1], 1], true);
    }
    lowering.code
}

pub(super) fn displaced(offsets: Offsets, point: Point) -> Offsets {
    Offsets(point.map(|by| Offset::By(by as i32))).then(offsets)
}

impl Lowering<'_> {
    fn push(&mut self, kind: Kind, operands: &[Value]) -> Value {
        let mut padded = [0; MAX_OPERANDS];
        padded[..operands.len()].copy_from_slice(operands);
        let instruction = Instruction { kind, operands: padded };
        *self.shared.entry(instruction).or_insert_with(|| {
            let varies =
                matches!(kind, Kind::Load(_) | Kind::Inside | Kind::Carried(_) | Kind::Coordinate { axis: X, .. })
                    || !kind.has_result()
                    || operands.iter().any(|&operand| self.varies[operand as usize]);
            let value = self.code.instructions.len() as Value;
            self.code.instructions.push(instruction);
            self.varies.push(varies);
            if varies { &mut self.turn } else { &mut self.code.setup }.push(value);
            value
        })
    }

    fn apply(&mut self, op: Op, operands: &[Value]) -> Value {
        let sign = 1 << (8 * self.code.precision.bytes() - 1);
        let (op, mask) = match op {
            Op::Neg => (Op::Xor, sign),
            Op::Abs => (Op::And, sign - 1),
            _ => return self.push(Kind::Apply(op), operands),
        };
        let mask = self.push(Kind::Constant(mask), &[]);
        self.push(Kind::Apply(op), &[operands[0], mask])
    }

    /// The points of the block take each operation in turn, so that a load which they share is short-lived.
    fn block(&mut self, unroll: Point, partial: bool) -> Vec<Value> {
        let lanes = self.code.shape.lanes;
        let rows = Region::of_size(unroll).rows();
        let points: Vec<Point> = rows.flat_map(|[z, y, _]| (0..unroll[X]).map(move |x| [z, y, x * lanes])).collect();
        self.shared.retain(|_, value| !self.varies[*value as usize]);
        self.shuffled = self.rows_to_shuffle(&points);

        let mut values: Vec<Value> = Vec::with_capacity(self.body.steps.len() * points.len());
        let mut accumulator = 0;
        for &step in &self.body.steps {
            for (index, &point) in points.iter().enumerate() {
                let of = |step: u32| values[step as usize * points.len() + index];
                let value = match step {
                    Scalar::Constant(bits) => self.push(Kind::Constant(bits), &[]),
                    Scalar::Uniform(uniform) => self.push(Kind::Uniform(uniform), &[]),
                    Scalar::Coordinate { axis, offset } => self.coordinate(axis, offset + point[axis] as i32),
                    Scalar::Load { buffer, offsets } => self.load(buffer, displaced(offsets, point)),
                    Scalar::Apply(op, operands) => self.apply(op, &operands.map(of)[..op.arity()]),
                    Scalar::Store { buffer, value } => self.store(buffer, point, of(value), partial),
                    Scalar::Reduce { value, .. } => of(value),
                };
                values.push(value);
            }
            if let Scalar::Reduce { reduction, .. } = step {
                self.reduce(reduction, accumulator, &values[values.len() - points.len()..], partial);
                accumulator += 1;
            }
        }
        std::mem::take(&mut self.turn)
    }

    fn coordinate(&mut self, axis: Axis, offset: i32) -> Value {
        let first = self.push(Kind::Coordinate { axis, offset }, &[]);
        if axis != X || self.code.shape.lanes == 1 {
            return first;
        }
        let lanes = self.push(Kind::LaneNumbers, &[]);
        self.apply(Op::Add, &[first, lanes])
    }

    fn address(&mut self, slot: Slot, offsets: Offsets) -> Address {
        let buffer = self.slots.binary_search(&slot).expect("the slot is the kernel's");
        let mut strides = self.strides[buffer];
        let mut offset = 0;
        for axis in Axis::all() {
            offset += match offsets.0[axis] {
                Offset::By(by) => i64::from(by) * strides[axis],
                Offset::At(fixed) => fixed * std::mem::take(&mut strides[axis]),
            };
        }
        let stream = Stream { buffer, strides, base: (offset + NEAR / 2).div_euclid(NEAR) * NEAR };
        let id = *self.stream_ids.entry(stream).or_insert_with(|| {
            self.code.streams.push(stream);
            self.code.streams.len() as u32 - 1
        });
        Address { stream: id, offset: (offset - stream.base) as i32 }
    }

    fn plain_load(&mut self, slot: Slot, offsets: Offsets) -> Value {
        let address = self.address(slot, offsets);
        let moves = self.code.streams[address.stream as usize].strides[X] != 0;
        self.push(if moves { Kind::Load(address) } else { Kind::Splat(address) }, &[])
    }

    fn load(&mut self, slot: Slot, offsets: Offsets) -> Value {
        let [z, y, x] = offsets.0;
        if let (Offset::By(by), Some(group)) = (x, self.code.shape.shuffle_lanes)
            && self.shuffled.contains(&(slot, z, y))
            && let rest @ 1.. = by.rem_euclid(group as i32)
        {
            let [low, high] =
                [0, group as i32].map(|next| self.plain_load(slot, Offsets([z, y, Offset::By(by - rest + next)])));
            return self.push(Kind::Align(rest as u8), &[high, low]);
        }
        self.plain_load(slot, offsets)
    }

    /// The rows where shuffles take the place of enough loads. A load that straddles two lines counts twice.
    fn rows_to_shuffle(&self, points: &[Point]) -> FxHashSet<Row> {
        let Some(group) = self.code.shape.shuffle_lanes else { return FxHashSet::default() };
        let stored: FxHashSet<Slot> = self.body.stores().collect();
        let mut rows: FxHashMap<Row, FxHashSet<i64>> = FxHashMap::default();
        for (slot, offsets) in self.body.loads().filter(|(slot, _)| !stored.contains(slot)) {
            let has_rows = self.slots.binary_search(&slot).is_ok_and(|buffer| self.strides[buffer][X] != 0);
            for &point in points.iter().filter(|_| has_rows) {
                if let [z, y, Offset::By(x)] = displaced(offsets, point).0 {
                    rows.entry((slot, z, y)).or_default().insert(i64::from(x));
                }
            }
        }
        let (lanes, straddling) = (self.code.shape.lanes, self.code.vector_bytes() as f64 / 64.0);
        let cost = |loads: &FxHashSet<i64>| {
            loads.iter().map(|x| if x % lanes == 0 { 1.0 } else { 1.0 + straddling }).sum::<f64>()
        };
        rows.retain(|_, direct| {
            let round = |x: &i64| [x.div_euclid(group) * group, (x + group - 1).div_euclid(group) * group];
            cost(&direct.iter().flat_map(round).collect()) < cost(direct)
        });
        rows.into_keys().collect()
    }

    fn store(&mut self, slot: Slot, point: Point, value: Value, partial: bool) -> Value {
        let at = displaced(Offsets::NONE, point);
        let address = self.address(slot, at);
        let in_place = self.read_in_place.contains(&slot);
        if in_place {
            // A later statement may still want the old value.
            self.plain_load(slot, at);
        }
        if !partial {
            let streams = self.code.shape.streaming && !in_place;
            return self.push(if streams { Kind::StoreStreaming(address) } else { Kind::Store(address) }, &[value]);
        }
        let inside = self.push(Kind::Inside, &[]);
        if self.code.shape.row_ends == RowEnds::Masked {
            return self.push(Kind::StoreMasked(address), &[value, inside]);
        }
        let old = self.plain_load(slot, at);
        let blended = self.apply(Op::Select, &[inside, value, old]);
        self.push(Kind::Store(address), &[blended])
    }

    /// Joins the block's values as a tree, so that only one operation a turn waits for the turn before.
    fn reduce(&mut self, reduction: Reduction, accumulator: usize, values: &[Value], partial: bool) {
        let mut terms = values.to_vec();
        if partial {
            let inside = self.push(Kind::Inside, &[]);
            let identity = self.push(Kind::Constant(self.code.precision.encode(reduction.identity())), &[]);
            terms = terms.into_iter().map(|term| self.apply(Op::Select, &[inside, term, identity])).collect();
        }
        if reduction == Reduction::Sum && self.code.precision == Precision::F32 {
            let halves = if self.code.shape.lanes == 1 { &[false][..] } else { &[false, true] };
            let parts = terms.into_iter().flat_map(|term| halves.iter().map(move |&high| (term, high)));
            terms = parts.map(|(term, high)| self.push(Kind::Widen { high }, &[term])).collect();
        }
        while terms.len() > 1 {
            let join = |pair: &[Value]| if let [a, b] = *pair { self.combine(reduction, a, b) } else { pair[0] };
            terms = terms.chunks(2).map(join).collect();
        }
        let so_far = self.push(Kind::Carried(accumulator), &[]);
        let total = self.combine(reduction, terms[0], so_far);
        self.push(Kind::Carry(accumulator), &[total]);
    }

    fn combine(&mut self, reduction: Reduction, a: Value, b: Value) -> Value {
        let pick = match reduction {
            Reduction::Sum => return self.push(Kind::WideAdd, &[a, b]),
            Reduction::Min => Op::Lesser,
            Reduction::Max => Op::Greater,
        };
        // A NaN in `b` is picked anyway.
        let (picked, is_nan) = (self.apply(pick, &[a, b]), self.apply(Op::NotEqual, &[a, a]));
        self.apply(Op::Or, &[picked, is_nan])
    }
}
