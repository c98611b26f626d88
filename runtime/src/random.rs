//! The random numbers of start values.

use stencilc_compiler::region::Point;

/// The finaliser of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn absorb(key: u64, index: u64) -> u64 {
    mix(key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// Saved runs depend on these numbers, so they must never change.
/// `key` has the point's indices in their declared order, and the values go along `key[along]`.
pub fn fill_random(out: &mut [f64], seed: u64, step: u64, point: usize, key: Point, along: usize) {
    let key = key.map(|index| index as u64);
    let row = [step, point as u64].iter().chain(&key[..along]).copied().fold(mix(seed), absorb);
    for (out, index) in out.iter_mut().zip(key[along]..) {
        let bits = key[along + 1..].iter().copied().fold(absorb(row, index), absorb);
        *out = (bits >> 40) as i32 as f64 / f64::from(1 << 24);
    }
}
