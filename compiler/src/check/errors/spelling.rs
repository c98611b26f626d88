//! What an unknown name may have been meant as.

/// Longer names are not compared, because the cost is quadratic.
const MAX_COMPARED_BYTES: usize = 64;

/// Suggests the closest candidate, if one is close.
pub fn did_you_mean<'c>(
    name: &str,
    candidates: impl IntoIterator<Item = &'c str>,
) -> Option<String> {
    if name.len() > MAX_COMPARED_BYTES {
        return None;
    }
    let lower = name.to_lowercase();
    let length = name.chars().count();
    let allowed_edits = ((length + 1) / 3).min(3);
    let edits_to = |candidate: &str| strsim::osa_distance(&lower, &candidate.to_lowercase());
    // Ties go to the first in the alphabet, so that the order of the candidates does not matter.
    let (_, closest) = candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= MAX_COMPARED_BYTES && *candidate != name)
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= allowed_edits)
        .map(|candidate| (edits_to(candidate), candidate))
        .filter(|&(edits, _)| edits <= allowed_edits)
        .min()?;
    Some(format!("did you mean `{closest}`?"))
}

/// How to write what other languages have under this name.
pub fn foreign_name_hint(name: &str) -> Option<&'static str> {
    Some(match name {
        "pow" | "power" => "a power is written `a^b`",
        "mod" | "fmod" => "a remainder is written `a % b`",
        "ln" => "the natural logarithm is `log`",
        "log10" | "log2" => "divide natural logarithms: `log(a) / log(10)`",
        "arcsin" | "arccos" | "arctan" | "arctan2" => "write `asin`, `acos`, `atan` or `atan2`",
        "int" | "rint" => "write `round(a)` for the nearest whole number, or `floor(a)`",
        "sgn" | "signum" => "write `sign`",
        "fabs" => "write `abs`",
        "minimum" | "fmin" => "write `min(a, b)`",
        "maximum" | "fmax" => "write `max(a, b)`",
        "clip" => "write `clamp(a, low, high)`",
        "average" | "avg" => "write `mean`",
        "norm" => "write `sqrt(sum(a^2))`",
        "dot" => "write `sum(a * b)`",
        "length" => "write `len`",
        "where" | "select" => "a choice is written `if condition then a else b`",
        "range" => "a range is written `a..b`",
        "rand" => "write `random(seed)`",
        "randn" => "write `normal(seed)`",
        "laplacian" => "write `laplace(f, radius)`",
        "M_PI" | "π" => "write `pi`",
        "true" | "false" | "True" | "False" => {
            "conditions come from comparisons: test a const, as in `if flag == 1`"
        }
        _ => return None,
    })
}
