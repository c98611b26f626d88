use std::f64::consts::FRAC_PI_2;

use cranelift_entity::EntityRef;

use super::builder::OpBuilder;
use super::format::{FloatFormat, two_to};
use super::{ArithmeticMode, fix, modulo, noise};
use crate::program::{
    DataAxis, Distribution, FieldId, Formula, Function, Graph, Grid, Leaf, Members, Node, NodeId,
    Offset, Offsets, Op, Operation, Precision, Program, Real, Scratch, Statement, Version,
};

const FAST: ArithmeticMode = ArithmeticMode {
    strict: false,
    fma: true,
};
const STRICT: ArithmeticMode = ArithmeticMode {
    strict: true,
    fma: true,
};
const SAMPLES: usize = 4000;

/// Fixes one statement, which `write` makes from reads of three fields.
fn fixed(
    precision: Precision,
    mode: ArithmeticMode,
    write: impl FnOnce(&mut Graph, [NodeId; 3]) -> NodeId,
) -> Program {
    let mut graph = Graph::default();
    let reads = [0, 1, 2].map(|version| graph.leaf(Leaf::Read(Version::from_u32(version))));
    let value = write(&mut graph, reads);
    let grid = Grid {
        names: vec!["x".into()],
        axes: vec![crate::region::X],
        size: [1; 3],
    };
    let program = Program {
        data_axis_names: Vec::new(),
        index_checks: Default::default(),
        wide_statements: Default::default(),
        precision,
        ratios: Default::default(),
        statements: vec![Statement::OnGrid(Operation::Assign {
            layers: Default::default(),
            field: FieldId::new(0),
            region: grid.region(),
            value,
            fresh: false,
        })],
        grid,
        graph,
        steps: None,
        fields: Vec::new(),
        point_sets: Vec::new(),
        locals: Vec::new(),
        lists: Vec::new(),
        scalars: Vec::new(),
        local_scalars: 0,
        start_order: Vec::new(),
        timeline: Graph::default(),
        origins: Default::default(),
        records: Vec::new(),
        until: None,
        flush_denormals: false,
        runs_backwards: false,
    };
    fix(program, mode)
}

fn operations(
    mode: ArithmeticMode,
    write: impl FnOnce(&mut Graph, [NodeId; 3]) -> NodeId,
) -> Vec<Op> {
    let program = fixed(Precision::F64, mode, write);
    program
        .graph
        .nodes()
        .iter()
        .filter_map(|node| {
            if let Node::Apply(op, _) = node {
                Some(*op)
            } else {
                None
            }
        })
        .collect()
}

fn evaluate(graph: &Graph, root: NodeId, precision: Precision, inputs: &[[f64; 2]]) -> Vec<f64> {
    fn run<T: Real>(formula: &Formula, inputs: &[[f64; 2]]) -> Vec<f64> {
        let fill = |leaf, out: &mut [T]| {
            let Leaf::Read(version) = leaf else {
                panic!("unexpected {leaf:?}")
            };
            for (out, pair) in out.iter_mut().zip(inputs) {
                *out = T::round_from(pair[version.as_u32() as usize % 2]);
            }
        };
        formula
            .evaluate(&mut Scratch::default(), inputs.len(), fill)
            .iter()
            .map(|value| value.widen())
            .collect()
    }
    let formula = Formula::extract(graph, root);
    match precision {
        Precision::F32 => run::<f32>(&formula, inputs),
        Precision::F64 => run::<f64>(&formula, inputs),
    }
}

fn results(program: &Program, inputs: &[[f64; 2]]) -> Vec<f64> {
    evaluate(
        &program.graph,
        program.statements[0].operation().unwrap().value(),
        program.precision,
        inputs,
    )
}

struct Numbers {
    format: FloatFormat,
    state: u64,
}

impl Numbers {
    fn bits(&mut self) -> u64 {
        self.state = self
            .state
            .wrapping_mul(0xd134_2543_de82_ef95)
            .wrapping_add(1);
        self.state ^ self.state >> 32
    }

    fn round(&self, value: f64) -> f64 {
        self.format.decode(self.format.precision.encode(value))
    }

    fn within(&mut self, size: f64) -> f64 {
        let value = self.bits() as i64 as f64 * two_to(-63) * size;
        self.round(value)
    }

