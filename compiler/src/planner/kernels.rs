//! The values of the knobs that shape a kernel's code in any traversal.

use super::choice::{Choice, list_of};
use super::scope::SegmentScope;
use crate::machine::Isa;
use crate::model::Model;
use crate::plan::{Backend, MAX_TRIED_OPERATIONS, REGISTER_BLOCKS, Request};
use crate::region::{Point, X};
use crate::vector::is_narrow;

/// The operations of a register block of all kernels, where Cranelift has to compile them. It is slow.
const MAX_UNROLLED_BY_CRANELIFT: usize = 64;

/// In bits, the widest first.
pub fn widths(
    request: &Request,
    model: &Model,
    notes: &mut Vec<String>,
) -> Result<Vec<u32>, String> {
    let widest = widest_usable(request, model);
    if let Some(bits) = request.simd_bits
        && bits > widest
    {
        return Err(format!(
            "this CPU cannot run `--simd {bits}`: its widest usable vectors have {widest} bits"
        ));
    }
    if request.is_for_the_interpreter() {
        return Ok(vec![0]);
    }
    match (request.backend, request.simd_bits) {
        (Some(Backend::Cranelift), bits) => {
            if bits.is_some_and(|bits| bits > 128) {
                notes.push("Cranelift has no vectors above 128 bits, so 128 are used".into());
            }
            Ok(vec![bits.unwrap_or(128).min(128)])
        }
        (Some(Backend::Native), None) if widest < 256 => {
            Err("`--backend native` needs a CPU with AVX2".into())
        }
        (backend, Some(bits)) => {
            if backend.is_some() && bits <= 128 {
                let note = "the native emitter makes only 256 and 512 bits, so Cranelift compiles this width";
                notes.push(note.into());
            }
            Ok(vec![bits])
        }
        (_, None) if widest > 256 => Ok(vec![widest, 256]),
        (_, None) => Ok(vec![widest]),
    }
}

/// The bits that the modelled machine has, and the host too if the code is to run.
fn widest_usable(request: &Request, model: &Model) -> u32 {
    let modelled = model.machine.isa.widest_bits();
    match request.host {
        None => modelled,
        // AVX without FMA is modelled, but not emitted.
        Some(Isa::Avx) => modelled.min(128),
        Some(host) => modelled.min(host.widest_bits()),
    }
}

pub fn shuffles(scope: SegmentScope) -> Vec<Choice> {
    let SegmentScope { asked, model, .. } = scope;
    let can_shuffle = scope.is_native && matches!(model.machine.isa, Isa::Avx2 | Isa::Avx512);
    let is_worth_trying = !asked.is_plain && model.schedule.operations() <= MAX_TRIED_OPERATIONS;
    let values = match asked.request.shuffles {
        Some(shuffles) => vec![shuffles && can_shuffle],
        None if can_shuffle && is_worth_trying => vec![false, true],
        None => vec![false],
    };
    list_of(values, Choice::Shuffles)
}

pub fn register_blocks(scope: SegmentScope) -> Vec<Choice> {
    if let Some(unroll) = scope.asked.unroll {
        return vec![Choice::Unroll(unroll)];
    }
    let mut unrolls = if scope.asked.is_plain {
        plain_unrolls(scope.model)
    } else if scope.is_native {
        REGISTER_BLOCKS[scope.first_axis()].to_vec()
    } else {
        REGISTER_BLOCKS[X].to_vec()
    };
    let most = if scope.is_native {
        MAX_TRIED_OPERATIONS
    } else {
        MAX_UNROLLED_BY_CRANELIFT
    };
    let smallest = unrolls[0];
    let operations = scope.model.schedule.operations();
    unrolls.retain(|&unroll| {
        unroll == smallest || unroll.iter().product::<i64>() as usize * operations <= most
    });
    list_of(unrolls, Choice::Unroll)
}

/// A user who names a register block gets it in every kernel, unless they ask for tailoring too.
pub fn tailoring(scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
    let SegmentScope { asked, model, .. } = scope;
    if model.schedule.is_ordered() {
        return vec![Choice::Tailor(false)];
    }
    let feature = NativeFeature {
        name: "tailored register blocks",
        asked: asked.request.tailor,
        may_pay: asked.unroll.is_none() && !asked.is_plain && model.schedule.kernels.len() > 1,
    };
    list_of(feature.values(scope, notes), Choice::Tailor)
}

/// A plain loop takes one row at a time.
fn plain_unrolls(model: &Model) -> Vec<Point> {
    let plain = model.machine.assumptions.plain_loops;
    let mut kernels = model.schedule.kernels.iter();
    let vectors = if kernels.any(|kernel| kernel.body.reductions().next().is_some()) {
        plain.reduction_unrolls
    } else {
        plain.unrolls
    };
    vectors.iter().map(|&count| [1, 1, count]).collect()
}

pub fn prefetches(scope: SegmentScope, notes: &mut Vec<String>) -> Vec<Choice> {
    let feature = NativeFeature {
        name: "prefetches",
        asked: scope.asked.request.prefetch,
        may_pay: !scope.asked.is_plain,
    };
    let mut values = feature.values(scope, notes);
    if values.len() > 1 && needs_prefetches(scope.model) {
        values = vec![true];
    }
    list_of(values, Choice::Prefetch)
}

/// Whether most streams have narrow elements, and come from beyond a core's own caches. A line of those lasts for several
/// turns, so the core meets fewer misses at once. The model does not see that, and finds a tie where prefetches gain a fifth.
fn needs_prefetches(model: &Model) -> bool {
    let Model {
        schedule, machine, ..
    } = model;
    let narrow = schedule
        .accessed()
        .filter(|&slot| is_narrow(schedule, slot));
    let private_bytes = machine.share(machine.private_cache(), 1).0;
    2 * narrow.count() > schedule.accessed().count() && schedule.stored_points() > private_bytes
}

/// A switch that only the native emitter has.
pub struct NativeFeature {
    /// For a note, in the plural.
    pub name: &'static str,
    pub asked: Option<bool>,
    /// Whether to try it, if the user has left it open.
    pub may_pay: bool,
}

impl NativeFeature {
    /// The note for a user who asks for one without the native emitter.
    pub fn missing(name: &str) -> String {
        format!("only the native emitter has {name}")
    }

    pub fn values(&self, scope: SegmentScope, notes: &mut Vec<String>) -> Vec<bool> {
        match self.asked {
            Some(true) if !scope.is_native => {
                notes.push(NativeFeature::missing(self.name));
                vec![false]
            }
            Some(value) => vec![value],
            None if scope.is_native && self.may_pay => vec![false, true],
            None => vec![false],
        }
    }
}
