//! Rewrites the kernels of a nest so that they run on a slab, and finds the arrays that the slab needs.
//!
//! A read that is `dl` lanes and `dx` points away in the field is `dx + skew * dl` diagonals and `dl` lanes away in the
//! slab. With lanes along y and a skew of 1, `u[y-1, x+1]` becomes the cell one lane down on the same diagonal. A slab
//! has one plane, so `u[z-1]` is read from an array of its own.

use std::borrow::Cow;

use cranelift_entity::EntityRef;

use super::hyperplane::Hyperplane;
use super::nest::OrderedNest;
use crate::program::{Direction, Offset, Offsets, Op};
use crate::region::{AXES, Axis, Point, Region, X, Y};
use crate::schedule::{Block, Body, Kernel, Scalar, Schedule, Slot, Work};

/// What an array of a slab holds for each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArraySource {
    /// What the point sees of a slot through these offsets, which shift it along neither the lanes nor the rows.
    Field(Slot, Offsets),
    /// The point's coordinate plus the offset, as a number or as an integer.
    Coordinate {
        axis: Axis,
        offset: i32,
        is_integer: bool,
    },
    /// 1 at the points of this region, and 0 in all other cells. It guards a kernel's stores.
    Mask(Region),
}

#[derive(Clone, Debug)]
pub struct SlabArray {
    pub source: ArraySource,
    /// The hull of the cells that are read while cell (0, 0, 0) is computed. Empty if it is only written.
    pub read: Region,
    /// The points whose values are copied in before a tile.
    pub inputs: Vec<Region>,
    /// The points whose values are copied out after it.
    pub outputs: Vec<Region>,
}

/// A kernel for each sweep of the nest, which runs on `cells`, and the arrays that their slots number.
pub(super) fn transpose_nest(
    schedule: &Schedule,
    nest: &OrderedNest,
    hyperplane: Hyperplane,
    cells: Region,
    holds_whole_rows: bool,
) -> (Vec<Kernel>, Vec<SlabArray>) {
    let mut transposer = Transposer::new(hyperplane);
    let mut kernels = Vec::new();
    for block in &schedule.blocks[nest.blocks.clone()] {
        // The diagonals go the way that the block goes along x.
        let descends = block.axes.iter().any(|way| way.axis == X && way.descends);
        for id in block.ids() {
            let sweep = &schedule.sweeps[id];
            let (label, steps) = label_and_steps(schedule, &sweep.work);
            let transposed = steps
                .iter()
                .map(|&step| transposer.step(step, &sweep.region));
            let mut steps: Vec<_> = transposed.collect();
            if nest.is_guarded() {
                let mask = transposer.array(ArraySource::Mask(sweep.region));
                guard_stores(&mut steps, mask);
            }
            kernels.push(Kernel {
                feed: None,
                between_records: None,
                label: format!("{label} in a slab"),
                body: Body { steps },
                region: cells,
                ratio: [1; AXES],
                order: vec![Direction { axis: Y, descends }],
            });
        }
    }
    if holds_whole_rows {
        transposer.drop_needless_copies(schedule, nest);
    }
    (kernels, transposer.arrays)
}

/// The arrays of a nest's slab, if it holds whole rows. Empty for a nest without a slab.
pub fn slab_arrays(schedule: &Schedule, nest: &OrderedNest) -> Vec<SlabArray> {
    let Some(hyperplane) = nest.hyperplane else {
        return Vec::new();
    };
    let mut transposer = Transposer::new(hyperplane);
    for id in nest.sweep_ids() {
        let sweep = &schedule.sweeps[id];
        let (_, steps) = label_and_steps(schedule, &sweep.work);
        for &step in steps.iter() {
            transposer.step(step, &sweep.region);
        }
        if nest.is_guarded() {
            transposer.array(ArraySource::Mask(sweep.region));
        }
    }
    transposer.drop_needless_copies(schedule, nest);
    transposer.arrays
}

/// In a slab a copy is a kernel too.
fn label_and_steps<'a>(schedule: &'a Schedule, work: &Work) -> (&'a str, Cow<'a, [Scalar]>) {
    match *work {
        Work::Compute(kernel) => {
            let Kernel { label, body, .. } = &schedule.kernels[kernel];
            (label, Cow::Borrowed(&body.steps))
        }
        Work::Copy { from, to } => {
            let store = Scalar::Store {
                buffer: to,
                value: 0,
            };
            ("a copy", Cow::Owned(vec![load_in_place(from), store]))
        }
        _ => unreachable!("an ordered block only computes and copies"),
    }
}

fn load_in_place(buffer: Slot) -> Scalar {
    Scalar::Load {
        buffer,
        offsets: Offsets::NONE,
    }
}

/// Moves the stores to the end, where each keeps the old value of the cells in which `mask` is 0.
fn guard_stores(steps: &mut Vec<Scalar>, mask: Slot) {
    let mut stores = Vec::new();
    for step in steps.iter_mut() {
        if let Scalar::Store { buffer, value } = *step {
            stores.push((buffer, value));
            // A value's number is its index, so something must stay here.
            *step = Scalar::Constant(0);
        }
    }
    let mut push = |step| {
        steps.push(step);
        steps.len() as u32 - 1
    };
    let zero = push(Scalar::Constant(0));
    let mask = push(load_in_place(mask));
    let is_inside = push(Scalar::Apply(Op::Less, [zero, mask, 0, 0]));
    for (buffer, new) in stores {
        let old = push(load_in_place(buffer));
        let value = push(Scalar::Apply(Op::Select, [is_inside, new, old, 0]));
        push(Scalar::Store { buffer, value });
    }
}

