//! Each limit from both sides, and large inputs below them.

use stencilc_compiler::arithmetic::{ArithmeticMode, fix};
use stencilc_compiler::check::{MAX_SOURCE_BYTES, Overrides, check};
use stencilc_compiler::diagnostic::render;

use crate::{HEAD, program, program_with, report, report_with, sized};

fn assigning(value: &str) -> String {
    format!("{HEAD}step {{ u = {value} }}")
}

fn repeated(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[track_caller]
fn assert_refused(source: &str, mention: &str) {
    let report = report(source);
    assert!(
        report.starts_with("Error") && report.contains(mention) && report.len() < 20_000,
        "{report:.2000}"
    );
}

#[test]
fn source_size() {
    let source = assigning("u");
    let full = source.clone() + &" ".repeat(MAX_SOURCE_BYTES - source.len());
    program(&full);
    assert_refused(&(full + " "), "1 MiB");
}

#[test]
fn nesting() {
    let shapes = [
        ("(", ")"),
        ("-", ""),
        ("-(", ")"),
        ("abs(", ")"),
        ("u^", ""),
        ("1 + u * (", ")"),
        ("if u > 0 then ", " else u"),
        ("sum(", " for i in 0..1)"),
        ("[", "][0]"),
        ("let a = u in ", ""),
    ];
    for (open, close) in shapes {
        let nested = |depth| assigning(&format!("{}u{}", open.repeat(depth), close.repeat(depth)));
        program(&nested(200));
        assert_refused(&nested(201), "200");
        assert_refused(&nested(20_000), "200");
    }
}

#[test]
fn chains_are_not_nesting() {
    program(&assigning(&("u + ".repeat(20_000) + "u")));
    program(&assigning(
        &(repeated(5_000, |i| format!("if u == {i} then {i} else ")) + "u"),
    ));
    program(&assigning(&("u".to_string() + &"[x+1][x-1]".repeat(5_000))));
}

#[test]
fn long_chains_of_declarations_need_no_large_stack() {
    let functions = repeated(20_000, |i| format!("fn f{}(a) = f{i}(a) + 1\n", i + 1));
    program(&format!(
        "{HEAD}fn f0(a) = a\n{functions}step {{ u = f20000(u) }}"
    ));
    let lists = repeated(20_000, |i| format!("let c{} = [c{i}]\n", i + 1));
    program(&format!(
        "{HEAD}step {{ let c0 = u\n{lists} let shifted = c20000[x+1] }}"
    ));
}

#[test]
fn long_runs_of_other_scripts() {
    let name = "α".repeat(100_000);
    program(&format!(
        "# {name}\n{HEAD}const {name} = 1 step {{ u = {name} }}"
    ));
}

#[test]
fn operations() {
    // The same thousand operations again and again keep the graph small.
    let series = format!("u = sum({} for i in 0..1000)", ["u"; 1000].join("+"));
    program(&format!("{HEAD}step {{ {series}  u = -u }}"));
    assert_refused(
        &format!("{HEAD}step {{ {series}  u = --u }}"),
        "1,000,000 operations",
    );
    assert_refused(&assigning("sum(u * i for i in 0..1e15)"), "operations");
    assert_refused(&assigning("[0 for i in 0..2e7][0]"), "operations");
}

#[test]
fn a_let_or_an_argument_counts_once() {
    let lets = repeated(100, |i| format!("let g{} = g{i} * g{i}\n", i + 1));
    assert!(
        program(&format!("{HEAD}step {{ let g0 = u\n{lets} u = g100 }}"))
            .graph
            .nodes()
            .len()
            < 300
    );
    let calls = format!("{}u{}", "square(".repeat(100), ")".repeat(100));
    assert_eq!(
        program(&format!(
            "{HEAD}fn square(a) = a * a\nstep {{ u = {calls} }}"
        ))
        .graph
        .nodes()
        .len(),
        101
    );
}

#[test]
fn values_of_t_share_their_work() {
    let step =
        "step { let s = sum(sin(t * i) for i in 0..500)  u = sum(u * (s + i) for i in 0..500) }";
    let fixed = fix(program(&format!("{HEAD}{step}")), ArithmeticMode::default());
    let uniforms = &stencilc_compiler::flow::cut(&fixed, false).1[0].uniforms;
    assert_eq!(uniforms.result_count(), 500);
    assert!(uniforms.leaves().count() <= 501);
}

#[test]
fn offsets() {
    let with = |value: &str| format!("{HEAD}boundary u: periodic\nstep {{ u = {value} }}");
    for within in [
        "u[x+64] + u[x-64]",
        "u[x+40][x+24]",
        "laplace(u, 64)",
        "u[x+64][x = 0][x+64]",
        "u[x-65]",
        "u[x+40][x+25]",
        "laplace(u[y+1], 64)",
        "u[x + 2^30]",
    ] {
        program(&with(within));
    }
    assert_refused(&with("diff(u, x, 1, 65)"), "64");
    assert_refused(&with("u[x + 2^30 + 1]"), "2^30");
    assert_refused(&with("u[x+1e300]"), "2^30");
}

#[test]
fn fields() {
    let with = |count| {
        format!(
            "grid x = 4\n{}step {{ }}",
            repeated(count, |i| format!("field f{i}\n"))
        )
    };
    assert_eq!(program(&with(1024)).fields.len(), 1024);
    assert_refused(&with(1025), "1,024");
    let lists = |state, local| {
        let local =
            format!("for i in 0..3 {{ field g = [f[i] for _ in 0..{local}]  f[0] = g[0] }}");
        format!("grid x = 4  field f = [0 for _ in 0..{state}]  step {{ {local} }}")
    };
    program(&lists(1000, 24));
    assert_refused(&lists(1000, 25), "1,024");
}

#[test]
fn nesting_of_blocks_and_calls() {
    let nested = |open: &str, depth| {
        format!(
            "{HEAD}step {{ {}u += 1{} }}",
            open.repeat(depth),
            "}".repeat(depth)
        )
    };
    for open in ["if t > 0 { ", "for _ in 0..9 { ", "for i in 0..9 { u += i "] {
        program(&nested(open, 199));
        assert_refused(&nested(open, 200), "200");
    }
    program(&format!(
        "{HEAD}step {{ {} {{ }} }}",
        repeated(5_000, |i| format!("if t == {i} {{ u = {i} }} else "))
    ));
    let recursion =
        |depth| format!("{HEAD}fn go(n) {{ if n > 0 {{ go(n - 1) }} }} step {{ go({depth}) }}");
    program(&recursion(200));
    assert_refused(&recursion(201), "200");
    let chain = repeated(300, |i| {
        format!("fn p{}() {{ if t > 0 {{ p{i}() }} }}\n", i + 1)
    });
    assert_refused(
        &format!("{HEAD}fn p0() {{ u = 1 }}\n{chain}step {{ p300() }}"),
        "200",
    );
}

#[test]
fn calls_and_loops_that_multiply() {
    let doubling = |body| {
        format!("{HEAD}fn go(n) {{ {body} if n > 0 {{ go(n - 1)  go(n - 1) }} }} step {{ go(60) }}")
    };
    assert_refused(&doubling("u = n"), "operations");
    assert_refused(&doubling("field a"), "operations");
}

#[test]
fn axis_sizes() {
    let source = assigning("u[x+1]");
    assert_eq!(
        program_with(&source, &sized(&[1 << 40])).grid.size,
        [1, 1 << 40, 1 << 40]
    );
    assert!(report_with(&source, &sized(&[(1 << 40) + 1])).contains("memory"));
    assert!(report_with(&source, &sized(&[u64::MAX])).contains("memory"));
}

#[test]
fn coordinates_in_f32() {
    let with = |size: u32, value| {
        format!("precision f32  grid x = {size}  field u = x  step {{ u = {value} }}")
    };
    program(&with(1 << 24, "x"));
    program(&with((1 << 24) + 1, "u[x+1]"));
    assert_refused(&with((1 << 24) + 1, "x"), "2^24");
}

#[test]
fn reports_stay_short() {
    let long = "w".repeat(300_000);
    let sources = [
        assigning(&long),
        format!("{HEAD}const {long} = 1 const {long} = 2 step {{ }}"),
        format!(
            "{HEAD}step {{ {} }}",
            repeated(10_000, |i| format!("u = v{i} "))
        ),
        format!("{HEAD}step {{\n{}}}", "u = u ** 2\n".repeat(10_000)),
        format!(
            "{HEAD}{}step {{ }}",
            repeated(10_000, |i| format!("const c{i} = 0 "))
        ),
    ];
    for source in sources {
        let diagnostics =
            check(&source, &Overrides::default()).map_or_else(|errors| errors, |ok| ok.warnings);
        for colour in [false, true] {
            assert!(
                (1..20_000).contains(&render(&diagnostics, "a.stencil", &source, colour).len())
            );
        }
    }
}
