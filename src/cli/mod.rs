//! The command line. It is in the library so that the Python wheel has it too.

mod clashes;
mod console;
mod explain;
mod flags;
mod gradient;
mod inputs;
mod inspect;
mod job;
mod launch;
mod outputs;
mod progress;
mod replay;
mod run;
mod signals;
mod sweep;
mod values;

use std::ffi::OsString;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};

use self::console::{Failure, Result};
use self::launch::Launch;
use crate::options::ranks::Ranks;

const EXAMPLES: &str = "\
Examples:
  stencilc run heat.stencil                         run it, and compare the speed with the prediction
  stencilc run heat.stencil --size 200 --save u=u.png
  stencilc check heat.stencil                       errors and warnings only
  stencilc explain heat.stencil                     what bounds the speed, and what would help
  stencilc emit heat.stencil --stage asm            the machine code
  stencilc run --help                               every flag, with more examples";

/// A JIT compiler for stencil computations, which plans with the ECM performance model
#[derive(Parser)]
#[command(name = "stencilc", version, args_override_self = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Plan, compile and run a program, and report the measured speed against the predicted
    Run(Box<run::Run>),
    /// Differentiate a whole run: an objective of its results, by its start values
    Gradient(Box<gradient::Gradient>),
    /// Report a program's errors and warnings
    Check(inspect::Check),
    /// Print the model's analysis: what bounds the speed, why the plan won, and what would help
    Explain(Box<explain::Explain>),
    /// Predict and measure the speed across a range of sizes, threads, blocks or time blocks
    Sweep(Box<sweep::Sweep>),
    /// Print what the compiler makes of a program
    Emit(Box<inspect::Emit>),
    /// Print the calibrated description of this machine
    Machine(inspect::Describe),
    /// Print a script that completes stencilc's commands and flags in a shell
    #[command(after_help = "Example:\n  source <(stencilc completions bash)")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn execute(self, ranks: Option<Arc<Ranks>>) -> Result {
        signals::listen()?;
        match self {
            Command::Run(run) => run.execute(ranks),
            Command::Gradient(gradient) => gradient.execute(ranks),
            Command::Check(check) => check.execute(),
            Command::Explain(explain) => explain.execute(),
            Command::Sweep(sweep) => sweep.execute(),
            Command::Emit(emit) => emit.execute(),
            Command::Machine(describe) => describe.execute(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "stencilc", &mut script);
                console::print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}

/// Does the command in `args`, whose first is the program's name, and gives the exit status.
///
/// It takes over the process's signals, and ends the process on one or on a wrong command line.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let status = launch_and_execute(&Vec::from_iter(args));
    signals::pass_on_ctrl_c();
    status
}

fn launch_and_execute(args: &[OsString]) -> u8 {
    let execute = |cli: Cli, ranks| {
        cli.command
            .execute(ranks)
            .map_err(|failure| replay::advise(failure, args))
    };
    let parsed = Cli::try_parse_from(args);
    let is_shared = match &parsed {
        Ok(cli) => matches!(cli.command, Command::Run(_) | Command::Gradient(_)),
        // So that the ranks tell of it once.
        Err(wrong) => cfg!(feature = "mpi") && wrong.use_stderr(),
    };
    let launch = match Launch::find() {
        Ok(launch) => launch,
        Err(message) => return job::alone(|_| Err(Failure::Usage(message))),
    };
    match (launch, parsed) {
        (Some(launch), parsed) if is_shared => launch.run(|ranks| match parsed {
            Ok(cli) => execute(cli, ranks),
            Err(wrong) => Err(Failure::Parsing(wrong.to_string())),
        }),
        (_, Err(help_or_wrong)) => help_or_wrong.exit(),
        // Rank 0 alone does a command that ranks do not share.
        (Some(launch), _)
            if cfg!(feature = "mpi") && launch.is_one_of_several() && launch.rank > 0 =>
        {
            0
        }
        (_, Ok(cli)) => job::alone(|ranks| execute(cli, ranks)),
    }
}
