//! Measures this machine in about ten seconds, with no counters and no privileges.
//!
//! Every figure comes from many short trials, taken in rounds that spread them over the whole time, so that a
//! neighbour's burst of work spoils a few trials of each figure and not all of one.

mod capacity;
mod cold;
mod figure;
mod fit;
mod instructions;
mod kernel;
mod latency;
mod links;
mod load;
mod loops;
mod samples;
mod scaling;
mod statistics;
mod stencils;
mod streams;
mod team;
mod tlb;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::time::{Duration, Instant};

use stencilc_compiler::machine::Machine;

use self::cold::ColdParts;
pub use self::fit::{adjust, loss};
use self::instructions::InstructionTimes;
use self::latency::LatencyTimes;
use self::links::LinkTimes;
use self::load::BackgroundLoad;
use self::scaling::ScalingTimes;
use self::streams::StreamTimes;
use self::tlb::PageTimes;
use crate::host;

const ROUNDS_TIME: Duration = Duration::from_millis(1200);
const MIN_ROUNDS: usize = 3;
/// With less, a loop would not leave the caches.
const MIN_BUFFER_BYTES: usize = 48 << 20;
/// What is filled at most, for the sake of one very large cache.
const MAX_BUFFER_BYTES: u64 = 3 << 29;
/// Threads that slow each other more than this have met work that the system does not show, such as another guest's.
const CREDIBLE_TEAM_SLOWDOWN: f64 = 1.4;

pub struct Calibration {
    pub machine: Machine,
    pub quality: Quality,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quality {
    Good,
    /// Other work was running, so the machine may be faster than it seemed.
    UnderLoad,
    /// Nothing could be measured.
    Generic,
}

pub fn calibrate() -> Calibration {
    let cores = host::cores();
    let mut generic = Machine {
        name: host::cpu_name(),
        ..Machine::generic(host::isa(), cores, &host::caches(cores))
    };
    (generic.memory.nodes, generic.memory.remote) = host::nodes();
    let mut load = BackgroundLoad::new(team::largest(cores));
    let measured = measure(generic.clone(), &mut load);
    let Some(mut machine) = measured.filter(|machine| machine.validate().is_ok()) else {
        return Calibration {
            machine: generic,
            quality: Quality::Generic,
        };
    };
    let quality = if load.was_busy() {
        // The slowdown is that of the other work, which the description will outlive.
        machine.team_slowdown = 1.0;
        Quality::UnderLoad
    } else if machine.team_slowdown > CREDIBLE_TEAM_SLOWDOWN {
        Quality::UnderLoad
    } else {
        Quality::Good
    };
    Calibration { machine, quality }
}

/// Whether this process has its cores to itself just now. It takes a few hundredths of a second to tell.
pub fn is_quiet() -> bool {
    let mut load = BackgroundLoad::new(team::largest(host::cores()));
    (0..3).all(|_| !load.look())
}

/// None if there is not enough memory, or threads cannot be had.
fn measure(mut machine: Machine, load: &mut BackgroundLoad) -> Option<Machine> {
    let mut data = kernel::buffer(buffer_bytes(&machine, host::process_room().bytes)?)?;
    capacity::measure(&mut machine, &mut data);

    let mut instructions = InstructionTimes::new(machine.isa);
    let mut links = LinkTimes::new(&machine, data.len());
    let mut scaling = ScalingTimes::new(&machine);
    let mut latencies = LatencyTimes::new(&machine)?;
    let mut streams = StreamTimes::new();
    let mut pages = PageTimes::new(&machine, data.len());
    let mut cold = ColdParts::default();
    let start = Instant::now();
    let mut rounds = 0;
    while rounds < MIN_ROUNDS || start.elapsed() < ROUNDS_TIME {
        rounds += 1;
        // The quick figures get a round before each of the others' trials.
        for turn in 0..=machine.caches.len() {
            instructions.round(&mut data);
            latencies.round(&data);
            pages.round(&data);
            streams.round(&mut data, &mut cold);
            match turn {
                0 => scaling.round(&mut data)?,
                level => links.round(level, &mut data, &mut cold),
            }
        }
        load.look();
    }
    // The others count in cycles of the clock that this finds.
    instructions.describe(&mut machine);
    pages.describe(&mut machine);
    latencies.describe(&mut machine);
    streams.describe(&mut machine);
    links.describe(&mut machine);
    scaling.describe(&mut machine);
    let memory_bytes = data.len();
    drop(data);
    stencils::correct(&machine, memory_bytes, load)
}

/// Several times all last-level caches, within what there is time to fill and memory to spare.
fn buffer_bytes(machine: &Machine, free: u64) -> Option<usize> {
    let last = machine.caches.last()?;
    let all_last = last.bytes * machine.cores.div_ceil(last.shared_by) as u64;
    let most = (machine.cores as u64 * (16 << 20)).clamp(384 << 20, 1 << 30);
    // One thread must outgrow its own cache, however long that takes: a large Xeon has 300 MiB.
    let least = (3 * last.bytes).clamp(128 << 20, MAX_BUFFER_BYTES);
    let bytes = (4 * all_last).min(most).max(least).min(free / 2) as usize;
    (bytes >= MIN_BUFFER_BYTES).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    #[test]
    fn the_buffer_leaves_memory_to_spare() {
        let machine = Machine::generic(Isa::Avx2, 2, &[]);
        assert_eq!(buffer_bytes(&machine, u64::MAX), Some(128 << 20));
        assert_eq!(buffer_bytes(&machine, 128 << 20), Some(64 << 20));
        assert_eq!(buffer_bytes(&machine, 64 << 20), None);
    }

    #[test]
    fn the_buffer_outgrows_a_very_large_cache() {
        let mut machine = Machine::generic(Isa::Avx512, 2, &[]);
        machine.caches[2].bytes = 300 << 20;
        assert_eq!(buffer_bytes(&machine, u64::MAX), Some(900 << 20));
    }

    #[test]
    fn calibration_gives_a_description_that_can_be_saved() {
        let Calibration { machine, quality } = calibrate();
        assert_ne!(quality, Quality::Generic);
        assert_eq!(
            (machine.isa, machine.memory.bandwidth_gb.len()),
            (host::isa(), host::cores())
        );
        assert_eq!(Machine::from_toml(&machine.to_toml()).unwrap(), machine);
    }
}
