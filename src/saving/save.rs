//! Writes a part of the state in the format that a file's name asks for.

use std::path::Path;

use stencilc_files::atomic;
use stencilc_files::element::Stored;
use stencilc_files::save::{ArrayDescription, Format, History, Output, Style, variable_name};
use stencilc_files::with_stored;
use stencilc_runtime::with_standard_arithmetic;

use crate::saving::extract::Extract;
use crate::saving::selection::{Selection, split_names};
use crate::{Checked, Error, Result, SaveOptions, Simulation};

impl Checked {
    /// Fails where [`Simulation::save`] would for a reason that is known before the run. Changes no file.
    pub fn check_save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let (selections, _) = self.outputs(what, path)?;
        let names: Vec<String> = selections
            .iter()
            .map(|selection| variable_name(selection.array_name()))
            .collect();
        Output::check(path, &names).map_err(|cause| Error::file("write", path, cause))
    }

    /// As [`Checked::output`], where `what` may have several names. In a format without complex numbers, each part of
    /// what is complex is an array.
    pub(crate) fn outputs(&self, what: &str, path: &Path) -> Result<(Vec<Selection<'_>>, Format)> {
        let refusal = |cause: &str| Error::file("write", path, cause);
        let format = Format::of(path).map_err(|cause| Error::file("write", path, cause))?;
        let mut selections = Vec::new();
        let mut names = Vec::new();
        for one in split_names(what) {
            let (mut selection, _) = self.output(one, path)?;
            if !selections.is_empty() && !format.holds_several() {
                return Err(refusal("only a .nc or a .zarr holds several arrays"));
            }
            let imaginary = selection
                .imaginary
                .take_if(|_| !format.has_complex_numbers());
            for selection in std::iter::once(selection).chain(imaginary.map(|part| *part)) {
                let name = variable_name(selection.array_name());
                if names.contains(&name) {
                    return Err(refusal(&format!("it would hold two arrays named `{name}`")));
                }
                names.push(name);
                selections.push(selection);
            }
        }
        Ok((selections, format))
    }

    /// What one name selects, and the format of `path`. Fails if that cannot hold it.
    fn output(&self, what: &str, path: &Path) -> Result<(Selection<'_>, Format)> {
        let selection = self.select(what)?;
        let format = Format::of(path).map_err(|cause| Error::file("write", path, cause))?;
        self.check_format(what, &selection, format)
            .map_err(|cause| Error::file("write", path, cause))?;
        Ok((selection, format))
    }
}

pub(crate) fn check_writable(path: &Path) -> Result<()> {
    atomic::check_writable(path).map_err(|cause| Error::file("write", path, cause))
}

impl Simulation {
    /// Writes a field, a list, a scalar or a record to a file, which is replaced atomically.
    ///
    /// `what` is a name, an item such as `f[3]`, a plane or line such as `u[z=10]` or `f[3][z=10]`, or a window such
    /// as `u[z=0..100, x=20..80 every 2]`. A list has one more axis, the first, and a scalar has none. The ending of
    /// `path` chooses the format: `.npy` (also with no ending), `.nc`, `.zarr`, `.csv`, `.sgy`, `.vti`, `.png` or
    /// `.gif`. A picture of three axes shows the middle of the first. A field that is computed over `t` is written for
    /// `t` from 0 to the last step done.
    ///
    /// A `.nc` or a `.zarr` keeps its other arrays, and takes several names at once, as in `u, v`. If it or a `.gif`
    /// holds frames of `what`, and this simulation goes on from an earlier run, it gets one more frame.
    ///
    /// What is complex goes into a `.npy` or a `.zarr` as it is, and into a `.nc` as the two arrays `z.real` and
    /// `z.imag`. The other formats take one of those at a time.
    ///
    /// A state that has blown up is not written: see [`Simulation::check_finite`].
    pub fn save(&self, what: &str, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(what, path, &SaveOptions::default())
    }

