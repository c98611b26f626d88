//! The likely cause of a run that was far slower than its prediction.

use stencilc_runtime::host::Usage;

/// A run is explained if it reaches less than this share of the predicted speed.
const SHORTFALL: f64 = 0.5;
/// A shorter run is mostly cold caches and threads, and nobody waits for it.
const LEAST_EXPLAINED_SECONDS: f64 = 0.1;

pub(crate) fn falls_short(seconds: f64, predicted_seconds: f64) -> bool {
    seconds >= LEAST_EXPLAINED_SECONDS && predicted_seconds < SHORTFALL * seconds
}

/// What is known of a run and its surroundings.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence {
    pub seconds: f64,
    /// `None` if the system does not tell, or the run was expected to be too short for it.
    pub usage: Option<Usage>,
    pub workers: usize,
    pub cores: usize,
    pub ranks: usize,
    pub is_interpreted: bool,
    pub keeps_denormals: bool,
    pub is_for_another_machine: bool,
    /// Whether a kernel leaves some arguments of a maths function to scalar code.
    pub has_rare_paths: bool,
    /// Whether all fields were finite at the end.
    pub is_finite: bool,
}

impl Evidence {
    /// What was measured comes before what is only possible.
    pub fn likely_cause(&self) -> String {
        let Usage {
            user_seconds,
            system_seconds,
            pages_from_disk,
        } = self.usage.unwrap_or_default();
        let on_cores = (user_seconds + system_seconds) / (self.seconds * self.workers as f64);
        if self.is_interpreted {
            return "the prediction is for compiled code, and the interpreter ran".into();
        }
        if self.workers > self.cores {
            return format!(
                "{} threads took turns on {} core(s)",
                self.workers, self.cores
            );
        }
        if pages_from_disk > 100.0 {
            return format!("{pages_from_disk} pages came from disk, so memory is short");
        }
        if self.usage.is_some() && on_cores < 0.7 {
            return format!(
                "the threads had their cores only {:.0}% of the time; other work, a CPU quota or writing files took the rest",
                100.0 * on_cores
            );
        }
        if system_seconds > user_seconds {
            return "most of the time went to the system, which maps new pages and shares busy cores".into();
        }
        self.possible_cause().into()
    }

    fn possible_cause(&self) -> &'static str {
        if self.is_for_another_machine {
            "the prediction is for the machine that was named, not for this one"
        } else if !self.is_finite {
            "a field has infinities or NaNs, which sums and maths functions handle slowly"
        } else if self.keeps_denormals {
            "strict arithmetic keeps denormal numbers, which are slow on many CPUs"
        } else if self.ranks > 1 {
            "the ranks waited for one another, or the network is slower than described"
        } else if self.has_rare_paths {
            "a maths function may have had arguments that only its scalar code takes"
        } else {
            "other work may share the memory bandwidth; if not, try `stencilc machine --calibrate` and `--tune`"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_first_that_the_evidence_shows() {
        let used = |user_seconds, pages_from_disk| {
            Some(Usage {
                user_seconds,
                system_seconds: 0.0,
                pages_from_disk,
            })
        };
        let slow = Evidence {
            seconds: 3.0,
            usage: used(6.0, 0.0),
            workers: 2,
            cores: 2,
            is_finite: true,
            ..Evidence::default()
        };
        assert!(falls_short(2.1, 1.0) && !falls_short(1.9, 1.0) && !falls_short(0.01, 1e-5));
        for (evidence, words) in [
            (
                Evidence {
                    usage: used(1.5, 0.0),
                    keeps_denormals: true,
                    ..slow
                },
                "only 25% of the time",
            ),
            (
                Evidence {
                    usage: used(1.5, 9000.0),
                    ..slow
                },
                "9000 pages",
            ),
            (Evidence { workers: 8, ..slow }, "8 threads took turns on 2"),
            (
                Evidence {
                    keeps_denormals: true,
                    ..slow
                },
                "denormal",
            ),
            (slow, "calibrate"),
        ] {
            assert!(evidence.likely_cause().contains(words), "{words}");
        }
    }
}
