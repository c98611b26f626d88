//! Derivatives at the ends of the range of numbers, and at points where a slope is infinite.

use ndarray::{Array1, array};

use crate::{Folder, assert_failure};

const COMMAND: &str = "gradient p.stencil --load u=u.npy --sum v --wrt u=g.npy";

/// `text` begins on the second line of a program with the fields `u`, which is loaded, and `v`.
fn folder(precision: &str, text: &str, at: &[f64]) -> Folder {
    let folder = Folder::with(format!(
        "precision {precision}  grid x = {}  field u  field v\n{text}",
        at.len()
    ));
    folder.put("u.npy", Array1::from(at.to_vec()).into_dyn().view());
    folder
}

/// Each point must have five digits of its own, unless it is too small for an f32.
#[track_caller]
fn assert_slopes(precision: &str, text: &str, at: &[f64], slope: impl Fn(f64) -> f64) {
    let folder = folder(precision, text, at);
    folder.stdout(COMMAND);
    for (&u, &found) in at.iter().zip(&folder.array("g.npy")) {
        let least = if precision == "f32" { 1e-37 } else { 0.0 };
        assert!(
            (found - slope(u)).abs() <= 2e-5 * slope(u).abs() + least,
            "{text} at {u}: {found}, not {}",
            slope(u)
        );
    }
}

#[track_caller]
fn assert_refused(text: &str, at: &[f64], mentions: &[&str]) {
    let folder = folder("f64", text, at);
    assert_failure(&folder.output(COMMAND), 1, mentions);
    assert_eq!(folder.names(), ["p.stencil", "u.npy"]);
}

#[test]
fn extreme_constants_are_not_multiplied_out_of_range() {
    let decay = |scale: f64| move |u: f64| (1.0 - u / scale) * (-u / scale).exp() / scale;
    assert_slopes(
        "f32",
        "step { v = u * exp(-u / 1e25) / 1e25 }",
        &[2.5e25, 1e24],
        decay(1e25),
    );
    assert_slopes(
        "f32",
        "step { v = u * exp(-u * 1e25) * 1e25 }",
        &[2.5e-25],
        decay(1e-25),
    );
    assert_slopes(
        "f64",
        "step { v = u * exp(-u / 1e200) / 1e200 }",
        &[2.5e200],
        decay(1e200),
    );
    assert_slopes(
        "f32",
        "scalar s = 1e25  step { v = u * exp(-u / s) / s }",
        &[2.5e25],
        decay(1e25),
    );
    assert_slopes("f32", "step { v = (u * 1e-25)^3 * 1e-10 }", &[3e25], |u| {
        3e-85 * u * u
    });
    assert_slopes(
        "f32",
        "field w = 1 / u  step { v = 1e25 * w }",
        &[1e25, -3e25],
        |u| -1e25 / (u * u),
    );
    assert_slopes(
        "f32",
        "field w = 1 / u  step { v = 1e-25 * w }",
        &[1e-25],
        |u| -1e-25 / (u * u),
    );
}

#[test]
fn a_sigmoid_has_its_slope_far_out() {
    let at = [-200.0, -88.0, -50.0, -3.0, 0.0, 12.0, 50.0, 200.0];
    let slope = |u: f64| 0.25 / (u / 2.0).cosh().powi(2);
    for sigmoid in ["1 / (1 + exp(-u))", "(1 + exp(-u))^-1", "tanh(u / 2) / 2"] {
        assert_slopes("f32", &format!("step {{ v = {sigmoid} }}"), &at, slope);
    }
    assert_slopes(
        "f64",
        "step { v = 1 / (1 + exp(-u)) }",
        &[-800.0, -500.0, 1.0],
        slope,
    );
    assert_slopes(
        "f32",
        "step { field e = exp(-u)  v = 1 / (1 + e) }",
        &[-200.0, 1.0],
        slope,
    );
    assert_slopes("f32", "step { v = atan(exp(u)) }", &at, |u| 0.5 / u.cosh());
    assert_slopes("f32", "step { v = 1 / (1 + u^40) }", &[1.0, 100.0], |u| {
        -40.0 * u.powi(39) / (1.0 + u.powi(40)).powi(2)
    });
    // The denominator depends on `u` in two ways, and neither is a division by zero.
    assert_slopes(
        "f32",
        "step { v = 1 / (1 + exp(-u) / u) }",
        &[-200.0],
        |_| 0.0,
    );
}

