//! The interpreter's arrays, and the value of an expression over them.

use std::collections::HashMap;
use std::rc::Rc;

use stencilc_compiler::program::{FieldId, Leaf, Node, NodeId, Offsets, Real, Version};
use stencilc_compiler::region::{Point, Region, X};

use super::array::Array;
use super::outline::{Expression, offsets_of};
use super::trace::{Cell, Source};
use crate::code::control_word::denormals;
use crate::executor::site::Site;
use crate::storage::nan_mark::is_marked;
use crate::storage::{Buffer, HOME};

/// All that an expression can read.
pub struct Values<'a, C> {
    site: &'a Site,
    /// For each field of the state.
    buffers: Vec<&'a Buffer>,
    /// The present values of each field and each local. A table's array is empty: it is read from its buffer.
    pub fields: Vec<Rc<Array<C>>>,
    /// The versions that a statement of this step may still read. They share the fields' arrays until those change.
    pub versions: HashMap<Version, Rc<Array<C>>>,
    /// The present `t`.
    pub step: u64,
    /// Those of the statement that runs, by their nodes in the timeline.
    pub uniforms: HashMap<NodeId, C>,
    /// In an ordered block, what its statements have overwritten on the present plane, in order.
    pub overwritten: Vec<Overwritten<C>>,
}

pub struct Overwritten<C> {
    pub statement: usize,
    pub field: FieldId,
    pub old: Array<C>,
}

impl<'a, C: Cell> Values<'a, C> {
    /// # Safety
    /// `buffers` has the buffer of each field, and nothing else uses them during this or any later call.
    pub unsafe fn load(site: &'a Site, buffers: Vec<&'a Buffer>) -> Self {
        let program = site.program();
        let mut values = Values {
            site,
            buffers,
            fields: Vec::new(),
            versions: HashMap::new(),
            step: 0,
            uniforms: HashMap::new(),
            overwritten: Vec::new(),
        };
        for (id, field) in FieldId::enumerate(&program.fields) {
            let region = if field.is_table {
                Region::EMPTY
            } else {
                values.buffers[id].layout.owned
            };
            let array = Array::from_fn(region, |at| values.read_buffer(id, at, 0));
            values.fields.push(Rc::new(array));
        }
        let with_locals = program.fields.len() + program.locals.len();
        values.fields.resize(with_locals, Rc::default());
        values
    }

    /// The first versions of a step are the fields as it finds them.
    pub fn begin_step(&mut self, step: u64) {
        self.step = step;
        self.versions.clear();
        for field in self.site.program().field_ids() {
            let array = self.fields[field].clone();
            self.versions.insert(Version::at_start(field), array);
        }
    }

    /// `array` lies in this rank's part of the field.
    pub fn write_buffer(&self, field: FieldId, array: &Array<C>) {
        if array.region.is_empty() {
            return;
        }
        let layer = self.buffers[field].layer::<C::Number>(HOME, 0, 0);
        let width = array.region.extent()[X] as usize;
        for (start, cells) in array.region.rows().zip(array.values.chunks(width)) {
            let row = C::numbers(cells);
            let target = layer.at(start);
            // SAFETY: the row is in the home patch, and `load` was promised the buffers.
            unsafe { target.copy_from_nonoverlapping(row.as_ptr(), row.len()) };
        }
    }

    fn read_buffer(&self, field: FieldId, at: Point, point: usize) -> C {
        let buffer = self.buffers[field];
        assert!(
            buffer.owned().contains(&buffer.project(Region::at(at))),
            "a read is inside its field"
        );
        let layer = buffer.layer::<C::Number>(HOME, self.step, point);
        // SAFETY: the point was just checked, and `load` was promised the buffers.
        let number = unsafe { layer.at(at).read() };
        if !C::IS_TRACED || number.widen().is_finite() {
            return C::new(number, Source::None);
        }
        // The row of a computed table is made for this step, so a NaN in it is new unless it has spread there.
        if self.site.computed_tables.contains(&field) && !is_marked(number.widen()) {
            C::new(number, Source::None)
        } else {
            C::new(number, Source::Inherited)
        }
    }

