//! From a point's operations to the vector IR of a register block.

use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulators::vectors_of;
use super::code::{Address, RingLayer, RowCode, Stream, ValueId, VectorOp, buffers};
use super::costs::LoweringCosts;
use super::quotients;
use super::reduce::reduce;
use super::shape::{RowShape, displaced};
use super::strided::{self, Part};
use super::writer::RowWriter;
use super::{order, prefetch};
use crate::layout::Layout;
use crate::program::{Offset, Offsets, Op, Precision, Scale};
use crate::region::{Axis, Point, Region, X};
use crate::schedule::{Body, Buffer, RingBuffer, Scalar, Schedule, Slot};
use crate::target::RowEnds;

/// Offsets of up to half this many elements fit an instruction.
const NEAR: i64 = 1 << 28;

struct Lowering<'a> {
    body: &'a Body,
    costs: &'a LoweringCosts,
    /// The argument of each slot.
    slots: FxHashMap<Slot, usize>,
    strides: Vec<Point>,
    /// For each ring buffer that rolls, its first layer.
    rings: Vec<Option<RingLayer>>,
    /// The slots that are read at the point being computed.
    read_in_place: FxHashSet<Slot>,
    /// The divisions that the inner loop does by iteration.
    iterated: Vec<usize>,
    writer: RowWriter,
    stream_ids: FxHashMap<Stream, u32>,
    /// The rows whose x-neighbours come from registers.
    shuffled: FxHashSet<Row>,
}

/// A slot and the offsets on the outer axes.
type Row = (Slot, Offset, Offset);

/// There is a layout for each class of buffers.
pub fn lower(
    body: &Body,
    schedule: &Schedule,
    layouts: &[Layout],
    shape: RowShape,
    costs: &LoweringCosts,
) -> RowCode {
    let (slots, layout) = (buffers(body), &layouts[0]);
    let layout_of = |slot: Slot| &layouts[schedule.buffers[slot].ghosts];
    let strides = |&slot: &Slot| match &schedule.buffers[slot] {
        Buffer {
            ring_buffer: Some(ring_buffer),
            ..
        } => ring_buffer.strides,
        buffer => layout_of(slot).shape(buffer.axes).0,
    };
    let strides = slots.iter().map(strides).collect();
    let ring = |ring_buffer: RingBuffer| {
        Some(RingLayer {
            axis: ring_buffer.rolls?,
            plus: 0,
            layers: ring_buffer.extent[ring_buffer.rolls?] as i32,
        })
    };
    let rings = slots
        .iter()
        .map(|&slot| schedule.buffers[slot].ring_buffer.and_then(ring))
        .collect();
    let leading = body
        .stores()
        .chain(body.loads().map(|(slot, _)| slot))
        .find(|&slot| schedule.buffers[slot].axes == layout.axes);
    let (streams, instructions, setup, main, prefetches, edge) = Default::default();
    let accumulators = body
        .reductions()
        .map(|(reduction, _)| vectors_of(reduction))
        .sum();
    let code = RowCode {
        precision: layout.precision,
        shape,
        strides: leading.map_or(layout, layout_of).strides(),
        anchor: layout.anchor[X],
        streams,
        instructions,
        setup,
        main,
        prefetches,
        edge,
        accumulators,
    };
    let read_in_place = body
        .loads()
        .filter(|&(_, offsets)| offsets == Offsets::NONE)
        .map(|(slot, _)| slot)
        .collect();
    let (writer, (stream_ids, shuffled)) = (RowWriter::new(code), Default::default());
    let slots = slots.into_iter().zip(0..).collect();
    let has_estimates =
        layout.precision == Precision::F64 && shape.target.features().has_reciprocal_estimate;
    let iterated = if has_estimates {
        quotients::to_iterate(body, &costs.division)
    } else {
        Vec::new()
    };
    let mut lowering = Lowering {
        body,
        costs,
        slots,
        strides,
        rings,
        read_in_place,
        iterated,
        writer,
        stream_ids,
        shuffled,
    };

    lowering.writer.code.main = lowering.block(shape.unroll, false);
    if let Some(registers) = shape.target.features().result_registers {
        lowering.writer.code.main =
            order::interleaved(&lowering.writer.code, registers, &costs.pipeline);
    }
    for (slot, offsets) in prefetch::lines(body, schedule, layout, shape) {
        let address = lowering.address(slot, offsets);
        lowering.writer.code.prefetches.push(address);
    }
    if shape.row_ends != RowEnds::Scalar {
        lowering.writer.code.edge = lowering.block([shape.unroll[0], shape.unroll[1], 1], true);
    }
    lowering.writer.code
}

