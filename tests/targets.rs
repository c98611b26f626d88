//! Compiles kernels for other systems, on any host. `.ci/arm` runs those for aarch64.

use std::fs;

use cranelift_codegen::{isa, settings};
use cranelift_jit::{JITBuilder, JITModule};
use stencilc_compiler::backend::{Listings, define_kernels};
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::program::Precision;
use stencilc_compiler::{Options, compile};

fn listings(source: &str, precision: Precision, triple: &str) -> Listings {
    let mut options = Options {
        fma: true,
        ..Options::default()
    };
    options.overrides.precision = Some(precision);
    options.request.simd_bits = Some(128);
    let compiled = compile(source, &options, &Machine::generic(Isa::Neon, 4, &[])).unwrap();

    let target = isa::lookup_by_name(triple).unwrap();
    let target = target
        .finish(settings::Flags::new(settings::builder()))
        .unwrap();
    let mut module = JITModule::new(JITBuilder::with_isa(
        target,
        cranelift_module::default_libcall_names(),
    ));
    let mut listings = Listings::default();
    let kernels = define_kernels(
        &compiled.main().schedule,
        &compiled.main().plan,
        &compiled.layouts,
        &mut module,
        &mut Default::default(),
        Some(&mut listings),
    )
    .unwrap();
    assert_eq!(kernels.len(), compiled.main().schedule.kernels.len());
    listings
}

#[test]
fn every_example_compiles_to_neon() {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "stencil"));
    assert!(paths.len() >= 13);
    for path in paths {
        for precision in [Precision::F32, Precision::F64] {
            let listing = listings(
                &fs::read_to_string(&path).unwrap(),
                precision,
                "aarch64-unknown-linux-gnu",
            )
            .asm;
            let is_vector_arithmetic = |line: &str| {
                line.trim_start().starts_with('f')
                    && (line.ends_with(".4s") || line.ends_with(".2d"))
            };
            assert!(
                listing.lines().any(is_vector_arithmetic),
                "{}: {listing}",
                path.display()
            );
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn calls_follow_system_v_on_windows_too_and_reach_any_address() {
    let source = "grid y = 9, x = 9  field u  step { record total = sum(u) }";
    let clif = listings(source, Precision::F64, "x86_64-pc-windows-msvc").clif;
    assert!(
        clif.contains("call fn0") && clif.contains("call_indirect") && clif.contains("system_v"),
        "{clif}"
    );
    assert!(
        !clif.contains("fastcall") && !clif.contains("colocated"),
        "{clif}"
    );
}
