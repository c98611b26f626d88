//! Lays out the phases of a time block.

use super::division::{Division, Domain, SweepInstance};
use super::skew::{Skew, SkewAnalysis};
use super::task::Task;
use super::widths::{Widths, even_widths, widths_for};
use crate::layout::Layout;
use crate::plan::Plan;
use crate::plan::ranks::Halos;
use crate::region::{AXES, Axis, Region, by_axis};
use crate::schedule::Schedule;
use crate::traversal::boxes::for_each_part;

/// The tasks of one rank in one time block. The default has none.
#[derive(Clone, Debug, Default)]
pub struct TimeTiling {
    /// A barrier follows each.
    pub phases: Vec<Vec<Task>>,
    /// How many phases may run while halos are still on their way.
    pub before_halos: usize,
    /// The extents of a spatial block, and of a tile within it. `None` leaves an axis whole.
    block: [Option<i64>; AXES],
    tile: [Option<i64>; AXES],
}

impl TimeTiling {
    /// Of the places that a rank has `owned`. The segment has no ordered block.
    pub fn new(plan: &Plan, schedule: &Schedule, layout: &Layout, owned: Region) -> TimeTiling {
        let domain = Domain {
            plan,
            schedule,
            layout,
            owned,
        };
        TimeTiling::with_widths(domain, &even_widths(plan))
    }

    /// The same for workers that have these positive `speeds`, so that the faster ones get more.
    pub fn for_speeds(
        plan: &Plan,
        schedule: &Schedule,
        layout: &Layout,
        owned: Region,
        speeds: &[f64],
    ) -> TimeTiling {
        let domain = Domain {
            plan,
            schedule,
            layout,
            owned,
        };
        TimeTiling::with_widths(domain, &widths_for(plan, speeds))
    }

    fn with_widths(domain: Domain, widths: &Widths) -> TimeTiling {
        let Domain { plan, schedule, .. } = domain;
        let cuts = by_axis(|axis| plan.cuts(axis, schedule.grid.hi[axis]));
        let mut tiling = TimeTiling {
            block: cuts.map(|[block, _]| block),
            tile: cuts.map(|[_, tile]| tile),
            ..TimeTiling::default()
        };
        if domain.owned.is_empty() {
            return tiling;
        }
        let divisions = by_axis(|axis| Division::new(axis, &widths[axis], domain));
        for (index, group) in fitting_groups(domain, &divisions).iter().enumerate() {
            for wedged_axes in 0..=AXES as u32 {
                let tasks = tasks_of_phase(wedged_axes, &divisions, group, domain);
                if tasks.is_empty() {
                    continue;
                }
                tiling.phases.push(tasks);
                // The first trapezoids shrink away from the halos, and so read none.
                if index == 0 && wedged_axes == 0 {
                    tiling.before_halos = 1;
                }
            }
        }
        tiling
    }

    /// Those of all phases.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.phases.iter().flatten()
    }

    /// The part of all places of a time block that each of so many workers has, as they take the tasks of a phase in turn.
    pub fn shares(&self, workers: usize) -> Vec<f64> {
        let mut places = vec![0.0; workers];
        for tasks in &self.phases {
            for (index, task) in tasks.iter().enumerate() {
                for piece in &task.pieces {
                    places[index % workers] += piece.places.volume();
                }
            }
        }
        let all = places.iter().sum::<f64>().max(1.0);
        places.iter().map(|own| own / all).collect()
    }

    /// Visits the task's tiles in order. [`Piece::within`](crate::traversal::Piece::within) gives what each piece does
    /// in one.
    pub fn for_each_tile(&self, task: &Task, mut visit: impl FnMut(&Region)) {
        for_each_part(&task.bounds, self.block, |block| {
            for_each_part(block, self.tile, &mut visit)
        });
    }
}

/// Lays the sweeps of a time block end to end, and cuts them into groups whose wedges fit between the cuts. Each group
/// gets trapezoids and wedges of its own. Usually there is one.
fn fitting_groups(domain: Domain, divisions: &[Division; AXES]) -> Vec<Vec<SweepInstance>> {
    let Domain { plan, schedule, .. } = domain;
    let mut analysis = SkewAnalysis::new(schedule, domain.layout.precision);
    let mut halos = Vec::new();
    if plan.ranks() > 1 {
        halos = Halos::of(schedule, plan.time_block).computed;
        for (slot, buffer) in &schedule.buffers {
            if !buffer.is_constant {
                analysis.receive_halo(slot);
            }
        }
    }
    let mut halos = halos.into_iter();
    let mut groups = Vec::new();
    let mut group = Vec::new();
    for pass in 0..plan.time_block as u32 {
        for (id, sweep) in &schedule.sweeps {
            let mut skew = analysis.needed(sweep);
            if Axis::all().any(|axis| skew.width(axis) > divisions[axis].room) {
                groups.push(std::mem::take(&mut group));
                analysis.barrier();
                skew = Skew::default();
            }
            analysis.record(sweep, skew);
            group.push(SweepInstance {
                pass,
                sweep: id,
                skew,
                halo: halos.next().unwrap_or_default(),
            });
        }
        analysis.end_pass();
    }
    groups.push(group);
    groups
}

/// The tasks that are wedges on so many axes, and trapezoids on the others. Each needs only tasks with fewer wedges.
fn tasks_of_phase(
    wedged_axes: u32,
    divisions: &[Division; AXES],
    group: &[SweepInstance],
    domain: Domain,
) -> Vec<Task> {
    let mut tasks = Vec::new();
    // A bit for each axis on which the task is a wedge.
    for wedges in (0..1u32 << AXES).filter(|bits| bits.count_ones() == wedged_axes) {
        let [planes, rows, columns] = by_axis(|axis| {
            if wedges >> axis.index() & 1 == 1 {
                &divisions[axis].wedges
            } else {
                &divisions[axis].trapezoids
            }
        });
        for &z in planes {
            for &y in rows {
                for &x in columns {
                    tasks.extend(Task::new([z, y, x], group, domain));
                }
            }
        }
    }
    tasks
}
