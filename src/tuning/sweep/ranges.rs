//! The values of a sweep whose user gave none.

use stencilc_compiler::Planned;
use stencilc_compiler::region::{AXES, X};

use super::result::Over;
use crate::{Checked, Result};

const POINTS: usize = 20;
/// Up to this many threads, every count is tried.
const EVERY_COUNT: u64 = 16;
const TIME_BLOCKS: [u64; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];
/// The largest grid is this many times the last cache, within these bytes.
const LARGEST: (f64, [f64; 2]) = (16.0, [256e6, 1e9]);
const SMALLEST_EXTENT: u64 = 16;
const SMALLEST_BLOCK: u64 = 4;

impl Checked {
    pub(super) fn range(&self, over: Over) -> Result<Vec<Vec<u64>>> {
        let (options, size) = (
            &self.options,
            self.grid().into_iter().map(|(_, n)| n).collect::<Vec<_>>(),
        );
        let singles = |values: Vec<u64>| values.into_iter().map(|value| vec![value]).collect();
        let mut values: Vec<Vec<u64>> = match over {
            Over::Threads => match options.thread_count() as u64 {
                most @ ..=EVERY_COUNT => singles((1..=most).collect()),
                most => scaled(&[most], 1),
            },
            Over::TimeBlock => {
                let most = options
                    .time_block
                    .unwrap_or(TIME_BLOCKS[TIME_BLOCKS.len() - 1]);
                let most = most.min(options.steps.unwrap_or(most).max(1));
                singles(
                    TIME_BLOCKS
                        .into_iter()
                        .filter(|&steps| steps < most)
                        .chain([most])
                        .collect(),
                )
            }
            Over::Size if options.size.is_some() => scaled(&size, SMALLEST_EXTENT),
            Over::Size => {
                let (machine, planned) = (self.machine().0, self.model()?);
                let arrays = |own: &Planned| {
                    own.schedule
                        .buffers
                        .values()
                        .filter(|buffer| {
                            buffer.is_used
                                && buffer.axes == planned.layout().axes
                                && own.schedule.ghosts[buffer.ghosts].size
                                    == planned.program.grid.size
                        })
                        .count()
                };
                let arrays = planned.segments.iter().map(arrays).max().unwrap_or(0);
                let point_bytes = (arrays.max(1) * planned.program.precision.bytes()) as f64;
                let side = |bytes: f64| (bytes / point_bytes).powf(1.0 / size.len() as f64) as u64;
                let (times, [least, most]) = LARGEST;
                let largest = (times * machine.caches[machine.caches.len() - 1].bytes as f64)
                    .clamp(least, most);
                scaled(
                    &[side(largest)],
                    side(machine.caches[0].bytes as f64 / 2.0).max(SMALLEST_EXTENT),
                )
            }
            Over::Block => match &options.block {
                Some(block) if block.iter().any(|&extent| extent > 0) => {
                    scaled(block, SMALLEST_BLOCK)
                }
                // The layers are what a block shrinks, and they lie along the second axis of storage.
                _ => {
                    let grid = self.model()?.program.grid;
                    let (axis, mut whole) = (
                        grid.first_axis().inner().first().copied().unwrap_or(X),
                        [0; AXES],
                    );
                    whole[axis] = grid.size[axis] as u64;
                    scaled(
                        &grid.as_declared(whole),
                        if axis == X {
                            2 * SMALLEST_EXTENT
                        } else {
                            SMALLEST_BLOCK
                        },
                    )
                }
            },
        };
        values.dedup();
        Ok(values)
    }
}

/// `top` shrunk in equal ratios until its largest extent is `least`, in rising order. Small extents and zeros stay.
fn scaled(top: &[u64], least: u64) -> Vec<Vec<u64>> {
    let shrinks_to = (least as f64 / top.iter().copied().max().unwrap_or(1) as f64).min(1.0);
    let at = |left: usize| {
        let factor = shrinks_to.powf(left as f64 / (POINTS - 1) as f64);
        let shrink = |&extent: &u64| match left {
            0 => extent,
            _ => to_two_digits(extent as f64 * factor).clamp(least.min(extent), extent),
        };
        top.iter().map(shrink).collect()
    };
    (0..POINTS).rev().map(at).collect()
}

fn to_two_digits(value: f64) -> u64 {
    let step = 10u64.pow((value as u64).max(10).ilog10() - 1);
    (value / step as f64).round() as u64 * step
}
