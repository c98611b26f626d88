//! The buffers of a simulation.
//!
//! A buffer is a stack of *layers*: one for each step, index of a data axis and point of a set that it has. A layer
//! holds this process's part of the grid, with its halo. A halo that comes from across a periodic seam belongs to
//! another *copy of the grid*, one period away. `wraps` counts those periods along each axis, and what a layer holds of
//! one copy is a *patch*.
//!
//! Threads share buffers through raw pointers. What keeps them apart is the traversal's invariant while steps run, and
//! the borrow of the `State` at all other times.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::program::{DataAxis, DataIndex, FieldId, Real};
use stencilc_compiler::region::{AXES, Axis, Point, Region, by_axis};

use super::element::Element;
use super::layer::{Layer, LayerIndex, UntypedLayer};
use super::memory::{Arena, Guard, check_available};
use crate::error::Error;

/// The `wraps` of the copy of the grid that holds a process's own part.
pub const HOME: Point = [0; AXES];

/// What a buffer is over.
#[derive(Clone, Copy, Debug)]
pub struct BufferSpec {
    /// The index of its layout, which has its type and its data axes, and of its ghost cells.
    pub class: usize,
    /// Whether it has each axis of the grid.
    pub axes: [bool; AXES],
    /// The size of its point set, or `None` if it is over none.
    pub points: Option<usize>,
    /// The steps that it holds, or `None` if it is not over `t`.
    pub steps: Option<u64>,
}

impl BufferSpec {
    /// A float, because a size that has not been checked yet may overflow any integer.
    pub fn bytes(&self, layouts: &[Layout]) -> f64 {
        let layout = &layouts[self.class];
        let in_a_step = layout.layers.data_count() as f64 * self.points.unwrap_or(1) as f64;
        let layers = in_a_step * self.steps.unwrap_or(1) as f64;
        let (_, layer_elements) = layout.shape(self.axes);
        layers * layer_elements as f64 * layout.element.bytes() as f64
    }
}

/// The buffer with a field's number holds it at first. It holds a table, or any field that is never assigned, for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferId(u32);
entity_impl!(BufferId);

impl BufferId {
    pub fn first_of(field: FieldId) -> BufferId {
        BufferId::new(field.index())
    }
}

pub struct Storage {
    pub buffers: PrimaryMap<BufferId, Buffer>,
    _arena: Arena,
}

impl Storage {
    /// `other_bytes` is what the caller will need besides.
    pub fn new(
        specs: &[BufferSpec],
        layouts: &[Layout],
        other_bytes: f64,
        guard: Option<Guard>,
    ) -> Result<Storage, Error> {
        let total: f64 = specs.iter().map(|spec| spec.bytes(layouts)).sum();
        check_available(total + other_bytes)?;
        let sizes: Vec<_> = specs
            .iter()
            .map(|spec| spec.bytes(layouts) as usize)
            .collect();
        let (arena, starts) = Arena::new(&sizes, guard)?;
        let mut buffers = PrimaryMap::new();
        for (index, &spec) in specs.iter().enumerate() {
            let layout = &layouts[spec.class];
            buffers.push(Buffer::new(spec, layout, starts[index], sizes[index]));
        }
        Ok(Storage {
            buffers,
            _arena: arena,
        })
    }
}

pub struct Buffer {
    /// The start of its memory in the arena.
    allocation: *mut u8,
    /// The same, unless it is a table that has been turned to a layer of the tape.
    data: AtomicPtr<u8>,
    /// For such a table, its layer in each pass of a time block. Empty for any other buffer.
    turns: Vec<AtomicPtr<u8>>,
    pub spec: BufferSpec,
    pub layout: Layout,
    pub bytes: usize,
    /// This and the next two are in elements, and 0 for what the buffer is not over.
    pub strides: Point,
    pub point_stride: i64,
    pub step_stride: i64,
    /// From one layer to the next, in elements.
    layer_stride: i64,
    /// Its layers in one step.
    pub layer_count: usize,
    /// For each axis, where index 0 lies in the copies of the grid that are -1, 0 and 1 periods away. In elements.
    origins: [[i64; 3]; AXES],
    /// The step of the first layer. Only a table that is computed block by block moves it from 0.
    first_step: AtomicU64,
}

