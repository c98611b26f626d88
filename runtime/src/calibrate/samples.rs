//! Loops whose traffic is known, sized to run from each level of the memory hierarchy.

use stencilc_compiler::machine::{LINE_BYTES, Machine};
use stencilc_compiler::model::ecm::Traffic;
use stencilc_compiler::model::layers::{self, Array};
use stencilc_compiler::program::Precision;
use stencilc_compiler::region::Point;

use super::kernel::Kernel;
use super::loops::{STEP_BYTES, Store, Stream};
use super::statistics::median;
use crate::host;

const ELEMENT_BYTES: usize = 8;
const PAGE_BYTES: usize = 4096;
/// An odd number of lines, as a field's rows are, and short enough for L1.
pub const ROW_BYTES: usize = 9 * LINE_BYTES;
/// What one timing moves: enough that reading the clock does not show, in far less than a time slice.
const TRIAL_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    None,
    /// To the last array that is read.
    InPlace,
    Separate,
    Streamed,
}

/// A star stencil on one array, plus single points of others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub radius: usize,
    pub inputs: usize,
    pub multiplies: usize,
    pub output: Output,
}

impl Shape {
    pub const fn new(radius: usize, inputs: usize, multiplies: usize, output: Output) -> Shape {
        Shape {
            radius,
            inputs,
            multiplies,
            output,
        }
    }

    pub const READ: Shape = Shape::new(0, 2, 0, Output::None);
    pub const COPY: Shape = Shape::new(0, 1, 0, Output::Separate);
}

pub struct Sample {
    pub stream: Stream,
    kernel: Kernel,
    arrays: Vec<Array>,
    extents: Point,
    /// The bytes that the cursor covers.
    length: usize,
}

impl Sample {
    /// Lays the arrays out in `bytes`, with planes of about `plane_bytes`. None if they do not fit, or cannot be run.
    pub fn new(shape: Shape, bytes: usize, plane_bytes: usize) -> Option<Sample> {
        let rows = (plane_bytes / ROW_BYTES) | 1;
        let strides = [rows * ROW_BYTES, ROW_BYTES, ELEMENT_BYTES];
        let count =
            shape.inputs + usize::from(matches!(shape.output, Output::Separate | Output::Streamed));
        let halo = shape.radius * strides[0];
        // Arrays are staggered within a page, or they would compete for the same cache sets.
        let stagger = (PAGE_BYTES / count / LINE_BYTES - 1) * LINE_BYTES;
        let pitch = (bytes.checked_sub(2 * halo)? / count / PAGE_BYTES).checked_sub(1)?
            * PAGE_BYTES
            + stagger;
        let length = pitch / STEP_BYTES * STEP_BYTES;
        if length < PAGE_BYTES {
            return None;
        }
        let centre = |array: usize| {
            if array == 0 {
                halo
            } else {
                2 * halo + array * pitch
            }
        };

        let mut star = vec![[0; 3]];
        for (axis, step) in
            (0..3).flat_map(|axis| (1..=shape.radius as i64).map(move |step| (axis, step)))
        {
            star.extend(
                [-step, step].map(|step| std::array::from_fn(|a| if a == axis { step } else { 0 })),
            );
        }
        let arrays: Vec<Array> = (0..count)
            .map(|index| Array {
                offsets: if index == 0 {
                    star.clone()
                } else {
                    vec![[0; 3]]
                },
                read: index < shape.inputs,
                written: index + 1 == count && shape.output != Output::None,
                streamed: index + 1 == count && shape.output == Output::Streamed,
                axes: [true; 3],
                scale: [1.0; 3],
                bytes: (bytes / count) as f64,
            })
            .collect();
        let place = |array: usize, offset: &Point| {
            (centre(array) as i64
                + (0..3)
                    .map(|axis| offset[axis] * strides[axis] as i64)
                    .sum::<i64>()) as usize
        };
        let loads = (0..shape.inputs)
            .flat_map(|array| arrays[array].offsets.iter().map(move |at| place(array, at)));
        let store = match shape.output {
            Output::None => Store::None,
            Output::InPlace | Output::Separate => Store::Cached(centre(count - 1)),
            Output::Streamed => Store::Streamed(centre(count - 1)),
        };
        let stream = Stream {
            loads: loads.collect(),
            sums: true,
            multiplies: shape.multiplies,
            store,
        };
        let extents =
            [length / strides[0] + 1, rows, ROW_BYTES / ELEMENT_BYTES].map(|extent| extent as i64);
        Some(Sample {
            kernel: Kernel::stream(&stream, host::isa().widest_bits())?,
            stream,
            arrays,
            extents,
            length,
        })
    }

    pub fn traffic(&self, machine: &Machine) -> Vec<Traffic> {
        layers::traffic(&self.arrays, self.extents, Precision::F64, machine, 1, 1.0)
    }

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
            let sample =
                Sample::new(Shape::new(1, 1, 0, Output::Separate), bytes, plane_bytes).unwrap();
            assert!(sample.stream.reach() + sample.length <= bytes);
            sample
                .traffic(&machine)
                .iter()
                .map(|link| link.loaded)
                .collect()
        };
        assert_eq!(loaded(256 << 10, 16 << 10), [4.0, 0.0, 0.0]);
        assert_eq!(loaded(64 << 20, 16 << 10), [4.0, 2.0, 2.0]);
        assert_eq!(loaded(64 << 20, 256 << 10), [4.0, 4.0, 2.0]);
        assert!(Sample::new(Shape::new(4, 3, 0, Output::InPlace), 64 << 10, 16 << 10).is_none());
    }
}
