//! A program with a drawn objective, and drawn start values to differentiate by.

use std::ops::ControlFlow;
use std::sync::Arc;

use fastrand::Rng;
use ndarray::{ArrayD, ArrayViewD, Slice, arr0};
use stencilc_compiler::adjoint::{Adjoint, AdjointSpec, Dependent};
use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::plan::{ExecutorKind, Request};
use stencilc_compiler::program::{Declared, Dimension, Program};
use stencilc_compiler::region::{Axis, Point};
use stencilc_compiler::schedule::Policy;
use stencilc_compiler::{Options, compile_adjoint};
use stencilc_files::element::Stored;
use stencilc_files::with_stored;
use stencilc_runtime::cluster::Cluster;
use stencilc_runtime::reversal::{
    Derivative, DerivativeValues, MemoryBudget, ObjectiveTerm, ProgressTracker, Reversal,
};
use stencilc_runtime::{Error, Executable, Guard, Inputs, State};

use crate::{compiled, options_and_machine};

#[derive(Clone)]
pub struct Problem {
    source: String,
    seed: u64,
    first_step: u64,
    pub program: Program,
    pub spec: AdjointSpec,
    /// For each of `spec.independents`, the whole of its start value.
    starts: Vec<ArrayD<f64>>,
}

#[derive(Debug)]
pub struct Setting {
    pub request: Request,
    pub contiguous: Option<Axis>,
    pub chunk: Option<Point>,
    /// The budget, over the least that is possible.
    pub memory: Option<f64>,
}

pub struct Found {
    pub objective: f64,
    /// A rank's part of each, with where that starts.
    pub derivatives: Vec<(Vec<usize>, ArrayD<f64>)>,
}

impl Setting {
    pub fn plain(request: Request) -> Setting {
        Setting {
            request,
            contiguous: None,
            chunk: None,
            memory: None,
        }
    }
}

pub fn part_of<'a>(
    whole: &'a ArrayD<f64>,
    origin: &[usize],
    shape: &[usize],
) -> ArrayViewD<'a, f64> {
    whole.slice_each_axis(|own| {
        Slice::from(origin[own.axis.0]..origin[own.axis.0] + shape[own.axis.0])
    })
}

fn noise(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut rng = Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || rng.f64() - 0.4)
}

fn interpreted(source: &str) -> Arc<Executable> {
    let request = Request {
        executor: ExecutorKind::Interpreter,
        ..Request::default()
    };
    Arc::new(
        Executable::new(compiled(
            &source.replace("precision f32", "precision f64"),
            false,
            request,
        ))
        .unwrap(),
    )
}

/// Of a state that one process holds.
fn values_of(program: &Program, state: &State, declared: Declared, rows: u64) -> ArrayD<f64> {
    let id = match declared {
        Declared::Scalar(scalar) => return arr0(state.scalars()[scalar]).into_dyn(),
        Declared::Field(id) => id,
    };
    let field = &program.fields[id];
    with_stored!(field.element, T => if field.has(Dimension::Time) {
        state.tabulate::<T>(id, rows).unwrap().mapv(T::widened)
    } else {
        state.peek::<T>(id).mapv(T::widened)
    })
}

