//! Makes the forward program compute the partial derivatives of its start values and records.
//!
//! Those values are computed in f64, outside the kernels. So are their partials, then, and each condition in them goes
//! as it did. `field c = speed^2` gets a table `c.slope = 2 * speed`. The derived programs then differentiate the
//! *linearisation* `c.slope * speed` in its place, with the table as a constant.

use rustc_hash::FxHashMap;

use crate::adjoint::analysis::activity::Activity;
use crate::adjoint::analysis::dependence::{FlowVariable, Variables, start_of};
use crate::adjoint::analysis::forms::{Forms, starts_as_sum};
use crate::adjoint::builder::draft::{Draft, Lifetime, start_leaf};
use crate::adjoint::calculus::influence::through_steep;
use crate::adjoint::calculus::pointwise::{InputPartial, input_partials};
use crate::adjoint::calculus::rules::is_moderate;
use crate::adjoint::calculus::singular::{cancelled, cancels_in};
use crate::adjoint::links::{RecordPartial, RecordSeed};
use crate::adjoint::spec::{AdjointSpec, Dependent};
use crate::program::{
    Boundary, Declared, Field, Formula, Function, Graph, Leaf, Node, NodeId, Offsets, Op,
    Precision, Program, Record, Reduction, Scalar, ScalarId,
};
use crate::region::AXES;

#[derive(Default)]
pub struct ForwardPartials {
    /// For each start value that is computed from something active.
    pub of_start: FxHashMap<Declared, Linearisation>,
    /// For each statement whose result goes into a record of the objective.
    pub of_records: FxHashMap<usize, Vec<RecordSeed>>,
    /// Hidden records that are 1 where a record of the objective is computed through a steep point.
    pub steep_records: Vec<usize>,
}

pub struct Linearisation {
    /// The start value changes by their sum.
    terms: Vec<LinearTerm>,
    /// A table or a scalar that is 1 where the start value is computed through a steep point, if it can be.
    pub steep_marks: Option<Declared>,
}

/// `partial` times the change of `input[offsets]`.
struct LinearTerm {
    partial: StartPartial,
    input: Declared,
    offsets: Offsets,
}

#[derive(Clone, Copy)]
enum StartPartial {
    Constant(f64),
    /// In this table or scalar.
    Stored(Declared),
    /// The table holds the root of the partial's magnitude, with its sign. An f32 then has twice the range.
    StoredAsRoot(Declared),
}

impl Linearisation {
    /// An expression with the same derivatives as the start value.
    pub fn expression(&self, graph: &mut Graph) -> NodeId {
        let mut terms = Vec::new();
        for term in &self.terms {
            let leaf = graph.leaf(start_leaf(term.input));
            let mut input = graph.shifted(leaf, term.offsets);
            let factor = match term.partial {
                StartPartial::Constant(number) => graph.number(number),
                StartPartial::Stored(stored) => graph.leaf(start_leaf(stored)),
                StartPartial::StoredAsRoot(stored) => {
                    let root = graph.leaf(start_leaf(stored));
                    let magnitude = graph.apply(Op::Abs, &[root]);
                    input = graph.times(magnitude, input);
                    root
                }
            };
            terms.push(graph.times(factor, input));
        }
        graph.sum(&terms)
    }
}

/// Adds a table, a scalar or a record for each partial that is not constant.
pub fn add_partials(program: &Program, spec: &AdjointSpec) -> (Program, ForwardPartials) {
    let activity = Activity::of(program, spec);
    let mut pass = Lineariser {
        program,
        spec,
        forms: Forms::of(program, spec, &activity),
        draft: Draft::copy_of(program),
        partials: ForwardPartials::default(),
    };
    for &declared in &program.start_order {
        let is_active = activity
            .at_start
            .contains(&FlowVariable::Declared(declared));
        if is_active && !spec.loaded.contains(&declared) {
            pass.linearise_start(declared, &activity.at_start);
        }
    }
    for record in 0..program.records.len() {
        if spec.dependents.contains(&Dependent::Record(record)) {
            pass.linearise_record(record, &activity.in_step);
        }
    }

    let (extended, renumbering) = pass.draft.finish_in_order();
    for linearisation in pass.partials.of_start.values_mut() {
        if let Some(marks) = &mut linearisation.steep_marks {
            *marks = renumbering.of(*marks);
        }
        for term in &mut linearisation.terms {
            if let StartPartial::Stored(stored) | StartPartial::StoredAsRoot(stored) =
                &mut term.partial
            {
                *stored = renumbering.of(*stored);
            }
            term.input = renumbering.of(term.input);
        }
    }
    (extended, pass.partials)
}