    /// Any pattern, NaNs and denormals included.
    fn any(&mut self) -> f64 {
        self.format.decode(self.bits())
    }

    /// Within two ulp.
    fn near(&mut self, value: f64) -> f64 {
        self.format.decode(
            self.format
                .precision
                .encode(value)
                .wrapping_add(self.bits() % 5)
                .wrapping_sub(2),
        )
    }

    fn special(&self) -> Vec<f64> {
        let FloatFormat {
            least,
            greatest,
            fraction,
            ..
        } = self.format;
        let tiniest = least / two_to(fraction);
        let sizes = [
            0.0,
            tiniest,
            least / 3.0,
            least,
            0.1,
            0.5,
            1.0,
            1.5,
            2.0,
            3.0,
            1e10,
            greatest,
            f64::INFINITY,
        ];
        let nans = [f64::NAN, f64::from_bits(u64::MAX)];
        sizes
            .into_iter()
            .chain(nans)
            .flat_map(|size| [self.round(size), self.round(-size)])
            .collect()
    }

    /// All pairs of special values, then some from each of the ways to draw one.
    fn pairs(&mut self, draws: &[fn(&mut Numbers) -> [f64; 2]]) -> Vec<[f64; 2]> {
        let special = self.special();
        let mut pairs: Vec<_> = special
            .iter()
            .flat_map(|&a| special.iter().map(move |&b| [a, b]))
            .collect();
        pairs.extend(
            (0..SAMPLES * draws.len())
                .map(|i| draws[i % draws.len()](self).map(|value| self.round(value))),
        );
        pairs
    }
}

fn on_each_machine(check: impl Fn(&mut Numbers, ArithmeticMode)) {
    for (precision, fma) in [Precision::F32, Precision::F64]
        .into_iter()
        .flat_map(|p| [(p, true), (p, false)])
    {
        check(
            &mut Numbers {
                format: FloatFormat::of(precision),
                state: 1,
            },
            ArithmeticMode { strict: true, fma },
        );
    }
}

/// Compares with the definition. `constant` replaces one of the two arguments.
fn assert_within(
    ulps: u64,
    function: Function,
    constant: Option<(usize, f64)>,
    inputs: &[[f64; 2]],
    on: (FloatFormat, ArithmeticMode),
) {
    let (format, mode) = on;
    let program = fixed(format.precision, mode, |graph, mut arguments| {
        if let Some((position, value)) = constant {
            arguments[position] = graph.number(value);
        }
        graph.apply(Op::Call(function), &arguments[..function.arity()])
    });
    assert!(
        !program
            .graph
            .nodes()
            .iter()
            .any(|node| matches!(node, Node::Apply(Op::Call(_), _)))
    );
    for (&(mut pair), got) in inputs.iter().zip(results(&program, inputs)) {
        if let Some((position, value)) = constant {
            pair[position] = value;
        }
        let wanted = function.apply(pair[0], pair[1]);
        let distance = format
            .precision
            .encode(got)
            .abs_diff(format.precision.encode(wanted));
        let is_exact_case =
            wanted.is_nan() || pair[0] == 0.0 || !pair[0].is_finite() || !pair[1].is_finite();
        let allowed = if is_exact_case && function.arity() == 2 {
            0
        } else {
            ulps
        };
        assert!(
            got.is_nan() == wanted.is_nan() && (got.is_nan() || distance <= allowed),
            "{function:?}{pair:?} in {} with {mode:?} gives {got:e}, not {wanted:e}",
            format.precision
        );
    }
}

// The reference is up to 1 ulp off itself, so 3 ulp from it keeps the promise of 4.

#[test]
fn elementary_functions_are_accurate_over_the_whole_range() {
    on_each_machine(|numbers, mode| {
        let inputs = numbers.pairs(&[
            |n| [n.any(), 0.0],
            |n| [n.within(2.0), 0.0],
            |n| [n.within(25.0), 0.0],
            |n| [n.within(n.format.pick(110.0, 750.0)), 0.0],
            |n| [n.within(n.format.least), 0.0],
            |n| {
                let quadrant = n.bits() >> (20 + n.bits() % 44);
                [n.near(quadrant as f64 * FRAC_PI_2), 0.0]
            },
        ]);
        for function in Function::ALL
            .into_iter()
            .filter(|function| function.arity() == 1)
        {
            assert_within(3, function, None, &inputs, (numbers.format, mode));
            assert_within(
                0,
                function,
                None,
                &[[0.0; 2], [-0.0; 2], [f64::INFINITY; 2]],
                (numbers.format, mode),
            );
        }
        assert_within(0, Function::Log, None, &[[1.0; 2]], (numbers.format, mode));
    });
}

