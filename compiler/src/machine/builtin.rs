//! Machines that need no measurement: the paper's two, and a typical one of today.

use super::assumptions::Assumptions;
use super::figures::{
    Cache, FORMAT, Link, MAX_CACHES, Machine, Memory, Network, Prefetch, Throughput, Tlb, absent,
    typical_reorder_buffer, typical_ways,
};
use super::fitted::Fitted;
use super::isa::Isa;
use super::units::LINE_BYTES;

// Of a typical machine.
const CLOCK_GHZ: f64 = 3.0;
const CORE_BANDWIDTH_GB: f64 = 16.0;
/// The cycles in which one core gets a line from memory.
const MEMORY_LINE: f64 = LINE_BYTES as f64 * CLOCK_GHZ / CORE_BANDWIDTH_GB;

/// What an operating system reports of a data cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheShape {
    pub bytes: u64,
    pub ways: usize,
    pub shared_by: usize,
    pub victim: bool,
}

impl Machine {
    pub const BUILTIN_NAMES: [&'static str; 2] = ["snb", "ivb"];

    pub fn builtin(name: &str) -> Option<Machine> {
        let text = match name {
            "snb" => include_str!("builtin/snb.toml"),
            "ivb" => include_str!("builtin/ivb.toml"),
            _ => return None,
        };
        Some(Machine::from_toml(text).expect("the built-in descriptions are valid"))
    }

    /// Typical figures, for where nothing can be measured. With no `caches`, those are typical too.
    pub fn generic(isa: Isa, cores: usize, caches: &[CacheShape]) -> Machine {
        let cores = cores.max(1);
        let typical = typical_shapes(cores);
        let shapes = if caches.is_empty() {
            &typical
        } else {
            &caches[..caches.len().min(MAX_CACHES)]
        };
        let bandwidth_on =
            |threads: usize| (1.5 * CORE_BANDWIDTH_GB * (threads as f64).sqrt()).round();
        let machine = Machine {
            format: FORMAT,
            name: "generic".to_owned(),
            assumptions: Assumptions::FITTED,
            clock_ghz: CLOCK_GHZ,
            cores,
            effective_cores: cores as f64,
            team_slowdown: 1.0,
            isa,
            issue_width: 4.0,
            reorder_buffer: typical_reorder_buffer(),
            loads_overlap: true,
            barrier_cycles: 500.0 * f64::from(cores.ilog2() + 1),
            instructions: isa.widths().map(typical_throughput).collect(),
            caches: typical_caches(shapes),
            memory: Memory {
                bandwidth_gb: (1..=cores).map(bandwidth_on).collect(),
                streaming_store: MEMORY_LINE,
                latency: absent(),
                nodes: 1,
                remote: 1.0,
            },
            prefetch: Prefetch::default(),
            tlb: Tlb::default(),
            network: Network {
                latency_microseconds: 2.0,
                bandwidth_gb: 10.0,
            },
            fitted: Fitted::BUILT_IN,
        };
        machine.with_typical_figures()
    }
}

fn typical_shapes(cores: usize) -> [CacheShape; 3] {
    let shape = |bytes, shared_by| CacheShape {
        bytes,
        ways: typical_ways(),
        shared_by,
        victim: false,
    };
    [
        shape(32 << 10, 1),
        shape(512 << 10, 1),
        shape(16 << 20, cores.min(8)),
    ]
}

/// Caches of these shapes, with typical links.
fn typical_caches(shapes: &[CacheShape]) -> Vec<Cache> {
    let link = |line, exposed| Link {
        load: line,
        evict: line,
        duplex: true,
        overlaps: true,
        exposed,
    };
    let mut caches = Vec::new();
    for (level, shape) in shapes.iter().enumerate() {
        caches.push(Cache {
            bytes: shape.bytes,
            usable_bytes: shape.bytes,
            ways: shape.ways.max(1),
            shared_by: shape.shared_by.max(1),
            victim: shape.victim && level > 0,
            latency: absent(),
            link: match level {
                _ if level + 1 == shapes.len() => link(MEMORY_LINE, 0.6),
                0 => link(2.0, 0.2),
                _ => link(2.0, 0.45),
            },
        });
    }
    caches
}

fn typical_throughput(bits: u32) -> Throughput {
    // Many cores run a 512-bit instruction as two halves.
    let halves = if bits > 256 { 2.0 } else { 1.0 };
    Throughput {
        bits,
        load: 0.5 * halves,
        split_load: halves,
        store: halves,
        masked_store: absent(),
        gather: absent(),
        add: 0.5 * halves,
        multiply: 0.5 * halves,
        mixed: 0.375 * halves,
        shuffle: 1.0,
        logic: 0.25 * halves,
        divide_f32: 4.0 * halves,
        divide_f64: 6.0 * halves,
        sqrt_f32: 5.0 * halves,
        sqrt_f64: 9.0 * halves,
        add_latency: 4.0,
        divide_latency: absent(),
    }
}
