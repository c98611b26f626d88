//! Random expressions. Each keeps to about [-1, 1] if the fields do, so that no wrong value hides behind a NaN.

use super::{Author, Field};

/// Source text that can stand as an operand, and what it asks of the grid.
#[derive(Clone)]
pub struct Expression {
    pub text: String,
    /// On each axis, the least and greatest offset of the reads that no boundary covers.
    pub uncovered: [Option<(i64, i64)>; 3],
    /// Its operations once every `let` is written out.
    pub cost: usize,
}

impl Expression {
    pub fn plain(text: String) -> Expression {
        Expression {
            text,
            uncovered: [None; 3],
            cost: 1,
        }
    }

    pub fn read(field: &Field) -> Expression {
        let uncovered = std::array::from_fn(|axis| {
            (field.axes[axis] && !field.covered[axis]).then_some((0, 0))
        });
        Expression {
            text: field.name.clone(),
            uncovered,
            cost: 1,
        }
    }

    /// Fills `$0`, `$1` and so on.
    pub fn from_template(template: &str, parts: &[&Expression]) -> Expression {
        let mut whole = Expression::plain(format!("({template})"));
        for (index, part) in parts.iter().enumerate().rev() {
            let name = format!("${index}");
            if template.contains(&name) {
                whole.text = whole.text.replace(&name, &part.text);
                whole.absorb(part, [0; 3]);
            }
        }
        whole
    }

    /// Accounts for `part`, taken at `offsets`.
    fn absorb(&mut self, part: &Expression, offsets: [i64; 3]) {
        self.cost += part.cost;
        for (axis, (lo, hi)) in (0..3).filter_map(|axis| Some((axis, part.uncovered[axis]?))) {
            let (lo, hi) = (lo + offsets[axis], hi + offsets[axis]);
            let (least, greatest) = self.uncovered[axis].unwrap_or((lo, hi));
            self.uncovered[axis] = Some((least.min(lo), greatest.max(hi)));
        }
    }

    /// The coordinates at which it can be computed.
    pub fn range(&self, axis: usize, size: i64) -> std::ops::Range<i64> {
        let (lo, hi) = self.uncovered[axis].unwrap_or((0, 0));
        (-lo).max(0)..size - hi.max(0)
    }
}

const UNARY: &[&str] = &[
    "-$0",
    "abs($0)",
    "sqrt(abs($0))",
    "floor(7 * $0) / 8",
    "exp($0 - 1)",
    "exp(-40 * $0^2)",
    "log(1.4 + max($0, -1))",
    "sin(3 * $0)",
    "cos(40 * $0)",
    "sin(2e12 * $0^9)",
    "tanh(2 * $0)",
    "$0^2",
    "$0^3",
    "(2 + abs($0))^-2",
    "abs($0)^1.5",
    "abs($0)^0.7",
    "2^($0 - 1)",
    "$0 / 3",
    "0 * $0",
    "$0 % 0.25",
    "(5 * $0) % -0.7",
    "(9 * $0) % 2 - 1",
    "max($0, 0)",
    "min(0.5, $0)",
    "squash($0)",
    "cos(pi * $0)",
    "if $0 > 0 then sqrt($0) else if $0 < -0.5 then log(-$0) else -$0",
];

const BINARY: &[&str] = &[
    "0.5 * ($0 + $1)",
    "0.6 * $0 - 0.4 * $1",
    "-0.3 * $0 - $1 * 0.7",
    "(-$0 - $1) / 2",
    "$0 * $1",
    "0.5 * $0 * $1 + 0.4",
    "$0 / (1 + $1^2)",
    "min($0, $1)",
    "max($0, $1)",
    "$0 % (0.3 + 0.5 * abs($1))",
    "(0.5 + 0.4 * abs($0))^(1 + $1)",
    "blend($0, $1)",
    "mix([$0, $1])",
    "0 * $0 - $1",
    "0.3 * $0 / 2 + max($1, 0) * 0.5",
    "mean_of(plain([$0, $1, 0.3 * $0]), [$1, $0, 0.5])",
    "mean_of(sharp([$0, $1, 0.3 * $1]), [$1, 0.5, $0])",
    "over($0, $1, 2 + $0^2)",
    "if sqrt(abs($0)) * 0.7 > $1 then $0 else $1 * 0.5",
];

