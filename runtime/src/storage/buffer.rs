//! The buffers of a run, and how a point of one is found.
//!
//! Threads share buffers through raw pointers. What keeps them apart is the walk's invariant while steps run, and the
//! borrow of the `State` at all other times.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use cranelift_entity::{PrimaryMap, entity_impl};
use stencilc_compiler::layout::{Layout, dot};
use stencilc_compiler::machine::LINE_BYTES;
use stencilc_compiler::program::Real;
use stencilc_compiler::region::{AXES, Axis, Point, Region, X, by_axis};

use crate::error::Error;
use crate::storage::memory::{Arena, Guard, check_available};

/// The copy of the grid that holds a process's own part.
pub const HOME: Point = [0; AXES];

/// A buffer is a stack of layers, one for each step and each point of a point set that its field is over.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// Gives its layout and its ghost cells.
    pub class: usize,
    pub axes: [bool; AXES],
    pub points: Option<usize>,
    pub steps: Option<u64>,
}

impl Spec {
    fn layers(&self) -> f64 {
        self.points.unwrap_or(1) as f64 * self.steps.unwrap_or(1) as f64
    }

    pub fn bytes(&self, layouts: &[Layout]) -> f64 {
        let layout = &layouts[self.class];
        self.layers() * layout.shape(self.axes).1 as f64 * layout.precision.bytes() as f64
    }
}

/// The buffer with a field's number holds it at first. It holds a table, or any field that is never assigned, for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferId(u32);
entity_impl!(BufferId);

pub struct Buffer {
    own_data: *mut u8,
    /// The same, unless it is a table that has been turned to a layer of the tape.
    data: AtomicPtr<u8>,
    /// For such a table, its layer in each pass of a time block.
    turns: Vec<AtomicPtr<u8>>,
    pub spec: Spec,
    pub layout: Layout,
    pub bytes: usize,
    /// In elements, and 0 for what the buffer is not over.
    pub strides: Point,
    pub point_stride: i64,
    pub step_stride: i64,
    /// For each axis, where index 0 lies in the copies of the grid that are -1, 0 and 1 periods away. In elements.
    origins: [[i64; 3]; AXES],
    element_bytes: i64,
    /// The step of the first layer.
    first_step: AtomicU64,
}

// SAFETY: `data` points into the arena that is kept beside the buffer, and is only dereferenced in `unsafe` code that
// states why no other thread is at the same element.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

pub struct Storage {
    pub buffers: PrimaryMap<BufferId, Buffer>,
    _arena: Arena,
}

impl Storage {
    /// `more_bytes` is what the caller will need besides.
    pub fn new(
        specs: &[Spec],
        layouts: &[Layout],
        more_bytes: f64,
        guard: Option<Guard>,
    ) -> Result<Storage, Error> {
        check_available(specs.iter().map(|spec| spec.bytes(layouts)).sum::<f64>() + more_bytes)?;
        let sizes: Vec<_> = specs
            .iter()
            .map(|spec| spec.bytes(layouts) as usize)
            .collect();
        let (arena, starts) = Arena::new(&sizes, guard)?;
        let buffer = |((&spec, bytes), data): ((&Spec, usize), *mut u8)| {
            let layout = &layouts[spec.class];
            let (strides, length) = layout.shape(spec.axes);
            debug_assert!(
                !spec.axes[X]
                    || (length as usize * layout.precision.bytes()).is_multiple_of(LINE_BYTES)
            );
            Buffer {
                own_data: data,
                data: data.into(),
                turns: Vec::new(),
                spec,
                layout: layout.clone(),
                bytes,
                strides,
                origins: by_axis(|axis| {
                    [-1, 0, 1].map(|wrap| layout.shift([wrap; AXES])[axis] * strides[axis])
                }),
                point_stride: spec.points.map_or(0, |_| length),
                step_stride: spec
                    .steps
                    .map_or(0, |_| length * spec.points.unwrap_or(1) as i64),
                element_bytes: layout.precision.bytes() as i64,
                first_step: AtomicU64::new(0),
            }
        };
        Ok(Storage {
            buffers: specs.iter().zip(sizes).zip(starts).map(buffer).collect(),
            _arena: arena,
        })
    }
}

