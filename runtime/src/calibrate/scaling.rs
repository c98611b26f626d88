//! What several threads get: memory bandwidth, the cost of a barrier, and how many whole cores they are worth.

use std::time::{Duration, Instant};

use stencilc_compiler::machine::{LINE_BYTES, Machine, Seconds};

use super::kernel::MicroKernel;
use super::loops::{Probe, STEP_BYTES};
use super::samples::{Sample, StarOutput, StarShape};
use super::statistics::{median, rounded, undisturbed};
use super::team;
use crate::threads::ThreadPool;

/// Two and four lines loaded for each one evicted, as most stencils have.
const MIXES: [StarShape; 2] = [
    StarShape::COPY,
    StarShape::new(0, 3, 0, StarOutput::Separate),
];
const BANDWIDTH_TIME: Duration = Duration::from_millis(15);
/// Roughly what one thread goes through in a second.
const THREAD_BYTES: f64 = 10e9;
const SHORT_TIME: Duration = Duration::from_millis(3);
const BARRIERS: usize = 16;
const MULTIPLY_REPEATS: usize = 3000;
/// A smaller loss on all cores is noise, or a slightly lower clock.
const WHOLE_CORES: f64 = 0.85;
/// A barrier this many times slower than a typical one has waited for the scheduler.
const PREEMPTED_BARRIER: f64 = 20.0;

/// Each list of seconds has an entry for each round.
pub struct ScalingTimes {
    /// Thread counts in rising order, each with its seconds for a byte.
    bandwidth: Vec<(usize, Vec<f64>)>,
    /// Among all threads.
    barrier: Vec<f64>,
    /// A loop that keeps a core's multipliers busy. None where we cannot generate code.
    multiply: Option<MicroKernel>,
    /// Its seconds on one thread, and on all at once. Those are longer where threads share cores.
    multiply_alone: Vec<f64>,
    multiply_together: Vec<f64>,
}

impl ScalingTimes {
    pub fn new(machine: &Machine) -> ScalingTimes {
        let most = team::largest(machine.cores);
        ScalingTimes {
            bandwidth: thread_counts(most)
                .into_iter()
                .map(|threads| (threads, Vec::new()))
                .collect(),
            barrier: Vec::new(),
            multiply: MicroKernel::probe(Probe::Multiply, machine.isa.widest_bits()),
            multiply_alone: Vec::new(),
            multiply_together: Vec::new(),
        }
    }

    fn most_threads(&self) -> usize {
        self.bandwidth.last().map_or(1, |(threads, _)| *threads)
    }

    /// None if threads cannot be had.
    pub fn round(&mut self, data: &mut [u8]) -> Option<()> {
        for (threads, seconds) in &mut self.bandwidth {
            seconds.push(mean_seconds_per_byte(*threads, data)?);
        }
        let most = self.most_threads();
        self.barrier.push(seconds_per_barrier(most)?);
        if let Some(kernel) = &self.multiply {
            self.multiply_alone.push(seconds_on_each(kernel, 1, data)?);
            self.multiply_together
                .push(seconds_on_each(kernel, most, data)?);
        }
        Some(())
    }

    /// Other work on the machine looks like a lack of cores. The description outlives that work, so where the threads
    /// did not get the cores that the system says there are, it assumes typical scaling.
    pub fn describe(&self, machine: &mut Machine) {
        let barrier = machine.cycles(Seconds(median(self.barrier.clone()))).0;
        let were_preempted = barrier > PREEMPTED_BARRIER * machine.barrier_cycles;
        if !were_preempted {
            machine.barrier_cycles = rounded(barrier).max(1.0);
        }

        let best = |seconds: &[f64]| seconds.iter().copied().reduce(f64::min);
        let efficiency = match (best(&self.multiply_alone), best(&self.multiply_together)) {
            (Some(alone), Some(together)) => alone / together,
            _ => 1.0,
        };
        // Hardware threads explain no more than this.
        let least_efficiency = 1.0 / machine.caches[0].shared_by as f64;
        if efficiency < WHOLE_CORES {
            machine.effective_cores =
                rounded(machine.cores as f64 * efficiency.max(least_efficiency));
        }

        let mut measured: Vec<(usize, f64)> = self
            .bandwidth
            .iter()
            .map(|(threads, seconds)| (*threads, 1e-9 / undisturbed(seconds)))
            .collect();
        if were_preempted || efficiency < WHOLE_CORES * least_efficiency {
            let alone = measured[0].1;
            for (threads, gb) in &mut measured {
                *gb = gb.max(alone * (*threads as f64).sqrt());
            }
        }
        machine.memory.bandwidth_gb = interpolate(&measured, machine.cores);
    }
}

