//! Reads the values of options from text.

/// A whole number as the language writes it: `1000`, `1_000` or `1e3`.
pub(crate) fn whole(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    if let Ok(value) = digits.parse() {
        return Ok(value);
    }
    match digits.parse::<f64>() {
        Ok(value) if value >= u64::MAX as f64 => Err(format!("`{text}` is too large")),
        Ok(value) if value >= 0.0 && value.fract() == 0.0 => Ok(value as u64),
        _ => Err(format!("`{text}` is not a whole number, 0 or more")),
    }
}

pub(crate) fn at_least(text: &str, least: u64) -> Result<u64, String> {
    let value = whole(text)?;
    if value < least {
        return Err(format!("it must be at least {least}"));
    }
    Ok(value)
}

/// As in `64x64x128`.
pub(crate) fn list(text: &str, least: u64) -> Result<Vec<u64>, String> {
    let items: Result<_, _> = text
        .split(['x', 'X', '×', ','])
        .map(|item| at_least(item, least))
        .collect();
    items.map_err(|cause| format!("{cause}; give one number, or one for each axis as in 64x64x128"))
}

/// A number of bytes, as in `512M` or `1.5G`, where `K` is 1,024.
pub(crate) fn bytes(text: &str) -> Result<u64, String> {
    let upper = text.trim().to_uppercase();
    let mut number = upper.trim_end_matches("IB").trim_end_matches('B');
    let mut unit = 1.0;
    for (letter, power) in [('K', 1), ('M', 2), ('G', 3), ('T', 4)] {
        if let Some(before) = number.strip_suffix(letter) {
            number = before;
            unit = 1024f64.powi(power);
            break;
        }
    }
    match number.trim().replace('_', "").parse::<f64>() {
        Ok(count) if count.is_finite() && count >= 0.0 => Ok((count * unit) as u64),
        _ => Err(format!(
            "`{text}` is not a number of bytes, as in 800M or 2G"
        )),
    }
}

/// The meaning of one of the `words`.
pub(crate) fn one_of<T: Clone>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let mut choices = Vec::new();
    for (word, meaning) in words {
        if *word == text {
            return Ok(meaning.clone());
        }
        choices.push(*word);
    }
    Err(format!("it is one of {}", choices.join(", ")))
}

/// `None` for `auto`, and else what `read` makes of the text.
pub(crate) fn auto<T>(
    text: &str,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    if text == "auto" {
        return Ok(None);
    }
    read(text).map(Some)
}

/// As [`list`] reads it.
pub(crate) fn crossed(extents: &[u64]) -> String {
    extents
        .iter()
        .map(u64::to_string)
        .collect::<Vec<_>>()
        .join("x")
}
