//! Fields with their own sizes, and reads with factors and divisors.
//!
//! The author writes for one size at a time. So any statement or expression can stand on another grid, and a scaled read
//! brings a value from there to the present one.

use std::mem::swap;

use super::expression::Expression;
use super::{Author, Field, PointSet};

/// What the author knows of the fields of one size. Some of them may be a point or two larger.
#[derive(Clone, Default)]
pub struct Level {
    sizes: Vec<i64>,
    fields: Vec<Field>,
    focus: usize,
    tables: Vec<Field>,
    lists: Vec<(String, Vec<Field>)>,
    point_sets: Vec<PointSet>,
    lets: Vec<Expression>,
    conditions: Vec<Expression>,
}

/// The index `floor((times * x + plus) / over)`.
#[derive(Clone, Copy)]
struct Scale {
    times: i64,
    plus: i64,
    over: i64,
}

impl Scale {
    fn of(self, index: i64) -> i64 {
        (self.times * index + self.plus).div_euclid(self.over)
    }

    fn text(self, axis: &str) -> String {
        match self {
            Scale {
                times: 1,
                plus,
                over: 1,
            } => format!("{axis}{plus:+}"),
            Scale {
                times,
                plus,
                over: 1,
            } => format!("{times}*{axis}{plus:+}"),
            Scale { plus, over, .. } if plus % over == 0 => {
                format!("floor({axis}/{over}){:+}", plus / over)
            }
            Scale { plus, over, .. } => format!("floor(({axis}{plus:+})/{over})"),
        }
    }
}

impl Author {
    pub fn declare_levels(&mut self) {
        for _ in 0..self.rng.usize(1..=2) {
            let sizes = self.other_sizes();
            self.levels.push(Level {
                sizes,
                ..Level::default()
            });
            let level = self.levels.len() - 1;
            self.exchange(level);
            self.declare_fields();
            if self.chance(0.4) {
                let (name, value) = (
                    self.fresh("f"),
                    self.fitting(|author| author.scaled_from(level)),
                );
                let axes = if self.rng.bool() {
                    self.own_sizes()
                } else {
                    String::new()
                };
                self.line(format!("field {name}{axes} = {}", value.text));
                self.add_field(name);
            }
            self.declare_tables();
            self.declare_points();
            self.exchange(level);
        }
    }

    /// Coarser or finer than the present sizes, by one ratio or by one for each axis.
    fn other_sizes(&mut self) -> Vec<i64> {
        let ratio = |author: &mut Author| author.pick(&[2, 2, 2, 2, 3, 4, 8, 1, -2, -2, -3]);
        let common = self.chance(0.7).then(|| ratio(self));
        let most = [500, 60, 30][self.sizes.len() - 1];
        let sizes = self.sizes.clone();
        let resize = |size: i64| match common.unwrap_or_else(|| ratio(self)) {
            ..0 if size > most * 2 / 3 => size + 1,
            finer @ ..0 => (-finer * size - self.rng.i64(0..=1)).min(most),
            coarser => ((size + self.rng.i64(0..coarser)) / coarser).max(1),
        };
        sizes.into_iter().map(resize).collect()
    }

    /// Goes to a level, or back from it.
    fn exchange(&mut self, level: usize) {
        let level = &mut self.levels[level];
        swap(&mut self.sizes, &mut level.sizes);
        swap(&mut self.fields, &mut level.fields);
        swap(&mut self.focus, &mut level.focus);
        swap(&mut self.tables, &mut level.tables);
        swap(&mut self.lists, &mut level.lists);
        swap(&mut self.point_sets, &mut level.point_sets);
        swap(&mut self.lets, &mut level.lets);
        swap(&mut self.conditions, &mut level.conditions);
    }

    /// Meanwhile `level` stands for the one that it came from. What it declares there is forgotten.
    fn on_level<T>(&mut self, level: usize, work: impl FnOnce(&mut Author) -> T) -> T {
        let kept = self.levels[level].clone();
        let uniforms: Vec<_> = self
            .tables
            .iter()
            .filter(|table| table.axes == [false; 3])
            .cloned()
            .collect();
        self.exchange(level);
        self.tables.extend(uniforms);
        let result = work(self);
        self.exchange(level);
        self.levels[level] = kept;
        result
    }

    /// An axis in the declaration of a field or a table. A staggered one has a point more.
    pub fn sized_axis(&mut self, axis: usize) -> String {
        let more = if self.chance(0.25) {
            self.pick(&[1, 1, 1, 2])
        } else {
            0
        };
        format!("{} = {}", self.names[axis], self.sizes[axis] + more)
    }

