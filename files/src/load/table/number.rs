//! Numbers as spreadsheets, scripts and Fortran write them.

use std::str::FromStr;

use stencilc_compiler::program::{Precision, Real};

/// What stands before the fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

pub fn is_number(cell: &str) -> bool {
    [Mark::Point, Mark::Comma]
        .iter()
        .any(|&mark| parse::<f64>(cell, mark).is_some())
}

/// Rounds once.
pub fn parse<T: Real>(cell: &str, mark: Mark) -> Option<T> {
    match T::PRECISION {
        Precision::F32 => parse_as::<f32>(cell, mark).map(|value| T::with_bits(value.bits())),
        Precision::F64 => parse_as::<f64>(cell, mark).map(T::round_from),
    }
}

fn parse_as<F: FromStr>(cell: &str, mark: Mark) -> Option<F> {
    let as_it_is = (mark == Mark::Point || !cell.contains('.'))
        .then(|| cell.parse().ok())
        .flatten();
    as_it_is.or_else(|| plain(cell, mark)?.parse().ok())
}

/// The same number as Rust writes it.
fn plain(cell: &str, mark: Mark) -> Option<String> {
    if let Some(truth) = ["false", "true"]
        .iter()
        .position(|word| cell.eq_ignore_ascii_case(word))
    {
        return Some(truth.to_string());
    }
    let (decimal, grouping) = if mark == Mark::Point {
        ('.', ',')
    } else {
        (',', '.')
    };
    let cell = cell.replace('\u{2212}', "-");
    let (sign, rest) = cell.split_at(usize::from(cell.starts_with(['+', '-'])));
    // Fortran drops the letter to make room for an exponent of three digits.
    let without_letter = || {
        let parts = rest.split_at_checked(rest.len().checked_sub(4)?);
        parts.filter(|(mantissa, exponent)| {
            mantissa.contains(decimal) && exponent.starts_with(['+', '-'])
        })
    };
    let (mantissa, exponent) = rest
        .split_once(['e', 'E', 'd', 'D'])
        .or_else(without_letter)
        .unwrap_or((rest, "0"));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, "0"));
    let groups: Vec<&str> = whole
        .split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'])
        .collect();
    let is_grouped_well = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    // A comma with nothing after it separates cells.
    let is_whole = !mantissa.is_empty() && !mantissa.ends_with(',');
    (is_whole && (groups.len() == 1 || is_grouped_well))
        .then(|| format!("{sign}{}.{fraction}e{exponent}", groups.concat()))
}

/// The first cells, each with its line, that tell which mark a table has.
#[derive(Default)]
pub struct Evidence {
    point: Option<(usize, String)>,
    comma: Option<(usize, String)>,
    /// Such as `1.500` and `1,500`, which are numbers either way.
    open_point: Option<(usize, String)>,
    open_comma: Option<(usize, String)>,
}

impl Evidence {
    /// Tells whether the cell is a number.
    pub fn note(&mut self, line: usize, cell: &str) -> bool {
        let with_point = parse::<f64>(cell, Mark::Point).is_some();
        let has_comma = cell.contains(',');
        if !has_comma && (!cell.contains('.') || with_point && self.point.is_some()) {
            return with_point;
        }
        let slot = match (with_point, parse::<f64>(cell, Mark::Comma).is_some()) {
            (false, false) => return false,
            (true, false) => &mut self.point,
            (false, true) => &mut self.comma,
            (true, true) if has_comma => &mut self.open_comma,
            (true, true) => &mut self.open_point,
        };
        slot.get_or_insert_with(|| (line, cell.to_owned()));
        true
    }

    /// Semicolons go with decimal commas, and other separators with points. Against that, only a proof counts.
    pub fn mark(&self, has_semicolons: bool) -> Result<Mark, String> {
        let against_custom = if has_semicolons {
            &self.open_point
        } else {
            &self.open_comma
        };
        match (&self.point, &self.comma, against_custom) {
            (Some((a, point)), Some((b, comma)), _) => Err(format!(
                "`{point}` on line {a} has a decimal point, but `{comma}` on line {b} has a decimal comma"
            )),
            (Some(_), None, _) => Ok(Mark::Point),
            (None, Some(_), _) => Ok(Mark::Comma),
            (None, None, Some((line, cell))) => Err(format!(
                "`{cell}` on line {line} is ambiguous: it may have a fraction or grouped thousands; save the table with \
                 commas between cells, decimal points and no grouping"
            )),
            (None, None, None) => Ok(if has_semicolons {
                Mark::Comma
            } else {
                Mark::Point
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_number() {
        for cell in [
            "-1234.5",
            "\u{2212}1,234.5",
            "-1.2345D+03",
            "-.12345d4",
            "-1 234.50",
            "-1'234.5",
            "-12345E-1",
        ] {
            assert_eq!(parse(cell, Mark::Point), Some(-1234.5), "{cell}");
        }
        for cell in ["1234,5", "+1.234,5", "1,2345E+03", "1\u{a0}234,5"] {
            assert_eq!(parse(cell, Mark::Comma), Some(1234.5), "{cell}");
        }
        assert_eq!(parse("-0.15-100", Mark::Point), Some(-0.15e-100));
        assert!(
            [
                "", "-", "15-100", "1.5-10", ".", "e5", "d", "1,", "1,2,3", "1.2.3", "0,123.5",
                "12 34", "1e", "5%"
            ]
            .iter()
            .all(|c| !is_number(c))
        );
    }

    #[test]
    fn single_precision_is_rounded_once() {
        assert_eq!(parse("7.038531e-26", Mark::Point), Some(7.038531e-26f32));
    }
}
