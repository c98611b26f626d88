//! A compiled program whose kernels are loaded and whose traversals are laid out.

use std::sync::Mutex;

use cranelift_jit::JITModule;
use stencilc_compiler::backend::{Defined, Library, Listings, define_kernels};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::machine::Isa;
use stencilc_compiler::plan::{Backend, ExecutorKind, Plan};
use stencilc_compiler::program::{Program, Reduction};
use stencilc_compiler::schedule::Schedule;
use stencilc_compiler::traversal::Traversal;
use stencilc_compiler::vector::{self, RowShape};
use stencilc_compiler::{Compiled, Planned};

use super::bounds::check_bounds;
use super::control_word::denormals;
use super::jit::{JitCode, code_error};
use super::kernel::LoadedKernel;
use crate::error::Error;
use crate::host;
use crate::storage::ghosts::GhostCells;

pub struct Executable {
    compiled: Compiled,
    /// One for each segment, or none for the interpreter.
    pub(crate) segments: Vec<LoadedSegment>,
    /// The most that any kernel needs of its worker.
    pub(crate) scratch_bytes: usize,
    /// For each class of buffers.
    pub(crate) ghosts: Vec<GhostCells>,
    /// Keeps the kernels alive. The mutex is never locked, and only lets threads share the executable.
    _code: Mutex<JitCode>,
}

pub(crate) struct LoadedSegment {
    /// Its pieces stay inside their buffers.
    pub traversal: Traversal,
    /// One for each kernel of the schedule.
    pub kernels: Vec<LoadedKernel>,
    /// For each entry of [`Traversal::slabs`], the kernels of that slab.
    pub slab_kernels: Vec<Vec<LoadedKernel>>,
    /// Each with its statement, in the order of those.
    pub reductions: Vec<(Reduction, usize)>,
}

impl Executable {
    pub fn new(compiled: Compiled) -> Result<Executable, Error> {
        check_host(&compiled)?;
        let mut code = JitCode::new()?;
        // No other executor calls this code.
        let defined = if compiled.executor == ExecutorKind::Engine {
            define_segments(&compiled, &mut code, None)?
        } else {
            Vec::new()
        };
        // Only now do the functions get their addresses.
        code.module().finalize_definitions().map_err(code_error)?;
        let mut segments = Vec::new();
        let mut scratch_bytes = 0;
        for (planned, defined) in compiled.segments.iter().zip(defined) {
            scratch_bytes = scratch_bytes.max(defined.scratch_bytes());
            segments.push(defined.load(&compiled, planned, code.module())?);
        }
        let mut ghosts = Vec::new();
        let classes = &compiled.segments[0].schedule.ghosts;
        for (class, layout) in classes.iter().zip(&compiled.layouts) {
            ghosts.push(GhostCells::new(class, layout, &compiled.program.grid));
        }
        Ok(Executable {
            compiled,
            segments,
            scratch_bytes,
            ghosts,
            _code: Mutex::new(code),
        })
    }

    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }
}

impl LoadedSegment {
    pub fn all_kernels(&self) -> impl Iterator<Item = &LoadedKernel> {
        self.slab_kernels.iter().flatten().chain(&self.kernels)
    }
}

/// Refuses plans that were made for a CPU with wider vectors than this one's.
fn check_host(compiled: &Compiled) -> Result<(), Error> {
    let isa = host::isa();
    let runs_native_code = matches!(isa, Isa::Avx2 | Isa::Avx512);
    for Planned { plan, .. } in &compiled.segments {
        let bits = plan.simd_bits;
        if plan.backend == Backend::Native && (!runs_native_code || bits > isa.widest_bits()) {
            return Err(Error::Code(format!("it cannot run {bits}-bit vectors")));
        }
    }
    Ok(())
}

/// A [`LoadedSegment`] whose functions are in a module that is not finished yet.
struct DefinedSegment {
    traversal: Traversal,
    kernels: Vec<Defined>,
    slab_kernels: Vec<Vec<Defined>>,
}

