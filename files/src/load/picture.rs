//! The brightness of a PNG, from 0 to 1.

use std::fs::File;
use std::io::{self, BufReader, Seek};

use png::{BitDepth, Decoder, Reader, Transformations};
use stencilc_compiler::program::Real;

use crate::refusal::invalid;
use crate::target::{Target, put_row};

/// Of red, green and blue in thousandths, as in ITU-R BT.601. Whole weights keep a grey exact.
const LUMA: [u32; 3] = [299, 587, 114];

pub struct Picture {
    file: File,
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

    pub fn read<T: Real>(&self, target: &mut dyn Target<T>) -> io::Result<()> {
        let mut reader = begin(&self.file)?;
        let (colour, depth) = reader.output_color_type();
        let (width, white) = if depth == BitDepth::Sixteen {
            (2, 65_535_000.0)
        } else {
            (1, 255_000.0)
        };
        let weights: &[u32] = if colour.samples() < 3 { &[1000] } else { &LUMA };
        let level = |sample: &[u8]| {
            sample
                .iter()
                .fold(0, |level, &byte| level << 8 | u32::from(byte))
        };
        let brightness = |pixel: &[u8]| {
            let sum: u32 = pixel
                .chunks(width)
                .zip(weights)
                .map(|(sample, weight)| weight * level(sample))
                .sum();
            T::round_from(f64::from(sum) / white)
        };
        let mut put = |at: usize, row: &[u8]| {
            put_row(
                target,
                at,
                &row.chunks(width * colour.samples())
                    .map(brightness)
                    .collect::<Vec<_>>(),
            );
        };
        if reader.info().interlaced {
            let mut frame = vec![
                0;
                reader
                    .output_buffer_size()
                    .ok_or(io::ErrorKind::OutOfMemory)?
            ];
            let row_bytes = reader.next_frame(&mut frame).map_err(unreadable)?.line_size;
            frame
                .chunks(row_bytes)
                .enumerate()
                .for_each(|(at, row)| put(at, row));
            return Ok(());
        }
        for at in 0..self.shape[0] {
            put(
                at,
                reader
                    .next_row()
                    .map_err(unreadable)?
                    .ok_or_else(|| invalid("it is cut short"))?
                    .data(),
            );
        }
        Ok(())
    }
}
