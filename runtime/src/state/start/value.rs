//! Computes one start value, in f64, and rounds it once.

use std::ops::Range;

use stencilc_compiler::program::{Field, Formula, Leaf, Offset, Offsets, Scratch};
use stencilc_compiler::region::{Point, Region, X};

use super::random::{RandomRow, normal, uniform};
use super::remote::{RemotePoints, is_at_hand};
use crate::executor::site::Site;
use crate::storage::{Buffer, HOME, LayerIndex};

/// What is to be computed.
#[derive(Clone, Copy)]
pub struct StartFormula<'a> {
    pub formula: &'a Formula,
    /// The span whose indices it is computed at.
    pub span: Region,
    /// Where all its reads are possible. A field is 0 elsewhere.
    pub possible: Region,
}

impl<'a> StartFormula<'a> {
    pub fn of(field: &'a Field) -> StartFormula<'a> {
        StartFormula {
            formula: &field.start,
            span: field.span,
            possible: field.start_region.unwrap_or(field.span),
        }
    }
}

/// What a start value may read.
#[derive(Clone, Copy)]
pub struct StartOperands<'a> {
    /// The buffer of each field.
    pub fields: &'a [&'a Buffer],
    pub scalars: &'a [f64],
}

/// A start value with all that it reads at hand.
pub struct StartValue<'a> {
    site: &'a Site,
    formula: StartFormula<'a>,
    operands: StartOperands<'a>,
    remote: RemotePoints,
}

/// A piece of a row on which a formula is computed.
#[derive(Clone, Copy)]
struct Row {
    start: Point,
    /// The copy of the grid that it is in.
    wraps: Point,
    layer: LayerIndex,
}

