//! The traces of a SEG-Y file. Samples run along the first axis, and traces fill the others.

mod geometry;
mod layout;

use std::fs::File;
use std::io;
use std::sync::OnceLock;

use ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMutD, Axis, Dimension, s};

use self::geometry::SurveyGeometry;
use self::layout::{TraceLayout, number, read_at};
use crate::destination::{Destination, for_each_box};
use crate::element::Stored;
use crate::fit::{Wanted, describe};
use crate::refusal::invalid;
use crate::segy::trace;

/// Neighbouring traces are turned together, so that they fill whole cache lines of the field.
const BLOCK_TRACES: usize = 256;
const BLOCK_SAMPLES: usize = 1 << 20;
/// The traces of a block are read in pieces that stay in cache.
const READ_BYTES: usize = 1 << 17;

pub struct Traces {
    file: File,
    layout: TraceLayout,
    /// It takes every header to find, so it is read only for a volume.
    geometry: OnceLock<Option<SurveyGeometry>>,
}

/// The items of a list come before it.
fn sample_axis(wanted: &Wanted) -> usize {
    usize::from(wanted.is_list && !wanted.transposed && wanted.axes.len() > 1)
}

impl Traces {
    pub fn open(file: File) -> io::Result<Traces> {
        let layout = TraceLayout::of(&file)?;
        Ok(Traces {
            file,
            layout,
            geometry: OnceLock::new(),
        })
    }

    /// The sizes of the wanted axes beside that of the samples, if the traces fill them.
    fn trace_axes(&self, wanted: &Wanted) -> Option<Vec<usize>> {
        let mut sizes = wanted.sizes();
        let axis = sample_axis(wanted);
        if axis >= sizes.len()
            || sizes
                .remove(axis)
                .is_some_and(|size| size != self.layout.samples)
        {
            return None;
        }
        let sizes: Vec<usize> = sizes.into_iter().collect::<Option<_>>()?;
        (sizes.iter().product::<usize>() == self.layout.count()).then_some(sizes)
    }

    /// For each place of the axes beside that of the samples, in C order, the number of its trace.
    fn order(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let as_in_the_file = || (0..self.layout.count()).collect();
        let mut sizes = self.trace_axes(wanted).unwrap_or_default();
        sizes.retain(|&size| size > 1);
        if sizes.len() < 2 {
            return Ok(as_in_the_file());
        }
        if self.geometry.get().is_none() {
            let geometry = SurveyGeometry::read(&self.file, &self.layout)?;
            self.geometry.get_or_init(|| geometry);
        }
        let Some(Some(geometry)) = self.geometry.get() else {
            return Ok(as_in_the_file());
        };
        geometry.arrange(&sizes).ok_or_else(|| {
            invalid(format!(
                "by its inline and crossline numbers it has {} of {} samples, but {}",
                geometry.describe(),
                self.layout.samples,
                describe(wanted.name, &wanted.axes)
            ))
        })
    }

    pub fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let Some(mut shape) = self.trace_axes(wanted) else {
            return Ok(vec![self.layout.samples, self.layout.count()]);
        };
        self.order(wanted)?;
        shape.insert(sample_axis(wanted), self.layout.samples);
        Ok(shape)
    }

    pub fn read<T: Stored>(
        &self,
        wanted: &Wanted,
        shape: &[usize],
        destination: &mut dyn Destination<T>,
    ) -> io::Result<()> {
        let axis = if self.trace_axes(wanted).is_some() {
            sample_axis(wanted)
        } else {
            0
        };
        let mut reader = TraceReader {
            traces: self,
            order: self.order(wanted)?,
            raw: Vec::new(),
            values: Vec::new(),
            has_checked_lengths: false,
        };
        for_each_box(destination, shape, &mut |origin, view| {
            reader.read_box(axis, shape, origin, view)
        })
    }
}

struct TraceReader<'a, T> {
    traces: &'a Traces,
    /// As [`Traces::order`] gives it.
    order: Vec<usize>,
    /// Some traces as the file has them.
    raw: Vec<u8>,
    /// The samples of a block of traces.
    values: Vec<T>,
    has_checked_lengths: bool,
}

impl<T: Stored> TraceReader<'_, T> {
    /// Fills `view`, the box at `origin` of an array of this `shape`, whose samples run along `axis`.
    fn read_box(
        &mut self,
        axis: usize,
        shape: &[usize],
        origin: &[usize],
        view: ArrayViewMutD<T>,
    ) -> io::Result<()> {
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        axes[..=axis].rotate_right(1);
        let mut shape: Vec<usize> = axes.iter().map(|&axis| shape[axis]).collect();
        let mut origin: Vec<usize> = axes.iter().map(|&axis| origin[axis]).collect();
        let mut view = view.permuted_axes(axes);
        if view.ndim() == 1 {
            view.insert_axis_inplace(Axis(1));
            shape.push(1);
            origin.push(0);
        }
        let last = view.ndim() - 1;
        for index in ndarray::indices(view.shape()[1..last].to_vec()) {
            let mut line = view.view_mut();
            let mut place = 0;
            for (axis, &at) in (1..).zip(index.slice()) {
                line.index_axis_inplace(Axis(1), at);
                place = place * shape[axis] + origin[axis] + at;
            }
            let place = place * shape[last] + origin[last];
            self.read_line(
                origin[0],
                place,
                line.into_dimensionality().expect("two axes are left"),
            )?;
        }
        Ok(())
    }

    /// Fills each column of `out` from a trace, starting at this sample and this place of the order.
    fn read_line(
        &mut self,
        first_sample: usize,
        mut place: usize,
        mut out: ArrayViewMut2<T>,
    ) -> io::Result<()> {
        let Traces { file, layout, .. } = self.traces;
        let samples = out.nrows();
        let trace_bytes = layout.trace_bytes();
        let skipped_bytes = layout.header_bytes + first_sample * layout.dtype.bytes;
        // An odd number of cache lines apart, or the traces would compete for a few sets of the cache.
        let stride = (samples.div_ceil(16) | 1) * 16;
        for mut block in
            out.axis_chunks_iter_mut(Axis(1), (BLOCK_SAMPLES / stride).clamp(1, BLOCK_TRACES))
        {
            let count = block.ncols();
            self.values.resize(count * stride, T::default());
            let mut columns = self.values.chunks_mut(stride);
            let runs = self.order[place..place + count].chunk_by(|&trace, &next| next == trace + 1);
            for piece in runs.flat_map(|run| run.chunks(READ_BYTES.div_ceil(trace_bytes))) {
                self.raw.resize(piece.len() * trace_bytes, 0);
                read_at(file, layout.offset(piece[0]), &mut self.raw)?;
                for (bytes, column) in self.raw.chunks(trace_bytes).zip(&mut columns) {
                    let stated = number(bytes, trace::SAMPLES, layout.dtype.big_endian);
                    if stated != 0 && stated != layout.samples && !self.has_checked_lengths {
                        layout.check_lengths(file)?;
                        self.has_checked_lengths = true;
                    }
                    layout
                        .dtype
                        .decode(&bytes[skipped_bytes..], &mut column[..samples]);
                }
            }
            place += count;
            let traces =
                ArrayView2::from_shape((count, stride), &self.values).expect("the lengths agree");
            for (mut row, column) in block
                .rows_mut()
                .into_iter()
                .zip(traces.slice(s![.., ..samples]).columns())
            {
                row.assign(&column);
            }
        }
        Ok(())
    }
}
