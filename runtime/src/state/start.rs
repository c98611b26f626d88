//! Start values, computed in f64 and rounded once.

use std::ops::Range;

use cranelift_entity::EntityRef;
use stencilc_compiler::program::{Formula, Leaf, Offset, Offsets, Real, Scratch};
use stencilc_compiler::region::{AXES, Point, Region, X};

use crate::executor::site::Site;
use crate::state::nearby::{Nearby, is_at_hand};
use crate::state::random::{fill_random, normal, uniform};
use crate::storage::{Buffer, HOME};

/// The step and the point of one layer of a buffer.
type LayerIndex = (u64, usize);

/// One start value, with all that it reads.
pub struct Start<'a> {
    site: &'a Site,
    formula: &'a Formula,
    /// The size whose indices it is computed at.
    size: Point,
    /// Where its reads are possible.
    possible: Region,
    /// The buffer of each field.
    fields: &'a [&'a Buffer],
    scalars: &'a [f64],
    nearby: Nearby,
}

impl<'a> Start<'a> {
    /// For computing on the `regions` of this rank, in these steps. All ranks call this together.
    ///
    /// # Safety
    /// Nothing writes the fields that the formula reads while this lives.
    pub unsafe fn new<T: Real>(
        site: &'a Site,
        (formula, size, possible): (&'a Formula, Point, Option<Region>),
        (fields, scalars): (&'a [&'a Buffer], &'a [f64]),
        regions: &[Region],
        steps: Range<u64>,
    ) -> Start<'a> {
        let possible = possible.unwrap_or(Region::of_size(size));
        let regions: Vec<_> = regions
            .iter()
            .map(|region| region.intersect(&possible))
            .collect();
        // SAFETY: the caller's promise.
        let nearby = unsafe { Nearby::fetch::<T>(site, (formula, size), fields, &regions, steps) };
        Start {
            site,
            formula,
            size,
            possible,
            fields,
            scalars,
            nearby,
        }
    }

    /// Computes a field on a region, in these layers.
    ///
    /// # Safety
    /// `region` is held in the copy `wraps` periods away and in one of those given to `new`, and no other thread uses `target` there.
    pub unsafe fn store<T: Real>(
        &self,
        target: &Buffer,
        region: Region,
        wraps: Point,
        layers: impl Iterator<Item = LayerIndex>,
    ) {
        let (region, possible) = (target.project(region), target.project(self.possible));
        for (step, point) in layers {
            let layer = target.layer::<T>(wraps, step, point);
            // SAFETY: each row is in the patch, and the caller keeps other threads from it.
            unsafe {
                for rest in region.without(&possible) {
                    rest.rows().for_each(|start| {
                        layer.at(start).write_bytes(0, rest.extent()[X] as usize)
                    });
                }
                self.evaluate::<T>(
                    region.intersect(&possible),
                    wraps,
                    (step, point),
                    |at, values| {
                        let row = std::slice::from_raw_parts_mut(layer.at(at), values.len());
                        row.iter_mut()
                            .zip(values)
                            .for_each(|(out, &value)| *out = T::round_from(value));
                    },
                );
            }
        }
    }

    /// Gives `visit` the values on a region, a piece of a row at a time.
    ///
    /// # Safety
    /// `region` is held in the copy `wraps` periods away and in one of those given to `new`, and all reads are possible there.
    pub unsafe fn evaluate<T: Real>(
        &self,
        region: Region,
        wraps: Point,
        layer: LayerIndex,
        mut visit: impl FnMut(Point, &[f64]),
    ) {
        let (batch, mut scratch) = (self.formula.batch(), Scratch::default());
        for [z, y, first] in region.rows() {
            for x in (first..region.hi[X]).step_by(batch) {
                let count = batch.min((region.hi[X] - x) as usize);
                // SAFETY: the caller's promise.
                let fill = |leaf, out: &mut [f64]| unsafe {
                    self.fill::<T>(leaf, [z, y, x], wraps, layer, out)
                };
                visit([z, y, x], self.formula.evaluate(&mut scratch, count, fill));
            }
        }
    }

