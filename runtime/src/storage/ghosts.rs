//! Writes ghost cells, which hold what a field's boundary gives beyond the grid's edges.
//!
//! A ghost cell is either a constant, which is written once, or an *image* of one point of the grid. Whoever writes a
//! point *pushes* it to its images. Beyond an edge or a corner of the grid, the boundaries of several axes apply in turn.

use std::ops::Range;

use stencilc_compiler::layout::{Layout, all_wraps};
use stencilc_compiler::program::{Beyond, Grid};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use stencilc_compiler::schedule::Ghosts;

use super::buffer::Buffer;
use super::element::{Element, with_element};
use super::layer::{Layer, LayerIndex, copy_row};

/// The ends of this many rows stay in L1.
const ROWS_AT_ONCE: usize = 64;

/// A ghost cell of one axis and its source, both as indices of storage.
#[derive(Clone, Copy, Debug)]
struct Image {
    source: i64,
    ghost: i64,
    /// `None` if the ghost is a copy. Else it is this number, twice the value on the boundary, minus its source.
    twice: Option<f64>,
}

impl Image {
    /// For the axes along which a ghost cell is not beyond the grid.
    #[inline]
    fn identity(index: i64) -> Image {
        Image {
            source: index,
            ghost: index,
            twice: None,
        }
    }
}

/// The ghost cells of one class of buffers.
#[derive(Debug)]
pub struct GhostCells {
    ghosts: Ghosts,
    /// For each axis, sorted by source.
    images: [Vec<Image>; AXES],
    /// The grid's axes, the last declared first. Corners are as if the field were padded in this order.
    padding_order: Vec<Axis>,
}

/// The images along one axis whose sources this process holds.
fn images_along(axis: Axis, ghosts: &Ghosts, layout: &Layout) -> Vec<Image> {
    let span = layout.grid.along(axis);
    let depth = ghosts.depth[axis];
    let rule = ghosts.rules[axis];
    let mut images = Vec::new();
    for segment in &layout.intervals[axis] {
        let below = segment.lo - depth..span.start;
        let above = span.end..segment.hi + depth;
        for ghost in below.chain(above) {
            let (source, twice) = match rule.at(ghost, span.clone()) {
                Some(Beyond::Point(point)) => (point, None),
                Some(Beyond::Opposite { point, twice }) => (point, Some(twice)),
                Some(Beyond::Constant(_)) | None => continue,
            };
            // Across a periodic seam, the source is in the next copy of the grid.
            let mut wrap = segment.wrap;
            if rule.is_periodic() {
                wrap += (ghost - source).signum();
            }
            if let Some(holder) = layout.interval(axis, wrap)
                && (holder.lo..holder.hi).contains(&source)
            {
                images.push(Image {
                    source: source + holder.shift,
                    ghost: ghost + segment.shift,
                    twice,
                });
            }
        }
    }
    images.sort_by_key(|image| image.source);
    images
}

impl GhostCells {
    pub fn new(ghosts: &Ghosts, layout: &Layout, grid: &Grid) -> GhostCells {
        GhostCells {
            ghosts: *ghosts,
            images: by_axis(|axis| images_along(axis, ghosts, layout)),
            padding_order: grid.axes.iter().rev().copied().collect(),
        }
    }

    pub fn has_images(&self) -> bool {
        self.images.iter().any(|images| !images.is_empty())
    }

    #[inline]
    fn images_of(&self, axis: Axis, sources: Range<i64>) -> &[Image] {
        let images = &self.images[axis];
        let count_below = |end: i64| images.partition_point(|image| image.source < end);
        &images[count_below(sources.start)..count_below(sources.end)]
    }

    /// Pushes `region` of the copy of the grid that is `wraps` periods away, in every layer.
    ///
    /// # Safety
    /// `buffer` is of this class and holds `region` in that copy, and the caller may write `region`.
    pub unsafe fn push_layers(&self, buffer: &Buffer, region: &Region, wraps: Point) {
        if !self.has_images() || region.is_empty() {
            return;
        }
        for index in buffer.layers() {
            // SAFETY: the caller's promise.
            unsafe { self.push_layer(buffer, index, region, wraps) };
        }
    }

