//! The reference back end. It runs the checked program the way NumPy would: one whole-array operation at a time, on
//! plain arrays, with no schedule, ghost cells or tiles. Every other back end must give its bits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use cranelift_entity::EntityRef;
use stencilc_compiler::layout::dot;
use stencilc_compiler::points::{corners, stored, weight};
use stencilc_compiler::program::{
    Direction, Formula, Leaf, Node, NodeId, Offset, Offsets, Operation, Program, Real, Statement, Version,
};
use stencilc_compiler::region::{Axis, Point, Region, X, by_axis};
use stencilc_compiler::total::Total;

use crate::control::denormals;
use crate::error::Error;
use crate::numbers::{Numbers, is_due};
use crate::points::injected;
use crate::site::Site;
use crate::storage::{BufferId, HOME};
use crate::watch::Watch;

/// A statement is computed in slabs of about this many points, so that its intermediate arrays stay small.
const SLAB_POINTS: f64 = (1 << 18) as f64;
const LEAST_SLAB_THICKNESS: i64 = 8;

/// Values on a box, in C order.
#[derive(Clone, Default)]
struct Array<T> {
    region: Region,
    values: Vec<T>,
}

impl<T: Real> Array<T> {
    fn from_fn(region: Region, mut value: impl FnMut(Point) -> T) -> Array<T> {
        let mut values = Vec::with_capacity(region.volume() as usize);
        region.rows().for_each(|[z, y, first]| values.extend((first..region.hi[X]).map(|x| value([z, y, x]))));
        Array { region, values }
    }

    fn index(&self, point: Point) -> usize {
        debug_assert!(self.region.holds(point));
        let [_, rows, width] = self.region.extent();
        dot(by_axis(|axis| point[axis] - self.region.lo[axis]), [rows * width, width, 1]) as usize
    }

    fn paste(&mut self, region: Region, values: &[T]) {
        for (start, row) in region.rows().zip(values.chunks(region.extent()[X] as usize)) {
            let first = self.index(start);
            self.values[first..first + row.len()].copy_from_slice(row);
        }
    }

    /// The values that `region` sees through `offsets`.
    fn shifted(&self, region: Region, offsets: Offsets) -> Cow<'_, [T]> {
        if region == self.region && offsets == Offsets::NONE {
            return Cow::Borrowed(&self.values);
        }
        let (width, mut values) = (region.extent()[X] as usize, Vec::with_capacity(region.volume() as usize));
        for start in region.rows() {
            let first = self.index(offsets.reach(&Region::at(start)).lo);
            match offsets.0[X] {
                Offset::By(_) => values.extend_from_slice(&self.values[first..first + width]),
                Offset::At(_) => values.extend(std::iter::repeat_n(self.values[first], width)),
                Offset::Scaled(_) => {
                    let points = (start[X]..region.hi[X]).map(|x| offsets.from([start[0], start[1], x]));
                    values.extend(points.map(|at| self.values[self.index(at)]));
                }
            }
        }
        Cow::Owned(values)
    }
}

pub struct Interpreter<'a, T> {
    site: &'a Site,
    program: &'a Program,
    /// The present values of each field and each local; tables are read where they are stored.
    fields: Vec<Rc<Array<T>>>,
    /// The versions that a statement of this step may still read.
    versions: HashMap<Version, Rc<Array<T>>>,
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
    uniforms: HashMap<NodeId, T>,
    /// In an `along` block, what each statement has overwritten on the present plane, in order.
    overwritten: Vec<(usize, usize, Array<T>)>,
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

