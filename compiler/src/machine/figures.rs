//! What the model knows of a machine.
//!
//! The fields are the keys of its description, and hold plain numbers as the file does: times are core cycles unless a
//! name says otherwise. The methods give them their [units](super::units).

use serde::{Deserialize, Serialize};

use super::assumptions::Assumptions;
use super::fitted::Fitted;
use super::isa::Isa;
use super::units::{Bytes, BytesPerSecond, Cycles, LINE_BYTES, Lines, Seconds};
use crate::program::Precision;

pub const MAX_CACHES: usize = 4;
pub const CACHE_NAMES: [&str; MAX_CACHES] = ["L1", "L2", "L3", "L4"];
/// The version of the TOML format that this release writes.
pub const FORMAT: u32 = 3;

/// The points in a cache line.
pub fn line_points(precision: Precision) -> i64 {
    (LINE_BYTES / precision.bytes()) as i64
}

/// LUPs in a unit of work: one cache line of results.
pub fn unit(precision: Precision) -> f64 {
    line_points(precision) as f64
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// The version of the TOML format.
    pub format: u32,
    pub name: String,
    #[serde(default, rename = "ideal")]
    pub assumptions: Assumptions,
    pub clock_ghz: f64,
    /// Hardware threads count as cores.
    pub cores: usize,
    /// How many cores' worth of work they do when all run at once: about half where they are hardware threads.
    pub effective_cores: f64,
    /// How much longer the slowest of several threads takes than one thread alone.
    #[serde(default = "no_slowdown")]
    pub team_slowdown: f64,
    pub isa: Isa,
    /// Instructions that a core starts in a cycle.
    pub issue_width: f64,
    /// Waiting instructions that a core can look past, to start on the next turn of a loop.
    #[serde(default = "typical_reorder_buffer", rename = "window")]
    pub reorder_buffer: f64,
    /// Load instructions run beside transfers between caches instead of adding to them.
    pub loads_overlap: bool,
    /// One barrier among all cores.
    pub barrier_cycles: f64,
    /// One entry for each SIMD width of the instruction set, scalar (0 bits) included.
    pub instructions: Vec<Throughput>,
    /// From L1 outwards.
    pub caches: Vec<Cache>,
    pub memory: Memory,
    #[serde(default)]
    pub prefetch: Prefetch,
    #[serde(default)]
    pub tlb: Tlb,
    pub network: Network,
    #[serde(default, skip_serializing_if = "Fitted::is_built_in")]
    pub fitted: Fitted,
}

/// What prefetching gains and loses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prefetch {
    /// The part of the stalls at the start of a stream that prefetch instructions leave.
    pub in_rows: f64,
    /// The same in strips. It is above 1 on cores whose own prefetchers lose more by strips than the instructions gain.
    pub in_strips: f64,
    /// The part of memory's time that preloads leave.
    pub preload: f64,
    /// The streams that the hardware follows.
    pub streams: f64,
    /// With many more streams, each line from beyond L2 takes `1 + crowding` times as long.
    pub crowding: f64,
    /// Among very many streams, each line from L2 takes so many times as long as alone.
    pub crowding_in_l1: f64,
}

