//! Replaces a file so that its name holds the old contents or the new ones, and never a part.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, IntoInnerError, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::{NamedTempFile, TempDir, TempPath};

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
    /// A file that the shell opened for this process, as in `/dev/stdout` with `>> log`. Writing goes on where it is.
    Inherited(File),
    File {
        path: PathBuf,
        permissions: Option<Permissions>,
    },
}

impl Target {
    fn of(path: &Path) -> io::Result<Target> {
        let names_a_folder =
            || io::Error::new(ErrorKind::IsADirectory, "it names a folder, not a file");
        let permissions = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(names_a_folder()),
            Ok(found) if !found.is_file() => return Ok(Target::Stream),
            Ok(_) if let Some(file) = inherited(path)? => return Ok(Target::Inherited(file)),
            // A rename would get round a file's write protection, so ask for it.
            Ok(found) => OpenOptions::new()
                .write(true)
                .open(path)
                .map(|_| Some(found.permissions()))?,
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if path
            .as_os_str()
            .to_string_lossy()
            .ends_with(std::path::is_separator)
        {
            return Err(names_a_folder());
        }
        Ok(Target::File {
            path: destination(path)?,
            permissions,
        })
    }
}

/// Whether writing to `path` replaces what is there. A device, a pipe or an open descriptor takes any number of outputs.
pub fn replaces(path: &Path) -> bool {
    !matches!(Target::of(path), Ok(Target::Stream | Target::Inherited(_)))
}

/// `path`, and where each symbolic link from there leads.
fn links(path: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    const MAX_LINKS: usize = 40;
    let follow = |path: &PathBuf| Some(folder_of(path).join(fs::read_link(path).ok()?));
    Ok(std::iter::successors(Some(std::path::absolute(path)?), follow).take(MAX_LINKS))
}

/// A duplicate of the descriptor that `path` names, if it names one.
#[cfg(unix)]
fn inherited(path: &Path) -> io::Result<Option<File>> {
    use std::os::fd::{FromRawFd, RawFd};

    let folders = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"]
        .map(|folder| fs::canonicalize(folder).ok());
    let descriptor = |path: PathBuf| {
        let number: RawFd = path.file_name()?.to_str()?.parse().ok()?;
        folders
            .contains(&Some(folder_of(&path).canonicalize().ok()?))
            .then_some(number)
    };
    let Some(number) = links(path)?.find_map(descriptor) else {
        return Ok(None);
    };
    // SAFETY: these calls touch no memory, and nothing else owns the duplicate.
    unsafe {
        match (libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE) == libc::O_RDONLY {
            true => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                "it is open only for reading",
            )),
            false => succeeded(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0))
                .map(|copy| Some(File::from_raw_fd(copy))),
        }
    }
}

#[cfg(not(unix))]
fn inherited(_: &Path) -> io::Result<Option<File>> {
    Ok(None)
}

#[cfg(unix)]
fn succeeded(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// A network file system may report a full disk or quota only now, and dropping a file would not tell.
#[cfg(unix)]
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor was the file's own, and is closed once.
    succeeded(unsafe { libc::close(std::os::fd::IntoRawFd::into_raw_fd(file)) }).map(drop)
}

#[cfg(not(unix))]
pub fn close(file: File) -> io::Result<()> {
    file.sync_data()
}

/// The absolute path of the file that writing to `path` replaces, which need not exist yet.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    let path = links(path)?.last().expect("the path itself comes first");
    let folder = folder_of(&path);
    let folder = folder.canonicalize().map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::new(
            error.kind(),
            format!("there is no folder {}", folder.display()),
        ),
        _ => error,
    })?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Opened here because tempfile's own files are private, and a result should get what the umask gives.
    let create = |path: &Path| {
        OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)
    };
    temporary_name().make_in(folder_of(path), create)
}

fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".stencilc-").suffix(".part");
    builder
}

/// A file without a name, on the disk that is to hold `path`.
pub(crate) fn scratch_for(path: &Path) -> io::Result<File> {
    match Target::of(path)? {
        Target::File { path, .. } => tempfile::tempfile_in(folder_of(&path)),
        Target::Stream | Target::Inherited(_) => tempfile::tempfile(),
    }
}

/// A new file in `folder`, by which other processes can tell that they see the same folder. It goes with the result.
pub fn token_in(folder: &Path) -> io::Result<TempPath> {
    Ok(temporary_name().tempfile_in(folder)?.into_temp_path())
}

/// Fails where [`replace`] would fail to begin. Leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    match Target::of(path)? {
        Target::Stream | Target::Inherited(_) => Ok(()),
        Target::File { path, .. } => {
            Unfinished::beside(&path).map(|(_known, _, temporary)| drop(temporary))
        }
    }
}

