//! The values at the two ends of a colour map or an axis.

use std::io;

use stencilc_compiler::program::Real;

use crate::slabs::Slabs;

/// How a scale is chosen.
#[derive(Clone, Copy, Debug, Default)]
pub enum Range {
    /// It spans the finite values.
    #[default]
    Full,
    /// The lower is first.
    Between(f64, f64),
    /// It ends at this percentile, above 50, and at its mirror image. Zeros do not count: where a wave has yet to
    /// arrive, they would be nearly all.
    Percentile(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

impl Scale {
    pub fn of<T: Real>(values: &dyn Slabs<T>, range: Range) -> io::Result<Scale> {
        let [low, high] = match range {
            Range::Between(low, high) => [low, high],
            Range::Percentile(percent) => match percentiles(values, percent)? {
                Some([low, high]) if low < high => [low, high],
                // A mask has nothing to clip.
                _ => return Scale::of(values, Range::Full),
            },
            Range::Full => {
                let mut ends = [f64::INFINITY, f64::NEG_INFINITY];
                for_each_finite(values, |value| {
                    ends = [ends[0].min(value), ends[1].max(value)]
                })?;
                if ends[0] <= ends[1] { ends } else { [0.0; 2] }
            }
        };
        Ok(Scale { low, high })
    }

    /// The largest magnitude.
    pub fn reach(self) -> f64 {
        self.high.max(-self.low)
    }

    /// A slight undershoot does not make a field signed.
    pub fn is_signed(self) -> bool {
        self.high.min(-self.low) > 0.02 * self.reach()
    }

    /// The value at one of the levels `0..=top`.
    pub fn value(self, level: usize, top: usize) -> f64 {
        let share = level as f64 / top as f64;
        self.low * (1.0 - share) + self.high * share
    }

    /// The nearest of the levels `0..=top`.
    pub fn level(self, value: f64, top: usize) -> usize {
        // Halved, so that the differences cannot overflow.
        let share = (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0);
        (if share.is_nan() {
            0.5
        } else {
            share.clamp(0.0, 1.0)
        } * top as f64)
            .round() as usize
    }
}

fn for_each_finite<T: Real>(values: &dyn Slabs<T>, mut visit: impl FnMut(f64)) -> io::Result<()> {
    values.for_each_slab(&mut |slab| {
        slab.iter()
            .map(|value| value.widen())
            .filter(|value| value.is_finite())
            .for_each(&mut visit);
        Ok(())
    })
}

/// Finds both values exactly and without a copy: each pass counts the next bits of those that agree with them so far.
fn percentiles<T: Real>(values: &dyn Slabs<T>, percent: f64) -> io::Result<Option<[f64; 2]>> {
    const DIGIT: u32 = 16;
    const SIGN: u64 = 1 << 63;
    let ordered = |value: f64| {
        if value < 0.0 {
            !value.to_bits()
        } else {
            value.to_bits() | SIGN
        }
    };
    let (mut found, mut ranks) = ([0u64; 2], None);
    for shift in (0..u64::BITS).step_by(DIGIT as usize).rev() {
        let mut counts = [(); 2].map(|()| vec![0u64; 1 << DIGIT]);
        for_each_finite(values, |value| {
            let key = ordered(value) >> shift;
            let agreeing = counts
                .iter_mut()
                .zip(found)
                .filter(|&(_, known)| value != 0.0 && key >> DIGIT == known);
            agreeing.for_each(|(counts, _)| counts[key as usize % (1 << DIGIT)] += 1);
        })?;
        let Some(last) = counts[0].iter().sum::<u64>().checked_sub(1) else {
            return Ok(None);
        };
        let upper = (last as f64 * percent / 100.0).round() as u64;
        let ranks = ranks.get_or_insert([last.saturating_sub(upper), upper]);
        for ((known, rank), counts) in found.iter_mut().zip(ranks).zip(&counts) {
            let passed = counts
                .iter()
                .take_while(|&&count| rank.checked_sub(count).map(|rest| *rank = rest).is_some());
            *known = *known << DIGIT | passed.count() as u64;
        }
    }
    Ok(Some(found.map(|key| {
        f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
    })))
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;

    #[test]
    fn percentiles_are_those_of_the_sorted_values_without_zeros() {
        let mut sorted: Vec<f64> = (1..=1001)
            .map(|i| f64::from(i).sin().powi(9) * 1e-3)
            .collect();
        let values = Array1::from_iter(
            sorted
                .iter()
                .copied()
                .chain([0.0; 5000])
                .chain([f64::NAN, f64::INFINITY]),
        );
        sorted.sort_by(f64::total_cmp);
        for (percent, low, high) in [(100.0, 0, 1000), (99.0, 10, 990), (62.5, 375, 625)] {
            let scale = Scale::of(&values.view(), Range::Percentile(percent)).unwrap();
            assert_eq!(
                scale,
                Scale {
                    low: sorted[low],
                    high: sorted[high]
                }
            );
        }
        let mask = Array1::from_vec(vec![0.0, 1.0, 1.0]);
        assert_eq!(
            Scale::of(&mask.view(), Range::Percentile(99.0)).unwrap(),
            Scale {
                low: 0.0,
                high: 1.0
            }
        );
    }
}
