//! The reference back end. It runs the checked program the way NumPy would: one whole-array operation at a time, on
//! plain arrays, with no schedule, ghost cells or tiles. Every other back end must give its bits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use stencilc_compiler::layout::dot;
use stencilc_compiler::points::corners;
use stencilc_compiler::program::{Boundary, Leaf, Node, NodeId, Offset, Offsets, Program, Real, Statement, Version};
use stencilc_compiler::region::{AXES, Point, Region, X};

use crate::State;
use crate::block::{Block, Results};
use crate::denormals::Mode;
use crate::storage::home_patch;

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
        dot(std::array::from_fn(|axis| point[axis] - self.region.lo[axis]), [rows * width, width, 1]) as usize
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
            }
        }
        Cow::Owned(values)
    }
}

pub struct Interpreter<'a, T> {
    state: &'a State,
    program: &'a Program,
    /// The present values of each field; tables are read where they are stored.
    fields: Vec<Rc<Array<T>>>,
    /// The versions that a statement of this step will still read.
    versions: HashMap<Version, Rc<Array<T>>>,
    /// The nodes of each statement, operands first.
    nodes: Vec<Vec<NodeId>>,
    last_read: HashMap<Version, usize>,
}

impl<'a, T: Real> Interpreter<'a, T> {
    /// # Safety
    /// Nothing else uses the state's buffers while the interpreter lives.
    pub unsafe fn load(state: &'a State) -> Self {
        let (program, owned) = (&state.compiled().program, state.compiled().layout.owned);
        let nodes: Vec<_> = program.statements.iter().map(|statement| program.graph.below(statement.value())).collect();
        let mut last_read = HashMap::new();
        for (index, id) in nodes.iter().enumerate().flat_map(|(index, nodes)| nodes.iter().map(move |&id| (index, id)))
        {
            if let Node::Leaf(Leaf::Read(version)) = program.graph[id] {
                last_read.insert(version, index);
            }
        }
        let mut interpreter =
            Interpreter { state, program, fields: Vec::new(), versions: HashMap::new(), nodes, last_read };
        for (id, field) in program.fields.iter().enumerate() {
            let array = Array::from_fn(if field.is_table { Region::EMPTY } else { owned }, |at| {
                interpreter.stored(id, at, 0, 0)
            });
            interpreter.fields.push(Rc::new(array));
        }
        interpreter
    }

    pub fn store(self) {
        let shift = home_patch(&self.state.compiled().layout).shift;
        for (array, buffer) in self.fields.iter().zip(&self.state.storage.buffers) {
            for (start, row) in array.region.rows().zip(array.values.chunks(array.region.extent()[X].max(1) as usize)) {
                // SAFETY: the row is in the home patch, and `load` was promised the buffers.
                unsafe { buffer.layer::<T>(shift, 0, 0).at(start).copy_from_nonoverlapping(row.as_ptr(), row.len()) };
            }
        }
    }

    fn stored(&self, field: usize, at: Point, step: u64, point: usize) -> T {
        let (layout, buffer) = (&self.state.compiled().layout, &self.state.storage.buffers[field]);
        assert!(buffer.project(layout.owned).contains(&buffer.project(Region::at(at))), "a read is inside the grid");
        let shift = std::array::from_fn(|axis| layout.segments[axis][0].shift);
        // SAFETY: the point was just checked, and `load` was promised the buffers.
        unsafe { buffer.layer::<T>(shift, step, point).at(at).read() }
    }

    /// Does the one step of `block`.
    pub fn step(&mut self, block: &Block, results: &mut Results) {
        let program = self.program;
        if !self.state.compiled().layout.owned.is_empty() {
            self.versions = (0..).zip(self.fields.iter().cloned()).collect();
            for (index, statement) in program.statements.iter().enumerate() {
                self.versions.retain(|version, _| self.last_read.get(version).is_some_and(|&last| last >= index));
                if block.is_due(0, statement.every()) {
                    self.statement(index, block, results);
                }
                if let Some(field) = statement.target() {
                    self.versions.insert(program.version_of(index), self.fields[field].clone());
                }
            }
        }
        // The other ranks are idle, and get the results from this one.
        for (cluster, index) in self
            .state
            .cluster
            .iter()
            .flat_map(|cluster| (0..program.statements.len()).map(move |index| (cluster, index)))
        {
            let values = results.of(0, index);
            let mut words: Vec<_> =
                values.iter().map(|value| if cluster.rank() == 0 { value.to_bits() } else { 0 }).collect();
            cluster.merge_bits(&mut words);
            values.iter_mut().zip(words).for_each(|(value, word)| *value = f64::from_bits(word));
        }
    }