    /// The brackets in the declaration of a field, if the program has several grids.
    pub fn own_sizes(&mut self) -> String {
        if !self.several_grids {
            return String::new();
        }
        format!(
            "[{}]",
            (0..self.sizes.len())
                .map(|axis| self.sized_axis(axis))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    /// A read with factors or divisors, of any level.
    pub fn scaled_read(&mut self) -> Expression {
        if self.levels.is_empty() || self.chance(0.1) {
            let (read, sizes) = (self.read_field(), self.sizes.clone());
            return self.scaled(read, &sizes);
        }
        let level = self.rng.usize(..self.levels.len());
        self.scaled_from(level)
    }

    fn scaled_from(&mut self, level: usize) -> Expression {
        let value = self.on_level(level, |author| match author.rng.u32(0..6) {
            _ if author.fields.is_empty() => Expression::plain("0.5".into()),
            0 => author.expression(1),
            1 | 2 => author.stencil(),
            _ => author.base(),
        });
        let sizes = self.levels[level].sizes.clone();
        self.scaled(value, &sizes)
    }

    /// Reads `value`, which was written for `sizes`, at the present ones.
    fn scaled(&mut self, mut value: Expression, sizes: &[i64]) -> Expression {
        let (mut inner, mut outer) = (Vec::new(), Vec::new());
        for (axis, &size) in sizes.iter().enumerate() {
            let ratio = |a: i64, b: i64| ((a + b / 2) / b).clamp(1, 8);
            let (own, plus) = (self.sizes[axis], self.pick(&[0, 0, 0, 1, 1, -1, 2, -3]));
            let fitting = Scale {
                times: ratio(size, own),
                plus,
                over: ratio(own, size),
            };
            let scales = match self.chance(0.1) {
                true => vec![self.any_scale(), self.any_scale()],
                false => vec![fitting],
            };
            inner.push(scales[0].text(self.names[axis]));
            outer.extend(scales.get(1).map(|scale| scale.text(self.names[axis])));
            value.uncovered[axis] = value.uncovered[axis].map(|(least, most)| {
                let index = |x| scales.iter().rev().fold(x, |x, scale| scale.of(x));
                let first_at = |end| (-999..9999).find(|&x| index(x) >= end).unwrap_or(9999);
                (-first_at(-least), own - first_at(size - most))
            });
        }
        let outer = if outer.is_empty() {
            String::new()
        } else {
            format!("[{}]", outer.join(", "))
        };
        Expression {
            text: format!("(({})[{}]{outer})", value.text, inner.join(", ")),
            ..value
        }
    }

    fn any_scale(&mut self) -> Scale {
        let (ratio, plus) = (self.pick(&[1, 2, 2, 3, 4, 5, 8]), self.rng.i64(-2..=2));
        if self.rng.bool() {
            Scale {
                times: ratio,
                plus,
                over: 1,
            }
        } else {
            Scale {
                times: 1,
                plus,
                over: ratio,
            }
        }
    }

    /// Takes values to another level, works there, and brings a correction back, as a multigrid cycle does.
    pub fn visit_level(&mut self) {
        let is_local = self.chance(0.4);
        if is_local {
            let sizes = self.other_sizes();
            self.levels.push(Level {
                sizes,
                ..Level::default()
            });
        }
        let level = if is_local {
            self.levels.len() - 1
        } else {
            self.rng.usize(..self.levels.len())
        };
        self.visits += 1;
        let fields = self.on_level(level, |author| {
            let value = author.scaled_from(level);
            if is_local {
                author.declare_local_level(&value);
            } else if author.is_readable(&value) {
                author.assign(&value);
            }
            let count = author.rng.usize(..=2);
            author.statements(count);
            author.fields.clone()
        });
        self.visits -= 1;
        let kept = std::mem::replace(&mut self.levels[level].fields, fields);
        let correction = self.fitting(|author| author.scaled_from(level));
        self.assign(&correction);
        self.levels[level].fields = kept;
        self.levels
            .truncate(self.levels.len() - usize::from(is_local));
    }

    fn declare_local_level(&mut self, value: &Expression) {
        let ([first, second], axes) = ([(); 2].map(|()| self.fresh("local")), self.own_sizes());
        let start = if self.is_readable(value) {
            &value.text
        } else {
            "0.5"
        };
        self.line(format!(
            "    field {first}{axes} = {start}\n    field {second} = zeros({first})"
        ));
        self.add_field(first);
        self.add_field(second);
    }
}
