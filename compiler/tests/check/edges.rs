//! Boundaries with two ends, and offsets in start values, sources and receivers.

use insta::assert_snapshot;
use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{
    Boundary, Declared, FieldId, Leaf, Mode, Offset, Reduction, ScalarId,
};
use stencilc_compiler::region::X;

use crate::diagnostics::declarations;
use crate::meaning::{region, step};
use crate::{HEAD, program};

#[test]
fn each_end_has_its_own_mode() {
    let program = program(&format!(
        "{HEAD}boundary u along x: -reflect, -mirror(2)  step {{ }}"
    ));
    assert_eq!(
        program.fields[0].boundary[X],
        Boundary {
            low: Some(Mode::OddReflect(0.0)),
            high: Some(Mode::OddMirror(2.0))
        }
    );
    assert_eq!(
        region("boundary u: none, nearest", "u = laplace(u, 2)"),
        "[2..20, 2..30]"
    );
    assert_eq!(
        region("boundary u: mirror, none", "u = laplace(u, 2)"),
        "[0..18, 0..28]"
    );
    assert_eq!(
        region("boundary u: -reflect", "u = u[y-20] + u[y+20]"),
        "[0..20, 0..30]"
    );
    assert_eq!(
        region("boundary u: mirror, mirror", "u = u[y-64]"),
        "[0..20, 0..30]"
    );
}

#[test]
fn a_start_value_reads_neighbours_and_reductions() {
    let program = program(&format!(
        "{HEAD}field b = (u[x+1] * x)[x+1, y-1] / sum(u) + u[y = 1, x = 2] * sum(u)  step {{ }}  boundary u along y: periodic"
    ));
    let b = &program.fields[1];
    assert_eq!(b.start_region.unwrap().to_string(), "[0..1, 0..20, 0..28]");
    let offsets: Vec<_> = b.start.reads().map(|(_, offsets)| offsets.0).collect();
    assert_eq!(offsets, [[Offset::By(0), Offset::By(-1), Offset::By(2)]]);
    let reduced = program.scalars.iter().map(|scalar| {
        scalar
            .reduced
            .map(|(how, region, _)| (how, region.volume()))
    });
    assert_eq!(
        reduced.collect::<Vec<_>>(),
        [Some((Reduction::Sum, 600.0)), Some((Reduction::Max, 1.0))]
    );
    assert_eq!(
        program.start_order,
        [
            Declared::Field(FieldId::new(0)),
            Declared::Scalar(ScalarId::new(0)),
            Declared::Scalar(ScalarId::new(1)),
            Declared::Field(FieldId::new(1))
        ]
    );
}

#[test]
fn a_table_over_t_reads_the_start_value_of_an_assigned_scalar() {
    let program = program(&format!(
        "{HEAD}scalar a  field w[t] = a  fn go(s) {{ s += w }}  step {{ field r  go(a)  u = r }}"
    ));
    assert_eq!(program.scalars[1].name, "a.start");
    assert_eq!(
        program.fields[1].start.leaves().collect::<Vec<_>>(),
        [Leaf::Scalar(ScalarId::new(1))]
    );
}

#[test]
fn at_points_only_reads_are_shifted() {
    assert_eq!(
        step(
            "points p = [[1, 2.5]]",
            "u[@p] += (u[x+1] * x)[x+1] + 1  record r = (u[y-1] - u)[@p]"
        ),
        [
            "u[@0] += Add({Mul(u[x+2], Add(x, 1))}, 1)",
            "Sub(u@0[y-1], u@0)[@0] every 1"
        ]
    );
}

#[test]
fn errors_at_edges() {
    assert_snapshot!(declarations(&[
        "boundary u: periodic, nearest",
        "boundary u along x: -nearest  boundary u along y: reflect(1)",
        "boundary u: -mirror step { u = u[y+20] }",
        "boundary u: none, nearest step { u[x = 0] = u[x-1] }",
        "points p = [[1, 1], [3, 28.5]]\nstep { record r = (u[x+1] - u)[@p] }",
        "field w[t] = sum(u * t)  field v = random(1)[x+1]",
    ]));
}
