//! The elements of storage that a sweep loads and stores on a box, taken from its vector IR and the layout.

use std::collections::HashMap;

use stencilc_compiler::Planned;
use stencilc_compiler::backend::row_shapes;
use stencilc_compiler::layout::{Layout, dot};
use stencilc_compiler::program::{Beyond, Offsets, Op};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use stencilc_compiler::schedule::{FormulaValue, PointValue, Schedule, Slot, Sweep, Work, around};
use stencilc_compiler::vector::{
    Address, RowCode, RowEnds, RowShape, ValueId, VectorOp, buffers, lower,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    /// Loaded, and used for a point of the box. Other loaded lanes may hold anything.
    Read,
    Written,
    /// Loaded and stored again as it was. A reader cannot tell, but a write in between is lost.
    Rewritten,
}

#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub slot: Slot,
    /// From the start of the buffer.
    pub element: i64,
    pub how: How,
}

/// One bit for each lane.
type Lanes = u32;

pub fn points(region: Region) -> impl Iterator<Item = Point> {
    region
        .rows()
        .flat_map(move |[z, y, first]| (first..region.hi[X]).map(move |x| [z, y, x]))
}

/// The sweeps of one segment, in a process that holds the whole grid.
pub struct Sweeps<'a> {
    planned: &'a Planned,
    layouts: &'a [Layout],
    /// For each kernel, the code of each of its row functions.
    code: Vec<HashMap<RowShape, RowCode>>,
}

