//! Schedules drawn programs and their gradients, and lets the verifiers judge. Nothing is run, so this gets
//! through far more programs than the comparisons with the interpreter do.

use std::ops::Range;

use stencilc_compiler::adjoint::{self, AdjointSpec, Dependent};
use stencilc_compiler::arithmetic::{ArithmeticMode, fix};
use stencilc_compiler::check::check;
use stencilc_compiler::flow;
use stencilc_compiler::machine::Machine;
use stencilc_compiler::model::operation_costs;
use stencilc_compiler::plan::Request;
use stencilc_compiler::program::{Declared, Dimension, Program};
use stencilc_compiler::schedule::{Policy, Schedule, Strategy, candidates, schedule};
use stencilc_compiler::{Options, compile_adjoint};

use crate::programs;

const USUAL_SEEDS: Range<u64> = 0..500;

/// The derivatives of all results by all start values.
fn whole_spec(program: &Program) -> AdjointSpec {
    let mut of: Vec<_> = (0..program.records.len()).map(Dependent::Record).collect();
    let mut by = Vec::new();
    for &declared in &program.start_order {
        let (is_named, is_result) = match declared {
            Declared::Field(id) => (
                !stencilc_compiler::program::is_hidden(&program.fields[id].name),
                !program.fields[id].has(Dimension::Time),
            ),
            Declared::Scalar(id) => (!program.scalars[id].is_hidden(), true),
        };
        if is_named {
            by.push(declared);
        }
        if is_named && is_result {
            of.push(Dependent::State(declared));
        }
    }
    AdjointSpec {
        dependents: of,
        loaded: by.clone(),
        independents: by,
        ..AdjointSpec::default()
    }
}

/// Gives the number of faults, under the strategies and with all that can be in ring buffers.
fn count_faults(program: Program, machine: &Machine) -> usize {
    let program = fix(
        program,
        ArithmeticMode {
            strict: false,
            fma: true,
        },
    );
    assert_eq!(program.verify(), Ok(()));
    let (_, segments) = flow::cut(&program, false);
    let costs = operation_costs(machine, program.precision);
    let verify = |schedules: &[Schedule]| {
        for schedule in schedules {
            assert_eq!(schedule.verify(), Ok(()));
        }
    };
    let of_strategies = std::panic::catch_unwind(|| {
        for candidate in candidates(&segments, &Strategy::ALL, &costs) {
            verify(&candidate.schedules);
        }
    });
    let in_miniature = std::panic::catch_unwind(|| {
        verify(&schedule(&segments, &Policy::in_miniature([2, 2, 5]), &costs).schedules);
    });
    usize::from(of_strategies.is_err()) + usize::from(in_miniature.is_err())
}

#[test]
fn drawn_programs_and_their_gradients_get_sound_schedules() {
    let machine = Machine::builtin("snb").unwrap();
    let mut faulty = Vec::new();
    for seed in crate::seeds(USUAL_SEEDS) {
        let program = check(&programs::draw(seed), &Default::default())
            .unwrap()
            .program;
        let derived = adjoint::derive(&program, &whole_spec(&program)).unwrap();
        for (name, program) in [
            ("the program", program),
            ("its taping run", derived.forward),
            ("its backward step", derived.backward),
            ("its backward start", derived.start),
        ] {
            if count_faults(program, &machine) > 0 {
                faulty.push((seed, name));
            }
        }
    }
    assert_eq!(faulty, []);
}

/// The step is cheapest to cut across `x`. The start values exchange nothing, and alone would be cut across `y`.
#[test]
fn the_programs_of_a_gradient_share_one_grid_of_ranks() {
    let source = "grid y = 16, x = 400  field c = random(1)  field u = c^2  step { u = c * (u[y-2] + u[y+2]) }";
    let program = check(source, &Default::default()).unwrap().program;
    let options = Options {
        request: Request {
            ranks: 2,
            ..Request::default()
        },
        ..Options::default()
    };
    let machine = Machine::builtin("snb").unwrap();
    let compiled = compile_adjoint(&program, &whole_spec(&program), &options, &machine).unwrap();
    for program in [compiled.forward, compiled.backward, compiled.start] {
        for segment in &program.segments {
            assert_eq!(segment.plan.rank_grid, [1, 1, 2]);
        }
    }
}
