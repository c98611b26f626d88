//! Replaces a folder, or some of its entries.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::place::{destination, folder_of};
use super::temporary::{ListEntry, temporary_name, unfinished};

/// A folder that is filled beside its place, and removed unless it is committed.
pub struct StagedFolder {
    /// Holds the new folder, and after the commit what that has replaced.
    holder: TempDir,
    new: PathBuf,
    destination: PathBuf,
    _entry: ListEntry,
}

impl StagedFolder {
    pub fn new(path: &Path) -> io::Result<StagedFolder> {
        let without_last_slash: PathBuf = path.components().collect();
        let destination = destination(&without_last_slash)?;
        let mut list = unfinished();
        let holder = temporary_name().tempdir_in(folder_of(&destination))?;
        let new = holder.path().join("new");
        fs::create_dir(&new)?;
        let _entry = ListEntry::add(&mut list, holder.path());
        Ok(StagedFolder {
            holder,
            new,
            destination,
            _entry,
        })
    }

    pub fn path(&self) -> &Path {
        &self.new
    }

    /// Moves these of its entries into the folder that is there already, and removes the `dropped` ones from that.
    pub fn commit_entries(self, entries: &[String], dropped: &[String]) -> io::Result<()> {
        let old = self.holder.path().join("old");
        let _no_discarding = unfinished();
        fs::create_dir(&old)?;
        let mut moves = Vec::new();
        for name in entries.iter().chain(dropped) {
            let existing = self.destination.join(name);
            let is_listed = moves.iter().any(|(from, _)| *from == existing);
            if existing.exists() && !is_listed {
                moves.push((existing, old.join(name)));
            }
        }
        for name in entries {
            moves.push((self.new.join(name), self.destination.join(name)));
        }
        rename_all_or_none(&moves)
    }

    /// No rename replaces a folder, so for a moment there is none.
    pub fn commit(self) -> io::Result<()> {
        let _no_discarding = unfinished();
        let mut moves = Vec::new();
        if self.destination.exists() {
            moves.push((self.destination.clone(), self.holder.path().join("old")));
        }
        moves.push((self.new.clone(), self.destination.clone()));
        rename_all_or_none(&moves)
    }
}

/// If a rename fails, those before it are undone.
fn rename_all_or_none(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(cause) = fs::rename(from, to) {
            for (from, to) in moves[..done].iter().rev() {
                let _ = fs::rename(to, from);
            }
            return Err(cause);
        }
    }
    Ok(())
}