impl Lowering<'_> {
    /// The points of the block take each operation in turn, so that a load which they share is short-lived.
    fn block(&mut self, unroll: Point, partial: bool) -> Vec<ValueId> {
        let lanes = self.writer.code.shape.lanes;
        let rows = Region::of_size(unroll).rows();
        let points: Vec<Point> = rows
            .flat_map(|[z, y, _]| (0..unroll[X]).map(move |x| [z, y, x * lanes]))
            .collect();
        self.shuffled = self.rows_to_shuffle(&points);

        let mut values: Vec<ValueId> = Vec::with_capacity(self.body.steps.len() * points.len());
        let mut accumulator = 0;
        for (number, &step) in self.body.steps.iter().enumerate() {
            for (index, &point) in points.iter().enumerate() {
                let of = |step: u32| values[step as usize * points.len() + index];
                let value = match step {
                    Scalar::Constant(bits) => self.writer.push(VectorOp::Constant(bits), &[]),
                    Scalar::Uniform(uniform) => self.writer.push(VectorOp::Uniform(uniform), &[]),
                    Scalar::Coordinate { axis, offset } => {
                        self.coordinate(axis, offset + point[axis] as i32)
                    }
                    Scalar::Index { axis, offset } => {
                        self.index(axis, i64::from(offset) + point[axis])
                    }
                    Scalar::Load { buffer, offsets } => {
                        self.load(buffer, displaced(offsets, point))
                    }
                    Scalar::Apply(Op::Div, [a, b, ..])
                        if !partial && self.iterated.binary_search(&number).is_ok() =>
                    {
                        quotients::iterated(&mut self.writer, of(a), of(b))
                    }
                    Scalar::Apply(op, operands) => {
                        self.writer.apply(op, &operands.map(of)[..op.arity()])
                    }
                    Scalar::Store { buffer, value } => {
                        self.store(buffer, point, of(value), partial)
                    }
                    Scalar::Reduce { value, .. } => of(value),
                };
                values.push(value);
            }
            if let Scalar::Reduce { reduction, .. } = step {
                reduce(
                    &mut self.writer,
                    reduction,
                    accumulator,
                    &values[values.len() - points.len()..],
                    partial,
                );
                accumulator += vectors_of(reduction);
            }
        }
        self.writer.end_turn()
    }

    fn coordinate(&mut self, axis: Axis, offset: i32) -> ValueId {
        let first = self.writer.push(VectorOp::Coordinate { axis, offset }, &[]);
        if axis != X || self.writer.code.shape.lanes == 1 {
            return first;
        }
        let lanes = self
            .writer
            .push(VectorOp::LaneNumbers { as_integers: false }, &[]);
        self.writer.apply(Op::Add, &[first, lanes])
    }

    fn index(&mut self, axis: Axis, offset: i64) -> ValueId {
        let mut index = self.writer.push(VectorOp::Index(axis), &[]);
        if axis == X && self.writer.code.shape.lanes > 1 {
            let lanes = self
                .writer
                .push(VectorOp::LaneNumbers { as_integers: true }, &[]);
            index = self.writer.apply(Op::IntAdd, &[index, lanes]);
        }
        if offset != 0 {
            let offset = self.writer.push(
                VectorOp::Constant(offset as u64 & self.writer.code.precision.ones()),
                &[],
            );
            index = self.writer.apply(Op::IntAdd, &[index, offset]);
        }
        index
    }

    fn address(&mut self, slot: Slot, offsets: Offsets) -> Address {
        self.address_past(slot, offsets, 0)
    }

    /// `offset` elements past the point.
    fn address_past(&mut self, slot: Slot, offsets: Offsets, mut offset: i64) -> Address {
        let buffer = self.slots[&slot];
        let (mut strides, mut scales) = (self.strides[buffer], Offsets::NONE);
        let mut ring = self.rings[buffer];
        for axis in Axis::all() {
            offset += match offsets.0[axis] {
                Offset::By(by)
                    if let Some(ring) = ring.as_mut().filter(|ring| ring.axis == axis) =>
                {
                    ring.plus = by;
                    0
                }
                Offset::By(by) => i64::from(by) * strides[axis],
                Offset::At(fixed) => fixed * std::mem::take(&mut strides[axis]),
                Offset::Scaled(scale @ Scale { plus, over, .. }) => {
                    scales.0[axis] = Offset::Scaled(Scale {
                        plus: plus.rem_euclid(over),
                        ..scale
                    });
                    i64::from(plus.div_euclid(over)) * strides[axis]
                }
            };
        }
        let stream = Stream {
            buffer,
            scales,
            strides,
            base: (offset + NEAR / 2).div_euclid(NEAR) * NEAR,
            ring,
        };
        let id = *self.stream_ids.entry(stream).or_insert_with(|| {
            self.writer.code.streams.push(stream);
            self.writer.code.streams.len() as u32 - 1
        });
        Address {
            stream: id,
            offset: (offset - stream.base) as i32,
        }
    }

    fn plain_load(&mut self, slot: Slot, offsets: Offsets) -> ValueId {
        let address = self.address(slot, offsets);
        let moves = self.writer.code.streams[address.stream as usize].strides[X] != 0;
        self.writer.push(
            if moves {
                VectorOp::Load(address)
            } else {
                VectorOp::Splat(address)
            },
            &[],
        )
    }

    fn load(&mut self, slot: Slot, offsets: Offsets) -> ValueId {
        let [z, y, x] = offsets.0;
        if let Offset::Scaled(scale) = x {
            return self.strided_load(slot, [z, y], scale);
        }
        if let (Offset::By(by), Some(group)) = (x, self.writer.code.shape.shuffle_lanes)
            && self.shuffled.contains(&(slot, z, y))
            && let rest @ 1.. = by.rem_euclid(group as i32)
        {
            let [low, high] = [0, group as i32]
                .map(|next| self.plain_load(slot, Offsets([z, y, Offset::By(by - rest + next)])));
            return self.writer.push(VectorOp::Align(rest as u8), &[high, low]);
        }
        self.plain_load(slot, offsets)
    }

    fn strided_load(&mut self, slot: Slot, [z, y]: [Offset; 2], scale: Scale) -> ValueId {
        let (parts, order) =
            strided::gather(scale, self.writer.code.shape, self.writer.code.anchor);
        let mut blended = None;
        for Part {
            scale,
            offset,
            lanes,
        } in parts
        {
            let address = self.address_past(slot, Offsets([z, y, Offset::Scaled(scale)]), offset);
            let loaded = self.writer.push(VectorOp::Load(address), &[]);
            blended = Some(blended.map_or(loaded, |so_far| {
                self.writer.push(VectorOp::Blend(lanes), &[so_far, loaded])
            }));
        }
        self.writer
            .permute(order, blended.expect("a vector has a lane"))
    }

    /// The rows where shuffles take the place of enough loads. A load that straddles two lines counts twice.
    fn rows_to_shuffle(&self, points: &[Point]) -> FxHashSet<Row> {
        let Some(group) = self.writer.code.shape.shuffle_lanes else {
            return FxHashSet::default();
        };
        let stored: FxHashSet<Slot> = self.body.stores().collect();
        let mut rows: FxHashMap<Row, FxHashSet<i64>> = FxHashMap::default();
        for (slot, offsets) in self.body.loads().filter(|(slot, _)| !stored.contains(slot)) {
            let has_rows = self.strides[self.slots[&slot]][X] != 0;
            for &point in points.iter().filter(|_| has_rows) {
                if let [z, y, Offset::By(x)] = displaced(offsets, point).0 {
                    rows.entry((slot, z, y)).or_default().insert(i64::from(x));
                }
            }
        }
        let (lanes, straddling) = (
            self.writer.code.shape.lanes,
            self.writer.code.vector_bytes() as f64 / 64.0 * (self.costs.split_load - 1.0),
        );
        let cost = |loads: &FxHashSet<i64>| {
            loads
                .iter()
                .map(|x| {
                    if x % lanes == 0 {
                        1.0
                    } else {
                        1.0 + straddling
                    }
                })
                .sum::<f64>()
        };
        rows.retain(|_, direct| {
            let round = |x: &i64| {
                [
                    x.div_euclid(group) * group,
                    (x + group - 1).div_euclid(group) * group,
                ]
            };
            cost(&direct.iter().flat_map(round).collect()) < cost(direct)
        });
        rows.into_keys().collect()
    }

    fn store(&mut self, slot: Slot, point: Point, value: ValueId, partial: bool) -> ValueId {
        let at = displaced(Offsets::NONE, point);
        let address = self.address(slot, at);
        let in_place = self.read_in_place.contains(&slot);
        if in_place {
            // A later statement may still want the old value.
            self.plain_load(slot, at);
        }
        if !partial {
            let streams = self.writer.code.shape.streaming && !in_place;
            return self.writer.push(
                if streams {
                    VectorOp::StoreStreaming(address)
                } else {
                    VectorOp::Store(address)
                },
                &[value],
            );
        }
        let inside = self.writer.push(VectorOp::Inside, &[]);
        if self.writer.code.shape.row_ends == RowEnds::Masked {
            return self
                .writer
                .push(VectorOp::StoreMasked(address), &[value, inside]);
        }
        let old = self.plain_load(slot, at);
        let blended = self.writer.apply(Op::Select, &[inside, value, old]);
        self.writer.push(VectorOp::Store(address), &[blended])
    }
}
