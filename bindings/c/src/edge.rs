//! What every function does at the edge: checks pointers, keeps the error's message, and stops a panic.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use stencilc::ErrorKind;

/// How a call ended. Later versions may add errors.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(clippy::enum_variant_names, reason = "C has no namespaces")]
pub enum Status {
    StencilcOk = 0,
    /// In the program's text, or in what the options make of it.
    StencilcErrorProgram = 1,
    /// A NULL, an unknown name, a wrong shape or a wrong option.
    StencilcErrorArgument = 2,
    /// A file cannot be read, understood or written.
    StencilcErrorFile = 3,
    /// Too little memory, a table that ends too soon, a NaN in an `until`, or a simulation that is in use.
    StencilcErrorRun = 4,
    /// A bug in stencilc. The simulation that it happened in can only be freed.
    StencilcErrorInternal = 5,
}

pub(crate) struct Failure(pub Status, pub String);

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub fn argument(message: String) -> Failure {
        Failure(Status::StencilcErrorArgument, message)
    }
}

impl From<stencilc::Error> for Failure {
    fn from(error: stencilc::Error) -> Failure {
        let status = match error.kind() {
            ErrorKind::Program => Status::StencilcErrorProgram,
            ErrorKind::Argument => Status::StencilcErrorArgument,
            ErrorKind::File => Status::StencilcErrorFile,
            _ => Status::StencilcErrorRun,
        };
        Failure(status, error.to_string())
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
    static TEXT: RefCell<CString> = RefCell::default();
}

/// The message of the last call that failed on this thread, or "". It is valid until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_error_message() -> *const c_char {
    MESSAGE
        .try_with(|message| message.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}

/// Runs the body of a C function. An error or a panic becomes a status, and this thread's message.
pub(crate) fn guarded(body: impl FnOnce() -> Result) -> Status {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Failure(
            Status::StencilcErrorInternal,
            format!("internal error: {}", cause.unwrap_or("unknown")),
        ))
    });
    let Err(Failure(status, message)) = result else {
        return Status::StencilcOk;
    };
    // In an `atexit` handler the thread's storage is gone, and the status must do.
    let _ = MESSAGE.try_with(|kept| kept.replace(c_string(&message)));
    status
}

/// Stores what `make` gives in the argument called `name`, or else `otherwise`.
pub(crate) fn giving<T>(
    out: Option<&mut MaybeUninit<T>>,
    name: &str,
    otherwise: T,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    guarded(|| {
        let out = required(out, name)?.write(otherwise);
        *out = make()?;
        Ok(())
    })
}

pub(crate) fn giving_handle<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    name: &str,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    giving(out, name, std::ptr::null_mut(), || {
        Ok(Box::into_raw(Box::new(make()?)))
    })
}

/// The text lives until this thread's next call that gives one.
pub(crate) fn giving_text(
    out: Option<&mut MaybeUninit<*const c_char>>,
    make: impl FnOnce() -> Result<String>,
) -> Status {
    giving(out, "text", c"".as_ptr(), || {
        TEXT.set(c_string(&make()?));
        Ok(TEXT.with_borrow(|text| text.as_ptr()))
    })
}

pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guarded(|| {
        drop(handle);
        Ok(())
    });
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| null(name))
}

fn null(name: &str) -> Failure {
    Failure::argument(format!("`{name}` is NULL"))
}

/// # Safety
/// `pointer` is NULL, or the start of `count` items that outlive `'a`.
pub(crate) unsafe fn items<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: it is not NULL, and the caller promises the items.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// `pointer` is NULL, or the start of room for `count` items that nothing else uses during `'a`.
pub(crate) unsafe fn items_to_fill<'a, T>(
    pointer: *mut T,
    count: usize,
    name: &str,
) -> Result<&'a mut [MaybeUninit<T>]> {
    if count == 0 {
        return Ok(&mut []);
    }
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: it is not NULL, and the caller promises the room.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer.cast(), count) })
}

/// # Safety
/// `pointer` is NULL, or a string that ends in a NUL and outlives `'a`.
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: it is not NULL, and the caller promises the string.
    let bytes = unsafe { CStr::from_ptr(pointer) };
    bytes
        .to_str()
        .map_err(|cause| Failure::argument(format!("`{name}` is not UTF-8: {cause}")))
}
