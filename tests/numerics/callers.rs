//! A program that embeds the library may have set any floating-point control word.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::arch::asm;

use stencilc::{Inputs, Options, ndarray};

use crate::every_back_end;

/// Rounds upwards, flushes operands and results, and on x86 traps every exception, even an inexact result.
const ODD: u64 = if cfg!(target_arch = "x86_64") {
    1 << 15 | 2 << 13 | 1 << 6
} else {
    1 << 24 | 1 << 22
};

/// Sets the word, and gives the one before.
fn exchange(word: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: under the odd word the test only calls the library, and computes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &raw const word);
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, fpcr", "msr fpcr, {}", inout(reg) before, in(reg) word);
    }
    before
}

const SOURCE: &str = "precision f32  grid y = 20, x = 33  const third = 1 / 3
    field u = third + sin(x / 7) * 1e-39^(y % 2)  field loaded  field broken  field wave[t] = exp(t / 3)
    boundary u: -reflect(0.1)  points p = [[0.3, 0.7]]  scalar s = 0.1
    step {
        u = third * u[x+1] + sin(1e30 * u) / 7 + wave * s + loaded  broken = 1 / (u - u) - log(-1 - u^2)
        u[@p] += 0.1 * t  s /= 3  record total = sum(u) / 3  record probe = u[@p]
    }";

fn results(options: &Options, word: u64) -> String {
    let (folder, loaded) = (
        tempfile::tempdir().unwrap(),
        ndarray::Array2::from_elem([20, 33], 0.7f64),
    );
    let [picture, checkpoint] = ["u.png", "state.npz"].map(|name| folder.path().join(name));
    let usual = exchange(word);
    let program = stencilc::compile(SOURCE, options).unwrap();
    let mut inputs = Inputs::new();
    inputs.set("loaded", loaded.view());
    let mut sim = program.start_with(inputs).unwrap();
    sim.run(2).unwrap();
    sim.checkpoint(&checkpoint).unwrap();
    let mut sim = program
        .start_with(Inputs::resume(&checkpoint).unwrap())
        .unwrap();
    let report = sim.run(3).unwrap();
    sim.save("u", &picture).unwrap();
    let (_, explanation) = (report.to_string(), program.explain().to_string());
    let (wave, broken) = (sim.tabulate::<f32>("wave", 4).unwrap(), sim.not_finite());
    // The flags of x86 are part of the word.
    assert_eq!(exchange(usual), word);
    let (records, picture) = (
        ["total", "probe"].map(|name| sim.record(name).unwrap()),
        std::fs::read(picture).unwrap(),
    );
    format!(
        "{:?}",
        (
            sim.to_vec::<f32>("u"),
            records,
            report.fields,
            wave,
            broken,
            picture,
            explanation
        )
    )
}

#[test]
fn the_callers_word_changes_no_result_and_is_kept() {
    let usual = exchange(ODD);
    exchange(usual);
    for options in every_back_end() {
        assert_eq!(
            results(&options, ODD),
            results(&options, usual),
            "{options:?}"
        );
    }
}
