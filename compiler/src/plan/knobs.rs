//! The parts of a plan that users can set, in one table.

use crate::program::Grid;
use crate::region::Point;
use crate::schedule::Strategy;

/// Hands the table of knobs to a macro. The request, the plan, the public `Options` and `Plan`, the flags, their help,
/// the printing and the JSON all follow from it. A new knob needs a row here, and its values in the planner.
///
/// A row has the knob's field in a [`Plan`](super::Plan) and in a [`Request`](super::Request), its option, its key in
/// a report, and its kind. The last three are in the root crate's terms, and the kind says how a value is spelt.
#[macro_export]
macro_rules! with_knobs {
    ($make:ident) => {
        $make! {
            /// What makes the code: the AVX emitter, Cranelift or the interpreter.
            (backend: Backend) (backend: Backend) (backend: Backend) Maker;
            /// The width of vectors, in bits.
            (simd_bits: u32) (simd: Simd) (simd_bits: u32) Width;
            /// The register block: the planes, rows and vectors of one turn of the inner loop.
            (unroll: Point) (unroll: Vec<u64>) (unroll: Vec<u64>) Factors;
            /// Whether each loop nest takes the register block that the model finds best for it, in place of that one.
            (tailor: bool) (tailor: bool) (tailor: bool) Switch;
            /// The extents of a spatial block, as in 0x16x0, where 0 is a whole axis.
            (block: Point) (block: Vec<u64>) (block: Vec<u64>) Extents;
            /// The steps that a block does before the next begins; 1 is off.
            (time_block: u64) (time_block: u64) (time_block: u64) Steps;
            /// The extents of the piece of a block that goes through a time block at once; 0 is the block's own.
            (tile: Point) (tile: Vec<u64>) (tile: Vec<u64>) Extents;
            /// The points of a row, in whole cache lines, that a kernel takes before it goes down a tile; 0 is all.
            (strip: i64) (strip: u64) (strip: u64) Length;
            /// The parts into which threads cut each axis.
            (split: Point) (split: Vec<u64>) (split: Vec<u64>) Factors;
            /// Whether neighbours in a row come from registers by shuffles, in place of loads.
            (shuffles: bool) (shuffles: bool) (shuffles: bool) Switch;
            /// Whether kernels ask for lines ahead of time, in place of leaving that to the hardware.
            (prefetch: bool) (prefetch: bool) (prefetch: bool) Switch;
            /// Whether kernels fetch the next tile from memory while they work on this one.
            (preload: bool) (preload: bool) (preload: bool) Switch;
            /// Whether results stream past the caches.
            (streaming: bool) (stores: Stores) (stores: Stores) Route;
            /// How eagerly statements share a loop nest, expressions are stored, and stored values stay in ring buffers.
            (strategy: Strategy) (schedule: Scheduling) (schedule: Scheduling) Scheduler;
        }
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Backend {
    Native,
    #[default]
    Cranelift,
}

/// A knob's value in a plan.
pub trait Setting: Copy {
    /// The same in a request, where a list is in the order of the declared axes.
    type Asked;

    fn asked(self, grid: &Grid) -> Self::Asked;
}

impl Setting for Point {
    type Asked = Vec<u64>;

    fn asked(self, grid: &Grid) -> Vec<u64> {
        grid.as_declared(self.map(|n| n as u64))
    }
}

macro_rules! single_settings {
    ($($type:ty as $asked:ty),*) => {$(
        impl Setting for $type {
            type Asked = $asked;

            fn asked(self, _: &Grid) -> $asked {
                self as $asked
            }
        }
    )*};
}

single_settings!(
    Backend as Backend,
    Strategy as Strategy,
    bool as bool,
    u32 as u32,
    u64 as u64,
    i64 as u64
);
