//! Opens a checkpoint, and makes a simulation of it.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use ndarray::ArrayD;
use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{Declared, PointSetId, ScalarId, is_hidden};
use stencilc_files::element::Stored;
use stencilc_files::npy::BUFFER_BYTES;
use stencilc_files::{npz, with_stored};

use super::members::{CONVERGED, END_STEP, FIRST_STEP, FORMAT, PROGRAM, STEP, VERSION};
use crate::program::identity::{first_difference, identity};
use crate::program::names::Fields;
use crate::program::shapes::{Extent, check_shape, positions, zeros};
use crate::{Checked, Error, Program, Result, Simulation};

/// An open checkpoint, of which all but the arrays has been read.
pub(crate) struct Checkpoint {
    path: PathBuf,
    archive: npz::Reader<BufReader<File>>,
    /// That of the program which wrote it.
    pub(super) identity: String,
    /// The `t` of the next step.
    pub(super) step: u64,
    /// The `t` at which the whole run began, and its records with it.
    first_step: u64,
    /// The `t` at which the whole run is over.
    end_step: u64,
    converged: bool,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Checkpoint> {
        Checkpoint::read_members(path).map_err(|cause| Error::file("resume from", path, cause))
    }

    fn read_members(path: &Path) -> io::Result<Checkpoint> {
        let file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
        let mut archive = npz::Reader::new(file)?;
        if !archive.has(FORMAT) {
            return Err(io::Error::other("it is not a stencilc checkpoint"));
        }
        let version = archive.integer(FORMAT)?;
        if version != VERSION {
            return Err(io::Error::other(format!(
                "its format, version {version}, needs a newer stencilc"
            )));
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
    }

    pub(super) fn is_finished(&self) -> bool {
        self.converged || self.step >= self.end_step
    }

    /// Whether it has this array, with no NaN or infinity in it.
    pub(super) fn is_finite(&mut self, array: &str) -> bool {
        self.archive.is_finite(array).unwrap_or(false)
    }

    /// Fails unless this program, under its options, can go on from here.
    pub fn check(&self, checked: &Checked) -> Result<()> {
        if let Some((theirs, ours)) = first_difference(&self.identity, &identity(checked)) {
            return Err(self.refusal(format!(
                "it is the state of another program, or of other flags\n  the checkpoint has: {theirs}\n  this run has:       {ours}"
            )));
        }
        let Some(done) = self.step.checked_sub(self.first_step) else {
            return Err(self.refusal("it ends before its first step"));
        };
        match checked.options.steps {
            Some(total) if total < done => Err(self.refusal(format!(
                "it has done {done} steps, more than the {total} that the whole run is to have"
            ))),
            _ => Ok(()),
        }
    }

    /// The simulation, and what of its state has been given.
    pub fn fill(&mut self, program: &Program) -> Result<(Simulation, Vec<Declared>)> {
        let checked = program.checked();
        let mut stored = checked.checkpoint_fields();
        stored.retain(|fields| {
            checked.time_axis(fields.ids.start).is_none() || self.archive.has(fields.name)
        });
        let mut sim = self.allocate(program, &stored)?;

        let mut given = Vec::new();
        for fields in stored {
            with_stored!(checked.element_of(fields.ids.start), T => self.read_fields::<T>(&mut sim, &fields))
                .map_err(|cause| self.refusal(format!("`{}` is damaged: {cause}", fields.name)))?;
            given.extend(fields.ids.map(Declared::Field));
        }
        for (id, scalar) in ScalarId::enumerate(&checked.program().scalars) {
            sim.state.scalars_mut()[id] = self.numbers(&scalar.name, &[])?[[]];
            given.push(Declared::Scalar(id));
        }
        self.read_records(&mut sim, checked)?;

        sim.first_step = self.first_step;
        sim.resumed_at = Some(self.step);
        sim.end_step = match checked.options.steps {
            Some(total) => self.first_step.saturating_add(total),
            None => self.end_step,
        };
        sim.converged = self.converged;
        Ok((sim, given))
    }

    /// A simulation with the checkpoint's points, and with room for its `stored` fields.
    fn allocate(&mut self, program: &Program, stored: &[Fields]) -> Result<Simulation> {
        let checked = program.checked();
        let mut setup = stencilc_runtime::Inputs {
            first_step: self.step,
            ..Default::default()
        };
        let mut point_counts = Vec::new();
        for (id, set) in PointSetId::enumerate(&checked.program().point_sets) {
            if is_hidden(&set.name) {
                point_counts.push(set.positions.len());
                continue;
            }
            let rows = self.numbers(&set.name, &checked.points_shape())?;
            point_counts.push(rows.shape()[0]);
            setup.points.push((id, positions(rows.view())));
        }
        for fields in stored {
            let expected = checked.field_shape(fields, |set| Some(point_counts[set]));
            let shape = self.shape(fields.name, &expected)?;
            setup.time_rows.extend(checked.time_rows(fields, &shape));
        }
        Simulation::allocate(program, setup)
    }

    fn read_fields<T: Stored>(&mut self, sim: &mut Simulation, fields: &Fields) -> io::Result<()> {
        let Some(ranks) = sim.checked().ranks() else {
            return self
                .archive
                .array(fields.name, None, &mut sim.destination::<T>(fields));
        };
        // A checksum covers a whole array, so one rank reads all of each.
        if fields.ids.start.index() % ranks.cluster.size() == ranks.cluster.rank() {
            self.archive.check(fields.name)?;
        }
        self.archive
            .array_box(fields.name, None, &mut sim.destination::<T>(fields))
    }

    fn read_records(&mut self, sim: &mut Simulation, checked: &Checked) -> Result<()> {
        for (index, record) in checked.program().records.iter().enumerate() {
            let rows = self.step / record.every - self.first_step / record.every;
            let expected = checked.record_shape(index, Some(rows as usize), |set| {
                sim.state.points(set).len()
            });
            let (values, _) = self
                .numbers(&record.name, &expected)?
                .into_raw_vec_and_offset();
            sim.state.records_mut()[index] = values;
        }
        Ok(())
    }

    fn shape(&mut self, name: &str, expected: &[Extent]) -> Result<Vec<usize>> {
        let shape = self
            .archive
            .shape(name)
            .map_err(|cause| self.refusal(cause))?;
        check_shape(name, &shape, expected).map_err(|cause| self.refusal(cause))?;
        Ok(shape)
    }

    fn numbers(&mut self, name: &str, expected: &[Extent]) -> Result<ArrayD<f64>> {
        let mut values = zeros(&self.shape(name, expected)?)?;
        self.archive
            .array(name, None, &mut values.view_mut())
            .map_err(|cause| self.refusal(cause))?;
        Ok(values)
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::file("resume from", &self.path, cause)
    }
}
