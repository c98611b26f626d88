//! Temporary files, and a list of them for a process that ends without running destructors.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

use super::place::folder_of;

pub(super) fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".stencilc-").suffix(".part");
    builder
}

/// A new file in `folder`, by which other processes can tell that they see the same folder. Dropping the result
/// removes it.
pub fn token_in(folder: &Path) -> io::Result<TempPath> {
    Ok(temporary_name().tempfile_in(folder)?.into_temp_path())
}

/// The temporary files and folders of the replacements that are under way. While it is locked, none is discarded.
pub(super) fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is about to end without unwinding. From now on, no other thread gets to replace a file.
pub fn discard_unfinished() {
    let mut paths = unfinished();
    for path in paths.drain(..) {
        if fs::remove_file(&path).is_err() {
            let _ = fs::remove_dir_all(&path);
        }
    }
    // The list stays locked for good.
    std::mem::forget(paths);
}

/// An entry of the list of unfinished paths. Dropping it takes the path off the list.
pub(super) struct ListEntry(PathBuf);

impl ListEntry {
    /// The caller has locked the `list` before making `path`, so that a discard cannot miss it.
    pub fn add(list: &mut Vec<PathBuf>, path: &Path) -> ListEntry {
        list.push(path.to_owned());
        ListEntry(path.to_owned())
    }
}

impl Drop for ListEntry {
    fn drop(&mut self) {
        unfinished().retain(|other| *other != self.0);
    }
}

/// A file that is removed unless it is renamed.
pub(super) struct Temporary {
    path: TempPath,
    /// Last, so that the file is gone before it leaves the list.
    _entry: ListEntry,
}

impl Temporary {
    /// Makes one in the folder of `path`.
    pub fn beside(path: &Path, permissions: Option<Permissions>) -> io::Result<(Temporary, File)> {
        // Opened here because tempfile's own files are private, and a result should get what the umask gives.
        let create = |path: &Path| {
            OpenOptions::new()
                .read(true)
                .write(true)
                .create_new(true)
                .open(path)
        };
        let mut list = unfinished();
        let (file, path) = temporary_name()
            .make_in(folder_of(path), create)?
            .into_parts();
        let _entry = ListEntry::add(&mut list, &path);
        if let Some(permissions) = permissions {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(permissions);
        }
        Ok((Temporary { path, _entry }, file))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn rename_to(self, destination: &Path) -> io::Result<()> {
        Ok(self.path.persist(destination)?)
    }
}