    /// The same in one layer.
    ///
    /// # Safety
    /// As for [`GhostCells::push_layers`].
    #[inline]
    pub unsafe fn push_layer(
        &self,
        buffer: &Buffer,
        index: LayerIndex,
        region: &Region,
        wraps: Point,
    ) {
        let shift = buffer.layout.shift(wraps);
        let LayerIndex { step, number } = index;
        // SAFETY: the caller's promise, and the layer is taken in its own type.
        unsafe {
            with_element!(buffer.layout.element, E => self.push::<E>(buffer.whole_layer(step, number), region, shift))
        }
    }

    /// Writes the images of the points of `region`. `shift` takes a point to its indices of storage.
    ///
    /// # Safety
    /// `layer` is a whole one of this class, `region` lies in it after `shift`, and the caller may write `region`.
    pub unsafe fn push<T: Element>(&self, layer: Layer<T>, region: &Region, shift: Point) {
        let mut stored = region.shifted(shift);
        for axis in Axis::all().filter(|&axis| layer.strides[axis] == 0) {
            stored.lo[axis] = 0;
            stored.hi[axis] = 1;
        }
        let span = |axis: Axis| stored.lo[axis]..stored.hi[axis];
        let planes = self.images_of(Z, span(Z));
        let rows = self.images_of(Y, span(Y));
        let columns = self.images_of(X, span(X));

        // SAFETY: the sources are in `region` and the ghosts in the margin. A ghost is written only with its source.
        unsafe {
            // The ghosts beside the region's own planes.
            if !rows.is_empty() || !columns.is_empty() {
                for z in span(Z) {
                    self.push_columns(layer, z, span(Y), columns);
                    for &row in rows {
                        self.push_row(layer, Image::identity(z), row, span(X), columns);
                    }
                }
            }
            // The ghost planes, with their own ghost rows.
            for &plane in planes {
                let grid_rows = span(Y).map(Image::identity);
                for row in grid_rows.chain(rows.iter().copied()) {
                    self.push_row(layer, plane, row, span(X), columns);
                }
            }
        }
    }

    /// Writes `span` of a row that lies beyond the grid along `Z` or `Y`, and the ghost cells at its ends.
    ///
    /// # Safety
    /// As for [`GhostCells::push`], with all the sources in the region.
    #[inline]
    unsafe fn push_row<T: Element>(
        &self,
        layer: Layer<T>,
        plane: Image,
        row: Image,
        span: Range<i64>,
        columns: &[Image],
    ) {
        let from = |x: i64| layer.at([plane.source, row.source, x]);
        let to = |x: i64| layer.at([plane.ghost, row.ghost, x]);
        // SAFETY: the caller's promise.
        unsafe {
            if plane.twice.is_some() || row.twice.is_some() {
                for x in span {
                    to(x).write(self.padded(from(x).read(), [plane.twice, row.twice, None]));
                }
            } else if from(0) != to(0) {
                let width = (span.end - span.start) as usize;
                copy_row(from(span.start), to(span.start), width);
            }
            for column in columns {
                let twice = [plane.twice, row.twice, column.twice];
                to(column.ghost).write(self.padded(from(column.source).read(), twice));
            }
        }
    }

    /// Writes the ghost cells at the ends of rows of the grid.
    ///
    /// # Safety
    /// As for [`GhostCells::push`], with the sources of `columns` in these rows.
    unsafe fn push_columns<T: Element>(
        &self,
        layer: Layer<T>,
        plane: i64,
        rows: Range<i64>,
        columns: &[Image],
    ) {
        if columns.is_empty() {
            return;
        }
        for first in rows.clone().step_by(ROWS_AT_ONCE) {
            let batch = first..rows.end.min(first + ROWS_AT_ONCE as i64);
            let row_start = |row: i64| layer.at([plane, row, 0]);
            for &Image {
                source,
                ghost,
                twice,
            } in columns
            {
                // SAFETY: the caller may write these ghosts, so no other thread uses them.
                unsafe {
                    // The ends of rows lie far apart, and may have left the cache. A tight loop of loads waits for
                    // many lines at once, which stores do not.
                    for row in batch.clone().map(row_start) {
                        row.offset(ghost as isize).read_volatile();
                    }
                    for row in batch.clone().map(row_start) {
                        let value = row.offset(source as isize).read();
                        row.offset(ghost as isize).write(reflected(value, twice));
                    }
                }
            }
        }
    }

