//! What a caller may override in a program, or ask of its plan.

use std::fmt;

use serde::Serialize;
use stencilc_compiler::check::Overrides;
use stencilc_compiler::plan;
use stencilc_runtime::host;

use crate::{Error, Machine, Precision, Result};

pub(crate) const MAX_THREADS: usize = 1024;

/// The flags of the command line. The default overrides nothing, and leaves the whole plan to the model.
///
/// Lists of extents are in the order of the program's axes, and a list of one sets every axis. The options from
/// `threads` on change the speed only, never the result.
///
/// ```
/// let mut options = stencilc::Options::default();
/// options.size = Some(vec![40, 60]);
/// options.defines.push(("rate".into(), "0.1".into()));
/// let source = "grid y = 4, x = 4  const rate = 1  field u  step { u += rate }";
/// assert_eq!(stencilc::check(source, &options)?.grid()[1], ("x".to_owned(), 60));
/// # Ok::<(), stencilc::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Replaces the sizes of the `grid`.
    pub size: Option<Vec<u64>>,
    /// Replaces `steps`. The planner fits its time blocks to a run of this length.
    pub steps: Option<u64>,
    /// Replaces `precision`.
    pub precision: Option<Precision>,
    /// Names of constants, each with the text of the expression that replaces its own. The last for a name counts.
    pub defines: Vec<(String, String)>,
    /// Computes all arithmetic as written.
    pub strict: bool,
    /// Up to 1,024. The default is `OMP_NUM_THREADS`, or else the cores that the process may use.
    pub threads: Option<usize>,
    /// What makes the code.
    pub backend: Option<Backend>,
    /// The width of the vectors.
    pub simd: Option<Simd>,
    /// The extents of a spatial block; 0 is a whole axis.
    pub block: Option<Vec<u64>>,
    /// The steps that a block does before the next begins; 1 is off.
    pub time_block: Option<u64>,
    /// The extents of the piece of a block that goes through a time block at once; 0 is the block's own.
    pub tile: Option<Vec<u64>>,
    /// The points of a row, rounded up to cache lines, that a kernel takes before it goes down a tile; 0 is all.
    pub strip: Option<u64>,
    /// The register block: the planes, rows and vectors of one pass of the inner loop.
    pub unroll: Option<Vec<u64>>,
    /// The parts into which threads cut each axis.
    pub split: Option<Vec<u64>>,
    /// How results reach memory.
    pub stores: Option<Stores>,
    /// Whether neighbours in a row come from registers by shuffles, in place of loads.
    pub shuffles: Option<bool>,
    /// Whether kernels ask for lines ahead of time, in place of leaving that to the hardware.
    pub prefetch: Option<bool>,
    /// The machine to plan and predict for. The default is [`Machine::host`].
    pub machine: Option<Machine>,
}

impl Options {
    pub(crate) fn overrides(&self) -> Overrides {
        let is_last = |at: usize| self.defines[at + 1..].iter().all(|(name, _)| *name != self.defines[at].0);
        Overrides {
            size: self.size.clone(),
            steps: self.steps,
            precision: self.precision.map(Precision::inner),
            defines: (0..self.defines.len()).filter(|&at| is_last(at)).map(|at| self.defines[at].clone()).collect(),
        }
    }

    pub(crate) fn thread_count(&self) -> usize {
        let default = || host::asked_threads().ok().flatten().unwrap_or_else(host::cores);
        self.threads.unwrap_or_else(|| default().min(MAX_THREADS))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        match self.threads {
            Some(0) => Err(Error::argument("a run needs at least 1 thread")),
            Some(n) if n > MAX_THREADS => Err(Error::argument(format!("{n} threads are more than the limit of 1,024"))),
            _ if self.time_block == Some(0) => Err(Error::argument("a time block has at least 1 step")),
            _ => Ok(()),
        }
    }

    /// For one process, and for code that is only modelled until its `host` is set.
    pub(crate) fn request(&self) -> plan::Request {
        plan::Request {
            threads: self.thread_count(),
            backend: self.backend.map(|backend| match backend {
                Backend::Native => plan::Backend::Native,
                Backend::Cranelift => plan::Backend::Cranelift,
                Backend::Reference => plan::Backend::Reference,
            }),
            simd_bits: self.simd.map(|simd| match simd {
                Simd::Scalar => 0,
                Simd::Bits128 => 128,
                Simd::Bits256 => 256,
                Simd::Bits512 => 512,
            }),
            block: self.block.clone(),
            time_block: self.time_block,
            tile: self.tile.clone(),
            strip: self.strip,
            unroll: self.unroll.clone(),
            split: self.split.clone(),
            streaming: self.stores.map(|stores| stores == Stores::Streaming),
            shuffles: self.shuffles,
            prefetch: self.prefetch,
            ..plan::Request::default()
        }
    }
}

/// What makes the code of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The AVX2 and AVX-512 emitter.
    Native,
    /// Cranelift, with scalars or 128-bit vectors.
    Cranelift,
    /// The interpreter.
    Reference,
}

/// The width of vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Simd {
    /// No vectors.
    Scalar,
    /// SSE or NEON.
    Bits128,
    /// AVX2.
    Bits256,
    /// AVX-512.
    Bits512,
}

/// How results reach memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stores {
    /// Through the caches.
    Ordinary,
    /// Past them, which saves reading a line that is only written.
    Streaming,
}

/// These display as they are spelt in JSON and on the command line.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(Backend, Stores);
