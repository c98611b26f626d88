//! Machines that need no measurement: the paper's two, and a typical one of today.

use super::assumptions::Assumptions;
use super::figures::{
    Cache, FORMAT, Link, MAX_CACHES, Machine, Memory, Network, Prefetch, Throughput, Tlb,
    typical_reorder_buffer, typical_ways,
};
use super::isa::Isa;
use super::units::LINE_BYTES;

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
        const CLOCK_GHZ: f64 = 3.0;
        const CORE_BANDWIDTH_GB: f64 = 16.0;
        let cores = cores.max(1);
        let typical =
            [(32 << 10, 1), (512 << 10, 1), (16 << 20, cores.min(8))].map(|(bytes, shared_by)| {
                CacheShape {
                    bytes,
                    ways: typical_ways(),
                    shared_by,
                    victim: false,
                }
            });
        let shapes = if caches.is_empty() {
            &typical
        } else {
            &caches[..caches.len().min(MAX_CACHES)]
        };
        let memory_line = LINE_BYTES as f64 * CLOCK_GHZ / CORE_BANDWIDTH_GB;
        let cache = |(level, shape): (usize, &CacheShape)| {
            let (line, exposed) = if level + 1 == shapes.len() {
                (memory_line, 0.6)
            } else {
                (2.0, [0.2, 0.45][level.min(1)])
            };
            Cache {
                bytes: shape.bytes,
                usable_bytes: shape.bytes,
                ways: shape.ways.max(1),
                shared_by: shape.shared_by.max(1),
                victim: shape.victim && level > 0,
                link: Link {
                    load: line,
                    evict: line,
                    duplex: true,
                    overlaps: true,
                    exposed,
                },
            }
        };
        Machine {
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
            caches: shapes.iter().enumerate().map(cache).collect(),
            memory: Memory {
                bandwidth_gb: (1..=cores)
                    .map(|n| (1.5 * CORE_BANDWIDTH_GB * (n as f64).sqrt()).round())
                    .collect(),
                streaming_store: memory_line,
                nodes: 1,
                remote: 1.0,
            },
            prefetch: Prefetch::default(),
            tlb: Tlb::default(),
            network: Network {
                latency_microseconds: 2.0,
                bandwidth_gb: 10.0,
            },
        }
    }
}

fn typical_throughput(bits: u32) -> Throughput {
    // Many cores run a 512-bit instruction as two halves.
    let passes = if bits > 256 { 2.0 } else { 1.0 };
    Throughput {
        bits,
        load: 0.5 * passes,
        split_load: passes,
        store: passes,
        add: 0.5 * passes,
        multiply: 0.5 * passes,
        mixed: 0.375 * passes,
        shuffle: 1.0,
        logic: 0.25 * passes,
        divide_f32: 4.0 * passes,
        divide_f64: 6.0 * passes,
        sqrt_f32: 5.0 * passes,
        sqrt_f64: 9.0 * passes,
        add_latency: 4.0,
    }
}
