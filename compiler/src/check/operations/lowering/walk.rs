//! Takes an expression at a place, and so writes its deferred values out.
//!
//! A computed index moves down to the leaves as a shift would: a coordinate becomes the index, and a read a lookup.
//! What has neither a deferred value nor a computed index stays as it is.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::checks::{Checks, Lowered};
use super::interpolation::{Neighbours, blend, check_term, neighbours_of};
use super::limits::expect_exact;
use super::place::{Place, Position, WholeIndex};
use super::read::{Ghosts, Reader};
use super::writer::Writer;
use crate::check::draft::{EvalContext, FactoredRead, ProgramDraft};
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::operations::bounds::bounds_of;
use crate::check::operations::gather::probe_read;
use crate::check::operations::layers::Domain;
use crate::check::operations::push_down::is_taken_once;
use crate::check::values::{
    ComputedIndex, Deferred, IndexAxis, IndexInterval, PartialReduction, TermGraph, Value,
};
use crate::diagnostic::Span;
use crate::program::{Layers, Leaf, Node, NodeId, Offset, Offsets, Op};
use crate::region::{AXES, Axis, Region, by_axis};

/// Takes a reduction again, given the read of what holds it and the indices that this does not serve. It gives a read,
/// and the offsets at which that has the values of the reduction.
pub type StoreFurther = fn(
    &mut ProgramDraft,
    &PartialReduction,
    NodeId,
    [Option<IndexInterval>; AXES],
    Span,
) -> CheckResult<(NodeId, Offsets)>;

pub struct Walk<'d> {
    pub writer: Writer<'d>,
    layers: Layers,
    /// Whether a shift may stay above a lookup, which only a kernel can do.
    keeps_shifts: bool,
    /// Whether the grid can be read only by lookups.
    is_off_grid: bool,
    ghosts: Ghosts,
    store_further: StoreFurther,
    /// For each node that is taken under plain shifts, a box round all the points at which it is.
    hulls: FxHashMap<NodeId, Region>,
    done: FxHashMap<(NodeId, Place, Region), Lowered>,
}

fn only_moves(offsets: Offsets) -> bool {
    offsets
        .0
        .iter()
        .all(|offset| matches!(offset, Offset::By(_)))
}

/// A node that is written out once for all its points stays one node, which the scheduler may store.
fn hulls_below(terms: &TermGraph, root: NodeId, region: Region) -> FxHashMap<NodeId, Region> {
    let mut hulls = FxHashMap::default();
    // Users come before their operands.
    let mut unvisited = BTreeMap::from([(root, region)]);
    while let Some((id, mut region)) = unvisited.pop_last() {
        hulls.insert(id, region);
        let node = terms.node(id);
        match node {
            Node::Shift(_, offsets) if only_moves(offsets) => region = offsets.reach(&region),
            Node::Shift(..) => continue,
            _ => {}
        }
        for &operand in node.operands() {
            if terms.summary(operand).has_deferred {
                let hull = unvisited.entry(operand).or_insert(region);
                *hull = hull.hull(&region);
            }
        }
    }
    hulls
}

impl<'d> Walk<'d> {
    pub fn new(
        draft: &'d mut ProgramDraft,
        root: NodeId,
        domain: Domain,
        store_further: StoreFurther,
        span: Span,
    ) -> Self {
        let is_start = draft.context == EvalContext::Start;
        let ghosts = match (domain.layers.is_off_grid, is_start) {
            (true, _) => Ghosts::None,
            (false, true) => Ghosts::Near,
            (false, false) => Ghosts::All,
        };
        let keeps_shifts = ghosts == Ghosts::All && domain.set.is_none();
        let mut hulls = FxHashMap::default();
        if keeps_shifts {
            hulls = hulls_below(&draft.terms, root, domain.region);
        }
        Walk {
            writer: Writer { draft, span },
            hulls,
            layers: domain.layers,
            keeps_shifts,
            is_off_grid: domain.layers.is_off_grid && !is_start,
            ghosts,
            store_further,
            done: FxHashMap::default(),
        }
    }

    /// A node at `place`, while `region` is computed.
    pub fn take(&mut self, id: NodeId, place: &Place, mut region: Region) -> CheckResult<Lowered> {
        let summary = self.writer.draft.terms.summary(id);
        let place = place.as_seen_by(summary);
        if let Some(offsets) = place.as_offsets() {
            let needs_lookups = self.is_off_grid && (summary.has_shift || offsets != Offsets::NONE);
            if !summary.has_deferred && !needs_lookups {
                let shifted = self.writer.draft.terms.shifted(id, offsets);
                return Ok(self.writer.value(shifted).into());
            }
            if offsets == Offsets::NONE {
                region = self
                    .hulls
                    .get(&id)
                    .map_or(region, |hull| hull.hull(&region));
            } else if self.keeps_shifts && only_moves(offsets) {
                return self.take_and_shift(id, offsets, region);
            }
        }
        let key = (id, place, region);
        if let Some(known) = self.done.get(&key) {
            return Ok(known.clone());
        }
        self.writer
            .draft
            .budget
            .work(4 * NODE_WORK, self.writer.span)?;
        let lowered = with_stack(|| self.take_anew(id, &key.1, region))?;
        if let Value::Varying(term) = lowered.value {
            self.writer.draft.step.pass_name(id, term.id);
        }
        self.done.insert(key, lowered.clone());
        Ok(lowered)
    }

