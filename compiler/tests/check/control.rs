//! Scalars, reductions in the step, locals, and the branches and loops that the running program decides.

use insta::assert_snapshot;
use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{Leaf, ScalarId, Statement};

use crate::diagnostics::{declarations, statements as in_step};
use crate::systems::plain;
use crate::{HEAD, defining, program, program_with};

fn loops(declarations: &str, body: &str) -> Vec<String> {
    plain(declarations, body)
        .into_iter()
        .filter(|line| line.starts_with("loop"))
        .collect()
}

#[test]
fn a_let_keeps_scalars_and_reductions() {
    assert_eq!(
        plain("scalar s", "let a = s * sum(u)  s = 5  u = a + s + sum(u)"),
        [
            "get 0",
            "Sum u every 1",
            "set 0 from []",
            "u = Add(Add({Mul(Result(0), Result(1))}, Result(2)), Result(1))"
        ]
    );
}

#[test]
fn a_reduction_runs_as_often_as_it_is_needed() {
    let body = "let _a = sum(u)  let b = max(u)  let c = min(u - b)  record r = c every 4  record s = b every 6
        record p = sum(x) every 2  record q = sum(x) every 3";
    assert_eq!(
        plain("", body),
        [
            "Max u every 2",
            "Min Sub(u, Result(0)) every 4",
            "Sum[0..1, 0..1, 0..30] x every 2",
            "Sum[0..1, 0..1, 0..30] x every 3"
        ]
    );
}

#[test]
fn values_are_named_again_where_ways_meet() {
    assert_eq!(
        plain(
            "scalar s",
            "let old = u  if s > 0 { u = s } else if sum(u) > 0 { s += 1 }  u += old + sum(u)"
        ),
        [
            "get 0",
            "if [0]",
            "u = Result(0)",
            "else",
            "observe u",
            "Sum u@4 every 1",
            "if [5]",
            "get 0",
            "set 0 from [7]",
            "end",
            "end",
            "observe u",
            "Sum u@11 every 1",
            "u = Add(u@11, Add(u, Result(12)))"
        ]
    );
    assert!(plain("", "if sum(u) > 0 { let _a = u } else { }").is_empty());
}

#[test]
fn a_loop_stays_a_loop_unless_its_counter_must_be_a_constant() {
    let setup = "field v  scalar s  const w = [i for i in 0..9]  boundary v: periodic  fn down(n) { if n > 0 { u += 1  down(n - 1) } }";
    let kept = [
        "u += i * random(1)",
        "if i % 2 == 0 { u = u[x+1] } else { s = i }",
        "u = if i == 0 then 0 else u + v[x+1]",
        "u = u[x+1] + (if i == 0 then u[x+1] else 0)",
        "for j in 0..3 { u = w[j] * i }",
        "if i == 3 { down(2) }",
    ];
    for body in kept {
        assert_eq!(
            loops(setup, &format!("for i in -5..100_000 {{ {body} }}")),
            ["loop 100005 from -5"],
            "{body}"
        );
    }
    let written_out = [
        "u = v[x+i]",
        "u = w[i]",
        "u[x = i] = 1",
        "u += normal(i)",
        "u = sum(u for j in 0..i)",
        "u = if i == 0 then u[x+1] else u",
        "u = if i == 0 then u[x = 1..4] else u",
        "s = sum(if i == 0 then 1 else u)",
        "s = if i < 9 then 1 else u",
        "if i > 9 { u = unknown }",
        "down(i)",
    ];
    for body in written_out {
        assert!(
            loops(setup, &format!("for i in 0..9 {{ {body} }}")).is_empty(),
            "{body}"
        );
    }
    assert_eq!(
        loops(
            setup,
            "for i in 0..2 { for j in 0..99 { u += j * v[x+i] } }"
        ),
        ["loop 99 from 0"; 2]
    );
}

#[test]
fn until_leaves_a_loop_that_is_written_out() {
    assert_eq!(
        plain(
            "",
            "for i in 0..1e9 { u = [3, 4][i]\nuntil t > 5  until i == 1 }"
        ),
        [
            "loop 1 from 0",
            "u = 3",
            "leave [] at 5",
            "u = 4",
            "leave [] at 5",
            "leave [] at 5",
            "end"
        ]
    );
}

