use stencilc::Element;
use stencilc_compiler::program::Real;

use crate::{every_back_end, stepped};

const RESULTS: [&str; 15] = [
    "a * b",
    "a / b",
    "a * b + c",
    "c - a * b",
    "a - c",
    "min(a, c)",
    "max(a, 0)",
    "abs(max(a, c))",
    "max(a, c) / b + c",
    "if a < c then a else c",
    "log(abs(a))",
    "atan2(a, c)",
    "if a < c then 1 else floor(a)",
    "sqrt(a)",
    "a % c",
];

/// The interpreter flushes in software, and the kernels in hardware.
fn compare<T: Element + Real>() {
    let near = |value: T| (0..7).map(move |by| T::with_bits((value.bits() + by).saturating_sub(3)));
    let tiny = || {
        [T::default(), T::LEAST, T::LEAST + T::LEAST]
            .into_iter()
            .flat_map(near)
            .flat_map(|x| [x, -x])
    };
    let factors = || {
        [0.5, 1.0, 2.0]
            .into_iter()
            .map(T::round_from)
            .flat_map(near)
    };
    let triples: Vec<[T; 3]> = tiny()
        .flat_map(|a| factors().flat_map(move |b| tiny().step_by(5).map(move |c| [a, b, c])))
        .collect();
    let [a, b, c] = [0, 1, 2].map(|index| {
        triples
            .iter()
            .map(|triple| triple[index])
            .collect::<Vec<_>>()
    });

    let list = RESULTS.iter().enumerate();
    let declared: String = list
        .clone()
        .map(|(index, _)| format!("field r{index} "))
        .collect();
    let assigned: String = list
        .map(|(index, value)| format!("r{index} = {value}  "))
        .collect();
    let statements = format!("{declared} step {{ {assigned} }}");
    let mut sims = every_back_end()
        .into_iter()
        .map(|on| stepped(&statements, &[("a", &a), ("b", &b), ("c", &c)], &on));
    let reference = sims.next().unwrap();
    for sim in sims {
        for (index, expression) in RESULTS.iter().enumerate() {
            let [found, wanted] =
                [&sim, &reference].map(|sim| sim.to_vec::<T>(&format!("r{index}")).unwrap());
            for ((found, wanted), triple) in found.into_iter().zip(wanted).zip(&triples) {
                let is_same = found.bits() == wanted.bits()
                    || found.widen().is_nan() && wanted.widen().is_nan();
                assert!(
                    is_same,
                    "{expression} of {triple:?} is {found:?}, and the interpreter has {wanted:?}"
                );
            }
        }
    }
    let is_denormal = |value: &T| *value != T::default() && value.abs() < T::LEAST;
    assert!(!reference.to_vec::<T>("r0").unwrap().iter().any(is_denormal));
}

#[test]
fn every_back_end_flushes_the_same_results() {
    compare::<f32>();
    compare::<f64>();
}

#[test]
fn sources_flush_unless_the_arithmetic_is_strict() {
    let statements = "points p = [[0.5], [3]]  step { u[@p] += v * v }";
    for (mut options, strict) in every_back_end()
        .into_iter()
        .flat_map(|on| [(on.clone(), false), (on, true)])
    {
        options.strict = strict;
        let v = [2f64.powi(-511), 1.0, 0.0, 2f64.powi(-520)];
        let sim = stepped(statements, &[("u", &[0.0; 4]), ("v", &v)], &options);
        let kept = |value| if strict { value } else { 0.0 };
        assert_eq!(
            sim.to_vec::<f64>("u").unwrap(),
            [kept(0.5 * v[0] * v[0]), 0.5, 0.0, kept(v[3] * v[3])]
        );
    }
}

/// That the processor takes them for 0 is what keeps them from slowing it down.
#[test]
fn the_denormals_of_a_field_count_as_zero_and_stay_in_it() {
    let tail = [1e-39f32, -1e-42, 1e-30];
    let statements = "field scaled  field most  field copy
        step { scaled = tail * 2^100  most = max(tail, -1)  copy = tail[x = 0]  record least = min(tail) }";
    for mut options in every_back_end() {
        for strict in [false, true] {
            options.strict = strict;
            let sim = stepped(statements, &[("tail", &tail)], &options);
            let taken = if strict { tail } else { [0.0, 0.0, tail[2]] };
            assert_eq!(
                sim.to_vec::<f32>("scaled").unwrap(),
                taken.map(|value| value * 2f32.powi(100))
            );
            assert_eq!(sim.to_vec::<f32>("most").unwrap(), taken);
            assert_eq!(
                sim.record("least").unwrap().first(),
                Some(&f64::from(taken[1]))
            );
            assert_eq!(sim.to_vec::<f32>("copy").unwrap(), [tail[0]; 3]);
            assert_eq!(sim.to_vec::<f32>("tail").unwrap(), tail);
        }
    }
}

#[test]
fn a_denormal_constant_does_not_count_as_zero() {
    let (tiny, big, small) = (1e-40f32, 1e30f32, 1e-30f32);
    for (expression, wanted) in [
        ("1e-40 * big", tiny * big),
        ("big * 1e-40 + zero", big * tiny),
        ("1e-40 / small", tiny / small),
        ("small / 1e-40", small / tiny),
        ("zero / max(zero, 1e-40)", 0.0),
        ("if zero < 1e-40 then 1 else 2", 1.0),
    ] {
        for options in every_back_end() {
            let fields: [(&str, &[f32]); 3] =
                [("big", &[big]), ("small", &[small]), ("zero", &[0.0])];
            let sim = stepped(
                &format!("field r  step {{ r = {expression} }}"),
                &fields,
                &options,
            );
            assert_eq!(sim.to_vec::<f32>("r").unwrap(), [wanted], "{expression}");
        }
    }
}
