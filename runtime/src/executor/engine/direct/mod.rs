//! Runs a direct segment: each sweep whole, one after the other, by evaluating its formula a batch at a time.

mod batches;
mod evaluator;
mod outcomes;

use stencilc_compiler::program::{Real, is_due};
use stencilc_compiler::region::Region;
use stencilc_compiler::schedule::{Outcome, Work};
use stencilc_compiler::traversal::Piece;

use super::context::SweepContext;
use super::launch::Launch;
use crate::error::Error;
use crate::executor::numbers::Numbers;
use crate::storage::HOME;
use crate::threads::ThreadPool;
use outcomes::DirectSweep;

/// `pieces` are those of the launch's traversal. It has one pass.
///
/// # Safety
/// Nothing else uses the site's buffers meanwhile, and the halos have come.
pub unsafe fn run<T: Real>(
    launch: &Launch,
    pieces: &[Piece],
    thread_pool: &mut ThreadPool,
    numbers: &mut Numbers,
) -> Result<(), Error> {
    for (id, sweep) in &launch.schedule.sweeps {
        if !is_due(launch.block.first_step, sweep.every) {
            continue;
        }
        let piece = Piece::plain(id, Region::EMPTY);
        let context = SweepContext::new(launch, &piece, None);
        let evaluation = match &sweep.work {
            Work::Evaluate(evaluation) => evaluation,
            &Work::Copy { from, to } => {
                let [from, to] = [from, to].map(|slot| context.buffer(slot));
                assert_eq!(
                    from.bytes, to.bytes,
                    "a direct segment copies whole buffers"
                );
                // SAFETY: two slots are two buffers, and the caller keeps other threads from them.
                unsafe { to.data().copy_from_nonoverlapping(from.data(), to.bytes) };
                continue;
            }
            &Work::Clear { to } => {
                let to = context.buffer(to);
                assert!(
                    to.layout.layers.is_off_grid,
                    "a direct segment clears no ghost cells"
                );
                // SAFETY: the caller keeps other threads from it.
                unsafe { to.data().write_bytes(0, to.bytes) };
                continue;
            }
            other => unreachable!("a direct segment has no {other:?}"),
        };
        let region = match pieces.iter().find(|piece| piece.sweep == id) {
            Some(piece) => piece.in_all_tiles(sweep).unwrap_or(Region::EMPTY),
            None => Region::at(HOME),
        };
        let mut direct = DirectSweep::<T>::new(&context, &evaluation.value, region, thread_pool);
        // SAFETY: the caller's promise, and the bounds of the piece have been checked.
        unsafe {
            match evaluation.outcome {
                Outcome::Stored { to } => direct.store(to, &numbers.samples),
                Outcome::Reduced { reduction, kept } => direct.reduce(reduction, kept, numbers)?,
                Outcome::Scattered { to, field, lookup } => direct.scatter(to, field, lookup),
            }
        }
    }
    Ok(())
}
