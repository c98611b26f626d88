//! Probes and streams as code that can be timed, and the memory that they run over.

use std::hint::black_box;
use std::time::{Duration, Instant};

use memmap2::MmapMut;

use super::loops::{LoopStore, Probe, StreamLoop};
use super::team;
use crate::host;

pub const PAGE_BYTES: usize = 4096;

pub enum MicroKernel {
    #[cfg(target_arch = "x86_64")]
    Jit(super::x86::Jit),
    /// The C library's `memcmp` of the start with this offset.
    Compare(usize),
    /// Its `memcpy` from the start to this offset.
    Copy(usize),
}

impl MicroKernel {
    /// None where we cannot generate code.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn probe(probe: Probe, bits: u32) -> Option<MicroKernel> {
        #[cfg(target_arch = "x86_64")]
        if let Some(jit) = super::x86::Jit::probe(probe, bits) {
            return Some(MicroKernel::Jit(jit));
        }
        None
    }

    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn stream(stream: &StreamLoop, bits: u32) -> Option<MicroKernel> {
        #[cfg(target_arch = "x86_64")]
        if let Some(jit) = super::x86::Jit::stream(stream, bits) {
            return Some(MicroKernel::Jit(jit));
        }
        MicroKernel::portable(stream)
    }

    /// The streams that the C library has tuned loops for.
    pub fn portable(stream: &StreamLoop) -> Option<MicroKernel> {
        match (&stream.loads[..], stream.store, stream.multiplies) {
            (&[0, other], LoopStore::None, 0) if other > 0 => Some(MicroKernel::Compare(other)),
            (&[0], LoopStore::Cached(to), 0) if to > 0 => Some(MicroKernel::Copy(to)),
            _ => None,
        }
    }

    /// Moves the cursor over the first `length` bytes of `data`, `repeats` times. Returns the seconds for each time.
    pub fn time(&self, data: &mut [u8], length: usize, repeats: usize) -> f64 {
        let start = Instant::now();
        match *self {
            #[cfg(target_arch = "x86_64")]
            MicroKernel::Jit(ref jit) => jit.run(data, length, repeats),
            MicroKernel::Compare(other) => {
                for _ in 0..repeats {
                    black_box(black_box(&data[..length]) == &data[other..][..length]);
                }
            }
            MicroKernel::Copy(to) => {
                for _ in 0..repeats {
                    black_box(&mut *data).copy_within(..length, to);
                }
            }
        }
        start.elapsed().as_secs_f64() / repeats as f64
    }
}

/// Memory for kernels, on huge pages where the system gives them, as fields are. It holds normal positive numbers.
pub fn buffer(bytes: usize) -> Option<MmapMut> {
    let mut pages = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    // Each part lands on the NUMA node of the thread that fills it, as the parts of a field do.
    let part = bytes.div_ceil(team::largest(host::cores())).max(1);
    let parts = pages.chunks_mut(part).map(Some).collect();
    team::trials(parts, Duration::ZERO, |part, _| {
        // Only the first trial has work to do.
        if let Some(part) = part.take() {
            part.fill(0x3f);
        }
    })?;
    Some(pages)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_writes_its_length_and_no_more() {
        let copy = StreamLoop {
            loads: vec![0],
            sums: true,
            multiplies: 0,
            store: LoopStore::Cached(1024),
        };
        let at_each_width = host::isa()
            .widths()
            .map(|bits| MicroKernel::stream(&copy, bits));
        for kernel in at_each_width.chain([MicroKernel::portable(&copy)]) {
            let mut data = buffer(4096).unwrap();
            data[..1024].fill(0x40);
            kernel.unwrap().time(&mut data, 512, 2);
            assert!(
                data[1024..1536].iter().all(|&byte| byte == 0x40)
                    && data[1536..].iter().all(|&byte| byte == 0x3f)
            );
        }
    }
}
