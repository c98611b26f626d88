//! Writes ghost cells: constants once, and images whenever the point that they mirror is written.

use std::ops::Range;

use stencilc_compiler::layout::{Layout, all_wraps};
use stencilc_compiler::program::{Beyond, Grid, Real};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use stencilc_compiler::schedule::Ghosts;

use crate::storage::{Buffer, Layer, copy_row};

/// The ends of this many rows stay in L1.
const ROWS_AT_ONCE: usize = 64;

/// A ghost cell of one axis and its source, both as indices into the buffer.
#[derive(Clone, Copy, Debug)]
struct Image {
    source: i64,
    ghost: i64,
    /// The ghost is this minus its source, and not a copy.
    twice: Option<f64>,
}

/// The ghost cells of one class of buffers.
#[derive(Debug)]
pub struct GhostCells {
    ghosts: Ghosts,
    /// Sorted by source.
    images: [Vec<Image>; AXES],
    /// The grid's axes, the last declared first. Corners are as if they were padded in this order.
    padding_order: Vec<Axis>,
}

impl GhostCells {
    pub fn new(ghosts: &Ghosts, layout: &Layout, grid: &Grid) -> GhostCells {
        let images = by_axis(|axis| {
            let (size, depth) = (layout.grid.hi[axis], ghosts.depth[axis]);
            let mut images = Vec::new();
            let rule = ghosts.rules[axis];
            for segment in &layout.segments[axis] {
                for ghost in (segment.lo - depth..0).chain(size..segment.hi + depth) {
                    let wrap = segment.wrap
                        + if rule.is_periodic() {
                            ghost.signum()
                        } else {
                            0
                        };
                    let (source, twice) = match rule.at(ghost, size) {
                        Some(Beyond::Point(point)) => (point, None),
                        Some(Beyond::Opposite { point, twice }) => (point, Some(twice)),
                        Some(Beyond::Constant(_)) | None => continue,
                    };
                    if let Some(holder) = layout.segment(axis, wrap)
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
        });
        GhostCells {
            ghosts: *ghosts,
            images,
            padding_order: grid.axes.iter().rev().copied().collect(),
        }
    }

    pub fn has_images(&self) -> bool {
        self.images.iter().any(|images| !images.is_empty())
    }

    /// Copies the points of `region` to the ghost cells that mirror them.
    ///
    /// # Safety
    /// `layer` is a whole one of this class, `region` lies in it after `shift`, and the caller may write `region`.
    pub unsafe fn push<T: Real>(&self, layer: Layer<T>, region: &Region, shift: Point) {
        let mut stored = region.shifted(shift);
        for axis in Axis::all().filter(|&axis| layer.strides[axis] == 0) {
            (stored.lo[axis], stored.hi[axis]) = (0, 1);
        }
        let [planes, rows, columns]: [&[Image]; AXES] = by_axis(|axis| {
            let below = |end: i64| self.images[axis].partition_point(|image| image.source < end);
            &self.images[axis][below(stored.lo[axis])..below(stored.hi[axis])]
        });
        let own = |axis: Axis| {
            (stored.lo[axis]..stored.hi[axis]).map(|index| Image {
                source: index,
                ghost: index,
                twice: None,
            })
        };
        let width = stored.extent()[X] as usize;
        let copy = |plane: Image, row: Image| {
            let (from, to) = (
                layer.at([plane.source, row.source, 0]),
                layer.at([plane.ghost, row.ghost, 0]),
            );
            // SAFETY: sources are in `region`, and ghosts in the margin. A ghost is written only with its source.
            unsafe {
                let padded = |x: i64, twice: Option<f64>| {
                    self.padded(
                        from.offset(x as isize).read(),
                        [plane.twice, row.twice, twice],
                    )
                };
                if plane.twice.or(row.twice).is_some() {
                    (stored.lo[X]..stored.hi[X])
                        .for_each(|x| to.offset(x as isize).write(padded(x, None)));
                } else if from != to {
                    copy_row(
                        from.offset(stored.lo[X] as isize),
                        to.offset(stored.lo[X] as isize),
                        width,
                    );
                }
                for column in columns {
                    to.offset(column.ghost as isize)
                        .write(padded(column.source, column.twice));
                }
            }
        };
        for plane in own(Z).take_while(|_| !(rows.is_empty() && columns.is_empty())) {
            // SAFETY: as above.
            unsafe { self.push_columns(layer, plane.source, stored.lo[Y]..stored.hi[Y], columns) };
            rows.iter().for_each(|&row| copy(plane, row));
        }
        for &plane in planes {
            own(Y)
                .chain(rows.iter().copied())
                .for_each(|row| copy(plane, row));
        }
    }

    /// Visits each ghost cell that mirrors a point, which `shift` takes to its index, with what it holds if the point holds `value`.
    pub fn for_each_image<T: Real>(
        &self,
        point: Point,
        value: T,
        shift: Point,
        mut visit: impl FnMut(Point, T),
    ) {
        let along = |axis: Axis| {
            let (source, all) = (point[axis] + shift[axis], &self.images[axis]);
            let images = all[all.partition_point(|image| image.source < source)..]
                .iter()
                .copied();
            let own = Image {
                source,
                ghost: source,
                twice: None,
            };
            std::iter::once(own).chain(images.take_while(move |image| image.source == source))
        };
        for cell in along(Z)
            .flat_map(|z| along(Y).flat_map(move |y| along(X).map(move |x| [z, y, x])))
            .skip(1)
        {
            visit(
                by_axis(|axis| cell[axis].ghost - shift[axis]),
                self.padded(value, cell.map(|own| own.twice)),
            );
        }
    }

    /// The ends of rows lie far apart, and may have left the cache. Only a tight loop of loads waits for many at once.
    ///
    /// # Safety
    /// As for [`GhostCells::push`], with the sources of `columns` in these rows.
    unsafe fn push_columns<T: Real>(
        &self,
        layer: Layer<T>,
        plane: i64,
        rows: Range<i64>,
        columns: &[Image],
    ) {
        for first in rows
            .clone()
            .step_by(ROWS_AT_ONCE)
            .take_while(|_| !columns.is_empty())
        {
            let starts = || {
                (first..rows.end)
                    .take(ROWS_AT_ONCE)
                    .map(|row| layer.at([plane, row, 0]))
            };
            for &Image {
                source,
                ghost,
                twice,
            } in columns
            {
                // SAFETY: the caller may write these ghosts, so no other thread uses them.
                unsafe {
                    starts().for_each(|row| _ = row.offset(ghost as isize).read_volatile());
                    for row in starts() {
                        let value = row.offset(source as isize).read();
                        row.offset(ghost as isize)
                            .write(twice.map_or(value, |twice| T::round_from(twice) - value));
                    }
                }
            }
        }
    }

    /// What the images of a value on each axis make of it.
    #[inline]
    fn padded<T: Real>(&self, value: T, twice: [Option<f64>; AXES]) -> T {
        if twice == [None; AXES] {
            return value;
        }
        self.padding_order
            .iter()
            .filter_map(|&axis| twice[axis])
            .fold(value, |value, twice| T::round_from(twice) - value)
    }

    /// The value of the ghost cells beyond the same ends as `point`, unless it depends on the field.
    fn constant_at<T: Real>(&self, point: Point, grid: &Region) -> Option<T> {
        self.padding_order
            .iter()
            .try_fold(None, |value: Option<T>, &axis| {
                Some(
                    match self.ghosts.rules[axis].at(point[axis], grid.hi[axis])? {
                        Beyond::Point(_) => value,
                        Beyond::Opposite { twice, .. } => {
                            value.map(|value| T::round_from(twice) - value)
                        }
                        Beyond::Constant(constant) => Some(T::round_from(constant)),
                    },
                )
            })?
    }

    /// Writes the constant ghosts of all layers.
    ///
    /// # Safety
    /// `buffer` is of this class, and no other thread uses it.
    pub unsafe fn fill_constants<T: Real>(&self, buffer @ Buffer { layout, .. }: &Buffer) {
        let (depth, size) = (self.ghosts.depth, layout.grid.hi);
        for (patch, sides) in layout
            .patches()
            .flat_map(|patch| all_wraps().map(move |sides| (patch, sides)))
        {
            let ends = |axis: Axis, next: i64| {
                [-depth[axis], 0, size[axis], size[axis] + depth[axis]]
                    [(sides[axis] + 1 + next) as usize]
            };
            let beyond = Region {
                lo: by_axis(|axis| ends(axis, 0)),
                hi: by_axis(|axis| ends(axis, 1)),
            };
            let stored = patch
                .region
                .shifted(depth)
                .hull(&patch.region.shifted(depth.map(|depth| -depth)));
            let cells = beyond.intersect(&stored);
            let Some(value) = self
                .constant_at::<T>(cells.lo, &layout.grid)
                .filter(|_| !cells.is_empty())
            else {
                continue;
            };
            let cells = buffer.project(cells);
            for layer in buffer
                .layers()
                .map(|(step, point)| buffer.layer::<T>(patch.wraps, step, point))
            {
                for start in cells.rows() {
                    // SAFETY: the ghosts are no deeper than the margin, and the buffer is the caller's alone.
                    unsafe {
                        std::slice::from_raw_parts_mut(layer.at(start), cells.extent()[X] as usize)
                    }
                    .fill(value);
                }
            }
        }
    }

    /// Pushes `region` of the copy that is `wraps` periods away, in every layer.
    ///
    /// # Safety
    /// As for [`GhostCells::push`].
    pub unsafe fn push_layers<T: Real>(&self, buffer: &Buffer, region: &Region, wraps: Point) {
        if self.has_images() && !region.is_empty() {
            // SAFETY: the caller's promise.
            buffer.layers().for_each(|(step, point)| unsafe {
                self.push(
                    buffer.whole_layer::<T>(step, point),
                    region,
                    buffer.layout.shift(wraps),
                )
            });
        }
    }
}
