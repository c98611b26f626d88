//! The two-level model: a core with a cache, a memory behind it, and no overlap between computing and waiting.
//!
//! `F` flops and `M` memory accesses take `F t_f + M t_m`. Their ratio `q = M/F` belongs to the algorithm, and the
//! *degradation factor* `X = q t_m/t_f` says how far below peak it runs on a machine: at `peak / (1 + X)`.

use super::machine::{Machine, unit};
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
        let multiply_add = if machine.isa.has_fma() { cost.multiply } else { separate };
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

/// A loop of `C[i][j] += A[i][k] * B[k][j]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loop {
    I,
    J,
    K,
}

/// The product of two row-major `n` x `n` matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MatrixProduct {
    pub n: f64,
}

impl MatrixProduct {
    /// The six nests, outermost loop first.
    pub const ORDERS: [[Loop; 3]; 6] = {
        use Loop::{I, J, K};
        [[I, J, K], [I, K, J], [J, I, K], [J, K, I], [K, I, J], [K, J, I]]
    };

    pub fn flops(self) -> f64 {
        2.0 * self.n.powi(3)
    }

    /// Words that an unblocked nest moves past a cache of `cache_bytes`: `N^3 + 3N^2` in i-k-j order with rows cached.
    /// A walk down a column moves a whole line for each element.
    pub fn accesses(self, order: [Loop; 3], cache_bytes: f64, precision: Precision) -> f64 {
        // The words of A, B and C that the innermost `depth` loops touch.
        let touched = |depth: usize| {
            let trips = |index, otherwise| if order[3 - depth..].contains(&index) { self.n } else { otherwise };
            [(Loop::I, Loop::K), (Loop::K, Loop::J), (Loop::I, Loop::J)]
                .map(|(row, column)| trips(row, 1.0) * trips(column, unit(precision).min(self.n)))
        };
        let fits = |depth| touched(depth).iter().sum::<f64>() * precision.bytes() as f64 <= cache_bytes;
        // A loop moves each word once if one of its iterations fits in the cache.
        let depth = 1 + (1..3).take_while(|&depth| fits(depth)).count();
        let [a, b, c] = touched(depth);
        (a + b + 2.0 * c) * self.n.powi(3 - depth as i32)
    }

    pub fn q(self, order: [Loop; 3], cache_bytes: f64, precision: Precision) -> f64 {
        self.accesses(order, cache_bytes, precision) / self.flops()
    }

    /// With blocks of `side` x `side`, where each block product reads A, B and C and writes C.
    pub fn blocked_q(self, side: f64) -> f64 {
        2.0 / side.min(self.n)
    }

    /// The same where the block of C stays in the cache over k.
    pub fn blocked_q_keeping_c(self, side: f64) -> f64 {
        1.0 / side.min(self.n) + 1.0 / self.n
    }
}

/// The side of the largest square blocks of which three fit in `cache_bytes`.
pub fn block_side(cache_bytes: f64, precision: Precision) -> usize {
    ((cache_bytes / (3 * precision.bytes()) as f64).sqrt() as usize).max(1)
}
