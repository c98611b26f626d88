//! The backward run: seeds the adjoints, reverses each stretch and the start values, and collects the derivatives.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use ndarray::{ArrayD, Axis};
use stencilc_compiler::adjoint::{Adjoint, AdjointLinks, Dependent, StateMap};
use stencilc_compiler::program::{Declared, Dimension, FieldId, Program, Real};

use super::derivative::{AdjointFault, RawGradient};
use super::final_adjoints::FinalAdjoints;
use super::forward::ForwardRun;
use super::objective::{self, ObjectiveTerms, SeedTargets};
use super::player::TapePlayer;
use super::seeds::RecordSeeds;
use super::tables::TableGradients;
use crate::code::executable::Executable;
use crate::error::Error;
use crate::state::{Inputs, State};

/// A seed table holds at most so many steps, and so many numbers if it can.
const MAX_SEED_ROWS: u64 = 256;
const MAX_SEED_NUMBERS: u64 = 1 << 22;

pub type Executables = Adjoint<Arc<Executable>>;

pub struct BackwardRun<'a, 'p> {
    programs: &'a Executables,
    independents: &'a [Declared],
    /// The whole shape of each, when the forward run has ended.
    shapes: Vec<Vec<usize>>,
    forward: ForwardRun<'a, 'p>,
    /// Of the backward program.
    state: State,
    tables: TableGradients,
    /// The steps that a seed table holds.
    seed_rows: u64,
}

/// A table over `t` whose adjoint holds only one step.
struct RowAdjoint {
    table: FieldId,
    /// In the backward program.
    adjoint: FieldId,
    /// The position of `t` among the table's dimensions.
    time_axis: usize,
}

impl<'a, 'p> BackwardRun<'a, 'p> {
    pub fn new(
        programs: &'a Executables,
        forward: ForwardRun<'a, 'p>,
        independents: &'a [Declared],
    ) -> Result<Self, Error> {
        let links = &programs.links;
        let mut shapes = Vec::new();
        let mut tables = TableGradients::new();
        for &independent in independents {
            let shape = forward
                .state
                .shape_of(Dependent::State(independent), forward.history.first_step);
            if let Declared::Field(id) = independent {
                let field = &programs.forward.compiled().program.fields[id];
                if field.has(Dimension::Time) || field.point_set().is_some() {
                    tables.insert(id, ArrayD::zeros(&shape[..]));
                }
            }
            shapes.push(shape);
        }
        let seed_rows = seed_rows(programs, forward.state);
        let time_rows = links
            .seed_tables
            .iter()
            .map(|&(table, _)| (table, seed_rows))
            .collect();
        let state = derived_state(
            forward.state,
            &programs.backward,
            &links.backward,
            time_rows,
        )?;
        Ok(BackwardRun {
            programs,
            independents,
            shapes,
            forward,
            state,
            tables,
            seed_rows,
        })
    }

    /// `steps` are those of the forward run.
    pub fn run(mut self, terms: &ObjectiveTerms, steps: u64) -> Result<RawGradient, Error> {
        let links = &self.programs.links;
        let targets = SeedTargets {
            state: &mut self.state,
            state_map: &links.backward,
            tables: &mut self.tables,
        };
        let first_step = self.forward.history.first_step;
        let (objective, seeds) =
            objective::evaluate(self.forward.state, first_step, terms, Some(targets))?;

        let mut backward_seconds = 0.0;
        loop {
            backward_seconds += self.reverse_stretch(&seeds)?;
            self.forward.clear_records();
            if !self.forward.tape_next_stretch()? {
                break;
            }
        }
        let recomputed_steps = self.forward.history.steps_done() - steps;
        let predicted_seconds = backward_seconds + self.forward.history.predicted_seconds();
        // The start program needs the memory of the tape.
        drop(self.forward.history);

        let forward = &*self.forward.state;
        let start = reverse_start_values(self.programs, forward, &self.state)?;
        let adjoints = FinalAdjoints {
            forward,
            states: [(&start, &links.start), (&self.state, &links.backward)],
            tables: &self.tables,
        };
        let mut derivatives = Vec::new();
        for (&independent, shape) in self.independents.iter().zip(self.shapes) {
            derivatives.push(adjoints.derivative(independent, shape));
        }
        let mut faults = faults_of(&self.state, &links.backward);
        faults.extend(faults_of(&start, &links.start));
        let has_steep_row = |&record: &usize| {
            let marks = &seeds.records[record].values;
            marks.iter().any(|&mark| mark != 0.0)
        };
        let has_met_steep_point = links.steep_records.iter().any(has_steep_row)
            || has_counted_steep(&self.state, &links.backward)
            || has_counted_steep(&start, &links.start);
        Ok(RawGradient {
            objective,
            derivatives,
            recomputed_steps,
            predicted_seconds,
            faults,
            has_met_steep_point,
        })
    }

