//! The commands that run nothing: `check`, `emit` and `machine`.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use serde_json::{Map, Value, json};
use stencilc::{Kind, Machine, Options, Stage};

use super::console::{self, Result};
use super::flags::{self, PlanFlags, ProgramFlags, choice};
use super::gradient::AdjointFlags;

#[derive(Args)]
#[command(after_help = "Example:\n  stencilc check wave.stencil --size 64 -D radius=8")]
pub struct Check {
    /// Print what the program declares as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramFlags,
}

fn sizes_by_name(axes: Vec<(String, u64)>) -> Map<String, Value> {
    axes.into_iter()
        .map(|(axis, size)| (axis, size.into()))
        .collect()
}

impl Check {
    pub fn execute(self) -> Result {
        let checked = self.program.check(Options::default())?;
        flags::print_warnings(&checked);
        if !self.json {
            return Ok(());
        }
        let mut types = Map::new();
        for name in [Kind::Field, Kind::List]
            .into_iter()
            .flat_map(|kind| checked.names(kind))
        {
            let stated = if checked.is_complex(name) {
                "complex".to_owned()
            } else {
                checked.type_of(name)?.to_string()
            };
            types.insert(name.to_owned(), stated.into());
        }
        console::print_json(&json!({
            "grid": sizes_by_name(checked.grid()),
            "axes": sizes_by_name(checked.data_axes()),
            "precision": checked.precision(),
            "types": types,
            "steps": checked.steps(),
            "fields": checked.names(Kind::Field),
            "lists": checked.names(Kind::List),
            "scalars": checked.names(Kind::Scalar),
            "points": checked.names(Kind::Points),
            "records": checked.names(Kind::Record),
        }))
    }
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  stencilc emit heat.stencil --stage asm --simd 256 --unroll 1x2x1"
)]
pub struct Emit {
    /// The checked program, its sweeps, the vector IR, Cranelift's IR, or the machine code
    #[arg(long, default_value = "ir")]
    #[arg(value_parser = choice(&[("program", Stage::Program), ("schedule", Stage::Schedule), ("ir", Stage::Ir), ("clif", Stage::Clif), ("asm", Stage::Asm)]))]
    stage: Stage,
    /// Print one JSON object, with the listing as its `text`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    adjoint: AdjointFlags,
}

impl Emit {
    pub fn execute(self) -> Result {
        let checked = self
            .adjoint
            .apply(self.program.check(self.plan.options())?)?;
        flags::print_warnings(&checked);
        let text = checked.on(self.plan.machine()?).emit(self.stage)?;
        if self.json {
            console::print_json(&json!({ "text": text }))
        } else {
            console::print(text.trim_end())
        }
    }
}

#[derive(Args)]
#[command(
    after_help = "Example:\n  stencilc machine > mine.toml      then edit it, and use --machine mine.toml"
)]
pub struct Describe {
    /// Measure this machine again
    #[arg(long)]
    calibrate: bool,
    /// Print snb, ivb or a TOML description instead
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath, conflicts_with = "calibrate")]
    machine: Option<PathBuf>,
    /// Print one JSON object in place of TOML
    #[arg(long)]
    json: bool,
}

impl Describe {
    pub fn execute(self) -> Result {
        let machine = match &self.machine {
            Some(name) => Machine::find(name)?,
            None if self.calibrate => {
                console::tell("calibrating this machine");
                let machine = Machine::calibrate();
                flags::print_calibration_warnings();
                machine
            }
            None => flags::host(),
        };
        if self.machine.is_none()
            && let Some(path) = Machine::host_path()
            && path.exists()
        {
            console::tell(format_args!(
                "this description is kept in {}",
                path.display()
            ));
        }
        if self.json {
            console::print_json(&machine)
        } else {
            console::print(machine.to_toml().trim_end())
        }
    }
}
