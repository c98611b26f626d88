//! From a point's operations to the vector IR of a register block.

use rustc_hash::FxHashSet;

use super::accumulators::vectors_of;
use super::addresses::Addresses;
use super::code::RowCode;
use super::costs::LoweringCosts;
use super::instruction::{ValueId, VectorOp};
use super::reduce::reduce;
use super::shape::{RowShape, displaced};
use super::shuffles::{ReadRow, rows_to_shuffle};
use super::writer::RowWriter;
use super::{order, prefetch, quotients, strided};
use crate::layout::Layout;
use crate::program::{Offset, Offsets, Op, Precision, Scale};
use crate::region::{Axis, Point, Region, X};
use crate::schedule::{Body, Scalar, Schedule, Slot};
use crate::target::RowEnds;

/// There is a layout for each class of buffers, and the first has the grid's size.
pub fn lower(
    body: &Body,
    schedule: &Schedule,
    layouts: &[Layout],
    shape: RowShape,
    costs: &LoweringCosts,
) -> RowCode {
    let mut lowering = Lowering::new(body, schedule, layouts, shape, costs);

    lowering.writer.code.main = lowering.block(shape.unroll);
    if let Some(registers) = shape.target.features().result_registers {
        let code = &mut lowering.writer.code;
        code.main = order::interleaved(code, registers, &costs.pipeline);
    }
    for (slot, offsets) in prefetch::lines(body, schedule, &layouts[0], shape) {
        let address = lowering.addresses.of(slot, offsets);
        lowering.writer.code.prefetches.push(address);
    }
    if shape.row_ends != RowEnds::Scalar {
        lowering.is_edge = true;
        lowering.writer.code.edge = lowering.block(shape.edge_block());
    }
    RowCode {
        streams: lowering.addresses.into_streams(),
        ..lowering.writer.code
    }
}

/// With no instruction yet.
fn empty_code(body: &Body, schedule: &Schedule, layouts: &[Layout], shape: RowShape) -> RowCode {
    let layout = &layouts[0];
    // The index register follows the first buffer that is over all axes, and one that is written if possible.
    let leading_layout = body
        .stores()
        .chain(body.loads().map(|(slot, _)| slot))
        .map(|slot| &schedule.buffers[slot])
        .find(|buffer| buffer.axes == layout.axes)
        .map_or(layout, |buffer| &layouts[buffer.ghosts]);
    RowCode {
        precision: layout.precision,
        shape,
        strides: leading_layout.strides(),
        anchor: layout.anchor[X],
        streams: Vec::new(),
        instructions: Vec::new(),
        setup: Vec::new(),
        main: Vec::new(),
        prefetches: Vec::new(),
        edge: Vec::new(),
        accumulators: body
            .reductions()
            .map(|(reduction, _)| vectors_of(reduction))
            .sum(),
    }
}

/// The first point of each vector of a register block, seen from that of the first.
fn points_of(unroll: Point, lanes: i64) -> Vec<Point> {
    let mut points = Vec::new();
    for [z, y, _] in Region::of_size(unroll).rows() {
        for vector in 0..unroll[X] {
            points.push([z, y, vector * lanes]);
        }
    }
    points
}

struct Lowering<'a> {
    body: &'a Body,
    shape: RowShape,
    costs: &'a LoweringCosts,
    /// The slots that are read at the point being computed.
    read_in_place: FxHashSet<Slot>,
    /// The steps of the body whose divisions the inner loop does by Newton's method, in ascending order.
    iterated_divisions: Vec<usize>,
    addresses: Addresses,
    writer: RowWriter,
    /// Whether the present block is the one at a row's end, where only some lanes count.
    is_edge: bool,
    /// The rows whose x-neighbours the present block takes from registers.
    shuffled_rows: FxHashSet<ReadRow>,
}

