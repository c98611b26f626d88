//! The pages that hold a program's machine code.

use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};

use crate::error::Error;

/// A Cranelift module for this CPU, whose pages are freed when it is dropped.
pub struct JitCode(Option<JITModule>);

impl JitCode {
    pub fn new() -> Result<JitCode, Error> {
        let verifies = cfg!(debug_assertions).to_string();
        let mut flags = settings::builder();
        for (name, value) in [
            // The vector IR is optimised already, and folding constants again could change a point's bits.
            ("opt_level", "none"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
            ("enable_verifier", &verifies),
        ] {
            flags.set(name, value).map_err(code_error)?;
        }
        let isa = cranelift_native::builder()
            .map_err(code_error)?
            .finish(settings::Flags::new(flags))
            .map_err(code_error)?;
        let builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
        Ok(JitCode(Some(JITModule::new(builder))))
    }

    pub fn module(&mut self) -> &mut JITModule {
        self.0
            .as_mut()
            .expect("the module is there until it is dropped")
    }
}

impl Drop for JitCode {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: kernels are only called through a borrow of the `Executable` that owns this.
            unsafe { module.free_memory() };
        }
    }
}

pub fn code_error(cause: impl ToString) -> Error {
    Error::Code(cause.to_string())
}