    /// As [`Simulation::save`], with a picture's range or the sample interval of SEG-Y.
    pub fn save_with(
        &self,
        what: &str,
        path: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<()> {
        with_standard_arithmetic(|| self.save_styled(what, path.as_ref(), options.style()?))
    }

    fn save_styled(&self, what: &str, path: &Path, style: Style) -> Result<()> {
        self.checked().outputs(what, path)?;
        self.state.check_whole().map_err(Error::run)?;
        self.check_finite()?;
        let (growing, whole) = self.split_by_series(what, path)?;
        if !growing.is_empty() {
            let mut frames =
                self.snapshots_after(&growing, path, style, History::Extended(self.step()))?;
            frames.take(self)?;
            frames.finish()?;
        }
        if !whole.is_empty() {
            self.write_whole(&whole, path, style)?;
        }
        Ok(())
    }

    /// Fails if [`Simulation::save`] would refuse to add to the frames in a file once the run has ended.
    #[cfg(feature = "cli")]
    pub(crate) fn check_save_at_the_end(&self, what: &str, path: &Path) -> Result<()> {
        let (growing, _) = self.split_by_series(what, path)?;
        if growing.is_empty() {
            return Ok(());
        }
        let history = History::Extended(self.step() + self.steps_left());
        self.snapshots_after(&growing, path, Style::default(), history)?
            .finish()
    }

    /// The names in `what` whose frames this simulation is to go on with, and the others.
    fn split_by_series(&self, what: &str, path: &Path) -> Result<(String, String)> {
        let mut growing = Vec::new();
        let mut whole = Vec::new();
        for part in split_names(what) {
            if self.continues_frames(part, path)? {
                growing.push(part);
            } else {
                whole.push(part);
            }
        }
        Ok((growing.join(", "), whole.join(", ")))
    }

    /// Whether `path` has frames of `what` from a run that this one goes on from.
    fn continues_frames(&self, what: &str, path: &Path) -> Result<bool> {
        let (selections, format) = self.checked().outputs(what, path)?;
        let selection = &selections[0];
        if !format.grows() || selection.is_over_time() || self.history() == History::None {
            return Ok(false);
        }
        let has_frames = self.on_first(path, || {
            Output::has_series(path, &variable_name(selection.array_name()))
        })?;
        Ok(self.checked().on_any_rank(has_frames == Some(true)))
    }

    /// How this simulation stands to the frames of earlier runs.
    pub(crate) fn history(&self) -> History {
        match self.resumed_at {
            Some(step) => History::Resumed(step),
            None if self.first_step > 0 => History::Started(self.first_step),
            None => History::None,
        }
    }

    /// Writes the values as they are, in place of whatever the file has under their names.
    pub(crate) fn write_whole(&self, what: &str, path: &Path, style: Style) -> Result<()> {
        let (selections, format) = self.checked().outputs(what, path)?;
        if let [selection] = &selections[..] {
            return with_stored!(self.element_of(selection), T => {
                self.extract::<T, _>(selection, format, |extract| self.write(&extract, path, format, style))
            });
        }
        let arrays = self.describe(&selections, format)?;
        let mut output = self.on_first(path, || Output::whole(path, &arrays, style))?;
        self.write_all_into(&mut output, &selections, path, format)?;
        self.finish_output(output, path)
    }

    /// Only rank 0 has the `output`.
    fn finish_output(&self, output: Option<Output>, path: &Path) -> Result<()> {
        self.on_first(path, || output.expect("rank 0 has it").finish())?;
        Ok(())
    }

    /// The labels and the shape of each selection.
    pub(crate) fn describe(
        &self,
        selections: &[Selection],
        format: Format,
    ) -> Result<Vec<ArrayDescription>> {
        let mut arrays = Vec::new();
        for selection in selections {
            let of_first_part = with_stored!(self.element_of(selection), T => {
                self.extract_part::<T, _>(selection, format, |extract| Ok(extract.described()))?
            });
            arrays.push(ArrayDescription {
                is_complex: selection.imaginary.is_some(),
                ..of_first_part
            });
        }
        Ok(arrays)
    }

    /// Only rank 0 has the `output`.
    pub(crate) fn write_all_into(
        &self,
        output: &mut Option<Output>,
        selections: &[Selection],
        path: &Path,
        format: Format,
    ) -> Result<()> {
        for (index, selection) in selections.iter().enumerate() {
            with_stored!(self.element_of(selection), T => {
                self.extract::<T, _>(selection, format, |extract| self.write_into(output, index, &extract, path, format))?
            });
        }
        Ok(())
    }

    /// Writes the array of this `index` in the `output`.
    fn write_into<T: Stored>(
        &self,
        output: &mut Option<Output>,
        index: usize,
        extract: &Extract<T>,
        path: &Path,
        format: Format,
    ) -> Result<()> {
        if format == Format::Zarr {
            let chunks = output.as_ref().and_then(|output| output.chunks(index));
            return self.write_chunks(path, extract, chunks.as_ref());
        }
        self.write_stacked(path, &extract.parts, extract.is_list, &mut |values| {
            output.as_mut().expect("rank 0 has it").write(index, values)
        })
    }

    /// Writes one array.
    pub(crate) fn write<T: Stored>(
        &self,
        extract: &Extract<T>,
        path: &Path,
        format: Format,
        style: Style,
    ) -> Result<()> {
        match format {
            // Ranks can write these two formats side by side.
            Format::Npy => self.write_npy(path, extract),
            Format::Zarr => {
                let mut output =
                    self.on_first(path, || Output::whole(path, &[extract.described()], style))?;
                self.write_into(&mut output, 0, extract, path, format)?;
                self.finish_output(output, path)
            }
            _ => self.write_stacked(path, &extract.parts, extract.is_list, &mut |values| {
                format.write(path, &extract.labels, style, values)
            }),
        }
    }
}
