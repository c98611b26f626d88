//! The loops that calibration times, as descriptions.

use stencilc_compiler::machine::{Isa, LINE_BYTES};
use stencilc_compiler::model::Instructions;

/// The instructions in one repeat of most probes.
pub const PROBE_INSTRUCTIONS: usize = 96;
/// What one iteration of a stream covers.
pub const STEP_BYTES: usize = 2 * LINE_BYTES;

/// A run of one kind of instruction. Only those of `Clock`, the latencies and `ReorderBuffer` wait for one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A chain of integer adds, each of which takes one cycle.
    Clock,
    /// No-ops, which only the issue width limits.
    Issue,
    Load,
    SplitLoad,
    Store,
    /// With the instruction that a kernel would use. Narrow vectors have none, and get a plain store.
    MaskedStore,
    /// Of f64. Only AVX2 and AVX-512 have it.
    Gather,
    Add,
    Multiply,
    Mixed,
    Shuffle,
    Logic,
    DivideF32,
    DivideF64,
    SqrtF32,
    SqrtF64,
    /// A chain of floating-point adds.
    AddLatency,
    /// A chain of divides in f64.
    DivideLatency,
    /// As `AddLatency`, but each repeat starts a new chain.
    ReorderBuffer,
}

impl Probe {
    /// In one repeat. The chain of `ReorderBuffer` is longer than any core's.
    pub fn instructions(self) -> usize {
        if self == Probe::ReorderBuffer {
            3 * PROBE_INSTRUCTIONS
        } else {
            PROBE_INSTRUCTIONS
        }
    }

    /// Those that have a cost at each SIMD width. The first is the one that best wakes the wide units.
    pub const VECTOR: [Probe; 15] = {
        use Probe::*;
        [
            Multiply,
            Add,
            Load,
            SplitLoad,
            Store,
            MaskedStore,
            Mixed,
            Shuffle,
            Logic,
            DivideF32,
            DivideF64,
            SqrtF32,
            SqrtF64,
            AddLatency,
            DivideLatency,
        ]
    };
}

/// The bytes of a vector, or of a scalar if `bits` is 0.
pub fn vector_bytes(bits: u32) -> usize {
    (bits as usize / 8).max(size_of::<f64>())
}

/// A loop that sums vectors at fixed byte offsets from a moving cursor: a stencil without row ends.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamLoop {
    /// Their offsets.
    pub loads: Vec<usize>,
    /// If not, the loop only loads.
    pub sums: bool,
    /// Further work for each vector, which touches no memory.
    pub multiplies: usize,
    pub store: LoopStore,
}

/// Where the sum goes, with its offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoopStore {
    None,
    Cached(usize),
    Streamed(usize),
}

impl StreamLoop {
    /// The largest offset.
    #[cfg(target_arch = "x86_64")]
    pub fn reach(&self) -> usize {
        let stored = match self.store {
            LoopStore::None => 0,
            LoopStore::Cached(offset) | LoopStore::Streamed(offset) => offset,
        };
        self.loads.iter().copied().fold(stored, usize::max)
    }

    /// Whether a load is added in by an FMA.
    pub fn is_weighted(index: usize, bits: u32, isa: Isa) -> bool {
        isa.has_fma() && bits > 128 && index % 3 == 2
    }

    /// For each line that the cursor moves.
    pub fn instructions(&self, bits: u32, isa: Isa) -> Instructions {
        let vectors = (LINE_BYTES / vector_bytes(bits)) as f64;
        // The first load starts the sum.
        let summed = if self.sums { 1..self.loads.len() } else { 0..0 };
        let is_weighted = |&index: &usize| StreamLoop::is_weighted(index, bits, isa);
        let weighted = summed.clone().filter(is_weighted).count();
        // Of the unaligned vectors that cover a line, one straddles its end.
        let is_unaligned = |offset: &&usize| !offset.is_multiple_of(vector_bytes(bits));
        Instructions {
            loads: vectors * self.loads.len() as f64,
            split_loads: self.loads.iter().filter(is_unaligned).count() as f64,
            stores: vectors * f64::from(self.store != LoopStore::None),
            adds: vectors * (summed.len() - weighted) as f64,
            multiplies: vectors * (weighted + self.multiplies) as f64,
            scalar: 1.0,
            ..Instructions::default()
        }
    }
}
