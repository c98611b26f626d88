//! The picture of a line of values: a curve against their index, over a grey line at zero.

use std::io::{self, Write};

use super::scale::Scale;
use crate::element::Stored;

pub const WIDTH: usize = 800;
pub const HEIGHT: usize = 300;
/// The rows above the top of the scale, and below its bottom.
pub const MARGIN: usize = 10;
const BOTTOM_ROW: usize = HEIGHT - 1 - MARGIN;
const TOP_LEVEL: usize = BOTTOM_ROW - MARGIN;

/// The palette, less its last entry, which is for NaN and infinity.
pub const COLOURS: [[u8; 3]; 3] = [[255, 255, 255], [200, 200, 200], [33, 102, 172]];
const PAPER: u8 = 0;
const ZERO_LINE: u8 = 1;
const INK: u8 = 2;
const NOT_FINITE: u8 = 3;

/// The first and the last row that the curve passes in one column of pixels. It is drawn one row further down too.
#[derive(Clone, Copy)]
struct Stroke {
    top: usize,
    bottom: usize,
}

/// Writes a byte for each pixel.
pub fn paint<T: Stored>(rows: &mut dyn Write, values: &[T], scale: Scale) -> io::Result<()> {
    let mut strokes = Vec::new();
    if !values.is_empty() {
        for x in 0..WIDTH {
            strokes.push(stroke_at(x, values, scale));
        }
    }
    draw(rows, &strokes, scale)
}

/// Covers every value in the column, so that a spike narrower than a pixel shows. `None` if one is not finite.
fn stroke_at<T: Stored>(x: usize, values: &[T], scale: Scale) -> Option<Stroke> {
    let index_at = |x: usize| (x * (values.len() - 1)) as f64 / WIDTH as f64;
    let left = index_at(x);
    let right = index_at(x + 1);
    let inside = &values[left.ceil() as usize..right.ceil() as usize];
    let edges = [interpolate(values, left), interpolate(values, right)];
    let mut stroke = Stroke {
        top: usize::MAX,
        bottom: 0,
    };
    for value in inside.iter().map(|value| value.widened()).chain(edges) {
        if !value.is_finite() {
            return None;
        }
        let row = row_of(value.clamp(scale.low, scale.high), scale);
        stroke.top = stroke.top.min(row);
        stroke.bottom = stroke.bottom.max(row);
    }
    Some(stroke)
}

fn interpolate<T: Stored>(values: &[T], index: f64) -> f64 {
    let before = values[index.floor() as usize].widened();
    let after = values[index.ceil() as usize].widened();
    before * (1.0 - index.fract()) + after * index.fract()
}

/// Paints on the `new` scale a curve whose `pixels` were painted on the `old` one.
pub fn repaint(rows: &mut dyn Write, pixels: &[u8], old: Scale, new: Scale) -> io::Result<()> {
    let moved = |row: usize| row_of(old.value(BOTTOM_ROW.saturating_sub(row), TOP_LEVEL), new);
    let mut strokes = Vec::new();
    for x in 0..WIDTH {
        let inked: Vec<usize> = (0..HEIGHT)
            .filter(|y| pixels[y * WIDTH + x] == INK)
            .collect();
        strokes.push(match inked[..] {
            [top, .., below] => Some(Stroke {
                top: moved(top),
                bottom: moved(below - 1),
            }),
            _ => None,
        });
    }
    draw(rows, &strokes, new)
}

#[inline]
fn row_of(value: f64, scale: Scale) -> usize {
    BOTTOM_ROW - scale.level(value, TOP_LEVEL)
}

/// `strokes` has an entry for each column, which is `None` where the curve is not finite. Without values it is empty.
fn draw(rows: &mut dyn Write, strokes: &[Option<Stroke>], scale: Scale) -> io::Result<()> {
    let shows_zero = (scale.low..=scale.high).contains(&0.0);
    for y in 0..HEIGHT {
        let is_at_zero = shows_zero && y == row_of(0.0, scale);
        let mut row = [if is_at_zero { ZERO_LINE } else { PAPER }; WIDTH];
        for (pixel, stroke) in row.iter_mut().zip(strokes) {
            match stroke {
                None => *pixel = NOT_FINITE,
                Some(stroke) if (stroke.top..=stroke.bottom + 1).contains(&y) => *pixel = INK,
                Some(_) => {}
            }
        }
        rows.write_all(&row)?;
    }
    Ok(())
}
