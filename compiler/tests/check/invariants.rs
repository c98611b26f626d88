//! Any text is a program that passes the verifier, or gets a short error.

use stencilc_compiler::arithmetic::{ArithmeticMode, fix};
use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::diagnostic::render;
use stencilc_compiler::program::Program;

/// Whether the text is a program. Panics unless it is a sound one or gets a short error.
pub fn accepts_or_explains(source: &str, overrides: &Overrides) -> bool {
    let (diagnostics, program) = match check(source, overrides) {
        Ok(checked) => (checked.warnings, Some(checked.program)),
        Err(errors) => (errors, None),
    };
    let text = render(&diagnostics, "a.stencil", source, false);
    assert!(
        text.len() < 20_000 && !text.contains(|c: char| c.is_control() && c != '\n' && c != '\t')
    );
    let Some(program) = program else {
        assert!(text.starts_with("Error: "));
        assert!(diagnostics[0].span.is_none() || text.contains("a.stencil:"));
        return false;
    };
    verify(&program);
    verify(&fix(
        program,
        ArithmeticMode {
            strict: source.len().is_multiple_of(2),
            fma: true,
        },
    ));
    true
}

pub fn verify(program: &Program) {
    program.verify().unwrap();
}
