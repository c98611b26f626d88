//! What the default arithmetic rewrites stays as accurate as the written form, and in range wherever that is.

use fastrand::Rng;
use stencilc::{Element, Options, Stage};
use stencilc_compiler::program::Real;

use crate::{every_back_end, stepped};

const WENO: &str = "
fn rough(bend, tilt) = 13/12 * bend^2 + tilt^2 / 4
fn roughs(a, b, c, d, e) =
    [rough(a - 2*b + c, a - 4*b + 3*c), rough(b - 2*c + d, b - d), rough(c - 2*d + e, 3*c - 4*d + e)]
fn values(a, b, c, d, e) = [2*a - 7*b + 11*c, 5*c + 2*d - b, 2*c + 5*d - e] / 6
fn dot(w, v) = sum(w[k] * v[k] for k in 0..3)
fn total(w) = w[0] + w[1] + w[2]
fn plain(r) = [0.1, 0.6, 0.3] / (1e-6 + r)^2
fn sharp(r, power) = [0.1, 0.6, 0.3] * (1 + (abs(r[0] - r[2]) / (r + 1e-12))^power)
fn weno(mean, a, b, c, d, e) = mean(roughs(a, b, c, d, e), values(a, b, c, d, e))
fn left(mean, f) = weno(mean, f[x-2], f[x-1], f, f[x+1], f[x+2])
fn right(mean, f) = weno(mean, f[x+2], f[x+1], f, f[x-1], f[x-2])
";

/// Weighted means of the values `v`, with weights from the roughnesses `r`.
const MEANS: [&str; 8] = [
    "dot(plain(r), v) / total(plain(r))",
    "dot(plain(r) / total(plain(r)), v)",
    "let w = plain(r) let inverse = 1 / total(w) in dot(w, v) * inverse",
    "let q = 1e-6 + r let w = [1, 6, 3] / (q * q) in dot(w, v) / total(w)",
    "let w = [3e4, 2e5, 1e3] * (1e-6 + r)^-2 in dot(w, v) / total(w)",
    "let w = 1 / (1e-6 + r) in (w[0] * v[0] + w[2] * v[2]) / (w[0] + w[2])",
    "dot(sharp(r, 2), v) / total(sharp(r, 2))",
    "dot(sharp(r, 1), v) / total(sharp(r, 1))",
];

/// How often an operation stands in the fixed arithmetic of a program over `x`.
fn count(op: &str, statements: &str, strict: bool) -> usize {
    let mut options = Options::default();
    options.strict = strict;
    options.machine = every_back_end()[0].machine.clone();
    let checked = stencilc::check(format!("grid x = 99  {statements}"), &options).unwrap();
    let listing = checked.emit(Stage::Program).unwrap();
    listing.matches(&format!("= {op}(")).count()
}

fn result<T: Element + Real>(
    statements: &str,
    fields: &[(&str, &[T])],
    options: &Options,
) -> Vec<f64> {
    let values = stepped(statements, fields, options).to_vec::<T>("out");
    values.unwrap().into_iter().map(T::widen).collect()
}

/// By default, and then with `--strict`.
fn both_ways<T: Element + Real>(statements: &str, fields: &[(&str, &[T])]) -> [Vec<f64>; 2] {
    let mut options = every_back_end().pop().unwrap();
    [false, true].map(|strict| {
        options.strict = strict;
        result(statements, fields, &options)
    })
}

/// Stretches of eight points, each noisy, smooth, level or zero, and of any size up to `10^decades`.
fn landscape<T: Real>(decades: f64) -> Vec<T> {
    let mut rng = Rng::with_seed(1);
    let mut values = Vec::new();
    for _ in 0..4000 {
        let size = 10f64.powf(decades * (2.0 * rng.f64() - 1.0));
        let kind = rng.u32(0..4);
        for point in 0..8 {
            let shape = match kind {
                0 => rng.f64() - 0.5,
                1 => 1.0 + 0.01 * f64::from(point).sin(),
                2 => -1.0,
                _ => 0.0,
            };
            values.push(T::round_from(size * shape));
        }
    }
    values
}

