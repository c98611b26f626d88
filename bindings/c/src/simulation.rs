//! Starts and runs a simulation, and reads its results.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

use stencilc::{Inputs, Outcome, bf16, f16};

use crate::array::{Array, Type, View};
use crate::edge::{
    Failure, Result, Status, free, giving, giving_handle, giving_text, guarded, items, required,
    text,
};
use crate::program::Program;

/// The fields, scalars, records and step of one run. A call that overlaps another on the same simulation fails.
pub struct Simulation {
    state: Mutex<State>,
    /// Outside the lock, so that another thread or a signal handler can set it during a run.
    is_abandoned: AtomicBool,
}

pub(crate) struct State {
    pub sim: stencilc::Simulation,
    last_run: Outcome,
}

/// The values of a field, of a list (with one more axis first) or of a scalar (with none), or the positions of a
/// point set with one row each, in either precision.
#[repr(C)]
pub struct Input {
    pub name: *const c_char,
    pub array: Array,
}

/// A file to start from, in any format that `--load` takes, as in "model.sgy", "model.h5:speed" or "model.bin:f32".
#[repr(C)]
pub struct InputFile {
    pub name: *const c_char,
    pub path: *const c_char,
    /// Whether it has its axes in the opposite order.
    pub transposed: bool,
}

/// What one call of `stencilc_run` did.
#[repr(C)]
pub struct Report {
    pub steps: u64,
    pub seconds: f64,
    /// Million lattice updates a second.
    pub mlups: f64,
    pub predicted_mlups: f64,
    /// Whether the program's `until` held.
    pub converged: bool,
    /// Whether the progress function stopped the run.
    pub cancelled: bool,
}

/// Gets the steps done so far, and returns 0 to go on. It is called on the caller's thread between time blocks, up to
/// a million times a second. It must return: no `longjmp` and no exception may leave it.
pub type Progress = Option<unsafe extern "C" fn(steps_done: u64, context: *mut c_void) -> c_int>;

impl Report {
    fn of(sim: &stencilc::Simulation, outcome: &Outcome) -> Report {
        let updates = sim.program().checked().updates_per_step() * outcome.steps as f64;
        let mlups = if outcome.steps == 0 {
            0.0
        } else {
            updates / outcome.seconds / 1e6
        };
        Report {
            steps: outcome.steps,
            seconds: outcome.seconds,
            mlups,
            predicted_mlups: sim.program().predict(outcome.steps).mlups,
            converged: sim.converged(),
            cancelled: outcome.cancelled,
        }
    }
}

impl Input {
    /// # Safety
    /// It has text, and the elements that its array describes.
    pub(crate) unsafe fn view(&self) -> Result<(&str, View<'_>)> {
        // SAFETY: the caller's promise.
        unsafe {
            let name = text(self.name, "name")?;
            match self.array.element_size {
                4 => Ok((name, View::F32(self.array.view(name)?))),
                8 => Ok((name, View::F64(self.array.view(name)?))),
                n => Err(Failure::argument(format!(
                    "the `element_size` of `{name}` is {n}, not 4 or 8"
                ))),
            }
        }
    }
}

/// # Safety
/// Each text and each array is valid.
pub(crate) unsafe fn loaded<'a>(
    arrays: &'a [Input],
    files: &[InputFile],
    first_step: u64,
) -> Result<Inputs<'a>> {
    let mut inputs = Inputs::new();
    inputs.start_at(first_step);
    for file in files {
        // SAFETY: the caller's promise.
        let (name, path) = unsafe { (text(file.name, "name")?, text(file.path, "path")?) };
        inputs.load(name, path)?;
        if file.transposed {
            inputs.transpose(name);
        }
    }
    for array in arrays {
        // SAFETY: the caller's promise.
        match unsafe { array.view() }? {
            (name, View::F32(view)) => inputs.set(name, view),
            (name, View::F64(view)) => inputs.set(name, view),
        }
    }
    Ok(inputs)
}

