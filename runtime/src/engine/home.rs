//! Moves each field back to its own buffer when a run ends, so that callers' views stay right.

use crate::State;
use crate::crew::in_parallel;

/// `buffers` says where each slot is.
///
/// # Safety
/// Nothing else uses the state's buffers meanwhile.
pub unsafe fn move_fields(state: &State, mut buffers: Vec<usize>) {
    let compiled = state.compiled();
    let fields = compiled.program.fields.len();
    // Filling the homes that hold nothing of value first leaves only cycles, which take swaps.
    let mut moves = Vec::new();
    let is_taken = |buffers: &[usize], home: usize| buffers[..fields].iter().position(|&buffer| buffer == home);
    loop {
        let away = || (0..fields).filter(|&field| buffers[field] != field);
        let Some(field) = away().find(|&field| is_taken(&buffers, field).is_none()).or(away().next()) else { break };
        let (from, squatter) = (buffers[field], is_taken(&buffers, field));
        squatter.into_iter().for_each(|squatter| buffers[squatter] = from);
        buffers[field] = field;
        moves.push((&state.storage.buffers[from], &state.storage.buffers[field], squatter.is_some()));
    }
    if moves.is_empty() {
        return;
    }
    let workers = compiled.plan.workers;
    in_parallel(workers, |worker| {
        for &(from, to, swaps) in &moves {
            assert_eq!(from.bytes, to.bytes, "only whole-grid buffers are renamed");
            let (start, end) = (to.bytes * worker / workers, to.bytes * (worker + 1) / workers);
            // SAFETY: the two buffers differ, and these bytes of every whole-grid buffer are this worker's alone.
            unsafe {
                let (from, to) = (from.data().add(start), to.data().add(start));
                if swaps {
                    std::ptr::swap_nonoverlapping(from, to, end - start)
                } else {
                    to.copy_from_nonoverlapping(from, end - start)
                }
            }
        }
    });
}
