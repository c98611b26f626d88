//! What a simulation starts from, in place of its program's start values.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayView, ArrayViewD, Axis};
use stencilc_compiler::program::{Declared, Real};
use stencilc_files::npy::{BUFFER_BYTES, Header, Target};

use crate::checkpoint::Checkpoint;
use crate::element::sealed::AnyView;
use crate::identity::identity;
use crate::ranks::Ranks;
use crate::shapes::{check_shape, positions, zeros};
use crate::{Checked, Element, Error, Kind, Program, Result, Simulation};

const LOADABLE: &[Kind] = &[Kind::Field, Kind::List, Kind::Scalar, Kind::Points];

/// Fields, scalars and point sets to load, and the step to start at; or a checkpoint to go on from.
///
/// A start value that reads a loaded field or scalar sees the loaded values.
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

    /// Gives a field its values, which are rounded to the program's precision. A list takes an array with one more
    /// axis first, a scalar one with no axes, and a point set one row for each position.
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
        let ranks = program.checked().ranks();
        ranks.map_or(Ok(()), |ranks| ranks.check_memory(program.compiled()))?;
        // Start values may need every rank, so all must first know that all have loaded.
        let (mut sim, given) = program.checked().agree(self.fill(program))?;
        ranks.map_or(Ok(()), |ranks| check_alike(ranks, &sim, &given))?;
        sim.state.initialize(&given);
        Ok(sim)
    }

    /// A simulation that holds only the inputs, and what those have given.
    fn fill(&mut self, program: &Program) -> Result<(Simulation, Vec<Declared>)> {
        let checked = program.checked();
        checked.check_inputs(self)?;
        if let Some(checkpoint) = &mut self.checkpoint {
            return checkpoint.fill(program);
        }
        let mut setup = stencilc_runtime::Inputs { first_step: self.first_step, ..Default::default() };
        let (mut arrays, mut scalars) = (Vec::new(), Vec::new());
        for (name, array) in &mut self.arrays {
            match checked.find(name, LOADABLE)? {
                (Kind::Points, set) => setup.points.push((set, positions(array.numbers()?.view()))),
                (Kind::Scalar, scalar) => scalars.push((scalar, array.numbers()?[[]])),
                (kind, index) => {
                    let fields = checked.fields(kind, index);
                    setup.time_rows.extend(checked.time_rows(&fields, array.shape()));
                    arrays.push((fields, array));
                }
            }
        }
        let (mut sim, mut given) = (Simulation::allocate(program, setup)?, Vec::new());
        for (fields, array) in arrays {
            with_element!(checked.precision(), T => array.copy_to(sim.target::<T>(&fields)))?;
            given.extend(fields.ids.map(Declared::Field));
        }
        for (scalar, value) in scalars {
            sim.state.scalars_mut()[scalar] = value;
            given.push(Declared::Scalar(scalar));
        }
        Ok((sim, given))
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

    fn numbers(&mut self) -> Result<ArrayD<f64>> {
        let mut numbers = zeros(self.shape())?;
        self.copy_to(numbers.view_mut()).map(|()| numbers)
    }

    /// Only a rank takes less than the whole, and ranks load only files.
    fn copy_to<T: Real>(&mut self, target: impl Target<T>) -> Result<()> {
        match self {
            Array::View(AnyView::F32(view)) => convert(view.view(), target),
            Array::View(AnyView::F64(view)) => convert(view.view(), target),
            Array::File { path, file, header, consumed } => {
                if std::mem::replace(consumed, true) {
                    file.seek(SeekFrom::Start(header.bytes)).map_err(|cause| Error::file("reread", path, cause))?;
                }
                let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
                header.read_box(&mut reader, target).map_err(|cause| Error::file("load", path, cause))?;
            }
        }
        Ok(())
    }
}

fn convert<From: Real, To: Real>(mut values: ArrayViewD<From>, mut target: impl Target<To>) {
    if values.ndim() == target.origin().len() {
        values.insert_axis_inplace(Axis(0));
    }
    for (at, item) in values.outer_iter().enumerate() {
        target.item(at).zip_mut_with(&item, |out, value| *out = To::round_from(value.widen()));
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
            let expected = match self.find(name, LOADABLE)? {
                (Kind::Points, _) => self.points_shape(),
                (Kind::Scalar, _) => Vec::new(),
                // All items have as many rows, or else all are computed.
                (Kind::Field, field) if name.contains('[') && self.time_axis(field).is_some() => {
                    return Err(Error::argument(format!(
                        "cannot load `{name}` alone: a list over `t` loads as a whole"
                    )));
                }
                (kind, index) => self.field_shape(&self.fields(kind, index), loaded_count),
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
        inputs.start(self)
    }
}

/// Ranks that differ in these would wait for messages that never come.
fn check_alike(ranks: &Ranks, sim: &Simulation, given: &[Declared]) -> Result<()> {
    let (mut hasher, checked) = (DefaultHasher::new(), sim.checked());
    let plan = &sim.program().compiled().main().plan;
    (identity(checked), plan.to_string(), plan.rank_grid).hash(&mut hasher);
    (sim.step(), sim.steps_left(), &sim.time_rows, format!("{given:?}")).hash(&mut hasher);
    sim.state.scalars().iter().for_each(|value| value.to_bits().hash(&mut hasher));
    let positions = (0..checked.program().point_sets.len()).flat_map(|set| sim.state.points(set));
    positions.for_each(|position| position.map(f64::to_bits).hash(&mut hasher));
    let all = ranks.cluster.gather(&[hasher.finish()]);
    match all.iter().position(|&hash| hash != all[0]) {
        Some(rank) => Err(Error::run(format!("rank {rank} has other flags or input files than rank 0"))),
        None => Ok(()),
    }
}
