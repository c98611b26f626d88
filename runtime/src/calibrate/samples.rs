//! Loops whose traffic is known, sized to run from each level of the memory hierarchy.

use stencilc_compiler::machine::{Bytes, LINE_BYTES, Machine};
use stencilc_compiler::model::layers::Layers;
use stencilc_compiler::model::{ArrayUse, Traffic};
use stencilc_compiler::program::Precision;
use stencilc_compiler::region::{AXES, Point};

use super::kernel::{MicroKernel, PAGE_BYTES};
use super::loops::{LoopStore, STEP_BYTES, StreamLoop};
use super::statistics::median;
use crate::host;

const ELEMENT_BYTES: usize = 8;
/// An odd number of lines, as a field's rows are, and short enough for L1.
pub const ROW_BYTES: usize = 9 * LINE_BYTES;
/// What one timing moves: enough that reading the clock does not show, in far less than a time slice.
const TRIAL_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StarOutput {
    None,
    /// To the last array that is read.
    InPlace,
    Separate,
    Streamed,
}

/// A star stencil on one array, plus single points of others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StarShape {
    /// 0 reads one point.
    pub radius: usize,
    /// The arrays that are read, the star's included.
    pub inputs: usize,
    /// Further work for each vector.
    pub multiplies: usize,
    pub output: StarOutput,
}

impl StarShape {
    pub const fn new(
        radius: usize,
        inputs: usize,
        multiplies: usize,
        output: StarOutput,
    ) -> StarShape {
        StarShape {
            radius,
            inputs,
            multiplies,
            output,
        }
    }

    pub const READ: StarShape = StarShape::new(0, 2, 0, StarOutput::None);
    pub const COPY: StarShape = StarShape::new(0, 1, 0, StarOutput::Separate);

    /// The star's array first, and the output last. Together they have `bytes`.
    fn arrays(self, bytes: usize) -> Vec<ArrayUse> {
        let has_own_output = matches!(self.output, StarOutput::Separate | StarOutput::Streamed);
        let count = self.inputs + usize::from(has_own_output);
        let mut arrays = Vec::new();
        for index in 0..count {
            let is_last = index + 1 == count;
            arrays.push(ArrayUse {
                width: 1.0,
                offsets: vec![[0; AXES]],
                read: index < self.inputs,
                written: is_last && self.output != StarOutput::None,
                streamed: is_last && self.output == StarOutput::Streamed,
                axes: [true; AXES],
                scale: [1.0; AXES],
                size: Bytes((bytes / count) as f64),
            });
        }
        for axis in 0..AXES {
            for distance in 1..=self.radius as i64 {
                for step in [-distance, distance] {
                    let mut offset = [0; AXES];
                    offset[axis] = step;
                    arrays[0].offsets.push(offset);
                }
            }
        }
        arrays
    }
}

/// A shape laid out in a buffer, with its code.
pub struct Sample {
    pub stream: StreamLoop,
    kernel: MicroKernel,
    arrays: Vec<ArrayUse>,
    /// Of the grid that the cursor's bytes would be.
    extents: Point,
    /// The bytes that the cursor covers.
    length: usize,
}

impl Sample {
    /// Lays the arrays out in `bytes`, with planes of about `plane_bytes`. None if they do not fit, or cannot be run.
    pub fn new(shape: StarShape, bytes: usize, plane_bytes: usize) -> Option<Sample> {
        let arrays = shape.arrays(bytes);
        let count = arrays.len();
        let rows = (plane_bytes / ROW_BYTES) | 1;
        let plane = rows * ROW_BYTES;
        let halo = shape.radius * plane;

        // From one array to the next. They are staggered within a page, or they would compete for the same cache sets.
        let pages_of_each = bytes.checked_sub(2 * halo)? / count / PAGE_BYTES;
        let stagger = ((PAGE_BYTES / count / LINE_BYTES).max(2) - 1) * LINE_BYTES;
        let pitch = pages_of_each.checked_sub(1)? * PAGE_BYTES + stagger;
        let length = pitch / STEP_BYTES * STEP_BYTES;
        if length < PAGE_BYTES {
            return None;
        }
        // The star's array has a halo on both sides, and the others follow it.
        let start_of = |array: usize| match array {
            0 => halo,
            _ => 2 * halo + array * pitch,
        };

        let mut loads = Vec::new();
        for (index, array) in arrays[..shape.inputs].iter().enumerate() {
            for &[z, y, x] in &array.offsets {
                let shift = z * plane as i64 + y * ROW_BYTES as i64 + x * ELEMENT_BYTES as i64;
                loads.push((start_of(index) as i64 + shift) as usize);
            }
        }
        let store = match shape.output {
            StarOutput::None => LoopStore::None,
            StarOutput::InPlace | StarOutput::Separate => LoopStore::Cached(start_of(count - 1)),
            StarOutput::Streamed => LoopStore::Streamed(start_of(count - 1)),
        };
        let stream = StreamLoop {
            loads,
            sums: true,
            multiplies: shape.multiplies,
            store,
        };
        let extents = [length / plane + 1, rows, ROW_BYTES / ELEMENT_BYTES];
        Some(Sample {
            kernel: MicroKernel::stream(&stream, host::isa().widest_bits())?,
            stream,
            arrays,
            extents: extents.map(|extent| extent as i64),
            length,
        })
    }

