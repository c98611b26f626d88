//! Ordered sweeps.

use super::Author;
use super::expression::Expression;

impl Author {
    /// An `along` block, perhaps with a local before it and a way back after it.
    pub fn sweep(&mut self) {
        let mut axes: Vec<usize> = (0..self.sizes.len()).collect();
        if self.chance(0.3) {
            self.rng.shuffle(&mut axes);
        }
        let count = self.pick(&[1, 1, 2, 3, 3, 3]);
        while axes.len() > count {
            axes.remove(self.rng.usize(..axes.len()));
        }
        let mut ways: Vec<_> = axes
            .iter()
            .map(|&axis| (axis, self.pick(&[1, 1, -1])))
            .collect();
        let local = self.chance(0.4).then(|| self.declare_local());
        self.block_along(&ways, local);
        if self.chance(0.6) {
            ways.iter_mut().for_each(|(_, sign)| *sign = -*sign);
            if self.chance(0.2) {
                ways = vec![(self.axis(), 1)];
            }
            self.block_along(&ways, local);
        }
    }

    fn block_along(&mut self, ways: &[(usize, i64)], local: Option<usize>) {
        let name = |&(axis, sign): &(usize, i64)| {
            format!("{}{}", if sign < 0 { "-" } else { "" }, self.names[axis])
        };
        let head = ways.iter().map(name).collect::<Vec<_>>().join(", ");
        let (outer, conditions) = ((self.lets.clone(), self.radius), self.conditions.len());
        self.line(format!("    along {head} {{"));
        self.is_in_sweep = true;
        // Statements that read only along the sweep leave the other axes free to be cut into columns.
        let is_a_line_solve = self.rng.bool();
        if is_a_line_solve {
            self.radius = 0;
            self.lets.clear();
        }
        let target = self.focus;
        for _ in 0..self.rng.usize(1..=3) {
            self.focus = local.filter(|_| self.rng.bool()).unwrap_or(target);
            match self.rng.u32(0..if is_a_line_solve { 4 } else { 12 }) {
                0..=4 => self.recurrence(ways, local.unwrap_or(target)),
                5 => self.remember(),
                6 => self.rotate(),
                7 => self.edge(),
                8 => {
                    let (counter, field) = (self.fresh("turn"), self.field());
                    self.line(format!(
                        "    for {counter} in 0..2 {{ relax({field}, 0.3 + {counter} / 4) }}"
                    ));
                }
                _ => self.update(),
            }
        }
        self.line("    }".into());
        self.is_in_sweep = false;
        (self.lets, self.radius) = outer;
        self.conditions.truncate(conditions);
        self.focus = target;
    }

    /// Mostly from the planes that are done.
    fn recurrence(&mut self, ways: &[(usize, i64)], other: usize) {
        let value = self.fitting(|author| {
            let mut offsets = [0; 3];
            ways.iter().for_each(|&(axis, sign)| {
                offsets[axis] = sign * author.pick(&[-1, -1, -1, -1, 0, -2, 1])
            });
            let own = author.read_field();
            let earlier = if author.chance(0.7) {
                own.clone()
            } else {
                Expression::read(&author.fields[other])
            };
            let parts = [
                author.shift(&earlier, offsets),
                own,
                author.without_shifts(1),
            ];
            Expression::from_template(
                author.pick(&["0.6 * $0 + 0.2 * ($1 + $2)", "0.7 * $0 + 0.3 * $2"]),
                &parts.each_ref(),
            )
        });
        let value = if self.chance(0.3) {
            self.name(value)
        } else {
            value
        };
        self.assign(&value);
    }
}
