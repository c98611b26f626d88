//! The kind of CPU, and how many threads to run on it.

use std::env;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stencilc_compiler::machine::Isa;

use crate::host::affinity;

/// The widest instruction set that the CPU and the operating system support.
#[cfg(target_arch = "x86_64")]
pub fn isa() -> Isa {
    use std::is_x86_feature_detected as has;
    if !has!("avx") {
        Isa::Sse
    } else if !(has!("avx2") && has!("fma") && has!("f16c")) {
        Isa::Avx
    } else if !(has!("avx512f") && has!("avx512dq") && has!("avx512vl")) {
        Isa::Avx2
    } else {
        Isa::Avx512
    }
}

/// The widest instruction set that the CPU and the operating system support.
#[cfg(not(target_arch = "x86_64"))]
pub fn isa() -> Isa {
    Isa::Neon
}

/// With the family and model, since a virtual machine may give several generations one brand.
#[cfg(target_arch = "x86_64")]
pub fn cpu_name() -> String {
    let cpuid = raw_cpuid::CpuId::new();
    let brand = cpuid.get_processor_brand_string();
    let (family, model) = cpuid
        .get_feature_info()
        .map_or((0, 0), |info| (info.family_id(), info.model_id()));
    let brand = match &brand {
        Some(brand) => brand.as_str().trim(),
        None => "x86-64",
    };
    format!("{brand} (family {family}, model {model})")
}

#[cfg(not(target_arch = "x86_64"))]
pub fn cpu_name() -> String {
    let Ok(mut system) = sysinfo::System::new() else {
        return std::env::consts::ARCH.to_owned();
    };
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    let brand = system
        .cpus()
        .first()
        .map(|cpu| cpu.brand().trim())
        .filter(|brand| !brand.is_empty());
    brand.unwrap_or(std::env::consts::ARCH).to_owned()
}

/// The cores that this process may use.
pub fn cores() -> usize {
    // Not a `OnceLock`, which a fork could copy while another thread holds it.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(affinity::usable(), Relaxed);
    }
    CORES.load(Relaxed)
}

/// The threads that `OMP_NUM_THREADS` asks for, if it is set. The error is its text.
pub fn asked_threads() -> Result<Option<usize>, String> {
    let text = env::var_os("OMP_NUM_THREADS").unwrap_or_default();
    outermost_threads(&text.to_string_lossy())
}

/// A list has one count for each level of nested parallelism.
fn outermost_threads(text: &str) -> Result<Option<usize>, String> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let counts: Result<Vec<NonZero<usize>>, _> =
        text.split(',').map(|count| count.trim().parse()).collect();
    match counts {
        Ok(counts) => Ok(Some(counts[0].get())),
        Err(_) => Err(text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thread_counts_are_read_as_openmp_reads_them() {
        assert_eq!(
            ["3", " 4, 2", ""].map(outermost_threads),
            [Ok(Some(3)), Ok(Some(4)), Ok(None)]
        );
        assert!(
            ["0", "-1", "many", "4,", "2.5"]
                .iter()
                .all(|text| outermost_threads(text).is_err())
        );
    }
}
