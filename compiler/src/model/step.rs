//! Makes the models of a step's segments, which share their layouts and the caches.

use super::scattered;
use super::segment::{Model, StepModel};
use super::working_set::working_sets;
use crate::flow::Flow;
use crate::layout::{HeldPoints, Layout};
use crate::machine::Machine;
use crate::program::Program;
use crate::region::Region;
use crate::schedule::{Kernel, Schedule};

/// The segment that has the most operations in a step. All rows are aligned for it.
pub fn heaviest<'a>(schedules: &[&'a Schedule]) -> &'a Schedule {
    let operations = |schedule: &Schedule| {
        let of = |kernel: &Kernel| {
            kernel.region.volume() * (kernel.layers.data_count() * kernel.body.steps.len()) as f64
        };
        schedule.kernels.iter().map(of).sum::<f64>() * schedule.passes.most_in_a_step
    };
    schedules
        .iter()
        .max_by(|a, b| operations(a).total_cmp(&operations(b)))
        .expect("a step has a segment")
}

/// One for each segment. `ranks_per_node` processes share the machine.
pub fn models<'a>(
    program: &'a Program,
    flow: &Flow,
    schedules: &[&'a Schedule],
    machine: &'a Machine,
    ranks_per_node: usize,
) -> Vec<Model<'a>> {
    let mut hulls = Vec::new();
    let mut corners = Vec::new();
    for set in &program.point_sets {
        let interpolation = set.interpolation;
        let mut hull = Region::EMPTY;
        let mut count = 0.0;
        for &position in &set.positions {
            let cell = interpolation.cell(position, &program.grid);
            hull = hull.hull(&cell);
            count += cell.volume();
        }
        hulls.push(hull);
        corners.push(count);
    }
    let layouts = Layout::all(
        program,
        &schedules[0].ghosts,
        heaviest(schedules),
        machine.isa,
        HeldPoints::all_of,
    );
    let mut step = StepModel {
        program,
        machine,
        ranks_per_node,
        layouts: layouts.into(),
        bodies: Default::default(),
        hulls,
        corners: corners.into(),
        tables: scattered::computed_tables(program, &machine.fitted),
    };
    let mut models = Vec::with_capacity(schedules.len());
    for (schedule, working_set) in schedules.iter().zip(working_sets(program, flow, schedules)) {
        models.push(Model::new(&mut step, schedule, working_set));
    }
    models
}
