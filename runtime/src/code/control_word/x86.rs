//! MXCSR. Kernels follow System V on every system.

use std::arch::{asm, naked_asm};

use stencilc_compiler::program::Denormals;

use super::service::{Service, serve};

/// All traps are masked. The exception flags are set already, since setting one stalls the pipeline.
pub const STANDARD: u64 = 0x1fbf;
const FLUSH_TO_ZERO: u64 = 1 << 15;
/// Without this, Intel's cores take over a hundred cycles for each product with a denormal that a field holds.
const DENORMALS_ARE_ZERO: u64 = 1 << 6;
pub const FLUSH: u64 = FLUSH_TO_ZERO | DENORMALS_ARE_ZERO;
pub const FLUSHING: Denormals = Denormals::FlushedAfterRounding;

pub fn read() -> u64 {
    let mut word = 0u32;
    // SAFETY: stores MXCSR into a local.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
    u64::from(word)
}

/// # Safety
/// The code that follows is made for this word.
pub unsafe fn write(word: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &(word as u32), options(nostack)) };
}

/// A whole function, which makes a call under another word. Its eight bytes of stack also align that for the call.
macro_rules! call_under {
    ($word:literal, $callee:literal $(, $($operands:tt)*)?) => {
        naked_asm!(
            "sub rsp, 8",
            "stmxcsr [rsp]",
            concat!("mov dword ptr [rsp + 4], ", $word),
            "ldmxcsr [rsp + 4]",
            concat!("call ", $callee),
            "ldmxcsr [rsp]",
            "add rsp, 8",
            "ret",
            $($($operands)*)?
        )
    };
}

/// # Safety
/// `kernel` is a loop nest, and may be called with `arguments`.
// SAFETY: the body follows the calling convention, and restores the word.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn call_kernel(arguments: *const i64, kernel: usize, word: u64) {
    call_under!("edx", "rsi")
}

/// The address through which a kernel calls `S`.
pub fn service_entry<S: Service>() -> usize {
    // SAFETY: as for `call_kernel`. The arguments pass through untouched.
    #[unsafe(naked)]
    unsafe extern "sysv64" fn entry<S: Service>() {
        call_under!("{word}", "{serve}", word = const STANDARD, serve = sym serve::<S>)
    }

    entry::<S> as *const () as usize
}
