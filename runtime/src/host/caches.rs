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
    let mut caches = sysfs_caches(Path::new(SYSFS), &allowed_cpus(), cores);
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
    let online = fs::read_to_string(Path::new(SYSFS).join("online")).ok()?;
    let length = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (last.parse::<usize>().ok()? + 1).checked_sub(first.parse().ok()?)
    };
    let online: usize = online.trim().split(',').map(length).sum::<Option<_>>()?;
    (allowed_cpus().len() < online)
        .then(|| caches(cores).iter().map(|cache| cache.shared_by).collect())
}

fn allowed_cpus() -> Vec<usize> {
    affinity::numbers(&affinity::allowed()).collect()
}

fn plausible(caches: &[CacheShape]) -> bool {
    caches.len() >= 2
        && caches[0].bytes >= 8 << 10
        && caches.windows(2).all(|pair| pair[0].bytes < pair[1].bytes)
}

/// One cache of one CPU.
struct Instance {
    bytes: u64,
    ways: usize,
    /// The same text for all CPUs that share it.
    sharers: String,
}

fn instances(folder: &Path, cpu: usize) -> Vec<Instance> {
    let read = |index: usize, name: &str| {
        fs::read_to_string(folder.join(format!("cpu{cpu}/cache/index{index}/{name}")))
    };
    let kinds = (0..).map_while(|index| Some((index, read(index, "type").ok()?)));
    let instance = |(index, _)| {
        let kibibytes: u32 = read(index, "size")
            .ok()?
            .trim()
            .strip_suffix('K')?
            .parse()
            .ok()?;
        let ways = read(index, "ways_of_associativity")
            .ok()
            .and_then(|text| text.trim().parse().ok());
        let ways = ways.filter(|&ways| ways > 0).unwrap_or(typical_ways());
        Some(Instance {
            bytes: u64::from(kibibytes) << 10,
            ways,
            sharers: read(index, "shared_cpu_map").ok()?,
        })
    };
    kinds
        .filter(|(_, kind)| kind.trim() != "Instruction")
        .map_while(instance)
        .collect()
}

/// A quota may leave fewer `threads` than `cpus`.
fn sysfs_caches(folder: &Path, cpus: &[usize], threads: usize) -> Vec<CacheShape> {
    let by_cpu: Vec<_> = cpus.iter().map(|&cpu| instances(folder, cpu)).collect();
    let levels = by_cpu.iter().map(Vec::len).min().unwrap_or(0);
    let shape = |level: usize| {
        let mut users: HashMap<&str, usize> = HashMap::new();
        by_cpu
            .iter()
            .for_each(|caches| *users.entry(&caches[level].sharers).or_default() += 1);
        // The system spreads threads over idle cores, but may well keep them under one last cache.
        let shared_by = match level + 1 < levels {
            true => threads.div_ceil(users.len()),
            false => users.into_values().max().unwrap_or(1).min(threads),
        };
        let bytes = by_cpu
            .iter()
            .map(|caches| caches[level].bytes)
            .min()
            .unwrap_or(0);
        CacheShape {
            bytes,
            ways: by_cpu[0][level].ways,
            shared_by,
            victim: false,
        }
    };
    (0..levels).map(shape).collect()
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
