//! How far ahead a kernel prefetches along its rows, and how much of a line's latency that hides.
//!
//! A line that is asked for `d` lines ahead has the time in which the loop moves on by `d` lines. So a short turn must look
//! further than a long one, but the lines on their way take room in L1.

use super::demand::Demand;
use super::ecm::Traffic;
use crate::machine::{Cycles, Lines, Machine};
use crate::vector::prefetch::{Ahead, LEAST_LINES_AHEAD};

/// Beyond this, too many requests would pass the end of a tile's rows.
const MOST_LINES_AHEAD: u8 = 16;
/// A level that gives a unit of work less than this does not decide the distance.
const FEW_LINES: Lines = Lines(0.05);

/// The prefetches of one kernel.
pub(super) struct Lookahead {
    /// Along the row.
    pub lines: u8,
    /// From a request to the use of its line. 0 without prefetches.
    lead: Cycles,
}

impl Lookahead {
    /// The part of the latency of the level beyond `link` that is still to wait when the line is wanted.
    pub fn late_part(&self, link: usize, machine: &Machine) -> f64 {
        let latency = machine.latency(link + 1).max(Cycles(1.0));
        (1.0 - self.lead / latency).max(0.0)
    }
}

impl Demand {
    /// For [`RowShape::lines_ahead`](crate::vector::RowShape::lines_ahead).
    pub fn lines_ahead(&self, machine: &Machine) -> u8 {
        self.lookahead(&self.unhindered_traffic(machine), machine)
            .lines
    }

    /// `traffic` is the unhindered traffic on each link.
    pub(super) fn lookahead(&self, traffic: &[Traffic], machine: &Machine) -> Lookahead {
        let mut lines = LEAST_LINES_AHEAD;
        let lead = match self.prefetch {
            None => Cycles::ZERO,
            // Other rows and planes come much later.
            Some(Ahead::InTheNextRows | Ahead::InTheNextPlanes(_)) => Cycles::INFINITY,
            Some(Ahead::InTheRow) => {
                let of_a_line = self.block_rows * self.rough_cycles(traffic, machine);
                let farthest = traffic.iter().rposition(|link| link.loaded >= FEW_LINES);
                let latency = machine.latency(farthest.map_or(0, |link| link + 1));
                // Each stream that comes from beyond L1 holds its lines there.
                let streams = traffic[0].loaded * self.block_rows;
                let room = machine.fitted.prefetched_part_of_l1 * machine.share(0, self.sharing);
                while lines < MOST_LINES_AHEAD
                    && f64::from(lines) * of_a_line < latency
                    && (streams * f64::from(2 * lines)).bytes() <= room
                {
                    lines *= 2;
                }
                f64::from(lines) * of_a_line
            }
        };
        Lookahead { lines, lead }
    }

    /// For a unit of work without stalls: its vector operations, or its loads on all links if those take longer.
    fn rough_cycles(&self, traffic: &[Traffic], machine: &Machine) -> Cycles {
        let operations = self.instructions.adds + self.instructions.multiplies;
        let in_core = Cycles(operations * machine.throughput(self.simd_bits).mixed);
        let mut on_links = Cycles::ZERO;
        for (link, cache) in traffic.iter().zip(&machine.caches) {
            on_links += cache.link.loading(link.loaded);
        }
        in_core.max(on_links)
    }
}