/// The functions that the templates call.
pub const PRELUDE: &str = "const taps = [[0.25, 0.5, 0.25], [0.1 * (k + 2) for k in 0..3]]
fn squash(a) = a / (1 + abs(a))
fn blend(a, b) = a + 0.3 * (b - a)
fn filter(f, axis, c) = sum(c[k] * f[axis + k - 1] for k in 0..3)
fn mix(pair) = 0.7 * pair[0] - 0.3 * pair[1]
fn plain(r) = [0.1, 0.6, 0.3] / (1e-3 + 1.1 * r^2 + (r - 1)^2 / 4)^2
fn sharp(r) = [1, 6, 3] * (1 + (abs(r[0] - r[2]) / (0.5 + r^2))^2)
fn mean_of(w, v) = sum(w[k] * v[k] for k in 0..3) / (w[0] + w[1] + w[2])
fn over(a, b, d) = a / d - b / d * (1 / d)
";

impl Author {
    pub fn expression(&mut self, depth: u32) -> Expression {
        if depth == 0 {
            return self.leaf();
        }
        match self.rng.u32(0..20) {
            0..=2 => self.leaf(),
            3..=6 if self.radius > 0 => self.stencil(),
            7 if self.radius > 0 => {
                let (inner, offsets) = (self.expression(depth - 1), self.offsets());
                self.shift(&inner, offsets)
            }
            8 if self.radius > 0 => self.derivative(),
            14 if self.radius > 0 => self.copies(),
            9..=11 => Expression::from_template(self.pick(UNARY), &[&self.expression(depth - 1)]),
            12..=13 => {
                let parts = [
                    self.condition(depth - 1),
                    self.expression(depth - 1),
                    self.expression(depth - 1),
                ];
                Expression::from_template("if $0 then $1 else $2", &parts.each_ref())
            }
            _ => {
                let parts = [self.expression(depth - 1), self.expression(depth - 1)];
                Expression::from_template(self.pick(BINARY), &parts.each_ref())
            }
        }
    }

    /// One function of the same values at several points, which the compiler finds to be one.
    fn copies(&mut self) -> Expression {
        // Only the copies of a dear one become a single node.
        let template = if self.rng.bool() {
            "(0.5 + 0.4 * abs($0))^(1 + $1)"
        } else {
            self.pick(BINARY)
        };
        let first = self.base();
        let second = self.base();
        let apart = if self.rng.bool() {
            [0; 3]
        } else {
            self.offsets()
        };
        let mut copies = Vec::new();
        for _ in 0..self.rng.u32(2..=3) {
            let offsets = self.offsets();
            let first = self.shift(&first, offsets);
            let second = self.shift(
                &second,
                std::array::from_fn(|axis| offsets[axis] + apart[axis]),
            );
            copies.push(Expression::from_template(template, &[&first, &second]));
        }
        self.weighted_sum(&copies)
    }

    pub fn condition(&mut self, depth: u32) -> Expression {
        let (axis, other) = (self.axis_name(), self.axis_name());
        match self.rng.u32(0..9) {
            0 => Expression::plain(format!(
                "(({axis} + {other} + {}) % 2 == 0)",
                self.pick(&["0", "1", "t"])
            )),
            1 => Expression::plain(format!(
                "({axis} {} n{axis} / 2)",
                self.pick(&["<", ">=", "!="])
            )),
            2 => Expression::plain(
                self.pick(&["(t % 3 == 1)", "(t < 4)", "(t >= 2 and t != 5)"])
                    .into(),
            ),
            3 | 4 if depth > 0 => {
                let parts = [self.condition(depth - 1), self.condition(depth - 1)];
                Expression::from_template(
                    self.pick(&["$0 and $1", "$0 or $1", "not $0", "$0 and not $1"]),
                    &parts.each_ref(),
                )
            }
            5 if self.radius > 0 && !self.conditions.is_empty() => {
                let (named, offsets) = (
                    self.rng.choice(&self.conditions).cloned().unwrap(),
                    self.offsets(),
                );
                self.shift(&named, offsets)
            }
            _ => {
                let parts = [self.expression(depth), self.leaf()];
                let comparison = [
                    "$0 < $1",
                    "$0 <= $1",
                    "$0 > 0.3",
                    "$0 >= $1",
                    "floor(2 * $0) == floor(2 * $1)",
                ];
                Expression::from_template(self.pick(&comparison), &parts.each_ref())
            }
        }
    }

