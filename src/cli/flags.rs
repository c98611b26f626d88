//! The groups of flags that commands share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser, ValueParser};
use clap::{Args, ValueHint};
use stencilc::{Backend, Checked, Machine, Options, Precision, Scheduling, Simd, Source, Stores};
use stencilc_runtime::description;

use super::console::{self, Result};
use super::values::{self, Auto, Extents};
use crate::options::knobs::{self, Knob};
use crate::options::ranks::{Ranks, Sharing};
use crate::options::settings::PRECISIONS;
use crate::options::spelling::{auto, one_of};

/// One of a few words, each with its meaning.
pub fn choice<T: Clone + Send + Sync>(
    words: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let meaning = |word: String| one_of(&word, words).expect("clap checked it");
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
    #[arg(long, value_parser = choice(PRECISIONS))]
    precision: Option<Precision>,
    /// Give a constant, or the size of a data axis, another value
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

    /// Among ranks, the first reads the file.
    pub fn check_shared(&self, options: Options, sharing: Sharing) -> Result<Checked> {
        let read = || Ok(Source::read(&self.file)?.text().to_owned());
        let text = match &sharing.ranks {
            Some(ranks) => ranks.text_of_first(read)?,
            None => read()?,
        };
        let source = Source::new(self.file.display().to_string(), text);
        Ok(self.check_text(source, options)?.shared(sharing)?)
    }

    fn check_text(&self, source: Source, mut options: Options) -> Result<Checked> {
        options.size = self.size.clone().map(|size| size.0);
        options.steps = self.steps;
        options.precision = self.precision;
        options.defines = self.defines.clone();
        options.strict = self.strict;
        Ok(stencilc::check(source, &options)?)
    }
}

/// What NaN and infinity do to a run.
#[derive(Args)]
#[command(
    next_help_heading = "NaN and infinity (by default, a step that makes one out of finite values ends the run)"
)]
pub struct NanFlags {
    /// Go on whatever the values are, and only warn at the end
    #[arg(long, overrides_with = "stop_on_nan")]
    allow_nan: bool,
    /// End the run on any NaN or infinity, even one that was loaded
    #[arg(long, overrides_with = "allow_nan")]
    stop_on_nan: bool,
    /// Replay a run that blows up to find the statement, even if that takes over ten seconds
    #[arg(long)]
    locate_nan: bool,
}

impl NanFlags {
    pub fn apply(&self, mut options: Options) -> Options {
        options.allow_nan = self.allow_nan;
        options.stop_on_nan = self.stop_on_nan;
        options.locate_nan = self.locate_nan;
        options
    }
}

/// How the `ranks` share a run, given the value of `--ranks`. `None` if this one has no part in it.
pub fn sharing(
    ranks: Option<Arc<Ranks>>,
    parts: &Option<Auto<Extents>>,
    options: &Options,
) -> Option<Sharing> {
    if let Some(ranks) = &ranks
        && options.backend == Some(Backend::Reference)
    {
        console::warn("the interpreter runs on rank 0 alone");
        return ranks.is_first().then(Sharing::default);
    }
    let grid = given(parts).map(|parts| parts.0);
    Some(Sharing { ranks, grid })
}

pub fn print_warnings(checked: &Checked) {
    let warnings = checked.warnings(console::colour());
    if !warnings.is_empty() {
        console::tell(warnings);
    }
}

/// `auto`, or a value of this kind. The help lists those that are words.
fn knob<K: Knob + 'static>() -> ValueParser {
    let read = |text: &str| auto(text, K::read).map(Auto);
    let words = ["auto"]
        .into_iter()
        .chain(K::WORDS.iter().map(|(word, _)| *word));
    match K::WORDS {
        [] => read.into(),
        _ => PossibleValuesParser::new(words)
            .try_map(move |word| read(&word))
            .into(),
    }
}

macro_rules! knob_flags {
    ($($(#[$doc:meta])* ($knob:ident: $inner:ty) ($option:ident: $type:ty) $key:tt $kind:ident;)*) => {
        #[derive(Args)]
        struct KnobFlags {
            $(
                $(#[$doc])*
                #[arg(long, value_name = knobs::$kind::PLACEHOLDER, value_parser = knob::<knobs::$kind>())]
                $option: Option<Auto<$type>>,
            )*
        }

        impl KnobFlags {
            fn options(&self) -> Options {
                Options { $($option: given(&self.$option),)* ..Options::default() }
            }
        }
    };
}

stencilc_compiler::with_knobs!(knob_flags);

/// `None` if the flag is absent or `auto`.
fn given<T: Clone>(flag: &Option<Auto<T>>) -> Option<T> {
    flag.clone()?.0
}

/// What changes a program's speed, and never its result.
#[derive(Args)]
#[command(next_help_heading = "Plan (changes the speed only; the default is auto)")]
pub struct PlanFlags {
    /// Threads to use [default: OMP_NUM_THREADS, or the cores that the process may use]
    #[arg(long, value_name = "N", value_parser = knob::<knobs::Steps>())]
    threads: Option<Auto<u64>>,
    #[command(flatten)]
    knobs: KnobFlags,
    /// Plan and predict for snb, ivb or a TOML description [default: this machine]
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath)]
    machine: Option<PathBuf>,
}

impl PlanFlags {
    pub fn options(&self) -> Options {
        let threads = given(&self.threads).map(|n| usize::try_from(n).unwrap_or(usize::MAX));
        if threads.is_none()
            && let Err(text) = stencilc_runtime::host::asked_threads()
        {
            console::warn(format_args!(
                "OMP_NUM_THREADS is ignored: `{text}` is not a number of threads"
            ));
        }
        Options {
            threads,
            ..self.knobs.options()
        }
    }

    pub fn names_a_machine(&self) -> bool {
        self.machine.is_some()
    }

    /// Among ranks, the one that the first finds.
    pub fn machine_of(&self, checked: &Checked) -> stencilc::Result<Machine> {
        match checked.ranks() {
            Some(ranks) => ranks.machine_of_first(|| self.machine()),
            None => self.machine(),
        }
    }

    /// This may calibrate, so whatever can be refused should be checked first.
    pub fn machine(&self) -> stencilc::Result<Machine> {
        match &self.machine {
            Some(name) => Machine::find(name),
            None => Ok(host()),
        }
    }
}

pub fn host() -> Machine {
    let machine = Machine::host_with(|| {
        console::tell("calibrating this machine; it takes a few seconds, and is kept")
    });
    print_calibration_warnings();
    machine
}

pub fn print_calibration_warnings() {
    let Some(found) = description::found() else {
        return;
    };
    if let Some(warning) = &found.set_aside {
        console::warn(warning);
    }
    if found.measured_under_load {
        console::warn(
            "other work disturbed the calibration, so it will be repeated when the machine is quiet",
        );
    }
}
