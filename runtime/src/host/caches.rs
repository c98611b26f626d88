//! The data caches of the CPUs that this process may run on.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use stencilc_compiler::machine::{CacheShape, typical_ways};

use crate::host::affinity;

const SYSFS: &str = "/sys/devices/system/cpu";

/// From L1 outwards, or none if they are not to be found. Each is shared by as many of `cores` threads as meet in it.
pub fn caches(cores: usize) -> Vec<CacheShape> {
    let from_cpu = cpuid_caches();
    let mut caches = sysfs_caches(Path::new(SYSFS), &affinity::allowed_numbers(), cores);
    if !plausible(&caches) {
        caches.clone_from(&from_cpu);
    }
    for (level, cache) in caches.iter_mut().enumerate() {
        cache.shared_by = cache.shared_by.clamp(1, cores);
        cache.victim = from_cpu.get(level).is_some_and(|cache| cache.victim);
    }
    if plausible(&caches) {
        caches
    } else {
        Vec::new()
    }
}

/// The threads that share each cache, if this process is kept off some CPUs. Its count of cores then does not tell
/// whether they are hardware threads of a few cores, or lie under several L3s.
pub fn sharing_if_confined(cores: usize) -> Option<Vec<usize>> {
    if affinity::allowed_numbers().len() >= online_cpus()? {
        return None;
    }
    Some(caches(cores).iter().map(|cache| cache.shared_by).collect())
}

/// Counts a list such as "0-3,8".
fn online_cpus() -> Option<usize> {
    let list = fs::read_to_string(Path::new(SYSFS).join("online")).ok()?;
    let mut count = 0;
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: usize = first.parse().ok()?;
        let last: usize = last.parse().ok()?;
        count += (last + 1).checked_sub(first)?;
    }
    Some(count)
}

fn plausible(caches: &[CacheShape]) -> bool {
    caches.len() >= 2
        && caches[0].bytes >= 8 << 10
        && caches.windows(2).all(|pair| pair[0].bytes < pair[1].bytes)
}

/// One cache of one CPU.
struct CpuCache {
    bytes: u64,
    ways: usize,
    /// The same text for all CPUs that share it.
    sharers: String,
}

/// Its data caches from L1 outwards, as far as they are described.
fn caches_of_cpu(folder: &Path, cpu: usize) -> Vec<CpuCache> {
    let mut caches = Vec::new();
    for index in 0.. {
        let entry = folder.join(format!("cpu{cpu}/cache/index{index}"));
        let Ok(kind) = fs::read_to_string(entry.join("type")) else {
            break;
        };
        if kind.trim() == "Instruction" {
            continue;
        }
        match read_cache(&entry) {
            Some(cache) => caches.push(cache),
            None => break,
        }
    }
    caches
}

fn read_cache(entry: &Path) -> Option<CpuCache> {
    let read = |name: &str| fs::read_to_string(entry.join(name)).ok();
    let kibibytes: u32 = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
    let ways = read("ways_of_associativity").and_then(|text| text.trim().parse().ok());
    Some(CpuCache {
        bytes: u64::from(kibibytes) << 10,
        ways: ways.filter(|&ways| ways > 0).unwrap_or(typical_ways()),
        sharers: read("shared_cpu_map")?,
    })
}

/// A quota may leave fewer `threads` than `cpus`. Where the CPUs' caches differ, the smallest counts.
fn sysfs_caches(folder: &Path, cpus: &[usize], threads: usize) -> Vec<CacheShape> {
    let by_cpu: Vec<_> = cpus.iter().map(|&cpu| caches_of_cpu(folder, cpu)).collect();
    let levels = by_cpu.iter().map(Vec::len).min().unwrap_or(0);
    let mut shapes = Vec::new();
    for level in 0..levels {
        // For each cache of this level, the allowed CPUs under it.
        let mut users: HashMap<&str, usize> = HashMap::new();
        let mut bytes = u64::MAX;
        for caches in &by_cpu {
            *users.entry(&caches[level].sharers).or_default() += 1;
            bytes = bytes.min(caches[level].bytes);
        }
        // The system spreads threads over idle cores, but may well keep them under one last cache.
        let shared_by = if level + 1 < levels {
            threads.div_ceil(users.len())
        } else {
            users.into_values().max().unwrap_or(1).min(threads)
        };
        shapes.push(CacheShape {
            bytes,
            ways: by_cpu[0][level].ways,
            shared_by,
            victim: false,
        });
    }
    shapes
}

#[cfg(target_arch = "x86_64")]
fn cpuid_caches() -> Vec<CacheShape> {
    use raw_cpuid::{CacheType, CpuId};
    let described = CpuId::new().get_cache_parameters().into_iter().flatten();
    described
        .filter(|cache| matches!(cache.cache_type(), CacheType::Data | CacheType::Unified))
        .map(|cache| CacheShape {
            bytes: (cache.associativity()
                * cache.physical_line_partitions()
                * cache.coherency_line_size()
                * cache.sets()) as u64,
            ways: cache.associativity(),
            shared_by: cache.max_cores_for_cache(),
            victim: cache.level() == 3 && !cache.is_inclusive(),
        })
        .collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn cpuid_caches() -> Vec<CacheShape> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_allowed_cpus_share_a_cache() {
        // Two L3s of two cores each. CPUs `n` and `n + 4` are the hardware threads of one core.
        let folder = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let (core, group) = (0x11 << (cpu % 4), 0x33 << (cpu % 4 / 2 * 2));
            let entries = [
                ("Data", "48K", core),
                ("Instruction", "32K", core),
                ("Unified", "2048K", group),
            ];
            for (index, (kind, size, map)) in entries.into_iter().enumerate() {
                let entry = folder.path().join(format!("cpu{cpu}/cache/index{index}"));
                fs::create_dir_all(&entry).unwrap();
                for (name, text) in [
                    ("type", kind),
                    ("size", size),
                    ("shared_cpu_map", &format!("{map:02x}")),
                ] {
                    fs::write(entry.join(name), format!("{text}\n")).unwrap();
                }
            }
        }
        let found = |cpus: &[usize], threads| -> Vec<_> {
            sysfs_caches(folder.path(), cpus, threads)
                .iter()
                .map(|cache| (cache.bytes >> 10, cache.shared_by))
                .collect()
        };
        let all = [0, 1, 2, 3, 4, 5, 6, 7];
        assert_eq!(found(&all, 8), [(48, 2), (2048, 4)]);
        assert_eq!(found(&[2, 3], 2), [(48, 1), (2048, 2)]);
        assert_eq!(found(&[1, 5], 2), [(48, 2), (2048, 2)]);
        assert_eq!(found(&[1, 2], 2), [(48, 1), (2048, 1)]);
        assert_eq!(found(&all, 2), [(48, 1), (2048, 2)]);
        assert_eq!(found(&[9], 1), []);
    }
}