#[test]
fn angles_are_accurate_in_every_quadrant() {
    on_each_machine(|numbers, mode| {
        let inputs = numbers.pairs(&[|n| [n.any(), n.any()], |n| [n.within(2.0), n.within(2.0)]]);
        assert_within(3, Function::Atan2, None, &inputs, (numbers.format, mode));
    });
}

#[test]
fn magnitudes_are_accurate_at_every_size() {
    on_each_machine(|numbers, mode| {
        let format = numbers.format;
        let mut inputs =
            numbers.pairs(&[|n| [n.any(), n.any()], |n| [n.within(2.0), n.within(2.0)]]);
        inputs.extend([[format.greatest / 2.0; 2], [format.least; 2]]);
        inputs.retain(|pair| pair.iter().all(|&number| format.is_normal(number)));
        assert_within(2, Function::Hypot, None, &inputs, (format, mode));
        assert_within(0, Function::RootScale, None, &inputs, (format, mode));
    });
}

#[test]
fn rounding_and_signs_are_exact() {
    on_each_machine(|numbers, mode| {
        let inputs = numbers.pairs(&[
            |n| [n.any(), 0.0],
            |n| {
                let halves = n.bits() as i64 >> (n.bits() % 64);
                [n.near(halves as f64 / 2.0), 0.0]
            },
        ]);
        for function in [Function::Ceil, Function::Round, Function::Sign] {
            assert_within(0, function, None, &inputs, (numbers.format, mode));
        }
    });
}

#[test]
fn an_index_wraps_round_as_any_whole_number_does() {
    for precision in [Precision::F32, Precision::F64] {
        for (fma, period) in [
            (true, 3.0),
            (false, 7.0),
            (true, 6000.0),
            (false, 250_001.0),
        ] {
            let builder = OpBuilder::new(precision, fma);
            let index = builder.leaf(Leaf::Read(Version::from_u32(0)));
            let root = modulo::of_an_index(index, builder.number(period))
                .unwrap()
                .id;
            let mut inputs = vec![[-0.0; 2], [f64::INFINITY; 2]];
            for bits in 0..builder.format.fraction {
                let multiple = (two_to(bits) / period).floor() * period;
                for index in [-1.0, 0.0, 1.0].map(|by| multiple + by) {
                    inputs.extend([[index; 2], [-index; 2]]);
                }
            }
            let found = evaluate(&builder.finish(), root, precision, &inputs);
            for (found, [index, _]) in found.into_iter().zip(inputs) {
                let wanted = Function::Modulo.apply(index, period);
                let is_same =
                    found.to_bits() == wanted.to_bits() || found.is_nan() && wanted.is_nan();
                assert!(is_same, "{index} % {period} is {found} in {precision}");
            }
        }
    }
}

#[test]
fn noise_differs_along_its_members_and_is_the_same_in_both_precisions() {
    fn draw<T: Real>(members: Members, indices: &[[u32; 2]]) -> Vec<u32> {
        let grid = Grid {
            names: vec!["x".into()],
            axes: vec![crate::region::X],
            size: [1, 1, 100],
        };
        let builder = OpBuilder::new(T::PRECISION, true);
        let timeline = &mut Graph::default();
        let root = noise::draw(&builder, timeline, &grid, Distribution::Uniform, 0, members).id;
        let fill = |leaf, out: &mut [T]| {
            for (out, &[layer, point]) in out.iter_mut().zip(indices) {
                *out = match leaf {
                    Leaf::DataCoordinate(_) => T::round_from(layer.into()),
                    Leaf::PointIndex => T::round_from(point.into()),
                    Leaf::Uniform(_) => T::with_bits(12345),
                    _ => panic!("noise over points has {leaf:?}"),
                };
            }
        };
        let formula = Formula::extract(&builder.finish(), root);
        let mut scratch = Scratch::default();
        let drawn = formula.evaluate(&mut scratch, indices.len(), fill).iter();
        drawn
            .map(|value| (value.widen() * two_to(23)) as u32)
            .collect()
    }
    let members = Members {
        data: [Some(DataAxis::default()), None],
        has_points: true,
        is_off_grid: true,
    };
    let along = [
        0,
        1,
        2,
        (1 << 23) - 1,
        1 << 23,
        (1 << 23) + 1,
        (1 << 24) - 1,
    ];
    let indices: Vec<[u32; 2]> = along.iter().flat_map(|&a| along.map(|b| [a, b])).collect();
    let mut drawn = draw::<f32>(members, &indices);
    assert_eq!(drawn, draw::<f64>(members, &indices));
    drawn.sort_unstable();
    drawn.dedup();
    assert_eq!(drawn.len(), indices.len());
}

