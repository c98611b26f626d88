//! Pictures with a palette: a colour map of a plane, or the curve of a line of values.

use std::io::{self, Write};

use ndarray::{ArrayView1, s};
use stencilc_compiler::program::Real;

use super::scale::{Range, Scale};
use crate::slabs::{Slabs, columns, matrix};

/// The last palette entry, a green that neither colour map has, marks NaN and infinity.
const NOT_FINITE: u8 = 255;
const NOT_FINITE_COLOUR: [u8; 3] = [0, 255, 0];
const CURVE_WIDTH: usize = 800;
const CURVE_HEIGHT: usize = 300;
const CURVE_MARGIN: usize = 10;
const CURVE_LEVELS: usize = CURVE_HEIGHT - 1 - 2 * CURVE_MARGIN;
/// The palette entry of the curve itself.
const INK: u8 = 2;

const TOP: usize = NOT_FINITE as usize - 1;

/// Turns arrays of one shape into pixels, on one scale.
pub struct Painter {
    /// The height and the width.
    pub size: [usize; 2],
    pub palette: Vec<u8>,
    scale: Scale,
    is_curve: bool,
}

pub fn size_of_picture(shape: &[usize]) -> [usize; 2] {
    match *shape {
        [_] => [CURVE_HEIGHT, CURVE_WIDTH],
        [height @ 1..=usize::MAX, width @ 1..=usize::MAX] => [height, width],
        // No picture can be empty.
        _ => [1, 1],
    }
}

impl Painter {
    /// `all` has every value that will be shown. In a map, those of both signs go from blue through white at zero to
    /// red, and others through viridis.
    pub fn new<T: Real>(shape: &[usize], all: &dyn Slabs<T>, range: Range) -> io::Result<Painter> {
        Ok(Painter::with_scale(shape, Scale::of(all, range)?, range))
    }

    /// `scale` is what `range` has given.
    pub fn with_scale(shape: &[usize], mut scale: Scale, range: Range) -> Painter {
        let size = size_of_picture(shape);
        if shape.len() == 1 {
            let palette = [
                [255, 255, 255],
                [200, 200, 200],
                [33, 102, 172],
                NOT_FINITE_COLOUR,
            ]
            .concat();
            return Painter {
                size,
                palette,
                scale,
                is_curve: true,
            };
        }
        let reach = scale.reach();
        if scale.is_signed() && !matches!(range, Range::Between(..)) {
            scale = Scale {
                low: -reach,
                high: reach,
            };
        }
        let colour = |level: usize| {
            let share = level as f64 / TOP as f64;
            let signed = scale.low / reach * (1.0 - share) + scale.high / reach * share;
            match scale.is_signed() {
                true => colorous::RED_BLUE
                    .eval_continuous(0.5 - signed / 2.0)
                    .as_array(),
                false => colorous::VIRIDIS.eval_rational(level, TOP + 1).as_array(),
            }
        };
        let palette = (0..=TOP)
            .map(colour)
            .chain([NOT_FINITE_COLOUR])
            .flatten()
            .collect();
        Painter {
            size,
            palette,
            scale,
            is_curve: false,
        }
    }

    pub fn comment(&self) -> String {
        format!("scale from {:?} to {:?}", self.scale.low, self.scale.high)
    }

    /// The scale in a [`Painter::comment`].
    pub fn scale_in(comment: &str) -> Option<Scale> {
        let (low, high) = comment.strip_prefix("scale from ")?.split_once(" to ")?;
        Some(Scale {
            low: low.parse().ok()?,
            high: high.parse().ok()?,
        })
    }

    /// Paints again a picture of this size that was painted on another scale.
    pub fn repaint(&self, rows: &mut dyn Write, pixels: &[u8], old: Scale) -> io::Result<()> {
        if old == self.scale {
            return rows.write_all(pixels);
        }
        if !self.is_curve {
            let moved = |&pixel: &u8| match pixel {
                NOT_FINITE => NOT_FINITE,
                level => self.scale.level(old.value(level.into(), TOP), TOP) as u8,
            };
            return rows.write_all(&pixels.iter().map(moved).collect::<Vec<u8>>());
        }
        let moved = |row: usize| {
            let level = (CURVE_HEIGHT - 1 - CURVE_MARGIN).saturating_sub(row);
            row_of(old.value(level, CURVE_LEVELS), self.scale)
        };
        let mut spans = Vec::new();
        for x in 0..CURVE_WIDTH {
            let mut inked = (0..CURVE_HEIGHT).filter(|y| pixels[y * CURVE_WIDTH + x] == INK);
            // The line is drawn one row thicker than its span.
            spans.push(
                inked
                    .next()
                    .zip(inked.next_back())
                    .map(|(top, bottom)| (moved(top), moved(bottom - 1))),
            );
        }
        draw_curve(rows, &spans, self.scale)
    }

    /// Writes a byte for each pixel. A map has one for each point, with row 0 at the top.
    pub fn paint<T: Real>(&self, rows: &mut dyn Write, values: &dyn Slabs<T>) -> io::Result<()> {
        match values.shape() {
            [_] => return paint_curve(rows, matrix(values)?.column(0), self.scale),
            shape if shape.contains(&0) => return rows.write_all(&[NOT_FINITE]),
            _ => {}
        }
        let pixel = |value: &T| {
            if value.widen().is_finite() {
                self.scale.level(value.widen(), TOP) as u8
            } else {
                NOT_FINITE
            }
        };
        values.for_each_slab(&mut |slab| {
            let write =
                |row: ArrayView1<T>| rows.write_all(&row.iter().map(pixel).collect::<Vec<u8>>());
            columns(slab).rows().into_iter().try_for_each(write)
        })
    }
}

