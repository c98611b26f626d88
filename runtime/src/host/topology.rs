//! Which CPUs lie near one another.

use std::fs;
use std::path::Path;

use crate::host::affinity;

const SYSFS: &str = "/sys/devices/system";
/// What Linux calls the distance from a node to itself.
const LOCAL_DISTANCE: f64 = 10.0;

fn numbered(folder: &Path, prefix: &str) -> Option<usize> {
    let mut names = fs::read_dir(folder)
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.find_map(|name| name.strip_prefix(prefix)?.parse().ok())
}

fn node_of(system: &Path, cpu: usize) -> usize {
    numbered(&system.join(format!("cpu/cpu{cpu}")), "node").unwrap_or(0)
}

/// The NUMA nodes of the allowed CPUs, and how many times as far the firmware says that the others are.
pub fn nodes() -> (usize, f64) {
    nodes_of(
        Path::new(SYSFS),
        &affinity::numbers(&affinity::allowed()).collect::<Vec<_>>(),
    )
}

fn nodes_of(system: &Path, cpus: &[usize]) -> (usize, f64) {
    let mut nodes: Vec<_> = cpus.iter().map(|&cpu| node_of(system, cpu)).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let Some((first, others)) = nodes.split_first().filter(|(_, others)| !others.is_empty()) else {
        return (1, 1.0);
    };
    let text =
        fs::read_to_string(system.join(format!("node/node{first}/distance"))).unwrap_or_default();
    let distance = |&node: &usize| {
        text.split_whitespace()
            .nth(node)
            .and_then(|word| word.parse().ok())
    };
    let sum: f64 = others
        .iter()
        .map(|node| distance(node).unwrap_or(2.0 * LOCAL_DISTANCE))
        .sum();
    (
        nodes.len(),
        (sum / others.len() as f64 / LOCAL_DISTANCE).max(1.0),
    )
}

/// By node, then by last cache, then by core. Neighbouring tasks then share their edges in a cache, and their pages.
pub fn sort_by_nearness(cpus: &mut [usize]) {
    sort_in(Path::new(SYSFS), cpus);
}

fn sort_in(system: &Path, cpus: &mut [usize]) {
    let first_sharer = |cpu: usize, index: usize| {
        let list = fs::read_to_string(
            system.join(format!("cpu/cpu{cpu}/cache/index{index}/shared_cpu_list")),
        )
        .ok()?;
        list.trim().split([',', '-']).next()?.parse::<usize>().ok()
    };
    cpus.sort_by_cached_key(|&cpu| {
        let mut sharers: Vec<_> = (0..).map_while(|index| first_sharer(cpu, index)).collect();
        sharers.reverse();
        (node_of(system, cpu), sharers, cpu)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_that_are_numbered_across_the_sockets_are_gathered() {
        // CPU `n` is on node `n % 2`, and `n` and `n + 4` are the hardware threads of one core.
        let system = tempfile::tempdir().unwrap();
        let put = |path: String, text: &str| {
            let path = system.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        for cpu in 0..8 {
            put(format!("cpu/cpu{cpu}/node{}", cpu % 2), "");
            put(
                format!("cpu/cpu{cpu}/cache/index0/shared_cpu_list"),
                &format!("{},{}\n", cpu % 4, cpu % 4 + 4),
            );
            put(
                format!("cpu/cpu{cpu}/cache/index1/shared_cpu_list"),
                ["0,2,4,6\n", "1,3,5,7\n"][cpu % 2],
            );
        }
        put("node/node0/distance".into(), "10 32\n");
        let mut cpus = [0, 1, 2, 3, 4, 5, 6, 7];
        sort_in(system.path(), &mut cpus);
        assert_eq!(cpus, [0, 4, 2, 6, 1, 5, 3, 7]);
        assert_eq!(
            [
                nodes_of(system.path(), &cpus),
                nodes_of(system.path(), &[1, 3])
            ],
            [(2, 3.2), (1, 1.0)]
        );
    }
}
