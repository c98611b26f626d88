//! Takes an adjoint from the root of an expression to its leaves.
//!
//! The adjoint of a shift is the opposite shift, so each node's adjoint is again an expression, over the points at which
//! the node was taken. Those may lie beyond the grid, and only at a read are they folded back into it. Along a periodic
//! axis they go round instead, which keeps every read near.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::accounts::{Key, size_of_adjoint};
use super::gather::folded;
use super::links::{Reel, Yield};
use super::paths::{active_nodes, passes};
use super::reverser::Reverser;
use super::rules::{Partial, derivatives, partial};
use super::taping::Site;
use super::term::{Term, by_mask, joined};
use crate::program::{
    Boundary, Declared, Field, FieldId, Leaf, Mode, Node, NodeId, Offset, Offsets, Statement, Tape,
    Version,
};
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// The points over which an expression is taken.
#[derive(Clone, Copy)]
struct Frame {
    /// Of a local that holds a part of its adjoint.
    size: Point,
    /// The axes along which its adjoints go round, with the period `size`.
    is_ring: [bool; AXES],
}

fn is_uniform(leaf: Leaf) -> bool {
    matches!(
        leaf,
        Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time | Leaf::Result(_) | Leaf::Scalar(_)
    )
}

fn plain(offsets: Offsets) -> Option<Point> {
    let [z, y, x] = offsets.0.map(|offset| {
        if let Offset::By(by) = offset {
            Some(i64::from(by))
        } else {
            None
        }
    });
    Some([z?, y?, x?])
}

/// Whether a leaf has the same value a period further along an axis.
fn repeats<'a>(
    leaf: Leaf,
    axis: Axis,
    period: i64,
    field_of: impl Fn(Version) -> &'a Field,
) -> bool {
    match leaf {
        Leaf::Read(version) => {
            let field = field_of(version);
            !field.axes()[axis] || field.boundary[axis].is_periodic() && field.size[axis] == period
        }
        Leaf::Coordinate(own) => own != axis,
        leaf => is_uniform(leaf),
    }
}

