//! Where each point of a buffer lies in memory.
//!
//! All buffers of one span and one type have one layout. Rows start on a cache line, or are padded so that the main sweep's
//! first index does. Strides are padded so that neighbouring rows and planes fall into different cache sets. The rows of a
//! field that is only a few points thick are *packed* instead: each follows the one before at once.
//!
//! A rank stores only its part of the grid, with a halo. On a periodic axis that halo may come from the other end, so
//! an axis is stored as up to three [`Interval`]s. With 100 points, of which a rank owns 0..50 and has a halo of 2:
//!
//! ```text
//! | margin | 98..100, wrap -1 | margin | margin | 0..52, wrap 0 | margin |
//! ```

use crate::machine::{Isa, LINE_BYTES, line_points};
use crate::program::{ElementType, Layers, Precision, Program, Scale};
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Ghosts, Schedule};

/// Vector code may read, but never use, this many bytes before and after a buffer. With a factor, a vector's
/// lanes come from that many lines.
pub const SLACK_BYTES: usize = (2 + Scale::MAX as usize) * LINE_BYTES;
/// Spans whose ends differ by no more than this, as on a staggered grid, get the same strides. One index then serves all.
const NEAR_ENDS: i64 = 2;
/// Levels of a solver with at most so many points, or this share of the grid's, get the strides of the largest of them.
/// They then share code.
const SMALL_LEVEL_POINTS: f64 = 65536.0;
const SMALL_LEVEL_SHARE: f64 = 1.0 / 500.0;
/// Shorter strides are not padded, which would waste too much.
const LEAST_PADDED_LINES: i64 = 8;
/// By axis: a stride of a multiple of so many lines gets one more. Prefetchers load the padding of rows too, so those get
/// it only where a wide stencil's would share sets.
const PADDED_MULTIPLES: Point = [2, 8, 1];
/// In a longer row, one line more costs less than a masked vector at its start.
const MOST_PACKED_LINES: i64 = 32;
/// A field with no more points than this keeps its rows aligned, however thin it is.
const MOST_UNPACKED_POINTS: f64 = 512.0;

/// The coordinates `lo..hi` of one axis, which a process stores with the margin on both sides of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub lo: i64,
    pub hi: i64,
    /// -1 or 1 for a halo that comes from across a periodic seam, and otherwise 0.
    pub wrap: i64,
    /// Added to a coordinate, gives its index in the buffer.
    pub shift: i64,
}

/// What one process holds of the points of one span.
#[derive(Clone, Copy)]
pub struct HeldPoints {
    /// Those that it computes.
    pub owned: Region,
    /// With their halo, which passes the edge where that wraps round.
    pub stored: Region,
    /// The axes that ranks share.
    pub is_cut: [bool; AXES],
}

