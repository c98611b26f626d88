//! What keeps the links between caches from their full speed.
//!
//! A stall is given as the lines that its link could have loaded meanwhile.

use super::demand::Demand;
use super::ecm::{ByLevel, Ecm, Traffic};
use super::in_core::InCore;
use super::levels::{self, Capacity};
use crate::machine::{Cycles, Lines, Machine};
use crate::vector::prefetch::Ahead;

/// docs/model.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallCause {
    OtherNodes,
    Preloads,
    HalfLines,
    NoPrefetches,
    Latency,
    Strips,
    ManyStreams,
    ShortStreams,
    Tlb,
    RowEnds,
}

impl StallCause {
    /// As `explain` spells it.
    pub fn name(self) -> &'static str {
        match self {
            StallCause::OtherNodes => "other nodes",
            StallCause::Preloads => "preloads",
            StallCause::HalfLines => "half lines",
            StallCause::NoPrefetches => "no prefetches",
            StallCause::Latency => "latency",
            StallCause::Strips => "strips",
            StallCause::ManyStreams => "many streams",
            StallCause::ShortStreams => "short streams",
            StallCause::Tlb => "the TLB",
            StallCause::RowEnds => "row ends",
        }
    }
}

/// What one cause does to one link.
#[derive(Clone, Copy)]
pub(super) struct Hindrance {
    cause: StallCause,
    link: usize,
    loss: Loss,
}

#[derive(Clone, Copy)]
enum Loss {
    /// The link stands idle for the time of so many lines.
    Stall(Lines),
    /// All that it does takes so many times as long.
    Factor(f64),
}

impl Hindrance {
    /// `traffic` has an entry for each link.
    pub fn apply(self, traffic: &mut [Traffic]) {
        let link = &mut traffic[self.link];
        match self.loss {
            Loss::Stall(lines) => link.stalled += lines,
            Loss::Factor(factor) => link.delay = (1.0 + link.delay) * factor - 1.0,
        }
    }
}