#[test]
fn a_speed_at_rest_has_a_finite_slope() {
    let at = [0.0, 1.0, -2.0];
    for drag in [
        "step { v = u * sqrt(u^2 + v^2) }",
        "step { v = u * (u * u)^0.5 }",
        "field half = 0.5  field still  step { v = u * sqrt(half * u^2 + half * u^2 + still^2) }",
        "step { field square = 0.5 * u * u  field speed = sqrt(2 * square)  v = speed * u }",
        "field speed = sqrt(u^2)  step { v = speed * u }",
        // Stored sums whose weights and offsets might have been negative.
        "field rho = 0.5  field e = rho * u^2 + rho * u^2  step { v = u * sqrt(e) }",
        "field rho = 1  field still  step { field e = rho * u^2 + rho * still^2  v = u * sqrt(e) }",
        "field still  field e = u^2 + still^2  step { v = u * sqrt(e) }",
        "field w  field e  step { along x { e = u^2 + w }  v = u * sqrt(e) }",
        "field w  points p = [[0]]  step { field e = u^2  e[@p] += w  v = u * sqrt(e) }",
    ] {
        assert_slopes("f64", drag, &at, |u| 2.0 * u.abs());
    }
    assert_slopes("f64", "step { v = sqrt(u^2 + (2 * u)^2)^2 }", &at, |u| {
        10.0 * u
    });
    assert_slopes("f64", "step { v = sqrt(u^2 + v^2) }", &at, |u| {
        if u == 0.0 { 0.0 } else { u.signum() }
    });
    for norm in [
        "step { v = sqrt(mean(u^2)) }",
        "field rho = 1 + x  step { v = sqrt(sum(rho * u^2)) }",
        "field rho = 1 + x  scalar e = sum(rho * u^2)  step { v = sqrt(e) }",
        "field rho = 1 + x  field e = rho * u^2 + rho * v^2  step { v = sqrt(e) }",
        "field rho = 1 + x  step { field e = rho * u^2 + rho * v^2  v = sqrt(e) }",
        "field rho = 1 + x  points p = [[0.5]]  field e  step { e[@p] += rho * u^2  v = sqrt(e) }",
    ] {
        assert_slopes("f64", norm, &[0.0, 0.0], |_| 0.0);
    }
    assert_slopes("f64", "step { v = u * sqrt(u) }", &[0.0, 4.0], |u| {
        1.5 * u.sqrt()
    });
    // The square underflows, as in the tail of a wave.
    assert_slopes("f32", "step { v = u + u * sqrt(u^2) }", &[1e-25], |_| 1.0);
}

#[test]
fn angles_and_negative_powers_have_their_slopes_at_any_scale() {
    assert_slopes(
        "f32",
        "step { v = atan2(u, 1e-25) }",
        &[1e-25, 0.0, -2e-25],
        |u| 1e-25 / (u * u + 1e-50),
    );
    assert_slopes("f32", "step { v = atan2(1e25, u) }", &[1e25, 0.0], |u| {
        -1e25 / (u * u + 1e50)
    });
    assert_slopes("f64", "step { v = atan2(u, 1e-200) }", &[1e-200], |_| {
        0.5e200
    });
    assert_slopes("f32", "step { v = 1e-30 * u^-2 }", &[1e-15, -1e-15], |u| {
        -2e-30 / u.powi(3)
    });
    assert_slopes("f32", "step { v = 1e-20 * u^-1.5 }", &[1e-20], |u| {
        -1.5e-20 * u.powf(-2.5)
    });
    assert_slopes(
        "f32",
        "scalar p = -2  step { v = 1e-30 * u^p }",
        &[1e-15],
        |u| -2e-30 / u.powi(3),
    );
    assert_slopes("f32", "step { v = 1e-25 / u }", &[1e-25], |u| {
        -1e-25 / (u * u)
    });
}

