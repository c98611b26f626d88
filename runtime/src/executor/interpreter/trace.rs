//! Follows NaN and infinity through one step, to find the statement that made them out of finite values.
//!
//! Each value carries a [`Source`]. A result has the source of its operands, leaving out the branch of an `if` that is
//! not taken. A statement that stores a value which is not finite, and has no source yet, becomes its source.

use std::borrow::Cow;

use stencilc_compiler::program::{
    DataIndex, Declared, Denormals, FieldId, Formula, MAX_OPERANDS, Op, Program, Real, Statement,
};
use stencilc_compiler::region::Point;

/// Where a NaN or an infinity comes from. Of several sources the least counts. So where a program uses NaN as a
/// mask, no statement is blamed for a value that the mask has touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// It was there before the step.
    Inherited,
    /// This statement made it out of finite values.
    Statement(u32),
    /// The value has been computed from finite ones alone.
    #[default]
    None,
}

/// What the interpreter computes with: a plain number, or one that is [`Traced`].
pub trait Cell: Copy + Default {
    type Number: Real;
    /// The same kind of cell in each precision.
    type Single: Cell;
    type Double: Cell;
    const IS_TRACED: bool;

    fn new(number: Self::Number, source: Source) -> Self;
    fn number(self) -> Self::Number;
    fn source(self) -> Source;
    fn numbers(cells: &[Self]) -> Cow<'_, [Self::Number]>;
    /// As [`Denormals::apply_to`].
    fn apply_to(denormals: Denormals, op: Op, out: &mut [Self], operands: [&[Self]; MAX_OPERANDS]);

    fn converted<C: Cell>(self) -> C {
        C::new(Real::round_from(self.number().widen()), self.source())
    }

    fn is_finite(self) -> bool {
        self.number().widen().is_finite()
    }
}

impl<T: Real> Cell for T {
    type Number = T;
    type Single = f32;
    type Double = f64;
    const IS_TRACED: bool = false;

    fn new(number: T, _: Source) -> T {
        number
    }

    fn number(self) -> T {
        self
    }

    fn source(self) -> Source {
        Source::None
    }

    fn numbers(cells: &[T]) -> Cow<'_, [T]> {
        Cow::Borrowed(cells)
    }

    fn apply_to(denormals: Denormals, op: Op, out: &mut [T], operands: [&[T]; MAX_OPERANDS]) {
        denormals.apply_to(op, out, operands);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Traced<T> {
    number: T,
    source: Source,
}

impl<T: Real> Cell for Traced<T> {
    type Number = T;
    type Single = Traced<f32>;
    type Double = Traced<f64>;
    const IS_TRACED: bool = true;

    fn new(number: T, source: Source) -> Self {
        Traced { number, source }
    }

    fn number(self) -> T {
        self.number
    }

    fn source(self) -> Source {
        self.source
    }

    fn numbers(cells: &[Self]) -> Cow<'_, [T]> {
        cells.iter().map(|cell| cell.number).collect()
    }

    fn apply_to(denormals: Denormals, op: Op, out: &mut [Self], operands: [&[Self]; MAX_OPERANDS]) {
        let given = operands.map(Self::numbers);
        let mut results = vec![T::default(); out.len()];
        denormals.apply_to(
            op,
            &mut results,
            given.each_ref().map(|numbers| &numbers[..]),
        );
        for (lane, out) in out.iter_mut().enumerate() {
            let source = result_source(op, operands, lane);
            *out = Traced {
                number: results[lane],
                source,
            };
        }
    }
}

/// The source of an operation's result in one lane.
fn result_source<T: Real>(op: Op, operands: [&[Traced<T>]; MAX_OPERANDS], lane: usize) -> Source {
    if op != Op::Select {
        let sources = operands[..op.arity()]
            .iter()
            .map(|cells| cells[lane].source);
        return sources.min().unwrap_or_default();
    }
    let condition = operands[0][lane];
    let taken = if condition.number.bits() != 0 {
        operands[1][lane]
    } else {
        operands[2][lane]
    };
    if taken.is_finite() {
        return taken.source;
    }
    // A maths function tests for NaN, and then picks a constant one.
    taken.source.min(condition.source)
}

/// The statement that made a NaN or an infinity out of finite values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Culprit {
    pub statement: usize,
    /// The first point at which it did, in the order of the declared axes. A statement off the grid has none.
    pub point: Option<Point>,
    /// The indices of that point on the data axes, and in the point set. A statement about scalars has none.
    pub layer: Option<(DataIndex, usize)>,
    /// Where the step left it. `None` if it ended the step, in the `until` of a loop.
    pub holder: Option<Declared>,
}

