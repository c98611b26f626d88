//! Classic NetCDF with 64-bit offsets: a header, the coordinates, and one variable, whose size then has no limit.
//!
//! Invariant: the header of a growing file counts a frame only once all of it is there.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use stencilc_compiler::program::{Precision, Real};

use super::labels::{Labels, TIME};
use crate::atomic::{self, Survives};
use crate::npy::{BUFFER_BYTES, write_big_endian};
use crate::refusal::{invalid, other_frames};
use crate::slabs::Slabs;

const MAGIC: &[u8] = b"CDF\x02";
const DIMENSIONS: u32 = 10;
const VARIABLES: u32 = 11;
const NC_INT: u32 = 4;
const NC_FLOAT: u32 = 5;
const NC_DOUBLE: u32 = 6;
const NO_ATTRIBUTES: [u8; 8] = [0; 8];
/// Steps are doubles, because the format's integers end at 2^31.
const TIME_BYTES: u64 = 8;

/// The axis that grows has no coordinates yet, and must be the first.
struct Axis<'a> {
    name: &'a str,
    coordinates: Vec<u64>,
}

struct Variable<'a> {
    name: &'a str,
    axes: Vec<u32>,
    kind: u32,
    /// Of one frame, if it grows.
    bytes: u64,
    grows: bool,
}

fn axes<'a>(labels: &'a Labels, shape: &[usize]) -> impl Iterator<Item = Axis<'a>> {
    labels
        .dimensions
        .iter()
        .zip(shape)
        .map(|(own, &size)| Axis { name: &own.name, coordinates: own.coordinates(size).collect() })
}

fn put_name(out: &mut Vec<u8>, name: &str) {
    out.extend((name.len() as u32).to_be_bytes().iter().chain(name.as_bytes()));
    out.resize(out.len().next_multiple_of(4), 0);
}

/// All that comes before the values, or before the first frame.
fn preamble(name: &str, axes: &[Axis], precision: Precision) -> io::Result<Vec<u8>> {
    if let Some(axis) = axes.iter().skip(1).find(|axis| axis.coordinates.is_empty()) {
        return Err(invalid(format!("`{}` has no points, which NetCDF allows only of a first axis", axis.name)));
    }
    let coordinate = |at: usize| {
        let (kind, each) = if axes[at].name == TIME { (NC_DOUBLE, TIME_BYTES) } else { (NC_INT, 4) };
        let size = axes[at].coordinates.len() as u64;
        Variable { name: axes[at].name, axes: vec![at as u32], kind, bytes: each * size.max(1), grows: size == 0 }
    };
    let mut variables: Vec<_> = (0..axes.len()).map(coordinate).collect();
    variables.push(Variable {
        name,
        axes: (0..axes.len() as u32).collect(),
        kind: if precision == Precision::F32 { NC_FLOAT } else { NC_DOUBLE },
        bytes: axes.iter().map(|axis| axis.coordinates.len().max(1) as u64).product::<u64>() * precision.bytes() as u64,
        grows: variables.iter().any(|variable| variable.grows),
    });
    variables.sort_by_key(|variable| variable.grows);
    let mut out = header(axes, &variables, header(axes, &variables, 0).len() as u64);
    for axis in axes {
        for &coordinate in &axis.coordinates {
            match axis.name {
                TIME => out.extend((coordinate as f64).to_be_bytes()),
                name => out.extend(
                    i32::try_from(coordinate)
                        .map_err(|_| invalid(format!("`{name}` is too long for NetCDF")))?
                        .to_be_bytes(),
                ),
            }
        }
    }
    Ok(out)
}

