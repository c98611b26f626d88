//! What the numbers stored in a NetCDF variable mean, by the NetCDF User's Guide and the CF conventions.

use std::io;
use std::ops::RangeInclusive;

use ndarray::{ArrayViewMut, Dimension};

use crate::dtype::{Dtype, NumberKind};
use crate::element::Stored;
use crate::refusal::invalid;

/// Those that [`Conventions`] reads.
pub const ATTRIBUTES: [&str; 9] = [
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "valid_range",
    "valid_min",
    "valid_max",
    "_Unsigned",
    "_NoFill",
];
/// The attributes that name variables which only say where the values of another lie.
pub const AUXILIARY_LISTS: [&str; 3] = ["coordinates", "bounds", "grid_mapping"];

/// The default fill value of both floating-point types.
const FLOAT_FILL: f64 = 9.969_209_968_386_869e36;
const ANY_NUMBER: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;

pub enum Attribute {
    Numbers { values: Vec<f64>, is_float: bool },
    Text(String),
}

struct Attributes<'a>(&'a [(String, Attribute)]);

impl Attributes<'_> {
    fn get(&self, name: &str) -> Option<&Attribute> {
        let (_, attribute) = self.0.iter().find(|(key, _)| key == name)?;
        Some(attribute)
    }

    /// Some programs write numbers as text. Other text gives none.
    fn numbers(&self, name: &str) -> Vec<f64> {
        match self.get(name) {
            Some(Attribute::Numbers { values, .. }) => values.clone(),
            Some(Attribute::Text(text)) => {
                let words = text.split([' ', ',', '\0']).filter(|word| !word.is_empty());
                words
                    .map(str::parse)
                    .collect::<Result<_, _>>()
                    .unwrap_or_default()
            }
            None => Vec::new(),
        }
    }

    /// Fails unless the attribute is absent, or is one finite number.
    fn number(&self, name: &str) -> io::Result<Option<f64>> {
        match self.numbers(name)[..] {
            [number] if number.is_finite() => Ok(Some(number)),
            _ if self.get(name).is_none() => Ok(None),
            _ => Err(invalid(format!("its `{name}` is not one finite number"))),
        }
    }

    /// The lowest and the highest valid value, each with whether its attribute has a floating-point type.
    fn valid_bounds(&self) -> [Option<(f64, bool)>; 2] {
        let is_float = |name: &str| {
            matches!(
                self.get(name),
                Some(Attribute::Numbers { is_float: true, .. })
            )
        };
        if let [low, high] = self.numbers("valid_range")[..] {
            return [low, high].map(|bound| Some((bound, is_float("valid_range"))));
        }
        ["valid_min", "valid_max"].map(|name| {
            self.numbers(name)
                .first()
                .map(|&bound| (bound, is_float(name)))
        })
    }
}

pub struct Conventions {
    /// The stored type.
    dtype: Dtype,
    /// What the stored bits mean. The classic format has no unsigned types, so an attribute may say that.
    kind: NumberKind,
    /// The stored values that stand for no value.
    missing: Vec<f64>,
    valid_stored: RangeInclusive<f64>,
    valid_unpacked: RangeInclusive<f64>,
    /// The scale and the offset.
    packing: Option<(f64, f64)>,
    is_netcdf: bool,
}

/// What NetCDF leaves where nothing was written.
fn default_fill(dtype: Dtype) -> f64 {
    let values = 256f64.powi(dtype.bytes as i32);
    match dtype.kind {
        NumberKind::Int => 1.0 - values / 2.0,
        NumberKind::Uint => values - 1.0,
        _ => FLOAT_FILL,
    }
}

impl Conventions {
    /// `is_netcdf` says that a library for NetCDF wrote the file. Only then do default fill values mean anything.
    pub fn new(
        dtype: Dtype,
        attributes: &[(String, Attribute)],
        is_netcdf: bool,
    ) -> io::Result<Conventions> {
        let attributes = Attributes(attributes);
        let packing = match (
            attributes.number("scale_factor")?,
            attributes.number("add_offset")?,
        ) {
            (None, None) => None,
            (scale, offset) => Some((scale.unwrap_or(1.0), offset.unwrap_or(0.0))),
        };
        let mut conventions = Conventions {
            dtype,
            kind: dtype.kind,
            missing: Vec::new(),
            valid_stored: ANY_NUMBER,
            valid_unpacked: ANY_NUMBER,
            packing,
            is_netcdf,
        };
        conventions.find_sign(&attributes);
        conventions.find_missing(&attributes);
        conventions.find_valid_range(&attributes)?;
        Ok(conventions)
    }

    fn find_sign(&mut self, attributes: &Attributes) {
        if self.dtype.kind == NumberKind::Float {
            return;
        }
        match (attributes.get("_Unsigned"), attributes.valid_bounds()) {
            (Some(Attribute::Text(text)), _) if text.eq_ignore_ascii_case("true") => {
                self.kind = NumberKind::Uint
            }
            (Some(Attribute::Text(text)), _) if text.eq_ignore_ascii_case("false") => {
                self.kind = NumberKind::Int
            }
            // The older way to mark bytes as unsigned.
            (_, [Some((0.0.., false)), Some((128.0..=255.0, false))]) if self.dtype.bytes == 1 => {
                self.kind = NumberKind::Uint
            }
            _ => {}
        }
    }

