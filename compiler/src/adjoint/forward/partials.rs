//! Makes the forward program compute the partial derivatives of its start values and records.
//!
//! Those values are computed in f64, outside the kernels. So are their partials, then, and each condition in them goes
//! as it did. `field c = speed^2` gets a table `c.slope = 2 * speed`. The derived programs then differentiate the
//! *linearisation* `c.slope * speed` in its place, with the table as a constant. The steps of a lookup are stored too.

use rustc_hash::FxHashMap;

use super::linearisation::{LinearInput, LinearTerm, Linearisation, StartPartial};
use crate::adjoint::analysis::activity::Activity;
use crate::adjoint::analysis::dependence::{Dependence, FlowVariable, Variables, start_of};
use crate::adjoint::analysis::forms::{Forms, Summing};
use crate::adjoint::analysis::precision::start_precision;
use crate::adjoint::builder::draft::Draft;
use crate::adjoint::calculus::influence::through_steep;
use crate::adjoint::calculus::pointwise::{InputPartial, input_partials};
use crate::adjoint::calculus::rules::is_moderate;
use crate::adjoint::calculus::singular::{cancelled, cancels_in};
use crate::adjoint::links::{RecordPartial, RecordSeed};
use crate::adjoint::spec::{AdjointSpec, Dependent};
use crate::program::{
    Declared, Field, Formula, Function, Graph, Leaf, Lookup, Node, NodeId, Offset, Offsets, Op,
    Precision, Program, Record, Reduction,
};
use crate::region::{AXES, by_axis};

#[derive(Default)]
pub struct ForwardPartials {
    /// For each start value that is computed from something active.
    pub of_start: FxHashMap<Declared, Linearisation>,
    /// For each statement whose result goes into a record of the objective.
    pub of_records: FxHashMap<usize, Vec<RecordSeed>>,
    /// Hidden records that are 1 where a record of the objective is computed through a steep point.
    pub steep_records: Vec<usize>,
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
        linearisation.renumber(&renumbering);
    }
    (extended, pass.partials)
}

pub(super) struct Lineariser<'a> {
    pub program: &'a Program,
    spec: &'a AdjointSpec,
    forms: Forms,
    pub draft: Draft,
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
        if Summing::of_start(self.program, declared) != Summing::None {
            let total = self.read_of(declared, graph);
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
        if Dependence::Differentiable
            .inputs_of_start(self.program, declared)
            .is_empty()
        {
            return;
        }
        let mut graph = Graph::default();
        let root = start_of(self.program, declared).expand(&mut graph);
        let partials = self.differentiate(&mut graph, root, active);
        if partials.is_empty() {
            return;
        }
        let share = self.share_of_extreme(declared, &mut graph, root);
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
            let input = self.linear_input(declared, &graph, input);
            terms.push(LinearTerm { partial, input });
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

    /// `input` is a leaf, a shifted read or a lookup in the start value of `declared`.
    fn linear_input(&mut self, declared: Declared, graph: &Graph, input: NodeId) -> LinearInput {
        let (leaf, offsets) = graph.split_shift(input);
        match graph[leaf] {
            Node::Leaf(Leaf::Scalar(scalar)) => LinearInput::Scalar(scalar),
            Node::Leaf(Leaf::Read(version)) => {
                let field = version.start_field();
                if self.program.fields[field].is_off_grid() {
                    return LinearInput::Read(field, Offsets::NONE);
                }
                if !self.is_computed_off_grid(declared) {
                    return LinearInput::Read(field, offsets);
                }
                LinearInput::Lookup(
                    field,
                    fixed_lookup(&self.program.fields[field], offsets),
                    Vec::new(),
                )
            }
            node @ Node::Lookup(lookup, [read, ..]) => {
                let mut steps = Vec::new();
                for &step in node.computed_operands() {
                    steps.push(match graph.constant(step) {
                        Some(number) => StartPartial::Constant(number),
                        None => StartPartial::Stored(self.store(
                            declared,
                            "steps",
                            Formula::extract(graph, step),
                        )),
                    });
                }
                LinearInput::Lookup(graph.version_read(read).start_field(), lookup, steps)
            }
            other => unreachable!("{other:?} has no derivative in a start value"),
        }
    }

    /// Declares something that holds `value`, a partial of the start value of `declared`.
    fn store_partial(
        &mut self,
        declared: Declared,
        graph: &mut Graph,
        value: NodeId,
    ) -> StartPartial {
        let is_table =
            matches!(declared, Declared::Field(_)) || self.reduction_of(declared).is_some();
        if is_table
            && start_precision(self.program, declared) == Precision::F32
            && may_be_extreme(graph, value)
        {
            let root = signed_root(graph, value);
            let start = Formula::extract(graph, root);
            return StartPartial::StoredAsRoot(self.store(declared, "slope", start));
        }
        StartPartial::Stored(self.store(declared, "slope", Formula::extract(graph, value)))
    }

    /// If a start value is the least or the greatest `value`, each term's share of its derivative: `1 / n` for the `n` that
    /// tie for the extreme, and 0 for the others.
    fn share_of_extreme(
        &mut self,
        declared: Declared,
        graph: &mut Graph,
        value: NodeId,
    ) -> Option<NodeId> {
        let (reduction, ..) = self.reduction_of(declared)?;
        if reduction == Reduction::Sum {
            return None;
        }
        let extreme = match declared {
            Declared::Scalar(_) => declared,
            // The field itself may have been rounded.
            Declared::Field(_) => self.reduce_like(
                declared,
                "extreme",
                reduction,
                Formula::extract(graph, value),
            ),
        };
        let extreme = self.read_of(extreme, graph);
        let one = graph.number(1.0);
        let is_tie = graph.apply(Op::Equal, &[value, extreme]);
        let tie = graph.only_where(Some(is_tie), one);
        let ties = self.reduce_like(
            declared,
            "ties",
            Reduction::Sum,
            Formula::extract(graph, tie),
        );
        let ties = self.read_of(ties, graph);
        Some(graph.apply(Op::Div, &[tie, ties]))
    }
}

/// Work off the grid reads a field on it only by a lookup. `offsets` fix all the field's axes.
fn fixed_lookup(field: &Field, offsets: Offsets) -> Lookup {
    let first = by_axis(|axis| match offsets.0[axis] {
        Offset::At(index) if field.axes()[axis] => index as i32,
        _ => 0,
    });
    Lookup {
        first,
        is_fixed: [true; AXES],
        ..Lookup::default()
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
