//! Makes a simulation: allocates it, loads the inputs, and computes the other start values.

use std::hash::{DefaultHasher, Hash, Hasher};

use stencilc_compiler::EntityRef;
use stencilc_compiler::program::{Declared, PointSetId, ScalarId};
use stencilc_files::fit::Wanted;
use stencilc_files::with_stored;
use stencilc_runtime::with_standard_arithmetic;

use super::hidden::unread_fields;
use super::inputs::{Inputs, LOADABLE};
use crate::options::ranks::Ranks;
use crate::program::identity::identity;
use crate::program::shapes::positions;
use crate::{Error, Kind, Program, Result, Simulation};

impl Program {
    /// Allocates the fields, and gives them the program's start values.
    pub fn start(&self) -> Result<Simulation> {
        self.start_with(Inputs::new())
    }

    /// As [`Program::start`], with `inputs` in place of some start values.
    pub fn start_with(&self, mut inputs: Inputs<'_>) -> Result<Simulation> {
        let sim = with_standard_arithmetic(|| inputs.start(self))?;
        if inputs.arrays.is_empty() && inputs.checkpoint.is_none() {
            sim.replay_from(Inputs {
                first_step: sim.step(),
                ..Inputs::new()
            });
        }
        Ok(sim)
    }
}

impl Simulation {
    /// Says that `inputs` give the present state, so that a run that blows up can be replayed from them.
    pub(crate) fn replay_from(&self, mut inputs: Inputs<'static>) {
        let restart = move |program: &Program| Ok(inputs.start(program)?.state);
        self.sentinel()
            .can_replay_from(Box::new(restart), self.step());
    }
}

impl Inputs<'_> {
    pub(crate) fn start(&mut self, program: &Program) -> Result<Simulation> {
        let ranks = program.checked().ranks();
        if let Some(ranks) = ranks {
            ranks.check_memory(program.compiled())?;
        }
        // Start values may need every rank, so all must first know that all have loaded.
        let (mut sim, mut given) = program.checked().agree(self.fill(program))?;
        if let Some(ranks) = ranks {
            check_alike(ranks, &sim, &given)?;
        }
        given.extend(unread_fields(program.checked().program(), &given));
        let started = sim.state.initialize(&given);
        started.map_err(|cause| program.checked().run_failure(cause))?;
        Ok(sim)
    }

    /// A simulation that holds only the inputs, and the fields and scalars that those have given.
    fn fill(&mut self, program: &Program) -> Result<(Simulation, Vec<Declared>)> {
        let checked = program.checked();
        let all_wanted = checked.fit_inputs(self)?;
        if let Some(checkpoint) = &mut self.checkpoint {
            return checkpoint.fill(program);
        }
        // Points and the lengths of tables decide what is allocated. Fields are then read straight into place.
        let mut setup = stencilc_runtime::Inputs {
            first_step: self.first_step,
            ..Default::default()
        };
        let mut to_read = Vec::new();
        let mut scalars = Vec::new();
        for (input, (name, array)) in self.arrays.iter_mut().enumerate() {
            for (part, name) in checked.labelled_parts(name) {
                let wanted = Wanted {
                    part,
                    ..all_wanted[input].clone()
                };
                match checked.find(&name, LOADABLE)? {
                    (Kind::Points, set) => {
                        let rows = array.numbers(&wanted)?;
                        setup
                            .points
                            .push((PointSetId::new(set), positions(rows.view())));
                    }
                    (Kind::Scalar, scalar) => {
                        scalars.push((ScalarId::new(scalar), array.numbers(&wanted)?[[]]))
                    }
                    (kind, index) => {
                        let fields = checked.fields(kind, index);
                        let shape = array.fit(&wanted)?.shape;
                        setup.time_rows.extend(checked.time_rows(&fields, &shape));
                        to_read.push((fields, input, wanted));
                    }
                }
            }
        }

        let mut sim = Simulation::allocate(program, setup)?;
        let mut given = Vec::new();
        for (fields, input, wanted) in to_read {
            let (_, array) = &mut self.arrays[input];
            with_stored!(checked.element_of(fields.ids.start), T => array.copy_to(&wanted, &mut sim.destination::<T>(&fields)))?;
            given.extend(fields.ids.map(Declared::Field));
        }
        for (scalar, value) in scalars {
            sim.state.scalars_mut()[scalar] = value;
            given.push(Declared::Scalar(scalar));
        }
        Ok((sim, given))
    }
}

fn check_alike(ranks: &Ranks, sim: &Simulation, given: &[Declared]) -> Result<()> {
    let hashes = ranks.cluster.gather(&[hash_of_start(sim, given)]);
    match hashes.iter().position(|&hash| hash != hashes[0]) {
        Some(rank) => Err(Error::run(format!(
            "rank {rank} has other flags or input files than rank 0"
        ))),
        None => Ok(()),
    }
}

/// Ranks that differed in any of this would wait for messages that never come.
fn hash_of_start(sim: &Simulation, given: &[Declared]) -> u64 {
    let mut hasher = DefaultHasher::new();
    let plan = &sim.program().compiled().main().plan;
    identity(sim.checked()).hash(&mut hasher);
    plan.to_string().hash(&mut hasher);
    plan.rank_grid.hash(&mut hasher);
    sim.step().hash(&mut hasher);
    sim.steps_left().hash(&mut hasher);
    sim.instance.time_rows.hash(&mut hasher);
    format!("{given:?}").hash(&mut hasher);
    for value in sim.state.scalars() {
        value.to_bits().hash(&mut hasher);
    }
    for set in sim.checked().program().point_set_ids() {
        for position in sim.state.points(set) {
            position.map(f64::to_bits).hash(&mut hasher);
        }
    }
    hasher.finish()
}
