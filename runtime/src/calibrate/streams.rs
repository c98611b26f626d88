//! How many streams the hardware prefetchers follow, from loops that add more and more arrays from memory.

use stencilc_compiler::machine::Machine;

use super::cold::ColdParts;
use super::samples::{Sample, StarOutput, StarShape};
use super::statistics::{median, undisturbed};

const COUNTS: [usize; 12] = [12, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 80];
/// Every core follows the first so many of those.
const FOLLOWED_COUNTS: usize = 2;
/// Of all arrays of a loop.
const BYTES: usize = 6 << 20;
/// A loop is crowded if a line takes so many times as long as among few streams.
const CROWDED: f64 = 1.25;

struct TimedStreams {
    count: usize,
    sample: Sample,
    /// For a line, in each round.
    seconds: Vec<f64>,
}

/// Empty where we cannot generate code.
pub struct StreamTimes(Vec<TimedStreams>);

impl StreamTimes {
    pub fn new() -> StreamTimes {
        let timed = |count| {
            let shape = StarShape::new(0, count, 0, StarOutput::None);
            Some(TimedStreams {
                count,
                sample: Sample::new(shape, BYTES, 0)?,
                seconds: Vec::new(),
            })
        };
        let all: Option<Vec<_>> = COUNTS.into_iter().map(timed).collect();
        StreamTimes(all.unwrap_or_default())
    }

    pub fn round(&mut self, data: &mut [u8], cold: &mut ColdParts) {
        for timed in &mut self.0 {
            let seconds = timed.sample.time(cold.next(data, BYTES));
            timed.seconds.push(seconds / timed.count as f64);
        }
    }

    pub fn describe(&self, machine: &mut Machine) {
        if self.0.is_empty() {
            return;
        }
        let seconds = self.0.iter().map(|timed| undisturbed(&timed.seconds));
        machine.prefetch.streams = followed(&seconds.collect::<Vec<_>>());
    }
}

/// From the seconds for a line at each of the [`COUNTS`]: halfway from the last count that is not crowded to the next.
/// A slow count before that one is noise.
fn followed(seconds: &[f64]) -> f64 {
    let among_few = median(seconds[..FOLLOWED_COUNTS].to_vec());
    let is_followed = |&time: &f64| time <= CROWDED * among_few;
    let last = seconds.iter().rposition(is_followed).unwrap_or(0);
    let next = COUNTS.get(last + 1).unwrap_or(&COUNTS[last]);
    (COUNTS[last] + next) as f64 / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_knee_is_found_past_a_slow_trial() {
        let time = |count| if count > 32 || count == 24 { 9.0 } else { 4.0 };
        assert_eq!(followed(&COUNTS.map(time)), 34.0);
        assert_eq!(followed(&COUNTS.map(|_| 4.0)), 80.0);
    }
}