    fn take_and_shift(
        &mut self,
        id: NodeId,
        offsets: Offsets,
        region: Region,
    ) -> CheckResult<Lowered> {
        let Lowered { value, mut checks } = self.take(id, &Place::HERE, offsets.reach(&region))?;
        checks.shift(&mut self.writer, offsets);
        let unshifted = self.writer.node(value);
        let shifted = self.writer.draft.terms.shifted(unshifted, offsets);
        let value = self.writer.value(shifted);
        Ok(Lowered { value, checks })
    }

    fn take_anew(&mut self, id: NodeId, place: &Place, region: Region) -> CheckResult<Lowered> {
        let draft = &self.writer.draft;
        if let Some(deferred) = draft.terms.as_deferred(id) {
            return self.take_deferred(&deferred.clone(), place, region);
        }
        if place.as_offsets().is_none() {
            // These two are right only near the edges.
            if let Some(&FactoredRead {
                real,
                imaginary,
                part,
            }) = draft.factored_reads.get(&id)
            {
                let leaves: Vec<NodeId> = std::iter::once(real).chain(imaginary).collect();
                let parts = self.read(&leaves, place, region)?;
                return Ok(self.writer.hold(parts[part]).into());
            }
            if let Some(&(operand, offsets)) = draft.unpushed.get(&id) {
                return self.take_shifted(operand, offsets, place, region);
            }
        }
        match draft.terms.node(id) {
            Node::Leaf(leaf) => Ok(self.take_leaf(id, leaf, place, region)?.into()),
            Node::Shift(operand, offsets) => self.take_shifted(operand, offsets, place, region),
            Node::Hold(operand) => self.take_shifted(operand, Offsets::NONE, place, region),
            node @ Node::Apply(op, _) => self.take_operation(op, node.operands(), place, region),
            Node::Lookup(..) => unreachable!("nothing is lowered twice"),
        }
    }

    fn take_shifted(
        &mut self,
        id: NodeId,
        offsets: Offsets,
        place: &Place,
        region: Region,
    ) -> CheckResult<Lowered> {
        let inner = place.then(&mut self.writer, offsets, &region)?;
        let mut lowered = self.take(id, &inner, region)?;
        lowered.value = self.writer.hold(lowered.value);
        Ok(lowered)
    }

    fn take_operation(
        &mut self,
        op: Op,
        operands: &[NodeId],
        place: &Place,
        region: Region,
    ) -> CheckResult<Lowered> {
        let mut values = Vec::new();
        let mut all_checks = Vec::new();
        for &operand in operands {
            let Lowered { value, checks } = self.take(operand, place, region)?;
            values.push(value);
            all_checks.push(checks);
        }
        if op == Op::Select {
            let chosen =
                Checks::of_choice(&mut self.writer, values[0], &all_checks[1], &all_checks[2])?;
            all_checks.splice(1.., [chosen]);
        }
        let mut checks = Checks::default();
        for of_operand in &all_checks {
            checks.add_all(&mut self.writer, of_operand)?;
        }
        let value = self.writer.apply(op, &values)?;
        Ok(Lowered { value, checks })
    }

    /// The leaf varies along an axis on which `place` is not here.
    fn take_leaf(
        &mut self,
        id: NodeId,
        leaf: Leaf,
        place: &Place,
        region: Region,
    ) -> CheckResult<Value> {
        match leaf {
            Leaf::Coordinate(axis) => {
                let index = place.grid[axis].as_index(&mut self.writer, axis, &region)?;
                let value = index.counted_from(&mut self.writer, 0)?;
                Ok(self.writer.hold(value))
            }
            Leaf::DataCoordinate(axis) => {
                let value = place.data[&axis].counted_from(&mut self.writer, 0)?;
                Ok(self.writer.hold(value))
            }
            _ => {
                if let Some(offsets) = place.as_offsets() {
                    let shifted = self.writer.draft.terms.shifted(id, offsets);
                    if is_taken_once(self.writer.draft, shifted) {
                        return probe_read(self.writer.draft, shifted, self.writer.span);
                    }
                }
                Ok(self.read(&[id], place, region)?[0])
            }
        }
    }