/// The sources of a step's single numbers, and the points at which its statements made NaN or infinity.
pub struct Trail {
    /// For each scalar, locals too.
    scalars: Vec<Source>,
    /// For each statement.
    results: Vec<Source>,
    /// Of what the last `until` compared.
    tested: Source,
    /// For each statement, the first point in the declared order of the axes at which it was a source.
    first_points: Vec<Option<Point>>,
    /// For each statement, the first layer in which it was one. That point lies in it.
    first_layers: Vec<Option<(DataIndex, usize)>>,
}

impl Trail {
    pub fn new(program: &Program) -> Trail {
        Trail {
            scalars: vec![Source::None; program.scalars.len() + program.local_scalars],
            results: vec![Source::None; program.statements.len()],
            tested: Source::None,
            first_points: vec![None; program.statements.len()],
            first_layers: vec![None; program.statements.len()],
        }
    }

    pub fn begin_step(&mut self, scalars: &[f64]) {
        for (source, value) in self.scalars.iter_mut().zip(scalars) {
            *source = if value.is_finite() {
                Source::None
            } else {
                Source::Inherited
            };
        }
    }

    /// Follows a statement about single numbers, which has just run or is about to branch. Any other is ignored.
    pub fn follow_numbers(&mut self, program: &Program, statement: usize, results: &[f64]) {
        match &program.statements[statement] {
            Statement::Get { scalar } => self.results[statement] = self.scalars[*scalar],
            Statement::Set { scalar, value } => {
                self.set_result(statement, results[statement], self.source_of(value));
                self.scalars[*scalar] = self.results[statement];
            }
            Statement::Leave { condition, .. } => self.tested = self.source_of(condition),
            _ => {}
        }
    }

    pub fn source_of(&self, formula: &Formula) -> Source {
        formula
            .results_used()
            .map(|statement| self.results[statement])
            .min()
            .unwrap_or_default()
    }

    pub fn source_of_result(&self, statement: usize) -> Source {
        self.results[statement]
    }

    /// Notes the result of a statement, which was computed from values of this source.
    pub fn set_result(&mut self, statement: usize, result: f64, source: Source) {
        let made_here = Source::Statement(statement as u32);
        self.results[statement] = if result.is_finite() {
            Source::None
        } else {
            source.min(made_here)
        };
    }

    /// What a statement stores at a point.
    pub fn stored<C: Cell>(
        &mut self,
        program: &Program,
        statement: usize,
        layer: (DataIndex, usize),
        at: Point,
        cell: C,
    ) -> C {
        if cell.is_finite() {
            return C::new(cell.number(), Source::None);
        }
        if cell.source() != Source::None {
            return cell;
        }
        let operation = program.statements[statement].operation();
        let is_in_the_first_layer = *self.first_layers[statement].get_or_insert(layer) == layer;
        if is_in_the_first_layer && operation.is_some_and(|operation| !operation.is_off_grid()) {
            let as_declared = |point: Point| program.grid.declared_order().map(|axis| point[axis]);
            let first = self.first_points[statement].get_or_insert(at);
            if as_declared(at) < as_declared(*first) {
                *first = at;
            }
        }
        C::new(cell.number(), Source::Statement(statement as u32))
    }

    /// For a step that ended because a loop's `until` compared a NaN.
    pub fn culprit_of_the_last_until(&self) -> Option<Culprit> {
        self.culprit(self.tested, None)
    }

    /// The earliest statement that is the source of a field or a scalar after the step. `fields` has the fields' sources.
    pub fn first_culprit(&self, program: &Program, fields: &[Source]) -> Option<Culprit> {
        let mut culprits = Vec::new();
        for (field, &source) in FieldId::enumerate(fields) {
            culprits.extend(self.culprit(source, Some(Declared::Field(field))));
        }
        for scalar in program.scalar_ids() {
            culprits.extend(self.culprit(self.scalars[scalar], Some(Declared::Scalar(scalar))));
        }
        culprits.into_iter().min_by_key(|culprit| culprit.statement)
    }

    fn culprit(&self, source: Source, holder: Option<Declared>) -> Option<Culprit> {
        let Source::Statement(statement) = source else {
            return None;
        };
        let statement = statement as usize;
        Some(Culprit {
            statement,
            point: self.first_points[statement],
            layer: self.first_layers[statement],
            holder,
        })
    }
}
