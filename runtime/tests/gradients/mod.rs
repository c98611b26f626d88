//! Checks the gradients of drawn programs: by the dot-product identity where a program is affine, by finite differences
//! where it is smooth, and bit for bit among plans, ranks and budgets.

mod problem;

use fastrand::Rng;
use stencilc_compiler::check;
use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_compiler::program::Declared;
use stencilc_runtime::Error;

use self::problem::{Problem, Setting};
use crate::{draw_request, programs, same, threads_as_ranks};

const USUAL_SEEDS: std::ops::Range<u64> = 0..60;
const PLANS_EACH: usize = 1;

/// What the drawn programs have too seldom: several grids, and scalars and tables that are read in every way.
const WRITTEN: [&str; 8] = [
    "grid y = 4, x = 9  steps 4  points p = [[1.5, 2]]  field u = random(1)  field v = random(2)  scalar s = 0.5
     step {
         u = sin(u + v[x+1] * s)  record line = [u[y = 1]^2, s / (2 + v[y = 0, x = 1]), (u * v)[y = 2, x-1] / sum(u)]
         record ends = [s^2, max(u) * sum(v)] every 2  record heard = [s * u[@p], v[@p]^2]  record all = u * v[y+1]
     }",
    "grid y = 3, x = 11  steps 3  points p = [[1.5, 10]]  scalar g = 0.5 + 0.2j  field k = random(3)
     field z = random(1) + 1j * sqrt(g + k)  boundary z along x: periodic(0.9 * exp(2j))  boundary z along y: periodic(-1)
     step {
         z += 0.1j * laplace(z, 2) + g * z[y+4] / (3 + z) * exp(1j * k) / 4  z[@p] += g * z[x+1]^2 / 8
         k *= abs(2 + z) / 3  g = mean(sqrt(4 + z)) / 4  record heard = z[@p] / g
     }",
    "grid y = 5, x = 30  steps 4  field u = random(1)  field left[y, x = 0..4] = random(2)
     field right[y = 1..5, x = 25..30] = u^2  boundary u: mirror  boundary left, right: constant(0)
     step {
         left = 0.7 * left + diff(u, x, 1, 2) * u  right = sin(right[x-1]) + u[y-1]
         u += (left - right * right[y+1]) / 4  record edge = sum(crop(u, x, 20, 28) * right)
     }",
    "grid y = 9, x = 17  steps 2  field u = random(1)  field f = random(2)
     fn blur(e, a) = (e[a-1] + 2*e + e[a+1]) / 4
     fn up(e, a) = (e[floor(a/2)] + e[floor((a+1)/2)]) / 2
     fn smooth(v, b) { for colour in 0..2 { v += if (x + y) % 2 == colour then (b + laplace(v, 1)) / 4 else 0 } }
     fn cycle(v, b) {
         smooth(v, b)
         if size(v, y) > 3 {
             field r = b + laplace(v, 1)  field coarse = 4 * blur(blur(r, x), y)[2*y, 2*x]  field e = zeros(coarse)
             cycle(e, coarse)  v += up(up(e, x), y)  smooth(v, b)
         }
     }
     step { cycle(u, f)  record residual = sum((f + laplace(u, 1))^2) }",
    "grid y = 7, x = 12  steps 6  points gun = [[2.5, 3.25], [4, 9]]  scalar gain = 0.7  field rho = 1 + random(1)
     field p = random(2)  field vx[y, x = nx + 1]  field vy[y = ny + 1, x]  field b = 1 / (rho + rho[x+1])
     field damp[x = nx + 1] = 1 - x / 100  field pulse[t] = gain * sin(t)  boundary vy: -mirror
     step {
         vx = damp * vx - b * (p - p[x-1]) / 2  vy -= (p - p[y-1]) / (4 * rho)
         p -= rho * (vx[x+1] - vx + diff(vy, y + 1/2, 1, 2)) / 4
         vx[@gun] += pulse * b  record heard = (p * vx[x+1] - vy)[@gun] every 2
     }",
    "grid z = 4, y = 6, x = 12  steps 3  field u = random(1)  field c[z, y = 2, x = 4] = u[3*y + 1, 3*x]^2
     field fine[z = 8, y, x = 24] = u[floor(z/2), floor(x/2)]  boundary u: periodic  boundary c: reflect
     step {
         c += sin(u[3*y - 1, 3*x + 4] * fine[2*z, 6*x, y = 2]) / 3  fine *= cos(c[floor(z/2) - 1, floor(y/3), floor((x+2)/6)])
         u += fine[2*z + 1, 2*x] * c[floor(y/4), floor(x/3) + 1] / 4 - mean(c) / 9
     }",
    "grid y = 6, x = 9  steps 2  field u = random(1)  field w[y = 3, x = 9] = random(2)  scalar k = 2
     boundary u along y: constant(0)
     step {
         field c  boundary c along y: constant(0)
         along y { let m = 1 / (1 + 2*k - k * c[y-1])  c = k * m  u = (u + k * u[y-1]) * m  w += sin(u[2*y] * w[y = 1]) / 4 }
         along -y, x { u += c * u[y+1] + w[floor(y/2), x-1] / 5 }
     }",
    "grid y = 5, x = 8  steps 4  points p = [[1, 2.5], [3.5, 6]]  scalar a = 0.4  field u = random(1)
     field lift[y] = a * y  field wave[t, p] = a * cos(t + p)  field near[p, x] = sin(a + p + x)  field pump[t, x] = a * t / (1 + x)
     step {
         u += atan2(lift, 1 + u^2) / 4 + pump * erf(u) / 9 - asin(tanh(u) / 2) * acos(sin(u) / 2) / cosh(u) + round(u) * sign(u) / 9
         u[@p] += wave * near * pump  a *= 1 + mean(u) / 9  u += normal(3) * a / 9  record seen = sinh(u[@p] / 4) * a
     }",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Checked {
    /// Nothing that was drawn has an influence.
    AsZero,
    Exactly,
    ByDifferences,
    /// The run has a jump or a kink too near its start values, or it fails.
    OnlyForBits,
}