    fn leaf(&mut self) -> Expression {
        if !self.carried.is_empty() && self.chance(0.15) {
            return self.lookup();
        }
        let axis = self.axis_name();
        match self.rng.u32(0..24) {
            0 => Expression::plain(format!("{:.3}", self.rng.f64())),
            1 => Expression::plain(format!("({axis} / n{axis})")),
            2 => Expression::plain(
                self.pick(&["sin(0.7 * t)", "(1 / (1 + t))", "exp(-t / 5)", "(t % 2)"])
                    .into(),
            ),
            3 => Expression::plain(format!("cos({axis} - 0.3 * t)")),
            4..=6 if !self.tables.is_empty() => self.table(),
            7 | 8 if self.radius > 0 && self.fixed_reads => self.fixed_read(),
            9 if self.radius > 0 && self.far_reads => {
                // Further than a vector is wide, and often than the grid.
                let (field, axis, by) = (self.read_field(), self.axis(), self.rng.i64(-35..=35));
                let far = self.shift(&field, Author::along(axis, by));
                if far.range(axis, self.sizes[axis]).is_empty() {
                    field
                } else {
                    far
                }
            }
            9..=16 if self.radius > 0 => {
                let (base, offsets) = (self.base(), self.offsets());
                self.shift(&base, offsets)
            }
            _ => self.base(),
        }
    }

    /// A field, a scaled read or one of the latest lets.
    pub fn base(&mut self) -> Expression {
        if self.several_grids && self.radius > 0 && self.chance(0.12) {
            return self.scaled_read();
        }
        if self.radius > 0 && !self.lets.is_empty() && self.rng.bool() {
            return self
                .rng
                .choice(self.lets.iter().rev().take(3))
                .cloned()
                .unwrap();
        }
        self.read_field()
    }

    pub fn table(&mut self) -> Expression {
        let table = self.rng.choice(&self.tables).cloned().unwrap();
        let offsets = if self.rng.bool() {
            self.offsets()
        } else {
            [0; 3]
        };
        self.shift(
            &Expression::read(&table),
            std::array::from_fn(|axis| offsets[axis] * i64::from(table.axes[axis])),
        )
    }

    fn fixed_read(&mut self) -> Expression {
        let mut read = self.base();
        let mut indices = Vec::new();
        let first = self.axis();
        for axis in 0..self.sizes.len() {
            let range = read.range(axis, self.sizes[axis]);
            if !range.is_empty() && (axis == first || self.chance(0.25)) {
                let anywhere = self.rng.i64(range.clone());
                let at = self.pick(&[range.start, range.end - 1, anywhere]);
                indices.push(format!("{} = {at}", self.names[axis]));
                read.uncovered[axis] = None;
            }
        }
        if !indices.is_empty() {
            read.text = format!("({}[{}])", read.text, indices.join(", "));
        }
        read
    }

    fn offsets(&mut self) -> [i64; 3] {
        let (main, diagonal) = (self.axis(), self.chance(0.3));
        std::array::from_fn(
            |axis| match axis < self.sizes.len() && (diagonal || axis == main) {
                true => self.rng.i64(-self.radius..=self.radius),
                false => 0,
            },
        )
    }

    pub fn shift(&mut self, inner: &Expression, offsets: [i64; 3]) -> Expression {
        let mut indices: Vec<String> = (0..3)
            .filter(|&axis| offsets[axis] != 0)
            .map(|axis| format!("{}{:+}", self.names[axis], offsets[axis]))
            .collect();
        if indices.is_empty() {
            return inner.clone();
        }
        self.rng.shuffle(&mut indices);
        // Parentheses keep a second shift from following the first.
        let operand = if inner.text.ends_with(']') {
            format!("({})", inner.text)
        } else {
            inner.text.clone()
        };
        let mut shifted = Expression::plain(format!("{operand}[{}]", indices.join(", ")));
        shifted.absorb(inner, offsets);
        shifted
    }

    fn along(axis: usize, by: i64) -> [i64; 3] {
        std::array::from_fn(|other| if other == axis { by } else { 0 })
    }

    /// A weighted sum over a star, one side of a star, a line or a box.
    pub fn stencil(&mut self) -> Expression {
        let base = self.base();
        self.stencil_of(&base)
    }

