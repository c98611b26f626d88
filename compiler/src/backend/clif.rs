//! Pieces of Cranelift's IR that both loop nests and row functions are made of.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder, MemFlagsData, Value, types};
use cranelift_frontend::FunctionBuilder;

use super::abi;

/// Of a function whose entry block is still the present one.
pub fn parameters<const N: usize>(builder: &FunctionBuilder) -> [Value; N] {
    let entry = builder.current_block().expect("the entry block is open");
    builder
        .block_params(entry)
        .try_into()
        .expect("the signature has so many parameters")
}

/// Loads one of the words that [`abi`] lists.
pub fn argument(builder: &mut FunctionBuilder, arguments: Value, word: usize) -> Value {
    let offset = abi::byte_of(word);
    builder
        .ins()
        .load(types::I64, MemFlagsData::trusted(), arguments, offset)
}

/// Runs `body` at `first`, `first + step`, ... while a whole step fits before `end`, and gives where it stopped.
pub fn counted_loop(
    builder: &mut FunctionBuilder,
    first: Value,
    end: Value,
    step: i64,
    body: impl FnOnce(&mut FunctionBuilder, Value),
) -> Value {
    let turn = builder.create_block();
    let done = builder.create_block();
    let index = builder.append_block_param(turn, types::I64);
    let stopped = builder.append_block_param(done, types::I64);
    let last = builder.ins().iadd_imm_s(end, -step);
    let go_on_at = |builder: &mut FunctionBuilder, next: Value| {
        let fits = builder.ins().icmp(IntCC::SignedLessThanOrEqual, next, last);
        let passed = [BlockArg::Value(next)];
        builder.ins().brif(fits, turn, &passed, done, &passed);
    };
    go_on_at(builder, first);
    builder.switch_to_block(turn);
    body(builder, index);
    let next = builder.ins().iadd_imm_s(index, step);
    go_on_at(builder, next);
    builder.switch_to_block(done);
    stopped
}

/// The index that is as far from the last of `first..end` as `index` is from the first.
pub fn backwards(builder: &mut FunctionBuilder, index: Value, first: Value, end: Value) -> Value {
    let done = builder.ins().isub(index, first);
    let last = builder.ins().iadd_imm_s(end, -1);
    builder.ins().isub(last, done)
}
