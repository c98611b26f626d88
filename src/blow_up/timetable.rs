//! When to look for NaN and infinity, so that looking costs under 2% of a run.
//!
//! It goes by the whole grid and by steps, so that ranks keep together. Only a process on its own also uses the clock.

use std::time::{Duration, Instant};

/// A look reads each assigned field once, which takes as long as two to four steps in time blocks.
const STEPS_PER_LOOK: f64 = 256.0;
/// What stopping and looking costs beyond the points themselves, in points.
const OVERHEAD_POINTS: f64 = 4096.0;
/// The first calls are looked at however short they are, until so many points have been: a hundredth of a second.
const FREE_POINTS: f64 = (1 << 24) as f64;
const LEAST_FREE_LOOKS: u64 = 8;
/// The share of the wall time since the last look that another may take.
const SHARE_OF_TIME: f64 = 0.015;

pub struct LookTimetable {
    /// The usual steps from one look to the next.
    period: u64,
    /// The steps to the next look, from the last.
    interval: u64,
    free_looks: u64,
    /// The looks that are still to come after single steps.
    close_looks: u64,
    /// When the last look ended, and how long it took. Ranks have none.
    clock: Option<(Instant, Duration)>,
}

impl LookTimetable {
    /// `points` are those of all assigned fields.
    pub fn new(points: f64, time_block: u64, uses_the_clock: bool) -> LookTimetable {
        let cost = points + OVERHEAD_POINTS;
        let period =
            ((STEPS_PER_LOOK * cost / points.max(256.0)) as u64).next_multiple_of(time_block);
        LookTimetable {
            period,
            interval: period,
            free_looks: LEAST_FREE_LOOKS.max((FREE_POINTS / cost) as u64),
            close_looks: 0,
            clock: uses_the_clock.then(|| (Instant::now(), Duration::MAX)),
        }
    }

    /// A mask spreads to other fields in the first steps. Early looks see it settle, so that later growth stands out.
    pub fn look_soon(&mut self) {
        self.interval = 2;
    }

    /// On a small grid, looks after each of the first steps. That also finds a NaN which the next step overwrites.
    pub fn look_closely(&mut self) {
        const LEAST_CLOSE_LOOKS: u64 = 256;
        if self.free_looks >= LEAST_CLOSE_LOOKS {
            self.close_looks = self.free_looks;
            self.interval = 1;
        }
    }

    /// How many of the `wanted` steps to do before the next look, when `unseen` steps have been done since the last.
    pub fn next_stretch(&self, unseen: u64, wanted: u64) -> u64 {
        let to_look = self.interval.saturating_sub(unseen).max(1);
        // A short rest is not worth a look of its own.
        if wanted <= to_look + self.interval / 2 {
            wanted
        } else {
            to_look
        }
    }

    pub fn is_due(&self, unseen: u64) -> bool {
        unseen >= self.interval
    }

    /// Whether a call may end with a look that is not due yet.
    pub fn can_afford_a_look(&mut self) -> bool {
        if self
            .clock
            .is_some_and(|(ended, took)| took <= ended.elapsed().mul_f64(SHARE_OF_TIME))
        {
            return true;
        }
        let is_free = self.free_looks > 0;
        self.free_looks -= u64::from(is_free);
        is_free
    }

    /// Notes a look that began at this time.
    pub fn has_looked(&mut self, began: Instant) {
        self.close_looks = self.close_looks.saturating_sub(1);
        self.interval = if self.close_looks > 0 {
            1
        } else {
            (4 * self.interval).min(self.period)
        };
        if let Some(clock) = &mut self.clock {
            *clock = (Instant::now(), began.elapsed());
        }
    }

    /// Notes the look at the start of a call, which each look at the end of one may bring about.
    pub fn has_also_spent(&mut self, time: Duration) {
        if let Some((_, took)) = &mut self.clock {
            *took = took.saturating_add(time);
        }
    }
}
