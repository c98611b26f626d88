//! The programs in this folder each compute some values in two ways, and record the differences as `error`.

use std::path::Path;

use stencilc::{Backend, Machine, Options};

fn assert_no_error(name: &str, steps: u64) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/language/{name}.stencil"));
    let source = std::fs::read_to_string(path).unwrap();
    for backend in [Some(Backend::Reference), None] {
        let mut options = Options::default();
        options.machine = Some(Machine::find("snb").unwrap());
        options.backend = backend;
        // One of them keeps an infinity beside the values that it reads.
        options.allow_nan = true;
        let program =
            stencilc::compile(&source, &options).unwrap_or_else(|error| panic!("{error}"));
        let mut simulation = program.start().unwrap();
        simulation.run(steps).unwrap();
        let errors = simulation.record("error").unwrap();
        assert!(!errors.is_empty());
        assert!(
            errors.iter().all(|error| error.abs() < 1e-12),
            "{backend:?}: {errors}"
        );
    }
}

macro_rules! programs {
    ($($name:ident: $steps:literal),* $(,)?) => {$(
        #[test]
        fn $name() {
            assert_no_error(stringify!($name), $steps);
        }
    )*};
}

// Each with its steps.
programs! {
    boundaries_at_computed_indices: 1,
    interpolation: 3,
    long_offsets: 1,
    mixed_precision: 1,
    reductions_beyond_edges: 1,
    shapes: 2,
    unused_indices: 14,
    walls_beside_factors: 1,
}
