//! The whole state of a simulation in one `.npz`. `docs/command-line.md` describes the format, and every version of
//! it must go on loading.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use stencilc_compiler::program::{Declared, Real};
use stencilc_files::atomic::{self, Survives};
use stencilc_files::npy::BUFFER_BYTES;
use stencilc_files::npz;
use stencilc_files::slabs::{Slabs, Stacked};
use stencilc_runtime::with_standard_arithmetic;

use crate::program::identity::{first_difference, identity};
use crate::program::names::Fields;
use crate::program::shapes::{Extent, check_shape, positions, rows_of, zeros};
use crate::{Checked, Error, ErrorKind, Program, Result, Simulation};

const VERSION: u64 = 1;

// No name in a program has a dot, so these cannot collide with its arrays.
const FORMAT: &str = "stencilc.format";
const PROGRAM: &str = "stencilc.program";
const STEP: &str = "stencilc.step";
const FIRST_STEP: &str = "stencilc.first_step";
const END_STEP: &str = "stencilc.end_step";
const CONVERGED: &str = "stencilc.converged";

impl Checked {
    /// Fails if [`Simulation::checkpoint`] could not write to `path`, or would not replace what is there whatever the
    /// step. Changes no file.
    pub fn check_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        crate::saving::save::check_writable(path)?;
        self.own_checkpoint_at(path).map(drop)
    }

    /// The checkpoint of this program that `path` holds, if any. Fails if it holds something else that is worth more
    /// than a checkpoint: arrays, or another program's run that could still be finished.
    fn own_checkpoint_at(&self, path: &Path) -> Result<Option<Checkpoint>> {
        let refusal = |cause: &str| {
            Error::file(
                "write",
                path,
                format!("{cause}; remove it, or choose another name"),
            )
        };
        if !path.is_file() || !atomic::replaces(path) {
            return Ok(None);
        }
        let Ok(found) = Checkpoint::open(path) else {
            let is_an_archive = File::open(path)
                .and_then(|file| npz::Reader::new(BufReader::new(file)))
                .is_ok();
            return if is_an_archive {
                Err(refusal("it holds other arrays, which would be lost"))
            } else {
                Ok(None)
            };
        };
        if found.identity == identity(self) {
            return Ok(Some(found));
        }
        if found.is_finished() {
            return Ok(None);
        }
        Err(refusal(&format!(
            "it holds an unfinished run of another program or of other flags, at t = {}",
            found.step
        )))
    }
}

/// Why a state has not replaced the checkpoint in a file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kept {
    /// The file has a later step.
    Later(String),
    /// It is finite where the state is not.
    Finite(String),
}

impl std::fmt::Display for Kept {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Kept::Later(text) | Kept::Finite(text)) = self;
        f.write_str(text)
    }
}

