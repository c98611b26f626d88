//! Saves one thing at many steps, each time while the next steps run.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use stencilc_compiler::program::Real;
use stencilc_files::save::{Format, Series, Style, at_step};
use stencilc_runtime::with_standard_arithmetic;

use crate::extract::Extract;
use crate::{Checked, Error, Result, SaveOptions, Simulation};

/// The files that one selection goes to at many steps, made by [`Simulation::snapshots`].
///
/// Dropping it finishes them too, but hides any error.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("u.nc");
/// let mut sim = stencilc::compile("grid x = 8  field u  step { u += 1 }", &Default::default())?.start()?;
/// let mut frames = sim.snapshots("u", path, &Default::default())?;
/// for _ in 0..5 {
///     sim.run(10)?;
///     frames.take(&sim)?;
/// }
/// frames.finish()?;
/// # Ok::<(), stencilc::Error>(())
/// ```
pub struct Snapshots {
    checked: Checked,
    what: String,
    path: PathBuf,
    style: Style,
    /// The shape of each frame, if they all go into one file.
    frame: Option<Vec<usize>>,
    /// That file, which only rank 0 has. The lock passes it to the thread that writes, and is never waited for.
    series: Arc<Mutex<Option<Series>>>,
    /// The write that is under way, and its file.
    pending: Option<(JoinHandle<io::Result<()>>, PathBuf)>,
}

fn locked(series: &Mutex<Option<Series>>) -> MutexGuard<'_, Option<Series>> {
    series.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulation {
    /// Gets ready to write `what`, as [`Simulation::save_with`] does, at each call of [`Snapshots::take`].
    ///
    /// With `{t}` or `{t:05}` in its name, each step has its own file. Otherwise a `.nc` or a `.zarr` grows along `t`,
    /// after the frames that a resumed run had written before its checkpoint, and a `.gif` becomes a movie. Any other
    /// file is replaced each time, and so is one for a record or a field that is over `t` already.
    pub fn snapshots(&self, what: &str, path: impl AsRef<Path>, options: &SaveOptions) -> Result<Snapshots> {
        with_standard_arithmetic(|| {
            let (path, style, checked) = (path.as_ref(), options.style()?, self.checked().clone());
            let (selection, format) = checked.output(what, path)?;
            let (mut frame, mut series) = (None, None);
            if format.grows() && at_step(path, 0).is_none() && !selection.is_over_time() {
                let precision = self.precision_of(&selection);
                let (labels, shape) = with_element!(precision, T => {
                    self.extract::<T, _>(&selection, format, |extract| Ok((extract.labels.clone(), extract.shape())))
                })?;
                series = self.on_first(path, || {
                    Series::open(path, &labels, (&shape, precision.inner()), style, self.resumed_at)
                })?;
                frame = Some(shape);
            }
            let (what, path, series) = (what.to_owned(), path.to_owned(), Arc::new(Mutex::new(series)));
            Ok(Snapshots { checked, what, path, style, frame, series, pending: None })
        })
    }
}

impl Snapshots {
    /// Copies the values as they are now, and writes them on another thread.
    ///
    /// It first waits for the write before, and fails if that did. Without memory for a copy, it writes at once.
    pub fn take(&mut self, sim: &Simulation) -> Result<()> {
        with_standard_arithmetic(|| {
            if !sim.checked().is_same_as(&self.checked) {
                return Err(Error::argument("the snapshots are those of another program"));
            }
            self.wait()?;
            let what = self.what.clone();
            let (selection, format) = sim.checked().output(&what, &self.path)?;
            with_element!(sim.precision_of(&selection), T => {
                sim.extract::<T, _>(&selection, format, |extract| self.write(sim, extract, format))
            })
        })
    }

    fn write<T: Real>(&mut self, sim: &Simulation, extract: Extract<T>, format: Format) -> Result<()> {
        let (t, style, series) = (sim.step(), self.style, self.series.clone());
        let path = at_step(&self.path, t).unwrap_or_else(|| self.path.clone());
        if self.frame.as_ref().is_some_and(|shape| *shape != extract.shape()) {
            return Err(Error::file("write", &path, "its frames have another shape"));
        }
        // Ranks exchange values as they write, which only the thread that runs the steps may do.
        let Some(values) = sim.checked().ranks().is_none().then(|| extract.to_owned()).flatten() else {
            return self.write_now(sim, &extract, format, &path);
        };
        let failure = |cause| Error::file("write", &path, cause);
        // The working folder may change meanwhile.
        let (labels, own_path) = (extract.labels, std::path::absolute(&path).map_err(failure)?);
        let write = move || match &mut *locked(&series) {
            Some(series) => series.add(t, &values.view()),
            None => format.write(&own_path, &labels, style, &values.view()),
        };
        self.pending = Some((std::thread::Builder::new().name("snapshot".into()).spawn(write).map_err(failure)?, path));
        Ok(())
    }

    fn write_now<T: Real>(&self, sim: &Simulation, extract: &Extract<T>, format: Format, path: &Path) -> Result<()> {
        let (t, mut series) = (sim.step(), locked(&self.series));
        match format {
            _ if self.frame.is_none() => sim.write(extract, path, format, self.style),
            Format::Zarr => {
                let store = if let Some(Series::Zarr(store)) = &mut *series { Some(store) } else { None };
                sim.write_chunks(
                    path,
                    &extract.parts,
                    extract.is_list,
                    store.as_ref().map(|store| store.chunks(t)).as_ref(),
                )?;
                sim.on_first(path, || store.expect("rank 0 has it").commit(t)).map(drop)
            }
            _ => sim.write_stacked(path, &extract.parts, extract.is_list, |values| {
                series.as_mut().expect("rank 0 has it").add(t, values)
            }),
        }
    }

    /// Returns once all that was taken is written, or for a movie, kept.
    pub fn wait(&mut self) -> Result<()> {
        let Some((thread, path)) = self.pending.take() else { return Ok(()) };
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .map_err(|cause| Error::file("write", &path, cause))
    }

    /// Waits, and completes the file. A movie is written only now.
    pub fn finish(mut self) -> Result<()> {
        let closed = self.close();
        self.checked.agree(closed)
    }

    fn close(&mut self) -> Result<()> {
        let waited = self.wait();
        let finished = locked(&self.series).take().map_or(Ok(()), Series::finish);
        waited.and(finished.map_err(|cause| Error::file("write", &self.path, cause)))
    }
}

impl Drop for Snapshots {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl std::fmt::Debug for Snapshots {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshots").field("what", &self.what).field("path", &self.path).finish_non_exhaustive()
    }
}
