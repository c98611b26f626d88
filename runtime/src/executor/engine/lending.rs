//! Fields that a caller has a pointer to. Only these must keep their addresses, and may change between runs unseen.

use cranelift_entity::EntityRef;
use stencilc_compiler::program::{FieldId, Real};

use crate::executor::site::Site;
use crate::storage::buffer_pool::BufferPool;
use crate::storage::{BufferId, HOME};
use crate::threads::ThreadPool;

/// Brings the ghost cells of a field that was written from outside up to date.
///
/// # Safety
/// Nothing else uses the site's buffers meanwhile.
pub unsafe fn refresh<T: Real>(site: &Site, buffer_pool: &mut BufferPool, field: FieldId) {
    let (layout, buffer) = (site.compiled().layout_of(field), buffer_pool.holder(field));
    let ghosts = &site.executable.ghosts[buffer_pool.class_of(buffer)];
    // SAFETY: the caller's promise, and the own part is in the home patch.
    unsafe { ghosts.push_layers::<T>(&site.storage.buffers[buffer], &layout.owned, HOME) };
    buffer_pool.edges.forget(buffer.index());
}

/// Moves each of these fields back to its buffer.
///
/// # Safety
/// Nothing else uses the site's buffers meanwhile.
pub unsafe fn move_home(
    site: &Site,
    buffer_pool: &mut BufferPool,
    thread_pool: &mut ThreadPool,
    homes: &[(FieldId, BufferId)],
) {
    let mut moves = Vec::new();
    loop {
        let away = || {
            homes
                .iter()
                .filter(|&&(field, home)| buffer_pool.holder(field) != home)
        };
        // Filling the homes that hold nothing of value first leaves only cycles, which take swaps.
        let Some(&(field, home)) = away()
            .find(|(_, home)| buffer_pool.is_free(*home))
            .or(away().next())
        else {
            break;
        };
        let (from, to) = (
            &site.storage.buffers[buffer_pool.holder(field)],
            &site.storage.buffers[home],
        );
        assert_eq!(
            from.bytes, to.bytes,
            "a buffer is renamed only within its class"
        );
        moves.push((from, to, buffer_pool.trade(field, home).is_some()));
    }
    if moves.is_empty() {
        return;
    }
    thread_pool.run(thread_pool.size(), &|member| {
        for &(from, to, swaps) in &moves {
            let (start, end) = (
                to.bytes * member.index / member.count,
                to.bytes * (member.index + 1) / member.count,
            );
            // SAFETY: the two buffers differ, and these bytes of every buffer of their class are this worker's alone.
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