impl Simulation {
    /// Writes the whole state as an `.npz` that NumPy opens, and that [`Inputs::resume`](crate::Inputs::resume) goes
    /// on from bit for bit. Whatever stops it, `path` holds a whole checkpoint: this one or the one before.
    ///
    /// It is an error if that would lose work: a later step of this program, another program's unfinished run, or a
    /// finite state where this one has blown up.
    pub fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        with_standard_arithmetic(|| match self.reason_to_keep_checkpoint(path.as_ref())? {
            Some(kept @ Kept::Later(_)) => Err(Error::new(
                ErrorKind::File,
                format!("{kept}; remove it to start again"),
            )),
            Some(kept) => Err(Error::run(kept)),
            None => self.write_checkpoint(path.as_ref()),
        })
    }

    /// Fails if `path` has a later step of this program, unless the run only repeats a finished one, and so will get as
    /// far. Gives that step.
    #[cfg(feature = "cli")]
    pub(crate) fn check_checkpoints_of_the_run(&self, path: &Path) -> Result<Option<u64>> {
        let check = || match self
            .checked()
            .own_checkpoint_at(path)?
            .filter(|found| found.step > self.step())
        {
            None => Ok(None),
            Some(found) if found.is_finished() && found.step <= self.end_step => {
                Ok(Some(found.step))
            }
            Some(Checkpoint { step, .. }) => {
                let advice = format!(
                    "go on from it with --resume {}, or remove it to start again",
                    path.display()
                );
                Err(Error::file(
                    "write",
                    path,
                    format!("it holds a later state of this program, at t = {step}; {advice}"),
                ))
            }
        };
        self.checked().agree(if self.is_first_rank() {
            check()
        } else {
            Ok(None)
        })
    }

    /// Why this state is not to replace what `path` holds, if it is not.
    pub(crate) fn reason_to_keep_checkpoint(&self, path: &Path) -> Result<Option<Kept>> {
        self.state.check_whole().map_err(Error::run)?;
        self.check_finite()?;
        // Any other state has just been found sound.
        let not_finite = if self.sentinel().allows_nan() {
            self.not_finite()
        } else {
            Vec::new()
        };
        let kept = if self.is_first_rank() {
            self.reason_to_keep(path, &not_finite)
        } else {
            Ok(None)
        };
        let mut kept = self.checked().agree(kept)?;
        if let Some(ranks) = self.checked().ranks() {
            let [is_later, is_finite] =
                ranks.any([matches!(kept, Some(Kept::Later(_))), kept.is_some()]);
            // Only rank 0 is heard.
            kept = kept
                .or(is_later.then(|| Kept::Later(String::new())))
                .or(is_finite.then(|| Kept::Finite(String::new())));
        }
        Ok(kept)
    }

    fn reason_to_keep(&self, path: &Path, not_finite: &[&str]) -> Result<Option<Kept>> {
        let Some(mut found) = self.checked().own_checkpoint_at(path)? else {
            return Ok(None);
        };
        let (file, step) = (path.display(), found.step);
        // A mask was there in the earlier state too.
        for name in not_finite {
            let array = name.split('[').next().unwrap_or(name);
            if found.archive.is_finite(array).unwrap_or(false) {
                let text = format!(
                    "`{name}` holds NaN or infinity, so {file} keeps its finite state of t = {step}"
                );
                return Ok(Some(Kept::Finite(text)));
            }
        }
        Ok((step > self.step())
            .then(|| Kept::Later(format!("{file} keeps its later state of t = {step}"))))
    }

    pub(crate) fn write_checkpoint(&self, path: &Path) -> Result<()> {
        with_element!(self.checked().precision(), T => self.write_checkpoint_in::<T>(path))
    }

    fn write_checkpoint_in<T: Real>(&self, path: &Path) -> Result<()> {
        let parts: Vec<_> = self
            .stored_fields()
            .into_iter()
            .map(|id| self.part(id, self.state.peek::<T>(id)))
            .collect();
        self.write_file(path, Survives::PowerCut, &parts, |file, arrays| {
            self.write_state(file, arrays)
        })
    }

    /// `arrays` has one for each stored field.
    fn write_state<T: Real>(
        &self,
        file: &mut dyn Write,
        mut arrays: &[&dyn Slabs<T>],
    ) -> io::Result<()> {
        let program = self.checked().program();
        let mut archive = npz::Writer::new(file);
        archive.integer(FORMAT, VERSION)?;
        archive.text(PROGRAM, &identity(self.checked()))?;
        archive.integer(STEP, self.step())?;
        archive.integer(FIRST_STEP, self.first_step)?;
        archive.integer(END_STEP, self.end_step.max(self.step()))?;
        archive.integer(CONVERGED, self.converged.into())?;
        for (id, set) in program.point_sets.iter().enumerate() {
            archive.array(
                &set.name,
                rows_of(self.state.points(id), program.grid.names.len())
                    .into_dyn()
                    .view(),
            )?;
        }
        for fields in self
            .checked()
            .all_fields()
            .iter()
            .filter(|fields| self.is_stored(fields.ids.start))
        {
            let items = arrays
                .split_off(..fields.ids.len())
                .expect("all items of a list are stored, or none");
            archive.array(fields.name, Stacked::new(items, fields.is_list))?;
        }
        for (scalar, value) in program.scalars.iter().zip(self.state.scalars()) {
            archive.array(&scalar.name, ndarray::aview0(value))?;
        }
        for (index, record) in program.records.iter().enumerate() {
            archive.array(&record.name, self.record_view(index))?;
        }
        archive.finish()
    }
}

/// An open checkpoint, of which all but the arrays has been read.
pub(crate) struct Checkpoint {
    path: PathBuf,
    archive: npz::Reader<BufReader<File>>,
    identity: String,
    step: u64,
    first_step: u64,
    end_step: u64,
    converged: bool,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Checkpoint> {
        let open = || {
            let mut archive =
                npz::Reader::new(BufReader::with_capacity(BUFFER_BYTES, File::open(path)?))?;
            if !archive.has(FORMAT) {
                return Err(io::Error::other("it is not a stencilc checkpoint"));
            }
            match archive.integer(FORMAT)? {
                VERSION => {}
                other => {
                    return Err(io::Error::other(format!(
                        "its format, version {other}, needs a newer stencilc"
                    )));
                }
            }
            Ok(Checkpoint {
                path: path.to_owned(),
                identity: archive.text(PROGRAM)?,
                step: archive.integer(STEP)?,
                first_step: archive.integer(FIRST_STEP)?,
                end_step: archive.integer(END_STEP)?,
                converged: archive.integer(CONVERGED)? != 0,
                archive,
            })
        };
        open().map_err(|cause| Error::file("resume from", path, cause))
    }