impl Reverser<'_> {
    /// Adds what `seed`, the adjoint of `root`, owes to each wanted leaf.
    pub fn pull(&mut self, root: NodeId, seed: Term) {
        let active = active_nodes(&self.graph, root, |leaf| self.wants(leaf));
        let (frame, varying) = (
            self.frame(&active, &seed.hull()),
            self.graph.reaching(root, |leaf| !is_uniform(leaf)),
        );
        let hazards = self.hazards(root);
        let outer = std::mem::take(&mut self.stored);
        let mut pending = BTreeMap::from_iter(active.last().map(|&root| (root, vec![seed])));
        while let Some((id, mut terms)) = pending.pop_last() {
            if terms.len() > 1
                || !varying.contains(&id)
                || matches!(self.graph[id], Node::Leaf(_) | Node::Shift(..))
            {
                terms
                    .iter_mut()
                    .for_each(|term| term.apply_divisor(self.out.graph()));
            }
            let (node, mut terms) = (self.graph[id], by_mask(self.out.graph(), terms));
            if let Node::Leaf(Leaf::Read(version)) = node {
                terms
                    .into_iter()
                    .for_each(|term| self.reach_read(version, term));
                continue;
            }
            if !varying.contains(&id) {
                let totals: Vec<_> = terms.iter().map(|term| self.total(term)).collect();
                let total = self.out.graph().sum(totals);
                self.pull_number(id, total);
                continue;
            }
            if terms.len() > 1 {
                terms = terms
                    .into_iter()
                    .map(|term| self.closed(term, &frame))
                    .collect();
            }
            let term = joined(self.out.graph(), terms);
            if let Node::Shift(operand, offsets) = node {
                match plain(offsets) {
                    Some(by) => pending
                        .entry(operand)
                        .or_default()
                        .push(self.shifted_back(term, by, &frame)),
                    None => self.pull_far(operand, offsets, &term),
                }
                continue;
            }
            for (place, &operand) in node.operands().iter().enumerate() {
                if passes(node, place) && active.binary_search(&operand).is_ok() {
                    let partial = partial(&mut self.graph, id, place, &hazards);
                    pending
                        .entry(operand)
                        .or_default()
                        .push(self.through(term.clone(), partial));
                }
            }
        }
        self.stored = outer;
    }

    fn through(&mut self, mut term: Term, partial: Partial) -> Term {
        let [gate, times, over] =
            [partial.gate, partial.times, partial.over].map(|part| Some(self.primal(part?)));
        let precision = self.from.forward.precision;
        term.chain(
            self.out.graph(),
            Partial {
                gate,
                times,
                over,
                ..partial
            },
            precision,
        );
        term
    }

    /// Takes the adjoint of a uniform expression to the results in it.
    pub fn pull_number(&mut self, root: NodeId, adjoint: NodeId) {
        for (leaf, slope) in self.slopes_of(root) {
            let slope = self.primal(slope);
            let owed = self.out.graph().chained(adjoint, slope);
            self.reach_number(leaf, owed);
        }
    }

    pub fn slopes_of(&mut self, root: NodeId) -> Vec<(NodeId, NodeId)> {
        let wanted: Vec<_> = self
            .graph
            .leaves(root)
            .filter(|&leaf| self.wants(leaf))
            .collect();
        let hazards = self.hazards(root);
        derivatives(
            &mut self.graph,
            root,
            |leaf| wanted.contains(&leaf),
            &hazards,
        )
    }

    pub fn reach_number(&mut self, leaf: NodeId, owed: NodeId) {
        let key = match self.graph[leaf] {
            Node::Leaf(Leaf::Result(statement)) => Key::Result(statement as usize),
            Node::Leaf(Leaf::Scalar(scalar)) => Key::Scalar(scalar as usize),
            other => unreachable!("{other:?} is not a number of the step"),
        };
        self.accounts.add_number(&mut self.out, key, owed);
    }

    pub fn key_of(&self, version: Version) -> Key {
        match self.site_of(version) {
            Site::Version(own) if self.from.outline.is_stale(self.statement, own) => {
                Key::Stale(own)
            }
            _ => Key::Field(self.field_of(version)),
        }
    }

    fn reach_read(&mut self, version: Version, term: Term) {
        let id = self.field_of(version);
        if self.has_no_account(id) {
            return self.reach_table_over_time(id, term);
        }
        let (field, anywhere) = (self.from.forward.field(id), Boundary::both(Mode::Nearest));
        let boundary = by_axis(|axis| {
            if field.axes()[axis] {
                field.boundary[axis]
            } else {
                anywhere
            }
        });
        let pieces = folded(
            &mut self.out,
            &term,
            size_of_adjoint(self.from.forward, id),
            boundary,
        );
        let key = self.key_of(version);
        match &mut self.sweep {
            Some(sweep) => sweep.owed.entry(version).or_default().extend(pieces),
            None => self.accounts.add(&mut self.out, key, pieces),
        }
    }

    /// The table has no other axis.
    fn reach_table_over_time(&mut self, table: FieldId, term: Term) {
        if self
            .from
            .spec
            .independents
            .contains(&Declared::Field(table))
        {
            let (scalar, total) = (self.out.draft.local_scalar(), self.total(&term));
            let statement = self.out.emit(Statement::Set {
                scalar,
                value: self.out.formula(total),
            });
            self.yielded.push(total);
            let reel = self.reel(Reel::Yield(Yield {
                table,
                set: None,
                is_odd: [false; AXES],
                offsets: Offsets::NONE,
            }));
            self.out
                .emit(Statement::Tape(Tape::Keep { reel, statement }));
        }
        if let Some(value) = self.start_value(Declared::Field(table)) {
            self.pull(value, term);
        }
    }

    /// The same adjoint with its masks applied, so that it can be read anywhere.
    fn closed(&mut self, term: Term, &Frame { size, is_ring }: &Frame) -> Term {
        let region = term.support[0];
        let is_whole = by_axis(|axis| is_ring[axis] && region.extent()[axis] == size[axis]);
        let mask = if term.is_bare {
            self.out.within(&region, None, is_whole)
        } else {
            None
        };
        let gate = self.out.graph().both(mask, term.gate);
        let mut value = self.out.graph().only_where(gate, term.value);
        let draft = &self.out.draft;
        let field_of = |version| &draft.program.fields[draft.field_of(version)];
        let goes_round = |axis: Axis| {
            draft
                .program
                .graph
                .leaves(value)
                .all(|leaf| repeats(leaf, axis, size[axis], field_of))
        };
        if term.is_bare && !Axis::all().filter(|&axis| is_ring[axis]).all(goes_round) {
            value = self.stored.get(&value).copied().unwrap_or_else(|| {
                let (local, inside) = (
                    self.out.local(size, is_ring),
                    self.out.graph().only_where(term.gate, term.value),
                );
                let stored = self.out.assign(local, region, inside, true);
                *self.stored.entry(value).or_insert(stored)
            });
        }
        Term {
            value,
            gate: None,
            is_guarded: false,
            is_bare: false,
            ..term
        }
    }

    fn shifted_back(&mut self, term: Term, by: Point, frame: &Frame) -> Term {
        let Term {
            value, mut support, ..
        } = self.closed(term.clone(), frame);
        for region in &mut support {
            *region = region.shifted(by);
            for axis in Axis::all().filter(|&axis| frame.is_ring[axis] && by[axis] != 0) {
                (region.lo[axis], region.hi[axis]) = (0, frame.size[axis]);
            }
        }
        let value = self.out.graph().moved(value, by.map(|by| -by));
        Term {
            value,
            support,
            gate: None,
            is_guarded: false,
            is_bare: false,
            ..term
        }
    }

    /// An axis is a ring if reads pass its ends, and all that is shifted repeats along it.
    fn frame(&self, active: &[NodeId], region: &Region) -> Frame {
        let mut frame = Frame {
            size: self.from.forward.size_round(region),
            is_ring: [false; AXES],
        };
        if self.sweep.is_some() || !Region::of_size(frame.size).contains(region) {
            return frame;
        }
        let field_of = |version| self.from.forward.field(self.field_of(version));
        for axis in Axis::all() {
            let (mut reaches, mut shifted) = (FxHashMap::<NodeId, i64>::default(), Vec::new());
            for &id in active.iter().rev() {
                let mut reach = reaches.get(&id).copied().unwrap_or(0);
                if let Node::Shift(operand, offsets) = self.graph[id] {
                    let by = if let Offset::By(by) = offsets.0[axis] {
                        i64::from(by.abs())
                    } else {
                        0
                    };
                    shifted.extend(
                        (by > 0 || !matches!(self.graph[operand], Node::Leaf(_)))
                            .then_some(operand),
                    );
                    reach += by;
                }
                for &operand in self.graph[id].operands() {
                    reaches
                        .entry(operand)
                        .and_modify(|own| *own = reach.max(*own))
                        .or_insert(reach);
                }
            }
            let nodes: Vec<_> = self
                .graph
                .below_all(&shifted)
                .into_iter()
                .map(|id| self.graph[id])
                .collect();
            let period = nodes.iter().find_map(|node| match *node {
                Node::Leaf(Leaf::Read(version)) if field_of(version).axes()[axis] => {
                    Some(field_of(version).size[axis])
                }
                _ => None,
            });
            let (Some(period), reach) = (period, reaches.into_values().max().unwrap_or(0)) else {
                continue;
            };
            let goes_round = |node: &Node| match *node {
                Node::Leaf(leaf) => repeats(leaf, axis, period, field_of),
                Node::Shift(_, offsets) => matches!(offsets.0[axis], Offset::By(_)),
                _ => true,
            };
            let passes_an_end = region.lo[axis] < reach || region.hi[axis] + reach > period;
            if region.hi[axis] <= period && passes_an_end && nodes.iter().all(goes_round) {
                (frame.size[axis], frame.is_ring[axis]) = (period, true);
            }
        }
        frame
    }
}
