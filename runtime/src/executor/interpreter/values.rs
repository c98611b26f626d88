//! The interpreter's arrays, and the value of an expression over them.

use std::collections::HashMap;
use std::rc::Rc;

use stencilc_compiler::program::{
    DataIndex, FieldId, Leaf, LookupBatch, Node, NodeId, Offsets, Real, Version,
};
use stencilc_compiler::region::{Point, Region, X};

use super::array::Array;
use super::outline::{Expression, offsets_of};
use super::trace::{Cell, Source, Traced};
use crate::code::control_word::denormals;
use crate::executor::site::Site;
use crate::storage::nan_mark::is_marked;
use crate::storage::{Buffer, HOME, LayerIndex};

/// An array for each layer of a field, in C order. Off the grid each has only the point (0, 0, 0).
pub type Stack<S> = Rc<Vec<Array<S>>>;

/// One layer of a statement.
#[derive(Clone, Copy, Default)]
pub struct Layer {
    pub data: DataIndex,
    /// The index in its point set, or 0.
    pub point: usize,
}

/// All that an expression can read. `S` is wide enough for every field and every statement.
pub struct Values<'a, S> {
    site: &'a Site,
    /// For each field of the state.
    buffers: Vec<&'a Buffer>,
    /// The present values of each field and each local. A table has no array: it is read from its buffer.
    pub fields: Vec<Stack<S>>,
    /// The versions that a statement of this step may still read. They share the fields' arrays until those change.
    pub versions: HashMap<Version, Stack<S>>,
    /// The present `t`.
    pub step: u64,
    /// Those of the statement that runs, by their nodes in the timeline.
    pub uniforms: HashMap<NodeId, Traced<f64>>,
    /// In an ordered block, what its statements have overwritten on the present plane, in order.
    pub overwritten: Vec<Overwritten<S>>,
}

pub struct Overwritten<S> {
    pub statement: usize,
    pub field: FieldId,
    /// Its number in the field.
    pub layer: usize,
    pub old: Array<S>,
}

