//! Fields that a caller has a pointer to. Only these must keep their addresses, and may change between runs unseen.

use crate::executor::interface::Home;
use crate::executor::site::Site;
use crate::storage::Buffer;
use crate::storage::buffer_pool::BufferPool;
use crate::threads::ThreadPool;

struct Move<'a> {
    from: &'a Buffer,
    to: &'a Buffer,
    /// Whether `to` holds another field, which goes to `from`.
    swaps: bool,
}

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
    while let Some(home) = next_to_move(homes, buffer_pool) {
        let from = &site.storage.buffers[buffer_pool.holder(home.field)];
        let to = &site.storage.buffers[home.buffer];
        assert_eq!(
            from.bytes, to.bytes,
            "a buffer is renamed only within its class"
        );
        let swaps = buffer_pool.trade(home.field, home.buffer).is_some();
        moves.push(Move { from, to, swaps });
    }
    if moves.is_empty() {
        return;
    }
    thread_pool.run(thread_pool.size(), &|member| {
        for &Move { from, to, swaps } in &moves {
            let start = to.bytes * member.index / member.count;
            let end = to.bytes * (member.index + 1) / member.count;
            // SAFETY: the two buffers differ, and these bytes of every buffer of their class are this worker's alone.
            unsafe {
                let from = from.data().add(start);
                let to = to.data().add(start);
                if swaps {
                    std::ptr::swap_nonoverlapping(from, to, end - start)
                } else {
                    to.copy_from_nonoverlapping(from, end - start)
                }
            }
        }
    });
}

/// Filling the homes that hold nothing of value first leaves only cycles, which take swaps.
fn next_to_move(homes: &[Home], buffer_pool: &BufferPool) -> Option<Home> {
    let is_away = |home: &Home| buffer_pool.holder(home.field) != home.buffer;
    let mut away = homes.iter().copied().filter(is_away);
    let vacant = away.clone().find(|home| buffer_pool.is_free(home.buffer));
    vacant.or(away.next())
}
