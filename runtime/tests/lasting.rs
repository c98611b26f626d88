//! What lasts from one run of a state to the next, and what a state's memory costs.

use std::ops::ControlFlow;
use std::sync::Arc;

use cranelift_entity::EntityRef;
use stencilc_compiler::machine::Machine;
use stencilc_compiler::plan::Request;
use stencilc_compiler::program::{FieldId, PointSetId};
use stencilc_compiler::{Compiled, Options, compile};
use stencilc_runtime::{Executable, Inputs, State, host};

const HEAT: &str = "grid y = 40, x = 50  field u = random(1)  boundary u along x: periodic  step { u += 0.2 * laplace(u, 1) }";

fn compiled(source: &str) -> Compiled {
    let request = Request {
        threads: 2,
        split: Some(vec![2]),
        host: Some(host::isa()),
        ..Request::default()
    };
    compile(
        source,
        &Options {
            request,
            ..Options::default()
        },
        &Machine::generic(host::isa(), 2, &[]),
    )
    .unwrap()
}

fn started(source: &str, inputs: Inputs) -> State {
    let mut state =
        State::new(Arc::new(Executable::new(compiled(source)).unwrap()), inputs).unwrap();
    state.initialize(&[]).unwrap();
    state
}

fn run(state: &mut State, steps: u64) {
    assert_eq!(
        state
            .run(steps, &mut |_| ControlFlow::Continue(()))
            .unwrap()
            .steps,
        steps
    );
}

#[test]
fn only_a_lent_field_is_copied_home() {
    let mut state = started(HEAT, Inputs::default());
    let place = |state: &State| state.peek::<f64>(FieldId::new(0)).as_ptr();
    let first = place(&state);
    run(&mut state, 1);
    assert_ne!(place(&state), first);
    let lent = state.view::<f64>(FieldId::new(0)).as_ptr();
    run(&mut state, 1);
    assert_eq!(place(&state), lent);
    state.take_back(FieldId::new(0));
    run(&mut state, 1);
    assert_ne!(place(&state), lent);

    let mut at_once = started(HEAT, Inputs::default());
    run(&mut at_once, 3);
    assert_eq!(
        state.peek::<f64>(FieldId::new(0)),
        at_once.peek::<f64>(FieldId::new(0))
    );
}

#[test]
fn edges_and_ghosts_follow_a_write_through_an_old_pointer() {
    let [mut lent, mut fresh] = [(); 2].map(|()| started(HEAT, Inputs::default()));
    let corner = lent.view_mut::<f64>(FieldId::new(0)).as_mut_ptr();
    run(&mut lent, 4);
    // SAFETY: a lent field stays at its address, and no run is under way.
    unsafe { corner.write(7.0) };
    fresh
        .peek_mut::<f64>(FieldId::new(0))
        .assign(&lent.peek::<f64>(FieldId::new(0)));
    for state in [&mut lent, &mut fresh] {
        run(state, 3);
    }
    assert_eq!(
        (
            lent.peek::<f64>(FieldId::new(0))[[0, 0]],
            lent.peek::<f64>(FieldId::new(0))
        ),
        (7.0, fresh.peek::<f64>(FieldId::new(0)))
    );
}

#[test]
fn a_short_last_axis_wastes_no_memory() {
    let grids = [
        "y = 9000000, x = 1",
        "z = 1000000, y = 4, x = 4",
        "z = 900, y = 900, x = 3",
        "y = 500000, x = 9",
    ];
    for (grid, precision) in grids
        .into_iter()
        .flat_map(|grid| [(grid, "f32"), (grid, "f64")])
    {
        let source = format!(
            "precision {precision}  grid {grid}  field u  boundary u: periodic  step {{ u += laplace(u, 1) }}"
        );
        let layout = compiled(&source).layout().clone();
        let stored = layout.shape(layout.axes).1 as f64;
        assert!(stored <= 2.5 * layout.grid.volume(), "{grid}: {stored}");
    }
}

#[test]
fn sources_on_one_grid_point_all_read_it_from_before() {
    let source = "grid y = 8, x = 8  field u = 1  points p = [[0, 0]]  step { u[@p] += u  record r = u[@p] }";
    let mut state = started(
        source,
        Inputs {
            points: vec![(PointSetId::new(0), vec![[0.0, 3.0, 2.5]; 5000])],
            ..Inputs::default()
        },
    );
    run(&mut state, 1);
    assert_eq!(state.records()[0], [2501.0; 5000]);
}
