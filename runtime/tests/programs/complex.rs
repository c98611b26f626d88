//! Complex fields and scalars, and periodic factors.

use super::Author;

/// Each holds on every axis, so the field can be read anywhere.
const MODES: [&str; 6] = [
    "periodic(exp(0.7j))",
    "periodic(-1)",
    "periodic(0.6 - 0.8j)",
    "periodic",
    "constant(0.25 - 0.5j)",
    "mirror",
];

/// Of `$0` and `$1`, which are complex, and the real `$2`. None has a pole or a cut near the values that they take.
const FORMULAS: [&str; 9] = [
    "0.6 * $0 + 0.3j * $1 + 0.1 * $2",
    "0.5 * $0 * $1 + 0.2j * $2",
    "($0 + $2) / (4 + 0.5j * $1)",
    "0.7 * conj($0) * exp(1j * $2)",
    "sqrt(6 + $0 - $1) - 2.4",
    "0.3 * $0^3 + (3j + 0.3 * $1)^-2",
    "0.9 * $0 / (1 + abs($1)^2) + 0.1j * abs(4 + $1)",
    "if $2 > 0.3 then 0.9j * $0 else 0.5 * imag($1)",
    "0.8 * gain * $0 + 0.1 * arg(5 + $1)",
];

impl Author {
    pub fn declare_complex(&mut self) {
        self.line("scalar gain = 0.6 + 0.7j".into());
        for _ in 0..self.rng.usize(1..=2) {
            let name = self.fresh("wave");
            let seed = self.rng.u32(..1000);
            let declaration = match self.rng.u32(0..3) {
                0 => format!(": complex = random({seed})"),
                1 => format!(" = gain * exp(1j * {})", self.fields[0].name),
                _ => format!(" = random({seed}) - 1j * random({})", seed + 1),
            };
            self.line(format!("field {name}{declaration}"));
            if self.chance(0.8) {
                let mode = self.pick(&MODES);
                self.line(format!("boundary {name}: {mode}"));
            }
            self.complex_fields.push(name);
        }
    }

    fn complex_field(&mut self) -> String {
        self.rng.choice(&self.complex_fields).unwrap().clone()
    }

    fn complex_read(&mut self) -> String {
        let name = self.complex_field();
        let axis = self.axis_name();
        let by = self.pick(&[1, -1, 2]);
        match self.rng.u32(0..6) {
            0 | 1 => name,
            2 => format!("(0.1 * laplace({name}, 1))"),
            3 => format!("(1j * {name}^2)[{axis}{by:+}]"),
            _ => format!("{name}[{axis}{by:+}]"),
        }
    }

    /// Updates a complex field from the real ones, and one of those from that.
    pub fn use_complex(&mut self) {
        let name = self.complex_field();
        let value = self
            .pick(&FORMULAS)
            .replace("$0", &self.complex_read())
            .replace("$1", &self.complex_read())
            .replace("$2", &self.field());
        let axis = self.axis_name();
        let set = self
            .rng
            .choice(&self.point_sets)
            .map(|set| set.name.clone());
        let update = match (self.rng.u32(0..8), &set) {
            (0, Some(set)) => format!("{name}[@{set}] += 0.3j * {name} * gain"),
            (1, _) => format!("along {axis} {{ {name} = 0.5j * {name}[{axis}-1] + 0.4 * {name} }}"),
            (2, _) => format!("gain = 0.9j * gain + 0.1 * mean({value})"),
            (3, _) => {
                let local = self.fresh("phase");
                format!("field {local} = {value}\n    {name} = 0.5 * ({name} - 1j * {local})")
            }
            _ => format!("{name} = {value}"),
        };
        self.line(format!("    {update}"));

        let field = self.field();
        let part = self.pick(&["real", "imag"]);
        let read = self.complex_read();
        self.line(format!(
            "    {field} = 0.8 * {field} + 0.2 * {part}(gain * {read})"
        ));

        if self.depth == 0 && self.chance(0.3) {
            let record = self.fresh("amplitude");
            let value = match set {
                Some(set) => format!("gain * {name}[@{set}]"),
                None => format!("sum({read} * {field})"),
            };
            let period = self.period();
            self.line(format!("    record {record} = {value}{period}"));
        }
    }
}