    /// Reverses the steps that are on the tape. Gives the seconds that the model expects.
    fn reverse_stretch(&mut self, seeds: &RecordSeeds) -> Result<f64, Error> {
        let links = &self.programs.links;
        let row_adjoints = row_adjoints(&self.programs.forward.compiled().program, links);
        let most_steps_at_once = if !row_adjoints.is_empty() {
            1
        } else if !links.seed_tables.is_empty() {
            self.seed_rows
        } else {
            u64::MAX
        };
        let stretch = self.forward.history.stretch.clone();
        let progress = self.forward.progress;
        let state = &mut self.state;
        let mut player = TapePlayer::new(&mut self.forward, links, seeds, &mut self.tables);
        let mut seconds = 0.0;

        state.step = stretch.end;
        state.trade_thread_pools(player.forward.state);
        while state.step > stretch.start {
            let count = most_steps_at_once.min(state.step - stretch.start);
            let first = state.step - count;
            fill_seed_tables(state, links, seeds, first..first + count);
            let outcome = progress.run(state, count, &mut player)?;
            seconds += outcome.predicted_seconds.unwrap_or(0.0);
            for row in &row_adjoints {
                let gradient = player.tables.get_mut(&row.table).expect("it was asked for");
                let sums = gradient.index_axis_mut(Axis(row.time_axis), first as usize);
                state.add_table_sums(player.forward.state, row.table, row.adjoint, sums);
                with_float!(state.field(row.adjoint), T => state.peek_mut::<T>(row.adjoint).fill(0.0));
            }
        }
        state.trade_thread_pools(player.forward.state);
        Ok(seconds)
    }
}

fn row_adjoints(forward: &Program, links: &AdjointLinks) -> Vec<RowAdjoint> {
    let mut rows = Vec::new();
    for pair in &links.backward.adjoints {
        if let (Declared::Field(table), Declared::Field(adjoint)) = (pair.forward, pair.derived) {
            let mut dimensions = forward.fields[table].dimensions.iter();
            if let Some(time_axis) = dimensions.position(|&dimension| dimension == Dimension::Time)
            {
                rows.push(RowAdjoint {
                    table,
                    adjoint,
                    time_axis,
                });
            }
        }
    }
    rows
}

/// The steps that a seed table holds, in whole time blocks if there is room for one.
fn seed_rows(programs: &Executables, forward: &State) -> u64 {
    let backward = &programs.backward.compiled().program;
    let mut longest_row = 1;
    for &(table, _) in &programs.links.seed_tables {
        longest_row = longest_row.max(forward.layer_count(&backward.fields[table].layers()));
    }
    let rows = (MAX_SEED_NUMBERS / longest_row as u64).clamp(1, MAX_SEED_ROWS);
    let block = programs.backward.compiled().steps_in_a_time_block();
    if rows > block {
        rows / block * block
    } else {
        rows
    }
}

fn fill_seed_tables(
    backward: &mut State,
    links: &AdjointLinks,
    seeds: &RecordSeeds,
    steps: Range<u64>,
) {
    for (table, sources) in &links.seed_tables {
        backward.buffer(*table).move_to_step(steps.start);
        let layers = backward.field(*table).layers();
        let mut sums = vec![0.0; backward.layer_count(&layers)];
        with_float!(backward.field(*table), T => {
            let mut rows = backward.peek_mut::<T>(*table);
            for (step, mut row) in steps.clone().zip(rows.outer_iter_mut()) {
                seeds.sum_into(sources, step, &layers, &mut sums);
                for (seed, &sum) in row.iter_mut().zip(&sums) {
                    *seed = T::round_from(sum);
                }
            }
        });
    }
}

/// Gives the state of the start program after its step, which begins with the adjoints that `backward` has left.
fn reverse_start_values(
    programs: &Executables,
    forward: &State,
    backward: &State,
) -> Result<State, Error> {
    let links = &programs.links;
    let mut start = derived_state(forward, &programs.start, &links.start, Vec::new())?;
    for pair in &links.start.adjoints {
        if let Some(adjoint) = links.backward.adjoint_of(pair.forward) {
            start.copy_from(backward, adjoint, pair.derived);
        }
    }
    start.run(1, &mut |_| ControlFlow::Continue(()))?;
    Ok(start)
}

/// The state of a derived program, with the constants of the forward one and adjoints that are 0. `time_rows` has the
/// rows of its tables over `t` that are not copies.
fn derived_state(
    forward: &State,
    executable: &Arc<Executable>,
    state_map: &StateMap,
    mut time_rows: Vec<(FieldId, u64)>,
) -> Result<State, Error> {
    for pair in &state_map.copies {
        if let (Declared::Field(original), Declared::Field(copy)) = (pair.forward, pair.derived)
            && let Some(rows) = forward.buffer(original).spec.steps
        {
            time_rows.push((copy, rows));
        }
    }
    let positions = forward.site.points.iter().map(|set| set.positions.clone());
    let inputs = Inputs {
        points: forward
            .site
            .program()
            .point_set_ids()
            .zip(positions)
            .collect(),
        time_rows,
        cluster: forward.site.cluster.clone(),
        ..Inputs::default()
    };
    let mut state = forward.agreed(State::new(executable.clone(), inputs))?;
    for pair in &state_map.copies {
        state.copy_from(forward, pair.forward, pair.derived);
    }
    Ok(state)
}

fn has_counted_steep(state: &State, state_map: &StateMap) -> bool {
    let count = state_map.steep_count;
    count.is_some_and(|scalar| state.scalars()[scalar] != 0.0)
}

/// The latest step first.
fn faults_of(state: &State, state_map: &StateMap) -> Vec<AdjointFault> {
    let mut faults = Vec::new();
    for &(location, scalar) in &state_map.probes {
        if let Some(step) = (state.scalars()[scalar] as u64).checked_sub(1) {
            faults.push(AdjointFault { location, step });
        }
    }
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.step));
    faults
}
