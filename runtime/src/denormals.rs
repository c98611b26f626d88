//! The thread's treatment of denormal numbers, which must be the same wherever a point is computed.

/// Restores the thread's own mode when dropped.
pub struct Mode(u64);

impl Mode {
    pub fn set(flush: bool) -> Mode {
        let before = control::read();
        control::write(before & !control::ANY_FLUSH | if flush { control::FLUSH } else { 0 });
        Mode(before)
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        control::write(self.0);
    }
}

/// Only results are flushed, so that picking or copying a value never changes it.
#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub const FLUSH: u64 = 1 << 15;
    pub const ANY_FLUSH: u64 = FLUSH | 1 << 6;

    pub fn read() -> u64 {
        let mut word = 0u32;
        // SAFETY: stores MXCSR into a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        u64::from(word)
    }

    pub fn write(word: u64) {
        let word = word as u32;
        // SAFETY: the word came from MXCSR, with only its denormal bits changed. The Rust code that runs under them
        // computes field values, and takes no address or decision of safety from a float.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub const FLUSH: u64 = 1 << 24;
    pub const ANY_FLUSH: u64 = FLUSH;

    pub fn read() -> u64 {
        let word;
        // SAFETY: only reads FPCR.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: u64) {
        // SAFETY: the word came from FPCR, with only its denormal bit changed. The Rust code that runs under it
        // computes field values, and takes no address or decision of safety from a float.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub const FLUSH: u64 = 0;
    pub const ANY_FLUSH: u64 = 0;

    pub fn read() -> u64 {
        0
    }

    pub fn write(_: u64) {}
}
