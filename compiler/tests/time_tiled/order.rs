//! Plays a walk, and finds the first element that is touched out of order or by two tasks at once.

use std::collections::{HashMap, HashSet};

use stencilc_compiler::layout::Layout;
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::SweepId;
use stencilc_compiler::traversal::for_each_strip;
use stencilc_compiler::traversal::time_tiled::{Task, TimeTiling};
use stencilc_compiler::{EntityRef, Planned};

use crate::touches::{How, Sweeps, Touch, points};

/// A step and one of its sweeps. Their order is the program's.
type Turn = (u32, SweepId);

#[derive(Clone, Copy)]
struct Visit {
    turn: Turn,
    phase: usize,
    task: usize,
}

/// The touches of one kind that one element has had so far.
#[derive(Default)]
struct Visits {
    latest: Option<Turn>,
    phase: usize,
    /// The first task of that phase, and whether there is another.
    tasks: Option<(usize, bool)>,
}

impl Visits {
    fn add(&mut self, Visit { turn, phase, task }: Visit) {
        self.tasks = match self.tasks.filter(|_| self.phase == phase) {
            Some((first, are_more)) => Some((first, are_more || first != task)),
            None => Some((task, false)),
        };
        (self.latest, self.phase) = (self.latest.max(Some(turn)), phase);
    }

    fn races(&self, visit: Visit) -> bool {
        self.phase == visit.phase && self.tasks.is_some_and(|tasks| tasks != (visit.task, false))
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
        let Element {
            read,
            written,
            rewritten,
        } = self;
        let is_late = |earlier: &Visits| earlier.latest > Some(visit.turn);
        let violation = match how {
            How::Rewritten if written.races(visit) => Some("may undo another task's write"),
            How::Written if rewritten.races(visit) => {
                Some("may be undone by another task's row end")
            }
            How::Rewritten => None,
            _ if written.races(visit) || how == How::Written && read.races(visit) => {
                Some("races with another task")
            }
            _ if is_late(written) || how == How::Written && is_late(read) => {
                Some("comes after a later sweep")
            }
            _ => None,
        };
        match how {
            How::Read => read.add(visit),
            How::Written => written.add(visit),
            How::Rewritten => rewritten.add(visit),
        }
        violation.map_or(Ok(()), Err)
    }
}

pub fn verify(
    planned @ Planned { plan, schedule, .. }: &Planned,
    layouts: &[Layout],
    walk: &TimeTiling,
) -> Result<(), String> {
    let mut buffers = vec![(0..schedule.buffers.len()).collect::<Vec<_>>()];
    for step in 0..plan.time_block as usize {
        buffers.push(
            schedule
                .renamed
                .values()
                .map(|&slot| buffers[step][slot.index()])
                .collect(),
        );
    }
    let sweeps = Sweeps::new(planned, layouts);
    let mut elements: HashMap<(usize, i64), Element> = HashMap::new();
    let mut done = HashSet::new();
    for (phase, tasks) in walk.phases.iter().enumerate() {
        for (task, work) in tasks.iter().enumerate() {
            for (turn @ (step, sweep), region) in in_order(walk, work, planned, &layouts[0]) {
                let sweep = &schedule.sweeps[sweep];
                if !sweep.region.contains(&region)
                    || !points(region).all(|at| done.insert((turn, at)))
                {
                    return Err(format!(
                        "some of {region} of {turn:?} is done twice, or is not in its sweep"
                    ));
                }
                let touches = sweeps.touches(sweep, &region);
                let written = touches.iter().filter(|touch| touch.how == How::Written);
                let written: HashSet<_> =
                    written.map(|touch| (touch.slot, touch.element)).collect();
                for slot in sweeps.targets(sweep) {
                    assert!(
                        points(region)
                            .all(|at| written.contains(&(slot, sweeps.element(slot, at)))),
                        "{region}"
                    );
                }
                for Touch { slot, element, how } in touches {
                    let state = elements
                        .entry((buffers[step as usize][slot.index()], element))
                        .or_default();
                    state.touch(how, Visit { turn, phase, task }).map_err(|violation| {
                        format!("{region} of {turn:?} {violation} on element {element} of slot {slot}")
                    })?;
                }
            }
        }
    }
    let all = plan.time_block as f64
        * schedule
            .sweeps
            .values()
            .map(|sweep| sweep.region.volume())
            .sum::<f64>();
    if done.len() as f64 == all {
        Ok(())
    } else {
        Err(format!("{} of {all} points are done", done.len()))
    }
}

fn in_order(
    walk: &TimeTiling,
    task: &Task,
    Planned { plan, schedule, .. }: &Planned,
    layout: &Layout,
) -> Vec<(Turn, Region)> {
    let mut all = Vec::new();
    walk.for_each_tile(task, |tile| {
        for piece in &task.pieces {
            if let Some(region) = piece.within(tile, &schedule.sweeps[piece.sweep]) {
                for_each_strip(&region, plan, layout, |strip| {
                    assert!(!strip.is_empty(), "{region:?} has an empty strip");
                    all.push(((piece.pass, piece.sweep), *strip));
                });
            }
        }
    });
    all
}
