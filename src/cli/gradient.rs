//! `stencilc gradient`, and the flags that ask other commands about an adjoint.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{ArgGroup, Args};
use stencilc::{Checked, GradientOptions, Objective, Options, Simulation};

use super::clashes::{self, Written};
use super::console::{self, Failure, Result};
use super::flags::{self, NanFlags, PlanFlags, ProgramFlags};
use super::inputs::{self, LoadFlags};
use super::outputs::SaveFlags;
use super::progress::Progress;
use super::signals::{self, Hold};
use super::values::{self, Auto, Extents, NamedFile};
use crate::options::ranks::{Ranks, Sharing};
use crate::saving::selection::split_cuts;

const EXAMPLES: &str = "\
Examples:
  stencilc gradient shot.stencil --load speed=guess.npy --fit traces=observed.npy --wrt speed=gradient.npy
  stencilc gradient heat.stencil --sum u --wrt rate=by_rate.npy --wrt u=by_start.png --memory 2G";

#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("objective").args(["sum", "dot", "fit"]).required(true).multiple(true)))]
pub struct Gradient {
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
    /// Add the sum of all values of a record, or of a field, a list or a scalar as the run leaves it
    #[arg(long, value_name = "NAME", help_heading = "Objective")]
    sum: Vec<String>,
    /// Add the sum of NAME times the file's weights, in any format that --load takes
    #[arg(long, value_name = "NAME=FILE", value_parser = values::named_file, help_heading = "Objective")]
    dot: Vec<NamedFile>,
    /// Add half the sum of the squares of NAME minus the file's data
    #[arg(long, value_name = "NAME=FILE", value_parser = values::named_file, help_heading = "Objective")]
    fit: Vec<NamedFile>,
    /// Write the objective's derivative by the start value of a field, a list, a table or a scalar
    #[arg(long, value_name = "NAME=FILE", value_parser = values::named_file, required = true, help_heading = "Data")]
    wrt: Vec<NamedFile>,
    #[command(flatten, next_help_heading = "Data")]
    loaded: LoadFlags,
    #[command(flatten, next_help_heading = "Data")]
    saved: SaveFlags,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    nan: NanFlags,
    #[command(flatten)]
    plan: PlanFlags,
    /// The most that each process's stored states may take, as in 800M or 2G [default: half of what is free]
    #[arg(long, value_name = "BYTES", value_parser = values::bytes, help_heading = "Data")]
    memory: Option<u64>,
    /// Under mpirun: the parts into which ranks cut each axis, as in 2x2x1, or how many ranks get a part
    #[arg(long, value_name = "FACTORS", value_parser = values::auto_factors)]
    ranks: Option<Auto<Extents>>,
}

impl Gradient {
    pub fn execute(self, ranks: Option<Arc<Ranks>>) -> Result {
        let options = self.nan.apply(self.plan.options());
        match flags::sharing(ranks, &self.ranks, &options) {
            Some(sharing) => self.run(options, sharing),
            None => Ok(()),
        }
    }

