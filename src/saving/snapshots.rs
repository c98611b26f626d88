//! Saves the same things at many steps, each time while the next steps run.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use ndarray::ArrayD;
use stencilc_files::element::Stored;
use stencilc_files::save::{ArrayDescription, Format, History, Labels, Output, Style, at_step};
use stencilc_files::with_stored;
use stencilc_runtime::with_standard_arithmetic;

use crate::blow_up::Sentinel;
use crate::saving::selection::Selection;
use crate::{Checked, Error, Result, SaveOptions, Simulation};

/// The files that a selection goes to at many steps, made by [`Simulation::snapshots`].
///
/// Dropping it finishes them too. An error then has no caller to go to, and is printed to stderr.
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
    /// The simulation's, which knows whether the run has blown up.
    sentinel: Arc<Mutex<Sentinel>>,
    what: String,
    /// It may have `{t}` in it.
    path: PathBuf,
    style: Style,
    /// The arrays of each frame, if all frames go into one file.
    frame: Option<Vec<ArrayDescription>>,
    /// That file, which only rank 0 has. The lock passes it to the thread that writes, and is never waited for.
    series: Arc<Mutex<Option<Output>>>,
    pending: Option<PendingWrite>,
}

/// A write that is under way.
struct PendingWrite {
    thread: JoinHandle<io::Result<()>>,
    /// For the message if it fails.
    path: PathBuf,
}

/// The values of one array at one step, of any type.
trait CopiedValues: Send {
    fn write(&self, output: &mut Output, index: usize) -> io::Result<()>;

    /// To a file of their own.
    fn write_alone(
        &self,
        path: &Path,
        format: Format,
        labels: &Labels,
        style: Style,
    ) -> io::Result<()>;
}

impl<T: Stored> CopiedValues for ArrayD<T> {
    fn write(&self, output: &mut Output, index: usize) -> io::Result<()> {
        output.write(index, &self.view())
    }