fn started(program: Option<&Program>, inputs: Inputs) -> Result<Simulation> {
    let sim = required(program, "program")?.0.start_with(inputs)?;
    Ok(Simulation {
        state: Mutex::new(State {
            sim,
            last_run: Outcome::default(),
        }),
        is_abandoned: false.into(),
    })
}

/// It never waits, because the holder may be the run whose progress function is calling.
pub(crate) fn locked(sim: Option<&Simulation>) -> Result<MutexGuard<'_, State>> {
    required(sim, "sim")?
        .state
        .try_lock()
        .map_err(|cause| match cause {
            TryLockError::WouldBlock => Failure(
                Status::StencilcErrorRun,
                "another call is using the simulation".into(),
            ),
            TryLockError::Poisoned(_) => Failure(
                Status::StencilcErrorInternal,
                "an earlier call broke down".into(),
            ),
        })
}

/// Allocates the fields and gives them their start values, with `count` inputs copied in place of the program's.
/// Start values that read an input see it. `first_step` is the first `t`, usually 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_start(
    program: Option<&Program>,
    inputs: *const Input,
    count: usize,
    first_step: u64,
    sim: Option<&mut MaybeUninit<*mut Simulation>>,
) -> Status {
    // SAFETY: the caller's promises are the same.
    unsafe {
        stencilc_start_with_files(program, inputs, count, std::ptr::null(), 0, first_step, sim)
    }
}

/// As `stencilc_start`, with `file_count` files beside the arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_start_with_files(
    program: Option<&Program>,
    inputs: *const Input,
    count: usize,
    files: *const InputFile,
    file_count: usize,
    first_step: u64,
    sim: Option<&mut MaybeUninit<*mut Simulation>>,
) -> Status {
    giving_handle(sim, "sim", || {
        // SAFETY: the header's rule for pointers.
        let inputs = unsafe {
            loaded(
                items(inputs, count, "inputs")?,
                items(files, file_count, "files")?,
                first_step,
            )
        };
        started(program, inputs?)
    })
}

/// Goes on, bit for bit, from a file of `stencilc_checkpoint`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_resume(
    program: Option<&Program>,
    path: *const c_char,
    sim: Option<&mut MaybeUninit<*mut Simulation>>,
) -> Status {
    giving_handle(sim, "sim", || {
        // SAFETY: the header's rule for text.
        let path = unsafe { text(path, "path") }?;
        started(program, Inputs::resume(path)?)
    })
}

/// Does `steps` steps, or fewer if the program's `until` holds or `progress` cancels. A later call goes on from there.
/// `progress`, `context` and `report` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_run(
    sim: Option<&Simulation>,
    steps: u64,
    progress: Progress,
    context: *mut c_void,
    report: Option<&mut MaybeUninit<Report>>,
) -> Status {
    guarded(|| {
        let is_abandoned = &required(sim, "sim")?.is_abandoned;
        let State { sim, last_run } = &mut *locked(sim)?;
        is_abandoned.store(false, Relaxed);
        let abandons = || is_abandoned.load(Relaxed);
        // SAFETY: the caller gave the function together with its context.
        let cancels =
            |done| progress.is_some_and(|progress| unsafe { progress(done, context) } != 0);
        let observer = |done| {
            if cancels(done) || abandons() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        *last_run = sim.advance_or_abandon(steps, observer, abandons)?;
        if let Some(report) = report {
            report.write(Report::of(sim, last_run));
        }
        Ok(())
    })
}

/// Ends the run that is in progress as soon as can be. Any thread or a signal handler may call it. Inside a loop of a
/// step, the run fails and leaves a half-done state that can be neither saved nor continued. Elsewhere it is cancelled.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_abandon(sim: Option<&Simulation>) {
    if let Some(sim) = sim {
        sim.is_abandoned.store(true, Relaxed);
    }
}

/// Fails if a step has made NaN or infinity out of finite values. `stencilc_run` looks for that every few hundred
/// steps, so after many short runs the last steps may not have been looked at. This looks now, as saving does.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_check_finite(sim: Option<&Simulation>) -> Status {
    guarded(|| Ok(locked(sim)?.sim.check_finite()?))
}