    /// The values on a region, in C order. `point` is the index in its set, for a source or a receiver.
    ///
    /// Each node is computed once, on the hull of all that its users need, and is dropped after its last user.
    pub fn evaluate(&self, expression: &Expression, region: Region, point: usize) -> Vec<C> {
        let program = self.site.program();
        let mut demands = expression.demands(program, region);
        let mut arrays: Vec<Array<C>> = Vec::with_capacity(demands.len());
        for (index, &id) in expression.nodes.iter().enumerate() {
            let node = &program.graph[id];
            let region = demands[index].region;
            let values = self.evaluate_node(expression, node, &arrays, region, point);
            for operand in node.operands() {
                let operand = expression.position(operand);
                demands[operand].users -= 1;
                if demands[operand].users == 0 {
                    arrays[operand] = Array::default();
                }
            }
            arrays.push(Array { region, values });
        }
        arrays.pop().expect("a statement has a value").values
    }

    /// `earlier` has the array of each node of the expression before this one.
    fn evaluate_node(
        &self,
        expression: &Expression,
        node: &Node,
        earlier: &[Array<C>],
        region: Region,
        point: usize,
    ) -> Vec<C> {
        let mut operands = Vec::new();
        for operand in node.operands() {
            operands.push(earlier[expression.position(operand)].shifted(region, offsets_of(node)));
        }
        match *node {
            Node::Lookup(..) => todo!("FIELDS"),
            Node::Leaf(leaf) => self.leaf(leaf, region, point),
            Node::Shift(..) | Node::Hold(_) => operands.remove(0).into_owned(),
            Node::Apply(op, _) => {
                let mut values = vec![C::default(); region.volume() as usize];
                let operands = std::array::from_fn(|index| match operands.get(index) {
                    Some(operand) => &operand[..],
                    None => &[],
                });
                C::apply_to(denormals(self.site.program()), op, &mut values, operands);
                values
            }
        }
    }

    fn leaf(&self, leaf: Leaf, region: Region, point: usize) -> Vec<C> {
        let everywhere = |cell: C| vec![cell; region.volume() as usize];
        let rounded = |value: f64| C::new(Real::round_from(value), Source::None);
        let with_bits = |bits: u64| C::new(Real::with_bits(bits), Source::None);
        match leaf {
            Leaf::Number(bits) => everywhere(rounded(f64::from_bits(bits))),
            Leaf::Bits(bits) => everywhere(with_bits(bits)),
            Leaf::Uniform(root) => everywhere(self.uniforms[&NodeId(root)]),
            Leaf::PointIndex => everywhere(rounded(point as f64)),
            Leaf::Coordinate(axis) => Array::from_fn(region, |at| rounded(at[axis] as f64)).values,
            Leaf::Index(axis) => Array::from_fn(region, |at| with_bits(at[axis] as u64)).values,
            Leaf::Read(version) => self.read(version, region, point),
            _ => unreachable!("{leaf:?} stands in no step"),
        }
    }

    /// `region` may pass the field's edges, where its boundary gives the values.
    fn read(&self, version: Version, region: Region, point: usize) -> Vec<C> {
        let program = self.site.program();
        let id = program.field_of(version);
        let field = program.field(id);

        // A version that is not kept was made on the present plane of an ordered block. It is the field as it is now,
        // with the stores of later statements undone.
        let mut undone = Vec::new();
        let array = match self.versions.get(&version) {
            Some(kept) => kept,
            None => {
                let maker = program.maker_of(version);
                for store in &self.overwritten {
                    if store.field == id && Some(store.statement) > maker {
                        undone.push(&store.old);
                    }
                }
                &self.fields[id]
            }
        };
        if !field.is_table && undone.is_empty() && field.span.contains(&region) {
            return array.shifted(region, Offsets::NONE).into_owned();
        }

        let on_the_grid = |at: Point| {
            if field.is_table {
                return self.read_buffer(id, at, point);
            }
            match undone.iter().find(|old| old.region.holds(at)) {
                Some(old) => old.values[old.index(at)],
                None => array.values[array.index(at)],
            }
        };
        let anywhere = |at: Point| {
            let mut source = Source::None;
            let number = field.value_at(at, &program.grid, |inside| {
                let cell = on_the_grid(inside);
                source = cell.source();
                cell.number()
            });
            C::new(number, source)
        };
        Array::from_fn(region, anywhere).values
    }
}
