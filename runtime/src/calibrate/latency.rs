//! The time of one load from each cache and from memory, from chains in which each load finds the address of the next.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::hint::black_box;
use std::time::Instant;

use memmap2::MmapMut;
use stencilc_compiler::machine::{LINE_BYTES, Machine, Seconds};
use zerocopy::FromBytes;

use super::kernel::{self, PAGE_BYTES};
use super::statistics::{median, rounded};

const WORD_BYTES: usize = size_of::<usize>();
/// A sparse chain has one line on each of so many pages. Any TLB covers them, and no prefetcher leaves a page.
const SPARSE_PAGES: usize = 512;
/// Of a trial in L1 or L2: enough that reading the clock does not show.
const LOADS: usize = 4096;
/// Of each chain in a round.
const TRIALS: usize = 5;

/// A ring of lines, each of which starts with the index of the next, in words.
struct Chain {
    data: MmapMut,
    /// The offsets of the lines, in the order of the ring.
    lines: Vec<usize>,
    /// The index of the next line to load.
    cursor: usize,
    /// For a load, in each round.
    seconds: Vec<f64>,
}

/// The numbers below `count`, in an order that no prefetcher can foresee.
fn shuffled(count: usize) -> Vec<usize> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let mut numbers: Vec<usize> = (0..count).collect();
    numbers.sort_by_cached_key(|number| hasher.hash_one(number));
    numbers
}

impl Chain {
    fn through(lines: Vec<usize>, bytes: usize) -> Option<Chain> {
        let mut data = kernel::buffer(bytes)?;
        for (index, &line) in lines.iter().enumerate() {
            let next = (lines[(index + 1) % lines.len()] / WORD_BYTES).to_ne_bytes();
            data[line..line + next.len()].copy_from_slice(&next);
        }
        Some(Chain {
            data,
            cursor: *lines.first()? / WORD_BYTES,
            lines,
            seconds: Vec::new(),
        })
    }

    /// Through all lines of `bytes`. Many cores fetch lines in pairs, so the two of a pair are half a lap apart.
    fn dense(bytes: usize) -> Option<Chain> {
        let pairs = shuffled(bytes / (2 * LINE_BYTES));
        let mut lines = Vec::new();
        for half in 0..2 {
            lines.extend(pairs.iter().map(|pair| (2 * pair + half) * LINE_BYTES));
        }
        Chain::through(lines, bytes)
    }

    /// The lines are spread over their pages, or they would all fall into one cache set.
    fn sparse() -> Option<Chain> {
        let line_on = |page: usize| page * PAGE_BYTES + page * LINE_BYTES % PAGE_BYTES;
        let lines = shuffled(SPARSE_PAGES).into_iter().map(line_on).collect();
        Chain::through(lines, SPARSE_PAGES * PAGE_BYTES)
    }

    /// Goes on by so many loads, and returns the seconds for each.
    fn chase(&mut self, loads: usize) -> f64 {
        let words = <[usize]>::ref_from_bytes(&self.data).expect("a buffer is aligned");
        let mut cursor = self.cursor;
        let start = Instant::now();
        // This loop calls nothing, so it is as fast in a test's build.
        let mut left = loads;
        while left > 0 {
            cursor = words[cursor];
            left -= 1;
        }
        self.cursor = black_box(cursor);
        start.elapsed().as_secs_f64() / loads as f64
    }

    /// Takes the chain out of every cache.
    #[cfg(target_arch = "x86_64")]
    fn evict(&self, _: &[u8]) {
        use std::arch::x86_64::{_mm_clflush, _mm_mfence};

        for &line in &self.lines {
            // SAFETY: the address is in the buffer, and every x86-64 CPU has the instruction.
            unsafe { _mm_clflush(&raw const self.data[line]) };
        }
        // SAFETY: every x86-64 CPU has the instruction.
        unsafe { _mm_mfence() };
    }

    /// Takes the chain out of every cache. `other` is larger than they are.
    #[cfg(not(target_arch = "x86_64"))]
    fn evict(&self, other: &[u8]) {
        read_lines(other);
    }

    fn lap(&mut self) -> f64 {
        self.chase(self.lines.len())
    }
}

fn read_lines(data: &[u8]) {
    let mut bits = 0;
    let mut line = 0;
    while line < data.len() {
        bits |= data[line];
        line += LINE_BYTES;
    }
    black_box(bits);
}

pub struct LatencyTimes {
    /// For L1 and L2: chains that stay there lap after lap.
    inner: Vec<Chain>,
    /// For each further cache: a short chain, and the bytes to read before a lap, which push it out of the caches inside.
    /// A lap of one that outgrew those would take so long that other programs would take its lines from a shared cache.
    outer: Vec<(Chain, usize)>,
    memory: Chain,
}

impl LatencyTimes {
    /// None if there is not enough memory.
    pub fn new(machine: &Machine) -> Option<LatencyTimes> {
        let bytes = |level: usize| machine.caches[level].bytes as usize;
        let mut inner = vec![Chain::dense(bytes(0) / 4)?];
        if machine.last_cache() > 0 {
            inner.push(Chain::dense((4 * bytes(0)).min(bytes(1) / 2))?);
        }
        let mut outer = Vec::new();
        for level in 2..machine.caches.len() {
            outer.push((Chain::sparse()?, 2 * bytes(level - 1)));
        }
        Some(LatencyTimes {
            inner,
            outer,
            memory: Chain::sparse()?,
        })
    }

    /// `data` is larger than the caches.
    pub fn round(&mut self, data: &[u8]) {
        for chain in &mut self.inner {
            chain.lap();
            let trials = (0..TRIALS).map(|_| chain.chase(LOADS)).collect();
            chain.seconds.push(median(trials));
        }
        for (chain, bytes) in &mut self.outer {
            let mut trials = Vec::new();
            for _ in 0..TRIALS {
                read_lines(&data[..data.len().min(*bytes)]);
                trials.push(chain.lap());
            }
            chain.seconds.push(median(trials));
        }
        self.memory.evict(data);
        let seconds = self.memory.lap();
        self.memory.seconds.push(seconds);
    }

    pub fn describe(&self, machine: &mut Machine) {
        let mut latencies = Vec::new();
        let mut inner = 1.0_f64;
        let outer = self.outer.iter().map(|(chain, _)| chain);
        for chain in self.inner.iter().chain(outer).chain([&self.memory]) {
            // The best rounds would be those in which the clock was highest.
            let measured = machine.cycles(Seconds(median(chain.seconds.clone())));
            // Only noise makes a level seem nearer than the one inside it.
            inner = inner.max(rounded(measured.0));
            latencies.push(inner);
        }
        for (cache, latency) in machine.caches.iter_mut().zip(latencies) {
            cache.latency = latency;
        }
        machine.memory.latency = inner;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_lap_visits_each_line_once_and_with_no_common_stride() {
        let dense = Chain::dense(64 << 10).unwrap();
        for (mut chain, lines) in [(dense, 1024), (Chain::sparse().unwrap(), SPARSE_PAGES)] {
            let start = chain.cursor;
            let mut visited = BTreeSet::new();
            let mut strides = BTreeSet::new();
            for _ in 0..lines {
                let before = chain.cursor;
                chain.chase(1);
                visited.insert(chain.cursor);
                strides.insert(chain.cursor.wrapping_sub(before));
            }
            assert_eq!((visited.len(), chain.cursor), (lines, start));
            assert!(strides.len() > lines / 4);
        }
    }
}
