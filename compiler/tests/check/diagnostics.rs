//! Each error and warning as the user sees it.

use insta::assert_snapshot;

use crate::{HEAD, defining, report, report_with, sized};

fn programs(sources: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let shown = |source: &str| {
        let report = report(source);
        assert!(!report.is_empty(), "nothing is reported for {source}");
        format!(
            ">>> {}\n{report}\n",
            source.trim_start_matches(HEAD).replace('\n', "\n... ")
        )
    };
    sources
        .into_iter()
        .map(|source| shown(source.as_ref()))
        .collect()
}

/// Each case follows the grid and the field `u`, and is followed by an empty step if it has none.
pub fn declarations(cases: &[&str]) -> String {
    programs(cases.iter().map(|case| {
        if case.contains("step {") {
            format!("{HEAD}{case}")
        } else {
            format!("{HEAD}{case} step {{ }}")
        }
    }))
}

pub fn statements(cases: &[&str]) -> String {
    programs(cases.iter().map(|case| format!("{HEAD}step {{ {case} }}")))
}

#[test]
fn habits_from_other_languages() {
    assert_snapshot!(statements(&[
        "u = u**2",
        "u = if u > 0 && u < 1 then 1 else 0",
        "u = if !(u > 0) then 1 else 0",
        "u = if 0 < u < 1 then 1 else 0",
        "u = if u = 0 then 1 else 0",
        "u = 1 if u > 0 else 0",
        "u = 2 * if u > 0 then 1 else 0",
        "u = if u > 0 then 1",
        "u %= 2",
        "u = if u /= 2 then 1 else 0",
        "u = 1 // half",
        "u = 1.0f",
        "u = 2(u + 1)",
        "u = 2 u",
        "u = u − 1",
        "u =\u{a0}1",
        "u = “u”",
        "u[1:-1] = 0",
        "u = u[t-1]",
        "u = u[1]",
        "u = u(x+1)",
        "u = pow(u, 2)",
        "u[x = 1..-1] = 0",
        "u[y, x] = 0",
    ]));
}

#[test]
fn syntax() {
    assert_snapshot!(declarations(&[
        "step { u = u[x+1 }",
        "step {\n  u = 1",
        "field step = 1",
        "steps = 10",
        "u = 1",
        "const big = 1e999",
        "const a = (1\nconst b = 2\nfield v = * 2\nstep {\n  u = u +* 2\n  let g = 3\n  const k = 1\n  u = 1\n}",
    ]));
}

#[test]
fn structure() {
    assert_snapshot!(programs([
        "",
        "grid a = 1, b = 1, c = 1, d = 1 step { } step { }",
        "grid x = 4 until t > 1 step { }",
        "const h = 1 / nx grid x = 4 step { }",
        "grid x = 9/2 field u = x step { u = u[x+1] }",
        "grid t = 4 step { }",
        "const nx = 4 grid x = nx step { }",
    ]));
}

#[test]
fn names() {
    assert_snapshot!(declarations(&[
        "const speed = 2 step { u = sped * u[z+1] + sped }",
        "const a = b const b = 1",
        "const u = 1",
        "fn f(a) = f(a)",
        "fn unused(a, a) = a + typo",
        "fn f(a) = a step { u = f(u, u) + laplace(u) + f }",
        "field max step { u = max(u, 0) }",
        "step { u = abs(u for i in 0..3) }",
        "const k = 1 step { k = u  v = u }",
    ]));
}

#[test]
fn calls_are_shown_where_they_matter() {
    assert_snapshot!(declarations(&[
        "fn near(f, by) = f[x + by]\nfn half(f) = near(f, 1/2)\nstep { u = half(u)  u = half(u) }",
        "fn twice(a) = 2 * a\nstep { u = twice(u[x + 1/2]) }",
    ]));
}

#[test]
fn expressions() {
    assert_snapshot!(statements(&[
        "u = 2 * (u > 0)",
        "u = if u then 1 else 0",
        "u = if u > 0 then u > 1 else 0",
        "u = [1, 2][2] ; u = [1, u][t] ; u = [[1]][0, 0]",
        "u = u[2*x + u] ; u = u[sin(t) + x]",
        "u = u[x+1, x-1]",
        "u = u[x = -1]",
        "u = u[x+1][x = nx-1]",
        "u = u[x+40][x+40]",
        "u = sum(u for i in 0..t)",
        "u = diff(u, 1, 1, 1) ; u = diff(u, x, 3, 1)",
        "u = random(1)[x+1] ; u = normal(t)",
    ]));
}

