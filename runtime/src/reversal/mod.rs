//! Runs a program forwards and its adjoint backwards, within a budget of memory.
//!
//! The run is reversed in stretches. The forward program does each on the tape, from a stored state if need be, and the
//! backward program then reads that tape. Both run in time blocks. All ranks make every call here together.

mod bookmarks;
mod copies;
mod derivative;
mod forward;
mod harvest;
mod objective;
mod player;
mod progress;
mod recorder;
mod stack;
mod trial;

use std::collections::HashMap;
use std::sync::Arc;

use ndarray::{ArrayD, Axis};
use stencilc_compiler::adjoint::{Adjoint, Dependent, Mirror, Place};
use stencilc_compiler::program::{Declared, Dimension, FieldId, Real};

pub use self::derivative::Derivative;
pub use self::forward::MemoryBudget;
use self::forward::{Forward, History};
use self::objective::{Adjoints, Seeds};
pub use self::objective::{ObjectiveTerm, Terms};
use self::player::Player;
pub use self::progress::ProgressTracker;
pub use self::recorder::IdleLoop;
pub use self::trial::{Direction, Projection};
use crate::code::executable::Executable;
use crate::error::Error;
use crate::state::run::Outcome;
use crate::state::{Inputs, State};
use crate::storage::buffer_pool::buffer_classes;

/// A table of seeds holds at most so many steps, and so many numbers if it can.
const SEED_ROWS: u64 = 256;
const SEED_NUMBERS: u64 = 1 << 22;

pub type Executables = Adjoint<Arc<Executable>>;

pub struct Gradient<T> {
    pub objective: f64,
    pub derivatives: Vec<Derivative<T>>,
    pub recomputed_steps: u64,
    /// What the model expects of all steps in both directions.
    pub predicted_seconds: f64,
    /// If the spec locates them, in the order of the way back.
    pub faults: Vec<Fault>,
}

/// A place at which an adjoint stopped being finite.
pub struct Fault {
    pub place: Place,
    /// The last step of the run in which it did. It means nothing for a start value.
    pub step: u64,
}

/// A run whose forward half is done.
pub struct Reversal<'a> {
    programs: &'a Executables,
    history: History,
    first_step: u64,
    pub outcome: Outcome,
}

impl<'a> Reversal<'a> {
    /// Does up to `steps` steps of `state`, which is of the forward program and has no records yet.
    pub fn begin(
        programs: &'a Executables,
        state: &mut State,
        steps: u64,
        budget: &MemoryBudget,
        progress: &ProgressTracker,
    ) -> Result<Reversal<'a>, Error> {
        state.check_steps(steps)?;
        let (first_step, backward) = (state.step, programs.backward.compiled());
        let bytes = |class: usize| backward.layouts[class].shape(backward.layout().axes).1 as f64;
        let reserved =
            buffer_classes(backward).into_iter().map(bytes).sum::<f64>() * size_of::<f64>() as f64;
        let (history, outcome) =
            Forward::run(state, progress, &programs.links, steps, (budget, reserved))?;
        Ok(Reversal {
            programs,
            history,
            first_step,
            outcome,
        })
    }

    /// The first time that one of the links' iterations made no pass.
    pub fn idle_loop(&self) -> Option<IdleLoop> {
        self.history.recorder.idle_loop
    }

    /// Gives the derivatives by each of `by`. `state` is as the run has left it, and is of no use afterwards.
    pub fn finish<T: Real>(
        self,
        state: &mut State,
        terms: &Terms,
        by: &[Declared],
        progress: &ProgressTracker,
    ) -> Result<Gradient<T>, Error> {
        let Reversal {
            programs,
            history,
            first_step,
            outcome,
        } = self;
        Backward {
            programs,
            forward: Forward {
                state,
                progress,
                history,
            },
            first_step,
            steps: outcome.steps,
        }
        .run(terms, by)
    }
}

struct Backward<'a, 'p> {
    programs: &'a Executables,
    forward: Forward<'a, 'p>,
    first_step: u64,
    steps: u64,
}

