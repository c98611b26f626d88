//! Times plans on this CPU, and fits the model's constants to the timings of all CPUs.
//!
//! ```text
//! cargo run --release --example fit -- time     adds or replaces this CPU's file in benches/timings/
//! cargo run --release --example fit -- fit      prints the constants that suit all those files best
//! ```

mod cases;
mod fitting;
mod recalibration;
mod timing;
mod timings_file;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Fits the constants of the performance model to timed plans.
#[derive(Parser)]
enum Command {
    /// Times a spread of programs, sizes and plans. The machine should be otherwise idle.
    Time {
        /// About how long it may take.
        #[arg(long, default_value_t = 240)]
        seconds: u32,
        /// The file to write. The default is named for the CPU, in benches/timings/.
        #[arg(long)]
        output: Option<PathBuf>,
        /// Times only the programs that have these names.
        programs: Vec<String>,
    },
    /// Fits the constants to stored timings, and prints those that change.
    Fit {
        /// About how long it may take.
        #[arg(long, default_value_t = 120)]
        seconds: u32,
        /// Also puts the new values into compiler/src/machine/fitted.rs.
        #[arg(long)]
        write: bool,
        /// The default is all files in benches/timings/.
        files: Vec<PathBuf>,
    },
}

/// A path that is given from the repository's root.
fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files in a folder of the repository that have this extension, by name.
fn files_in(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let entries = std::fs::read_dir(in_repository(folder));
    for entry in entries.map_err(|cause| format!("{folder}: {cause}"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|own| own == extension) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn main() -> ExitCode {
    let after = |seconds: u32| Instant::now() + Duration::from_secs(seconds.into());
    let outcome = match Command::parse() {
        Command::Time {
            seconds,
            output,
            programs,
        } => timing::time(&programs, output, after(seconds)),
        Command::Fit {
            seconds,
            write,
            files,
        } => fitting::fit(files, write, after(seconds)),
    };
    if let Err(cause) = outcome {
        eprintln!("error: {cause}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