fn define_segments(
    compiled: &Compiled,
    code: &mut JitCode,
    mut listings: Option<&mut Listings>,
) -> Result<Vec<DefinedSegment>, Error> {
    let mut library = Library::default();
    let mut define = |schedule: &Schedule, plan: &Plan, shapes: &[RowShape], layouts: &[Layout]| {
        let module = code.module();
        let listings = listings.as_deref_mut();
        define_kernels(
            schedule,
            plan,
            shapes,
            layouts,
            module,
            &mut library,
            listings,
        )
        .map_err(code_error)
    };
    let mut segments = Vec::new();
    for planned in &compiled.segments {
        let kernels = define(
            &planned.schedule,
            &planned.plan,
            &planned.shapes(),
            &compiled.layouts,
        )?;
        let traversal = compiled.traversal(planned);
        let mut slab_kernels = Vec::new();
        for slab in traversal.slabs() {
            slab_kernels.push(match slab {
                Some(slab) => define(
                    &slab.schedule,
                    &slab.plan,
                    &slab.plan.shapes(&slab.schedule, slab.schedule.precision),
                    std::slice::from_ref(&slab.layout),
                )?,
                None => Vec::new(),
            });
        }
        segments.push(DefinedSegment {
            traversal,
            kernels,
            slab_kernels,
        });
    }
    Ok(segments)
}

impl DefinedSegment {
    fn scratch_bytes(&self) -> usize {
        let all = self.slab_kernels.iter().flatten().chain(&self.kernels);
        all.map(|kernel| kernel.scratch_bytes).max().unwrap_or(0)
    }

    /// `module` has been finished.
    fn load(
        self,
        compiled: &Compiled,
        planned: &Planned,
        module: &JITModule,
    ) -> Result<LoadedSegment, Error> {
        let schedule = &planned.schedule;
        check_bounds(schedule, &compiled.layouts, self.traversal.pieces())?;
        let mut reductions = Vec::new();
        for kernel in &schedule.kernels {
            reductions.extend(kernel.body.reductions());
        }
        reductions.sort_by_key(|&(_, statement)| statement);
        reductions.dedup();

        let loader = KernelLoader {
            module,
            program: &compiled.program,
            reductions: &reductions,
        };
        let mut slab_kernels = Vec::new();
        for (slab, defined) in self.traversal.slabs().iter().zip(&self.slab_kernels) {
            slab_kernels.push(match slab {
                Some(slab) => loader.load(&slab.schedule, defined),
                None => Vec::new(),
            });
        }
        Ok(LoadedSegment {
            kernels: loader.load(schedule, &self.kernels),
            traversal: self.traversal,
            slab_kernels,
            reductions,
        })
    }
}

struct KernelLoader<'a> {
    module: &'a JITModule,
    program: &'a Program,
    /// See [`LoadedSegment::reductions`].
    reductions: &'a [(Reduction, usize)],
}

impl KernelLoader<'_> {
    /// `defined` has the code of each of the schedule's kernels.
    fn load(&self, schedule: &Schedule, defined: &[Defined]) -> Vec<LoadedKernel> {
        let mut kernels = Vec::new();
        for (kernel, defined) in schedule.kernels.iter().zip(defined) {
            let mut reductions = Vec::new();
            for (reduction, statement) in kernel.body.reductions() {
                let index = self.reductions.partition_point(|&(_, of)| of < statement);
                reductions.push((reduction, index));
            }
            kernels.push(LoadedKernel {
                address: self.module.get_finalized_function(defined.function) as usize,
                precision: schedule.precision,
                denormals: denormals(self.program),
                turn: defined.shape.turn_points() as f64,
                preloads: defined.shape.preloads,
                buffers: vector::buffers(&kernel.body),
                reductions,
            });
        }
        kernels
    }
}

fn listings(compiled: &Compiled) -> Result<Listings, Error> {
    let mut listings = Listings::default();
    define_segments(compiled, &mut JitCode::new()?, Some(&mut listings))?;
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