/// The values against their index, over a grey line at zero.
fn paint_curve<T: Real>(
    rows: &mut dyn Write,
    values: ArrayView1<T>,
    scale: Scale,
) -> io::Result<()> {
    let between = |position: f64| {
        let (left, right) = (
            values[position.floor() as usize].widen(),
            values[position.ceil() as usize].widen(),
        );
        left * (1.0 - position.fract()) + right * position.fract()
    };
    // The rows that the curve passes in each column.
    let spans: Vec<_> = (0..if values.is_empty() { 0 } else { CURVE_WIDTH })
        .map(|x| {
            let [from, to] =
                [x, x + 1].map(|x| (x * (values.len() - 1)) as f64 / CURVE_WIDTH as f64);
            let inside = values.slice(s![from.ceil() as usize..to.ceil() as usize]);
            let passed = inside
                .iter()
                .map(|value| value.widen())
                .chain([between(from), between(to)]);
            let rows = passed.map(|value| {
                value
                    .is_finite()
                    .then(|| row_of(value.clamp(scale.low, scale.high), scale))
            });
            rows.into_iter()
                .try_fold((usize::MAX, 0), |(top, bottom), row| {
                    Some((top.min(row?), bottom.max(row?)))
                })
        })
        .collect();
    draw_curve(rows, &spans, scale)
}

fn row_of(value: f64, scale: Scale) -> usize {
    CURVE_HEIGHT - 1 - CURVE_MARGIN - scale.level(value, CURVE_LEVELS)
}

/// `spans` has the top and the bottom row of the curve in each column, or nothing where it is not finite.
fn draw_curve(
    rows: &mut dyn Write,
    spans: &[Option<(usize, usize)>],
    scale: Scale,
) -> io::Result<()> {
    let zero = (scale.low..=scale.high)
        .contains(&0.0)
        .then(|| row_of(0.0, scale));
    let pixel = |y: usize, x: usize| match spans.get(x) {
        Some(None) => 3,
        Some(&Some((top, bottom))) if (top..=bottom + 1).contains(&y) => INK,
        _ => u8::from(zero == Some(y)),
    };
    (0..CURVE_HEIGHT).try_for_each(|y| {
        rows.write_all(&(0..CURVE_WIDTH).map(|x| pixel(y, x)).collect::<Vec<u8>>())
    })
}

pub fn write_png<T: Real>(
    writer: &mut dyn Write,
    values: &dyn Slabs<T>,
    range: Range,
) -> io::Result<()> {
    let painter = Painter::new(values.shape(), values, range)?;
    let [height, width] = painter.size;
    let side = |n: usize| {
        i32::try_from(n)
            .map(|n| n as u32)
            .map_err(|_| io::Error::other("it is too large for a PNG"))
    };
    let mut encoder = png::Encoder::new(writer, side(width)?, side(height)?);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(&painter.palette);
    encoder.add_text_chunk("Comment".into(), painter.comment())?;
    let mut image = encoder.write_header()?;
    let mut rows = image.stream_writer()?;
    painter.paint(&mut rows, values)?;
    rows.finish()?;
    Ok(image.finish()?)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2, array};

    use super::*;

    /// The palette index of each pixel.
    fn draw(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Array2<u8> {
        let mut bytes = Vec::new();
        write(&mut bytes).unwrap();
        let mut reader = png::Decoder::new(io::Cursor::new(bytes))
            .read_info()
            .unwrap();
        let mut pixels =
            Array2::zeros((reader.info().height as usize, reader.info().width as usize));
        reader.next_frame(pixels.as_slice_mut().unwrap()).unwrap();
        pixels
    }

    #[test]
    fn maps_span_the_finite_values_and_centre_signed_ones() {
        let map = |values: Array2<f64>| draw(|out| write_png(out, &values.view(), Range::Full));
        assert_eq!(
            map(array![[1.0, 2.0, 3.0], [f64::NAN, f64::INFINITY, 1.0]]),
            array![[0, 127, 254], [255, 255, 0]]
        );
        assert_eq!(
            map(array![[-f64::MAX / 2.0, 0.0, f64::MAX]]),
            array![[64, 127, 254]]
        );
        assert_eq!(map(array![[7.0]]), array![[127]]);
        assert_eq!(map(Array2::zeros((0, 4))), array![[255]]);
    }

    #[test]
    fn a_curve_shows_a_spike_narrower_than_a_pixel() {
        let mut values = Array1::<f32>::zeros(100_000);
        values[50_001] = 1.0;
        let pixels = draw(|out| write_png(out, &values.view(), Range::Full));
        assert_eq!(
            (
                pixels[(CURVE_MARGIN, CURVE_WIDTH / 2)],
                pixels[(CURVE_MARGIN, 0)]
            ),
            (2, 0)
        );
        for short in 0..3 {
            assert_eq!(
                draw(|out| write_png(out, &values.slice(s![..short]), Range::Full)).dim(),
                (CURVE_HEIGHT, CURVE_WIDTH)
            );
        }
    }
}
