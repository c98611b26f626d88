//! A compiled program whose kernels are loaded and whose walk is laid out.

use std::sync::Mutex;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use stencilc_compiler::Compiled;
use stencilc_compiler::backend::{Listings, define_kernels};
use stencilc_compiler::model::machine::Isa;
use stencilc_compiler::plan::Backend;
use stencilc_compiler::plan::walk::Walk;
use stencilc_compiler::program::{Offset, Offsets, Reduction};
use stencilc_compiler::region::{AXES, Region};
use stencilc_compiler::schedule::{Kernel, Slot, Work};
use stencilc_compiler::vector;

use crate::ghosts::GhostCells;
use crate::{Error, host};

pub(crate) struct LoadedKernel {
    pub function: unsafe extern "C" fn(*const i64),
    /// In the order of its arguments.
    pub buffers: Vec<Slot>,
    pub reductions: Vec<(Reduction, usize)>,
}

pub struct Executable {
    compiled: Compiled,
    pub(crate) kernels: Vec<LoadedKernel>,
    pub(crate) scratch_bytes: usize,
    pub(crate) walk: Walk,
    /// For each class of buffers.
    pub(crate) ghosts: Vec<GhostCells>,
    _code: Mutex<Code>,
}

/// Frees the code pages when dropped.
struct Code(Option<JITModule>);

impl Code {
    fn new() -> Result<Code, Error> {
        let mut flags = settings::builder();
        // The vector IR is optimised already, and folding constants again could change a point's bits.
        let wanted = [
            ("opt_level", "none"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
        ];
        let verify = ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" });
        wanted.into_iter().chain([verify]).try_for_each(|(name, value)| flags.set(name, value)).map_err(failed)?;
        let isa = cranelift_native::builder().map_err(failed)?.finish(settings::Flags::new(flags)).map_err(failed)?;
        Ok(Code(Some(JITModule::new(JITBuilder::with_isa(isa, cranelift_module::default_libcall_names())))))
    }

    fn module(&mut self) -> &mut JITModule {
        self.0.as_mut().expect("the module is there until it is dropped")
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: kernels are only called through a borrow of the `Executable` that owns this.
            unsafe { module.free_memory() };
        }
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Code(cause.to_string())
}

impl Executable {
    pub fn new(compiled: Compiled) -> Result<Executable, Error> {
        let (plan, isa) = (&compiled.plan, host::isa());
        if plan.backend == Backend::Native
            && (!matches!(isa, Isa::Avx2 | Isa::Avx512) || plan.simd_bits > isa.widest_bits())
        {
            return Err(Error::Code(format!("it cannot run {}-bit vectors", plan.simd_bits)));
        }
        let mut code = Code::new()?;
        let defined = match plan.backend {
            Backend::Reference => Vec::new(),
            Backend::Native | Backend::Cranelift => define_kernels(&compiled, code.module(), None).map_err(failed)?,
        };
        code.module().finalize_definitions().map_err(failed)?;
        let mut kernels = Vec::new();
        for (defined, kernel) in defined.iter().zip(&compiled.schedule.kernels) {
            let address = code.module().get_finalized_function(defined.function);
            // SAFETY: a loop nest has this signature and the host's calling convention.
            let function = unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(*const i64)>(address) };
            kernels.push(LoadedKernel {
                function,
                buffers: vector::buffers(&kernel.body),
                reductions: kernel.body.reductions().collect(),
            });
        }
        let walk = Walk::new(plan, &compiled.schedule, &compiled.layout);
        check_bounds(&compiled, &walk)?;
        Ok(Executable {
            kernels,
            scratch_bytes: defined.iter().map(|defined| defined.scratch_bytes).max().unwrap_or(0),
            walk,
            ghosts: compiled.schedule.ghosts.iter().map(|ghosts| GhostCells::new(ghosts, &compiled.layout)).collect(),
            compiled,
            _code: Mutex::new(code),
        })
    }

    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }
}

/// Offsets that reach as far on each axis as any of the kernel's do.
fn outermost_offsets(kernel: &Kernel) -> Vec<Offsets> {
    let mut outermost = vec![Offsets::NONE];
    for axis in 0..AXES {
        for fixed in [false, true] {
            let along = || {
                kernel
                    .body
                    .loads()
                    .map(|(_, offsets)| offsets.0[axis])
                    .filter(|offset| matches!(offset, Offset::At(_)) == fixed)
            };
            let only =
                |offset| Offsets(std::array::from_fn(|other| if other == axis { offset } else { Offset::By(0) }));
            outermost.extend([along().min(), along().max()].into_iter().flatten().map(only));
        }
    }
    outermost
}

/// Proves that every piece of the walk stays inside its patch and that patch's margin. Kernel calls rely on this.
fn check_bounds(compiled: &Compiled, walk: &Walk) -> Result<(), Error> {
    let (schedule, margin) = (&compiled.schedule, compiled.layout.margin);
    let offsets: Vec<_> = schedule.kernels.iter().map(outermost_offsets).collect();
    let everywhere = Region { lo: [i64::MIN / 2; AXES], hi: [i64::MAX / 2; AXES] };
    for piece in walk.phases.iter().flatten().flat_map(|task| &task.pieces) {
        let sweep = &schedule.sweeps[piece.sweep as usize];
        let region = piece.within(&everywhere, &sweep.region, &schedule.grid).unwrap_or_default();
        let stored = piece.patch.region.shifted(margin).hull(&piece.patch.region.shifted(margin.map(|margin| -margin)));
        let offsets = if let Work::Compute(kernel) = sweep.work { &offsets[kernel][..] } else { &[Offsets::NONE] };
        if !offsets.iter().all(|offsets| stored.contains(&offsets.reach(&region))) {
            return Err(Error::Code(format!(
                "a sweep on {region} would leave its buffers, which is a bug in stencilc"
            )));
        }
    }
    Ok(())
}

fn listings(compiled: &Compiled) -> Result<Listings, Error> {
    let mut listings = Listings::default();
    define_kernels(compiled, Code::new()?.module(), Some(&mut listings)).map_err(failed)?;
    Ok(listings)
}

/// What Cranelift is given.
pub fn clif_text(compiled: &Compiled) -> Result<String, Error> {
    Ok(listings(compiled)?.clif)
}

/// The machine code, decoded. Nothing is run, so it may be for a wider CPU than this one.
pub fn asm_text(compiled: &Compiled) -> Result<String, Error> {
    Ok(listings(compiled)?.asm)
}
