//! What a simulation starts from, in place of its program's start values.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayView};
use stencilc_compiler::program::{Declared, Real};
use stencilc_files::fit::{Fit, Wanted};
use stencilc_files::load::ArrayFile;
use stencilc_files::target::Target;
use stencilc_runtime::with_standard_arithmetic;

use crate::options::ranks::Ranks;
use crate::program::identity::identity;
use crate::program::shapes::{Extent, positions, zeros};
use crate::starting::checkpoint::Checkpoint;
use crate::starting::continuation::check_continuation;
use crate::{Checked, Element, Error, Kind, Labelled, Program, Result, Simulation};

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
    transposed: Vec<String>,
    pub(crate) first_step: u64,
    checkpoint: Option<Checkpoint>,
}

pub(crate) enum Array<'a> {
    View(Labelled<'a>),
    File(PathBuf, ArrayFile),
}

impl<'a> Inputs<'a> {
    /// Nothing to load, and a start at `t = 0`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a field its values, which are rounded to the program's precision. A list takes an array with one more
    /// axis first, a scalar one with no axes, and a point set one row for each position. Axes of size 1 may be
    /// missing or extra.
    pub fn set<T: Element, D: ndarray::Dimension>(
        &mut self,
        name: &str,
        values: ArrayView<'a, T, D>,
    ) {
        self.set_labelled(name, Labelled::new(values));
    }

    /// As [`Inputs::set`], for an array whose axes or columns have names.
    pub fn set_labelled(&mut self, name: &str, values: Labelled<'a>) {
        self.put(name, Array::View(values));
    }

    /// As [`Inputs::set`], from a file, whose values go straight into place at the start.
    ///
    /// The ending chooses the format: `.npy`, `.npz`, `.h5`, `.nc`, `.sgy`, `.png`, or a table in `.csv`, `.tsv`, `.txt`
    /// or `.dat`. `model.h5:speed` picks one array, and `model.bin:f32` reads raw values.
    pub fn load(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.put(name, Array::open(name, path.as_ref())?);
        Ok(())
    }

    /// Says that the array or file for `name` has its axes in the opposite order.
    pub fn transpose(&mut self, name: &str) {
        self.transposed.push(name.to_owned());
    }

    /// Sets the `t` of the first step.
    ///
    /// After step 0, a field or a scalar that no step assigns must be loaded too if its start value reads one that is
    /// loaded and assigned. It would otherwise differ from that of the run which is continued.
    pub fn start_at(&mut self, t: u64) {
        self.first_step = t;
    }

    /// The state in a file from [`Simulation::checkpoint`]. It is complete, so nothing else can be set beside it.
    pub fn resume(path: impl AsRef<Path>) -> Result<Self> {
        with_standard_arithmetic(|| {
            Ok(Inputs {
                checkpoint: Some(Checkpoint::open(path.as_ref())?),
                ..Self::default()
            })
        })
    }

    /// Fails for a checkpoint, whose start values are gone.
    pub(crate) fn loaded_names(&self) -> Result<Vec<&str>> {
        match self.checkpoint {
            Some(_) => Err(Error::argument(
                "a gradient is of a whole run, so it cannot start from a checkpoint",
            )),
            None => Ok(self.arrays.iter().map(|(name, _)| name.as_str()).collect()),
        }
    }

