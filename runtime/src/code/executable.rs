//! A compiled program whose kernels are loaded and whose walk is laid out.

use std::sync::Mutex;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_entity::PrimaryMap;
use cranelift_jit::{JITBuilder, JITModule};
use stencilc_compiler::backend::{Defined, Library, Listings, define_kernels};
use stencilc_compiler::layout::Layout;
use stencilc_compiler::machine::Isa;
use stencilc_compiler::plan::{Backend, ExecutorKind, Plan};
use stencilc_compiler::program::Reduction;
use stencilc_compiler::schedule::{Kernel, Schedule, Slot};
use stencilc_compiler::traversal::wavefront::{Slab, Wavefront};
use stencilc_compiler::traversal::{Piece, time_tiled::TimeTiling};
use stencilc_compiler::vector;
use stencilc_compiler::{Compiled, Planned};

use crate::code::bounds::check_bounds;
use crate::code::control_word::denormals;
use crate::code::kernel::LoadedKernel;
use crate::error::Error;
use crate::host;
use crate::storage::ghosts::GhostCells;

/// One segment.
pub(crate) struct Loaded {
    pub kernels: Vec<LoadedKernel>,
    /// Each with its statement, in the order of those.
    pub reductions: Vec<(Reduction, usize)>,
    /// Empty if the segment is ordered.
    pub walk: TimeTiling,
    pub ordered: Option<Ordered>,
}

/// What an ordered segment has besides.
pub(crate) struct Ordered {
    pub march: Wavefront,
    /// For each leg, those of its slab.
    pub kernels: Vec<Vec<LoadedKernel>>,
    /// Whether a slot is in the same place for all columns of a worker, and so stays in its caches.
    pub moves: PrimaryMap<Slot, bool>,
}

/// The code of a segment, in a module that is not finished yet.
#[derive(Default)]
struct Definitions {
    kernels: Vec<Defined>,
    march: Option<Wavefront>,
    /// For each leg.
    in_slabs: Vec<Vec<Defined>>,
}

