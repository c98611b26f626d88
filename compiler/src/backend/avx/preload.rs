//! Asks for the lines of the next tile, a few in each turn, from the runtime's list of [stretches](abi::Stretch).
//!
//! ```text
//! CURSOR += pace
//! if CURSOR >= the end of the stretch: take the next stretch, or rest if there is none
//! prefetch the lines from CURSOR on
//! ```

use std::mem::offset_of;

use iced_x86::Code;

use super::assembler::at;
use super::emitter::{AvxEmitter, Detour, emit};
use super::frame::{ARGUMENTS, CURSOR, TEMPORARY, argument};
use crate::backend::abi::{self, Stretch};
use crate::machine::LINE_BYTES;

// Words of the arguments.
const SAVED_CURSOR: usize = abi::STRETCH;
const STRETCH_END: usize = abi::STRETCH + 1;
const NEXT_STRETCH: usize = abi::STRETCHES;
const LIST_END: usize = abi::STRETCHES + 1;

impl AvxEmitter<'_> {
    pub(super) fn load_cursor(&mut self) {
        if self.code.shape.preloads > 0 {
            self.load(CURSOR, argument(SAVED_CURSOR));
        }
    }

    pub(super) fn store_cursor(&mut self) {
        if self.code.shape.preloads > 0 {
            self.store(argument(SAVED_CURSOR), CURSOR);
        }
    }

    /// Starts a turn. [`Self::next_stretch`] must later emit the detour that this gives.
    pub(super) fn advance_cursor(&mut self) -> Detour {
        let detour = self.new_detour();
        emit!(self, Code::Add_r64_rm64, CURSOR, argument(abi::PACE));
        emit!(self, Code::Cmp_r64_rm64, CURSOR, argument(STRETCH_END));
        self.assembler.jump(Code::Jae_rel32_64, detour.start);
        self.assembler.bind(detour.back);
        detour
    }

    /// Asks for one of the lines from the cursor on.
    pub(super) fn preload_line(&mut self, line: usize) {
        let address = at(CURSOR, line as i32 * LINE_BYTES as i32);
        emit!(self, Code::Prefetcht2_m8, address);
    }

    pub(super) fn next_stretch(&mut self, detour: Detour) {
        let rest = self.assembler.label();
        self.assembler.bind(detour.start);
        self.load(TEMPORARY, argument(NEXT_STRETCH));
        emit!(self, Code::Cmp_r64_rm64, TEMPORARY, argument(LIST_END));
        self.assembler.jump(Code::Jae_rel32_64, rest);
        let stretch_bytes = size_of::<Stretch>() as i32;
        emit!(
            self,
            Code::Add_rm64_imm8,
            argument(NEXT_STRETCH),
            stretch_bytes
        );
        self.load(CURSOR, at(TEMPORARY, offset_of!(Stretch, end) as i32));
        self.store(argument(STRETCH_END), CURSOR);
        self.load(CURSOR, at(TEMPORARY, offset_of!(Stretch, start) as i32));
        self.assembler.jump(Code::Jmp_rel32_64, detour.back);

        // The cursor rests on the arguments, which are in the cache, so its prefetches cost nothing.
        self.assembler.bind(rest);
        emit!(self, Code::Mov_r64_rm64, CURSOR, ARGUMENTS);
        emit!(self, Code::Mov_rm64_imm32, argument(abi::PACE), 0);
        let resting = abi::RESTING as i32;
        emit!(self, Code::Mov_rm64_imm32, argument(STRETCH_END), resting);
        self.assembler.jump(Code::Jmp_rel32_64, detour.back);
    }
}
