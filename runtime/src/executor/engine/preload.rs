//! Lists the lines that the next tile will touch and this one does not, for the kernels to ask for as they work.
//!
//! A tile's first pass would otherwise wait for memory, while its later passes leave memory idle. The list is in the
//! order of addresses, which suits memory better than any stencil's.

use stencilc_compiler::backend::abi::Stretch;
use stencilc_compiler::layout::dot;
use stencilc_compiler::machine::LINE_BYTES;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{Point, Region, Y, by_axis};
use stencilc_compiler::schedule::Work;
use stencilc_compiler::traversal::Piece;

use super::context::Context;
use super::orders::Orders;

/// Rows that lie closer than this many lines make one stretch.
const GAP_LINES: i64 = 4;

/// The box of one buffer that a tile touches.
#[derive(Clone, Copy)]
struct Touched {
    /// The address of its point (0, 0, 0).
    origin: usize,
    strides: Point,
    region: Region,
}

#[derive(Default)]
pub struct Preloader {
    present: Vec<Touched>,
    next: Vec<Touched>,
    /// The points that the kernels compute in each of the two.
    points: [f64; 2],
    stretches: Vec<Stretch>,
}

impl Preloader {
    /// Moves on, so that `tile` is the next one.
    pub fn look_at<'a, T: Real>(
        &mut self,
        orders: &Orders,
        pieces: impl Iterator<Item = &'a Piece>,
        tile: &Region,
    ) {
        let (schedule, plan) = (&orders.planned.schedule, &orders.planned.plan);
        std::mem::swap(&mut self.present, &mut self.next);
        self.next.clear();
        self.points = [self.points[1], 0.0];
        for piece in pieces {
            let sweep = &schedule.sweeps[piece.sweep];
            let (&Work::Compute(kernel), Some(region)) = (&sweep.work, piece.within(tile, sweep))
            else {
                continue;
            };
            let producers = schedule.kernels[kernel]
                .feed
                .as_ref()
                .map_or(0, |feed| feed.producers.len());
            self.points[1] += region.volume() * (1 + producers) as f64;
            let (context, places) = (Context::new(orders, piece), sweep.lattice.places(&region));
            for access in sweep
                .accesses
                .iter()
                .filter(|access| !(access.writes && plan.streaming))
            {
                if schedule.buffers[access.slot].axes != orders.site.compiled().layout().axes {
                    continue;
                }
                let reached = Region {
                    lo: by_axis(|axis| places.lo[axis] + access.least[axis]),
                    hi: by_axis(|axis| places.hi[axis] + access.greatest[axis]),
                };
                let region = schedule
                    .lattice_of(access.slot)
                    .indices(&reached.intersect(&access.touched));
                let layer = context.layer::<T>(access.slot, 0);
                match self
                    .next
                    .iter_mut()
                    .find(|known| known.origin == layer.origin.addr())
                {
                    Some(known) => known.region = known.region.hull(&region),
                    None => self.next.push(Touched {
                        origin: layer.origin.addr(),
                        strides: layer.strides,
                        region,
                    }),
                }
            }
        }
    }

    /// What to ask for during the present tile, and the bytes of it for each point that is computed.
    pub fn list<T: Real>(&mut self) -> (&[Stretch], f64) {
        self.stretches.clear();
        for Touched {
            origin,
            strides,
            region,
        } in &self.next
        {
            let known = self.present.iter().find(|known| known.origin == *origin);
            for mut fresh in region.parts_beside(&known.map_or(Region::EMPTY, |known| known.region))
            {
                let [_, rows, mut length] = fresh.extent();
                if strides[Y] - length <= GAP_LINES * (LINE_BYTES / size_of::<T>()) as i64 {
                    (fresh.hi[Y], length) = (fresh.lo[Y] + 1, length + (rows - 1) * strides[Y]);
                }
                self.stretches.extend(fresh.rows().map(|at| {
                    let start = origin
                        .wrapping_add_signed(dot(at, *strides) as isize * size_of::<T>() as isize);
                    Stretch {
                        start,
                        end: start.wrapping_add(length as usize * size_of::<T>()),
                    }
                }));
            }
        }
        let bytes: usize = self
            .stretches
            .iter()
            .map(|own| own.end.wrapping_sub(own.start))
            .sum();
        (&self.stretches, bytes as f64 / self.points[0].max(1.0))
    }
}