    fn is_finished(&self) -> bool {
        self.converged || self.step >= self.end_step
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::file("resume from", &self.path, cause)
    }

    pub fn check(&self, checked: &Checked) -> Result<()> {
        if let Some((theirs, ours)) = first_difference(&self.identity, &identity(checked)) {
            return Err(self.refusal(format!(
                "it is the state of another program, or of other flags\n  the checkpoint has: {theirs}\n  this run has:       {ours}"
            )));
        }
        let done = self
            .step
            .checked_sub(self.first_step)
            .ok_or_else(|| self.refusal("it ends before its first step"))?;
        match checked.options.steps {
            Some(total) if total < done => Err(self.refusal(format!(
                "it has done {done} steps, more than the {total} that the whole run is to have"
            ))),
            _ => Ok(()),
        }
    }

    fn shape(&mut self, name: &str, expected: &[Extent]) -> Result<Vec<usize>> {
        let shape = self
            .archive
            .shape(name)
            .map_err(|cause| self.refusal(cause))?;
        check_shape(name, &shape, expected).map_err(|cause| self.refusal(cause))?;
        Ok(shape)
    }

    fn numbers(&mut self, name: &str, expected: &[Extent]) -> Result<ndarray::ArrayD<f64>> {
        let mut values = zeros(&self.shape(name, expected)?)?;
        self.archive
            .array(name, &mut values.view_mut())
            .map_err(|cause| self.refusal(cause))?;
        Ok(values)
    }

    fn read_fields<T: Real>(&mut self, sim: &mut Simulation, fields: &Fields) -> io::Result<()> {
        let Some(cluster) = sim.checked().ranks().map(|ranks| ranks.cluster.clone()) else {
            return self
                .archive
                .array(fields.name, &mut sim.target::<T>(fields));
        };
        // A checksum covers a whole array, so one rank reads all of each.
        if fields.ids.start % cluster.size() == cluster.rank() {
            self.archive.check(fields.name)?;
        }
        self.archive
            .array_box(fields.name, &mut sim.target::<T>(fields))
    }

    /// The simulation, and what of its state has been given: all but the fields that are computed over `t`.
    pub fn fill(&mut self, program: &Program) -> Result<(Simulation, Vec<Declared>)> {
        let checked = program.checked();
        let declared = checked.program();
        let mut setup = stencilc_runtime::Inputs {
            first_step: self.step,
            ..Default::default()
        };
        for (id, set) in declared.point_sets.iter().enumerate() {
            setup.points.push((
                id,
                positions(self.numbers(&set.name, &checked.points_shape())?.view()),
            ));
        }
        let counts: Vec<usize> = setup
            .points
            .iter()
            .map(|(_, positions)| positions.len())
            .collect();
        let mut stored = checked.all_fields();
        stored.retain(|fields| {
            checked.time_axis(fields.ids.start).is_none() || self.archive.has(fields.name)
        });
        for fields in &stored {
            let shape = self.shape(
                fields.name,
                &checked.field_shape(fields, |set| Some(counts[set])),
            )?;
            setup.time_rows.extend(checked.time_rows(fields, &shape));
        }

        let mut sim = Simulation::allocate(program, setup)?;
        for fields in &stored {
            with_element!(checked.precision(), T => self.read_fields::<T>(&mut sim, fields))
                .map_err(|cause| self.refusal(format!("`{}` is damaged: {cause}", fields.name)))?;
        }
        for (id, scalar) in declared.scalars.iter().enumerate() {
            sim.state.scalars_mut()[id] = self.numbers(&scalar.name, &[])?[[]];
        }
        for (index, record) in declared.records.iter().enumerate() {
            let rows = self.step / record.every - self.first_step / record.every;
            let mut expected = vec![("rows", Some(rows as usize))];
            expected.extend(record.set.map(|set| ("points", Some(counts[set]))));
            sim.state.records_mut()[index] = self
                .numbers(&record.name, &expected)?
                .into_raw_vec_and_offset()
                .0;
        }
        (sim.first_step, sim.resumed_at) = (self.first_step, Some(self.step));
        sim.end_step = checked
            .options
            .steps
            .map_or(self.end_step, |total| self.first_step.saturating_add(total));
        sim.converged = self.converged;
        let fields = stored
            .into_iter()
            .flat_map(|fields| fields.ids)
            .map(Declared::Field);
        Ok((
            sim,
            fields
                .chain((0..declared.scalars.len()).map(Declared::Scalar))
                .collect(),
        ))
    }
}
