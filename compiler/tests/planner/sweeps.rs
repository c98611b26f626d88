//! The layout that ordered blocks get, and what their slabs copy.

use stencilc_compiler::Compiled;
use stencilc_compiler::plan::Request;
use stencilc_compiler::region::X;
use stencilc_compiler::traversal::Traversal;
use stencilc_compiler::traversal::wavefront::Slab;

use crate::{planned, typical};

const LARGE: [u64; 3] = [100, 200, 300];

fn with_step(step: &str, size: [u64; 3]) -> Compiled {
    let source = format!(
        "grid z = 9, y = 9, x = 9  field u  field b
        fn three(e, a) = e[a-1] + e + e[a+1]
        fn solve(a) {{ along a {{ u += b * u[a-1] }}  along -a {{ u += b * u[a+1] }} }}
        step {{ {step} }}"
    );
    planned(&source, size, Request::default(), &typical())
}

fn contiguous(step: &str, size: [u64; 3]) -> String {
    with_step(step, size).program.grid.name(X).into()
}

fn slab(step: &str) -> Slab {
    let compiled = with_step(step, LARGE);
    let Traversal::Wavefront(mut wavefront) = compiled.traversal(compiled.main()) else {
        panic!("{step} is ordered");
    };
    wavefront.slabs.remove(0).unwrap()
}

#[test]
fn rows_run_along_an_axis_that_no_value_passes() {
    assert_eq!(contiguous("solve(x)", LARGE), "y");
    assert_eq!(contiguous("solve(x)  solve(y)", LARGE), "z");
    assert_eq!(contiguous("solve(x)", [500, 5, 60]), "z");
    let planes = "along y, x { u += u[y-1] + u[x-1] }";
    assert_eq!(contiguous(planes, LARGE), "z");
    // The solve that is done least often is the one to be transposed.
    let uneven = "for n in 0..20 { solve(x)  solve(z) }  solve(y)";
    assert_eq!(contiguous(uneven, LARGE), "y");
}

#[test]
fn the_last_axis_stays_contiguous_unless_another_gains() {
    assert_eq!(contiguous("solve(z)", LARGE), "x");
    assert_eq!(contiguous("solve(x)  solve(y)  solve(z)", LARGE), "x");
    assert_eq!(contiguous("along x { u += b[x-1] }", LARGE), "x");
    assert_eq!(contiguous("solve(x)", [20, 40, 40]), "x");
    assert_eq!(contiguous("solve(x)", [10, 10, 5000]), "x");
    let mostly_explicit = "for n in 0..100 { u += laplace(u, 1) }  solve(x)";
    assert_eq!(contiguous(mostly_explicit, LARGE), "x");
}

#[test]
fn a_band_transposes_each_plane_of_a_field_once() {
    let star = "along z, y, x { u = b + laplace(u, 1) }";
    let cube = "along -z, y, x { u = b + three(three(three(u, x), y), z) }";
    for (step, tilt) in [(star, 0), (cube, 1)] {
        let slab = slab(step);
        assert_eq!(slab.size.tilt, Some(tilt), "{step}");
        let arrays = slab.arrays.iter();
        let copied = arrays.filter(|array| array.takes_rows() && !array.is_kept);
        assert_eq!(copied.count(), 2, "{step}");
    }
}
