//! Fields whose spans are a part of the grid.

use std::ops::Range;

use super::{Author, Field};

#[derive(Clone)]
pub struct Strip {
    name: String,
    /// One for each axis.
    span: Vec<Range<i64>>,
    /// A point set that lies on it.
    points: String,
}

impl Author {
    pub fn declare_strips(&mut self) {
        for _ in 0..self.rng.usize(1..=4) {
            let name = self.fresh("strip");
            let span = self.part_of_the_grid();
            let start = format!("random({})", self.rng.u32(..1000));
            let declaration = match self.rng.u32(0..3) {
                0 => format!("{name} = {}", self.cropped(&start, &span)),
                1 => format!(
                    "{name}[{}] = {}",
                    self.span_text(&span),
                    self.fields[0].name
                ),
                _ => format!("{name}[{}] = {start}", self.span_text(&span)),
            };
            self.line(format!("field {declaration}"));

            let mut field = Field {
                name: name.clone(),
                axes: std::array::from_fn(|axis| axis < span.len()),
                covered: [false; 3],
            };
            if self.chance(0.65) {
                // It can then be read anywhere, so any expression may take it for a table.
                let mode = self.pick(&[
                    "constant(0)",
                    "constant(0)",
                    "constant(0.25), constant(-0.5)",
                ]);
                self.declare_boundary(&mut field, Some(mode));
                self.tables.push(field);
            } else if self.chance(0.8) {
                self.declare_boundary(&mut field, None);
            }

            let points = self.fresh("inside");
            let mut position = Vec::new();
            for range in &span {
                position.push(self.rng.i64(2 * range.start..2 * range.end - 1) as f64 / 2.0);
            }
            self.line(format!("points {points} = [{position:?}]"));
            self.strips.push(Strip { name, span, points });
        }
    }

    /// Narrower than the grid along one axis or more, and often at a wall.
    fn part_of_the_grid(&mut self) -> Vec<Range<i64>> {
        let narrow = self.axis();
        let mut span = Vec::new();
        for (axis, size) in self.sizes.clone().into_iter().enumerate() {
            if axis != narrow && self.chance(0.75) {
                span.push(0..size);
                continue;
            }
            let width = self.rng.i64(1..=(size / 2).max(1));
            let start = match self.rng.u32(0..3) {
                0 => 0,
                1 => size - width,
                _ => self.rng.i64(0..=size - width),
            };
            span.push(start..start + width);
        }
        span
    }

    fn span_text(&self, span: &[Range<i64>]) -> String {
        let axes = self.names.iter().zip(span);
        let parts: Vec<_> = axes
            .map(|(name, range)| format!("{name} = {range:?}"))
            .collect();
        parts.join(", ")
    }

    fn cropped(&self, value: &str, span: &[Range<i64>]) -> String {
        let mut text = value.to_owned();
        for (name, Range { start, end }) in self.names.iter().zip(span) {
            text = format!("crop({text}, {name}, {start}, {end})");
        }
        text
    }

    /// Updates a strip from the grid, and the grid from that.
    pub fn use_strip(&mut self) {
        let Strip { name, span, points } = self.rng.choice(&self.strips).unwrap().clone();
        let value = self.value().text;
        let axis = self.axis_name();
        let by = self.pick(&[0, 0, 1, -1, 2]);
        let neighbour = format!("{name}[{axis}{by:+}]");
        let update = match self.rng.u32(0..8) {
            0 => format!("{name} = {value}"),
            1 => format!("{name}[@{points}] += 0.3 * {}", self.field()),
            2 => format!(
                "along {axis} {{ {name} = 0.5 * {neighbour} + 0.4 * {} }}",
                self.field()
            ),
            3 => {
                let local = self.fresh("part");
                let part = self.cropped(&value, &span);
                format!("field {local} = {part}\n    {name} = blend({neighbour}, {local})")
            }
            _ => format!("{name} = 0.5 * {neighbour} + 0.4 * {value}"),
        };
        self.line(format!("    {update}"));

        let field = self.field();
        let other = self.rng.choice(&self.strips).unwrap().name.clone();
        let feedback = match self.rng.u32(0..5) {
            0 => format!("{field} += 0.1 * {name}"),
            1 => format!("{field} *= 0.9 + 0.1 * {neighbour} * {other}"),
            2 => format!("{field} = 0.8 * {field} + 0.1 * ({name} - {other})[{axis}{by:+}]"),
            _ => format!("{field} = 0.7 * {} + 0.2 * {neighbour}", self.value().text),
        };
        self.line(format!("    {feedback}"));

        if self.depth == 0 && self.chance(0.3) {
            let record = self.fresh("heard");
            let value = match self.rng.bool() {
                true => format!("({name} + {field})[@{points}]"),
                false => format!("sum({neighbour} * {field})"),
            };
            let period = self.period();
            self.line(format!("    record {record} = {value}{period}"));
        }
    }
}
