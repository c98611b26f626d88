//! Lists the lines that the next tile will touch and this one does not, for the kernels to ask for as they work.
//!
//! A tile's first pass would otherwise wait for memory, while its later passes leave memory idle. The list is in the
//! order of addresses, which suits memory better than any stencil's.

use stencilc_compiler::backend::abi::Stretch;

use stencilc_compiler::region::{Point, Region, by_axis};
use stencilc_compiler::schedule::Work;
use stencilc_compiler::traversal::Piece;

use crate::executor::engine::context::SweepContext;
use crate::executor::engine::launch::Launch;
use crate::executor::engine::traversal::stretches::{add_stretches, bytes_of};

#[derive(Default)]
pub struct Preloader {
    present: TileFootprint,
    next: TileFootprint,
}

/// What the kernels do in one tile, over all its passes.
#[derive(Default)]
struct TileFootprint {
    /// One for each buffer that they touch.
    boxes: Vec<TouchedBox>,
    /// The points that they compute.
    points: f64,
}

#[derive(Clone, Copy)]
struct TouchedBox {
    /// The address of the buffer's point (0, 0, 0), which also tells buffers apart.
    origin: usize,
    element_bytes: usize,
    strides: Point,
    region: Region,
}

impl Preloader {
    /// Moves on, so that `tile` is the next one.
    pub fn look_at<'a>(
        &mut self,
        launch: &Launch,
        pieces: impl Iterator<Item = &'a Piece>,
        tile: &Region,
    ) {
        std::mem::swap(&mut self.present, &mut self.next);
        self.next.boxes.clear();
        self.next.points = 0.0;
        for piece in pieces {
            let sweep = &launch.schedule.sweeps[piece.sweep];
            // The lines of many layers would leave the caches before their turn.
            if let Work::Compute(kernel) = sweep.work
                && sweep.layers.is_single()
                && let Some(region) = piece.within(tile, sweep)
            {
                let feed = launch.schedule.kernels[kernel].feed.as_ref();
                let kernels = 1 + feed.map_or(0, |feed| feed.producers.len());
                self.next.points += region.volume() * kernels as f64;
                let context = SweepContext::new(launch, piece, None);
                self.next.add_accesses(&context, &region);
            }
        }
    }

    /// Fills `list` with what to ask for during the present tile. Gives its bytes for each point that is computed.
    pub fn list(&self, list: &mut Vec<Stretch>) -> f64 {
        list.clear();
        for next in &self.next.boxes {
            let mut present = self.present.boxes.iter();
            let same_buffer = present.find(|touched| touched.origin == next.origin);
            let in_cache = same_buffer.map_or(Region::EMPTY, |touched| touched.region);
            for fresh in next.region.parts_beside(&in_cache) {
                add_stretches(next.origin, next.element_bytes, next.strides, fresh, list);
            }
        }
        bytes_of(list) as f64 / self.present.points.max(1.0)
    }
}

impl TileFootprint {
    /// Adds what the context's sweep touches to compute `region`.
    #[inline]
    fn add_accesses(&mut self, context: &SweepContext, region: &Region) {
        let launch = context.launch;
        let sweep = context.sweep();
        let places = sweep.lattice.places(region);
        for access in &sweep.accesses {
            // A streaming store wants no line, and a field with fewer axes stays in a cache anyway.
            let is_streamed = access.writes && launch.plan.streaming;
            let axes = launch.schedule.buffers[access.slot].axes;
            // Nor is it known which layer a lookup takes.
            let has_layers = !launch.schedule.ghosts_of(access.slot).layers.is_single();
            if is_streamed || has_layers || axes != launch.site.compiled().layout().axes {
                continue;
            }
            let reached = Region {
                lo: by_axis(|axis| places.lo[axis] + access.least[axis]),
                hi: by_axis(|axis| places.hi[axis] + access.greatest[axis]),
            };
            let lattice = launch.schedule.lattice_of(access.slot);
            let region = lattice.indices(&reached.intersect(&access.touched));
            let buffer = context.buffer(access.slot);
            let origin = context.origin(access.slot).addr();
            match self.boxes.iter_mut().find(|known| known.origin == origin) {
                Some(known) => known.region = known.region.hull(&region),
                None => self.boxes.push(TouchedBox {
                    origin,
                    element_bytes: buffer.layout.element.bytes(),
                    strides: buffer.strides,
                    region,
                }),
            }
        }
    }
}
