//! A compiled program whose kernels are loaded and whose walk is laid out.

use std::sync::Mutex;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_entity::PrimaryMap;
use cranelift_jit::{JITBuilder, JITModule};
use stencilc_compiler::backend::{Defined, Listings, define_kernels};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::machine::Isa;
use stencilc_compiler::plan::walk::Walk;
use stencilc_compiler::plan::{Backend, Plan};
use stencilc_compiler::program::{Denormals, Offset, Offsets, Reduction};
use stencilc_compiler::region::{AXES, Axis, Region, by_axis};
use stencilc_compiler::schedule::{Kernel, Schedule, Sweep, SweepId};
use stencilc_compiler::vector;
use stencilc_compiler::{Compiled, Planned};

use crate::control::denormals;
use crate::error::Error;
use crate::ghosts::GhostCells;
use crate::host;
use crate::kernel::LoadedKernel;

/// One segment.
pub(crate) struct Loaded {
    pub kernels: Vec<LoadedKernel>,
    /// Each with its statement, in the order of those.
    pub reductions: Vec<(Reduction, usize)>,
    pub walk: Walk,
}

pub struct Executable {
    compiled: Compiled,
    pub(crate) segments: Vec<Loaded>,
    pub(crate) scratch_bytes: usize,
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
        let isa = host::isa();
        let is_too_wide = |plan: &&Plan| {
            plan.backend == Backend::Native
                && (!matches!(isa, Isa::Avx2 | Isa::Avx512) || plan.simd_bits > isa.widest_bits())
        };
        if let Some(plan) = compiled.segments.iter().map(|segment| &segment.plan).find(is_too_wide) {
            return Err(Error::Code(format!("it cannot run {}-bit vectors", plan.simd_bits)));
        }
        let (mut code, layout) = (Code::new()?, &compiled.layout);
        let define = |Planned { schedule, plan, .. }: &Planned| match plan.backend {
            Backend::Reference => Ok(Vec::new()),
            Backend::Native | Backend::Cranelift => define_kernels(schedule, plan, layout, code.module(), None),
        };
        let defined: Vec<_> = compiled.segments.iter().map(define).collect::<Result<_, _>>().map_err(failed)?;
        code.module().finalize_definitions().map_err(failed)?;
        let load = |(planned, defined): (_, &Vec<_>)| {
            Loaded::new(planned, layout, denormals(&compiled.program), defined, code.module())
        };
        let cells = |ghosts| GhostCells::new(ghosts, layout, &compiled.program.grid);
        Ok(Executable {
            segments: compiled.segments.iter().zip(&defined).map(load).collect::<Result<_, _>>()?,
            scratch_bytes: defined.iter().flatten().map(|defined| defined.scratch_bytes).max().unwrap_or(0),
            ghosts: compiled.segments[0].schedule.ghosts.iter().map(cells).collect(),
            compiled,
            _code: Mutex::new(code),
        })
    }

    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }
}

impl Loaded {
    fn new(
        planned: &Planned,
        layout: &Layout,
        denormals: Denormals,
        defined: &[Defined],
        module: &JITModule,
    ) -> Result<Loaded, Error> {
        let Planned { schedule, plan, .. } = planned;
        let mut reductions: Vec<_> = schedule.kernels.iter().flat_map(|kernel| kernel.body.reductions()).collect();
        reductions.sort_by_key(|&(_, statement)| statement);
        reductions.dedup();
        let place = |(own, statement)| (own, reductions.partition_point(|&(_, other)| other < statement));
        let load = |(defined, kernel): (&Defined, &Kernel)| {
            let (buffers, reductions) = (vector::buffers(&kernel.body), kernel.body.reductions().map(place).collect());
            LoadedKernel {
                address: module.get_finalized_function(defined.function) as usize,
                denormals,
                buffers,
                reductions,
            }
        };
        let kernels = defined.iter().zip(&schedule.kernels).map(load).collect();
        let walk = Walk::new(plan, schedule, layout);
        check_bounds(schedule, layout, &walk)?;
        Ok(Loaded { kernels, reductions, walk })
    }
}

/// Offsets that reach as far on each axis as any of a sweep's do.
fn outermost_offsets(sweep: &Sweep, schedule: &Schedule) -> Vec<Offsets> {
    let (loads, _) = schedule.loads_and_stores(sweep);
    let mut outermost = vec![Offsets::NONE];
    for axis in Axis::all() {
        for fixed in [false, true] {
            let along = || {
                loads
                    .iter()
                    .map(|(_, offsets)| offsets.0[axis])
                    .filter(|offset| matches!(offset, Offset::At(_)) == fixed)
            };
            let only = |offset| Offsets(by_axis(|other| if other == axis { offset } else { Offset::By(0) }));
            outermost.extend([along().min(), along().max()].into_iter().flatten().map(only));
        }
    }
    outermost
}

/// Proves that every piece of the walk stays inside its patch and that patch's margin. Kernel calls rely on this.
fn check_bounds(schedule: &Schedule, &Layout { margin, .. }: &Layout, walk: &Walk) -> Result<(), Error> {
    let offsets: PrimaryMap<SweepId, _> =
        schedule.sweeps.values().map(|sweep| outermost_offsets(sweep, schedule)).collect();
    let everywhere = Region { lo: [i64::MIN / 2; AXES], hi: [i64::MAX / 2; AXES] };
    for piece in walk.phases.iter().flatten().flat_map(|task| &task.pieces) {
        let sweep = &schedule.sweeps[piece.sweep];
        let region = piece.within(&everywhere, &sweep.region, &schedule.grid).unwrap_or_default();
        let stored = piece.patch.region.shifted(margin).hull(&piece.patch.region.shifted(margin.map(|margin| -margin)));
        if !offsets[piece.sweep].iter().all(|offsets| stored.contains(&offsets.reach(&region))) {
            return Err(Error::Code(format!(
                "a sweep on {region} would leave its buffers, which is a bug in stencilc"
            )));
        }
    }
    Ok(())
}

fn listings(compiled: &Compiled) -> Result<Listings, Error> {
    let mut listings = Listings::default();
    let mut code = Code::new()?;
    for Planned { schedule, plan, .. } in &compiled.segments {
        define_kernels(schedule, plan, &compiled.layout, code.module(), Some(&mut listings)).map_err(failed)?;
    }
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