struct Lineariser<'a> {
    program: &'a Program,
    spec: &'a AdjointSpec,
    forms: Forms,
    draft: Draft,
    partials: ForwardPartials,
}

impl Lineariser<'_> {
    fn differentiate(
        &self,
        graph: &mut Graph,
        root: NodeId,
        active: &Variables,
    ) -> Vec<InputPartial> {
        let is_active = |leaf| {
            FlowVariable::of(leaf, self.program).is_some_and(|variable| active.contains(&variable))
        };
        let hazards = self.forms.hazards(self.program, graph, root);
        input_partials(graph, root, is_active, &hazards, self.spec.partial_rule())
    }

    /// 1 where `root` is computed through a steep point, and else 0. `None` if that is nowhere, or not asked.
    fn steep_marks(&self, graph: &mut Graph, root: NodeId) -> Option<NodeId> {
        if self.spec.traces_influence {
            return None;
        }
        let hazards = self.forms.hazards(self.program, graph, root);
        let after_steep = hazards[&root].after_steep?;
        let one = graph.number(1.0);
        Some(graph.only_where(Some(after_steep), one))
    }

    /// Where the start value `root` is steep because it cancels. See `backward/cancellation.rs`.
    fn cancellations(&self, declared: Declared, graph: &mut Graph, root: NodeId) -> Option<NodeId> {
        let variable = FlowVariable::Declared(declared);
        if !self.spec.traces_influence || !self.forms.may_cancel_under_root(variable) {
            return None;
        }
        let hazards = self.forms.hazards(self.program, graph, root);
        let at_one_point = cancelled(graph, root, &hazards);
        let mut across_points = None;
        if starts_as_sum(self.program, declared) {
            let total = graph.leaf(start_leaf(declared));
            across_points = Some(cancels_in(graph, total, root));
        }
        graph.either(at_one_point, across_points)
    }

    /// Adds a record with the shape of an item of the one with this number, and gives its own number.
    fn store_in_record(&mut self, index: usize, suffix: &str, value: Formula) -> usize {
        let record = &self.program.records[index];
        let records = &mut self.draft.program.records;
        records.push(Record {
            name: format!("{}.{suffix}", record.name),
            is_list: false,
            value,
            ..record.clone()
        });
        records.len() - 1
    }

    fn linearise_record(&mut self, index: usize, active: &Variables) {
        let mut graph = Graph::default();
        let items = self.program.records[index].value.expand_all(&mut graph);
        for (item, root) in items.into_iter().enumerate() {
            self.linearise_item(index, item, &Formula::extract(&graph, root), active);
        }
    }

    fn linearise_item(&mut self, index: usize, item: usize, formula: &Formula, active: &Variables) {
        let mut graph = Graph::default();
        let root = formula.expand(&mut graph);
        if let Some(marks) = self.steep_marks(&mut graph, root) {
            let stored = self.store_in_record(index, "steep", Formula::extract(&graph, marks));
            self.partials.steep_records.push(stored);
        }
        for InputPartial { input, value } in self.differentiate(&mut graph, root, active) {
            let Node::Leaf(Leaf::Result(statement)) = graph[input] else {
                unreachable!("a record is made of results")
            };
            let partial = match graph.constant(value) {
                Some(number) => RecordPartial::Constant(number),
                None => {
                    let value = Formula::extract(&graph, value);
                    RecordPartial::Record(self.store_in_record(index, "slope", value))
                }
            };
            let seeds = self
                .partials
                .of_records
                .entry(statement as usize)
                .or_default();
            seeds.push(RecordSeed {
                record: index,
                item,
                partial,
            });
        }
    }

    fn linearise_start(&mut self, declared: Declared, active: &Variables) {
        let mut graph = Graph::default();
        let root = start_of(self.program, declared).expand(&mut graph);
        let partials = self.differentiate(&mut graph, root, active);
        if partials.is_empty() {
            return;
        }
        let share = match declared {
            Declared::Scalar(scalar) => self.share_of_extreme(scalar, &mut graph, root),
            Declared::Field(_) => None,
        };

        let cancels = self.cancellations(declared, &mut graph, root);

        let mut terms = Vec::new();
        for InputPartial { input, mut value } in partials {
            if let Some(cancels) = cancels {
                value = through_steep(&mut graph, value, cancels);
            }
            if let Some(share) = share {
                value = graph.chained(share, value);
            }
            let partial = match graph.constant(value) {
                Some(0.0) => continue,
                Some(number) => StartPartial::Constant(number),
                None => self.store_partial(declared, &mut graph, value),
            };
            let (leaf, offsets) = graph.split_shift(input);
            let input = match graph[leaf] {
                Node::Leaf(Leaf::Read(version)) => Declared::Field(version.start_field()),
                Node::Leaf(Leaf::Scalar(scalar)) => Declared::Scalar(scalar),
                other => unreachable!("{other:?} has no derivative in a start value"),
            };
            terms.push(LinearTerm {
                partial,
                input,
                offsets,
            });
        }
        if terms.is_empty() {
            return;
        }
        let steep_marks = self
            .steep_marks(&mut graph, root)
            .map(|marks| self.store(declared, "steep", Formula::extract(&graph, marks)));
        let linearisation = Linearisation { terms, steep_marks };
        self.partials.of_start.insert(declared, linearisation);
    }

    /// Declares something that holds `value`, a partial of the start value of `declared`.
    fn store_partial(
        &mut self,
        declared: Declared,
        graph: &mut Graph,
        value: NodeId,
    ) -> StartPartial {
        let is_table = match declared {
            Declared::Field(_) => true,
            Declared::Scalar(scalar) => self.program.scalars[scalar].reduced.is_some(),
        };
        if is_table && self.program.precision == Precision::F32 && may_be_extreme(graph, value) {
            let root = signed_root(graph, value);
            let start = Formula::extract(graph, root);
            return StartPartial::StoredAsRoot(self.store(declared, "slope", start));
        }
        StartPartial::Stored(self.store(declared, "slope", Formula::extract(graph, value)))
    }

    /// Declares a table with the points of a field, or with those over which a scalar is reduced. Any other scalar gets
    /// a scalar.
    fn store(&mut self, declared: Declared, suffix: &str, start: Formula) -> Declared {
        let program = self.program;
        let shape = match declared {
            Declared::Field(field) => program.fields[field].clone(),
            Declared::Scalar(scalar) => {
                let scalar = &program.scalars[scalar];
                let Some((_, region, _)) = scalar.reduced else {
                    let name = format!("{}.{suffix}", scalar.name);
                    return Declared::Scalar(self.draft.add_state_scalar(name, start));
                };
                Field {
                    name: scalar.name.clone(),
                    start_region: Some(region),
                    ..program.blank_field(program.span_covering(&region))
                }
            }
        };
        let table = Field {
            name: format!("{}.{suffix}", shape.name),
            start,
            is_table: true,
            boundary: [Boundary::NONE; AXES],
            ..shape
        };
        Declared::Field(self.draft.add_field(table, Lifetime::State))
    }

    /// If a scalar starts as the least or the greatest `value`, each point's share of its derivative: `1 / n` at the
    /// `n` points that tie for the extreme, and 0 elsewhere.
    fn share_of_extreme(
        &mut self,
        id: ScalarId,
        graph: &mut Graph,
        value: NodeId,
    ) -> Option<NodeId> {
        let scalar = &self.program.scalars[id];
        let (reduction, region, layers) = scalar.reduced?;
        if reduction == Reduction::Sum {
            return None;
        }
        let extreme = graph.leaf(Leaf::Scalar(id));
        let one = graph.number(1.0);
        let is_tie = graph.apply(Op::Equal, &[value, extreme]);
        let tie = graph.only_where(Some(is_tie), one);
        let ties = Scalar {
            start_checks: Vec::new(),
            name: format!("{}.ties", scalar.name),
            start: Formula::extract(graph, tie),
            reduced: Some((Reduction::Sum, region, layers)),
        };
        let ties = self.draft.add_scalar(ties, Lifetime::State);
        let ties = graph.leaf(Leaf::Scalar(ties));
        Some(graph.apply(Op::Div, &[tie, ties]))
    }
}

/// Whether a partial may leave the range of an f32 although the values do not, as that of `1 / density` does.
fn may_be_extreme(graph: &Graph, partial: NodeId) -> bool {
    graph.below(partial).into_iter().any(|id| match graph[id] {
        Node::Apply(Op::Div, [_, divisor, ..]) => graph.constant(divisor).is_none(),
        _ => graph
            .constant(id)
            .is_some_and(|number| !is_moderate(number)),
    })
}

fn signed_root(graph: &mut Graph, value: NodeId) -> NodeId {
    let magnitude = graph.apply(Op::Abs, &[value]);
    let sign = graph.call(Function::Sign, &[value]);
    let root = graph.apply(Op::Sqrt, &[magnitude]);
    graph.apply(Op::Mul, &[sign, root])
}
