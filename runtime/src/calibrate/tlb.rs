//! The reach of the TLB and the cost of a miss, on pages like those of the fields.
//!
//! A huge page needs one entry only if a virtual machine's host has made it huge too, so no table of the CPU can tell.

use std::hint::black_box;
use std::time::Instant;

use stencilc_compiler::machine::{LINE_BYTES, Machine, Seconds, Tlb};

use super::statistics::{rounded, undisturbed};

const PAGE_BYTES: usize = 4096;
/// The lines of so many pages fit in the outer caches.
const PAGES: [usize; 6] = [512, 1024, 2048, 4096, 8192, 16384];
const TRIALS: usize = 7;
const LOADS: usize = 1 << 15;
/// A miss that seems cheaper is noise.
const LEAST_MISS: f64 = 1.0;

/// Seconds for each load of a chain through `count` lines, which are `stride` apart and in no order that can be foreseen.
fn chase(data: &[u8], count: usize, stride: usize) -> f64 {
    // The buffer's bytes are all alike, which the core cannot know.
    let fill = usize::from(data[0]);
    let mut index = 0;
    let mut seconds = Vec::with_capacity(TRIALS);
    for _ in 0..TRIALS {
        let start = Instant::now();
        for _ in 0..LOADS {
            // The lines are spread over their pages, or they would all fall into one cache set.
            let within_page = (index + index / 64) * LINE_BYTES % stride;
            let loaded = usize::from(data[index * stride + within_page]);
            // This visits every index in turn. `loaded ^ fill` is 0, and makes the next load wait for this one.
            index = (index * 29 + 1 + (loaded ^ fill)) & (count - 1);
        }
        black_box(index);
        seconds.push(start.elapsed().as_secs_f64() / LOADS as f64);
    }
    undisturbed(&seconds)
}

/// For each number of pages, the seconds that a line on each takes beyond as many lines side by side.
pub fn time(data: &[u8]) -> Vec<(usize, f64)> {
    let mut times = Vec::new();
    for pages in PAGES {
        if pages * PAGE_BYTES <= data.len() {
            let apart = chase(data, pages, PAGE_BYTES);
            let side_by_side = chase(data, pages, LINE_BYTES);
            times.push((pages, apart - side_by_side));
        }
    }
    times
}

/// The reach is where a fifth of the greatest cost has set in.
pub fn describe(times: &[(usize, f64)], machine: &mut Machine) {
    let (Some(&(_, least)), Some(&(most_pages, greatest))) = (times.first(), times.last()) else {
        return;
    };
    let threshold = least + (greatest - least) / 5.0;
    let last_fast = times.iter().rfind(|&&(_, seconds)| seconds < threshold);
    let pages = last_fast.map_or(most_pages, |&(pages, _)| pages);
    let miss = rounded(machine.cycles(Seconds(greatest - least)).0.max(LEAST_MISS));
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
    }
}
