//! Writes results: once, or at many steps.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::edge::{Result, Status, giving_handle, guarded, required, text};
use crate::simulation::{Simulation, locked};

/// What some formats take beside the values. All zeros are the defaults.
#[repr(C)]
pub struct SaveOptions {
    /// The scale of a picture, as in "-1..1" or "99%".
    pub range: *const c_char,
    /// The seconds between two samples of a .sgy.
    pub sample_interval: f64,
}

/// The files that one name goes to at many steps. Only one thread may use them at a time.
pub struct Snapshots(stencilc::Snapshots);

/// # Safety
/// The range is NULL or text.
unsafe fn converted(given: Option<&SaveOptions>) -> Result<stencilc::SaveOptions> {
    let mut options = stencilc::SaveOptions::default();
    if let Some(&SaveOptions {
        range,
        sample_interval,
    }) = given
    {
        options.sample_interval = (sample_interval != 0.0).then_some(sample_interval);
        if !range.is_null() {
            // SAFETY: the caller's promise.
            options.range = Some(unsafe { text(range, "range") }?.parse()?);
        }
    }
    Ok(options)
}

/// Writes a field, a list, a plane "u[z=10]", a window "u[x=20..80 every 2]", a scalar or a record, as .npy, .nc,
/// .zarr, .csv, .sgy, .vti, .png or .gif. A .nc or a .zarr keeps its other arrays, and takes several at once: "u, v".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_save(
    sim: Option<&Simulation>,
    name: *const c_char,
    path: *const c_char,
) -> Status {
    // SAFETY: the caller's promises are the same.
    unsafe { stencilc_save_with(sim, name, path, None) }
}

/// As `stencilc_save`. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_save_with(
    sim: Option<&Simulation>,
    name: *const c_char,
    path: *const c_char,
    options: Option<&SaveOptions>,
) -> Status {
    // SAFETY: the header's rule for text.
    guarded(|| unsafe {
        Ok(locked(sim)?.sim.save_with(
            text(name, "name")?,
            text(path, "path")?,
            &converted(options)?,
        )?)
    })
}

/// Gets ready to save at many steps, as `--every` does. A .nc or a .zarr grows along `t`, a .gif becomes a movie, and
/// a path with {t} gives a file for each step. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stencilc_snapshots_new(
    sim: Option<&Simulation>,
    name: *const c_char,
    path: *const c_char,
    options: Option<&SaveOptions>,
    snapshots: Option<&mut MaybeUninit<*mut Snapshots>>,
) -> Status {
    giving_handle(snapshots, "snapshots", || {
        // SAFETY: the header's rule for text.
        let (name, path, options) = unsafe {
            (
                text(name, "name")?,
                text(path, "path")?,
                converted(options)?,
            )
        };
        Ok(Snapshots(locked(sim)?.sim.snapshots(name, path, &options)?))
    })
}

/// Copies the values as they are now, and writes them while later steps run. Fails if the write before did.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_snapshots_take(
    snapshots: Option<&mut Snapshots>,
    sim: Option<&Simulation>,
) -> Status {
    guarded(|| {
        Ok(required(snapshots, "snapshots")?
            .0
            .take(&locked(sim)?.sim)?)
    })
}

/// Waits for the last write and completes the file. It frees the handle, even if it fails.
#[unsafe(no_mangle)]
pub extern "C" fn stencilc_snapshots_finish(snapshots: Option<Box<Snapshots>>) -> Status {
    guarded(|| Ok(required(snapshots, "snapshots")?.0.finish()?))
}
