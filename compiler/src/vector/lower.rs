//! From a point's operations to the vector IR of a register block.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::accumulators::vectors_of;
use super::addresses::{Addresses, Place};
use super::code::RowCode;
use super::costs::LoweringCosts;
use super::instruction::{ValueId, VectorOp};
use super::pairs::{self, Pairing};
use super::patterns::{Patterns, Placed};
use super::reduce::{Reducer, reduce};
use super::rotation::{Rotation, with_rotations};
use super::shape::{RowShape, displaced};
use super::shuffles::{ShuffleChooser, Shuffles};
use super::writer::RowWriter;
use super::{conversions, order, prefetch, quotients};
use crate::layout::Layout;
use crate::program::{Offsets, Op, Precision};
use crate::region::{Axis, Point, Region, X, by_axis};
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
    let patterns = shape
        .shuffle_lanes
        .map(|_| Patterns::of(body, schedule, shape));
    let mut lowering = Lowering::new(body, patterns.as_ref(), schedule, layouts, shape, costs);

    lowering.inner_loop();
    lowering.add_prefetches(schedule, &layouts[0]);
    if shape.row_ends != RowEnds::Scalar {
        lowering.is_edge = true;
        lowering.block(shape.edge_block());
        let turn = lowering.writer.end_turn();
        lowering.writer.code.edge = lowering.ordered(turn);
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
        precision: schedule.precision,
        shape,
        strides: leading_layout.strides(),
        anchor: layout.anchor[X],
        streams: Vec::new(),
        instructions: Vec::new(),
        setup: Vec::new(),
        lead_in: Vec::new(),
        main: Vec::new(),
        prefetches: Vec::new(),
        edge: Vec::new(),
        accumulators: body
            .reductions()
            .map(|(reduction, _)| vectors_of(reduction))
            .sum(),
        rotating: 0,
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

pub(super) struct Lowering<'a> {
    pub body: &'a Body,
    /// Only for a shape with shuffles.
    patterns: Option<&'a Patterns>,
    pub shape: RowShape,
    pub costs: &'a LoweringCosts,
    /// The slots that are read at the point being computed.
    pub read_in_place: FxHashSet<Slot>,
    /// The steps of the body whose divisions the inner loop does by Newton's method, in ascending order.
    iterated_divisions: Vec<usize>,
    pub addresses: Addresses,
    /// For each step of the body.
    pub pairs: Vec<Option<Pairing>>,
    /// See [`prefetch::for_gathers`].
    pub gathers_ahead: FxHashMap<usize, i64>,
    pub writer: RowWriter,
    /// The foremost row that the inner loop reads in another layer, by the slot, its aim and the point of the block.
    pub rows_in_other_layers: BTreeMap<(Slot, Option<ValueId>, Point), Offsets>,
    /// Whether the present block is the one at a row's end, where only some lanes count.
    pub is_edge: bool,
    /// Those of the present sequence, if there are patterns.
    shuffles: Option<Shuffles>,
    /// The vectors that cuts have needed so far in the present sequence, and those that it starts with.
    placed_values: FxHashMap<Placed, ValueId>,
}

impl<'a> Lowering<'a> {
    fn new(
        body: &'a Body,
        patterns: Option<&'a Patterns>,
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
        let mut read_in_place = FxHashSet::default();
        for step in &body.steps {
            if let Scalar::Load {
                buffer,
                offsets: Offsets::NONE,
            } = *step
            {
                read_in_place.insert(buffer);
            }
        }
        let addresses = Addresses::new(body, schedule, layouts);
        Lowering {
            body,
            patterns,
            shape,
            costs,
            read_in_place,
            iterated_divisions,
            gathers_ahead: prefetch::for_gathers(body, schedule, layouts, shape),
            pairs: pairs::find(body, code.precision, &addresses),
            addresses,
            writer: RowWriter::new(code),
            rows_in_other_layers: BTreeMap::new(),
            is_edge: false,
            shuffles: None,
            placed_values: FxHashMap::default(),
        }
    }

    /// Writes the inner loop and its lead-in.
    fn inner_loop(&mut self) {
        self.block(self.shape.unroll);
        let rotating = self
            .shuffles
            .as_ref()
            .map_or(Vec::new(), |shuffles| shuffles.rotating.clone());
        let mut rotations = Vec::new();
        for (index, &placed) in rotating.iter().enumerate() {
            let old = self.placed_values[&placed];
            let new = self.placed(placed.with_x(placed.at[X] + self.shape.turn_length()));
            let carry = self
                .writer
                .push(VectorOp::Carry(self.rotating_number(index)), &[new]);
            rotations.push(Rotation { old, carry });
        }
        let mut turn = self.writer.end_turn();
        turn.truncate(turn.len() - rotations.len());

        self.writer.code.main = self.ordered(turn);
        let code = &mut self.writer.code;
        code.main = with_rotations(code, &rotations);
        code.rotating = rotations.len();
        if !rotating.is_empty() {
            self.lead_in(&rotating);
        }
    }

    /// With its chains interleaved, unless the emitter does that.
    fn ordered(&self, turn: Vec<ValueId>) -> Vec<ValueId> {
        let code = &self.writer.code;
        match code.features().result_registers {
            Some(registers) => order::interleaved(code, &turn, registers, &self.costs.pipeline),
            None => turn,
        }
    }

    fn lead_in(&mut self, rotating: &[Placed]) {
        self.start_sequence(rotating, false);
        for (index, &placed) in rotating.iter().enumerate() {
            let value = self.placed(placed);
            self.writer
                .push(VectorOp::Carry(self.rotating_number(index)), &[value]);
        }
        self.writer.code.lead_in = self.writer.end_turn();
    }

