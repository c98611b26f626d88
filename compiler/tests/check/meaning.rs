//! What accepted programs turn into.

use stencilc_compiler::check::Overrides;
use stencilc_compiler::program::{
    Boundary, Dimension, Direction, FieldId, Formula, Leaf, Members, Mode, Node, NodeId, Offset,
    Operation, Precision, Program, Statement,
};
use stencilc_compiler::region::Axis;

use crate::{HEAD, defining, program, program_with};

/// A read shows its version: `u` at the start of the step, `u@2` after statement 2.
fn text(program: &Program, id: NodeId) -> String {
    let axis_name = |axis| program.grid.name(axis);
    match program.graph[id] {
        node @ Node::Lookup(..) => {
            let operands = node.operands().iter();
            let operands: Vec<_> = operands.map(|&operand| text(program, operand)).collect();
            format!("Lookup({})", operands.join(", "))
        }
        Node::Leaf(Leaf::Noise(distribution, seed, members)) if members == Members::default() => {
            format!("Noise({distribution:?}, {seed})")
        }
        Node::Leaf(Leaf::Number(bits)) => f64::from_bits(bits).to_string(),
        Node::Leaf(Leaf::Bits(bits)) => (bits != 0).to_string(),
        Node::Leaf(Leaf::Coordinate(axis)) => axis_name(axis).into(),
        Node::Leaf(Leaf::Read(version)) => {
            let made_by = program.maker_of(version);
            program.field(program.field_of(version)).name.clone()
                + &made_by.map_or(String::new(), |s| format!("@{s}"))
        }
        Node::Leaf(leaf) => format!("{leaf:?}"),
        Node::Hold(operand) => format!("{{{}}}", text(program, operand)),
        Node::Shift(operand, offsets) => {
            let parts = Axis::all()
                .zip(offsets.0)
                .filter_map(|(axis, offset)| match offset {
                    Offset::By(0) => None,
                    Offset::By(by) => Some(format!("{}{by:+}", axis_name(axis))),
                    Offset::At(at) => Some(format!("{}={at}", axis_name(axis))),
                    Offset::Scaled(scale) => Some(format!(
                        "({}{}{:+})/{}",
                        scale.times,
                        axis_name(axis),
                        scale.plus,
                        scale.over
                    )),
                });
            format!(
                "{}[{}]",
                text(program, operand),
                parts.collect::<Vec<_>>().join(",")
            )
        }
        node @ Node::Apply(op, _) => {
            let operands: Vec<_> = node
                .operands()
                .iter()
                .map(|&operand| text(program, operand))
                .collect();
            format!("{op:?}({})", operands.join(", "))
        }
    }
}

fn statements(program: &Program) -> Vec<String> {
    let name = |field: &FieldId| &program.field(*field).name;
    let line = |statement: &Operation| {
        let value = text(program, statement.value());
        match statement {
            Operation::Project {
                field,
                reduction,
                region,
                ..
            } => {
                format!("{} = {reduction:?}{region} {value}", name(field))
            }
            Operation::Scatter { .. } => unreachable!("only a gradient scatters"),
            Operation::Assign {
                field,
                region,
                fresh,
                ..
            } => {
                format!(
                    "{}{}{region} = {value}",
                    if *fresh { "new " } else { "" },
                    name(field)
                )
            }
            Operation::Inject { field, set, .. } => format!("{}[@{set:?}] += {value}", name(field)),
            Operation::Sample { set, every, .. } => format!("{value}[@{set:?}] every {every}"),
            Operation::Reduce {
                reduction,
                region,
                every,
                ..
            } => {
                format!("{reduction:?}{region} {value} every {every}")
            }
        }
    };
    // A formula shows the statements whose results it uses.
    let uses = |formula: &Formula| formula.results_used().collect::<Vec<_>>();
    let any_line = |statement: &Statement| match statement {
        Statement::OnGrid(operation) => line(operation),
        Statement::Observe { field } => format!("observe {}", name(field)),
        Statement::Get { scalar } => format!("get {scalar:?}"),
        Statement::Set { scalar, value } => format!("set {scalar:?} from {:?}", uses(value)),
        Statement::If { condition } => format!("if {:?}", uses(condition)),
        Statement::Else => "else".into(),
        Statement::Loop { first, passes } => format!("loop {passes} from {first}"),
        Statement::Leave { condition, line } => format!("leave {:?} at {line}", uses(condition)),
        Statement::Along { axes } => format!("along {}", Direction::text(axes, &program.grid)),
        Statement::End => "end".into(),
        Statement::Tape(tape) => format!("{tape:?}"),
    };
    program.statements.iter().map(any_line).collect()
}

