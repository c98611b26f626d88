//! Programs that each aim at one way of running layers, lookups, projections, types or work off the grid, under drawn
//! plans. Drawn programs meet some of these too seldom.

use super::{check_program, seeds};

const VOLUME: &str =
    "grid z = 11, y = 13, x = 37  steps 4  field u = random(1) - 0.5  field v = random(2)";
const PLANE: &str = "grid y = 21, x = 70  steps 5  field u = random(1) - 0.5  field v = random(2)";

/// Each in both precisions.
fn check_all(head: &str, programs: &[&str]) {
    for round in seeds(0..1) {
        for (number, program) in (0..).zip(programs) {
            for (parity, precision) in (0..).zip(["f32", "f64"]) {
                let source = format!("precision {precision}  {head}\n{program}");
                check_program(&source, 1000 * round + 2 * number + parity);
            }
        }
    }
}

#[test]
fn reductions_along_each_set_of_axes() {
    check_all(
        VOLUME,
        &[
            "step { u = 0.5 * u + 0.01 * sum(u along z) - mean(u * v along y) + 0.1 * max(u[x+1] along x) }",
            "step { u -= mean(u along z, y) + min(u^2 along y, x)  v += 0.01 * sum(u[z-1] * v along z, x) }",
            "boundary u: periodic  field eta[y, x]  step { let e = exp(u)  eta += sum(e[x+1] - e[x-1] + e[z+2] along z)  u = 0.9 * u + 0.01 * (eta - eta[y-1]) }",
            "field w = 1e30^(v - 0.5) * u  field a[y, x]  field b[z, y]  step { a = sum(w along z)  b = sum(w along x)  w = w[x-1] * 1e-3 }",
            "field w = if v > 0.98 then u / 0 else u  field a[z, x]  field b[z, y]  step { a = sum(w along y) + max(w along y)  b = sum(w along x) + min(w along x) }",
            "step { u += 0.1 * laplace(u, 1)  record zonal = mean(u along x) every 2  record both = [sum(u along z, y), sum(v along z, y)] }",
            "field side[z, y]  field row[x]  step { side += u[x = 3]  row = 0.5 * row + u[z = 1, y = 2]  u = 0.2 * (side + row + u[y+1]) }",
        ],
    );
    check_all(
        "grid y = 8300, x = 3  field u = random(1) * y",
        &["field a[x]  step { a = sum(u along y) }"],
    );
    check_all(
        "grid y = 2, x = 4500  field u = random(1) * x",
        &["field a[x]  field b[y]  step { a = sum(u^2 along y)  b = sum(u^2 along x) }"],
    );
}

#[test]
fn layers_of_data_axes() {
    check_all(
        &format!(
            "{PLANE}  axis k = 3  axis j = 2  field f[k, y, x] = random(3)  field rate[k] = 0.1 + 0.03 * k"
        ),
        &[
            "boundary f: periodic  step { f += rate * laplace(f, 1) + 0.01 * u  u = 0.9 * u[x+1] }",
            "step { let e = tanh(f + k)  f = e[x-1] + e[x+1] - e[y-1] - e[y+1] + exp(u) * 0.1 }",
            "boundary f along k: periodic  step { f = 0.5 * (f[k + 1] + f[x-1])  f[k = 0] = f[k = 2] / 2  f[k = 1..3, y = 4] += u }",
            "step { let old = f  f[k = 1] = u[x+1]  u = mean(old along k) + f[k = 1] }",
            "step { rate = 0.5 * rate + mean(f along y, x)  f -= 0.1 * rate * v  record each = max(f along y, x)  record all = sum(f) }",
            "field g[k, j, y, x] = j  step { g = 0.5 * g[x+1] + f * j  f = sum(g along j) / 3  record r = sum(g along k, x) }",
            "points p = [[1.5, 2.25], [19, 60.5]]  step { f[@p] += rate * (p + 1) * u  f = 0.5 * (f + f[y-1])  record heard = (f * v)[@p] }",
            "step { along x { f = 0.5 * f[x-1] + rate * f }  along -x { f = 0.3 * f[x+1] + 0.5 * f + k } }",
            "step { along y { u = 0.5 * u[y-1] + v  f = 0.4 * f[y-1] + u }  along x { u = 0.2 * u[x-1] + f[k = 1]  f[k = 0..2] = 0.3 * f[x-1] + u } }",
            "step { let before = rate  rate *= 0.9  if t % 2 == 0 { rate += 0.1  f = f[x+1] }  f += before }",
            "step { f = normal(4) + 0.5 * f  rate += random(5) }",
        ],
    );
}

