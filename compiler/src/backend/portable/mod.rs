//! Row functions through Cranelift, at scalar and 128-bit width: the path for every CPU.

mod memory;
mod operations;
mod rare;
mod translate;

use cranelift_codegen::ir::SigRef;
use cranelift_frontend::FunctionBuilder;

use super::abi::{self, REQUEST_VECTORS, VECTOR_BYTES};
use super::clif::{argument, backwards, counted_loop, parameters};
use crate::region::{X, Y};
use crate::vector::RowCode;
use rare::Runtime;
use translate::RowTranslator;

/// The accumulators, and then the vectors of a request.
pub fn scratch_bytes(code: &RowCode) -> usize {
    (code.accumulators + REQUEST_VECTORS) * VECTOR_BYTES
}

/// Each of `loops` goes as far along the row as it can and leaves the rest to the next. The last is scalar.
pub fn build_rows(builder: &mut FunctionBuilder, loops: &[RowCode], help: SigRef) {
    let [arguments, z, first_y, end_y] = parameters(builder);
    let first_x = argument(builder, arguments, abi::LO + X.index());
    let end_x = argument(builder, arguments, abi::HI + X.index());
    let scratch = argument(builder, arguments, abi::SCRATCH);
    let runtime = Runtime {
        arguments,
        scratch,
        help,
    };

    let shape = loops[0].shape;
    counted_loop(
        builder,
        first_y,
        end_y,
        shape.unroll[Y],
        |builder, mut y| {
            if shape.descends[Y] {
                y = backwards(builder, y, first_y, end_y);
            }
            let mut x = first_x;
            for code in loops {
                let mut row = RowTranslator::start(builder, code, [z, y, x], runtime);
                let step = code.shape.turn_length();
                x = counted_loop(builder, x, end_x, step, |builder, x| row.turn(builder, x));
            }
        },
    );
}
