//! Fields with fewer axes than the grid or with data axes, fields over points, and reductions along axes.

use super::Author;

/// The declared fields of each kind.
#[derive(Default)]
pub struct Shapes {
    /// Each with the grid's axes that it has, which are some but not all.
    surfaces: Vec<(String, Vec<&'static str>)>,
    /// Over `member` and the grid, and perhaps over `band`.
    ensembles: Vec<(String, bool)>,
}

const MEMBER_MODES: [&str; 6] = [
    "periodic",
    "nearest",
    "mirror",
    "constant(0.25)",
    "-reflect(0.1)",
    "periodic(-1)",
];

impl Author {
    pub fn declare_shapes(&mut self) {
        let members = self.rng.u32(1..=4);
        let bands = self.rng.u32(1..=3);
        let position = |author: &mut Author| -> Vec<f64> {
            let sizes = author.sizes.clone();
            sizes
                .into_iter()
                .map(|size| author.position(size, false))
                .collect()
        };
        let positions: Vec<_> = (0..self.rng.usize(1..=5)).map(|_| position(self)).collect();
        let all_axes = self.names.join(", ");
        let last = self.names[self.names.len() - 1];
        self.line(format!(
            "axis member = {members}\naxis band = {bands}\npoints floats = {positions:?}\n\
             field rate[member] = 0.2 + 0.1 * member\nfield drift = {last}[@floats]\n\
             field held[member, floats] = rate * f0[@floats]"
        ));

        let mut shapes = Shapes::default();
        for _ in 0..self.rng.usize(1..=2) {
            let name = self.fresh("ensemble");
            let has_bands = self.chance(0.3);
            let declaration = match self.rng.u32(0..3) {
                _ if has_bands => format!(
                    "[member, band, {all_axes}]{} = random(3)",
                    self.stated_type()
                ),
                0 => format!(
                    "[member, {}] = rate + f0 / 2",
                    self.sized_axes(&self.names.clone())
                ),
                _ => format!(
                    "[member, {all_axes}] = random(4) - mean(rate * random(4) along member)"
                ),
            };
            let along_members = self.pick(&MEMBER_MODES);
            self.line(format!(
                "field {name}{declaration}\nboundary {name} along member: {along_members}"
            ));
            if self.chance(0.6) {
                let mode = self.boundary_mode();
                self.line(format!("boundary {name}: {mode}"));
            }
            shapes.ensembles.push((name, has_bands));
        }
        for _ in 1..self.sizes.len() {
            let name = self.fresh("surface");
            let kept = self.some_axes();
            let start = if self.rng.bool() {
                "random(6)".into()
            } else {
                self.reduced_to("f0", &kept, &[])
            };
            let stated = self.stated_type();
            self.line(format!(
                "field {name}[{}]{stated} = {start}",
                self.sized_axes(&kept)
            ));
            if self.rng.bool() {
                let mode = self.boundary_mode();
                self.line(format!("boundary {name}: {mode}"));
            }
            shapes.surfaces.push((name, kept));
        }
        self.shapes = Some(shapes);
    }

    /// With the grid's sizes, whatever the start value has.
    fn sized_axes(&self, axes: &[&str]) -> String {
        let sized: Vec<_> = axes
            .iter()
            .map(|axis| format!("{axis} = n{axis}"))
            .collect();
        sized.join(", ")
    }

    /// At least one of the grid's, and not all if it has several.
    fn some_axes(&mut self) -> Vec<&'static str> {
        let mut axes = self.names.clone();
        for _ in 0..self.rng.usize(1..=2) {
            if axes.len() > 1 {
                axes.remove(self.rng.usize(..axes.len()));
            }
        }
        axes
    }

    /// Reduces along `others`, and along all the grid's axes but those that are `kept`.
    fn reduced_to(&mut self, value: &str, kept: &[&str], others: &[&str]) -> String {
        let on_grid = self.names.iter().filter(|axis| !kept.contains(axis));
        let along: Vec<&str> = on_grid.chain(others).copied().collect();
        if along.is_empty() {
            return value.into();
        }
        let form = self.pick(&["mean($)", "mean($)", "squash(sum($))", "max($)", "min($)"]);
        form.replace('$', &format!("{value} along {}", along.join(", ")))
    }

    /// A read of an ensemble that varies along `member` and the grid alone.
    fn member_read(&mut self) -> String {
        let (name, has_bands) = self
            .rng
            .choice(&self.shapes.as_ref().unwrap().ensembles)
            .unwrap()
            .clone();
        let axis = self.axis_name();
        let subscript = match self.rng.u32(0..7) {
            0 => "[member + 1]".into(),
            1 => "[member = nmember - 1 - member]".into(),
            2 => "[member - abs(sin(t))]".into(),
            3 | 4 => format!("[{axis}{:+}]", self.pick(&[-1, 1])),
            _ => String::new(),
        };
        match (has_bands, self.rng.bool()) {
            (false, _) => format!("{name}{subscript}"),
            (true, false) => format!("{name}{subscript}[band = nband - 1]"),
            (true, true) => format!("mean({name}{subscript} along band)"),
        }
    }

    pub fn use_shapes(&mut self) {
        match self.rng.u32(0..7) {
            0..=2 => self.use_ensemble(),
            3 | 4 if self.sizes.len() > 1 => self.use_surface(),
            3 => self.use_ensemble(),
            _ => self.use_floats(),
        }
        if self.depth == 0 && self.chance(0.4) {
            self.record_shape();
        }
    }

