//! The rule for every file that a run writes: it replaces only what it was asked to write, and only once the
//! replacement is whole.
//!
//! Most formats hold one array, and [`atomic::replace`] is all that they need. An [`Output`] applies the rule to the
//! others, which hold several arrays or many frames:
//!
//! - The arrays that were not asked for stay as they are. A file in which they could not is refused.
//! - Nothing is changed before the first frame is there.
//! - Frames go straight into the file, where a reader or a resumed run finds them, unless they would take the place of
//!   earlier results. Then they wait in a temporary file until [`Output::publish`].

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::format::{Format, Style};
use super::history::History;
use super::labels::ArrayDescription;
use super::movie::Movie;
use super::zarr::Chunks;
use super::{netcdf, zarr};
use crate::atomic;
use crate::element::Stored;
use crate::refusal::invalid;
use crate::slabs::Slabs;

/// A `.nc`, a `.zarr` or a `.gif` that is being written. Dropping it leaves the file as it is at that moment.
pub struct Output {
    writer: FormatWriter,
    /// Whether publishing would replace earlier results.
    replaces_results: bool,
    has_values: bool,
    _claim: PathClaim,
}

enum FormatWriter {
    NetCdf(netcdf::Writer),
    Zarr(zarr::Writer),
    Movie(Movie),
}

impl Output {
    /// Fails if arrays of these names could not be written to `path` without the loss of others. Changes no file.
    pub fn check(path: &Path, names: &[String]) -> io::Result<()> {
        match Format::of(path)? {
            Format::NetCdf => netcdf::contents(path, names)?
                .check_names(names)
                .and(atomic::check_writable(path)),
            Format::Zarr => zarr::contents(path, names)?
                .check_names(names)
                .and(atomic::StagedFolder::new(path).map(drop)),
            _ => atomic::check_writable(path),
        }
    }

    /// Whether the file holds frames of the array with this name.
    pub fn has_series(path: &Path, name: &str) -> io::Result<bool> {
        let names = [name.to_owned()];
        match Format::of(path)? {
            Format::NetCdf => Ok(netcdf::contents(path, &names)?.has_series(name)),
            Format::Zarr => Ok(zarr::contents(path, &names)?.has_series(name)),
            Format::Gif => Movie::is_at(path),
            _ => Ok(false),
        }
    }

    /// For arrays that are written once.
    pub fn whole(path: &Path, arrays: &[ArrayDescription], style: Style) -> io::Result<Output> {
        let claim = PathClaim::new(path)?;
        let writer = match Format::of(path)? {
            Format::NetCdf => FormatWriter::NetCdf(netcdf::Writer::whole(path, arrays)?),
            Format::Zarr => FormatWriter::Zarr(zarr::Writer::whole(path, arrays)?),
            _ => FormatWriter::Movie(Movie::new(path, &arrays[0], style.range, History::None)?.0),
        };
        Ok(Output {
            writer,
            replaces_results: true,
            has_values: true,
            _claim: claim,
        })
    }

    /// For arrays that get a frame at each of many steps.
    pub fn series(
        path: &Path,
        arrays: &[ArrayDescription],
        style: Style,
        history: History,
    ) -> io::Result<Output> {
        let claim = PathClaim::new(path)?;
        let (writer, replaces_results) = match Format::of(path)? {
            Format::NetCdf => {
                let (file, replaces_results) = netcdf::Writer::series(path, arrays, history)?;
                (FormatWriter::NetCdf(file), replaces_results)
            }
            Format::Zarr => {
                let (store, replaces_results) = zarr::Writer::series(path, arrays, history)?;
                (FormatWriter::Zarr(store), replaces_results)
            }
            _ => {
                let (movie, replaces_results) = Movie::new(path, &arrays[0], style.range, history)?;
                (FormatWriter::Movie(movie), replaces_results)
            }
        };
        Ok(Output {
            writer,
            replaces_results,
            has_values: false,
            _claim: claim,
        })
    }

    /// The frame of step `t` takes the place of any from `t` on.
    pub fn begin_frame(&mut self, t: u64) -> io::Result<()> {
        match &mut self.writer {
            FormatWriter::NetCdf(file) => file.begin_frame(t),
            FormatWriter::Zarr(store) => store.begin_frame(t),
            FormatWriter::Movie(movie) => {
                movie.begin_frame(t);
                Ok(())
            }
        }
    }

    /// Writes the array with this index, or its part of the present frame.
    pub fn write<T: Stored>(&mut self, array: usize, values: &dyn Slabs<T>) -> io::Result<()> {
        match &mut self.writer {
            FormatWriter::NetCdf(file) => file.write(array, values),
            FormatWriter::Zarr(store) => store.chunks(array).write_all(values),
            FormatWriter::Movie(movie) => movie.write(values),
        }
    }

    /// In a Zarr store, where [`Output::write`] would put the values. Other processes may put them there instead.
    pub fn chunks(&self, array: usize) -> Option<Chunks> {
        if let FormatWriter::Zarr(store) = &self.writer {
            Some(store.chunks(array))
        } else {
            None
        }
    }

    /// Counts the frame, all of whose arrays have been written.
    pub fn end_frame(&mut self, t: u64) -> io::Result<()> {
        match &mut self.writer {
            FormatWriter::NetCdf(file) => file.end_frame(t)?,
            FormatWriter::Zarr(store) => store.end_frame(t)?,
            FormatWriter::Movie(movie) => movie.end_frame(t),
        }
        self.has_values = true;
        if self.replaces_results {
            Ok(())
        } else {
            self.publish()
        }
    }

    /// Lets what has been written take the place of earlier results. A movie still waits for [`Output::finish`].
    pub fn publish(&mut self) -> io::Result<()> {
        if !self.has_values {
            return Ok(());
        }
        self.replaces_results = false;
        match &mut self.writer {
            FormatWriter::NetCdf(file) => file.publish(),
            FormatWriter::Zarr(store) => store.publish(),
            FormatWriter::Movie(_) => Ok(()),
        }
    }

    /// Whether [`Output::finish`] would replace results that the file still holds.
    pub fn replaces_results(&self) -> bool {
        self.replaces_results && self.has_values
    }

    /// Publishes and completes the file. Without a frame, it stays as it was.
    pub fn finish(mut self) -> io::Result<()> {
        self.publish()?;
        match self.writer {
            FormatWriter::Movie(movie) if self.has_values => movie.finish(),
            FormatWriter::NetCdf(file) => file.close(),
            _ => Ok(()),
        }
    }
}

/// A file that this process is writing. A second writer would work from contents that the first is about to change.
struct PathClaim(PathBuf);

fn claimed() -> MutexGuard<'static, Vec<PathBuf>> {
    static CLAIMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PathClaim {
    fn new(path: &Path) -> io::Result<PathClaim> {
        let path = atomic::destination(&path.components().collect::<PathBuf>())?;
        let mut claimed = claimed();
        if claimed.contains(&path) {
            return Err(invalid(
                "it is being written already; finish that first, or name all arrays at once, as in `u, v`",
            ));
        }
        claimed.push(path.clone());
        Ok(PathClaim(path))
    }
}

impl Drop for PathClaim {
    fn drop(&mut self) {
        claimed().retain(|path| *path != self.0);
    }
}
