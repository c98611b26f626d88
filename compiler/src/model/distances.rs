//! Reuse distances: how long a sweep takes to come back to a line.
//!
//! The offsets of an array, in the order in which a sweep meets them, follow one another at such distances. An LRU cache
//! serves every reuse up to distance `t` if it holds `need(t) = s * sum(min(d, t))` bytes, and each longer one loads a
//! line for a unit of work. That is the layer condition. A register block makes each of its rows an array of its own,
//! a strip shortens the rows, and at the side of a tile a reuse has nothing to come back to.

use super::levels::Level;
use crate::machine::unit;
use crate::program::Precision;
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};

pub type Extent = [f64; AXES];

/// How a sweep uses one array.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Every offset that is read or written.
    pub offsets: Vec<Point>,
    pub read: bool,
    pub written: bool,
    /// Written with streaming stores.
    pub streamed: bool,
    /// The axes that it has. A table is the same all along the others.
    pub axes: [bool; AXES],
    /// How far it is read further on each axis for each point of the sweep: a factor, or one over a divisor.
    pub scale: [f64; AXES],
    /// Of the whole array.
    pub bytes: f64,
}

/// Alike steps from one offset of an array to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Gap {
    /// In register blocks on the outer axes, and in points on x. An array's leading access has none.
    step: Option<Point>,
    /// The points in a row that read the same element: a divisor, or all along an axis that a table lacks.
    repeats: Extent,
    is_output: bool,
    /// Whether its row is read beyond the ends of a strip.
    overhangs: bool,
}

/// The gaps of a kernel's arrays under one register block, each with its lines for a unit of work.
#[derive(Clone, Debug)]
pub struct Gaps {
    all: Vec<(Gap, f64)>,
    block: Extent,
    precision: Precision,
}

/// How a sweep goes through a box: for the planes of a register block, down one strip after the other.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub extent: Extent,
    pub strip: f64,
    /// The axes on which it is one tile of several.
    pub is_cut: [bool; AXES],
    pub streaming: bool,
}