/// Rewrites the steps of bodies, and notes the arrays that they need.
struct Transposer {
    hyperplane: Hyperplane,
    arrays: Vec<SlabArray>,
}

impl Transposer {
    fn new(hyperplane: Hyperplane) -> Transposer {
        Transposer {
            hyperplane,
            arrays: Vec::new(),
        }
    }

    /// `region` is that of the step's sweep.
    fn step(&mut self, step: Scalar, region: &Region) -> Scalar {
        match step {
            // A kernel would take its own coordinates, which are the cell's.
            Scalar::Coordinate { axis, offset } | Scalar::Index { axis, offset } => {
                let source = ArraySource::Coordinate {
                    axis,
                    offset,
                    is_integer: matches!(step, Scalar::Index { .. }),
                };
                self.load(source, [0; AXES], region)
            }
            Scalar::Load {
                buffer,
                mut offsets,
            } => {
                // Shifts within the plane stay in the load. The rest of the offsets choose the array.
                let mut shift = [0; AXES];
                for axis in [self.hyperplane.lanes.axis, X] {
                    if let Offset::By(by) = offsets.0[axis] {
                        shift[axis] = by.into();
                        offsets.0[axis] = Offset::By(0);
                    }
                }
                self.load(ArraySource::Field(buffer, offsets), shift, region)
            }
            Scalar::Store { buffer, value } => {
                let buffer = self.array(ArraySource::Field(buffer, Offsets::NONE));
                let outputs = &mut self.arrays[buffer.index()].outputs;
                if !outputs.iter().any(|earlier| earlier.contains(region)) {
                    outputs.retain(|earlier| !region.contains(earlier));
                    outputs.push(*region);
                }
                Scalar::Store { buffer, value }
            }
            Scalar::Constant(_)
            | Scalar::Uniform(_)
            | Scalar::Apply(..)
            | Scalar::Reduce { .. } => step,
        }
    }

    /// Reads `source` at `shift` from each point of `region`.
    fn load(&mut self, source: ArraySource, shift: Point, region: &Region) -> Scalar {
        let lanes = shift[self.hyperplane.lanes.axis];
        let cell = [0, shift[X] + self.hyperplane.signed_lag() * lanes, lanes];
        let buffer = self.array(source);
        let array = &mut self.arrays[buffer.index()];
        array.read = array.read.hull(&Region::at(cell));
        let points = region.shifted(shift);
        match array.inputs.first_mut() {
            Some(hull) => *hull = points.hull(hull),
            None => array.inputs.push(points),
        }
        Scalar::Load {
            buffer,
            offsets: Offsets(cell.map(|by| Offset::By(by as i32))),
        }
    }

    /// The slot in the slab of the array that holds `source`, which is added if it is new.
    fn array(&mut self, source: ArraySource) -> Slot {
        if let Some(index) = self.arrays.iter().position(|array| array.source == source) {
            return Slot::new(index);
        }
        self.arrays.push(SlabArray {
            source,
            read: Region::EMPTY,
            inputs: Vec::new(),
            outputs: Vec::new(),
        });
        Slot::new(self.arrays.len() - 1)
    }

    /// For a slab that holds whole rows. If they are independent, a tile has all that they depend on. Then what is
    /// written before it is read need not be copied in, and a local that nothing reads later need not be copied out.
    fn drop_needless_copies(&mut self, schedule: &Schedule, nest: &OrderedNest) {
        if !nest.has_independent_rows() {
            return;
        }
        for array in &mut self.arrays {
            let ArraySource::Field(slot, Offsets::NONE) = array.source else {
                continue;
            };
            let first = first_to_touch(schedule, &schedule.blocks[nest.blocks.clone()], slot);
            let overwritten =
                first.map_or(Region::EMPTY, |block| schedule.overwritten(block, slot));
            let inputs = array.inputs.iter();
            array.inputs = inputs
                .flat_map(|input| input.without(&overwritten))
                .collect();

            let whole = Region::of_size(schedule.size_of(slot));
            let next = first_to_touch(schedule, &schedule.blocks[nest.blocks.end..], slot);
            let is_dead = next.is_none_or(|next| schedule.overwritten(next, slot).contains(&whole));
            if schedule.is_private(slot) && is_dead {
                array.outputs.clear();
            }
        }
    }
}

fn first_to_touch<'a>(schedule: &Schedule, blocks: &'a [Block], slot: Slot) -> Option<&'a Block> {
    blocks.iter().find(|block| {
        let mut accesses = block.ids().flat_map(|id| &schedule.sweeps[id].accesses);
        accesses.any(|access| access.slot == slot)
    })
}

impl SlabArray {
    /// The slot of the segment that it is a copy of, if any.
    pub fn slot(&self) -> Option<Slot> {
        match self.source {
            ArraySource::Field(slot, _) => Some(slot),
            ArraySource::Coordinate { .. } | ArraySource::Mask(_) => None,
        }
    }
}
