//! Reuse distances: how many points a sweep computes before it comes back to an element.
//!
//! An access finds its line in a cache if the cache holds all that was touched since the last access to it. The
//! [gaps](super::gaps) of a kernel say where that last access was, and the size of a tile says how long ago.
//!
//! Take `b = a[y-1] + a[x-1] + a[x+1] + a[y+1]` on rows of 1000 doubles:
//!
//! | Access | Follows | At a distance of |
//! |---|---|---|
//! | `a[x-1]` | `a[x+1]` | 2 points |
//! | `a[x+1]` | `a[y+1]` | 999 |
//! | `a[y-1]` | `a[x-1]` | 999 |
//! | `a[y+1]` and `b` | Nothing: they are *compulsory* misses | Infinite |
//!
//! While `t` points are computed, an access at distance `d` touches `min(d, t)` elements that no other has just touched.
//! So an LRU cache serves every reuse up to `t` if it holds `sum(min(d, t))` elements. That is the layer condition. For
//! `t = 999` it is 2 + 4 * 999 doubles, or four rows. Then a unit of work (one line of results) loads only the two
//! compulsory lines. In a smaller cache the two reuses at 999 miss too, and it loads four.

use super::gaps::{Gap, Gaps};
use super::geometry::Extent;
use super::levels::ReuseLevel;
use crate::machine::{Bytes, Lines, unit};
use crate::region::{AXES, Axis, Point, X, Y, Z, by_axis};

/// Room for the levels that a plan's outer loops append to those of a sweep.
const OUTER_LEVELS: usize = 12;

/// How a sweep goes through a box:
///
/// ```text
/// for each register block along z:
///     for each strip along x:
///         for each register block along y:
///             for each point of the strip along x
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// The size of the box, in points.
    pub extent: Extent,
    /// The width of a strip, in points. Without strips it is that of the box.
    pub strip: f64,
    /// The axes on which the box is one tile of several.
    pub is_tiled: [bool; AXES],
    /// Whether arrays that are only written get streaming stores.
    pub streaming: bool,
}

impl Route {
    /// Through a whole grid, with no strips and ordinary stores.
    pub fn through(extent: Extent) -> Route {
        Route {
            extent,
            strip: extent[X],
            is_tiled: [false; AXES],
            streaming: false,
        }
    }
}

/// Accesses that come back to an element after the same distance.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reuse {
    /// In computed points.
    pub distance: f64,
    /// What they load in a unit of work if they miss.
    pub lines: Lines,
    /// The outermost axis that they cross: x within a row, y between rows, and z between planes.
    pub axis: Axis,
}

/// All reuses of one sweep through one box.
pub(super) struct Reuses {
    /// Nearest first.
    pub sorted: Vec<Reuse>,
    /// What a unit of work loads although every reuse hits.
    compulsory: Lines,
    element: Bytes,
}

/// A route, counted in the register blocks that go along it.
struct BlockedRoute {
    route: Route,
    /// The planes and rows of a register block, and 1 on x.
    block: Extent,
    /// How many register blocks the box has on z and y, and how many points on x.
    blocks: Extent,
    /// The points that are computed while the sweep moves by one of those on each axis.
    strides: Extent,
    points_in_a_line: f64,
}

impl BlockedRoute {
    fn new(gaps: &Gaps, route: Route) -> BlockedRoute {
        let block = gaps.block;
        let blocks: Extent = by_axis(|axis| (route.extent[axis] / block[axis]).max(1.0));
        let rows_in_block = block[Z] * block[Y];
        BlockedRoute {
            route,
            block,
            blocks,
            // The next block on z comes after all strips, but the next on y after the width of one.
            strides: [
                rows_in_block * blocks[Y] * route.extent[X],
                rows_in_block * route.strip,
                rows_in_block,
            ],
            points_in_a_line: unit(gaps.precision),
        }
    }