    /// # Safety
    /// As for [`Start::evaluate`], of the row that starts at `at`.
    unsafe fn fill<T: Real>(
        &self,
        leaf: Leaf,
        at @ [z, y, x]: Point,
        wraps: Point,
        (step, point): LayerIndex,
        out: &mut [f64],
    ) {
        let program = &self.site.compiled().program;
        let as_declared = || {
            let order = program.grid.declared_order();
            let along = (0..AXES)
                .find(|&place| order[place] == X)
                .expect("every axis has a place");
            (order.map(|axis| at[axis]), along)
        };
        match leaf {
            Leaf::Coordinate(X) => out.iter_mut().zip(x..).for_each(|(out, x)| *out = x as f64),
            Leaf::Coordinate(axis) => out.fill(at[axis] as f64),
            Leaf::Time => out.fill(step as f64),
            Leaf::PointIndex => out.fill(point as f64),
            Leaf::Scalar(scalar) => out.fill(self.scalars[scalar as usize]),
            Leaf::Random(seed) => fill_random(out, seed, step, point, as_declared(), uniform),
            Leaf::Normal(seed) => fill_random(out, seed, step, point, as_declared(), normal),
            Leaf::Read(earlier) if is_at_hand(self.fields[earlier.index()], self.size) => {
                let layer = self.fields[earlier.index()].layer::<T>(wraps, step, point);
                // SAFETY: the field has this one's size on its own axes, so it holds the same points.
                out.iter_mut()
                    .zip(x..)
                    .for_each(|(out, x)| *out = unsafe { layer.at([z, y, x]).read() }.widen());
            }
            _ => {
                let (earlier, offsets) = self
                    .formula
                    .read(leaf)
                    .expect("no other leaf stands in a start value");
                let (field, buffer) = (earlier.index(), self.fields[earlier.index()]);
                // SAFETY: the promise made to `new`.
                let on_grid = |at| unsafe {
                    self.nearby
                        .read::<T>(self.site, field, buffer, (step, point), at)
                };
                // SAFETY: as above.
                let done = unsafe { self.copy_held::<T>(buffer, (step, point), offsets, at, out) };
                for index in (0..done.start).chain(done.end..out.len()) {
                    let source = offsets.from([z, y, x + index as i64]);
                    out[index] = program.fields[field].value_at(source, &program.grid, on_grid);
                }
            }
        }
    }

    /// Fills the part of a row that reads adjacent points of this rank, which needs no boundary. Gives that part.
    ///
    /// # Safety
    /// Nothing writes the buffer meanwhile.
    unsafe fn copy_held<T: Real>(
        &self,
        buffer: &Buffer,
        (step, point): LayerIndex,
        offsets: Offsets,
        at: Point,
        out: &mut [f64],
    ) -> Range<usize> {
        let mut row = buffer.project(Region::at(offsets.from(at)));
        row.hi[X] = row.lo[X] + out.len() as i64;
        let (held, is_adjacent) = (
            row.intersect(&buffer.owned()),
            buffer.spec.axes[X] && matches!(offsets.0[X], Offset::By(_)),
        );
        if !is_adjacent || held.is_empty() || self.site.compiled().layout().owned.is_empty() {
            return 0..0;
        }
        let ([z, y, first], layer) = (held.lo, buffer.layer::<T>(HOME, step, point));
        let part = (first - row.lo[X]) as usize..(held.hi[X] - row.lo[X]) as usize;
        for (out, x) in out[part.clone()].iter_mut().zip(first..) {
            // SAFETY: this rank owns the point, and the caller keeps writers away.
            *out = unsafe { layer.at([z, y, x]).read() }.widen();
        }
        part
    }
}