#[test]
fn noise_does_not_repeat_along_an_axis_of_more_than_2_to_the_32_points() {
    fn draw<T: Real>(indices: &[i64]) -> Vec<f64> {
        let grid = Grid {
            names: vec!["x".into()],
            axes: vec![crate::region::X],
            size: [1, 1, 1 << 40],
        };
        let builder = OpBuilder::new(T::PRECISION, true);
        let root = noise::draw(
            &builder,
            &mut Graph::default(),
            &grid,
            Distribution::Uniform,
            0,
            Members::default(),
        )
        .id;
        let fill = |leaf, out: &mut [T]| {
            for (out, &index) in out.iter_mut().zip(indices) {
                *out = match leaf {
                    Leaf::Index(_) => T::with_bits(index as u64),
                    Leaf::Coordinate(_) => T::round_from(index as f64),
                    _ => T::with_bits(12345),
                };
            }
        };
        let formula = Formula::extract(&builder.finish(), root);
        formula
            .evaluate(&mut Scratch::default(), indices.len(), fill)
            .iter()
            .map(|value| value.widen())
            .collect()
    }
    let indices: Vec<i64> = (1..256)
        .flat_map(|repeat| [-1, 0, 1].map(|by| (repeat << 32) + by))
        .collect();
    let single = draw::<f32>(&indices);
    let mut double = draw::<f64>(&indices);
    assert!(
        single
            .iter()
            .zip(&double)
            .all(|(single, double)| (0.0..two_to(-23)).contains(&(double - single)))
    );
    double.sort_by(f64::total_cmp);
    assert!(double.is_sorted_by(|a, b| a < b));
}

#[test]
fn powers_are_accurate_over_the_whole_range() {
    fn reaching_any_size(numbers: &mut Numbers, base: f64) -> [f64; 2] {
        [
            base,
            numbers.within(numbers.format.pick(110.0, 750.0)) / libm::log(base),
        ]
    }
    on_each_machine(|numbers, mode| {
        let inputs = numbers.pairs(&[
            |n| [n.any(), n.any()],
            |n| [n.within(10.0), n.within(30.0).round() / 2.0],
            |n| {
                let base = n.any().abs();
                reaching_any_size(n, base)
            },
            |n| {
                let base = 1.0 + n.within(0.5);
                reaching_any_size(n, base)
            },
        ]);
        let on = (numbers.format, mode);
        assert_within(3, Function::Power, None, &inputs, on);
        for constant in [
            (0, 2.0),
            (0, 0.0),
            (0, -1.0),
            (1, -0.5),
            (1, 1.5),
            (1, 2.25),
            (1, two_to(40)),
        ] {
            assert_within(3, Function::Power, Some(constant), &inputs[..SAMPLES], on);
        }
        for exponent in [0.0, 1.0, 2.0, -1.0] {
            assert_within(
                u64::from(exponent < 0.0),
                Function::Power,
                Some((1, exponent)),
                &inputs[..SAMPLES],
                on,
            );
        }
    });
}