impl Problem {
    pub fn draw(source: &str, seed: u64) -> Problem {
        let (program, mut rng) = (
            check(source, &Overrides::default()).unwrap().program,
            Rng::with_seed(seed),
        );
        let is_named = |own: &Declared| match *own {
            Declared::Field(field) => {
                !stencilc_compiler::program::is_hidden(&program.fields[field].name)
            }
            Declared::Scalar(scalar) => !program.scalars[scalar].is_hidden(),
        };
        let mut named: Vec<_> = program
            .start_order
            .iter()
            .copied()
            .filter(is_named)
            .collect();
        // The manual lists tables over `t` among the objectives that are refused.
        let is_output = |declared: &&Declared| !matches!(**declared, Declared::Field(id) if program.fields[id].has(Dimension::Time));
        let states = named
            .iter()
            .filter(is_output)
            .map(|&own| Dependent::State(own));
        let outputs: Vec<_> = states
            .chain((0..program.records.len()).map(Dependent::Record))
            .collect();
        // A field of whole numbers cannot be moved a little.
        named.retain(|own| !matches!(*own, Declared::Field(id) if program.fields[id].element.is_whole_number()));
        let counts = [outputs.len(), named.len()]
            .map(|all| rng.choice([1, all.div_ceil(2), all, all]).unwrap());
        let (of, by) = (
            rng.choose_multiple(outputs, counts[0]),
            rng.choose_multiple(named, counts[1]),
        );

        let first_step = rng.choice([0, 0, 7]).unwrap();
        let in_f64 = interpreted(source);
        let mut state = State::new(
            in_f64.clone(),
            Inputs {
                first_step,
                ..Inputs::default()
            },
        )
        .unwrap();
        // A bad index here is met again by every run, unless what it comes of is loaded.
        let _ = state.initialize(&[]);
        // Start values that are 0, or equal, would lie on kinks.
        let start = |&own: &Declared| {
            let values = values_of(
                &in_f64.compiled().program,
                &state,
                own,
                first_step + program.steps.unwrap_or(1) + 1,
            );
            noise(values.shape(), rng.u64(..)) * 0.01 + values
        };
        let (starts, spec) = (
            by.iter().map(start).collect(),
            AdjointSpec {
                dependents: of,
                loaded: by.clone(),
                independents: by,
                ..AdjointSpec::default()
            },
        );
        Problem {
            source: source.to_owned(),
            seed,
            first_step,
            program,
            spec,
            starts,
        }
    }

    /// The same problem with influences in place of derivatives.
    pub fn of_influence(&self) -> Problem {
        let mut problem = self.clone();
        problem.spec.traces_influence = true;
        problem
    }

    fn steps(&self) -> u64 {
        self.program.steps.unwrap_or(1)
    }

    fn direction(&self, place: usize) -> ArrayD<f64> {
        noise(self.starts[place].shape(), self.seed + 1000 * place as u64)
    }

    fn term(&self, state: &State, place: usize) -> ObjectiveTerm<ArrayD<f64>> {
        let shape = state.shape_of(self.spec.dependents[place], self.first_step);
        let array = noise(&shape, !self.seed - 1000 * place as u64);
        match (self.seed + place as u64) % 4 {
            _ if self.spec.traces_influence => ObjectiveTerm::Sum,
            0 => ObjectiveTerm::Sum,
            1 if self.seed.is_multiple_of(3) => ObjectiveTerm::Fit(array),
            _ => ObjectiveTerm::Dot(array),
        }
    }

    fn start(
        &self,
        executable: &Arc<Executable>,
        cluster: Option<Arc<dyn Cluster>>,
        moved: f64,
    ) -> Result<State, Error> {
        let rows = |own: &Declared| match *own {
            Declared::Field(id) if self.program.fields[id].has(Dimension::Time) => {
                Some((id, self.first_step + self.steps() + 1))
            }
            _ => None,
        };
        let (time_rows, guard) = (
            self.spec.independents.iter().filter_map(rows).collect(),
            Some(Guard::End),
        );
        let inputs = Inputs {
            first_step: self.first_step,
            time_rows,
            cluster,
            guard,
            ..Inputs::default()
        };
        let mut state = State::new(executable.clone(), inputs).unwrap();
        for (place, &own) in self.spec.independents.iter().enumerate() {
            let values = self.direction(place) * moved + &self.starts[place];
            match own {
                Declared::Scalar(scalar) => state.scalars_mut()[scalar] = values[[]],
                Declared::Field(field) => {
                    let part = part_of(&values, &state.origin(field), &state.shape(field));
                    with_stored!(executable.compiled().program.fields[field].element, T => {
                        state.peek_mut::<T>(field).assign(&part.mapv(T::rounded));
                    });
                }
            }
        }
        state.initialize(&self.spec.loaded)?;
        Ok(state)
    }