    /// Visits each image of a point with what it holds if the point holds `value`. `shift` is as for `push`.
    pub fn for_each_image<T: Element>(
        &self,
        point: Point,
        value: T,
        shift: Point,
        mut visit: impl FnMut(Point, T),
    ) {
        let stored: Point = by_axis(|axis| point[axis] + shift[axis]);
        let images: [&[Image]; AXES] =
            by_axis(|axis| self.images_of(axis, stored[axis]..stored[axis] + 1));
        let with_itself = |axis: Axis| {
            std::iter::once(Image::identity(stored[axis])).chain(images[axis].iter().copied())
        };
        let mut is_the_point = true;
        for z in with_itself(Z) {
            for y in with_itself(Y) {
                for x in with_itself(X) {
                    if !is_the_point {
                        let ghost = [z.ghost - shift[Z], y.ghost - shift[Y], x.ghost - shift[X]];
                        visit(ghost, self.padded(value, [z.twice, y.twice, x.twice]));
                    }
                    is_the_point = false;
                }
            }
        }
    }

    /// What the images of a value on each axis make of it. Each subtraction rounds, so their order matters.
    #[inline]
    fn padded<T: Element>(&self, mut value: T, twice: [Option<f64>; AXES]) -> T {
        if twice != [None; AXES] {
            for &axis in &self.padding_order {
                value = reflected(value, twice[axis]);
            }
        }
        value
    }

    /// Writes the constant ghost cells of all layers.
    ///
    /// # Safety
    /// `buffer` is of this class, and no other thread uses it.
    pub unsafe fn fill_constants(&self, buffer: &Buffer) {
        let layout = &buffer.layout;
        let depth = self.ghosts.depth;
        for patch in layout.patches() {
            let lowest = patch.region.shifted(depth.map(|depth| -depth));
            let with_margin = patch.region.shifted(depth).hull(&lowest);
            // These are the 27 combinations of -1, 0 and 1.
            for sides in all_wraps() {
                let cells = self.beyond(sides, &layout.grid).intersect(&with_margin);
                if cells.is_empty() {
                    continue;
                }
                // SAFETY: the ghosts are no deeper than the margin, and the buffer is the caller's alone.
                unsafe {
                    with_element!(layout.element, E => self.fill_if_constant::<E>(buffer, patch.wraps, cells))
                }
            }
        }
    }

    /// The cells that lie below the grid (-1), level with it (0) or above it (1) along each axis.
    fn beyond(&self, sides: Point, grid: &Region) -> Region {
        let mut cells = *grid;
        for axis in Axis::all() {
            let depth = self.ghosts.depth[axis];
            let Range { start, end } = grid.along(axis);
            (cells.lo[axis], cells.hi[axis]) = match sides[axis] {
                -1 => (start - depth, start),
                0 => (start, end),
                _ => (end, end + depth),
            };
        }
        cells
    }

    /// # Safety
    /// `cells` lie in the margin of that patch and beyond the same ends, and no other thread uses the buffer.
    unsafe fn fill_if_constant<T: Element>(&self, buffer: &Buffer, wraps: Point, cells: Region) {
        let Some(value) = self.constant_at::<T>(cells.lo, &buffer.layout.grid) else {
            return;
        };
        let cells = buffer.project(cells);
        let width = cells.extent()[X] as usize;
        for LayerIndex { step, number } in buffer.layers() {
            let layer = buffer.layer::<T>(wraps, step, number);
            for start in cells.rows() {
                // SAFETY: the caller's promise.
                unsafe { std::slice::from_raw_parts_mut(layer.at(start), width) }.fill(value);
            }
        }
    }

    /// The value of the ghost cells beyond the same ends as `point`. `None` if it depends on the field, or if one of
    /// those ends has no boundary.
    fn constant_at<T: Element>(&self, point: Point, grid: &Region) -> Option<T> {
        let mut value = None;
        for &axis in &self.padding_order {
            match self.ghosts.rules[axis].at(point[axis], grid.along(axis))? {
                Beyond::Point(_) => {}
                Beyond::Opposite { twice, .. } => {
                    value = value.map(|value| reflected(value, Some(twice)));
                }
                Beyond::Constant(constant) => value = Some(T::from_f64(constant)),
            }
        }
        value
    }
}

/// What the image on one axis makes of a value. See [`Image::twice`].
#[inline]
fn reflected<T: Element>(value: T, twice: Option<f64>) -> T {
    match twice {
        Some(twice) => value.opposite(twice),
        None => value,
    }
}
