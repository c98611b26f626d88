//! What the CPU and the operating system say of themselves.

use std::fs;
use std::path::Path;

use stencilc_compiler::model::builtin::CacheShape;

/// With the family and model, since a virtual machine may give several generations one brand.
#[cfg(target_arch = "x86_64")]
pub fn cpu_name() -> String {
    let cpuid = raw_cpuid::CpuId::new();
    let brand = cpuid.get_processor_brand_string();
    let (family, model) = cpuid.get_feature_info().map_or((0, 0), |info| (info.family_id(), info.model_id()));
    format!("{} (family {family}, model {model})", brand.as_ref().map_or("x86-64", |brand| brand.as_str().trim()))
}

#[cfg(not(target_arch = "x86_64"))]
pub fn cpu_name() -> String {
    let Ok(mut system) = sysinfo::System::new() else { return std::env::consts::ARCH.to_owned() };
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
    brand.unwrap_or(std::env::consts::ARCH).to_owned()
}

/// The data caches from L1 outwards, or none if they are not to be found.
pub fn caches(cores: usize) -> Vec<CacheShape> {
    let from_cpu = cpuid_caches();
    let mut caches = sysfs_caches(Path::new("/sys/devices/system/cpu/cpu0/cache"));
    if !plausible(&caches) {
        caches.clone_from(&from_cpu);
    }
    for (level, cache) in caches.iter_mut().enumerate() {
        cache.shared_by = cache.shared_by.clamp(1, cores);
        cache.victim = from_cpu.get(level).is_some_and(|cache| cache.victim);
    }
    if plausible(&caches) { caches } else { Vec::new() }
}

fn plausible(caches: &[CacheShape]) -> bool {
    caches.len() >= 2 && caches[0].bytes >= 8 << 10 && caches.windows(2).all(|pair| pair[0].bytes < pair[1].bytes)
}

fn sysfs_caches(folder: &Path) -> Vec<CacheShape> {
    let read = |index: usize, name: &str| fs::read_to_string(folder.join(format!("index{index}/{name}"))).ok();
    let kinds = (0..).map_while(|index| Some((index, read(index, "type")?)));
    let shape = |(index, _)| {
        let kibibytes: u32 = read(index, "size")?.trim().strip_suffix('K')?.parse().ok()?;
        let sharers: u32 =
            read(index, "shared_cpu_map")?.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
        Some(CacheShape { bytes: u64::from(kibibytes) << 10, shared_by: sharers as usize, victim: false })
    };
    kinds.filter(|(_, kind)| kind.trim() != "Instruction").map_while(shape).collect()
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
            shared_by: cache.max_cores_for_cache(),
            victim: cache.level() == 3 && !cache.is_inclusive(),
        })
        .collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn cpuid_caches() -> Vec<CacheShape> {
    Vec::new()
}

/// Bytes of memory that are free, within the container's limit if there is one. None if the system does not say.
pub fn free_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    container.into_iter().chain([system.available_memory()]).filter(|&bytes| bytes > 0).min()
}

/// Whether this process has a limit on its address space.
pub fn address_space_is_limited() -> bool {
    #[cfg(target_os = "linux")]
    {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the call only writes to `limit`.
        unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    }
    #[cfg(not(target_os = "linux"))]
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sysfs_gives_the_data_caches() {
        let folder = tempfile::tempdir().unwrap();
        let entries =
            [("Data", "48K", "0,00000011"), ("Instruction", "32K", "11"), ("Unified", "2048K", "ff,0000000f")];
        for (index, (kind, size, map)) in entries.into_iter().enumerate() {
            let entry = folder.path().join(format!("index{index}"));
            fs::create_dir(&entry).unwrap();
            for (name, text) in [("type", kind), ("size", size), ("shared_cpu_map", map)] {
                fs::write(entry.join(name), format!("{text}\n")).unwrap();
            }
        }
        let found: Vec<_> = sysfs_caches(folder.path()).iter().map(|cache| (cache.bytes, cache.shared_by)).collect();
        assert_eq!(found, [(48 << 10, 2), (2 << 20, 12)]);
        assert_eq!(sysfs_caches(&folder.path().join("missing")), []);
    }
}
