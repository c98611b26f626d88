//! How fast each worker is, judged from the time that it takes for its share of the time blocks.
//!
//! Moving a cut moves lines between caches, and pages away from their NUMA node. So the speeds that are in use change only
//! once two periods in a row agree that others would be clearly better. Equal cores keep their equal shares.

/// What the busiest worker works in a period. It spans several time slices, so that a shared core shows as a slow one.
const PERIOD_SECONDS: f64 = 0.02;
/// New speeds must promise to shorten both periods by this factor.
const LEAST_GAIN: f64 = 1.08;
/// No worker counts as slower than this part of the fastest. It keeps enough work to show when it has recovered.
const LEAST_SPEED: f64 = 0.2;

/// Each list has an entry for each worker. Speeds add up to 1.
pub struct Speeds {
    /// Those by which the work is shared.
    in_use: Vec<f64>,
    /// Those of the last period, unless the speeds in use have changed since.
    last: Option<Vec<f64>>,
    /// Of the present period: the time at work, and the time that a mean worker would have taken for the same.
    seconds: Vec<f64>,
    work: Vec<f64>,
}

impl Speeds {
    pub fn equal(workers: usize) -> Speeds {
        Speeds {
            in_use: vec![1.0 / workers as f64; workers],
            last: None,
            seconds: vec![0.0; workers],
            work: vec![0.0; workers],
        }
    }

    /// Notes that the workers took these `seconds` for their `shares` of a time block. Gives the speeds to use from now on,
    /// if they have changed.
    pub fn note(&mut self, shares: &[f64], seconds: &[f64]) -> Option<&[f64]> {
        let all_seconds: f64 = seconds.iter().sum();
        for worker in 0..self.in_use.len() {
            self.seconds[worker] += seconds[worker];
            self.work[worker] += shares[worker] * all_seconds;
        }
        if greatest(self.seconds.iter().copied()) < PERIOD_SECONDS {
            return None;
        }
        let present = self.end_period();
        let last = self.last.replace(present.clone())?;
        let mean: Vec<f64> = last
            .iter()
            .zip(&present)
            .map(|(a, b)| (a + b) / 2.0)
            .collect();
        for period in [&last, &present] {
            if duration(&self.in_use, period) < LEAST_GAIN * duration(&mean, period) {
                return None;
            }
        }
        self.in_use = mean;
        self.last = None;
        Some(&self.in_use)
    }

    /// The speeds that the period has shown. A worker that had no work counts as a mean one.
    fn end_period(&mut self) -> Vec<f64> {
        let mut speeds = Vec::new();
        for (&work, &seconds) in self.work.iter().zip(&self.seconds) {
            let has_worked = work > 0.0 && seconds > 0.0;
            speeds.push(if has_worked { work / seconds } else { 1.0 });
        }
        self.work.fill(0.0);
        self.seconds.fill(0.0);
        let least = LEAST_SPEED * greatest(speeds.iter().copied());
        let sum: f64 = speeds.iter().map(|speed| speed.max(least)).sum();
        speeds.iter().map(|speed| speed.max(least) / sum).collect()
    }
}

fn greatest(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.fold(0.0, f64::max)
}

/// Until the last worker has done its share.
fn duration(shares: &[f64], speeds: &[f64]) -> f64 {
    greatest(
        shares
            .iter()
            .zip(speeds)
            .map(|(share, speed)| share / speed),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first worker's share after each period, in percent, if the second has these speeds beside the first's 1.
    fn shares_under(seconds_speeds: &[f64]) -> Vec<f64> {
        let mut speeds = Speeds::equal(2);
        let mut shares = vec![0.5; 2];
        let mut history = Vec::new();
        for speed in seconds_speeds {
            let seconds = [shares[0], shares[1] / speed];
            if let Some(changed) = speeds.note(&shares, &seconds) {
                shares = changed.to_vec();
            }
            history.push((100.0 * shares[0]).round());
        }
        history
    }

    #[test]
    fn a_slow_worker_gets_less_until_it_recovers() {
        let shares = shares_under(&[0.5, 0.5, 0.5, 0.5, 1.0, 1.0]);
        assert_eq!(shares, [50.0, 67.0, 67.0, 67.0, 67.0, 50.0]);
    }

    #[test]
    fn noise_and_single_bursts_move_nothing() {
        let shares = shares_under(&[0.9, 0.9, 1.0, 0.3, 1.0, 3.0, 0.3, 1.1, 1.1]);
        assert_eq!(shares, [50.0; 9]);
    }

    #[test]
    fn a_stalled_worker_keeps_some_work() {
        assert_eq!(shares_under(&[1e-3; 4]), [50.0, 83.0, 83.0, 83.0]);
    }
}
