//! Pictures with a palette: a colour map of a plane, or the curve of a line of values.

use std::io::{self, Write};

use super::curve;
use super::scale::{Scale, ScaleChoice};
use crate::element::Stored;
use crate::slabs::{Slabs, columns, matrix};

/// The palette of a map has the levels `0..=TOP_LEVEL`, and then the entry for NaN and infinity.
const TOP_LEVEL: usize = 254;
const NOT_FINITE: u8 = 255;
/// A green that neither colour map has.
const NOT_FINITE_COLOUR: [u8; 3] = [0, 255, 0];

/// Turns arrays of one shape into pixels, on one scale.
pub struct Painter {
    /// The height and the width.
    pub size: [usize; 2],
    /// Red, green and blue of each entry.
    pub palette: Vec<u8>,
    scale: Scale,
    is_curve: bool,
}

/// The height and the width.
pub fn size_of_picture(shape: &[usize]) -> [usize; 2] {
    match *shape {
        [_] => [curve::HEIGHT, curve::WIDTH],
        [height @ 1..=usize::MAX, width @ 1..=usize::MAX] => [height, width],
        // No picture can be empty.
        _ => [1, 1],
    }
}

impl Painter {
    /// `scale` is what `range` has given for all the values that will be shown.
    pub fn new(shape: &[usize], mut scale: Scale, range: ScaleChoice) -> Painter {
        let is_curve = shape.len() == 1;
        // Unless its ends were given, a map of both signs has zero in the middle.
        if !is_curve && scale.is_signed() && !matches!(range, ScaleChoice::Between(..)) {
            let reach = scale.reach();
            scale = Scale {
                low: -reach,
                high: reach,
            };
        }
        let mut palette = if is_curve {
            curve::COLOURS.concat()
        } else {
            colour_map(scale)
        };
        palette.extend(NOT_FINITE_COLOUR);
        Painter {
            size: size_of_picture(shape),
            palette,
            scale,
            is_curve,
        }
    }

    /// What a file says of the scale.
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
        if self.is_curve {
            return curve::repaint(rows, pixels, old, self.scale);
        }
        let mut moved = pixels.to_vec();
        for pixel in &mut moved {
            if *pixel != NOT_FINITE {
                *pixel = self.pixel_of_finite(old.value(usize::from(*pixel), TOP_LEVEL));
            }
        }
        rows.write_all(&moved)
    }

    /// Writes a byte for each pixel. A map has one for each point, with row 0 at the top.
    pub fn paint<T: Stored>(&self, rows: &mut dyn Write, values: &dyn Slabs<T>) -> io::Result<()> {
        if self.is_curve {
            let (line, _) = matrix(values)?.into_raw_vec_and_offset();
            return curve::paint(rows, &line, self.scale);
        }
        if values.shape().contains(&0) {
            return rows.write_all(&[NOT_FINITE]);
        }
        values.for_each_slab(&mut |slab| {
            for row in columns(slab).rows() {
                let pixels: Vec<u8> = row
                    .iter()
                    .map(|value| self.pixel(value.widened()))
                    .collect();
                rows.write_all(&pixels)?;
            }
            Ok(())
        })
    }

    #[inline]
    fn pixel(&self, value: f64) -> u8 {
        if value.is_finite() {
            self.pixel_of_finite(value)
        } else {
            NOT_FINITE
        }
    }

    #[inline]
    fn pixel_of_finite(&self, value: f64) -> u8 {
        self.scale.level(value, TOP_LEVEL) as u8
    }
}

/// Values of both signs go from blue through white at zero to red, and others through viridis.
fn colour_map(scale: Scale) -> Vec<u8> {
    // The scale in units of its largest magnitude.
    let unit = Scale {
        low: scale.low / scale.reach(),
        high: scale.high / scale.reach(),
    };
    let mut palette = Vec::new();
    for level in 0..=TOP_LEVEL {
        let colour = if scale.is_signed() {
            colorous::RED_BLUE.eval_continuous(0.5 - unit.value(level, TOP_LEVEL) / 2.0)
        } else {
            colorous::VIRIDIS.eval_rational(level, TOP_LEVEL + 1)
        };
        palette.extend(colour.as_array());
    }
    palette
}

pub fn write_png<T: Stored>(
    writer: &mut dyn Write,
    values: &dyn Slabs<T>,
    range: ScaleChoice,
) -> io::Result<()> {
    let painter = Painter::new(values.shape(), Scale::of(values, range)?, range);
    encode_png(writer, &painter, &|rows| painter.paint(rows, values))
}

fn encode_png(
    writer: &mut dyn Write,
    painter: &Painter,
    paint: &dyn Fn(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if painter.size.iter().any(|&side| side > i32::MAX as usize) {
        return Err(io::Error::other("it is too large for a PNG"));
    }
    let [height, width] = painter.size;
    let mut encoder = png::Encoder::new(writer, width as u32, height as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(&painter.palette);
    encoder.add_text_chunk("Comment".into(), painter.comment())?;
    let mut image = encoder.write_header()?;
    let mut rows = image.stream_writer()?;
    paint(&mut rows)?;
    rows.finish()?;
    Ok(image.finish()?)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2, array, s};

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
        let map =
            |values: Array2<f64>| draw(|out| write_png(out, &values.view(), ScaleChoice::Full));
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
        let pixels = draw(|out| write_png(out, &values.view(), ScaleChoice::Full));
        assert_eq!(
            (
                pixels[(curve::MARGIN, curve::WIDTH / 2)],
                pixels[(curve::MARGIN, 0)]
            ),
            (2, 0)
        );
        for short in 0..3 {
            assert_eq!(
                draw(|out| write_png(out, &values.slice(s![..short]), ScaleChoice::Full)).dim(),
                (curve::HEIGHT, curve::WIDTH)
            );
        }
    }
}
