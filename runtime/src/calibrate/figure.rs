//! The figures of a machine that a fit may move, and the values that make sense for each.

use stencilc_compiler::machine::Machine;

const MIN_LINE_CYCLES: f64 = 0.05;
/// No overlap is perfect. With none exposed, the planner would see no use in a tile that fits an inner cache.
const LEAST_EXPOSED: f64 = 0.15;
/// Endless rows hide more of a link beyond L2 than any stencil does.
pub const LEAST_EXPOSED_BEYOND_L2: f64 = 0.45;
/// At least one part in so many of the last cache is usable.
const MIN_USABLE_SHARE: u64 = 64;
/// The same of a core's own cache, which a stranger's hardware thread may share.
const MIN_USABLE_OWN_SHARE: u64 = 2;
/// Even a core that another hardware thread shares starts so many instructions in a cycle. A fit that wants fewer is
/// making up for something else, and would turn the planner against every instruction.
const LEAST_ISSUED: f64 = 2.5;

/// A number is the index of a cache, where 0 is L1.
#[derive(Clone, Copy)]
pub enum Figure {
    Load(usize),
    Evict(usize),
    Exposed(usize),
    StreamingStore,
    Usable(usize),
    TeamSlowdown,
    PrefetchInRows,
    PrefetchInStrips,
    Preload,
    Crowding,
    CrowdingInL1,
    IssueWidth,
    /// That of all thread counts together.
    Bandwidth,
}

impl Figure {
    pub fn of_links(machine: &Machine) -> Vec<Figure> {
        let mut figures = Vec::new();
        for level in 0..machine.caches.len() {
            figures.extend([
                Figure::Load(level),
                Figure::Evict(level),
                Figure::Exposed(level),
            ]);
        }
        figures.push(Figure::StreamingStore);
        figures
    }

    pub fn get(self, machine: &Machine) -> f64 {
        match self {
            Figure::Load(level) => machine.caches[level].link.load,
            Figure::Evict(level) => machine.caches[level].link.evict,
            Figure::Exposed(level) => machine.caches[level].link.exposed,
            Figure::StreamingStore => machine.memory.streaming_store,
            Figure::Usable(level) => machine.caches[level].usable_bytes as f64,
            Figure::TeamSlowdown => machine.team_slowdown,
            Figure::PrefetchInRows => machine.prefetch.in_rows,
            Figure::PrefetchInStrips => machine.prefetch.in_strips,
            Figure::Preload => machine.prefetch.preload,
            Figure::Crowding => machine.prefetch.crowding,
            Figure::CrowdingInL1 => machine.prefetch.crowding_in_l1,
            Figure::IssueWidth => machine.issue_width,
            Figure::Bandwidth => machine.peak_memory_bandwidth().0 / 1e9,
        }
    }

    /// Sets the nearest value that makes sense.
    pub fn set(self, machine: &mut Machine, value: f64) {
        match self {
            Figure::Load(level) => machine.caches[level].link.load = value.max(MIN_LINE_CYCLES),
            Figure::Evict(level) => machine.caches[level].link.evict = value.max(MIN_LINE_CYCLES),
            Figure::Exposed(level) => {
                let link = &mut machine.caches[level].link;
                let least = match level {
                    _ if !link.overlaps => 0.0,
                    0 => LEAST_EXPOSED,
                    _ => LEAST_EXPOSED_BEYOND_L2,
                };
                link.exposed = value.clamp(least, 1.0);
            }
            Figure::StreamingStore => machine.memory.streaming_store = value.max(MIN_LINE_CYCLES),
            Figure::Usable(level) => {
                let share = if level == machine.last_cache() {
                    MIN_USABLE_SHARE
                } else {
                    MIN_USABLE_OWN_SHARE
                };
                let cache = &mut machine.caches[level];
                cache.usable_bytes = (value as u64).clamp(cache.bytes / share, cache.bytes);
            }
            Figure::TeamSlowdown => machine.team_slowdown = value.clamp(1.0, 2.0),
            Figure::PrefetchInRows => machine.prefetch.in_rows = value.clamp(0.1, 1.0),
            Figure::PrefetchInStrips => machine.prefetch.in_strips = value.clamp(0.1, 4.0),
            Figure::Preload => machine.prefetch.preload = value.clamp(0.75, 2.5),
            Figure::Crowding => machine.prefetch.crowding = value.clamp(0.1, 8.0),
            Figure::CrowdingInL1 => machine.prefetch.crowding_in_l1 = value.clamp(1.0, 8.0),
            Figure::IssueWidth => machine.issue_width = value.clamp(LEAST_ISSUED, 8.0),
            Figure::Bandwidth => {
                let factor = value / self.get(machine);
                for gb in &mut machine.memory.bandwidth_gb {
                    *gb *= factor;
                }
            }
        }
    }

    /// A step scales a figure, except for one that is a part from 0 to 1.
    pub fn moved(self, value: f64, step: f64) -> f64 {
        if let Figure::Exposed(_) = self {
            value + step / 2.0
        } else {
            value * step.exp()
        }
    }

    /// How far a fit has strayed from one value to another, in steps.
    pub fn distance(self, from: f64, to: f64) -> f64 {
        match self {
            Figure::Exposed(_) => 2.0 * (to - from),
            // No loop has measured it before, so its start says little.
            Figure::CrowdingInL1 => 0.25 * (to / from).ln(),
            _ => (to / from).ln(),
        }
    }
}
