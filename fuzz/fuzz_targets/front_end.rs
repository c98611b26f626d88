//! Any text must give a short diagnostic or a program that keeps its invariants.

#![no_main]

#[path = "../../compiler/tests/check/invariants.rs"]
mod invariants;

use stencilc_compiler::check::Overrides;

// A line `#!name=value` at the end is also a definition from outside.
libfuzzer_sys::fuzz_target!(|source: &str| {
    let define = source.rsplit_once("#!").and_then(|(_, define)| define.split_once('='));
    let defines = define.map(|(name, value)| (name.into(), value.into())).into_iter().collect();
    invariants::accepts_or_explains(source, &Overrides { defines, ..Overrides::default() });
});
