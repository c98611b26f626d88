//! Computes the formula of a start value, in f64.

use std::ops::Range;

use stencilc_compiler::program::{
    FieldId, Formula, IndexSite, Leaf, LookupBatch, Offset, Offsets, Scratch,
};
use stencilc_compiler::region::{Point, Region, X};

use super::checks::{Domain, IndexChecks};
use super::layer::StartLayer;
use super::random::{RandomRow, normal, uniform};
use super::remote::{RemotePoints, is_at_hand};
use crate::error::Error;
use crate::executor::site::Site;
use crate::storage::{Buffer, HOME, LayerIndex};

/// What is to be computed.
#[derive(Clone, Copy)]
pub struct StartFormula<'a> {
    pub formula: &'a Formula,
    /// For each of its results after the first.
    pub checks: &'a [IndexSite],
    /// The span whose indices it is computed at.
    pub span: Region,
    pub domain: Domain,
}

impl StartFormula<'_> {
    /// Makes it a formula on a region of the grid that no field need have. Gives this rank's part of that.
    pub fn share_among_ranks(&mut self, site: &Site, region: Region) -> Region {
        let compiled = site.compiled();
        let grid = &compiled.program.grid;
        self.span = grid.region().hull(&region);
        self.domain.axes = grid.has_axes();
        region.intersect(&compiled.shares.owned(compiled.rank, self.span))
    }
}

/// What a start value may read.
#[derive(Clone, Copy)]
pub struct StartOperands<'a> {
    pub site: &'a Site,
    /// The buffer of each field.
    pub fields: &'a [&'a Buffer],
    pub scalars: &'a [f64],
}

/// A start value with all that it reads at hand.
pub struct StartValue<'a> {
    formula: StartFormula<'a>,
    operands: StartOperands<'a>,
    remote: RemotePoints,
    checks: IndexChecks<'a>,
}

/// A piece of a row on which a formula is computed.
#[derive(Clone, Copy)]
struct Row {
    start: Point,
    /// The copy of the grid that it is in.
    wraps: Point,
    layer: StartLayer,
}

impl Row {
    fn point(&self, number: usize) -> Point {
        let [z, y, first] = self.start;
        [z, y, first + number as i64]
    }
}

