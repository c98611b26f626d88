//! A GIF whose frames share one scale. That depends on them all, so their values wait in a scratch file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use gif::{AnyExtension, Encoder, Extension, Frame, Repeat};
use ndarray::ArrayViewD;
use stencilc_compiler::program::{Precision, Real};

use super::picture::{Painter, size_of_picture};
use super::scale::Range;
use crate::atomic::{self, Survives};
use crate::dtype::Dtype;
use crate::npy::{self, BUFFER_BYTES, Header};
use crate::refusal::invalid;
use crate::slabs::Slabs;
use crate::target::zeros;

const HUNDREDTHS_A_FRAME: u16 = 5;

pub struct Movie {
    path: PathBuf,
    scratch: File,
    shape: Vec<usize>,
    precision: Precision,
    range: Range,
    frames: usize,
}

impl Movie {
    pub fn new(path: &Path, shape: &[usize], precision: Precision, range: Range) -> io::Result<Movie> {
        if size_of_picture(shape).iter().any(|&side| side > u16::MAX.into()) {
            return Err(invalid("a GIF has at most 65,535 pixels a side; keep fewer, as in `u[every 2]`"));
        }
        let (scratch, path) = (atomic::scratch_for(path)?, std::path::absolute(path)?);
        Ok(Movie { path, scratch, shape: shape.to_vec(), precision, range, frames: 0 })
    }

    pub fn add<T: Real>(&mut self, values: &dyn Slabs<T>) -> io::Result<()> {
        let start = self.frames * self.shape.iter().product::<usize>() * size_of::<T>();
        self.scratch.seek(io::SeekFrom::Start(start as u64))?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &self.scratch);
        values.for_each_slab(&mut |slab| npy::write_data(&mut writer, slab))?;
        writer.into_inner()?;
        self.frames += 1;
        Ok(())
    }

    /// Without a frame there is no file.
    pub fn finish(self) -> io::Result<()> {
        if self.frames == 0 { Ok(()) } else { atomic::replace(&self.path, Survives::Kill, |file| self.encode(file)) }
    }

    fn encode(&self, writer: &mut dyn Write) -> io::Result<()> {
        let failed = |cause| match cause {
            gif::EncodingError::Io(cause) => cause,
            other => io::Error::other(other),
        };
        let painter = Painter::new(&self.shape, &Frames(self), self.range)?;
        let [height, width] = painter.size.map(|side| side as u16);
        let mut encoder = Encoder::new(writer, width, height, &painter.palette).map_err(failed)?;
        encoder.set_repeat(Repeat::Infinite).map_err(failed)?;
        encoder
            .write_raw_extension(AnyExtension::from(Extension::Comment), &[painter.comment().as_bytes()])
            .map_err(failed)?;
        Frames(self).for_each_slab(&mut |values| {
            let mut pixels = Vec::new();
            painter.paint(&mut pixels, &values)?;
            let frame = Frame { width, height, delay: HUNDREDTHS_A_FRAME, buffer: pixels.into(), ..Frame::default() };
            encoder.write_frame(&frame).map_err(failed)
        })?;
        encoder.into_inner().map(drop).map_err(failed)
    }
}

/// Each frame as a slab, and with the shape of one.
struct Frames<'a>(&'a Movie);

impl Slabs<f64> for Frames<'_> {
    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn for_each_slab(&self, visit: &mut dyn FnMut(ArrayViewD<f64>) -> io::Result<()>) -> io::Result<()> {
        let Movie { scratch, shape, precision, frames, .. } = self.0;
        let header = Header::of_raw(shape.clone(), Dtype::new(npy::descr(*precision))?);
        let (mut reader, mut values) = (BufReader::with_capacity(BUFFER_BYTES, scratch), zeros(shape)?);
        reader.rewind()?;
        (0..*frames)
            .try_for_each(|_| header.read_all(&mut reader, values.view_mut()).and_then(|()| visit(values.view())))
    }
}
