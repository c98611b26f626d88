//! What keeps the links between caches from their full speed.

use super::demand::Demand;
use super::ecm::{Ecm, InCore, Traffic};
use super::levels::{self, Room};
use crate::machine::Machine;
use crate::vector::prefetch::Ahead;

// Stalls are in the time of a line on their link.
/// What hardware prefetchers lose where a stream from memory starts anew.
const LOST_AT_A_START: f64 = 20.0;
/// What they lose beyond L2 on each row of a strip, which is too short for them.
const LOST_IN_A_STRIP: f64 = 4.3;
/// The same on the link to L1.
const LOST_IN_A_STRIP_BY_L1: f64 = 4.5;
/// The ends of a streamed row are stored in the ordinary way, and each waits for a line of its own.
const ROW_END: f64 = 10.0;
/// What a line loses that no instruction has asked for.
const UNANNOUNCED: f64 = 0.07;
/// Streams beyond those that the prefetchers follow crowd the others more and more, up to so many.
const CROWDING_STREAMS: f64 = 4.0;
/// The part of the streams that hit in L1 which take up a prefetcher all the same.
const FOLLOWED_HITS: f64 = 0.85;
/// Half a streamed line may leave for memory before the next turn writes the rest.
const HALF_LINES: f64 = 2.0;
/// The part of memory's stalls that pass while the tile before is computed.
const HIDDEN_BY_PRELOADS: f64 = 0.6;

#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// The link stands idle for the time of so many lines.
    Stall(f64),
    /// All that it does takes so many times as long.
    Factor(f64),
}

impl Effect {
    pub fn apply(self, traffic: &mut Traffic) {
        match self {
            Effect::Stall(lines) => traffic.stalled += lines,
            Effect::Factor(factor) => traffic.delay = (1.0 + traffic.delay) * factor - 1.0,
        }
    }
}

impl Demand {
    /// Visits each with its cause and its link, given the lines on each link.
    pub(super) fn hindrances(
        &self,
        all: &[Traffic],
        machine: &Machine,
        mut visit: impl FnMut(&'static str, usize, Effect),
    ) {
        let (last, figures) = (all.len() - 1, machine.prefetch);
        visit("other nodes", last, Effect::Factor(self.remoteness));
        let weight = machine.assumptions.stall_weight;
        // A preloaded tile waits in L2, for half of a tile's time in the mean.
        let room = Room::of(machine, last.min(1), self.sharing);
        let early = self
            .preload
            .map_or(0.0, |own| own.share * room.hits(own.tile_bytes / 2.0));
        visit(
            "preloads",
            last,
            Effect::Factor(1.0 + weight * early * (figures.preload - 1.0)),
        );
        let streamed_share = self.streamed / (self.streamed + all[last].loaded).max(1.0);
        visit(
            "half lines",
            last,
            Effect::Factor(
                1.0 + weight
                    * (HALF_LINES - 1.0)
                    * f64::from(self.turn_lines < 1.0)
                    * streamed_share,
            ),
        );

        let mut stall = |cause, link, lines: f64| {
            visit(
                cause,
                link,
                Effect::Stall(
                    weight
                        * if link == last {
                            lines * (1.0 - HIDDEN_BY_PRELOADS * early)
                        } else {
                            lines
                        },
                ),
            )
        };
        let (unannounced, left) = match self.prefetch {
            None => (UNANNOUNCED, 1.0),
            Some(Ahead::InTheRow) => (0.0, figures.in_rows),
            Some(Ahead::InTheNextRows | Ahead::InTheNextPlanes(_)) => (0.0, figures.in_strips),
        };
        let streams = self.block_rows
            * (all[0].loaded + FOLLOWED_HITS * (self.levels[0].loaded - all[0].loaded));
        let crowd = ((streams - figures.streams) / CROWDING_STREAMS).clamp(0.0, 1.0);
        for (link, Traffic { loaded, .. }) in all.iter().enumerate() {
            // In a crowd, prefetch instructions only wait for the same buffers.
            stall("no prefetches", link, loaded * unannounced * (1.0 - crowd));
            stall(
                "strips",
                link,
                loaded
                    * if link > 0 {
                        LOST_IN_A_STRIP
                    } else {
                        LOST_IN_A_STRIP_BY_L1
                    }
                    / self.strip,
            );
            // A wider turn asks for more lines at once.
            let crowding = if link > 0 {
                figures.crowding * self.turn_lines.max(1.0).sqrt()
            } else {
                0.0
            };
            stall("many streams", link, loaded * crowd * crowding);
        }
        stall(
            "short streams",
            last,
            (left * all[last].loaded + self.streamed) * LOST_AT_A_START / self.run,
        );
        stall(
            "the TLB",
            last,
            levels::page_misses(&self.levels, machine) / machine.caches[last].link.load,
        );
        stall("row ends", last, self.streamed * self.row_ends * ROW_END);
    }

    /// The cycles by which the transfers would be shorter without each cause, the greatest first.
    pub fn stalls(&self, machine: &Machine) -> Vec<(&'static str, f64)> {
        let (all, mut effects) = (self.traffic(machine), Vec::new());
        self.hindrances(&all, machine, |cause, link, effect| {
            effects.push((cause, link, effect))
        });
        let without = |missing: &str| -> f64 {
            let mut all: Vec<_> = all
                .iter()
                .map(|&own| Traffic {
                    stalled: 0.0,
                    delay: 0.0,
                    ..own
                })
                .collect();
            effects
                .iter()
                .filter(|own| own.0 != missing)
                .for_each(|&(_, link, effect)| effect.apply(&mut all[link]));
            Ecm::new(InCore::default(), &all, machine)
                .transfers
                .iter()
                .sum()
        };
        let mut stalls: Vec<_> = effects
            .iter()
            .map(|&(cause, ..)| (cause, without("") - without(cause)))
            .collect();
        stalls.retain(|&(_, cycles)| cycles > 0.0);
        stalls.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
        stalls.dedup();
        stalls
    }
}
