//! The groups of flags that commands share.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use stencilc::{Backend, Checked, Machine, Options, Precision, Simd, Source, Stores};
use stencilc_runtime::description;

use super::console::{self, Result};
use super::values::{self, Auto, Extents};

/// One of a few words, each with its meaning.
pub fn choice<T: Clone + Send + Sync>(words: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    let meaning = |word: String| words.iter().find(|(known, _)| *known == word).expect("clap checked it").1.clone();
    PossibleValuesParser::new(words.iter().map(|(word, _)| *word)).map(meaning)
}

/// A program, and what changes its meaning.
#[derive(Args)]
#[command(next_help_heading = "Program")]
pub struct ProgramFlags {
    /// The .stencil program
    #[arg(value_hint = ValueHint::FilePath, help_heading = None)]
    pub file: PathBuf,
    /// The grid, in axis order as in 64x64x128; one number sets every axis
    #[arg(long, value_parser = values::size)]
    size: Option<Extents>,
    /// The number of steps
    #[arg(long, value_name = "N", value_parser = values::whole)]
    steps: Option<u64>,
    /// The type of every field
    #[arg(long, value_parser = choice(&[("f32", Precision::F32), ("f64", Precision::F64)]))]
    precision: Option<Precision>,
    /// Give a constant another value
    #[arg(short = 'D', long = "define", value_name = "NAME=VALUE", value_parser = values::define)]
    defines: Vec<(String, String)>,
    /// Compute arithmetic as written: no regrouping, fusing or flushing of denormals
    #[arg(long)]
    strict: bool,
}

impl ProgramFlags {
    /// Reads and checks the program under these flags and `options`.
    pub fn check(&self, options: Options) -> Result<Checked> {
        self.check_text(Source::read(&self.file)?, options)
    }

    pub fn check_text(&self, source: Source, mut options: Options) -> Result<Checked> {
        options.size = self.size.clone().map(|size| size.0);
        options.steps = self.steps;
        options.precision = self.precision;
        options.defines = self.defines.clone();
        options.strict = self.strict;
        Ok(stencilc::check(source, &options)?)
    }
}

pub fn print_warnings(checked: &Checked) {
    let warnings = checked.warnings(console::colour());
    if !warnings.is_empty() {
        console::tell(warnings);
    }
}

const BACKENDS: &[(&str, Auto<Backend>)] = &[
    ("auto", Auto(None)),
    ("native", Auto(Some(Backend::Native))),
    ("cranelift", Auto(Some(Backend::Cranelift))),
    ("reference", Auto(Some(Backend::Reference))),
];
const WIDTHS: &[(&str, Auto<Simd>)] = &[
    ("auto", Auto(None)),
    ("scalar", Auto(Some(Simd::Scalar))),
    ("128", Auto(Some(Simd::Bits128))),
    ("256", Auto(Some(Simd::Bits256))),
    ("512", Auto(Some(Simd::Bits512))),
];
const SWITCH: &[(&str, Auto<bool>)] = &[("auto", Auto(None)), ("on", Auto(Some(true))), ("off", Auto(Some(false)))];
const STORES: &[(&str, Auto<Stores>)] =
    &[("auto", Auto(None)), ("ordinary", Auto(Some(Stores::Ordinary))), ("streaming", Auto(Some(Stores::Streaming)))];

/// What changes a program's speed, and never its result.
#[derive(Args)]
#[command(next_help_heading = "Plan (changes the speed only; the default is auto)")]
pub struct PlanFlags {
    /// Threads to use [default: OMP_NUM_THREADS, or the cores that the process may use]
    #[arg(long, value_name = "N", value_parser = values::auto_positive)]
    threads: Option<Auto<u64>>,
    /// What makes the code: the AVX emitter, Cranelift or the interpreter
    #[arg(long, value_parser = choice(BACKENDS))]
    backend: Option<Auto<Backend>>,
    /// The width of vectors, in bits
    #[arg(long, value_parser = choice(WIDTHS))]
    simd: Option<Auto<Simd>>,
    /// A spatial block, as in 0x16x0, where 0 is a whole axis; or none
    #[arg(long, value_name = "EXTENTS", value_parser = values::auto_block)]
    block: Option<Auto<Extents>>,
    /// Steps that a block does before the next begins; 1 is off
    #[arg(long, value_name = "N", value_parser = values::auto_positive)]
    time_block: Option<Auto<u64>>,
    /// The piece of a block that goes through a time block at once
    #[arg(long, value_name = "EXTENTS", value_parser = values::auto_block)]
    tile: Option<Auto<Extents>>,
    /// The points of a row that a kernel takes before it goes down a tile; or none
    #[arg(long, value_name = "N", value_parser = values::auto_width)]
    strip: Option<Auto<u64>>,
    /// The register block: planes x rows x vectors
    #[arg(long, value_name = "FACTORS", value_parser = values::auto_factors)]
    unroll: Option<Auto<Extents>>,
    /// The parts into which threads cut each axis
    #[arg(long, value_name = "FACTORS", value_parser = values::auto_factors)]
    split: Option<Auto<Extents>>,
    /// How results reach memory
    #[arg(long, value_parser = choice(STORES))]
    stores: Option<Auto<Stores>>,
    /// Whether neighbours in a row come from registers in place of loads
    #[arg(long, value_parser = choice(SWITCH))]
    shuffles: Option<Auto<bool>>,
    /// Whether kernels ask for lines ahead of time
    #[arg(long, value_parser = choice(SWITCH))]
    prefetch: Option<Auto<bool>>,
    /// Plan and predict for snb, ivb or a TOML description [default: this machine]
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath)]
    machine: Option<PathBuf>,
}

impl PlanFlags {
    pub fn options(&self) -> Options {
        fn given<T: Clone>(flag: &Option<Auto<T>>) -> Option<T> {
            flag.clone()?.0
        }
        if let (None, Err(text)) = (given(&self.threads), stencilc_runtime::host::asked_threads()) {
            console::warn(format_args!("OMP_NUM_THREADS is ignored: `{text}` is not a number of threads"));
        }
        let extents = |flag| given::<Extents>(flag).map(|extents| extents.0);
        Options {
            threads: given(&self.threads).map(|n| usize::try_from(n).unwrap_or(usize::MAX)),
            backend: given(&self.backend),
            simd: given(&self.simd),
            block: extents(&self.block),
            time_block: given(&self.time_block),
            tile: extents(&self.tile),
            strip: given(&self.strip),
            unroll: extents(&self.unroll),
            split: extents(&self.split),
            stores: given(&self.stores),
            shuffles: given(&self.shuffles),
            prefetch: given(&self.prefetch),
            ..Options::default()
        }
    }

    pub fn names_a_machine(&self) -> bool {
        self.machine.is_some()
    }

    /// This may calibrate, so whatever can be refused should be checked first.
    pub fn machine(&self) -> stencilc::Result<Machine> {
        Ok(self.machine.as_ref().map(Machine::find).transpose()?.unwrap_or_else(host))
    }
}

pub fn host() -> Machine {
    let machine = Machine::host_with(|| console::tell("calibrating this machine; it takes a few seconds, and is kept"));
    print_calibration_warnings();
    machine
}

pub fn print_calibration_warnings() {
    let Some(found) = description::found() else { return };
    found.set_aside.iter().for_each(console::warn);
    if found.measured_under_load {
        console::warn("other work disturbed the calibration, so it will be repeated when the machine is quiet");
    }
}