#[test]
fn locals_are_made_afresh() {
    assert_eq!(
        plain(
            "",
            "field r = u[x+1]  boundary r: periodic  scalar k  if nx > 0 { field r = [r[x+1], k]  u = r[0] }"
        ),
        [
            "new r[0..1, 0..20, 0..29] = u[x+1]",
            "set 0 from []",
            "new r[0] = r@0[x+1]",
            "new r[1] = Result(1)",
            "u = r[0]@2"
        ]
    );
    // The attempt to keep this loop leaves no local behind.
    let program = program(&format!(
        "{HEAD}step {{ for i in 0..2 {{ field a  scalar b  u = a[x+i] + b }} }}"
    ));
    assert_eq!((program.locals.len(), program.local_scalars), (2, 2));
}

#[test]
fn a_fixed_read_meets_a_scalar_in_f64() {
    assert_eq!(
        plain(
            "precision f32  scalar s",
            "u = (s - 2 * u[y = 1, x = 2]) * u"
        ),
        [
            "get 0",
            "Max[0..1, 1..2, 2..3] Mul(2, u[y=1,x=2]) every 1",
            "u = Mul(Sub(Result(0), Result(1)), u)"
        ]
    );
}

#[test]
fn random_numbers_depend_on_every_axis() {
    assert_eq!(
        plain("", "field r = random(-0)  u = r + mean(normal(0))")[..2],
        ["new r = Noise(Uniform, 0)", "Sum Noise(Normal, 0) every 1"]
    );
    let program = program(&format!(
        "{HEAD}field d[y] = normal(1)  scalar s = max(random(1))  step {{ }}"
    ));
    assert_eq!(program.scalars[0].reduced.unwrap().1, program.grid.region());
}

#[test]
fn scalars_are_defined_from_outside_and_read_by_until() {
    let source =
        format!("{HEAD}const k = 2  scalar a = 1  scalar b  step {{ a += b }}  until a > b");
    let program = program_with(&source, &defining(&[("b", "k + a")]));
    assert_eq!(
        program.scalars[1].start.value(&mut Vec::new(), |_| 10.0),
        12.0
    );
    let until = program.until.unwrap();
    assert_eq!(
        (until.condition.leaves().collect(), until.every),
        (
            vec![
                Leaf::Scalar(ScalarId::new(0)),
                Leaf::Scalar(ScalarId::new(1))
            ],
            1
        )
    );
}

#[test]
fn an_until_knows_its_line() {
    for line_break in ["\n", "\r\n", "\r"] {
        let program = program(
            &"grid x = 4|field u||step { for _ in 0..9 {|until sum(u) > 0 } }"
                .replace('|', line_break),
        );
        assert!(
            program
                .statements
                .iter()
                .any(|statement| matches!(statement, Statement::Leave { line: 5, .. }))
        );
    }
}

#[test]
fn errors_in_scalars() {
    assert_snapshot!(declarations(&[
        "scalar s step { s = u  s[x = 0] = 1  u = u[s + x]  s = [1] }",
        "scalar s = t  scalar r = random(1)  const c = s  const d = sum(1)",
        "step { let top = max(u) } until top > 1",
        "step { } until max(u) > 1",
        "step { scalar s  u = s } until s > 1",
    ]));
}

#[test]
fn errors_in_blocks() {
    assert_snapshot!(in_step(&[
        "if u > 0 { u = 0 }",
        "for _ in 0..9 { until u < 1 }",
        "until t > 3",
        "for _ in 0..2 { record r = sum(u) }",
        "if t == 0 { field tmp = u }\nu = tmp",
        "field u  field r[x, y]  scalar r",
        "field r  u = r  boundary r: periodic  boundary u: periodic",
        "for i in 0..1e12 { u = i * (u > 0) }",
        "for i in 0..1e12 { u = [1, 2][i % 2] }",
        "for i in 0..t { i = 1 }  for i in 0..9 { i = 1 }",
    ]));
}

#[test]
fn endless_recursion() {
    assert_snapshot!(declarations(&[
        "fn go(a) { if t < 3 { go(a) } }\nstep { for i in 0..9 { go(u + i) } }"
    ]));
}
