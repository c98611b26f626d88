//! Drops the choices that the checker has made up, once a statement's region is known and decides them.

use rustc_hash::FxHashMap;

use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::values::{GraphTerm, Value, truth_bits};
use crate::diagnostic::Span;
use crate::program::{Leaf, Node, NodeId, Op, Operation};
use crate::region::{Axis, Region};

/// Gives the operation a value that is equal on its points, and cheaper.
pub fn prune(draft: &mut ProgramDraft, operation: &mut Operation, span: Span) -> CheckResult<()> {
    let mut value = operation.value();
    // What tied one part of a complex number to the other has done its work.
    while let Node::Apply(Op::Select, [condition, kept, ..]) = draft.terms.node(value)
        && draft.terms.node(condition) == Node::Leaf(Leaf::Bits(truth_bits(true)))
    {
        value = kept;
    }
    if let Some(region) = operation.region()
        && draft.fields.axes_with_seams().contains(&true)
    {
        let done = FxHashMap::default();
        value = PeriodPruner { draft, done, span }.prune(value, region)?;
    }
    *operation.value_mut() = value;
    Ok(())
}

/// Leaves each read of a field with `periodic(f)` only the periods that it can reach.
struct PeriodPruner<'d> {
    draft: &'d mut ProgramDraft,
    /// What each node has become on each region on which it is computed.
    done: FxHashMap<(NodeId, Region), NodeId>,
    span: Span,
}

impl PeriodPruner<'_> {
    fn prune(&mut self, id: NodeId, mut region: Region) -> CheckResult<NodeId> {
        let summary = self.draft.terms.summary(id);
        if !summary.has_field || !summary.has_coordinates() {
            return Ok(id);
        }
        // Regions that differ only along the other axes give the same node.
        let has_seams = self.draft.fields.axes_with_seams();
        for axis in Axis::all().filter(|&axis| !has_seams[axis]) {
            region.lo[axis] = 0;
            region.hi[axis] = 1;
        }
        if let Some(&pruned) = self.done.get(&(id, region)) {
            return Ok(pruned);
        }
        self.draft.budget.work(NODE_WORK, self.span)?;
        let pruned = with_stack(|| self.prune_below(id, region))?;
        self.done.insert((id, region), pruned);
        Ok(pruned)
    }

    fn prune_below(&mut self, id: NodeId, mut region: Region) -> CheckResult<NodeId> {
        let node = self.draft.terms.node(id);
        match node {
            Node::Hold(operand) => return self.prune_and_hold(operand, region),
            Node::Apply(Op::Select, [condition, below, above, _]) => {
                if let Some(is_below) = self.decide(condition, &region) {
                    return self.prune_and_hold(if is_below { below } else { above }, region);
                }
            }
            Node::Shift(_, offsets) => region = offsets.reach(&region),
            Node::Apply(..) | Node::Leaf(_) | Node::Lookup(..) => {}
        }
        let mut operands = Vec::new();
        for &operand in node.operands() {
            operands.push(self.prune(operand, region)?);
        }
        let mut operands = operands.into_iter();
        let pruned = node.map_operands(|_| operands.next().expect("there is one for each"));
        Ok(self.draft.terms.add(pruned))
    }

    /// Nothing is fused across a choice, and so not across what is left of it.
    fn prune_and_hold(&mut self, id: NodeId, region: Region) -> CheckResult<NodeId> {
        let pruned = GraphTerm::of(self.prune(id, region)?);
        let held = self.draft.terms.hold(Value::Varying(pruned));
        Ok(self.draft.terms.term(held).id)
    }

    /// What a condition of the form `x < seam` is all over the region, unless the seam lies within that.
    fn decide(&self, condition: NodeId, region: &Region) -> Option<bool> {
        let terms = &self.draft.terms;
        let Node::Apply(Op::Less, [left, right, ..]) = terms.node(condition) else {
            return None;
        };
        let (Node::Leaf(Leaf::Coordinate(axis)), Node::Leaf(Leaf::Number(bits))) =
            (terms.node(left), terms.node(right))
        else {
            return None;
        };
        // A kernel would round any other number to its precision first.
        let seam = f64::from_bits(bits);
        if !self.draft.fields.axes_with_seams()[axis] || seam.fract() != 0.0 {
            return None;
        }
        let first_is_below = (region.lo[axis] as f64) < seam;
        let last_is_below = ((region.hi[axis] - 1) as f64) < seam;
        (first_is_below == last_is_below).then_some(first_is_below)
    }
}
