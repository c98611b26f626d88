//! Compiling, running and dropping leaks no heap, code pages or threads. It is alone in its process, which it measures.

#![cfg(target_os = "linux")]

use stencilc::{Backend, Machine, Options};

/// Unoptimized, a cycle takes about 10 ms.
const CYCLES: usize = if cfg!(debug_assertions) { 300 } else { 10_000 };

/// A number in `/proc/self/status`; sizes are in KiB.
fn status(key: &str) -> i64 {
    let text = std::fs::read_to_string("/proc/self/status").unwrap();
    text.lines()
        .find_map(|line| {
            line.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
        .unwrap()
}

fn executable_mappings() -> Vec<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines()
        .filter(|line| {
            line.split(' ')
                .nth(1)
                .is_some_and(|mode| mode.contains('x'))
        })
        .map(str::to_owned)
        .collect()
}

#[test]
fn compile_and_drop_cycles_leak_nothing() {
    let mut options = Options::default();
    options.machine = Some(Machine::find("snb").unwrap());
    options.threads = Some(2);
    options.split = Some(vec![2]);
    let mut cycle = |k: usize| {
        options.backend = k.is_multiple_of(2).then_some(Backend::Cranelift);
        let source = format!("grid x = 64  field u  step {{ u += {k} }}");
        let mut sim = stencilc::compile(source, &options)
            .unwrap()
            .start()
            .unwrap();
        sim.run(2).unwrap();
        assert_eq!(sim.field::<f64>("u").unwrap()[63], 2.0 * k as f64);
    };
    (0..50).for_each(&mut cycle);
    let (code, heap, threads) = (
        executable_mappings(),
        status("RssAnon:"),
        status("Threads:"),
    );
    (0..CYCLES).for_each(&mut cycle);
    assert_eq!(executable_mappings(), code);
    // A thread that was joined may still be counted for a moment.
    assert!(status("Threads:") <= threads + 2);
    let growth = status("RssAnon:") - heap;
    assert!(growth < 512, "the heap grew by {growth} KiB");
}
