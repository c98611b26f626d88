//! A GIF whose frames share one scale. That depends on them all, so their values wait in a scratch file.
//!
//! The file notes the step of each frame, so that a later run can go on with it. The values of its frames are gone by
//! then, so if the scale has to widen, their colours are moved to the new one.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use gif::{
    AnyExtension, ColorOutput, DecodeOptions, Encoder, Extension, Frame, MemoryLimit, Repeat,
};
use ndarray::ArrayViewD;
use stencilc_compiler::program::{Precision, Real};

use super::history::History;
use super::labels::Array;
use super::picture::{Painter, size_of_picture};
use super::scale::{Range, Scale};
use crate::atomic::{self, Survives};
use crate::dtype::Dtype;
use crate::npy::{self, BUFFER_BYTES, Header};
use crate::refusal::{invalid, other_frames};
use crate::slabs::Slabs;
use crate::target::zeros;

const HUNDREDTHS_A_FRAME: u16 = 5;
/// Names the application extension that holds the steps of the frames, as little-endian u64.
const STEPS_LABEL: &[u8] = b"STENCILC1.0";

pub struct Movie {
    path: PathBuf,
    scratch: File,
    shape: Vec<usize>,
    precision: Precision,
    range: Range,
    /// The frames in the scratch file.
    frames: usize,
    /// Their steps. A single picture has none.
    times: Vec<u64>,
    /// The movie that this one goes on from, with the steps of the frames that it keeps.
    earlier: Option<Earlier>,
}

/// A movie that stencilc has written.
struct Earlier {
    file: File,
    size: [usize; 2],
    scale: Scale,
    times: Vec<u64>,
}

fn decoder(file: &File) -> io::Result<gif::Decoder<BufReader<&File>>> {
    let mut reader = BufReader::new(file);
    reader.rewind()?;
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    options.set_memory_limit(MemoryLimit::Unlimited);
    options.read_info(reader).map_err(|_| other_frames())
}

impl Earlier {
    /// `None` for any other file, and for a single picture.
    fn open(path: &Path) -> io::Result<Option<Earlier>> {
        if !path.is_file() {
            return Ok(None);
        }
        let file = File::open(path)?;
        let extensions = leading_extensions(BufReader::new(&file)).unwrap_or_default();
        let scale = extensions
            .iter()
            .find_map(|bytes| Painter::scale_in(std::str::from_utf8(bytes).ok()?));
        let Some(scale) = scale else { return Ok(None) };
        let mut decoder = decoder(&file)?;
        let size = [decoder.height().into(), decoder.width().into()];
        let times = match extensions
            .iter()
            .find_map(|bytes| bytes.strip_prefix(STEPS_LABEL))
        {
            Some(bytes) => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| u64::from_le_bytes(bytes))
                .collect(),
            // Without steps, all its frames count as earlier than any run.
            None => {
                let mut times = Vec::new();
                while decoder
                    .next_frame_info()
                    .map_err(|_| other_frames())?
                    .is_some()
                {
                    times.push(0);
                }
                if times.len() > 1 {
                    times
                } else {
                    return Ok(None);
                }
            }
        };
        drop(decoder);
        Ok(Some(Earlier {
            file,
            size,
            scale,
            times,
        }))
    }
}

