//! A machine as editable TOML.
//!
//! Invariant: every cost and size of a machine that [`Machine::from_toml`] returns is positive and finite, and no list is
//! empty. The model divides by them and indexes them without further checks.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::assumptions::Assumptions;
use super::figures::{Cache, FORMAT, MAX_CACHES, Machine, Throughput};

/// Wide enough for any machine, and narrow enough that no product of figures overflows.
const FIGURES: RangeInclusive<f64> = 1e-6..=1e9;
const CORES: RangeInclusive<u64> = 1..=1 << 16;
const MIN_CACHE_BYTES: u64 = 1 << 10;
const MAX_CACHE_BYTES: u64 = 1 << 40;

const GUIDE: &str = "\
# A machine description for stencilc, which you may edit. Times are core cycles unless a name says otherwise.
#
# ideal            As in the ECM paper: half of each cache is perfect, nothing stalls, and no unit hinders another.
# effective_cores  How many cores' worth of work they do when all run at once.
# team_slowdown    How much longer the slowest of several threads takes than one thread alone.
# window           Waiting instructions that a core can look past, to start on the next turn of a loop.
# loads_overlap    Load instructions run beside transfers instead of adding to them.
# instructions     Cycles for each in a stream of independent ones, by SIMD width (0 bits is scalar).
# caches           From L1 outwards. Plans count on usable_bytes, and on less of them the fewer ways there are.
# caches.link      To the next level: load and evict are cycles for a 64-byte line, and duplex runs both at once.
#                  One that overlaps runs beside the other terms, but for the part (0 to 1) that is exposed.
# memory           bandwidth_gb is in 1e9 bytes a second for 1, 2, ... threads. streaming_store is cycles for a line.
#                  nodes are NUMA nodes, and a line from another one takes remote times as long.
# prefetch         in_rows and in_strips are the part of the stalls at a stream's start that prefetch instructions
#                  leave, and preload is the part of memory's time that preloads leave. With many more than so many
#                  streams, each line from beyond L2 takes 1 + crowding times as long.
# tlb              The memory that its pages cover, and the cycles for a page that it lacks.
# network          Between the ranks of a cluster. It is never measured.

";

#[derive(Debug, thiserror::Error)]
pub enum DescriptionError {
    #[error("{}", .0.to_string().trim_end())]
    Syntax(#[from] toml::de::Error),
    #[error("it has format {0}, which needs a newer stencilc: this one reads format {FORMAT}")]
    Newer(u32),
    #[error("{0}")]
    Invalid(String),
}

impl Machine {
    pub fn from_toml(text: &str) -> Result<Machine, DescriptionError> {
        // The version comes first, or a newer file would be blamed for its new keys.
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = toml::from_str(text)?;
        if format > FORMAT {
            return Err(DescriptionError::Newer(format));
        }
        let mut machine: Machine = toml::from_str(text)?;
        machine.validate().map_err(DescriptionError::Invalid)?;
        // Format 1 had no key `ideal`, so a copy of a built-in machine is known by its name.
        if format == 1 && Machine::BUILTIN_NAMES.contains(&machine.name.as_str()) {
            machine.assumptions = Assumptions::PAPER;
        }
        machine.format = FORMAT;
        Ok(machine)
    }

    pub fn to_toml(&self) -> String {
        GUIDE.to_owned() + &toml::to_string(self).expect("TOML can hold every field of a machine")
    }

    /// Says which figure the model cannot work with, if any.
    pub fn validate(&self) -> Result<(), String> {
        count("format", self.format.into(), 1..=FORMAT.into())?;
        count("cores", self.cores as u64, CORES)?;
        figures(&[
            ("clock_ghz", self.clock_ghz),
            ("effective_cores", self.effective_cores),
            ("team_slowdown", self.team_slowdown),
            ("issue_width", self.issue_width),
            ("window", self.reorder_buffer),
            ("barrier_cycles", self.barrier_cycles),
            ("memory.streaming_store", self.memory.streaming_store),
            ("memory.remote", self.memory.remote),
            ("prefetch.in_rows", self.prefetch.in_rows),
            ("prefetch.in_strips", self.prefetch.in_strips),
            ("prefetch.preload", self.prefetch.preload),
            ("prefetch.streams", self.prefetch.streams),
            ("prefetch.crowding", self.prefetch.crowding),
            ("tlb.miss", self.tlb.miss),
            (
                "network.latency_microseconds",
                self.network.latency_microseconds,
            ),
            ("network.bandwidth_gb", self.network.bandwidth_gb),
        ])?;
        count("memory.nodes", self.memory.nodes as u64, CORES)?;
        count(
            "tlb.reach_bytes",
            self.tlb.reach_bytes,
            MIN_CACHE_BYTES..=MAX_CACHE_BYTES,
        )?;
        count(
            "the length of memory.bandwidth_gb",
            self.memory.bandwidth_gb.len() as u64,
            CORES,
        )?;
        self.memory
            .bandwidth_gb
            .iter()
            .try_for_each(|&gb| figures(&[("memory.bandwidth_gb", gb)]))?;

        for costs in &self.instructions {
            validate_throughput(costs)
                .map_err(|why| format!("instructions with bits = {}: {why}", costs.bits))?;
        }
        for bits in self.isa.widths() {
            let entries = self
                .instructions
                .iter()
                .filter(|costs| costs.bits == bits)
                .count();
            if entries != 1 {
                let isa = self.isa.name();
                return Err(format!(
                    "{isa} needs one [[instructions]] with bits = {bits}, but there are {entries}"
                ));
            }
        }

        count(
            "the number of caches",
            self.caches.len() as u64,
            1..=MAX_CACHES as u64,
        )?;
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
    figures(&[
        ("load", costs.load),
        ("split_load", costs.split_load),
        ("store", costs.store),
        ("add", costs.add),
        ("multiply", costs.multiply),
        ("mixed", costs.mixed),
        ("shuffle", costs.shuffle),
        ("logic", costs.logic),
        ("divide_f32", costs.divide_f32),
        ("divide_f64", costs.divide_f64),
        ("sqrt_f32", costs.sqrt_f32),
        ("sqrt_f64", costs.sqrt_f64),
        ("add_latency", costs.add_latency),
    ])
}

fn validate_cache(level: usize, cache: &Cache) -> Result<(), String> {
    if level == 0 && cache.victim {
        return Err("victim must be false, since no cache lies inside this one".to_owned());
    }
    count("bytes", cache.bytes, MIN_CACHE_BYTES..=MAX_CACHE_BYTES)?;
    count(
        "usable_bytes",
        cache.usable_bytes,
        MIN_CACHE_BYTES..=cache.bytes,
    )?;
    count("ways", cache.ways as u64, CORES)?;
    count("shared_by", cache.shared_by as u64, CORES)?;
    if !(0.0..=1.0).contains(&cache.link.exposed) {
        return Err(format!(
            "link.exposed must be from 0 to 1, not {:?}",
            cache.link.exposed
        ));
    }
    figures(&[
        ("link.load", cache.link.load),
        ("link.evict", cache.link.evict),
    ])
}

fn figures(named: &[(&str, f64)]) -> Result<(), String> {
    named
        .iter()
        .find(|(_, value)| !FIGURES.contains(value))
        .map_or(Ok(()), |(name, value)| {
            Err(format!(
                "{name} must be from {:e} to {:e}, not {value:?}",
                FIGURES.start(),
                FIGURES.end()
            ))
        })
}

fn count(name: &str, value: u64, range: RangeInclusive<u64>) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!(
        "{name} must be from {} to {}, not {value}",
        range.start(),
        range.end()
    ))
}
