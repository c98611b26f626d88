//! Numbers as spreadsheets, scripts and Fortran write them.

use std::str::FromStr;

use stencilc_compiler::program::ElementType;

use crate::element::Stored;

/// What stands before the fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

pub fn is_number(cell: &str) -> bool {
    parse::<f64>(cell, DecimalMark::Point).is_some()
        || parse::<f64>(cell, DecimalMark::Comma).is_some()
}

/// Rounds once to f32 or f64, and from f64 to the other types.
pub fn parse<T: Stored>(cell: &str, mark: DecimalMark) -> Option<T> {
    match T::TYPE {
        ElementType::F32 => parse_as::<f32>(cell, mark).map(|value| T::of_bits(value.as_bits())),
        _ => parse_as::<f64>(cell, mark).map(T::rounded),
    }
}

fn parse_as<F: FromStr>(cell: &str, mark: DecimalMark) -> Option<F> {
    // Most cells need no rewriting. Rust would misread a point that groups thousands.
    if (mark == DecimalMark::Point || !cell.contains('.'))
        && let Ok(value) = cell.parse()
    {
        return Some(value);
    }
    in_rust_syntax(cell, mark)?.parse().ok()
}

/// With a decimal comma, `−1.234,5D+03` becomes `-1234.5e+03`. The result need not be a number.
fn in_rust_syntax(cell: &str, mark: DecimalMark) -> Option<String> {
    const MINUS_SIGN: char = '\u{2212}';
    if cell.eq_ignore_ascii_case("false") {
        return Some("0".to_owned());
    }
    if cell.eq_ignore_ascii_case("true") {
        return Some("1".to_owned());
    }
    let (decimal, grouping) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let cell = cell.replace(MINUS_SIGN, "-");
    let (sign, unsigned) = cell.split_at(usize::from(cell.starts_with(['+', '-'])));
    let (mantissa, exponent) = split_exponent(unsigned, decimal);
    // A comma with nothing after it separates cells.
    if mantissa.is_empty() || mantissa.ends_with(',') {
        return None;
    }
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, "0"));
    let whole = ungrouped(whole, grouping)?;
    Some(format!("{sign}{whole}.{fraction}e{exponent}"))
}

fn split_exponent(number: &str, decimal: char) -> (&str, &str) {
    if let Some(parts) = number.split_once(['e', 'E', 'd', 'D']) {
        return parts;
    }
    // Fortran drops the letter to make room for an exponent of three digits, as in `0.15-100`.
    if let Some(at) = number.len().checked_sub(4)
        && let Some((mantissa, exponent)) = number.split_at_checked(at)
        && mantissa.contains(decimal)
        && exponent.starts_with(['+', '-'])
    {
        return (mantissa, exponent);
    }
    (number, "0")
}

/// Takes out the marks, spaces or apostrophes between thousands. `None` if they stand anywhere else.
fn ungrouped(digits: &str, grouping: char) -> Option<String> {
    let groups: Vec<&str> = digits
        .split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'])
        .collect();
    let is_grouped_well = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    (groups.len() == 1 || is_grouped_well).then(|| groups.concat())
}

/// The first cells that tell which mark a table has.
#[derive(Default)]
pub struct MarkEvidence {
    /// One that is a number only with a decimal point, such as `1.5`.
    point: Option<Witness>,
    /// One that is a number only with a decimal comma, such as `1,5`.
    comma: Option<Witness>,
    /// One such as `1.500`, which is a number either way.
    ambiguous_point: Option<Witness>,
    /// One such as `1,500`.
    ambiguous_comma: Option<Witness>,
}

struct Witness {
    line: usize,
    cell: String,
}

impl MarkEvidence {
    /// Takes note of a cell, and tells whether it is a number.
    pub fn note(&mut self, line: usize, cell: &str) -> bool {
        let with_point = parse::<f64>(cell, DecimalMark::Point).is_some();
        let has_comma = cell.contains(',');
        // Most cells can tell nothing new, and are spared a second parse.
        if !has_comma && (!cell.contains('.') || (with_point && self.point.is_some())) {
            return with_point;
        }
        let with_comma = parse::<f64>(cell, DecimalMark::Comma).is_some();
        let witness = match (with_point, with_comma) {
            (false, false) => return false,
            (true, false) => &mut self.point,
            (false, true) => &mut self.comma,
            (true, true) if has_comma => &mut self.ambiguous_comma,
            (true, true) => &mut self.ambiguous_point,
        };
        if witness.is_none() {
            *witness = Some(Witness {
                line,
                cell: cell.to_owned(),
            });
        }
        true
    }

    /// If no cell proves a mark, semicolons go with decimal commas, and other separators with points. But `1.500;2.250`
    /// is refused, since that custom would turn what looks like 1.5 into 1500.
    pub fn mark(&self, has_semicolons: bool) -> Result<DecimalMark, String> {
        let (customary, against_custom) = if has_semicolons {
            (DecimalMark::Comma, &self.ambiguous_point)
        } else {
            (DecimalMark::Point, &self.ambiguous_comma)
        };
        match (&self.point, &self.comma, against_custom) {
            (Some(point), Some(comma), _) => Err(format!(
                "`{}` on line {} has a decimal point, but `{}` on line {} has a decimal comma",
                point.cell, point.line, comma.cell, comma.line
            )),
            (Some(_), None, _) => Ok(DecimalMark::Point),
            (None, Some(_), _) => Ok(DecimalMark::Comma),
            (None, None, Some(Witness { line, cell })) => Err(format!(
                "`{cell}` on line {line} is ambiguous: it may have a fraction or grouped thousands; save the table with \
                 commas between cells, decimal points and no grouping"
            )),
            (None, None, None) => Ok(customary),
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
            assert_eq!(parse(cell, DecimalMark::Point), Some(-1234.5), "{cell}");
        }
        for cell in ["1234,5", "+1.234,5", "1,2345E+03", "1\u{a0}234,5"] {
            assert_eq!(parse(cell, DecimalMark::Comma), Some(1234.5), "{cell}");
        }
        assert_eq!(parse("-0.15-100", DecimalMark::Point), Some(-0.15e-100));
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
        assert_eq!(
            parse("7.038531e-26", DecimalMark::Point),
            Some(7.038531e-26f32)
        );
    }
}
