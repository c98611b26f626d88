//! Draws valid programs at random, for comparing every back end and plan with the interpreter.

mod along;
mod axes;
mod blocks;
mod complex;
mod expression;
mod grids;
mod indices;
mod size;
mod strips;
mod terse;

use expression::Expression;
pub use expression::PRELUDE;
use fastrand::Rng;
use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::diagnostic::Diagnostic;

/// Errors that depend on sizes and positions which the author does not follow. It then tries again.
const BAD_LUCK: [&str; 3] = [
    "first image",
    "cannot be read at",
    "which is outside the grid",
];
/// The same where fields differ in span, or where the author does not follow what reads leave of the grid.
const BAD_LUCK_WITH_SPANS: [&str; 6] = [
    "in common",
    "covers no point",
    "is outside",
    "at most 64",
    "not one of its axes",
    "nested scales",
];

const MAX_ATTEMPTS: u64 = 1000;

/// What the program of a seed has beyond the basics.
#[derive(Clone, Copy)]
struct Features {
    several_grids: bool,
    strips: bool,
    complex: bool,
    /// Fewer axes, data axes and fields over points.
    shapes: bool,
    lookups: bool,
    types: bool,
}

impl Features {
    fn of(seed: u64) -> Features {
        Features {
            several_grids: seed % 3 == 2,
            strips: seed % 7 < 2,
            complex: seed % 5 == 1,
            shapes: matches!(seed % 13, 3 | 7 | 8),
            lookups: matches!(seed % 11, 1 | 4 | 9),
            types: has_storage_types(seed),
        }
    }
}

/// Whether the program of a seed rounds some fields to other types, which finite differences cannot follow.
pub fn has_storage_types(seed: u64) -> bool {
    matches!(seed % 17, 2 | 5 | 12)
}

/// A program that the compiler accepts, and that is small enough for every test.
pub fn draw(seed: u64) -> String {
    let features = Features::of(seed);
    let has_own_spans =
        features.several_grids || features.strips || features.complex || features.shapes;
    let is_unlucky = |error: &Diagnostic| {
        let says = |words: &&str| error.message.contains(words);
        BAD_LUCK.iter().any(says) || has_own_spans && BAD_LUCK_WITH_SPANS.iter().any(says)
    };
    for attempt in 0..MAX_ATTEMPTS {
        let source = draft(seed + (attempt << 32), features);
        match check(&source, &Overrides::default()) {
            Ok(checked) if size::is_small(&checked.program) => return source,
            Ok(_) => {}
            Err(errors) => assert!(
                errors.iter().any(is_unlucky),
                "seed {seed}: {errors:?}\n{source}"
            ),
        }
    }
    panic!("seed {seed} gives no program in {MAX_ATTEMPTS} attempts")
}

fn draft(seed: u64, features: Features) -> String {
    let mut author = Author {
        rng: Rng::with_seed(seed),
        several_grids: features.several_grids,
        has_types: features.types,
        ..Author::default()
    };
    author.terse_share = author.pick(&[0.0, 0.0, 0.2, 0.9]);
    author.structured = author.chance(0.5);
    author.sweeps = author.structured && seed.is_multiple_of(2);
    // Only programs of small reach leave a time block room to cut a small grid into tiles.
    author.regular = author.chance(0.35);
    author.declare_grid();
    author.declare_fields();
    if author.structured {
        author.declare_system();
    }
    author.declare_tables();
    author.declare_points();
    if features.strips {
        author.declare_strips();
    }
    if features.complex {
        author.declare_complex();
    }
    if features.shapes {
        author.declare_shapes();
    }
    if features.lookups {
        author.declare_lookups();
    }
    if features.several_grids {
        author.declare_levels();
    }
    author.write_step();
    author.text
}

#[derive(Clone)]
struct Field {
    name: String,
    axes: [bool; 3],
    /// The axes with a boundary rule.
    covered: [bool; 3],
}

#[derive(Clone)]
struct PointSet {
    name: String,
    /// An expression of the set's own tables.
    weight: String,
}

