//! The emitter's inner loops, decoded. The plans are fixed and nothing runs, so these hold on any host.

use stencilc_compiler::backend::avx;
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::Request;
use stencilc_compiler::vector::lower;
use stencilc_compiler::{Options, compile};

const JACOBI: &str =
    "grid y = 100, x = 200  field a  step { a = 0.25 * (a[x-1] + a[x+1] + a[y-1] + a[y+1]) }";
const HEAT: &str = "grid z = 20, y = 30, x = 200  field a
                    step { a = 0.4*a + 0.1 * (a[x-1] + a[x+1] + a[y-1] + a[y+1] + a[z-1] + a[z+1]) }";
const WAVE: &str = "precision f32  grid y = 100, x = 200  field u  field old  field roc
                    step { let next = 2*u - old + roc * laplace(u, 2)  old = u  u = next }";

/// One vector a turn, with every option off.
fn plain(simd_bits: u32) -> Request {
    Request {
        simd_bits: Some(simd_bits),
        unroll: Some(vec![1]),
        block: Some(vec![0]),
        tile: Some(vec![0]),
        split: Some(vec![1]),
        time_block: Some(1),
        streaming: Some(false),
        shuffles: Some(false),
        prefetch: Some(false),
        ..Request::default()
    }
}

/// The heaviest kernel's inner loop, and its whole row function.
fn decoded(source: &str, request: Request) -> (String, String) {
    let options = Options {
        fma: true,
        request,
        ..Options::default()
    };
    let compiled = compile(source, &options, &Machine::generic(Isa::Avx512, 1, &[])).unwrap();
    let kernel = compiled
        .main()
        .schedule
        .kernels
        .iter()
        .max_by_key(|kernel| kernel.body.steps.len())
        .unwrap();
    let code = lower(
        &kernel.body,
        &compiled.main().schedule,
        &compiled.layouts,
        compiled.main().plan.shape_of(
            kernel,
            &compiled.main().schedule,
            compiled.program.precision,
        ),
        &compiled.main().plan.lowering_costs,
    );
    let (code, _) = avx::emit(&code);
    let inner = code.listing(code.inner_loop.clone());
    // Without addresses and the closing jump, so that a change outside the loop leaves the snapshots alone.
    let instructions = inner
        .lines()
        .filter_map(|line| line.split_once("| "))
        .map(|(_, text)| text);
    let instructions: Vec<_> = instructions.filter(|text| !text.starts_with('j')).collect();
    (instructions.join("\n"), code.listing(0..code.text_length))
}

#[test]
fn jacobi_on_256_bits() {
    insta::assert_snapshot!(decoded(JACOBI, plain(256)).0);
}

#[test]
fn a_register_block_of_heat_on_512_bits() {
    insta::assert_snapshot!(
        decoded(
            HEAT,
            Request {
                unroll: Some(vec![2, 2, 1]),
                ..plain(512)
            }
        )
        .0
    );
}

#[test]
fn a_wave_in_f32_with_shuffles_and_prefetches() {
    insta::assert_snapshot!(
        decoded(
            WAVE,
            Request {
                shuffles: Some(true),
                prefetch: Some(true),
                ..plain(512)
            }
        )
        .0
    );
}

#[test]
fn streaming_stores_are_fenced() {
    for streaming in [false, true] {
        let (inner, whole) = decoded(
            JACOBI,
            Request {
                streaming: Some(streaming),
                ..plain(256)
            },
        );
        assert_eq!(
            [inner.contains("vmovnt"), whole.contains("sfence")],
            [streaming; 2],
            "{whole}"
        );
    }
}
