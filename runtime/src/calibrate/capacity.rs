//! How much of the last cache a program really gets. A virtual machine reports an L3 that it shares with strangers.

use stencilc_compiler::machine::Machine;

use super::samples::{Sample, Shape};
use super::statistics::{median, undisturbed};

const SIZE_STEP: f64 = 1.2;
/// A size fits while its time is within this part of the way from its cache's to the next level's.
const TOLERATED_MISSES: f64 = 0.25;
/// Levels whose times are closer than this ratio cannot be told apart.
const MIN_CONTRAST: f64 = 1.15;
const SWEEPS: usize = 3;

/// A working set that is too large for the caches inside `level`, and well within that one.
pub fn resident_bytes(machine: &Machine, level: usize) -> usize {
    let (cache, inner) = (&machine.caches[level], &machine.caches[level - 1]);
    let half = cache.bytes / 2 + if cache.victim { inner.bytes } else { 0 };
    half.min(inner.bytes * if level == 1 { 8 } else { 4 }) as usize
}

/// Sets `usable_bytes` of the last cache. The others are a core's own, and the model knows what their ways cost.
pub fn measure(machine: &mut Machine, data: &mut [u8]) {
    let Some(level) = machine
        .caches
        .len()
        .checked_sub(1)
        .filter(|&level| level > 0)
    else {
        return;
    };
    let cache = &machine.caches[level];
    let inner = if cache.victim {
        machine.caches[level - 1].usable_bytes
    } else {
        0
    };
    let (whole, outside) = (((cache.bytes + inner) as usize).min(data.len()), data.len());
    let inside = resident_bytes(machine, level).min(whole);
    let mut time = |bytes| Some(Sample::new(Shape::COPY, bytes, 0)?.time_warm(data));
    let Some(outside_seconds) = time(outside) else {
        return;
    };
    let found: Option<Vec<f64>> = (0..SWEEPS)
        .map(|_| Some(largest_fitting(inside, whole, outside_seconds, &mut time)? as f64))
        .collect();
    if let Some(found) = found {
        let usable = (median(found) as u64)
            .saturating_sub(inner)
            .max(cache.bytes / 64)
            / 1024
            * 1024;
        machine.caches[level].usable_bytes = usable.min(cache.bytes);
    }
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
    let (mut fitting, mut size, mut misses) = (inside, inside, 0);
    // One slow size may be noise.
    while size < whole && misses < 2 {
        size = ((size as f64 * SIZE_STEP) as usize).min(whole);
        if time(size)? <= limit {
            (fitting, misses) = (size, 0)
        } else {
            misses += 1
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
