//! PNG pictures: a colour map of a plane, or the curve of a line of values.

use std::io::{self, Write};

use ndarray::{ArrayView1, s};
use stencilc_compiler::program::Real;

use crate::slabs::{self, columns};

/// The last palette entry, a green that neither colour map has, marks NaN and infinity.
const NOT_FINITE: u8 = 255;
const NOT_FINITE_COLOUR: [u8; 3] = [0, 255, 0];
const CURVE_WIDTH: usize = 800;
const CURVE_HEIGHT: usize = 300;
const CURVE_MARGIN: usize = 10;

/// The values at the two ends of a colour map or an axis.
#[derive(Clone, Copy)]
struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    fn of<T: Real>(values: impl slabs::Slabs<T>) -> io::Result<Scale> {
        let mut range: Option<(f64, f64)> = None;
        values.for_each_slab(&mut |slab| {
            let finite = slab.iter().map(|value| value.widen()).filter(|value| value.is_finite());
            range = range.into_iter().chain(finite.map(|v| (v, v))).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            Ok(())
        })?;
        let (low, high) = range.unwrap_or_default();
        Ok(Scale { low, high })
    }

    /// The nearest of the levels `0..=top`.
    fn level(self, value: f64, top: usize) -> usize {
        // Halved, so that the differences cannot overflow.
        let share = (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0);
        (if share.is_nan() { 0.5 } else { share } * top as f64).round() as usize
    }
}

/// One pixel a point, with row 0 at the top. Values of both signs go from blue through white at zero to red, and
/// others through viridis.
pub fn write_map<T: Real>(writer: &mut dyn Write, values: impl slabs::Slabs<T>) -> io::Result<()> {
    let mut scale = Scale::of(&values)?;
    let reach = scale.high.max(-scale.low);
    // A slight undershoot does not make a field signed.
    let signed = scale.high.min(-scale.low) > 0.02 * reach;
    if signed {
        scale = Scale { low: -reach, high: reach };
    }
    let top = usize::from(NOT_FINITE) - 1;
    let colours = (0..=top).map(|level| match signed {
        true => colorous::RED_BLUE.eval_rational(top - level, top + 1).as_array(),
        false => colorous::VIRIDIS.eval_rational(level, top + 1).as_array(),
    });
    let palette = colours.chain([NOT_FINITE_COLOUR]).flatten().collect();
    let size = [0, 1].map(|axis| values.shape().get(axis).copied().unwrap_or(1));
    if size.contains(&0) {
        // A PNG cannot be empty.
        return encode(writer, [1, 1], palette, scale, |rows| rows.write_all(&[NOT_FINITE]));
    }
    let pixel = |value: &T| if value.widen().is_finite() { scale.level(value.widen(), top) as u8 } else { NOT_FINITE };
    encode(writer, size, palette, scale, |rows| {
        values.for_each_slab(&mut |slab| {
            let write = |row: ArrayView1<T>| rows.write_all(&row.iter().map(pixel).collect::<Vec<u8>>());
            columns(slab).rows().into_iter().try_for_each(write)
        })
    })
}

/// The values against their index, over a grey line at zero.
pub fn write_curve<T: Real>(writer: &mut dyn Write, values: ArrayView1<T>) -> io::Result<()> {
    let scale = Scale::of(values)?;
    let row_of = |value: f64| CURVE_HEIGHT - 1 - CURVE_MARGIN - scale.level(value, CURVE_HEIGHT - 1 - 2 * CURVE_MARGIN);
    let between = |position: f64| {
        let (left, right) = (values[position.floor() as usize].widen(), values[position.ceil() as usize].widen());
        left * (1.0 - position.fract()) + right * position.fract()
    };
    // The rows that the curve passes in each column.
    let spans: Vec<_> = (0..if values.is_empty() { 0 } else { CURVE_WIDTH })
        .map(|x| {
            let [from, to] = [x, x + 1].map(|x| (x * (values.len() - 1)) as f64 / CURVE_WIDTH as f64);
            let inside = values.slice(s![from.ceil() as usize..to.ceil() as usize]);
            let passed = inside.iter().map(|value| value.widen()).chain([between(from), between(to)]);
            let rows = passed.map(|value| value.is_finite().then(|| row_of(value.clamp(scale.low, scale.high))));
            rows.into_iter().try_fold((usize::MAX, 0), |(top, bottom), row| Some((top.min(row?), bottom.max(row?))))
        })
        .collect();
    let zero = (scale.low..=scale.high).contains(&0.0).then(|| row_of(0.0));
    let palette = [[255, 255, 255], [200, 200, 200], [33, 102, 172], NOT_FINITE_COLOUR].concat();
    let pixel = |y: usize, x: usize| match spans.get(x) {
        Some(None) => 3,
        Some(&Some((top, bottom))) if (top..=bottom + 1).contains(&y) => 2,
        _ => u8::from(zero == Some(y)),
    };
    encode(writer, [CURVE_HEIGHT, CURVE_WIDTH], palette, scale, |rows| {
        (0..CURVE_HEIGHT).try_for_each(|y| rows.write_all(&(0..CURVE_WIDTH).map(|x| pixel(y, x)).collect::<Vec<u8>>()))
    })
}

fn encode(
    writer: &mut dyn Write,
    [height, width]: [usize; 2],
    palette: Vec<u8>,
    scale: Scale,
    write_rows: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let side = |n: usize| i32::try_from(n).map(|n| n as u32).map_err(|_| io::Error::other("it is too large for a PNG"));
    let mut encoder = png::Encoder::new(writer, side(width)?, side(height)?);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette);
    encoder.add_text_chunk("Comment".into(), format!("scale from {:?} to {:?}", scale.low, scale.high))?;
    let mut image = encoder.write_header()?;
    let mut rows = image.stream_writer()?;
    write_rows(&mut rows)?;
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
        let mut reader = png::Decoder::new(io::Cursor::new(bytes)).read_info().unwrap();
        let mut pixels = Array2::zeros((reader.info().height as usize, reader.info().width as usize));
        reader.next_frame(pixels.as_slice_mut().unwrap()).unwrap();
        pixels
    }

    #[test]
    fn maps_span_the_finite_values_and_centre_signed_ones() {
        let map = |values: Array2<f64>| draw(|out| write_map(out, values.view()));
        assert_eq!(map(array![[1.0, 2.0, 3.0], [f64::NAN, f64::INFINITY, 1.0]]), array![[0, 127, 254], [255, 255, 0]]);
        assert_eq!(map(array![[-f64::MAX / 2.0, 0.0, f64::MAX]]), array![[64, 127, 254]]);
        assert_eq!(map(array![[7.0]]), array![[127]]);
        assert_eq!(map(Array2::zeros((0, 4))), array![[255]]);
    }

    #[test]
    fn a_curve_shows_a_spike_narrower_than_a_pixel() {
        let mut values = Array1::<f32>::zeros(100_000);
        values[50_001] = 1.0;
        let pixels = draw(|out| write_curve(out, values.view()));
        assert_eq!((pixels[(CURVE_MARGIN, CURVE_WIDTH / 2)], pixels[(CURVE_MARGIN, 0)]), (2, 0));
        for short in 0..3 {
            assert_eq!(draw(|out| write_curve(out, values.slice(s![..short]))).dim(), (CURVE_HEIGHT, CURVE_WIDTH));
        }
    }
}
