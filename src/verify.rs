//! Compares a simulation with the interpreter.
//!
//! Everything must have the same bits, except records that hold a `sum`, whose order of addition belongs to the plan.
//! No relative tolerance suits those, since a sum may cancel to nothing. So the interpreter's program gets extra
//! records: each sum by itself and the sum of its terms' magnitudes, which bounds the rounding error of any order.

use std::ops::ControlFlow;
use std::sync::Arc;

use ndarray::Dimension as _;
use stencilc_compiler::plan::{Backend, Request};
use stencilc_compiler::program::{self, Declared, Formula, Leaf, Op, Operation, Real, Record, Reduction, Statement};
use stencilc_runtime::Executable;

use crate::{Error, Result, Simulation};

/// A copy of a simulation that the interpreter runs, made by [`Simulation::verifier`].
///
/// ```
/// let source = "grid x = 99  field u = random(1)  step { u = (u[x-1] + u[x+1]) / 2 }";
/// let mut sim = stencilc::compile(source, &Default::default())?.start()?;
/// let verifier = sim.verifier()?;
/// sim.run(10)?;
/// verifier.verify(&sim)?;
/// # Ok::<(), stencilc::Error>(())
/// ```
pub struct Verifier {
    reference: Simulation,
    /// For each of the program's own records; empty where it holds no sum.
    parts: Vec<Vec<Part>>,
}

/// A reduction or a sample in a record's expression.
struct Part {
    leaf: Leaf,
    /// The extra record of its values.
    value: usize,
    /// For a sum, the extra record of the most that its rounding can differ by.
    error: Option<usize>,
}

impl Simulation {
    /// Copies the present state for the interpreter, which needs about twice the memory of this simulation.
    pub fn verifier(&self) -> Result<Verifier> {
        let checked = self.checked();
        let request = Request { threads: 1, backend: Some(Backend::Reference), ..Request::default() };
        let mut compiled = checked.plan_here(request)?;
        let parts =
            (0..compiled.program.records.len()).map(|record| add_parts(&mut compiled.program, record)).collect();
        let mut program = self.program().clone();
        program.executable = Arc::new(Executable::new(compiled).map_err(Error::run)?);

        let setup = stencilc_runtime::Inputs {
            points: (0..checked.program().point_sets.len()).map(|set| (set, self.state.points(set).to_vec())).collect(),
            time_rows: self.time_rows.clone(),
            first_step: self.step(),
            ..Default::default()
        };
        let mut reference = Simulation::allocate(&program, setup)?;
        let stored = self.stored_fields();
        for &field in &stored {
            with_element!(checked.precision(), T => reference.state.view_mut::<T>(field).assign(&self.state.view(field)));
        }
        reference.state.initialize(&stored.into_iter().map(Declared::Field).collect::<Vec<_>>());
        reference.stops = self.stops;
        Ok(Verifier { reference, parts })
    }
}

fn add_parts(program: &mut program::Program, record: usize) -> Vec<Part> {
    let sum_of = |program: &program::Program, leaf: Leaf| match leaf {
        Leaf::Result(statement) => match program.statements[statement as usize] {
            Statement::OnGrid(Operation::Reduce { reduction: Reduction::Sum, region, value, every }) => {
                Some((region, value, every))
            }
            _ => None,
        },
        _ => None,
    };
    let original = program.records[record].clone();
    if original.value.leaves().all(|leaf| sum_of(program, leaf).is_none()) {
        return Vec::new();
    }
    let add_record = |program: &mut program::Program, leaf: Leaf, factor: f64| {
        let operands = [program.graph.leaf(leaf), program.graph.number(factor)];
        let root = program.graph.apply(Op::Mul, &operands);
        program.records.push(Record { value: Formula::extract(&program.graph, root), ..original.clone() });
        program.records.len() - 1
    };
    let results = original.value.leaves().filter(|leaf| matches!(leaf, Leaf::Result(_)));
    let parts = results.map(|leaf| {
        let error = sum_of(program, leaf).map(|(region, value, every)| {
            let value = program.graph.apply(Op::Abs, &[value]);
            program.statements.push(Statement::OnGrid(Operation::Reduce {
                reduction: Reduction::Sum,
                region,
                value,
                every,
            }));
            let magnitudes = Leaf::Result(program.statements.len() as u32 - 1);
            add_record(program, magnitudes, region.volume() * f64::EPSILON)
        });
        Part { leaf, value: add_record(program, leaf, 1.0), error }
    });
    parts.collect()
}

