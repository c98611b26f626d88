//! How much of the last cache a program really gets. A virtual machine reports an L3 that it shares with strangers.

use stencilc_compiler::machine::Machine;

use super::samples::{Sample, StarShape};
use super::statistics::{median, undisturbed};

const SIZE_STEP: f64 = 1.2;
/// A size fits while its time is within this part of the way from its cache's to the next level's.
const TOLERATED_MISSES: f64 = 0.25;
/// Levels whose times are closer than this ratio cannot be told apart.
const MIN_CONTRAST: f64 = 1.15;
const SEARCHES: usize = 3;

/// A working set that is too large for the caches inside `level`, and well within that one.
pub fn resident_bytes(machine: &Machine, level: usize) -> usize {
    let cache = &machine.caches[level];
    let inner = &machine.caches[level - 1];
    let half = cache.bytes / 2 + if cache.victim { inner.bytes } else { 0 };
    half.min(inner.bytes * if level == 1 { 8 } else { 4 }) as usize
}

/// Sets `usable_bytes` of the last cache. The others are a core's own, and only the fit to whole stencils moves theirs.
pub fn measure(machine: &mut Machine, data: &mut [u8]) {
    let level = machine.last_cache();
    if level > 0
        && let Some(usable) = usable_bytes(machine, level, data)
    {
        machine.caches[level].usable_bytes = usable;
    }
}

/// None if a copy of some size cannot be run.
fn usable_bytes(machine: &Machine, level: usize, data: &mut [u8]) -> Option<u64> {
    let cache = &machine.caches[level];
    // A victim cache seems larger by the cache inside it.
    let inner = if cache.victim {
        machine.caches[level - 1].usable_bytes
    } else {
        0
    };
    let outside = data.len();
    let whole = ((cache.bytes + inner) as usize).min(outside);
    let inside = resident_bytes(machine, level).min(whole);
    let mut time = |bytes| Some(Sample::new(StarShape::COPY, bytes, 0)?.time_warm(data));
    let outside_seconds = time(outside)?;
    let mut found = Vec::new();
    for _ in 0..SEARCHES {
        found.push(largest_fitting(inside, whole, outside_seconds, &mut time)? as f64);
    }
    let usable = (median(found) as u64).saturating_sub(inner);
    let whole_kib = usable.max(cache.bytes / 64) / 1024 * 1024;
    Some(whole_kib.min(cache.bytes))
}

/// The largest size from `inside` to `whole` that `time` finds to run at about the speed of `inside`.
fn largest_fitting(
    inside: usize,
    whole: usize,
    outside_seconds: f64,
    time: &mut impl FnMut(usize) -> Option<f64>,
) -> Option<usize> {
    let inside_seconds = undisturbed(&[time(inside)?, time(inside)?]);
    if outside_seconds < MIN_CONTRAST * inside_seconds {
        // A small cache that is little faster than the next is still there; a huge one that is no faster is not ours.
        return Some(whole.min(2 * inside));
    }
    let limit = inside_seconds + TOLERATED_MISSES * (outside_seconds - inside_seconds);
    let mut fitting = inside;
    let mut size = inside;
    let mut slow_in_a_row = 0;
    // One slow size may be noise.
    while size < whole && slow_in_a_row < 2 {
        size = ((size as f64 * SIZE_STEP) as usize).min(whole);
        if time(size)? <= limit {
            fitting = size;
            slow_in_a_row = 0;
        } else {
            slow_in_a_row += 1;
        }
    }
    Some(fitting)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_knee_is_found_past_one_slow_trial() {
        let mut time = |bytes| {
            Some(if bytes > 12_000 || (4000..4500).contains(&bytes) {
                20.0
            } else {
                6.0
            })
        };
        assert!(
            (10_000..=12_000).contains(&largest_fitting(2000, 32_000, 20.0, &mut time).unwrap())
        );
        assert_eq!(largest_fitting(2000, 8000, 20.0, &mut time), Some(8000));
        assert_eq!(largest_fitting(2000, 32_000, 6.1, &mut time), Some(4000));
    }
}
