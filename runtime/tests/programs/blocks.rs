//! Scalars, reductions, lists of fields, locals, blocks and procedures.

use super::expression::Expression;
use super::{Author, Field};

pub const WALLS: [&str; 9] = [
    "-reflect",
    "-mirror",
    "-reflect(0.25)",
    "-mirror(-0.125), nearest",
    "reflect, -reflect(0.1)",
    "constant(0.5), -mirror",
    "-reflect(0.3), constant(-0.25)",
    "none, mirror",
    "-reflect, none",
];

const PROCEDURES: &str = "fn relax(v, k) { v += k * (squash(v) - v) }
fn trade(a, b) { let held = a  a = b  b = held }
fn damp(v, n, how) { if n > 0 { field inner = how(v)  damp(inner, n - 1, how)  v = blend(v, inner) } }";

/// Between the steps in which they change, a run can take time blocks.
const CONDITIONS_ON_TIME: [&str; 6] = [
    "t == 0",
    "t % 2 == 1",
    "t != 2",
    "t >= 4",
    "t % 5 == 4",
    "t < 3 or t > 8",
];

const MAX_DEPTH: usize = 3;

impl Author {
    pub fn declare_system(&mut self) {
        self.line(PROCEDURES.into());
        for _ in 0..self.rng.usize(..=2) {
            let (name, start) = (
                self.fresh("s"),
                self.pick(&["", " = 0.3", " = mean(f0)", " = max(f0) - min(f0^2) / 2"]),
            );
            self.line(format!("scalar {name}{start}"));
            self.add_scalar(name);
        }
        if self.rng.bool() {
            let value = self.stencil();
            if self.is_readable(&value) {
                let more = format!(" - 0.1 * f0[{} = 0]", self.axis_name());
                let scaled = self
                    .scalars
                    .first()
                    .map_or(" - mean(f0) / 4".into(), |scalar| {
                        format!(" * cos({scalar})")
                    });
                let (name, rest) = (self.fresh("f"), self.pick(&["", &more, &scaled]));
                self.line(format!("field {name} = {}{rest}", value.text));
                self.add_field(name);
            }
        }
        if self.chance(0.5) {
            let (name, count) = (self.fresh("list"), self.rng.usize(1..=4));
            let axes = self.own_sizes();
            let stated = self.stated_type();
            self.line(format!(
                "field {name}{axes}{stated} = [random(7 + q) - 0.2 * q for q in 0..{count}]"
            ));
            self.add_field(name.clone());
            let whole = self.fields.pop().unwrap();
            let items: Vec<_> = (0..count)
                .map(|q| Field {
                    name: format!("{name}[{q}]"),
                    ..whole.clone()
                })
                .collect();
            self.fields.extend(items.clone());
            self.lists.push((name, items));
        }
    }

    pub fn add_field(&mut self, name: String) {
        let mut field = Field {
            name,
            axes: std::array::from_fn(|axis| axis < self.sizes.len()),
            covered: [false; 3],
        };
        if self.rng.bool() {
            self.declare_boundary(&mut field, None);
        }
        self.fields.push(field);
    }

    fn add_uniform(&mut self, name: String) {
        self.tables.push(Field {
            name,
            axes: [false; 3],
            covered: [false; 3],
        });
    }

    fn add_scalar(&mut self, name: String) {
        self.scalars.push(name.clone());
        self.add_uniform(name);
    }

    /// One statement of the kinds in this file.
    pub fn structure(&mut self) {
        match self.rng.u32(0..if self.depth < MAX_DEPTH { 13 } else { 8 }) {
            _ if !self.lists.is_empty() && self.chance(0.25) => self.update_list(),
            _ if self.loops > 0 && self.chance(0.5) => {
                let condition = self.uniform_condition();
                self.line(format!("    until {condition}"));
            }
            0 | 1 => self.set_scalar(),
            2 => {
                let (name, value, field) = (self.fresh("r"), self.uniform(), self.field());
                self.line(format!(
                    "    let {name} = {value}\n    {field} -= 0.2 * {name}"
                ));
                self.add_uniform(name);
            }
            3 | 4 => self.local_field(),
            5 | 6 => self.call(),
            7 => self.remember(),
            8 | 9 => self.branch(),
            _ => self.repeat(),
        }
    }

    /// A value that is the same at every point, and about 1 at most.
    fn uniform(&mut self) -> String {
        let value = if self.rng.bool() {
            self.read_field()
        } else {
            self.fitting(|author| author.expression(1))
        };
        let (field, axis) = (self.field(), self.axis());
        let (name, range) = (self.names[axis], value.range(axis, self.sizes[axis]));
        let point: Vec<_> = (0..self.sizes.len())
            .map(|axis| {
                format!(
                    "{} = {}",
                    self.names[axis],
                    self.rng.i64(0..self.sizes[axis])
                )
            })
            .collect();
        let uniforms: Vec<_> = self
            .tables
            .iter()
            .filter(|table| table.axes == [false; 3] && !table.name.starts_with('w'))
            .collect();
        let known = self
            .rng
            .choice(uniforms)
            .map_or("0.4".into(), |table| table.name.clone());
        match self.rng.u32(0..10) {
            0 => format!("mean({})", value.text),
            1 => format!("squash(sum({}))", value.text),
            2 => format!("max(abs({}))", value.text),
            3 => format!(
                "min(({})[{name} = {}..{}])",
                value.text,
                range.start,
                self.rng.i64(range.clone()) + 1
            ),
            4 => format!("sqrt(mean(({field} - mean({field}))^2))"),
            5 => format!("({field})[{}]", point.join(", ")),
            _ => format!("cos(t + 3 * {known})"),
        }
    }