#[test]
fn an_infinite_derivative_is_an_error_with_its_line_and_step() {
    let text = "steps 5  step {\nv += u\nif t == 3 {\nv += sqrt(u)\n}\nv *= 2 }";
    assert_refused(
        text,
        &[1.0, 0.0],
        &["p.stencil:5: the derivative by `u`", "t = 3", "--allow-nan"],
    );
    assert_refused(
        "field w = 2 * u\nscalar s = 1 + sum(sqrt(w))\nstep { v = s }",
        &[0.0, 1.0],
        &["p.stencil:3:"],
    );
    assert_refused(
        "points p = [[0]]  step {\nv[@p] += sqrt(u)\n}",
        &[0.0, 1.0],
        &["p.stencil:3:"],
    );
    assert_refused(
        "step { along x {\nv = v[x-1] + sqrt(u)\n} }",
        &[1.0, 0.0, 1.0],
        &["p.stencil:3:"],
    );

    let folder = folder("f64", "step { v = sqrt(u) }", &[0.0, 4.0]);
    folder.stdout(&format!("{COMMAND} --allow-nan"));
    assert_eq!(
        folder.array("g.npy").as_slice().unwrap(),
        [f64::INFINITY, 0.25]
    );
}

#[test]
fn zero_times_infinity_is_never_taken_for_zero() {
    for value in [
        "2 / (1/u + 1/u[x+1])",
        "(1 / (1 + 1/u))[x-1]",
        "(1 + u^-1)^-1",
        "exp(log(u))",
        "atan(1 / u)",
        "sqrt(u)^2",
        "(v + 1) * sqrt(u) * sqrt(u)",
        "cos(sqrt(u))",
        "(u^3)^(1/3)",
        "sqrt(u^2) * cos(atan2(v, u))",
    ] {
        assert_refused(
            &format!("step {{ v = {value} }}"),
            &[0.0, 2.0],
            &["p.stencil:2:"],
        );
    }
    let both_lines = ["p.stencil:2", "p.stencil:3"];
    assert_refused(
        "field w = 1 / u\nfield m = 2 / (w + w[x+1])\nstep { v = m }",
        &[0.0, 2.0],
        &both_lines,
    );
    assert_refused(
        "step { field w = 1 / u\nv = 1 / (1 + w) }",
        &[0.0, 2.0],
        &both_lines,
    );
}

#[test]
fn a_root_of_zero_is_found_whatever_makes_its_adjoint_zero() {
    for text in [
        "field w = 1 + x  field s = w * sqrt(u)\nstep { v = s^2 }",
        "field w = 1 + x  step { field s = w * sqrt(u)\nv = s * s }",
        "steps 3  field s  step { v = cos(s)  s = (1 + u) * sqrt(u)\n}",
        "field s = 1 + sqrt(u)\nstep { v = (s - 1)^2 }",
        "field s = sqrt(u)\nfield a = 2 * s  field b = u + s  step { v = a * b }",
        "field s = sqrt(u)\nstep { v = sqrt(s^2 + v^2) }",
        "field s = sqrt(u)\nstep { v = abs(s) }",
        // Two uses that cancel.
        "step { let s = sqrt(u)  v = (1 + s) * (1 - s) }",
        "field s = sqrt(u)\nstep { v = exp(s) - s }",
        "field s = sqrt(u)  boundary s: -mirror\nstep { v[x = 0] = exp(s) + exp(s[x-1]) }",
        // Other steep operations.
        "field w = -1  step { v = sqrt((u + 1)^2 + w) }",
        "field s = acos(1 - u)\nstep { v = s^2 }",
        "field s = exp(log(u) / 2)\nstep { v = s^2 }",
        "field s = 1 / sqrt(1 / u)\nstep { v = s^2 }",
        "scalar p = 0.5  field s = u^p\nstep { v = s^2 }",
        "field s = (u * u * u)^(1/6)\nstep { v = s^2 }",
        "field angle = atan2(v, u)\nstep { v = u * cos(angle) }",
        // Other places.
        "scalar s = sqrt(min(u))\nstep { v = s^2 }",
        "scalar s = min(sqrt(u))\nstep { v = s^2 }",
        "scalar s  step { s = sqrt(min(u))\nv = s^2 }",
        "step { let s = min(sqrt(u))  v = s^2 }",
        "field s  step { along x { s = s[x-1] + sqrt(u[x-1]) }\nv = s^2 }",
        "points p = [[0]]  field s  step { s[@p] += sqrt(u)\nv = s^2 }",
        "scalar a = min(u)  field s[t] = sqrt(a + t)  step { v = s^2 }",
        "points p = [[0]]  scalar a = min(u)  field s[p] = sqrt(a)  step { v[@p] += s^2 }",
        "field s  step { for _ in 0..3 { if t == 0 { s += sqrt(u) } }\nv = s^2 }",
    ] {
        assert_refused(text, &[0.0, 2.0], &["p.stencil:2:"]);
        // Away from the root, nothing is amiss.
        folder("f64", text, &[0.5, 1.5]).stdout(COMMAND);
    }
}

