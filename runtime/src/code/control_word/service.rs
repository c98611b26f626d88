//! Rust code that a kernel calls.

pub trait Service {
    /// # Safety
    /// The arguments are those of `abi::HELP`.
    unsafe fn serve(arguments: *const i64, request: u64, vectors: *mut u8, lanes: u64);
}
