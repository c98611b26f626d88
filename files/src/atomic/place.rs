//! What a path that is to be written leads to.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) enum OutputPlace {
    /// A device or a pipe, which is written to and never replaced.
    Stream,
    /// A file that the shell opened for this process, as in `/dev/stdout` with `>> log`. Writing goes on where it is.
    Inherited(File),
    File {
        /// Absolute, and with all links followed.
        path: PathBuf,
        /// `None` if there is no file yet.
        permissions: Option<Permissions>,
    },
}

impl OutputPlace {
    pub fn of(path: &Path) -> io::Result<OutputPlace> {
        let names_a_folder =
            || io::Error::new(ErrorKind::IsADirectory, "it names a folder, not a file");
        let permissions = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(names_a_folder()),
            Ok(found) if !found.is_file() => return Ok(OutputPlace::Stream),
            Ok(found) => {
                if let Some(file) = inherited(path)? {
                    return Ok(OutputPlace::Inherited(file));
                }
                // A rename would get round the file's write protection, so ask for leave to write.
                OpenOptions::new().write(true).open(path)?;
                Some(found.permissions())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(names_a_folder());
        }
        Ok(OutputPlace::File {
            path: destination(path)?,
            permissions,
        })
    }
}

/// Whether writing to `path` replaces what is there. A device, a pipe or an open descriptor takes any number of outputs.
pub fn replaces(path: &Path) -> bool {
    !matches!(
        OutputPlace::of(path),
        Ok(OutputPlace::Stream | OutputPlace::Inherited(_))
    )
}

/// The absolute path of the file that writing to `path` replaces, which need not exist yet.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    let path = links(path)?.pop().expect("the path itself comes first");
    let folder = folder_of(&path);
    match folder.canonicalize() {
        Ok(folder) => Ok(folder.join(path.file_name().unwrap_or_default())),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let message = format!("there is no folder {}", folder.display());
            Err(io::Error::new(ErrorKind::NotFound, message))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// `path`, and where each symbolic link from there leads.
fn links(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    let mut chain = vec![path.clone()];
    while chain.len() < MAX_LINKS
        && let Ok(link) = fs::read_link(&path)
    {
        path = folder_of(&path).join(link);
        chain.push(path.clone());
    }
    Ok(chain)
}

/// A duplicate of the descriptor that `path` names, if it names one.
#[cfg(unix)]
fn inherited(path: &Path) -> io::Result<Option<File>> {
    use std::os::fd::FromRawFd;

    let Some(descriptor) = links(path)?.iter().find_map(|path| descriptor_at(path)) else {
        return Ok(None);
    };
    // SAFETY: this command touches no memory, and only fails if the descriptor is not open.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
    if flags & libc::O_ACCMODE == libc::O_RDONLY {
        return Err(io::Error::new(
            ErrorKind::PermissionDenied,
            "it is open only for reading",
        ));
    }
    // SAFETY: nor does this one touch memory, and it leaves the descriptor as it is.
    let duplicate = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) };
    if duplicate < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the duplicate is open, and nothing else owns it.
    Ok(Some(unsafe { File::from_raw_fd(duplicate) }))
}

/// 3 for `/dev/fd/3`.
#[cfg(unix)]
fn descriptor_at(path: &Path) -> Option<std::os::fd::RawFd> {
    let descriptor = path.file_name()?.to_str()?.parse().ok()?;
    let folder = folder_of(path).canonicalize().ok()?;
    for known in ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"] {
        if fs::canonicalize(known).is_ok_and(|known| known == folder) {
            return Some(descriptor);
        }
    }
    None
}

#[cfg(not(unix))]
fn inherited(_: &Path) -> io::Result<Option<File>> {
    Ok(None)
}