#[test]
fn a_sum_of_squares_that_cancels_is_no_kink_wherever_its_root_is() {
    for text in [
        "field w = -1  field e = u^2 + w\nstep { v = sqrt(e) }",
        "field w = -1  step { field e = u^2 + w\nv = e^0.75 }",
        "field a = 1  field b = -1  field c = 1  field e = a * u^2 + b * c^2\nstep { v = sqrt(e) }",
        "steps 2  field w = -1  field e = 1  step { v = sqrt(e)  e = u^2 + w\n}",
        "field w = -1  field e = u^2 + w\nfield f = abs(e)  step { field g = 2 * f  v = sqrt(g)^2 }",
        "field w = -1  field e = u^2 + w\nscalar s = min(e)  step { v = sqrt(s) }",
        "field w = -1  step { v = sqrt((u^2 + w)^1.5) }",
        "step { v = sqrt(1 / (0.75 - 1.75 * u) + 1) }",
        // Terms that are stored apart.
        "field w = -1  field a = u^4  field b = w * u^2  step { v = sqrt(a + b) }",
        "field e = -1  step { e += u^2\nv = sqrt(e) }",
        "field e = u^2  boundary e: constant(-1)  step { v = sqrt(e + e[x-1]) }",
        "field e = u^2  boundary e: -reflect(0.5)  step { v = sqrt(abs(e[x-1])) }",
        // Other places.
        "scalar w = -1  scalar e  step { e = min(u)^2 + w\nv = sqrt(e) }",
        "field w = -1  step { v = sqrt(min(u^2 + w)) }",
        "field w = -1  field e  step { along x { e = e[x-1] + u[x-1]^2 + w }\nv = sqrt(e) }",
        "field w = -1  field e  step { along x { e = u^2 + w\nv = sqrt(e[x-1]) } }",
        // Sums across points.
        "field w = 4 - 5 * x  step { v = sqrt(sum(w * u^2)) }",
        "field w = 4 - 5 * x  scalar e = sum(w * u^2)\nstep { v = sqrt(e) }",
        "points p = [[0]]  field e = u^2  step { e[@p] += -1\nv = sqrt(e) }",
        "points p = [[0]]  field e = x - 1  step { e[@p] += u^2\nv = sqrt(e) }",
    ] {
        assert_refused(text, &[1.0, 2.0], &["p.stencil:2:"]);
        folder("f64", text, &[1.5, 2.5]).stdout(COMMAND);
    }

    let text = "points p = [[0.5]]  field w = 4 - 5 * x  step { record r = sqrt((w * u^2)[@p]) }";
    let command = "gradient p.stencil --load u=u.npy --sum r --wrt u=g.npy";
    let output = folder("f64", text, &[1.0, 2.0]).output(command);
    assert_failure(&output, 1, &["p.stencil:2:"]);
    let at_rest = folder("f64", text, &[0.0, 0.0]);
    at_rest.stdout(command);
    assert_eq!(at_rest.array("g.npy"), array![0.0, 0.0].into_dyn());
}

