//! The reach of the TLB and the cost of a miss, on pages like those of the fields.
//!
//! A huge page needs one entry only if a virtual machine's host has made it huge too, so no table of the CPU can tell.

use std::hint::black_box;
use std::time::Instant;

use stencilc_compiler::machine::{LINE_BYTES, Machine, Seconds, Tlb};

use super::kernel::PAGE_BYTES;
use super::statistics::{rounded, undisturbed};

/// The lines of so many pages fit in the outer caches.
const PAGES: [usize; 6] = [512, 1024, 2048, 4096, 8192, 16384];
const BEYOND_ANY_TLB: usize = 8192;
const TRIALS: usize = 2;
const LOADS: usize = 1 << 14;
/// A miss that seems cheaper is noise.
const LEAST_MISS: f64 = 1.0;
/// One that seems dearer has missed the caches too.
const MOST_MISS: f64 = 60.0;

/// Seconds for each load of a chain through `count` lines, which are `stride` apart and in no order that can be foreseen.
/// Both are powers of two.
fn chase(data: &[u8], count: usize, stride: usize) -> f64 {
    let zero = black_box(0);
    let mut index = 0;
    let mut seconds = Vec::with_capacity(TRIALS);
    for _ in 0..TRIALS {
        let start = Instant::now();
        // This loop calls nothing, which in a test's build would hide the misses.
        let mut left = LOADS;
        while left > 0 {
            left -= 1;
            // The lines are spread over their pages, or they would all fall into one cache set.
            let within_page = ((index + index / 64) * LINE_BYTES) & (stride - 1);
            let loaded = data[index * stride + within_page] as usize;
            // This visits every index in turn. `loaded & zero` makes the next load wait for this one.
            index = (index * 29 + 1 + (loaded & zero)) & (count - 1);
        }
        black_box(index);
        seconds.push(start.elapsed().as_secs_f64() / LOADS as f64);
    }
    undisturbed(&seconds)
}

/// For each number of pages, the best seconds so far for a line on each, and for as many lines side by side.
pub struct PageTimes(Vec<(usize, [f64; 2])>);

impl PageTimes {
    pub fn new(machine: &Machine, buffer_bytes: usize) -> PageTimes {
        // More lines would leave L2 in one of the two chains and not in the other, which costs far more than a page.
        let l2 = machine.caches[machine.private_cache()].bytes as usize;
        let most = (l2 / 2 / LINE_BYTES)
            .max(BEYOND_ANY_TLB)
            .min(buffer_bytes / PAGE_BYTES);
        let fitting = PAGES.into_iter().filter(|&pages| pages <= most);
        PageTimes(fitting.map(|pages| (pages, [f64::INFINITY; 2])).collect())
    }

    pub fn round(&mut self, data: &[u8]) {
        for (pages, [apart, side_by_side]) in &mut self.0 {
            *apart = apart.min(chase(data, *pages, PAGE_BYTES));
            *side_by_side = side_by_side.min(chase(data, *pages, LINE_BYTES));
        }
    }

    pub fn describe(&self, machine: &mut Machine) {
        let mut times = Vec::new();
        for &(pages, [apart, side_by_side]) in &self.0 {
            times.push((pages, apart - side_by_side));
        }
        describe(&times, machine);
    }
}

/// `times` has the seconds that pages of their own add to a load. The reach is where a fifth of the greatest cost has set in.
fn describe(times: &[(usize, f64)], machine: &mut Machine) {
    let (Some(&(_, least)), Some(&(most_pages, greatest))) = (times.first(), times.last()) else {
        return;
    };
    let threshold = least + (greatest - least) / 5.0;
    let last_fast = times.iter().rfind(|&&(_, seconds)| seconds < threshold);
    let pages = last_fast.map_or(most_pages, |&(pages, _)| pages);
    let miss = rounded(
        machine
            .cycles(Seconds(greatest - least))
            .0
            .clamp(LEAST_MISS, MOST_MISS),
    );
    machine.tlb = Tlb {
        // Halfway to the first slow size.
        reach_bytes: (pages * PAGE_BYTES * 3 / 2) as u64,
        miss,
    };
}

#[cfg(test)]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    #[test]
    fn the_reach_lies_between_the_last_fast_size_and_the_first_slow_one() {
        let mut machine = Machine::generic(Isa::Avx2, 1, &[]);
        describe(
            &[
                (512, 2e-9),
                (1024, 2e-9),
                (2048, 3e-9),
                (4096, 10e-9),
                (8192, 12e-9),
            ],
            &mut machine,
        );
        assert_eq!(
            machine.tlb,
            Tlb {
                reach_bytes: 12 << 20,
                miss: 30.0
            }
        );
        describe(&[(512, 1e-10), (1024, 0.0)], &mut machine);
        assert_eq!(machine.tlb.miss, LEAST_MISS);
        describe(&[(512, 0.0), (1024, 1e-7)], &mut machine);
        assert_eq!(machine.tlb.miss, MOST_MISS);
    }
}