    /// The points that are computed while the sweep moves by `step`.
    fn distance(&self, step: Point) -> f64 {
        let on_each_axis = Axis::all().map(|axis| step[axis] as f64 * self.strides[axis]);
        on_each_axis.sum::<f64>().max(0.0)
    }

    /// The part of a tile that has `step` of the tile behind it on `axis`. In the rest, the earlier access was in another
    /// tile, long ago. With a gap of one row in a tile of eight rows, it is 7/8.
    fn part_inside(&self, step: Point, axis: Axis) -> f64 {
        if self.route.is_tiled[axis] {
            (1.0 - step[axis].abs() as f64 / self.blocks[axis]).max(0.0)
        } else {
            1.0
        }
    }
}

impl Reuses {
    pub fn new(gaps: &Gaps, route: Route) -> Reuses {
        let mut reuses = Reuses {
            // One for each gap, and usually room enough for the overhangs.
            sorted: Vec::with_capacity(gaps.all.len() + 2),
            compulsory: Lines::ZERO,
            element: Bytes(gaps.precision.bytes() as f64),
        };
        let blocked = BlockedRoute::new(gaps, route);
        for (gap, lines) in &gaps.all {
            // A streaming store loads nothing.
            if !(route.streaming && gap.is_write_only) {
                reuses.add_gap(gap, *lines, &blocked);
            }
        }
        reuses
            .sorted
            .sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
        reuses
    }

    /// Shares the `lines` of a gap's accesses out among the distances at which they find their elements again, and adds
    /// the extra lines at the ends of strips.
    fn add_gap(&mut self, gap: &Gap, lines: Lines, blocked: &BlockedRoute) {
        let distance = match gap.step {
            Some(step) => blocked.distance(step),
            // A leading access follows no other, and `add` counts an infinite distance as compulsory misses.
            None => f64::INFINITY,
        };
        let lines = self.add_repeats(gap, distance, lines, blocked);
        if gap.overhangs {
            self.add_overhang(distance, lines, blocked);
        }

        // The accesses that are no repeats follow the gap, except at the side of a tile, where there is nothing to come
        // back to. The side along x is the overhang.
        let step = gap.step.unwrap_or_default();
        let inside = lines * blocked.part_inside(step, Z) * blocked.part_inside(step, Y);
        let outermost_crossed = Axis::outer().find(|&axis| step[axis] != 0).unwrap_or(X);
        self.add(distance, inside, outermost_crossed);
        self.compulsory += lines - inside;
    }

    /// Under `a[y/2]`, every second row reads what the row before it has just read. That *repeat* is nearer than the
    /// access's gap at `distance`, so it counts in its place.
    ///
    /// Adds those reuses, and
    /// returns the lines of the accesses that are the first to read their elements.
    fn add_repeats(
        &mut self,
        gap: &Gap,
        distance: f64,
        mut lines: Lines,
        blocked: &BlockedRoute,
    ) -> Lines {
        for axis in Axis::all().rev() {
            let stride = blocked.strides[axis];
            if gap.repeats[axis] > 1.0 && stride < distance {
                // So many register blocks in a row read one element: 2 under `a[y/2]`, and all along an axis that `a`
                // lacks. It is at least one, and at most as many as the box has.
                let repeating_blocks = gap.repeats[axis] / blocked.block[axis];
                let first_reads = lines / repeating_blocks.clamp(1.0, blocked.blocks[axis]);
                // Along x, the element is still in a register or in the line at hand.
                if axis != X {
                    self.add(stride, lines - first_reads, axis);
                }
                lines = first_reads;
            }
        }
        lines
    }