    fn write_alone(
        &self,
        path: &Path,
        format: Format,
        labels: &Labels,
        style: Style,
    ) -> io::Result<()> {
        format.write(path, labels, style, &self.view())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Simulation {
    /// Gets ready to write `what`, as [`Simulation::save_with`] does, at each call of [`Snapshots::take`].
    ///
    /// With `{t}` or `{t:05}` in its name, each step has its own file. Otherwise a `.nc` or a `.zarr` grows along `t`,
    /// and a `.gif` becomes a movie. Any other file is replaced each time, and so is one for a record or a field that
    /// is over `t` already.
    ///
    /// A simulation that was resumed, or started at a later step, goes on after the frames up to that step. Frames
    /// that replace those of another run reach the file only at [`Snapshots::wait`] or [`Snapshots::finish`].
    pub fn snapshots(
        &self,
        what: &str,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<Snapshots> {
        with_standard_arithmetic(|| {
            self.snapshots_after(what, path.as_ref(), options.style()?, self.history())
        })
    }

    pub(crate) fn snapshots_after(
        &self,
        what: &str,
        path: &Path,
        style: Style,
        history: History,
    ) -> Result<Snapshots> {
        let (selections, format) = self.checked().outputs(what, path)?;
        let mut frame = None;
        let mut series = None;
        if format.grows()
            && at_step(path, 0).is_none()
            && !selections.iter().all(Selection::is_over_time)
        {
            if let Some(over_time) = selections.iter().find(|selection| selection.is_over_time()) {
                let advice = "save it to the same file once the snapshots are finished";
                return Err(Error::argument(format!(
                    "`{}` has its own `t`, so it takes no frames; {advice}",
                    over_time.name
                )));
            }
            let arrays = self.describe(&selections, format)?;
            series = self.on_first(path, || Output::series(path, &arrays, style, history))?;
            frame = Some(arrays);
        }
        Ok(Snapshots {
            checked: self.checked().clone(),
            sentinel: self.sentinel.clone(),
            what: what.to_owned(),
            path: path.to_owned(),
            style,
            frame,
            series: Arc::new(Mutex::new(series)),
            pending: None,
        })
    }

    /// A look at the whole state would cost more than a small frame, so that is made only if the frame shows a need.
    fn check_frame(&self, selections: &[Selection], format: Format) -> Result<()> {
        let mut is_suspect = self.sentinel().has_failed();
        if self.sentinel().unseen_steps(self.step()) > 0 {
            let imaginary_parts = selections
                .iter()
                .filter_map(|selection| selection.imaginary.as_deref());
            for selection in selections.iter().chain(imaginary_parts) {
                is_suspect |= !with_stored!(self.element_of(selection), T => {
                    self.extract_part::<T, _>(selection, format, |extract| Ok(extract.is_finite()))?
                });
            }
        }
        if self.checked().on_any_rank(is_suspect) {
            self.check_finite()?;
        }
        Ok(())
    }

    /// `None` without the memory for them. Ranks exchange values as they write, so they make none. A complex array is written
    /// at once too, since joining its parts takes a copy already.
    fn copies(
        &self,
        selections: &[Selection],
        format: Format,
    ) -> Result<Option<Vec<Box<dyn CopiedValues>>>> {
        if self.checked().ranks().is_some()
            || selections
                .iter()
                .any(|selection| selection.imaginary.is_some())
        {
            return Ok(None);
        }
        let mut copies = Vec::new();
        for selection in selections {
            let copy = with_stored!(self.element_of(selection), T => self.copy_of::<T>(selection, format)?);
            let Some(copy) = copy else { return Ok(None) };
            copies.push(copy);
        }
        Ok(Some(copies))
    }

    fn copy_of<T: Stored>(
        &self,
        selection: &Selection,
        format: Format,
    ) -> Result<Option<Box<dyn CopiedValues>>> {
        let copy = self.extract::<T, _>(selection, format, |extract| Ok(extract.to_owned()))?;
        Ok(copy.map(|values| Box::new(values) as Box<dyn CopiedValues>))
    }
}

impl Snapshots {
    /// Copies the values as they are now, and writes them on another thread.
    ///
    /// It first waits for the write before, and fails if that did. Without memory for a copy, it writes at once.
    pub fn take(&mut self, sim: &Simulation) -> Result<()> {
        with_standard_arithmetic(|| {
            if !sim.checked().is_same_as(&self.checked) {
                return Err(Error::argument(
                    "the snapshots are those of another program",
                ));
            }
            self.join()?;
            let t = sim.step();
            let path = at_step(&self.path, t).unwrap_or_else(|| self.path.clone());
            let (selections, format) = sim.checked().outputs(&self.what, &self.path)?;
            sim.check_frame(&selections, format)?;
            let arrays = sim.describe(&selections, format)?;
            if let Some(frame) = &self.frame
                && frame
                    .iter()
                    .zip(&arrays)
                    .any(|(first, array)| first.shape != array.shape)
            {
                return Err(Error::file("write", &path, "its frames have another shape"));
            }
            let Some(copies) = sim.copies(&selections, format)? else {
                return self.write_now(sim, &selections, format, &path);
            };
            let thread = self
                .spawn_write(t, &path, format, arrays, copies)
                .map_err(|cause| Error::file("write", &path, cause))?;
            self.pending = Some(PendingWrite { thread, path });
            Ok(())
        })
    }

    fn spawn_write(
        &self,
        t: u64,
        path: &Path,
        format: Format,
        arrays: Vec<ArrayDescription>,
        copies: Vec<Box<dyn CopiedValues>>,
    ) -> io::Result<JoinHandle<io::Result<()>>> {
        // The working folder may change meanwhile.
        let path = std::path::absolute(path)?;
        let series = self.series.clone();
        let style = self.style;
        let write = move || match &mut *locked(&series) {
            Some(output) => write_frame(output, t, &copies),
            None => write_file(&path, format, style, &arrays, &copies),
        };
        std::thread::Builder::new()
            .name("snapshot".into())
            .spawn(write)
    }

    fn write_now(
        &self,
        sim: &Simulation,
        selections: &[Selection],
        format: Format,
        path: &Path,
    ) -> Result<()> {
        if self.frame.is_none() {
            return sim.write_whole(&self.what, path, self.style);
        }
        let t = sim.step();
        let mut series = locked(&self.series);
        sim.on_first(path, || {
            series.as_mut().expect("rank 0 has it").begin_frame(t)
        })?;
        sim.write_all_into(&mut series, selections, path, format)?;
        sim.on_first(path, || {
            series.as_mut().expect("rank 0 has it").end_frame(t)
        })?;
        Ok(())
    }

    /// Waits for the write that is under way.
    fn join(&mut self) -> Result<()> {
        let Some(PendingWrite { thread, path }) = self.pending.take() else {
            return Ok(());
        };
        match thread.join() {
            Ok(written) => written.map_err(|cause| Error::file("write", &path, cause)),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }

    /// Returns once all that was taken is in its file, in place of any earlier results; or for a movie, is kept.
    pub fn wait(&mut self) -> Result<()> {
        self.join()?;
        let published = match &mut *locked(&self.series) {
            Some(output) => output.publish(),
            None => Ok(()),
        };
        self.checked
            .agree(published.map_err(|cause| Error::file("write", &self.path, cause)))
    }

    /// Waits, and completes the file. A movie is written only now. After a blow-up, nothing more is written.
    pub fn finish(mut self) -> Result<()> {
        let closed = self.close(true);
        self.checked.agree(closed)?;
        Ok(())
    }

    /// As [`Snapshots::finish`], for a run that has been cut short: frames that would replace earlier results are
    /// given up. Tells whether the file has the frames.
    pub fn abandon(mut self) -> Result<bool> {
        self.close(false)
    }

    /// `is_whole` says that the run has taken all its frames. Tells whether the file has those that were taken.
    fn close(&mut self, is_whole: bool) -> Result<bool> {
        let joined = self.join();
        let Some(output) = locked(&self.series).take() else {
            joined?;
            return Ok(true);
        };
        let has_all_frames = is_whole && joined.is_ok();
        let would_lose_results = output.replaces_results() && !has_all_frames;
        if would_lose_results || locked(&self.sentinel).has_failed() {
            joined?;
            return Ok(!output.replaces_results());
        }
        // The frames before a write that failed are still worth finishing.
        let finished = output.finish();
        joined?;
        finished.map_err(|cause| Error::file("write", &self.path, cause))?;
        Ok(true)
    }
}

fn write_frame(output: &mut Output, t: u64, copies: &[Box<dyn CopiedValues>]) -> io::Result<()> {
    output.begin_frame(t)?;
    for (index, copy) in copies.iter().enumerate() {
        copy.write(output, index)?;
    }
    output.end_frame(t)
}

fn write_file(
    path: &Path,
    format: Format,
    style: Style,
    arrays: &[ArrayDescription],
    copies: &[Box<dyn CopiedValues>],
) -> io::Result<()> {
    match copies {
        [only] => only.write_alone(path, format, &arrays[0].labels, style),
        _ => {
            let mut output = Output::whole(path, arrays, style)?;
            for (index, copy) in copies.iter().enumerate() {
                copy.write(&mut output, index)?;
            }
            output.finish()
        }
    }
}

impl Drop for Snapshots {
    fn drop(&mut self) {
        if let Err(failure) = self.close(!std::thread::panicking()) {
            // Unlike `eprintln!`, this cannot panic.
            let _ = writeln!(
                io::stderr(),
                "stencilc: snapshots that were dropped unfinished failed: {failure}"
            );
        }
    }
}

impl std::fmt::Debug for Snapshots {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshots")
            .field("what", &self.what)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