pub fn step(declarations: &str, body: &str) -> Vec<String> {
    statements(&program(&format!(
        "{HEAD}{declarations}\nstep {{ {body} }}"
    )))
}

pub fn value(declarations: &str, expression: &str) -> String {
    step(declarations, &format!("u = {expression}"))[0]
        .split_once(" = ")
        .unwrap()
        .1
        .into()
}

pub fn region(declarations: &str, body: &str) -> String {
    step(declarations, body)[0]
        .split_once(" = ")
        .unwrap()
        .0
        .replace("u[0..1, ", "[")
}

#[test]
fn constants_fold() {
    let cases = [
        ("1/2", "0.5"),
        ("-2^2", "-4"),
        ("2^3^2", "512"),
        ("2^-1 * 3", "1.5"),
        ("-7 % 3", "2"),
        ("8 - 2 - 1", "5"),
        ("1_000 + .5e1 + 1. + 25E-1 + 1.e+1", "1018.5"),
        (
            "sum(i for i in 1..4) + sum(i for i in 1..=4) + sum(u for i in 3..1)",
            "16",
        ),
        ("[[i * j for i in 0..3] for j in 0..4][3][2]", "6"),
        ("if not 1 > 2 and 2 >= 2 or 1 != 1 then nx else ny", "30"),
        ("max(1, min(5, 3)) + floor(-0.5) + abs(-2) + sqrt(9)", "7"),
        (
            "round(2.5) + 10 * ceil(2.1) + 100 * sign(-3) + sign(0)",
            "-68",
        ),
        (
            "4 * atan(1) + asin(0) + acos(1) + tan(0) + sinh(0) + erf(0) - cosh(0) * atan2(0, -1)",
            "0",
        ),
        ("min(0/0, 1)", "NaN"),
        ("(5)[x+1]", "5"),
    ];
    for (expression, expected) in cases {
        assert_eq!(value("", expression), expected, "{expression}");
    }
}

#[test]
fn everything_else_stays_as_written() {
    assert_eq!(
        value("", "0*u + 1 + 2 - -u^2"),
        "Sub(Add(Add(Mul(0, u), 1), 2), Neg(Call(Power)(u, 2)))"
    );
    assert_eq!(
        value("", "sum(u * i for i in 1..3)"),
        "Add(Mul(u, 1), Mul(u, 2))"
    );
    assert_eq!(
        value("", "if 1 > 2 and not u >= t then x else 1"),
        "Select(And(false, Xor(LessEqual(Time, u), true)), x, 1)"
    );
    assert_eq!(
        value(
            "",
            "if u < 0 then 1 else if 1 < 0 then [] else if u < 1 then 2 else if 0 < 1 then 3 else []"
        ),
        "Select(Less(u, 0), 1, Select(Less(u, 1), 2, 3))"
    );
}

#[test]
fn a_product_in_its_own_parentheses_is_held() {
    assert_eq!(
        value("", "(u * u) - (u / 3) + (u^2)"),
        "Add(Sub({Mul(u, u)}, {Div(u, 3)}), {Call(Power)(u, 2)})"
    );
    assert_eq!(
        value("", "(u * u + 1) * (2 * 3)"),
        "Mul(Add(Mul(u, u), 1), 6)"
    );
}

#[test]
fn a_sum_that_stands_first_in_another_is_held() {
    assert_eq!(value("", "(u + 1) + 2"), "Add({Add(u, 1)}, 2)");
    assert_eq!(value("", "u + 1 + 2"), "Add(Add(u, 1), 2)");
}

#[test]
fn rounding_errors_do_not_spoil_whole_numbers_or_edges() {
    let program = program(
        "grid x = 2.3 * 100  steps 0.7 / 0.1  points p = [[0.3 - 0.1 * 3], [229 + 1e-10], [1 + 1e-10]]
        field u  step { u = [0, 0.7 / 0.1][0.1 * 3 / 0.3] * u[x + 0.1 * 3 / 0.1] }",
    );
    assert_eq!(
        statements(&program),
        ["u[0..1, 0..1, 0..227] = Mul(6.999999999999999, u[x+3])"]
    );
    assert_eq!(program.steps, Some(7));
    assert_eq!(
        program.point_sets[0]
            .positions
            .iter()
            .map(|at| at[2])
            .collect::<Vec<_>>(),
        [0.0, 229.0, 1.0 + 1e-10]
    );
}

