//! From many noisy trials to one figure.

fn quantile(mut values: Vec<f64>, part: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * part).round() as usize]
}

pub fn median(values: Vec<f64>) -> f64 {
    quantile(values, 0.5)
}

/// The time of a good trial. Noise only adds, but the very best is a moment's luck that no whole run has.
pub fn undisturbed(seconds: &[f64]) -> f64 {
    quantile(seconds.to_vec(), 0.25)
}

/// To three significant digits, which is more than a measurement has.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
