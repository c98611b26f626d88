//! Own sizes, factors and divisors.

use insta::assert_snapshot;
use stencilc_compiler::program::{Operation, Program};

use stencilc_compiler::region::Region;

use crate::diagnostics::{declarations, statements};
use crate::meaning::{region, step, value};
use crate::{HEAD, program, report};

const STAGGERED: &str = "field vx[y, x = nx + 1]  field c[y = 4, x = 5]";

fn declared(declarations: &str, body: &str) -> Program {
    program(&format!("{HEAD}{declarations}\nstep {{ {body} }}"))
}

#[test]
fn a_field_has_the_size_that_it_states_or_that_of_its_start_value() {
    let cases = [
        ("field a[y, x = nx + 1]", [20, 31], false),
        ("field a[y = ny, x]", [20, 30], false),
        ("field a[y = 3, x] = c", [3, 30], false),
        ("field a[x = 7, y]", [20, 7], true),
        ("field a[x = 7]", [20, 7], true),
        ("field a[t, y, x = 7]", [20, 7], true),
        ("field a[x] = c[y = 0]", [20, 5], true),
        ("field a = vx[x+1]", [20, 31], false),
        ("field a = vx + u + c[y = 1]", [20, 5], false),
        ("field a = vx[2*x, floor(y/3)]", [60, 16], false),
        ("field a = u[2*x][floor(y/2)][4*x]", [40, 4], false),
        ("field a = x[2*x] + random(1) + sum(c)", [20, 30], false),
        ("field a = zeros(c)[floor(x/2)] + y", [4, 10], false),
        ("field a = c[x = 1..2]", [4, 5], false),
        ("field a = [0, vx, u[2*y]]", [10, 30], false),
        (
            "const n = size(c, x)  field a[y = n, x = size(vx[2*x], x)]",
            [5, 16],
            false,
        ),
    ];
    for (declaration, [y, x], is_table) in cases {
        let program = declared(&format!("{STAGGERED} {declaration}"), "");
        assert_eq!(
            (program.fields[3].span.hi, program.fields[3].is_table),
            ([1, y, x], is_table),
            "{declaration}"
        );
    }
}

#[test]
fn a_statement_runs_over_its_target() {
    let cases = [
        ("u -= vx[x+1] - vx", "[0..20, 0..30]"),
        ("vx -= u - u[x-1]", "vx[0..1, 0..20, 1..30]"),
        ("vx[x = nx] = u[x-1]", "vx[0..1, 0..20, 30..31]"),
        ("vx = x[x = 29..31]", "vx[0..1, 0..20, 29..31]"),
        ("u = vx[x = nx]", "[0..20, 0..30]"),
        ("u = c", "[0..4, 0..5]"),
        ("u = zeros(c)", "[0..20, 0..30]"),
        ("c = u[y+17, x-1]", "c[0..1, 0..3, 1..5]"),
        ("u = u[2*x + 1, 3*y - 4]", "[2..8, 0..15]"),
        ("u = c[floor((x+1)/2), floor(y/3) - 1]", "[3..15, 0..9]"),
        ("u = c[2*x][floor(x/8)]", "[0..4, 0..24]"),
        ("u = u[x = 3..8][2*x]", "[0..20, 2..4]"),
        ("u = u[floor(x/2)][x+50]", "[0..20, 0..10]"),
    ];
    for (body, expected) in cases {
        assert_eq!(region(STAGGERED, body), expected, "{body}");
    }
    assert_eq!(
        region("field c[y = 4, x = 5]  boundary c: periodic", "u = c"),
        "[0..20, 0..30]"
    );
}

/// Compares each region with the indices from which every step of the way to the field leads onto it.
#[test]
fn nested_reads_cover_exactly_the_points_that_they_can() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..2000 {
        let size = random.i64(1..40);
        let mut read = String::from("c");
        let mut steps = Vec::new();
        for _ in 0..random.usize(1..4) {
            let scale = random.i64(1..4);
            let plus = random.i64(-3..4);
            let (times, over) = if random.bool() {
                (scale, 1)
            } else {
                (1, scale)
            };
            read += &format!("[floor(({times}*x + {plus}) / {over})]");
            steps.push((times, plus, over));
        }
        let index = |x| {
            steps.iter().rev().fold(x, |x: i64, (times, plus, over)| {
                (times * x + plus).div_euclid(*over)
            })
        };
        let possible: Vec<_> = (0..30).filter(|&x| (0..size).contains(&index(x))).collect();
        let declaration = format!("field c[y, x = {size}]");
        let body = format!("u = {read}");
        match possible.first().zip(possible.last()) {
            Some((first, last)) => assert_eq!(
                region(&declaration, &body),
                format!("[0..20, {first}..{}]", last + 1)
            ),
            None => assert!(
                report(&format!("{HEAD}{declaration} step {{ {body} }}"))
                    .contains("covers no point")
            ),
        }
    }
}

