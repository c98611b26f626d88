//! Runs a tile in a slab: brings its rows in side by side, calls the kernels, and takes the results out.

use std::ops::Range;

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::SLACK_BYTES;
use stencilc_compiler::machine::{LINE_BYTES, line_points};
use stencilc_compiler::program::{Offset, Offsets, Real};
use stencilc_compiler::region::{Axis, Point, Region, X, Y, by_axis};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::traversal::wavefront::{
    ArraySource, CallScratch, Parallelogram, Slab, SlabArray, SlabCall, SlabTile,
};

use super::context::Context;
use crate::code::executable::{Executable, Ordered};
use crate::code::kernel::{Call, Caller};
use crate::error::Error;
use crate::executor::transpose::{Group, Rows, Way, transpose_group};
use crate::storage::memory::{Arena, check_available};
use crate::storage::{HOME, Layer};

/// Arrays start this many lines further on in a page each, so that they fall into different sets of the L1.
const STAGGER_LINES: usize = 13;
const PAGE_LINES: usize = 64;
const SLACK_LINES: usize = SLACK_BYTES / LINE_BYTES;

/// One worker's, with room for any slab of the program.
pub struct SlabMemory {
    _arena: Arena,
    start: *mut u8,
    spans: CallScratch,
    /// The address of the slab that ran last, and the patch that each of its masks holds.
    masks: (usize, Vec<Option<Parallelogram>>),
}

// SAFETY: `start` points into the arena beside it, and is used only through `&mut self`.
unsafe impl Send for SlabMemory {}

/// From the start of one array to that of the next.
fn pitch_in_lines(slab: &Slab) -> usize {
    let bytes = slab.layout.shape(slab.layout.axes).1 as usize * slab.layout.precision.bytes();
    (bytes / LINE_BYTES + SLACK_LINES).next_multiple_of(PAGE_LINES) + STAGGER_LINES
}

impl SlabMemory {
    pub fn new(executable: &Executable) -> Result<SlabMemory, Error> {
        let marches = executable
            .segments
            .iter()
            .flat_map(|segment| &segment.ordered)
            .map(|own| &own.march);
        let needs = |slab: &Slab| slab.arrays.len() * pitch_in_lines(slab) * LINE_BYTES;
        let bytes = marches
            .flat_map(|march| march.slabs.iter().flatten())
            .map(needs)
            .max()
            .unwrap_or(0);
        check_available(bytes as f64)?;
        let (_arena, starts) = Arena::new(&[bytes], None)?;
        Ok(SlabMemory {
            _arena,
            start: starts[0],
            spans: Default::default(),
            masks: Default::default(),
        })
    }

    /// # Safety
    /// `ordered` is of the context's segment, and its march says that it is the turn of this tile of this leg.
    pub unsafe fn run<T: Real>(
        &mut self,
        context: &Context,
        caller: &mut Caller,
        ordered: &Ordered,
        leg: usize,
        tile: &SlabTile,
    ) {
        let (march, kernels) = (&ordered.march, &ordered.kernels[leg]);
        let slab = march.slabs[leg].as_ref().expect("only a slab has tiles");
        let mut first = Layer {
            origin: self.start.cast::<T>(),
            strides: slab.layout.strides(),
        };
        first.origin = first.at(slab.layout.shift(HOME));
        let held = Held {
            context,
            slab,
            tile,
            first,
            pitch: pitch_in_lines(slab) * LINE_BYTES,
        };
        let (regions, uniforms) = (
            &march.regions[march.nests[leg].sweeps.clone()],
            context.uniforms(),
        );
        if std::mem::replace(&mut self.masks.0, std::ptr::from_ref(slab).addr())
            != std::ptr::from_ref(slab).addr()
        {
            self.masks.1.clear();
            self.masks.1.resize(slab.arrays.len(), None);
        }
        // SAFETY: a tile's cells and what they read are in the slab's layout, for which there is room. Its points and
        // what they read are in the buffers, and the caller vouches for the turn.
        unsafe {
            for (index, (array, mask)) in slab.arrays.iter().zip(&mut self.masks.1).enumerate() {
                held.bring_in(held.array(index), array, mask);
            }
            slab.for_each_call(
                tile,
                regions,
                &mut self.spans,
                |SlabCall {
                     kernel,
                     ref cells,
                     is_mirrored: has_images,
                 }| {
                    let call = Call {
                        kernel: &kernels[kernel],
                        plan: &slab.plan,
                        layout: &slab.layout,
                        uniforms,
                        totals: None,
                    };
                    caller.call(call, |slot| held.array(slot.index()).origin, cells);
                    if has_images {
                        let stored = slab
                            .cells_holding(tile, &regions[kernel], &slab.cells(tile))
                            .on_diagonal(cells.lo[Y]);
                        slab.schedule.kernels[kernel]
                            .body
                            .stores()
                            .for_each(|slot| held.mirror(slot.index(), &stored));
                    }
                },
            );
            slab.arrays
                .iter()
                .enumerate()
                .for_each(|(index, array)| held.take_out(held.array(index), array));
        }
    }
}

