//! The layout of SEG-Y, and how a gather is written in it.

use std::io::{self, Write};
use std::ops::Range;

use ndarray::ArrayView2;
use stencilc_compiler::program::Real;

pub(crate) const TEXT_BYTES: usize = 3200;
pub(crate) const FILE_HEADER_BYTES: usize = 3600;
pub(crate) const TRACE_HEADER_BYTES: usize = 240;

/// The fields of the file's header, counted from 0.
pub(crate) mod file {
    use super::Range;

    pub const TRACES_PER_GATHER: Range<usize> = 3212..3214;
    pub const INTERVAL: Range<usize> = 3216..3218;
    pub const SAMPLES: Range<usize> = 3220..3222;
    pub const FORMAT: Range<usize> = 3224..3226;
    pub const LONG_SAMPLES: Range<usize> = 3268..3272;
    pub const EXACT_INTERVAL: Range<usize> = 3272..3280;
    pub const BYTE_ORDER: Range<usize> = 3296..3300;
    pub const REVISION: Range<usize> = 3500..3502;
    pub const FIXED_LENGTH: Range<usize> = 3502..3504;
    pub const MORE_TEXTS: Range<usize> = 3504..3506;
}

/// The fields of a trace's header.
pub(crate) mod trace {
    use super::Range;

    pub const IN_LINE: Range<usize> = 0..4;
    pub const IN_FILE: Range<usize> = 4..8;
    pub const GATHER: Range<usize> = 8..12;
    pub const IN_GATHER: Range<usize> = 12..16;
    pub const KIND: Range<usize> = 28..30;
    pub const ELEVATION: Range<usize> = 40..44;
    pub const ELEVATION_SCALE: Range<usize> = 68..70;
    pub const COORDINATE_SCALE: Range<usize> = 70..72;
    pub const X: Range<usize> = 80..84;
    pub const Y: Range<usize> = 84..88;
    pub const SAMPLES: Range<usize> = 114..116;
    pub const INTERVAL: Range<usize> = 116..118;
    pub const INLINE: Range<usize> = 188..192;
    pub const CROSSLINE: Range<usize> = 192..196;
}

const IEEE_SINGLE: i64 = 5;
/// Positions are whole numbers of this part of a grid spacing.
const PARTS: i64 = 100;

/// The time between two samples, in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Interval(f64);

impl Interval {
    pub fn from_seconds(seconds: f64) -> Result<Interval, String> {
        match (seconds * 1e12).round() / 1e6 {
            microseconds @ 1.0..=32_767.0 => Ok(Interval(microseconds)),
            _ => Err(format!("SEG-Y holds a sample interval from 0.000001 to 0.032767 seconds, not {seconds}")),
        }
    }
}

fn put(header: &mut [u8], field: Range<usize>, value: i64) {
    header[field.clone()].copy_from_slice(&value.to_be_bytes()[8 - field.len()..]);
}

/// Capitals, digits and spaces.
fn ebcdic(letter: u8) -> u8 {
    match letter {
        b'A'..=b'I' => 0xc1 + (letter - b'A'),
        b'J'..=b'R' => 0xd1 + (letter - b'J'),
        b'S'..=b'Z' => 0xe2 + (letter - b'S'),
        b'0'..=b'9' => 0xf0 + (letter - b'0'),
        _ => 0x40,
    }
}

/// A trace for each column, in big-endian IEEE singles. `positions` has each one's coordinates, or is empty.
pub(crate) fn write<T: Real>(
    writer: &mut dyn Write,
    values: ArrayView2<T>,
    positions: &[Vec<f64>],
    interval: Option<Interval>,
) -> io::Result<()> {
    let (samples, microseconds) = (values.nrows() as i64, interval.map_or(0.0, |interval| interval.0));
    let short = |count: i64| if count <= u16::MAX.into() { count } else { 0 };
    // Older readers know only revision 1.
    let revision = if short(samples) != samples || microseconds.fract() != 0.0 { 2 } else { 1 };
    let card = |line| match line {
        1 => "WRITTEN BY STENCILC",
        2 if !positions.is_empty() => "RECEIVER POSITIONS ARE IN GRID SPACINGS",
        39 if revision == 1 => "SEG Y REV1",
        39 => "SEG Y REV2",
        40 => "END TEXTUAL HEADER",
        _ => "",
    };
    let mut header: Vec<u8> =
        (1..=40).flat_map(|n| format!("C{n:2} {:76}", card(n)).into_bytes()).map(ebcdic).collect();
    header.resize(FILE_HEADER_BYTES, 0);
    put(&mut header, file::TRACES_PER_GATHER, short(values.ncols() as i64));
    put(&mut header, file::INTERVAL, microseconds.round() as i64);
    put(&mut header, file::SAMPLES, short(samples));
    put(&mut header, file::FORMAT, IEEE_SINGLE);
    put(&mut header, file::REVISION, revision << 8);
    put(&mut header, file::FIXED_LENGTH, 1);
    if revision == 2 {
        put(&mut header, file::LONG_SAMPLES, samples);
        put(&mut header, file::EXACT_INTERVAL, microseconds.to_bits() as i64);
        put(&mut header, file::BYTE_ORDER, 0x0102_0304);
    }
    writer.write_all(&header)?;

    for (at, column) in values.columns().into_iter().enumerate() {
        let mut bytes = vec![0; TRACE_HEADER_BYTES];
        let [depth, y, x] = match positions.get(at).map(Vec::as_slice) {
            Some(&[x]) => [0.0, 0.0, x],
            Some(&[depth, x]) => [depth, 0.0, x],
            Some(&[depth, y, x]) => [depth, y, x],
            _ => [0.0; 3],
        };
        let scaled = |coordinate: f64| i64::from((coordinate * PARTS as f64).round() as i32);
        let number = at as i64 + 1;
        for (field, value) in [
            (trace::IN_LINE, number),
            (trace::IN_FILE, number),
            (trace::GATHER, 1),
            (trace::IN_GATHER, number),
            (trace::KIND, 1),
            (trace::ELEVATION, scaled(-depth)),
            (trace::ELEVATION_SCALE, -PARTS),
            (trace::COORDINATE_SCALE, -PARTS),
            (trace::X, scaled(x)),
            (trace::Y, scaled(y)),
            (trace::SAMPLES, short(samples)),
            (trace::INTERVAL, microseconds.round() as i64),
            (trace::INLINE, 1),
            (trace::CROSSLINE, number),
        ] {
            put(&mut bytes, field, value);
        }
        bytes.extend(column.iter().flat_map(|value| (value.widen() as f32).to_be_bytes()));
        writer.write_all(&bytes)?;
    }
    Ok(())
}
