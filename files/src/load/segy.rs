//! The traces of a SEG-Y file. Samples run along the first axis, and traces fill the others in C order.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMutD, Axis, Dimension, s};
use stencilc_compiler::program::Real;

use crate::dtype::{Dtype, Kind};
use crate::fit::{Wanted, describe};
use crate::npy::name_early_end;
use crate::refusal::invalid;
use crate::segy::{FILE_HEADER_BYTES, TEXT_BYTES, TRACE_HEADER_BYTES, file, trace};
use crate::target::{Target, for_each_box};

/// Neighbouring traces are turned together, so that they fill whole cache lines of the field.
const BLOCK_TRACES: usize = 256;
const BLOCK_SAMPLES: usize = 1 << 20;
/// The traces of a block are read in pieces that stay in cache.
const READ_BYTES: usize = 1 << 17;

pub struct Traces {
    file: File,
    dtype: Dtype,
    /// Where the first trace's header starts.
    start: u64,
    samples: usize,
    count: usize,
}

fn number(header: &[u8], field: Range<usize>, big_endian: bool) -> usize {
    let push = |value: usize, &byte: &u8| value << 8 | usize::from(byte);
    if big_endian {
        header[field].iter().fold(0, push)
    } else {
        header[field].iter().rev().fold(0, push)
    }
}

fn read_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes).map_err(name_early_end)
}

fn sample_type(code: usize, big_endian: bool) -> Option<Dtype> {
    let (kind, bytes) = match code {
        1 => (Kind::Ibm, 4),
        2 => (Kind::Int, 4),
        3 => (Kind::Int, 2),
        5 => (Kind::Float, 4),
        6 => (Kind::Float, 8),
        8 => (Kind::Int, 1),
        9 => (Kind::Int, 8),
        10 => (Kind::Uint, 4),
        11 => (Kind::Uint, 2),
        12 => (Kind::Uint, 8),
        16 => (Kind::Uint, 1),
        _ => return None,
    };
    Some(Dtype {
        kind,
        bytes,
        big_endian,
    })
}

/// The items of a list come before it.
fn sample_axis(wanted: &Wanted) -> usize {
    usize::from(wanted.is_list && !wanted.transposed && wanted.axes.len() > 1)
}

impl Traces {
    pub fn open(file: File) -> io::Result<Traces> {
        let (mut header, length) = ([0; FILE_HEADER_BYTES], file.metadata()?.len());
        if length < (FILE_HEADER_BYTES + TRACE_HEADER_BYTES) as u64 {
            return Err(invalid(format!(
                "its {length} bytes are too few for the headers of SEG-Y and one trace"
            )));
        }
        read_at(&file, 0, &mut header)?;
        // Few files state their byte order, but every code of a format is below 256.
        let big_endian = header[file::FORMAT.start] == 0;
        let field = |field| number(&header, field, big_endian);
        let dtype = sample_type(field(file::FORMAT), big_endian).ok_or_else(|| {
            invalid(format!(
                "it is not SEG-Y, or its samples have the unknown format {}",
                field(file::FORMAT)
            ))
        })?;
        let start = (FILE_HEADER_BYTES + TEXT_BYTES * field(file::MORE_TEXTS)) as u64;
        // Before revision 1 that field was unassigned, and may hold anything.
        let start = if field(file::REVISION) == 0 && start >= length {
            FILE_HEADER_BYTES as u64
        } else {
            start
        };
        let mut first = [0; TRACE_HEADER_BYTES];
        read_at(&file, start, &mut first)?;
        let long_samples = if header[file::REVISION].contains(&2) {
            field(file::LONG_SAMPLES)
        } else {
            0
        };
        let stated = [
            long_samples,
            field(file::SAMPLES),
            number(&first, trace::SAMPLES, big_endian),
        ];
        let samples = stated.into_iter().find(|&samples| samples > 0);
        let samples = samples
            .ok_or_else(|| invalid("its headers do not say how many samples a trace has"))?;
        let (data, each) = (
            length - start,
            (TRACE_HEADER_BYTES + samples * dtype.bytes) as u64,
        );
        if !data.is_multiple_of(each) {
            return Err(invalid(format!(
                "it is cut short, or its traces differ in length: they have {data} bytes, and one of {samples} samples \
                 takes {each}"
            )));
        }
        Ok(Traces {
            file,
            dtype,
            start,
            samples,
            count: (data / each) as usize,
        })
    }

    fn trace_bytes(&self) -> usize {
        TRACE_HEADER_BYTES + self.samples * self.dtype.bytes
    }

    fn offset(&self, trace: usize) -> u64 {
        self.start + trace as u64 * self.trace_bytes() as u64
    }

    fn header_field(&self, trace: usize, field: Range<usize>) -> io::Result<usize> {
        let mut header = [0; TRACE_HEADER_BYTES];
        read_at(&self.file, self.offset(trace), &mut header)
            .map(|()| number(&header, field, self.dtype.big_endian))
    }

