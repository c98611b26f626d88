//! Differentiates a whole run.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;

use stencilc::ndarray::{ArrayD, arr0};
use stencilc::{Checked, GradientOptions, Inputs, Kind, Objective, Precision};

use crate::array::{Array, View};
use crate::edge::{Failure, Result, Status, free, giving, giving_handle, items, required, text};
use crate::program::Program;
use crate::simulation::{Input, InputFile, loaded};

/// What a gradient is of, and what it is by. Each list is followed by its length, and all zeros are the defaults.
///
/// The objective is a sum of terms. Each names a record with all its rows, or a field, a list or a scalar as the run
/// leaves it.
#[repr(C)]
pub struct GradientRequest {
    /// These five are as in `stencilc_start_with_files`.
    pub inputs: *const Input,
    pub input_count: usize,
    pub files: *const InputFile,
    pub file_count: usize,
    pub first_step: u64,
    /// Each adds the sum of all its values.
    pub sum: *const *const c_char,
    pub sum_count: usize,
    /// Each adds the sum of its values times the array.
    pub dot: *const Input,
    pub dot_count: usize,
    /// Each adds half the sum of the squares of its values minus the array.
    pub fit: *const Input,
    pub fit_count: usize,
    /// The fields, lists and scalars by whose start values the objective is differentiated.
    pub wrt: *const *const c_char,
    pub wrt_count: usize,
    /// The most bytes that stored states may take. 0 stands for half of what is free.
    pub memory: u64,
    /// As a `stencilc_progress`, with the steps of both directions and how many there will be. Stopping is an error.
    pub progress:
        Option<unsafe extern "C" fn(steps_done: u64, steps: u64, context: *mut c_void) -> c_int>,
    pub context: *mut c_void,
}

/// An objective and its derivatives.
pub struct Gradient {
    objective: f64,
    derivatives: HashMap<String, Derivative>,
}

enum Derivative {
    F32(ArrayD<f32>),
    F64(ArrayD<f64>),
}

impl GradientRequest {
    /// # Safety
    /// Each list has its length, and each text and array is valid.
    unsafe fn objective(&self) -> Result<Objective<'_>> {
        let mut objective = Objective::new();
        // SAFETY: the caller's promise.
        unsafe {
            for &name in items(self.sum, self.sum_count, "sum")? {
                objective.sum(text(name, "name")?);
            }
            for weights in items(self.dot, self.dot_count, "dot")? {
                match weights.view()? {
                    (name, View::F32(view)) => objective.dot(name, view),
                    (name, View::F64(view)) => objective.dot(name, view),
                };
            }
            for data in items(self.fit, self.fit_count, "fit")? {
                match data.view()? {
                    (name, View::F32(view)) => objective.fit(name, view),
                    (name, View::F64(view)) => objective.fit(name, view),
                };
            }
        }
        Ok(objective)
    }

    /// # Safety
    /// As for [`GradientRequest::objective`].
    unsafe fn inputs(&self) -> Result<Inputs<'_>> {
        // SAFETY: the caller's promise.
        unsafe {
            let arrays = items(self.inputs, self.input_count, "inputs")?;
            let files = items(self.files, self.file_count, "files")?;
            loaded(arrays, files, self.first_step)
        }
    }
}

impl Derivative {
    fn by(name: &str, gradient: &stencilc::Gradient, checked: &Checked) -> Result<Derivative> {
        Ok(match (checked.kind(name)?, checked.precision_of(name)?) {
            (Kind::Scalar, _) => Derivative::F64(arr0(gradient.scalar(name)?).into_dyn()),
            (_, Precision::F32) => Derivative::F32(gradient.field(name)?),
            _ => Derivative::F64(gradient.field(name)?),
        })
    }
}

/// Does a whole run and its adjoint. The first call with these names compiles the adjoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_differentiate(
    program: Option<&Program>,
    request: Option<&GradientRequest>,
    gradient: Option<&mut MaybeUninit<*mut Gradient>>,
) -> Status {
    giving_handle(gradient, "gradient", || {
        let program = &required(program, "program")?.0;
        let request = required(request, "request")?;
        // SAFETY: the header asks that each list has its length.
        let wrt_texts = unsafe { items(request.wrt, request.wrt_count, "wrt") }?;
        // SAFETY: the header asks the same of these lists, and that their texts and arrays are valid.
        let inputs = unsafe { request.inputs() }?;
        // SAFETY: as for the inputs.
        let objective = unsafe { request.objective() }?;
        let mut wrt = Vec::new();
        for &name in wrt_texts {
            // SAFETY: the header's rule for text.
            wrt.push(unsafe { text(name, "name") }?);
        }
        let mut options = GradientOptions::default();
        options.memory = (request.memory > 0).then_some(request.memory);
        let observer = |done, steps| {
            let Some(progress) = request.progress else {
                return ControlFlow::Continue(());
            };
            // SAFETY: the caller's function takes the caller's context.
            match unsafe { progress(done, steps, request.context) } {
                0 => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        };
        let found = program.gradient_observed(inputs, &objective, &wrt, &options, observer)?;
        let mut derivatives = HashMap::new();
        for name in wrt.iter().flat_map(|name| program.checked().parts(name)) {
            let derivative = Derivative::by(&name, &found, program.checked())?;
            derivatives.insert(name, derivative);
        }
        Ok(Gradient {
            objective: found.objective,
            derivatives,
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn stencilc_gradient_objective(
    gradient: Option<&Gradient>,
    objective: Option<&mut MaybeUninit<f64>>,
) -> Status {
    giving(objective, "objective", f64::NAN, || {
        Ok(required(gradient, "gradient")?.objective)
    })
}

/// The derivative by one name of `wrt`, to be read until the gradient is freed. That by a list has one more axis first,
/// and that by a scalar is one `double` with no axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_gradient_derivative(
    gradient: Option<&Gradient>,
    name: *const c_char,
    array: Option<&mut MaybeUninit<Array>>,
) -> Status {
    giving(array, "array", Array::default(), || {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        let derivatives = &required(gradient, "gradient")?.derivatives;
        match derivatives.get(name) {
            Some(Derivative::F32(values)) => Array::of(values.view()),
            Some(Derivative::F64(values)) => Array::of(values.view()),
            None if derivatives.contains_key(&format!("{name}.real")) => Err(Failure::argument(
                format!("`{name}` is complex; name a part, as in `{name}.real` or `{name}.imag`"),
            )),
            None => Err(Failure::argument(format!(
                "the derivative by `{name}` was not asked for"
            ))),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn stencilc_gradient_free(gradient: Option<Box<Gradient>>) {
    free(gradient);
}
