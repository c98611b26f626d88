//! The loop nest over a box, in Cranelift. It hands whole register blocks to one row function, and the planes and
//! rows that are left over to narrower ones.
//!
//! ```text
//! for z in pairs of planes:      rows_2x4(z, first_y, middle)   rows_2x1(z, middle, end_y)
//! for z in the plane left over:  rows_1x4(z, first_y, middle)   rows_1x1(z, middle, end_y)
//! ```

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{FuncRef, InstBuilder, Value};
use cranelift_frontend::FunctionBuilder;

use super::abi;
use super::clif::{argument, backwards, counted_loop, parameters};
use crate::region::{X, Y, Z};
use crate::vector::RowShape;

/// The row functions of a kernel: one for its register block, and more for the planes and rows left over.
pub fn row_shapes(shape: RowShape) -> Vec<RowShape> {
    let mut shapes = Vec::new();
    for planes in block_sizes(shape.unroll[Z]) {
        for rows in block_sizes(shape.unroll[Y]) {
            let unroll = [planes, rows, shape.unroll[X]];
            shapes.push(RowShape { unroll, ..shape });
        }
    }
    shapes
}

/// The sizes that cover an axis: the register block's, then single ones.
fn block_sizes(unroll: i64) -> Vec<i64> {
    if unroll == 1 {
        vec![1]
    } else {
        vec![unroll, 1]
    }
}

/// There is a row function for each of the [`row_shapes`], in their order.
pub fn build_nest(builder: &mut FunctionBuilder, shape: RowShape, row_functions: &[FuncRef]) {
    let [arguments] = parameters(builder);
    let first_z = argument(builder, arguments, abi::LO + Z.index());
    let first_y = argument(builder, arguments, abi::LO + Y.index());
    let end_z = argument(builder, arguments, abi::HI + Z.index());
    let end_y = argument(builder, arguments, abi::HI + Y.index());

    // The first and the end of the rows that each block size takes.
    let mut bands = vec![[first_y, end_y]];
    if shape.unroll[Y] > 1 {
        let count = builder.ins().isub(end_y, first_y);
        let left_over = builder.ins().urem_imm_u(count, shape.unroll[Y]);
        let middle = builder.ins().isub(end_y, left_over);
        bands = vec![[first_y, middle], [middle, end_y]];
    }

    let mut next_z = first_z;
    for (planes, functions) in block_sizes(shape.unroll[Z])
        .into_iter()
        .zip(row_functions.chunks(bands.len()))
    {
        next_z = counted_loop(builder, next_z, end_z, planes, |builder, mut z| {
            if shape.descends[Z] {
                z = backwards(builder, z, first_z, end_z);
            }
            for (&function, &[first, end]) in functions.iter().zip(&bands) {
                call_unless_empty(builder, function, [arguments, z, first, end]);
            }
        });
    }
}

fn call_unless_empty(builder: &mut FunctionBuilder, row_function: FuncRef, passed: [Value; 4]) {
    let [_, _, first_y, end_y] = passed;
    let call = builder.create_block();
    let next = builder.create_block();
    let has_rows = builder.ins().icmp(IntCC::SignedLessThan, first_y, end_y);
    builder.ins().brif(has_rows, call, &[], next, &[]);
    builder.switch_to_block(call);
    builder.ins().call(row_function, &passed);
    builder.ins().jump(next, &[]);
    builder.switch_to_block(next);
}
