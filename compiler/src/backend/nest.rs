//! The loop nest over a box, in Cranelift. It hands whole register blocks to one row function, and the planes and
//! rows that are left over to narrower ones.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, FuncRef, InstBuilder, MemFlagsData, Value, types};
use cranelift_frontend::FunctionBuilder;

use super::abi;
use crate::vector::RowShape;

pub fn argument(builder: &mut FunctionBuilder, arguments: Value, word: usize) -> Value {
    builder.ins().load(
        types::I64,
        MemFlagsData::trusted(),
        arguments,
        abi::byte_of(word),
    )
}

/// Runs `body` at `first`, `first + step`, ... while a whole step fits before `end`, and gives where it stopped.
pub fn counted_loop(
    builder: &mut FunctionBuilder,
    first: Value,
    end: Value,
    step: i64,
    body: impl FnOnce(&mut FunctionBuilder, Value),
) -> Value {
    let (turn, done) = (builder.create_block(), builder.create_block());
    let (index, stopped) = (
        builder.append_block_param(turn, types::I64),
        builder.append_block_param(done, types::I64),
    );
    let last = builder.ins().iadd_imm_s(end, -step);
    let branch = |builder: &mut FunctionBuilder, next: Value| {
        let fits = builder.ins().icmp(IntCC::SignedLessThanOrEqual, next, last);
        builder.ins().brif(
            fits,
            turn,
            &[BlockArg::Value(next)],
            done,
            &[BlockArg::Value(next)],
        );
    };
    branch(builder, first);
    builder.switch_to_block(turn);
    body(builder, index);
    let next = builder.ins().iadd_imm_s(index, step);
    branch(builder, next);
    builder.switch_to_block(done);
    stopped
}

/// The index that is as far from the last of `first..end` as `index` is from the first.
pub fn backwards(builder: &mut FunctionBuilder, index: Value, first: Value, end: Value) -> Value {
    let (done, last) = (
        builder.ins().isub(index, first),
        builder.ins().iadd_imm_s(end, -1),
    );
    builder.ins().isub(last, done)
}

/// The sizes that cover an axis: the register block's, then single ones.
pub fn strides_for(unroll: i64) -> Vec<i64> {
    if unroll == 1 {
        vec![1]
    } else {
        vec![unroll, 1]
    }
}

/// `row_function(planes, rows)` is the one that computes so many at once.
pub fn build_nest(
    builder: &mut FunctionBuilder,
    shape: RowShape,
    row_function: impl Fn(i64, i64) -> FuncRef,
) {
    let arguments =
        builder.block_params(builder.current_block().expect("the entry block is open"))[0];
    let [mut z, first_y, end_z, end_y] =
        [abi::LO, abi::LO + 1, abi::HI, abi::HI + 1].map(|word| argument(builder, arguments, word));
    let (first_z, [planes, rows, _]) = (z, shape.unroll);
    let mut bands = vec![(1, first_y, end_y)];
    if rows > 1 {
        let count = builder.ins().isub(end_y, first_y);
        let left_over = builder.ins().urem_imm_u(count, rows);
        let middle = builder.ins().isub(end_y, left_over);
        bands = vec![(rows, first_y, middle), (1, middle, end_y)];
    }
    for planes in strides_for(planes) {
        z = counted_loop(builder, z, end_z, planes, |builder, z| {
            let z = if shape.descends[0] {
                backwards(builder, z, first_z, end_z)
            } else {
                z
            };
            for &(rows, first, end) in &bands {
                let (call, next) = (builder.create_block(), builder.create_block());
                let has_rows = builder.ins().icmp(IntCC::SignedLessThan, first, end);
                builder.ins().brif(has_rows, call, &[], next, &[]);
                builder.switch_to_block(call);
                builder
                    .ins()
                    .call(row_function(planes, rows), &[arguments, z, first, end]);
                builder.ins().jump(next, &[]);
                builder.switch_to_block(next);
            }
        });
    }
}
