//! What chooses a file's format.

use std::path::Path;

/// The ending of a file's name in lower case, or else nothing.
pub fn ending(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}
