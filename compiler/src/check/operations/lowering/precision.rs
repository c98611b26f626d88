//! In an f32 program, a statement that reads an f64 field is computed in f64. This keeps its f32 parts in f32.
//!
//! In `total += u * v` the product is rounded to f32 before it is added. A sum, product, quotient or root that is
//! computed in f64 and then rounded has the very bits that f32 gives. A dearer part is stored in a hidden f32 local
//! first, where that is possible: it then takes half the vectors, and has the bits that it has in any other statement.

use rustc_hash::FxHashMap;

use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::check::errors::budget::NODE_WORK;
use crate::check::errors::limits::with_stack;
use crate::check::operations::gather::Ready;
use crate::check::operations::hidden::{Filling, Hidden, fill};
use crate::check::operations::layers::Domain;
use crate::check::values::{AxisSet, NodeSummary, Value};
use crate::diagnostic::Span;
use crate::program::{ElementType, FieldId, Function, Leaf, MAX_FIELD_DATA_AXES, Node, NodeId, Op};
use crate::region::{Region, by_axis};

/// A part with more roundings than this is stored.
const MAX_ROUNDINGS: usize = 6;

pub struct Narrower<'d> {
    draft: &'d mut ProgramDraft,
    domain: Domain,
    /// The spans that a hidden local may have, the best first. None if it cannot be stored.
    spans: Vec<Region>,
    done: FxHashMap<(NodeId, Region), NodeId>,
    span: Span,
}

/// Whether it has nothing but constants, `t` and results, and so is computed in f64 in any statement.
fn has_no_type(summary: &NodeSummary) -> bool {
    summary.is_uniform() && !summary.has_field
}

/// Whether its result may need more digits than its operands have.
fn rounds(op: Op) -> bool {
    match op {
        Op::Call(function) => !matches!(
            function,
            Function::Min | Function::Max | Function::Ceil | Function::Round | Function::Sign
        ),
        _ => matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt),
    }
}

impl<'d> Narrower<'d> {
    pub fn new(
        draft: &'d mut ProgramDraft,
        domain: Domain,
        target: Option<FieldId>,
        span: Span,
    ) -> Self {
        let layers = domain.layers;
        // A local is assigned in every step, and in no ordered block.
        let can_store = domain.set.is_none()
            && !layers.is_off_grid
            && layers.points.is_none()
            && !draft.step.blocks.is_ordered
            && draft.context.period() == 1;
        let mut spans = Vec::new();
        if can_store {
            spans.extend(target.map(|field| draft.fields[field].span));
            spans.push(draft.grid.region());
        }
        Narrower {
            draft,
            domain,
            spans,
            done: FxHashMap::default(),
            span,
        }
    }

    /// A node that gives the value of `id` in its own type, when it is computed on `region` in f64.
    pub fn narrowed(&mut self, id: NodeId, mut region: Region) -> CheckResult<NodeId> {
        if has_no_type(self.draft.terms.summary(id)) {
            return Ok(id);
        }
        if self.spans.is_empty() {
            region = self.domain.region;
        }
        if let Some(&known) = self.done.get(&(id, region)) {
            return Ok(known);
        }
        self.draft.budget.work(NODE_WORK, self.span)?;
        let narrowed = match self.stored(id, region)? {
            Some(read) => read,
            None => with_stack(|| self.with_roundings(id, region))?,
        };
        self.done.insert((id, region), narrowed);
        Ok(narrowed)
    }

    /// `None` if it is not to be stored.
    fn stored(&mut self, id: NodeId, region: Region) -> CheckResult<Option<NodeId>> {
        let summary = *self.draft.terms.summary(id);
        let has_axis = self.draft.grid.has_axes();
        let axes = AxisSet {
            grid: by_axis(|axis| {
                has_axis[axis] && (summary.has_random || summary.along[axis].varies())
            }),
            data: summary.data,
            points: None,
        };
        let is_f32_number = !summary.has_wide_read && !summary.is_condition;
        let fits = axes.is_on_grid() && axes.data.count() <= MAX_FIELD_DATA_AXES;
        let span = self
            .spans
            .iter()
            .copied()
            .find(|span| span.contains(&region));
        let Some(span) = span.filter(|_| is_f32_number && fits && self.is_dear(id)) else {
            return Ok(None);
        };
        let hidden = Hidden {
            purpose: "part",
            axes,
            span,
            element: ElementType::F32,
            boundaries: Vec::new(),
        };
        let layers = self.domain.layers.filtered(|axis| axes.data.contains(axis));
        let ready = Ready::unchecked(id, Domain::new(region, layers));
        fill(self.draft, &hidden, Filling::AsTheyAre, ready, self.span).map(Some)
    }

    fn is_dear(&self, root: NodeId) -> bool {
        let terms = &self.draft.terms;
        let mut roundings = 0;
        for id in terms.graph().below(root) {
            match terms.node(id) {
                _ if has_no_type(terms.summary(id)) => {}
                Node::Leaf(Leaf::Noise(..)) => return true,
                Node::Apply(op @ Op::Call(_), _) if rounds(op) => return true,
                Node::Apply(op, _) => roundings += usize::from(rounds(op)),
                _ => {}
            }
        }
        roundings > MAX_ROUNDINGS
    }

    fn with_roundings(&mut self, id: NodeId, mut region: Region) -> CheckResult<NodeId> {
        let node = self.draft.terms.node(id);
        match node {
            Node::Leaf(Leaf::Noise(..)) => return Ok(self.rounded(id)),
            Node::Leaf(_) => return Ok(id),
            Node::Shift(_, offsets) => region = offsets.reach(&region),
            Node::Apply(..) | Node::Hold(_) | Node::Lookup(..) => {}
        }
        let is_wide = |&operand: &NodeId| self.draft.terms.summary(operand).is_wide;
        let is_in_f32 = matches!(node, Node::Apply(..)) && !node.operands().iter().any(is_wide);
        let mut operands = Vec::new();
        for &operand in node.operands() {
            let summary = self.draft.terms.summary(operand);
            if is_in_f32 && has_no_type(summary) && !summary.is_condition {
                operands.push(self.rounded(operand));
            } else {
                operands.push(self.narrowed(operand, region)?);
            }
        }
        let mut operands = operands.into_iter();
        let copy = node.map_operands(|_| operands.next().expect("there is one for each"));
        let copy = self.draft.terms.add(copy);
        self.draft.step.pass_name(id, copy);
        match node {
            Node::Apply(op, _) if is_in_f32 && rounds(op) => Ok(self.rounded(copy)),
            _ => Ok(copy),
        }
    }

    fn rounded(&mut self, id: NodeId) -> NodeId {
        let terms = &mut self.draft.terms;
        match terms.value_of(id) {
            Value::Number(number) => terms.term(Value::Number(ElementType::F32.round(number))).id,
            _ => terms.add(Node::apply(Op::RoundTo(ElementType::F32), &[id])),
        }
    }
}
