//! Values that are cut from neighbouring vectors, and that rotate through registers. They need longer rows and denser
//! shifts along them than most drawn programs have.

use fastrand::Rng;
use stencilc_compiler::machine::Isa;
use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_compiler::schedule::Strategy;
use stencilc_runtime::{Guard, Inputs, host};

use super::{Pause, compiled, difference, draw_request, run, seeds};

const LEAVES: [&str; 8] = [
    "a",
    "b",
    "a[y-1]",
    "b[x+1]",
    "across",
    "down",
    "x",
    "coarse[floor(y/2)]",
];

/// A sum of some shifts of a smaller expression.
fn draw_expression(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        let [a, b] = [(); 2].map(|()| rng.choice(LEAVES).unwrap());
        return format!("a {} {a} * {b}", rng.choice(["+", "*", "-", "/"]).unwrap());
    }
    let inner = draw_expression(rng, depth - 1);
    let reach = rng.choice([1, 2, 2, 4, 18]).unwrap();
    let mut terms = Vec::new();
    for _ in 0..rng.usize(2..=4) {
        terms.push(format!("({inner})[x + {}]", rng.i32(-reach..=reach)));
    }
    format!("({}) * b", terms.join(" + "))
}

fn draw_program(rng: &mut Rng) -> String {
    let precision = rng.choice(["f32", "f64"]).unwrap();
    let depth = rng.u32(1..=2);
    let value = draw_expression(rng, depth);
    let boundary = rng.choice(["", "boundary a, b: periodic"]).unwrap();
    let record = rng.choice(["", "record total = sum(u)"]).unwrap();
    format!(
        "precision {precision}  grid y = 6, x = {}  steps 2
        field a = 1 + random(1)  field b = 0.5 + random(2)  field u
        field across[x] = 1 + random(3)  field down[y] = 1 + random(4)  field coarse[y = 3, x] = 1 + random(5)
        {boundary}
        step {{ u = 1e-6 * ({value})  {record}  a += 1e-9 * u }}",
        rng.i32(90..200)
    )
}

#[test]
fn shifted_values_from_registers_have_the_interpreters_bits() {
    let pause = Pause::NONE;
    let mut with_rotation = 0;
    for seed in seeds(0..60) {
        let mut rng = Rng::with_seed(seed);
        let source = draw_program(&mut rng);
        let interpreted = Request {
            executor: ExecutorKind::Interpreter,
            ..Request::default()
        };
        let reference = compiled(&source, false, interpreted);
        let expected = run(reference.clone(), Inputs::default(), pause);
        let request = Request {
            shuffles: Some(true),
            ranks: 1,
            strategy: rng.choice([Strategy::Balanced, Strategy::Recomputed]),
            ..draw_request(&mut rng, 2)
        };
        let planned = compiled(&source, false, request);
        with_rotation += usize::from(planned.ir_text().contains("before the inner loop"));
        let inputs = Inputs {
            guard: rng.choice([Guard::Start, Guard::End]),
            ..Inputs::default()
        };
        let found = run(planned, inputs, pause);
        assert_eq!(
            difference(&found, &expected, &reference),
            None,
            "seed {seed}\n{source}"
        );
    }
    assert!(with_rotation > 0 || !matches!(host::isa(), Isa::Avx2 | Isa::Avx512));
}
