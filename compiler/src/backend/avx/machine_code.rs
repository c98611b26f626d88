//! A finished row function.

use std::fmt::Write;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

/// It runs at any address that is a multiple of 64.
#[derive(Clone, Debug)]
pub struct MachineCode {
    pub bytes: Vec<u8>,
    /// The bytes of its instructions. The constants follow.
    pub text_length: usize,
    /// A range of `bytes`.
    pub inner_loop: Range<usize>,
    /// The scratch memory that it needs.
    pub scratch_bytes: usize,
}

impl MachineCode {
    /// Decodes the bytes in `range`, one instruction a line. A bar marks the inner loop.
    pub fn listing(&self, range: Range<usize>) -> String {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_space_after_operand_separator(true);
        options.set_branch_leading_zeros(false);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);

        let start = range.start as u64;
        let mut text = String::new();
        for instruction in Decoder::with_ip(64, &self.bytes[range], start, DecoderOptions::NONE) {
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
