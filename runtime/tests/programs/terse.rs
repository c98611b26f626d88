//! Runs of very short statements: copies, constants, and sums of a few reads.
//!
//! Long expressions shift most of what they read, which keeps statements apart. These are fused in threes and more
//! though their regions differ, and their values die within the loop nest that makes them. That is where the scheduler
//! has the most to decide about buffers.

use super::Author;
use super::expression::Expression;

const VALUES: [&str; 9] = [
    "$0",
    "$0",
    "$0",
    "0.5",
    "-$0",
    "$0 * $1",
    "0.5 * ($0 + $1)",
    "0.5 * $0 + 0.25 * ($1 + $2)",
    "$0 + 0 * $1",
];

impl Author {
    pub fn terse_statements(&mut self) {
        for _ in 0..self.rng.usize(2..=6) {
            let value = self.fitting(Author::terse_value);
            // The next statement tends to read what this one writes.
            if self.chance(0.7) {
                self.focus = self.rng.usize(..self.fields.len());
            }
            match self.rng.u32(0..10) {
                0 | 1 => self.terse_local(&value),
                2 => self.assign(&value),
                _ => self.line(format!(
                    "    {} = {}",
                    self.fields[self.focus].name, value.text
                )),
            }
        }
    }

    fn terse_local(&mut self, value: &Expression) {
        let name = self.fresh("local");
        let axes = self.own_sizes();
        self.line(format!("    field {name}{axes} = {}", value.text));
        self.add_field(name);
        self.focus = self.fields.len() - 1;
    }

    fn terse_value(&mut self) -> Expression {
        let reads = [self.terse_read(), self.terse_read(), self.terse_read()];
        Expression::from_template(self.pick(&VALUES), &reads.each_ref())
    }

    /// A field, mostly at the point itself.
    fn terse_read(&mut self) -> Expression {
        let read = self.read_field();
        if self.chance(0.7) {
            return read;
        }
        let mut offsets = [0; 3];
        offsets[self.axis()] = self.pick(&[-1, 1]);
        self.shift(&read, offsets)
    }
}
