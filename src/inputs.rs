//! What a simulation starts from, in place of its program's start values.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ndarray::{ArrayView, ArrayViewMutD};
use stencilc_compiler::program::{Declared, Real};
use stencilc_files::npy::{BUFFER_BYTES, Header};

use crate::checkpoint::Checkpoint;
use crate::element::sealed::AnyView;
use crate::identity::identity;
use crate::ranks::Ranks;
use crate::shapes::{check_shape, positions, zeros};
use crate::{Checked, Element, Error, Kind, Program, Result, Simulation};

/// Fields and point sets to load, and the step to start at; or a checkpoint to go on from.
///
/// A field's start value that reads a loaded field sees the loaded values.
///
/// ```
/// use stencilc::ndarray::array;
///
/// let source = "grid x = 3  field speed  field square = speed^2  step { }";
/// let speed = array![1.0, 2.0, 3.0];
/// let mut inputs = stencilc::Inputs::new();
/// inputs.set("speed", speed.view());
/// let sim = stencilc::compile(source, &Default::default())?.start_with(inputs)?;
/// assert_eq!(sim.to_vec::<f64>("square")?, [1.0, 4.0, 9.0]);
/// # Ok::<(), stencilc::Error>(())
/// ```
#[derive(Default)]
pub struct Inputs<'a> {
    arrays: Vec<(String, Array<'a>)>,
    first_step: u64,
    checkpoint: Option<Checkpoint>,
}

enum Array<'a> {
    View(AnyView<'a>),
    /// It stays open, so that a pipe works and a file that is replaced meanwhile does no harm.
    File {
        path: PathBuf,
        file: File,
        header: Header,
        consumed: bool,
    },
}

impl<'a> Inputs<'a> {
    /// Nothing to load, and a start at `t = 0`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a field its values, or a point set its positions, one row each. They are rounded to the program's
    /// precision, except positions.
    pub fn set<T: Element, D: ndarray::Dimension>(&mut self, name: &str, values: ArrayView<'a, T, D>) {
        self.put(name, Array::View(T::erase(values.into_dyn())));
    }

    /// As [`Inputs::set`], from a `.npy` file of any real or boolean type. Only its header is read now.
    pub fn load(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let open = || {
            let mut file = File::open(path)?;
            let (header, found) = (Header::read(&mut file)?, file.metadata()?);
            if found.is_file() {
                header.check_length(found.len())?;
            }
            io::Result::Ok(Array::File { path: path.to_owned(), file, header, consumed: false })
        };
        self.put(name, open().map_err(|cause| Error::file("load", path, cause))?);
        Ok(())
    }

    /// Sets the `t` of the first step.
    pub fn start_at(&mut self, t: u64) {
        self.first_step = t;
    }

    /// The state in a file from [`Simulation::checkpoint`]. It is complete, so nothing else can be set beside it.
    pub fn resume(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Inputs { checkpoint: Some(Checkpoint::open(path.as_ref())?), ..Self::default() })
    }

    fn put(&mut self, name: &str, array: Array<'a>) {
        self.arrays.retain(|(earlier, _)| earlier != name);
        self.arrays.push((name.to_owned(), array));
    }

    pub(crate) fn start(&mut self, program: &Program) -> Result<Simulation> {
        let checked = program.checked();
        checked.check_inputs(self)?;
        if let Some(checkpoint) = &mut self.checkpoint {
            return checkpoint.start(program);
        }
        let mut setup = stencilc_runtime::Inputs { first_step: self.first_step, ..Default::default() };
        let mut fields = Vec::new();
        for (name, array) in &mut self.arrays {
            match checked.find(name, &[Kind::Field, Kind::Points])? {
                (Kind::Points, set) => {
                    let mut rows = zeros(array.shape())?;
                    array.copy_to(rows.view_mut(), &[0, 0])?;
                    setup.points.push((set, positions(rows.view())));
                }
                (_, field) => {
                    setup.time_rows.extend(checked.time_axis(field).map(|axis| (field, array.shape()[axis] as u64)));
                    fields.push((field, array));
                }
            }
        }
        let mut sim = Simulation::allocate(program, setup)?;
        for (field, array) in &mut fields {
            let origin = sim.state.origin(*field);
            with_element!(checked.precision(), T => array.copy_to(sim.state.peek_mut::<T>(*field), &origin))?;
        }
        sim.state.initialize(&fields.iter().map(|(field, _)| Declared::Field(*field)).collect::<Vec<_>>());
        Ok(sim)
    }
}

