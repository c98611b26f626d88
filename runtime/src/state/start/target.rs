//! The part of a buffer that gets a start value.

use std::ops::Range;

use stencilc_compiler::region::{Point, Region, X};

use super::layer::StartLayer;
use crate::storage::{Buffer, HOME};

pub struct Target<'a> {
    pub buffer: &'a Buffer,
    /// Boxes of the buffer, each with the copy of the grid that holds it. They are 0 on the axes that it lacks.
    pub patches: Vec<(Region, Point)>,
    /// Empty unless the buffer is over `t`.
    pub steps: Range<u64>,
}

impl<'a> Target<'a> {
    /// This process's own points.
    pub fn owned(buffer: &'a Buffer, steps: Range<u64>) -> Target<'a> {
        Target {
            buffer,
            patches: vec![(buffer.owned(), HOME)],
            steps,
        }
    }

    pub fn with_halos(buffer: &'a Buffer, steps: Range<u64>) -> Target<'a> {
        let mut patches = Vec::new();
        for patch in buffer.layout.patches() {
            patches.push((buffer.project(patch.region), patch.wraps));
        }
        // Even a rank that holds no point has the tables that are over no axis.
        if patches.is_empty() {
            return Target::owned(buffer, steps);
        }
        Target {
            buffer,
            patches,
            steps,
        }
    }

    /// All ranks have the same.
    pub fn layers(&self) -> impl Iterator<Item = StartLayer> {
        let is_over_time = self.buffer.spec.steps.is_some();
        let indices = self.buffer.layers();
        indices
            .take_while(move |index| !is_over_time || index.step < self.steps.end)
            .map(|index| StartLayer::of(self.buffer, index))
    }

    /// Writes zeros to all of it that lies outside a region.
    ///
    /// # Safety
    /// No other thread uses the buffer.
    pub unsafe fn clear_outside(&self, kept: &Region) {
        for &(patch, wraps) in &self.patches {
            for outside in patch.parts_beside(kept) {
                for layer in self.layers() {
                    let layer = self
                        .buffer
                        .untyped_layer(wraps, layer.index_in(self.buffer));
                    for start in outside.rows() {
                        // SAFETY: the row is in the patch, and the caller keeps other threads from it.
                        unsafe { layer.clear_row(start, outside.extent()[X] as usize) };
                    }
                }
            }
        }
    }

    /// Stores what it holds of a row, which may lie anywhere.
    ///
    /// # Safety
    /// No other thread uses the buffer.
    pub unsafe fn put_row(&self, layer: &StartLayer, start: Point, values: &[f64]) {
        let mut row = Region::at(start);
        row.hi[X] = start[X] + values.len() as i64;
        for &(patch, wraps) in &self.patches {
            let held = row.intersect(&patch);
            if held.is_empty() {
                continue;
            }
            let values =
                &values[(held.lo[X] - start[X]) as usize..(held.hi[X] - start[X]) as usize];
            let layer = self
                .buffer
                .untyped_layer(wraps, layer.index_in(self.buffer));
            // SAFETY: the points are in the patch, and the caller keeps other threads from them.
            unsafe { layer.write_row(held.lo, values) };
        }
    }
}