/// Takes out of a drawn program what no difference can follow. Every other one gets fewer terms that are not linear.
fn tamed(seed: u64) -> String {
    // The interpreter takes a sweep's points one by one.
    let is_small = |source: &String| {
        let points = check::check(source, &Default::default())
            .unwrap()
            .program
            .grid
            .region()
            .volume();
        points
            <= if source.contains("    along ") {
                400.0
            } else {
                2500.0
            }
    };
    let source = (0..)
        .map(|attempt| programs::draw(seed + (attempt << 20)))
        .find(is_small)
        .unwrap();
    let source = source
        .replace("2e12 *", "2 *")
        .replace("40 *", "4 *")
        .replace("97 *", "7 *");
    if seed % 4 < 2 {
        source.replace("a / (1 + abs(a))", "a / 2")
    } else {
        source
    }
}

fn check_value(problem: &Problem) -> Checked {
    let setting = Setting::plain(Request {
        executor: ExecutorKind::Interpreter,
        ..Request::default()
    });
    let (objective, Ok(found)) = (
        problem.objective_along_direction(),
        problem.gradient(&setting, None),
    ) else {
        return Checked::OnlyForBits;
    };
    let ((slope, terms), (middle, size)) = (problem.slope_along_direction(&found), objective(0.0));
    assert!(
        !middle.is_finite() || (found.objective - middle).abs() <= 1e-13 * size,
        "{} {middle}",
        found.objective
    );
    let sides = |step: f64| {
        [
            (middle - objective(-step).0) / step,
            (objective(step).0 - middle) / step,
        ]
    };
    let rounding = |step: f64| 1e-14 * size / step;
    let is_near = |a: f64, b: f64, share: f64, step: f64| {
        (a - b).abs() <= share * b.abs().max(terms) + rounding(step)
    };
    let (far, near) = (sides(0.1), sides(1e-6));
    let central = (near[0] + near[1]) / 2.0;
    // A long step can overflow, and anything is near to infinity by a share of it.
    let is_linear = far[1].is_finite() && is_near(far[0], far[1], 1e-13, 0.1);
    if is_linear && (far[0] - central).abs() <= rounding(1e-6) {
        assert!(
            is_near(slope, far[0], 1e-11, 0.1),
            "the adjoint gives {slope}, and the program {far:?}"
        );
        return if terms > 0.0 {
            Checked::Exactly
        } else {
            Checked::AsZero
        };
    }
    // The two sides of a smooth function differ in proportion to the step.
    let nearer = sides(5e-7);
    let limits = [0, 1].map(|side| 2.0 * nearer[side] - near[side]);
    if !limits
        .iter()
        .all(|&limit| (limit - central).abs() <= 1e-7 * central.abs() + rounding(1e-6))
    {
        return Checked::OnlyForBits;
    }
    // A slope may be infinite where a value never moves, as that of `sqrt(u - u)`.
    if !slope.is_finite() {
        return Checked::OnlyForBits;
    }
    assert!(
        is_near(slope, central, 1e-6, 1e-7),
        "the adjoint gives {slope}, and differences {near:?}"
    );
    Checked::ByDifferences
}