    fn find_missing(&mut self, attributes: &Attributes) {
        let fill = attributes.numbers("_FillValue");
        // Bytes have so few values that none of them is taken for missing, unless they pack a measurement.
        let can_spare_a_value = self.dtype.bytes > 1 || self.packing.is_some();
        let is_filled = !matches!(attributes.get("_NoFill"), Some(Attribute::Text(text)) if text.eq_ignore_ascii_case("true"));
        let has_default = self.is_netcdf
            && is_filled
            && fill.is_empty()
            && can_spare_a_value
            && self.kind == self.dtype.kind;
        if has_default || self.dtype.kind == NumberKind::Float {
            self.missing.push(default_fill(self.dtype));
        }
        for value in fill.into_iter().chain(attributes.numbers("missing_value")) {
            self.missing.push(self.as_stored(value));
        }
    }

    /// A valid range is in stored units. Only if it has a floating-point type where the stored values are packed
    /// integers is it in unpacked units, as in NCEP's reanalyses.
    fn find_valid_range(&mut self, attributes: &Attributes) -> io::Result<()> {
        let mut stored = [f64::NEG_INFINITY, f64::INFINITY];
        let mut unpacked = stored;
        for (end, bound) in attributes.valid_bounds().into_iter().enumerate() {
            let Some((bound, is_float)) = bound.filter(|(bound, _)| !bound.is_nan()) else {
                continue;
            };
            match self.packing {
                Some((_, offset)) if is_float && self.dtype.kind != NumberKind::Float => {
                    // The scale and the offset may be in single precision, which must not cost the outermost value.
                    let slack = 2.0 * f64::from(f32::EPSILON) * (bound.abs() + offset.abs());
                    unpacked[end] = if end == 0 {
                        bound - slack
                    } else {
                        bound + slack
                    };
                }
                _ => stored[end] = self.as_stored(bound),
            }
        }
        self.valid_stored = stored[0]..=stored[1];
        self.valid_unpacked = unpacked[0]..=unpacked[1];
        for range in [&self.valid_stored, &self.valid_unpacked] {
            if range.is_empty() {
                return Err(invalid(format!(
                    "its valid range, from {} to {}, is empty",
                    range.start(),
                    range.end()
                )));
            }
        }
        Ok(())
    }

    /// An attribute's number as it compares with the stored ones.
    fn as_stored(&self, number: f64) -> f64 {
        match (self.dtype.kind, self.dtype.bytes) {
            (NumberKind::Float, 4) => f64::from(number as f32),
            _ => self.with_sign(number),
        }
    }

    fn with_sign(&self, stored: f64) -> f64 {
        let values = || 256f64.powi(self.dtype.bytes as i32);
        match (self.dtype.kind, self.kind) {
            (NumberKind::Int, NumberKind::Uint) if stored < 0.0 => stored + values(),
            (NumberKind::Uint, NumberKind::Int) if stored >= values() / 2.0 => stored - values(),
            _ => stored,
        }
    }

    /// Whether a part that was never written is missing, whatever its fill value.
    pub fn masks_unwritten(&self) -> bool {
        self.is_netcdf
    }

    /// Gives `values` what the `stored` numbers stand for, which is NaN if they are missing or not valid. Those are
    /// overwritten.
    pub fn decode<T: Stored, D: Dimension>(
        &self,
        mut stored: ArrayViewMut<f64, D>,
        mut values: ArrayViewMut<T, D>,
    ) {
        let numbers = stored.as_slice_memory_order_mut();
        self.apply(numbers.expect("the stored numbers have no gaps"));
        values.zip_mut_with(&stored, |value, &number| *value = T::rounded(number));
    }

    /// Each rule has a loop of its own, so that it runs in vectors.
    fn apply(&self, numbers: &mut [f64]) {
        if self.kind != self.dtype.kind {
            for number in numbers.iter_mut() {
                *number = self.with_sign(*number);
            }
        }
        for &missing in &self.missing {
            for number in numbers.iter_mut() {
                *number = if *number == missing {
                    f64::NAN
                } else {
                    *number
                };
            }
        }
        mask_outside(&self.valid_stored, numbers);
        if let Some((scale, offset)) = self.packing {
            for number in numbers.iter_mut() {
                *number = *number * scale + offset;
            }
            mask_outside(&self.valid_unpacked, numbers);
        }
    }
}

fn mask_outside(valid: &RangeInclusive<f64>, numbers: &mut [f64]) {
    let low = *valid.start();
    let high = *valid.end();
    for number in numbers {
        let is_valid = (low <= *number) & (*number <= high);
        *number = if is_valid { *number } else { f64::NAN };
    }
}