impl Default for Prefetch {
    fn default() -> Prefetch {
        Prefetch {
            in_rows: 0.5,
            in_strips: 0.8,
            preload: 0.86,
            streams: 34.0,
            crowding: 1.0,
            crowding_in_l1: 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tlb {
    /// The memory that its pages cover.
    pub reach_bytes: u64,
    /// Cycles for a page that it lacks.
    pub miss: f64,
}

impl Default for Tlb {
    fn default() -> Tlb {
        Tlb {
            reach_bytes: 8 << 20,
            miss: 20.0,
        }
    }
}

/// What a figure that formats 1 and 2 lack is read as, until it is given a [typical](super::typical) value.
pub(super) const fn absent() -> f64 {
    f64::MIN
}

// The defaults of keys that format 1 lacks.

pub const fn typical_ways() -> usize {
    8
}

fn one_node() -> usize {
    1
}

pub(super) fn typical_reorder_buffer() -> f64 {
    96.0
}

fn no_slowdown() -> f64 {
    1.0
}

impl Machine {
    /// The costs at a SIMD width (0 is scalar), or at the nearest width that is described.
    pub fn throughput(&self, bits: u32) -> &Throughput {
        let nearest = self
            .instructions
            .iter()
            .min_by_key(|costs| costs.bits.abs_diff(bits));
        nearest.expect("every machine describes scalar instructions")
    }

    /// What `threads` threads move to and from memory between them.
    pub fn memory_bandwidth(&self, threads: usize) -> BytesPerSecond {
        let by_threads = &self.memory.bandwidth_gb;
        BytesPerSecond(by_threads[threads.clamp(1, by_threads.len()) - 1] * 1e9)
    }

    /// At the best thread count.
    pub fn peak_memory_bandwidth(&self) -> BytesPerSecond {
        BytesPerSecond(self.memory.bandwidth_gb.iter().copied().fold(0.0, f64::max) * 1e9)
    }

    /// The index of the cache whose link leads to memory.
    pub fn last_cache(&self) -> usize {
        self.caches.len() - 1
    }

    /// The index of the largest cache that a core is taken to have to itself: L2, if there is one.
    pub fn private_cache(&self) -> usize {
        self.last_cache().min(1)
    }

    /// What one of `threads` threads can count on of a cache, where 0 is L1.
    pub fn share(&self, level: usize, threads: usize) -> Bytes {
        let cache = &self.caches[level];
        // The system gives each thread a core's inner caches to itself for as long as it can.
        let sharers = if level < self.last_cache() {
            threads.saturating_mul(cache.shared_by).div_ceil(self.cores)
        } else {
            threads
        };
        let share = Bytes(cache.usable_bytes as f64) / sharers.clamp(1, cache.shared_by) as f64;
        if cache.victim && level > 0 {
            // It holds no line that the cache inside it has.
            share + self.share(level - 1, threads)
        } else {
            share
        }
    }

    /// Of a load from a cache, where 0 is L1, or from memory, which is the level after the last cache.
    pub fn latency(&self, level: usize) -> Cycles {
        match self.caches.get(level) {
            Some(cache) => Cycles(cache.latency),
            None => Cycles(self.memory.latency),
        }
    }

    /// "L1", "L2" and so on, then "memory".
    pub fn level_name(&self, level: usize) -> &'static str {
        if level < self.caches.len() {
            CACHE_NAMES[level]
        } else {
            "memory"
        }
    }

    pub fn seconds(&self, time: Cycles) -> Seconds {
        Seconds(time.0 / (self.clock_ghz * 1e9))
    }

    pub fn cycles(&self, time: Seconds) -> Cycles {
        Cycles(time.0 * self.clock_ghz * 1e9)
    }

    /// The time in which `data` moves at a bandwidth.
    pub fn moving(&self, data: Bytes, bandwidth: BytesPerSecond) -> Cycles {
        Cycles(data.0 * self.clock_ghz * 1e9 / bandwidth.0)
    }

    /// The MLUP/s of one thread that takes so long for a unit of work.
    pub fn mlups(&self, time: Cycles, precision: Precision) -> f64 {
        unit(precision) / self.seconds(time).0 / 1e6
    }

    /// This machine with its cores and caches at another clock. Memory keeps its speed.
    pub fn at_clock(mut self, clock_ghz: f64) -> Machine {
        let ratio = clock_ghz / self.clock_ghz;
        self.clock_ghz = clock_ghz;
        self.memory.streaming_store *= ratio;
        self.memory.latency *= ratio;
        if let Some(last) = self.caches.last_mut() {
            last.link.load *= ratio;
            last.link.evict *= ratio;
        }
        self
    }
}

/// Cycles per instruction at one SIMD width, in a stream of independent ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Throughput {
    /// 0 is scalar.
    pub bits: u32,
    /// As in a stencil's loop, which on some cores is slower than in a run of consecutive addresses.
    pub load: f64,
    /// A load that straddles two cache lines.
    pub split_load: f64,
    pub store: f64,
    /// A store of some lanes of a vector.
    #[serde(default = "absent")]
    pub masked_store: f64,
    /// A gather of f64 from L1. Where there is no such instruction, nothing uses it.
    #[serde(default = "absent")]
    pub gather: f64,
    pub add: f64,
    /// An FMA too.
    pub multiply: f64,
    /// An even mix of adds and multiplies: half of either where they have pipes of their own.
    pub mixed: f64,
    pub shuffle: f64,
    /// An instruction that any vector pipe can run.
    pub logic: f64,
    pub divide_f32: f64,
    pub divide_f64: f64,
    pub sqrt_f32: f64,
    pub sqrt_f64: f64,
    /// The cycles until an add's result can be used.
    pub add_latency: f64,
    /// The same for a divide in f64.
    #[serde(default = "absent")]
    pub divide_latency: f64,
}

impl Throughput {
    /// Gathers take about as long for each lane in both precisions.
    pub fn gathered_lane(&self) -> f64 {
        self.gather / f64::from(self.bits / 64).max(1.0)
    }

