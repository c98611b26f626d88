//! The emitter's inner loops, decoded. The plans are fixed and nothing runs, so these hold on any host.

use stencilc_compiler::backend::avx::{self, MachineCode};
use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::Request;
use stencilc_compiler::schedule::Strategy;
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

/// The heaviest kernel's row function.
fn emitted(source: &str, request: Request) -> MachineCode {
    emitted_for(source, request, &Machine::generic(Isa::Avx512, 1, &[]))
}

fn emitted_for(source: &str, request: Request, machine: &Machine) -> MachineCode {
    let options = Options {
        fma: true,
        request,
        ..Options::default()
    };
    let compiled = compile(source, &options, machine).unwrap();
    let schedule = &compiled.main().schedule;
    let plan = &compiled.main().plan;
    let kernels = schedule.kernels.iter().zip(compiled.main().shapes());
    let (kernel, shape) = kernels
        .max_by_key(|(kernel, _)| kernel.body.steps.len())
        .unwrap();
    let costs = &plan.lowering_costs;
    avx::emit(&lower(
        &kernel.body,
        schedule,
        &compiled.layouts,
        shape,
        costs,
    ))
}

/// Without addresses and the closing jump, so that a change outside the loop leaves the snapshots alone.
fn inner_loop(code: &MachineCode) -> String {
    let listing = code.listing(code.inner_loop.clone());
    let mut instructions = Vec::new();
    for line in listing.lines() {
        if let Some((_, text)) = line.split_once("| ")
            && !text.starts_with('j')
        {
            instructions.push(text);
        }
    }
    instructions.join("\n")
}

#[test]
fn jacobi_on_256_bits() {
    insta::assert_snapshot!(inner_loop(&emitted(JACOBI, plain(256))));
}

#[test]
fn a_register_block_of_heat_on_512_bits() {
    let request = Request {
        unroll: Some(vec![2, 2, 1]),
        ..plain(512)
    };
    insta::assert_snapshot!(inner_loop(&emitted(HEAT, request)));
}

#[test]
fn a_wave_in_f32_with_shuffles_and_prefetches() {
    let request = Request {
        shuffles: Some(true),
        prefetch: Some(true),
        ..plain(512)
    };
    insta::assert_snapshot!(inner_loop(&emitted(WAVE, request)));
}

#[test]
fn a_value_that_is_read_along_the_row_is_computed_once_a_turn() {
    let source = "grid y = 100, x = 200  field a  field b  field u
                  step { let g = a - b  u = g[x-2] + g[x-1] + g[x+1] + g[x+2] }";
    let request = Request {
        shuffles: Some(true),
        strategy: Some(Strategy::Recomputed),
        ..plain(512)
    };
    let turn = inner_loop(&emitted(source, request));
    assert_eq!(turn.matches("vsubpd").count(), 1, "{turn}");
    assert_eq!(turn.matches("valign").count(), 4, "{turn}");
    // One load of each field, and the store.
    assert_eq!(turn.matches('[').count(), 3, "{turn}");
}

#[test]
fn f16_is_converted_by_its_loads_and_stores() {
    let source = "precision f32  grid y = 100, x = 200  field a: f16  step { a = a[y-1] + a[y+1] }";
    let turn = inner_loop(&emitted(source, plain(512)));
    let mnemonics: Vec<_> = turn
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(
        mnemonics,
        [
            "vcvtph2ps",
            "vcvtph2ps",
            "vaddps",
            "vcvtps2ph",
            "add",
            "cmp"
        ],
        "{turn}"
    );
}

#[test]
fn an_index_that_is_the_same_along_a_row_costs_the_inner_loop_nothing() {
    let turn_of = |read: &str| {
        let source = format!(
            "grid y = 100, x = 200  axis k = 4  field w[k, y, x]  field a  field u  step {{ u += {read} }}"
        );
        inner_loop(&emitted(&source, plain(512))).lines().count()
    };
    for read in ["w[k = 2]", "w[k = t % 4]", "a[y = ny-1 - y]"] {
        assert_eq!(turn_of(read), turn_of("a"), "{read}");
    }
}

#[test]
fn a_small_table_is_permuted_and_a_large_one_is_gathered_if_the_machine_is_quick_at_that() {
    let turn_of = |entries: u32, gather_cycles: f64| {
        let source = format!(
            "precision f32  grid y = 100, x = 200  axis k = {entries}  field table[k]  field a  field u
             step {{ u = table[k = a] }}"
        );
        let mut machine = Machine::generic(Isa::Avx512, 1, &[]);
        machine.instructions.last_mut().unwrap().gather = gather_cycles;
        let turn = inner_loop(&emitted_for(&source, plain(512), &machine));
        ["2ps", "vgather", "vmovhps"].map(|mnemonic| turn.matches(mnemonic).count())
    };
    assert_eq!(turn_of(30, 5.0), [2, 0, 0]);
    // Both neighbours of the 16 points come as 16 pieces of 64 bits.
    assert_eq!(turn_of(3000, 5.0), [0, 2, 0]);
    assert_eq!(turn_of(3000, 20.0), [0, 0, 8]);
}

#[test]
fn streaming_stores_are_fenced() {
    for streaming in [false, true] {
        let request = Request {
            streaming: Some(streaming),
            ..plain(256)
        };
        let code = emitted(JACOBI, request);
        let whole = code.listing(0..code.text_length);
        assert_eq!(inner_loop(&code).contains("vmovnt"), streaming, "{whole}");
        assert_eq!(whole.contains("sfence"), streaming, "{whole}");
    }
}
