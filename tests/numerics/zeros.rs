//! A constant 0 times a field has one meaning, however the field is declared and the product is written.

use crate::{every_back_end, stepped};

/// Each is `0 * a + 2 * b`, on the points that have a right neighbour.
const SPELLINGS: [&str; 7] = [
    "0 * a[x+1] + 2 * b",
    "2 * b + a[x+1] * c[0]",
    "0 * f[0][x+1] + 2 * f[1]",
    "sum(c[q] * f[q][x+1-q] for q in 0..2)",
    "sum(c[q] * [a, b][q][x+1-q] for q in 0..2)",
    "(c * f)[0][x+1] + (c * f)[1]",
    "(c * [a, b])[0][x+1] + (c * [a, b])[1]",
];

#[test]
fn zero_times_nan_is_zero_unless_the_arithmetic_is_strict() {
    let a = [1.0, f64::NAN, f64::INFINITY, 5.0];
    let b = [1.0, 2.0, 3.0, 4.0];
    let declared: String = (0..SPELLINGS.len())
        .map(|index| format!("field r{index} = 9  "))
        .collect();
    let assigned: String = SPELLINGS
        .iter()
        .enumerate()
        .map(|(index, value)| format!("r{index} = {value}  "))
        .collect();
    let statements =
        format!("const c = [0, 2]  field f = [0, 0]  {declared} step {{ f = [a, b]  {assigned} }}");
    for mut options in every_back_end() {
        for (strict, wanted) in [
            (false, "[2.0, 4.0, 6.0, 9.0]"),
            (true, "[NaN, NaN, 6.0, 9.0]"),
        ] {
            options.strict = strict;
            let sim = stepped(&statements, &[("a", &a), ("b", &b)], &options);
            for (index, spelling) in SPELLINGS.iter().enumerate() {
                let found = sim.to_vec::<f64>(&format!("r{index}")).unwrap();
                assert_eq!(format!("{found:?}"), wanted, "{spelling}");
            }
        }
    }
}

#[test]
fn zero_minus_zero_has_no_sign() {
    let sim = stepped(
        "step { a = 0 - a }",
        &[("a", &[0.0, 1.0])],
        &every_back_end()[1],
    );
    assert_eq!(
        format!("{:?}", sim.to_vec::<f64>("a").unwrap()),
        "[0.0, -1.0]"
    );
}
