//! The reference back end. It runs the checked program the way NumPy would: one whole-array operation at a time, on
//! plain arrays, with no schedule, ghost cells or tiles. Every other back end must give its bits.

mod array;
mod trace;

use std::collections::HashMap;
use std::rc::Rc;

use cranelift_entity::EntityRef;
use stencilc_compiler::points::{corners, stored, weight};
use stencilc_compiler::program::{
    Declared, Direction, Formula, Leaf, Node, NodeId, Offsets, Operation, Program, Real, Statement,
    Version,
};
use stencilc_compiler::region::{Axis, Point, Region, X};
use stencilc_compiler::total::Total;

use self::array::Array;
use self::trace::{Cell, Source, Trail};
pub use self::trace::{Culprit, Traced};
use crate::code::control_word::denormals;
use crate::error::Error;
use crate::executor::numbers::{Numbers, is_due};
use crate::executor::site::Site;
use crate::executor::watch::Watch;
use crate::storage::nan_mark::is_marked;
use crate::storage::points::injected;
use crate::storage::{BufferId, HOME};

/// A statement is computed in slabs of about this many points, so that its intermediate arrays stay small.
const SLAB_POINTS: f64 = (1 << 18) as f64;
const LEAST_SLAB_THICKNESS: i64 = 8;

pub struct Interpreter<'a, C> {
    site: &'a Site,
    program: &'a Program,
    /// The present values of each field and each local; tables are read where they are stored.
    fields: Vec<Rc<Array<C>>>,
    /// The versions that a statement of this step may still read.
    versions: HashMap<Version, Rc<Array<C>>>,
    /// The nodes of each statement, operands first.
    nodes: Vec<Vec<NodeId>>,
    /// The uniforms of each statement, by their nodes in the timeline, and a formula for them.
    formulas: Vec<(Vec<NodeId>, Formula)>,
    /// For each statement that opens a block, the next marker of that block.
    closers: Vec<usize>,
    /// The statement after which no pass of any loop reads each version.
    last_read: HashMap<Version, usize>,
    /// The `t` and the uniforms of the statement that runs.
    step: u64,
    uniforms: HashMap<NodeId, C>,
    /// In an `along` block, what each statement has overwritten on the present plane, in order.
    overwritten: Vec<(usize, usize, Array<C>)>,
    /// Used only if the cells are traced.
    trail: Trail,
}

/// A loop that is running.
struct Running {
    statement: usize,
    counter: std::ops::Range<i64>,
}

fn closers(statements: &[Statement]) -> Vec<usize> {
    let (mut closers, mut open) = (vec![0; statements.len()], Vec::new());
    for (index, statement) in statements.iter().enumerate() {
        if matches!(statement, Statement::Else | Statement::End) {
            closers[open.pop().expect("a block is open")] = index;
        }
        open.extend(statement.opens_a_block().then_some(index));
    }
    closers
}

impl<'a, C: Cell> Interpreter<'a, C> {
    /// # Safety
    /// Each field is in its own buffer, and nothing else uses the buffers while a call of the interpreter runs.
    pub unsafe fn load(site: &'a Site) -> Self {
        let program = &site.compiled().program;
        let below = |statement: &Statement| {
            statement
                .operation()
                .map_or(Vec::new(), |own| program.graph.below(own.value()))
        };
        let (nodes, closers): (Vec<_>, _) = (
            program.statements.iter().map(below).collect(),
            closers(&program.statements),
        );
        let (mut last_read, mut formulas, mut loops_end) = (HashMap::new(), Vec::new(), 0);
        for (index, nodes) in nodes.iter().enumerate() {
            if let Statement::Loop { .. } = program.statements[index] {
                loops_end = closers[index].max(loops_end);
            }
            let mut uniforms = Vec::new();
            for &id in nodes {
                match program.graph[id] {
                    Node::Leaf(Leaf::Read(version)) => {
                        last_read.insert(version, index.max(loops_end));
                    }
                    Node::Leaf(Leaf::Uniform(root)) => uniforms.push(NodeId(root)),
                    _ => {}
                }
            }
            let formula = Formula::extract_all(&program.timeline, &uniforms);
            formulas.push((uniforms, formula));
        }
        let (fields, versions, uniforms, overwritten) = Default::default();
        let mut interpreter = Interpreter {
            site,
            program,
            fields,
            versions,
            nodes,
            formulas,
            closers,
            last_read,
            step: 0,
            uniforms,
            overwritten,
            trail: Trail::new(program),
        };
        for (id, field) in program.fields.iter().enumerate() {
            let array = Array::from_fn(
                if field.is_table {
                    Region::EMPTY
                } else {
                    site.compiled().layout_of(id).owned
                },
                |at| interpreter.stored(id, at, 0),
            );
            interpreter.fields.push(Rc::new(array));
        }
        interpreter
            .fields
            .resize(program.fields.len() + program.locals.len(), Rc::default());
        interpreter
    }

