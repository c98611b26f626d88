//! Rewrites the kernels of a nest so that they run on a slab, and finds the arrays that the slab needs.
//!
//! A read that is `dl` lanes and `dx` points away in the field is `dx + skew * dl` diagonals and `dl` lanes away in the
//! slab. With lanes along y and a skew of 1, `u[y-1, x+1]` becomes the cell one lane down on the same diagonal. A slab
//! has one plane, so `u[z-1]` is read from an array of its own.
//!
//! Where a band goes from plane to plane, the array for `u` of one tile is that for `u[z-1]` of the next, and only the
//! foremost plane has to be transposed. A tilted band also moves along the lanes. So each array has its rows in the
//! lanes that they have when the band is in that array's plane, and loads make up for that.

use std::borrow::Cow;
use std::iter::successors;

use cranelift_entity::EntityRef;

use super::decomposition::SlabSize;
use super::hyperplane::Hyperplane;
use super::nest::OrderedNest;
use crate::program::{Direction, Offset, Offsets, Op};
use crate::region::{AXES, Axis, Point, Region, X, Y};
use crate::schedule::{Block, Body, Kernel, Scalar, Schedule, Slot, Work};

/// A box with rows of no more points than this holds only the ends of a field's rows.
const ROW_END_POINTS: i64 = 4;
/// With fewer diagonals, it is quicker to copy a whole tile in than to pick out the cells round it.
const LEAST_DIAGONALS_TO_SKIP: i64 = 128;

/// What an array of a slab holds for each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArraySource {
    /// What the point sees of a slot through these offsets. They do not shift it along the rows, and along the lanes
    /// only as a tilted band moves between the two planes.
    Field(Slot, Offsets),
    /// The point's coordinate plus the offset, as a number or as an integer.
    Coordinate {
        axis: Axis,
        offset: i32,
        is_integer: bool,
    },
    /// True at the points of this region, and false in all other cells. It guards a kernel's stores.
    Mask(Region),
}

#[derive(Clone, Debug)]
pub struct SlabArray {
    pub source: ArraySource,
    /// The hull of the cells that are read while cell (0, 0, 0) is computed. Empty if it is only written.
    pub read: Region,
    /// The points whose values are copied in before a tile.
    pub inputs: Vec<Region>,
    /// Those of them that are written before they are read. The tile that writes one need not copy it in.
    pub overwritten: Region,
    /// The points whose values are copied out after it.
    pub outputs: Vec<Region>,
    /// The arrays whose memory it takes in turn, as a band goes from plane to plane. It starts with its own.
    pub rotation: Vec<usize>,
    /// Whether that memory has its values already, in each plane of a band but the first.
    pub is_kept: bool,
}

/// A kernel for each sweep of the nest, which runs on `cells`, and the arrays that their slots number.
pub(super) fn transpose_nest(
    schedule: &Schedule,
    nest: &OrderedNest,
    hyperplane: Hyperplane,
    size: SlabSize,
    cells: Region,
) -> (Vec<Kernel>, Vec<SlabArray>) {
    let mut transposer = Transposer::new(hyperplane, size.tilt.unwrap_or(0));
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
                layers: sweep.layers,
                ratio: [1; AXES],
                order: vec![Direction { axis: Y, descends }],
            });
        }
    }
    if size.has_whole_rows {
        transposer.drop_needless_copies(schedule, nest);
    }
    if size.keeps_planes() {
        transposer.keep_planes(schedule, nest);
    }
    if size.diagonals >= LEAST_DIAGONALS_TO_SKIP {
        transposer.find_overwritten(schedule, nest);
    }
    (kernels, transposer.arrays)
}

/// The arrays of a nest's slab, if it holds whole rows and keeps its planes. Empty for a nest without a slab.
pub fn slab_arrays(schedule: &Schedule, nest: &OrderedNest) -> Vec<SlabArray> {
    let Some(hyperplane) = nest.hyperplane else {
        return Vec::new();
    };
    let mut transposer = Transposer::new(hyperplane, 0);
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
    transposer.keep_planes(schedule, nest);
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

/// Moves the stores to the end, where each keeps the old value of the cells in which `mask` is false.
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
    let is_inside = push(load_in_place(mask));
    for (buffer, new) in stores {
        let old = push(load_in_place(buffer));
        let value = push(Scalar::Apply(Op::Select, [is_inside, new, old, 0]));
        push(Scalar::Store { buffer, value });
    }
}

/// Rewrites the steps of bodies, and notes the arrays that they need.
struct Transposer {
    hyperplane: Hyperplane,
    /// What the index of a band's rows gains, if that of its plane gains 1.
    slope: i32,
    arrays: Vec<SlabArray>,
}

impl Transposer {
    fn new(hyperplane: Hyperplane, tilt: i64) -> Transposer {
        Transposer {
            hyperplane,
            slope: (-tilt * hyperplane.outer.sign() * hyperplane.lanes.sign()) as i32,
            arrays: Vec::new(),
        }
    }

