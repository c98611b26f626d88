//! The loops that calibration times, as descriptions.

use stencilc_compiler::machine::{Isa, LINE_BYTES};
use stencilc_compiler::model::ecm::Instructions;

/// The instructions in one repeat of most probes.
pub const PROBE_INSTRUCTIONS: usize = 96;
/// What one iteration of a stream covers.
pub const STEP_BYTES: usize = 2 * LINE_BYTES;

/// A run of one kind of instruction. Only those of `Clock`, `AddLatency` and `Window` wait for one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Clock,
    Issue,
    Load,
    SplitLoad,
    Store,
    Add,
    Multiply,
    Mixed,
    Shuffle,
    Logic,
    DivideF32,
    DivideF64,
    SqrtF32,
    SqrtF64,
    AddLatency,
    /// As `AddLatency`, but each repeat starts a new chain.
    Window,
}

impl Probe {
    /// In one repeat. The chain of `Window` is longer than any core's window.
    pub fn instructions(self) -> usize {
        if self == Probe::Window {
            3 * PROBE_INSTRUCTIONS
        } else {
            PROBE_INSTRUCTIONS
        }
    }

    /// Those that have a cost at each SIMD width.
    pub const VECTOR: [Probe; 13] = {
        use Probe::*;
        [
            Load, SplitLoad, Store, Add, Multiply, Mixed, Shuffle, Logic, DivideF32, DivideF64,
            SqrtF32, SqrtF64, AddLatency,
        ]
    };
}

/// The bytes of a vector, or of a scalar if `bits` is 0.
pub fn vector_bytes(bits: u32) -> usize {
    (bits as usize / 8).max(size_of::<f64>())
}

/// A loop that sums vectors at fixed byte offsets from a moving cursor: a stencil without row ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub loads: Vec<usize>,
    /// If not, the loop only loads.
    pub sums: bool,
    /// Further work for each vector, which touches no memory.
    pub multiplies: usize,
    pub store: Store,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    None,
    Cached(usize),
    Streamed(usize),
}

impl Stream {
    /// The largest offset.
    #[cfg(target_arch = "x86_64")]
    pub fn reach(&self) -> usize {
        let stored = match self.store {
            Store::None => 0,
            Store::Cached(offset) | Store::Streamed(offset) => offset,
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
        let summed = 1..if self.sums { self.loads.len() } else { 1 };
        let weighted = summed
            .clone()
            .filter(|&index| Stream::is_weighted(index, bits, isa))
            .count();
        Instructions {
            loads: vectors * self.loads.len() as f64,
            split_loads: self
                .loads
                .iter()
                .filter(|offset| !offset.is_multiple_of(vector_bytes(bits)))
                .count() as f64,
            stores: if self.store == Store::None {
                0.0
            } else {
                vectors
            },
            adds: vectors * (summed.len() - weighted) as f64,
            multiplies: vectors * (weighted + self.multiplies) as f64,
            scalar: 1.0,
            ..Instructions::default()
        }
    }
}