#[test]
fn fields_and_points() {
    assert_snapshot!(declarations(&[
        "precision double",
        "steps -1",
        "const a = u const b = x const c = normal(1)",
        "field v = t field d[y] = x",
        "field d[x, x] field e[u]",
        "boundary u: wrap step { u[x = 0] = u[x-1] }",
        "boundary u: constant",
        "boundary u: periodic\nboundary u along x: mirror",
        "field d[y] boundary d along x: nearest",
        "points p = [3, 4] points q = [[1, 1], [3, 29.5]]",
    ]));
}

#[test]
fn steps() {
    assert_snapshot!(declarations(&[
        "field d[y] step { d = u }",
        "step { u[y = 20] = 1  u[x = nx/4] = 1 }",
        "step { u[y = 0] = u[y-1] }",
        "step { u = laplace(u, 10) }",
        "points p = [] step { u[@p] = 1  u[@u] += 1 }",
        "points p = [] field w[p] step { u += w  u = u[@p] }",
        "points p = [] points q = [] step { u[@p] += p * q }",
    ]));
}

#[test]
fn records() {
    assert_snapshot!(declarations(&[
        "points p = [] step { record r = u[@p] * x }",
        "points p = [] points q = [] step { record r = u[@p][@q]  along x { u = u[@p] } }",
        "step { record r = sum(u) every 0 }",
        "step { record r = sum(u)  u = r }",
        "points p = [] field w[p, x] step { record r = u[@p] * w }",
        "points p = [] step { record r = u[@p] } until r > 1",
        "step { } until u > 1",
    ]));
}

#[test]
fn warnings() {
    assert_snapshot!(declarations(&[
        "const a = 1  const _b = 2  fn f(p, q) = p\nfield v  boundary v: mirror  points s = []\nstep { let g = 1  u = 0 }",
    ]));
}

#[test]
fn constants_that_f32_loses() {
    assert_snapshot!(declarations(&[
        "precision f32  const tiny = 3e-50  field v = 1e39  step { u *= tiny  u = min(v, 1e300) + 2 * tiny * v }",
    ]));
    let kept =
        "u = u * (1e-50 * 1e45) + 1e-40 + u / (1/0)  u *= t * 1e-50  record r = sum(u) * 1e-50";
    assert_eq!(
        report(&format!(
            "{HEAD}precision f32  field v = 1e-50 * x * 1e50  step {{ {kept}  u = v }}"
        )),
        ""
    );
}

#[test]
fn branches_that_are_never_taken() {
    assert_snapshot!(statements(&[
        "u = if x == nx-1 then u - u[x-1] else u[x+1] - u[x-1]",
        "u = if y >= 2 and not y < 1 then u[y-2] else 0",
        "u[x = 1..nx] = if x == 0 and u > 0 then 1 else 0",
        "u = if x == nx then 1 else 0",
        "record r = sum(if x > nx-3 then 0 else u[x+2])",
    ]));
    let taken = [
        "u = (if x == 0 then 1 else u)[x-1]",
        "u = if x > 100 then 1 else u[x+1]",
        "let g = if x == 0 then 1 else 0  u = g + u[x-1]  u = g",
        "u = sum(if x == i then 1 else u[x-1] for i in 0..2)",
    ];
    for body in taken {
        assert_eq!(report(&format!("{HEAD}step {{ {body} }}")), "");
    }
}

#[test]
fn overrides() {
    let source = format!("{HEAD}const omega = 1 step {{ u *= omega }}");
    let cases = [
        sized(&[4, 5, 6]),
        sized(&[0, 5]),
        defining(&[("omeg", "1")]),
        defining(&[("omega", "")]),
        defining(&[("omega", "2**3")]),
        defining(&[("omega", "fast")]),
        defining(&[("omega", "x")]),
    ];
    assert_snapshot!(
        cases
            .map(|overrides| report_with(&source, &overrides))
            .concat()
    );
}

#[test]
fn positions_count_characters_on_the_true_line() {
    let position = |source: &str| {
        report(source)
            .split_once("a.stencil:")
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap()
            .to_string()
    };
    assert_eq!(position("\u{feff}grid x = ?"), "1:10");
    assert_eq!(position("\u{feff}# é\r\n\r\nconst αβ = ?\r\n"), "3:12");
    assert_eq!(position("#\u{2028}\u{c}\r\tconst ?"), "2:8");
    assert_eq!(position(&format!("\n{}?", " ".repeat(5000))), "2:5001");
}

#[test]
fn text_from_the_source_cannot_drive_the_terminal() {
    assert!(!report("grid ? # \u{1b}[2J \u{202e}").contains(['\u{1b}', '\u{202e}']));
}
