//! The order in which a time block visits a segment's [places](crate::places).
//!
//! An axis that threads share is cut into trapezoids, which shrink from sweep to sweep and need nothing from one
//! another, and the wedges between them, which follow after a barrier. The seam of the axis gets a wedge too: a
//! periodic axis needs it, and any other is evenly balanced by it. A task is one trapezoid or wedge on each axis. Inside
//! it, skewed tiles go through all sweeps one after the other.
//!
//! Invariant: each point of each sweep is in exactly one tile, and comes after all that it depends on. The tasks of one
//! phase are independent: none writes what another reads or stores, be it only to fill a vector. Workers take no
//! locks, so a violation would be a data race. `tests/walk/` checks it.

use super::chosen::Plan;
use super::ranks::{Depth, Halos};
use super::skew::{Skew, Skewer};
use crate::layout::Layout;
use crate::machine::line_points;
use crate::region::{AXES, Axis, Point, Region, X, Y, Z, by_axis};
use crate::schedule::{Schedule, Sweep, SweepId};

/// Rounding a thinner part to whole register blocks would cost more in balance than its last rows do alone.
const LEAST_ALIGNED_BLOCKS: i64 = 8;

#[derive(Clone, Debug)]
pub struct Walk {
    /// A barrier follows each.
    pub phases: Vec<Vec<Task>>,
    /// The phases that may run while halos are still on their way.
    pub before_halos: usize,
    /// For each axis, the extents of a block and of a tile.
    cuts: [[Option<i64>; 2]; AXES],
}

#[derive(Clone, Debug)]
pub struct Task {
    /// In the order of the steps and their sweeps.
    pub pieces: Vec<Piece>,
    /// Holds the pieces, each moved by its skew.
    bounds: Region,
}

/// What a task does of one sweep of one step, within one copy of the grid.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub step: u32,
    pub sweep: SweepId,
    /// See [`Sweep::owners`].
    pub owners: Region,
    /// How many periods away that copy lies.
    pub wraps: Point,
    /// False in a halo, which another rank reduces and samples.
    pub is_own: bool,
    skew: Point,
}

#[derive(Clone, Copy)]
struct Instance {
    step: u32,
    sweep: SweepId,
    skew: Skew,
    halo: Depth,
}

/// One end of a span, which moves from sweep to sweep.
#[derive(Clone, Copy)]
enum End {
    Fixed(i64),
    Forward(i64),
    Backward(i64),
    HaloBelow(i64),
    HaloAbove(i64),
}

impl End {
    fn at(self, axis: Axis, instance: &Instance) -> i64 {
        match self {
            End::Fixed(cut) => cut,
            End::Forward(cut) => cut - instance.skew.forward[axis],
            End::Backward(cut) => cut + instance.skew.backward[axis],
            End::HaloBelow(cut) => cut - instance.halo.below[axis],
            End::HaloAbove(cut) => cut + instance.halo.above[axis],
        }
    }
}

type Span = (End, End);

struct Division {
    trapezoids: Vec<Span>,
    wedges: Vec<Span>,
    /// The widest wedge that keeps clear of the next.
    room: i64,
}

/// What a walk covers.
#[derive(Clone, Copy)]
struct Ground<'a> {
    plan: &'a Plan,
    schedule: &'a Schedule,
    /// All layouts align their rows alike.
    layout: &'a Layout,
    /// The rank's places.
    owned: Region,
}

fn divide(
    axis: Axis,
    Ground {
        plan,
        schedule,
        layout,
        owned,
    }: Ground,
) -> Division {
    let (lo, hi) = (owned.lo[axis], owned.hi[axis]);
    if !plan.has_wedges(axis, schedule) {
        return Division {
            trapezoids: vec![(End::Fixed(lo), End::Fixed(hi))],
            wedges: Vec::new(),
            room: i64::MAX,
        };
    }
    let inner = (1..plan.split[axis]).map(|part| lo + (hi - lo) * part / plan.split[axis]);
    let mut cuts = vec![lo];
    let aligns =
        axis == X || (hi - lo) / plan.split[axis] >= LEAST_ALIGNED_BLOCKS * plan.unroll[axis];
    cuts.extend(
        inner
            .map(|cut| {
                if aligns {
                    aligned_down(cut, axis, plan, layout)
                } else {
                    cut
                }
            })
            .filter(|&cut| cut > lo),
    );
    cuts.push(hi);
    cuts.dedup();
    let trapezoids = cuts
        .windows(2)
        .map(|pair| (End::Backward(pair[0]), End::Forward(pair[1])))
        .collect();
    let mut wedges: Vec<Span> = cuts[1..]
        .iter()
        .map(|&cut| (End::Forward(cut), End::Backward(cut)))
        .collect();
    if plan.rank_grid[axis] > 1 {
        *wedges.last_mut().expect("an axis has an end") = (End::Forward(hi), End::HaloAbove(hi));
        wedges.push((End::HaloBelow(lo), End::Backward(lo)));
    }
    Division {
        trapezoids,
        wedges,
        room: cuts
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .min()
            .unwrap_or(0),
    }
}

