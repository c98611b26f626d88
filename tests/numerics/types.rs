//! Fields whose elements are not the lanes of their kernels.

use stencilc::Options;
use stencilc_compiler::program::{ElementType, Precision};

use crate::{assert_verified, every_back_end, every_row_shape, without_search};

/// Every value of a type of up to 16 bits, and some of each size for f32.
fn values_of(element: ElementType) -> Vec<f64> {
    let patterns: Vec<u64> = match element.bytes() {
        1 | 2 => (0..1 << (8 * element.bytes())).collect(),
        _ => (0..512)
            .flat_map(|top| [0, 1, 2, 0x40_0000, 0x7f_fffe, 0x7f_ffff].map(|low| top << 23 | low))
            .collect(),
    };
    let narrow = element.min(ElementType::F32);
    patterns
        .into_iter()
        .map(|bits| narrow.decode(bits))
        .collect()
}

/// Those values, the ties between them, and the nearest numbers of `precision` on both sides of each tie.
fn hard_to_round(element: ElementType, precision: Precision) -> Vec<f64> {
    let mut exact = values_of(element);
    exact.retain(|value| value.is_finite());
    exact.sort_by(f64::total_cmp);
    // The ties at both ends of the range.
    let last = exact.len() - 1;
    exact.push(2.0 * exact[last] - exact[last - 1]);
    exact.insert(0, 2.0 * exact[0] - exact[1]);

    let mut values = vec![f64::NAN, -f64::NAN, f64::from_bits(u64::MAX), -0.0];
    for size in [f64::INFINITY, f64::MAX, 3e38, 1e10, 1e-44, 1e-50, 1e-310] {
        values.extend([size, -size]);
    }
    for pair in exact.windows(2) {
        let tie = pair[0].midpoint(pair[1]);
        values.extend([pair[0], tie]);
        values.extend(match precision {
            Precision::F32 => [(tie as f32).next_down(), (tie as f32).next_up()].map(f64::from),
            Precision::F64 => [tie.next_down(), tie.next_up()],
        });
    }
    let lanes = ElementType::from(precision);
    values.into_iter().map(|value| lanes.round(value)).collect()
}

/// The values once stored: as the next step loads them, and as a later statement of the same kernel gets them.
fn round_trips(
    element: ElementType,
    precision: Precision,
    values: &[f64],
    options: &Options,
) -> [Vec<f64>; 2] {
    let source = format!(
        "precision {precision}  grid x = {}
         field given  field stored: {element}  field forwarded  field loaded
         step {{ loaded = -stored  stored = -given  forwarded = -stored }}",
        values.len()
    );
    let mut sim = stencilc::compile(&source, options)
        .unwrap()
        .start()
        .unwrap();
    let negated = values.iter().map(|value| -value);
    match precision {
        Precision::F32 => sim.copy_from(
            "given",
            &negated.map(|value| value as f32).collect::<Vec<_>>(),
        ),
        Precision::F64 => sim.copy_from("given", &negated.collect::<Vec<_>>()),
    }
    .unwrap();
    sim.run(2).unwrap();
    ["loaded", "forwarded"].map(|name| {
        let found = match precision {
            Precision::F32 => sim
                .to_vec::<f32>(name)
                .unwrap()
                .into_iter()
                .map(f64::from)
                .collect(),
            Precision::F64 => sim.to_vec::<f64>(name).unwrap(),
        };
        found.into_iter().map(|value| -value).collect()
    })
}

#[test]
fn a_store_rounds_once_and_a_load_is_exact_even_where_denormals_are_flushed() {
    for precision in [Precision::F32, Precision::F64] {
        for element in ElementType::ALL {
            let values = hard_to_round(element, precision);
            for options in every_back_end().into_iter().map(without_search) {
                for found in round_trips(element, precision, &values, &options) {
                    for (&value, found) in values.iter().zip(found) {
                        let wanted = element.round(value);
                        assert!(
                            found.to_bits() == wanted.to_bits()
                                || found.is_nan() && wanted.is_nan(),
                            "{value:e} in {precision} became {found:e} as {element}, not {wanted:e}, with {:?}",
                            options.simd
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn every_kind_of_read_and_store_takes_every_type() {
    for precision in [Precision::F32, Precision::F64] {
        for element in ElementType::ALL {
            let source = format!(
                "precision {precision}  grid y = 9, x = 101
                 field u: {element} = 200 * random(1)
                 field copy: {element}
                 field column[y]: {element} = 3 * y
                 field fine[y, x = 3 * nx]: {element} = 100 * random(2)
                 field coarse[y, x = 51]: {element} = 100 * random(3)
                 field bytes: u8 = 9 * random(4)
                 field plain = 1 + random(5)
                 step {{
                     copy[x = 3..90] = 1.5 * plain + bytes
                     u = 0.2 * (u[x-2] + u[x+1] + u[y-1] + u[y+1]) + 0.1 * (column + fine[3*x] + coarse[floor(x/2)])
                     plain[x = 5..7] = 1 / (1 + u[x = 4]) + 2 / (1 + copy)
                 }}"
            );
            assert_verified(&source, 3, every_row_shape());
        }
    }
}

#[test]
fn a_thin_field_is_stored_without_touching_its_other_rows() {
    for element in ElementType::ALL {
        for thickness in [1, 3] {
            let source = format!(
                "precision f32  grid z = 30, y = 40, x = 50
                 field u = 100 * random(1)
                 field wall[z, y, x = 7..7 + {thickness}]: {element} = y
                 step {{
                     wall[y = 2..37] += 0.25 * (u[x+1] - wall)
                     u += 0.125 * wall[y+1]
                 }}"
            );
            assert_verified(&source, 3, every_row_shape());
        }
    }
}