impl Definitions {
    fn new(
        compiled: &Compiled,
        Planned { schedule, plan, .. }: &Planned,
        (code, library): (&mut Code, &mut Library),
        mut listings: Option<&mut Listings>,
    ) -> Result<Definitions, Error> {
        let mut define = |schedule: &Schedule, plan: &Plan, layouts: &[Layout]| {
            define_kernels(
                schedule,
                plan,
                layouts,
                code.module(),
                library,
                listings.as_deref_mut(),
            )
            .map_err(failed)
        };
        let (kernels, owned) = (
            define(schedule, plan, &compiled.layouts)?,
            compiled.shares.places(compiled.rank, schedule),
        );
        let march = schedule
            .is_ordered()
            .then(|| Wavefront::new(plan, schedule, compiled.layout(), owned));
        let slabs = march.iter().flat_map(|march| &march.slabs);
        let in_slabs = slabs.map(|slab| {
            slab.as_ref().map_or(Ok(Vec::new()), |own| {
                define(&own.schedule, &own.plan, std::slice::from_ref(&own.layout))
            })
        });
        Ok(Definitions {
            kernels,
            in_slabs: in_slabs.collect::<Result<_, _>>()?,
            march,
        })
    }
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
        let verify = (
            "enable_verifier",
            if cfg!(debug_assertions) {
                "true"
            } else {
                "false"
            },
        );
        wanted
            .into_iter()
            .chain([verify])
            .try_for_each(|(name, value)| flags.set(name, value))
            .map_err(failed)?;
        let isa = cranelift_native::builder()
            .map_err(failed)?
            .finish(settings::Flags::new(flags))
            .map_err(failed)?;
        Ok(Code(Some(JITModule::new(JITBuilder::with_isa(
            isa,
            cranelift_module::default_libcall_names(),
        )))))
    }

    fn module(&mut self) -> &mut JITModule {
        self.0
            .as_mut()
            .expect("the module is there until it is dropped")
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
        if let Some(plan) = compiled
            .segments
            .iter()
            .map(|segment| &segment.plan)
            .find(is_too_wide)
        {
            return Err(Error::Code(format!(
                "it cannot run {}-bit vectors",
                plan.simd_bits
            )));
        }
        let (mut code, mut library) = (Code::new()?, Library::default());
        let define = |planned: &Planned| match compiled.executor {
            ExecutorKind::Interpreter => Ok(Definitions::default()),
            ExecutorKind::Engine => {
                Definitions::new(&compiled, planned, (&mut code, &mut library), None)
            }
        };
        let defined: Vec<_> = compiled
            .segments
            .iter()
            .map(define)
            .collect::<Result<_, _>>()?;
        let all = defined
            .iter()
            .flat_map(|own| own.in_slabs.iter().flatten().chain(&own.kernels));
        let scratch_bytes = all.map(|defined| defined.scratch_bytes).max().unwrap_or(0);
        code.module().finalize_definitions().map_err(failed)?;
        let load = |(planned, defined)| Loaded::new(&compiled, planned, defined, code.module());
        let cells = |(ghosts, layout)| GhostCells::new(ghosts, layout, &compiled.program.grid);
        Ok(Executable {
            segments: compiled
                .segments
                .iter()
                .zip(defined)
                .map(load)
                .collect::<Result<_, _>>()?,
            scratch_bytes,
            ghosts: compiled.segments[0]
                .schedule
                .ghosts
                .iter()
                .zip(&compiled.layouts)
                .map(cells)
                .collect(),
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
        compiled: &Compiled,
        planned: &Planned,
        defined: Definitions,
        module: &JITModule,
    ) -> Result<Loaded, Error> {
        let (schedule, denormals) = (&planned.schedule, denormals(&compiled.program));
        let mut reductions: Vec<_> = schedule
            .kernels
            .iter()
            .flat_map(|kernel| kernel.body.reductions())
            .collect();
        reductions.sort_by_key(|&(_, statement)| statement);
        reductions.dedup();
        let place = |(own, statement)| {
            (
                own,
                reductions.partition_point(|&(_, other)| other < statement),
            )
        };
        let load = |(defined, kernel): (&Defined, &Kernel)| {
            let (buffers, reductions) = (
                vector::buffers(&kernel.body),
                kernel.body.reductions().map(place).collect(),
            );
            let shape = planned
                .plan
                .shape_of(kernel, schedule, compiled.program.precision);
            LoadedKernel {
                turn: shape.turn_points() as f64,
                preloads: shape.preloads,
                address: module.get_finalized_function(defined.function) as usize,
                denormals,
                buffers,
                reductions,
            }
        };
        let kernels = defined
            .kernels
            .iter()
            .zip(&schedule.kernels)
            .map(load)
            .collect();
        let walk = if schedule.is_ordered() {
            TimeTiling::default()
        } else {
            compiled.walk(planned)
        };
        check_bounds(
            schedule,
            &compiled.layouts,
            walk.phases
                .iter()
                .flatten()
                .flat_map(|task| &task.pieces)
                .copied(),
        )?;
        let Some(march) = defined.march else {
            return Ok(Loaded {
                kernels,
                reductions,
                walk,
                ordered: None,
            });
        };

        let whole =
            |(sweep, region)| Piece::plain(sweep, schedule.sweeps[sweep].lattice.places(region));
        check_bounds(
            schedule,
            &compiled.layouts,
            schedule
                .sweeps
                .keys()
                .zip(&march.regions)
                .filter(|(_, region)| !region.is_empty())
                .map(whole),
        )?;
        let of_slab = |(defined, slab): (&Vec<Defined>, &Option<Slab>)| {
            defined
                .iter()
                .zip(slab.iter().flat_map(|slab| &slab.schedule.kernels))
                .map(load)
                .collect()
        };
        let in_slabs = defined
            .in_slabs
            .iter()
            .zip(&march.slabs)
            .map(of_slab)
            .collect();
        let moves = schedule
            .buffers
            .keys()
            .map(|slot| schedule.stays_in_place(slot))
            .collect();
        Ok(Loaded {
            kernels,
            reductions,
            walk,
            ordered: Some(Ordered {
                march,
                kernels: in_slabs,
                moves,
            }),
        })
    }

    pub fn all_kernels(&self) -> impl Iterator<Item = &LoadedKernel> {
        self.kernels.iter().chain(
            self.ordered
                .iter()
                .flat_map(|ordered| ordered.kernels.iter().flatten()),
        )
    }
}

fn listings(compiled: &Compiled) -> Result<Listings, Error> {
    let mut listings = Listings::default();
    let (mut code, mut library) = (Code::new()?, Library::default());
    for planned in &compiled.segments {
        Definitions::new(
            compiled,
            planned,
            (&mut code, &mut library),
            Some(&mut listings),
        )?;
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
