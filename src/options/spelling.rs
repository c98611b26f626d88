//! Reads the values of options from text.

/// A whole number as the language writes it: `1000`, `1_000` or `1e3`.
pub(crate) fn whole(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    digits.parse().or_else(|_| match digits.parse::<f64>() {
        Ok(value) if value >= u64::MAX as f64 => Err(format!("`{text}` is too large")),
        Ok(value) if value >= 0.0 && value.fract() == 0.0 => Ok(value as u64),
        _ => Err(format!("`{text}` is not a whole number, 0 or more")),
    })
}

pub(crate) fn at_least(text: &str, least: u64) -> Result<u64, String> {
    whole(text).and_then(|n| {
        if n >= least {
            Ok(n)
        } else {
            Err(format!("it must be at least {least}"))
        }
    })
}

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
    let amount = upper.trim_end_matches("IB").trim_end_matches('B');
    let power = amount
        .chars()
        .last()
        .and_then(|unit| "KMGT".find(unit))
        .map_or(0, |place| place + 1);
    let count = amount[..amount.len() - power.min(1)]
        .trim()
        .replace('_', "")
        .parse::<f64>()
        .ok();
    let count = count.filter(|count| count.is_finite() && *count >= 0.0);
    let count =
        count.ok_or_else(|| format!("`{text}` is not a number of bytes, as in 800M or 2G"))?;
    Ok((count * 1024f64.powi(power as i32)) as u64)
}

pub(crate) fn one_of<T: Clone>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let choices = || {
        format!(
            "it is one of {}",
            words
                .iter()
                .map(|(word, _)| *word)
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    words
        .iter()
        .find(|(word, _)| *word == text)
        .map(|(_, meaning)| meaning.clone())
        .ok_or_else(choices)
}

/// `auto` is none.
pub(crate) fn auto<T>(
    text: &str,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    (text != "auto").then(|| read(text)).transpose()
}

/// As [`list`] reads it.
pub(crate) fn crossed(extents: &[u64]) -> String {
    extents
        .iter()
        .map(u64::to_string)
        .collect::<Vec<_>>()
        .join("x")
}
