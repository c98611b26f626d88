//! The public Rust API.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use stencilc::ndarray::array;
use stencilc::{
    Checked, Complex, ElementType, Error, ErrorKind, Inputs, Machine, Options, Program, Report,
    Simulation, f16,
};

const SHOT: &str = include_str!("data/shot.stencil");

/// With a built-in machine, so that nothing is calibrated.
fn compile(source: &str, size: Option<u64>) -> Program {
    let mut options = Options::default();
    options.machine = Some(Machine::find("snb").unwrap());
    options.size = size.map(|n| vec![n]);
    stencilc::compile(source, &options).unwrap()
}

#[test]
fn the_types_cross_threads() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(Checked, Program, Report, Error, Options)>();
    sent::<(Simulation, Inputs)>();
}

#[test]
fn one_program_serves_several_threads_at_once() {
    let program = compile(SHOT, Some(40));
    let shoot = |height: f32| {
        let mut sim = program.start().unwrap();
        sim.field_mut("u").unwrap()[[20, 20]] = height;
        sim.run(200).unwrap();
        (
            sim.to_vec::<f32>("u").unwrap(),
            sim.record("shot").unwrap().to_owned(),
        )
    };
    let heights = [1.0, 2.0, 3.0, 4.0];
    let together = std::thread::scope(|scope| {
        heights
            .map(|height| scope.spawn(move || shoot(height)))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(together, heights.map(shoot));
    assert_ne!(together[0], together[1]);
}

#[test]
fn a_cancelled_run_goes_on_bit_for_bit_at_the_same_address() {
    let program = compile(SHOT, None);
    let (mut whole, mut broken) = (program.start().unwrap(), program.start().unwrap());
    whole.run(5001).unwrap();
    let address = broken.field::<f32>("u").unwrap().as_ptr();
    let first = broken.advance(5001, |done| {
        if done > 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let first = first.unwrap();
    assert!(first.cancelled && first.steps < 5001 && broken.step() == first.steps);
    assert_eq!(
        broken.run(5001 - first.steps).unwrap().steps,
        5001 - first.steps
    );
    assert_eq!(broken.field::<f32>("u").unwrap().as_ptr(), address);
    assert_eq!(
        broken.field::<f32>("u").unwrap(),
        whole.field::<f32>("u").unwrap()
    );
    assert_eq!(broken.record("top").unwrap(), whole.record("top").unwrap());
}

#[test]
fn loading_feeds_start_values_and_writing_does_not() {
    let program = compile(
        "precision f32  grid x = 2  field a  field b = 2*a  points p = [[0]]  step { }",
        None,
    );
    let (a, p) = (array![0.1f64, 3.0], array![[0.1], [1.0]]);
    let mut inputs = Inputs::new();
    inputs.set("a", a.view());
    inputs.set("p", p.view());
    let mut sim = program.start_with(inputs).unwrap();
    sim.copy_from("a", &[5f32, 6.0]).unwrap();
    assert_eq!(
        ["a", "b"].map(|name| sim.to_vec::<f32>(name).unwrap()),
        [[5.0, 6.0], [0.2, 6.0]]
    );
    assert_eq!(sim.points("p").unwrap(), p);
}

#[test]
fn wrong_arguments_are_errors_that_name_the_cause() {
    let mut sim = compile(SHOT, None).start().unwrap();
    for (error, cause) in [
        (sim.field::<f64>("u").unwrap_err(), "`u` holds f32, not f64"),
        (
            sim.field::<f32>("shot").unwrap_err(),
            "`shot` is a record, not a field",
        ),
        (
            sim.field::<f32>("pulse").unwrap_err(),
            "computed for each `t`",
        ),
        (
            sim.tabulate::<f32>("u", 1).unwrap_err(),
            "not computed over `t`",
        ),
        (sim.record("v").unwrap_err(), "it has shot, top"),
        (
            sim.copy_from("u", &[1f32]).unwrap_err(),
            "216 values, not 1",
        ),
    ] {
        assert!(
            error.kind() == ErrorKind::Argument && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn verification_finds_one_wrong_bit_and_a_wrong_sum() {
    let program = compile(
        "grid x = 9  field u = 1  field v  step { record total = sum(u)  u = 0 }",
        None,
    );
    let spoilt = |name: &str, value: f64| {
        let mut sim = program.start().unwrap();
        let verifier = sim.verifier().unwrap();
        sim.field_mut(name).unwrap()[4] = value;
        sim.run(1).unwrap();
        verifier.verify(&sim).map_err(|error| error.to_string())
    };
    assert!(
        spoilt("v", -0.0)
            .unwrap_err()
            .contains("`v` at [4] is -0.0")
    );
    assert!(
        spoilt("u", 1.0 + 1e-14)
            .unwrap_err()
            .contains("`total` at t = 0")
    );
    assert_eq!(spoilt("u", 1.0), Ok(()));
}

#[test]
fn laplace_converges_at_twice_its_radius() {
    for radius in 1..=4 {
        let source = format!(
            "grid y = 1, x = 1  field u = sin(2*pi*x/nx) * cos(4*pi*y/ny)  field v  boundary u: periodic
             step {{ v = nx^2 * laplace(u, {radius}) }}"
        );
        let error = |n: u64| {
            let mut sim = compile(&source, Some(n)).start().unwrap();
            sim.run(1).unwrap();
            let exact = &sim.field::<f64>("u").unwrap() * (-5.0 * TAU * TAU);
            (exact - sim.field::<f64>("v").unwrap())
                .fold(0f64, |worst, error| worst.max(error.abs()))
        };
        let order = (error(32) / error(64)).log2();
        assert!(
            (order - f64::from(2 * radius)).abs() < 0.1,
            "radius {radius} has order {order}"
        );
    }
}

#[test]
fn scalars_and_lists_are_read_and_written_by_name() {
    let source =
        "grid x = 2  scalar k = 1  field f = [k, 2 * k]  step { f = [f[1], f[0] + k]  k += 1 }";
    let program = stencilc::compile(source, &Options::default()).unwrap();
    assert_eq!(program.checked().items("f").unwrap(), ["f[0]", "f[1]"]);
    let (three, mut inputs) = (stencilc::ndarray::arr0(3f32), Inputs::new());
    inputs.set("k", three.view());
    let mut sim = program.start_with(inputs).unwrap();
    assert_eq!(sim.to_vec::<f64>("f").unwrap(), [3.0, 3.0, 6.0, 6.0]);
    sim.copy_from("f", &[1.0, 2.0, 3.0, 4.0]).unwrap();
    sim.field_mut::<f64>("f[1]").unwrap()[0] = -3.0;
    sim.release("f").unwrap();
    sim.set_scalar("k", 10.0).unwrap();
    assert_eq!(sim.run(1).unwrap().scalars, [("k".to_owned(), 11.0)]);
    assert_eq!(sim.to_vec::<f64>("f").unwrap(), [-3.0, 4.0, 11.0, 12.0]);
    let verifier = sim.verifier().unwrap();
    sim.set_scalar("k", 0.0).unwrap();
    assert!(
        verifier
            .verify(&sim)
            .unwrap_err()
            .to_string()
            .contains("`k` is 0.0")
    );
    assert!(
        sim.field::<f64>("f")
            .unwrap_err()
            .to_string()
            .contains("`f[0]`")
    );
}

#[test]
fn an_abandoned_step_is_neither_saved_nor_continued() {
    let source = "grid x = 64  field u  step { for _ in 0..1e15 { u += 1 } }";
    let mut sim = stencilc::compile(source, &Options::default())
        .unwrap()
        .start()
        .unwrap();
    let ended = sim.advance_or_abandon(1, |_| std::ops::ControlFlow::Continue(()), || true);
    assert!(ended.unwrap_err().to_string().contains("abandoned"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    for refused in [
        sim.save("u", &path),
        sim.checkpoint(&path),
        sim.run(1).map(drop),
    ] {
        assert!(refused.unwrap_err().to_string().contains("half done"));
    }
    assert!(!path.exists());
}

#[test]
fn a_solve_along_the_last_axis_keeps_the_declared_order_of_its_views() {
    let source = "grid y = 300, x = 400  field u  step { along x { u += u[x-1] } }";
    let mut sim = compile(source, None).start().unwrap();
    let rows: Vec<f64> = (0..300 * 400).map(|at| f64::from(at / 400)).collect();
    sim.copy_from("u", &rows).unwrap();
    sim.run(1).unwrap();
    let u = sim.field::<f64>("u").unwrap();
    assert_eq!((u.shape(), u.strides()[0]), (&[300, 400][..], 1));
    assert_eq!(u[[7, 9]], 70.0);
    let sums = (0..300 * 400).map(|at| f64::from(at / 400 * (at % 400 + 1)));
    assert!(sim.to_vec::<f64>("u").unwrap().into_iter().eq(sums));
}

#[test]
fn a_sinc_samples_a_short_wave_and_refuses_a_loaded_point_near_the_edge() {
    let source = "grid x = 40  field u = sin(pi / 2 * x)  points ears: sinc = [[20.5], [3]]
        step { record heard = u[@ears] }";
    let program = compile(source, None);
    let mut sim = program.start().unwrap();
    sim.run(1).unwrap();
    let heard = sim.record("heard").unwrap();
    assert!((heard[[0, 0]] / 0.5f64.sqrt() - 1.0).abs() < 0.002);
    assert_eq!(heard[[0, 1]], -1.0);

    let near_the_edge = array![[2.5]];
    let mut inputs = Inputs::new();
    inputs.set("ears", near_the_edge.view());
    let refusal = program.start_with(inputs).err().unwrap().to_string();
    assert!(refusal.contains("point 0 of `ears`") && refusal.contains("sinc"));
}

#[test]
fn a_strip_is_viewed_and_saved_with_the_indices_of_its_span() {
    let source = "grid y = 2, x = 30  field s[y, x = 24..28] = 100 * y + x  step { s += 0.5 }";
    let mut sim = compile(source, None).start().unwrap();
    sim.run(1).unwrap();
    let values = array![[24.5, 25.5, 26.5, 27.5], [124.5, 125.5, 126.5, 127.5]];
    assert_eq!(sim.field::<f64>("s").unwrap(), values.into_dyn());

    let folder = tempfile::tempdir().unwrap();
    let saved = |what: &str, name: &str| {
        let path = folder.path().join(name);
        sim.save(what, &path)?;
        Ok::<_, Error>(String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned())
    };
    assert_eq!(
        saved("s[y=1, x=25..27]", "a.csv").unwrap(),
        "125.5\n126.5\n"
    );
    assert_eq!(saved("s[x=27]", "b.csv").unwrap(), "27.5\n127.5\n");
    assert!(saved("s", "c.vti").unwrap().contains("Origin=\"24 0 0\""));
    let refusal = saved("s[x=0..26]", "d.csv").unwrap_err().to_string();
    assert!(refusal.contains("24..28"), "{refusal}");
}

#[test]
fn a_view_has_the_stored_type_and_a_copy_any() {
    let source =
        "grid x = 3  axis k = 2  field kind: u8  field f[k, x]: f16 = [k, x]  step { f += kind }";
    let program = compile(source, None);
    assert_eq!(program.checked().type_of("f").unwrap(), ElementType::F16);
    assert_eq!(
        program.checked().axis_names("f").unwrap(),
        ["items", "k", "x"]
    );
    assert_eq!(program.checked().data_axes(), [("k".to_owned(), 2)]);
    let kinds = array![-1i16, 2, 300];
    let mut inputs = Inputs::new();
    inputs.set("kind", kinds.view());
    let mut sim = program.start_with(inputs).unwrap();
    assert_eq!(sim.to_vec::<u8>("kind").unwrap(), [0, 2, 255]);
    let refusal = sim.field::<f64>("kind").unwrap_err();
    assert_eq!(refusal.to_string(), "`kind` holds u8, not f64");

    sim.assign("kind", array![0.5, 1.5, f64::NAN].view())
        .unwrap();
    sim.field_mut::<f16>("f[0]").unwrap()[[1, 2]] = f16::from_f32(0.25);
    sim.run(1).unwrap();
    let expected = array![
        [[0.0, 2.0, 0.0], [1.0, 3.0, 0.25]],
        [[0.0, 3.0, 2.0], [0.0, 3.0, 2.0]]
    ];
    assert_eq!(sim.to_array::<f32>("f").unwrap(), expected.into_dyn());
    let refusal = sim.assign("f", kinds.view()).unwrap_err();
    assert!(
        refusal.to_string().contains("(2, 2, 3), over items, k, x"),
        "{refusal}"
    );
}

#[test]
fn complex_arrays_go_in_and_out_whole() {
    let source = "grid x = 2  field z: complex  field u  scalar s = 1j  step { z *= s  record total = sum(z) }";
    let program = compile(source, None);
    let start = array![Complex::new(1.0, 2.0), Complex::new(3.0, -4.0)];
    let loading = |name: &str| {
        let mut inputs = Inputs::new();
        inputs.set_complex(name, start.view());
        program.start_with(inputs)
    };
    assert!(loading("u").unwrap_err().to_string().contains("it is real"));
    let mut sim = loading("z").unwrap();
    sim.run(1).unwrap();
    assert_eq!(
        sim.to_complex_array("z").unwrap(),
        (&start * Complex::I).into_dyn()
    );

    sim.assign_complex("z", start.view()).unwrap();
    sim.set_complex_scalar("s", Complex::new(2.0, 0.0)).unwrap();
    sim.run(1).unwrap();
    assert_eq!(sim.complex_scalar("s").unwrap(), Complex::new(2.0, 0.0));
    let totals = array![Complex::new(2.0, 4.0), Complex::new(8.0, -4.0)];
    assert_eq!(sim.to_complex_array("total").unwrap(), totals.into_dyn());

    sim.assign("z", array![5.0, 6.0].view()).unwrap();
    assert_eq!(sim.to_vec::<f64>("z.imag").unwrap(), [0.0, 0.0]);
    assert!(sim.assign_complex("u", start.view()).is_err());
    assert!(sim.assign_complex("total", start.view()).is_err());
    assert!(sim.to_array::<f64>("z").is_err() && sim.complex_scalar("z").is_err());
}
