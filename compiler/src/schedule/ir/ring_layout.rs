//! Gives ring buffers their sizes, and their places in a worker's memory.

use rustc_hash::FxHashMap;

use super::ring_buffers::{Producer, RingBuffer};
use super::sweeps::Schedule;
use crate::machine::line_points;
use crate::program::Precision;
use crate::region::{AXES, Point, X, Y, Z, by_axis};

impl RingBuffer {
    /// Gives it the strides and the length that its extent needs. Both are an odd number of lines, which spreads them over the sets of a cache.
    fn set_shape(&mut self, axes: [bool; AXES], precision: Precision) {
        let extent = self.extent;
        let line = line_points(precision);
        let row_lines = ((extent[X] + 2 * line - 2) / line) | 1;
        let plane_lines = (row_lines * extent[Y]) | 1;
        let strides = [plane_lines * line, row_lines * line, 1];
        self.strides = by_axis(|axis| if axes[axis] { strides[axis] } else { 0 });
        self.length = ((plane_lines * extent[Z]) | 1) * line;
    }
}

impl Schedule {
    /// Makes no chunk larger than `tile`, and lays the ring buffers of each stage end to end.
    ///
    /// A ring buffer with more layers than a tile needs would still go round all of them, and so push other lines out
    /// of the cache.
    pub fn fit_ring_buffers(&mut self, tile: Point, precision: Precision) {
        for feed in self
            .kernels
            .iter_mut()
            .filter_map(|kernel| kernel.feed.as_mut())
        {
            feed.chunk = by_axis(|axis| feed.largest_chunk[axis].min(tile[axis]));
            for slot in feed.producers.iter().flat_map(Producer::results) {
                let ring_buffer = self.buffers[slot].ring_buffer.as_mut();
                let ring_buffer = ring_buffer.expect("a producer writes ring buffers");
                ring_buffer.extent = by_axis(|axis| feed.chunk[axis] + ring_buffer.margin[axis]);
            }
        }
        let mut ends = FxHashMap::default();
        for buffer in self.buffers.values_mut() {
            let Some(ring_buffer) = &mut buffer.ring_buffer else {
                continue;
            };
            ring_buffer.set_shape(buffer.axes, precision);
            let end = ends
                .entry((ring_buffer.stage, ring_buffer.lasts))
                .or_insert(0);
            ring_buffer.start = *end;
            *end += ring_buffer.length;
        }
    }
}
