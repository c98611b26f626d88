//! The values of a parameter sweep whose user gave none.

use stencilc_compiler::Compiled;
use stencilc_compiler::region::{AXES, X};

use super::result::Over;
use crate::{Checked, Result};

const POINTS: usize = 20;
/// Up to this many threads, every count is tried.
const EVERY_COUNT: u64 = 16;
const TIME_BLOCKS: [u64; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];
/// The largest grid is so many times the last cache, but within the two limits below.
const LARGEST_GRID_IN_CACHES: f64 = 16.0;
const LARGEST_GRID_AT_LEAST_BYTES: f64 = 256e6;
const LARGEST_GRID_AT_MOST_BYTES: f64 = 1e9;
const SMALLEST_EXTENT: u64 = 16;
const SMALLEST_BLOCK: u64 = 4;

impl Checked {
    /// In rising order.
    pub(super) fn default_range(&self, over: Over) -> Result<Vec<Vec<u64>>> {
        let mut values = match over {
            Over::Threads => self.thread_counts(),
            Over::TimeBlock => self.time_blocks(),
            Over::Size => self.grid_sizes()?,
            Over::Block => self.blocks()?,
        };
        values.dedup();
        Ok(values)
    }

    fn thread_counts(&self) -> Vec<Vec<u64>> {
        let most = self.options.thread_count() as u64;
        if most > EVERY_COUNT {
            return scaled(&[most], 1);
        }
        (1..=most).map(|threads| vec![threads]).collect()
    }

    fn time_blocks(&self) -> Vec<Vec<u64>> {
        let mut most = self
            .options
            .time_block
            .unwrap_or(TIME_BLOCKS[TIME_BLOCKS.len() - 1]);
        if let Some(steps) = self.options.steps {
            most = most.min(steps.max(1));
        }
        let mut values = Vec::new();
        for steps in TIME_BLOCKS {
            if steps < most {
                values.push(vec![steps]);
            }
        }
        values.push(vec![most]);
        values
    }

    /// Up to the size that was given, or else cubes from half of L1 to well beyond the last cache.
    fn grid_sizes(&self) -> Result<Vec<Vec<u64>>> {
        let size: Vec<u64> = self.grid().into_iter().map(|(_, size)| size).collect();
        if self.options.size.is_some() {
            return Ok(scaled(&size, SMALLEST_EXTENT));
        }
        let caches = self.machine().0.caches;
        let point_bytes = bytes_per_point(&self.model()?) as f64;
        let side = |bytes: f64| (bytes / point_bytes).powf(1.0 / size.len() as f64) as u64;
        let smallest = caches[0].bytes as f64 / 2.0;
        let largest = (LARGEST_GRID_IN_CACHES * caches[caches.len() - 1].bytes as f64)
            .clamp(LARGEST_GRID_AT_LEAST_BYTES, LARGEST_GRID_AT_MOST_BYTES);
        Ok(scaled(
            &[side(largest)],
            side(smallest).max(SMALLEST_EXTENT),
        ))
    }

    fn blocks(&self) -> Result<Vec<Vec<u64>>> {
        if let Some(block) = &self.options.block
            && block.iter().any(|&extent| extent > 0)
        {
            return Ok(scaled(block, SMALLEST_BLOCK));
        }
        // The layers are what a block shrinks, and they lie along the second axis of storage.
        let grid = self.model()?.program.grid;
        let axis = grid.first_axis().inner().first().copied().unwrap_or(X);
        let mut whole = [0; AXES];
        whole[axis] = grid.size[axis] as u64;
        let least = if axis == X {
            2 * SMALLEST_EXTENT
        } else {
            SMALLEST_BLOCK
        };
        Ok(scaled(&grid.as_declared(whole), least))
    }
}

/// Counts the buffers of the grid's full size, in the segment that has the most.
fn bytes_per_point(compiled: &Compiled) -> usize {
    let mut most_bytes = compiled.program.precision.bytes();
    for segment in &compiled.segments {
        let schedule = &segment.schedule;
        let mut bytes = 0;
        for buffer in schedule.buffers.values() {
            let class = &schedule.ghosts[buffer.ghosts];
            if buffer.is_used
                && buffer.axes == compiled.layout().axes
                && class.span == compiled.program.grid.region()
            {
                bytes += class.layers.data_count() * class.element.bytes();
            }
        }
        most_bytes = most_bytes.max(bytes);
    }
    most_bytes
}

/// Values that rise in equal ratios up to `top`, from the one whose largest extent is `least`. Extents below that,
/// such as zeros, stay as they are.
fn scaled(top: &[u64], least: u64) -> Vec<Vec<u64>> {
    let largest = top.iter().copied().max().unwrap_or(1);
    let smallest_factor = (least as f64 / largest as f64).min(1.0);
    let mut values = Vec::new();
    for below_top in (1..POINTS).rev() {
        let factor = smallest_factor.powf(below_top as f64 / (POINTS - 1) as f64);
        let shrink =
            |&extent: &u64| to_two_digits(extent as f64 * factor).clamp(least.min(extent), extent);
        values.push(top.iter().map(shrink).collect());
    }
    values.push(top.to_vec());
    values
}

fn to_two_digits(value: f64) -> u64 {
    let step = 10u64.pow((value as u64).max(10).ilog10() - 1);
    (value / step as f64).round() as u64 * step
}
