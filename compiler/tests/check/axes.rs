//! Fields with fewer axes, data axes, fields over points, and reductions along axes.

use insta::assert_snapshot;
use stencilc_compiler::program::{Dimension, Field, Leaf, Node, Operation, Program, StartKind};

use crate::diagnostics::declarations;
use crate::systems::plain;
use crate::{HEAD, defining, program, program_with, report};

fn field<'p>(program: &'p Program, name: &str) -> &'p Field {
    program
        .fields
        .iter()
        .find(|field| field.name == name)
        .unwrap()
}

fn axis_names(program: &Program, name: &str) -> String {
    let name_of = |dimension: &Dimension| match *dimension {
        Dimension::Axis(axis) => program.grid.name(axis),
        Dimension::Data(axis) => &program.data_axis_names[axis.number as usize],
        Dimension::Points(set) => &program.point_sets[set].name,
        Dimension::Time => "t",
    };
    let names: Vec<&str> = field(program, name)
        .dimensions
        .iter()
        .map(name_of)
        .collect();
    names.join(" ")
}

#[test]
fn a_field_is_a_table_unless_it_is_assigned() {
    let source = format!(
        "{HEAD}field a[y]  field b[y]  fn halve(v) {{ v /= 2 }}
        step {{ for _ in 0..99 {{ u += a * b[y+1]  halve(b) }} }}"
    );
    let program = program(&source);
    assert!(field(&program, "a").is_table);
    assert!(!field(&program, "b").is_table);
    assert_eq!(field(&program, "b").flat_axes, [false, false, true]);
    assert_eq!(field(&program, "b").span.hi, [1, 20, 1]);
    assert_eq!(
        plain("field a[y]  field b[y]", "b = a  u = b[y+1] + b")[1],
        "u[0..1, 0..19, 0..30] = Add(b@0[y+1,x=0], b@0[x=0])"
    );
}

#[test]
fn a_field_that_names_no_axes_takes_them_from_its_start_value() {
    let program = program(&format!(
        "{HEAD}axis i = 2  axis j = 3  points p = [[1, 2]]
        field a = j + i  field b = [p, j]  field c = zeros(a[@p])  field d = sum(a along i)  field e = random(1)
        step {{ }}"
    ));
    let expected = [
        ("a", "i j y x"),
        ("b[0]", "j p"),
        ("c", "i j p"),
        ("d", "j y x"),
        ("e", "y x"),
    ];
    for (name, axes) in expected {
        assert_eq!(axis_names(&program, name), axes);
    }
}

#[test]
fn the_size_of_a_data_axis_can_be_replaced() {
    let source = format!(
        "{HEAD}const n = 2  axis k = 4  const more = nk + 1  axis m = more  field f[k, m]  step {{ }}"
    );
    let program = program_with(&source, &defining(&[("nk", "3 * n")]));
    assert_eq!(field(&program, "f").layers().data_count(), 6 * 7);
}

#[test]
fn noise_gets_the_axes_of_its_target() {
    let members_of = |statement: &str| {
        let program = program(&format!(
            "{HEAD}axis k = 2  points p = [[1, 2]]  field f[k, x]  field held[p]  step {{ {statement} }}"
        ));
        let members = program.graph.nodes().iter().find_map(|node| match node {
            Node::Leaf(Leaf::Noise(.., members)) => Some(*members),
            _ => None,
        });
        let members = members.unwrap();
        (members.data.iter().flatten().count(), members.has_points)
    };
    assert_eq!(members_of("u = normal(1)"), (0, false));
    assert_eq!(members_of("let kick = normal(1)  f += kick"), (1, false));
    assert_eq!(members_of("f[@p] += normal(1) * p"), (1, false));
    assert_eq!(members_of("held = normal(1)"), (0, true));
    assert_eq!(members_of("record r = sum(held * normal(1))"), (0, true));
    assert_eq!(members_of("record r = sum(f * normal(1))"), (0, false));
}

#[test]
fn a_reduction_is_taken_once_for_all_its_neighbours() {
    let projections = |boundary: &str, value: &str| {
        let program = program(&format!(
            "{HEAD}boundary u: {boundary}  step {{ let flow = sum({value} along y)  u = flow[x-1] - flow + flow[x+1] }}"
        ));
        let operations = program.operations();
        operations
            .filter(|(_, operation)| matches!(operation, Operation::Project { .. }))
            .count()
    };
    assert_eq!(projections("none", "u * u[x+1]"), 1);
    assert_eq!(projections("periodic", "u * u[x+1]"), 1);
    assert_eq!(projections("mirror", "u^2"), 1);
    assert_eq!(projections("constant(2)", "u^2"), 1);
    assert_eq!(projections("periodic", "u * x"), 1);
}