impl Backward<'_, '_> {
    fn run<T: Real>(mut self, terms: &Terms, by: &[Declared]) -> Result<Gradient<T>, Error> {
        let (links, first_step) = (&self.programs.links, self.first_step);
        let program = &self.programs.forward.compiled().program;
        let shapes: Vec<_> = by
            .iter()
            .map(|&own| {
                self.forward
                    .state
                    .shape_of(Dependent::State(own), first_step)
            })
            .collect();
        let table = |(own, shape): (&Declared, &Vec<usize>)| match *own {
            Declared::Field(id)
                if program.fields[id].has(Dimension::Time)
                    || program.fields[id].point_set().is_some() =>
            {
                Some((id, ArrayD::zeros(&shape[..])))
            }
            _ => None,
        };
        let mut tables: HashMap<_, _> = by.iter().zip(&shapes).filter_map(table).collect();

        let mut backward = self.state_of::<T>(&self.programs.backward, &links.backward)?;
        let adjoints = Adjoints {
            state: Some(&mut backward),
            mirror: &links.backward,
            tables: &mut tables,
        };
        let (objective, seeds) =
            objective::evaluate::<T>(self.forward.state, first_step, terms, adjoints)?;
        let mut predicted_seconds = 0.0;
        loop {
            predicted_seconds += self.reverse_stretch::<T>(&mut backward, &seeds, &mut tables)?;
            self.forward
                .state
                .records_mut()
                .iter_mut()
                .for_each(Vec::clear);
            if !self.forward.follow(first_step)? {
                break;
            }
        }
        let History {
            done, rewritten, ..
        } = self.forward.history;
        let steps_done = done.0 + rewritten.0.ceil() as u64;
        let forward_seconds = done.1 + rewritten.1;
        let (programs, forward) = (self.programs, &*self.forward.state);
        drop(self.forward.history);

        let mut start = new_state::<T>(forward, &programs.start, &links.start, Vec::new())?;
        let both = links
            .start
            .adjoints
            .iter()
            .filter_map(|&[own, to]| Some([links.backward.adjoint_of(own)?, to]));
        start.copy_from(&backward, both);
        start.run(1, &mut |_| std::ops::ControlFlow::Continue(()))?;
        let derivative = |(&own, shape): (&Declared, Vec<usize>)| {
            let found = [(&start, &links.start), (&backward, &links.backward)];
            let found = found
                .into_iter()
                .find_map(|(state, mirror)| Some((state, mirror.adjoint_of(own)?)));
            let Declared::Field(id) = own else {
                let Some((state, Declared::Scalar(adjoint))) = found else {
                    return Derivative::Scalar(0.0);
                };
                return Derivative::Scalar(state.scalars()[adjoint]);
            };
            let (field, mut origin) = (&program.fields[id], forward.origin(id));
            let values = match (tables.get(&id), found) {
                (None, Some((state, Declared::Field(adjoint))))
                    if field.axes() == program.grid.has_axes() =>
                {
                    forward
                        .turned_like(field, state.peek::<T>(adjoint))
                        .as_standard_layout()
                        .into_owned()
                }
                (None, Some((state, Declared::Field(adjoint)))) => {
                    let mut sums = ArrayD::zeros(&shape[..]);
                    state.add_sums::<T>(forward, id, adjoint, sums.view_mut());
                    origin.fill(0);
                    sums.mapv(T::round_from)
                }
                (Some(table), _) => {
                    origin.fill(0);
                    table.mapv(T::round_from)
                }
                _ => ArrayD::default(forward.shape(id)),
            };
            Derivative::Field {
                shape,
                origin,
                values,
            }
        };
        let derivatives = by.iter().zip(shapes).map(derivative).collect();
        let (recomputed_steps, predicted_seconds) =
            (steps_done - self.steps, predicted_seconds + forward_seconds);
        let mut faults = faults_of(&backward, &links.backward);
        faults.extend(faults_of(&start, &links.start));
        Ok(Gradient {
            objective,
            derivatives,
            recomputed_steps,
            predicted_seconds,
            faults,
        })
    }

    /// The steps that a table of seeds holds.
    fn seed_rows(&self) -> u64 {
        let (backward, points) = (
            self.programs.backward.compiled(),
            &self.forward.state.site.points,
        );
        let widest = points
            .iter()
            .map(|set| set.positions.len() as u64)
            .fold(1, u64::max);
        let (most, block) = (
            (SEED_NUMBERS / widest).clamp(1, SEED_ROWS),
            backward.steps_in_a_time_block(),
        );
        if most > block {
            most / block * block
        } else {
            most
        }
    }

