//! Start values that are reductions: over all axes for a scalar, or along those that a hidden field lacks.
//!
//! Each rank adds up the terms that it owns. All then merge their totals, a batch of the result's rows at a time.

use std::ops::Range;

use stencilc_compiler::program::{DataRange, Dimension, Field, Layers, Reduction, Scratch};
use stencilc_compiler::region::{AXES, Axis, Point, Region, X};
use stencilc_compiler::total::Total;

use super::layer::StartLayer;
use super::target::Target;
use super::value::{StartFormula, StartOperands, StartValue};
use crate::cluster::merge_totals;
use crate::error::Error;
use crate::executor::site::Site;
use crate::state::parts::in_parts;
use crate::storage::HOME;
use crate::threads::ThreadPool;

/// The ranks merge their totals once there are so many.
const MERGED_TOTALS: usize = 4096;

/// What is to be reduced.
pub struct Terms<'a> {
    site: &'a Site,
    value: StartValue<'a>,
    reduction: Reduction,
    /// Of all terms. Off the grid it is one point.
    region: Region,
    /// The part of that which this rank computes. Off the grid, each computes all.
    owned: Region,
    layers: Layers,
}

impl<'a> Terms<'a> {
    /// All ranks call this together.
    ///
    /// # Safety
    /// All reads of the formula are possible on `region`, and nothing writes the fields that it reads while this lives.
    pub unsafe fn new(
        mut formula: StartFormula<'a>,
        reduction: Reduction,
        mut region: Region,
        layers: Layers,
        operands: StartOperands<'a>,
        steps: Range<u64>,
    ) -> Terms<'a> {
        let site = operands.site;
        formula.domain.layers = layers;
        let owned = if layers.is_off_grid {
            region = Region::at([0; AXES]);
            region
        } else {
            formula.share_among_ranks(site, region)
        };
        Terms {
            site,
            // SAFETY: the caller's promise.
            value: unsafe { StartValue::new(formula, operands, &[owned], steps) },
            reduction,
            region,
            owned,
            layers,
        }
    }

    /// Along all axes. All ranks call this together.
    pub fn reduce_all(&self, workers: &mut ThreadPool) -> Result<f64, Error> {
        let layers = StartLayer::all(self.site, self.layers, 0);
        let mut totals = self.add_up(self.region, layers, false, Some(workers));
        self.merge_over_ranks(&mut totals);
        self.value.check_indices()?;
        Ok(totals[0].value())
    }

    /// This rank's terms on a box of some layers. With `keeps_rows` there is a total for each index along the rows, and
    /// else one for all.
    fn add_up(
        &self,
        region: Region,
        layers: impl Iterator<Item = StartLayer> + Clone + Sync,
        keeps_rows: bool,
        workers: Option<&mut ThreadPool>,
    ) -> Vec<Total> {
        let count = if keeps_rows {
            region.extent()[X] as usize
        } else {
            1
        };
        let mut parts = in_parts(workers, region.intersect(&self.owned), |part| {
            let mut totals = vec![Total::new(self.reduction); count];
            let mut add = |start: Point, terms: &[f64]| {
                if !keeps_rows {
                    return totals[0].add_all(terms);
                }
                let first = (start[X] - region.lo[X]) as usize;
                for (total, &term) in totals[first..].iter_mut().zip(terms) {
                    total.add_all(&[term]);
                }
            };
            let mut scratch = Scratch::default();
            for layer in layers.clone() {
                // SAFETY: the part is in the home patch, and in the region that `new` was promised is possible.
                unsafe {
                    self.value
                        .evaluate(&mut scratch, part, HOME, layer, &mut add)
                };
            }
            totals
        });
        let mut totals = parts.pop().expect("there is at least one part");
        for part in &parts {
            for (total, partial) in totals.iter_mut().zip(part) {
                total.merge(partial);
            }
        }
        totals
    }

    fn merge_over_ranks(&self, totals: &mut [Total]) {
        if let Some(cluster) = self.site.cluster.as_deref()
            && !self.layers.is_off_grid
        {
            merge_totals(cluster, totals);
        }
    }

    /// The layers of the terms that go to one layer of a result with the axes of `kept`, if any do.
    fn layers_for(
        &self,
        result: StartLayer,
        kept: &Layers,
    ) -> Option<impl Iterator<Item = StartLayer> + Clone + use<>> {
        let mut ranges = Vec::new();
        for &range in self.layers.ranges() {
            ranges.push(match result.data.along(range.axis) {
                Some(index) if range.indices().contains(&index) => DataRange {
                    start: index,
                    end: index + 1,
                    ..range
                },
                Some(_) => return None,
                None => range,
            });
        }
        let mut reduced = Layers::of(ranges);
        let keeps_points = kept.points.is_some();
        if !keeps_points {
            reduced.points = self.layers.points;
        }
        let layers = StartLayer::all(self.site, reduced, result.step);
        Some(layers.map(move |layer| StartLayer {
            point: if keeps_points {
                result.point
            } else {
                layer.point
            },
            ..layer
        }))
    }
}

/// Rows of a result whose totals have not been merged over the ranks yet.
#[derive(Default)]
struct PendingRows {
    /// The layer and the first point of each. All are equally long.
    rows: Vec<(StartLayer, Point)>,
    totals: Vec<Total>,
}

impl PendingRows {
    /// # Safety
    /// No other thread uses the target.
    unsafe fn store(&mut self, terms: &Terms, divisor: u64, target: &Target) {
        if self.rows.is_empty() {
            return;
        }
        terms.merge_over_ranks(&mut self.totals);
        let mut values = Vec::new();
        for total in self.totals.drain(..) {
            values.push(total.value() / divisor as f64);
        }
        let width = values.len() / self.rows.len();
        for ((layer, start), values) in self.rows.drain(..).zip(values.chunks(width)) {
            // SAFETY: the caller's promise.
            unsafe { target.put_row(&layer, start, values) };
        }
    }
}

/// Reduces along the axes that the field lacks, and divides. All ranks call this together.
///
/// # Safety
/// No other thread uses the target.
pub unsafe fn store_reduced(
    terms: &Terms,
    divisor: u64,
    field: &Field,
    target: &Target,
    mut workers: Option<&mut ThreadPool>,
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe { target.clear_outside(&Region::EMPTY) };
    let buffer = target.buffer;
    let span = buffer.project(buffer.layout.grid);
    let is_kept = |axis: Axis| field.has(Dimension::Axis(axis));
    let kept = field.layers();
    let mut result = span;
    for axis in Axis::all().filter(|&axis| is_kept(axis)) {
        result.lo[axis] = terms.region.lo[axis].max(span.lo[axis]);
        result.hi[axis] = terms.region.hi[axis].min(span.hi[axis]);
    }

    let mut pending = PendingRows::default();
    for layer in target.layers() {
        let Some(layers) = terms.layers_for(layer, &kept) else {
            continue;
        };
        for start in result.rows() {
            let mut region = terms.region;
            for axis in Axis::all().filter(|&axis| is_kept(axis)) {
                region.lo[axis] = start[axis];
                region.hi[axis] = if axis == X {
                    result.hi[X]
                } else {
                    start[axis] + 1
                };
            }
            let totals = terms.add_up(region, layers.clone(), is_kept(X), workers.as_deref_mut());
            pending.rows.push((layer, start));
            pending.totals.extend(totals);
            if pending.totals.len() >= MERGED_TOTALS {
                // SAFETY: the caller's promise.
                unsafe { pending.store(terms, divisor, target) };
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { pending.store(terms, divisor, target) };
    terms.value.check_indices()
}