impl<'a> Sweeps<'a> {
    pub fn new(
        planned @ Planned { schedule, plan, .. }: &'a Planned,
        layouts: &'a [Layout],
    ) -> Sweeps<'a> {
        let mut code = Vec::new();
        for (kernel, shape) in schedule.kernels.iter().zip(planned.shapes()) {
            let mut by_shape = HashMap::new();
            for vectors in row_shapes(shape) {
                for shape in [vectors, point_by_point(vectors)] {
                    let row = lower(&kernel.body, schedule, layouts, shape, &plan.lowering_costs);
                    by_shape.insert(shape, row);
                }
            }
            code.push(by_shape);
        }
        Sweeps {
            planned,
            layouts,
            code,
        }
    }

    fn schedule(&self) -> &'a Schedule {
        &self.planned.schedule
    }

    pub fn element(&self, slot: Slot, at: Point) -> i64 {
        let buffer = &self.schedule().buffers[slot];
        let layout = &self.layouts[buffer.ghosts];
        dot(
            by_axis(|axis| at[axis] + layout.shift([0; AXES])[axis]),
            layout.shape(buffer.axes).0,
        )
    }

    pub fn touches(&self, sweep: &Sweep, region: &Region) -> Vec<Touch> {
        let gathered = |PointValue { value, .. }: &PointValue| {
            let FormulaValue { formula, reads, .. } = value;
            let slot = |version| reads.iter().find(|&&(read, _)| read == version).unwrap().1;
            formula
                .reads()
                .map(|(version, offsets)| (slot(version), offsets))
                .collect()
        };
        let (reads, target): (Vec<_>, _) = match &sweep.work {
            Work::Compute(kernel) => {
                return self.with_images(self.with_producers(*kernel, region), sweep, region);
            }
            Work::Copy { from, to } | Work::Keep { from, to, .. } => {
                (vec![(*from, Offsets::NONE)], Some(*to))
            }
            Work::Clear { to } => (Vec::new(), Some(*to)),
            Work::Inject { to, value } => (gathered(value), Some(*to)),
            Work::Sample(value) => (gathered(value), None),
            Work::Project(_) | Work::Evaluate(_) => {
                panic!("these programs have only the grid's axes")
            }
        };
        let mut touches = Vec::new();
        for at in points(*region) {
            let touch = |slot, at, how| Touch {
                slot,
                element: self.element(slot, at),
                how,
            };
            touches.extend(
                reads
                    .iter()
                    .map(|&(slot, offsets)| touch(slot, offsets.from(at), How::Read)),
            );
            touches.extend(target.map(|slot| touch(slot, at, How::Written)));
        }
        self.with_images(touches, sweep, region)
    }

    pub fn targets(&self, sweep: &Sweep) -> Vec<Slot> {
        match sweep.work {
            Work::Compute(kernel) => self.schedule().kernels[kernel].body.stores().collect(),
            Work::Copy { to, .. }
            | Work::Keep { to, .. }
            | Work::Clear { to }
            | Work::Inject { to, .. } => vec![to],
            Work::Project(ref projection) => vec![projection.to],
            Work::Sample(_) | Work::Evaluate(_) => Vec::new(),
        }
    }

    /// Adds the ghost cells that mirror a point of the box.
    fn with_images(&self, mut touches: Vec<Touch>, sweep: &Sweep, region: &Region) -> Vec<Touch> {
        for slot in self.targets(sweep) {
            let ghosts = &self.schedule().ghosts[self.schedule().buffers[slot].ghosts];
            // On each axis, the region's own indices and those of their images.
            let [planes, rows, columns] = by_axis(|axis: Axis| {
                let (lo, hi) = (ghosts.span.lo[axis], ghosts.span.hi[axis]);
                let depth = ghosts.depth[axis];
                let written = region.lo[axis]..region.hi[axis];
                let mut indices = Vec::new();
                for ghost in (lo - depth..lo).chain(hi..hi + depth) {
                    let source = ghosts.rules[axis].at(ghost, lo..hi).and_then(Beyond::point);
                    if source.is_some_and(|source| written.contains(&source)) {
                        indices.push(ghost);
                    }
                }
                indices.extend(written);
                indices
            });
            for &z in &planes {
                for &y in &rows {
                    for &x in &columns {
                        if !region.holds([z, y, x]) {
                            touches.push(Touch {
                                slot,
                                element: self.element(slot, [z, y, x]),
                                how: How::Written,
                            });
                        }
                    }
                }
            }
        }
        touches
    }

    fn with_producers(&self, index: usize, region: &Region) -> Vec<Touch> {
        let producers = self.schedule().kernels[index]
            .feed
            .iter()
            .flat_map(|feed| &feed.producers);
        let fed = producers
            .flat_map(|producer| self.of_kernel(producer.kernel, &around(region, &producer.reach)));
        fed.chain(self.of_kernel(index, region)).collect()
    }

    /// Follows the loop nest: whole register blocks, and single planes and rows after them.
    fn of_kernel(&self, index: usize, region: &Region) -> Vec<Touch> {
        let kernel = &self.schedule().kernels[index];
        let shape = self.planned.shapes()[index];
        let blocks = |axis: Axis| {
            let lo = region.lo[axis];
            let hi = region.hi[axis];
            let size = shape.unroll[axis];
            let rest = hi - (hi - lo) % size;
            (lo..rest)
                .step_by(size as usize)
                .map(move |at| (at, size))
                .chain((rest..hi).map(|at| (at, 1)))
        };
        let mut row = Row {
            sweeps: self,
            slots: buffers(&kernel.body),
            touches: Vec::new(),
        };
        for (z, planes) in blocks(Z) {
            for (y, rows) in blocks(Y) {
                let shape = RowShape {
                    unroll: [planes, rows, shape.unroll[X]],
                    ..shape
                };
                row.follow(&self.code[index], shape, [z, y, region.lo[X]], region.hi[X]);
            }
        }
        row.touches
    }
}

/// The loop that takes what Cranelift's vectors leave of a row.
fn point_by_point(shape: RowShape) -> RowShape {
    if shape.row_ends == RowEnds::Scalar {
        RowShape {
            lanes: 1,
            unroll: [shape.unroll[Z], shape.unroll[Y], 1],
            ..shape
        }
    } else {
        shape
    }
}

struct Row<'a> {
    sweeps: &'a Sweeps<'a>,
    slots: Vec<Slot>,
    touches: Vec<Touch>,
}

