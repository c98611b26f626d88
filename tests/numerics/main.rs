//! The bits that kernels give on values that the random programs seldom reach.

mod callers;
mod complex;
mod denormals;
mod lookups;
mod noise;
mod powers;
mod quotients;
mod rewrites;
mod sums;
mod types;
mod zeros;

use stencilc::{Backend, Element, Machine, Options, Scheduling, Simd, Simulation, Stores};

/// The interpreter, and then each width with and without a register block and threads.
fn every_back_end() -> Vec<Options> {
    let mut usual = Options::default();
    // These tests are about infinities and NaNs as much as about other values.
    usual.allow_nan = true;
    usual.machine = Some(Machine::find("snb").unwrap());
    let mut all = vec![usual.clone()];
    all[0].backend = Some(Backend::Reference);
    for simd in [Simd::Scalar, Simd::Bits128, Simd::Bits256] {
        for (unroll, threads) in [(1, 1), (5, 3)] {
            let mut options = usual.clone();
            (options.simd, options.unroll, options.threads) =
                (Some(simd), Some(vec![unroll]), Some(threads));
            // Not every CPU has every width.
            all.extend(
                stencilc::compile("grid x = 1  step { }", &options)
                    .is_ok()
                    .then_some(options),
            );
        }
    }
    all.extend(with_avx512());
    assert!(all.len() >= 5);
    all
}

/// The same, and each width again with all that changes how rows are read and stored.
fn every_row_shape() -> Vec<Options> {
    let mut all = every_back_end();
    for mut options in every_back_end() {
        if options.threads == Some(1) {
            options.unroll = Some(vec![2]);
            options.shuffles = Some(true);
            options.stores = Some(Stores::Streaming);
            options.prefetch = Some(true);
            all.push(options);
        }
    }
    all
}

/// Sets what the planner would otherwise search for, which takes most of a small program's time.
fn without_search(mut options: Options) -> Options {
    options.schedule = Some(Scheduling::Fused);
    options.unroll.get_or_insert(vec![1]);
    options.tailor = Some(false);
    options.block = Some(vec![0]);
    options.tile = Some(vec![0]);
    options.strip = Some(0);
    options.time_block = Some(1);
    options.preload = Some(false);
    options.shuffles.get_or_insert(false);
    options.prefetch.get_or_insert(false);
    options.stores.get_or_insert(Stores::Ordinary);
    options
}

/// Each run gives the interpreter's bits.
fn assert_verified(source: &str, steps: u64, all: Vec<Options>) {
    for options in all {
        if options.backend == Some(Backend::Reference) {
            continue;
        }
        let options = without_search(options);
        let mut sim = stencilc::compile(source, &options)
            .unwrap()
            .start()
            .unwrap();
        let verifier = sim.verifier().unwrap();
        sim.run(steps).unwrap();
        if let Err(error) = verifier.verify(&sim) {
            panic!(
                "{source}\n{:?}, {:?}: {error}",
                options.simd, options.unroll
            );
        }
    }
}

/// A machine with a slow divider and 512-bit vectors, if this CPU has those.
fn with_avx512() -> Option<Options> {
    let slow_divider = Machine::find("snb")
        .unwrap()
        .to_toml()
        .replace(r#"isa = "avx""#, r#"isa = "avx512""#);
    let widest = slow_divider.split("[[instructions]]").last().unwrap();
    let widest = widest.split("[[caches]]").next().unwrap();
    let described = format!(
        "{slow_divider}\n[[instructions]]{}",
        widest.replace("bits = 256", "bits = 512")
    );
    let mut options = Options::default();
    options.allow_nan = true;
    options.machine = Some(Machine::from_toml(&described).unwrap());
    options.simd = Some(Simd::Bits512);
    options.threads = Some(1);
    let compiled = stencilc::compile("grid x = 1  step { }", &options);
    let is_missing = compiled.is_err_and(|error| error.to_string().contains("cannot run"));
    (!is_missing).then_some(options)
}

/// Does one step on a row with these fields.
fn stepped<T: Element>(statements: &str, fields: &[(&str, &[T])], options: &Options) -> Simulation {
    let declared: String = fields
        .iter()
        .map(|(name, _)| format!("field {name} "))
        .collect();
    let (precision, size) = (std::any::type_name::<T>(), fields[0].1.len());
    let source = format!("precision {precision}  grid x = {size}  {declared} {statements}");
    let mut sim = stencilc::compile(&source, options)
        .unwrap()
        .start()
        .unwrap();
    fields
        .iter()
        .for_each(|(name, values)| sim.copy_from(name, values).unwrap());
    sim.run(1).unwrap();
    sim
}
