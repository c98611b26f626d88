//! The rare paths, on which a row function asks the runtime for help.

use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, SigRef, Value, types};
use cranelift_frontend::FunctionBuilder;

use super::operations::{any, apply, type_of, unaligned};
use crate::backend::abi::{self, HelpRequest, PATCH_RESULT, VECTOR_BYTES};
use crate::backend::clif::argument;
use crate::program::{Function, Op};
use crate::region::AXES;
use crate::vector::accumulators::ALARM;
use crate::vector::{Reported, RowCode};

/// What a row function has from the runtime.
#[derive(Clone, Copy)]
pub struct Runtime {
    /// Points to the words that [`abi`] lists.
    pub arguments: Value,
    /// See [`abi::SCRATCH`].
    pub scratch: Value,
    /// See [`abi::HELP`].
    pub help: SigRef,
}

/// The byte offset of a vector in scratch memory.
pub fn vector_offset(index: usize) -> i32 {
    (index * VECTOR_BYTES) as i32
}

impl Runtime {
    /// See [`Op::Patch`].
    pub fn patch(
        self,
        builder: &mut FunctionBuilder,
        code: &RowCode,
        function: Function,
        operands: &[Value],
    ) -> Value {
        let &[_, _, condition, usual] = operands else {
            unreachable!("a patch has four operands")
        };
        let vector = type_of(builder, usual);
        let rare = builder.create_block();
        let done = builder.create_block();
        let result = builder.append_block_param(done, vector);
        let is_needed = any(builder, condition);
        builder
            .ins()
            .brif(is_needed, rare, &[], done, &[BlockArg::Value(usual)]);

        let vectors = self.ask_in(builder, rare, code, HelpRequest::Patch(function), operands);
        let patched = builder
            .ins()
            .load(vector, unaligned(), vectors, vector_offset(PATCH_RESULT));
        builder.ins().jump(done, &[BlockArg::Value(patched)]);
        builder.switch_to_block(done);
        result
    }

    /// See [`VectorOp::Rescue`](crate::vector::VectorOp::Rescue).
    pub fn rescue(
        self,
        builder: &mut FunctionBuilder,
        code: &RowCode,
        first: u32,
        operands: &[Value],
    ) {
        let (&alarm_bits, terms) = operands.split_first().expect("a rescue has operands");
        let rare = builder.create_block();
        let done = builder.create_block();
        let wide = type_of(builder, alarm_bits);
        let offset = vector_offset(first as usize + ALARM);
        let alarm = builder.ins().load(wide, unaligned(), self.scratch, offset);
        let raised = apply(builder, Op::And, &[alarm_bits, alarm]);
        let is_needed = any(builder, raised);
        builder.ins().brif(is_needed, rare, &[], done, &[]);

        let request = HelpRequest::Rescue {
            first,
            terms: terms.len() as u8,
        };
        self.ask_in(builder, rare, code, request, terms);
        builder.ins().jump(done, &[]);
        builder.switch_to_block(done);
    }

    /// See [`VectorOp::Report`](crate::vector::VectorOp::Report). The register block starts at `position`.
    pub fn report(
        self,
        builder: &mut FunctionBuilder,
        code: &RowCode,
        reported: Reported,
        position: [Value; AXES],
        terms: Value,
    ) {
        let rare = builder.create_block();
        let call = builder.create_block();
        let done = builder.create_block();
        let is_needed = any(builder, terms);
        builder.ins().brif(is_needed, rare, &[], done, &[]);

        builder.set_cold_block(rare);
        builder.switch_to_block(rare);
        for (word, (start, by)) in position.into_iter().zip(reported.offset).enumerate() {
            let coordinate = builder.ins().iadd_imm_s(start, i64::from(by));
            let offset = vector_offset(code.accumulators + 1) + abi::byte_of(word);
            builder
                .ins()
                .store(unaligned(), coordinate, self.scratch, offset);
        }
        builder.ins().jump(call, &[]);
        let request = HelpRequest::Report {
            reduction: reported.reduction,
        };
        self.ask_in(builder, call, code, request, &[terms]);
        builder.ins().jump(done, &[]);
        builder.switch_to_block(done);
    }

    /// Starts the block `rare` with a call to the runtime, and gives the address of the request's vectors.
    fn ask_in(
        self,
        builder: &mut FunctionBuilder,
        rare: Block,
        code: &RowCode,
        request: HelpRequest,
        values: &[Value],
    ) -> Value {
        builder.set_cold_block(rare);
        builder.switch_to_block(rare);
        let past_accumulators = i64::from(vector_offset(code.accumulators));
        let vectors = builder.ins().iadd_imm_s(self.scratch, past_accumulators);
        for (index, &value) in values.iter().enumerate() {
            builder
                .ins()
                .store(unaligned(), value, vectors, vector_offset(index));
        }
        let help = argument(builder, self.arguments, abi::HELP);
        let request = builder.ins().iconst(types::I64, request.word());
        let lanes = builder.ins().iconst(types::I64, code.shape.lanes);
        let passed = [self.arguments, request, vectors, lanes];
        builder.ins().call_indirect(self.help, help, &passed);
        vectors
    }
}