/// A tile in a worker's slab. Its unsafe methods need what [`SlabMemory::run`] needs.
struct Held<'a, T> {
    context: &'a Context<'a>,
    slab: &'a Slab,
    tile: &'a SlabTile,
    first: Layer<T>,
    /// In bytes.
    pitch: usize,
}

impl<T: Real> Held<'_, T> {
    #[inline]
    fn array(&self, index: usize) -> Layer<T> {
        Layer {
            origin: self.first.origin.wrapping_byte_add(index * self.pitch),
            ..self.first
        }
    }

    /// The cells of an array that the tile computes or reads.
    fn cells_of(&self, array: &SlabArray) -> Region {
        let own = self.slab.cells(self.tile);
        if array.read.is_empty() {
            return own;
        }
        let read = Region {
            lo: array.read.lo,
            hi: by_axis(|axis| own.hi[axis] + array.read.hi[axis] - 1),
        };
        if array.outputs.is_empty() {
            read
        } else {
            read.hull(&own)
        }
    }

    /// `mask` is the patch that the array marks so far.
    unsafe fn bring_in(
        &self,
        cells: Layer<T>,
        array: &SlabArray,
        mask: &mut Option<Parallelogram>,
    ) {
        let patches = array.inputs.iter().map(|region| {
            self.slab
                .cells_holding(self.tile, region, &self.cells_of(array))
        });
        // SAFETY: each patch is of the array's cells, and its points are read by the leg.
        unsafe {
            match array.source {
                ArraySource::Field(slot, offsets) => {
                    let way = if array.inputs.len() == 1 {
                        Way::InOverAnything
                    } else {
                        Way::In
                    };
                    patches.for_each(|patch| self.turn(way, cells, &patch, slot, offsets));
                }
                ArraySource::Coordinate {
                    axis,
                    offset,
                    is_integer,
                } => patches.for_each(|patch| {
                    self.fill(cells, &patch, |point| {
                        let index = point[axis] + i64::from(offset);
                        if is_integer {
                            T::with_bits(index as u64)
                        } else {
                            T::round_from(index as f64)
                        }
                    })
                }),
                ArraySource::Mask(region) => {
                    let patch =
                        self.slab
                            .cells_holding(self.tile, &region, &self.slab.cells(self.tile));
                    if mask.replace(patch) != Some(patch) {
                        let first = cells.at([0, 0, self.slab.layout.anchor[X]]);
                        first
                            .write_bytes(0, (self.slab.size.diagonals * cells.strides[Y]) as usize);
                        self.fill(cells, &patch, |_| T::round_from(1.0));
                    }
                }
            }
        }
    }

    unsafe fn take_out(&self, cells: Layer<T>, array: &SlabArray) {
        let ArraySource::Field(slot, offsets) = array.source else {
            return;
        };
        for region in &array.outputs {
            let patch = self
                .slab
                .cells_holding(self.tile, region, &self.slab.cells(self.tile));
            // SAFETY: the tile has computed these points, and so may write them and their images.
            unsafe {
                self.turn(Way::Out, cells, &patch, slot, offsets);
                for lane in patch
                    .lanes()
                    .take_while(|_| self.context.ghosts(slot).has_images())
                {
                    let steps = patch.common_diagonals(&(lane..lane + 1));
                    let mut row = Region::at(self.slab.point(self.tile, [0, steps.start, lane]));
                    row.hi[X] += steps.end - steps.start - 1;
                    if !row.is_empty() {
                        self.context.push_ghosts::<T>(slot, &row);
                    }
                }
            }
        }
    }

    unsafe fn fill(&self, cells: Layer<T>, patch: &Parallelogram, value: impl Fn(Point) -> T) {
        for step in patch.diagonals() {
            let row = patch.on_diagonal(step);
            for cell in (row.lo[X]..row.hi[X]).map(|lane| [0, step, lane]) {
                // SAFETY: the caller's promise.
                unsafe {
                    cells
                        .at(cell)
                        .write(value(self.slab.point(self.tile, cell)))
                };
            }
        }
    }

    /// Copies between the cells of a patch and what their points see of a slot.
    unsafe fn turn(
        &self,
        way: Way,
        cells: Layer<T>,
        patch: &Parallelogram,
        slot: Slot,
        offsets: Offsets,
    ) {
        let (field, lanes) = (
            self.context.layer::<T>(slot, 0),
            self.slab.hyperplane.lanes.axis,
        );
        let moves = |axis: Axis| matches!(offsets.0[axis], Offset::By(_));
        if !(moves(X) && field.strides[X] == 1 && moves(lanes)) {
            // SAFETY: the caller's promise. What is written has whole rows, so this is on the way in.
            return unsafe {
                self.fill(cells, patch, |point| field.at(offsets.from(point)).read())
            };
        }
        let (skew, origin) = (
            self.slab.hyperplane.skew(),
            field.at(offsets.from(self.slab.point(self.tile, [0; 3]))),
        );
        let (across, down) = (
            (field.strides[lanes] - skew) as isize,
            cells.strides[Y] as isize,
        );
        let line = line_points(self.slab.layout.precision);
        let next = (self.slab.hyperplane.lanes.sign() * line * field.strides[lanes]) as isize;
        let turn = |group: Range<i64>| {
            let rows = Rows {
                first: origin.wrapping_offset(group.start as isize * across),
                stride: across,
            };
            let turned = Rows {
                first: cells.at([0, 0, group.start]),
                stride: down,
            };
            // SAFETY: the caller's promise. The slab has whole lines of lanes, and a line of steps to spare.
            unsafe {
                transpose_group(
                    way,
                    Group {
                        rows,
                        turned,
                        patch: patch.in_lanes(&group),
                        first: group.start,
                        next,
                    },
                )
            };
        };
        let groups = self.slab.lane_groups(patch.lanes(), line);
        if self.slab.hyperplane.lanes.descends {
            groups.rev().for_each(turn)
        } else {
            groups.for_each(turn)
        }
    }

    /// Copies what a kernel has just stored on one step to the ghost cells that the slab holds.
    unsafe fn mirror(&self, index: usize, stored: &Region) {
        let (slab, outer, step) = (self.slab, self.slab.hyperplane.outer.axis, stored.lo[Y]);
        let (Some(slot), Some(unmirrored)) = (slab.arrays[index].slot(), &slab.unmirrored) else {
            return;
        };
        let calm = slab
            .cells_holding(self.tile, unmirrored, stored)
            .on_diagonal(step);
        for cell in (stored.lo[X]..stored.hi[X])
            .map(|lane| [0, step, lane])
            .filter(|&cell| !calm.holds(cell))
        {
            // SAFETY: the kernel has stored the cell.
            let (point, value) = (slab.point(self.tile, cell), unsafe {
                self.array(index).at(cell).read()
            });
            self.context.ghosts(slot).for_each_image(point, value, self.context.shift(slot), |ghost, value| {
                let cell = slab.cell(self.tile, ghost);
                for (index, array) in slab.arrays.iter().enumerate() {
                    if matches!(array.source, ArraySource::Field(own, by) if own == slot && by.0[outer].of(point[outer]) == ghost[outer])
                        && self.cells_of(array).holds(cell)
                    {
                        // SAFETY: the cell is one of the array's.
                        unsafe { self.array(index).at(cell).write(value) };
                    }
                }
            });
        }
    }
}