impl Row<'_> {
    /// Follows a row function from `first` to `end`.
    fn follow(
        &mut self,
        all: &HashMap<RowShape, RowCode>,
        shape: RowShape,
        [z, y, first]: Point,
        end: i64,
    ) {
        let code = &all[&shape];
        let scalar_ends = shape.row_ends == RowEnds::Scalar;
        let skipped = if scalar_ends {
            0
        } else {
            (first - code.anchor).rem_euclid(shape.lanes)
        };
        let turn = shape.lanes * shape.unroll[X];
        let mut x = first - skipped;
        while x < end {
            let (code, values, points) = if x >= first && x + turn <= end {
                (code, &code.main, turn)
            } else if scalar_ends {
                let scalar = &all[&point_by_point(shape)];
                (scalar, &scalar.main, 1)
            } else {
                (code, &code.edge, shape.lanes)
            };
            let inside = (0..code.shape.lanes).filter(|lane| (first..end).contains(&(x + lane)));
            self.turn(code, values, [z, y, x], inside.map(|lane| 1 << lane).sum());
            x += points;
        }
    }

    /// Goes back from the results of one turn to the lanes that they use.
    fn turn(&mut self, code: &RowCode, values: &[ValueId], at: Point, inside: Lanes) {
        let every_lane: Lanes = (1 << code.shape.lanes) - 1;
        let mut used: Vec<Lanes> = vec![0; code.instructions.len()];
        let is_blend = |value: ValueId| {
            code.at(value).kind == VectorOp::Apply(Op::Select)
                && code.at(code.at(value).operands()[0]).kind == VectorOp::Inside
        };
        // A rotating vector holds what the lead-in would compute here.
        let lead_in = code.lead_in.iter().filter(|_| values == code.main);
        let mut rotating_lanes = vec![0; code.accumulators + code.rotating];
        for &value in code.setup.iter().chain(lead_in).chain(values).rev() {
            let kind = code.at(value).kind;
            let operands = code.at(value).operands();
            let lanes = if kind.has_result() {
                used[value as usize]
            } else {
                every_lane
            };
            let mut uses = |operand: ValueId, lanes: Lanes| used[operand as usize] |= lanes;
            match kind {
                VectorOp::Load(address) => self.add(code, address, at, lanes, How::Read),
                VectorOp::Splat(address) => self.add(code, address, at, lanes.min(1), How::Read),
                VectorOp::Store(address)
                    if is_blend(operands[0])
                        && code.at(code.at(operands[0]).operands()[2]).kind
                            == VectorOp::Load(address) =>
                {
                    self.add(code, address, at, inside, How::Written);
                    self.add(code, address, at, every_lane & !inside, How::Rewritten);
                    uses(operands[0], inside);
                }
                VectorOp::Store(address)
                | VectorOp::StoreStreaming(address)
                | VectorOp::StoreMasked(address) => {
                    let lanes = if matches!(kind, VectorOp::StoreMasked(_)) {
                        inside
                    } else {
                        every_lane
                    };
                    self.add(code, address, at, lanes, How::Written);
                    uses(operands[0], lanes);
                }
                _ if is_blend(value) => {
                    uses(operands[1], lanes & inside);
                    uses(operands[2], lanes & !inside);
                }
                VectorOp::Carried(vector) => rotating_lanes[vector] |= lanes,
                VectorOp::Carry(vector) if vector >= code.accumulators => {
                    uses(operands[0], rotating_lanes[vector]);
                }
                VectorOp::Blend(chosen) => {
                    uses(operands[0], lanes & !Lanes::from(chosen));
                    uses(operands[1], lanes & Lanes::from(chosen));
                }
                VectorOp::Permute => {
                    let VectorOp::Order(order) = code.at(operands[0]).kind else {
                        panic!("a permute has an order")
                    };
                    for lane in (0..16).filter(|lane| lanes >> lane & 1 == 1) {
                        uses(operands[1], 1 << order.source(lane));
                    }
                }
                VectorOp::Align(by) => {
                    let group = code.shape.shuffle_lanes.unwrap() as u32;
                    for lane in (0..Lanes::BITS).filter(|lane| lanes >> lane & 1 == 1) {
                        let from = lane % group + u32::from(by);
                        uses(
                            operands[usize::from(from < group)],
                            1 << (lane - lane % group + from % group),
                        );
                    }
                }
                _ => {
                    for &operand in operands {
                        uses(operand, lanes);
                    }
                }
            }
        }
    }

    fn add(&mut self, code: &RowCode, address: Address, at: Point, lanes: Lanes, how: How) {
        let stream = code.streams[address.stream as usize];
        let slot = self.slots[stream.buffer];
        // No other worker sees a ring buffer.
        if self.sweeps.schedule().is_ring_buffer(slot) {
            return;
        }
        let first =
            self.sweeps.element(slot, [0; AXES]) + stream.element(at) + i64::from(address.offset);
        let lanes = (0..code.shape.lanes).filter(|lane| lanes >> lane & 1 == 1);
        self.touches.extend(lanes.map(|lane| Touch {
            slot,
            element: first + lane,
            how,
        }));
    }
}