    pub fn store(self) {
        (0..self.program.fields.len())
            .for_each(|field| self.store_array(field, &self.fields[field]));
    }

    fn store_array(&self, field: usize, array: &Array<C>) {
        let layer =
            || self.site.storage.buffers[BufferId::new(field)].layer::<C::Number>(HOME, 0, 0);
        for (start, row) in array.region.rows().zip(
            array
                .values
                .chunks(array.region.extent()[X].max(1) as usize),
        ) {
            let row = C::numbers(row);
            // SAFETY: the row is in the home patch, and `load` was promised the buffers.
            unsafe {
                layer()
                    .at(start)
                    .copy_from_nonoverlapping(row.as_ptr(), row.len())
            };
        }
    }

    fn stored(&self, field: usize, at: Point, point: usize) -> C {
        let buffer = &self.site.storage.buffers[BufferId::new(field)];
        assert!(
            buffer.owned().contains(&buffer.project(Region::at(at))),
            "a read is inside its field"
        );
        // SAFETY: the point was just checked, and `load` was promised the buffers.
        let number = unsafe {
            buffer
                .layer::<C::Number>(HOME, self.step, point)
                .at(at)
                .read()
        };
        if !C::IS_TRACED || number.widen().is_finite() {
            return C::new(number, Source::None);
        }
        // The row of a table over `t` is computed for this step, so a NaN in it is new unless it has spread there.
        let is_new = self.site.computed_tables.contains(&field) && !is_marked(number.widen());
        C::new(
            number,
            if is_new {
                Source::None
            } else {
                Source::Inherited
            },
        )
    }

