//! Complex numbers, as far as the checker goes.

use stencilc_compiler::program::{Function, Leaf, Node, Op};

use crate::{program, report};

fn count(source: &str, is_counted: impl Fn(&Node) -> bool) -> usize {
    program(source)
        .graph
        .nodes()
        .iter()
        .filter(|node| is_counted(node))
        .count()
}

#[test]
fn a_factor_costs_only_the_reads_that_cross_a_wall() {
    let choices = |statement: &str| {
        let source = format!(
            "grid y = 5, x = 30  field u  boundary u: periodic(-1)  step {{ {statement} }}"
        );
        count(&source, |node| matches!(node, Node::Apply(Op::Select, _)))
    };
    assert_eq!(choices("u = 2 * u"), 0);
    assert_eq!(choices("u[x = 1..nx-1] = u[x-1] + u[x+1]"), 0);
    assert_eq!(choices("u = laplace(u, 1)"), 4);
    assert_eq!(choices("u = u[y+7]"), 1);
}

#[test]
fn zero_parts_and_squared_magnitudes_cost_nothing_more() {
    let source = "grid x = 9  field z: complex  field u  step { u = abs(z)^2  z = u + 1j * z }";
    let is_root =
        |node: &Node| matches!(node, Node::Apply(Op::Sqrt | Op::Call(Function::Hypot), _));
    assert_eq!(count(source, is_root), 0);
    assert_eq!(
        count(source, |node| *node == Node::Leaf(Leaf::Number(0))),
        0
    );
}

#[test]
fn the_new_names_can_be_hidden() {
    let source = "grid x = 4  const real = 3  fn arg(imag) = imag  field complex = arg(real)  step { complex += 1 }";
    assert_eq!(program(source).fields[0].name, "complex");
}

#[test]
fn errors_in_complex_values() {
    let source = "grid y = 20, x = 30
field u
field z: complex
field w: complex
field v: double
scalar s
boundary u along x: periodic(1j)
boundary u along y: periodic(0)
boundary z along x: periodic(2), periodic
boundary w along y: constant(1j)
boundary w along x: periodic(-1)
step {
    u = 2j * u
    s = sum(z)
    u = if z > 0 then 1 else 0
    z = sin(z)
    z = z^0.5
    z = z^u
    z = 2^z
    z = max(z)
    z = u[x + 1j]
    if z { }
}";
    insta::assert_snapshot!(report(source));
}
