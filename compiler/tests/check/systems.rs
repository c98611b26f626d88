//! Lists, ranges, procedures and loops that are written out.

use insta::assert_snapshot;

use crate::diagnostics::{declarations, statements as in_step};
use crate::meaning::{region, step, value};
use crate::{HEAD, program, report};

/// The statements without their regions, where those are the whole grid.
pub fn plain(declarations: &str, body: &str) -> Vec<String> {
    step(declarations, body)
        .iter()
        .map(|line| line.replace("[0..1, 0..20, 0..30]", ""))
        .collect()
}

#[test]
fn operations_on_lists_go_item_by_item() {
    let cases = [
        ("(2 * [1, u] - [u, 3])[1]", "{Sub(Mul(2, u), 3)}"),
        ("(-[[1, 2], [3, 4]] * [10, 100])[1][0]", "-300"),
        (
            "max(sqrt([4, 9]), 2.5)[0] + len([u, u, u]) + len([])",
            "5.5",
        ),
        (
            "[u, 1][x+1][0] + [u, 1][x+1][1] + [1, 2][x+1][1]",
            "Add(Add(u[x+1], 1), 2)",
        ),
        ("diff([1, u], y, 1, 1)[1]", "Mul(0.5, Sub(u[y+1], u[y-1]))"),
        (
            "(if [u, 0] > 0 then [1, 2] else 3)[0] + (if [u, 0] > 0 then [1, 2] else 3)[1]",
            "Add({Select(Less(0, u), 1, 3)}, 3)",
        ),
        ("sum([u, i] for i in 1..4)[1]", "6"),
        (
            "max(u * i for i in 1..3) + min(i for i in 4..9)",
            "Add(Call(Max)(Mul(u, 1), Mul(u, 2)), 4)",
        ),
        (
            "let a = u * u let u = a + 1 in a * u",
            "Mul({Mul(u, u)}, {Add({Mul(u, u)}, 1)})",
        ),
    ];
    for (expression, expected) in cases {
        assert_eq!(value("", expression), expected, "{expression}");
    }
}

#[test]
fn the_items_of_a_list_of_fields_are_computed_before_they_are_stored() {
    assert_eq!(
        plain(
            "field f = [0, 0]  boundary f[1] along x: periodic",
            "f = [f[1][x+1], f[0][x+1]]  f[1][y = 0] /= 2  f = u"
        ),
        [
            "f[0] = f[1][x+1]",
            "f[1][0..1, 0..20, 0..29] = f[0][x+1]",
            "f[1][0..1, 0..1, 0..30] = Div(f[1]@1, 2)",
            "f[0] = u",
            "f[1] = u"
        ]
    );
    let program = program(&format!(
        "{HEAD}field w[t] = [t, 1, 2]  step {{ u = w[t][0] + w[2][t] }}"
    ));
    assert_eq!(
        (
            program.lists[0].name.as_str(),
            program.lists[0].items.indices()
        ),
        ("w", 1..4)
    );
}

#[test]
fn a_const_may_be_the_length_of_a_list_of_fields() {
    let consts = "field f = [1, 2, 3]  const n = len(f)  const last = n - 1  field g = [f[last - q] for q in 0..n]";
    assert_eq!(value(consts, "g[last] * n"), "Mul(g[2], 3)");
}

#[test]
fn differences_at_half_points() {
    assert_eq!(value("", "diff(u, x + 1/2, 1, 1)"), "Sub(u[x+1], u)");
    assert_eq!(
        value("", "diff(u, y - 1/2, 0, 2)"),
        "Add(Mul(0.5625, Add(u[y-1], u)), Mul(-0.0625, Add(u[y-2], u[y+1])))"
    );
}

#[test]
fn a_range_limits_where_an_expression_can_be_read() {
    assert_eq!(region("", "u = 2 * u[x = 3..9][x+1]"), "[0..20, 2..8]");
    assert_eq!(
        region("", "u = u[x = 3..9, y+1] + 1[x = 5..=20]"),
        "[0..19, 5..9]"
    );
    assert_eq!(region("", "u = u[x = 3..9][x = 4]"), "[0..20, 0..30]");
    assert_eq!(
        step("", "record n = mean(1[x = 3..9])"),
        ["Sum[0..1, 0..1, 3..9] 1 every 1"]
    );
}

#[test]
fn an_argument_that_is_just_a_field_stands_for_it() {
    let go = "field f = [0, 0]  fn go(a, b, c) { a += 1  u = b - c }";
    assert_eq!(
        plain(go, "go(u, u, (u))"),
        ["u = Add(u, 1)", "u = Sub(u@0, u)"]
    );
    assert_eq!(
        plain(go, "go(f[1], f[1], f[1][x])"),
        ["f[1] = Add(f[1], 1)", "u = Sub(f[1]@0, f[1])"]
    );
    assert_eq!(
        plain(
            "field f = [0, 0]  fn last(a) { a[len(a) - 1] = 7 }",
            "last(f)"
        ),
        ["f[1] = 7"]
    );
}