    /// The objective of a plain run in f64 from moved start values, and the sum of the magnitudes of its terms.
    pub fn objective_along_direction(&self) -> impl Fn(f64) -> (f64, f64) {
        let executable = interpreted(&self.source);
        move |moved| {
            let Ok(mut state) = self.start(&executable, None, moved) else {
                return (f64::NAN, f64::NAN);
            };
            let mut terms = Vec::new();
            if state
                .run(self.steps(), &mut |_| ControlFlow::Continue(()))
                .is_err()
            {
                return (f64::NAN, f64::NAN);
            }
            for (place, &output) in self.spec.dependents.iter().enumerate() {
                let values: Vec<_> = match output {
                    Dependent::State(own) => {
                        values_of(&executable.compiled().program, &state, own, 0)
                            .iter()
                            .copied()
                            .collect()
                    }
                    Dependent::Record(record) => state.records()[record].clone(),
                };
                match self.term(&state, place) {
                    ObjectiveTerm::Sum => terms.extend(values),
                    ObjectiveTerm::Dot(weights) => {
                        terms.extend(values.iter().zip(weights).map(|(a, b)| a * b))
                    }
                    ObjectiveTerm::Fit(data) => {
                        terms.extend(values.iter().zip(data).map(|(a, b)| (a - b).powi(2) / 2.0))
                    }
                }
            }
            (
                terms.iter().sum(),
                terms.iter().map(|term| term.abs() + 0.01).sum(),
            )
        }
    }

    /// What a gradient makes of the same direction, and the root of the sum of the squares of its terms.
    pub fn slope_along_direction(&self, found: &Found) -> (f64, f64) {
        let products = found
            .derivatives
            .iter()
            .enumerate()
            .flat_map(|(place, (_, own))| self.direction(place) * own);
        let (sum, squares) = products.fold((0.0, 0.0), |(sum, squares), term| {
            (sum + term, squares + term * term)
        });
        (sum, f64::sqrt(squares))
    }

    pub fn gradient(
        &self,
        setting: &Setting,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<Found, Error> {
        let request = Request {
            rank: cluster.as_ref().map_or(0, |own| own.rank()),
            ..setting.request.clone()
        };
        let (options, machine) = options_and_machine(
            Options {
                contiguous: setting.contiguous,
                policy: setting.chunk.map(Policy::in_miniature),
                ..Options::default()
            },
            false,
            request,
        );
        let Adjoint {
            forward,
            backward,
            start,
            links,
        } = compile_adjoint(&self.program, &self.spec, &options, &machine).unwrap();
        let [forward, backward, start] =
            [forward, backward, start].map(|own| Arc::new(Executable::new(own).unwrap()));
        let programs = Adjoint {
            forward,
            backward,
            start,
            links,
        };

        let (mut state, mut go_on) = (self.start(&programs.forward, cluster, 0.0)?, |_, _| {
            ControlFlow::Continue(())
        });
        let budget = |bytes| MemoryBudget {
            bytes,
            ranks_on_node: 1,
            memory_bytes_a_second: 1e10,
        };
        let progress = ProgressTracker::new(&mut go_on);
        let mut begin = |bytes| {
            Reversal::begin(
                &programs,
                &mut state,
                self.steps(),
                &budget(bytes),
                &progress,
            )
        };
        let reversal = match (begin(setting.memory.map(|_| 0)), setting.memory) {
            (Err(Error::Budget { least, .. }), Some(factor)) => {
                begin(Some((least as f64 * factor) as u64))
            }
            (begun, _) => begun,
        }?;
        let terms: Vec<_> = (0..self.spec.dependents.len())
            .map(|place| self.term(&state, place))
            .collect();
        let views = terms
            .iter()
            .map(|term| term.with(term.array().map(|array| array.view())));
        let terms: Vec<_> = self.spec.dependents.iter().copied().zip(views).collect();
        let gradient = reversal.finish(&mut state, &terms, &self.spec.independents, &progress)?;
        let widened = |own| match own {
            Derivative::Scalar(value) => (Vec::new(), arr0(value).into_dyn()),
            Derivative::Field { origin, values, .. } => match values {
                DerivativeValues::F32(values) => (origin, values.mapv(f64::from)),
                DerivativeValues::F64(values) => (origin, values),
            },
        };
        Ok(Found {
            objective: gradient.objective,
            derivatives: gradient.derivatives.into_iter().map(widened).collect(),
        })
    }
}