#[test]
fn whole_powers_multiply() {
    for (exponent, multiplies, divides) in [
        (0, 0, 0),
        (1, 0, 0),
        (2, 1, 0),
        (7, 4, 0),
        (16, 4, 0),
        (-3, 2, 1),
    ] {
        let write = |graph: &mut Graph, [a, ..]: [NodeId; 3]| {
            let exponent = graph.number(exponent.into());
            graph.apply(Op::Call(Function::Power), &[a, exponent])
        };
        assert_eq!(
            operations(STRICT, write),
            [vec![Op::Div; divides], vec![Op::Mul; multiplies]].concat()
        );
        assert_eq!(
            results(&fixed(Precision::F64, STRICT, write), &[[-2.0; 2]]),
            [libm::pow(-2.0, exponent.into())]
        );
    }
}

#[test]
fn modulo_min_and_max_are_exact() {
    on_each_machine(|numbers, mode| {
        let inputs = numbers.pairs(&[
            |n| [n.any(), n.any()],
            |n| [n.within(1e3), n.within(3.0)],
            |n| {
                let divisor = n.within(3.0);
                let quotient = n.bits() as i64 >> (n.bits() % 64);
                [n.near(divisor * quotient as f64), divisor]
            },
            |n| {
                let quotient = n.bits() as i64 >> (n.bits() % 64);
                [n.near(quotient as f64 * 1.5), 3.0]
            },
        ]);
        for function in [Function::Modulo, Function::Min, Function::Max] {
            assert_within(0, function, None, &inputs, (numbers.format, mode));
            let constants = numbers.special().into_iter().chain([two_to(100)]);
            for constant in constants.flat_map(|value| [(0, value), (1, value)]) {
                assert_within(
                    0,
                    function,
                    Some(constant),
                    &inputs[..SAMPLES / 2],
                    (numbers.format, mode),
                );
            }
        }
    });
}

#[test]
fn ordinary_arguments_and_nans_stay_in_vector_code() {
    on_each_machine(|numbers, mode| {
        let inputs = [
            [0.0, 1.0],
            [-1000.5, 0.7],
            [6000.0, -3.0],
            [f64::NAN, 2.0],
            [1.0, f64::NAN],
        ];
        for function in Function::ALL {
            let Program {
                graph, precision, ..
            } = fixed(numbers.format.precision, mode, |graph, arguments| {
                graph.apply(Op::Call(function), &arguments[..function.arity()])
            });
            for node in graph.nodes() {
                if let Node::Apply(Op::Patch(_), [_, _, needed, _]) = *node {
                    assert_eq!(
                        evaluate(&graph, needed, precision, &inputs),
                        [0.0; 5],
                        "{function:?}"
                    );
                }
            }
        }
    });
}

#[test]
fn strict_arithmetic_keeps_every_bit() {
    on_each_machine(|numbers, mode| {
        let inputs = numbers.pairs(&[]);
        for _ in 0..200 {
            let mut wanted = Vec::new();
            let precision = numbers.format.precision;
            let program = fixed(precision, mode, |graph, [a, b, _]| {
                let constants = [1.0, -1.0, 0.0, 4.0, 3.0].map(|value| graph.number(value));
                let mut values = vec![a, b];
                for _ in 0..6 {
                    let mut pick = |count: usize| numbers.bits() as usize % count;
                    let op = [Op::Neg, Op::Neg, Op::Add, Op::Sub, Op::Mul, Op::Div][pick(6)];
                    let other = if pick(3) == 0 {
                        constants[pick(5)]
                    } else {
                        values[pick(values.len())]
                    };
                    let mut operands = [values[values.len() - 1], other];
                    operands[..op.arity()].rotate_left(pick(op.arity()));
                    values.push(graph.apply(op, &operands[..op.arity()]));
                }
                wanted = evaluate(graph, values[7], precision, &inputs);
                values[7]
            });
            for (got, wanted) in results(&program, &inputs).into_iter().zip(wanted) {
                assert!(
                    got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan(),
                    "{:?}",
                    program.graph
                );
            }
        }
    });
}

