//! Complex arithmetic and `periodic(f)`, against `num-complex` and closed forms.

use num_complex::Complex64;
use stencilc::{Inputs, Objective, Options, Simulation};

use crate::every_back_end;

const I: Complex64 = Complex64::I;

fn after_a_run(source: &str, options: &Options) -> Simulation {
    let mut sim = stencilc::compile(source, options).unwrap().start().unwrap();
    sim.run(sim.steps_left()).unwrap();
    sim
}

/// Of a complex field in either precision.
fn values(sim: &Simulation, name: &str) -> Vec<Complex64> {
    let part = |part: &str| {
        let name = format!("{name}.{part}");
        let widened = |values: Vec<f32>| values.into_iter().map(f64::from).collect();
        sim.to_vec::<f64>(&name)
            .or_else(|_| sim.to_vec(&name).map(widened))
            .unwrap()
    };
    let pairs = part("real").into_iter().zip(part("imag"));
    pairs
        .map(|(real, imaginary)| Complex64::new(real, imaginary))
        .collect()
}

#[track_caller]
fn assert_close(found: &[Complex64], wanted: &[Complex64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), wanted.len());
    for (found, wanted) in found.iter().zip(wanted) {
        let is_close = (found - wanted).norm() <= tolerance * wanted.norm();
        assert!(is_close, "{what} gives {found}, not {wanted}");
    }
}

#[test]
fn each_operation_has_its_value_in_steps_and_in_start_values() {
    type Exact = fn(Complex64, Complex64) -> Complex64;
    let cases: [(&str, Exact); 14] = [
        ("z * w - 2j * z + 3", |z, w| z * w - 2.0 * I * z + 3.0),
        ("z / w", |z, w| z / w),
        ("real(z) / w + w / imag(z) + w / 2j", |z, w| {
            z.re / w + w / z.im + w / (2.0 * I)
        }),
        ("z^5 + w^-2 + z^0 + z^1", |z, w| {
            z.powi(5) + w.powi(-2) + 1.0 + z
        }),
        ("sqrt(z)", |z, _| z.sqrt()),
        ("sqrt(real(z) + 0j)", |z, _| Complex64::from(z.re).sqrt()),
        ("exp(z)", |z, _| z.exp()),
        ("abs(z) + 1j * arg(w)", |z, w| z.norm() + I * w.arg()),
        ("abs(z)^2 + 1j * abs(w)^4", |z, w| {
            z.norm_sqr() + I * w.norm_sqr().powi(2)
        }),
        ("-conj(z)", |z, _| -z.conj()),
        ("if real(z) > 0 then w else 2", |z, w| {
            if z.re > 0.0 { w } else { 2.0.into() }
        }),
        ("if z == conj(z) or w != w then 0 else 1j", |_, _| I),
        ("imag(real(z)) + conj(imag(w))", |_, w| w.im.into()),
        ("sum(z^k for k in 1..3)", |z, _| z + z * z),
    ];
    let list = cases.map(|(text, _)| text).join(", ");
    let source = format!(
        "grid x = 37  field z = normal(1) + 1j * normal(2)  field w = normal(3) + 1j * normal(4)
         field early = [{list}]  field late = zeros(early)  step {{ late = [{list}] }}"
    );
    for options in every_back_end() {
        let sim = after_a_run(&source, &options);
        for (item, (text, exact)) in cases.iter().enumerate() {
            let pairs = values(&sim, "z").into_iter().zip(values(&sim, "w"));
            let wanted: Vec<_> = pairs.map(|(z, w)| exact(z, w)).collect();
            for list in ["early", "late"] {
                assert_close(
                    &values(&sim, &format!("{list}[{item}]")),
                    &wanted,
                    1e-13,
                    text,
                );
            }
        }
    }
}

#[test]
fn quotients_magnitudes_and_roots_have_the_whole_range() {
    for (precision, sizes, tolerance) in [
        ("f32", [6e37, 1e-38], 1e-6),
        ("f64", [3e307, 1e-308], 1e-15),
    ] {
        for size in sizes {
            let source = format!(
                "precision {precision}  grid x = 9  field z = (-3 + 4j) * {size:e}  field f = [0j, 0, 0]
                 step {{ f = [conj(z) / z, abs(z), sqrt(z)] }}"
            );
            let wanted = [
                (-7.0 + 24.0 * I) / 25.0,
                (5.0 * size).into(),
                (1.0 + 2.0 * I) * f64::sqrt(size),
            ];
            for options in every_back_end() {
                let found = values(&after_a_run(&source, &options), "f");
                assert_close(
                    &found,
                    &wanted.map(|value| [value; 9]).concat(),
                    tolerance,
                    &source,
                );
            }
        }
    }
}

