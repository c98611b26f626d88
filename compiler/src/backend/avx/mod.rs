//! Our own emitter of AVX2 and AVX-512 row functions, since Cranelift has no vectors above 128 bits.

mod assembler;
mod emitter;
mod frame;
mod opcodes;
mod preload;
mod rare;
mod row_ends;
mod rows;
mod scales;
mod select;

use std::fmt::Write;

pub use assembler::MachineCode;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::regalloc::allocate::allocate;
use crate::vector::RowCode;

/// The code, and the bytes of scratch memory that it needs.
pub fn emit(code: &RowCode) -> (MachineCode, usize) {
    rows::emit(code, &allocate(code))
}

impl MachineCode {
    /// Decodes the bytes in `range`, one instruction a line.
    pub fn listing(&self, range: std::ops::Range<usize>) -> String {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_space_after_operand_separator(true);
        options.set_branch_leading_zeros(false);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        let mut text = String::new();
        for instruction in Decoder::with_ip(
            64,
            &self.bytes[range.clone()],
            range.start as u64,
            DecoderOptions::NONE,
        ) {
            let address = instruction.ip() as usize;
            let mark = if self.inner_loop.contains(&address) {
                '|'
            } else {
                ' '
            };
            let _ = write!(text, "{address:6x} {mark} ");
            formatter.format(&instruction, &mut text);
            text.push('\n');
        }
        text
    }
}
