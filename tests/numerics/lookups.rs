//! Reads at computed indices, in each way that a kernel has for them.

use stencilc::{Machine, Options};
use stencilc_compiler::program::ElementType;

use crate::{assert_verified, every_back_end, every_row_shape};

/// On a machine whose gather instructions are worth using, and on one where each lane is loaded by itself.
fn with_each_gather(all: Vec<Options>) -> Vec<Options> {
    let mut both = Vec::new();
    for options in all {
        let described = options.machine.as_ref().unwrap().to_toml();
        for cycles in ["gather = 1.0", "gather = 99.0"] {
            let lines: Vec<&str> = described
                .lines()
                .map(|line| {
                    if line.starts_with("gather =") {
                        cycles
                    } else {
                        line
                    }
                })
                .collect();
            let mut options = options.clone();
            options.machine = Some(Machine::from_toml(&lines.join("\n")).unwrap());
            both.push(options);
        }
    }
    both
}

fn for_each_type(statements: &str, all: &[Options]) {
    for precision in ["f32", "f64"] {
        for element in ElementType::ALL {
            let statements = statements.replace("TYPE", element.name());
            assert_verified(
                &format!("precision {precision}  {statements}"),
                2,
                all.to_vec(),
            );
        }
    }
}

#[test]
fn tables_of_every_size_are_permuted_or_gathered() {
    let source = "grid y = 3, x = 75
        axis a = 3  axis b = 21  axis c = 70  axis d = 1000
        field ta[a]: TYPE = 200 * random(1)  field tb[b]: TYPE = 200 * random(2)
        field tc[c]: TYPE = 200 * random(3)  field td[d]: TYPE = 200 * random(4)
        field both[a, b]: TYPE = 200 * random(5)
        field r = random(6)  field whole  field between  field layered[c, y, x]
        step {
            whole = ta[a = floor(r * na)] + tb[b = floor(r * nb)] + tc[c = floor(r * nc)] + td[d = floor(r * nd)]
            between = tc[c = r * (nc - 1)] + td[d = r * (nd - 1)] + both[a = r * 2, b = (1 - r) * 20]
            layered = td[d = floor(r * nd)] + tc[c = (1 - r) * (nc - 1)] + tc
        }";
    for_each_type(source, &with_each_gather(every_back_end()));
}

#[test]
fn neighbours_on_the_grid_are_gathered_in_pairs() {
    let source = "grid y = 13, x = 75
        field q: TYPE = 200 * random(1)
        field u = 9 * (random(2) - 0.5)  field v = 9 * (random(3) - 0.5)
        field near  field far
        boundary q: periodic
        step {
            near = q[y - clamp(v, -3, 3), x - clamp(u, -3, 3)] + q[y - clamp(v, -2, 2)]
            far = q[y - 9 * v, x - 40 * u] + q[x = nx-1 - x]
            q = 0.25 * (near + far)
        }";
    for_each_type(source, &with_each_gather(every_back_end()));
}

#[test]
fn a_lookup_may_have_a_factor_or_a_divisor_along_the_row() {
    let source = "grid y = 7, x = 60
        field fine[y, x = 3 * nx]: TYPE = 200 * random(1)
        field coarse[y, x = 31]: TYPE = 200 * random(2)
        field row = 6 * random(3)  field u
        step {
            u = fine[y = row][2*x + 1] + fine[y = row][3*x] + fine[y = ny-1 - y][2*x]
                + coarse[y = row][floor((x + 1) / 2)] + coarse[y = row][floor(x / 3)]
        }";
    for_each_type(source, &with_each_gather(every_back_end()));
}

#[test]
fn steps_that_are_the_same_along_a_row_move_a_pointer() {
    let source = "grid y = 9, x = 75  axis k = 4
        field wind[k, y, x]: TYPE = 200 * random(1)
        field u  field layered[k, y, x]
        step {
            u = wind[k = t / 3][x+1] + wind[k = 2, y = ny-1 - y] + wind[k = 1, x = t]
            layered = wind[k = nk-1 - k] + wind[k = floor(3 * random(2)), y = ny-1 - y]
        }";
    for_each_type(source, &every_row_shape());
}

#[test]
fn indices_too_large_for_the_lanes_of_f32_are_widened() {
    let source = "precision f32  grid x = 4500000
        field q: u8 = 255 * random(1)  field flipped: u8
        step { flipped[x = 0..100] = q[x = nx-1 - 45000 * x] }";
    assert_verified(source, 1, every_back_end());
}

#[test]
fn every_back_end_names_the_first_bad_index() {
    let source = "grid z = 3, y = 7, x = 75  axis k = 5
        field table[k] = k
        field index = if z >= 1 and y >= 3 and x >= 38 then 5 + x else 2
        field u
        step { u = table[k = index] }";
    let mut messages = Vec::new();
    for options in every_row_shape() {
        let mut sim = stencilc::compile(source, &options)
            .unwrap()
            .start()
            .unwrap();
        messages.push(sim.run(1).unwrap_err().to_string());
    }
    messages.dedup();
    assert_eq!(messages.len(), 1, "{messages:?}");
    assert!(messages[0].contains("43"), "{messages:?}");
}
