use super::{
    Address, Instruction, RowCode, RowEnds, RowShape, VectorOp, VerifiedBuffer, lower, verify,
};
use crate::machine::{Isa, Machine};
use crate::program::{Op, Precision};
use crate::target::Target;
use crate::{Options, compile};

/// What the verifier says after `damage` to a kernel that updates a field in place and sums it.
fn verdict(damage: impl FnOnce(&mut RowCode)) -> String {
    let source =
        "precision f32  grid y = 9, x = 90  field u  step { u *= 3  record total = sum(u) }";
    let machine = Machine::generic(Isa::Avx2, 1, &[]);
    let compiled = compile(source, &Options::default(), &machine).unwrap();
    let schedule = &compiled.main().schedule;
    let kernel = &schedule.kernels[0];
    let shape = RowShape {
        unroll: [1, 2, 1],
        row_ends: RowEnds::Masked,
        ..RowShape::plain(Target::Avx2, 8)
    };
    let costs = &compiled.main().plan.lowering_costs;
    let mut code = lower(&kernel.body, schedule, &compiled.layouts, shape, costs);
    damage(&mut code);
    let layout = compiled.layout();
    let buffer = VerifiedBuffer {
        layout,
        axes: layout.axes,
    };
    verify(&code, &kernel.region, &[Some(buffer)])
        .err()
        .unwrap_or_default()
}

#[track_caller]
fn assert_found(fault: &str, damage: impl FnOnce(&mut RowCode)) {
    let verdict = verdict(damage);
    assert!(verdict.contains(fault), "{verdict}");
}

/// Where the first such instruction is in the inner loop.
fn position(code: &RowCode, is_wanted: impl Fn(VectorOp) -> bool) -> usize {
    code.main
        .iter()
        .position(|&value| is_wanted(code.at(value).kind))
        .unwrap()
}

fn first(code: &mut RowCode, is_wanted: impl Fn(VectorOp) -> bool) -> &mut Instruction {
    let value = code.main[position(code, is_wanted)];
    &mut code.instructions[value as usize]
}

#[test]
fn the_verifier_finds_each_kind_of_fault() {
    let is_load = |kind| matches!(kind, VectorOp::Load(_));
    let is_product = |kind| kind == VectorOp::Apply(Op::Mul);
    let is_rescue = |kind| matches!(kind, VectorOp::Rescue { .. });
    assert_eq!(verdict(|_| ()), "");
    assert_found("not defined", |code| code.main.reverse());
    assert_found("not defined", |code| {
        code.edge.insert(0, code.main[position(code, is_rescue)])
    });
    assert_found("stale", |code| {
        let rescue = position(code, is_rescue);
        code.main.swap(rescue, rescue + 1);
    });
    assert_found("precision", |code| {
        first(code, is_load).precision = Precision::F64
    });
    assert_found("here", |code| {
        first(code, is_product).kind = VectorOp::Apply(Op::Neg)
    });
    assert_found("too wide", |code| code.shape.target = Target::CraneliftX86);
    assert_found("no instruction of the target", |code| {
        first(code, is_product).kind = VectorOp::Estimate
    });
    assert_found("after a store", |code| {
        code.main.push(code.main[position(code, is_load)])
    });
    for offset in [-400, 400] {
        let outside = VectorOp::Load(Address { stream: 0, offset });
        assert_found("leave", |code| first(code, is_load).kind = outside);
    }
}
