//! Copies a tile's values between the fields and a slab, and within the slab to its ghost cells.
//!
//! A slab has an *array* for each field that the nest touches, and one more for each other plane of it that is read.
//! A *cell* of an array is `[0, diagonal, lane]`. Lane `l` holds row `l` of the tile's band, moved `signed_lag * l`
//! diagonals on. The lag has a sign because a sweep may run either way. The slab stores cells as a grid stores points, so
//! in a box of cells, y is the diagonal and x the lane.
//!
//! So a box of points is a parallelogram of cells:
//!
//! ```text
//!   in the field, x ->          in the slab, lanes ->      (a lag of 1)
//!   row 0   a b c               diagonal 0   a .
//!   row 1   d e f               diagonal 1   b d
//!                               diagonal 2   c e
//!                               diagonal 3   . f
//! ```

use std::slice;

use stencilc_compiler::machine::line_points;
use stencilc_compiler::program::{Offset, Offsets, Real};
use stencilc_compiler::region::{Axis, Point, Region, X, Y, by_axis};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::traversal::wavefront::{
    ArraySource, Parallelogram, Slab, SlabArray, SlabTile,
};

use super::transpose::{LaneGroup, Matrix, Transfer, transpose_group};
use crate::executor::engine::context::SweepContext;
use crate::storage::Layer;

/// A tile in a worker's slab.
///
/// # Safety of each unsafe method
/// It is the tile's turn, so that no other thread writes the points that it reads or touches those that it writes.
/// `check_bounds` has shown that those are inside their buffers. The arrays are this worker's, and have the slab's
/// layout.
pub struct TileInSlab<'a, T> {
    pub context: &'a SweepContext<'a>,
    pub slab: &'a Slab,
    pub tile: &'a SlabTile,
    pub first_array: Layer<T>,
    /// The bytes from one array to the next.
    pub pitch: usize,
}

