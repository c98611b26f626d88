//! How much more memory can be had. Swap does not count: a run that needs it would all but stand still.

use super::cgroup;

/// Bytes that are free, and what sets that bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    pub bytes: u64,
    /// Follows "is available" in a message.
    pub bound: &'static str,
}

/// For this process and the others of its job on this node, together.
pub fn shared_room() -> Room {
    let physical = sysinfo::System::new().map(|mut system| {
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        system.available_memory()
    });
    // A system that tells nothing still has a limit on addresses.
    let machine = Room {
        bytes: physical.ok().filter(|&bytes| bytes > 0).unwrap_or(1 << 46),
        bound: "",
    };
    match cgroup::room() {
        Some(bytes) => machine.min(Room {
            bytes,
            bound: " under the limit of this job or container",
        }),
        None => machine,
    }
}

/// For this process alone.
pub fn process_room() -> Room {
    let limited = rooms_under_resource_limits();
    limited.into_iter().fold(shared_room(), Room::min)
}

pub fn address_space_is_limited() -> bool {
    !rooms_under_resource_limits().is_empty()
}

/// One for each limit that is set.
#[cfg(target_os = "linux")]
fn rooms_under_resource_limits() -> Vec<Room> {
    let mut rooms = Vec::new();
    for (resource, status_key, bound) in [
        (libc::RLIMIT_AS, "VmSize:", " under `ulimit -v`"),
        (libc::RLIMIT_DATA, "VmData:", " under `ulimit -d`"),
    ] {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: libc::RLIM_INFINITY,
        };
        // SAFETY: the call only writes to `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        if limit.rlim_cur != libc::RLIM_INFINITY {
            let used = used_bytes(status_key).unwrap_or(0);
            let bytes = limit.rlim_cur.saturating_sub(used);
            rooms.push(Room { bytes, bound });
        }
    }
    rooms
}

/// From a line of the process's status such as "VmSize:   8192 kB".
#[cfg(target_os = "linux")]
fn used_bytes(key: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key))?;
    let kibibytes: u64 = value.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}

#[cfg(not(target_os = "linux"))]
fn rooms_under_resource_limits() -> Vec<Room> {
    Vec::new()
}
