//! Copies whole arrays out of a simulation and into it, as doubles.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use stencilc::Complex;
use stencilc::ndarray::{ArrayD, ArrayViewD};

use crate::edge::{Failure, Result, Status, giving, guarded, items, items_to_fill, text};
use crate::simulation::{Simulation, locked};

/// Fails unless there are `count` values in this shape.
fn check_count(name: &str, shape: &[usize], count: usize) -> Result {
    let held: usize = shape.iter().product();
    if held != count {
        return Err(Failure::argument(format!(
            "`{name}` has {held} values, not {count}"
        )));
    }
    Ok(())
}

/// # Safety
/// `to` is NULL, or has room for `count` values.
unsafe fn copy_out<T: Copy>(name: &str, values: ArrayD<T>, to: *mut T, count: usize) -> Result {
    check_count(name, values.shape(), count)?;
    // SAFETY: the caller's promise.
    let to = unsafe { items_to_fill(to, count, "values") }?;
    for (to, &value) in to.iter_mut().zip(&values) {
        to.write(value);
    }
    Ok(())
}

/// The values are copied, since they may be those of the field that is about to be written.
///
/// # Safety
/// `from` is NULL, or has `count` values.
unsafe fn copy_in<T: Copy>(
    name: &str,
    shape: Vec<usize>,
    from: *const T,
    count: usize,
) -> Result<ArrayD<T>> {
    check_count(name, &shape, count)?;
    // SAFETY: the caller's promise.
    let values = unsafe { items(from, count, "values") }?;
    Ok(ArrayViewD::from_shape(shape, values)
        .expect("the count is the shape's")
        .to_owned())
}

/// How many values a field, a list, a scalar or a record has now. A complex number counts once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_count(
    sim: Option<&Simulation>,
    name: *const c_char,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    giving(count, "count", 0, || {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, "name") }?;
        Ok(locked(sim)?.sim.shape(name)?.iter().product())
    })
}

/// Copies a real field, list, scalar or record of any type to `values`, in C order. `count` is its `stencilc_count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_get(
    sim: Option<&Simulation>,
    name: *const c_char,
    values: *mut f64,
    count: usize,
) -> Status {
    // SAFETY: the header's rules for text and for pointers.
    guarded(|| unsafe {
        let name = text(name, "name")?;
        copy_out(name, locked(sim)?.sim.to_array(name)?, values, count)
    })
}

/// Sets a field, a list or a scalar from `values`, which are rounded as a step would store them. What is complex gets
/// the imaginary part 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_set(
    sim: Option<&Simulation>,
    name: *const c_char,
    values: *const f64,
    count: usize,
) -> Status {
    // SAFETY: the header's rules for text and for pointers.
    guarded(|| unsafe {
        let name = text(name, "name")?;
        let sim = &mut locked(sim)?.sim;
        let values = copy_in(name, sim.shape(name)?, values, count)?;
        Ok(sim.assign(name, values.view())?)
    })
}

/// As `stencilc_get`, to `count` pairs of a real and an imaginary part. That is how an array of `double complex` or of
/// `std::complex<double>` is laid out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_get_complex(
    sim: Option<&Simulation>,
    name: *const c_char,
    values: *mut f64,
    count: usize,
) -> Status {
    // SAFETY: the header's rules for text and for pointers. A `Complex` is laid out as such a pair.
    guarded(|| unsafe {
        let name = text(name, "name")?;
        let copy = locked(sim)?.sim.to_complex_array::<f64>(name)?;
        copy_out(name, copy, values.cast(), count)
    })
}

/// As `stencilc_set`, from `count` such pairs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_set_complex(
    sim: Option<&Simulation>,
    name: *const c_char,
    values: *const f64,
    count: usize,
) -> Status {
    // SAFETY: as for `stencilc_get_complex`.
    guarded(|| unsafe {
        let name = text(name, "name")?;
        let sim = &mut locked(sim)?.sim;
        let values = copy_in(name, sim.shape(name)?, values.cast::<Complex<f64>>(), count)?;
        Ok(sim.assign_complex(name, values.view())?)
    })
}