/// As a time block has them: one that starts and ends it, and one before its wedges.
fn seconds_per_barrier(threads: usize) -> Option<f64> {
    let mut thread_pool = ThreadPool::new(threads).ok()?;
    let start = Instant::now();
    let mut seconds = Vec::new();
    thread_pool.make_ready().ok()?;
    while seconds.len() < team::MIN_TRIALS || start.elapsed() < SHORT_TIME {
        let before = Instant::now();
        for _ in 0..BARRIERS / 2 {
            thread_pool.run(threads, &|member| _ = member.barrier());
        }
        seconds.push(before.elapsed().as_secs_f64() / BARRIERS as f64);
    }
    Some(median(seconds))
}

fn part_bytes(data: &[u8], threads: usize) -> usize {
    data.len() / threads / LINE_BYTES * LINE_BYTES
}

fn parts(data: &mut [u8], threads: usize) -> impl Iterator<Item = &mut [u8]> {
    data.chunks_mut(part_bytes(data, threads)).take(threads)
}

/// Of a probe that so many threads run at once.
fn seconds_on_each(kernel: &MicroKernel, threads: usize, data: &mut [u8]) -> Option<f64> {
    let seconds = team::trials(parts(data, threads).collect(), SHORT_TIME, |part, _| {
        kernel.time(part, STEP_BYTES, MULTIPLY_REPEATS);
    })?;
    Some(median(seconds))
}

/// Over the [`MIXES`] that can be run.
fn mean_seconds_per_byte(threads: usize, data: &mut [u8]) -> Option<f64> {
    let mut times = Vec::new();
    for mix in MIXES {
        if let Some(sample) = Sample::new(mix, part_bytes(data, threads), 0) {
            times.push(seconds_per_byte(&sample, threads, data)?);
        }
    }
    Some(times.iter().sum::<f64>() / times.len() as f64)
}

fn seconds_per_byte(sample: &Sample, threads: usize, data: &mut [u8]) -> Option<f64> {
    // Besides the lines that are read, one is allocated and one evicted.
    let bytes = (sample.stream.loads.len() + 2) as f64
        * LINE_BYTES as f64
        * sample.piece_units()
        * threads as f64;
    // Every timing starts at the same pieces. A large cache would keep them unless it goes on through the rest.
    let lap = Duration::from_secs_f64(part_bytes(data, threads) as f64 / THREAD_BYTES);
    let parts = parts(data, threads).map(|part| (part, 0)).collect();
    let seconds = team::trials(parts, BANDWIDTH_TIME.max(lap), |(part, piece), _| {
        sample.time_piece(part, *piece);
        *piece += 1;
    })?;
    Some(median(seconds) / bytes)
}

/// Powers of two, then `most`.
fn thread_counts(most: usize) -> Vec<usize> {
    (0..)
        .map(|power| 1 << power)
        .take_while(|&threads| threads < most)
        .chain([most])
        .collect()
}

/// The bandwidth for 1 to `cores` threads. It never falls, since more threads can always do what fewer did.
fn interpolate(measured: &[(usize, f64)], cores: usize) -> Vec<f64> {
    let at = |threads: usize| match measured.windows(2).find(|pair| threads <= pair[1].0) {
        Some(&[(from, low), (to, high)]) => {
            low + (high - low) * (threads - from) as f64 / (to - from) as f64
        }
        _ => measured[measured.len() - 1].1,
    };
    let mut rising = Vec::with_capacity(cores);
    let mut most = 0.0_f64;
    for threads in 1..=cores {
        most = most.max(at(threads));
        rising.push(rounded(most));
    }
    rising
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    /// Two threads that together get no more done than one.
    fn described(threads_per_core: usize, barrier_seconds: f64) -> (f64, f64, Vec<f64>) {
        let mut machine = Machine::generic(Isa::Avx2, 2, &[]);
        machine.caches[0].shared_by = threads_per_core;
        let times = ScalingTimes {
            bandwidth: vec![(1, vec![1e-10]), (2, vec![1e-10])],
            barrier: vec![barrier_seconds],
            multiply: None,
            multiply_alone: vec![1.0],
            multiply_together: vec![2.0],
        };
        times.describe(&mut machine);
        (
            machine.effective_cores,
            machine.barrier_cycles,
            machine.memory.bandwidth_gb,
        )
    }

    #[test]
    fn hardware_threads_are_described_but_other_work_is_not() {
        assert_eq!(described(2, 1e-7), (1.0, 300.0, vec![10.0, 10.0]));
        assert_eq!(described(1, 1e-4), (2.0, 1000.0, vec![10.0, 14.1]));
    }

    #[test]
    fn counts_between_those_measured_are_interpolated() {
        assert_eq!(
            (thread_counts(1), thread_counts(6)),
            (vec![1], vec![1, 2, 4, 6])
        );
        assert_eq!(interpolate(&[(1, 10.0)], 1), [10.0]);
        let measured = [(1, 10.0), (2, 18.0), (4, 30.0), (6, 28.0)];
        assert_eq!(
            interpolate(&measured, 7),
            [10.0, 18.0, 24.0, 30.0, 30.0, 30.0, 30.0]
        );
    }
}
