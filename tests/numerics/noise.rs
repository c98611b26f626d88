//! The seeds are fixed, so these tests always see the same numbers. Their bounds are five standard deviations.

use stencilc::{Machine, Options, Precision, Simulation};

fn run(source: &str, precision: Precision, steps: u64) -> Simulation {
    let mut options = Options::default();
    (options.machine, options.precision) = (Some(Machine::find("snb").unwrap()), Some(precision));
    let mut sim = stencilc::compile(source, &options)
        .unwrap()
        .start()
        .unwrap();
    sim.advance(steps, |_| std::ops::ControlFlow::Continue(()))
        .unwrap();
    sim
}

const GRID: &str = "grid z = 16, y = 64, x = 256";
const POINTS: f64 = (1 << 18) as f64;

/// Each expression has this mean and standard deviation, over the points and the steps after the first.
fn assert_means(declarations: &str, statements: &str, expressions: &[(String, f64, f64)]) {
    const STEPS: u64 = 9;
    let records: String = expressions
        .iter()
        .enumerate()
        .map(|(n, (e, ..))| format!("record r{n} = mean({e})\n"))
        .collect();
    for precision in [Precision::F32, Precision::F64] {
        let sim = run(
            &format!("{GRID} {declarations} step {{ {statements} {records} }}"),
            precision,
            STEPS,
        );
        for (index, (expression, mean, deviation)) in expressions.iter().enumerate() {
            let found = sim
                .record(&format!("r{index}"))
                .unwrap()
                .iter()
                .skip(1)
                .sum::<f64>()
                / (STEPS - 1) as f64;
            let allowed = 5.0 * deviation / (POINTS * (STEPS - 1) as f64).sqrt();
            assert!(
                (found - mean).abs() <= allowed,
                "the mean of {expression} is {found}, not {mean}"
            );
        }
    }
}

fn chance(condition: &str, share: f64) -> (String, f64, f64) {
    (
        format!("if {condition} then 1 else 0"),
        share,
        (share * (1.0 - share)).sqrt(),
    )
}

#[test]
fn the_distributions_are_uniform_and_normal() {
    let uniform =
        [1e-4, 0.1, 0.5, 0.999].map(|limit| chance(&format!("random(1) < {limit}"), limit));
    let fine_bits = chance("random(1) * 2^22 % 1 < 0.5", 0.5);
    let tails = [
        (0, 0.5),
        (1, 0.158655254),
        (2, 0.022750132),
        (3, 0.001349898),
        (4, 3.1671e-5),
    ];
    let normal = tails.into_iter().flat_map(|(at, share)| {
        [format!("normal(1) > {at}"), format!("normal(1) < -{at}")]
            .map(|beyond| chance(&beyond, share))
    });
    let outside = chance("random(1) < 0 or random(1) >= 1", 0.0);
    let variance = ("normal(1)^2".to_owned(), 1.0, 2f64.sqrt());
    assert_means(
        "",
        "",
        &uniform
            .into_iter()
            .chain(normal)
            .chain([fine_bits, outside, variance])
            .collect::<Vec<_>>(),
    );
}

#[test]
fn seeds_steps_and_points_are_independent() {
    let others = "old a[x+1] a[x+2] a[x+16] a[y+1] a[z+1] a[y+1,x+1] a[z+1,y-1] old[x+1] old[y+1] old[z-1] \
                  random(2) random(-1) random(1+1e-15) (1+erf(normal(1)/sqrt(2)))/2";
    let pairs = others.split_whitespace().flat_map(|other| {
        [
            (format!("(a - 0.5) * ({other} - 0.5)"), 0.0, 1.0 / 12.0),
            chance(&format!("abs(a - {other}) < 0.01"), 0.0199),
        ]
    });
    let declarations = "field a  field old  boundary a: periodic  boundary old: periodic";
    assert_means(
        declarations,
        "old = a  a = random(1)",
        &pairs.collect::<Vec<_>>(),
    );
}

#[test]
fn start_values_are_normal() {
    let sim = run(
        &format!("{GRID} field u = normal(3)  step {{ }}"),
        Precision::F64,
        0,
    );
    let values = sim.to_vec::<f64>("u").unwrap();
    for (power, moment, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)]
    {
        let found = values.iter().map(|value| value.powi(power)).sum::<f64>() / POINTS;
        assert!(
            (found - moment).abs() < 5.0 * (variance / POINTS).sqrt(),
            "moment {power} is {found}"
        );
    }
}

/// The long grid is stored with its first axis contiguous.
#[test]
fn a_point_has_its_numbers_on_any_grid_and_in_both_precisions() {
    let program = |grid| format!("grid {grid}  field u  step {{ u = random(5) + normal(5) }}");
    let long = run(&program("y = 30_000, x = 3"), Precision::F32, 3)
        .to_vec::<f32>("u")
        .unwrap();
    let wide = run(&program("y = 4, x = 100"), Precision::F64, 3)
        .to_vec::<f64>("u")
        .unwrap();
    for (long, wide) in long.chunks(3).zip(wide.chunks(100)) {
        assert!(
            long.iter()
                .zip(wide)
                .all(|(&a, b)| (f64::from(a) - b).abs() < 1e-4),
            "{long:?} {:?}",
            &wide[..3]
        );
    }
}
