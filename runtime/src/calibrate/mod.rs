//! Measures this machine in about four seconds, with no counters and no privileges.
//!
//! Every figure comes from many short trials, taken in rounds that spread them over the whole time, so that a
//! neighbour's burst of work spoils a few trials of each figure and not all of one.

mod capacity;
mod fit;
mod instructions;
mod kernel;
mod links;
mod samples;
mod scaling;
mod stencils;
mod team;
pub mod topology;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::time::{Duration, Instant};

use stencilc_compiler::model::machine::Machine;

use self::instructions::InstructionTimes;
use self::links::LinkTimes;
use self::scaling::ScalingTimes;
use crate::host;

const ROUNDS_TIME: Duration = Duration::from_millis(1000);
const MIN_ROUNDS: usize = 2;
/// With less, a loop would not leave the caches.
const MIN_BUFFER_BYTES: usize = 48 << 20;

pub struct Calibration {
    pub machine: Machine,
    /// If not, some figures are generic ones.
    pub is_complete: bool,
}

pub fn calibrate() -> Calibration {
    let cores = host::cores();
    let generic =
        Machine { name: topology::cpu_name(), ..Machine::generic(host::isa(), cores, &topology::caches(cores)) };
    match measure(generic.clone()).filter(|machine| machine.validate().is_ok()) {
        Some(machine) => Calibration { machine, is_complete: true },
        None => Calibration { machine: generic, is_complete: false },
    }
}

/// None if there is not enough memory, or threads cannot be had.
fn measure(mut machine: Machine) -> Option<Machine> {
    let mut data = kernel::buffer(buffer_bytes(&machine, topology::free_memory())?)?;
    capacity::measure(&mut machine, &mut data);

    let mut instructions = InstructionTimes::new(machine.isa);
    let mut links = LinkTimes::new(&machine, data.len());
    let mut scaling = ScalingTimes::new(&machine);
    let start = Instant::now();
    for _ in (0..).take_while(|&round| round < MIN_ROUNDS || start.elapsed() < ROUNDS_TIME) {
        instructions.round(&mut data);
        links.round(&mut data);
        scaling.round(&mut data)?;
    }
    // The others count in cycles of the clock that this finds.
    instructions.describe(&mut machine);
    links.describe(&mut machine);
    scaling.describe(&mut machine);
    let memory_bytes = data.len();
    drop(data);
    stencils::correct(&machine, memory_bytes)
}

/// Several times all last-level caches, within what there is time to fill and memory to spare.
fn buffer_bytes(machine: &Machine, free: Option<u64>) -> Option<usize> {
    let last = machine.caches.last()?;
    let all_last = last.bytes * machine.cores.div_ceil(last.shared_by) as u64;
    let most = (machine.cores as u64 * (16 << 20)).clamp(384 << 20, 1 << 30);
    let bytes = (4 * all_last).clamp(128 << 20, most).min(free.unwrap_or(u64::MAX) / 2) as usize;
    (bytes >= MIN_BUFFER_BYTES).then_some(bytes)
}

fn quantile(mut values: Vec<f64>, part: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * part).round() as usize]
}

fn median(values: Vec<f64>) -> f64 {
    quantile(values, 0.5)
}

/// The time of a good trial. Noise only adds, but the very best is a moment's luck that no whole run has.
fn undisturbed(seconds: &[f64]) -> f64 {
    quantile(seconds.to_vec(), 0.25)
}

/// To three significant digits, which is more than a measurement has.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::model::machine::Isa;

    use super::*;

    #[test]
    fn the_buffer_leaves_memory_to_spare() {
        let machine = Machine::generic(Isa::Avx2, 2, &[]);
        assert_eq!(buffer_bytes(&machine, None), Some(128 << 20));
        assert_eq!(buffer_bytes(&machine, Some(128 << 20)), Some(64 << 20));
        assert_eq!(buffer_bytes(&machine, Some(64 << 20)), None);
    }

    #[test]
    fn calibration_gives_a_description_that_can_be_saved() {
        let Calibration { machine, is_complete } = calibrate();
        assert!(is_complete);
        assert_eq!((machine.isa, machine.memory.bandwidth_gb.len()), (host::isa(), host::cores()));
        assert_eq!(Machine::from_toml(&machine.to_toml()).unwrap(), machine);
    }
}