impl Array<'_> {
    fn shape(&self) -> &[usize] {
        match self {
            Array::View(AnyView::F32(view)) => view.shape(),
            Array::View(AnyView::F64(view)) => view.shape(),
            Array::File { header, .. } => &header.shape,
        }
    }

    /// `out` is the box at `origin`. Only a rank takes less than the whole, and ranks load only files.
    fn copy_to<T: Real>(&mut self, mut out: ArrayViewMutD<T>, origin: &[usize]) -> Result<()> {
        match self {
            Array::View(AnyView::F32(view)) => out.zip_mut_with(view, |out, v| *out = T::round_from(v.widen())),
            Array::View(AnyView::F64(view)) => out.zip_mut_with(view, |out, v| *out = T::round_from(*v)),
            Array::File { path, file, header, consumed } => {
                if std::mem::replace(consumed, true) {
                    file.seek(SeekFrom::Start(header.bytes)).map_err(|cause| Error::file("reread", path, cause))?;
                }
                let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
                header.read_box(&mut reader, out, origin).map_err(|cause| Error::file("load", path, cause))?;
            }
        }
        Ok(())
    }
}

impl Checked {
    /// Fails if `inputs` have a name or a shape that the program does not, or are another program's checkpoint.
    pub fn check_inputs(&self, inputs: &Inputs<'_>) -> Result<()> {
        if let Some(checkpoint) = &inputs.checkpoint {
            if !inputs.arrays.is_empty() || inputs.first_step != 0 {
                return Err(Error::argument("a checkpoint is a whole state, so nothing can be set beside it"));
            }
            return checkpoint.check(self);
        }
        let loaded_count = |set: usize| {
            let name = &self.program().point_sets[set].name;
            inputs
                .arrays
                .iter()
                .find(|(loaded, _)| loaded == name)
                .and_then(|(_, array)| array.shape().first().copied())
        };
        for (name, array) in &inputs.arrays {
            let expected = match self.find(name, &[Kind::Field, Kind::Points])? {
                (Kind::Points, _) => self.points_shape(),
                (_, field) => self.field_shape(field, loaded_count),
            };
            check_shape(name, array.shape(), &expected).map_err(|cause| match array {
                Array::File { path, .. } => Error::file("load", path, cause),
                Array::View(_) => Error::argument(format!("cannot load the array: {cause}")),
            })?;
        }
        Ok(())
    }
}

impl Program {
    /// Allocates the fields, and gives them the program's start values.
    pub fn start(&self) -> Result<Simulation> {
        self.start_with(Inputs::new())
    }

    /// As [`Program::start`], with `inputs` in place of some start values.
    pub fn start_with(&self, mut inputs: Inputs<'_>) -> Result<Simulation> {
        let Some(ranks) = self.checked().ranks() else { return inputs.start(self) };
        ranks.check_memory(self.compiled())?;
        let sim = ranks.agree(inputs.start(self))?;
        check_alike(ranks, &sim).map(|()| sim)
    }
}

/// Ranks that differ in these would wait for messages that never come.
fn check_alike(ranks: &Ranks, sim: &Simulation) -> Result<()> {
    let (mut hasher, checked) = (DefaultHasher::new(), sim.checked());
    let plan = &sim.program().compiled().main().plan;
    (identity(checked), plan.to_string(), plan.rank_grid).hash(&mut hasher);
    (sim.step(), sim.steps_left(), &sim.time_rows).hash(&mut hasher);
    let positions = (0..checked.program().point_sets.len()).flat_map(|set| sim.state.points(set));
    positions.for_each(|position| position.map(f64::to_bits).hash(&mut hasher));
    let all = ranks.cluster.gather(&[hasher.finish()]);
    match all.iter().position(|&hash| hash != all[0]) {
        Some(rank) => Err(Error::run(format!("rank {rank} has other flags or input files than rank 0"))),
        None => Ok(()),
    }
}
