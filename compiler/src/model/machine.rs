//! What the model knows of a machine. Times are core cycles unless a name says otherwise.

use serde::{Deserialize, Serialize};

pub const LINE_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// The version of the TOML format.
    pub format: u32,
    pub name: String,
    pub clock_ghz: f64,
    pub cores: usize,
    pub isa: Isa,
    /// Instructions that a core starts in a cycle.
    pub issue_width: f64,
    /// One barrier among all cores.
    pub barrier_cycles: f64,
    /// One entry for each SIMD width of the instruction set, scalar (0 bits) included.
    pub instructions: Vec<Throughput>,
    /// From L1 outwards.
    pub caches: Vec<Cache>,
    pub memory: Memory,
    pub network: Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    Sse,
    /// 256 bits without FMA.
    Avx,
    /// With FMA.
    Avx2,
    /// F, DQ and VL.
    Avx512,
    Neon,
}

impl Isa {
    pub fn widest_bits(self) -> u32 {
        match self {
            Isa::Sse | Isa::Neon => 128,
            Isa::Avx | Isa::Avx2 => 256,
            Isa::Avx512 => 512,
        }
    }

    pub fn has_fma(self) -> bool {
        matches!(self, Isa::Avx2 | Isa::Avx512 | Isa::Neon)
    }
}

/// Cycles per instruction at one SIMD width, in a stream of independent ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Throughput {
    pub bits: u32,
    pub load: f64,
    /// A load that straddles two cache lines.
    pub split_load: f64,
    pub store: f64,
    pub add: f64,
    /// An FMA too.
    pub multiply: f64,
    /// An even mix of adds and multiplies: half of either where they have pipes of their own.
    pub mixed: f64,
    pub shuffle: f64,
    pub divide_f32: f64,
    pub divide_f64: f64,
    pub sqrt_f32: f64,
    pub sqrt_f64: f64,
    pub add_latency: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub bytes: u64,
    /// What a program can count on, which is less where strangers share the cache.
    pub usable_bytes: u64,
    /// Cores that share one such cache.
    pub shared_by: usize,
    /// Takes every line that the cache inside it drops, clean or dirty.
    pub victim: bool,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    /// In 1e9 bytes a second, write-allocates included, for 1, 2, ... threads. The last holds for any more.
    pub bandwidth_gb: Vec<f64>,
    /// Cycles for a line that one core writes with streaming stores.
    pub streaming_store: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub latency_microseconds: f64,
    pub bandwidth_gb: f64,
}
