//! Which CPUs lie near one another.

use std::fs;
use std::path::Path;

use crate::host::affinity;

const SYSFS: &str = "/sys/devices/system";
/// What Linux calls the distance from a node to itself.
const LOCAL_DISTANCE: f64 = 10.0;

/// A CPU's folder has an entry such as `node1`. Without one, the machine has one node.
fn node_of(system: &Path, cpu: usize) -> usize {
    let Ok(entries) = fs::read_dir(system.join(format!("cpu/cpu{cpu}"))) else {
        return 0;
    };
    for entry in entries.flatten() {
        if let Some(number) = entry.file_name().to_string_lossy().strip_prefix("node")
            && let Ok(node) = number.parse()
        {
            return node;
        }
    }
    0
}

/// The count of the allowed CPUs' NUMA nodes, and how many times as far as its own memory that of the others is from
/// the first, as the firmware says.
pub fn nodes() -> (usize, f64) {
    nodes_of(Path::new(SYSFS), &affinity::allowed_numbers())
}

fn nodes_of(system: &Path, cpus: &[usize]) -> (usize, f64) {
    let mut nodes: Vec<_> = cpus.iter().map(|&cpu| node_of(system, cpu)).collect();
    nodes.sort_unstable();
    nodes.dedup();
    if nodes.len() <= 1 {
        return (1, 1.0);
    }
    let path = system.join(format!("node/node{}/distance", nodes[0]));
    let distances = fs::read_to_string(path).unwrap_or_default();
    let others = &nodes[1..];
    let mut sum = 0.0;
    for &node in others {
        let word = distances.split_whitespace().nth(node).unwrap_or_default();
        sum += word.parse().unwrap_or(2.0 * LOCAL_DISTANCE);
    }
    let mean = sum / others.len() as f64;
    (nodes.len(), (mean / LOCAL_DISTANCE).max(1.0))
}

/// By node, then by last cache, then by core. Neighbouring tasks then share their edges in a cache, and their pages.
pub fn sort_by_nearness(cpus: &mut [usize]) {
    sort_in(Path::new(SYSFS), cpus);
}

fn sort_in(system: &Path, cpus: &mut [usize]) {
    // A cache goes by the first CPU that shares it.
    let first_sharer = |cpu: usize, index: usize| {
        let path = system.join(format!("cpu/cpu{cpu}/cache/index{index}/shared_cpu_list"));
        let list = fs::read_to_string(path).ok()?;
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
