//! Fields that a caller has a pointer to. Only these must keep their addresses, and may change between runs unseen.

use crate::executor::interface::Home;
use crate::executor::site::Site;
use crate::storage::buffer_pool::BufferPool;
use crate::threads::ThreadPool;

/// Moves each of these fields back to its buffer.
///
/// # Safety
/// Nothing else uses the site's buffers meanwhile.
pub unsafe fn move_home(
    site: &Site,
    buffer_pool: &mut BufferPool,
    thread_pool: &mut ThreadPool,
    homes: &[Home],
) {
    let mut moves = Vec::new();
    loop {
        let away = || {
            homes
                .iter()
                .filter(|home| buffer_pool.holder(home.field) != home.buffer)
        };
        // Filling the homes that hold nothing of value first leaves only cycles, which take swaps.
        let Some(&Home {
            field,
            buffer: home,
        }) = away()
            .find(|home| buffer_pool.is_free(home.buffer))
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
