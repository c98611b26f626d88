//! Calls a loaded kernel as `abi` says, and takes its reductions out of its accumulators.

use stencilc_compiler::backend::abi::{self, VECTOR_BYTES};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::plan::Plan;
use stencilc_compiler::plan::walk::for_each_strip;
use stencilc_compiler::program::{Function, MAX_OPERANDS, Op, Real, Reduction};
use stencilc_compiler::region::{AXES, Region};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::total::Total;

pub struct LoadedKernel {
    pub function: unsafe extern "C" fn(*const i64),
    /// In the order of its arguments.
    pub buffers: Vec<Slot>,
    /// In the order of its accumulators, each with its place among its segment's reductions.
    pub reductions: Vec<(Reduction, usize)>,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Vector([u8; VECTOR_BYTES]);

impl Vector {
    fn fill<T: Real>(&mut self, value: T) {
        self.0
            .chunks_exact_mut(size_of::<T>())
            .for_each(|lane| lane.copy_from_slice(&value.bits().to_le_bytes()[..size_of::<T>()]));
    }

    fn lanes<T: Real>(&self) -> impl Iterator<Item = T> {
        self.0.chunks_exact(size_of::<T>()).map(|lane| {
            let mut bits = [0; 8];
            bits[..lane.len()].copy_from_slice(lane);
            T::with_bits(u64::from_le_bytes(bits))
        })
    }
}

/// The way out of a kernel for `Op::Patch`.
///
/// # Safety
/// `vectors` points to four vectors, of which `lanes` lanes each are filled.
unsafe extern "C" fn patch<T: Real>(function: u64, vectors: *mut T, lanes: u64) {
    let stride = VECTOR_BYTES / size_of::<T>();
    // SAFETY: the kernel passes its own scratch memory, as `abi::PATCH` says.
    let values = unsafe { std::slice::from_raw_parts_mut(vectors, MAX_OPERANDS * stride) };
    for lane in 0..lanes as usize {
        let operands: [T; MAX_OPERANDS] = std::array::from_fn(|operand| values[operand * stride + lane]);
        values[3 * stride + lane] = Op::Patch(Function::ALL[function as usize]).apply(&operands);
    }
}

/// One worker's memory for calls.
pub struct Caller {
    arguments: Vec<i64>,
    scratch: Vec<Vector>,
}

/// What one sweep of one pass gives its kernel.
pub struct Call<'a> {
    pub kernel: &'a LoadedKernel,
    pub plan: &'a Plan,
    pub layout: &'a Layout,
    pub uniforms: &'a [u64],
    /// One for each reduction of the segment, or `None` where another rank does the reducing.
    pub totals: Option<&'a mut [Total]>,
}

impl Caller {
    pub fn new(most_buffers: usize, scratch_bytes: usize) -> Caller {
        // The spare words keep another worker's allocations off these lines.
        let arguments = vec![0; abi::BUFFERS + most_buffers + 16];
        Caller { arguments, scratch: vec![Vector([0; VECTOR_BYTES]); scratch_bytes.div_ceil(VECTOR_BYTES) + 2] }
    }

    /// `origin` gives the address that the point (0, 0, 0) of a slot has or would have.
    ///
    /// # Safety
    /// The kernel was loaded for this CPU and with this scratch memory in mind. On `region` it stays inside those
    /// buffers and their slack, and no other thread writes what it reads or touches what it writes.
    pub unsafe fn call<T: Real>(&mut self, call: Call, origin: impl Fn(Slot) -> *mut T, region: &Region) {
        let Call { kernel, plan, layout, uniforms, totals } = call;
        for (accumulator, &(reduction, _)) in self.scratch.iter_mut().zip(&kernel.reductions) {
            accumulator.fill(T::round_from(reduction.identity()));
        }
        self.arguments[abi::UNIFORMS] = uniforms.as_ptr() as i64;
        self.arguments[abi::SCRATCH] = self.scratch.as_mut_ptr() as i64;
        self.arguments[abi::PATCH] = patch::<T> as *const () as i64;
        for (argument, &slot) in self.arguments[abi::BUFFERS..].iter_mut().zip(&kernel.buffers) {
            *argument = origin(slot) as i64;
        }
        for_each_strip(region, plan, layout, |strip| {
            self.arguments[abi::LO..][..AXES].copy_from_slice(&strip.lo);
            self.arguments[abi::HI..][..AXES].copy_from_slice(&strip.hi);
            // SAFETY: the arguments follow `abi`, and the caller vouches for the rest.
            unsafe { (kernel.function)(self.arguments.as_ptr()) };
        });
        let Some(totals) = totals else { return };
        for (accumulator, &(reduction, place)) in self.scratch.iter().zip(&kernel.reductions) {
            match reduction {
                Reduction::Sum => accumulator.lanes::<f64>().for_each(|lane| totals[place].add_all(&[lane])),
                _ => accumulator.lanes::<T>().for_each(|lane| totals[place].add_all(&[lane])),
            }
        }
    }
}