#[test]
fn fusing_keeps_each_sign() {
    for signs in 0..64 {
        let mut wanted = Vec::new();
        let program = fixed(Precision::F64, FAST, |graph, [a, b, c]| {
            let sign = |graph: &mut Graph, bit: u32, id| {
                if signs >> bit & 1 == 1 {
                    graph.apply(Op::Neg, &[id])
                } else {
                    id
                }
            };
            let factors = [sign(graph, 0, a), sign(graph, 1, b)];
            let product = graph.apply(Op::Mul, &factors);
            let mut terms = [sign(graph, 2, product), sign(graph, 3, c)];
            terms.rotate_left(signs >> 4 & 1);
            let sum = graph.apply([Op::Add, Op::Sub][signs >> 5], &terms);
            wanted = evaluate(graph, sum, Precision::F64, &[[3.0, 5.0]]);
            sum
        });
        assert_eq!(results(&program, &[[3.0, 5.0]]), wanted);
        assert!(
            !program
                .graph
                .nodes()
                .iter()
                .any(|node| matches!(node, Node::Apply(Op::Mul, _)))
        );
    }
}

#[test]
fn nothing_is_fused_across_a_let_or_a_shift_or_inside_a_floor() {
    let sum = |mode, between: fn(&mut Graph, NodeId) -> NodeId, floor: bool| {
        operations(mode, |graph, [a, _, c]| {
            let three = graph.number(3.0);
            let third = graph.apply(Op::Div, &[a, three]);
            let term = between(graph, third);
            let sum = graph.apply(Op::Add, &[term, c]);
            if floor {
                graph.apply(Op::Floor, &[sum])
            } else {
                sum
            }
        })
    };
    assert_eq!(sum(FAST, |_, id| id, false), [Op::MulAdd]);
    assert_eq!(
        sum(ArithmeticMode { fma: false, ..FAST }, |_, id| id, false),
        [Op::Mul, Op::Add]
    );
    assert_eq!(sum(STRICT, |_, id| id, false), [Op::Div, Op::Add]);
    assert_eq!(sum(FAST, |_, id| id, true), [Op::Div, Op::Add, Op::Floor]);
    assert_eq!(
        sum(FAST, |graph, id| graph.add(Node::Hold(id)), false),
        [Op::Mul, Op::Add]
    );
    let shift = |graph: &mut Graph, id| graph.add(Node::Shift(id, Offsets([Offset::By(1); 3])));
    assert_eq!(sum(FAST, shift, false), [Op::Mul, Op::Add]);
    let held_times_one = |graph: &mut Graph, id| {
        let operands = [graph.add(Node::Hold(id)), graph.number(1.0)];
        graph.apply(Op::Mul, &operands)
    };
    assert_eq!(sum(FAST, held_times_one, false), [Op::Mul, Op::Add]);
}

#[test]
fn the_parity_of_coordinates_needs_no_call_and_no_divide() {
    let parity = operations(FAST, |graph, _| {
        let [y, x] =
            [crate::region::Y, crate::region::X].map(|axis| graph.leaf(Leaf::Coordinate(axis)));
        let operands = [graph.apply(Op::Add, &[x, y]), graph.number(2.0)];
        graph.apply(Op::Call(Function::Modulo), &operands)
    });
    assert_eq!(parity, [Op::Add, Op::Mul, Op::Floor, Op::NegMulAdd]);
}

#[test]
fn expressions_of_time_become_uniforms() {
    let program = fixed(Precision::F32, FAST, |graph, [a, ..]| {
        let time = graph.leaf(Leaf::Time);
        let two = graph.number(2.0);
        let wave = graph.apply(Op::Call(Function::Sin), &[time]);
        let shifted = graph.add(Node::Shift(wave, Offsets([Offset::By(1); 3])));
        let early = graph.apply(Op::Less, &[time, two]);
        graph.apply(Op::Select, &[early, shifted, a])
    });
    let named = |node: &Node| {
        if let Node::Leaf(Leaf::Uniform(root)) = node {
            Some(NodeId(*root))
        } else {
            None
        }
    };
    let uniforms = Formula::extract_all(
        &program.timeline,
        &Vec::from_iter(program.graph.nodes().iter().filter_map(named)),
    );
    let at = |t: f64| -> Vec<f64> {
        uniforms
            .evaluate_all(&mut Scratch::default(), 1, |_, out| out[0] = t)
            .map(|row| row[0])
            .collect()
    };
    assert_eq!(
        [at(1.0), at(2.0)],
        [[1.0, libm::sin(1.0)], [0.0, libm::sin(2.0)]]
    );
    assert_eq!(
        program.graph.nodes().len(),
        6,
        "a read, two uniforms, zero, a comparison and a select"
    );
}
