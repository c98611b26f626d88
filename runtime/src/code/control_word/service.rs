//! Rust code that a kernel calls.

pub trait Service {
    /// # Safety
    /// The arguments are those of `abi::HELP`.
    unsafe fn serve(arguments: *const i64, request: u64, vectors: *mut u8, lanes: u64);
}

/// Defines `serve` with the calling convention of kernels.
macro_rules! define_serve {
    ($convention:literal) => {
        /// # Safety
        /// Only a kernel calls it.
        pub unsafe extern $convention fn serve<S: Service>(
            arguments: *const i64,
            request: u64,
            vectors: *mut u8,
            lanes: u64,
        ) {
            // SAFETY: a kernel passes the arguments of `abi::HELP`.
            unsafe { S::serve(arguments, request, vectors, lanes) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
define_serve!("sysv64");
#[cfg(not(target_arch = "x86_64"))]
define_serve!("C");
