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
    let job = cgroup::room().map(|bytes| Room {
        bytes,
        bound: " under the limit of this job or container",
    });
    job.into_iter().fold(machine, Room::min)
}

/// For this process alone.
pub fn own_room() -> Room {
    under_resource_limits().fold(shared_room(), Room::min)
}

pub fn address_space_is_limited() -> bool {
    under_resource_limits().next().is_some()
}

#[cfg(target_os = "linux")]
fn under_resource_limits() -> impl Iterator<Item = Room> {
    let limits = [
        (libc::RLIMIT_AS, "VmSize:", " under `ulimit -v`"),
        (libc::RLIMIT_DATA, "VmData:", " under `ulimit -d`"),
    ];
    limits.into_iter().filter_map(|(resource, key, bound)| {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: libc::RLIM_INFINITY,
        };
        // SAFETY: the call only writes to `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then(|| {
            let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
            let kibibytes = |line: &str| {
                line.strip_prefix(key)?
                    .trim()
                    .strip_suffix(" kB")?
                    .parse::<u64>()
                    .ok()
            };
            let used = status.lines().find_map(kibibytes).unwrap_or(0) << 10;
            Room {
                bytes: limit.rlim_cur.saturating_sub(used),
                bound,
            }
        })
    })
}

#[cfg(not(target_os = "linux"))]
fn under_resource_limits() -> impl Iterator<Item = Room> {
    std::iter::empty()
}