impl<'a, T: Real> Interpreter<'a, T> {
    /// # Safety
    /// Each field is in its own buffer, and nothing else uses the buffers while a call of the interpreter runs.
    pub unsafe fn load(site: &'a Site) -> Self {
        let program = &site.compiled().program;
        let below =
            |statement: &Statement| statement.operation().map_or(Vec::new(), |own| program.graph.below(own.value()));
        let (nodes, closers): (Vec<_>, _) =
            (program.statements.iter().map(below).collect(), closers(&program.statements));
        let (mut last_read, mut formulas, mut loops_end) = (HashMap::new(), Vec::new(), 0);
        for (index, nodes) in nodes.iter().enumerate() {
            if let Statement::Loop { .. } = program.statements[index] {
                loops_end = closers[index].max(loops_end);
            }
            let mut uniforms = Vec::new();
            for &id in nodes {
                match program.graph[id] {
                    Node::Leaf(Leaf::Read(version)) => drop(last_read.insert(version, index.max(loops_end))),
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
        };
        for (id, field) in program.fields.iter().enumerate() {
            let array = Array::from_fn(
                if field.is_table { Region::EMPTY } else { site.compiled().layout_of(id).owned },
                |at| interpreter.stored(id, at, 0),
            );
            interpreter.fields.push(Rc::new(array));
        }
        interpreter.fields.resize(program.fields.len() + program.locals.len(), Rc::default());
        interpreter
    }

    pub fn store(self) {
        (0..self.program.fields.len()).for_each(|field| self.store_array(field, &self.fields[field]));
    }

    fn store_array(&self, field: usize, array: &Array<T>) {
        let layer = || self.site.storage.buffers[BufferId::new(field)].layer::<T>(HOME, 0, 0);
        for (start, row) in array.region.rows().zip(array.values.chunks(array.region.extent()[X].max(1) as usize)) {
            // SAFETY: the row is in the home patch, and `load` was promised the buffers.
            unsafe { layer().at(start).copy_from_nonoverlapping(row.as_ptr(), row.len()) };
        }
    }

    fn stored(&self, field: usize, at: Point, point: usize) -> T {
        let buffer = &self.site.storage.buffers[BufferId::new(field)];
        assert!(buffer.owned().contains(&buffer.project(Region::at(at))), "a read is inside its field");
        // SAFETY: the point was just checked, and `load` was promised the buffers.
        unsafe { buffer.layer::<T>(HOME, self.step, point).at(at).read() }
    }

    /// Does one step, statement by statement, and takes its records.
    pub fn step(&mut self, step: u64, numbers: &mut Numbers, watch: &mut Watch) -> Result<(), Error> {
        let (program, mut index, mut loops) = (self.program, 0, Vec::<Running>::new());
        self.step = step;
        self.versions =
            (0..program.fields.len()).map(|field| (Version::new(field), self.fields[field].clone())).collect();
        while let Some(statement) = program.statements.get(index) {
            self.versions.retain(|version, _| self.last_read.get(version).is_some_and(|&last| last >= index));
            match statement {
                Statement::OnGrid(operation) if is_due(step, operation.every()) => {
                    self.operate(index, operation, numbers)
                }
                Statement::Get { .. } | Statement::Set { .. } | Statement::Tape(_) => {
                    // SAFETY: `load` was promised the buffers.
                    unsafe { watch.execute::<T>(self.site, index, (step, 0), numbers)? }
                }
                Statement::If { .. } if !numbers.holds(statement, step)? => index = self.closers[index],
                Statement::Else => index = self.closers[index],
                &Statement::Loop { first, passes } => {
                    numbers.results[index] = first as f64;
                    loops.push(Running { statement: index, counter: first + 1..first + passes as i64 });
                }
                Statement::Leave { .. } if numbers.holds(statement, step)? => {
                    index = self.closers[loops.pop().expect("`until` stands in a loop").statement];
                }
                Statement::Along { axes } => {
                    self.along(index + 1..self.closers[index], axes, numbers);
                    index = self.closers[index];
                }
                Statement::End => {
                    if let Some(mut running) = loops.pop_if(|running| self.closers[running.statement] == index)
                        && let Some(counter) = running.counter.next()
                    {
                        watch.after_passes(1, step)?;
                        (index, numbers.results[running.statement]) = (running.statement, counter as f64);
                        loops.push(running);
                    }
                }
                _ => {}
            }
            if let Some(field) = statement.versioned() {
                self.versions.insert(program.version_of(index), self.fields[field].clone());
            }
            index += 1;
        }
        numbers.take_records(program, &self.site.points, step);
        Ok(())
    }

    fn take_uniforms(&mut self, index: usize, numbers: &mut Numbers) {
        let (roots, formula) = &self.formulas[index];
        self.uniforms.extend(roots.iter().copied().zip(numbers.values(formula, self.step).map(T::round_from)));
    }

    /// The versions that a block makes are not kept whole, which would copy a field for each plane.
    fn along(&mut self, statements: std::ops::Range<usize>, axes: &[Direction], numbers: &mut Numbers) {
        let mut assignments = Vec::new();
        for index in statements {
            match self.program.statements[index] {
                Statement::OnGrid(Operation::Assign { field, region, .. }) => assignments.push((index, field, region)),
                Statement::Get { .. } => numbers.execute(self.program, index, self.step),
                _ => {}
            }
            self.take_uniforms(index, numbers);
        }
        if !self.site.compiled().layout().owned.is_empty() {
            let hull = assignments.iter().fold(Region::EMPTY, |hull, (_, _, region)| hull.hull(region));
            self.planes(&assignments, axes, hull);
        }
    }

    fn planes(&mut self, assignments: &[(usize, usize, Region)], axes: &[Direction], plane: Region) {
        if let [first, rest @ ..] = axes {
            return first.slices(plane, 1).for_each(|plane| self.planes(assignments, rest, plane));
        }
        for &(index, field, region) in assignments {
            let region = region.intersect(&plane);
            if !region.is_empty() {
                let values = self.evaluate(index, region, 0);
                let old = Array { region, values: self.fields[field].shifted(region, Offsets::NONE).into_owned() };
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
            Operation::Assign { field, region, fresh, .. } => return self.assign(index, field, region, fresh),
            Operation::Inject { field, set, .. } => return self.inject(index, field, set),
            Operation::Reduce { reduction, region, .. } => {
                let mut total = Total::new(reduction);
                slabs(region)
                    .filter(|_| !is_idle)
                    .for_each(|slab| total.add_computed(&self.evaluate(index, slab, 0), denormals(self.program)));
                numbers.results[index] = total.value();
                std::slice::from_mut(&mut numbers.results[index])
            }
            Operation::Sample { set, .. } => {
                let weighted = |(_, weight, value): (Point, f64, T)| weight * value.widen();
                let sample = |point| self.corners(index, set, point).map(weighted).fold(0.0, |sum, term| sum + term);
                let points = 0..self.site.points[set].positions.len();
                numbers.samples[index] = points.map(|point| if is_idle { 0.0 } else { sample(point) }).collect();
                &mut numbers.samples[index]
            }
        };
        // The other ranks are idle, and get the results from the first.
        if let Some(cluster) = &self.site.cluster {
            let mut words: Vec<_> = results.iter().map(|value| if is_idle { 0 } else { value.to_bits() }).collect();
            cluster.merge_bits(&mut words);
            results.iter_mut().zip(words).for_each(|(value, word)| *value = f64::from_bits(word));
        }
        if operation.sampled().is_some() {
            numbers.results[index] = numbers.samples[index].iter().sum();
        }
    }

    fn assign(&mut self, index: usize, field: usize, region: Region, fresh: bool) {
        if fresh {
            self.fields[field] = Rc::new(Array::from_fn(self.program.field(field).region(), |_| T::default()));
        }
        for slab in slabs(region) {
            let values = self.evaluate(index, slab, 0);
            if self.program.field(field).is_table {
                self.store_array(field, &Array { region: slab, values });
            } else {
                Rc::make_mut(&mut self.fields[field]).paste(slab, &values);
            }
        }
    }

    fn inject(&mut self, index: usize, field: usize, set: usize) {
        for point in 0..self.site.points[set].positions.len() {
            for (at, weight, value) in self.corners(index, set, point).collect::<Vec<_>>() {
                let target = Rc::make_mut(&mut self.fields[field]);
                let place = target.index(at);
                target.values[place] = injected(target.values[place], weight, value, denormals(self.program));
            }
        }
    }

    /// Each corner of one point, with its weight and the statement's value there.
    fn corners(&self, statement: usize, set: usize, point: usize) -> impl Iterator<Item = (Point, f64, T)> {
        let position = self.site.points[set].positions[point];
        corners(position).map(move |corner| {
            let at = stored(corner, &self.program.grid);
            (at, weight(position, corner), self.evaluate(statement, Region::at(at), point)[0])
        })
    }

    /// Computes each node once, on the hull of all that its users need.
    fn evaluate(&self, statement: usize, region: Region, point: usize) -> Vec<T> {
        let (graph, ids) = (&self.program.graph, &self.nodes[statement]);
        let place = |id: &NodeId| ids.binary_search(id).expect("an operand is below its user");
        let offsets = |id: NodeId| if let Node::Shift(_, offsets) = graph[id] { offsets } else { Offsets::NONE };
        let (mut needed, mut users) = (vec![Region::EMPTY; ids.len()], vec![0; ids.len()]);
        needed[ids.len() - 1] = region;
        for (index, &id) in ids.iter().enumerate().rev() {
            for operand in graph[id].operands().iter().map(place) {
                needed[operand] = needed[operand].hull(&offsets(id).reach(&needed[index]));
                users[operand] += 1;
            }
        }

        let mut arrays: Vec<Array<T>> = Vec::with_capacity(ids.len());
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
                    let mut values = vec![T::default(); region.volume() as usize];
                    denormals(self.program).apply_to(
                        op,
                        &mut values,
                        std::array::from_fn(|index| operands.get(index).map_or(&[][..], |operand| operand)),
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

    fn leaf(&self, leaf: Leaf, region: Region, point: usize) -> Array<T> {
        let everywhere = |value: T| Array { region, values: vec![value; region.volume() as usize] };
        match leaf {
            Leaf::Number(bits) => everywhere(T::round_from(f64::from_bits(bits))),
            Leaf::Bits(bits) => everywhere(T::with_bits(bits)),
            Leaf::Uniform(root) => everywhere(self.uniforms[&NodeId(root)]),
            Leaf::PointIndex => everywhere(T::round_from(point as f64)),
            Leaf::Coordinate(axis) => Array::from_fn(region, |at| T::round_from(at[axis] as f64)),
            Leaf::Index(axis) => Array::from_fn(region, |at| T::with_bits(at[axis] as u64)),
            Leaf::Read(version) => self.read(version, region, point),
            _ => unreachable!("{leaf:?} stands in no step"),
        }
    }

    fn read(&self, version: Version, region: Region, point: usize) -> Array<T> {
        let id = self.program.field_of(version);
        let (field, grid) = (self.program.field(id), &self.program.grid);
        // A version that is not kept is of the present plane: the field, less what later statements have stored.
        let (kept, maker) = (self.versions.get(&version), self.program.maker_of(version));
        let is_later =
            |&&(statement, own, _): &&(usize, usize, _)| kept.is_none() && own == id && Some(statement) > maker;
        let (array, later) = (kept.unwrap_or(&self.fields[id]), || self.overwritten.iter().filter(is_later));
        if !field.is_table && later().next().is_none() && field.region().contains(&region) {
            return Array { region, values: array.shifted(region, Offsets::NONE).into_owned() };
        }
        let on_grid = |at| {
            let array = later().map(|(_, _, old)| old).find(|old| old.region.holds(at)).unwrap_or(array);
            if field.is_table { self.stored(id, at, point) } else { array.values[array.index(at)] }
        };
        Array::from_fn(region, |at| field.value_at(at, grid, on_grid))
    }
}

fn slabs(region: Region) -> impl Iterator<Item = Region> {
    let extent = region.extent();
    let axis = Axis::all().find(|&axis| extent[axis] > LEAST_SLAB_THICKNESS).unwrap_or(Axis::Z);
    let thickness = ((SLAB_POINTS * extent[axis] as f64 / region.volume()) as i64).max(LEAST_SLAB_THICKNESS);
    (region.lo[axis]..region.hi[axis]).step_by(thickness as usize).map(move |first| {
        let mut slab = region;
        (slab.lo[axis], slab.hi[axis]) = (first, (first + thickness).min(region.hi[axis]));
        slab
    })
}