#[derive(Default)]
struct Author {
    rng: Rng,
    text: String,
    regular: bool,
    /// How often a run of very short statements takes the place of an ordinary one.
    terse_share: f64,
    /// Whether it has scalars, lists, blocks and procedures.
    structured: bool,
    several_grids: bool,
    /// The sizes other than the present ones, and how many visits to them the present statement stands in.
    levels: Vec<grids::Level>,
    visits: usize,
    /// Those of the grid itself.
    strips: Vec<strips::Strip>,
    complex_fields: Vec<String>,
    shapes: Option<axes::Shapes>,
    /// The fields that can be read at any index. There are none unless it computes indices.
    carried: Vec<String>,
    /// Whether its fields may state a type.
    has_types: bool,
    /// Whether it has `along` blocks too, and whether the present statement stands in one.
    sweeps: bool,
    is_in_sweep: bool,
    /// The blocks round the present statement, and how many of them are loops.
    depth: usize,
    loops: usize,
    /// Those that can be assigned. They and the other uniform values are read as tables over no axis.
    scalars: Vec<String>,
    /// Each list of fields, with its items.
    lists: Vec<(String, Vec<Field>)>,
    names: Vec<&'static str>,
    grid_sizes: Vec<i64>,
    /// Those of the present level.
    sizes: Vec<i64>,
    /// The greatest offset of one shift. At 0, expressions have no shift at all.
    radius: i64,
    fixed_reads: bool,
    far_reads: bool,
    fields: Vec<Field>,
    /// The field that the present statement tends to read and write, so that values feed back from step to step.
    focus: usize,
    tables: Vec<Field>,
    point_sets: Vec<PointSet>,
    lets: Vec<Expression>,
    conditions: Vec<Expression>,
    scalar_records: Vec<String>,
    /// How many names each prefix has had.
    counts: std::collections::HashMap<&'static str, usize>,
}

impl Author {
    fn chance(&mut self, odds: f64) -> bool {
        self.rng.f64() < odds
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn axis(&mut self) -> usize {
        self.rng.usize(..self.sizes.len())
    }

    fn axis_name(&mut self) -> &'static str {
        let axis = self.axis();
        self.names[axis]
    }

    fn fresh(&mut self, prefix: &'static str) -> String {
        let count = self.counts.entry(prefix).or_default();
        *count += 1;
        format!("{prefix}{}", *count - 1)
    }

    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    fn declare_grid(&mut self) {
        let rank = self.pick(&[1, 2, 2, 2, 3, 3]);
        self.names = self.pick(&[
            ["z", "y", "x"],
            ["z", "y", "x"],
            ["x", "y", "z"],
            ["i", "j", "k"],
        ])[3 - rank..]
            .into();
        for axis in 0..rank {
            let contiguous = axis == rank - 1;
            let most = [400, 45, if contiguous { 37 } else { 22 }][rank - 1];
            let size = match self.rng.u32(0..10) {
                _ if self.regular => self.rng.i64(most / 2..=most),
                0 | 1 => self.rng.i64(1..=4),
                2..=5 if contiguous => {
                    self.pick(&[4, 8, 16, 32]) * if rank == 1 { 4 } else { 1 }
                        + self.rng.i64(-1..=4)
                }
                _ => self.rng.i64(5..=most * 2 / 3),
            };
            self.sizes.push(size);
        }
        self.grid_sizes = self.sizes.clone();
        self.radius = if self.regular {
            self.pick(&[1, 1, 1, 2])
        } else {
            self.pick(&[1, 1, 2, 2, 3, 4])
        };
        self.fixed_reads = !self.regular && self.chance(0.4);
        self.far_reads = !self.regular && self.chance(0.4);

        let precision = self.pick(&["f32", "f64"]);
        let steps = self.rng.u32(if self.regular { 4..=14 } else { 0..=14 });
        let axes: Vec<String> = self
            .names
            .iter()
            .zip(&self.sizes)
            .map(|(name, size)| format!("{name} = {size}"))
            .collect();
        self.line(format!(
            "precision {precision}\ngrid {}\nsteps {steps}\n{PRELUDE}",
            axes.join(", ")
        ));
    }