impl HeldPoints {
    pub fn all_of(span: Region) -> HeldPoints {
        HeldPoints {
            owned: span,
            stored: span,
            is_cut: [false; AXES],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The program's.
    pub precision: Precision,
    /// What its buffers hold. Strides and offsets count these.
    pub element: ElementType,
    /// All those of a buffer, in one step. They follow each other, at the length that [`Layout::shape`] gives.
    pub layers: Layers,
    /// All points of the span.
    pub grid: Region,
    /// The part of the grid that this process computes.
    pub owned: Region,
    /// What it stores of each axis, in the order of memory.
    pub intervals: [Vec<Interval>; AXES],
    /// The ghost cells on each side of an interval.
    pub margin: Point,
    /// A point at the start of a cache line, unless the rows are packed.
    pub anchor: Point,
    /// The axes that the program declares.
    pub axes: [bool; AXES],
    /// The indices of a buffer on each axis, with margins and padding.
    extent: Point,
    /// Rows are aligned to so many elements: those of a line, or 1.
    row_unit: i64,
    /// The axes that ranks share.
    is_cut: [bool; AXES],
}

impl Layout {
    /// One for each of these classes of buffers, which may be of several programs. Rows are aligned for `schedule`
    /// in the widest vectors of `isa`.
    pub fn all(
        program: &Program,
        classes: &[Ghosts],
        schedule: &Schedule,
        isa: Isa,
        held: impl Fn(Region) -> HeldPoints,
    ) -> Vec<Layout> {
        let axes = program.grid.has_axes();
        let anchor = anchor_for(schedule.main_region(), classes, program.precision, isa);
        let mut layouts = Vec::new();
        for class in classes {
            // Classes of one span get the widest of their margins, and so one layout.
            let mut margin = [0; AXES];
            for other in classes.iter().filter(|other| other.span == class.span) {
                margin = by_axis(|axis| margin[axis].max(other.margin[axis]));
            }
            let widened = Ghosts { margin, ..*class };
            let held = held(class.span);
            let mut layout = Layout::of(program.precision, axes, &widened, anchor, held);
            if is_thin(&widened, program) {
                layout.place_intervals(held.stored, 1);
            }
            layouts.push(layout);
        }
        share_strides(&mut layouts, program);
        layouts
    }

    /// Of one class of buffers over these axes.
    pub fn of(
        precision: Precision,
        axes: [bool; AXES],
        class: &Ghosts,
        anchor: Point,
        held: HeldPoints,
    ) -> Layout {
        let mut layout = Layout {
            precision,
            element: class.element,
            layers: class.layers,
            grid: class.span,
            owned: held.owned,
            intervals: Default::default(),
            margin: class.margin,
            anchor,
            axes,
            extent: [0; AXES],
            row_unit: 1,
            is_cut: held.is_cut,
        };
        layout.place_intervals(held.stored, line_elements(class.element));
        layout
    }

    /// Lays out the points that are `stored`, in rows that are aligned to so many elements.
    fn place_intervals(&mut self, stored: Region, row_unit: i64) {
        let Layout {
            grid,
            margin,
            anchor,
            ..
        } = *self;
        let mut extent = [0; AXES];
        let mut intervals: [Vec<Interval>; AXES] = Default::default();
        for axis in Axis::all() {
            let period = grid.extent()[axis];
            let line = if axis == X { row_unit } else { 1 };
            for wrap in -1..=1 {
                let lo = (stored.lo[axis] - wrap * period).max(grid.lo[axis]);
                let hi = (stored.hi[axis] - wrap * period).min(grid.hi[axis]);
                if lo >= hi {
                    continue;
                }
                // The least shift that puts `lo` and its margin after the last interval, and the anchor at the start of
                // a line.
                let least = extent[axis] + margin[axis] - lo;
                let shift = least + (-least - anchor[axis]).rem_euclid(line);
                let end = hi + margin[axis] + shift;
                extent[axis] = (end + line - 1) / line * line;
                intervals[axis].push(Interval {
                    lo,
                    hi,
                    wrap,
                    shift,
                });
            }
        }
        self.intervals = intervals;
        self.extent = extent;
        self.row_unit = row_unit;
    }

    /// Whether each row follows the one before at once. A vector at a row's end then reaches into other rows, so only
    /// its own lanes may be stored.
    pub fn is_packed(&self) -> bool {
        self.row_unit == 1
    }

    /// The strides of a buffer over these axes (0 on the others), and its length. All in elements.
    pub fn shape(&self, axes: [bool; AXES]) -> (Point, i64) {
        let line = line_elements(self.element);
        let mut strides = [0; AXES];
        let mut length: i64 = 1;
        for axis in Axis::all().rev().filter(|&axis| axes[axis]) {
            if length % (PADDED_MULTIPLES[axis] * line) == 0 && length >= LEAST_PADDED_LINES * line
            {
                length += line;
            }
            strides[axis] = length;
            length = length.saturating_mul(self.extent[axis]);
        }
        (strides, length)
    }

    /// The strides of a whole-grid buffer.
    pub fn strides(&self) -> Point {
        self.shape(self.axes).0
    }

    /// Where a copy of the grid `wrap` periods away is stored. An axis that is held whole has one interval for all.
    pub fn interval(&self, axis: Axis, wrap: i64) -> Option<&Interval> {
        let intervals = &self.intervals[axis];
        if self.is_whole(axis) {
            intervals.first()
        } else {
            intervals.iter().find(|interval| interval.wrap == wrap)
        }
    }

    pub fn is_whole(&self, axis: Axis) -> bool {
        !self.is_cut[axis]
    }

    /// Added to a point of the copy that lies `wraps` periods away, gives its index. 0 on an axis where that is not
    /// held.
    pub fn shift(&self, wraps: Point) -> Point {
        by_axis(|axis| {
            self.interval(axis, wraps[axis])
                .map_or(0, |interval| interval.shift)
        })
    }

    /// The box of storage for the copy of the grid that lies `wraps` periods away.
    pub fn patch(&self, wraps: Point) -> Option<Patch> {
        let intervals = [
            self.interval(Z, wraps[Z])?,
            self.interval(Y, wraps[Y])?,
            self.interval(X, wraps[X])?,
        ];
        Some(Patch {
            region: Region {
                lo: intervals.map(|interval| interval.lo),
                hi: intervals.map(|interval| interval.hi),
            },
            wraps: intervals.map(|interval| interval.wrap),
            shift: intervals.map(|interval| interval.shift),
        })
    }

    /// Every box of storage, once.
    pub fn patches(&self) -> impl Iterator<Item = Patch> {
        all_wraps().filter_map(|wraps| self.patch(wraps).filter(|patch| patch.wraps == wraps))
    }
}

/// The elements in a cache line.
pub fn line_elements(element: ElementType) -> i64 {
    (LINE_BYTES / element.bytes()) as i64
}

/// Whether its rows are a small part of the grid's, and would fill at most half a line. The last levels of a solver are
/// small on every axis, and are not worth packing.
fn is_thin(class: &Ghosts, program: &Program) -> bool {
    let extent = class.span.extent();
    let stored = extent[X] + 2 * class.margin[X];
    let is_a_part = 2 * extent[X] <= program.grid.size[X];
    let points = class.span.volume() * class.layers.data_count() as f64;
    let is_a_level = points <= MOST_UNPACKED_POINTS;
    2 * stored <= line_elements(class.element) && is_a_part && !is_a_level
}

/// A point that starts a cache line in every buffer. The first class has the grid's size.
///
/// It is usually the first point of `main`, whose rows then begin with a whole vector. But the points before it take a
/// line of their own. Rows of 270 floats that are computed on `4..266` take 18 lines that way, and 17 if they start at 0,
/// with 17 vectors of 512 bits to compute in both cases.
fn anchor_for(main: Region, classes: &[Ghosts], precision: Precision, isa: Isa) -> Point {
    let line = line_points(precision);
    let grid = classes[0].span;
    let of_the_grid = classes.iter().filter(|class| class.span == grid);
    let margin = of_the_grid.map(|class| class.margin[X]).max().unwrap_or(0);
    let lanes = i64::from(isa.widest_bits() / 8) / precision.bytes() as i64;
    // The lines or vectors, of `width` points each, that `lo..hi` meets.
    let met = |width: i64, lo: i64, hi: i64, anchor: i64| {
        (hi - 1 - anchor).div_euclid(width) - (lo - anchor).div_euclid(width) + 1
    };
    let stored = |anchor| met(line, -margin, grid.hi[X] + margin, anchor);
    let computed = |anchor| met(lanes, main.lo[X], main.hi[X], anchor);

    let mut anchor = main.lo;
    let packed = (-margin).rem_euclid(line);
    if stored(packed) < stored(anchor[X])
        && stored(packed) <= MOST_PACKED_LINES
        && computed(packed) <= computed(anchor[X])
    {
        anchor[X] = packed;
    }
    anchor
}

/// Pads layouts to the largest extent of those that should have the same strides.
fn share_strides(layouts: &mut [Layout], program: &Program) {
    let is_small = small_levels(layouts, program);
    let exact_extents: Vec<Point> = layouts.iter().map(|layout| layout.extent).collect();
    for padded in 0..layouts.len() {
        for (other, extent) in exact_extents.iter().enumerate() {
            let shares_strides = if is_small[padded] {
                is_small[other]
            } else {
                is_near(&layouts[padded].grid, &layouts[other].grid)
            };
            if shares_strides && layouts[padded].row_unit == layouts[other].row_unit {
                let so_far = layouts[padded].extent;
                layouts[padded].extent = by_axis(|axis| so_far[axis].max(extent[axis]));
            }
        }
    }
}

fn is_near(span: &Region, other: &Region) -> bool {
    Axis::all().all(|axis| {
        let most = NEAR_ENDS.min(span.extent()[axis] / 4);
        (other.lo[axis] - span.lo[axis]).abs() <= most
            && (other.hi[axis] - span.hi[axis]).abs() <= most
    })
}

/// For each layout, whether it is of a small level that fits into the largest one. No field of the state has such a
/// size.
fn small_levels(layouts: &[Layout], program: &Program) -> Vec<bool> {
    let most_points = SMALL_LEVEL_POINTS.max(SMALL_LEVEL_SHARE * program.grid.region().volume());
    let is_small = |grid: &Region| {
        grid.volume() <= most_points && program.fields.iter().all(|field| field.span != *grid)
    };
    let grids = || layouts.iter().map(|layout| layout.grid);
    let largest = grids()
        .filter(is_small)
        .max_by(|a, b| a.volume().total_cmp(&b.volume()))
        .unwrap_or(Region::EMPTY);
    grids()
        .map(|grid| is_small(&grid) && largest.contains(&grid))
        .collect()
}

/// A box of storage: one [`Interval`] of each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    pub region: Region,
    /// See [`Interval::wrap`].
    pub wraps: Point,
    /// Added to a point, gives its index in the buffer.
    pub shift: Point,
}

/// The grid and its 26 periodic neighbours.
pub fn all_wraps() -> impl Iterator<Item = Point> {
    (0..27).map(|index| [index / 9 - 1, index / 3 % 3 - 1, index % 3 - 1])
}

#[inline]
pub fn dot(a: Point, b: Point) -> i64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::Machine;
    use crate::{Options, compile};

