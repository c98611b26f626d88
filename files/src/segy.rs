//! The layout of SEG-Y, and how a gather is written in it.

use std::io::{self, Write};
use std::ops::Range;

use ndarray::ArrayView2;

use crate::element::Stored;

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
    pub const MORE_TRACE_HEADERS: Range<usize> = 3506..3508;
    pub const MORE_TRACE_HEADERS_IN_2_0: Range<usize> = 3506..3510;
    pub const FIRST_TRACE: Range<usize> = 3520..3528;
    pub const TRAILERS: Range<usize> = 3528..3532;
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
    pub const DELAY: Range<usize> = 108..110;
    pub const SAMPLES: Range<usize> = 114..116;
    pub const INTERVAL: Range<usize> = 116..118;
    pub const INLINE: Range<usize> = 188..192;
    pub const CROSSLINE: Range<usize> = 192..196;
    pub const TIME_SCALE: Range<usize> = 214..216;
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
            _ => Err(format!(
                "SEG-Y holds a sample interval from 0.000001 to 0.032767 seconds, not {seconds}"
            )),
        }
    }
}

/// Where a trace was recorded, in grid spacings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    x: f64,
    y: f64,
    depth: f64,
}

impl Position {
    /// From a coordinate on each of the grid's `axes`. Those named `x`, `y`, and `z` or `depth` mean what they say.
    /// Counted from the last, the others take what is left of x, y and depth.
    pub fn on_axes(axes: &[String], coordinates: &[f64]) -> Position {
        let mut slots = [None; 3];
        let mut others = Vec::new();
        for (axis, &coordinate) in axes.iter().zip(coordinates) {
            let slot = match &*axis.to_lowercase() {
                "x" => Some(0),
                "y" => Some(1),
                "z" | "depth" => Some(2),
                _ => None,
            };
            match slot {
                Some(slot) if slots[slot].is_none() => slots[slot] = Some(coordinate),
                _ => others.push(coordinate),
            }
        }
        for slot in &mut slots {
            if slot.is_none() {
                *slot = others.pop();
            }
        }
        let [x, y, depth] = slots.map(|slot| slot.unwrap_or(0.0));
        Position { x, y, depth }
    }
}

/// A time as a trace's header holds it: 16 bits of milliseconds, and a scale that multiplies them, or divides them if
/// it is negative. It is rounded if it has more digits than fit.
fn scaled_time(milliseconds: f64) -> io::Result<(i64, i64)> {
    let most = f64::from(i16::MAX);
    let mut finest = None;
    for divisor in [1, 10, 100, 1000, 10_000] {
        let value = milliseconds * divisor as f64;
        if value.round() > most {
            break;
        }
        finest = Some((
            value.round() as i64,
            if divisor == 1 { 1 } else { -divisor },
        ));
        // Many readers ignore the scale, so it is used only for a fraction.
        if (value - value.round()).abs() <= 1e-9 * value {
            break;
        }
    }
    if let Some(time) = finest {
        return Ok(time);
    }
    for factor in [10, 100, 1000, 10_000] {
        let value = (milliseconds / factor as f64).round();
        if value <= most {
            return Ok((value as i64, factor));
        }
    }
    Err(io::Error::other(format!(
        "SEG-Y cannot hold the delay of its first sample, {milliseconds} ms"
    )))
}

fn put(header: &mut [u8], field: Range<usize>, value: i64) {
    header[field.clone()].copy_from_slice(&value.to_be_bytes()[8 - field.len()..]);
}

/// Capitals, digits and spaces.
pub(crate) fn ebcdic(letter: u8) -> u8 {
    match letter {
        b'A'..=b'I' => 0xc1 + (letter - b'A'),
        b'J'..=b'R' => 0xd1 + (letter - b'J'),
        b'S'..=b'Z' => 0xe2 + (letter - b'S'),
        b'0'..=b'9' => 0xf0 + (letter - b'0'),
        _ => 0x40,
    }
}

/// A trace for each column, in big-endian IEEE singles. `positions` has an entry for each, or is empty.
///
/// The first sample comes `delay` sample intervals after the start of its axis.
pub(crate) fn write<T: Stored>(
    writer: &mut dyn Write,
    values: ArrayView2<T>,
    positions: &[Position],
    delay: f64,
    interval: Option<Interval>,
) -> io::Result<()> {
    let microseconds = interval.map_or(0.0, |interval| interval.0);
    let (delay, time_scale) = scaled_time(delay * microseconds / 1000.0)?;
    let headers = GatherHeaders {
        traces: values.ncols() as i64,
        samples: values.nrows() as i64,
        microseconds,
        delay,
        time_scale,
        positions,
    };
    writer.write_all(&headers.of_the_file())?;
    for (at, column) in values.columns().into_iter().enumerate() {
        let mut bytes = headers.of_trace(at);
        bytes.extend(
            column
                .iter()
                .flat_map(|value| (value.widened() as f32).to_be_bytes()),
        );
        writer.write_all(&bytes)?;
    }
    Ok(())
}