/// One layer of a buffer, addressed by the coordinates of the whole grid.
#[derive(Clone, Copy)]
pub struct Layer<T> {
    pub origin: *mut T,
    pub strides: Point,
}

impl<T> Layer<T> {
    /// In bounds if the point is in the layer's patch or that patch's margin.
    #[inline]
    pub fn at(&self, point: Point) -> *mut T {
        self.origin
            .wrapping_offset(dot(point, self.strides) as isize)
    }
}

impl Buffer {
    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data.load(Ordering::Relaxed)
    }

    pub fn own_data(&self) -> *mut u8 {
        self.own_data
    }

    pub fn is_turned(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Lets a table stand for another layer of the tape in each pass of a time block.
    pub fn allow_turns(&mut self, passes: u64) {
        self.turns = (0..passes).map(|_| self.own_data.into()).collect();
    }

    /// From this pass on, the table stands for `layer`, or else for its own buffer.
    ///
    /// # Safety
    /// `layer` can stand in for the buffer until the table is next turned home, and no worker runs now.
    pub unsafe fn turn_to(&self, layer: Option<*mut u8>, pass: usize) {
        let layer = layer.unwrap_or(self.own_data);
        self.turns[pass..]
            .iter()
            .chain([&self.data])
            .for_each(|own| own.store(layer, Ordering::Relaxed));
    }

    pub fn turn_home(&self) {
        // SAFETY: that is the buffer itself.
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
            origin: data.load(Ordering::Relaxed).wrapping_add(offset).cast(),
            ..layer
        }
    }

    /// The steps that it holds, if it is over `t`.
    pub fn steps(&self) -> std::ops::Range<u64> {
        let first = self.first_step.load(Ordering::Relaxed);
        first..first + self.spec.steps.unwrap_or(1)
    }

    pub fn move_to_step(&self, step: u64) {
        self.first_step.store(step, Ordering::Relaxed);
    }

    /// The copy of the grid that is `wraps` periods away. `step` and `point` are ignored unless the buffer is over them.
    #[inline]
    pub fn layer<T: Real>(&self, wraps: Point, step: u64, point: usize) -> Layer<T> {
        let Layer { origin, strides } = self.whole_layer::<T>(step, point);
        let offset: i64 = Axis::all()
            .map(|axis| self.origins[axis][(wraps[axis] + 1) as usize])
            .sum();
        Layer {
            origin: origin.wrapping_offset(offset as isize),
            strides,
        }
    }

    /// The same, addressed by the indices of storage.
    #[inline]
    pub fn whole_layer<T: Real>(&self, step: u64, point: usize) -> Layer<T> {
        debug_assert_eq!(size_of::<T>() as i64, self.element_bytes);
        let mut offset = 0;
        if self.spec.steps.is_some() {
            assert!(
                self.steps().contains(&step),
                "a table holds the steps that run"
            );
            offset += (step - self.steps().start) as i64 * self.step_stride;
        }
        if let Some(points) = self.spec.points {
            assert!(
                point < points,
                "a table over points is read at those points"
            );
            offset += point as i64 * self.point_stride;
        }
        Layer {
            origin: self.data().cast::<T>().wrapping_offset(offset as isize),
            strides: self.strides,
        }
    }

    /// The step and the point of each layer.
    pub fn layers(&self) -> impl Iterator<Item = (u64, usize)> + use<> {
        let points = self.spec.points.unwrap_or(1);
        self.steps()
            .flat_map(move |step| (0..points).map(move |point| (step, point)))
    }

    /// This process's own points.
    pub fn owned(&self) -> Region {
        self.project(self.layout.owned)
    }

    /// `region` with the axes that the buffer lacks flattened to one point.
    pub fn project(&self, mut region: Region) -> Region {
        for axis in Axis::all().filter(|&axis| !self.spec.axes[axis]) {
            (region.lo[axis], region.hi[axis]) = (0, 1);
        }
        region
    }
}

/// # Safety
/// Both ranges of `count` elements are in bounds and apart, and no other thread writes either or reads the target.
#[inline]
pub unsafe fn copy_row<T: Real>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller's promise. An edge column is not worth a call.
    unsafe {
        if count == 1 {
            to.write(from.read())
        } else {
            to.copy_from_nonoverlapping(from, count)
        }
    }
}
