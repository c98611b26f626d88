//! A kernel with many divisions does some by iteration, which must not show.

use stencilc::Stage;

use crate::{stepped, with_avx512};

const NUMERATORS: [f64; 8] = [
    1.0,
    -1.0,
    0.1,
    3.0,
    1e-30,
    -1e30,
    1.9999999999999998,
    6e-300,
];

/// Every exponent, with mantissas whose reciprocals lie close to the middle between two numbers.
fn divisors() -> Vec<f64> {
    let all_ones = (1u64 << 52) - 1;
    let mixed = |seed: u64| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 12;
    let of_exponent = |exponent: u64| {
        let special = [
            0,
            1,
            2,
            3,
            1 << 26,
            1 << 51,
            all_ones - (1 << 26),
            all_ones - 2,
            all_ones - 1,
            all_ones,
        ];
        let mantissas = special
            .into_iter()
            .chain((0..10).map(move |number| mixed(10 * exponent + number)));
        mantissas.map(move |mantissa| f64::from_bits(exponent << 52 | mantissa))
    };
    // One lane that falls back takes its whole vector with it, so each value fills one.
    [1.0, -1.0]
        .into_iter()
        .flat_map(|sign| (0..2048).flat_map(of_exponent).map(move |b| sign * b))
        .flat_map(|b| [b; 8])
        .collect()
}

#[test]
fn iterated_divisions_are_correctly_rounded() {
    let list = NUMERATORS
        .map(|numerator| format!("{numerator:e}"))
        .join(", ");
    // The divisions of fields keep the divider busy, so that all others are iterated.
    let statements = format!(
        "const a = [{list}]  field q = [0 for k in 0..8]  field busy
        step {{ q = [a[k] / b for k in 0..8]  busy = sum(b / (b + k) for k in 1..20) }}"
    );
    let Some(mut options) = with_avx512() else {
        return eprintln!("this CPU has no AVX-512");
    };
    let source = format!("grid x = 999  field b  {statements}");
    assert!(
        stencilc::check(&source, &options)
            .unwrap()
            .emit(Stage::Asm)
            .unwrap()
            .contains("vrcp14pd")
    );

    let divisors = divisors();
    for strict in [false, true] {
        options.strict = strict;
        let sim = stepped(&statements, &[("b", &divisors)], &options);
        for (item, numerator) in NUMERATORS.into_iter().enumerate() {
            for (found, divisor) in sim
                .to_vec::<f64>(&format!("q[{item}]"))
                .unwrap()
                .into_iter()
                .zip(&divisors)
            {
                let counts_as_zero = !strict && divisor.is_subnormal();
                let exact = numerator
                    / if counts_as_zero {
                        divisor * 0.0
                    } else {
                        *divisor
                    };
                let is_flushed = !strict
                    && exact.abs() <= f64::MIN_POSITIVE
                    && found.to_bits() == 0f64.copysign(exact).to_bits();
                let is_same =
                    found.to_bits() == exact.to_bits() || found.is_nan() && exact.is_nan();
                assert!(
                    is_same || is_flushed,
                    "{numerator:e} / {divisor:e} is {found:e}, and not {exact:e}"
                );
            }
        }
    }
}
