//! The loops that calibration times, and the memory that they run over.

use std::hint::black_box;
use std::time::Instant;

use memmap2::MmapMut;
use stencilc_compiler::model::ecm::Instructions;
use stencilc_compiler::model::machine::{Isa, LINE_BYTES};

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
        if self == Probe::Window { 3 * PROBE_INSTRUCTIONS } else { PROBE_INSTRUCTIONS }
    }

    /// Those that have a cost at each SIMD width.
    pub const VECTOR: [Probe; 13] = {
        use Probe::*;
        [
            Load, SplitLoad, Store, Add, Multiply, Mixed, Shuffle, Logic, DivideF32, DivideF64, SqrtF32, SqrtF64,
            AddLatency,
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
        let weighted = summed.clone().filter(|&index| Stream::is_weighted(index, bits, isa)).count();
        Instructions {
            loads: vectors * self.loads.len() as f64,
            split_loads: self.loads.iter().filter(|offset| !offset.is_multiple_of(vector_bytes(bits))).count() as f64,
            stores: if self.store == Store::None { 0.0 } else { vectors },
            adds: vectors * (summed.len() - weighted) as f64,
            multiplies: vectors * (weighted + self.multiplies) as f64,
            scalar: 1.0,
            ..Instructions::default()
        }
    }
}

pub enum Kernel {
    #[cfg(target_arch = "x86_64")]
    Jit(super::x86::Jit),
    /// The C library's `memcmp` of the start with this offset.
    Compare(usize),
    /// Its `memcpy` from the start to this offset.
    Copy(usize),
}

impl Kernel {
    /// None where we cannot generate code.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn probe(probe: Probe, bits: u32) -> Option<Kernel> {
        #[cfg(target_arch = "x86_64")]
        if let Some(jit) = super::x86::Jit::probe(probe, bits) {
            return Some(Kernel::Jit(jit));
        }
        None
    }

    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn stream(stream: &Stream, bits: u32) -> Option<Kernel> {
        #[cfg(target_arch = "x86_64")]
        if let Some(jit) = super::x86::Jit::stream(stream, bits) {
            return Some(Kernel::Jit(jit));
        }
        Kernel::portable(stream)
    }

    /// The streams that the C library has tuned loops for.
    pub fn portable(stream: &Stream) -> Option<Kernel> {
        match (&stream.loads[..], stream.store, stream.multiplies) {
            (&[0, other], Store::None, 0) if other > 0 => Some(Kernel::Compare(other)),
            (&[0], Store::Cached(to), 0) if to > 0 => Some(Kernel::Copy(to)),
            _ => None,
        }
    }

    /// Moves the cursor over the first `length` bytes of `data`, `repeats` times. Returns the seconds for each time.
    pub fn time(&self, data: &mut [u8], length: usize, repeats: usize) -> f64 {
        let start = Instant::now();
        match *self {
            #[cfg(target_arch = "x86_64")]
            Kernel::Jit(ref jit) => jit.run(data, length, repeats),
            Kernel::Compare(other) => {
                (0..repeats).for_each(|_| _ = black_box(black_box(&data[..length]) == &data[other..][..length]));
            }
            Kernel::Copy(to) => (0..repeats).for_each(|_| black_box(&mut *data).copy_within(..length, to)),
        }
        start.elapsed().as_secs_f64() / repeats as f64
    }
}

/// Memory for kernels, on huge pages where the system gives them, as fields are. It holds normal positive numbers.
pub fn buffer(bytes: usize) -> Option<MmapMut> {
    let mut pages = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    pages.fill(0x3f);
    Some(pages)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_writes_its_length_and_no_more() {
        let copy = Stream { loads: vec![0], sums: true, multiplies: 0, store: Store::Cached(1024) };
        let at_each_width = crate::host::isa().widths().map(|bits| Kernel::stream(&copy, bits));
        for kernel in at_each_width.chain([Kernel::portable(&copy)]) {
            let mut data = buffer(4096).unwrap();
            data[..1024].fill(0x40);
            kernel.unwrap().time(&mut data, 512, 2);
            assert!(data[1024..1536].iter().all(|&byte| byte == 0x40) && data[1536..].iter().all(|&byte| byte == 0x3f));
        }
    }
}
