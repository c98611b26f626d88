//! Makes the forward program compute the derivatives of its own start values and records.
//!
//! Those are computed in f64, outside the kernels. So are their slopes, then, and each condition in them goes as it did.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::activity::{Activity, Variable, is_assigned, start_of};
use super::draft::{Draft, Life, formula_of};
use super::links::{Share, Slope};
use super::rules::derivatives;
use super::singular::{Forms, hazards};
use super::spec::{AdjointSpec, Dependent};
use super::term::is_moderate;
use crate::program::{
    Boundary, Declared, Field, Formula, Function, Graph, Leaf, Node, NodeId, Offsets, Op,
    Precision, Program, Record, Reduction, Scalar, Version,
};
use crate::region::AXES;

#[derive(Clone, Copy)]
enum Factor {
    Constant(f64),
    Kept(Declared),
    /// The table holds the root of the factor's magnitude, with its sign. An f32 then has twice the range.
    Root(Declared),
}

/// A start value changes by the sum of each factor times the change of its input.
pub struct Linear(Vec<(Factor, Declared, Offsets)>);

#[derive(Default)]
pub struct Slopes {
    /// Only those that are computed from something active.
    pub of_start: FxHashMap<Declared, Linear>,
    /// For each statement whose result goes into a record of the objective.
    pub of_records: FxHashMap<usize, Vec<Share>>,
}

fn leaf_of(declared: Declared) -> Leaf {
    match declared {
        Declared::Field(field) => Leaf::Read(Version::new(field)),
        Declared::Scalar(scalar) => Leaf::Scalar(scalar as u32),
    }
}

impl Linear {
    /// An expression with the same derivatives.
    pub fn expression(&self, graph: &mut Graph) -> NodeId {
        let term = |&(factor, input, offsets): &(Factor, Declared, Offsets)| {
            let input = graph.leaf(leaf_of(input));
            let mut input = graph.shifted(input, offsets);
            let factor = match factor {
                Factor::Constant(number) => graph.number(number),
                Factor::Kept(kept) => graph.leaf(leaf_of(kept)),
                Factor::Root(kept) => {
                    let root = graph.leaf(leaf_of(kept));
                    let magnitude = graph.apply(Op::Abs, &[root]);
                    input = graph.times(magnitude, input);
                    root
                }
            };
            graph.times(factor, input)
        };
        let terms: Vec<_> = self.0.iter().map(term).collect();
        graph.sum(terms)
    }
}

/// Adds a field or a scalar for each slope that is not constant.
pub fn add_slopes(program: &Program, spec: &AdjointSpec) -> (Program, Slopes) {
    let (activity, mut draft) = (Activity::of(program, spec), Draft::of(program));
    let forms = Forms::of(program, spec, &activity);
    let mut slopes = Slopes::default();
    for &declared in program
        .start_order
        .iter()
        .filter(|declared| !spec.loaded.contains(declared))
    {
        if activity.at_start.contains(&Variable::State(declared)) {
            let linear = linearise(program, declared, &activity, &forms, &mut draft);
            slopes
                .of_start
                .extend((!linear.0.is_empty()).then_some((declared, linear)));
        }
    }
    for (index, record) in program
        .records
        .iter()
        .enumerate()
        .filter(|(index, _)| spec.dependents.contains(&Dependent::Record(*index)))
    {
        let mut graph = Graph::default();
        let root = record.value.expand(&mut graph);
        let is_active =
            |leaf| Variable::of(leaf, program).is_some_and(|own| activity.in_step.contains(&own));
        let hazards = hazards(&mut graph, root, |leaf| {
            forms.get(Variable::of(leaf, program))
        });
        for (input, slope) in derivatives(&mut graph, root, is_active, &hazards) {
            let Node::Leaf(Leaf::Result(statement)) = graph[input] else {
                unreachable!("a record is made of results")
            };
            let slope = graph
                .constant(slope)
                .map(Slope::Constant)
                .unwrap_or_else(|| {
                    let (name, value) = (
                        format!("{}.slope", record.name),
                        Formula::extract(&graph, slope),
                    );
                    draft.program.records.push(Record {
                        name,
                        value,
                        ..record.clone()
                    });
                    Slope::Record(draft.program.records.len() - 1)
                });
            slopes
                .of_records
                .entry(statement as usize)
                .or_default()
                .push(Share {
                    record: index,
                    slope,
                });
        }
    }
    let (extended, numbering) = draft.finish(&Vec::from_iter(0..program.statements.len()));
    for (factor, input, _) in slopes
        .of_start
        .values_mut()
        .flat_map(|linear| &mut linear.0)
    {
        if let Factor::Kept(kept) | Factor::Root(kept) = factor {
            *kept = numbering.of(*kept);
        }
        *input = numbering.of(*input);
    }
    (extended, slopes)
}