/// The data of each extension before the first frame of a GIF. The decoder passes over them.
fn leading_extensions(mut reader: impl Read) -> io::Result<Vec<Vec<u8>>> {
    const EXTENSION: u8 = 0x21;
    let mut read = |length: usize| {
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let flags = read(13)?[10];
    if flags & 0x80 != 0 {
        // The palette.
        read(3 << (1 + (flags & 7)))?;
    }
    let mut extensions = Vec::new();
    while read(2)?[0] == EXTENSION {
        let mut data = Vec::new();
        while let length @ 1.. = read(1)?[0] {
            data.extend(read(length.into())?);
        }
        extensions.push(data);
    }
    Ok(extensions)
}

impl Movie {
    /// Whether there is a movie that a run could go on with.
    pub fn is_at(path: &Path) -> io::Result<bool> {
        Ok(Earlier::open(path)?.is_some())
    }

    /// Also tells whether it is to replace earlier results.
    pub fn new(
        path: &Path,
        frame: &Array,
        range: Range,
        history: History,
    ) -> io::Result<(Movie, bool)> {
        let size = size_of_picture(&frame.shape);
        if size.iter().any(|&side| side > u16::MAX.into()) {
            return Err(invalid(
                "a GIF has at most 65,535 pixels a side; keep fewer, as in `u[every 2]`",
            ));
        }
        let mut earlier = if history == History::None {
            None
        } else {
            Earlier::open(path)?
        };
        let mut replaces_results = path.is_file();
        if let Some(earlier) = &mut earlier {
            if earlier.size != size {
                return Err(other_frames());
            }
            let kept = history.kept_of(&earlier.times)?;
            earlier.times.truncate(kept.count);
            replaces_results = kept.others_are_results;
        }
        let movie = Movie {
            path: std::path::absolute(path)?,
            scratch: atomic::scratch_for(path)?,
            shape: frame.shape.clone(),
            precision: frame.precision,
            range,
            frames: 0,
            times: Vec::new(),
            earlier,
        };
        Ok((movie, replaces_results))
    }

    /// Frames of one step may follow each other, as when a caller changes a field between them.
    pub fn begin_frame(&mut self, t: u64) {
        self.frames = self.times.len();
        if let Some(earlier) = &mut self.earlier {
            earlier.times.retain(|&time| time < t);
        }
    }

    pub fn write<T: Real>(&mut self, values: &dyn Slabs<T>) -> io::Result<()> {
        let start = self.frames * self.shape.iter().product::<usize>() * size_of::<T>();
        self.scratch.seek(io::SeekFrom::Start(start as u64))?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &self.scratch);
        values.for_each_slab(&mut |slab| npy::write_data(&mut writer, slab))?;
        writer.into_inner()?;
        self.frames += 1;
        Ok(())
    }

    pub fn end_frame(&mut self, t: u64) {
        self.times.push(t);
    }

    pub fn finish(self) -> io::Result<()> {
        atomic::replace(&self.path, Survives::Kill, |file| self.encode(file))
    }

    fn encode(&self, writer: &mut dyn Write) -> io::Result<()> {
        let failed = |cause| match cause {
            gif::EncodingError::Io(cause) => cause,
            other => io::Error::other(other),
        };
        let earlier = self
            .earlier
            .as_ref()
            .filter(|earlier| !earlier.times.is_empty());
        let mut scale = Scale::of(&Frames(self), self.range)?;
        if let Some(earlier) = earlier.filter(|_| !matches!(self.range, Range::Between(..))) {
            scale = Scale {
                low: scale.low.min(earlier.scale.low),
                high: scale.high.max(earlier.scale.high),
            };
        }
        let painter = Painter::with_scale(&self.shape, scale, self.range);
        let [height, width] = painter.size.map(|side| side as u16);
        let mut encoder = Encoder::new(writer, width, height, &painter.palette).map_err(failed)?;
        encoder.set_repeat(Repeat::Infinite).map_err(failed)?;
        encoder
            .write_raw_extension(
                AnyExtension::from(Extension::Comment),
                &[painter.comment().as_bytes()],
            )
            .map_err(failed)?;
        if !self.times.is_empty() {
            let times = earlier
                .iter()
                .flat_map(|earlier| &earlier.times)
                .chain(&self.times);
            let bytes: Vec<u8> = times.flat_map(|time| time.to_le_bytes()).collect();
            encoder
                .write_raw_extension(
                    AnyExtension::from(Extension::Application),
                    &[STEPS_LABEL, &bytes],
                )
                .map_err(failed)?;
        }

        let mut add = |pixels: Vec<u8>| {
            let frame = Frame {
                width,
                height,
                delay: HUNDREDTHS_A_FRAME,
                buffer: pixels.into(),
                ..Frame::default()
            };
            encoder.write_frame(&frame).map_err(failed)
        };
        if let Some(earlier) = earlier {
            let mut decoder = decoder(&earlier.file)?;
            for _ in &earlier.times {
                let frame = decoder.read_next_frame().ok().flatten();
                let frame = frame
                    .filter(|frame| frame.width == width && frame.height == height)
                    .ok_or_else(other_frames)?;
                let mut pixels = Vec::new();
                painter.repaint(&mut pixels, &frame.buffer, earlier.scale)?;
                add(pixels)?;
            }
        }
        Frames(self).for_each_slab(&mut |values| {
            let mut pixels = Vec::new();
            painter.paint(&mut pixels, &values)?;
            add(pixels)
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

    fn for_each_slab(
        &self,
        visit: &mut dyn FnMut(ArrayViewD<f64>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Movie {
            scratch,
            shape,
            precision,
            frames,
            ..
        } = self.0;
        let header = Header::of_raw(shape.clone(), Dtype::new(npy::descr(*precision))?);
        let (mut reader, mut values) = (
            BufReader::with_capacity(BUFFER_BYTES, scratch),
            zeros(shape)?,
        );
        reader.rewind()?;
        (0..*frames).try_for_each(|_| {
            header
                .read_all(&mut reader, values.view_mut())
                .and_then(|()| visit(values.view()))
        })
    }
}