impl<'a> StartValue<'a> {
    /// For computing on these `regions` of this rank, in these steps. All ranks call this together.
    ///
    /// # Safety
    /// Nothing writes the fields that the formula reads while this lives.
    pub unsafe fn new(
        formula: StartFormula<'a>,
        operands: StartOperands<'a>,
        regions: &[Region],
        steps: Range<u64>,
    ) -> StartValue<'a> {
        let StartOperands { site, fields, .. } = operands;
        // SAFETY: the caller's promise.
        let remote = unsafe {
            RemotePoints::fetch(site, formula.formula, formula.span, fields, regions, steps)
        };
        StartValue {
            formula,
            operands,
            remote,
            checks: IndexChecks::new(formula.checks, formula.domain),
        }
    }

    /// Fails if any rank has computed an index that cannot be read. All ranks call this together.
    pub fn check_indices(&self) -> Result<(), Error> {
        self.checks.finish(self.operands.site)
    }

    /// Gives `visit` the values on a region, a piece of a row at a time, each with its first point.
    ///
    /// # Safety
    /// `region` lies in one of those given to `new`, and is held in the copy of the grid that is `wraps` periods away.
    /// All reads are possible there.
    pub unsafe fn evaluate(
        &self,
        scratch: &mut Scratch<f64>,
        region: Region,
        wraps: Point,
        layer: StartLayer,
        visit: &mut dyn FnMut(Point, &[f64]),
    ) {
        let formula = self.formula.formula;
        let grid = &self.operands.site.program().grid;
        let batch = formula.batch();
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
                let fill = |leaf, out: &mut [f64]| unsafe { self.fill(leaf, &row, out) };
                let look_up =
                    |batch: &LookupBatch<f64>, out: &mut [f64]| self.look_up(batch, &row, out);
                let mut results = formula.evaluate_with_lookups(scratch, count, fill, look_up);
                visit(
                    start,
                    results.next().expect("the formula has an expression"),
                );
                for (check, terms) in results.enumerate() {
                    self.checks.note(check, terms, &layer, start, grid);
                }
            }
        }
    }

    /// Gives `out` the values of a leaf.
    ///
    /// # Safety
    /// As for [`StartValue::evaluate`], of a row that is as long as `out`.
    unsafe fn fill(&self, leaf: Leaf, row: &Row, out: &mut [f64]) {
        let StartOperands {
            site,
            fields,
            scalars,
        } = self.operands;
        let random = |seed| RandomRow::new(seed, &row.layer, row.start, &site.program().grid);
        match leaf {
            Leaf::Coordinate(X) => {
                for (out, x) in out.iter_mut().zip(row.start[X]..) {
                    *out = x as f64;
                }
            }
            Leaf::Coordinate(axis) => out.fill(row.start[axis] as f64),
            Leaf::DataCoordinate(axis) => {
                let index = row.layer.data.along(axis);
                out.fill(
                    index
                        .expect("a start value has the axes that it varies along")
                        .into(),
                )
            }
            Leaf::Time => out.fill(row.layer.step as f64),
            Leaf::PointIndex => out.fill(row.layer.point as f64),
            Leaf::Scalar(scalar) => out.fill(scalars[scalar]),
            Leaf::Random(seed) => random(seed).fill(out, uniform),
            Leaf::Normal(seed) => random(seed).fill(out, normal),
            Leaf::Read(version) if is_at_hand(fields[version.start_field()], self.formula.span) => {
                let buffer = fields[version.start_field()];
                let layer = buffer.untyped_layer(row.wraps, row.layer.index_in(buffer));
                // SAFETY: on its own axes the field has this one's span, so it holds the same points.
                unsafe { layer.read_row(row.start, out) };
            }
            _ => self.fill_from_anywhere(leaf, row, out),
        }
    }

    /// For a read that has offsets or is of another span. It may reach other ranks' points, and pass the grid's edges.
    fn fill_from_anywhere(&self, leaf: Leaf, row: &Row, out: &mut [f64]) {
        let read = self.formula.formula.read(leaf);
        let (version, offsets) = read.expect("no other leaf stands in a start value");
        let field = version.start_field();
        let buffer = self.operands.fields[field];
        let layer = row.layer.index_in(buffer);
        // SAFETY: `new` was promised that nothing writes the fields.
        let done = unsafe { fill_from_owned(buffer, layer, offsets, row.start, out) };
        for number in (0..done.start).chain(done.end..out.len()) {
            out[number] = self.read(field, layer, offsets.from(row.point(number)));
        }
    }

    fn look_up(&self, batch: &LookupBatch<f64>, row: &Row, out: &mut [f64]) {
        let field = batch.version.start_field();
        let buffer = self.operands.fields[field];
        for (number, out) in out.iter_mut().enumerate() {
            let data_layer = batch.data_layer(number, &buffer.layout.layers, &row.layer.data);
            let layer = LayerIndex {
                step: row.layer.step,
                number: buffer.layer_number_from(data_layer, row.layer.point),
            };
            *out = self.read(field, layer, batch.point(number, row.point(number)));
        }
    }

    /// What a possible read gives, on any rank's part of the field or beyond its edges.
    fn read(&self, field: FieldId, layer: LayerIndex, at: Point) -> f64 {
        let program = self.operands.site.program();
        let buffer = self.operands.fields[field];
        // SAFETY: this is the field's buffer, and `new` was promised that nothing writes it.
        let on_the_grid = |at| unsafe { self.remote.read(field, buffer, layer, at) };
        program.fields[field].value_at(at, &program.grid, on_the_grid)
    }
}

/// Fills the part of a row from `start` on that reads adjacent points of this rank, which is quick. Gives that part.
///
/// # Safety
/// Nothing writes the buffer meanwhile.
unsafe fn fill_from_owned(
    buffer: &Buffer,
    layer: LayerIndex,
    offsets: Offsets,
    start: Point,
    out: &mut [f64],
) -> Range<usize> {
    let is_adjacent = buffer.spec.axes[X] && matches!(offsets.0[X], Offset::By(_));
    let mut read = buffer.project(Region::at(offsets.from(start)));
    read.hi[X] = read.lo[X] + out.len() as i64;
    let owned = read.intersect(&buffer.owned());
    if !is_adjacent || owned.is_empty() {
        return 0..0;
    }
    let part = (owned.lo[X] - read.lo[X]) as usize..(owned.hi[X] - read.lo[X]) as usize;
    let layer = buffer.untyped_layer(HOME, layer);
    // SAFETY: this rank owns these points, and the caller keeps writers away.
    unsafe { layer.read_row(owned.lo, &mut out[part.clone()]) };
    part
}