/// Changes the option `allow_nan` from here on, so that a state that has blown up can be saved or run further.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_allow_nan(sim: Option<&Simulation>, allow: bool) -> Status {
    guarded(|| {
        locked(sim)?.sim.allow_nan(allow);
        Ok(())
    })
}

/// The whole report of the last run, as `stencilc run --json` has it. It costs a pass over the fields.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_report_json(
    sim: Option<&Simulation>,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> Status {
    giving_text(text, || {
        let state = locked(sim)?;
        Ok(serde_json::to_string(&state.sim.report(&state.last_run))
            .expect("every key is a string"))
    })
}

/// The `t` of the next step.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_step(
    sim: Option<&Simulation>,
    t: Option<&mut MaybeUninit<u64>>,
) -> Status {
    giving(t, "t", 0, || Ok(locked(sim)?.sim.step()))
}

/// What remains of the program's `steps`; none once its `until` has held.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_steps_left(
    sim: Option<&Simulation>,
    steps: Option<&mut MaybeUninit<u64>>,
) -> Status {
    giving(steps, "steps", 0, || Ok(locked(sim)?.sim.steps_left()))
}

/// A field itself, or an item of a list such as "f[3]", in its `stencilc_type_of`. Rows are padded, and the last
/// stride need not be 1. The array is valid until the field is released or the simulation is freed, and may be read
/// and written whenever no steps are running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_field(
    sim: Option<&Simulation>,
    name: *const c_char,
    array: Option<&mut MaybeUninit<Array>>,
) -> Status {
    giving(array, "array", Array::default(), || {
        let sim = &locked(sim)?.sim;
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        match Type::of(sim.program().checked().type_of(name)?) {
            Type::StencilcF64 => Array::of(sim.field::<f64>(name)?),
            Type::StencilcF32 => Array::of(sim.field::<f32>(name)?),
            Type::StencilcF16 => Array::of(sim.field::<f16>(name)?),
            Type::StencilcBf16 => Array::of(sim.field::<bf16>(name)?),
            Type::StencilcI16 => Array::of(sim.field::<i16>(name)?),
            Type::StencilcU8 => Array::of(sim.field::<u8>(name)?),
        }
    })
}

/// Says that the arrays of a field or a list will not be used again, which may save each later run a copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_release(sim: Option<&Simulation>, name: *const c_char) -> Status {
    // SAFETY: the header's rule for text.
    guarded(|| Ok(locked(sim)?.sim.release(unsafe { text(name, "name") }?)?))
}

/// The number of items in a list of fields.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_list_length(
    sim: Option<&Simulation>,
    name: *const c_char,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    giving(length, "length", 0, || {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        Ok(locked(sim)?.sim.program().checked().items(name)?.len())
    })
}

/// The present value of a scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_scalar(
    sim: Option<&Simulation>,
    name: *const c_char,
    value: Option<&mut MaybeUninit<f64>>,
) -> Status {
    giving(value, "value", 0.0, || {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        Ok(locked(sim)?.sim.scalar(name)?)
    })
}

/// Gives a scalar another value for the steps to come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_set_scalar(
    sim: Option<&Simulation>,
    name: *const c_char,
    value: f64,
) -> Status {
    guarded(|| {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        Ok(locked(sim)?.sim.set_scalar(name, value)?)
    })
}

/// A record's rows so far, as `double`, with the shape that `stencilc_save` gives it and no padding.
/// The array is for reading, and is valid until the simulation runs again or is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_record(
    sim: Option<&Simulation>,
    name: *const c_char,
    array: Option<&mut MaybeUninit<Array>>,
) -> Status {
    giving(array, "array", Array::default(), || {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        Array::of(locked(sim)?.sim.record(name)?)
    })
}

/// Writes the whole state as .npz.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_checkpoint(
    sim: Option<&Simulation>,
    path: *const c_char,
) -> Status {
    guarded(|| {
        // SAFETY: the header's rule for text.
        let path = unsafe { text(path, "path") }?;
        Ok(locked(sim)?.sim.checkpoint(path)?)
    })
}

/// No other call on the simulation may be in progress.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_simulation_free(sim: Option<Box<Simulation>>) {
    free(sim);
}
