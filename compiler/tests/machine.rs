//! Machine descriptions as TOML.

use stencilc_compiler::machine::{Assumptions, Cycles, Fitted, Isa, Machine};

/// As the first release wrote it. Never edit this file: every later release must read it.
const FORMAT_1: &str = include_str!("data/machine-format-1.toml");

fn refusal(text: &str) -> String {
    Machine::from_toml(text).unwrap_err().to_string()
}

#[test]
fn format_1_is_still_read() {
    let machine = Machine::from_toml(FORMAT_1).unwrap();
    assert_eq!(
        (
            machine.format,
            machine.caches.len(),
            machine.caches[0].bytes
        ),
        (3, 3, 32768)
    );
    assert_eq!(machine.assumptions, Assumptions::FITTED);
    let builtin = Machine::from_toml(&FORMAT_1.replace(&machine.name, "snb")).unwrap();
    assert_eq!(builtin.assumptions, Assumptions::PAPER);
    assert_eq!(machine.throughput(256).bits, 256);
}

#[test]
fn older_formats_get_typical_values_for_what_they_lack() {
    let latencies = |machine: &Machine| [0, 1, 2, 3].map(|level| machine.latency(level).0);
    let masked_stores = |machine: &Machine| {
        let costs = machine.throughput(256);
        (costs.masked_store / costs.store).round()
    };
    let xeon = Machine::from_toml(include_str!("data/machine-format-2-xeon.toml")).unwrap();
    assert_eq!(latencies(&xeon), [5.0, 15.0, 122.0, 337.0]);
    assert_eq!(masked_stores(&xeon), 1.0);
    assert_eq!(xeon.throughput(0).divide_latency, 13.0);
    assert_eq!(xeon.throughput(512).divide_latency, 16.5);

    let zen = Machine::from_toml(FORMAT_1).unwrap();
    assert_eq!(latencies(&zen)[..3], [5.0, 15.0, 50.0]);
    assert_eq!(masked_stores(&zen), 6.0);
}

#[test]
fn no_key_of_any_format_is_lost() {
    for text in [
        include_str!("data/machine-format-1-all-keys.toml"),
        include_str!("data/machine-format-2.toml"),
        include_str!("data/machine-format-3.toml"),
    ] {
        let written = Machine::from_toml(text).unwrap().to_toml();
        for line in text
            .lines()
            .filter(|line| !line.starts_with('#') && !line.starts_with("format"))
        {
            assert!(written.lines().any(|again| again == line), "{line}");
        }
    }
}

#[test]
fn every_machine_survives_a_round_trip() {
    let generic = [Isa::Sse, Isa::Avx, Isa::Avx2, Isa::Avx512, Isa::Neon]
        .map(|isa| Machine::generic(isa, 6, &[]));
    let builtin = Machine::BUILTIN_NAMES.map(|name| Machine::builtin(name).unwrap());
    for mut machine in generic.into_iter().chain(builtin) {
        machine.name += "\n\"# [[caches]]";
        assert_eq!(Machine::from_toml(&machine.to_toml()).unwrap(), machine);
    }
    assert_eq!(Machine::builtin("zen"), None);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
    assert_eq!(
        Machine::from_toml(&saved).unwrap(),
        Machine::from_toml(FORMAT_1).unwrap()
    );
}

#[test]
fn a_figure_may_be_written_as_an_integer() {
    let text = Machine::builtin("ivb")
        .unwrap()
        .to_toml()
        .replace("clock_ghz = 3.0", "clock_ghz = 2");
    assert_eq!(Machine::from_toml(&text).unwrap().clock_ghz, 2.0);
}

#[test]
fn no_bad_figure_gets_through() {
    let text = Machine::builtin("snb").unwrap().to_toml();
    let lines: Vec<&str> = text.lines().collect();
    let mut tried = 0;
    for (index, line) in lines.iter().enumerate() {
        let Some((key, value)) = line.split_once(" = ") else {
            continue;
        };
        let is_list = value.starts_with('[');
        if key == "bits" || !(is_list || value.parse::<f64>().is_ok()) {
            continue;
        }
        for bad in ["0", "-1", "nan", "inf", "1e300"]
            .into_iter()
            .filter(|&bad| (key, bad) != ("exposed", "0"))
        {
            let edit = if is_list {
                format!("{key} = [1.0, {bad}]")
            } else {
                format!("{key} = {bad}")
            };
            let mut edited = lines.clone();
            edited[index] = &edit;
            assert!(refusal(&edited.join("\n")).contains(key), "{edit}");
            tried += 1;
        }
    }
    assert!(tried > 250);
}

#[test]
fn a_description_may_try_other_constants() {
    let text = Machine::builtin("snb").unwrap().to_toml();
    assert!(!text.contains("[fitted]"));
    let with = |line: &str| format!("{text}[fitted]\n{line}");
    let machine = Machine::from_toml(&with("kernel_call = 333")).unwrap();
    let expected = Fitted {
        kernel_call: Cycles(333.0),
        ..Fitted::BUILT_IN
    };
    assert_eq!(machine.fitted, expected);
    assert_eq!(Machine::from_toml(&machine.to_toml()).unwrap(), machine);
    assert!(refusal(&with("kernel_cal = 333")).contains("no fitted constant `kernel_cal`"));
    for constant in Fitted::CONSTANTS {
        for bad in ["0", "nan", "1e9"] {
            let name = constant.name;
            assert!(refusal(&with(&format!("{name} = {bad}"))).contains(name));
        }
    }
}

#[test]
fn refusals_name_the_cause() {
    let after = |edit: fn(&mut Machine)| {
        let mut machine = Machine::builtin("snb").unwrap();
        edit(&mut machine);
        refusal(&machine.to_toml())
    };
    assert_eq!(
        after(|m| m.caches.clear()),
        "the number of caches must be from 1 to 4, not 0"
    );
    assert_eq!(
        after(|m| m.caches.extend(m.caches.clone())),
        "the number of caches must be from 1 to 4, not 6"
    );
    assert_eq!(
        after(|m| m.isa = Isa::Avx512),
        "avx512 needs one [[instructions]] with bits = 512, but there are 0"
    );
    assert_eq!(
        after(|m| m.caches[1].link.load = 0.0),
        "cache L2: link.load must be from 1e-6 to 1e9, not 0.0"
    );
    assert!(after(|m| m.memory.bandwidth_gb.clear()).contains("memory.bandwidth_gb"));
    assert!(refusal("format = 4\nsomething_new = true").contains("needs a newer stencilc"));
    assert!(refusal(&FORMAT_1.replace("\ncores", "\nkores")).contains("kores"));
    assert!(refusal("").contains("format"));
}
