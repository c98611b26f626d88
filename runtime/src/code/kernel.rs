//! Calls a loaded kernel as `abi` says, and serves its requests.

use std::marker::PhantomData;

use stencilc_compiler::backend::abi::{self, HelpRequest, REQUEST_VECTORS, Stretch, VECTOR_BYTES};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::machine::LINE_BYTES;
use stencilc_compiler::plan::Plan;
use stencilc_compiler::program::{Denormals, Op, Real, Reduction};
use stencilc_compiler::region::{AXES, Region};
use stencilc_compiler::schedule::Slot;
use stencilc_compiler::total::Total;
use stencilc_compiler::traversal::for_each_strip;
use stencilc_compiler::vector::accumulators::{OF_A_SUM, vectors_of};

use crate::code::accumulators::{self, Vector};
use crate::code::control_word::{self, Service};

pub struct LoadedKernel {
    /// Of its loop nest.
    pub address: usize,
    pub denormals: Denormals,
    /// The points of a turn.
    pub turn: f64,
    pub preloads: u8,
    /// In the order of its arguments.
    pub buffers: Vec<Slot>,
    /// In the order of its accumulators, each with its place among its segment's reductions.
    pub reductions: Vec<(Reduction, usize)>,
}

impl LoadedKernel {
    /// Each reduction with its place and its first accumulator.
    fn accumulators(&self) -> impl Iterator<Item = (Reduction, usize, usize)> {
        self.reductions.iter().scan(0, |next, &(reduction, place)| {
            Some((
                reduction,
                place,
                std::mem::replace(next, *next + vectors_of(reduction)),
            ))
        })
    }
}

/// One worker's memory for calls.
pub struct Caller {
    arguments: Vec<i64>,
    scratch: Vec<Vector>,
    /// What the arguments point into, and the bytes of it for each point.
    stretches: Vec<Stretch>,
    pace: f64,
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
        let scratch = vec![Vector::default(); scratch_bytes.div_ceil(VECTOR_BYTES) + 2];
        Caller {
            arguments,
            scratch,
            stretches: Vec::new(),
            pace: 0.0,
        }
    }

    /// The calls that follow ask for the stretches that `fill` leaves in the list. It returns the bytes to ask for at
    /// each point that they compute.
    pub fn preload(&mut self, fill: impl FnOnce(&mut Vec<Stretch>) -> f64) {
        let pace = fill(&mut self.stretches);
        let list = self.stretches.as_ptr_range();
        self.arguments[abi::STRETCH..abi::PACE].copy_from_slice(&[
            0,
            0,
            list.start as i64,
            list.end as i64,
        ]);
        self.pace = pace;
    }

    /// `origin` gives the address that the point (0, 0, 0) of a slot has or would have.
    ///
    /// # Safety
    /// The kernel was loaded for this CPU and with this scratch memory in mind. On `region` it stays inside those
    /// buffers and their slack, and no other thread writes what it reads or touches what it writes.
    pub unsafe fn call<T: Real>(
        &mut self,
        mut call: Call,
        origin: impl Fn(Slot) -> *mut T,
        region: &Region,
    ) {
        let Call {
            kernel,
            plan,
            layout,
            uniforms,
            ..
        } = call;
        for (reduction, place, first) in kernel.accumulators() {
            let total = call.totals.as_ref().map(|totals| &totals[place]);
            accumulators::open::<T>(&mut self.scratch[first..], reduction, total);
        }
        self.arguments[abi::UNIFORMS] = uniforms.as_ptr() as i64;
        self.arguments[abi::SCRATCH] = self.scratch.as_mut_ptr() as i64;
        self.arguments[abi::HELP] = control_word::service_entry::<Help<T>>() as i64;
        self.arguments[abi::CONTEXT] = &raw mut call as i64;
        for (argument, &slot) in self.arguments[abi::BUFFERS..]
            .iter_mut()
            .zip(&kernel.buffers)
        {
            *argument = origin(slot) as i64;
        }
        let is_resting = self.arguments[abi::STRETCH + 1] == abi::RESTING;
        let pace = (self.pace * kernel.turn)
            .ceil()
            .min(f64::from(kernel.preloads) * LINE_BYTES as f64);
        self.arguments[abi::PACE] = if is_resting { 0 } else { pace as i64 };
        let word = control_word::word(kernel.denormals);
        for_each_strip(region, plan, layout, |strip| {
            self.arguments[abi::LO..][..AXES].copy_from_slice(&strip.lo);
            self.arguments[abi::HI..][..AXES].copy_from_slice(&strip.hi);
            // SAFETY: the arguments follow `abi`, and the caller vouches for the rest.
            unsafe { control_word::call_kernel(self.arguments.as_mut_ptr(), kernel.address, word) };
        });
        let Some(totals) = call.totals else { return };
        for (_, place, first) in kernel.accumulators() {
            accumulators::close::<T>(&self.scratch[first..], &mut totals[place], kernel.denormals);
        }
    }
}

struct Help<T>(PhantomData<T>);

impl<T: Real> Service for Help<T> {
    unsafe fn serve(arguments: *const i64, request: u64, vectors: *mut u8, lanes: u64) {
        // SAFETY: `Caller::call` waits for the kernel with its `Call` as the context. The vectors of a request lie in
        // the scratch memory, after the accumulators.
        let (call, scratch, vectors) = unsafe {
            let call = &mut *(*arguments.add(abi::CONTEXT) as *mut Call);
            (
                call,
                *arguments.add(abi::SCRATCH) as *mut Vector,
                &mut *vectors.cast::<[Vector; REQUEST_VECTORS]>(),
            )
        };
        let lanes = lanes as usize;
        match HelpRequest::from_word(request) {
            HelpRequest::Patch(function) => {
                let given = *vectors;
                Op::Patch(function).apply_to::<T>(
                    &mut vectors[3].lanes_mut()[..lanes],
                    given.each_ref().map(Vector::lanes),
                );
            }
            HelpRequest::Rescue { first, terms } => {
                let (kernel, first) = (call.kernel, first as usize);
                let place = kernel
                    .accumulators()
                    .find_map(|(_, place, start)| (start == first).then_some(place));
                let total = call
                    .totals
                    .as_deref_mut()
                    .zip(place)
                    .map(|(totals, place)| &mut totals[place]);
                let Some(Total::Sum(sum)) = total else {
                    unreachable!("only a sum that is kept has an alarm")
                };
                // SAFETY: these are that sum's accumulators, and the kernel waits.
                let own = unsafe { std::slice::from_raw_parts_mut(scratch.add(first), OF_A_SUM) };
                accumulators::rescue::<T>(
                    own,
                    sum,
                    &vectors[..terms.into()],
                    lanes,
                    kernel.denormals,
                );
            }
        }
    }
}