/// The temporary files of the replacements that are under way.
fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is about to end without unwinding. From now on, no other thread gets to replace a file.
pub fn discard_unfinished() {
    let mut paths = unfinished();
    paths
        .drain(..)
        .for_each(|path| drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))));
    std::mem::forget(paths);
}

/// A temporary file that [`discard_unfinished`] knows of.
struct Unfinished(PathBuf);

impl Unfinished {
    fn beside(path: &Path) -> io::Result<(Unfinished, File, TempPath)> {
        let mut paths = unfinished();
        let (file, name) = temporary_beside(path)?.into_parts();
        paths.push(name.to_path_buf());
        Ok((Unfinished(name.to_path_buf()), file, name))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        unfinished().retain(|other| *other != self.0);
    }
}

/// A file that is filled beside its place, in any order, and removed unless it is committed.
pub struct StagedFile(Staging);

enum Staging {
    Beside {
        temporary: TempPath,
        destination: PathBuf,
        _known: Unfinished,
    },
    /// For a device or a pipe, which gets the bytes once they are all there.
    Scratch { scratch: File, destination: PathBuf },
}

impl StagedFile {
    /// Also gives the file, which stays open across the commit.
    pub fn new(path: &Path) -> io::Result<(StagedFile, File)> {
        let Target::File {
            path: destination,
            permissions,
        } = Target::of(path)?
        else {
            let scratch = tempfile::tempfile()?;
            let file = scratch.try_clone()?;
            return Ok((
                StagedFile(Staging::Scratch {
                    scratch,
                    destination: path.to_owned(),
                }),
                file,
            ));
        };
        let (_known, file, temporary) = Unfinished::beside(&destination)?;
        if let Some(permissions) = permissions {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(permissions);
        }
        Ok((
            StagedFile(Staging::Beside {
                temporary,
                destination,
                _known,
            }),
            file,
        ))
    }

    pub fn commit(self) -> io::Result<()> {
        match self.0 {
            Staging::Beside {
                temporary,
                destination,
                ..
            } => Ok(temporary.persist(destination)?),
            Staging::Scratch {
                mut scratch,
                destination,
            } => {
                scratch.rewind()?;
                replace(&destination, Survives::Kill, |out| {
                    io::copy(&mut scratch, out).map(drop)
                })
            }
        }
    }
}

/// A folder that is filled beside its place, and removed unless it is committed.
pub struct StagedFolder {
    /// It holds the new folder, and in the end the old one.
    holder: TempDir,
    new: PathBuf,
    destination: PathBuf,
    _known: Unfinished,
}

impl StagedFolder {
    pub fn new(path: &Path) -> io::Result<StagedFolder> {
        let (destination, mut paths) = (
            destination(&path.components().collect::<PathBuf>())?,
            unfinished(),
        );
        let holder = temporary_name().tempdir_in(folder_of(&destination))?;
        let new = holder.path().join("new");
        fs::create_dir(&new)?;
        paths.push(holder.path().to_owned());
        Ok(StagedFolder {
            _known: Unfinished(holder.path().to_owned()),
            holder,
            new,
            destination,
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
            let is_listed = moves
                .iter()
                .any(|(from, _)| *from == self.destination.join(name));
            if self.destination.join(name).exists() && !is_listed {
                moves.push((self.destination.join(name), old.join(name)));
            }
        }
        for name in entries {
            moves.push((self.new.join(name), self.destination.join(name)));
        }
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

    /// No rename replaces a folder, so for a moment there is none.
    pub fn commit(self) -> io::Result<()> {
        let (old, _no_discarding) = (self.holder.path().join("old"), unfinished());
        if self.destination.exists() {
            fs::rename(&self.destination, &old)?;
        }
        fs::rename(&self.new, &self.destination)
            .inspect_err(|_| drop(fs::rename(&old, &self.destination)))
    }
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
    replace_closing(path, survives, write, close)
}

fn replace_closing(
    path: &Path,
    survives: Survives,
    write: impl FnOnce(&mut dyn Write, Option<&Path>) -> io::Result<()>,
    close: fn(File) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: File, name: Option<&Path>| {
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        write(&mut writer, name)?;
        writer.into_inner().map_err(IntoInnerError::into_error)
    };
    let (path, permissions) = match Target::of(path)? {
        Target::Stream => return fill(OpenOptions::new().write(true).open(path)?, None).map(drop),
        Target::Inherited(file) => return close(fill(file, None)?),
        Target::File { path, permissions } => (path, permissions),
    };
    let (_known, file, temporary) = Unfinished::beside(&path)?;
    if let Some(permissions) = permissions {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(permissions);
    }
    let file = fill(file, Some(&temporary))?;
    if survives == Survives::PowerCut {
        file.sync_all()?;
    }
    close(file)?;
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
                |out, _| out.write_all(b"new"),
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
