//! What a simulation starts from, in place of its program's start values.

use std::path::{Path, PathBuf};

use ndarray::{ArrayD, ArrayView};
use num_complex::Complex;
use stencilc_compiler::program::Part;
use stencilc_files::destination::Destination;
use stencilc_files::element::Stored;
use stencilc_files::fit::{Fit, Wanted};
use stencilc_files::load::ArrayFile;
use stencilc_runtime::with_standard_arithmetic;

use crate::program::shapes::{Extent, zeros};
use crate::starting::checkpoint::Checkpoint;
use crate::{Element, Error, Kind, Labelled, Result, Storable};

pub(super) const LOADABLE: &[Kind] = &[Kind::Field, Kind::List, Kind::Scalar, Kind::Points];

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
    /// Each with the name that it is for. No name is there twice.
    pub(super) arrays: Vec<(String, InputArray<'a>)>,
    /// The names whose arrays have their axes in the opposite order.
    pub(super) transposed: Vec<String>,
    pub(crate) first_step: u64,
    /// With one, the other fields must have their defaults.
    pub(super) checkpoint: Option<Checkpoint>,
}

pub(crate) enum InputArray<'a> {
    View(Labelled<'a>),
    /// The real and the imaginary part.
    Complex(Box<[Labelled<'a>; 2]>),
    File(PathBuf, ArrayFile),
}

impl<'a> Inputs<'a> {
    /// Nothing to load, and a start at `t = 0`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a field its values, which are rounded once to its type. A list takes an array with one more
    /// axis first, a scalar one with no axes, and a point set one row for each position. Axes of size 1 may be
    /// missing or extra. What is complex gets the imaginary part 0.
    pub fn set<T: Storable, D: ndarray::Dimension>(
        &mut self,
        name: &str,
        values: ArrayView<'a, T, D>,
    ) {
        self.set_labelled(name, Labelled::new(values));
    }

    /// As [`Inputs::set`], for both parts of what is complex.
    pub fn set_complex<T: Element, D: ndarray::Dimension>(
        &mut self,
        name: &str,
        values: ArrayView<'a, Complex<T>, D>,
    ) {
        let Complex { re, im } = values.split_complex();
        self.put(
            name,
            InputArray::Complex(Box::new([re, im].map(Labelled::new))),
        );
    }

    /// As [`Inputs::set`], for an array whose axes or columns have names.
    pub fn set_labelled(&mut self, name: &str, values: Labelled<'a>) {
        self.put(name, InputArray::View(values));
    }

    /// As [`Inputs::set`], from a file, whose values go straight into place at the start.
    ///
    /// The ending chooses the format: `.npy`, `.npz`, `.h5`, `.nc`, `.sgy`, `.png`, or a table in `.csv`, `.tsv`, `.txt`
    /// or `.dat`. `model.h5:speed` picks one array, and `model.bin:f32` reads raw values.
    pub fn load(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.put(name, InputArray::open(name, path.as_ref())?);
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

    /// The state in a file from [`Simulation::checkpoint`](crate::Simulation::checkpoint). It is complete, so nothing
    /// else can be set beside it.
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

    /// An array with these `axes`, in the order in which the one for `name` is said to have them.
    pub(super) fn wanted<'p>(&self, name: &'p str, axes: Vec<Extent<'p>>) -> Wanted<'p> {
        Wanted {
            name,
            axes,
            transposed: self.transposed.iter().any(|transposed| transposed == name),
            ..Wanted::default()
        }
    }

    pub(super) fn array(&self, name: &str) -> Option<&InputArray<'a>> {
        let (_, array) = self.arrays.iter().find(|(loaded, _)| loaded == name)?;
        Some(array)
    }

    fn put(&mut self, name: &str, array: InputArray<'a>) {
        self.arrays.retain(|(earlier, _)| earlier != name);
        self.arrays.push((name.to_owned(), array));
    }
}

impl InputArray<'_> {
    pub fn open(name: &str, path: &Path) -> Result<Self> {
        let file = ArrayFile::open(path, name).map_err(|cause| Error::file("load", path, cause))?;
        Ok(InputArray::File(path.to_owned(), file))
    }

    pub(super) fn fit(&self, wanted: &Wanted) -> Result<Fit> {
        match self {
            InputArray::View(values) => values.fit(wanted),
            InputArray::Complex(parts) if wanted.part.is_some() => parts[0].fit(wanted),
            InputArray::Complex(_) => Err(Error::argument(format!(
                "the values for `{}` are complex, but it is real",
                wanted.name
            ))),
            InputArray::File(path, file) => file
                .fit(wanted)
                .map_err(|cause| Error::file("load", path, cause)),
        }
    }

    pub fn numbers(&mut self, wanted: &Wanted) -> Result<ArrayD<f64>> {
        let mut numbers = zeros(&self.fit(wanted)?.shape)?;
        self.copy_to(wanted, &mut numbers.view_mut())?;
        Ok(numbers)
    }

    /// `destination` holds zeros, which are the imaginary part of a real array.
    pub(super) fn copy_to<T: Stored>(
        &mut self,
        wanted: &Wanted,
        destination: &mut dyn Destination<T>,
    ) -> Result<()> {
        let is_imaginary = wanted.part == Some(Part::Imaginary);
        match self {
            InputArray::Complex(parts) => {
                parts[usize::from(is_imaginary)].copy_to(wanted, destination)
            }
            InputArray::View(_) if is_imaginary => Ok(()),
            InputArray::View(values) => values.copy_to(wanted, destination),
            InputArray::File(_, file) if is_imaginary && !file.is_complex() => Ok(()),
            InputArray::File(path, file) => file
                .read(wanted, destination)
                .map_err(|cause| Error::file("load", path, cause)),
        }
    }
}
