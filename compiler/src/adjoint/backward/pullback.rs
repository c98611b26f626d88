//! Pulls an adjoint back from the root of an expression to its leaves.
//!
//! The adjoint of a shift is the opposite shift, so each node's adjoint is again an expression, over the points at
//! which the node was evaluated. For `v = (c * u)[x+1]` on `0..9`:
//!
//! | Node | Adjoint | Support |
//! |---|---|---|
//! | `(c * u)[x+1]` | `v.adjoint` | `0..9` |
//! | `c * u` | `v.adjoint[x-1]` | `1..10` |
//! | `u` | `v.adjoint[x-1] * c` | `1..10` |
//!
//! So a scatter has become a gather. The support may lie beyond the grid, and only at a read is it folded back.

use std::collections::BTreeMap;

use super::accumulators::AdjointKey;
use super::gather::{Contribution, batches, fold_ghosts};
use super::periodic::{AdjointDomain, repeats_along};
use super::reverser::Reverser;
use super::term::{AdjointTerm, sum_of, sums_by_mask};
use crate::adjoint::analysis::streams::is_time_series;
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::reductions::Kept;
use crate::adjoint::calculus::paths::{active_nodes, differentiable_operands, is_uniform};
use crate::adjoint::calculus::pointwise::{InputPartial, input_partials};
use crate::adjoint::calculus::rules::Partial;
use crate::program::{
    Boundary, FieldId, Leaf, Mode, Node, NodeId, Offset, Offsets, Op, Reduction, Version,
};
use crate::region::{AXES, Axis, Point};

/// The distance of a shift, unless some coordinate is fixed or scaled.
fn as_translation(offsets: Offsets) -> Option<Point> {
    let mut distance = [0; AXES];
    for axis in Axis::all() {
        let Offset::By(by) = offsets.0[axis] else {
            return None;
        };
        distance[axis] = i64::from(by);
    }
    Some(distance)
}

