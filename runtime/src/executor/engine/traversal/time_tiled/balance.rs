//! Moves the cuts between the workers' tasks, so that cores of unequal speed do not wait for the slowest.
//!
//! Each worker keeps one box, and with it its caches and pages. All segments follow one set of [speeds](super::speeds), so
//! those that have the same split keep the same boxes. No result depends on a cut.

use stencilc_compiler::traversal::time_tiled::TimeTiling;

use super::speeds::Speeds;
use crate::code::bounds::check_bounds;
use crate::executor::engine::launch::Launch;
use crate::executor::site::Site;

/// A shorter time block would notice the reading of the clock, and shows overheads more than speeds.
const LEAST_TIMED_SECONDS: f64 = 30e-6;
/// After such a one, so many of its segment are not timed.
const UNTIMED_BLOCKS: u32 = 255;

pub struct Balance {
    workers: usize,
    measured: Speeds,
    /// Those that the cuts follow. `None` for as long as the workers have seemed equal.
    speeds: Option<Vec<f64>>,
    segments: Vec<SegmentBalance>,
}

#[derive(Default)]
struct SegmentBalance {
    /// In place of the executable's tiling, which has even cuts. Its pieces stay inside their buffers.
    uneven: Option<TimeTiling>,
    /// Each worker's, in the tiling that is in use. Empty until that has been made for the present speeds.
    shares: Vec<f64>,
    /// The time blocks until the next that is timed.
    untimed: u32,
}

impl Balance {
    pub fn new(site: &Site) -> Balance {
        let compiled = site.compiled();
        let workers = compiled.workers();
        let mut segments = Vec::new();
        segments.resize_with(compiled.segments.len(), SegmentBalance::default);
        Balance {
            workers,
            measured: Speeds::equal(workers),
            speeds: site.speeds.clone(),
            segments,
        }
    }

    /// Only where each worker has one box can a cut move work from one to another.
    fn applies_to(&self, launch: &Launch) -> bool {
        let plan = launch.plan;
        self.workers > 1 && plan.workers == self.workers && plan.tasks() == self.workers
    }

    /// The tiling for a launch whose executable has the `even` one, and whether to [note](Balance::note) its times.
    pub fn tiling<'a>(
        &'a mut self,
        launch: &Launch,
        even: &'a TimeTiling,
    ) -> (&'a TimeTiling, bool) {
        if !self.applies_to(launch) {
            return (even, false);
        }
        let segment = &mut self.segments[launch.block.segment];
        if segment.shares.is_empty() {
            segment.uneven = self
                .speeds
                .as_ref()
                .and_then(|speeds| uneven_tiling(launch, speeds));
            segment.shares = segment.uneven.as_ref().unwrap_or(even).shares(self.workers);
        }
        let is_timed = segment.untimed == 0;
        segment.untimed = segment.untimed.saturating_sub(1);
        (segment.uneven.as_ref().unwrap_or(even), is_timed)
    }

    /// `seconds` has the time that each worker spent on its tasks in the launch.
    pub fn note(&mut self, launch: &Launch, seconds: &[f64]) {
        let segment = &mut self.segments[launch.block.segment];
        if seconds.iter().all(|&own| own < LEAST_TIMED_SECONDS) {
            segment.untimed = UNTIMED_BLOCKS;
        } else if let Some(speeds) = self.measured.note(&segment.shares, seconds) {
            self.speeds = Some(speeds.to_vec());
            for segment in &mut self.segments {
                segment.shares.clear();
            }
        }
    }
}

/// `None` if a piece would leave its buffers, which only a bug could cause. The even tiling then serves.
fn uneven_tiling(launch: &Launch, speeds: &[f64]) -> Option<TimeTiling> {
    let Launch { plan, schedule, .. } = *launch;
    let compiled = launch.site.compiled();
    let owned = compiled.shares.places(compiled.rank, schedule);
    let tiling = TimeTiling::for_speeds(plan, schedule, compiled.layout(), owned, speeds);
    let pieces = tiling.tasks().flat_map(|task| &task.pieces);
    let stays_inside = check_bounds(schedule, &compiled.layouts, pieces).is_ok();
    debug_assert!(stays_inside);
    stays_inside.then_some(tiling)
}