    /// `region` is that of the step's sweep.
    fn step(&mut self, step: Scalar, region: &Region) -> Scalar {
        match step {
            Scalar::Lookup { .. } => unreachable!("a nest with a lookup has no slab"),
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
                let mut in_array = [0; AXES];
                if let Offset::By(planes) = offsets.0[self.hyperplane.outer.axis] {
                    in_array[self.hyperplane.lanes.axis] = self.slope * planes;
                }
                let mut shift = [0; AXES];
                for axis in [self.hyperplane.lanes.axis, X] {
                    if let Offset::By(by) = offsets.0[axis] {
                        shift[axis] = (by - in_array[axis]).into();
                        offsets.0[axis] = Offset::By(in_array[axis]);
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
            offsets: offsets_of(cell),
        }
    }

    /// The slot in the slab of the array that holds `source`, which is added if it is new.
    fn array(&mut self, source: ArraySource) -> Slot {
        if let Some(index) = self.find(source) {
            return Slot::new(index);
        }
        self.arrays.push(SlabArray {
            source,
            read: Region::EMPTY,
            inputs: Vec::new(),
            overwritten: Region::EMPTY,
            outputs: Vec::new(),
            rotation: vec![self.arrays.len()],
            is_kept: false,
        });
        Slot::new(self.arrays.len() - 1)
    }

    fn find(&self, source: ArraySource) -> Option<usize> {
        self.arrays.iter().position(|array| array.source == source)
    }

    /// The array that holds what this one does, but so many planes further on in the sweep.
    fn further_on(&self, index: usize, planes: i32) -> Option<usize> {
        let (slot, mut shift) = self.arrays[index].shifted_slot()?;
        let by = i64::from(planes) * self.hyperplane.outer.sign();
        shift[self.hyperplane.outer.axis] += by;
        shift[self.hyperplane.lanes.axis] += by * i64::from(self.slope);
        self.find(ArraySource::Field(slot, offsets_of(shift)))
    }

    /// Lets the arrays that hold successive planes of a slot hand their memory on.
    fn keep_planes(&mut self, schedule: &Schedule, nest: &OrderedNest) {
        for hindmost in 0..self.arrays.len() {
            let Some(slot) = self.arrays[hindmost].slot() else {
                continue;
            };
            // Another band may write the points that its ghost cells mirror.
            let has_live_images =
                schedule.ghosts_of(slot).has_images() && nest.writes(schedule, slot);
            if has_live_images || self.further_on(hindmost, -1).is_some() {
                continue;
            }
            let chain = successors(Some(hindmost), |&index| self.further_on(index, 1));
            let chain: Vec<usize> = chain.collect();
            if chain.len() > 1 {
                self.link(&chain);
            }
        }
    }

    /// Each array of `chain` takes over from the one after it. So each must hold what any of them needs.
    fn link(&mut self, chain: &[usize]) {
        let shift_of = |array: &SlabArray| array.shifted_slot().expect("a chain has shifts").1;
        let mut read = Region::at([0; AXES]);
        let mut points = Region::EMPTY;
        for &index in chain {
            let array = &self.arrays[index];
            read = read.hull(&array.read);
            for input in &array.inputs {
                points = points.hull(&input.shifted(shift_of(array)));
            }
        }
        for (position, &index) in chain.iter().enumerate() {
            let array = &mut self.arrays[index];
            array.read = read;
            array.inputs = vec![points.shifted(shift_of(array).map(|by| -by))];
            array.rotation = [&chain[position..], &chain[..position]].concat();
            array.is_kept = position + 1 < chain.len();
        }
    }

    fn find_overwritten(&mut self, schedule: &Schedule, nest: &OrderedNest) {
        let blocks = &schedule.blocks[nest.blocks.clone()];
        for array in &mut self.arrays {
            if let ArraySource::Field(slot, Offsets::NONE) = array.source
                && let Some(first) = first_to_touch(schedule, blocks, slot)
                && let [input] = array.inputs[..]
            {
                array.overwritten = schedule.overwritten(first, slot).intersect(&input);
            }
        }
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

            let whole = schedule.ghosts_of(slot).span;
            let next = first_to_touch(schedule, &schedule.blocks[nest.blocks.end..], slot);
            let is_dead = next.is_none_or(|next| schedule.overwritten(next, slot).contains(&whole));
            if schedule.is_private(slot) && is_dead {
                array.outputs.clear();
            }
        }
    }
}

fn has_rows(region: &Region) -> bool {
    region.extent()[X] > ROW_END_POINTS
}

fn offsets_of(shift: Point) -> Offsets {
    Offsets(shift.map(|by| Offset::By(by as i32)))
}

fn first_to_touch<'a>(schedule: &Schedule, blocks: &'a [Block], slot: Slot) -> Option<&'a Block> {
    blocks.iter().find(|block| {
        let mut accesses = block.ids().flat_map(|id| &schedule.sweeps[id].accesses);
        accesses.any(|access| access.slot == slot)
    })
}

impl SlabArray {
    /// Its slot and its offsets, if those are a plain shift.
    pub fn shifted_slot(&self) -> Option<(Slot, Point)> {
        match self.source {
            ArraySource::Field(slot, Offsets([Offset::By(z), Offset::By(y), Offset::By(x)])) => {
                Some((slot, [z, y, x].map(i64::from)))
            }
            _ => None,
        }
    }

    /// Whether more of a field is copied in than the ends of its rows.
    pub fn takes_rows(&self) -> bool {
        self.slot().is_some() && self.inputs.iter().any(has_rows)
    }

    /// The same for the way out.
    pub fn gives_rows(&self) -> bool {
        self.outputs.iter().any(has_rows)
    }

    pub fn moves_rows(&self) -> bool {
        self.takes_rows() || self.gives_rows()
    }

    /// Whether a tile that has so many [planes before it](super::SlabTile::planes_before) finds its values there.
    #[inline]
    pub fn is_there(&self, planes_before: usize) -> bool {
        self.is_kept && planes_before > 0
    }

    /// The slot of the segment that it is a copy of, if any.
    pub fn slot(&self) -> Option<Slot> {
        match self.source {
            ArraySource::Field(slot, _) => Some(slot),
            ArraySource::Coordinate { .. } | ArraySource::Mask(_) => None,
        }
    }
}
