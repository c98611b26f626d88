//! The whole state of a simulation in one `.npz`. `docs/command-line.md` describes the format, and every version of
//! it must go on loading.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use stencilc_compiler::program::{Declared, Real};
use stencilc_files::atomic::Survives;
use stencilc_files::npy::BUFFER_BYTES;
use stencilc_files::npz;
use stencilc_files::slabs::{Slabs, Stacked};
use stencilc_runtime::with_standard_arithmetic;

use crate::identity::{first_difference, identity};
use crate::names::{Fields, is_hidden};
use crate::ranks::Ranks;
use crate::shapes::{Extent, check_shape, positions, rows_of, zeros};
use crate::{Checked, Error, Kind, Program, Result, Simulation};

const VERSION: u64 = 1;

// No name in a program has a dot, so these cannot collide with its arrays.
const FORMAT: &str = "stencilc.format";
const PROGRAM: &str = "stencilc.program";
const STEP: &str = "stencilc.step";
const FIRST_STEP: &str = "stencilc.first_step";
const END_STEP: &str = "stencilc.end_step";
const CONVERGED: &str = "stencilc.converged";

impl Checked {
    /// Fails if [`Simulation::checkpoint`] could not write to `path`. Changes no file.
    pub fn check_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::save::check_writable(path.as_ref())
    }
}

