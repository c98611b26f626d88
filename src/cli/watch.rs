//! `--stop-on-nan`: when to look at the fields, so that looking costs a percent or two of a run.

use stencilc::Simulation;

use super::console::{Failure, Result};

/// At first every step is looked at, until about so many points have been: some hundredths of a second.
const FREE_POINTS: f64 = (1 << 24) as f64;
/// What stopping and looking costs beyond the points themselves, in points.
const OVERHEAD_POINTS: f64 = 4096.0;
/// A look costs as much as a few steps.
const STEPS_PER_LOOK: f64 = 256.0;

/// Its schedule goes by the whole grid and by no clock, so that ranks keep together and a run can be repeated.
pub struct NanWatch {
    /// The `t` up to which every step is looked at.
    close_until: u64,
    period: u64,
    /// The `t` of the last look.
    finite_at: u64,
}

impl NanWatch {
    pub fn new(sim: &Simulation) -> Result<NanWatch> {
        let points: f64 = sim.program().checked().grid().iter().map(|&(_, size)| size as f64).product();
        let cost = points + OVERHEAD_POINTS;
        let mut watch = NanWatch {
            close_until: sim.step() + if points < FREE_POINTS / 256.0 { (FREE_POINTS / cost) as u64 } else { 0 },
            period: ((STEPS_PER_LOOK * cost / points.max(256.0)) as u64)
                .next_multiple_of(sim.program().plan().time_block),
            finite_at: sim.step(),
        };
        watch.look(sim).map(|()| watch)
    }

    /// The steps from `t` to the next look.
    pub fn steps_to_next(&self, t: u64) -> u64 {
        if t < self.close_until { 1 } else { (self.finite_at + self.period).saturating_sub(t) }
    }

    pub fn is_due(&self, t: u64) -> bool {
        t <= self.close_until || self.steps_to_next(t) == 0
    }

    pub fn look(&mut self, sim: &Simulation) -> Result {
        let (broken, t) = (sim.not_finite(), sim.step());
        if broken.is_empty() {
            self.finite_at = t;
            return Ok(());
        }
        let when = match t - self.finite_at {
            0 => format!("at the start, t = {t}"),
            1 => format!("at t = {t}"),
            _ => format!("at t = {t}; all was finite at t = {}", self.finite_at),
        };
        Err(Failure::Other(format!("NaN or infinity in {} {when}", quoted(&broken))))
    }
}

pub fn quoted(names: &[impl AsRef<str>]) -> String {
    names.iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
}
