//! The values at the two ends of a colour map or an axis.

use std::io;

use crate::element::Stored;
use crate::slabs::Slabs;

/// How a scale is chosen.
#[derive(Clone, Copy, Debug, Default)]
pub enum ScaleChoice {
    /// It spans the finite values.
    #[default]
    Full,
    /// The lower is first.
    Between(f64, f64),
    /// It ends at this percentile, which is above 50, and at 100 less that. Zeros do not count: where a wave has yet to
    /// arrive, they would be nearly all.
    Percentile(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

impl Scale {
    pub fn of<T: Stored>(values: &dyn Slabs<T>, range: ScaleChoice) -> io::Result<Scale> {
        match range {
            ScaleChoice::Full => Scale::spanning(values),
            ScaleChoice::Between(low, high) => Ok(Scale { low, high }),
            ScaleChoice::Percentile(percent) => match percentiles(values, percent)? {
                Some([low, high]) if low < high => Ok(Scale { low, high }),
                // A mask has nothing to clip.
                _ => Scale::spanning(values),
            },
        }
    }

    /// From 0 to 0 if no value is finite.
    fn spanning<T: Stored>(values: &dyn Slabs<T>) -> io::Result<Scale> {
        let mut low = f64::INFINITY;
        let mut high = f64::NEG_INFINITY;
        for_each_finite(values, |value| {
            low = low.min(value);
            high = high.max(value);
        })?;
        if low > high {
            return Ok(Scale {
                low: 0.0,
                high: 0.0,
            });
        }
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
        // A scale whose ends are equal has its one value in the middle.
        let share = if share.is_nan() {
            0.5
        } else {
            share.clamp(0.0, 1.0)
        };
        (share * top as f64).round() as usize
    }
}

fn for_each_finite<T: Stored>(values: &dyn Slabs<T>, mut visit: impl FnMut(f64)) -> io::Result<()> {
    values.for_each_slab(&mut |slab| {
        // Much faster than a `for` loop, which steps an index of any number of axes for each element.
        slab.iter().for_each(|value| {
            if value.widened().is_finite() {
                visit(value.widened());
            }
        });
        Ok(())
    })
}

/// The values at the percentiles `100 - percent` and `percent`, or `None` if none is finite and not zero.
///
/// The values may be too many to copy and sort, so this is a radix selection. Each value has a key of four digits that
/// sorts as it does, and each pass over the values finds one more digit of the two keys that are sought.
fn percentiles<T: Stored>(values: &dyn Slabs<T>, percent: f64) -> io::Result<Option<[f64; 2]>> {
    let mut lower = RadixSelection::new();
    let mut upper = RadixSelection::new();
    for pass in 1..=u64::BITS / DIGIT_BITS {
        let unread_bits = u64::BITS - pass * DIGIT_BITS;
        for_each_finite(values, |value| {
            if value != 0.0 {
                let digits = sort_key(value) >> unread_bits;
                lower.count(digits);
                upper.count(digits);
            }
        })?;
        if pass == 1 {
            let total: u64 = upper.counts.iter().sum();
            if total == 0 {
                return Ok(None);
            }
            let last = total - 1;
            upper.rank = (last as f64 * percent / 100.0).round() as u64;
            lower.rank = last.saturating_sub(upper.rank);
        }
        lower.choose_digit();
        upper.choose_digit();
    }
    Ok(Some([
        value_of_key(lower.prefix),
        value_of_key(upper.prefix),
    ]))
}

const DIGIT_BITS: u32 = 16;
const DIGIT_VALUES: usize = 1 << DIGIT_BITS;
const SIGN_BIT: u64 = 1 << 63;

/// The search for the key of one rank.
struct RadixSelection {
    /// The digits of the key that are known so far.
    prefix: u64,
    /// Its rank, from 0, among the keys that start with `prefix`.
    rank: u64,
    /// For each value of the next digit, how many of those keys have it.
    counts: Vec<u64>,
}

impl RadixSelection {
    fn new() -> RadixSelection {
        RadixSelection {
            prefix: 0,
            rank: 0,
            counts: vec![0; DIGIT_VALUES],
        }
    }

    /// `digits` is the start of a key, with one digit more than the prefix.
    #[inline]
    fn count(&mut self, digits: u64) {
        if digits >> DIGIT_BITS == self.prefix {
            self.counts[digits as usize % DIGIT_VALUES] += 1;
        }
    }

    /// With the counts 3, 0, 5 and the rank 4, the next digit is 2, and the rank among those five keys is 1.
    fn choose_digit(&mut self) {
        let mut digit = 0;
        while digit < DIGIT_VALUES && self.counts[digit] <= self.rank {
            self.rank -= self.counts[digit];
            digit += 1;
        }
        self.prefix = (self.prefix << DIGIT_BITS) | digit as u64;
        self.counts.fill(0);
    }
}

/// The bits of a float sort as its magnitude, so those of a negative one are inverted, and positive ones go above.
#[inline]
fn sort_key(value: f64) -> u64 {
    if value < 0.0 {
        !value.to_bits()
    } else {
        value.to_bits() | SIGN_BIT
    }
}

fn value_of_key(key: u64) -> f64 {
    f64::from_bits(if key & SIGN_BIT == 0 {
        !key
    } else {
        key ^ SIGN_BIT
    })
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
            let scale = Scale::of(&values.view(), ScaleChoice::Percentile(percent)).unwrap();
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
            Scale::of(&mask.view(), ScaleChoice::Percentile(99.0)).unwrap(),
            Scale {
                low: 0.0,
                high: 1.0
            }
        );
    }
}
