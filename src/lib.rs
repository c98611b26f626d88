//! A JIT compiler for stencil computations.
//!
//! [`compile`] turns the text of a `.stencil` program into machine code, planned for this CPU with the ECM
//! performance model. The [`Program`] that it gives can start any number of [`Simulation`]s, on any threads.
//!
//! ```
//! let source = "grid y = 100, x = 100  field u  boundary u: periodic
//!               step { u += 0.2 * laplace(u, 1)  record heat = sum(u) }";
//! let program = stencilc::compile(source, &stencilc::Options::default())?;
//! let mut sim = program.start()?;
//! sim.field_mut::<f64>("u")?[[50, 50]] = 1.0;
//! let report = sim.run(200)?;
//! println!("{:.0} MLUP/s, predicted {:.0}", report.measured.mlups, report.predicted.mlups);
//! assert!(sim.field::<f64>("u")?[[50, 50]] < 0.01);
//! assert!((sim.record("heat")?[199] - 1.0).abs() < 1e-12);
//! # Ok::<(), stencilc::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Override sizes and constants, or choose a plan | [`Options`] |
//! | Find errors without compiling | [`check`] |
//! | See what bounds the speed, and what would help | [`Checked::explain`], [`Program::explain`] |
//! | Start from arrays, files or a checkpoint | [`Inputs`] |
//! | Read and write fields and scalars | [`Simulation::field_mut`], [`Simulation::set_scalar`] |
//! | Watch a run, or cancel it | [`Simulation::advance`] |
//! | Differentiate a run | [`Program::gradient`] |
//! | Write results | [`Simulation::save`], [`Simulation::snapshots`], [`Simulation::checkpoint`] |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// The command line names the library as any other user does.
#[cfg(feature = "cli")]
extern crate self as stencilc;

/// Evaluates `$body` with `$T` as the element type of a precision.
macro_rules! with_element {
    ($precision:expr, $T:ident => $body:expr) => {
        match $precision {
            $crate::Precision::F32 => {
                type $T = f32;
                $body
            }
            $crate::Precision::F64 => {
                type $T = f64;
                $body
            }
        }
    };
}

mod blow_up;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod explain;
mod gradient;
mod options;
mod program;
mod report;
mod saving;
mod simulation;
mod starting;
mod tuning;

pub use error::{Error, ErrorKind, Result};
pub use explain::{ExplainOptions, Explanation};
pub use gradient::{Gradient, GradientOptions, Objective};
pub use half::{bf16, f16};
/// The version of `ndarray` whose views this crate takes and gives.
pub use ndarray;
pub use num_complex::Complex;
pub use options::choices::Options;
pub use options::element::{Element, ElementType, Precision, Storable};
pub use options::knobs::{Backend, Scheduling, Simd, Stores};
pub use options::machine::{Machine, TwoLevel};
pub use options::source::Source;
pub use program::checked::Checked;
pub use program::compiled::{Program, Stage};
pub use program::names::Kind;
pub use program::plan::Plan;
pub use report::{ExhaustedLoop, Measured, Predicted, Report, Summary};
pub use saving::options::{PictureRange, SaveOptions};
pub use saving::snapshots::Snapshots;
pub use simulation::verify::Verifier;
pub use simulation::{Outcome, Simulation};
pub use starting::inputs::Inputs;
pub use starting::labelled::Labelled;
pub use tuning::sweep::{Over, Sweep};
pub use tuning::tune::{Trial, Tuning};

/// Finds the errors and warnings of a program. It plans nothing, and needs no description of the machine.
///
/// ```
/// let error = stencilc::check("grid x = 9  field u  step { u = v }", &Default::default()).unwrap_err();
/// assert_eq!(error.kind(), stencilc::ErrorKind::Program);
/// assert!(error.to_string().contains(":1:33"));
/// ```
pub fn check(source: impl Into<Source>, options: &Options) -> Result<Checked> {
    Checked::new(source.into(), options.clone())
}

/// Checks, plans and compiles a program for this CPU.
///
/// The first call on a machine takes a few seconds more, to calibrate it: see [`Machine::host`].
pub fn compile(source: impl Into<Source>, options: &Options) -> Result<Program> {
    check(source, options)?.compile()
}