#[test]
fn a_subscript_may_be_spelt_in_any_way() {
    let cases = [
        ("u[x*2]", "u[(2x+0)/1]"),
        ("u[2*(x+1) - 1]", "u[(2x+1)/1]"),
        ("u[1*x + floor(1.5)]", "u[x+1]"),
        ("u[floor(x/1)]", "u"),
        ("u[floor(x/2) - 1]", "u[(1x-2)/2]"),
        ("u[floor(0.5 * x + 0.5)]", "u[(1x+1)/2]"),
        ("u[floor((x - 1) / 3)]", "u[(1x-1)/3]"),
        ("u[floor(floor(x/2) / 2)]", "u[(1x+0)/4]"),
        ("let i = 2 * y in [1, u][i + 1][1]", "u[(2y+1)/1]"),
        ("(u * x)[2*x][x+1]", "Mul(u, x)[(2x+0)/1][x+1]"),
    ];
    for (expression, expected) in cases {
        assert_eq!(
            value("", expression).replace(['{', '}'], ""),
            expected,
            "{expression}"
        );
    }
}

#[test]
fn a_reduction_runs_within_the_size_of_its_argument() {
    let cases = [
        ("vx", "0..20, 0..31"),
        ("vx * u", "0..20, 0..30"),
        ("vx[x+1]", "0..20, 0..30"),
        ("vx[x-1]", "0..20, 1..31"),
        ("c[y = 2] * y", "0..20, 0..5"),
        ("c[floor(y/8)]", "0..32, 0..5"),
        ("zeros(u[4*x, 4*y]) + 1", "0..5, 0..8"),
        ("zeros(c)[y = 0] + 1", "0..1, 0..5"),
    ];
    for (argument, expected) in cases {
        let line = &step(STAGGERED, &format!("record r = sum({argument})"))[0];
        assert!(
            line.starts_with(&format!("Sum[0..1, {expected}]")),
            "{argument}: {line}"
        );
    }
}

#[test]
fn size_and_zeros_read_nothing() {
    let body = "field r = u[2*x]  field e = zeros(r * sum(r))  let n = size(r[x-1], x)
                boundary r, e: periodic  e = r[x+1] * n";
    let expected = ["u[(2x+0)/1]", "0", "Mul(r@0[x+1], 15)"];
    for (line, value) in std::iter::zip(step("", body), expected) {
        assert!(
            line.ends_with(&format!("[0..1, 0..20, 0..15] = {value}")),
            "{line}"
        );
    }
}

#[test]
fn a_recursion_ends_at_a_size() {
    let down =
        "fn down(a, b) { if size(a, b) > 3 { field r = a[2*b]  down(r, b)  a += r[floor(b/2)] } }";
    let program = declared(down, "down(u, x)");
    assert_eq!(
        program
            .locals
            .iter()
            .map(|local| local.span.extent()[2])
            .collect::<Vec<_>>(),
        [15, 8, 4, 2]
    );
}

#[test]
fn a_loop_whose_counter_picks_a_size_is_written_out() {
    let program = declared(
        "field c[y, x = 5]  boundary c: nearest",
        "for i in 0..9 { field r = if i < 1 then c else u  u += r }",
    );
    assert_eq!(
        program
            .locals
            .iter()
            .map(|local| local.span.extent()[2])
            .take(2)
            .collect::<Vec<_>>(),
        [5, 30]
    );
}

#[test]
fn positions_are_indices_of_the_field_that_uses_them() {
    let program = declared(
        &format!("{STAGGERED} points p = [[1, 30.0000000001]]"),
        "vx[@p] += 1  record r = vx[@p]",
    );
    assert_eq!(program.point_sets[0].positions, [[0.0, 1.0, 30.0]]);
    for (_, operation) in program.operations() {
        let (Operation::Inject { within, .. } | Operation::Sample { within, .. }) = operation
        else {
            panic!()
        };
        assert_eq!(within.hi, [1, 20, 31]);
    }
}