#[test]
fn differences_multiply_once_for_each_distance() {
    assert_eq!(
        value("", "laplace(u, 1)"),
        "Add(Mul(-4, u), Add(Add(Add(u[x-1], u[x+1]), u[y-1]), u[y+1]))"
    );
    assert_eq!(
        value("", "diff(u, y, 1, 1)"),
        "Mul(0.5, Sub(u[y+1], u[y-1]))"
    );
    assert_eq!(
        value("", "diff(u, x, 4, 2)"),
        "Add(Add(Mul(6, u), Mul(-4, Add(u[x-1], u[x+1]))), Add(u[x-2], u[x+2]))"
    );
}

#[test]
fn arguments_are_substituted() {
    let functions = "fn at(f, place) = f[place]  fn d(f, a) = f[a+1] - f[a = 0]  fn first(a, b) = a  fn pick(c) = c[1]";
    assert_eq!(value(functions, "at(u, 1 + x - 3)"), "u[x-2]");
    assert_eq!(value(functions, "d(u, y)"), "Sub(u[y+1], u[y=0])");
    assert_eq!(value(functions, "first(u, [1][5] + sum(u))"), "u");
    assert_eq!(value(functions, "pick([1, u[x+1]])"), "u[x+1]");
    assert_eq!(
        value(
            "const k = 2  fn f(a) = k * a  fn g(k) = f(k)",
            "sum(g(k) for k in 5..6)"
        ),
        "10"
    );
    assert_eq!(
        value("fn f(a) = sin(a)  fn sin(t) = 2 * sin(t)", "f(u) + sin(u)"),
        "Add(Call(Sin)(u), Mul(2, Call(Sin)(u)))"
    );
}

#[test]
fn reads_name_the_version_of_their_time() {
    assert_eq!(
        step(
            "field v  fn both() = u + v",
            "let s = u  let g = [both()]  u = v  v = s  u += g[0] * both()"
        ),
        [
            "u[0..1, 0..20, 0..30] = v",
            "v[0..1, 0..20, 0..30] = u",
            "u[0..1, 0..20, 0..30] = Add(u@0, Mul({Add(u, v)}, Add(u@0, v@1)))"
        ]
    );
    assert_eq!(
        step("", "let g = [u, x]  u = g[x+1][1]"),
        ["u[0..1, 0..20, 0..30] = x[x+1]"]
    );
}

#[test]
fn regions_shrink_to_what_can_be_read() {
    assert_eq!(region("", "u = u[x+2] + 0*u[y-1]"), "[1..20, 0..28]");
    assert_eq!(region("", "u = u[x+2][x-2]"), "[0..20, 0..30]");
    assert_eq!(region("", "u = (u * x)[x-3] + x[x+5]"), "[0..20, 3..30]");
    assert_eq!(region("", "u = (u[x+1] + u[y+1])[x = 0]"), "[0..19, 0..30]");
    assert_eq!(
        region("", "u = if nx > 0 then u else u[x+9]"),
        "[0..20, 0..30]"
    );
    assert_eq!(
        region("", "u = if t > 0 then u else u[x+9]"),
        "[0..20, 0..21]"
    );
    assert_eq!(region("", "u[y = 0] = u[y+1, x-1]"), "[0..1, 1..30]");
    assert_eq!(region("", "u[x = 3..=6, y = 2..5] *= 2"), "[2..5, 3..7]");
    assert_eq!(
        region("boundary u along x: mirror", "u = laplace(u, 3)"),
        "[3..17, 0..30]"
    );
    assert_eq!(region("field d[y]", "u = d[x+4, y+1]"), "[0..19, 0..30]");
    assert!(step("", "u[x = 40..nx-40] = u[y+30]  u[y = 0..0] = 1").is_empty());
}

#[test]
fn declarations_other_than_names_stand_anywhere() {
    let program = program(
        "field u  grid x = 9  step { u = u[x+1] }  boundary u: constant(2)  steps 0  precision f32",
    );
    assert_eq!(statements(&program), ["u[0..1, 0..1, 0..9] = u[x+1]"]);
    assert_eq!(
        program.fields[0].boundary,
        [
            Boundary::NONE,
            Boundary::NONE,
            Boundary::both(Mode::Constant(2.0))
        ]
    );
    assert_eq!(
        (program.steps, program.precision),
        (Some(0), Precision::F32)
    );
}

