//! Whole powers are right wherever their result is a normal number.

use stencilc::Element;
use stencilc_compiler::program::Real;

use crate::{every_back_end, stepped};

const EXPONENTS: [i32; 8] = [-1, -2, -3, -4, -7, -12, 2, 5];

fn compare<T: Element + Real>(greatest: f64, epsilon: f64) {
    let least = T::LEAST.widen();
    let results = [
        0.99 * greatest,
        0.6 * greatest,
        0.3 * greatest,
        1.0,
        3.0 * least,
        1.01 * least,
    ];
    let mut bases = vec![
        T::round_from(0.0),
        T::round_from(-0.0),
        T::round_from(f64::INFINITY),
    ];
    for exponent in EXPONENTS {
        for result in results {
            let base = T::round_from(result.powf(1.0 / f64::from(exponent)));
            // A denormal base counts as 0.
            if base >= T::LEAST {
                bases.extend([base, -base]);
            }
        }
    }
    let declared: String = (0..EXPONENTS.len())
        .map(|index| format!("field r{index} "))
        .collect();
    let assigned: String = EXPONENTS
        .iter()
        .enumerate()
        .map(|(index, by)| format!("r{index} = a^{by}  "))
        .collect();

    for mut options in every_back_end() {
        for strict in [false, true] {
            options.strict = strict;
            let sim = stepped(
                &format!("{declared} step {{ {assigned} }}"),
                &[("a", &bases)],
                &options,
            );
            for (index, exponent) in EXPONENTS.into_iter().enumerate() {
                for (found, base) in sim
                    .to_vec::<T>(&format!("r{index}"))
                    .unwrap()
                    .into_iter()
                    .zip(&bases)
                {
                    let found = found.widen();
                    let wanted = T::round_from(base.widen().powf(exponent.into())).widen();
                    let allowed = f64::from(exponent.abs()) * epsilon * wanted.abs();
                    let both_underflow = found.abs() < least && wanted.abs() < least;
                    let is_right =
                        found == wanted || both_underflow || (found - wanted).abs() < allowed;
                    assert!(is_right, "{base:?}^{exponent} is {found:e}, not {wanted:e}");
                }
            }
        }
    }
}

#[test]
fn whole_powers_reach_both_ends_of_the_range() {
    compare::<f32>(f32::MAX.into(), f32::EPSILON.into());
    compare::<f64>(f64::MAX, f64::EPSILON);
}
