//! Any other processor, whose word is left as it is.

use stencilc_compiler::program::Denormals;

use super::service::{Service, serve};

pub const STANDARD: u64 = 0;
pub const FLUSH: u64 = 0;
pub const FLUSHING: Denormals = Denormals::Kept;

pub fn read() -> u64 {
    STANDARD
}

/// # Safety
/// It does nothing.
pub unsafe fn write(_: u64) {}

/// # Safety
/// `kernel` is a loop nest, and may be called with `arguments`.
pub unsafe fn call_kernel(arguments: *const i64, kernel: usize, _: u64) {
    // SAFETY: a loop nest has this signature and the host's calling convention.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*const i64)>(kernel)(arguments) }
}

/// The address through which a kernel calls `S`.
pub fn service_entry<S: Service>() -> usize {
    serve::<S> as *const () as usize
}