impl<T: Real> TileInSlab<'_, T> {
    /// The memory of one of the slab's arrays.
    #[inline]
    pub fn array(&self, index: usize) -> Layer<T> {
        let place = match &self.slab.arrays[index].rotation[..] {
            &[own] => own,
            rotation => rotation[self.tile.planes_before % rotation.len()],
        };
        Layer {
            origin: self
                .first_array
                .origin
                .wrapping_byte_add(place * self.pitch),
            ..self.first_array
        }
    }

    /// The cells of an array that the tile computes or reads.
    fn used_cells(&self, array: &SlabArray) -> Region {
        let computed = self.slab.cells(self.tile);
        if array.read.is_empty() {
            return computed;
        }
        let read = Region {
            lo: array.read.lo,
            hi: by_axis(|axis| computed.hi[axis] + array.read.hi[axis] - 1),
        };
        if array.outputs.is_empty() {
            read
        } else {
            read.hull(&computed)
        }
    }

    /// The tile's own cells that hold points of a region.
    fn computed_cells(&self, region: &Region) -> Parallelogram {
        let cells = self.slab.cells(self.tile);
        self.slab.cells_holding(self.tile, region, &cells)
    }

    /// Gives an array the values that the kernels will read. If it is a mask, `marked` is what it marks so far.
    pub unsafe fn copy_in(&self, index: usize, marked: &mut Option<Parallelogram>) {
        let array = &self.slab.arrays[index];
        if array.is_there(self.tile.planes_before) {
            return;
        }
        let memory = self.array(index);
        let used = self.used_cells(array);
        let holding = |region| self.slab.cells_holding(self.tile, region, &used);
        match array.source {
            ArraySource::Field(slot, offsets) if !array.overwritten.is_empty() => {
                // Only the cells round the tile's own are needed, and those of its own that no kernel writes first.
                let own = self.slab.cells(self.tile);
                let input = array.inputs[0];
                let round = used.parts_beside(&own).map(|cells| (input, cells));
                let unwritten = input.parts_beside(&array.overwritten);
                let unwritten = unwritten.map(|points| (points, own.intersect(&used)));
                for (points, cells) in round.chain(unwritten) {
                    let cells = self.slab.cells_holding(self.tile, &points, &cells);
                    // SAFETY: these are cells of the array, and the nest reads their points.
                    unsafe { self.transfer(Transfer::In, memory, &cells, slot, offsets) };
                }
            }
            ArraySource::Field(slot, offsets) => {
                // Whole squares are quicker, but would overwrite what another of several inputs has brought.
                let transfer = if array.inputs.len() == 1 {
                    Transfer::InOverAnything
                } else {
                    Transfer::In
                };
                for cells in array.inputs.iter().map(holding) {
                    // SAFETY: these are cells of the array, and the nest reads their points.
                    unsafe { self.transfer(transfer, memory, &cells, slot, offsets) };
                }
            }
            ArraySource::Coordinate {
                axis,
                offset,
                is_integer,
            } => {
                let coordinate = |point: Point| {
                    let index = point[axis] + i64::from(offset);
                    if is_integer {
                        T::with_bits(index as u64)
                    } else {
                        T::round_from(index as f64)
                    }
                };
                for cells in array.inputs.iter().map(holding) {
                    // SAFETY: these are cells of the array.
                    unsafe {
                        if axis == X {
                            self.fill(memory, &cells, coordinate)
                        } else {
                            self.fill_lanes(memory, &cells, coordinate)
                        }
                    }
                }
            }
            ArraySource::Mask(region) => {
                let inside = self.computed_cells(&region);
                let before = marked.replace(inside);
                if before != Some(inside) {
                    // SAFETY: it is an array of the slab.
                    unsafe { self.mark(memory, &inside, before) };
                }
            }
        }
    }

    /// Makes a mask true in the cells that are `inside`, and false in all others. It has marked those of `before`, or anything.
    unsafe fn mark(&self, mask: Layer<T>, inside: &Parallelogram, before: Option<Parallelogram>) {
        // The diagonals between the slanted ends are all alike, and often as they were.
        let alike = inside.common_diagonals(&inside.lanes());
        let mut unchanged = 0..0;
        if let Some(before) = before
            && before.lanes() == inside.lanes()
        {
            let alike_before = before.common_diagonals(&before.lanes());
            unchanged = alike.start.max(alike_before.start)..alike.end.min(alike_before.end);
        }
        let first_lane = self.slab.layout.anchor[X];
        for diagonal in 0..self.slab.size.diagonals {
            if unchanged.contains(&diagonal) {
                continue;
            }
            let lanes = if alike.contains(&diagonal) {
                inside.lanes()
            } else {
                let cells = inside.on_diagonal(diagonal);
                cells.lo[X]..cells.hi[X]
            };
            let first = mask.at([0, diagonal, first_lane]);
            // SAFETY: this is one of the array's diagonals, with its halo and its padding.
            let cells = unsafe { slice::from_raw_parts_mut(first, mask.strides[Y] as usize) };
            cells.fill(T::default());
            if !lanes.is_empty() {
                let marked = (lanes.start - first_lane) as usize..(lanes.end - first_lane) as usize;
                cells[marked].fill(T::with_bits(u64::MAX));
            }
        }
    }

    /// Writes what the kernels have stored in an array to its field, and to the field's ghost cells.
    pub unsafe fn copy_out(&self, index: usize) {
        let array = &self.slab.arrays[index];
        let ArraySource::Field(slot, offsets) = array.source else {
            return;
        };
        for region in &array.outputs {
            let cells = self.computed_cells(region);
            // SAFETY: the tile has computed these points, and so may write them.
            unsafe { self.transfer(Transfer::Out, self.array(index), &cells, slot, offsets) };
            if !self.context.ghosts(slot).has_images() {
                continue;
            }
            // Each lane has another part of its row.
            for lane in cells.lanes() {
                let diagonals = cells.diagonals_of_lane(lane);
                let mut row = Region::at(self.slab.point(self.tile, [0, diagonals.start, lane]));
                row.hi[X] = row.lo[X] + (diagonals.end - diagonals.start);
                if !row.is_empty() {
                    // SAFETY: the row has just been written.
                    unsafe { self.context.push_ghosts(slot, &row) };
                }
            }
        }
    }

    /// Gives each of these cells of an array the value for its point.
    unsafe fn fill(&self, array: Layer<T>, cells: &Parallelogram, value_at: impl Fn(Point) -> T) {
        for diagonal in cells.diagonals() {
            let row = cells.on_diagonal(diagonal);
            for lane in row.lo[X]..row.hi[X] {
                let cell = [0, diagonal, lane];
                let value = value_at(self.slab.point(self.tile, cell));
                // SAFETY: the caller gives only cells that the array has.
                unsafe { array.at(cell).write(value) };
            }
        }
    }

    /// The same for a value that does not depend on x. It also writes the cells beside the slanted ends.
    unsafe fn fill_lanes(
        &self,
        array: Layer<T>,
        cells: &Parallelogram,
        value_at: impl Fn(Point) -> T,
    ) {
        let mut diagonals = cells.diagonals();
        let Some(first) = diagonals.next() else {
            return;
        };
        let lanes = cells.lanes();
        let start_of = |diagonal: i64| array.at([0, diagonal, lanes.start]);
        // SAFETY: the caller gives only cells that the array has, and so it has the box round them.
        unsafe {
            for lane in lanes.clone() {
                let cell = [0, first, lane];
                array
                    .at(cell)
                    .write(value_at(self.slab.point(self.tile, cell)));
            }
            for diagonal in diagonals {
                start_of(diagonal).copy_from_nonoverlapping(start_of(first), lanes.clone().count());
            }
        }
    }

    /// Copies between some cells of an array and the field in `slot`. A cell stands for the field's value at the cell's
    /// point plus `offsets`.
    unsafe fn transfer(
        &self,
        transfer: Transfer,
        array: Layer<T>,
        cells: &Parallelogram,
        slot: Slot,
        offsets: Offsets,
    ) {
        if cells.diagonals().is_empty() {
            return;
        }
        let field = self.context.layer::<T>(slot);
        let lanes = self.slab.hyperplane.lanes.axis;
        // A transpose needs contiguous rows that are evenly spaced. A fixed or scaled index, as in `u[x = 0]`, and a
        // field without an x axis have no such rows, and are gathered cell by cell. Such an array is never an output.
        let is_a_shift = |axis: Axis| matches!(offsets.0[axis], Offset::By(_));
        if !(is_a_shift(X) && is_a_shift(lanes) && field.strides[X] == 1) {
            debug_assert!(!matches!(transfer, Transfer::Out));
            let ignores_x = field.strides[X] == 0 || matches!(offsets.0[X], Offset::At(_));
            // SAFETY: the nest reads these points through these offsets, and the array has the cells. An x that is
            // ignored may be any.
            return unsafe {
                let value_at = |point| field.at(offsets.from(point)).read();
                if ignores_x && transfer == Transfer::InOverAnything {
                    self.fill_lanes(array, cells, value_at)
                } else {
                    self.fill(array, cells, value_at)
                }
            };
        }

        // See the field as a matrix with a row for each lane and a column for each diagonal. Its first element is the
        // point of cell (0, 0, 0). The next lane is one row on in the field, and the lag further back.
        let row_stride = field.strides[lanes];
        let in_field = Matrix {
            first: field.at(offsets.from(self.slab.point(self.tile, [0, 0, 0]))),
            stride: (row_stride - self.slab.hyperplane.signed_lag()) as isize,
        };
        // The array is the transpose of that: a row for each diagonal and a column for each lane.
        let in_slab = Matrix {
            first: array.origin,
            stride: array.strides[Y] as isize,
        };

        let line = line_points(self.slab.layout.precision);
        for group in self.slab.lane_groups(cells.lanes(), line) {
            let lane_group = LaneGroup {
                in_field: in_field.starting_at(group.start as isize, 0),
                in_slab: in_slab.starting_at(0, group.start as isize),
                cells: cells.in_lanes(&group),
                first_lane: group.start,
            };
            // SAFETY: the field has the points of these cells, and it is their turn. The slab's layout has whole cache
            // lines of lanes, and spare diagonals for a last square that overruns the band.
            unsafe { transpose_group(transfer, lane_group) };
        }
    }

    /// Copies what a kernel has just `stored` on one diagonal of an array to the ghost cells that mirror it in the slab.
    ///
    /// With a periodic boundary, the last point of a row reads the first through the ghost cell after it, and must see
    /// the new value. The field's own ghost cells are written only when the tile is copied out, which is too late.
    pub unsafe fn update_ghost_cells(&self, index: usize, stored: &Region) {
        let slab = self.slab;
        let Some(slot) = slab.arrays[index].slot() else {
            return;
        };
        // Without this box, the nest reads no ghost cell whose point it writes.
        let Some(unmirrored) = &slab.unmirrored else {
            return;
        };
        // Most of the diagonal's points are far from every edge, and can be passed over.
        let diagonal = stored.lo[Y];
        let interior = slab.cells_holding(self.tile, unmirrored, stored);
        let interior = interior.on_diagonal(diagonal);

        let ghosts = self.context.ghosts(slot);
        for lane in stored.lo[X]..stored.hi[X] {
            let cell = [0, diagonal, lane];
            if interior.holds(cell) {
                continue;
            }
            let point = slab.point(self.tile, cell);
            // SAFETY: the kernel has just stored the cell.
            let value = unsafe { self.array(index).at(cell).read() };
            // The boundary says which ghost points mirror this one, and with what value. It counts in the indices of
            // storage, which `shift` leads to from those of the grid.
            ghosts.for_each_image(point, value, self.context.shift(slot), |ghost, value| {
                // SAFETY: the arrays are this worker's, as `TileInSlab` requires.
                unsafe { self.write_ghost(slot, ghost, value) }
            });
        }
    }

    /// Writes a ghost point of a slot into each array that holds it.
    unsafe fn write_ghost(&self, slot: Slot, ghost: Point, value: T) {
        let outer = self.slab.hyperplane.outer.axis;
        let lanes = self.slab.hyperplane.lanes.axis;
        for (index, array) in self.slab.arrays.iter().enumerate() {
            let Some((held_slot, shift)) = array.shifted_slot() else {
                continue;
            };
            // The array for `u[z-1]` holds the plane before the tile's.
            if held_slot != slot || self.tile.band.lo[outer] + shift[outer] != ghost[outer] {
                continue;
            }
            let mut point = ghost;
            point[lanes] -= shift[lanes];
            let cell = self.slab.cell(self.tile, point);
            if self.used_cells(array).holds(cell) {
                // SAFETY: the cell is one of the array's.
                unsafe { self.array(index).at(cell).write(value) };
            }
        }
    }
}