/// Moves a cut to where the main sweep has a whole register block, or in x a whole cache line.
fn aligned_down(cut: i64, axis: Axis, plan: &Plan, layout: &Layout) -> i64 {
    let unit = if axis == X {
        line_points(layout.precision)
    } else {
        plan.unroll[axis]
    };
    cut - (cut - layout.anchor[axis]).rem_euclid(unit)
}

impl Walk {
    /// Of the places that a rank has `owned`.
    pub fn new(plan: &Plan, schedule: &Schedule, layout: &Layout, owned: Region) -> Walk {
        let ground = Ground {
            plan,
            schedule,
            layout,
            owned,
        };
        let cuts = by_axis(|axis| plan.cuts(axis, schedule.grid.hi[axis]));
        let mut walk = Walk {
            phases: Vec::new(),
            before_halos: 0,
            cuts,
        };
        if owned.is_empty() || schedule.is_ordered() {
            return walk;
        }
        let divisions: [Division; AXES] = by_axis(|axis| divide(axis, ground));
        for (index, pass) in passes(plan, schedule, layout, &divisions)
            .iter()
            .enumerate()
        {
            for wedge_axes in 0..=AXES as u32 {
                let kinds = (0..1u32 << AXES).filter(|kind| kind.count_ones() == wedge_axes);
                let spans = kinds.flat_map(|kind| {
                    let [z, y, x] = by_axis(|a| {
                        if kind >> a.index() & 1 == 1 {
                            &divisions[a].wedges
                        } else {
                            &divisions[a].trapezoids
                        }
                    });
                    z.iter().flat_map(move |&z| {
                        y.iter()
                            .flat_map(move |&y| x.iter().map(move |&x| [z, y, x]))
                    })
                });
                let tasks: Vec<_> = spans
                    .filter_map(|spans| Task::new(spans, pass, ground))
                    .collect();
                if !tasks.is_empty() {
                    walk.phases.push(tasks);
                    walk.before_halos += usize::from(index == 0 && wedge_axes == 0);
                }
            }
        }
        walk
    }

    /// Visits the task's tiles in order. [`Piece::within`] gives what each piece does in one.
    pub fn for_each_tile(&self, task: &Task, mut visit: impl FnMut(&Region)) {
        let [blocks, tiles] = [0, 1].map(|level| self.cuts.map(|cuts| cuts[level]));
        for_each_part(&task.bounds, blocks, |block| {
            for_each_part(block, tiles, &mut visit)
        });
    }
}

/// Visits a box strip by strip, for the planes of one register block at a time. The rows of a strip are short enough
/// to stay in L1 until the rows after them have read them.
#[inline]
pub fn for_each_strip(
    region: &Region,
    plan: &Plan,
    layout: &Layout,
    mut visit: impl FnMut(&Region),
) {
    if plan.strip == 0 || region.extent()[X] <= plan.strip {
        return visit(region);
    }
    let mut aligned = *region;
    aligned.lo[X] = aligned_down(region.lo[X], X, plan, layout);
    for_each_part(
        &aligned,
        [Some(plan.unroll[0]), None, Some(plan.strip)],
        |strip| visit(&strip.intersect(region)),
    );
}

/// Visits a box in parts of these extents, where `None` is the whole axis.
pub fn for_each_part(whole: &Region, extents: [Option<i64>; AXES], mut visit: impl FnMut(&Region)) {
    let extent: Point = by_axis(|axis| extents[axis].unwrap_or(whole.hi[axis] - whole.lo[axis]));
    let starts = |axis: Axis| (whole.lo[axis]..whole.hi[axis]).step_by(extent[axis] as usize);
    for z in starts(Z) {
        for y in starts(Y) {
            for x in starts(X) {
                visit(&Region::of_size(extent).shifted([z, y, x]).intersect(whole));
            }
        }
    }
}

/// Cuts the sweeps of a time block into runs whose wedges fit between the cuts.
fn passes(
    plan: &Plan,
    schedule: &Schedule,
    layout: &Layout,
    divisions: &[Division; AXES],
) -> Vec<Vec<Instance>> {
    let mut skewer = Skewer::new(schedule, layout.precision);
    let mut halos = Vec::new().into_iter();
    if plan.ranks() > 1 {
        halos = Halos::of(schedule, plan.time_block).computed.into_iter();
        schedule
            .buffers
            .keys()
            .filter(|&slot| !schedule.buffers[slot].is_constant)
            .for_each(|slot| skewer.arrives(slot));
    }
    let mut passes = Vec::new();
    let mut pass = Vec::new();
    for step in 0..plan.time_block as u32 {
        for (index, sweep) in schedule.sweeps.iter() {
            let mut skew = skewer.needed(sweep);
            if Axis::all().any(|axis| skew.width(axis) > divisions[axis].room) {
                passes.push(std::mem::take(&mut pass));
                skewer.forget();
                skew = Skew::default();
            }
            skewer.record(sweep, skew);
            pass.push(Instance {
                step,
                sweep: index,
                skew,
                halo: halos.next().unwrap_or_default(),
            });
        }
        skewer.end_step();
    }
    passes.push(pass);
    passes
}

