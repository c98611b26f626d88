//! The memory that Linux's control groups leave to this process.
//!
//! Slurm and systemd set the limit some levels above the process's own group, where other processes count against it
//! too. `sysinfo` gives the use of the innermost group alone, so the files are read here.

use std::fs;
use std::path::{Path, PathBuf};

/// How one version of control groups names things.
struct Version {
    file_system: &'static str,
    /// Empty where all controllers share one hierarchy.
    controller: &'static str,
    limit: &'static str,
    /// The keys of what cannot be dropped to make room, as cached files can.
    held: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup",
        controller: "memory",
        limit: "memory.limit_in_bytes",
        held: ["total_rss", "total_shmem"],
    },
    Version {
        file_system: "cgroup2",
        controller: "",
        limit: "memory.max",
        held: ["anon", "shmem"],
    },
];

/// The least that any group round this process has left, in bytes. None if none has a limit.
pub fn room() -> Option<u64> {
    room_in(
        &fs::read_to_string("/proc/self/cgroup").ok()?,
        &fs::read_to_string("/proc/self/mountinfo").ok()?,
    )
}

fn room_in(groups: &str, mounts: &str) -> Option<u64> {
    let least = |version: &Version| {
        let (mount, own) = version.locate(groups, mounts)?;
        own.ancestors()
            .filter_map(|group| version.room_of(&mount.join(group)))
            .min()
    };
    VERSIONS.iter().filter_map(least).min()
}

impl Version {
    /// Where the hierarchy is mounted, and the process's group below that.
    fn locate<'a>(&self, groups: &'a str, mounts: &str) -> Option<(PathBuf, &'a Path)> {
        let has_controller = |list: &str| list.split(',').any(|name| name == self.controller);
        let mut groups = groups
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let own = Path::new(
            groups
                .find(|(controllers, _)| has_controller(controllers))?
                .1,
        );
        mounts.lines().rev().find_map(|line| {
            let (place, kind) = line.split_once(" - ")?;
            let (place, kind): (Vec<_>, Vec<_>) =
                (place.split(' ').collect(), kind.split(' ').collect());
            let is_ours = kind[0] == self.file_system
                && (self.controller.is_empty() || has_controller(kind.get(2)?));
            let [root, mount] =
                [place.get(3)?, place.get(4)?].map(|path| path.replace("\\040", " "));
            // A container may mount only its own part of the hierarchy.
            is_ours.then_some((mount.into(), own.strip_prefix(root).ok()?))
        })
    }

    fn room_of(&self, group: &Path) -> Option<u64> {
        let limit: u64 = fs::read_to_string(group.join(self.limit))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        let statistics = fs::read_to_string(group.join("memory.stat")).unwrap_or_default();
        let value = |key: &str| {
            statistics.lines().find_map(|line| {
                line.strip_prefix(key)?
                    .strip_prefix(' ')?
                    .parse::<u64>()
                    .ok()
            })
        };
        // This covers the groups above a container's mount.
        let limit = limit.min(value("hierarchical_memory_limit").unwrap_or(limit));
        Some(limit.saturating_sub(self.held.into_iter().filter_map(value).sum()))
    }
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
