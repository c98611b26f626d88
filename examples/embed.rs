//! Heat spreads from one point of a periodic plate: `cargo run --release --example embed`.

fn main() -> Result<(), stencilc::Error> {
    let source = "grid y = 100, x = 100  field u  boundary u: periodic
                  step { u += 0.2 * laplace(u, 1)  record peak = max(u) }";
    let mut sim = stencilc::compile(source, &stencilc::Options::default())?.start()?;
    sim.field_mut::<f64>("u")?[[50, 50]] = 1.0;
    let report = sim.run(200)?;
    println!(
        "{:.0} MLUP/s, predicted {:.0}",
        report.measured.mlups, report.predicted.mlups
    );
    println!(
        "u[50, 60] = {:.6}, peak = {:.6}",
        sim.field::<f64>("u")?[[50, 60]],
        sim.record("peak")?[199]
    );
    Ok(())
}
