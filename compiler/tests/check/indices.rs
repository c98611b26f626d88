//! Computed indices and storage types.

use insta::assert_snapshot;
use stencilc_compiler::program::{ElementType, Lookup, Node, NodeId, Op, Program};

use crate::diagnostics::declarations;
use crate::systems::plain;
use crate::{HEAD, program, report};

fn with_step(declarations: &str, body: &str) -> Program {
    program(&format!("{HEAD}{declarations}\nstep {{ {body} }}"))
}

fn lookups(program: &Program) -> Vec<(Lookup, &[NodeId])> {
    let nodes = program.graph.nodes().iter();
    let lookups = nodes.filter_map(|node| match node {
        Node::Lookup(lookup, _) => Some((*lookup, node.computed_operands())),
        _ => None,
    });
    lookups.collect()
}

#[test]
fn an_index_that_is_always_good_is_not_checked() {
    let declared = "axis k = 256  field kind: u8  field table[k]  field v  boundary v: periodic  const c = [2, 0, 1]";
    let checks = |body| with_step(declared, body).index_checks.len();
    for good in [
        "u = u[x = nx-1 - x]",
        "u = table[k = kind]",
        "u = v[x + t / 7]",
        "u[x = 0..3] = u[x = x + 4.5]",
        "u = u[y = c[x % 3]]",
        "u = v[x + 100]",
    ] {
        assert_eq!(checks(good), 0, "{good}");
    }
    assert_eq!(checks("u = u[x = x + 1]"), 1);
    assert_eq!(checks("u = v[x + clamp(u, -1, 1)]"), 1);
    assert_eq!(checks("let i = x - u  v = v[i]  u = 2 * v[i]"), 1);
}

#[test]
fn a_whole_index_is_not_interpolated() {
    let count = |value| lookups(&with_step("field kind: i16", &format!("u = {value}"))).len();
    assert_eq!(count("u[y = floor(u), x = 2 * kind - t]"), 1);
    assert_eq!(count("u[y = round(u), x = u]"), 2);
    assert_eq!(count("u[y = u, x = x / 2]"), 4);
}

#[test]
fn neighbours_and_fields_share_their_steps() {
    for (boundary, limit) in [("periodic", "1/0"), ("none", "1/0"), ("nearest", "2")] {
        let program = with_step(
            &format!(
                "field v  field f = [0, 0]  boundary f: {boundary}  fn near(a) = clamp(a, -{limit}, {limit})"
            ),
            "f = f[y - near(u), x - near(v)]",
        );
        let lookups = lookups(&program);
        assert_eq!(lookups.len(), 8);
        let (first, first_steps) = lookups[0];
        for (lookup, steps) in lookups {
            assert_eq!(
                (lookup.counts, steps),
                (first.counts, first_steps),
                "{boundary}"
            );
        }
    }
}

#[test]
fn a_bounded_distance_is_read_from_the_point() {
    for boundary in ["none", "periodic", "constant(1)"] {
        let program = with_step(
            &format!("boundary u: {boundary}"),
            "u = u[x - clamp(u, -2, 2)]",
        );
        for (lookup, _) in lookups(&program) {
            assert_eq!(lookup.is_fixed, [false; 3]);
            assert!(lookup.first[2] >= -3 && lookup.counts[2] <= 6, "{lookup:?}");
        }
    }
}

#[test]
fn the_counter_of_a_loop_is_no_computed_index() {
    for value in [
        "u[x + i]",
        "u[x = i]",
        "[1, 2, 3, 4, 5, 6, 7, 8][i]",
        "u[i * x]",
    ] {
        let body = format!("for i in 1..8 {{ u = {value} }}");
        assert!(lookups(&with_step("", &body)).is_empty(), "{value}");
    }
    let lines = plain(
        "boundary u: periodic",
        "for i in 0..1000 { u = u[x - i * u] }",
    );
    assert!(lines[0].starts_with("loop"));
}

#[test]
fn the_f32_parts_of_a_wide_statement_are_rounded_or_stored() {
    let declared = "precision f32  field total: f64";
    assert_eq!(plain(declared, "total += u"), ["total = Add(total, u)"]);
    assert_eq!(
        plain(declared, "total += 0.1 + u * 0.1"),
        [
            "total = Add(total, RoundTo(F32)(Add(0.10000000149011612, RoundTo(F32)(Mul(u, 0.10000000149011612)))))"
        ]
    );
    let stored = with_step(declared, "total += exp(u)");
    assert_eq!(stored.locals[0].element, ElementType::F32);
    let is_rounding = |node: &Node| matches!(node, Node::Apply(Op::RoundTo(_), _));
    assert!(!stored.graph.nodes().iter().any(is_rounding));
}

#[test]
fn a_constant_is_not_lost_in_a_wide_field() {
    let source =
        "precision f32  grid x = 4  field total: f64 = 1e-50  boundary total: constant(1e99)
        step { total = 1e-60 * total + 1e-70 }";
    assert_eq!(report(source), "");
}

#[test]
fn errors_in_indices() {
    assert_snapshot!(declarations(&[
        "step { u = u[u + x]\nu = u[x = 1j * u]\nu = u[x = u > 0]\nu = u[t = u] }",
        "step { u = random(1)[x - u]\nu = if (u > 0)[x - u] then 1 else 0\nu[x = u] = 1 }",
        "step { u = (u[x+20] + u[x-20])[x = u] }",
        "const c = [1, 2]  step { u = c[u, 1]\nu = [u, u][u]\nu = [c, c][x][0] }",
        "const c = [1, 2]  step { u = c[x+1][0] + c[floor(x/2)][1] }",
        "boundary u: periodic  step { along y { u = u[y-1, x - u] } }",
        "axis k = 2  field f[k, x]  step { along x { f = f[k = 1 - k] } }",
        "precision f32  field long[x = 2^24 + 1]  step { u = long[x = u] }",
        "precision f32  boundary u: periodic  step { u = u[x - 2^25 - 1] }",
        "axis k = 5000  field big[k, y = 1000, x = 1000]  step { u = big[k = u] }",
    ]));
}

#[test]
fn errors_in_types() {
    assert_snapshot!(declarations(&[
        "field a: half  field b: i32  field c: f32 = 1j  scalar s: f32",
    ]));
}