    fn state_of<T: Real>(
        &self,
        executable: &Arc<Executable>,
        mirror: &Mirror,
    ) -> Result<State, Error> {
        let seeds = self
            .programs
            .links
            .seeds
            .iter()
            .map(|&(table, _)| (table, self.seed_rows()));
        new_state::<T>(self.forward.state, executable, mirror, seeds.collect())
    }

    /// Gives the seconds that the model expects.
    fn reverse_stretch<T: Real>(
        &mut self,
        backward: &mut State,
        seeds: &Seeds,
        tables: &mut HashMap<FieldId, ArrayD<f64>>,
    ) -> Result<f64, Error> {
        let (links, program) = (
            &self.programs.links,
            &self.programs.forward.compiled().program,
        );
        let over_time = |&[own, adjoint]: &[Declared; 2]| {
            let [Declared::Field(table), Declared::Field(adjoint)] = [own, adjoint] else {
                return None;
            };
            Some((
                table,
                adjoint,
                program.fields[table]
                    .dimensions
                    .iter()
                    .position(|&own| own == Dimension::Time)?,
            ))
        };
        let taken: Vec<_> = links
            .backward
            .adjoints
            .iter()
            .filter_map(over_time)
            .collect();
        let most = match (&taken[..], &links.seeds[..]) {
            ([], []) => u64::MAX,
            ([], _) => self.seed_rows(),
            _ => 1,
        };
        let (stretch, progress, mut seconds) = (
            self.forward.history.stretch.clone(),
            self.forward.progress,
            0.0,
        );
        let mut player = Player::new(&mut self.forward, links, seeds, tables);
        backward.step = stretch.end;
        backward.trade_thread_pools(player.forward.state);
        while backward.step > stretch.start {
            let steps = backward.step - most.min(backward.step - stretch.start)..backward.step;
            for (table, shares) in &links.seeds {
                backward.buffer(*table).move_to_step(steps.start);
                for (step, mut row) in steps
                    .clone()
                    .zip(backward.peek_mut::<T>(*table).outer_iter_mut())
                {
                    row.iter_mut().zip(0..).for_each(|(seed, point)| {
                        *seed = T::round_from(seeds.owed(shares, step, Some(point)))
                    });
                }
            }
            seconds += progress
                .run(backward, steps.end - steps.start, &mut player)?
                .predicted_seconds
                .unwrap_or(0.0);
            for &(table, adjoint, time) in &taken {
                let gradient = player.tables.get_mut(&table).expect("it was asked for");
                let row = gradient.index_axis_mut(Axis(time), steps.start as usize);
                backward.add_sums::<T>(player.forward.state, table, adjoint, row);
                backward.peek_mut::<T>(adjoint).fill(T::default());
            }
        }
        backward.trade_thread_pools(player.forward.state);
        Ok(seconds)
    }
}

/// The latest step first.
fn faults_of(state: &State, mirror: &Mirror) -> Vec<Fault> {
    let mut faults = Vec::new();
    for &(place, scalar) in &mirror.probes {
        if let Some(step) = (state.scalars()[scalar] as u64).checked_sub(1) {
            faults.push(Fault { place, step });
        }
    }
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.step));
    faults
}

/// The state of a derived program, with the constants of the forward one and adjoints that are 0.
fn new_state<T: Real>(
    forward: &State,
    executable: &Arc<Executable>,
    mirror: &Mirror,
    mut time_rows: Vec<(FieldId, u64)>,
) -> Result<State, Error> {
    for &pair in &mirror.copies {
        if let [Declared::Field(from), Declared::Field(to)] = pair {
            time_rows.extend(forward.buffer(from).spec.steps.map(|rows| (to, rows)));
        }
    }
    let points = forward
        .site
        .points
        .iter()
        .map(|set| set.positions.clone())
        .enumerate()
        .collect();
    let inputs = Inputs {
        points,
        time_rows,
        cluster: forward.site.cluster.clone(),
        ..Inputs::default()
    };
    let mut state = forward.agreed(State::new(executable.clone(), inputs))?;
    state.copy_from(forward, mirror.copies.iter().copied());
    Ok(state)
}