    fn run(self, options: Options, sharing: Sharing) -> Result {
        self.check_usage()?;
        let checked = self.program.check_shared(options, sharing)?;
        let objective = self.objective();
        let by: Vec<&str> = self.wrt.iter().map(|wrt| without_cuts(&wrt.name)).collect();
        let term_files: Vec<&NamedFile> = self.dot.iter().chain(&self.fit).collect();
        let mut inputs = checked.agree(self.loaded.inputs(&checked, &term_files))?;
        inputs::check_fit(&checked, &inputs)?;
        let spec =
            checked.adjoint_spec(&objective.names(&checked), &by, &inputs.loaded_names()?)?;
        checked.on_first_rank(|| self.check_outputs(&checked))?;
        let terms = checked.agree(objective.read(&checked, &inputs, checked.steps()))?;
        flags::print_warnings(&checked);

        let machine = self.plan.machine_of(&checked)?;
        let updates = checked.updates_per_step();
        let derived = checked.on(machine).derive(spec)?;
        let options = GradientOptions {
            memory: self.memory,
            ..GradientOptions::default()
        };
        let mut saved = Ok(());
        let gradient = Progress::watch(0, updates, |progress| {
            let observer = &mut |done, steps| {
                progress.done.store(done, Relaxed);
                progress.steps.store(steps, Relaxed);
                if signals::received() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            // A file that cannot be written does not cost the gradient.
            let save: &mut dyn FnMut(&Simulation) = &mut |sim| saved = self.save_forward_run(sim);
            let save = (!self.saved.save.is_empty()).then_some(save);
            derived.run(&mut inputs, &terms, &options, observer, save)
        });
        signals::check()?;
        let gradient = gradient?;
        self.save_derivatives(&gradient)?;
        saved?;
        self.tell(&gradient)
    }

    fn check_usage(&self) -> Result {
        self.saved.check_usage(false, &self.wrt)?;
        let mut written = Written::each("--save", &self.saved.save);
        written.extend(Written::each("--wrt", &self.wrt));
        clashes::check_distinct(&self.program.file, &written)
    }

    fn check_outputs(&self, checked: &Checked) -> stencilc::Result<()> {
        self.saved.check(checked)?;
        for wrt in &self.wrt {
            checked.check_save(&wrt.name, &wrt.path)?;
        }
        Ok(())
    }

    fn objective(&self) -> Objective<'static> {
        let mut objective = Objective::new();
        for name in &self.sum {
            objective.sum(name);
        }
        for dot in &self.dot {
            objective.dot_file(&dot.name, &dot.path);
        }
        for fit in &self.fit {
            objective.fit_file(&fit.name, &fit.path);
        }
        for term in self.dot.iter().chain(&self.fit) {
            if self.loaded.transpose.contains(&term.name) {
                objective.transpose(&term.name);
            }
        }
        objective
    }

    fn save_forward_run(&self, sim: &Simulation) -> Result {
        let mut outputs = self.saved.begin(sim, false)?;
        Failure::last_of(outputs.finish(sim))
    }

    fn save_derivatives(&self, gradient: &stencilc::Gradient) -> Result {
        let _hold = Hold::new();
        for wrt in &self.wrt {
            gradient.save(&wrt.name, &wrt.path, &self.saved.options())?;
        }
        Ok(())
    }

    fn tell(&self, gradient: &stencilc::Gradient) -> Result {
        let stencilc::Gradient {
            objective,
            report,
            recomputed_steps,
            ..
        } = gradient;
        if !objective.is_finite() || !gradient.is_finite() {
            console::warn("the objective or a derivative holds NaN or infinity");
        }
        if !self.json {
            return console::print(format_args!(
                "{report}\n\nobjective: {objective:e}\nthe times are of both directions, with {recomputed_steps} steps done again"
            ));
        }
        let mut json = serde_json::json!(report);
        json["measured"]["recomputed_steps"] = (*recomputed_steps).into();
        json["objective"] = (*objective).into();
        console::print_json(&json)
    }
}

#[derive(Args)]
#[command(
    next_help_heading = "Adjoint (the backward step of `stencilc gradient`, in place of the program's own)"
)]
pub struct AdjointFlags {
    /// What the objective is of; as for `gradient`, whose files may be left out
    #[arg(long, visible_aliases = ["dot", "fit"], value_name = "NAME", value_parser = values::name, requires = "wrt")]
    sum: Vec<String>,
    /// What the derivatives are by
    #[arg(long, value_name = "NAME", value_parser = values::name, requires = "sum")]
    wrt: Vec<String>,
}

impl AdjointFlags {
    pub fn apply(&self, mut checked: Checked) -> Result<Checked> {
        if !self.wrt.is_empty() {
            let by: Vec<&str> = self.wrt.iter().map(|wrt| without_cuts(wrt)).collect();
            checked.adjoint = Some(checked.adjoint_spec(&self.sum, &by, &[])?);
        }
        Ok(checked)
    }
}

/// `u` for `u[z=10]`.
fn without_cuts(what: &str) -> &str {
    let (name, _) = split_cuts(what);
    name
}