fn linearise(
    program: &Program,
    declared: Declared,
    activity: &Activity,
    forms: &Forms,
    draft: &mut Draft,
) -> Linear {
    let mut graph = Graph::default();
    let root = start_of(program, declared).expand(&mut graph);
    let is_active =
        |leaf| Variable::of(leaf, program).is_some_and(|own| activity.at_start.contains(&own));
    let hazards = hazards(&mut graph, root, |leaf| {
        forms.get(Variable::of(leaf, program))
    });
    let slopes = derivatives(&mut graph, root, is_active, &hazards);
    let (name, table, share) = match declared {
        Declared::Field(field) => (
            &program.fields[field].name,
            Some(program.fields[field].clone()),
            None,
        ),
        Declared::Scalar(id) => {
            let Scalar { name, reduced, .. } = &program.scalars[id];
            let table = reduced.map(|(_, region)| Field {
                start_region: Some(region),
                ..program.blank_field(program.size_round(&region))
            });
            let is_extreme = reduced.is_some_and(|(reduction, _)| reduction != Reduction::Sum)
                && !slopes.is_empty();
            (
                name,
                table,
                is_extreme.then(|| share_of_ties(id, &mut graph, root, draft)),
            )
        }
    };
    let term = |(input, slope): (NodeId, NodeId)| {
        let slope = share.map_or(slope, |share| graph.chained(share, slope));
        let (name, start) = (format!("{name}.slope"), Formula::extract(&graph, slope));
        let factor = match (graph.constant(slope), table.clone()) {
            (Some(number), _) => Factor::Constant(number),
            (None, None) => Factor::Kept(Declared::Scalar(draft.scalar(
                Scalar {
                    name,
                    start,
                    reduced: None,
                },
                Life::State,
            ))),
            (None, Some(table))
                if program.precision == Precision::F32 && may_be_extreme(&graph, slope) =>
            {
                let start = signed_root(&mut graph, slope);
                let table = Field {
                    name,
                    start,
                    is_table: true,
                    boundary: [Boundary::NONE; AXES],
                    ..table
                };
                Factor::Root(Declared::Field(draft.field(table, Life::State)))
            }
            (None, Some(table)) => {
                let table = Field {
                    name,
                    start,
                    is_table: true,
                    boundary: [Boundary::NONE; AXES],
                    ..table
                };
                Factor::Kept(Declared::Field(draft.field(table, Life::State)))
            }
        };
        let (leaf, offsets) = if let Node::Shift(read, by) = graph[input] {
            (read, by)
        } else {
            (input, Offsets::NONE)
        };
        match graph[leaf] {
            Node::Leaf(Leaf::Read(version)) => (factor, Declared::Field(version.index()), offsets),
            Node::Leaf(Leaf::Scalar(scalar)) => {
                (factor, Declared::Scalar(scalar as usize), offsets)
            }
            other => unreachable!("{other:?} has no derivative in a start value"),
        }
    };
    let mut linear = Linear(slopes.into_iter().map(term).collect());
    linear
        .0
        .retain(|(factor, ..)| !matches!(factor, Factor::Constant(0.0)));
    linear
}

/// Whether a slope may leave the range of an f32 although the values do not, as that of `1 / density` does.
fn may_be_extreme(graph: &Graph, slope: NodeId) -> bool {
    graph.below(slope).into_iter().any(|id| match graph[id] {
        Node::Apply(Op::Div, [_, divisor, ..]) => graph.constant(divisor).is_none(),
        _ => graph
            .constant(id)
            .is_some_and(|number| !is_moderate(number)),
    })
}

fn signed_root(graph: &mut Graph, value: NodeId) -> Formula {
    let magnitude = graph.apply(Op::Abs, &[value]);
    let factors = [
        graph.call(Function::Sign, &[value]),
        graph.apply(Op::Sqrt, &[magnitude]),
    ];
    let root = graph.apply(Op::Mul, &factors);
    Formula::extract(graph, root)
}

/// At each point, its share of the least or greatest `value`, which is that of a scalar.
fn share_of_ties(scalar: usize, graph: &mut Graph, value: NodeId, draft: &mut Draft) -> NodeId {
    let (extreme, one) = (graph.leaf(Leaf::Scalar(scalar as u32)), graph.number(1.0));
    let is_tie = graph.apply(Op::Equal, &[value, extreme]);
    let tie = graph.only_where(Some(is_tie), one);
    let Scalar { name, reduced, .. } = &draft.program.scalars[scalar];
    let reduced = reduced.map(|(_, region)| (Reduction::Sum, region));
    let count = Scalar {
        name: format!("{name}.ties"),
        start: Formula::extract(graph, tie),
        reduced,
    };
    let count = graph.leaf(Leaf::Scalar(draft.scalar(count, Life::State) as u32));
    graph.apply(Op::Div, &[tie, count])
}

/// Makes each table over points read copies of the start values of what the step assigns, as tables over `t` do. The
/// step hands on their adjoints, which must not go to the later values.
pub fn keep_start_values(program: &Program) -> Program {
    let (mut draft, mut copies) = (Draft::of(program), FxHashMap::default());
    for id in (0..program.fields.len()).filter(|&id| program.fields[id].point_set().is_some()) {
        let mut start = program.fields[id].start.clone();
        let mut kept = |input: Declared| {
            let copy = || {
                let start = formula_of(leaf_of(input));
                let copy = match input {
                    Declared::Field(field) => {
                        let (own, name) = (
                            program.fields[field].clone(),
                            format!("{}.first", program.fields[field].name),
                        );
                        draft.field(
                            Field {
                                name,
                                start,
                                start_region: None,
                                is_table: true,
                                ..own
                            },
                            Life::State,
                        )
                    }
                    Declared::Scalar(scalar) => {
                        let name = format!("{}.first", program.scalars[scalar].name);
                        draft.scalar(
                            Scalar {
                                name,
                                start,
                                reduced: None,
                            },
                            Life::State,
                        )
                    }
                };
                let order = &mut draft.program.start_order;
                let after = order
                    .iter()
                    .position(|&own| own == input)
                    .expect("it has a start value")
                    + 1;
                order[after..].rotate_right(1);
                copy
            };
            is_assigned(program, input).then(|| *copies.entry(input).or_insert_with(copy))
        };
        start.redirect_reads(|read| kept(Declared::Field(read.index())).map_or(read, Version::new));
        start.map_leaves(|leaf| {
            leaf.scalar()
                .and_then(|own| kept(Declared::Scalar(own)))
                .map_or(leaf, |copy| Leaf::Scalar(copy as u32))
        });
        draft.program.fields[id].start = start;
    }
    draft.finish(&Vec::from_iter(0..program.statements.len())).0
}
