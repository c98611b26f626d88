//! Tells the drawn programs that would take the tests too long, to compile or to interpret.

use stencilc_compiler::arithmetic::{ArithmeticMode, fix};
use stencilc_compiler::program::{Program, Statement};
use stencilc_compiler::region::Axis;

/// The operations of all statements together, with the maths functions written out.
const MAX_OPERATIONS: usize = 1500;
/// The operations of a whole run, at all points.
const MAX_WORK: f64 = 5e7;
/// What the interpreter takes to start on an operation, in points.
const START_COST: f64 = 100.0;

pub fn is_small(program: &Program) -> bool {
    let (operations, work) = measure(program);
    operations <= MAX_OPERATIONS && work <= MAX_WORK
}

/// Gives the operations and the work, if a run takes every branch and every pass of each loop.
fn measure(program: &Program) -> (usize, f64) {
    let program = fix(program.clone(), ArithmeticMode::default());
    let mut operations = 0;
    let mut work = 0.0;
    let mut blocks = vec![Block {
        entries: program.steps.unwrap_or(1) as f64,
        ordered_axes: Vec::new(),
    }];
    for statement in &program.statements {
        let mut block = blocks.last().expect("the step is open").clone();
        match statement {
            Statement::If { .. } => blocks.push(block),
            Statement::Loop { passes, .. } => {
                block.entries *= *passes as f64;
                blocks.push(block);
            }
            Statement::Along { axes } => {
                block.ordered_axes = axes.iter().map(|direction| direction.axis).collect();
                blocks.push(block);
            }
            Statement::End => drop(blocks.pop()),
            Statement::OnGrid(operation) => {
                let count = program.graph.below_all(&[operation.value()]).len();
                let region = operation.covered();
                let planes: i64 = block
                    .ordered_axes
                    .iter()
                    .map(|&axis| region.extent()[axis])
                    .product();
                let layers = operation.layers();
                let points = if layers.is_off_grid {
                    1.0
                } else {
                    region.volume()
                };
                let set_size = layers
                    .points
                    .map_or(1, |set| program.point_sets[set].positions.len());
                let runs = block.entries * (layers.data_count() * set_size) as f64;
                operations += count;
                work += runs * count as f64 * (points + START_COST * planes as f64);
            }
            _ => {}
        }
    }
    (operations, work)
}

#[derive(Clone)]
struct Block {
    /// How often a run enters it.
    entries: f64,
    /// The interpreter takes the planes of these axes one by one.
    ordered_axes: Vec<Axis>,
}