#[test]
fn what_only_a_record_needs_skips_steps_and_stays_on_the_grid() {
    let program = program(&format!(
        "{HEAD}axis k = 3  points p = [[1, 2]]  field f[k, y, x]
        step {{
            let _unused = max(u along x) + u[x = u]
            record zonal = mean(u along x) every 4
            record power = mean(f^2 along y, x) every 4
            record heard = f[@p] every 4
        }}"
    ));
    assert_eq!(program.statements.len(), 4);
    for (_, operation) in program.operations() {
        assert_eq!(operation.every(), 4);
        assert!(!operation.is_off_grid());
    }
}

#[test]
fn coordinates_on_axes_that_are_lacking_are_ignored() {
    let program = program(&format!(
        "{HEAD}points p: sinc = [[0.5, 12.5]]  field row[x]  field start = row[@p]  step {{ row[@p] += 1 }}"
    ));
    assert_eq!(program.point_sets.len(), 2);
    assert_eq!(program.point_sets[1].positions, [[0.0, 0.0, 12.5]]);
    let is_sampled = |field: &Field| matches!(field.start_kind, StartKind::Sampled { .. });
    assert!(program.fields.iter().any(is_sampled));
}

#[test]
fn a_loop_is_written_out_where_its_counter_decides_the_axes() {
    let lines = plain(
        "axis k = 5  scalar s",
        "for i in 0..9 { s += sum(if i == 0 then k else 1) }",
    );
    assert!(!lines.iter().any(|line| line.starts_with("loop")));
}

#[test]
fn axis_is_still_a_name() {
    assert_eq!(
        report("grid x = 4  const axis = 2  axis k = axis  field u = k  step { u += axis }"),
        ""
    );
}

#[test]
fn errors_in_data_axes() {
    assert_snapshot!(declarations(&[
        "axis k = 0  axis m = 1.5  axis n = 2^25  axis x = 3",
        "step { axis k = 3 }",
        "axis k = 3  field a[k = 2, x]  field b[k, k]  boundary u along k: periodic",
        "axis k = 3  field w[k]  boundary w: periodic",
        "axis a = 2  axis b = 2  axis c = 2  field f[a, b, c]  field g = a + b + c",
        "axis a = 5000  axis b = 5000  field f[a, b]",
        "axis a = 2  axis b = 2  axis c = 2  axis d = 2  axis e = 2\nstep { u = sum(a + b + c + d + e)\nu = sum(sum(u + a + b + c along x)) }",
        "axis k = 3  field f[k, x]\nstep { u = f\nf[k = 3] = 1\nu[k = 0] = 1\nf = diff(f, k, 1, 1) }",
        "axis k = 3  field f[k, x]\nstep { f[k = 0] = f[k = 1..3]\nf = f[k = 0..1] + f[k = 1..3]\nf = f[k = 1..3][k = 0] }",
        "axis k = 3  scalar s  step { s = k }",
    ]));
    assert!(report("axis k = 3  grid x = 4  step { }").contains("below the `grid`"));
}

#[test]
fn errors_in_targets() {
    assert_snapshot!(declarations(&[
        "points p = []  axis k = 2  field a[t]  field b[p, x]  field c[x, y]  field d[x, k]\nstep { a = 1\nb = 1\nc = 1\nd = 1 }",
        "points p = []  field held[p]\nstep { held = u\nheld[p = 0] = 1\nheld[@p] += 1 }",
        "field row[x]\nstep { row[y = 0] = 1\nalong y { row += u[y = 0] } }",
        "points p = []  field row[x]  step { row[@p] += u }",
    ]));
}

#[test]
fn errors_in_reductions_along_axes() {
    assert_snapshot!(declarations(&[
        "step { u = sum(u along t)\nu = sum(u along x, x)\nu = abs(u along x)\nu = sum(u along u) }",
        "step { u = sum(u, along x) }",
        "step { u = sum(u, axis = 0) }",
        "step { u = sum([u, u] along x)[0]\nalong y { u = sum(u along x) } }",
        "points p = []  points q = []  step { u = sum(u * p along x)\nu = sum(p along p, q) }",
        "field w[t, x] = sum(u * t along y)",
        "step { u[x = 0] = sum(u along y)[x-1] }",
    ]));
}