    /// Does one step with traced cells, and finds what made the NaN or infinity that it leaves, if it made one.
    pub fn trace(
        &mut self,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Option<Culprit> {
        for (source, value) in self.trail.scalars.iter_mut().zip(&numbers.scalars) {
            *source = if value.is_finite() {
                Source::None
            } else {
                Source::Inherited
            };
        }
        if self.step(step, numbers, watch).is_err() {
            return self.trail.culprit(self.trail.tested, None);
        }
        let mut left = Vec::new();
        for (field, array) in self.fields[..self.program.fields.len()].iter().enumerate() {
            let made = array
                .values
                .iter()
                .map(|cell| cell.source())
                .filter(|&source| source != Source::Inherited);
            left.push((made.min().unwrap_or_default(), Declared::Field(field)));
        }
        for scalar in 0..self.program.scalars.len() {
            left.push((self.trail.scalars[scalar], Declared::Scalar(scalar)));
        }
        let culprits = left
            .into_iter()
            .filter_map(|(source, holder)| self.trail.culprit(source, Some(holder)));
        culprits.min_by_key(|culprit| culprit.statement)
    }

    /// Brings the trail up to date with a statement about single numbers, which has just run or is about to branch.
    fn follow_numbers(&mut self, index: usize, numbers: &Numbers) {
        if !C::IS_TRACED {
            return;
        }
        match &self.program.statements[index] {
            Statement::Get { scalar } => self.trail.results[index] = self.trail.scalars[*scalar],
            Statement::Set { scalar, value } => {
                self.trail
                    .set_result(index, numbers.results[index], self.trail.source_of(value));
                self.trail.scalars[*scalar] = self.trail.results[index];
            }
            Statement::Leave { condition, .. } => {
                self.trail.tested = self.trail.source_of(condition)
            }
            _ => {}
        }
    }

    /// Does one step, statement by statement, and takes its records.
    pub fn step(
        &mut self,
        step: u64,
        numbers: &mut Numbers,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let (program, mut index, mut loops) = (self.program, 0, Vec::<Running>::new());
        self.step = step;
        self.versions = (0..program.fields.len())
            .map(|field| (Version::new(field), self.fields[field].clone()))
            .collect();
        while let Some(statement) = program.statements.get(index) {
            self.versions.retain(|version, _| {
                self.last_read
                    .get(version)
                    .is_some_and(|&last| last >= index)
            });
            if let Statement::Leave { .. } = statement {
                self.follow_numbers(index, numbers);
            }
            match statement {
                Statement::OnGrid(operation) if is_due(step, operation.every()) => {
                    self.operate(index, operation, numbers)
                }
                Statement::Get { .. } | Statement::Set { .. } | Statement::Tape(_) => {
                    // SAFETY: `load` was promised the buffers.
                    unsafe { watch.execute::<C::Number>(self.site, index, (step, 0), numbers)? };
                    self.follow_numbers(index, numbers);
                }
                Statement::If { .. } if !numbers.holds(statement, step)? => {
                    index = self.closers[index]
                }
                Statement::Else => index = self.closers[index],
                &Statement::Loop { first, passes } => {
                    numbers.results[index] = first as f64;
                    loops.push(Running {
                        statement: index,
                        counter: first + 1..first + passes as i64,
                    });
                }
                Statement::Leave { .. } if numbers.holds(statement, step)? => {
                    index = self.closers[loops.pop().expect("`until` stands in a loop").statement];
                }
                Statement::Along { axes } => {
                    self.along(index + 1..self.closers[index], axes, numbers);
                    index = self.closers[index];
                }
                Statement::End => {
                    if let Some(mut running) =
                        loops.pop_if(|running| self.closers[running.statement] == index)
                    {
                        if let Some(counter) = running.counter.next() {
                            watch.after_passes(1, step)?;
                            index = running.statement;
                            numbers.results[index] = counter as f64;
                            loops.push(running);
                        } else {
                            numbers.full_loops[running.statement] += 1;
                        }
                    }
                }
                _ => {}
            }
            if let Some(field) = statement.versioned() {
                self.versions
                    .insert(program.version_of(index), self.fields[field].clone());
            }
            index += 1;
        }
        numbers.take_records(program, &self.site.points, step);
        Ok(())
    }

    fn take_uniforms(&mut self, index: usize, numbers: &mut Numbers) {
        let (roots, formula) = &self.formulas[index];
        for (&root, value) in roots.iter().zip(numbers.values(formula, self.step)) {
            let mut source = Source::None;
            if C::IS_TRACED && !value.is_finite() {
                source = self
                    .trail
                    .source_of(&Formula::extract(&self.program.timeline, root));
            }
            self.uniforms
                .insert(root, C::new(Real::round_from(value), source));
        }
    }

    /// The versions that a block makes are not kept whole, which would copy a field for each plane.
    fn along(
        &mut self,
        statements: std::ops::Range<usize>,
        axes: &[Direction],
        numbers: &mut Numbers,
    ) {
        let mut assignments = Vec::new();
        for index in statements {
            match self.program.statements[index] {
                Statement::OnGrid(Operation::Assign { field, region, .. }) => {
                    assignments.push((index, field, region))
                }
                Statement::Get { .. } => {
                    numbers.execute(self.program, index, self.step);
                    self.follow_numbers(index, numbers);
                }
                _ => {}
            }
            self.take_uniforms(index, numbers);
        }
        if !self.site.compiled().layout().owned.is_empty() {
            let hull = assignments
                .iter()
                .fold(Region::EMPTY, |hull, (_, _, region)| hull.hull(region));
            self.planes(&assignments, axes, hull);
        }
    }

    fn planes(
        &mut self,
        assignments: &[(usize, usize, Region)],
        axes: &[Direction],
        plane: Region,
    ) {
        if let [first, rest @ ..] = axes {
            return first
                .slices(plane, 1)
                .for_each(|plane| self.planes(assignments, rest, plane));
        }
        for &(index, field, region) in assignments {
            let region = region.intersect(&plane);
            if !region.is_empty() {
                let values = self.compute(index, region).values;
                let old = Array {
                    region,
                    values: self.fields[field]
                        .shifted(region, Offsets::NONE)
                        .into_owned(),
                };
                self.overwritten.push((index, field, old));
                Rc::make_mut(&mut self.fields[field]).paste(region, &values);
            }
        }
        self.overwritten.clear();
    }

    fn operate(&mut self, index: usize, operation: &Operation, numbers: &mut Numbers) {
        self.take_uniforms(index, numbers);
        let is_idle = self.site.compiled().layout().owned.is_empty();
        let results = match *operation {
            Operation::Assign { .. } | Operation::Inject { .. } if is_idle => return,
            Operation::Assign {
                field,
                region,
                fresh,
                ..
            } => return self.assign(index, field, region, fresh),
            Operation::Inject { field, set, .. } => return self.inject(index, field, set),
            Operation::Reduce {
                reduction, region, ..
            } => {
                let mut total = Total::new(reduction);
                let mut source = Source::None;
                for slab in slabs(region).filter(|_| !is_idle) {
                    let terms = self.compute(index, slab).values;
                    total.add_computed(&C::numbers(&terms), denormals(self.program));
                    source = terms
                        .iter()
                        .map(|term| term.source())
                        .fold(source, Source::min);
                }
                numbers.results[index] = total.value();
                self.trail.set_result(index, total.value(), source);
                std::slice::from_mut(&mut numbers.results[index])
            }
            Operation::Sample { set, .. } => {
                let weighted =
                    |(_, weight, value): (Point, f64, C)| weight * value.number().widen();
                let sample = |point| {
                    self.corners(index, set, point)
                        .map(weighted)
                        .fold(0.0, |sum, term| sum + term)
                };
                let points = 0..self.site.points[set].positions.len();
                numbers.samples[index] = points
                    .map(|point| if is_idle { 0.0 } else { sample(point) })
                    .collect();
                &mut numbers.samples[index]
            }
        };
        // The other ranks are idle, and get the results from the first.
        if let Some(cluster) = &self.site.cluster {
            let mut words: Vec<_> = results
                .iter()
                .map(|value| if is_idle { 0 } else { value.to_bits() })
                .collect();
            cluster.merge_bits(&mut words);
            results
                .iter_mut()
                .zip(words)
                .for_each(|(value, word)| *value = f64::from_bits(word));
        }
        if operation.sampled().is_some() {
            numbers.results[index] = numbers.samples[index].iter().sum();
        }
    }

    fn assign(&mut self, index: usize, field: usize, region: Region, fresh: bool) {
        if fresh {
            self.fields[field] =
                Rc::new(Array::from_fn(self.program.field(field).region(), |_| {
                    C::default()
                }));
        }
        for slab in slabs(region) {
            let computed = self.compute(index, slab);
            if self.program.field(field).is_table {
                self.store_array(field, &computed);
            } else {
                Rc::make_mut(&mut self.fields[field]).paste(slab, &computed.values);
            }
        }
    }

    fn inject(&mut self, index: usize, field: usize, set: usize) {
        for point in 0..self.site.points[set].positions.len() {
            for (at, weight, value) in self.corners(index, set, point).collect::<Vec<_>>() {
                let target = Rc::make_mut(&mut self.fields[field]);
                let place = target.index(at);
                let old = target.values[place];
                let sum = injected(
                    old.number(),
                    weight,
                    value.number(),
                    denormals(self.program),
                );
                let new = C::new(sum, old.source().min(value.source()));
                target.values[place] = self.trail.stored(self.program, index, at, new);
            }
        }
    }

    /// Each corner of one point, with its weight and the statement's value there.
    fn corners(
        &self,
        statement: usize,
        set: usize,
        point: usize,
    ) -> impl Iterator<Item = (Point, f64, C)> {
        let position = self.site.points[set].positions[point];
        corners(position).map(move |corner| {
            let at = stored(corner, &self.program.grid);
            (
                at,
                weight(position, corner),
                self.evaluate(statement, Region::at(at), point)[0],
            )
        })
    }

    /// The values of a statement on a region, as it stores them.
    fn compute(&mut self, statement: usize, region: Region) -> Array<C> {
        let mut array = Array {
            region,
            values: self.evaluate(statement, region, 0),
        };
        self.trail.store(self.program, statement, &mut array);
        array
    }

    /// Computes each node once, on the hull of all that its users need.
    fn evaluate(&self, statement: usize, region: Region, point: usize) -> Vec<C> {
        let (graph, ids) = (&self.program.graph, &self.nodes[statement]);
        let place = |id: &NodeId| ids.binary_search(id).expect("an operand is below its user");
        let offsets = |id: NodeId| {
            if let Node::Shift(_, offsets) = graph[id] {
                offsets
            } else {
                Offsets::NONE
            }
        };
        let (mut needed, mut users) = (vec![Region::EMPTY; ids.len()], vec![0; ids.len()]);
        needed[ids.len() - 1] = region;
        for (index, &id) in ids.iter().enumerate().rev() {
            for operand in graph[id].operands().iter().map(place) {
                needed[operand] = needed[operand].hull(&offsets(id).reach(&needed[index]));
                users[operand] += 1;
            }
        }

        let mut arrays: Vec<Array<C>> = Vec::with_capacity(ids.len());
        for (&id, &region) in ids.iter().zip(&needed) {
            let mut operands: Vec<_> = graph[id]
                .operands()
                .iter()
                .map(|operand| arrays[place(operand)].shifted(region, offsets(id)))
                .collect();
            let values = match graph[id] {
                Node::Leaf(leaf) => self.leaf(leaf, region, point).values,
                Node::Shift(..) | Node::Hold(_) => operands.remove(0).into_owned(),
                Node::Apply(op, _) => {
                    let mut values = vec![C::default(); region.volume() as usize];
                    C::apply_to(
                        denormals(self.program),
                        op,
                        &mut values,
                        std::array::from_fn(|index| {
                            operands.get(index).map_or(&[][..], |operand| operand)
                        }),
                    );
                    values
                }
            };
            drop(operands);
            for operand in graph[id].operands().iter().map(place) {
                users[operand] -= 1;
                if users[operand] == 0 {
                    arrays[operand] = Array::default();
                }
            }
            arrays.push(Array { region, values });
        }
        arrays.pop().expect("a statement has a value").values
    }

    fn leaf(&self, leaf: Leaf, region: Region, point: usize) -> Array<C> {
        let everywhere = |cell: C| Array {
            region,
            values: vec![cell; region.volume() as usize],
        };
        let rounded = |value: f64| C::new(Real::round_from(value), Source::None);
        let with_bits = |bits: u64| C::new(Real::with_bits(bits), Source::None);
        match leaf {
            Leaf::Number(bits) => everywhere(rounded(f64::from_bits(bits))),
            Leaf::Bits(bits) => everywhere(with_bits(bits)),
            Leaf::Uniform(root) => everywhere(self.uniforms[&NodeId(root)]),
            Leaf::PointIndex => everywhere(rounded(point as f64)),
            Leaf::Coordinate(axis) => Array::from_fn(region, |at| rounded(at[axis] as f64)),
            Leaf::Index(axis) => Array::from_fn(region, |at| with_bits(at[axis] as u64)),
            Leaf::Read(version) => self.read(version, region, point),
            _ => unreachable!("{leaf:?} stands in no step"),
        }
    }

    fn read(&self, version: Version, region: Region, point: usize) -> Array<C> {
        let id = self.program.field_of(version);
        let (field, grid) = (self.program.field(id), &self.program.grid);
        // A version that is not kept is of the present plane: the field, less what later statements have stored.
        let (kept, maker) = (self.versions.get(&version), self.program.maker_of(version));
        let is_later = |&&(statement, own, _): &&(usize, usize, _)| {
            kept.is_none() && own == id && Some(statement) > maker
        };
        let (array, later) = (kept.unwrap_or(&self.fields[id]), || {
            self.overwritten.iter().filter(is_later)
        });
        if !field.is_table && later().next().is_none() && field.region().contains(&region) {
            return Array {
                region,
                values: array.shifted(region, Offsets::NONE).into_owned(),
            };
        }
        let on_grid = |at| {
            let array = later()
                .map(|(_, _, old)| old)
                .find(|old| old.region.holds(at))
                .unwrap_or(array);
            if field.is_table {
                self.stored(id, at, point)
            } else {
                array.values[array.index(at)]
            }
        };
        Array::from_fn(region, |at| {
            let mut source = Source::None;
            let number = field.value_at(at, grid, |inside| {
                let cell = on_grid(inside);
                source = cell.source();
                cell.number()
            });
            C::new(number, source)
        })
    }
}

fn slabs(region: Region) -> impl Iterator<Item = Region> {
    let extent = region.extent();
    let axis = Axis::all()
        .find(|&axis| extent[axis] > LEAST_SLAB_THICKNESS)
        .unwrap_or(Axis::Z);
    let thickness =
        ((SLAB_POINTS * extent[axis] as f64 / region.volume()) as i64).max(LEAST_SLAB_THICKNESS);
    (region.lo[axis]..region.hi[axis])
        .step_by(thickness as usize)
        .map(move |first| {
            let mut slab = region;
            (slab.lo[axis], slab.hi[axis]) = (first, (first + thickness).min(region.hi[axis]));
            slab
        })
}