/// It counts no frames. The variables follow each other from `offset` on.
fn header(axes: &[Axis], variables: &[Variable], mut offset: u64) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    let put = |out: &mut Vec<u8>, words: &[u32]| out.extend(words.iter().flat_map(|word| word.to_be_bytes()));
    put(&mut out, &[0, if axes.is_empty() { 0 } else { DIMENSIONS }, axes.len() as u32]);
    for axis in axes {
        put_name(&mut out, axis.name);
        put(&mut out, &[axis.coordinates.len() as u32]);
    }
    out.extend(NO_ATTRIBUTES);
    put(&mut out, &[VARIABLES, variables.len() as u32]);
    for variable in variables {
        put_name(&mut out, variable.name);
        put(&mut out, &[&[variable.axes.len() as u32], &variable.axes[..]].concat());
        out.extend(NO_ATTRIBUTES);
        put(&mut out, &[variable.kind, variable.bytes.try_into().unwrap_or(u32::MAX)]);
        out.extend(offset.to_be_bytes());
        offset += variable.bytes;
    }
    out
}

pub fn write<T: Real>(writer: &mut dyn Write, labels: &Labels, values: &dyn Slabs<T>) -> io::Result<()> {
    writer.write_all(&preamble(
        &labels.variable(),
        &axes(labels, values.shape()).collect::<Vec<_>>(),
        T::PRECISION,
    )?)?;
    values.for_each_slab(&mut |slab| write_big_endian(writer, slab))
}

/// A file with one more axis first, `t`. Each frame is its step and then its values.
pub struct Growing {
    file: File,
    start: u64,
    frame_bytes: u64,
    times: Vec<u64>,
}

impl Growing {
    pub fn open(
        path: &Path,
        labels: &Labels,
        shape: &[usize],
        precision: Precision,
        kept_until: Option<u64>,
    ) -> io::Result<Growing> {
        if !atomic::replaces(path) {
            return Err(invalid("only a regular file can grow"));
        }
        let axes: Vec<_> =
            [Axis { name: TIME, coordinates: Vec::new() }].into_iter().chain(axes(labels, shape)).collect();
        let preamble = preamble(&labels.variable(), &axes, precision)?;
        if kept_until.is_none() {
            atomic::replace(path, Survives::Kill, |file| file.write_all(&preamble))?;
        }
        let frame_bytes = TIME_BYTES + (shape.iter().product::<usize>() * precision.bytes()) as u64;
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut growing = Growing { file, start: preamble.len() as u64, frame_bytes, times: Vec::new() };
        kept_until.map_or(Ok(()), |last| growing.read_times(&preamble, last)).map(|()| growing)
    }

    fn read_times(&mut self, preamble: &[u8], last: u64) -> io::Result<()> {
        let mut found = vec![0; preamble.len()];
        self.file.read_exact(&mut found).map_err(|_| other_frames())?;
        let count: [u8; 4] = std::array::from_fn(|at| std::mem::take(&mut found[MAGIC.len() + at]));
        if found != preamble {
            return Err(other_frames());
        }
        let present = (self.file.metadata()?.len() - self.start) / self.frame_bytes;
        for frame in 0..present.min(u32::from_be_bytes(count).into()) {
            let mut time = [0; TIME_BYTES as usize];
            self.file.seek(SeekFrom::Start(self.start + frame * self.frame_bytes))?;
            self.file.read_exact(&mut time)?;
            self.times.push(f64::from_be_bytes(time) as u64);
        }
        self.times.truncate(self.times.partition_point(|&t| t <= last));
        self.count_frames()
    }

    fn end(&self) -> u64 {
        self.start + self.times.len() as u64 * self.frame_bytes
    }

    fn count_frames(&mut self) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(MAGIC.len() as u64))?;
        self.file.write_all(&(self.times.len() as u32).to_be_bytes())?;
        self.file.set_len(self.end())
    }

    pub fn add<T: Real>(&mut self, t: u64, values: &dyn Slabs<T>) -> io::Result<()> {
        if self.times.last().is_some_and(|&last| last >= t) {
            self.times.retain(|&earlier| earlier < t);
            self.count_frames()?;
        }
        self.file.seek(SeekFrom::Start(self.end()))?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &self.file);
        writer.write_all(&(t as f64).to_be_bytes())?;
        values.for_each_slab(&mut |slab| write_big_endian(&mut writer, slab))?;
        writer.into_inner()?;
        self.times.push(t);
        self.count_frames()
    }

    pub fn finish(self) -> io::Result<()> {
        atomic::close(self.file)
    }
}