    /// Whether the numbers in the headers say that the first line has this many traces.
    fn has_lines_of(&self, traces: usize) -> io::Result<bool> {
        for field in [trace::INLINE, trace::CROSSLINE] {
            let [first, last, next] =
                [0, traces - 1, traces].map(|at| self.header_field(at, field.clone()));
            let last = last?;
            if first? == last && next? != last {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn shape(&self, wanted: &Wanted) -> io::Result<Vec<usize>> {
        let (mut others, axis) = (wanted.sizes(), sample_axis(wanted));
        let holds_samples =
            axis < others.len() && others.remove(axis).is_none_or(|size| size == self.samples);
        let fills =
            |sizes: &Vec<usize>| holds_samples && sizes.iter().product::<usize>() == self.count;
        let Some(mut shape) = others
            .into_iter()
            .collect::<Option<Vec<usize>>>()
            .filter(fills)
        else {
            return Ok(vec![self.samples, self.count]);
        };
        // The count of traces alone would let the axes of a volume be mistaken for each other.
        if let [lines @ 2..=usize::MAX, traces @ 2..=usize::MAX] = shape[..]
            && lines != traces
            && self.has_lines_of(lines)?
        {
            let field = describe(wanted.name, &wanted.axes);
            return Err(invalid(format!(
                "it has {traces} lines of {lines} traces of {} samples, but {field}",
                self.samples
            )));
        }
        shape.insert(axis, self.samples);
        Ok(shape)
    }

    pub fn read<T: Real>(
        &self,
        wanted: &Wanted,
        shape: &[usize],
        target: &mut dyn Target<T>,
    ) -> io::Result<()> {
        let axis = Some(sample_axis(wanted))
            .filter(|&axis| shape[axis] == self.samples)
            .unwrap_or(0);
        for_each_box(target, shape, |origin, view| {
            self.read_box(axis, shape, origin, view)
        })
    }

    fn read_box<T: Real>(
        &self,
        axis: usize,
        shape: &[usize],
        origin: &[usize],
        view: ArrayViewMutD<T>,
    ) -> io::Result<()> {
        let order: Vec<usize> = [axis]
            .into_iter()
            .chain((0..shape.len()).filter(|&other| other != axis))
            .collect();
        let [mut shape, mut origin] =
            [shape, origin].map(|all| order.iter().map(|&at| all[at]).collect::<Vec<_>>());
        let mut view = view.permuted_axes(order);
        if view.ndim() == 1 {
            view.insert_axis_inplace(Axis(1));
            shape.push(1);
            origin.push(0);
        }
        let (lines, mut buffers) = (
            view.shape()[1..view.ndim() - 1].to_vec(),
            (Vec::new(), Vec::new()),
        );
        for index in ndarray::indices(lines) {
            let mut line = view.view_mut();
            index
                .slice()
                .iter()
                .for_each(|&at| line.index_axis_inplace(Axis(1), at));
            let at = index
                .slice()
                .iter()
                .chain(&[0])
                .zip(&origin[1..])
                .map(|(at, start)| start + at);
            let first = at
                .zip(&shape[1..])
                .fold(0, |trace, (at, size)| trace * size + at);
            self.read_line(
                [origin[0], first],
                line.into_dimensionality().expect("two axes are left"),
                &mut buffers,
            )?;
        }
        Ok(())
    }

    /// Fills a column of `out` from each trace, starting at this sample and trace.
    fn read_line<T: Real>(
        &self,
        [first_sample, mut next]: [usize; 2],
        mut out: ArrayViewMut2<T>,
        (raw, values): &mut (Vec<u8>, Vec<T>),
    ) -> io::Result<()> {
        let (samples, each, big_endian) = (out.nrows(), self.trace_bytes(), self.dtype.big_endian);
        let stated = self.header_field(0, trace::SAMPLES)?;
        // An odd number of cache lines apart, or the traces would compete for a few sets of the cache.
        let stride = (samples.div_ceil(16) | 1) * 16;
        for mut block in
            out.axis_chunks_iter_mut(Axis(1), (BLOCK_SAMPLES / stride).clamp(1, BLOCK_TRACES))
        {
            values.resize(block.ncols() * stride, T::default());
            for piece in values.chunks_mut(stride * READ_BYTES.div_ceil(each)) {
                raw.resize(piece.len() / stride * each, 0);
                read_at(&self.file, self.offset(next), raw)?;
                for (bytes, values) in raw.chunks(each).zip(piece.chunks_mut(stride)) {
                    next += 1;
                    if ![stated, 0, self.samples].contains(&number(
                        bytes,
                        trace::SAMPLES,
                        big_endian,
                    )) {
                        return Err(invalid(format!(
                            "trace {next} has another length than the first"
                        )));
                    }
                    self.dtype.decode(
                        &bytes[TRACE_HEADER_BYTES + first_sample * self.dtype.bytes..],
                        &mut values[..samples],
                    );
                }
            }
            let traces =
                ArrayView2::from_shape((block.ncols(), stride), values).expect("the lengths agree");
            let columns = traces.slice(s![.., ..samples]);
            block
                .rows_mut()
                .into_iter()
                .zip(columns.columns())
                .for_each(|(mut row, column)| row.assign(&column));
        }
        Ok(())
    }
}