impl Reverser<'_> {
    /// Adds the share of `seed`, the adjoint of `root`, to the adjoint of each wanted leaf.
    pub(super) fn pull_back(&mut self, root: NodeId, mut seed: AdjointTerm) {
        seed.value = self.entering(seed.value);
        let rule = self.primal.spec.partial_rule();
        let active = active_nodes(&self.graph, root, |leaf| self.wants(leaf));
        let domain = self.domain_of(&active, &seed);
        let varying = self.graph.depending_on(root, |leaf| !is_uniform(leaf));
        let mut per_layer = self.per_layer_nodes(root);
        if seed.layers.is_off_grid {
            per_layer.clear();
        }
        let hazards = self.hazards(root);
        let outer_stored = std::mem::take(&mut self.stored);
        let mut scatters = Vec::new();

        // The terms of each node's adjoint. Users have higher numbers, so the last node here has all of its terms.
        let mut pending = BTreeMap::new();
        if !active.is_empty() {
            pending.insert(root, vec![seed]);
        }
        while let Some((id, mut terms)) = pending.pop_last() {
            let node = self.graph[id];
            let is_varying = varying.contains(&id);
            let is_summed = !is_varying || per_layer.contains(&id);
            if terms.len() > 1 || is_summed || !matches!(node, Node::Apply(..) | Node::Hold(_)) {
                for term in &mut terms {
                    term.apply_divisor(self.out.graph());
                }
            }
            let terms = sums_by_mask(self.out.graph(), terms);
            match node {
                Node::Leaf(Leaf::Read(version)) => {
                    for term in terms {
                        self.add_to_read(version, term);
                    }
                }
                Node::Leaf(Leaf::Collected(statement)) => {
                    for term in terms {
                        let value = term.within_support(self.out.graph());
                        let contribution =
                            self.out.contribution(self.out.off_grid(term.layers), value);
                        let key = AdjointKey::Array(statement as usize);
                        self.adjoints.add(&mut self.out, key, [contribution]);
                    }
                }
                _ if !is_varying => {
                    let totals: Vec<_> = terms.iter().map(|term| self.total(term)).collect();
                    let total = self.out.graph().sum(&totals);
                    self.pull_back_uniform(id, total);
                }
                _ if is_summed => {
                    let adjoint = self.sum_across_masks(terms, &domain);
                    let kept = self.variation_of(id).within(&adjoint.layers);
                    let totals = self.total_in_layers(&adjoint, kept);
                    self.pull_back(id, totals);
                }
                Node::Lookup(..) => {
                    let adjoint = self.sum_across_masks(terms, &domain);
                    scatters.extend(self.pull_back_lookup(id, &adjoint));
                }
                Node::Shift(operand, offsets) => {
                    let adjoint = self.sum_across_masks(terms, &domain);
                    match as_translation(offsets) {
                        Some(by) => {
                            let term = self.shifted_back(adjoint, by, &domain);
                            pending.entry(operand).or_default().push(term);
                        }
                        None => self.pull_back_broadcast(operand, offsets, &adjoint),
                    }
                }
                _ => {
                    let adjoint = self.sum_across_masks(terms, &domain);
                    for (position, operand) in differentiable_operands(&node) {
                        if active.binary_search(&operand).is_ok() {
                            let partial = rule(&mut self.graph, id, position, &hazards);
                            let term = self.times_partial(adjoint.clone(), partial);
                            pending.entry(operand).or_default().push(term);
                        }
                    }
                }
            }
        }
        self.scatter(scatters);
        self.stored = outer_stored;
    }

    fn sum_across_masks(
        &mut self,
        mut terms: Vec<AdjointTerm>,
        domain: &AdjointDomain,
    ) -> AdjointTerm {
        if terms.len() > 1 {
            terms = terms
                .into_iter()
                .map(|term| self.masked(term, domain))
                .collect();
        }
        sum_of(self.out.graph(), &terms)
    }

    /// The nodes of `partial` are those of `graph`.
    fn times_partial(&mut self, mut term: AdjointTerm, partial: Partial) -> AdjointTerm {
        let partial = Partial {
            condition: partial.condition.map(|node| self.primal_value(node)),
            numerator: partial.numerator.map(|node| self.primal_value(node)),
            denominator: partial.denominator.map(|node| self.primal_value(node)),
            ..partial
        };
        let precision = self.out.precision;
        term.chain(self.out.graph(), partial, precision);
        term
    }

    /// Pulls back through an expression that is the same at all points.
    pub(super) fn pull_back_uniform(&mut self, root: NodeId, seed: NodeId) {
        let seed = self.entering(seed);
        for InputPartial { input, value } in self.partials_by_wanted(root) {
            let partial = self.primal_value(value);
            let adjoint = self.out.graph().chained(seed, partial);
            self.add_to_number(input, adjoint);
        }
    }

    /// The derivatives of `root` at one point, in `graph`.
    pub(super) fn partials_by_wanted(&mut self, root: NodeId) -> Vec<InputPartial> {
        let mut wanted = self.graph.leaves_below(root);
        wanted.retain(|&leaf| self.wants(leaf));
        let hazards = self.hazards(root);
        input_partials(
            &mut self.graph,
            root,
            |leaf| wanted.contains(&leaf),
            &hazards,
            self.primal.spec.partial_rule(),
        )
    }

    /// `leaf` is a result or a scalar in `graph`.
    pub(super) fn add_to_number(&mut self, leaf: NodeId, adjoint: NodeId) {
        let key = match self.graph[leaf] {
            Node::Leaf(Leaf::Result(statement)) => AdjointKey::Result(statement as usize),
            Node::Leaf(Leaf::Scalar(scalar)) => AdjointKey::Scalar(scalar),
            other => unreachable!("{other:?} is not a number of the step"),
        };
        self.adjoints.add_number(&mut self.out, key, adjoint);
    }

    fn add_to_read(&mut self, version: Version, mut term: AdjointTerm) {
        let id = self.field_of(version);
        let field = self.primal.program.field(id);
        if is_time_series(field) {
            self.add_to_time_series(id, term);
            return;
        }
        if field.is_off_grid() {
            let kept = self.out.off_grid(term.layers.shared_with(&field.layers()));
            if term.layers != kept.layers {
                term = self.total_in_layers(&term, kept.layers);
            }
            let value = term.within_support(self.out.graph());
            let contribution = self.out.contribution(kept, value);
            let key = self.key_of(version);
            self.adjoints.add(&mut self.out, key, [contribution]);
            return;
        }
        let mut boundary = field.boundary;
        for axis in Axis::all().filter(|&axis| !field.axes()[axis]) {
            // The adjoint of a table will be summed along this axis, so any of its points will do.
            boundary[axis] = Boundary::both(Mode::Nearest);
        }
        let span = self.primal.program.box_of_adjoint(id).region;
        let mut contributions = fold_ghosts(&mut self.out, &term, span, boundary);
        if self.primal.spec.traces_influence {
            // A ghost cell may be the opposite of its point, and influences must not cancel.
            for contribution in &mut contributions {
                contribution.value = self.out.graph().apply(Op::Abs, &[contribution.value]);
            }
        }
        let key = self.key_of(version);
        match &mut self.recurrence {
            Some(recurrence) => {
                let pending = recurrence.contributions.entry(version).or_default();
                pending.extend(contributions);
            }
            None => {
                let contributions = self.in_layers_of(id, contributions);
                self.adjoints.add(&mut self.out, key, contributions);
            }
        }
    }

    /// Sums contributions on the grid along the data axes and the point set that a field lacks.
    pub(super) fn in_layers_of(
        &mut self,
        field: FieldId,
        contributions: Vec<Contribution>,
    ) -> Vec<Contribution> {
        let whole = self.primal.program.box_of_adjoint(field);
        let fits = |contribution: &Contribution| {
            let layers = contribution.indices.layers;
            layers.shared_with(&whole.layers) == layers
        };
        let (mut fitting, others): (Vec<_>, Vec<_>) = contributions.into_iter().partition(fits);
        for batch in batches(None, others) {
            let kept = Kept {
                axes: [true; AXES],
                span: whole.region,
                layers: batch.indices.layers.shared_with(&whole.layers),
            };
            let value = batch.added_to(&mut self.out, None);
            let sums = self
                .out
                .reduce_onto(Reduction::Sum, batch.indices, kept, value);
            let indices = IndexBox::new(batch.indices.region, kept.layers);
            fitting.push(self.out.contribution(indices, sums));
        }
        fitting
    }

    /// The same adjoint with its condition and its mask applied, so that it can be read anywhere.
    fn masked(&mut self, term: AdjointTerm, domain: &AdjointDomain) -> AdjointTerm {
        let region = term.support[0];
        let mut mask = None;
        if term.is_unmasked {
            mask = self.out.mask_of_sides(&region, |axis| {
                let is_whole_period =
                    domain.is_periodic[axis] && region.along(axis) == domain.span.along(axis);
                [!is_whole_period; 2]
            });
        }
        let condition = self.out.graph().both(mask, term.condition);
        let mut value = self.out.graph().only_where(condition, term.value);

        // A shift must wrap round the periodic axes. What does not by itself, like a mask, goes through a periodic
        // local.
        if term.is_unmasked && !self.wraps_round(value, domain) {
            if !self.stored.contains_key(&value) {
                let on = IndexBox::new(region, term.layers);
                let local = self.out.add_local(on.on(domain.span), domain.is_periodic);
                let inside = self.out.graph().only_where(term.condition, term.value);
                let read = self.out.assign(local, on, inside, true);
                self.stored.insert(value, read);
            }
            value = self.stored[&value];
        }
        AdjointTerm {
            value,
            condition: None,
            is_guarded: false,
            is_unmasked: false,
            ..term
        }
    }

    /// Whether a node of `out` repeats along each periodic axis of the domain.
    fn wraps_round(&self, value: NodeId, domain: &AdjointDomain) -> bool {
        let draft = &self.out.draft;
        let field_of = |version| &draft.program.fields[draft.field_of(version)];
        Axis::all()
            .filter(|&axis| domain.is_periodic[axis])
            .all(|axis| {
                let mut leaves = draft.program.graph.leaves_below(value).into_iter();
                leaves.all(|leaf| repeats_along(leaf, axis, &domain.span.along(axis), field_of))
            })
    }

    /// The adjoint of `operand`, given that of `operand[x + by]`.
    fn shifted_back(
        &mut self,
        term: AdjointTerm,
        by: Point,
        domain: &AdjointDomain,
    ) -> AdjointTerm {
        let mut term = self.masked(term, domain);
        for region in &mut term.support {
            *region = region.shifted(by);
            for axis in Axis::all().filter(|&axis| domain.is_periodic[axis] && by[axis] != 0) {
                region.lo[axis] = domain.span.lo[axis];
                region.hi[axis] = domain.span.hi[axis];
            }
        }
        term.value = self.out.graph().shifted_by(term.value, by.map(|by| -by));
        term
    }
}