    fn read(
        &mut self,
        leaves: &[NodeId],
        place: &Place,
        region: Region,
    ) -> CheckResult<[Value; 2]> {
        let Writer { draft, span } = &mut self.writer;
        let is_fixed = |index: &WholeIndex| draft.terms.value_of(index.base).as_term().is_none();
        let is_computed = place
            .grid
            .iter()
            .any(|position| matches!(position, Position::Computed(_)))
            || !place.data.values().all(is_fixed);
        if let Node::Leaf(Leaf::Read(version)) = draft.terms.node(leaves[0])
            && is_computed
            && draft.is_made_in_ordered_block(version)
            && let Some(field) = draft.field_id_of(version)
        {
            draft.checks.looked_up.push((field, *span));
        }
        let mut reader = Reader {
            writer: &mut self.writer,
            region,
            ghosts: self.ghosts,
        };
        reader.read(leaves, place)
    }

    fn take_deferred(
        &mut self,
        deferred: &Deferred,
        place: &Place,
        region: Region,
    ) -> CheckResult<Lowered> {
        match *deferred {
            Deferred::Indexed { value, ref indices } => {
                self.take_indexed(value, indices, place, region)
            }
            Deferred::FarShift {
                value,
                axis,
                offset,
            } => {
                let index = place.grid[axis].as_index(&mut self.writer, axis, &region)?;
                let far = index.then(&mut self.writer, offset)?;
                if index.distance == IndexInterval::from(&(0..1)) {
                    let IndexInterval { lo, hi } = far.reach();
                    expect_exact(&self.writer, IndexAxis::Grid(axis), hi.max(-lo), true)?;
                }
                self.take_shifted(
                    value,
                    Offsets::NONE,
                    &place.with(IndexAxis::Grid(axis), far),
                    region,
                )
            }
            Deferred::Projected {
                ref reduction,
                stored,
                served,
            } => {
                let unserved = by_axis(|axis: Axis| {
                    let reach = place.grid[axis].reach(axis, &region);
                    (!served[axis].contains(reach)).then_some(reach)
                });
                if unserved == [None; AXES] {
                    return self.take(stored, place, region);
                }
                let Writer { draft, span } = &mut self.writer;
                let (read, offsets) =
                    (self.store_further)(draft, reduction, stored, unserved, *span)?;
                self.take_shifted(read, offsets, place, region)
            }
        }
    }

    fn take_indexed(
        &mut self,
        value: NodeId,
        indices: &[ComputedIndex],
        place: &Place,
        region: Region,
    ) -> CheckResult<Lowered> {
        let mut checks = Checks::default();
        let mut all_neighbours = Vec::new();
        for &ComputedIndex {
            axis,
            index,
            readable,
            line,
        } in indices
        {
            let index = self.take(index, place, region)?;
            checks.add_all(&mut self.writer, &index.checks)?;
            let writer = &mut self.writer;
            let id = writer.node(index.value);
            let grid_axis = match axis {
                IndexAxis::Grid(axis) => Some(axis),
                IndexAxis::Data(_) => None,
            };
            let bounds = bounds_of(writer.draft, id, region, self.layers, grid_axis);
            let term = check_term(writer, index.value, bounds, readable)?;
            checks.add(writer, line, axis, term)?;
            if writer.draft.terms.summary(value).depends_on(axis) {
                let coordinates = grid_axis.map_or(0..1, |axis| region.along(axis));
                let is_narrow = writer.draft.is_wide(id) && !writer.draft.is_wide(value);
                let neighbours = neighbours_of(
                    writer,
                    index.value,
                    bounds,
                    readable,
                    coordinates,
                    is_narrow,
                )?;
                all_neighbours.push((axis, neighbours));
            }
        }
        let interpolated = self.interpolate(value, &all_neighbours, place, region)?;
        checks.add_all(&mut self.writer, &interpolated.checks)?;
        let value = self.writer.hold(interpolated.value);
        Ok(Lowered { value, checks })
    }

    /// The last axis is the first to be interpolated.
    fn interpolate(
        &mut self,
        value: NodeId,
        all_neighbours: &[(IndexAxis, Neighbours)],
        place: &Place,
        region: Region,
    ) -> CheckResult<Lowered> {
        let Some(((axis, neighbours), later)) = all_neighbours.split_first() else {
            return self.take_shifted(value, Offsets::NONE, place, region);
        };
        let below = neighbours.below;
        let low = self.interpolate(value, later, &place.with(*axis, below), region)?;
        let Some(weight) = &neighbours.weight else {
            return Ok(low);
        };
        let above = WholeIndex { by: 1, ..below };
        let high = self.interpolate(value, later, &place.with(*axis, above), region)?;
        blend(&mut self.writer, weight, low, high)
    }
}