    fn use_ensemble(&mut self) {
        let (name, _) = self
            .rng
            .choice(&self.shapes.as_ref().unwrap().ensembles)
            .unwrap()
            .clone();
        let read = self.member_read();
        let value = self.value().text;
        let axis = self.axis_name();
        let update = match self.rng.u32(0..9) {
            0 => format!("{name}[member = 0] = 0.5 * ({read} + {value})"),
            1 => format!(
                "{name} = (0.6 * {read} + 0.3 * {value})[member = floor(nmember / 2)..nmember]"
            ),
            2 => format!(
                "along {axis} {{ {name} = 0.5 * {name}[{axis}-1] + rate * {} }}",
                self.field()
            ),
            3 => format!("{name} += 0.1 * normal(3) - 0.2 * {name}"),
            4 => {
                let local = self.fresh("spread");
                format!(
                    "field {local} = {read} - mean({read} along member)\n    {name} -= 0.5 * {local}"
                )
            }
            5 => format!(
                "rate = 0.5 * rate + 0.2 * {}",
                self.reduced_to(&read, &[], &[])
            ),
            _ => format!("{name} = 0.5 * {read} + rate * {value}"),
        };
        self.line(format!("    {update}"));

        let field = self.field();
        let read = self.member_read();
        let back = match self.rng.u32(0..3) {
            0 => format!("({read})[member = 0]"),
            _ => self.reduced_to(&read, &self.names.clone(), &["member"]),
        };
        self.line(format!("    {field} = 0.7 * {field} + 0.3 * {back}"));
    }

    fn use_surface(&mut self) {
        let (name, kept) = self
            .rng
            .choice(&self.shapes.as_ref().unwrap().surfaces)
            .unwrap()
            .clone();
        let value = if self.rng.bool() {
            self.field()
        } else {
            self.value().text
        };
        let reduced = self.reduced_to(&value, &kept, &[]);
        let axis = self.pick(&kept);
        let by = self.pick(&[-1, 1, 2]);
        let update = match self.rng.u32(0..7) {
            0 => format!("{name}[{axis} = 0] = 0.5 * random(2)"),
            1 => format!("{name}[@floats] += 0.2 * {name} * cos(drift)"),
            2 => format!("along {axis} {{ {name} = 0.5 * {name}[{axis}-1] + 0.4 * cos({axis}) }}"),
            3 => {
                let local = self.fresh("sheet");
                format!(
                    "field {local}[{}] = {reduced}\n    {name} = blend({name}, {local})",
                    kept.join(", ")
                )
            }
            4 => {
                let flow = self.fresh("flow");
                format!(
                    "let {flow} = {reduced}\n    {name} -= 0.3 * ({flow} - {flow}[{axis}{by:+}])"
                )
            }
            _ => format!("{name} = 0.5 * {name}[{axis}{by:+}] + 0.5 * {reduced}"),
        };
        self.line(format!("    {update}"));
        let field = self.field();
        let by = self.rng.i64(-1..=1);
        self.line(format!(
            "    {field} = 0.8 * {field} + 0.2 * {name}[{axis}{by:+}]"
        ));
    }

    fn use_floats(&mut self) {
        let field = self.field();
        let (ensemble, _) = self
            .rng
            .choice(&self.shapes.as_ref().unwrap().ensembles)
            .unwrap()
            .clone();
        let (last, others) = self.names.split_last().unwrap();
        let last = *last;
        let others: String = others
            .iter()
            .map(|axis| format!("{axis} = n{axis} - 1, "))
            .collect();
        let tracer = format!(
            "{field}[{others}{last} = (n{last} - 1) * (if abs(drift) < 1e6 then abs(sin(drift)) else 0)]"
        );
        let update = match self.rng.u32(0..6) {
            0 => format!("drift += 0.4 * {tracer}"),
            1 => "held = 0.5 * held + 0.1 * random(8) + 0.3 * mean(held along floats)".into(),
            2 => format!("held = blend(held, {field}[{last} = 0][@floats] * rate)"),
            3 => format!("rate[@floats] -= 0.05 * held * {field}[{others}{last} = 0]"),
            _ => format!("held = 0.5 * (held + rate * {field}[@floats])"),
        };
        self.line(format!("    {update}"));
        let back = match self.rng.u32(0..4) {
            0 => format!("{ensemble}[@floats] += 0.2 * held"),
            1 => format!(
                "{field} += 0.1 * mean(held * exp(-({last} - drift)^2) along member, floats)"
            ),
            2 => format!("{field}[@floats] += 0.2 * sin(drift) * {tracer}"),
            _ => format!("{field}[@floats] -= 0.2 * max(held along member)"),
        };
        self.line(format!("    {back}"));
    }

    fn record_shape(&mut self) {
        let field = self.field();
        let read = self.member_read();
        let kept = self.some_axes();
        let value = match self.rng.u32(0..6) {
            0 => self.reduced_to(&field, &kept, &[]),
            1 => self.reduced_to(&read, &kept, &[]),
            2 => format!("[rate, {} * member]", self.reduced_to(&read, &[], &[])),
            3 => format!("[held, drift * {field}[@floats]]"),
            4 => "sum(held^2 along member) / sum(1 + held^2)".into(),
            _ => format!("rate * max({field})"),
        };
        let record = self.fresh("shaped");
        let period = self.period();
        self.line(format!("    record {record} = {value}{period}"));
    }
}