/// Whatever has a derivative must have an influence, or else a steep point on its way would go unnoticed.
fn check_influence(problem: &Problem) {
    let setting = Setting::plain(Request {
        executor: ExecutorKind::Interpreter,
        ..Request::default()
    });
    let Ok(found) = problem.gradient(&setting, None) else {
        return;
    };
    let traced = problem.of_influence().gradient(&setting, None).unwrap();
    for (place, &independent) in problem.spec.independents.iter().enumerate() {
        // The runtime gives these the signs of their boundaries, after which nothing more depends on them.
        if matches!(independent, Declared::Field(id) if problem.program.fields[id].point_set().is_some())
        {
            continue;
        }
        let (_, derivatives) = &found.derivatives[place];
        let (_, influences) = &traced.derivatives[place];
        for (&derivative, &influence) in derivatives.iter().zip(influences) {
            let is_used = derivative.is_finite() && derivative.abs() > 1e-9;
            assert!(
                influence > 0.0 || influence.is_nan() || influence == 0.0 && !is_used,
                "derivative {place} is {derivative}, with an influence of {influence}"
            );
        }
    }
}

/// Each of `budgets` is over the least that is possible.
fn check_bits(problem: &Problem, budgets: &[f64], rng: &mut Rng) {
    let reference = Setting::plain(Request {
        executor: ExecutorKind::Interpreter,
        ..Request::default()
    });
    let expected = problem.gradient(&reference, None);
    for _ in 0..PLANS_EACH {
        let axes = &problem.program.grid.axes;
        let (request, contiguous) = (
            draw_request(rng, axes.len()),
            rng.choice(axes.clone()).filter(|_| rng.u8(..3) == 0),
        );
        let memory = rng.choice(budgets).copied().filter(|_| rng.u8(..4) > 0);
        let chunk = crate::draw_chunk(rng);
        // Each rank compiles three programs.
        let setting = Setting {
            request: Request {
                ranks: request.ranks.min(4),
                ..request
            },
            contiguous,
            chunk,
            memory,
        };
        let all = match setting.request.ranks {
            1 => vec![problem.gradient(&setting, None)],
            ranks => {
                threads_as_ranks::run(ranks, |cluster| problem.gradient(&setting, Some(cluster)))
            }
        };
        for found in all {
            let (Ok(found), Ok(expected)) = (&found, &expected) else {
                assert_eq!(
                    found.as_ref().err().map(Error::to_string),
                    expected.as_ref().err().map(Error::to_string)
                );
                continue;
            };
            assert!(
                same(found.objective, expected.objective),
                "{} {}: {setting:?}",
                found.objective,
                expected.objective
            );
            for (at, (part, whole)) in found
                .derivatives
                .iter()
                .zip(&expected.derivatives)
                .enumerate()
            {
                let wanted = problem::part_of(&whole.1, &part.0, part.1.shape());
                let wrong = part
                    .1
                    .indexed_iter()
                    .zip(&wanted)
                    .find(|((_, a), b)| !same(**a, **b));
                assert!(
                    wrong.is_none(),
                    "derivative {at}, from {:?}: {wrong:?}, {setting:?}",
                    part.0
                );
            }
        }
    }
}

