//! The memory that Linux's control groups leave to this process.
//!
//! Slurm and systemd set the limit some levels above the process's own group, where other processes count against it
//! too. `sysinfo` gives the use of the innermost group alone, so the files are read here.

use std::fs;
use std::path::{Path, PathBuf};

/// How one version of control groups names things.
struct CgroupVersion {
    file_system: &'static str,
    /// Empty where all controllers share one hierarchy.
    controller: &'static str,
    /// The file with a group's limit.
    limit: &'static str,
    /// The keys in `memory.stat` of what cannot be dropped to make room, as cached files can.
    held: [&'static str; 2],
}

const VERSIONS: [CgroupVersion; 2] = [
    CgroupVersion {
        file_system: "cgroup",
        controller: "memory",
        limit: "memory.limit_in_bytes",
        held: ["total_rss", "total_shmem"],
    },
    CgroupVersion {
        file_system: "cgroup2",
        controller: "",
        limit: "memory.max",
        held: ["anon", "shmem"],
    },
];

/// The least that any group round this process has left, in bytes. None if none has a limit.
pub fn room() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
    room_in(&groups, &mounts)
}

fn room_in(groups: &str, mounts: &str) -> Option<u64> {
    let mut rooms = Vec::new();
    for version in &VERSIONS {
        if let Some((mount, innermost)) = version.locate(groups, mounts) {
            for group in innermost.ancestors() {
                rooms.extend(version.room_of(&mount.join(group)));
            }
        }
    }
    rooms.into_iter().min()
}

impl CgroupVersion {
    fn is_among(&self, controllers: &str) -> bool {
        controllers.split(',').any(|name| name == self.controller)
    }

    /// Where the hierarchy is mounted, and the process's group below that.
    fn locate<'a>(&self, groups: &'a str, mounts: &str) -> Option<(PathBuf, &'a Path)> {
        let group = groups.lines().find_map(|line| self.group_in(line))?;
        // A later mount hides an earlier one.
        let mut lines = mounts.lines().rev();
        lines.find_map(|line| self.locate_in_mount(group, line))
    }

    /// From a line such as "4:memory:/docker/abc/job", if that is of this version.
    fn group_in<'a>(&self, line: &'a str) -> Option<&'a Path> {
        let (_, rest) = line.split_once(':')?;
        let (controllers, group) = rest.split_once(':')?;
        self.is_among(controllers).then_some(Path::new(group))
    }

    /// From a line such as "40 36 0:36 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory".
    fn locate_in_mount<'a>(&self, group: &'a Path, line: &str) -> Option<(PathBuf, &'a Path)> {
        let (place, kind) = line.split_once(" - ")?;
        let place: Vec<_> = place.split(' ').collect();
        let kind: Vec<_> = kind.split(' ').collect();
        if kind[0] != self.file_system {
            return None;
        }
        if !self.controller.is_empty() && !self.is_among(kind.get(2)?) {
            return None;
        }
        let unescaped = |path: &str| path.replace("\\040", " ");
        // A container may mount only its own part of the hierarchy.
        let mounted_group = unescaped(place.get(3)?);
        let mount = unescaped(place.get(4)?);
        Some((mount.into(), group.strip_prefix(mounted_group).ok()?))
    }

    /// `None` if the group has no limit.
    fn room_of(&self, group: &Path) -> Option<u64> {
        let limit = fs::read_to_string(group.join(self.limit)).ok()?;
        let mut limit: u64 = limit.trim().parse().ok()?;
        let statistics = fs::read_to_string(group.join("memory.stat")).unwrap_or_default();
        // This covers the groups above a container's mount.
        if let Some(inherited) = statistic(&statistics, "hierarchical_memory_limit") {
            limit = limit.min(inherited);
        }
        let held = self
            .held
            .iter()
            .filter_map(|key| statistic(&statistics, key));
        Some(limit.saturating_sub(held.sum()))
    }
}

/// From lines such as "anon 4096".
fn statistic(statistics: &str, key: &str) -> Option<u64> {
    let value_in = |line: &str| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok();
    statistics.lines().find_map(value_in)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(group: PathBuf, limit: [&str; 2], statistics: &str) {
        fs::create_dir_all(&group).unwrap();
        fs::write(group.join(limit[0]), format!("{}\n", limit[1])).unwrap();
        fs::write(group.join("memory.stat"), statistics).unwrap();
    }

    #[test]
    fn the_fullest_ancestor_counts_in_version_2() {
        let folder = tempfile::tempdir().unwrap();
        let mounts = format!(
            "30 24 0:26 / {} rw shared:4 - cgroup2 cgroup2 rw\n",
            folder.path().display()
        );
        // The task's own group has no memory controller.
        let room = || room_in("0::/slurm/job/step/task\n", &mounts);
        assert_eq!(room(), None);
        put(
            folder.path().join("slurm/job/step"),
            ["memory.max", "max"],
            "anon 10\n",
        );
        put(
            folder.path().join("slurm/job"),
            ["memory.max", "1000"],
            "anon_thp 7\nanon 100\nfile 800\nshmem 20\n",
        );
        assert_eq!(room(), Some(880));
        put(
            folder.path().join("slurm"),
            ["memory.max", "5000"],
            "anon 4700\n",
        );
        assert_eq!(room(), Some(300));
    }

    #[test]
    fn version_1_is_found_below_a_containers_mount() {
        let folder = tempfile::tempdir().unwrap();
        let mounts = format!(
            "40 36 0:36 /docker/abc {} rw - cgroup cgroup rw,memory\n41 36 0:37 / /cpu rw - cgroup cgroup rw,cpu\n",
            folder.path().display()
        );
        let room = || room_in("5:cpu:/\n4:memory:/docker/abc/job\n0::/\n", &mounts);
        let limit = |bytes| ["memory.limit_in_bytes", bytes];
        put(
            folder.path().join("job"),
            limit("9223372036854771712"),
            "total_rss 5\n",
        );
        put(
            folder.path().into(),
            limit("1000"),
            "rss 1\ntotal_rss 100\ntotal_cache 800\n",
        );
        assert_eq!(room(), Some(900));
        put(
            folder.path().into(),
            limit("1000"),
            "hierarchical_memory_limit 400\ntotal_rss 100\n",
        );
        assert_eq!(room(), Some(300));
    }
}
