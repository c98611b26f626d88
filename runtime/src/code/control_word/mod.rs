//! The thread's floating-point control word: its rounding mode, its traps and its treatment of denormals.
//!
//! Rust code is only defined under the standard word, and kernels need their own. So the word changes in assembly, on
//! the way into a kernel and on the way out of it to the runtime, and a caller's word is set aside for a whole call.

// `processor.rs` is for every other architecture.
#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arm.rs")]
mod processor;
mod service;

pub(crate) use processor::{call_kernel, service_entry};
pub(crate) use service::Service;
use stencilc_compiler::program::{Denormals, Program};

/// What this processor does with the denormals of the program's steps.
pub fn denormals(program: &Program) -> Denormals {
    if program.flush_denormals {
        processor::FLUSHING
    } else {
        Denormals::Kept
    }
}

/// The word under which kernels treat denormals so.
pub(crate) fn word(denormals: Denormals) -> u64 {
    if denormals == Denormals::Kept {
        processor::STANDARD
    } else {
        processor::STANDARD | processor::FLUSH
    }
}

/// Does `work` with rounding to nearest, no traps and no flushing, whatever the caller has set. Threads that it starts
/// inherit that.
pub fn with_standard_arithmetic<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(u64);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the caller gets back the word that it came with.
            unsafe { processor::write(self.0) };
        }
    }

    /// Keeps the compiler from moving arithmetic across the changes of the word.
    #[inline(never)]
    fn opaque<R>(work: impl FnOnce() -> R) -> R {
        std::hint::black_box(work)()
    }

    let _restore = Restore(processor::read());
    // SAFETY: this is the word that Rust assumes.
    unsafe { processor::write(processor::STANDARD) };
    std::hint::black_box(opaque(work))
}