/// What the headers of a gather say.
struct GatherHeaders<'a> {
    traces: i64,
    /// In each trace.
    samples: i64,
    /// Between two samples, or 0 if that is unknown.
    microseconds: f64,
    /// The time of the first sample and its scale, from [`scaled_time`].
    delay: i64,
    time_scale: i64,
    /// One for each trace, or none.
    positions: &'a [Position],
}

/// A count for a field of 16 bits, which holds 0 if that is too small.
fn short(count: i64) -> i64 {
    if count <= u16::MAX.into() { count } else { 0 }
}

impl GatherHeaders<'_> {
    /// Older readers know only revision 1, so that is used wherever it suffices.
    fn revision(&self) -> i64 {
        let suffices = short(self.samples) == self.samples && self.microseconds.fract() == 0.0;
        if suffices { 1 } else { 2 }
    }

    /// Forty cards of eighty characters.
    fn text(&self) -> Vec<u8> {
        let mut text = String::new();
        for card in 1..=40 {
            let words = match card {
                1 => "WRITTEN BY STENCILC",
                2 if !self.positions.is_empty() => "RECEIVER POSITIONS ARE IN GRID SPACINGS",
                39 if self.revision() == 1 => "SEG Y REV1",
                39 => "SEG Y REV2",
                40 => "END TEXTUAL HEADER",
                _ => "",
            };
            text += &format!("C{card:2} {words:76}");
        }
        text.bytes().map(ebcdic).collect()
    }

    fn of_the_file(&self) -> Vec<u8> {
        let mut header = self.text();
        header.resize(FILE_HEADER_BYTES, 0);
        put(&mut header, file::TRACES_PER_GATHER, short(self.traces));
        put(
            &mut header,
            file::INTERVAL,
            self.microseconds.round() as i64,
        );
        put(&mut header, file::SAMPLES, short(self.samples));
        put(&mut header, file::FORMAT, IEEE_SINGLE);
        put(&mut header, file::REVISION, self.revision() << 8);
        put(&mut header, file::FIXED_LENGTH, 1);
        if self.revision() == 2 {
            put(&mut header, file::LONG_SAMPLES, self.samples);
            put(
                &mut header,
                file::EXACT_INTERVAL,
                self.microseconds.to_bits() as i64,
            );
            put(&mut header, file::BYTE_ORDER, 0x0102_0304);
        }
        header
    }

    fn of_trace(&self, at: usize) -> Vec<u8> {
        let Position { x, y, depth } = self.positions.get(at).copied().unwrap_or_default();
        let scaled = |coordinate: f64| i64::from((coordinate * PARTS as f64).round() as i32);
        let number = at as i64 + 1;
        let mut header = vec![0; TRACE_HEADER_BYTES];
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
            (trace::DELAY, self.delay),
            (trace::TIME_SCALE, self.time_scale),
            (trace::SAMPLES, short(self.samples)),
            (trace::INTERVAL, self.microseconds.round() as i64),
            (trace::INLINE, 1),
            (trace::CROSSLINE, number),
        ] {
            put(&mut header, field, value);
        }
        header
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_axes_say_which_is_the_depth() {
        for (axes, [x, y, depth]) in [
            ("z y x", [3.0, 2.0, 1.0]),
            ("x y z", [1.0, 2.0, 3.0]),
            ("y x", [2.0, 1.0, 0.0]),
            ("X depth", [1.0, 0.0, 2.0]),
            ("r z", [1.0, 0.0, 2.0]),
            ("z", [0.0, 0.0, 1.0]),
            ("i j", [2.0, 1.0, 0.0]),
            ("i j k", [3.0, 2.0, 1.0]),
        ] {
            let axes: Vec<String> = axes.split(' ').map(str::to_owned).collect();
            assert_eq!(
                Position::on_axes(&axes, &[1.0, 2.0, 3.0]),
                Position { x, y, depth },
                "{axes:?}"
            );
        }
    }

    #[test]
    fn a_delay_is_scaled_only_where_it_must_be() {
        for (milliseconds, expected) in [
            (0.0, (0, 1)),
            (500.0, (500, 1)),
            (1.25, (125, -100)),
            (1000.0 / 3.0, (3333, -10)),
            (60_000.0, (6000, 10)),
        ] {
            assert_eq!(scaled_time(milliseconds).unwrap(), expected);
        }
        assert!(scaled_time(1e9).is_err());
    }
}
