//! Checks the gradients of drawn programs: by the dot-product identity where a program is affine, by finite differences
//! where it is smooth, and bit for bit among plans, ranks and budgets.

mod problem;
mod written;

use fastrand::Rng;
use stencilc_compiler::check;
use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_compiler::program::Declared;
use stencilc_runtime::Error;

use self::problem::{Problem, Setting};
use crate::{draw_request, programs, same, threads_as_ranks};

const USUAL_SEEDS: std::ops::Range<u64> = 0..60;
const PLANS_EACH: usize = 1;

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
        let program = check::check(source, &Default::default()).unwrap().program;
        let layers = program
            .operations()
            .map(|(_, operation)| operation.layers().data_count());
        let points = program.grid.region().volume() * layers.max().unwrap_or(1) as f64;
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

/// No difference can follow a rounding to a short float type, which a gradient takes as the identity.
fn in_f64(source: &str) -> String {
    let mut source = source.replace("precision f32", "precision f64");
    for short in [": f16", ": bf16", ": f32"] {
        source = source.replace(short, ": f64");
    }
    source
}

/// Gives nothing for a failure, so that the other seeds are tried too.
fn check(source: &str, seed: u64) -> Option<Checked> {
    let checked = std::panic::catch_unwind(|| {
        let mut rng = Rng::with_seed(seed);
        let in_f64 = Problem::draw(&in_f64(source), seed);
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

/// Differences must be able to follow each of them.
fn check_written(sources: &[&str]) {
    let checks = sources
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
fn so_have_programs_on_several_grids() {
    check_written(&written::ON_SEVERAL_GRIDS);
}

#[test]
fn so_have_programs_with_fewer_and_more_axes() {
    check_written(&written::WITH_AXES);
}

#[test]
fn so_have_programs_with_computed_indices() {
    check_written(&written::WITH_LOOKUPS);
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