    /// That of the field `f`, which a step adds to.
    fn layout_of(declaration: &str) -> Layout {
        let source = format!(
            "precision f32  grid y = 1000, x = 100  field u  {declaration}  step {{ f[y = 1..999] += u }}"
        );
        let machine = Machine::generic(Isa::Avx512, 1, &[]);
        let compiled = compile(&source, &Options::default(), &machine).unwrap();
        let field = compiled.program.fields.last().unwrap();
        let mut layouts = compiled.layouts.iter();
        let found =
            layouts.find(|layout| layout.grid == field.span && layout.element == field.element);
        found.unwrap().clone()
    }

    #[test]
    fn rows_of_every_type_start_on_a_line() {
        for element in ElementType::ALL {
            let layout = layout_of(&format!("field f: {element}"));
            let anchor = layout.anchor[X] + layout.shift([0; AXES])[X];
            assert_eq!(anchor % line_elements(element), 0, "{element}");
            assert_eq!(layout.strides()[Y] % line_elements(element), 0, "{element}");
        }
    }

    #[test]
    fn a_thin_field_takes_no_more_memory_than_its_points() {
        for element in ElementType::ALL {
            for thickness in [1, 3] {
                let layout = layout_of(&format!("field f[y, x = 7..7 + {thickness}]: {element}"));
                assert_eq!(layout.shape(layout.axes).1, 1000 * thickness, "{element}");
            }
        }
    }
}
