//! Replaces a file so that its name holds the old contents or the new ones, and never a part.
//!
//! The new contents go into a temporary file in the same folder, which is then renamed.

mod folder;
mod place;
mod temporary;

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, IntoInnerError, Seek, Write};
use std::path::{Path, PathBuf};

pub use self::folder::StagedFolder;
use self::place::{OutputPlace, folder_of};
pub use self::place::{destination, replaces};
use self::temporary::Temporary;
pub use self::temporary::{discard_unfinished, token_in};

const BUFFER_BYTES: usize = 1 << 18;

/// What a replacement must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survives {
    /// The death of the process.
    Kill,
    /// That of the machine too, at the price of waiting for the disk.
    PowerCut,
}

/// Gives `path` what `write` writes. A symbolic link is followed, and an existing file keeps its permissions.
pub fn replace(
    path: &Path,
    survives: Survives,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    replace_named(path, survives, |writer, _| write(writer))
}

/// As [`replace`]. `write` also gets the name of the temporary file, which other processes may fill; a device has none.
pub fn replace_named(
    path: &Path,
    survives: Survives,
    write: impl FnOnce(&mut dyn Write, Option<&Path>) -> io::Result<()>,
) -> io::Result<()> {
    replace_closing(path, survives, Box::new(write), close)
}

/// Boxed, so that the replacement is not compiled again for each caller.
type WriteContents<'a> = Box<dyn FnOnce(&mut dyn Write, Option<&Path>) -> io::Result<()> + 'a>;

/// `close` is a parameter so that a test can make it fail.
fn replace_closing(
    path: &Path,
    survives: Survives,
    write: WriteContents,
    close: fn(File) -> io::Result<()>,
) -> io::Result<()> {
    let (path, permissions) = match OutputPlace::of(path)? {
        OutputPlace::Stream => {
            fill(OpenOptions::new().write(true).open(path)?, None, write)?;
            return Ok(());
        }
        OutputPlace::Inherited(file) => return close(fill(file, None, write)?),
        OutputPlace::File { path, permissions } => (path, permissions),
    };
    let (temporary, file) = Temporary::beside(&path, permissions)?;
    let file = fill(file, Some(temporary.path()), write)?;
    if survives == Survives::PowerCut {
        file.sync_all()?;
    }
    close(file)?;
    temporary.rename_to(&path)?;
    if survives == Survives::PowerCut {
        // Not every system can sync a folder. Without it a power cut brings back the old file, still whole.
        let _ = File::open(folder_of(&path)).and_then(|folder| folder.sync_all());
    }
    Ok(())
}

fn fill(file: File, name: Option<&Path>, write: WriteContents) -> io::Result<File> {
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
    write(&mut writer, name)?;
    writer.into_inner().map_err(IntoInnerError::into_error)
}

/// A network file system may report a full disk or quota only now, and dropping a file would not tell.
#[cfg(unix)]
pub fn close(file: File) -> io::Result<()> {
    let descriptor = std::os::fd::IntoRawFd::into_raw_fd(file);
    // SAFETY: the file has given up the descriptor, so nothing else uses or closes it.
    if unsafe { libc::close(descriptor) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

#[cfg(not(unix))]
pub fn close(file: File) -> io::Result<()> {
    file.sync_data()
}

/// Fails where [`replace`] would fail to begin. Leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if let OutputPlace::File { path, .. } = OutputPlace::of(path)? {
        Temporary::beside(&path, None)?;
    }
    Ok(())
}

/// A file without a name, on the disk that is to hold `path`.
pub(crate) fn scratch_for(path: &Path) -> io::Result<File> {
    match OutputPlace::of(path)? {
        OutputPlace::File { path, .. } => tempfile::tempfile_in(folder_of(&path)),
        OutputPlace::Stream | OutputPlace::Inherited(_) => tempfile::tempfile(),
    }
}

/// A file that is filled beside its place, in any order, and removed unless it is committed.
pub struct StagedFile {
    staging: Staging,
    destination: PathBuf,
}

enum Staging {
    Beside(Temporary),
    /// For a device or a pipe, which gets the bytes once they are all there.
    Scratch(File),
}

impl StagedFile {
    /// Also gives the file, which stays open across the commit.
    pub fn new(path: &Path) -> io::Result<(StagedFile, File)> {
        if let OutputPlace::File { path, permissions } = OutputPlace::of(path)? {
            let (temporary, file) = Temporary::beside(&path, permissions)?;
            let staged = StagedFile {
                staging: Staging::Beside(temporary),
                destination: path,
            };
            return Ok((staged, file));
        }
        let file = tempfile::tempfile()?;
        let staged = StagedFile {
            staging: Staging::Scratch(file.try_clone()?),
            destination: path.to_owned(),
        };
        Ok((staged, file))
    }

    pub fn commit(self) -> io::Result<()> {
        match self.staging {
            Staging::Beside(temporary) => temporary.rename_to(&self.destination),
            Staging::Scratch(mut scratch) => {
                scratch.rewind()?;
                replace(&self.destination, Survives::Kill, |out| {
                    io::copy(&mut scratch, out)?;
                    Ok(())
                })
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::{self, Permissions};
    use std::io::ErrorKind;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn put(path: &Path, text: &str) -> io::Result<()> {
        replace(path, Survives::PowerCut, |out| {
            out.write_all(text.as_bytes())
        })
    }

    #[test]
    fn a_failed_write_or_close_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("u.npy");
        put(&path, "old").unwrap();
        let failing = |out: &mut dyn Write| {
            out.write_all(&vec![0; 1 << 20])
                .and(Err(ErrorKind::StorageFull.into()))
        };
        assert!(replace(&path, Survives::Kill, failing).is_err());
        let over_quota = |_| Err(ErrorKind::QuotaExceeded.into());
        assert!(
            replace_closing(
                &path,
                Survives::Kill,
                Box::new(|out, _| out.write_all(b"new")),
                over_quota
            )
            .is_err()
        );
        check_writable(&path).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn links_are_followed_and_permissions_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [link, real, plain] = ["link", "real", "plain"].map(|name| folder.path().join(name));
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        symlink("real", &link).unwrap();
        put(&link, "first").unwrap();
        fs::write(&plain, "").unwrap();
        assert_eq!(mode(&real), mode(&plain));

        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        put(&link, "second").unwrap();
        assert!(link.is_symlink());
        assert_eq!(
            (fs::read_to_string(&real).unwrap().as_str(), mode(&real)),
            ("second", 0o640)
        );
    }

    #[test]
    fn folders_and_missing_folders_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |name: &str| {
            check_writable(&folder.path().join(name))
                .unwrap_err()
                .to_string()
        };
        assert!(refusal(".").contains("names a folder"));
        assert!(refusal("new/").contains("names a folder"));
        assert!(refusal("nowhere/u.npy").contains("no folder"));
    }
}
