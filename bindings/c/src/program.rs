//! Options, and the programs compiled under them.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::array::Type;
use crate::edge::{Status, free, giving, giving_handle, giving_text, guarded, required, text};

/// The overrides and the plan that a program is compiled with.
#[derive(Default)]
pub struct Options(stencilc::Options);

/// A compiled program. Any number of threads may use it at once.
pub struct Program(pub(crate) stencilc::Program);

/// Options that override nothing.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_options_new() -> Box<Options> {
    Box::default()
}

/// Sets an option from text as its flag takes it: ("size", "400x600"), ("time_block", "4"), ("strict", "on").
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_options_set(
    options: Option<&mut Options>,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    // SAFETY: the header's rule for text.
    guarded(|| unsafe {
        Ok(required(options, "options")?
            .0
            .set(text(name, "name")?, text(value, "value")?)?)
    })
}

/// Replaces a `const`, the start value of a `scalar`, or the size of a data axis with an expression: ("dt", "1/800").
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_options_define(
    options: Option<&mut Options>,
    name: *const c_char,
    expression: *const c_char,
) -> Status {
    guarded(|| {
        // SAFETY: the header's rule for text.
        let define = unsafe {
            (
                text(name, "name")?.to_owned(),
                text(expression, "expression")?.to_owned(),
            )
        };
        required(options, "options")?.0.defines.push(define);
        Ok(())
    })
}

/// Does nothing with NULL, like every `_free`.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_options_free(options: Option<Box<Options>>) {
    free(options);
}

/// Checks, plans and compiles the text of a program. `options` may be NULL.
/// The first call on a machine takes a few seconds more, to calibrate it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_compile(
    source: *const c_char,
    options: Option<&Options>,
    program: Option<&mut MaybeUninit<*mut Program>>,
) -> Status {
    giving_handle(program, "program", || {
        // SAFETY: the header's rule for text.
        let source = unsafe { text(source, "source") }?;
        Ok(Program(stencilc::compile(
            source,
            &options.unwrap_or(&Options::default()).0,
        )?))
    })
}

/// The warnings of the program and of a damaged machine description, or "".
/// Every `text` is valid until this thread's next call that gives one.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_warnings(
    program: Option<&Program>,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> Status {
    giving_text(text, || {
        let mut warnings = required(program, "program")?.0.checked().warnings(false);
        if let Some(of_the_machine) = stencilc::Machine::host_warning() {
            if !warnings.is_empty() {
                warnings.push('\n');
            }
            warnings += &of_the_machine;
        }
        Ok(warnings)
    })
}

/// The type in which a field or a list is stored, or each part of a complex one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_type_of(
    program: Option<&Program>,
    name: *const c_char,
    stored: Option<&mut MaybeUninit<Type>>,
) -> Status {
    giving(stored, "stored", Type::StencilcF64, || {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        Ok(Type::of(
            required(program, "program")?.0.checked().type_of(name)?,
        ))
    })
}

/// The model's analysis, and why this plan won.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_explain(
    program: Option<&Program>,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> Status {
    giving_text(text, || {
        Ok(required(program, "program")?.0.explain().to_string())
    })
}

/// The program's simulations stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_program_free(program: Option<Box<Program>>) {
    free(program);
}