    fn statement(&mut self, index: usize, block: &Block, results: &mut Results) {
        let mode = Mode::set(self.program.flush_denormals);
        match self.program.statements[index] {
            Statement::Assign { field, region, .. } => {
                for slab in slabs(region) {
                    let values = self.evaluate(index, slab, block, 0);
                    let target = Rc::make_mut(&mut self.fields[field]);
                    for (start, row) in slab.rows().zip(values.chunks(slab.extent()[X] as usize)) {
                        let first = target.index(start);
                        target.values[first..first + row.len()].copy_from_slice(row);
                    }
                }
            }
            Statement::Reduce { reduction, region, .. } => {
                let combine = |total: f64, value: f64| reduction.combine(total, value);
                let of_slab = |slab| {
                    self.evaluate(index, slab, block, 0).into_iter().map(T::widen).fold(reduction.identity(), combine)
                };
                let total = slabs(region).map(of_slab).fold(reduction.identity(), combine);
                drop(mode);
                results.set_reduced(0, index, total);
            }
            Statement::Inject { field, set, .. } => {
                for (_, at, weight, value) in self.at_corners(index, set, block) {
                    let target = Rc::make_mut(&mut self.fields[field]);
                    let place = target.index(at);
                    target.values[place] = target.values[place] + T::round_from(weight) * value;
                }
            }
            Statement::Sample { set, .. } => {
                let corners = self.at_corners(index, set, block).into_iter();
                let weighted: Vec<_> =
                    corners.map(|(point, _, weight, value)| (point, weight * value.widen())).collect();
                drop(mode);
                let row = results.of(0, index);
                row.fill(0.0);
                weighted.into_iter().for_each(|(point, value)| row[point] += value);
            }
        }
    }

    /// Each corner of each point, with its weight and the statement's value there.
    fn at_corners(&self, statement: usize, set: usize, block: &Block) -> Vec<(usize, Point, f64, T)> {
        let positions = self.state.points[set].positions.iter().enumerate();
        let all =
            positions.flat_map(|(point, &position)| corners(position).map(move |(at, weight)| (point, at, weight)));
        all.map(|(point, at, weight)| (point, at, weight, self.evaluate(statement, Region::at(at), block, point)[0]))
            .collect()
    }

    /// Computes each node once, on the hull of all that its users need.
    fn evaluate(&self, statement: usize, region: Region, block: &Block, point: usize) -> Vec<T> {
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
                Node::Leaf(leaf) => self.leaf(leaf, region, block, point).values,
                Node::Shift(..) | Node::Hold(_) => operands.remove(0).into_owned(),
                Node::Apply(op, _) => {
                    let mut values = vec![T::default(); region.volume() as usize];
                    op.apply_to(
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

    fn leaf(&self, leaf: Leaf, region: Region, block: &Block, point: usize) -> Array<T> {
        let everywhere = |value: T| Array { region, values: vec![value; region.volume() as usize] };
        match leaf {
            Leaf::Number(bits) => everywhere(T::with_bits(number_bits::<T>(bits))),
            Leaf::Bits(bits) => everywhere(T::with_bits(bits)),
            Leaf::Uniform(index) => everywhere(T::with_bits(block.uniforms(self.program, 0)[index as usize])),
            Leaf::PointIndex => everywhere(T::round_from(point as f64)),
            Leaf::Coordinate(axis) => Array::from_fn(region, |at| T::round_from(at[axis] as f64)),
            Leaf::Read(version) => self.read(version, region, block.first_step, point),
            Leaf::Time | Leaf::Random(_) | Leaf::Result(_) | Leaf::Record(_) => {
                unreachable!("{leaf:?} stands in no step")
            }
        }
    }

    fn read(&self, version: Version, region: Region, step: u64, point: usize) -> Array<T> {
        let id = self.program.field_of(version);
        let (field, array, grid) = (&self.program.fields[id], &self.versions[&version], self.program.grid.region());
        if !field.is_table && grid.contains(&region) {
            return Array { region, values: array.shifted(region, Offsets::NONE).into_owned() };
        }
        let axes = field.axes();
        let constants = field
            .boundary
            .map(|rule| if let Some(Boundary::Constant(value)) = rule { number_bits::<T>(value.to_bits()) } else { 0 });
        Array::from_fn(region, |mut at| {
            for axis in (0..AXES).filter(|&axis| axes[axis]) {
                match field.boundary[axis].map_or(Some(at[axis]), |rule| rule.source(at[axis], grid.hi[axis])) {
                    Some(source) => at[axis] = source,
                    None => return T::with_bits(constants[axis]),
                }
            }
            if field.is_table { self.stored(id, at, step, point) } else { array.values[array.index(at)] }
        })
    }
}

/// Rounds a constant as the compiler does, where a denormal is not flushed.
fn number_bits<T: Real>(bits: u64) -> u64 {
    let _mode = Mode::set(false);
    std::hint::black_box(T::round_from(std::hint::black_box(f64::from_bits(bits)))).bits()
}

fn slabs(region: Region) -> impl Iterator<Item = Region> {
    let extent = region.extent();
    let axis = (0..AXES).find(|&axis| extent[axis] > LEAST_SLAB_THICKNESS).unwrap_or(0);
    let thickness = ((SLAB_POINTS * extent[axis] as f64 / region.volume()) as i64).max(LEAST_SLAB_THICKNESS);
    (region.lo[axis]..region.hi[axis]).step_by(thickness as usize).map(move |first| {
        let mut slab = region;
        (slab.lo[axis], slab.hi[axis]) = (first, (first + thickness).min(region.hi[axis]));
        slab
    })
}
