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
mod checked;
mod checkpoint;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod continuation;
mod derived;
mod element;
mod error;
mod explain;
mod extract;
mod gradient;
mod identity;
mod inputs;
mod knobs;
mod labelled;
mod machine;
mod names;
mod options;
mod output;
mod plan;
mod program;
mod ranks;
mod report;
mod save;
mod selection;
mod settings;
mod shapes;
mod shortfall;
mod simulation;
mod snapshots;
mod source;
mod spelling;
mod sweep;
mod timing;
mod tune;
mod values;
mod verify;

pub use checked::Checked;
pub use element::{Element, Precision};
pub use error::{Error, ErrorKind, Result};
pub use explain::{ExplainOptions, Explanation};
pub use gradient::{Gradient, GradientOptions, Objective};
pub use inputs::Inputs;
pub use knobs::{Backend, Simd, Stores};
pub use labelled::Labelled;
pub use machine::{Machine, TwoLevel};
pub use names::Kind;
/// The version of `ndarray` whose views this crate takes and gives.
pub use ndarray;
pub use options::Options;
pub use plan::Plan;
pub use program::{Program, Stage};
pub use report::{ExhaustedLoop, Measured, Predicted, Report, Summary};
pub use save::{PictureRange, SaveOptions};
pub use simulation::{Outcome, Simulation};
pub use snapshots::Snapshots;
pub use source::Source;
pub use sweep::{Over, Sweep};
pub use tune::{Trial, Tuning};
pub use verify::Verifier;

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