#[test]
fn computed_indices() {
    check_all(
        PLANE,
        &[
            "boundary u: periodic  step { u = u[y - 30 * (v - 0.5), x - 200 * u] }",
            "boundary u: periodic  step { u = u[y - clamp(9 * u, -2, 2), x - clamp(20 * v - 10, -3, 3)] + 0.1 * v }",
            "boundary u: -reflect(1)  boundary v: constant(2)  step { u = u[x - clamp(9 * u, -4, 4)] / 2  v = v[y = 40 * v - 20] }",
            "axis i = 40  field table[i] = sin(i)  boundary table along i: mirror  step { let e = table[i = 90 * u]  u = e[x-1] + e[y+1] - e[x+1] }",
            "axis m = 4  field wind[m, y, x] = random(3)  boundary wind along m: periodic  step { u = 0.5 * u[x-1] + wind[m = t / 1.5] }",
            "step { u = u[y = ny - 1 - y, x+1] + v[x = nx - 1 - x]  v = v[y = t] }",
            "const c = [1.5, -2, 4]  step { along x { u = 0.3 * u[x-1] * c[2 * v] } }",
            "const c = [1.5, -2, 4]  points p = [[1.5, 2.25]]  step { u[@p] += c[2 * v]  record heard = c[v][@p] }",
            "step { u = 0.5 * u[x-1]  v = if x == 9 and y == 4 then u[y = 10 * t] else v }",
        ],
    );
}

#[test]
fn fields_over_points() {
    let head = format!(
        "{PLANE}  axis k = 2  points p = [[0.5 + i % 19, 1.25 * (i % 53)] for i in 0..2100]  boundary u, v: periodic"
    );
    check_all(
        &head,
        &[
            "field py = y[@p]  field px = x[@p]  step { let dx = 9 * u[y = py, x = px]  u = u[x+1]  py += v[y = py, x = px]  px += dx  record path = [py, px] }",
            "field held[k, p]  step { held = 0.5 * held + u[@p] * (k + 1)  u[@p] -= 0.01 * held[k = 1] / sum(held^2)  record each = sum(held along k) }",
        ],
    );
    check_all(
        &format!("{PLANE}  points p = [[3, 4], [9.5, 50], [12, 7.5]]  field px = x[@p]"),
        &[
            "step { u += 0.1 * sum(exp(-(x - px)^2 / 9) * v along p)  px += mean(u * px along y, x) }",
        ],
    );
}

#[test]
fn stored_types() {
    check_all(PLANE, &[
        "field h: f16 = u  field b: bf16 = v  boundary h: -reflect(0.3)  boundary b: constant(0.1)
         step { h = 0.3 * (h[x-1] + h[y+1]) + b  b = h - 0.5 * b[x+2]  u = h[x+1] * b }",
        "field n: u8 = 200 * v  field s: i16 = 9e4 * u  boundary n: periodic  step { n = n[x-1] + 100 * u  s += n * 90 * u  u = s / 3e4 }",
        "field total: f64 = 1e6  field narrow: f32 = u  step { u = 0.3 * u[x-1] + narrow  total += u * v  narrow = total[y+1] - total  record all = sum(total) }",
        "field h: f16 = u  field d: f64 = v  points p = [[1.5, 2.25]]  step { h[@p] += 0.3  d[@p] += h  along x { h = 0.5 * h[x-1] + u }  along x { d += d[x-1] } }",
        "axis i = 9  field table[i]: f16 = i / 7  field kind: u8 = 8 * v  field a[x]: f16  step { u *= table[i = kind]  a = sum(u along y) }",
    ]);
}