/// With `u` 1 at two nodes, whose weights are 0 in sum if `w` balances them.
#[test]
fn the_negative_weights_of_a_sinc_can_cancel_a_sum_of_squares() {
    // The weights of a position half way between two nodes are alike on both sides, and that of node 2 is negative.
    let text = "points p: sinc = [[3.5]]  field e = u^2  field spread\nstep { spread[@p] += 1 }";
    let probe = folder("f64", text, &[0.0; 8]);
    probe.stdout("run p.stencil --save spread=weights.npy");
    let weights = probe.array("weights.npy");
    let (negative, positive) = (weights[2], weights[3]);
    assert!(negative < 0.0 && positive > 0.0);

    // Each term is the product of the two weights, but for its sign.
    let squares = format!("(if x == 2 then {positive:e} else {:e}) * u^2", -negative);
    let command = "gradient p.stencil --load u=u.npy --sum r --wrt u=g.npy";
    let mut at = [0.0; 8];
    let text = format!("points p: sinc = [[3.5]]  step {{ record r = sqrt(({squares})[@p]) }}");
    let at_rest = folder("f64", &text, &at);
    at_rest.stdout(command);
    assert_eq!(at_rest.array("g.npy").sum(), 0.0);
    at[2..4].fill(1.0);
    assert_failure(
        &folder("f64", &text, &at).output(command),
        1,
        &["p.stencil:2:"],
    );

    // A source takes from node 2 all that it holds.
    let start = format!("field e = {:e} * u^2", -negative);
    let text = format!(
        "points p: sinc = [[3.5]]  {start}  step {{ e[@p] += u[x = 3]^2\nv[x = 2] = sqrt(e) }}"
    );
    assert_refused(&text, &at, &["p.stencil:2:"]);
}

#[test]
fn a_sum_of_squares_along_an_axis_is_a_norm_unless_it_cancels() {
    for text in [
        "axis k = 2  field e[k, x] = (k + 1) * u  step { v = sqrt(sum(e^2 along k)) }",
        "axis k = 2  field e = sum(((k + 1) * u)^2 along k)  step { v = sqrt(e) }",
    ] {
        let slope = |u: f64| if u == 0.0 { 0.0 } else { 5f64.sqrt() };
        assert_slopes("f64", text, &[0.0, 2.0], slope);
    }
    for text in [
        "axis k = 2  field w[k] = 1 - 2 * k  step { v = sqrt(sum(w * u^2 along k)) }",
        "axis k = 2  field w[k] = 1 - 2 * k  field e = sum(w * u^2 along k)\nstep { v = sqrt(e) }",
        "axis k = 2  field w = 4 - 5 * x  step { v = sum(sqrt(sum(k * w * u^2 along x)) along k) }",
    ] {
        assert_refused(text, &[1.0, 2.0], &["p.stencil:2:"]);
    }
}

#[test]
fn a_root_of_zero_is_found_through_layers_and_computed_indices() {
    for text in [
        "field s = sqrt(u)\nstep { v = s[x = nx-1 - x]^2 }",
        "field s = sqrt(u)  boundary s: -mirror\nfield d = 1 - 2 * x  step { v = s[x - clamp(1 + d, -2, 2) / 2]^2 + s^2 }",
        "axis k = 2  field s[k, x] = sqrt(u)\nstep { v = s[k = 1]^2 }",
        "axis k = 2  field s[k]  step { s = sqrt(min(u)) * k\nv = sum(s^2) }",
        "points p = [[0]]  field s[p]  step { s = sqrt(u)[@p]\nv = sum(s^2) }",
        "field s: f16  step { s = sqrt(u)\nv = s^2 }",
    ] {
        assert_refused(text, &[0.0, 2.0], &["p.stencil:2:"]);
        folder("f64", text, &[0.5, 1.5]).stdout(COMMAND);
    }
    // A neighbour of weight 0 is not used.
    let text = "field s = sqrt(u)  field i = 0  step { v = s[x = i]^2 }";
    assert_slopes("f64", text, &[4.0, 0.0], |u| u / 2.0);
}