    fn rotating_number(&self, index: usize) -> usize {
        self.writer.code.accumulators + index
    }

    /// Chooses the shuffles of a sequence that makes these results.
    fn start_sequence(&mut self, results: &[Placed], may_rotate: bool) {
        let (Some(patterns), Some(group)) = (self.patterns, self.shape.shuffle_lanes) else {
            return;
        };
        let chooser = ShuffleChooser {
            patterns,
            code: &self.writer.code,
            costs: self.costs,
            group,
            may_rotate,
        };
        let shuffles = chooser.choose(results);
        self.placed_values.clear();
        for (index, &placed) in shuffles.rotating.iter().enumerate() {
            let old = self
                .writer
                .push(VectorOp::Carried(self.rotating_number(index)), &[]);
            self.placed_values.insert(placed, old);
        }
        self.shuffles = Some(shuffles);
    }

    /// The stores and reductions of the vectors at these points, if there are patterns.
    fn results_of(&self, points: &[Point]) -> Vec<Placed> {
        let mut results = Vec::new();
        for (number, step) in self.body.steps.iter().enumerate() {
            if matches!(step, Scalar::Store { .. } | Scalar::Reduce { .. }) {
                results.extend(
                    points
                        .iter()
                        .filter_map(|&point| self.placing(number, point)),
                );
            }
        }
        results
    }

    /// One turn. The vectors of the block take each step together, so that a load which they share is short-lived.
    fn block(&mut self, unroll: Point) {
        let points = points_of(unroll, self.shape.lanes);
        self.start_sequence(&self.results_of(&points), !self.is_edge);

        // For each step of the body, its value in each vector. It has none if all its users are cut from other vectors.
        let mut values: Vec<Option<ValueId>> =
            Vec::with_capacity(self.body.steps.len() * points.len());
        let mut reductions = 0;
        let mut next_accumulator = 0;
        for (number, &step) in self.body.steps.iter().enumerate() {
            for (vector, &point) in points.iter().enumerate() {
                let value_of = |step: u32| {
                    values[step as usize * points.len() + vector].expect("an operand is used")
                };
                let value = match self.shuffles.as_ref().zip(self.placing(number, point)) {
                    Some((shuffles, placed)) if !shuffles.is_used(placed) => None,
                    Some((shuffles, placed)) if shuffles.is_cut(placed) => {
                        Some(self.placed(placed))
                    }
                    _ => Some(self.step(number, point, value_of)),
                };
                values.push(value);
            }
            if let Scalar::Reduce { reduction, .. } = step {
                let terms: Vec<_> = values[number * points.len()..]
                    .iter()
                    .flatten()
                    .copied()
                    .collect();
                let reducer = Reducer {
                    reduction,
                    number: reductions,
                    first: next_accumulator,
                };
                reduce(&mut self.writer, reducer, &terms, &points, self.is_edge);
                reductions += 1;
                next_accumulator += vectors_of(reduction);
            }
        }
    }

    /// What a step of the body is for the vector at `point`, if there are patterns.
    fn placing(&self, step: usize, point: Point) -> Option<Placed> {
        let patterns = self.patterns?;
        Some(patterns.moved(patterns.of_step[step], point))
    }

    /// A movable pattern at an offset, where no step of the body need have it.
    fn placed(&mut self, placed: Placed) -> ValueId {
        if let Some(&known) = self.placed_values.get(&placed) {
            return known;
        }
        let group = self
            .shape
            .shuffle_lanes
            .expect("a shape with patterns has shuffles");
        let is_cut = self
            .shuffles
            .as_ref()
            .is_some_and(|shuffles| shuffles.is_cut(placed));
        let x = placed.at[X];
        let shift = x.rem_euclid(group);
        let value = if is_cut && shift != 0 {
            let low = self.placed(placed.with_x(x - shift));
            let high = self.placed(placed.with_x(x - shift + group));
            self.writer.push(VectorOp::Align(shift as u8), &[high, low])
        } else {
            self.computed(placed)
        };
        self.placed_values.insert(placed, value);
        value
    }

    /// From its operands, as the first step that has the pattern would be at the point that moves it there.
    fn computed(&mut self, placed: Placed) -> ValueId {
        let patterns = self.patterns.expect("a placed pattern is one of these");
        let number = patterns.all[placed.pattern].step;
        let point = by_axis(|axis| placed.at[axis] - patterns.of_step[number].at[axis]);
        let mut operands = Vec::new();
        if let Scalar::Apply(op, steps) = self.body.steps[number] {
            for &step in &steps[..op.arity()] {
                let operand = patterns.moved(patterns.of_step[step as usize], point);
                operands.push((step, self.placed(operand)));
            }
        }
        self.step(number, point, |step| {
            let found = operands.iter().find(|&&(operand, _)| operand == step);
            found.expect("a step asks only for its operands").1
        })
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
            Scalar::Load { buffer, offsets } => {
                self.load(Place::new(buffer, displaced(offsets, point)))
            }
            Scalar::Lookup { .. } => self.lookup(number, point, &value_of),
            Scalar::Apply(Op::RoundTo(element), [value, ..]) => {
                conversions::round_to(&mut self.writer, element, value_of(value))
            }
            Scalar::Apply(Op::Div, [numerator, divisor, ..]) if self.is_iterated(number) => {
                quotients::iterated(&mut self.writer, value_of(numerator), value_of(divisor))
            }
            Scalar::Apply(op, operands) => {
                let operands = operands[..op.arity()].iter();
                let values: SmallVec<[ValueId; 4]> = operands.map(|&step| value_of(step)).collect();
                self.writer.apply(op, &values)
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
}
