//! Runs a tile in a [slab](Slab): copies its rows in side by side, calls the kernels, and copies the results out.

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::SLACK_BYTES;
use stencilc_compiler::machine::LINE_BYTES;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::Y;
use stencilc_compiler::traversal::wavefront::{
    CallScratch, Parallelogram, Slab, SlabCall, SlabTile, Wavefront,
};

use super::copies::TileInSlab;
use crate::code::executable::Executable;
use crate::code::kernel::{Call, Caller};
use crate::error::Error;
use crate::executor::engine::context::SweepContext;
use crate::storage::memory::{Arena, check_available};
use crate::storage::{HOME, Layer};

/// Arrays start this many lines further on in a page each, so that they fall into different sets of the L1.
const STAGGER_LINES: usize = 13;
const PAGE_LINES: usize = 64;
const SLACK_LINES: usize = SLACK_BYTES / LINE_BYTES;

/// One worker's, with room for any slab of the program.
pub struct SlabMemory {
    _arena: Arena,
    start: *mut u8,
    calls: CallScratch,
    /// The address of the [`Slab`] that ran last, or 0.
    last_slab: usize,
    /// For each array of that slab that is a mask, the cells that it marks now. Most tiles need the same as the last.
    masks: Vec<Option<Parallelogram>>,
}

// SAFETY: `start` points into the arena beside it, and is used only through `&mut self`.
unsafe impl Send for SlabMemory {}

/// The bytes from the start of one array to that of the next.
fn pitch(slab: &Slab) -> usize {
    let (_, cells) = slab.layout.shape(slab.layout.axes);
    let lines = cells as usize * slab.layout.precision.bytes() / LINE_BYTES;
    ((lines + SLACK_LINES).next_multiple_of(PAGE_LINES) + STAGGER_LINES) * LINE_BYTES
}

impl SlabMemory {
    pub fn new(executable: &Executable) -> Result<SlabMemory, Error> {
        let mut bytes = 0;
        for segment in &executable.segments {
            for slab in segment.traversal.slabs().iter().flatten() {
                bytes = bytes.max(slab.arrays.len() * pitch(slab));
            }
        }
        check_available(bytes as f64)?;
        let (arena, starts) = Arena::new(&[bytes], None)?;
        Ok(SlabMemory {
            _arena: arena,
            start: starts[0],
            calls: CallScratch::default(),
            last_slab: 0,
            masks: Vec::new(),
        })
    }

    /// # Safety
    /// `wavefront` is of the context's launch, and says that it is the turn of this tile of this nest.
    pub unsafe fn run<T: Real>(
        &mut self,
        context: &SweepContext,
        caller: &mut Caller,
        wavefront: &Wavefront,
        nest: usize,
        tile: &SlabTile,
    ) {
        let slab = wavefront.slabs[nest].as_ref();
        let slab = slab.expect("only a slab has tiles");
        let kernels = &context.launch.loaded.slab_kernels[nest];
        let regions = &wavefront.regions[wavefront.nests[nest].sweeps.clone()];
        let uniforms = context.uniforms();
        let in_slab = TileInSlab {
            context,
            slab,
            tile,
            first_array: self.take_over::<T>(slab),
            pitch: pitch(slab),
        };

        for (index, mask) in self.masks.iter_mut().enumerate() {
            // SAFETY: the caller's promise, and `new` has made room for every slab.
            unsafe { in_slab.copy_in(index, mask) };
        }
        slab.for_each_call(tile, regions, &mut self.calls, |next| {
            let SlabCall { kernel, cells, .. } = next;
            let call = Call {
                kernel: &kernels[kernel],
                plan: &slab.plan,
                layout: &slab.layout,
                uniforms,
                totals: None,
            };
            // SAFETY: a tile's cells and what they read are in the slab's layout, and the slab is this worker's.
            unsafe {
                caller.call(
                    call,
                    |slot| in_slab.array(slot.index()).origin.cast(),
                    &cells,
                )
            };
            if next.is_mirrored {
                // The call may have had whole vectors. These are the cells that hold its points.
                let computed = slab.cells_holding(tile, &regions[kernel], &slab.cells(tile));
                let stored = computed.on_diagonal(cells.lo[Y]);
                for slot in slab.schedule.kernels[kernel].body.stores() {
                    // SAFETY: the kernel has just stored these cells.
                    unsafe { in_slab.update_ghost_cells(slot.index(), &stored) };
                }
            }
        });
        for index in 0..slab.arrays.len() {
            // SAFETY: the caller's promise, and the tile has been computed.
            unsafe { in_slab.copy_out(index) };
        }
    }

    /// Gives the memory to a slab, and returns its first array.
    fn take_over<T: Real>(&mut self, slab: &Slab) -> Layer<T> {
        let address = std::ptr::from_ref(slab).addr();
        if self.last_slab != address {
            // Another slab has overwritten the masks.
            self.last_slab = address;
            self.masks.clear();
            self.masks.resize(slab.arrays.len(), None);
        }
        let mut array = Layer {
            origin: self.start.cast::<T>(),
            strides: slab.layout.strides(),
        };
        // Cell (0, 0, 0) lies after the margins.
        array.origin = array.at(slab.layout.shift(HOME));
        array
    }
}