/// A stretch of a span that lies in one copy of the grid, and wholly inside or outside the rank's own part.
#[derive(Clone, Copy)]
struct Stretch {
    lo: i64,
    hi: i64,
    wrap: i64,
    is_own: bool,
}

fn stretches(
    lo: i64,
    hi: i64,
    axis: Axis,
    Ground {
        plan,
        schedule,
        owned,
        ..
    }: Ground,
) -> Vec<Stretch> {
    let (size, own, is_whole) = (
        schedule.grid.hi[axis],
        owned.lo[axis]..owned.hi[axis],
        plan.rank_grid[axis] == 1,
    );
    // Where one rank has the whole axis, the wedge at its seam has both ends even if nothing reads across.
    let (lo, hi) = if is_whole || schedule.ring[axis] {
        (lo, hi)
    } else {
        (lo.max(0), hi.min(size))
    };
    let breaks = [-size, 0, own.start, own.end, size, 2 * size];
    let stretch = |pair: &[i64]| {
        let (lo, hi, wrap) = (lo.max(pair[0]), hi.min(pair[1]), pair[0].div_euclid(size));
        (lo < hi).then(|| Stretch {
            lo: lo - wrap * size,
            hi: hi - wrap * size,
            wrap,
            is_own: is_whole || own.contains(&lo),
        })
    };
    breaks.windows(2).filter_map(stretch).collect()
}

impl Task {
    fn new(
        spans: [Span; AXES],
        pass: &[Instance],
        ground @ Ground {
            plan,
            schedule,
            layout,
            ..
        }: Ground,
    ) -> Option<Task> {
        let mut task = Task {
            pieces: Vec::new(),
            bounds: Region::EMPTY,
        };
        for instance in pass {
            let sweep = &schedule.sweeps[instance.sweep];
            let owners = sweep.owners();
            let [z, y, x] = by_axis(|axis| {
                stretches(
                    spans[axis].0.at(axis, instance),
                    spans[axis].1.at(axis, instance),
                    axis,
                    ground,
                )
            });
            let (y, x) = (&y, &x);
            for parts in z
                .iter()
                .flat_map(|z| y.iter().flat_map(move |y| x.iter().map(move |x| [z, y, x])))
            {
                let owners = owners.intersect(&Region {
                    lo: parts.map(|part| part.lo),
                    hi: parts.map(|part| part.hi),
                });
                if !owners.is_empty() && !sweep.lattice.indices(&owners).is_empty() {
                    let wraps = parts.map(|part| part.wrap);
                    let skew = by_axis(|axis| {
                        instance.skew.forward[axis] + wraps[axis] * schedule.grid.hi[axis]
                    });
                    let is_own = parts.iter().all(|part| part.is_own);
                    task.bounds = task.bounds.hull(&owners.shifted(skew));
                    task.pieces.push(Piece {
                        step: instance.step,
                        sweep: instance.sweep,
                        owners,
                        wraps,
                        is_own,
                        skew,
                    });
                }
            }
        }
        task.bounds.lo = by_axis(|axis| aligned_down(task.bounds.lo[axis], axis, plan, layout));
        (!task.pieces.is_empty()).then_some(task)
    }
}

impl Piece {
    /// The points that this piece computes in all tiles.
    pub fn in_all_tiles(&self, sweep: &Sweep) -> Option<Region> {
        self.within(
            &Region {
                lo: [i64::MIN / 2; AXES],
                hi: [i64::MAX / 2; AXES],
            },
            sweep,
        )
    }

    /// All that a rank has of a sweep, for a march.
    #[inline]
    pub fn whole(sweep: SweepId, owners: Region) -> Piece {
        Piece {
            step: 0,
            sweep,
            owners,
            wraps: [0; AXES],
            is_own: true,
            skew: [0; AXES],
        }
    }

    /// The points of its sweep that this piece computes in a tile.
    #[inline]
    pub fn within(
        &self,
        tile: &Region,
        Sweep {
            region: sweep,
            lattice,
            ..
        }: &Sweep,
    ) -> Option<Region> {
        let places = self
            .owners
            .intersect(&tile.shifted(self.skew.map(|by| -by)));
        let mut region = Some(places)
            .filter(|places| !places.is_empty())
            .map(|places| lattice.indices(&places))?;
        if region.is_empty() {
            return None;
        }
        for axis in Axis::all() {
            if region.lo[axis] == 0 || sweep.lo[axis] > region.lo[axis] {
                region.lo[axis] = sweep.lo[axis];
            }
            if region.hi[axis] == lattice.size[axis] || sweep.hi[axis] < region.hi[axis] {
                region.hi[axis] = sweep.hi[axis];
            }
        }
        Some(region)
    }
}
