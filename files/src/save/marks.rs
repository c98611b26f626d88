//! File names with the step in them: `u_{t}.png`, or `u_{t:05}.png` to pad it with zeros.

use std::path::{Path, PathBuf};

/// `path` with `t` in place of each mark in its file name, or `None` if that has no mark.
pub fn at_step(path: &Path, t: u64) -> Option<PathBuf> {
    let mut rest = path.file_name()?.to_str()?;
    let mut name = String::new();
    let mut marked = false;
    while let Some((before, after)) = rest.split_once("{t") {
        name += before;
        rest = after;
        if let Some((form, after_the_mark)) = after.split_once('}')
            && let Some(width) = width(form)
        {
            name += &format!("{t:0width$}");
            rest = after_the_mark;
            marked = true;
        } else {
            name += "{t";
        }
    }
    marked.then(|| path.with_file_name(name + rest))
}

/// From what stands between `{t` and `}`.
fn width(form: &str) -> Option<usize> {
    if form.is_empty() {
        return Some(0);
    }
    let digits = form.strip_prefix(':')?.trim_end_matches('d');
    digits.parse::<u8>().ok().map(usize::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_replaced_and_other_braces_kept() {
        let named =
            |path: &str| at_step(Path::new(path), 42).map(|path| path.display().to_string());
        assert_eq!(named("out/u_{t}.png").as_deref(), Some("out/u_42.png"));
        assert_eq!(
            named("{top}_{t:05}_{t:3d}.npy").as_deref(),
            Some("{top}_00042_042.npy")
        );
        assert_eq!(
            [named("u.png"), named("u_{t.png"), named("{t}/u.png")],
            [None, None, None]
        );
    }
}
