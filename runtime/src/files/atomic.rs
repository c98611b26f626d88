//! Replaces a file so that its name holds the old contents or the new ones, and never a part.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

const BUFFER_BYTES: usize = 1 << 18;

/// What a replacement must survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survives {
    /// The death of the process.
    Kill,
    /// That of the machine too, at the price of waiting for the disk.
    PowerCut,
}

enum Target {
    /// A device or a pipe, which is written to and never replaced.
    Stream,
    File {
        path: PathBuf,
        permissions: Option<Permissions>,
    },
}

impl Target {
    fn of(path: &Path) -> io::Result<Target> {
        let names_a_folder = || io::Error::new(ErrorKind::IsADirectory, "it names a folder, not a file");
        let permissions = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(names_a_folder()),
            Ok(found) if !found.is_file() => return Ok(Target::Stream),
            // A rename would get round a file's write protection, so ask for it.
            Ok(found) => OpenOptions::new().write(true).open(path).map(|_| Some(found.permissions()))?,
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
            return Err(names_a_folder());
        }
        Ok(Target::File { path: destination(path)?, permissions })
    }
}

/// The absolute path of the file that writing to `path` replaces, which need not exist yet.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(link) = fs::read_link(&path) else { break };
        path = folder_of(&path).join(link);
    }
    let folder = folder_of(&path);
    let folder = folder.canonicalize().map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::new(error.kind(), format!("there is no folder {}", folder.display())),
        _ => error,
    })?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Opened here because tempfile's own files are private, and a result should get what the umask gives.
    let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
    tempfile::Builder::new().prefix(".stencilc-").suffix(".part").make_in(folder_of(path), create)
}

/// Fails where [`replace`] would fail to begin. Leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    match Target::of(path)? {
        Target::Stream => Ok(()),
        Target::File { path, .. } => temporary_beside(&path).map(drop),
    }
}

/// The temporary files of the replacements that are under way.
fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is about to end without unwinding.
pub fn discard_unfinished() {
    unfinished().drain(..).for_each(|path| drop(fs::remove_file(path)));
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
    let fill = |file: &File, name: Option<&Path>| {
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        write(&mut writer, name)?;
        writer.flush()
    };
    let (path, permissions) = match Target::of(path)? {
        Target::Stream => return fill(&OpenOptions::new().write(true).open(path)?, None),
        Target::File { path, permissions } => (path, permissions),
    };
    let temporary = temporary_beside(&path)?;
    if let Some(permissions) = permissions {
        // Some file systems have no permissions to set.
        let _ = temporary.as_file().set_permissions(permissions);
    }
    let name = temporary.path().to_owned();
    unfinished().push(name.clone());
    let filled = fill(temporary.as_file(), Some(&name));
    unfinished().retain(|other| *other != name);
    filled?;
    if survives == Survives::PowerCut {
        temporary.as_file().sync_all()?;
    }
    temporary.persist(&path)?;
    if survives == Survives::PowerCut {
        // Not every system can sync a folder. Without it a power cut brings back the old file, still whole.
        let _ = File::open(folder_of(&path)).and_then(|folder| folder.sync_all());
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn put(path: &Path, text: &str) -> io::Result<()> {
        replace(path, Survives::PowerCut, |out| out.write_all(text.as_bytes()))
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("u.npy");
        put(&path, "old").unwrap();
        let failing = |out: &mut dyn Write| out.write_all(&vec![0; 1 << 20]).and(Err(ErrorKind::StorageFull.into()));
        assert!(replace(&path, Survives::Kill, failing).is_err());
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
        assert_eq!((fs::read_to_string(&real).unwrap().as_str(), mode(&real)), ("second", 0o640));
    }

    #[test]
    fn folders_and_missing_folders_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |name: &str| check_writable(&folder.path().join(name)).unwrap_err().to_string();
        assert!(refusal(".").contains("names a folder"));
        assert!(refusal("new/").contains("names a folder"));
        assert!(refusal("nowhere/u.npy").contains("no folder"));
    }
}