impl Verifier {
    /// Runs the interpreter up to the step of `sim`, and fails with the first difference between them.
    ///
    /// All NaNs count as equal, and a `sum` may differ by its rounding. `sim` must be the simulation that this was
    /// made from, and nothing but its steps may have changed it since.
    pub fn verify(mut self, sim: &Simulation) -> Result<()> {
        let (checked, reference) = (sim.checked(), &mut self.reference);
        if !checked.is_same_as(reference.checked()) || sim.step() < reference.step() {
            return Err(Error::argument("the verifier was made from another simulation"));
        }
        let program = checked.program();
        let until_has_a_sum = program.until.iter().flat_map(|u| &u.records).any(|&r| !self.parts[r].is_empty());
        while reference.step() < sim.step() {
            reference.advance(sim.step() - reference.step(), |_| ControlFlow::Continue(()))?;
        }
        // A sum's last digits may move the step at which `until` holds.
        if !until_has_a_sum && reference.stops != sim.stops {
            return Err(differs("the step at which `until` holds is not the interpreter's".to_owned()));
        }
        for field in sim.stored_fields() {
            with_element!(checked.precision(), T => self.compare_field::<T>(sim, field))?;
        }
        (0..program.records.len()).try_for_each(|record| self.compare_record(sim, record))
    }

    fn compare_field<T: Real>(&self, sim: &Simulation, field: usize) -> Result<()> {
        let (found, expected) = (sim.state.view::<T>(field), self.reference.state.view::<T>(field));
        let name = &sim.checked().program().fields[field].name;
        if found.shape() != expected.shape() {
            return Err(differs(format!("`{name}` has another shape")));
        }
        if ndarray::Zip::from(&found).and(&expected).all(|a, b| same(a.widen(), b.widen())) {
            return Ok(());
        }
        let mut pairs = found.indexed_iter().zip(&expected);
        let ((at, a), b) = pairs.find(|((_, a), b)| !same(a.widen(), b.widen())).expect("one differs");
        Err(differs(format!("`{name}` at {:?} is {a:?}, and the interpreter has {b:?}", at.slice())))
    }

    fn compare_record(&self, sim: &Simulation, index: usize) -> Result<()> {
        let record = &self.reference.program().compiled().program.records[index];
        let (all, expected) = (&sim.state.records()[index], &self.reference.state.records()[index]);
        let width = record.set.map_or(1, |set| sim.state.points(set).len());
        let first_row = self.reference.first_step / record.every;
        let found = all.get((first_row - sim.first_step / record.every) as usize * width..).unwrap_or_default();
        if found.len() != expected.len() {
            let counts = format!("{} new values, and the interpreter has {}", found.len(), expected.len());
            return Err(differs(format!("the record `{}` has {counts}", record.name)));
        }
        for (at, (&a, &b)) in found.iter().zip(expected).enumerate().filter(|(_, (a, b))| !same(**a, **b)) {
            let t = (first_row + (at / width) as u64 + 1) * record.every - 1;
            if !self.rounding_explains(index, at, t, at % width, (a - b).abs()) {
                let values = format!("is {a:?}, and the interpreter has {b:?}");
                return Err(differs(format!("the record `{}` at t = {t} {values}", record.name)));
            }
        }
        Ok(())
    }

    /// Whether value `at` of a record, taken in step `t` at `point`, can move by `gap` through its sums' rounding.
    fn rounding_explains(&self, index: usize, at: usize, t: u64, point: usize, gap: f64) -> bool {
        let program = &self.reference.program().compiled().program;
        let (record, parts, extra) = (&program.records[index], &self.parts[index], self.reference.state.records());
        let evaluate = |moved: Leaf, by: f64| {
            record.value.value(&mut Vec::new(), |leaf| match parts.iter().find(|part| part.leaf == leaf) {
                Some(part) => extra[part.value][at] + if leaf == moved { by } else { 0.0 },
                None if leaf == Leaf::Time => t as f64,
                None => point as f64,
            })
        };
        let epsilon =
            if record.set.is_some() && program.precision.bytes() == 4 { f32::EPSILON.into() } else { f64::EPSILON };
        let mut slacks = parts.iter().filter_map(|part| {
            let (error, centre) = (extra[part.error?][at], evaluate(part.leaf, 0.0));
            let [up, down] = [error, -error].map(|by| (evaluate(part.leaf, by) - centre).abs());
            Some(up.max(down) + 4.0 * epsilon * centre.abs())
        });
        slacks.next().is_some_and(|first| gap <= first + slacks.sum::<f64>())
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn differs(what: String) -> Error {
    Error::run(format!("verification failed: {what}"))
}