#[test]
fn errors_in_scales() {
    assert_snapshot!(statements(&[
        "u = u[x/2]",
        "u = u[-2*x]",
        "u = u[9*x]",
        "u = u[floor(x/2.5)]",
        "u = u[floor(x/0)]",
        "u = u[2*x + 0.5]",
        "u = u[2 * floor(x/2)]",
        "u = u[floor(x/2) + 65]",
        "u = u[8*x][x-99]",
        "u = u[2*x + 1e30]",
        "u = x[8*x][8*x][8*x][8*x][8*x][8*x][8*x]",
        "u[x = 20] = u[2*x]",
        "u = random(1)[2*x]",
    ]));
}

#[test]
fn errors_in_sizes() {
    assert_snapshot!(declarations(&[
        "field a[y, x = 0]  field b[y = 1.5, x]  field c[t = 3]  field d[y, x = u]  field e[y, x = 2^50]",
        "field c[x = 3, y]  step { c = 1 }",
        "field c[y, x = 5]  step { c[x = 5] = 1  u[x = 7] = c  u = c[x = 5]  u = c[x+5] }",
        "field c[y, x = 1]  boundary c: periodic  step { u = c[x+40] }",
        "field c[y, x = 5]  points p = [[1, 1],\n[1, 4.5]]\nstep { c[@p] += 1 }",
        "field vx[y, x = nx + 1]  points p = [[1, 30]]\nstep { vx[@p] += 1  record r = (vx + u)[@p] }",
        "field vx[y, x = nx + 1]  points p = [[1, 31]]",
        "field vx[y, x = nx + 1]  step { vx = if x == nx then 0 else u }",
        "steps size(u, x)  const a = size(1, 2)  const b = zeros(1)",
        "step { field r[t, x = 3]  field s[x, y] }",
    ]));
}

#[test]
fn a_v_cycle_has_a_level_for_each_size() {
    let program = program(
        "grid y = 33, x = 65  field u  field f
        fn blur(e, a) = (e[a-1] + 2*e + e[a+1]) / 4
        fn up(e, a) = (e[floor(a/2)] + e[floor((a+1)/2)]) / 2
        fn cycle(v, b) {
            if size(v, y) > 3 {
                field coarse = 4 * blur(blur(b + laplace(v, 1), x), y)[2*y, 2*x]
                field e = zeros(coarse)
                boundary coarse, e: constant(0)
                cycle(e, coarse)
                v += up(up(e, x), y)
            }
        }
        step { cycle(u, f) }",
    );
    let sizes: Vec<_> = program
        .locals
        .iter()
        .step_by(2)
        .map(|local| local.span.extent())
        .collect();
    assert_eq!(sizes, [[1, 17, 33], [1, 9, 17], [1, 5, 9], [1, 3, 5]]);
}

#[test]
fn an_expression_has_the_span_that_its_parts_have_in_common() {
    let strip = "field s[y = 1..4, x = 7..=29]  boundary s: constant(0)";
    let cases = [
        ("s[x+2]", [1..4, 7..30]),
        ("s + crop(u, x, 20, 35)", [1..4, 20..30]),
        ("s[2*x]", [1..4, 4..15]),
        ("s[floor(y/2)]", [2..8, 7..30]),
        ("s[y = 15]", [0..20, 7..30]),
        ("zeros(crop([u, u], y, 18, 20))", [18..20, 0..30]),
        ("crop(x, x, 25, 40)", [0..20, 25..40]),
    ];
    for (start, [y, x]) in cases {
        let program = declared(&format!("{strip}  field a = {start}"), "");
        assert_eq!(
            program.fields[2].span,
            Region::of_ranges([0..1, y, x]),
            "{start}"
        );
    }
}

#[test]
fn errors_in_spans() {
    let source = "grid y = 20, x = 30
field u
field left[y, x = 0..5]
field right[y, x = 25..30]
boundary left: constant(0)
field empty[y, x = 9..9]
field negative[y, x = -5..30]
field distant[y, x = 1000..1005]
field both = left + right
points p = [[3, 24.5]]
step {
    right[x = 3] = 1
    u[x = 20] = right
    u = crop(u, x, 4, 2)
    right[@p] += 1
    record total = sum(left * right)
}";
    assert_snapshot!(report(source));
}