impl Simulation {
    /// Writes the whole state as an `.npz` that NumPy opens, and that [`Inputs::resume`](crate::Inputs::resume) goes
    /// on from bit for bit. Whatever stops it, `path` holds a whole checkpoint: this one or the one before.
    ///
    /// A state with NaN or infinity does not replace a checkpoint that has none: that is an error.
    pub fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        with_standard_arithmetic(|| {
            self.checkpoint_unless_worse(path.as_ref())?.map_or(Ok(()), |kept| Err(Error::run(kept)))
        })
    }

    /// If the file is left as it is, the result says why.
    pub(crate) fn checkpoint_unless_worse(&self, path: &Path) -> Result<Option<String>> {
        self.state.check_whole().map_err(Error::run)?;
        let (checked, broken) = (self.checked(), self.not_finite());
        if let Some(name) = broken.first() {
            let reads = checked.ranks().is_none_or(Ranks::is_first);
            let step = reads.then(|| step_if_finite(path, checked)).flatten();
            if checked.ranks().map_or(step.is_some(), |ranks| ranks.any([step.is_some()])[0]) {
                let (path, step) = (path.display(), step.unwrap_or_default());
                return Ok(Some(format!(
                    "`{name}` holds NaN or infinity, so {path} keeps its finite state of t = {step}"
                )));
            }
        }
        with_element!(checked.precision(), T => self.write_checkpoint::<T>(path)).map(|()| None)
    }

    fn write_checkpoint<T: Real>(&self, path: &Path) -> Result<()> {
        let parts: Vec<_> =
            self.stored_fields().into_iter().map(|id| self.part(id, self.state.peek::<T>(id))).collect();
        self.write_file(path, Survives::PowerCut, &parts, |file, arrays| self.write_state(file, arrays))
    }

    /// `arrays` has one for each stored field.
    fn write_state<T: Real>(&self, file: &mut dyn Write, mut arrays: &[&dyn Slabs<T>]) -> io::Result<()> {
        let program = self.checked().program();
        let mut archive = npz::Writer::new(file);
        archive.integer(FORMAT, VERSION)?;
        archive.text(PROGRAM, &identity(self.checked()))?;
        archive.integer(STEP, self.step())?;
        archive.integer(FIRST_STEP, self.first_step)?;
        archive.integer(END_STEP, self.end_step.max(self.step()))?;
        archive.integer(CONVERGED, self.converged.into())?;
        for (id, set) in program.point_sets.iter().enumerate() {
            archive.array(&set.name, rows_of(self.state.points(id), program.grid.names.len()).into_dyn().view())?;
        }
        for fields in self.checked().all_fields().iter().filter(|fields| self.is_stored(fields.ids.start)) {
            let items = arrays.split_off(..fields.ids.len()).expect("all items of a list are stored, or none");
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

/// The step of the checkpoint at `path`, if there is one and it is finite. Records may hold NaN: no step reads them.
fn step_if_finite(path: &Path, checked: &Checked) -> Option<u64> {
    let Checkpoint { mut archive, step, .. } = Checkpoint::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let records = checked.names(Kind::Record);
    let mut state = archive.names().into_iter().filter(|name| !is_hidden(name) && !records.contains(&name.as_str()));
    state.all(|name| archive.is_finite(&name).unwrap_or(false)).then_some(step)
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
            let mut archive = npz::Reader::new(BufReader::with_capacity(BUFFER_BYTES, File::open(path)?))?;
            if !archive.has(FORMAT) {
                return Err(io::Error::other("it is not a stencilc checkpoint"));
            }
            match archive.integer(FORMAT)? {
                VERSION => {}
                other => return Err(io::Error::other(format!("its format, version {other}, needs a newer stencilc"))),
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

    fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::file("resume from", &self.path, cause)
    }

    pub fn check(&self, checked: &Checked) -> Result<()> {
        if let Some((theirs, ours)) = first_difference(&self.identity, &identity(checked)) {
            return Err(self.refusal(format!(
                "it is the state of another program, or of other flags\n  the checkpoint has: {theirs}\n  this run has:       {ours}"
            )));
        }
        let done =
            self.step.checked_sub(self.first_step).ok_or_else(|| self.refusal("it ends before its first step"))?;
        match checked.options.steps {
            Some(total) if total < done => {
                Err(self
                    .refusal(format!("it has done {done} steps, more than the {total} that the whole run is to have")))
            }
            _ => Ok(()),
        }
    }

    fn shape(&mut self, name: &str, expected: &[Extent]) -> Result<Vec<usize>> {
        let shape = self.archive.shape(name).map_err(|cause| self.refusal(cause))?;
        check_shape(name, &shape, expected).map_err(|cause| self.refusal(cause))?;
        Ok(shape)
    }

    fn numbers(&mut self, name: &str, expected: &[Extent]) -> Result<ndarray::ArrayD<f64>> {
        let mut values = zeros(&self.shape(name, expected)?)?;
        self.archive.array(name, values.view_mut()).map_err(|cause| self.refusal(cause))?;
        Ok(values)
    }

    fn read_fields<T: Real>(&mut self, sim: &mut Simulation, fields: &Fields) -> io::Result<()> {
        let Some(cluster) = sim.checked().ranks().map(|ranks| ranks.cluster.clone()) else {
            return self.archive.array(fields.name, sim.target::<T>(fields));
        };
        // A checksum covers a whole array, so one rank reads all of each.
        if fields.ids.start % cluster.size() == cluster.rank() {
            self.archive.check(fields.name)?;
        }
        self.archive.array_box(fields.name, sim.target::<T>(fields))
    }

    /// The simulation, and what of its state has been given: all but the fields that are computed over `t`.
    pub fn fill(&mut self, program: &Program) -> Result<(Simulation, Vec<Declared>)> {
        let checked = program.checked();
        let declared = checked.program();
        let mut setup = stencilc_runtime::Inputs { first_step: self.step, ..Default::default() };
        for (id, set) in declared.point_sets.iter().enumerate() {
            setup.points.push((id, positions(self.numbers(&set.name, &checked.points_shape())?.view())));
        }
        let counts: Vec<usize> = setup.points.iter().map(|(_, positions)| positions.len()).collect();
        let mut stored = checked.all_fields();
        stored.retain(|fields| checked.time_axis(fields.ids.start).is_none() || self.archive.has(fields.name));
        for fields in &stored {
            let shape = self.shape(fields.name, &checked.field_shape(fields, |set| Some(counts[set])))?;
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
            sim.state.records_mut()[index] = self.numbers(&record.name, &expected)?.into_raw_vec_and_offset().0;
        }
        (sim.first_step, sim.resumed_at) = (self.first_step, Some(self.step));
        sim.end_step = checked.options.steps.map_or(self.end_step, |total| self.first_step.saturating_add(total));
        sim.converged = self.converged;
        let fields = stored.into_iter().flat_map(|fields| fields.ids).map(Declared::Field);
        Ok((sim, fields.chain((0..declared.scalars.len()).map(Declared::Scalar)).collect()))
    }
}
