//! Computed indices, which are always readable, and long offsets.

use super::expression::Expression;
use super::{Author, Field};

/// `unit` lies between -1 and 1 even for a NaN, but only of `near` does the compiler know that.
const HELPERS: &str = "fn unit(a) = if abs(a) < 1 then a else 0.3
fn near(a) = clamp(unit(a), -1, 1)
const rates = [0.3, -0.2, 0.9, 0.5, -0.7]";

/// Each holds at any distance.
const FAR_MODES: [&str; 7] = [
    "periodic",
    "periodic",
    "nearest",
    "reflect",
    "mirror",
    "constant(0.125)",
    "periodic(-1)",
];

impl Author {
    pub fn declare_lookups(&mut self) {
        self.line(HELPERS.into());
        let entries = self.pick(&[2, 3, 9, 17, 40]);
        let second = self.rng.u32(1..=4);
        let mode = self.pick(&FAR_MODES);
        self.line(format!(
            "axis entry = {entries}\naxis season = {second}\nfield law[entry] = cos(1.3 * entry)\n\
             field chart[entry, season] = random(5)\nboundary chart along season: {mode}"
        ));
        for _ in 0..self.rng.usize(1..=2) {
            let name = self.fresh("carried");
            let start = if self.rng.bool() {
                format!("random({})", self.rng.u32(..1000))
            } else {
                let axis = self.axis_name();
                format!("f0[{axis} = (n{axis} - 1) * abs(unit(f0))] * rates[4 * abs(unit(f0))]")
            };
            let stated = self.stated_type();
            self.line(format!("field {name}{stated} = {start}"));
            for axis in self.names.clone() {
                let mode = self.pick(&FAR_MODES);
                self.line(format!("boundary {name} along {axis}: {mode}"));
            }
            self.carried.push(name);
        }
    }

    /// What an index is computed from. It can be read at every point.
    fn driver(&mut self) -> String {
        let axis = self.axis_name();
        match self.rng.u32(0..8) {
            0 => "sin(0.9 * t + 0.2)".into(),
            1 => format!("cos({axis} + 0.4 * t)"),
            _ => self.rng.choice(&self.carried).unwrap().clone(),
        }
    }

    /// A lookup in what no statement assigns.
    fn table_lookup(&mut self) -> Expression {
        let text = self.pick(&[
            "law[entry = (nentry - 1) * abs(unit($0))]",
            "law[entry = floor((nentry - 1) * abs(near($0)))]",
            "chart[entry = (nentry - 1) * abs(unit($0)), season = t / 3]",
            "chart[season = 9 * unit($0), entry = 1]",
            "rates[2 + 2 * unit($0)]",
            "rates[floor(2.5 + 2 * unit($0))]",
            "if abs($0) < 0.5 then rates[2 + 4 * $0] else 0.1",
        ]);
        Expression::from_template(text, &[&self.read_field()])
    }

    /// Any field or a stencil of it, at indices that stay where that can be read.
    fn confined_lookup(&mut self) -> Expression {
        let mut value = self.read_field();
        if self.sizes.iter().all(|&size| size > 8) && self.chance(0.3) {
            value = self.stencil_of(&value);
        }
        let first = self.axis();
        let mut indices = Vec::new();
        for axis in 0..self.sizes.len() {
            let range = value.range(axis, self.sizes[axis]);
            if range.is_empty() || (axis != first && self.chance(0.6)) {
                continue;
            }
            let (name, other) = (self.names[axis], self.axis_name());
            let (low, high) = (range.start, range.end - 1);
            let driver = self.driver();
            let index = match self.rng.u32(0..if self.regular { 2 } else { 5 }) {
                0 => format!("{name} - 1.5 * near({driver})"),
                1 => format!("{name} + floor(2 * near({driver}))"),
                2 => format!("{high} - {name}"),
                3 => format!("0.7 * {other} + 0.25"),
                _ => format!("{high} * unit({driver})"),
            };
            indices.push(format!("{name} = clamp({index}, {low}, {high})"));
            value.uncovered[axis] = None;
        }
        if !indices.is_empty() {
            value.text = format!("(({})[{}])", value.text, indices.join(", "));
            value.cost = 20 + (value.cost << indices.len());
        }
        value
    }

    /// A field that has a value everywhere, at any distance.
    fn far_lookup(&mut self) -> Expression {
        let field = self.rng.choice(&self.carried).unwrap().clone();
        let first = self.axis();
        let mut subscripts = Vec::new();
        for axis in 0..self.sizes.len() {
            if axis != first && self.chance(0.5) {
                continue;
            }
            let name = self.names[axis];
            let driver = self.driver();
            subscripts.push(match self.rng.u32(0..if self.regular { 3 } else { 8 }) {
                0 | 1 => format!("{name} - 2.5 * near({driver})"),
                2 => format!("{name} + 1"),
                3 => format!("{name}{:+}", self.pick(&[65, -100, 1001])),
                4 => format!("{name} = floor(50 * unit({driver}))"),
                5 => format!("{name} = {name} + 7.25"),
                _ => format!("{name} - {} * unit({driver})", self.pick(&[3, 90])),
            });
        }
        Expression {
            cost: 20 << subscripts.len(),
            ..Expression::plain(format!("({field}[{}])", subscripts.join(", ")))
        }
    }

    /// A leaf of any expression.
    pub fn lookup(&mut self) -> Expression {
        // An ordered block may assign any other field, and only the grid's own level has those that are carried.
        if self.is_in_sweep || self.sizes != self.grid_sizes {
            return self.table_lookup();
        }
        match self.rng.u32(0..5) {
            0 => self.table_lookup(),
            1 | 2 => self.confined_lookup(),
            _ => self.far_lookup(),
        }
    }

    /// Moves a carried field, and updates an ordinary one from that.
    pub fn use_lookups(&mut self) {
        let name = self.rng.choice(&self.carried).unwrap().clone();
        let moved = self.far_lookup();
        let value = self.fitting(Author::lookup);
        self.line(format!(
            "    {name} = 0.7 * {} + 0.3 * {}",
            moved.text, value.text
        ));
        // Their buffers differ in their ghost cells, which lookups read.
        if self.structured && self.chance(0.4) {
            self.line(format!("    trade(f0, {name})"));
        }
        let carried = Field {
            name,
            axes: [true; 3],
            covered: [true; 3],
        };
        let value = self.fitting(|author| {
            let parts = [author.lookup(), Expression::read(&carried)];
            Expression::from_template("0.5 * ($0 + $1)", &parts.each_ref())
        });
        if self.chance(0.3) {
            let value = self.name(value);
            let value = self.fitting(|author| author.stencil_of(&value));
            self.assign(&value);
        } else {
            self.assign(&value);
        }
        if self.depth == 0 && self.chance(0.3) {
            let record = self.fresh("found");
            let value = match self.rng.u32(0..3) {
                0 => "if t < 3 then rates[1.5 * t] else law[entry = abs(sin(t))]".into(),
                1 => "chart[entry = nentry - 1 - entry, season + t / 2]".into(),
                _ => format!("sum({})", self.far_lookup().text),
            };
            let period = self.period();
            self.line(format!("    record {record} = {value}{period}"));
        }
    }
}