/// Gives nothing for a failure, so that the other seeds are tried too.
fn check(source: &str, seed: u64) -> Option<Checked> {
    let checked = std::panic::catch_unwind(|| {
        let mut rng = Rng::with_seed(seed);
        let in_f64 = Problem::draw(&source.replace("precision f32", "precision f64"), seed);
        let checked = check_value(&in_f64);
        check_bits(
            &Problem::draw(source, seed),
            &[1.0, 1.0, 1.5, 2.5, 6.0],
            &mut rng,
        );
        if seed.is_multiple_of(2) {
            check_influence(&in_f64);
        }
        if seed.is_multiple_of(8) {
            check_bits(
                &Problem::draw(source, seed).of_influence(),
                &[1.5],
                &mut rng,
            );
        }
        checked
    });
    checked
        .inspect_err(|_| {
            eprintln!(
                "seed {seed}: {:?}\n{source}",
                Problem::draw(source, seed).spec
            )
        })
        .ok()
}

#[test]
fn drawn_programs_have_the_gradients_that_differences_give() {
    let all: Vec<_> = crate::seeds(USUAL_SEEDS)
        .map(|seed| check(&tamed(seed), seed))
        .collect();
    let count = |kind| all.iter().filter(|&&own| own == Some(kind)).count();
    let counts = [
        Checked::Exactly,
        Checked::ByDifferences,
        Checked::OnlyForBits,
        Checked::AsZero,
    ]
    .map(count);
    assert_eq!(counts.iter().sum::<usize>(), all.len(), "{counts:?}");
    assert!(
        all.len() < 50 || counts[0].min(counts[1]) >= all.len() / 8 && counts[2] <= all.len() / 5,
        "{counts:?}"
    );
}

#[test]
fn so_have_programs_on_several_grids() {
    let checks = WRITTEN
        .iter()
        .flat_map(|source| crate::seeds(0..3).map(|seed| check(source, seed)));
    let all: Vec<_> = checks.collect();
    assert!(
        all.iter()
            .all(|own| own.is_some_and(|own| own != Checked::OnlyForBits)),
        "{all:?}"
    );
}

#[test]
fn the_negative_weights_of_a_sinc_cancel_no_influence() {
    let source = "grid x = 20  steps 2  field u = random(1)  field v  points p: sinc = [[9.3]]
         step { v[@p] += u  record heard = v[@p] }";
    for seed in crate::seeds(0..8) {
        check_influence(&Problem::draw(source, seed));
    }
}

/// These budgets hold a step a few times over, but only a small part of its tape.
#[test]
fn going_back_to_the_middle_of_a_step_changes_no_bit() {
    let sources = [
        "grid y = 9, x = 14  steps 2  field u = random(1)  field f = random(2)  boundary u along x: periodic
         step {
             let before = u
             field r = f - u + laplace(u, 1)  field p = r  scalar rr = sum(r^2)
             for _ in 0..25 {
                 let q = p - laplace(p, 1)  let alpha = rr / sum(p * q)  u += alpha * p  r -= alpha * q
                 let next = sum(r^2)  p = r + next / rr * p  rr = next  until rr < 1e-9
             }
             u *= cos(before)  record size = sum(u^2) + rr
         }",
        "grid y = 9, x = 17  steps 3  field u = random(1)  field old  scalar k = 0.1  points p = [[2.5, 3]]
         step {
             for j in 0..4 {
                 field c = sin(u)[2*y, 2*x]
                 if (j + t) % 3 != 1 { for i in 0..12 { c += k * cos(c[x-1] + i)  u[y = 0] = u[y+1]^2 / 2 } }
                 else { for _ in 0..20 { let next = sin(u + old[x+1])  old = u  u = next  u[@p] += k * u } }
                 u += k * c[floor(y/2), floor(x/2)]^2  k *= 1 + mean(u) / 99
             }
             record heard = u[@p]
         }",
    ];
    for source in sources {
        for seed in crate::seeds(0..8) {
            check_bits(
                &Problem::draw(source, seed),
                &[4.0, 7.0, 12.0],
                &mut Rng::with_seed(seed),
            );
        }
    }
}
