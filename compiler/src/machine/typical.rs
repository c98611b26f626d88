//! Typical values for the figures that earlier formats lack, where those follow from the figures that they have.

use super::figures::{Machine, absent};
use super::isa::Isa;

/// What memory takes longer than the last cache.
const MEMORY_NANOSECONDS: f64 = 75.0;
/// Without mask registers, a masked store is microcoded on AMD's cores, and takes as long as so many plain ones.
const MICROCODED_STORE: f64 = 6.0;
/// No core's divider is done with a vector of f64 sooner.
const LEAST_DIVIDE_LATENCY: f64 = 13.0;

/// In cycles, for each lane of a gather. AMD's cores do it in microcode.
const INTEL_GATHER: f64 = 0.7;
const MICROCODED_GATHER: f64 = 1.5;

impl Machine {
    pub(super) fn with_typical_figures(mut self) -> Machine {
        let fill = |figure: &mut f64, typical: f64| {
            if *figure == absent() {
                *figure = typical;
            }
        };
        let masks_are_cheap = self.isa == Isa::Avx512 || self.name.contains("Intel");
        let masked = if masks_are_cheap {
            1.0
        } else {
            MICROCODED_STORE
        };
        let gathered_lane = if self.name.contains("Intel") {
            INTEL_GATHER
        } else {
            MICROCODED_GATHER
        };
        for costs in &mut self.instructions {
            let lanes = f64::from(costs.bits / 64).max(1.0);
            fill(&mut costs.gather, lanes * gathered_lane);
            fill(&mut costs.masked_store, masked * costs.store);
            let divide = costs.divide_f64.max(LEAST_DIVIDE_LATENCY);
            fill(&mut costs.divide_latency, divide);
        }
        let mut last_cache = 0.0;
        for (level, cache) in self.caches.iter_mut().enumerate() {
            fill(&mut cache.latency, cache_latency(level, cache.bytes));
            last_cache = cache.latency;
        }
        let beyond = (MEMORY_NANOSECONDS * self.clock_ghz).round();
        fill(&mut self.memory.latency, last_cache + beyond);
        self
    }
}

/// In cycles. An L3 of 32 MiB takes about 50, and the larger ones of servers are spread over more of the chip.
fn cache_latency(level: usize, bytes: u64) -> f64 {
    match level {
        0 => 5.0,
        1 => 15.0,
        _ => {
            let size = bytes as f64 / f64::from(32 << 20);
            (50.0 * size.powf(0.4)).clamp(35.0, 150.0).round()
        }
    }
}