    /// What follows the axes in the declaration of a real field.
    fn stated_type(&mut self) -> &'static str {
        if !self.has_types {
            return "";
        }
        self.pick(&[
            "", "", ": f64", ": f64", ": f64", ": f32", ": f16", ": f16", ": bf16", ": u8", ": i16",
        ])
    }

    fn declare_fields(&mut self) {
        let count = match self.chance(0.07) {
            true => self.rng.usize(14..=20),
            false => self.rng.usize(1..=if self.regular { 3 } else { 5 }),
        };
        let boundary_odds = self.pick(&[0.0, 0.0, 0.5, 1.0]);
        let shared_mode = self.chance(0.4).then(|| self.boundary_mode());
        for _ in 0..count {
            let (name, seed, axis) = (self.fresh("f"), self.rng.u32(..1000), self.axis_name());
            let start = match self.rng.u32(0..10) {
                0 if !self.fields.is_empty() => self.fields[0].name.clone(),
                1 => format!("sin({axis}) * random({seed})"),
                2..=5 => format!("2 * random({seed}) - 1"),
                _ => format!("random({seed})"),
            };
            let axes = self.own_sizes();
            let stated = self.stated_type();
            self.line(format!("field {name}{axes}{stated} = {start}"));
            let mut field = Field {
                name,
                axes: std::array::from_fn(|axis| axis < self.sizes.len()),
                covered: [false; 3],
            };
            if self.chance(boundary_odds) {
                self.declare_boundary(&mut field, shared_mode);
            }
            self.fields.push(field);
        }
    }

    fn boundary_mode(&mut self) -> &'static str {
        if self.structured && self.rng.bool() {
            return self.pick(&blocks::WALLS);
        }
        self.pick(&[
            "periodic",
            "periodic",
            "nearest",
            "reflect",
            "mirror",
            "constant(0)",
            "constant(-0.375)",
        ])
    }

    fn declare_boundary(&mut self, field: &mut Field, shared_mode: Option<&'static str>) {
        if shared_mode.is_some() || self.chance(0.3) {
            let mode = shared_mode.unwrap_or_else(|| self.boundary_mode());
            self.line(format!("boundary {}: {mode}", field.name));
            field.covered = field.axes.map(|has| has && !mode.contains("none"));
            return;
        }
        for axis in 0..3 {
            if field.axes[axis] && self.chance(0.8) {
                let mode = self.boundary_mode();
                self.line(format!(
                    "boundary {} along {}: {mode}",
                    field.name, self.names[axis]
                ));
                field.covered[axis] = !mode.contains("none");
            }
        }
    }

    fn declare_tables(&mut self) {
        for _ in 0..self.pick(&[0, 0, 1, 2, 3]) {
            let axes: [bool; 3] =
                std::array::from_fn(|axis| axis < self.sizes.len() && self.rng.bool());
            let mut dimensions: Vec<&str> = (0..3)
                .filter(|&axis| axes[axis])
                .map(|axis| self.names[axis])
                .collect();
            if dimensions.is_empty() || self.chance(0.2) {
                dimensions.push("t");
            }
            self.rng.shuffle(&mut dimensions);
            let mut table = Field {
                name: self.fresh("w"),
                axes,
                covered: [false; 3],
            };
            let start = match self.rng.bool() {
                _ if axes == self.fields[0].axes && dimensions.contains(&"t") => {
                    format!("{} * cos(t)", self.fields[0].name)
                }
                true => format!("random({})", self.rng.u32(..1000)),
                false => format!("cos(0.4 + {})", dimensions.join(" * 1.7 + ")),
            };
            let sized = |name: &&str| match self.names.iter().position(|own| own == name) {
                Some(axis) if self.several_grids => self.sized_axis(axis),
                _ => name.to_string(),
            };
            let dimensions: Vec<_> = dimensions.iter().map(sized).collect();
            let stated = self.stated_type();
            self.line(format!(
                "field {}[{}]{stated} = {start}",
                table.name,
                dimensions.join(", ")
            ));
            if axes.contains(&true) && self.chance(0.4) {
                self.declare_boundary(&mut table, None);
            }
            self.tables.push(table);
        }
    }

    fn declare_points(&mut self) {
        for _ in 0..self.pick(&[0, 0, 0, 1, 1, 2]) {
            let is_sinc = self.chance(0.3);
            let mut positions: Vec<Vec<f64>> = Vec::new();
            for _ in 0..self.pick(&[1, 2, 3, 5, 12]) {
                let position = match positions.last() {
                    // Points that share corners must be added in order.
                    Some(last) if self.chance(0.2) => last.clone(),
                    _ => self
                        .sizes
                        .clone()
                        .into_iter()
                        .map(|size| self.position(size, is_sinc))
                        .collect(),
                };
                positions.push(position);
            }
            let name = self.fresh("p");
            let kind = if is_sinc { ": sinc" } else { "" };
            self.line(format!("points {name}{kind} = {positions:?}"));
            let weight = match self.pick(&["", "", "$", "t, $", "$, t"]) {
                "" => self.pick(&["0.25", "0.3 / (1 + $)"]).replace('$', &name),
                dimensions => {
                    let (table, dimensions) = (self.fresh("gain"), dimensions.replace('$', &name));
                    self.line(format!(
                        "field {table}[{dimensions}] = 0.3 * cos({})",
                        dimensions.replace(',', " +")
                    ));
                    table
                }
            };
            self.point_sets.push(PointSet { name, weight });
        }
    }

    fn position(&mut self, size: i64, is_sinc: bool) -> f64 {
        let tenths = match self.rng.u32(0..6) {
            0 => self.pick(&[0, 10 * (size - 1)]),
            1 => 10 * self.rng.i64(0..size),
            _ => self.rng.i64(0..=10 * (size - 1)),
        };
        // A sinc between grid points needs four of them on each side.
        if is_sinc && !(30..=10 * (size - 4)).contains(&tenths) {
            return (tenths / 10) as f64;
        }
        tenths as f64 / 10.0
    }

    fn write_step(&mut self) {
        self.line("step {".into());
        let count = if self.regular {
            self.rng.usize(1..=3)
        } else {
            self.rng.usize(1..=7)
        };
        self.statements(count);
        if self.fields.len() >= 14 {
            self.mix_all_fields();
        }
        self.line("}".into());
        if !self.scalar_records.is_empty() && self.chance(0.5) {
            let record = self.rng.choice(&self.scalar_records).cloned().unwrap();
            let (limit, step) = (self.rng.f64(), self.rng.u32(1..10));
            let condition = self.pick(&[
                "abs($) < #",
                "abs($) > # and t > 1",
                "$ < 9 and t >= @",
                "$ > # or t == @",
            ]);
            let condition = condition
                .replace('#', &format!("{limit:.2}"))
                .replace('@', &step.to_string());
            self.line(format!("until {}", condition.replace('$', &record)));
        }
    }

    /// Of the statements, for shapes and for lookups. Blocks and calls have many kinds, which must all get their turn.
    fn share_of_a_feature(&self) -> f64 {
        if self.structured { 0.25 } else { 0.6 }
    }

    fn statements(&mut self, count: usize) {
        for _ in 0..count {
            self.focus = self.rng.usize(..self.fields.len());
            if !self.strips.is_empty() && self.visits == 0 && self.chance(0.5) {
                self.use_strip();
                continue;
            }
            if !self.complex_fields.is_empty() && self.visits == 0 && self.chance(0.5) {
                self.use_complex();
                continue;
            }
            if self.shapes.is_some() && self.visits == 0 && self.chance(self.share_of_a_feature()) {
                self.use_shapes();
                continue;
            }
            if !self.carried.is_empty()
                && self.visits == 0
                && self.chance(self.share_of_a_feature())
            {
                self.use_lookups();
                continue;
            }
            if self.sweeps && self.chance(0.5) {
                self.sweep();
                continue;
            }
            if self.several_grids && self.visits < 2 && self.chance(0.3) {
                self.visit_level();
                continue;
            }
            if self.structured && self.chance(0.55) {
                self.structure();
                continue;
            }
            match self.rng.u32(0..if self.regular { 11 } else { 17 }) {
                _ if self.chance(self.terse_share) => self.terse_statements(),
                0 | 1 => self.leapfrog(),
                2 => self.rotate(),
                3 if self.chance(0.6) => self.stages(),
                4 if !self.regular || self.rng.bool() => self.edge(),
                11 => self.edge(),
                12 | 13 => self.remember(),
                14 if self.chance(0.6) => {
                    let value = self.fitting(Author::wide);
                    self.assign(&value);
                }
                _ => self.update(),
            }
            if !self.point_sets.is_empty() && self.chance(0.5) {
                self.use_points();
            }
            if self.depth == 0 && self.chance(0.15) {
                self.reduce();
            }
        }
    }

    /// Draws until the expression is cheap enough and covers a point, in the end without shifts.
    fn fitting(&mut self, mut draw: impl FnMut(&mut Author) -> Expression) -> Expression {
        // Large grids get smaller expressions, which keeps the interpreter quick.
        let max_cost = (2_000_000 / self.sizes.iter().product::<i64>() as usize).clamp(300, 1500);
        for _ in 0..8 {
            let (length, lets) = (self.text.len(), self.lets.len());
            let value = draw(self);
            if value.cost <= max_cost && self.is_readable(&value) {
                return value;
            }
            self.text.truncate(length);
            self.lets.truncate(lets);
        }
        self.without_shifts(2)
    }

    fn is_readable(&self, value: &Expression) -> bool {
        self.sizes
            .iter()
            .enumerate()
            .all(|(axis, &size)| !value.range(axis, size).is_empty())
    }

    fn without_shifts(&mut self, depth: u32) -> Expression {
        let radius = std::mem::take(&mut self.radius);
        let value = self.expression(depth);
        self.radius = radius;
        value
    }

    fn value(&mut self) -> Expression {
        self.fitting(|author| match author.rng.u32(0..4) {
            0 if !author.regular => author.expression(3),
            1 | 2 if !author.regular => {
                let parts = [author.stencil(), author.expression(2)];
                Expression::from_template("0.6 * $0 + 0.4 * $1", &parts.each_ref())
            }
            0 => {
                let parts = [author.stencil(), author.without_shifts(1)];
                Expression::from_template("0.8 * $0 + 0.2 * $1", &parts.each_ref())
            }
            _ => author.stencil(),
        })
    }

    fn field(&mut self) -> String {
        self.read_field().text
    }

    fn read_field(&mut self) -> Expression {
        let index = if self.chance(0.6) {
            self.focus
        } else {
            self.rng.usize(..self.fields.len())
        };
        Expression::read(&self.fields[index])
    }

    /// Writes a `let`, which later expressions may read.
    fn name(&mut self, value: Expression) -> Expression {
        let name = self.fresh("g");
        self.line(format!("    let {name} = {}", value.text));
        self.lets.push(Expression {
            text: name,
            ..value
        });
        self.lets[self.lets.len() - 1].clone()
    }

    fn remember(&mut self) {
        if self.chance(0.25) {
            let (condition, name) = (self.condition(1), self.fresh("c"));
            self.line(format!("    let {name} = {}", condition.text));
            self.conditions.push(Expression {
                text: name,
                ..condition
            });
        } else {
            let value = if self.rng.bool() {
                self.base()
            } else {
                self.value()
            };
            self.name(value);
        }
        self.update();
    }

    fn update(&mut self) {
        let value = self.value();
        self.assign(&value);
    }

    fn assign(&mut self, value: &Expression) {
        let region = if self.chance(if self.regular { 0.1 } else { 0.3 }) {
            self.region(value)
        } else {
            String::new()
        };
        let (field, value) = (self.field(), &value.text);
        let update = match self.rng.u32(0..8) {
            0 | 1 => format!("+= 0.5 * ({value} - {field})"),
            2 => format!("-= 0.1 * {value}"),
            3 => format!("*= 0.8 + 0.2 * {value}"),
            _ => format!("= {value}"),
        };
        self.line(format!("    {field}{region} {update}"));
    }

    /// Some part of where `value` can be computed.
    fn region(&mut self, value: &Expression) -> String {
        let first = self.axis();
        let mut indices = Vec::new();
        for axis in 0..self.sizes.len() {
            if axis != first && self.rng.bool() {
                continue;
            }
            let range = value.range(axis, self.sizes[axis]);
            let (a, b) = (self.rng.i64(range.clone()), self.rng.i64(range.clone()));
            let span = match self.rng.u32(0..16) {
                0 => format!("{a}..{a}"),
                1..=3 => self.pick(&[range.start, range.end - 1, a]).to_string(),
                4..=6 => format!("{}..{}", range.start, range.end),
                7..=9 => format!("{a}..{}", range.end),
                _ => format!("{}..={}", a.min(b), a.max(b)),
            };
            indices.push(format!("{} = {span}", self.names[axis]));
        }
        format!("[{}]", indices.join(", "))
    }

    /// A boundary condition written by hand, from the next points in or from the far side.
    fn edge(&mut self) {
        self.update();
        let (field, axis) = (self.field(), self.axis());
        let (name, last) = (self.names[axis], self.sizes[axis] - 1);
        for (at, inward) in [(0, 1), (last, -1)] {
            let source = if self.chance(0.7) {
                field.clone()
            } else {
                self.field()
            };
            let value = match self.rng.u32(0..5) {
                _ if last == 0 => format!("0.5 * {source}"),
                0 => "0.5 * sin(t)".into(),
                1 => format!("{source}[{name} = {}]", at + inward),
                2 if !self.regular => format!("{source}[{name} = {}]", last - at - inward),
                3 => format!("0.5 * ({source} - {source}[{name}{inward:+}])"),
                _ => format!("{source}[{name}{inward:+}]"),
            };
            if self.chance(0.8) {
                self.line(format!("    {field}[{name} = {at}] = {value}"));
            }
        }
    }

    fn leapfrog(&mut self) {
        let (now, force) = (self.field(), self.value());
        let old = self.rng.choice(
            self.fields
                .iter()
                .filter(|field| field.name != now)
                .collect::<Vec<_>>(),
        );
        let old = old.map_or(now.clone(), |field| field.name.clone());
        let text = format!("0.9 * {now} - 0.5 * {old} + 0.4 * {}", force.text);
        let mut next = Expression { text, ..force };
        for field in self
            .fields
            .iter()
            .filter(|field| field.name == now || field.name == old)
        {
            next.uncovered =
                Expression::from_template("$0 $1", &[&next, &Expression::read(field)]).uncovered;
        }
        let next = self.name(next).text;
        self.line(format!("    {old} = {now}\n    {now} = {next}"));
        if self.regular {
            self.lets.clear();
        }
    }

    /// A copy, a swap or a longer cycle of whole fields.
    fn rotate(&mut self) {
        let mut cycle = self.fields.clone();
        self.rng.shuffle(&mut cycle);
        cycle.truncate(self.rng.usize(2..=4));
        let last = match self.rng.u32(0..3) {
            0 => None,
            1 => Some(Expression::read(&cycle[0])),
            _ => Some(self.value()),
        };
        let last = last.map(|value| self.name(value).text);
        for pair in cycle.windows(2) {
            self.line(format!("    {} = {}", pair[0].name, pair[1].name));
        }
        if let Some(last) = last {
            self.line(format!("    {} = {last}", cycle[cycle.len() - 1].name));
        }
        if self.rng.bool() {
            self.update();
        }
    }

    /// Lets that each read the one before at several offsets, as the stages of a Runge-Kutta method do.
    fn stages(&mut self) {
        let start = self.read_field();
        let mut stage = start.clone();
        for _ in 0..self.rng.u32(2..=if self.regular { 2 } else { 4 }) {
            let next = self.fitting(|author| {
                let slope = author.stencil_of(&stage);
                Expression::from_template(
                    author.pick(&["0.5 * ($0 + $1)", "$1", "blend($1, $0^2)"]),
                    &[&start, &slope],
                )
            });
            stage = self.name(next);
        }
        self.assign(&stage);
    }

    /// Every field from all of them, so that one loop needs more pointers than there are registers.
    fn mix_all_fields(&mut self) {
        let mut terms = Vec::new();
        for field in self.fields.clone() {
            let value = self.fitting(|author| {
                let offsets = std::array::from_fn(|axis| {
                    i64::from(axis < author.sizes.len() && author.sizes[axis] > 4)
                });
                let offsets = offsets.map(|reach: i64| author.rng.i64(-reach..=reach));
                author.shift(&Expression::read(&field), offsets)
            });
            terms.push(self.name(value).text);
        }
        self.line(format!(
            "    let centre = ({}) / {}",
            terms.join(" + "),
            terms.len()
        ));
        for (field, term) in self.fields.clone().iter().zip(&terms) {
            self.line(format!("    {} = blend({term}, centre)", field.name));
        }
    }

    fn period(&mut self) -> &'static str {
        self.pick(&["", "", "", " every 2", " every 3", " every 5", " every 20"])
    }

    fn use_points(&mut self) {
        let PointSet { name: set, weight } = self.rng.choice(&self.point_sets).unwrap();
        let (set, weight, field) = (set.clone(), weight.clone(), self.field());
        let value = if self.structured && self.rng.bool() {
            self.fitting(Author::stencil)
        } else {
            self.without_shifts(1)
        };
        let (value, period) = (value.text, self.period());
        let line = match self.rng.u32(0..if self.depth == 0 { 5 } else { 3 }) {
            0 => format!("{field}[@{set}] += {weight} * sin(1 + t)"),
            1 | 2 => format!(
                "{field}[@{set}] {} {weight} * {value}",
                self.pick(&["+=", "-="])
            ),
            3 => format!("record {} = {field}[@{set}]{period}", self.fresh("trace")),
            _ => format!(
                "record {} = ({field} + {weight} * {value})[@{set}]{period}",
                self.fresh("trace")
            ),
        };
        self.line(format!("    {line}"));
    }

    fn reduce(&mut self) {
        let value = match self.rng.bool() {
            true => self.field(),
            false => self.fitting(|author| author.expression(2)).text,
        };
        let (field, axis, period) = (self.field(), self.axis(), self.period());
        let point: Vec<String> = (0..self.sizes.len())
            .map(|axis| {
                format!(
                    "{} = {}",
                    self.names[axis],
                    self.rng.i64(0..self.sizes[axis])
                )
            })
            .collect();
        if self.chance(0.3) {
            let name = self.fresh("profile");
            let plane = &point[axis];
            let formula = match self.rng.u32(0..4) {
                0 => format!("({value})[{plane}]"),
                1 => format!(
                    "[{field}[{plane}], sum({value}), sin({field}[{plane}]) * max({field})]"
                ),
                2 => format!("[min({field}), {field}[{}]^2]", point.join(", ")),
                _ => value,
            };
            self.line(format!("    record {name} = {formula}{period}"));
            return;
        }
        let (prefix, formula) = match self.rng.u32(0..8) {
            0 => ("sum", format!("sum({value})")),
            1 => ("sum", format!("sqrt(sum({value}^2))")),
            2 => ("sum", format!("sum(abs({field}[{}]))", point[axis])),
            3 => ("probe", format!("{field}[{}]", point.join(", "))),
            4 => ("least", format!("min({value})")),
            5 => ("spread", format!("max({value}) - min({field}) + t / 100")),
            _ => ("peak", format!("max(abs({value}))")),
        };
        let name = self.fresh(prefix);
        self.line(format!("    record {name} = {formula}{period}"));
        self.scalar_records.push(name);
    }
}
