//! The brightness of a PNG, from 0 to 1.

use std::fs::File;
use std::io::{self, BufReader, Seek};

use png::{BitDepth, ColorType, Decoder, Reader, Transformations};

use crate::destination::{Destination, put_row};
use crate::element::Stored;
use crate::refusal::invalid;

/// Of red, green and blue in thousandths, as in ITU-R BT.601. Whole weights keep a grey exact.
const LUMA: [u32; 3] = [299, 587, 114];

pub struct Picture {
    file: File,
    /// The height and the width.
    pub shape: [usize; 2],
}

fn unreadable(cause: png::DecodingError) -> io::Error {
    invalid(format!("it is not a whole PNG ({cause})"))
}

fn begin(mut file: &File) -> io::Result<Reader<BufReader<&File>>> {
    file.rewind()?;
    let mut decoder = Decoder::new(BufReader::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.read_info().map_err(unreadable)
}

impl Picture {
    pub fn open(file: File) -> io::Result<Picture> {
        let (width, height) = begin(&file)?.info().size();
        Ok(Picture {
            file,
            shape: [height as usize, width as usize],
        })
    }

    pub fn read<T: Stored>(&self, destination: &mut dyn Destination<T>) -> io::Result<()> {
        let mut values = Vec::new();
        self.for_each_row(&mut |row, brightness| {
            values.clear();
            values.extend(brightness.iter().map(|&value| T::rounded(value)));
            put_row(destination, row, &values);
        })
    }

    fn for_each_row(&self, visit: &mut dyn FnMut(usize, &[f64])) -> io::Result<()> {
        let mut reader = begin(&self.file)?;
        let (colour, depth) = reader.output_color_type();
        if reader.info().interlaced {
            // No row is whole until all are.
            let size = reader
                .output_buffer_size()
                .ok_or(io::ErrorKind::OutOfMemory)?;
            let mut frame = vec![0; size];
            let row_bytes = reader.next_frame(&mut frame).map_err(unreadable)?.line_size;
            for (at, row) in frame.chunks(row_bytes).enumerate() {
                visit(at, &brightness(row, colour, depth));
            }
            return Ok(());
        }
        for at in 0..self.shape[0] {
            let Some(row) = reader.next_row().map_err(unreadable)? else {
                return Err(invalid("it is cut short"));
            };
            visit(at, &brightness(row.data(), colour, depth));
        }
        Ok(())
    }
}

/// Of each pixel of a row. An alpha channel has no weight.
fn brightness(row: &[u8], colour: ColorType, depth: BitDepth) -> Vec<f64> {
    let (sample_bytes, white) = match depth {
        BitDepth::Sixteen => (2, 65_535_000.0),
        _ => (1, 255_000.0),
    };
    let weights: &[u32] = if colour.samples() < 3 { &[1000] } else { &LUMA };
    let pixels = row.chunks(sample_bytes * colour.samples());
    let mut values = Vec::with_capacity(pixels.len());
    for pixel in pixels {
        let mut sum = 0;
        for (sample, weight) in pixel.chunks(sample_bytes).zip(weights) {
            let level = sample
                .iter()
                .fold(0, |level, &byte| (level << 8) | u32::from(byte));
            sum += weight * level;
        }
        values.push(f64::from(sum) / white);
    }
    values
}
