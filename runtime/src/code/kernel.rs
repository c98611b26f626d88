//! Calls a loaded kernel as `abi` says, and serves its requests.

use std::marker::PhantomData;

use stencilc_compiler::backend::abi::{self, HelpRequest, REQUEST_VECTORS, Stretch, VECTOR_BYTES};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::machine::LINE_BYTES;
use stencilc_compiler::plan::Plan;
use stencilc_compiler::program::{Denormals, Op, Precision, Real, Reduction};
use stencilc_compiler::region::{AXES, Region, X};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::for_each_strip;
use stencilc_compiler::vector::accumulators::{OF_A_SUM, vectors_of};

use crate::code::accumulators::{self, Vector};
use crate::code::control_word::{self, Service};

pub struct LoadedKernel {
    /// Of its loop nest's code.
    pub address: usize,
    /// Of its lanes.
    pub precision: Precision,
    pub denormals: Denormals,
    /// The points of one turn of its inner loop.
    pub turn: f64,
    /// The lines of the next tile that each turn can ask for. 0 if it does not preload.
    pub preloads: u8,
    /// The slots that it reads or writes, in the order of its arguments.
    pub buffers: Vec<Slot>,
    /// In the order of its accumulators, each with its index among its segment's reductions.
    pub reductions: Vec<(Reduction, usize)>,
}

/// Where a kernel keeps one of its reductions.
struct AccumulatorPlace {
    reduction: Reduction,
    /// The index of its total, among its segment's reductions.
    total: usize,
    /// The index of its first vector in the scratch memory.
    first: usize,
}

impl LoadedKernel {
    fn accumulators(&self) -> impl Iterator<Item = AccumulatorPlace> {
        let mut end = 0;
        self.reductions.iter().map(move |&(reduction, total)| {
            let first = end;
            end += vectors_of(reduction);
            AccumulatorPlace {
                reduction,
                total,
                first,
            }
        })
    }
}

/// One worker's memory for calls.
pub struct Caller {
    /// The words that `abi` describes. Those about preloads carry on from one call to the next.
    arguments: Vec<i64>,
    /// A kernel's accumulators, and then its own working memory.
    scratch: Vec<Vector>,
    /// The memory to preload. The arguments point into this list.
    stretches: Vec<Stretch>,
    /// The bytes of it to ask for with each point that is computed.
    bytes_per_point: f64,
}

/// What one sweep of one pass gives its kernel.
pub struct Call<'a> {
    pub kernel: &'a LoadedKernel,
    pub plan: &'a Plan,
    pub layout: &'a Layout,
    /// Of this pass and layer, as bits of the kernel's precision.
    pub uniforms: &'a [u64],
    /// One for each reduction of the segment, or `None` where another rank does the reducing.
    pub totals: Option<&'a mut [Total]>,
}

impl Caller {
    pub fn new(most_buffers: usize, scratch_bytes: usize) -> Caller {
        // The spare words keep another worker's allocations off these lines.
        let arguments = vec![0; abi::BUFFERS + most_buffers + 16];
        let scratch = vec![Vector::default(); scratch_bytes.div_ceil(VECTOR_BYTES) + 2];
        Caller {
            arguments,
            scratch,
            stretches: Vec::new(),
            bytes_per_point: 0.0,
        }
    }

    /// The calls that follow ask for the stretches that `fill` leaves in the list. It returns the bytes to ask for at
    /// each point that they compute.
    pub fn preload(&mut self, fill: impl FnOnce(&mut Vec<Stretch>) -> f64) {
        let bytes_per_point = fill(&mut self.stretches);
        let list = self.stretches.as_ptr_range();
        // The present stretch is empty, so a kernel's first turn goes on to the list.
        self.arguments[abi::STRETCH] = 0;
        self.arguments[abi::STRETCH + 1] = 0;
        self.arguments[abi::STRETCHES] = list.start as i64;
        self.arguments[abi::STRETCHES + 1] = list.end as i64;
        self.bytes_per_point = bytes_per_point;
    }

    /// The bytes that each turn of a kernel is to preload.
    #[inline]
    fn pace(&self, kernel: &LoadedKernel) -> i64 {
        if self.arguments[abi::STRETCH + 1] == abi::RESTING {
            return 0;
        }
        let wanted = (self.bytes_per_point * kernel.turn).ceil();
        let possible = f64::from(kernel.preloads) * LINE_BYTES as f64;
        wanted.min(possible) as i64
    }

    /// `origin` gives the address that the point (0, 0, 0) of a slot has or would have.
    ///
    /// # Safety
    /// The kernel was loaded for this CPU and with this scratch memory in mind. On `region` it stays inside those
    /// buffers and their slack, and no other thread writes what it reads or touches what it writes.
    pub unsafe fn call(&mut self, call: Call, origin: impl Fn(Slot) -> *mut u8, region: &Region) {
        // SAFETY: the caller vouches for all but the precision, which is the kernel's.
        unsafe {
            match call.kernel.precision {
                Precision::F32 => self.call_in::<f32>(call, origin, region),
                Precision::F64 => self.call_in::<f64>(call, origin, region),
            }
        }
    }

