//! The CPUs that a thread may run on, and how the ranks of a node share theirs.

use std::num::NonZero;

const WORDS: usize = 16;

/// One bit for each CPU.
pub type Cpus = [u64; WORDS];

pub(crate) fn numbers(cpus: &Cpus) -> impl Iterator<Item = usize> {
    (0..64 * WORDS).filter(|&cpu| has(cpus, cpu))
}

fn has(cpus: &Cpus, cpu: usize) -> bool {
    cpus[cpu / 64] >> (cpu % 64) & 1 == 1
}

pub(crate) fn only(cpu: usize) -> Cpus {
    let mut cpus = [0; WORDS];
    cpus[cpu / 64] = 1 << (cpu % 64);
    cpus
}

/// CPUs 0 to `count - 1`.
fn first(count: usize) -> Cpus {
    let mut cpus = [0; WORDS];
    for cpu in 0..count.min(64 * WORDS) {
        cpus[cpu / 64] |= 1 << (cpu % 64);
    }
    cpus
}

/// The cores that this thread may keep busy. Unlike `host::cores`, it is not remembered.
pub fn usable() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// Those that this thread may run on.
pub fn allowed() -> Cpus {
    #[cfg(target_os = "linux")]
    {
        let mut cpus = [0; WORDS];
        // SAFETY: the call writes at most the given size, and a CPU set is an array of words.
        if unsafe { libc::sched_getaffinity(0, size_of::<Cpus>(), cpus.as_mut_ptr().cast()) } == 0 {
            return cpus;
        }
    }
    first(usable())
}

pub(crate) fn allowed_numbers() -> Vec<usize> {
    numbers(&allowed()).collect()
}

/// Calls `work` with this thread, and those that it starts, allowed on `cpus` if the system agrees.
pub fn on<R>(cpus: &Cpus, work: impl FnOnce() -> R) -> R {
    let before = allowed();
    allow(cpus);
    let result = work();
    allow(&before);
    result
}

#[cfg(target_os = "linux")]
fn allow(cpus: &Cpus) {
    // SAFETY: the call reads the given size, and a CPU set is an array of words.
    unsafe { libc::sched_setaffinity(0, size_of::<Cpus>(), cpus.as_ptr().cast()) };
}

#[cfg(not(target_os = "linux"))]
fn allow(_: &Cpus) {}

pub fn union(all: &[Cpus]) -> Cpus {
    std::array::from_fn(|word| all.iter().fold(0, |bits, cpus| bits | cpus[word]))
}

/// The threads of a rank that may run on `allowed`, when each CPU is divided evenly among the ranks of `node` that may
/// use it. If `usable` is fewer than its CPUs, that is a container's quota, which the ranks share too.
pub fn fair_share(allowed: &Cpus, node: &[Cpus], usable: usize) -> usize {
    let mut share = 0.0;
    for cpu in numbers(allowed) {
        let sharers = node.iter().filter(|other| has(other, cpu)).count();
        share += 1.0 / sharers as f64;
    }
    // Thirds may add up to just under a whole number.
    let mut threads = (share + 1e-6) as usize;
    if usable < numbers(allowed).count() {
        threads = threads.min(usable / node.len());
    }
    threads.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_divide_the_cpus_that_they_have_in_common() {
        let second_socket = std::array::from_fn(|word| first(96)[word] & !first(48)[word]);
        let by_socket = [first(48), first(48), first(48), second_socket];
        assert_eq!(
            [0, 3].map(|rank| fair_share(&by_socket[rank], &by_socket, 48)),
            [16, 48]
        );
        assert_eq!(union(&by_socket), first(96));
        assert_eq!(fair_share(&first(2), &[first(2); 4], 2), 1);
        assert_eq!(fair_share(&first(64), &[first(64); 2], 8), 4);
    }
}