impl Route {
    pub fn through(extent: Extent) -> Route {
        Route {
            extent,
            strip: extent[X],
            is_cut: [false; AXES],
            streaming: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reuse {
    /// In computed points.
    pub distance: f64,
    /// What it loads for a unit of work if it misses.
    pub lines: f64,
    /// The outermost axis that it crosses.
    pub axis: Axis,
}

pub struct Reuses {
    /// Nearest first.
    pub sorted: Vec<Reuse>,
    /// The lines that no cache saves within the box.
    fresh: f64,
    element_bytes: f64,
}

/// For each row of a register block, which row of a turn it is and where it is read, in turns.
fn places_of(array: &Array, block: Point) -> Vec<([i64; 2], Point)> {
    let times: Point = array.scale.map(|scale| scale.max(1.0) as i64);
    let rows: Point = by_axis(|axis| {
        if axis != X && array.axes[axis] && array.scale[axis] >= 1.0 {
            block[axis]
        } else {
            1
        }
    });
    let place = |row: Point, offset: &Point| {
        let at: Point = by_axis(|axis| {
            if array.axes[axis] {
                times[axis] * row[axis] + offset[axis]
            } else {
                0
            }
        });
        let period = |axis: Axis| {
            if axis == X {
                1
            } else {
                times[axis] * rows[axis]
            }
        };
        (
            [Z, Y].map(|axis| at[axis].rem_euclid(period(axis))),
            by_axis(|axis| at[axis].div_euclid(period(axis))),
        )
    };
    let mut places: Vec<_> = Region::of_size(rows)
        .rows()
        .flat_map(|row| array.offsets.iter().map(move |offset| place(row, offset)))
        .collect();
    places.sort_unstable();
    places.dedup();
    places
}

impl Gaps {
    pub fn new(arrays: &[Array], block: Point, precision: Precision) -> Gaps {
        let mut all: Vec<(Gap, f64)> = Vec::new();
        for array in arrays
            .iter()
            .filter(|array| array.read || array.written && !array.streamed)
        {
            let repeats = by_axis(|axis| {
                if array.axes[axis] {
                    (1.0 / array.scale[axis]).max(1.0)
                } else {
                    f64::INFINITY
                }
            });
            let (places, lines) = (
                places_of(array, block),
                array.scale[X].max(1.0) / (block[Z] * block[Y]) as f64,
            );
            for (index, &(row, at)) in places.iter().enumerate() {
                let next = places.get(index + 1).filter(|next| next.0 == row);
                let step = next.map(|next| by_axis(|axis| next.1[axis] - at[axis]));
                let overhangs = at[X] != 0 && step.is_none_or(|step| step[..2] != [0, 0]);
                let gap = Gap {
                    step,
                    repeats,
                    is_output: !array.read,
                    overhangs,
                };
                match all.iter_mut().find(|(known, _)| *known == gap) {
                    Some((_, sum)) => *sum += lines,
                    None => all.push((gap, lines)),
                }
            }
        }
        Gaps {
            all,
            block: [block[Z] as f64, block[Y] as f64, 1.0],
            precision,
        }
    }

    pub fn reuses(
        &self,
        Route {
            extent,
            strip,
            is_cut,
            streaming,
        }: Route,
    ) -> Reuses {
        let (block, line) = (self.block, unit(self.precision));
        let turns: Extent = by_axis(|axis| (extent[axis] / block[axis]).max(1.0));
        let rows = block[Z] * block[Y];
        let strides = [rows * turns[Y] * extent[X], rows * strip, rows];
        let (mut sorted, mut fresh) = (Vec::with_capacity(self.all.len() + 2), 0.0);
        let mut add = |distance: f64, lines: f64, axis: Axis| match distance.is_finite() {
            true => sorted.extend((lines > 0.0).then_some(Reuse {
                distance,
                lines,
                axis,
            })),
            false => fresh += lines,
        };
        for &(gap, mut lines) in self
            .all
            .iter()
            .filter(|(gap, _)| !(streaming && gap.is_output))
        {
            let along = |step: Point| {
                Axis::all()
                    .map(|axis| step[axis] as f64 * strides[axis])
                    .sum::<f64>()
                    .max(0.0)
            };
            let distance = gap.step.map_or(f64::INFINITY, along);
            for axis in Axis::all()
                .rev()
                .filter(|&axis| gap.repeats[axis] > 1.0 && strides[axis] < distance)
            {
                let first = lines / (gap.repeats[axis] / block[axis]).clamp(1.0, turns[axis]);
                if axis != X {
                    add(strides[axis], lines - first, axis);
                }
                lines = first;
            }
            if gap.overhangs {
                let [of_strips, of_the_box] =
                    [strip, extent[X]].map(|points| lines * line / points.max(line));
                add(
                    distance.min(strides[Y] * turns[Y]),
                    of_strips - of_the_box,
                    Y,
                );
                add(distance, if is_cut[X] { of_the_box } else { 0.0 }, Y);
            }
            let step = gap.step.unwrap_or_default();
            let inside = |axis: Axis| {
                if is_cut[axis] {
                    (1.0 - step[axis].abs() as f64 / turns[axis]).max(0.0)
                } else {
                    1.0
                }
            };
            let served = lines * inside(Z) * inside(Y);
            add(
                distance,
                served,
                Axis::outer().find(|&axis| step[axis] != 0).unwrap_or(X),
            );
            add(f64::INFINITY, lines - served, Z);
        }
        sorted.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
        Reuses {
            sorted,
            fresh,
            element_bytes: self.precision.bytes() as f64,
        }
    }
}

impl Reuses {
    /// The bytes that serve every reuse up to a distance.
    pub fn need(&self, distance: f64) -> f64 {
        let reused: f64 = self
            .sorted
            .iter()
            .map(|reuse| reuse.lines * reuse.distance.min(distance))
            .sum();
        self.element_bytes * (reused + self.fresh * distance)
    }

    /// The first serves only what comes back within a row. Each evicts so many lines.
    pub fn levels(&self, evicted: f64) -> Vec<Level> {
        let mut levels = Vec::with_capacity(self.sorted.len() + 12);
        let (mut beyond, mut within) = (
            self.fresh + self.sorted.iter().map(|own| own.lines).sum::<f64>(),
            0.0,
        );
        let across_rows = || self.sorted.iter().filter(|reuse| reuse.axis != X);
        let mut loaded = self.fresh + across_rows().map(|reuse| reuse.lines).sum::<f64>();
        levels.push(Level {
            needs: 0.0,
            loaded,
            evicted,
        });
        for reuse in &self.sorted {
            if reuse.axis != X {
                loaded -= reuse.lines;
                levels.push(Level {
                    needs: self.element_bytes * (within + beyond * reuse.distance),
                    loaded,
                    evicted,
                });
            }
            (within, beyond) = (within + reuse.lines * reuse.distance, beyond - reuse.lines);
        }
        levels
    }
}