fn compare_means<T: Element + Real>(epsilon: f64, greatest: f64) {
    let u = landscape::<T>(0.6 * greatest.log10());
    for mean in MEANS {
        // What is compared is computed as written, and still flushes denormals.
        let source = |value: &str| {
            format!(
                "{WENO}  fn mean(r, v) = {mean}  field out  field r = [0, 0, 0]
                step {{
                    r = [(u[x-2] - u[x-1])^2, (u[x-1] - u[x+1])^2, (u[x+1] - u[x+2])^2]
                    let m = mean(abs(r), values(u[x-2], u[x-1], u, u[x+1], u[x+2]))
                    out = {value}
                }}"
            )
        };
        let options = every_back_end().pop().unwrap();
        let [found, written] = ["m", "if m == 0 then 0 else m"]
            .map(|value| result(&source(value), &[("u", &u)], &options));
        let mut compared = 0;
        for x in 2..u.len() - 2 {
            let near: Vec<f64> = u[x - 2..=x + 2].iter().map(|u| u.widen()).collect();
            let size = near.iter().fold(0.0, |size, u| u.abs().max(size));
            let roughnesses = [[0, 1], [1, 3], [3, 4]].map(|[a, b]| (near[a] - near[b]).powi(2));
            // Beside a weight that is flushed or nearly so, the written form is no more accurate.
            let is_at_an_end = |r: f64| {
                let root = greatest.sqrt();
                (root / 32.0..2.0 * root).contains(&r)
                    || (greatest * epsilon..greatest).contains(&r)
            };
            if !written[x].is_finite() || roughnesses.into_iter().any(is_at_an_end) {
                continue;
            }
            compared += 1;
            assert!(
                (found[x] - written[x]).abs() <= 16.0 * epsilon * size,
                "{mean} of {near:?} is {:e}, and as written {:e}",
                found[x],
                written[x]
            );
        }
        assert!(compared > u.len() / 2, "{mean}: {compared}");
    }
}

#[test]
fn weighted_means_agree_with_the_written_form_at_every_size() {
    compare_means::<f32>(f32::EPSILON.into(), f32::MAX.into());
    compare_means::<f64>(f64::EPSILON, f64::MAX);
}

#[test]
fn a_weighted_mean_takes_one_division_unless_the_arithmetic_is_strict() {
    for mean in MEANS {
        let statements =
            format!("{WENO}  fn mean(r, v) = {mean}  field u  step {{ u = left(mean, u) }}");
        assert_eq!(count("Div", &statements, false), 1, "{mean}");
        assert_eq!(count("IntSub", &statements, true), 0, "{mean}");
    }
}

#[test]
fn the_two_states_of_a_cell_share_their_weights() {
    for mean in [MEANS[0], MEANS[6]] {
        let statements = format!(
            "{WENO}  fn mean(r, v) = {mean}  field u  step {{ u = left(mean, u) - right(mean, u) }}"
        );
        assert_eq!(count("IntSub", &statements, false), 3, "{mean}");
    }
}

#[test]
fn a_nan_in_a_weight_reaches_the_mean() {
    let statements = "field out  fn w(q) = 1 / (1e-6 + q^2)^2
        step { out = (w(a) * 2 + w(b) * 3) / (w(a) + w(b)) }";
    let a = [f64::NAN, 1.0, f64::INFINITY, 0.0];
    let b = [1.0, -f64::NAN, 1.0, 1e200];
    for options in every_back_end() {
        let found = result(statements, &[("a", &a), ("b", &b)], &options);
        assert!(found[0].is_nan() && found[1].is_nan(), "{found:?}");
        assert!((found[2] - 3.0).abs() < 1e-15 && (found[3] - 2.0).abs() < 1e-15);
    }
}

