//! The weights of finite differences, computed exactly.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::ToPrimitive;

/// A derivative of some `order`, from the points within `radius`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DifferenceFormula {
    pub order: usize,
    pub radius: usize,
    /// Where the derivative is taken, in half points: -1, 0 or 1.
    pub halves: i32,
}

impl DifferenceFormula {
    /// A derivative needs more points than its order.
    pub fn least_radius(self) -> usize {
        if self.halves == 0 {
            self.order.div_ceil(2)
        } else {
            self.order / 2 + 1
        }
    }

    /// By distance from the centre, for the points ahead of it.
    pub fn weights(self) -> Vec<f64> {
        if self.halves == 0 {
            central_weights(self.order, self.radius)
        } else {
            staggered_weights(self.order, self.radius)
        }
    }
}

/// The weights at the distances `0..=radius` ahead, each correctly rounded. `order` is in `1..=2 * radius`.
///
/// A weight is the derivative at 0 of the polynomial that is 1 at its point and 0 at the others. With `s = x^2`,
/// `r = radius` and `P(s) = (s - 1)(s - 4)...(s - r^2)`, that polynomial is `P(s) / ((-1)^r r!^2)` for the centre, and
/// `x (x + k) P(s) / (s - k^2) / ((-1)^(r-k) (r+k)! (r-k)!)` for the distance `k`.
///
/// With `r = 1`, `P(s) = s - 1`. The centre has `1 - x^2`, and the point ahead has `x (x + 1) / 2`. Their second
/// derivatives are -2 and 1.
fn central_weights(order: usize, radius: usize) -> Vec<f64> {
    let product = polynomial_with_roots((1..=radius).map(|k| k * k));
    let weight = |k: usize| {
        let coefficient = if k == 0 {
            &product[order / 2] * (1 - order % 2)
        } else {
            let quotient = quotient_coefficient(&product, k * k, order.div_ceil(2) - 1);
            quotient * if order.is_multiple_of(2) { 1 } else { k }
        };
        let sign = if (radius - k).is_multiple_of(2) {
            1
        } else {
            -1
        };
        let exact = BigRational::new_raw(
            coefficient * factorial(order) * sign,
            factorial(radius + k) * factorial(radius - k),
        );
        exact.to_f64().expect("the denominator is not zero")
    };
    (0..=radius).map(weight).collect()
}

/// The weights of the points `k - 1/2` ahead, at index `k` in `1..=radius`. `order` is below `2 * radius`.
///
/// In half points those are the odd `m = 2k - 1`. With `s = x^2` and `Q(s) = (s - 1)(s - 9)... / (s - m^2)`, the
/// polynomial that is 1 at `m` and 0 at the others is `(x + m) Q(s) / (2m Q(m^2))`.
fn staggered_weights(order: usize, radius: usize) -> Vec<f64> {
    let odd = || (1..2 * radius).step_by(2);
    let product = polynomial_with_roots(odd().map(|m| m * m));
    let weight = |m: usize| {
        let coefficient = quotient_coefficient(&product, m * m, order / 2)
            * if order.is_multiple_of(2) { m } else { 1 };
        let at_m: BigInt = odd()
            .filter(|&other| other != m)
            .map(|other| BigInt::from(m * m) - other * other)
            .product();
        let exact = BigRational::new((coefficient * factorial(order)) << order, at_m * (2 * m));
        exact.to_f64().expect("the denominator is not zero")
    };
    std::iter::once(0.0).chain(odd().map(weight)).collect()
}

fn factorial(n: usize) -> BigInt {
    (1..=n).product()
}

/// The coefficients of the monic polynomial with these roots, lowest power first.
fn polynomial_with_roots(roots: impl Iterator<Item = usize>) -> Vec<BigInt> {
    let mut product = vec![BigInt::from(1)];
    for root in roots {
        product.insert(0, BigInt::ZERO);
        for power in 0..product.len() - 1 {
            let carried = &product[power + 1] * root;
            product[power] -= carried;
        }
    }
    product
}

/// The coefficient of one power in `polynomial / (s - root)`, by Horner's rule.
fn quotient_coefficient(polynomial: &[BigInt], root: usize, power: usize) -> BigInt {
    polynomial[power + 1..]
        .iter()
        .rev()
        .fold(BigInt::ZERO, |quotient, next| quotient * root + next)
}

#[cfg(test)]
mod tests {
    use super::{central_weights, staggered_weights};

    #[test]
    fn weights_are_the_nearest_f64_to_the_known_fractions() {
        assert_eq!(central_weights(1, 2), [0.0, 2.0 / 3.0, -1.0 / 12.0]);
        assert_eq!(central_weights(2, 1), [-2.0, 1.0]);
        assert_eq!(
            central_weights(2, 4),
            [
                -205.0 / 72.0,
                8.0 / 5.0,
                -1.0 / 5.0,
                8.0 / 315.0,
                -1.0 / 560.0
            ]
        );
        assert_eq!(central_weights(3, 3), [0.0, -13.0 / 8.0, 1.0, -1.0 / 8.0]);
        assert_eq!(
            central_weights(4, 3),
            [28.0 / 3.0, -13.0 / 2.0, 2.0, -1.0 / 6.0]
        );
        assert_eq!(central_weights(1, 64)[1], 64.0 / 65.0);
        assert_eq!(central_weights(128, 64)[62..], [8128.0, -128.0, 1.0]);
    }

    #[test]
    fn so_are_the_weights_at_half_points() {
        assert_eq!(staggered_weights(0, 2)[1..], [9.0 / 16.0, -1.0 / 16.0]);
        assert_eq!(staggered_weights(1, 1)[1..], [1.0]);
        assert_eq!(
            staggered_weights(1, 4)[1..],
            [
                1225.0 / 1024.0,
                -245.0 / 3072.0,
                49.0 / 5120.0,
                -5.0 / 7168.0
            ]
        );
        assert_eq!(staggered_weights(2, 2)[1..], [-0.5, 0.5]);
        assert_eq!(staggered_weights(127, 64)[63..], [-127.0, 1.0]);
    }
}