    /// Notes that it runs in one of so many parts of a buffer, which take turns in the caches.
    pub fn in_one_of(mut self, parts: usize) -> Sample {
        for array in &mut self.arrays {
            array.size = array.size * parts as f64;
        }
        self
    }

    /// On each link, if the caches are LRU.
    pub fn traffic(&self, machine: &Machine) -> Vec<Traffic> {
        let layers = Layers {
            arrays: &self.arrays,
            extents: self.extents,
            precision: Precision::F64,
            machine,
            threads: 1,
            phi: 1.0,
        };
        layers.traffic()
    }

    /// The arrays are timed in so many pieces.
    pub fn pieces(&self) -> usize {
        self.length.div_ceil(self.piece_length())
    }

    /// The units of work in a piece.
    pub fn piece_units(&self) -> f64 {
        (self.piece_length() / LINE_BYTES) as f64
    }

    fn piece_length(&self) -> usize {
        self.length
            .min((TRIAL_BYTES / self.arrays.len()).next_multiple_of(STEP_BYTES))
    }

    /// Seconds for a unit of work in one piece of the arrays. Counting `piece` up goes round and round them.
    pub fn time_piece(&self, data: &mut [u8], piece: usize) -> f64 {
        let length = self.piece_length();
        let start = (piece % self.pieces() * length).min(self.length - length);
        let repeats = (TRIAL_BYTES / self.arrays.len() / length).max(1);
        self.kernel.time(&mut data[start..], length, repeats) / self.piece_units()
    }

    /// Seconds for a unit of work over one pass. Timing it in pieces leaves out the times that we are preempted.
    pub fn time(&self, data: &mut [u8]) -> f64 {
        median(
            (0..self.pieces())
                .map(|piece| self.time_piece(data, piece))
                .collect(),
        )
    }

    /// The same once the arrays have settled in a cache.
    pub fn time_warm(&self, data: &mut [u8]) -> f64 {
        (0..3)
            .map(|_| self.time(data))
            .fold(f64::INFINITY, f64::min)
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use stencilc_compiler::machine::Isa;

    use super::*;

    #[test]
    fn the_size_and_the_planes_decide_the_traffic() {
        let machine = Machine::generic(Isa::Avx2, 1, &[]);
        let loaded = |bytes, plane_bytes| -> Vec<f64> {
            let sample = Sample::new(
                StarShape::new(1, 1, 0, StarOutput::Separate),
                bytes,
                plane_bytes,
            )
            .unwrap();
            assert!(sample.stream.reach() + sample.length <= bytes);
            sample
                .traffic(&machine)
                .iter()
                .map(|link| link.loaded.0)
                .collect()
        };
        assert_eq!(loaded(256 << 10, 16 << 10), [4.0, 0.0, 0.0]);
        assert_eq!(loaded(64 << 20, 16 << 10), [4.0, 2.0, 2.0]);
        assert_eq!(loaded(64 << 20, 256 << 10), [4.0, 4.0, 2.0]);
        assert!(
            Sample::new(
                StarShape::new(4, 3, 0, StarOutput::InPlace),
                64 << 10,
                16 << 10
            )
            .is_none()
        );
    }
}
