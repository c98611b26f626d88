//! Plays a time tiling, and finds the first element that is touched out of order or by two tasks at once.

use std::collections::{HashMap, HashSet};

use stencilc_compiler::layout::Layout;
use stencilc_compiler::region::{Point, Region};
use stencilc_compiler::schedule::SweepId;
use stencilc_compiler::traversal::for_each_strip;
use stencilc_compiler::traversal::time_tiled::{Task, TimeTiling};
use stencilc_compiler::{EntityRef, Planned};

use crate::touches::{How, Sweeps, Touch, points};

/// One sweep of one pass. Their order is the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Instance {
    pass: u32,
    sweep: SweepId,
}

#[derive(Clone, Copy)]
struct Visit {
    instance: Instance,
    phase: usize,
    task: usize,
}

/// Who has touched an element within one phase.
#[derive(Clone, Copy, Default, PartialEq)]
enum Visitors {
    #[default]
    None,
    Task(usize),
    Several,
}

/// The touches of one kind that one element has had so far.
#[derive(Default)]
struct Visits {
    /// In the program's order.
    latest: Option<Instance>,
    /// That of the last touch.
    phase: usize,
    in_that_phase: Visitors,
}

impl Visits {
    fn add(&mut self, visit: Visit) {
        self.in_that_phase = if self.races(visit) {
            Visitors::Several
        } else {
            Visitors::Task(visit.task)
        };
        self.latest = self.latest.max(Some(visit.instance));
        self.phase = visit.phase;
    }

    /// Whether another task of the visit's phase is among them.
    fn races(&self, visit: Visit) -> bool {
        let has_another = match self.in_that_phase {
            Visitors::None => false,
            Visitors::Task(task) => task != visit.task,
            Visitors::Several => true,
        };
        self.phase == visit.phase && has_another
    }

    /// Whether one of them should have come after the visit.
    fn is_early(&self, visit: Visit) -> bool {
        self.latest > Some(visit.instance)
    }
}

#[derive(Default)]
struct Element {
    read: Visits,
    written: Visits,
    rewritten: Visits,
}

impl Element {
    fn touch(&mut self, how: How, visit: Visit) -> Result<(), &'static str> {
        if how == How::Rewritten {
            if self.written.races(visit) {
                return Err("may undo another task's write");
            }
            self.rewritten.add(visit);
            return Ok(());
        }
        let writes = how == How::Written;
        if writes && self.rewritten.races(visit) {
            return Err("may be undone by another task's row end");
        }
        if self.written.races(visit) || writes && self.read.races(visit) {
            return Err("races with another task");
        }
        if self.written.is_early(visit) || writes && self.read.is_early(visit) {
            return Err("comes after a later sweep");
        }
        if writes {
            self.written.add(visit);
        } else {
            self.read.add(visit);
        }
        Ok(())
    }
}

struct Player<'a> {
    planned: &'a Planned,
    sweeps: Sweeps<'a>,
    /// For each pass, the buffer of each slot.
    buffers: Vec<Vec<usize>>,
    /// By the buffer and the element in it.
    elements: HashMap<(usize, i64), Element>,
    done: HashSet<(Instance, Point)>,
}

impl Player<'_> {
    fn play(&mut self, visit: Visit, region: Region) -> Result<(), String> {
        let instance = visit.instance;
        let sweep = &self.planned.schedule.sweeps[instance.sweep];
        let is_new = points(region).all(|at| self.done.insert((instance, at)));
        if !is_new || !sweep.region.contains(&region) {
            return Err(format!(
                "some of {region} of {instance:?} is done twice, or is not in its sweep"
            ));
        }
        let touches = self.sweeps.touches(sweep, &region);

        // The code really stores every point of the box.
        let stores = touches.iter().filter(|touch| touch.how == How::Written);
        let stored: HashSet<_> = stores.map(|touch| (touch.slot, touch.element)).collect();
        for slot in self.sweeps.targets(sweep) {
            for at in points(region) {
                let element = self.sweeps.element(slot, at);
                assert!(stored.contains(&(slot, element)), "{region}");
            }
        }

        for Touch { slot, element, how } in touches {
            let buffer = self.buffers[instance.pass as usize][slot.index()];
            let state = self.elements.entry((buffer, element)).or_default();
            if let Err(violation) = state.touch(how, visit) {
                return Err(format!(
                    "{region} of {instance:?} {violation} on element {element} of slot {slot}"
                ));
            }
        }
        Ok(())
    }
}

pub fn verify(planned: &Planned, layouts: &[Layout], tiling: &TimeTiling) -> Result<(), String> {
    let Planned { plan, schedule, .. } = planned;
    let mut buffers = vec![(0..schedule.buffers.len()).collect::<Vec<_>>()];
    for pass in 0..plan.time_block as usize {
        let renamed = schedule.renamed.values();
        buffers.push(renamed.map(|slot| buffers[pass][slot.index()]).collect());
    }
    let mut player = Player {
        planned,
        sweeps: Sweeps::new(planned, layouts),
        buffers,
        elements: HashMap::new(),
        done: HashSet::new(),
    };
    for (phase, tasks) in tiling.phases.iter().enumerate() {
        for (task, work) in tasks.iter().enumerate() {
            for (instance, region) in strips_in_order(tiling, work, planned, &layouts[0]) {
                let visit = Visit {
                    instance,
                    phase,
                    task,
                };
                player.play(visit, region)?;
            }
        }
    }
    let volumes = schedule.sweeps.values().map(|sweep| sweep.region.volume());
    let all = plan.time_block as f64 * volumes.sum::<f64>();
    let done = player.done.len();
    if done as f64 != all {
        return Err(format!("{done} of {all} points are done"));
    }
    Ok(())
}

/// The boxes on which a task calls its kernels.
fn strips_in_order(
    tiling: &TimeTiling,
    task: &Task,
    planned: &Planned,
    layout: &Layout,
) -> Vec<(Instance, Region)> {
    let mut all = Vec::new();
    tiling.for_each_tile(task, |tile| {
        for piece in &task.pieces {
            let Some(region) = piece.within(tile, &planned.schedule.sweeps[piece.sweep]) else {
                continue;
            };
            let instance = Instance {
                pass: piece.pass,
                sweep: piece.sweep,
            };
            for_each_strip(&region, &planned.plan, layout, |strip| {
                assert!(!strip.is_empty(), "{region:?} has an empty strip");
                all.push((instance, *strip));
            });
        }
    });
    all
}