impl<'a> Lowering<'a> {
    fn new(
        body: &'a Body,
        schedule: &Schedule,
        layouts: &[Layout],
        shape: RowShape,
        costs: &'a LoweringCosts,
    ) -> Lowering<'a> {
        let code = empty_code(body, schedule, layouts, shape);
        let can_iterate =
            code.precision == Precision::F64 && code.features().has_reciprocal_estimate;
        let iterated_divisions = if can_iterate {
            quotients::to_iterate(body, &costs.division)
        } else {
            Vec::new()
        };
        let read_in_place = body
            .loads()
            .filter(|&(_, offsets)| offsets == Offsets::NONE)
            .map(|(slot, _)| slot)
            .collect();
        Lowering {
            body,
            shape,
            costs,
            read_in_place,
            iterated_divisions,
            addresses: Addresses::new(body, schedule, layouts),
            writer: RowWriter::new(code),
            is_edge: false,
            shuffled_rows: FxHashSet::default(),
        }
    }

    /// One turn. The vectors of the block take each step together, so that a load which they share is short-lived.
    fn block(&mut self, unroll: Point) -> Vec<ValueId> {
        let points = points_of(unroll, self.shape.lanes);
        self.shuffled_rows = rows_to_shuffle(
            self.body,
            &self.addresses,
            &points,
            &self.writer.code,
            self.costs,
        );

        // For each step of the body, its value in each vector.
        let mut values = Vec::with_capacity(self.body.steps.len() * points.len());
        let mut next_accumulator = 0;
        for (number, &step) in self.body.steps.iter().enumerate() {
            for (vector, &point) in points.iter().enumerate() {
                let value_of = |step: u32| values[step as usize * points.len() + vector];
                let value = self.step(number, point, value_of);
                values.push(value);
            }
            if let Scalar::Reduce { reduction, .. } = step {
                let terms = &values[number * points.len()..];
                reduce(
                    &mut self.writer,
                    reduction,
                    next_accumulator,
                    terms,
                    self.is_edge,
                );
                next_accumulator += vectors_of(reduction);
            }
        }
        self.writer.end_turn()
    }

    /// One step of the body, for the vector at `point`. A reduction gives its term.
    fn step(&mut self, number: usize, point: Point, value_of: impl Fn(u32) -> ValueId) -> ValueId {
        match self.body.steps[number] {
            Scalar::Constant(bits) => self.writer.push(VectorOp::Constant(bits), &[]),
            Scalar::Uniform(uniform) => self.writer.push(VectorOp::Uniform(uniform), &[]),
            Scalar::Coordinate { axis, offset } => {
                self.coordinate(axis, offset + point[axis] as i32)
            }
            Scalar::Index { axis, offset } => self.index(axis, i64::from(offset) + point[axis]),
            Scalar::Load { buffer, offsets } => self.load(buffer, displaced(offsets, point)),
            Scalar::Apply(Op::Div, [numerator, divisor, ..]) if self.is_iterated(number) => {
                quotients::iterated(&mut self.writer, value_of(numerator), value_of(divisor))
            }
            Scalar::Apply(op, operands) => {
                self.writer.apply(op, &operands.map(value_of)[..op.arity()])
            }
            Scalar::Store { buffer, value } => self.store(buffer, point, value_of(value)),
            Scalar::Reduce { value, .. } => value_of(value),
        }
    }

    /// At a row's end, the lanes outside the box hold anything, and would often take the rare path.
    fn is_iterated(&self, step: usize) -> bool {
        !self.is_edge && self.iterated_divisions.binary_search(&step).is_ok()
    }

    fn coordinate(&mut self, axis: Axis, offset: i32) -> ValueId {
        let first = self.writer.push(VectorOp::Coordinate { axis, offset }, &[]);
        if axis != X || self.shape.lanes == 1 {
            return first;
        }
        let lanes = self
            .writer
            .push(VectorOp::LaneNumbers { as_integers: false }, &[]);
        self.writer.apply(Op::Add, &[first, lanes])
    }

    fn index(&mut self, axis: Axis, offset: i64) -> ValueId {
        let mut index = self.writer.push(VectorOp::Index(axis), &[]);
        if axis == X && self.shape.lanes > 1 {
            let lanes = self
                .writer
                .push(VectorOp::LaneNumbers { as_integers: true }, &[]);
            index = self.writer.apply(Op::IntAdd, &[index, lanes]);
        }
        if offset != 0 {
            let bits = offset as u64 & self.writer.code.precision.ones();
            let offset = self.writer.push(VectorOp::Constant(bits), &[]);
            index = self.writer.apply(Op::IntAdd, &[index, offset]);
        }
        index
    }

    fn load(&mut self, slot: Slot, offsets: Offsets) -> ValueId {
        let [z, y, x] = offsets.0;
        let row = ReadRow { slot, z, y };
        match (x, self.shape.shuffle_lanes) {
            (Offset::Scaled(scale), _) => self.strided_load(row, scale),
            (Offset::By(by), Some(group)) if self.shuffled_rows.contains(&row) => {
                self.shuffled_load(row, by, group as i32)
            }
            _ => self.plain_load(slot, offsets),
        }
    }

    fn plain_load(&mut self, slot: Slot, offsets: Offsets) -> ValueId {
        let address = self.addresses.of(slot, offsets);
        if self.addresses.stream(address).moves_along_the_row() {
            self.writer.push(VectorOp::Load(address), &[])
        } else {
            self.writer.push(VectorOp::Splat(address), &[])
        }
    }

    /// Cuts the vector at `by` from those at the multiples of `group` on either side of it.
    fn shuffled_load(&mut self, row: ReadRow, by: i32, group: i32) -> ValueId {
        let at = |x| Offsets([row.z, row.y, Offset::By(x)]);
        let shift = by.rem_euclid(group);
        let low = self.plain_load(row.slot, at(by - shift));
        if shift == 0 {
            return low;
        }
        let high = self.plain_load(row.slot, at(by - shift + group));
        self.writer.push(VectorOp::Align(shift as u8), &[high, low])
    }

    fn strided_load(&mut self, row: ReadRow, scale: Scale) -> ValueId {
        let gather = strided::gather(scale, self.shape, self.writer.code.anchor);
        let mut blended = None;
        for load in gather.loads {
            let offsets = Offsets([row.z, row.y, Offset::Scaled(load.scale)]);
            let address = self.addresses.past(row.slot, offsets, load.offset);
            let loaded = self.writer.push(VectorOp::Load(address), &[]);
            blended = match blended {
                None => Some(loaded),
                Some(so_far) => Some(
                    self.writer
                        .push(VectorOp::Blend(load.lanes), &[so_far, loaded]),
                ),
            };
        }
        self.writer
            .permute(gather.order, blended.expect("a vector has a lane"))
    }

    fn store(&mut self, slot: Slot, point: Point, value: ValueId) -> ValueId {
        let offsets = displaced(Offsets::NONE, point);
        let address = self.addresses.of(slot, offsets);
        let in_place = self.read_in_place.contains(&slot);
        if in_place {
            // A later statement may still want the old value.
            self.plain_load(slot, offsets);
        }
        if !self.is_edge {
            // A line that has been read is in the cache already, so streaming would save nothing.
            let store = if self.shape.streaming && !in_place {
                VectorOp::StoreStreaming(address)
            } else {
                VectorOp::Store(address)
            };
            return self.writer.push(store, &[value]);
        }
        let inside = self.writer.push(VectorOp::Inside, &[]);
        if self.shape.row_ends == RowEnds::Masked {
            return self
                .writer
                .push(VectorOp::StoreMasked(address), &[value, inside]);
        }
        let old = self.plain_load(slot, offsets);
        let blended = self.writer.apply(Op::Select, &[inside, value, old]);
        self.writer.push(VectorOp::Store(address), &[blended])
    }
}