#[test]
fn ties_along_an_axis_share_the_derivative() {
    let at = [3.0, 1.0, 3.0];
    for text in [
        "axis k = 2  field e[k, x] = u  step { v = max(e along k) }",
        "axis k = 2  field e[k, x] = u  field top = max(e along k)  step { v = top }",
    ] {
        assert_slopes("f32", text, &at, |_| 1.0);
    }
    for text in [
        "axis k = 2  step { v = sum(max(u * (k + 1) along x) along k) }",
        "axis k = 2  field top[k] = max(u * (k + 1) / 0.7 along x)  step { v = sum(top) * 0.7 }",
    ] {
        assert_slopes("f32", text, &at, |u| if u == 3.0 { 4.5 } else { 0.0 });
    }
}

#[test]
fn rounding_to_a_float_has_slope_one_and_to_a_whole_number_none() {
    let at = [1.0 + 2f64.powi(-12), 2.5];
    for text in [
        "field s: f16 = u  step { v = s^2 }",
        "field s: f16  step { s = u  v = s^2 }",
        "step { field s: bf16 = u  v = s^2 }",
    ] {
        assert_slopes("f64", text, &at, |u| if u < 2.0 { 2.0 } else { 5.0 });
    }
    for text in [
        "field s: u8 = u  step { v = s * u }",
        "field s: i16  step { along x { s = u }  v = s * u }",
        "step { field s: u8 = u  v = s * u }",
    ] {
        assert_slopes("f64", text, &at, f64::round_ties_even);
    }

    // The start values count until they are overwritten or added to.
    let source = "grid x = 4  points p = [[1]]  field s: u8 = 3  field v
        step { v = 2 * s  s[x = 0] = s + 1  s[@p] += 1  v += s }";
    let folder = Folder::with(source);
    folder.stdout("gradient p.stencil --sum v --wrt s=g.npy");
    assert_eq!(folder.array("g.npy"), array![2.0, 2.0, 3.0, 3.0].into_dyn());
}

#[test]
fn an_f64_field_has_an_f64_derivative_in_an_f32_program() {
    let source =
        "precision f32  grid x = 3  steps 2  field total: f64 = 0.1 * (x + 1)  field v: f64
        step { total *= total  v = if x > 0 then total / 3 else 0 }";
    let folder = Folder::with(source);
    folder.stdout("gradient p.stencil --sum v --wrt total=g.npy");
    for (&found, start) in folder.array("g.npy").iter().zip([0.0f64, 0.2, 0.3]) {
        assert!((found - 4.0 * start.powi(3) / 3.0).abs() < 1e-16, "{found}");
    }

    // In f32 the product is 1, and in f64 it is more.
    let text = "field total: f64  step { total = if u * 10 > 1 then 3 * u else u  v = total }";
    assert_slopes("f32", text, &[0.1], |_| 1.0);
}

#[test]
fn a_sum_of_squares_may_cancel_where_no_root_of_zero_follows() {
    let assert_uses = |value: &str, slope: fn(f64) -> f64| {
        for sum in ["field e = u^2 + w  step {", "step { field e = u^2 + w"] {
            let text = format!("field w = -1  {sum}  v = {value} }}");
            assert_slopes("f64", &text, &[1.0, 2.0], slope);
        }
    };
    // The other root of 0 has the influences traced.
    assert_uses("e + (u - 1) * sqrt(u - 1)", |u| {
        2.0 * u + 1.5 * (u - 1.0).sqrt()
    });
    assert_uses("sqrt(e + 1)", |_| 1.0);
    assert_uses("e + (if e > 0 then sqrt(e)^2 else 0)", |u| 2.0 * u * u);
    assert_uses("x * sqrt(e)^2", |u| 4.0 * (u - 1.0));
    assert_uses("sqrt(e^2)", |u| 4.0 * (u - 1.0));
}