    pub fn stencil_of(&mut self, base: &Expression) -> Expression {
        let (rank, radius) = (
            self.sizes.len(),
            self.rng.i64(self.radius.min(1)..=self.radius),
        );
        let star = |axes: std::ops::Range<usize>, lo: i64, hi: i64| -> Vec<[i64; 3]> {
            let arms = axes.flat_map(|axis| {
                (lo..=hi)
                    .filter(|&by| by != 0)
                    .map(move |by| Author::along(axis, by))
            });
            arms.chain([[0; 3]]).collect()
        };
        let line = self.axis();
        let points = match self.rng.u32(0..8) {
            0 => star(0..rank, -radius, 0),
            1 => star(0..rank, 0, radius),
            2 => star(line..line + 1, -radius, radius),
            3 => (0..1 << rank)
                .map(|corner| {
                    std::array::from_fn(|axis| {
                        if axis < rank {
                            (corner >> axis & 1) * 2 - 1
                        } else {
                            0
                        }
                    })
                })
                .map(|corner: [i64; 3]| corner.map(|side| side * radius))
                .collect(),
            4 if radius > 0 => (0..3_i64.pow(rank as u32))
                .map(|cell| {
                    std::array::from_fn(|axis| {
                        if axis < rank {
                            cell / 3_i64.pow(axis as u32) % 3 - 1
                        } else {
                            0
                        }
                    })
                })
                .collect(),
            _ => star(0..rank, -radius, radius),
        };
        let terms: Vec<Expression> = points
            .into_iter()
            .map(|offsets| self.shift(base, offsets))
            .collect();
        self.weighted_sum(&terms)
    }

    fn weighted_sum(&mut self, terms: &[Expression]) -> Expression {
        let (share, uniform) = (1.0 / terms.len() as f64, self.chance(0.4));
        let mut sum = Expression::plain(String::new());
        for (index, term) in terms.iter().enumerate() {
            let sign = if index == 0 {
                ""
            } else {
                self.pick(&[" + ", " + ", " + ", " + ", " - "])
            };
            let weight = if uniform {
                String::new()
            } else {
                format!("{:.4} * ", share * (0.5 + self.rng.f64()))
            };
            sum.text += &format!("{sign}{weight}{}", term.text);
            sum.absorb(term, [0; 3]);
        }
        sum.text = if uniform {
            format!("({share:.4} * ({}))", sum.text)
        } else {
            format!("({})", sum.text)
        };
        sum
    }

    pub fn derivative(&mut self) -> Expression {
        let (base, axis, radius) = (
            self.base(),
            self.axis(),
            self.rng.i64(1..=self.radius.max(1)),
        );
        let (text, name) = (&base.text, self.names[axis]);
        let (text, axes) = match self.rng.u32(0..5) {
            0 => (
                format!("(0.4 * diff({text}, {name}, 1, {radius}))"),
                axis..axis + 1,
            ),
            1 => (
                format!("(0.15 * diff({text}, {name}, 2, {radius}))"),
                axis..axis + 1,
            ),
            2 => (
                format!("(sum({text}[{name}+r] - {text}[{name}-r] for r in 1..={radius}) / 8)"),
                axis..axis + 1,
            ),
            3 if radius == 1 => (
                format!("filter({text}, {name}, taps[{}])", self.rng.u32(0..2)),
                axis..axis + 1,
            ),
            _ => (
                format!("(0.05 * laplace({text}, {radius}))"),
                0..self.sizes.len(),
            ),
        };
        let mut derivative = Expression::plain(text);
        for axis in axes {
            (-radius..=radius).for_each(|by| derivative.absorb(&base, Author::along(axis, by)));
        }
        derivative
    }

    /// Uses many values before and after their sum, so that they cannot all stay in registers.
    pub fn wide(&mut self) -> Expression {
        let parts: Vec<Expression> = (0..self.rng.usize(14..40))
            .map(|_| {
                Expression::from_template(self.pick(&BINARY[..6]), &[&self.leaf(), &self.leaf()])
            })
            .collect();
        let sum = self.weighted_sum(&parts);
        let sum = self.name(sum);
        let terms: Vec<Expression> = parts
            .iter()
            .rev()
            .map(|part| Expression::from_template("$0 * (1 - $1)", &[part, &sum]))
            .collect();
        // The sum is computed once, though it is counted once for each term.
        Expression {
            cost: 4 * sum.cost,
            ..self.weighted_sum(&terms)
        }
    }
}
