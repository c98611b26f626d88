//! Zeroed, aligned memory for buffers.

use memmap2::{MmapOptions, MmapRaw};
use stencilc_compiler::layout::SLACK_BYTES;
use stencilc_compiler::machine::LINE_BYTES;

use crate::error::Error;
use crate::host::{self, Room};

/// The smallest page of any system.
pub const PAGE_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// What faults at each end of a guarded buffer. A multiple of the page size on every system.
const GUARD_BYTES: usize = 64 << 10;
/// From here on a huge page is worth its waste: it also spreads the buffers evenly over the L2's sets.
const LEAST_BYTES_ON_HUGE_PAGES: usize = 128 << 10;
/// Less than this is not worth asking the system about.
const ALWAYS_AVAILABLE_BYTES: f64 = (32 << 20) as f64;
/// Odd, so that successive buffers start in different sets of the L1.
const STAGGER_LINES: usize = 11;

/// For tests: puts this end of each buffer's slack against a page that faults, and fills the buffer with NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Start,
    End,
}

/// Owns the memory of some buffers. Each is aligned to a line and has `SLACK_BYTES` to spare at both ends.
pub struct Arena(#[expect(dead_code, reason = "held to be unmapped on drop")] Vec<MmapRaw>);

/// Fails unless this process can have `needed` more bytes.
pub fn check_available(needed: f64) -> Result<(), Error> {
    check(needed, host::process_room)
}

/// Fails unless the processes of this job on this node can have `needed` more bytes between them.
pub fn check_shared(needed: f64) -> Result<(), Error> {
    check(needed, host::shared_room)
}

fn check(needed: f64, room: fn() -> Room) -> Result<(), Error> {
    if needed <= ALWAYS_AVAILABLE_BYTES {
        return Ok(());
    }
    let Room { bytes, bound } = room();
    let available = bytes as f64;
    if needed > available {
        return Err(Error::Memory {
            needed,
            available,
            bound,
        });
    }
    Ok(())
}

/// An empty list with room for `count` items. The error says that there is no memory for `what`.
pub fn reserved<T>(count: usize, what: &'static str) -> Result<Vec<T>, Error> {
    let needed = count as f64 * size_of::<T>() as f64;
    let mut items = Vec::new();
    if check_available(needed).is_err() || items.try_reserve_exact(count).is_err() {
        return Err(Error::NoRoom { what, needed });
    }
    Ok(items)
}

fn map(bytes: usize) -> Result<MmapRaw, Error> {
    let mapped = MmapOptions::new().len(bytes).map_anon();
    mapped
        .map(MmapRaw::from)
        .map_err(|source| Error::Allocation {
            needed: bytes as f64,
            source,
        })
}

impl Arena {
    /// Also gives the start of each buffer. The sizes have passed [`check_available`].
    pub fn new(sizes: &[usize], guard: Option<Guard>) -> Result<(Arena, Vec<*mut u8>), Error> {
        Arena::with_huge_pages_from(LEAST_BYTES_ON_HUGE_PAGES, sizes, guard)
    }

    /// For buffers of which much is never touched. That part then takes no memory.
    pub fn sparse(sizes: &[usize], guard: Option<Guard>) -> Result<(Arena, Vec<*mut u8>), Error> {
        Arena::with_huge_pages_from(usize::MAX, sizes, guard)
    }

    fn with_huge_pages_from(
        least_bytes: usize,
        sizes: &[usize],
        guard: Option<Guard>,
    ) -> Result<(Arena, Vec<*mut u8>), Error> {
        if let Some(guard) = guard {
            let (maps, starts) = sizes
                .iter()
                .map(|&size| guarded(size, guard))
                .collect::<Result<_, _>>()?;
            return Ok((Arena(maps), starts));
        }
        let mut offsets = Vec::new();
        let mut end: usize = 0;
        for (index, size) in sizes.iter().enumerate() {
            let stagger = index * STAGGER_LINES * LINE_BYTES % PAGE_BYTES;
            let start = (end + SLACK_BYTES).next_multiple_of(PAGE_BYTES) + stagger;
            offsets.push(start);
            end = start + size + SLACK_BYTES;
        }
        let alignment = if end >= least_bytes {
            HUGE_PAGE_BYTES
        } else {
            PAGE_BYTES
        };
        let memory = map(end.next_multiple_of(alignment) + alignment)?;
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE_BYTES {
            // Only a wish: the buffers work without.
            let _ = memory.advise(memmap2::Advice::HugePage);
        }
        let base = memory
            .as_mut_ptr()
            .map_addr(|address| address.next_multiple_of(alignment));
        let starts = offsets.iter().map(|&offset| base.wrapping_add(offset));
        Ok((Arena(vec![memory]), starts.collect()))
    }
}

/// A mapping for one buffer, and the buffer's start. It has a guard, then `open` bytes, and then another guard.
fn guarded(size: usize, guard: Guard) -> Result<(MmapRaw, *mut u8), Error> {
    let used = size.next_multiple_of(LINE_BYTES) + 2 * SLACK_BYTES;
    let open = used.next_multiple_of(GUARD_BYTES);
    let memory = map(open + 2 * GUARD_BYTES)?;
    let first = memory.as_mut_ptr().wrapping_add(GUARD_BYTES);
    let start = if guard == Guard::Start {
        first
    } else {
        first.wrapping_add(open - used)
    };
    // SAFETY: the `used` bytes from `start` lie in the new mapping. All ones is a NaN in either precision.
    unsafe { start.write_bytes(0xff, used) };
    #[cfg(unix)]
    for page in [memory.as_mut_ptr(), first.wrapping_add(open)] {
        // SAFETY: these are the two ends of the new mapping, which nothing uses.
        let status = unsafe { libc::mprotect(page.cast(), GUARD_BYTES, libc::PROT_NONE) };
        assert_eq!(status, 0, "a guard page can be protected");
    }
    Ok((memory, start.wrapping_add(SLACK_BYTES)))
}