#[test]
fn a_root_of_zero_is_found_under_a_flat_objective() {
    let text = "points p = [[0]]  step { v = 1 + sqrt(u)\nrecord r = sqrt(u[@p]) }";
    let folder = folder("f64", text, &[0.0, 4.0]);
    folder.put("ones.npy", Array1::ones(2).into_dyn().view());
    folder.put("last.npy", array![0.0, -4.0].into_dyn().view());
    folder.put("zero.npy", array![[0.0]].into_dyn().view());
    let command = |flags: &str| format!("gradient p.stencil --load u=u.npy --wrt u=g.npy {flags}");
    assert_failure(
        &folder.output(&command("--fit v=ones.npy")),
        1,
        &["p.stencil:2:"],
    );
    assert_failure(
        &folder.output(&command("--fit r=zero.npy")),
        1,
        &["p.stencil:3:"],
    );

    folder.stdout(&command("--dot v=last.npy"));
    assert_eq!(folder.array("g.npy"), array![0.0, -1.0].into_dyn());

    folder.stdout(&command("--fit v=ones.npy --allow-nan"));
    let found = folder.array("g.npy");
    assert!(found[0].is_nan() && found[1] == 0.5, "{found}");
}

#[test]
fn a_factor_of_zero_flattens_a_root_in_any_statement_and_step() {
    let at = [0.0, 4.0];
    for text in [
        "field s = sqrt(u)  step { v = s * u }",
        "field w = 1 + 0 * x  step { field s = w * sqrt(u)  v = u * s }",
        "field s = u * sqrt(u)  step { v = s }",
    ] {
        assert_slopes("f64", text, &at, |u| 1.5 * u.sqrt());
    }
    // Here `u` itself follows from the root of the step before.
    let decay = |mut u: f64| {
        let mut slope = 1.0;
        for _ in 0..200 {
            slope *= 1.0 - 0.015 * u.sqrt();
            u -= 0.01 * u * u.sqrt();
        }
        slope
    };
    for update in [
        "u -= 0.01 * u * sqrt(u)",
        "field s = 0.01 * sqrt(u)  u -= s * u",
    ] {
        let text = format!("steps 200  step {{ {update}  v = u }}");
        assert_slopes("f64", &text, &at, decay);
    }
}

#[test]
fn only_a_run_that_meets_a_root_of_zero_is_done_again() {
    let text = "steps 7  step { v += u * sqrt(u) }";
    for (at, again) in [([1.0, 4.0], 0), ([0.0, 4.0], 7)] {
        let report = folder("f64", text, &at).stdout(&format!("{COMMAND} --json"));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["measured"]["recomputed_steps"], again);
    }
    for speed in [
        "field e = 0.5 * u * u + w^2  v += sqrt(e)",
        "field e = w * (u^2 + u[x+1]^2)  v += sqrt(e)",
        "v += sqrt(w * u^2 + w * u[x+1]^2)",
    ] {
        let text = format!("field w = x  step {{ {speed} }}");
        let report = folder("f64", &text, &[0.0, 0.0]).stdout(&format!("{COMMAND} --json"));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["measured"]["recomputed_steps"], 0, "{speed}");
    }
}

#[test]
fn a_refused_gradient_saves_nothing() {
    let folder = folder("f64", "step { v = sqrt(u)^2  u += 1 }", &[0.0, 4.0]);
    let before = folder.bytes("u.npy");
    let output = folder.output(&format!("{COMMAND} --save u=u.npy --save v=v.npy"));
    assert_failure(&output, 1, &["p.stencil:2:"]);
    assert_eq!(folder.names(), ["p.stencil", "u.npy"]);
    assert_eq!(folder.bytes("u.npy"), before);
}

#[test]
fn a_singular_point_that_the_objective_does_not_use_is_no_error() {
    let at = [0.0, 4.0];
    let only_positive = |slope: f64| move |u: f64| if u > 0.0 { slope } else { 0.0 };
    assert_slopes(
        "f64",
        "step { v = if u > 0 then 1 / (1 + 1/u) else 0 }",
        &at,
        only_positive(0.04),
    );
    assert_slopes(
        "f64",
        "step { field w = 1 / u  v = if u > 0 then 1 / w else 0 }",
        &at,
        only_positive(1.0),
    );
    assert_slopes(
        "f64",
        "step { field w = sqrt(u)  v = if u > 0 then w^2 else 0 }",
        &at,
        only_positive(1.0),
    );
    assert_slopes(
        "f64",
        "step { v = min(1 / u, 5) }",
        &at,
        only_positive(-0.0625),
    );
    assert_slopes("f64", "step { v = x * sqrt(u) }", &at, only_positive(0.25));
}