    /// # Safety
    /// As for [`Caller::call`]. The kernel's lanes are of `T`.
    unsafe fn call_in<T: Real>(
        &mut self,
        mut call: Call,
        origin: impl Fn(Slot) -> *mut u8,
        region: &Region,
    ) {
        let Call {
            kernel,
            plan,
            layout,
            uniforms,
            ..
        } = call;
        for accumulator in kernel.accumulators() {
            let total = call.totals.as_ref().map(|all| &all[accumulator.total]);
            let vectors = &mut self.scratch[accumulator.first..];
            accumulators::open::<T>(vectors, accumulator.reduction, total);
        }
        self.arguments[abi::UNIFORMS] = uniforms.as_ptr() as i64;
        self.arguments[abi::SCRATCH] = self.scratch.as_mut_ptr() as i64;
        self.arguments[abi::HELP] = control_word::service_entry::<Help<T>>() as i64;
        self.arguments[abi::CONTEXT] = &raw mut call as i64;
        let origins = &mut self.arguments[abi::BUFFERS..];
        for (argument, &slot) in origins.iter_mut().zip(&kernel.buffers) {
            *argument = origin(slot) as i64;
        }
        self.arguments[abi::PACE] = self.pace(kernel);
        let word = control_word::word(kernel.denormals);
        for_each_strip(region, plan, layout, |strip| {
            self.arguments[abi::LO..][..AXES].copy_from_slice(&strip.lo);
            self.arguments[abi::HI..][..AXES].copy_from_slice(&strip.hi);
            // SAFETY: the arguments follow `abi`, and the caller vouches for the rest.
            unsafe { control_word::call_kernel(self.arguments.as_mut_ptr(), kernel.address, word) };
        });
        let Some(totals) = call.totals else { return };
        for accumulator in kernel.accumulators() {
            let vectors = &self.scratch[accumulator.first..];
            accumulators::close::<T>(vectors, &mut totals[accumulator.total], kernel.denormals);
        }
    }
}

/// Serves a kernel's requests, for the lanes that its vector code cannot handle.
struct Help<T>(PhantomData<T>);

impl<T: Real> Service for Help<T> {
    unsafe fn serve(arguments: *const i64, request: u64, vectors: *mut u8, lanes: u64) {
        // SAFETY: the vectors of a request lie in the scratch memory, after the accumulators, and the kernel waits.
        let vectors = unsafe { &mut *vectors.cast::<[Vector; REQUEST_VECTORS]>() };
        let lanes = lanes as usize;
        match HelpRequest::from_word(request) {
            HelpRequest::Patch(function) => {
                let operands = *vectors;
                let [.., result] = vectors;
                Op::Patch(function).apply_to::<T>(
                    &mut result.lanes_mut()[..lanes],
                    operands.each_ref().map(Vector::lanes),
                );
            }
            HelpRequest::Rescue { first, terms } => {
                // SAFETY: these are the arguments of the kernel that asks.
                unsafe { rescue::<T>(arguments, first as usize, &vectors[..terms.into()], lanes) }
            }
            HelpRequest::Report { reduction } => {
                // SAFETY: `Caller::call` has made its `Call` the context, and does not touch it until the kernel returns.
                let call = unsafe { &mut *(*arguments.add(abi::CONTEXT) as *mut Call) };
                let (_, total) = call.kernel.reductions[reduction as usize];
                let Some(totals) = &mut call.totals else {
                    return;
                };
                let mut point = vectors[1].point();
                for term in &vectors[0].lanes::<T>()[..lanes] {
                    totals[total].add_at(point, term.widen());
                    point[X] += 1;
                }
            }
        }
    }
}

/// Serves the sum whose accumulators begin at the vector `first` of the scratch memory.
///
/// # Safety
/// `arguments` are those of a kernel that `Caller::call` has started, and that waits for this.
unsafe fn rescue<T: Real>(arguments: *const i64, first: usize, terms: &[Vector], lanes: usize) {
    // SAFETY: `Caller::call` has made its `Call` the context, and does not touch it until the kernel returns.
    let call = unsafe { &mut *(*arguments.add(abi::CONTEXT) as *mut Call) };
    let kernel = call.kernel;
    let accumulator = kernel
        .accumulators()
        .find(|accumulator| accumulator.first == first && accumulator.reduction == Reduction::Sum)
        .expect("a request names an accumulator");
    let total = call.totals.as_mut().map(|all| &mut all[accumulator.total]);
    let Some(Total::Sum(sum)) = total else {
        unreachable!("only a sum that is kept has an alarm")
    };
    // SAFETY: these vectors of the scratch memory are that sum's, and the kernel waits.
    let vectors = unsafe {
        let scratch = *arguments.add(abi::SCRATCH) as *mut Vector;
        std::slice::from_raw_parts_mut(scratch.add(first), OF_A_SUM)
    };
    accumulators::rescue::<T>(vectors, sum, terms, lanes, kernel.denormals);
}