fn compare_quotients<T: Element + Real>(epsilon: f64, greatest: f64) {
    let least = T::LEAST.widen();
    let mut sizes = vec![0.0, 1.0, 3.0, 49.0, 0.1, f64::INFINITY, f64::NAN];
    for factor in [1.0, 1.1, 2.0, 3.9, 4.0, 7.0, 8.0, 9.0, 1e5] {
        sizes.extend([least * factor, greatest / factor]);
    }
    let mut a = Vec::new();
    let mut b = Vec::new();
    for &numerator in &sizes {
        for &divisor in &sizes {
            a.extend([T::round_from(numerator); 2]);
            b.extend([T::round_from(divisor), T::round_from(-divisor)]);
        }
    }
    let statements =
        "field out  field p  field q  step { out = a / b  p = (a + 1) / b  q = 1 / b }";
    let declared = format!("field a  field b  {statements}");
    assert_eq!(count("Div", &declared, false), 1);
    assert_eq!(count("Div", &declared, true), 3);

    for options in every_back_end() {
        let found = result(statements, &[("a", &a), ("b", &b)], &options);
        for ((found, &a), &b) in found.into_iter().zip(&a).zip(&b) {
            let exact = (a / b).widen();
            // A quotient within a rounding of an end of the range may fall on either side.
            let is_flushed = found == 0.0 && exact.abs() <= least * (1.0 + epsilon);
            let overflows = found.is_infinite() && exact.abs() >= greatest * (1.0 - epsilon);
            let is_near = (found - exact).abs() <= 1.5 * epsilon * exact.abs();
            let is_same = found == exact || found.is_nan() && exact.is_nan();
            assert!(
                is_same || is_near || is_flushed || overflows,
                "{a:?} / {b:?} is {found:e}, and not {exact:e}"
            );
            assert!(a != b || found.is_nan() || found <= 1.0, "{a:?}");
        }
    }
}

#[test]
fn a_shared_reciprocal_serves_every_divisor() {
    compare_quotients::<f32>(f32::EPSILON.into(), f32::MAX.into());
    compare_quotients::<f64>(f64::EPSILON, f64::MAX);
}

#[test]
fn a_division_that_is_compared_or_rounded_is_exact() {
    let statements = "field out  field p  field q  field r
        step { p = 2 * a / b  q = (a + 1) / b  r = (a + 2) / b  out = floor(a / b) }";
    let b: Vec<f64> = (1..200).map(f64::from).collect();
    let a: Vec<f64> = b.iter().map(|b| 3.0 * b).collect();
    let [found, _] = both_ways(statements, &[("a", &a), ("b", &b)]);
    assert_eq!(found, [3.0; 199]);
}

#[test]
fn an_inequality_with_a_root_still_guards_its_difference() {
    let statements = "field out
        step { let c = sqrt(a)  out = if c * b >= 0.3 * c then sqrt(c * b - 0.3 * c) else 0 }";
    let a: Vec<f64> = (1..200).map(f64::from).collect();
    let [found, _] = both_ways(statements, &[("a", &a), ("b", &[0.3; 199])]);
    assert_eq!(found, [0.0; 199]);
}

#[test]
fn a_finished_sum_is_not_regrouped() {
    // Each would be 0 at the second point, if it took the order of `first`.
    let u = [1e30, -1e30, 1.0, 0.0];
    for sum in [
        "(u[x-1] + u) + u[x+1]",
        "pair(u) + u[x+1]",
        "plus(u[x-1] + u, u[x+1])",
        "([u[x-1]] + [u])[0] + u[x+1]",
        "plus([u[x-1]] + [u], [u[x+1]])[0]",
        "sum([u[x-1] + u, u[x+1]][k] for k in 0..2)",
    ] {
        let statements = format!(
            "field out  field first  fn pair(f) = f[x-1] + f  fn plus(a, b) = a + b
            step {{ first = u[x+1] + u + u[x-1]  out = {sum} }}"
        );
        let [found, _] = both_ways(&statements, &[("u", &u)]);
        assert_eq!(found[1], 1.0, "{sum}");
    }
}