// SAFETY: `allocation` points into the arena that is kept beside the buffer, and is only dereferenced in `unsafe` code
// that states why no other thread is at the same element.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    fn new(spec: BufferSpec, layout: &Layout, data: *mut u8, bytes: usize) -> Buffer {
        let (strides, layer_elements) = layout.shape(spec.axes);
        let layer_count = layout.layers.data_count() * spec.points.unwrap_or(1);
        let step_elements = layer_elements * layer_count as i64;
        let origins =
            by_axis(|axis| [-1, 0, 1].map(|wrap| layout.shift([wrap; AXES])[axis] * strides[axis]));
        Buffer {
            allocation: data,
            data: data.into(),
            turns: Vec::new(),
            spec,
            layout: layout.clone(),
            bytes,
            strides,
            point_stride: spec.points.map_or(0, |_| layer_elements),
            step_stride: spec.steps.map_or(0, |_| step_elements),
            layer_stride: layer_elements,
            layer_count,
            origins,
            first_step: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data.load(Relaxed)
    }

    /// Its memory in the arena, wherever it has been turned.
    pub fn allocation(&self) -> *mut u8 {
        self.allocation
    }

    /// Whether it is a table that may stand for layers of the tape.
    pub fn is_turned(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Lets a table stand for another layer of the tape in each pass of a time block.
    pub fn allow_turns(&mut self, passes: u64) {
        self.turns = (0..passes).map(|_| self.allocation.into()).collect();
    }

    /// From this pass on, the table stands for `layer`, or else for its own buffer.
    ///
    /// # Safety
    /// `layer` can stand in for the buffer until the table is next turned home, and no worker runs now.
    pub unsafe fn turn_to(&self, layer: Option<*mut u8>, pass: usize) {
        let layer = layer.unwrap_or(self.allocation);
        for turn in &self.turns[pass..] {
            turn.store(layer, Relaxed);
        }
        self.data.store(layer, Relaxed);
    }

    pub fn turn_home(&self) {
        // SAFETY: the table then stands for its own memory.
        unsafe { self.turn_to(None, 0) }
    }

    /// Moves a layer of this buffer to where it is in one pass of a time block.
    #[inline]
    pub fn in_pass<T>(&self, layer: Layer<T>, pass: usize) -> Layer<T> {
        let Some(data) = self.turns.get(pass) else {
            return layer;
        };
        let offset = layer.origin.addr().wrapping_sub(self.data().addr());
        Layer {
            origin: data.load(Relaxed).wrapping_add(offset).cast(),
            ..layer
        }
    }

    /// The steps that it holds, if it is over `t`.
    pub fn steps(&self) -> Range<u64> {
        let first = self.first_step.load(Relaxed);
        first..first + self.spec.steps.unwrap_or(1)
    }

    /// From now on its layers stand for the steps from this one on.
    pub fn move_to_step(&self, step: u64) {
        self.first_step.store(step, Relaxed);
    }

    /// In the order of their addresses.
    pub fn layers(&self) -> impl Iterator<Item = LayerIndex> + use<> {
        let count = self.layer_count;
        self.steps()
            .flat_map(move |step| (0..count).map(move |number| LayerIndex { step, number }))
    }

    /// The number, among those of one step, of the layer that is read at these indices and this point of a set. What the
    /// buffer lacks is ignored.
    #[inline]
    pub fn layer_number(&self, data: &DataIndex, point: usize) -> usize {
        self.layer_number_from(self.layout.layers.number_of(data), point)
    }

    /// The same, given the number along the data axes.
    #[inline]
    pub fn layer_number_from(&self, data_layer: usize, point: usize) -> usize {
        match self.spec.points {
            Some(points) => data_layer * points + point,
            None => data_layer,
        }
    }

    /// The inverse of [`Buffer::layer_number`]. The point is 0 if the buffer has no point set.
    pub fn indices_of_layer(&self, number: usize) -> (DataIndex, usize) {
        let points = self.spec.points.unwrap_or(1);
        (self.layout.layers.nth(number / points), number % points)
    }

    /// In elements, and 0 if it lacks the axis.
    pub fn data_stride(&self, axis: DataAxis) -> i64 {
        let layers = &self.layout.layers;
        if layers.position(axis).is_none() {
            return 0;
        }
        let inner = layers.filtered(|other| other > axis).data_count();
        self.layer_number_from(inner, 0) as i64 * self.layer_stride
    }

    /// A layer's patch of the copy of the grid that is `wraps` periods away. `step` and `number` are a [`LayerIndex`].
    #[inline]
    pub fn layer<T: Element>(&self, wraps: Point, step: u64, number: usize) -> Layer<T> {
        let Layer { origin, strides } = self.whole_layer::<T>(step, number);
        Layer {
            origin: origin.wrapping_offset(self.patch_offset(wraps) as isize),
            strides,
        }
    }

    /// All patches of a layer, addressed by the indices of storage.
    #[inline]
    pub fn whole_layer<T: Element>(&self, step: u64, number: usize) -> Layer<T> {
        assert_eq!(T::TYPE, self.layout.element);
        let offset = self.layer_offset(LayerIndex { step, number });
        Layer {
            origin: self.data().cast::<T>().wrapping_offset(offset as isize),
            strides: self.strides,
        }
    }

    /// As [`Buffer::layer`], of any type.
    #[inline]
    pub fn untyped_layer(&self, wraps: Point, index: LayerIndex) -> UntypedLayer {
        let element = self.layout.element;
        let element_bytes = element.bytes() as i64;
        let offset = (self.layer_offset(index) + self.patch_offset(wraps)) * element_bytes;
        let bytes = Layer {
            origin: self.data().wrapping_offset(offset as isize),
            strides: self.strides.map(|stride| stride * element_bytes),
        };
        UntypedLayer { bytes, element }
    }

    /// The same where it is in one pass of a time block.
    #[inline]
    pub fn untyped_layer_in_pass(
        &self,
        wraps: Point,
        index: LayerIndex,
        pass: usize,
    ) -> UntypedLayer {
        let mut layer = self.untyped_layer(wraps, index);
        layer.bytes = self.in_pass(layer.bytes, pass);
        layer
    }

    /// Rounds and stores a value in each layer from the one with this number on. The buffer is off the grid.
    ///
    /// # Safety
    /// No other thread uses those layers.
    pub unsafe fn write_layers<T: Real>(&self, first: usize, values: &[T]) {
        assert!(
            self.layer_stride == 1 && first + values.len() <= self.layer_count,
            "the layers are single values"
        );
        let layer = self.untyped_layer_in_pass(
            HOME,
            LayerIndex {
                step: 0,
                number: first,
            },
            0,
        );
        // SAFETY: the layers follow each other as the points of a row do, and the caller keeps other threads away.
        unsafe { layer.write_row(HOME, values) };
    }

    /// From the buffer's start to a layer's, in elements.
    #[inline]
    fn layer_offset(&self, LayerIndex { step, number }: LayerIndex) -> i64 {
        let mut offset = 0;
        if self.spec.steps.is_some() {
            let steps = self.steps();
            assert!(steps.contains(&step), "a table holds the steps that run");
            offset += (step - steps.start) as i64 * self.step_stride;
        }
        if !self.layout.layers.is_single() || self.spec.points.is_some() {
            assert!(
                number < self.layer_count,
                "a buffer has the layer that is read"
            );
            offset += number as i64 * self.layer_stride;
        }
        offset
    }

    /// From a layer's start to the point (0, 0, 0) of one copy of the grid, in elements.
    #[inline]
    fn patch_offset(&self, wraps: Point) -> i64 {
        Axis::all()
            .map(|axis| self.origins[axis][(wraps[axis] + 1) as usize])
            .sum()
    }

    /// This process's own points.
    pub fn owned(&self) -> Region {
        self.project(self.layout.owned)
    }

    /// This process's share in a sum over all ranks. Of the ranks that hold the same part of a table, only the first
    /// has one.
    pub fn counted(&self) -> Region {
        let owned = self.layout.owned;
        if !owned.is_empty() && self.owned().lo == owned.lo {
            self.owned()
        } else {
            Region::EMPTY
        }
    }

    /// `region` with the axes that the buffer lacks flattened to one point.
    pub fn project(&self, mut region: Region) -> Region {
        for axis in Axis::all().filter(|&axis| !self.spec.axes[axis]) {
            region.lo[axis] = 0;
            region.hi[axis] = 1;
        }
        region
    }
}