#[test]
fn start_values_shift_their_coordinates() {
    let program = program(
        "grid y = 4, x = 9  field d[x, t, y] = laplace(x^3, 1) + (10 * y)[y = 2] + t  step { }",
    );
    let field = &program.fields[0];
    assert_eq!(
        field.dimensions,
        [
            Dimension::Axis(Axis::X),
            Dimension::Time,
            Dimension::Axis(Axis::Y)
        ]
    );
    let start = field.start.value(
        &mut Vec::new(),
        |leaf| if leaf == Leaf::Time { 0.5 } else { 5.0 },
    );
    assert_eq!(start, 30.0 + 20.0 + 0.5);
}

#[test]
fn points_take_sources_and_give_samples() {
    assert_eq!(
        step(
            "points q = []  points p = [[1, 2.5]]  field w[t, p]",
            "u[@p] -= w[t, p] * p  record r = (u * w)[@p] every 3"
        ),
        [
            "u[@1] += Neg(Mul(w, PointIndex))",
            "{Mul(u@0, w)}[@1] every 3"
        ]
    );
}

#[test]
fn a_record_is_split_into_statements_and_a_formula() {
    let program = program(&format!(
        "{HEAD}fn first(a, b) = a
        step {{
            record a = first(sum(u[y = 7, x+1]), min(u)) / (2 * u[y = 1, x = 2]) + t every 4
            record b = if u[y = 0, x = 0] > 1 then max(u) else -max(u) every 6
        }}
        until a < b"
    ));
    assert_eq!(
        statements(&program),
        [
            "Sum[0..1, 7..8, 0..29] u[y=7,x+1] every 4",
            "Max[0..1, 1..2, 2..3] {Mul(2, u[y=1,x=2])} every 4",
            "Max[0..1, 0..20, 0..30] u every 6",
            "Max[0..1, 0..1, 0..1] Select(Less(1, u[y=0,x=0]), 1, 0) every 6",
        ]
    );
    let results = |leaf| {
        if let Leaf::Result(index) = leaf {
            [12.0, 4.0, 7.0, 0.0][index as usize]
        } else {
            100.0
        }
    };
    let values = program
        .records
        .iter()
        .map(|record| record.value.value(&mut Vec::new(), results));
    assert_eq!(values.collect::<Vec<_>>(), [103.0, -7.0]);
    let until = program.until.unwrap();
    assert_eq!((until.records, until.every), (vec![0, 1], 12));
}

#[test]
fn overrides_replace_values_before_their_use() {
    let source = "const n = 4  const c = [1]  const m = 2 * n  grid y = n, x = m  steps n  field u  step { u = c[1] * nx }";
    let defines = defining(&[("n", "1"), ("c", "[0, n + 1]"), ("n", "10/2")]);
    let defined = program_with(source, &defines);
    assert_eq!(
        (statements(&defined), defined.steps),
        (vec!["u[0..1, 0..5, 0..10] = 60".into()], Some(5))
    );

    let all = Overrides {
        size: Some(vec![2, 3]),
        steps: Some(9),
        precision: Some(Precision::F32),
        ..defines
    };
    let overridden = program_with(source, &all);
    assert_eq!(statements(&overridden), ["u[0..1, 0..2, 0..3] = 18"]);
    assert_eq!(
        (overridden.steps, overridden.precision),
        (Some(9), Precision::F32)
    );
}

#[test]
fn text_as_editors_save_it() {
    let clean = statements(&program("grid x = 5 const a = 2 field u step { u *= a }"));
    for line_break in ["\n", "\r\n", "\r"] {
        let source =
            "\u{feff}# Wärme|grid x = 5;|const ifα_1 = 2 # two|field u|step {\tu *= ifα_1; };";
        assert_eq!(
            statements(&program(&source.replace('|', line_break))),
            clean
        );
    }
}

#[test]
fn a_table_over_t_reads_the_start_values_of_an_assigned_field() {
    let program = program(&format!(
        "{HEAD}field k = 2  field w[t, y, x] = k * u * t  step {{ u += w }}"
    ));
    let read = |field: usize| -> Vec<&str> {
        let name = |leaf| {
            if let Leaf::Read(read) = leaf {
                Some(program.fields[read.as_u32() as usize].name.as_str())
            } else {
                None
            }
        };
        program.fields[field]
            .start
            .leaves()
            .filter_map(name)
            .collect()
    };
    assert_eq!([read(2), read(3)], [vec!["k", "u.start"], vec!["u"]]);
    assert_eq!(statements(&program), ["u[0..1, 0..20, 0..30] = Add(u, w)"]);
}
