//! Whether the model can work with a machine's figures.
//!
//! Invariant: every cost and size of a valid machine is positive and finite, and no list is empty. The model divides by
//! them and indexes them without further checks. Messages name a figure by its key in the description.

use std::ops::RangeInclusive;

use super::figures::{Cache, FORMAT, MAX_CACHES, Machine, Throughput};
use super::fitted::Fitted;

/// Wide enough for any machine, and narrow enough that no product of figures overflows.
const FIGURES: RangeInclusive<f64> = 1e-6..=1e9;
/// For cores, nodes and ways.
const COUNTS: RangeInclusive<u64> = 1..=1 << 16;
const MIN_CACHE_BYTES: u64 = 1 << 10;
const CACHE_BYTES: RangeInclusive<u64> = MIN_CACHE_BYTES..=1 << 40;

impl Machine {
    /// Says which figure the model cannot work with, if any.
    pub fn validate(&self) -> Result<(), String> {
        count("format", self.format.into(), 1..=FORMAT.into())?;
        count("cores", self.cores as u64, COUNTS)?;
        figure("clock_ghz", self.clock_ghz)?;
        figure("effective_cores", self.effective_cores)?;
        figure("team_slowdown", self.team_slowdown)?;
        figure("issue_width", self.issue_width)?;
        figure("window", self.reorder_buffer)?;
        figure("barrier_cycles", self.barrier_cycles)?;
        figure("prefetch.in_rows", self.prefetch.in_rows)?;
        figure("prefetch.in_strips", self.prefetch.in_strips)?;
        figure("prefetch.preload", self.prefetch.preload)?;
        figure("prefetch.streams", self.prefetch.streams)?;
        figure("prefetch.crowding", self.prefetch.crowding)?;
        figure("prefetch.crowding_in_l1", self.prefetch.crowding_in_l1)?;
        figure("tlb.miss", self.tlb.miss)?;
        count("tlb.reach_bytes", self.tlb.reach_bytes, CACHE_BYTES)?;
        figure(
            "network.latency_microseconds",
            self.network.latency_microseconds,
        )?;
        figure("network.bandwidth_gb", self.network.bandwidth_gb)?;
        self.validate_fitted()?;
        self.validate_instructions()?;
        self.validate_caches()?;
        self.validate_memory()
    }

    fn validate_fitted(&self) -> Result<(), String> {
        for constant in Fitted::CONSTANTS {
            let value = (constant.get)(&self.fitted);
            if !constant.range.contains(&value) {
                let name = constant.name;
                let (least, most) = constant.range.clone().into_inner();
                return Err(format!(
                    "fitted.{name} must be from {least} to {most}, not {value:?}"
                ));
            }
        }
        Ok(())
    }

    fn validate_memory(&self) -> Result<(), String> {
        let memory = &self.memory;
        figure("memory.streaming_store", memory.streaming_store)?;
        figure("memory.latency", memory.latency)?;
        figure("memory.remote", memory.remote)?;
        count("memory.nodes", memory.nodes as u64, COUNTS)?;
        let thread_counts = memory.bandwidth_gb.len() as u64;
        count("the length of memory.bandwidth_gb", thread_counts, COUNTS)?;
        for &gb in &memory.bandwidth_gb {
            figure("memory.bandwidth_gb", gb)?;
        }
        Ok(())
    }

    fn validate_instructions(&self) -> Result<(), String> {
        for costs in &self.instructions {
            validate_throughput(costs)
                .map_err(|why| format!("instructions with bits = {}: {why}", costs.bits))?;
        }
        for bits in self.isa.widths() {
            let at_width = self.instructions.iter().filter(|costs| costs.bits == bits);
            let entries = at_width.count();
            if entries != 1 {
                let isa = self.isa.name();
                return Err(format!(
                    "{isa} needs one [[instructions]] with bits = {bits}, but there are {entries}"
                ));
            }
        }
        Ok(())
    }

    fn validate_caches(&self) -> Result<(), String> {
        let caches = self.caches.len() as u64;
        count("the number of caches", caches, 1..=MAX_CACHES as u64)?;
        for (level, cache) in self.caches.iter().enumerate() {
            validate_cache(level, cache)
                .map_err(|why| format!("cache {}: {why}", self.level_name(level)))?;
        }
        Ok(())
    }
}

fn validate_throughput(costs: &Throughput) -> Result<(), String> {
    if ![0, 128, 256, 512].contains(&costs.bits) {
        return Err("bits must be 0, 128, 256 or 512".to_owned());
    }
    figure("load", costs.load)?;
    figure("split_load", costs.split_load)?;
    figure("gather", costs.gather)?;
    figure("store", costs.store)?;
    figure("masked_store", costs.masked_store)?;
    figure("add", costs.add)?;
    figure("multiply", costs.multiply)?;
    figure("mixed", costs.mixed)?;
    figure("shuffle", costs.shuffle)?;
    figure("logic", costs.logic)?;
    figure("divide_f32", costs.divide_f32)?;
    figure("divide_f64", costs.divide_f64)?;
    figure("sqrt_f32", costs.sqrt_f32)?;
    figure("sqrt_f64", costs.sqrt_f64)?;
    figure("add_latency", costs.add_latency)?;
    figure("divide_latency", costs.divide_latency)
}

fn validate_cache(level: usize, cache: &Cache) -> Result<(), String> {
    if level == 0 && cache.victim {
        return Err("victim must be false, since no cache lies inside this one".to_owned());
    }
    count("bytes", cache.bytes, CACHE_BYTES)?;
    count(
        "usable_bytes",
        cache.usable_bytes,
        MIN_CACHE_BYTES..=cache.bytes,
    )?;
    count("ways", cache.ways as u64, COUNTS)?;
    count("shared_by", cache.shared_by as u64, COUNTS)?;
    let exposed = cache.link.exposed;
    if !(0.0..=1.0).contains(&exposed) {
        return Err(format!("link.exposed must be from 0 to 1, not {exposed:?}"));
    }
    figure("latency", cache.latency)?;
    figure("link.load", cache.link.load)?;
    figure("link.evict", cache.link.evict)
}

fn figure(name: &str, value: f64) -> Result<(), String> {
    if FIGURES.contains(&value) {
        return Ok(());
    }
    let (least, most) = FIGURES.into_inner();
    Err(format!(
        "{name} must be from {least:e} to {most:e}, not {value:?}"
    ))
}

fn count(name: &str, value: u64, range: RangeInclusive<u64>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(format!(
        "{name} must be from {least} to {most}, not {value}"
    ))
}
