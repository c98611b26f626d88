//! What each kernel gets of its own, and the memory that it runs on.

use stencilc_compiler::machine::{Isa, Machine};
use stencilc_compiler::plan::Request;
use stencilc_compiler::region::{X, Y, Z};
use stencilc_compiler::traversal::time_tiled::SkewGrowth;

use super::{HEAT, planned, typical};

const TTI: &str = include_str!("../../../benches/yardstick/tti3d.stencil");

const STAR: &str =
    "precision f32  grid z = 9, y = 9, x = 9  field u  step { u += 0.1 * laplace(u, 4) }";

fn wide_machine() -> Machine {
    Machine::generic(Isa::Avx512, 2, &[])
}

#[test]
fn a_ring_buffer_has_no_more_layers_or_rows_than_a_tile_needs() {
    let request = Request {
        block: Some(vec![0, 12, 0]),
        tile: Some(vec![2, 0, 0]),
        ..Request::default()
    };
    let compiled = planned(TTI, [200; 3], request, &typical());
    let buffers = compiled.main().schedule.buffers.values();
    let lasting: Vec<_> = buffers
        .filter_map(|buffer| buffer.ring_buffer.filter(|ring| ring.lasts))
        .collect();
    assert!(!lasting.is_empty());
    for ring_buffer in lasting {
        assert_eq!(
            [ring_buffer.extent[Z], ring_buffer.extent[Y]],
            [2 + 4, 12 + 4]
        );
    }
}

#[test]
fn tailoring_gives_kernels_their_own_register_blocks_and_is_never_slower() {
    let plan = |tailor| {
        let request = Request {
            unroll: Some(vec![1]),
            block: Some(vec![0, 16, 0]),
            tile: Some(vec![4, 0, 0]),
            time_block: Some(1),
            tailor,
            ..Request::default()
        };
        planned(TTI, [200; 3], request, &wide_machine())
            .segments
            .remove(0)
    };
    let as_asked = plan(None);
    let tailored = plan(Some(true));
    assert!(as_asked.shapes().iter().all(|shape| shape.unroll == [1; 3]));
    assert!(tailored.shapes().iter().any(|shape| shape.unroll != [1; 3]));
    assert!(tailored.prediction.pass_time < as_asked.prediction.pass_time);
}

#[test]
fn a_register_block_that_does_not_fit_is_halved() {
    let request = Request {
        unroll: Some(vec![8, 1, 1]),
        ..Request::default()
    };
    let compiled = planned(HEAT, [7, 40, 100], request, &wide_machine());
    assert_eq!(compiled.main().shapes()[0].unroll, [4, 1, 1]);
}

#[test]
fn prefetches_look_further_where_lines_take_longer_to_come() {
    let lines_ahead = |latency| {
        let mut machine = typical();
        machine.memory.latency = latency;
        let request = Request {
            unroll: Some(vec![1]),
            time_block: Some(1),
            strip: Some(0),
            prefetch: Some(true),
            ..Request::default()
        };
        planned(HEAT, [400; 3], request, &machine).main().shapes()[0].lines_ahead
    };
    assert_eq!(lines_ahead(20.0), 4);
    assert!(lines_ahead(2000.0) >= 8);
}

#[test]
fn a_short_row_takes_no_more_lines_than_it_must() {
    let row_lines = |points| {
        let compiled = planned(STAR, [20, 20, points], Request::default(), &wide_machine());
        (
            compiled.layout().strides()[Y] / 16,
            compiled.layout().anchor[X],
        )
    };
    assert_eq!(row_lines(270), (17, 0));
    // Here the 128 computed points would take a vector more.
    assert_eq!(row_lines(136), (10, 4));
    // Rows of 16 lines would share a few sets of the cache.
    assert_eq!(row_lines(256), (17, 0));
}

/// Its two large loop nests are cut into 27 pieces each, which must not add to each other's skew.
#[test]
fn an_absorbing_layer_on_strips_keeps_time_blocks() {
    let source = include_str!("../../../examples/pml.stencil");
    let compiled = planned(source, [300; 3], Request::default(), &typical());
    let segment = compiled.main();
    let growth = SkewGrowth::of(&segment.schedule, compiled.program.precision);
    assert!(growth.width(Z, 5.0) <= 5.0 * 8.0, "{growth:?}");
}
