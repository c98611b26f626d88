//! FPCR.

use std::arch::{asm, naked_asm};

use stencilc_compiler::program::Denormals;

use super::service::{Service, serve};

pub const STANDARD: u64 = 0;
pub const FLUSH: u64 = 1 << 24;
pub const FLUSHING: Denormals = Denormals::FlushedBeforeRounding;

pub fn read() -> u64 {
    let word;
    // SAFETY: only reads FPCR.
    unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
    word
}

/// # Safety
/// The code that follows is made for this word.
pub unsafe fn write(word: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
}

/// A whole function, which makes a call under the word in a register.
macro_rules! call_under {
    ($word:literal, $call:literal $(, $($operands:tt)*)?) => {
        naked_asm!(
            "stp x29, x30, [sp, #-32]!",
            "mov x29, sp",
            "mrs x9, fpcr",
            "str x9, [sp, #16]",
            concat!("msr fpcr, ", $word),
            $call,
            "ldr x9, [sp, #16]",
            "msr fpcr, x9",
            "ldp x29, x30, [sp], #32",
            "ret",
            $($($operands)*)?
        )
    };
}

/// # Safety
/// `kernel` is a loop nest, and may be called with `arguments`.
// SAFETY: the body follows the calling convention, and restores the word.
#[unsafe(naked)]
pub unsafe extern "C" fn call_kernel(arguments: *const i64, kernel: usize, word: u64) {
    call_under!("x2", "blr x1")
}

/// The address through which a kernel calls `S`.
pub fn service_entry<S: Service>() -> usize {
    // SAFETY: as for `call_kernel`. The arguments pass through untouched.
    #[unsafe(naked)]
    unsafe extern "C" fn entry<S: Service>() {
        call_under!("xzr", "bl {serve}", serve = sym serve::<S>)
    }

    entry::<S> as *const () as usize
}
