use super::code::{Address, Instruction, RowCode, VectorOp};
use super::lower::lower;
use super::shape::RowShape;
use super::verify::verify;
use crate::machine::{Isa, Machine};
use crate::program::{Op, Precision};
use crate::target::{RowEnds, Target};
use crate::{Options, compile};

/// What the verifier says after `damage` to a kernel that updates a field in place and sums it.
fn verdict(damage: impl FnOnce(&mut RowCode)) -> String {
    let source =
        "precision f32  grid y = 9, x = 90  field u  step { u *= 3  record total = sum(u) }";
    let compiled = compile(
        source,
        &Options::default(),
        &Machine::generic(Isa::Avx2, 1, &[]),
    )
    .unwrap();
    let (schedule, row_ends) = (&compiled.main().schedule, RowEnds::Masked);
    let shape = RowShape {
        unroll: [1, 2, 1],
        row_ends,
        ..RowShape::plain(Target::Avx2, 8)
    };
    let mut code = lower(
        &schedule.kernels[0].body,
        schedule,
        &compiled.layouts,
        shape,
        &compiled.main().plan.lowering_costs,
    );
    damage(&mut code);
    verify(
        &code,
        &schedule.kernels[0].region,
        &[Some((compiled.layout(), compiled.layout().axes))],
    )
    .err()
    .unwrap_or_default()
}

/// Where the first such instruction is in the inner loop.
fn place(code: &RowCode, is_wanted: impl Fn(VectorOp) -> bool) -> usize {
    code.main
        .iter()
        .position(|&value| is_wanted(code.at(value).kind))
        .unwrap()
}

fn first(code: &mut RowCode, is_wanted: impl Fn(VectorOp) -> bool) -> &mut Instruction {
    let value = code.main[place(code, is_wanted)];
    &mut code.instructions[value as usize]
}

#[test]
fn the_verifier_finds_each_kind_of_fault() {
    let is_load = |kind| matches!(kind, VectorOp::Load(_));
    let is_rescue = |kind| matches!(kind, VectorOp::Rescue { .. });
    assert_eq!(verdict(|_| ()), "");
    assert!(verdict(|code| code.main.reverse()).contains("not defined"));
    assert!(
        verdict(|code| code.edge.insert(0, code.main[place(code, is_rescue)]))
            .contains("not defined")
    );
    let read_too_early = |code: &mut RowCode| {
        let rescue = place(code, is_rescue);
        code.main.swap(rescue, rescue + 1);
    };
    assert!(verdict(read_too_early).contains("stale"));
    assert!(verdict(|code| first(code, is_load).precision = Precision::F64).contains("precision"));
    assert!(
        verdict(
            |code| first(code, |kind| kind == VectorOp::Apply(Op::Mul)).kind =
                VectorOp::Apply(Op::Neg)
        )
        .contains("here")
    );
    assert!(
        verdict(|code| code.main.push(code.main[place(code, is_load)])).contains("after a store")
    );
    for offset in [-400, 400] {
        assert!(
            verdict(
                |code| first(code, is_load).kind = VectorOp::Load(Address { stream: 0, offset })
            )
            .contains("leave")
        );
    }
}