    fn uniform_condition(&mut self) -> String {
        match self.rng.u32(0..5) {
            0 | 1 => self.pick(&CONDITIONS_ON_TIME).into(),
            _ => format!("(97 * {}) % 1 < 0.5", self.uniform()),
        }
    }

    fn set_scalar(&mut self) {
        let value = self.uniform();
        let Some(scalar) = self
            .rng
            .choice(self.scalars.clone())
            .filter(|_| self.chance(0.8))
        else {
            let name = self.fresh("s");
            self.line(format!("    scalar {name} = {value}"));
            return self.add_scalar(name);
        };
        let update = self.pick(&[
            "= $",
            "= $",
            "+= 0.1 * $",
            "-= 0.1 * $",
            "*= squash($)",
            "/= 1 + abs($)",
        ]);
        self.line(format!("    {scalar} {}", update.replace('$', &value)));
    }

    /// Gives its place among the fields.
    pub fn declare_local(&mut self) -> usize {
        let start = if self.chance(if self.sweeps { 0.4 } else { 0.85 }) {
            format!(" = {}", self.value().text)
        } else {
            String::new()
        };
        let (name, axes) = (self.fresh("local"), self.own_sizes());
        let stated = self.stated_type();
        self.line(format!("    field {name}{axes}{stated}{start}"));
        self.add_field(name);
        self.fields.len() - 1
    }

    fn local_field(&mut self) {
        self.focus = self.declare_local();
        let count = self.rng.usize(..=1);
        let local = Expression::read(&self.fields[self.focus]);
        self.statements(count);
        self.focus = 0;
        let value = self.fitting(|author| author.stencil_of(&local));
        self.assign(&value);
    }

    fn call(&mut self) {
        let (field, other) = (
            self.field(),
            self.rng.choice(&self.fields).unwrap().name.clone(),
        );
        let line = match self.rng.u32(0..4) {
            0 => format!("relax({field}, {})", self.uniform()),
            1 | 2 => format!("trade({field}, {other})"),
            _ => format!("damp({field}, {}, squash)", self.rng.u32(0..=3)),
        };
        self.line(format!("    {line}"));
    }

    fn update_list(&mut self) {
        let (name, items) = self.rng.choice(&self.lists).cloned().unwrap();
        let axis = self.axis();
        let (along, has_room) = (self.names[axis], self.sizes[axis] > 2);
        let line = match self.rng.u32(0..5) {
            0 if has_room => format!("= 0.5 * ({name}[{along}+1] + {name}[{along}-1])"),
            1 => format!(
                "= [let a = {name}[(q + 1) % len({name})] in a - a^3 / 4 for q in 0..{}]",
                items.len()
            ),
            2 => format!("/= 1 + abs(max({name}[q] for q in 0..len({name})))"),
            3 => format!("[{along} = 0] += 0.1 * sin({name})"),
            _ => format!(
                "= [{}]",
                items
                    .iter()
                    .map(|_| self.value().text)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        };
        self.line(format!("    {name} {line}"));
    }

    fn branch(&mut self) {
        let condition = self.uniform_condition();
        self.block(format!("    if {condition} {{"), |_| ());
        if self.chance(0.3) {
            let condition = self.uniform_condition();
            self.block(format!("    else if {condition} {{"), |_| ());
        }
        if self.rng.bool() {
            self.block("    else {".into(), |_| ());
        }
    }

    fn repeat(&mut self) {
        let (counter, first) = (self.fresh("pass"), self.rng.i64(-2..=2));
        let passes = self.rng.i64(0..=if self.loops == 0 { 7 } else { 3 });
        self.loops += 1;
        self.block(
            format!("    for {counter} in {first}..{} {{", first + passes),
            |author| {
                let (name, field, axis) = (author.fresh("r"), author.field(), author.axis());
                author.line(format!("    let {name} = {counter} / 9"));
                author.add_uniform(name);
                // A counter in an offset has the loop written out.
                if author.chance(0.3) && author.sizes[axis] > 2 {
                    author.line(format!(
                        "    {field} = blend({field}, {field}[{} + {counter} % 2])",
                        author.names[axis]
                    ));
                }
            },
        );
        self.loops -= 1;
    }

    /// The names that it declares end with it.
    fn block(&mut self, head: String, begin: impl FnOnce(&mut Author)) {
        let (fields, tables, scalars) = (self.fields.len(), self.tables.len(), self.scalars.len());
        let (lets, conditions) = (self.lets.len(), self.conditions.len());
        self.line(head);
        self.depth += 1;
        begin(self);
        let count = self.rng.usize(1..=2);
        self.statements(count);
        self.depth -= 1;
        self.line("    }".into());
        self.fields.truncate(fields);
        self.tables.truncate(tables);
        self.scalars.truncate(scalars);
        // A statement may have dropped the outer ones, which then cannot be told from the block's own.
        self.lets.truncate(if self.regular { 0 } else { lets });
        self.conditions.truncate(conditions);
        self.focus = self.rng.usize(..fields);
    }
}