#[test]
fn functions_and_procedures_may_be_arguments() {
    let helpers = "fn twice(f, a) = f(f(a))  fn root(a) = twice(sqrt, a)  fn set(a, f) { a = f(256) }  fn run(p, f) { p(u, f) }";
    assert_eq!(value(helpers, "twice(root, 65536)"), "2");
    assert_eq!(plain(helpers, "run(set, root)"), ["u = 4"]);
}

#[test]
fn constants_decide_branches_recursions_and_short_loops() {
    assert_eq!(
        plain(
            "",
            "if nx > 99 { u = unknown(1)  record r = 1 } else if ny > 0 { u = 1 } else if what { }"
        ),
        ["u = 1"]
    );
    assert_eq!(
        plain("fn down(n) { if n > 0 { down(n - 1)  u = n } }", "down(2)"),
        ["u = 1", "u = 2"]
    );
    assert_eq!(
        plain(
            "",
            "for i in 0..2 { for j in i..2 { let u = 10 * i + j  let _ = u } u = i }"
        ),
        ["u = 0", "u = 1"]
    );
    assert!(plain("", "for _ in 0..1e15 { }  for _ in 3..3 { u = u > 0 }").is_empty());
}

#[test]
fn new_words_are_not_reserved() {
    let source = "grid ormal = 4  const len = 2  fn mean(a) = a  field scalar  field none  field u
        step { none = scalar  scalar = mean(len) + normal  u = none }";
    assert_eq!(report(source), "");
}

#[test]
fn errors_in_lists() {
    assert_snapshot!(declarations(&[
        "field f = [1, 2] step { f += [u, u, u]  f = [u]  u = f  u = sum(f) }",
        "field f = [1, 2] step { f[2] = 1  f[t] = 1  u = f[0, x+1]  f[y = 0][x = 0] = 1 }",
        "field e = [] field f = [[1], [2]] field g = [1, u > 0]",
        "field f = [1, 2] boundary f[2]: mirror  boundary u[0]: mirror\nboundary f: mirror  boundary f[1]: nearest",
        "field f = [1, 2] const n = len(f) steps n const m = len(u)",
        "step { u = len(u)  u = max(u for i in 0..0)  u = mean(u for i in 0..2) }",
    ]));
}

#[test]
fn errors_in_ranges_and_named_parts() {
    assert_snapshot!(in_step(&[
        "u = u[x = 0..3] + u[x = 5..9]",
        "u[x = 0] = u[x = 1..3]",
        "u = 2 * let a = u in a",
        "let a = u in a",
        "u = (let a = 1 let a = 2 in a) + a",
        "u = diff(u, x + 1, 1, 1)  u = diff(u, x + 1/2, 2, 1)",
    ]));
}

#[test]
fn errors_in_procedures() {
    assert_snapshot!(declarations(&[
        "fn set(a) { a = 1 }\nfn clear(a) { set(a) }\nfn start() { clear(2 * u) }\nstep { start() }",
        "fn go(a) { a = 1 }  fn f(a) = a\nstep { u = go(u)  f(u)  go(u, u)  u(1) }",
        "fn run(p) { p(u) }\nstep { run(sqrt)  run(u) }",
        "fn go(n) { u += n  go(n + 1) }\nstep { go(0) }",
        "fn own(f) = f(f)\nstep { u = own(own) }",
        "fn go(a) { record r = sum(a) }\nstep { go(u) }",
        "step { if nx > 0 { let a = 1  u = a + typo }\nu = a }",
        "fn idle(a) { let b = 1  idle(1) }",
    ]));
}

#[test]
fn habits_in_blocks() {
    assert_snapshot!(in_step(&[
        "if u > 0 then u = 1",
        "for i in 0..3: u = i",
        "while t < 3 { u = 1 }",
        "if t = 0 { u = 1 }",
        "u(x = 0) = 1",
        "field f[9]",
        "scalar a, b",
        "field r  boundary r: 0",
        "for i in range(9) { }",
        "dt = 1  field speed  sped = 1",
        "for i in 3..0 { u += i }",
        "for i in 0..3 {\n  if i > 0 {\n    u = u ** 2\n    u = 1\n  } else {\n    u = 2 u\n  }\n}",
    ]));
}

#[test]
fn errors_in_the_shapes_of_records() {
    let source = "grid y = 2000, x = 3000
field u
points p = [[1, 2]]
points q = [[3, 4]]
step {
    record whole = u
    record empty = []
    record deep = [[sum(u)]]
    record mixed = [u[@p], u[y = 0]]
    record two = [u[@p], u[@q]]
    record apart = [u[y = 0, x = 0..3], u[y = 0, x = 5..8]]
    record fine = u[y = 0, floor(x/2)]
    record ends = [min(u), max(u)]
}
until ends > 1";
    insta::assert_snapshot!(report(source));
}