    /// An access that is shifted along x needs one more line for each strip of a row. With strips of 8 lines, that is 1/8
    /// more than its `lines`.
    fn add_overhang(&mut self, distance: f64, lines: Lines, blocked: &BlockedRoute) {
        let route = &blocked.route;
        let line = blocked.points_in_a_line;
        let at_all_strip_ends = lines * line / route.strip.max(line);
        let at_the_row_end = lines * line / route.extent[X].max(line);

        // Between two strips, the neighbouring strip touches that line too, after all the rows of one strip. Other rows
        // come between, so this is a reuse across y; one along x would always hit.
        let whole_strip = blocked.strides[Y] * blocked.blocks[Y];
        self.add(
            distance.min(whole_strip),
            at_all_strip_ends - at_the_row_end,
            Y,
        );
        // The line after a row's last strip has no such neighbour. If the box is a tile, it is reused only at the gap's
        // distance. If the box is as wide as the grid, that line is counted with the row.
        if route.is_tiled[X] {
            self.add(distance, at_the_row_end, Y);
        }
    }

    fn add(&mut self, distance: f64, lines: Lines, axis: Axis) {
        if !distance.is_finite() {
            self.compulsory += lines;
        } else if lines > Lines::ZERO {
            self.sorted.push(Reuse {
                distance,
                lines,
                axis,
            });
        }
    }

    /// The size of an LRU cache that serves every reuse up to `distance`: the header's `sum(min(d, t))`. An access that
    /// loads one line for a line of results touches one element for each point.
    pub fn need(&self, distance: f64) -> Bytes {
        let mut elements = 0.0;
        for reuse in &self.sorted {
            elements += reuse.lines.0 * reuse.distance.min(distance);
        }
        self.element * (elements + self.compulsory.0 * distance)
    }

    /// The traffic at each size of cache at which one more reuse hits. Reuses within a row always do. A sweep writes each
    /// line once, so all levels have the same `evicted`.
    pub fn levels(&self, evicted: Lines) -> Vec<ReuseLevel> {
        let across_rows = self.sorted.iter().filter(|reuse| reuse.axis != X);
        let mut loaded = self.compulsory + across_rows.map(|reuse| reuse.lines).sum();
        let mut levels = Vec::with_capacity(self.sorted.len() + OUTER_LEVELS);
        levels.push(ReuseLevel {
            needs: Bytes::ZERO,
            loaded,
            evicted,
        });

        // This is `need` at each distance in turn, from two running sums: the elements of the nearer reuses, and the
        // accesses that are at least this far.
        let mut nearer_elements = 0.0;
        let mut farther = self.compulsory + self.sorted.iter().map(|reuse| reuse.lines).sum();
        for reuse in &self.sorted {
            if reuse.axis != X {
                loaded -= reuse.lines;
                levels.push(ReuseLevel {
                    needs: self.element * (nearer_elements + farther.0 * reuse.distance),
                    loaded,
                    evicted,
                });
            }
            nearer_elements += reuse.lines.0 * reuse.distance;
            farther -= reuse.lines;
        }
        levels
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gaps::ArrayUse;
    use crate::program::Precision;

    #[test]
    fn the_example_of_the_header() {
        let a = ArrayUse {
            width: 1.0,
            offsets: vec![[0, -1, 0], [0, 0, -1], [0, 0, 1], [0, 1, 0]],
            read: true,
            written: false,
            streamed: false,
            axes: [true; AXES],
            scale: [1.0; AXES],
            size: Bytes(8e6),
        };
        let b = ArrayUse {
            offsets: vec![[0; AXES]],
            read: false,
            written: true,
            ..a.clone()
        };
        let gaps = Gaps::new(&[a, b], [1; AXES], Precision::F64);
        let reuses = Reuses::new(&gaps, Route::through([1.0, 1000.0, 1000.0]));
        let four_rows = Bytes(8.0 * (2.0 + 4.0 * 999.0));
        assert_eq!(reuses.need(999.0), four_rows);

        let levels = reuses.levels(Lines(1.0));
        let last = levels[levels.len() - 1];
        assert_eq!(levels[0].loaded, Lines(4.0));
        assert_eq!((last.needs, last.loaded), (four_rows, Lines(2.0)));
    }
}
