//! The hashes behind random numbers. Saved runs depend on them, so they must never change.

/// What is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// In `[0, 1)`.
    Uniform,
    /// With mean 0 and variance 1.
    Normal,
}

/// The finaliser of SplitMix64.
pub fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A hash of both: the number that SplitMix64 draws after `index` others from the seed `key`.
pub fn absorb(key: u64, index: u64) -> u64 {
    mix(key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

impl Distribution {
    /// One of several unrelated words for a seed.
    pub fn salt(self, seed: u64, which: usize) -> u64 {
        absorb(absorb(mix(seed), self as u64), which as u64)
    }
}