#[test]
fn both_parts_cover_the_points_of_the_whole() {
    let source = "grid x = 4  field u = x  field z = 7 + 7j  field v = 7  scalar s: complex
                  step { z = u[x+1] + 1j  v = real(u + 1j * u[x-1])  s = sum(u[x+1] + 1j) + mean(2j + u) }";
    for options in every_back_end() {
        let sim = after_a_run(source, &options);
        assert_eq!(
            values(&sim, "z"),
            [1.0 + I, 2.0 + I, 3.0 + I, 7.0 + 7.0 * I]
        );
        assert_eq!(sim.to_vec::<f64>("v").unwrap(), [7.0, 1.0, 2.0, 3.0]);
        assert_eq!(
            ["s.real", "s.imag"].map(|part| sim.scalar(part).unwrap()),
            [7.5, 5.0]
        );
    }
}

#[test]
fn the_parts_do_not_see_each_others_stores() {
    let source = "grid x = 4  points p = [[3]]  field z = 1 + 2j  field w = 1  + 0j  scalar s = 1 + 2j
                  step { z *= 1j  z[@p] += 1j * z  s *= 1j  along x { w = 1j * w[x-1] + 1j * w }  record r = s }
                  until r == -2 + 1j";
    for options in every_back_end() {
        let sim = after_a_run(source, &options);
        assert_eq!(values(&sim, "z")[2..], [-2.0 + I, -3.0 - I]);
        assert_eq!(values(&sim, "w"), [1.0.into(), 2.0 * I, -2.0 + I, -1.0 - I]);
        assert!(sim.converged());
    }
}

/// A plane wave whose phase fits the walls goes on beyond them, however many periods away it is read.
#[test]
fn a_bloch_wave_goes_on_through_the_walls() {
    let source = "grid y = 3, x = 21  const ky = 0.4  const kx = 0.7 + 0.02j  points p = [[0, 20]]
         field z = exp(1j * (ky * y + kx * x))  field early = z[y-7, x+2]  field late: complex  field heard: complex
         boundary z along y: periodic(exp(1j * ky * ny))  boundary z along x: periodic(exp(1j * kx * nx))
         field u = cos(pi * x / nx)  boundary u along x: periodic(-1)
         step { let far = z[x-50]  late = far[y+8] + laplace(z, 1)  heard[@p] += z[y-1, x+1]  u = u[x+30] }";
    let ky = Complex64::from(0.4);
    let kx = Complex64::new(0.7, 0.02);
    let moved = |dy: f64, dx: f64| (I * (ky * dy + kx * dx)).exp();
    for options in every_back_end() {
        let sim = after_a_run(source, &options);
        let z = values(&sim, "z");
        let times = |factor: Complex64| z.iter().map(|z| z * factor).collect::<Vec<_>>();
        let eigenvalue = 2.0 * ky.cos() + 2.0 * kx.cos() - 4.0;
        assert_close(
            &values(&sim, "early"),
            &times(moved(-7.0, 2.0)),
            1e-13,
            "a start value",
        );
        assert_close(
            &values(&sim, "late"),
            &times(moved(8.0, -50.0) + eigenvalue),
            1e-13,
            "a step",
        );
        assert_close(
            &values(&sim, "heard")[20..21],
            &[moved(-1.0, 21.0)],
            1e-13,
            "a source",
        );
        for (at, found) in sim.to_vec::<f64>("u").unwrap().into_iter().enumerate() {
            let wanted = (std::f64::consts::PI * (at % 21 + 30) as f64 / 21.0).cos();
            assert!((found - wanted).abs() < 1e-14);
        }
    }
}

/// The objective is the real part of `f(z)`, so the derivative is the conjugate of `f'(z)` where there is one.
#[test]
fn derivatives_are_right_on_the_axes_and_at_extreme_sizes() {
    let cases = [
        ("sqrt(z)", "2j", (0.5 / (1.0 + I)).conj()),
        ("sqrt(z)", "-3 + 4j", (0.5 / (1.0 + 2.0 * I)).conj()),
        ("z / w", "0j", (1.0 / (3.0 + 4.0 * I)).conj()),
        (
            "1e-12 * (z / w)",
            "1e-30j",
            (1e-12 / (3.0 + 4.0 * I)).conj(),
        ),
        ("w / z", "1e15j", ((3.0 + 4.0 * I) / 1e30).conj()),
        ("1e-12 * abs(z)", "3e-30 + 4e-30j", 1e-12 * (0.6 + 0.8 * I)),
        ("abs(z)", "0j", 0.0 * I),
        ("arg(z)", "2j", (-0.5).into()),
    ];
    for (value, start, wanted) in cases {
        let source = format!(
            "precision f32  grid x = 1  field z = {start}  field w = 3 + 4j  step {{ w = {value} }}"
        );
        let program = stencilc::compile(&source, &every_back_end()[1]).unwrap();
        let gradient = program.gradient(
            Inputs::new(),
            Objective::new().sum("w"),
            &["z"],
            &Default::default(),
        );
        let gradient = gradient.unwrap();
        let [real, imaginary] =
            ["z.real", "z.imag"].map(|part| gradient.field::<f32>(part).unwrap()[0]);
        assert_close(
            &[Complex64::new(real.into(), imaginary.into())],
            &[wanted],
            1e-6,
            &source,
        );
    }
}