impl Demand {
    /// The time by which the transfers would be shorter without each cause, the greatest first.
    pub fn stalls(&self, machine: &Machine) -> Vec<(StallCause, Cycles)> {
        let unhindered = self.unhindered_traffic(machine);
        let mut hindrances = Vec::new();
        self.visit_hindrances(&unhindered, machine, |hindrance| hindrances.push(hindrance));
        let transfers_without = |absent: Option<StallCause>| -> Cycles {
            let mut traffic: ByLevel<Traffic> = unhindered.clone();
            for hindrance in &hindrances {
                if Some(hindrance.cause) != absent {
                    hindrance.apply(&mut traffic);
                }
            }
            let ecm = Ecm::new(InCore::default(), &traffic, machine);
            ecm.transfers.into_iter().sum()
        };

        let with_all = transfers_without(None);
        let mut stalls: Vec<(StallCause, Cycles)> = Vec::new();
        for &Hindrance { cause, .. } in &hindrances {
            if stalls.iter().all(|&(listed, _)| listed != cause) {
                stalls.push((cause, with_all - transfers_without(Some(cause))));
            }
        }
        stalls.retain(|&(_, time)| time > Cycles::ZERO);
        stalls.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.name().cmp(b.0.name())));
        stalls
    }

    /// `traffic` is the unhindered traffic on each link.
    pub(super) fn visit_hindrances(
        &self,
        traffic: &[Traffic],
        machine: &Machine,
        mut visit: impl FnMut(Hindrance),
    ) {
        let memory = traffic.len() - 1;
        let weight = machine.assumptions.stall_weight;
        let preloaded = self.preloaded_share(machine);

        let mut slow_memory = |cause, factor| {
            visit(Hindrance {
                cause,
                link: memory,
                loss: Loss::Factor(factor),
            })
        };
        slow_memory(StallCause::OtherNodes, self.remoteness);
        let by_preloads = preloaded * (machine.prefetch.preload - 1.0);
        slow_memory(StallCause::Preloads, 1.0 + weight * by_preloads);
        if self.turn < Lines(1.0) {
            let all_lines = self.streamed + traffic[memory].loaded;
            let streamed_share = self.streamed / all_lines.max(Lines(1.0));
            let by_half_lines = (machine.fitted.half_line_trips - 1.0) * streamed_share;
            slow_memory(StallCause::HalfLines, 1.0 + weight * by_half_lines);
        }

        self.visit_stalls(traffic, machine, |cause, link, lines| {
            // A preload waits for its page as any load does.
            let hidden = if link == memory && cause != StallCause::Tlb {
                machine.fitted.hidden_by_preloads * preloaded
            } else {
                0.0
            };
            visit(Hindrance {
                cause,
                link,
                loss: Loss::Stall(weight * lines * (1.0 - hidden)),
            })
        });
    }

    /// Calls `stall` with each cause, its link, and the lines that it loses there without preloads.
    fn visit_stalls(
        &self,
        traffic: &[Traffic],
        machine: &Machine,
        mut stall: impl FnMut(StallCause, usize, Lines),
    ) {
        let crowd = self.crowd(traffic[0].loaded, machine);
        let lookahead = self.lookahead(traffic, machine);
        let unannounced = match self.prefetch {
            None => StallCause::NoPrefetches,
            Some(_) => StallCause::Latency,
        };
        for (link, &Traffic { loaded, .. }) in traffic.iter().enumerate() {
            // In a crowd, prefetch instructions would only wait for the same buffers.
            let late = lookahead.late_part(link, machine) * (1.0 - crowd);
            stall(
                unannounced,
                link,
                loaded * machine.fitted.unannounced * late,
            );
            let in_each_strip = if link == 0 {
                machine.fitted.lost_in_a_strip_by_l1
            } else {
                machine.fitted.lost_in_a_strip
            };
            stall(
                StallCause::Strips,
                link,
                loaded / self.strip * in_each_strip,
            );
            if link > 0 {
                // A wider turn asks for more lines at once.
                let crowding = machine.prefetch.crowding * self.turn.0.max(1.0).sqrt();
                stall(StallCause::ManyStreams, link, loaded * crowd * crowding);
            }
        }

        let in_l1 = self.crowd_in_l1(traffic[0].loaded, machine);
        let crowding_in_l1 = (machine.prefetch.crowding_in_l1 - 1.0).max(0.0);
        let lost = traffic[0].loaded * in_l1 * crowding_in_l1;
        stall(StallCause::ManyStreams, 0, lost);

        let memory = traffic.len() - 1;
        let left_by_prefetches = match self.prefetch {
            None => 1.0,
            Some(Ahead::InTheRow) => machine.prefetch.in_rows,
            Some(Ahead::InTheNextRows | Ahead::InTheNextPlanes(_)) => machine.prefetch.in_strips,
        };
        let starts = (left_by_prefetches * traffic[memory].loaded + self.streamed) / self.run;
        stall(
            StallCause::ShortStreams,
            memory,
            starts * machine.fitted.lost_at_a_start,
        );
        for link in 1..memory {
            let starts = left_by_prefetches * traffic[link].loaded / self.run;
            let lost = starts * machine.fitted.lost_at_a_start_in_a_cache;
            stall(StallCause::ShortStreams, link, lost);
        }

        let one_line = machine.caches[memory].link.loading(Lines(1.0));
        let page_misses = levels::page_misses(&self.levels, machine);
        stall(StallCause::Tlb, memory, Lines(page_misses / one_line));

        let streamed_ends = self.streamed.0 * self.row_ends;
        stall(
            StallCause::RowEnds,
            memory,
            streamed_ends * machine.fitted.lost_at_a_row_end,
        );
    }

    /// The part of the lines from memory that preloads bring in and that are still there when they are wanted.
    fn preloaded_share(&self, machine: &Machine) -> f64 {
        let Some(preload) = self.preload else {
            return 0.0;
        };
        // A preloaded line waits in L2, for half of a tile's time in the mean.
        let l2 = Capacity::of(machine, machine.private_cache(), self.sharing);
        preload.share * l2.hits(preload.tile / 2.0)
    }

    /// From 0 for a single stream that misses L1, towards 1 for very many. They compete for the buffers of its misses.
    fn crowd_in_l1(&self, l1_misses: Lines, machine: &Machine) -> f64 {
        let others = (self.block_rows * l1_misses.0 - 1.0).max(0.0);
        others / (others + machine.fitted.half_a_crowd_in_l1)
    }

    /// From 0 if the hardware prefetchers follow all streams, to 1 if there are far too many.
    fn crowd(&self, l1_misses: Lines, machine: &Machine) -> f64 {
        // Each stream passes one line in a unit of work, so lines count the streams of a row.
        let l1_hits = self.levels[0].loaded - l1_misses;
        let streams = self.block_rows * (l1_misses + machine.fitted.followed_hits * l1_hits).0;
        ((streams - machine.prefetch.streams) / machine.fitted.crowding_streams).clamp(0.0, 1.0)
    }
}