#[test]
fn regrouped_sums_keep_each_term_and_its_sign() {
    let mut rng = Rng::with_seed(2);
    let mut statements = String::new();
    let mut wanted = Vec::new();
    let value =
        |z: i32, y: i32, x: i32| f64::from((z + 1) * (z + 1) * 64 + (y + 1) * 7 + x * x * x);
    for index in 0..60 {
        let sides = [rng.i32(0..2), rng.i32(0..2), rng.i32(0..2)];
        let largest = if rng.bool() { 1 } else { 3 };
        let mut points: Vec<[i32; 3]> = (0..27).map(|at| [at / 9, at / 3 % 3, at % 3]).collect();
        points.retain(|point| (0..3).all(|axis| point[axis] <= 2 * sides[axis]));
        rng.shuffle(&mut points);
        let mut text = String::new();
        let mut sum = 0.0;
        for [z, y, x] in points {
            let coefficient = rng.i32(1..=largest) * [1, -1][((z + y * index) % 2) as usize];
            let coefficient = if index % 3 == 0 {
                -coefficient
            } else {
                coefficient
            };
            text += &format!(" + {coefficient} * u[z+{z}, y+{y}, x+{x}]");
            sum += f64::from(coefficient) * value(z, y, x);
        }
        let function = if index % 4 == 0 { "abs" } else { "" };
        wanted.push(if index % 4 == 0 { sum.abs() } else { sum });
        statements += &format!("out[{index}] = {function}({})\n", &text[3..]);
    }
    let source = format!(
        "grid z = 3, y = 3, x = 3  field u = (z + 1)^2 * 64 + (y + 1) * 7 + x^3
        field out = [0 for k in 0..60]  step {{ {statements} }}"
    );
    let program = stencilc::compile(&source, &every_back_end()[0]).unwrap();
    let mut sim = program.start().unwrap();
    sim.run(1).unwrap();
    for (index, statement) in statements.lines().enumerate() {
        let found = sim.to_vec::<f64>(&format!("out[{index}]")).unwrap()[0];
        assert_eq!(found, wanted[index], "{statement}");
    }
}

#[test]
fn constant_factors_are_folded_only_into_a_normal_number() {
    let statements = |value: &str| format!("field out  step {{ out = {value} }}");
    assert_eq!(
        count(
            "Mul",
            &format!("field u  {}", statements("0.1 * u / 7 * 3")),
            false
        ),
        1
    );
    for (value, u) in [("1e-30 * u * 1e-30", 1e38f32), ("1e30 * u / 1e-30", 1e-37)] {
        let [found, written] = both_ways(&statements(value), &[("u", &[u])]);
        assert!((found[0] / written[0] - 1.0).abs() < 1e-6, "{value}");
    }
}

#[test]
fn a_dear_function_of_the_state_is_one_node_for_all_neighbours() {
    let statements = "field a  field b  fn heat(p, q) = (p * q)^1.4
        step { a = heat(a[x-1], b[x-1]) + heat(b, a) + heat(a[x+1], b[x+1]) }";
    assert_eq!(count("Div", statements, false), 1);
    assert_eq!(count("Div", statements, true), 3);
}

#[test]
fn selections_and_extremes_have_the_same_bits_on_every_back_end() {
    let special = [0.0, -0.0, 1.0, -2.0, 1e-310, f64::INFINITY, f64::NAN];
    let a: Vec<f64> = special.iter().flat_map(|&a| [a; 7]).collect();
    let b = special.repeat(7);
    for value in [
        "min(a, b)",
        "max(a, b)",
        "min(a, b) * a - max(b, a)",
        "if a < b then a else b",
        "if a <= b then 2 else b",
        "if a == b then b else 2",
        "if a != b then a + 1 else b",
    ] {
        let statements = format!("field out  step {{ out = {value} }}");
        let fields: [(&str, &[f64]); 2] = [("a", &a), ("b", &b)];
        let wanted = result(&statements, &fields, &every_back_end()[0]);
        for options in every_back_end() {
            let found = result(&statements, &fields, &options);
            assert_eq!(format!("{found:?}"), format!("{wanted:?}"), "{value}");
        }
    }
}
