//! The memory of a source or a receiver, by an allocator that counts. It is a process of its own for that.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cranelift_entity::EntityRef;
use stencilc_compiler::machine::Machine;
use stencilc_compiler::plan::Request;
use stencilc_compiler::program::{FieldId, PointSetId};
use stencilc_compiler::{Options, compile};
use stencilc_runtime::{Executable, Inputs, State, host};

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
/// Larger requests fail.
static CAP: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Counting;

// SAFETY: every call is passed on to the system's allocator, or fails.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > CAP.load(Relaxed) {
            return std::ptr::null_mut();
        }
        PEAK.fetch_max(
            HELD.fetch_add(layout.size(), Relaxed) + layout.size(),
            Relaxed,
        );
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_point_takes_under_200_bytes_and_a_lack_of_them_is_an_error() {
    const COUNT: usize = 140_000;
    let source = "grid z = 40, y = 40, x = 40  field u  points p = [[0, 0, 0]]  step { u[@p] += 1  record r = u[@p] }";
    let request = Request {
        host: Some(host::isa()),
        time_block: Some(8),
        ..Request::default()
    };
    let compiled = compile(
        source,
        &Options {
            request,
            ..Options::default()
        },
        &Machine::generic(host::isa(), 1, &[]),
    );
    let executable = Arc::new(Executable::new(compiled.unwrap()).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut inputs = || {
        let positions = (0..COUNT)
            .map(|_| [(); 3].map(|()| 39.0 * rng.f64()))
            .collect();
        Inputs {
            points: vec![(PointSetId::new(0), positions)],
            ..Inputs::default()
        }
    };

    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    let mut state = State::new(executable.clone(), inputs()).unwrap();
    state.initialize(&[]).unwrap();
    state.run(1, &mut |_| ControlFlow::Continue(())).unwrap();
    assert!((state.peek::<f64>(FieldId::new(0)).sum() - COUNT as f64).abs() < 1e-6);
    assert!(
        PEAK.load(Relaxed) - before < 200 * COUNT,
        "{} bytes each",
        (PEAK.load(Relaxed) - before) / COUNT
    );

    CAP.store(32 * COUNT, Relaxed);
    let refusal = State::new(executable, inputs()).err().unwrap();
    assert!(
        refusal
            .to_string()
            .starts_with("not enough memory: the sources and receivers need")
    );
}