    fn wanted<'p>(&self, name: &'p str, axes: Vec<Extent<'p>>) -> Wanted<'p> {
        Wanted {
            name,
            axes,
            transposed: self.transposed.iter().any(|own| own == name),
            ..Wanted::default()
        }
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
        let wanted = checked.wanted(self)?;
        if let Some(checkpoint) = &mut self.checkpoint {
            return checkpoint.fill(program);
        }
        let mut setup = stencilc_runtime::Inputs {
            first_step: self.first_step,
            ..Default::default()
        };
        let (mut arrays, mut scalars) = (Vec::new(), Vec::new());
        for ((name, array), wanted) in self.arrays.iter_mut().zip(&wanted) {
            match checked.find(name, LOADABLE)? {
                (Kind::Points, set) => setup
                    .points
                    .push((set, positions(array.numbers(wanted)?.view()))),
                (Kind::Scalar, scalar) => scalars.push((scalar, array.numbers(wanted)?[[]])),
                (kind, index) => {
                    let fields = checked.fields(kind, index);
                    setup
                        .time_rows
                        .extend(checked.time_rows(&fields, &array.fit(wanted)?.shape));
                    arrays.push((fields, array, wanted));
                }
            }
        }
        let (mut sim, mut given) = (Simulation::allocate(program, setup)?, Vec::new());
        for (fields, array, wanted) in arrays {
            with_element!(checked.precision(), T => array.copy_to(wanted, &mut sim.target::<T>(&fields)))?;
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
    pub fn open(name: &str, path: &Path) -> Result<Self> {
        let file = ArrayFile::open(path, name).map_err(|cause| Error::file("load", path, cause))?;
        Ok(Array::File(path.to_owned(), file))
    }

    fn fit(&self, wanted: &Wanted) -> Result<Fit> {
        match self {
            Array::View(values) => values.fit(wanted),
            Array::File(path, file) => file
                .fit(wanted)
                .map_err(|cause| Error::file("load", path, cause)),
        }
    }

    pub fn numbers(&mut self, wanted: &Wanted) -> Result<ArrayD<f64>> {
        let mut numbers = zeros(&self.fit(wanted)?.shape)?;
        self.copy_to(wanted, &mut numbers.view_mut())
            .map(|()| numbers)
    }

    fn copy_to<T: Real>(&mut self, wanted: &Wanted, target: &mut dyn Target<T>) -> Result<()> {
        match self {
            Array::View(values) => values.copy_to(wanted, target),
            Array::File(path, file) => file
                .read(wanted, target)
                .map_err(|cause| Error::file("load", path, cause)),
        }
    }
}

impl Checked {
    /// Fails if `inputs` have a name or a shape that the program does not, or are another program's checkpoint.
    pub fn check_inputs(&self, inputs: &Inputs<'_>) -> Result<()> {
        with_standard_arithmetic(|| self.wanted(inputs).map(drop))
    }

    fn wanted_points(&self, inputs: &Inputs<'_>, set: usize) -> Wanted<'_> {
        let program = self.program();
        Wanted {
            coordinates: &program.grid.names,
            ..inputs.wanted(&program.point_sets[set].name, self.points_shape())
        }
    }

    /// For each point set that is loaded, the number of its positions.
    pub(crate) fn loaded_counts(&self, inputs: &Inputs<'_>) -> Result<Vec<Option<usize>>> {
        let sets = &self.program().point_sets;
        let count = |set: usize| {
            let array = inputs
                .arrays
                .iter()
                .find(|(name, _)| *name == sets[set].name);
            array
                .map(|(_, array)| {
                    array
                        .fit(&self.wanted_points(inputs, set))
                        .map(|fit| fit.shape[0])
                })
                .transpose()
        };
        (0..sets.len()).map(count).collect()
    }

    /// Checks the inputs, and gives what each of their arrays has to be.
    fn wanted(&self, inputs: &Inputs<'_>) -> Result<Vec<Wanted<'_>>> {
        if let Some(name) = inputs
            .transposed
            .iter()
            .find(|&name| inputs.arrays.iter().all(|(own, _)| own != name))
        {
            return Err(Error::argument(format!(
                "cannot transpose `{name}`: nothing is loaded under that name"
            )));
        }
        if let Some(checkpoint) = &inputs.checkpoint {
            if !inputs.arrays.is_empty() || inputs.first_step != 0 {
                return Err(Error::argument(
                    "a checkpoint is a whole state, so nothing can be set beside it",
                ));
            }
            return checkpoint.check(self).map(|()| Vec::new());
        }
        let program = self.program();
        let plain = |name, axes| inputs.wanted(name, axes);
        let counts = self.loaded_counts(inputs)?;
        let check = |(name, array): &(String, Array)| {
            let wanted = match self.find(name, LOADABLE)? {
                (Kind::Points, set) => self.wanted_points(inputs, set),
                (Kind::Scalar, scalar) => plain(&program.scalars[scalar].name, Vec::new()),
                // All items have as many rows, or else all are computed.
                (Kind::Field, field) if name.contains('[') && self.time_axis(field).is_some() => {
                    return Err(Error::argument(format!(
                        "cannot load `{name}` alone: a list over `t` loads as a whole"
                    )));
                }
                (kind, index) => {
                    let fields = self.fields(kind, index);
                    Wanted {
                        is_list: fields.is_list,
                        ..plain(fields.name, self.field_shape(&fields, |set| counts[set]))
                    }
                }
            };
            array.fit(&wanted).map(|_| wanted)
        };
        let wanted = inputs.arrays.iter().map(check).collect::<Result<_>>()?;
        check_continuation(program, &self.loaded_state(inputs)?, inputs.first_step)?;
        Ok(wanted)
    }

    /// The fields and the scalars that `inputs` give.
    fn loaded_state(&self, inputs: &Inputs<'_>) -> Result<Vec<Declared>> {
        let mut loaded = Vec::new();
        for (name, _) in &inputs.arrays {
            match self.find(name, LOADABLE)? {
                (Kind::Points, _) => {}
                (Kind::Scalar, scalar) => loaded.push(Declared::Scalar(scalar)),
                (kind, index) => loaded.extend(self.fields(kind, index).ids.map(Declared::Field)),
            }
        }
        Ok(loaded)
    }
}

impl Program {
    /// Allocates the fields, and gives them the program's start values.
    pub fn start(&self) -> Result<Simulation> {
        self.start_with(Inputs::new())
    }

    /// As [`Program::start`], with `inputs` in place of some start values.
    pub fn start_with(&self, mut inputs: Inputs<'_>) -> Result<Simulation> {
        let sim = with_standard_arithmetic(|| inputs.start(self))?;
        if inputs.arrays.is_empty() && inputs.checkpoint.is_none() {
            sim.replay_from(Inputs {
                first_step: sim.step(),
                ..Inputs::new()
            });
        }
        Ok(sim)
    }
}

impl Simulation {
    /// Says that `inputs` give the present state, so that a run that blows up can be replayed from them.
    pub(crate) fn replay_from(&self, mut inputs: Inputs<'static>) {
        let restart = move |program: &Program| Ok(inputs.start(program)?.state);
        self.sentinel()
            .can_replay_from(Box::new(restart), self.step());
    }
}

/// Ranks that differ in these would wait for messages that never come.
fn check_alike(ranks: &Ranks, sim: &Simulation, given: &[Declared]) -> Result<()> {
    let (mut hasher, checked) = (DefaultHasher::new(), sim.checked());
    let plan = &sim.program().compiled().main().plan;
    (identity(checked), plan.to_string(), plan.rank_grid).hash(&mut hasher);
    (
        sim.step(),
        sim.steps_left(),
        &sim.instance.time_rows,
        format!("{given:?}"),
    )
        .hash(&mut hasher);
    sim.state
        .scalars()
        .iter()
        .for_each(|value| value.to_bits().hash(&mut hasher));
    let positions = (0..checked.program().point_sets.len()).flat_map(|set| sim.state.points(set));
    positions.for_each(|position| position.map(f64::to_bits).hash(&mut hasher));
    let all = ranks.cluster.gather(&[hasher.finish()]);
    match all.iter().position(|&hash| hash != all[0]) {
        Some(rank) => Err(Error::run(format!(
            "rank {rank} has other flags or input files than rank 0"
        ))),
        None => Ok(()),
    }
}
