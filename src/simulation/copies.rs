//! Copies whole arrays out of a simulation and into it, in other types than the stored one.

use ndarray::{ArrayD, ArrayView, ArrayViewD, Axis, Dimension, Zip, aview0};
use num_complex::Complex;
use stencilc_compiler::program::Part;
use stencilc_files::destination::zeros;
use stencilc_files::element::Stored;
use stencilc_files::fit::mismatch;
use stencilc_files::with_stored;
use stencilc_runtime::with_standard_arithmetic;

use crate::{Element, Error, Kind, Result, Simulation, Storable};

const READABLE: &[Kind] = &[Kind::Field, Kind::List, Kind::Scalar, Kind::Record];
const WRITABLE: &[Kind] = &[Kind::Field, Kind::List, Kind::Scalar];

impl Simulation {
    /// The shape of a field, a list, a scalar or a record, as it is now. [`Checked::axis_names`](crate::Checked::axis_names)
    /// names its axes.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        let checked = self.checked();
        let (kind, index) = checked.find(&checked.first_part(name), READABLE)?;
        let fields = match kind {
            Kind::Scalar => return Ok(Vec::new()),
            Kind::Record => return Ok(self.record_view(index).shape().to_vec()),
            _ => checked.fields(kind, index),
        };
        self.check_stored(name, fields.ids.start)?;
        let mut shape = self.state.shape(fields.ids.start);
        if fields.is_list {
            shape.insert(0, fields.ids.len());
        }
        Ok(shape)
    }

    /// A copy of a field, a list, a scalar or a record, in any type. Values are rounded as a step would store them.
    pub fn to_array<T: Storable>(&self, name: &str) -> Result<ArrayD<T>> {
        with_standard_arithmetic(|| {
            let (kind, index) = self.checked().find(name, READABLE)?;
            let mut copy = zeros(&self.shape(name)?).map_err(Error::run)?;
            let mut items = copy.view_mut();
            if kind != Kind::List {
                items.insert_axis_inplace(Axis(0));
            }
            for (number, mut item) in items.outer_iter_mut().enumerate() {
                match kind {
                    Kind::Scalar => item.fill(T::rounded(self.state.scalars()[index])),
                    Kind::Record => item.zip_mut_with(&self.record_view(index), convert),
                    _ => {
                        let field = self.checked().fields(kind, index).ids.start.item(number);
                        with_stored!(self.checked().element_of(field), Held => {
                            item.zip_mut_with(&self.state.peek::<Held>(field), convert)
                        })
                    }
                }
            }
            Ok(copy)
        })
    }

    /// As [`Simulation::to_array`], with both parts of what is complex. What is real gets the imaginary part 0.
    ///
    /// ```
    /// use stencilc::{Complex, ndarray::array};
    ///
    /// let mut sim = stencilc::compile("grid x = 2  field z: complex  step { z *= 1j }", &Default::default())?.start()?;
    /// sim.assign_complex("z", array![Complex::new(1.0, 2.0), Complex::new(3.0, 0.0)].view())?;
    /// sim.run(1)?;
    /// assert_eq!(sim.to_complex_array::<f64>("z")?[0], Complex::new(-2.0, 1.0));
    /// # Ok::<(), stencilc::Error>(())
    /// ```
    pub fn to_complex_array<T: Element>(&self, name: &str) -> Result<ArrayD<Complex<T>>> {
        let mut copy: ArrayD<Complex<T>> = zeros(&self.shape(name)?).map_err(Error::run)?;
        for (part, name) in self.checked().labelled_parts(name) {
            let Complex { re, im } = copy.view_mut().split_complex();
            let mut to = if part == Some(Part::Imaginary) {
                im
            } else {
                re
            };
            to.assign(&self.to_array::<T>(&name)?);
        }
        Ok(copy)
    }

    /// Sets all values of a field, a list or a scalar from an array of its [shape](Simulation::shape) and of any type.
    /// They are rounded as a step would store them. What is complex gets the imaginary part 0.
    pub fn assign<T: Storable, D: Dimension>(
        &mut self,
        name: &str,
        values: ArrayView<T, D>,
    ) -> Result<()> {
        let values = values.into_dyn();
        let zero = T::default();
        let zero = aview0(&zero);
        let zeros = zero
            .broadcast(values.shape())
            .expect("one number fits any shape");
        self.assign_parts(name, values.view(), zeros)
    }

    /// As [`Simulation::assign`], for both parts of what is complex.
    pub fn assign_complex<T: Element, D: Dimension>(
        &mut self,
        name: &str,
        values: ArrayView<Complex<T>, D>,
    ) -> Result<()> {
        self.checked().kind(name)?;
        if !self.checked().is_complex(name) {
            return Err(Error::argument(format!(
                "the values for `{name}` are complex, but it is real"
            )));
        }
        let Complex { re, im } = values.into_dyn().split_complex();
        self.assign_parts(name, re, im)
    }

    /// The present value of a scalar, with its imaginary part.
    pub fn complex_scalar(&self, name: &str) -> Result<Complex<f64>> {
        self.scalar(&self.checked().first_part(name))?;
        Ok(self.to_complex_array(name)?[[]])
    }

    /// As [`Simulation::set_scalar`], for a complex one.
    pub fn set_complex_scalar(&mut self, name: &str, value: Complex<f64>) -> Result<()> {
        self.scalar(&self.checked().first_part(name))?;
        self.assign_complex(name, aview0(&value))
    }

    /// Changes nothing if it fails. `imaginary` is left out if `name` is real.
    fn assign_parts<T: Stored>(
        &mut self,
        name: &str,
        real: ArrayViewD<T>,
        imaginary: ArrayViewD<T>,
    ) -> Result<()> {
        let parts = self.checked().parts(name);
        for part in &parts {
            self.check_assignable(part, real.shape())?;
        }
        with_standard_arithmetic(|| {
            for (part, values) in parts.iter().zip([real.view(), imaginary.view()]) {
                self.assign_part(part, values)?;
            }
            Ok(())
        })
    }

    fn check_assignable(&self, name: &str, given: &[usize]) -> Result<()> {
        self.checked().find(name, WRITABLE)?;
        let shape = self.shape(name)?;
        if given == shape {
            return Ok(());
        }
        let axes = self.checked().axis_names(name)?.into_iter();
        let expected: Vec<_> = axes.zip(shape.into_iter().map(Some)).collect();
        Err(Error::argument(format!(
            "cannot assign the array: {}",
            mismatch(name, given, &[], &expected)
        )))
    }

    fn assign_part<T: Stored>(&mut self, name: &str, mut values: ArrayViewD<T>) -> Result<()> {
        let (kind, index) = self.checked().find(name, WRITABLE)?;
        if kind == Kind::Scalar {
            return self.set_scalar(name, values[[]].widened());
        }
        if kind != Kind::List {
            values.insert_axis_inplace(Axis(0));
        }
        let fields = self.checked().fields(kind, index).ids;
        let element = self.checked().element_of(fields.start);
        // A short type may overflow.
        self.before_writing(
            Zip::from(&values).all(|value| element.round(value.widened()).is_finite()),
        );
        for (field, item) in fields.zip(values.outer_iter()) {
            with_stored!(element, Held => self.state.peek_mut::<Held>(field).zip_mut_with(&item, convert));
        }
        Ok(())
    }
}

fn convert<From: Stored, To: Stored>(to: &mut To, from: &From) {
    *to = To::rounded(from.widened());
}