    pub fn divide(&self, precision: Precision) -> f64 {
        match precision {
            Precision::F32 => self.divide_f32,
            Precision::F64 => self.divide_f64,
        }
    }

    pub fn square_root(&self, precision: Precision) -> f64 {
        match precision {
            Precision::F32 => self.sqrt_f32,
            Precision::F64 => self.sqrt_f64,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub bytes: u64,
    /// What a program can count on, which is less where strangers share the cache.
    pub usable_bytes: u64,
    #[serde(default = "typical_ways")]
    pub ways: usize,
    /// Cores that share one such cache.
    pub shared_by: usize,
    /// Takes every line that the cache inside it drops, clean or dirty.
    pub victim: bool,
    /// Cycles from the start of a load that this cache serves until its value can be used.
    #[serde(default = "absent")]
    pub latency: f64,
    /// The link to the next level outwards, as one core sees it.
    pub link: Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// Cycles for a line that moves towards the core.
    pub load: f64,
    /// Cycles for a line that moves away from it.
    pub evict: f64,
    /// The two directions run at once.
    pub duplex: bool,
    /// Runs beside the other terms instead of adding to them.
    pub overlaps: bool,
    /// Overlap may be partial. If this link takes as long as everything inside it, this part of its time adds to that.
    pub exposed: f64,
}

impl Link {
    pub fn loading(&self, lines: Lines) -> Cycles {
        Cycles(lines.0 * self.load)
    }

    pub fn evicting(&self, lines: Lines) -> Cycles {
        Cycles(lines.0 * self.evict)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    /// In 1e9 bytes a second, write-allocates included, for 1, 2, ... threads. The last holds for any more.
    pub bandwidth_gb: Vec<f64>,
    /// Cycles for a line that one core writes with streaming stores.
    pub streaming_store: f64,
    /// Cycles from the start of a load that no cache serves until its value can be used, if the TLB has its page.
    #[serde(default = "absent")]
    pub latency: f64,
    /// NUMA nodes, of which a socket has at least one.
    #[serde(default = "one_node")]
    pub nodes: usize,
    /// How many times as long a line takes from another node.
    #[serde(default = "no_slowdown")]
    pub remote: f64,
}

impl Memory {
    /// The time in which one core writes `lines` with streaming stores.
    pub fn streaming(&self, lines: Lines) -> Cycles {
        Cycles(lines.0 * self.streaming_store)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub latency_microseconds: f64,
    /// In 1e9 bytes a second.
    pub bandwidth_gb: f64,
}

impl Network {
    pub fn latency(&self) -> Seconds {
        Seconds(self.latency_microseconds * 1e-6)
    }

    pub fn bandwidth(&self) -> BytesPerSecond {
        BytesPerSecond(self.bandwidth_gb * 1e9)
    }
}
