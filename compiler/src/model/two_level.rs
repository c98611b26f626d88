//! The two-level model: a core with a cache, a memory behind it, and no overlap between computing and waiting.
//!
//! `F` flops and `M` memory accesses take `F t_f + M t_m`. Their ratio `q = M/F` belongs to the algorithm, and the
//! *degradation factor* `X = q t_m/t_f` says how far below peak it runs on a machine: at `peak / (1 + X)`.

use crate::machine::{Machine, unit};
use crate::program::Precision;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TwoLevel {
    /// `t_f`, at peak.
    pub flop_cycles: f64,
    /// `t_m`, for one word.
    pub access_cycles: f64,
}

impl TwoLevel {
    /// One core at a SIMD width, with a cache (0 is L1) as the fast level and the next one outwards as the slow.
    pub fn new(machine: &Machine, cache: usize, bits: u32, precision: Precision) -> TwoLevel {
        let cost = machine.throughput(bits);
        let lanes = (bits as usize / 8 / precision.bytes()).max(1) as f64;
        let separate = cost.add.max(cost.multiply).max(2.0 * cost.mixed);
        let multiply_add = if machine.isa.has_fma() {
            cost.multiply
        } else {
            separate
        };
        TwoLevel {
            flop_cycles: multiply_add / (2.0 * lanes),
            access_cycles: machine.caches[cache].link.load / unit(precision),
        }
    }

    pub fn cycles(self, flops: f64, accesses: f64) -> f64 {
        flops * self.flop_cycles + accesses * self.access_cycles
    }

    pub fn degradation(self, q: f64) -> f64 {
        q * self.access_cycles / self.flop_cycles
    }

    pub fn fraction_of_peak(self, q: f64) -> f64 {
        1.0 / (1.0 + self.degradation(q))
    }

    pub fn gflops(self, q: f64, clock_ghz: f64) -> f64 {
        clock_ghz / self.flop_cycles * self.fraction_of_peak(q)
    }

    /// The largest `q` that reaches half of peak.
    pub fn half_peak_q(self) -> f64 {
        self.flop_cycles / self.access_cycles
    }
}

/// Words to and from memory for each flop of a stencil. None if it has no flops.
pub fn stencil_q(bytes_per_lup: f64, flops_per_lup: f64, precision: Precision) -> Option<f64> {
    (flops_per_lup > 0.0).then(|| bytes_per_lup / (precision.bytes() as f64 * flops_per_lup))
}