impl<'a, S: Cell> Values<'a, S> {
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
            let mut arrays = Vec::new();
            if !field.is_table {
                let region = values.buffers[id].owned();
                for layer in 0..values.layer_count(id) {
                    arrays.push(Array::from_fn(region, |at| {
                        values.read_buffer(id, layer, at)
                    }));
                }
            }
            values.fields.push(Rc::new(arrays));
        }
        let with_locals = program.fields.len() + program.locals.len();
        values.fields.resize(with_locals, Rc::default());
        values
    }

    /// The points of a field's set, or 1 if it has none.
    fn point_count(&self, field: FieldId) -> usize {
        let set = self.site.program().field(field).point_set();
        set.map_or(1, |set| self.site.points[set].positions.len())
    }

    pub fn layer_count(&self, field: FieldId) -> usize {
        self.site.program().field(field).layers().data_count() * self.point_count(field)
    }

    /// The number of the field's layer that a statement reads or writes in one of its own.
    pub fn layer_number(&self, field: FieldId, layer: &Layer) -> usize {
        let along_data = self
            .site
            .program()
            .field(field)
            .layers()
            .number_of(&layer.data);
        self.layer_number_from(field, along_data, layer.point)
    }

    /// The same, given the number along the data axes.
    pub fn layer_number_from(&self, field: FieldId, along_data: usize, point: usize) -> usize {
        let points = self.point_count(field);
        along_data * points + point % points
    }

    /// The first versions of a step are the fields as it finds them.
    pub fn begin_step(&mut self, step: u64) {
        self.step = step;
        self.versions.clear();
        for field in self.site.program().field_ids() {
            let arrays = self.fields[field].clone();
            self.versions.insert(Version::at_start(field), arrays);
        }
    }

    /// `array` lies in this rank's part of the field.
    pub fn write_buffer(&self, field: FieldId, layer: usize, array: &Array<S>) {
        if array.region.is_empty() {
            return;
        }
        let layer = self.buffers[field].untyped_layer(
            HOME,
            LayerIndex {
                step: 0,
                number: layer,
            },
        );
        let width = array.region.extent()[X] as usize;
        for (start, cells) in array.region.rows().zip(array.values.chunks(width)) {
            // SAFETY: the row is in the home patch, and `load` was promised the buffers.
            unsafe { layer.write_row(start, &S::numbers(cells)) };
        }
    }

    fn read_buffer(&self, field: FieldId, layer: usize, at: Point) -> S {
        let buffer = self.buffers[field];
        assert!(
            buffer.owned().contains(&buffer.project(Region::at(at))),
            "a read is inside its field"
        );
        let layer = buffer.untyped_layer(
            HOME,
            LayerIndex {
                step: self.step,
                number: layer,
            },
        );
        // SAFETY: the point was just checked, and `load` was promised the buffers.
        let number = unsafe { layer.read(at) };
        // The row of a computed table is made for this step, so a NaN in it is new unless it has spread there.
        let is_inherited = S::IS_TRACED
            && !number.is_finite()
            && (is_marked(number) || !self.site.computed_tables.contains(&field));
        let source = if is_inherited {
            Source::Inherited
        } else {
            Source::None
        };
        S::new(Real::round_from(number), source)
    }

    /// The values of each of the expression's results on a region of one layer, in C order.
    ///
    /// Each node is computed once, on the hull of all that its users need, and is dropped after its last user.
    pub fn evaluate<C: Cell>(
        &self,
        expression: &Expression,
        region: Region,
        layer: &Layer,
    ) -> Vec<Vec<C>> {
        let program = self.site.program();
        let mut demands = expression.demands(program, region);
        let mut arrays: Vec<Array<C>> = Vec::with_capacity(demands.len());
        for (index, &id) in expression.nodes.iter().enumerate() {
            let node = &program.graph[id];
            let region = demands[index].region;
            // Nothing is wanted of a read that only a lookup names.
            let mut values = Vec::new();
            if !region.is_empty() {
                values = self.evaluate_node(expression, node, &arrays, region, layer);
            }
            for operand in node.computed_operands() {
                let operand = expression.position(operand);
                demands[operand].users -= 1;
                if demands[operand].users == 0 {
                    arrays[operand] = Array::default();
                }
            }
            arrays.push(Array { region, values });
        }
        let result = |id| {
            arrays[expression.position(id)]
                .shifted(region, Offsets::NONE)
                .into_owned()
        };
        expression.results.iter().map(result).collect()
    }

    /// `earlier` has the array of each node of the expression before this one.
    fn evaluate_node<C: Cell>(
        &self,
        expression: &Expression,
        node: &Node,
        earlier: &[Array<C>],
        region: Region,
        layer: &Layer,
    ) -> Vec<C> {
        let program = self.site.program();
        let mut operands = Vec::new();
        for operand in node.computed_operands() {
            operands.push(earlier[expression.position(operand)].shifted(region, offsets_of(node)));
        }
        match *node {
            Node::Leaf(leaf) => self.leaf(leaf, region, layer),
            Node::Shift(..) | Node::Hold(_) => operands.remove(0).into_owned(),
            Node::Apply(op, _) => {
                let mut values = vec![C::default(); region.volume() as usize];
                let operands = std::array::from_fn(|index| match operands.get(index) {
                    Some(operand) => &operand[..],
                    None => &[],
                });
                C::apply_to(denormals(program), op, &mut values, operands);
                values
            }
            Node::Lookup(lookup, [read, ..]) => {
                let Node::Leaf(Leaf::Read(version)) = program.graph[read] else {
                    unreachable!("a lookup names a read")
                };
                let steps: Vec<_> = operands.iter().map(|cells| C::numbers(cells)).collect();
                let batch = LookupBatch::new(version, lookup, steps.iter().map(|steps| &steps[..]));
                let field = program.field_of(version);
                let layers = program.field(field).layers();
                let mut values = Vec::new();
                for (number, at) in region.points().enumerate() {
                    let along_data = batch.data_layer(number, &layers, &layer.data);
                    let read_layer = self.layer_number_from(field, along_data, layer.point);
                    values.push(self.read_point(version, read_layer, batch.point(number, at)));
                }
                values
            }
        }
    }

    fn leaf<C: Cell>(&self, leaf: Leaf, region: Region, layer: &Layer) -> Vec<C> {
        let everywhere = |cell: C| vec![cell; region.volume() as usize];
        let rounded = |value: f64| C::new(Real::round_from(value), Source::None);
        let with_bits = |bits: u64| C::new(Real::with_bits(bits), Source::None);
        match leaf {
            Leaf::Number(bits) => everywhere(rounded(f64::from_bits(bits))),
            Leaf::Bits(bits) => everywhere(with_bits(bits)),
            Leaf::Uniform(root) => everywhere(self.uniforms[&NodeId(root)].converted()),
            Leaf::PointIndex => everywhere(rounded(layer.point as f64)),
            Leaf::DataCoordinate(axis) => {
                let index = layer
                    .data
                    .along(axis)
                    .expect("the statement runs along the axis");
                everywhere(rounded(index.into()))
            }
            Leaf::Coordinate(axis) => Array::from_fn(region, |at| rounded(at[axis] as f64)).values,
            Leaf::Index(axis) => Array::from_fn(region, |at| with_bits(at[axis] as u64)).values,
            Leaf::Read(version) => self.read(version, region, layer),
            _ => unreachable!("{leaf:?} stands in no expression"),
        }
    }

    /// `region` may pass the field's edges, where its boundary gives the values.
    fn read<C: Cell>(&self, version: Version, region: Region, layer: &Layer) -> Vec<C> {
        let id = self.site.program().field_of(version);
        let number = self.layer_number(id, layer);
        if let Some(array) = self
            .versions
            .get(&version)
            .and_then(|kept| kept.get(number))
            && array.region.contains(&region)
        {
            let cells = array.shifted(region, Offsets::NONE);
            return cells.iter().map(|cell| cell.converted()).collect();
        }
        Array::from_fn(region, |at| self.read_point(version, number, at)).values
    }

    /// At any point that can be read, in the layer with this number.
    fn read_point<C: Cell>(&self, version: Version, layer: usize, at: Point) -> C {
        let program = self.site.program();
        let field = program.field(program.field_of(version));
        let mut source = Source::None;
        let number = field.value_at(at, &program.grid, |inside| {
            let cell: C = self.read_inside(version, layer, inside).converted();
            source = cell.source();
            cell.number()
        });
        C::new(number, source)
    }

    fn read_inside(&self, version: Version, layer: usize, at: Point) -> S {
        let program = self.site.program();
        let field = program.field_of(version);
        if program.field(field).is_table {
            return self.read_buffer(field, layer, at);
        }
        // A version that is not kept was made on the present plane of an ordered block. It is the field as it is now,
        // with the stores of later statements undone.
        let array = match self.versions.get(&version) {
            Some(kept) => &kept[layer],
            None => {
                let maker = program.maker_of(version);
                let undone = self.overwritten.iter().find(|store| {
                    (store.field, store.layer) == (field, layer)
                        && Some(store.statement) > maker
                        && store.old.region.holds(at)
                });
                undone.map_or(&self.fields[field][layer], |store| &store.old)
            }
        };
        array.values[array.index(at)]
    }
}
