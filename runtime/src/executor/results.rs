//! Turns what a reduction or a receiver has found into its statement's result, or into the error of a bad index.

use stencilc_compiler::program::{DataIndex, IndexSite, Operation, Program};
use stencilc_compiler::region::{Point, X};
use stencilc_compiler::total::Total;

use super::numbers::Numbers;
use crate::error::Error;

fn operation_of(program: &Program, statement: usize) -> &Operation {
    let operation = program.statements[statement].operation();
    operation.expect("only an operation has such results")
}

impl Numbers {
    /// `totals` has one for each result, in C order. Off the grid, a check's point has the index in its set last.
    pub fn set_totals(
        &mut self,
        program: &Program,
        statement: usize,
        step: u64,
        totals: &[Total],
    ) -> Result<(), Error> {
        let kept = program.result_layers(statement);
        if program.index_checks.contains_key(&statement) {
            for (number, total) in totals.iter().enumerate() {
                if let Total::First(Some((point, term))) = *total {
                    let place = names_of_point(program, statement, point);
                    return Err(bad_index(
                        program,
                        statement,
                        step,
                        &kept.nth(number),
                        place,
                        term,
                    ));
                }
            }
        } else if kept.is_off_grid || !kept.is_single() {
            let precision = program.precision_of(statement);
            let array = &mut self.samples[statement];
            array.clear();
            array.extend(totals.iter().map(|total| total.value_for(precision)));
        }
        self.results[statement] = totals.first().map_or(0.0, Total::value);
        Ok(())
    }

    /// Follows a receiver whose values have been put in `samples`.
    pub fn finish_sample(
        &mut self,
        program: &Program,
        statement: usize,
        step: u64,
    ) -> Result<(), Error> {
        let values = &self.samples[statement];
        self.results[statement] = values.iter().sum();
        let &Operation::Sample {
            set,
            layers,
            is_check: true,
            ..
        } = operation_of(program, statement)
        else {
            return Ok(());
        };
        let Some(number) = values.iter().position(|&term| term != 0.0) else {
            return Ok(());
        };
        let points = values.len() / layers.data_count();
        let name = program.point_sets[program.root_set(set)].name.clone();
        let place = vec![(name, (number % points) as i64)];
        Err(bad_index(
            program,
            statement,
            step,
            &layers.nth(number / points),
            place,
            values[number],
        ))
    }
}

/// The axes that a statement runs on besides its data axes, each with the index of a point.
fn names_of_point(program: &Program, statement: usize, point: Point) -> Vec<(String, i64)> {
    let layers = operation_of(program, statement).layers();
    if let (Some(set), true) = (layers.points, layers.is_off_grid) {
        return vec![(program.point_sets[set].name.clone(), point[X])];
    }
    if layers.is_off_grid {
        return Vec::new();
    }
    let names = program.grid.names.iter().cloned();
    names.zip(program.grid.as_declared(point)).collect()
}

fn bad_index(
    program: &Program,
    statement: usize,
    step: u64,
    layer: &DataIndex,
    place: Vec<(String, i64)>,
    term: f64,
) -> Error {
    let IndexSite { line, axis } = program.index_checks[&statement].clone();
    let mut point = Vec::new();
    for (axis, index) in layer.entries() {
        point.push((program.data_axis_name(axis).to_owned(), i64::from(index)));
    }
    point.extend(place);
    let mut index = IndexSite::index_of(term);
    if program.precision_of(statement).bytes() == size_of::<f32>() {
        // Its shortest digits as an f32, and not all those that it has as an f64.
        index = (index as f32).to_string().parse().unwrap_or(index);
    }
    Error::BadIndex {
        line,
        axis,
        index,
        step: Some(step),
        point,
    }
}