impl<'a> StartValue<'a> {
    /// For computing on these `regions` of this rank, in these steps. All ranks call this together.
    ///
    /// # Safety
    /// Nothing writes the fields that the formula reads while this lives.
    pub unsafe fn new(
        site: &'a Site,
        formula: StartFormula<'a>,
        operands: StartOperands<'a>,
        regions: &[Region],
        steps: Range<u64>,
    ) -> StartValue<'a> {
        let regions: Vec<_> = regions
            .iter()
            .map(|region| region.intersect(&formula.possible))
            .collect();
        // SAFETY: the caller's promise.
        let remote = unsafe {
            RemotePoints::fetch(
                site,
                formula.formula,
                formula.span,
                operands.fields,
                &regions,
                steps,
            )
        };
        StartValue {
            site,
            formula,
            operands,
            remote,
        }
    }

    /// Computes one layer of a field on a region.
    ///
    /// # Safety
    /// `region` lies in one of those given to `new`, and is held in the copy of the grid that is `wraps` periods away.
    /// No other thread uses `target` there.
    pub unsafe fn store(&self, target: &Buffer, region: Region, wraps: Point, index: LayerIndex) {
        let region = target.project(region);
        let possible = target.project(self.formula.possible);
        let layer = target.untyped_layer(wraps, index);
        for impossible in region.without(&possible) {
            for start in impossible.rows() {
                // SAFETY: the row is in the patch, and the caller keeps other threads from it.
                unsafe { layer.clear_row(start, impossible.extent()[X] as usize) };
            }
        }
        // SAFETY: as above, and all reads are possible on this part of the region.
        unsafe {
            self.evaluate(
                region.intersect(&possible),
                wraps,
                index,
                &mut |start, values| layer.write_row(start, values),
            );
        }
    }

    /// Gives `visit` the values on a region, a piece of a row at a time, each with its first point.
    ///
    /// # Safety
    /// `region` lies in one of those given to `new`, and is held in the copy of the grid that is `wraps` periods away.
    /// All reads are possible there.
    pub unsafe fn evaluate(
        &self,
        region: Region,
        wraps: Point,
        layer: LayerIndex,
        visit: &mut dyn FnMut(Point, &[f64]),
    ) {
        let formula = self.formula.formula;
        let batch = formula.batch();
        let mut scratch = Scratch::default();
        for [z, y, first] in region.rows() {
            for x in (first..region.hi[X]).step_by(batch) {
                let count = batch.min((region.hi[X] - x) as usize);
                let start = [z, y, x];
                let row = Row {
                    start,
                    wraps,
                    layer,
                };
                // SAFETY: the row is in the region, for which the caller vouches.
                let fill = |leaf, out: &mut [f64]| unsafe { self.fill(leaf, row, out) };
                visit(start, formula.evaluate(&mut scratch, count, fill));
            }
        }
    }

    /// Gives `out` the values of a leaf.
    ///
    /// # Safety
    /// As for [`StartValue::evaluate`], of a row that is as long as `out`.
    unsafe fn fill(&self, leaf: Leaf, row: Row, out: &mut [f64]) {
        let fields = self.operands.fields;
        let random = |seed| RandomRow::new(seed, row.layer, row.start, &self.site.program().grid);
        match leaf {
            Leaf::Coordinate(X) => {
                for (out, x) in out.iter_mut().zip(row.start[X]..) {
                    *out = x as f64;
                }
            }
            Leaf::Coordinate(axis) => out.fill(row.start[axis] as f64),
            Leaf::Time => out.fill(row.layer.step as f64),
            Leaf::PointIndex => out.fill(row.layer.point as f64),
            Leaf::Scalar(scalar) => out.fill(self.operands.scalars[scalar]),
            Leaf::Random(seed) => random(seed).fill(out, uniform),
            Leaf::Normal(seed) => random(seed).fill(out, normal),
            Leaf::Read(version) if is_at_hand(fields[version.start_field()], self.formula.span) => {
                let layer = fields[version.start_field()].untyped_layer(row.wraps, row.layer);
                // SAFETY: on its own axes the field has this one's span, so it holds the same points.
                unsafe { layer.read_row(row.start, out) };
            }
            // SAFETY: `new` was promised that nothing writes the fields.
            _ => unsafe { self.fill_from_anywhere(leaf, row, out) },
        }
    }

    /// For a read that has offsets or is of another span. It may reach other ranks' points, and pass the grid's edges.
    ///
    /// # Safety
    /// Nothing writes the field that the leaf reads meanwhile.
    unsafe fn fill_from_anywhere(&self, leaf: Leaf, row: Row, out: &mut [f64]) {
        let program = self.site.program();
        let read = self.formula.formula.read(leaf);
        let (version, offsets) = read.expect("no other leaf stands in a start value");
        let field = version.start_field();
        let buffer = self.operands.fields[field];
        // SAFETY: the caller's promise.
        let done = unsafe { self.fill_from_owned(buffer, offsets, row, out) };

        // SAFETY: this is the field's buffer, and the caller keeps writers away.
        let on_the_grid = |at| unsafe { self.remote.read(self.site, field, buffer, row.layer, at) };
        let [z, y, first] = row.start;
        for index in (0..done.start).chain(done.end..out.len()) {
            let source = offsets.from([z, y, first + index as i64]);
            out[index] = program.fields[field].value_at(source, &program.grid, on_the_grid);
        }
    }

    /// Fills the part of a row that reads adjacent points of this rank, which is quick. Gives that part.
    ///
    /// # Safety
    /// Nothing writes the buffer meanwhile.
    unsafe fn fill_from_owned(
        &self,
        buffer: &Buffer,
        offsets: Offsets,
        row: Row,
        out: &mut [f64],
    ) -> Range<usize> {
        let is_adjacent = buffer.spec.axes[X] && matches!(offsets.0[X], Offset::By(_));
        let mut read = buffer.project(Region::at(offsets.from(row.start)));
        read.hi[X] = read.lo[X] + out.len() as i64;
        let owned = read.intersect(&buffer.owned());
        if !is_adjacent || owned.is_empty() || self.site.is_idle() {
            return 0..0;
        }
        let part = (owned.lo[X] - read.lo[X]) as usize..(owned.hi[X] - read.lo[X]) as usize;
        let layer = buffer.untyped_layer(HOME, row.layer);
        // SAFETY: this rank owns these points, and the caller keeps writers away.
        unsafe { layer.read_row(owned.lo, &mut out[part.clone()]) };
        part
    }
}
