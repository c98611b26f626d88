//! A GIF whose frames share one scale. That depends on them all, so their values wait in a scratch file.
//!
//! The file notes the step of each frame, so that a later run can go on with it. The values of its frames are gone by
//! then, so if the scale has to widened, their colours are moved to the new one.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use gif::{
    ColorOutput, DecodeOptions, Encoder, EncodingError, Extension, Frame, MemoryLimit, Repeat,
};
use ndarray::ArrayViewD;
use stencilc_compiler::program::ElementType;

use super::history::History;
use super::labels::ArrayDescription;
use super::picture::{Painter, size_of_picture};
use super::scale::{Scale, ScaleChoice};
use crate::atomic::{self, Survives};
use crate::destination::zeros;
use crate::dtype::Dtype;
use crate::element::Stored;
use crate::npy::{self, BUFFER_BYTES, Header};
use crate::refusal::{invalid, other_frames};
use crate::slabs::Slabs;

const HUNDREDTHS_A_FRAME: u16 = 5;
/// Names the application extension that holds the steps of the frames, as little-endian u64.
const STEPS_LABEL: &[u8] = b"STENCILC1.0";

pub struct Movie {
    path: PathBuf,
    /// The values of this run's frames, one after the other.
    scratch: File,
    shape: Vec<usize>,
    element: ElementType,
    range: ScaleChoice,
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
    /// The height and the width.
    size: [usize; 2],
    scale: Scale,
    /// The step of each frame that is kept.
    times: Vec<u64>,
}

type GifEncoder<'a> = Encoder<&'a mut dyn Write>;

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
        let size = size_of_movie(&file)?;
        let times = match steps_in(&extensions) {
            Some(times) => times,
            None => match count_frames(&file)? {
                0 | 1 => return Ok(None),
                // Without steps, all its frames count as earlier than any run.
                frames => vec![0; frames],
            },
        };
        Ok(Some(Earlier {
            file,
            size,
            scale,
            times,
        }))
    }

    /// Adds the frames that are kept to a new movie.
    fn repaint(&self, painter: &Painter, encoder: &mut GifEncoder) -> io::Result<()> {
        let mut decoder = decoder(&self.file)?;
        for _ in &self.times {
            let Ok(Some(frame)) = decoder.read_next_frame() else {
                return Err(other_frames());
            };
            if [frame.height, frame.width].map(usize::from) != painter.size {
                return Err(other_frames());
            }
            let mut pixels = Vec::new();
            painter.repaint(&mut pixels, &frame.buffer, self.scale)?;
            add_frame(encoder, painter, pixels)?;
        }
        Ok(())
    }
}

fn size_of_movie(file: &File) -> io::Result<[usize; 2]> {
    let decoder = decoder(file)?;
    Ok([decoder.height().into(), decoder.width().into()])
}

fn count_frames(file: &File) -> io::Result<usize> {
    let mut decoder = decoder(file)?;
    let mut frames = 0;
    while decoder
        .next_frame_info()
        .map_err(|_| other_frames())?
        .is_some()
    {
        frames += 1;
    }
    Ok(frames)
}

fn steps_in(extensions: &[Vec<u8>]) -> Option<Vec<u64>> {
    let bytes = extensions
        .iter()
        .find_map(|bytes| bytes.strip_prefix(STEPS_LABEL))?;
    let (steps, _) = bytes.as_chunks();
    Some(steps.iter().map(|&step| u64::from_le_bytes(step)).collect())
}

/// The data of each extension before the first frame of a GIF. The decoder passes over them.
fn leading_extensions(mut reader: impl Read) -> io::Result<Vec<Vec<u8>>> {
    const EXTENSION: u8 = 0x21;
    const HEADER_BYTES: usize = 13;
    const HAS_PALETTE: u8 = 0x80;
    let mut read = |length: usize| {
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let flags = read(HEADER_BYTES)?[10];
    if flags & HAS_PALETTE != 0 {
        let colours = 2 << (flags & 7);
        read(3 * colours)?;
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
        frame: &ArrayDescription,
        range: ScaleChoice,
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
            element: frame.element,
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

    pub fn write<T: Stored>(&mut self, values: &dyn Slabs<T>) -> io::Result<()> {
        let start =
            self.frames * self.shape.iter().product::<usize>() * npy::saved_type(T::TYPE).bytes();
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
        let earlier = self
            .earlier
            .as_ref()
            .filter(|earlier| !earlier.times.is_empty());
        let mut scale = Scale::of(&Frames(self), self.range)?;
        if let Some(earlier) = earlier
            && !matches!(self.range, ScaleChoice::Between(..))
        {
            scale.low = scale.low.min(earlier.scale.low);
            scale.high = scale.high.max(earlier.scale.high);
        }
        let painter = Painter::new(&self.shape, scale, self.range);
        let mut encoder = self.begin_gif(writer, &painter).map_err(encoding_failure)?;
        if let Some(earlier) = earlier {
            earlier.repaint(&painter, &mut encoder)?;
        }
        Frames(self).for_each_slab(&mut |values| {
            let mut pixels = Vec::new();
            painter.paint(&mut pixels, &values)?;
            add_frame(&mut encoder, &painter, pixels)
        })?;
        encoder.into_inner().map_err(encoding_failure)?;
        Ok(())
    }

    /// Writes all that comes before the first frame.
    fn begin_gif<'a>(
        &self,
        writer: &'a mut dyn Write,
        painter: &Painter,
    ) -> Result<GifEncoder<'a>, EncodingError> {
        let [height, width] = painter.size.map(|side| side as u16);
        let mut encoder = Encoder::new(writer, width, height, &painter.palette)?;
        encoder.set_repeat(Repeat::Infinite)?;
        let comment = painter.comment();
        encoder.write_raw_extension(Extension::Comment.into(), &[comment.as_bytes()])?;
        if !self.times.is_empty() {
            let earlier_times = self.earlier.iter().flat_map(|earlier| &earlier.times);
            let mut bytes = Vec::new();
            for time in earlier_times.chain(&self.times) {
                bytes.extend(time.to_le_bytes());
            }
            encoder.write_raw_extension(Extension::Application.into(), &[STEPS_LABEL, &bytes])?;
        }
        Ok(encoder)
    }
}

fn add_frame(encoder: &mut GifEncoder, painter: &Painter, pixels: Vec<u8>) -> io::Result<()> {
    let [height, width] = painter.size.map(|side| side as u16);
    let frame = Frame {
        width,
        height,
        delay: HUNDREDTHS_A_FRAME,
        buffer: pixels.into(),
        ..Frame::default()
    };
    encoder.write_frame(&frame).map_err(encoding_failure)
}

fn encoding_failure(cause: EncodingError) -> io::Error {
    match cause {
        EncodingError::Io(cause) => cause,
        other => io::Error::other(other),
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
        let movie = self.0;
        let dtype = Dtype::new(npy::descr(movie.element))?;
        let header = Header::of_raw(movie.shape.clone(), dtype);
        let mut values = zeros(&movie.shape)?;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &movie.scratch);
        reader.rewind()?;
        for _ in 0..movie.frames {
            header.read_all(&mut reader, values.view_mut())?;
            visit(values.view())?;
        }
        Ok(())
    }
}
