//! Compiles kernels for other systems, on any host. `.ci/arm` runs those for aarch64.

use std::fs;
use std::path::PathBuf;

use cranelift_codegen::{isa, settings};
use cranelift_jit::{JITBuilder, JITModule};
use stencilc_compiler::backend::{Library, Listings, define_kernels};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::Plan;
use stencilc_compiler::program::{ElementType, Precision};
use stencilc_compiler::schedule::{Scalar, Schedule};
use stencilc_compiler::target::Target;
use stencilc_compiler::{Compiled, Options, compile};

const ARM: &str = "aarch64-unknown-linux-gnu";

fn compile_for_neon(source: &str, precision: Precision) -> Compiled {
    let mut options = Options {
        fma: true,
        ..Options::default()
    };
    options.overrides.precision = Some(precision);
    options.request.simd_bits = Some(128);
    compile(source, &options, &Machine::generic(Isa::Neon, 4, &[])).unwrap()
}

/// Each call has a module of its own, so no kernel is left out for being equal to one of an earlier call.
fn listings(schedule: &Schedule, plan: &Plan, layouts: &[Layout], triple: &str) -> Listings {
    let flags = settings::Flags::new(settings::builder());
    let isa = isa::lookup_by_name(triple).unwrap().finish(flags).unwrap();
    let builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
    let mut module = JITModule::new(builder);
    let mut library = Library::default();
    let mut listings = Listings::default();
    let kernels = define_kernels(
        schedule,
        plan,
        &plan.shapes(schedule, schedule.precision),
        layouts,
        &mut module,
        &mut library,
        Some(&mut listings),
    );
    assert_eq!(kernels.unwrap().len(), schedule.kernels.len());
    listings
}

fn examples() -> Vec<PathBuf> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "stencil"));
    assert!(paths.len() >= 13);
    paths
}

fn is_vector_arithmetic(line: &str) -> bool {
    line.trim_start().starts_with('f') && (line.contains(".4s") || line.contains(".2d"))
}

/// Compiles all kernels of a schedule, and tells whether they have arithmetic. If so, that must be in NEON's vectors.
fn check_neon(schedule: &Schedule, plan: &Plan, layouts: &[Layout], title: &str) -> bool {
    assert_eq!(plan.target(), Target::CraneliftArm, "{title}");
    let listing = listings(schedule, plan, layouts, ARM).asm;
    let has_arithmetic = schedule
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.body.steps)
        .any(|step| match step {
            Scalar::Apply(op, _) => op.is_arithmetic(),
            Scalar::Reduce { .. } => true,
            _ => false,
        });
    if has_arithmetic {
        assert!(
            listing.lines().any(is_vector_arithmetic),
            "{title}: {listing}"
        );
    }
    has_arithmetic
}

#[test]
fn every_segment_of_every_example_compiles_to_neon() {
    let mut ordered_segments = 0;
    let mut slabs = 0;
    for path in examples() {
        let source = fs::read_to_string(&path).unwrap();
        for precision in [Precision::F32, Precision::F64] {
            let compiled = compile_for_neon(&source, precision);
            for (index, segment) in compiled.segments.iter().enumerate() {
                let title = format!("{} in {precision}, segment {index}", path.display());
                let has_arithmetic =
                    check_neon(&segment.schedule, &segment.plan, &compiled.layouts, &title);
                assert!(has_arithmetic || index != compiled.main_index(), "{title}");
                if has_arithmetic && segment.schedule.is_ordered() {
                    ordered_segments += 1;
                }
                // An ordered block that is transposed runs other kernels, on a slab.
                for slab in compiled.traversal(segment).slabs().iter().flatten() {
                    let layouts = std::slice::from_ref(&slab.layout);
                    if check_neon(&slab.schedule, &slab.plan, layouts, &title) {
                        slabs += 1;
                    }
                }
            }
        }
    }
    assert!(ordered_segments > 0 && slabs > 0);
}

#[test]
fn every_type_and_every_kind_of_lookup_compiles_to_neon() {
    for precision in [Precision::F32, Precision::F64] {
        for element in ElementType::ALL {
            let source = format!(
                "grid y = 9, x = 5000000  axis k = 3
                 field table[k]: {element}  field u: {element}  field stored: {element}  field v
                 step {{
                     stored = v * v
                     v = u[x+1] + u[y = ny-1 - y] + u[y = v] + u[x = v] + table[k = v] + table[k = t]
                 }}"
            );
            let compiled = compile_for_neon(&source, precision);
            let mut segments = compiled.segments.iter();
            let title = format!("{element} in {precision}");
            assert!(segments.all(|segment| check_neon(
                &segment.schedule,
                &segment.plan,
                &compiled.layouts,
                &title
            )));
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn calls_follow_system_v_on_windows_too_and_reach_any_address() {
    let source = "grid y = 9, x = 9  field u  step { record total = sum(u) }";
    let compiled = compile_for_neon(source, Precision::F64);
    let main = compiled.main();
    let triple = "x86_64-pc-windows-msvc";
    let clif = listings(&main.schedule, &main.plan, &compiled.layouts, triple).clif;
    for wanted in ["call fn0", "call_indirect", "system_v"] {
        assert!(clif.contains(wanted), "{clif}");
    }
    for unwanted in ["fastcall", "colocated"] {
        assert!(!clif.contains(unwanted), "{clif}");
    }
}
