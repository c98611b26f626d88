//! Moves an assignment into the next segment, where that has its operands in the cache anyway.
//!
//! In conjugate gradients, `u += alpha * p` is written beside `r -= alpha * q`, and the sum of `r` then ends the segment.
//! That sum does not need `u`, and the next segment reads `p` to update it. So `p` comes from memory once less if `u` is
//! assigned there.

use rustc_hash::{FxHashMap, FxHashSet};

use super::control::{Control, Flow};
use super::nature::SegmentKind;
use super::snapshots::Snapshots;
use super::spans::{Levels, StatementSpan};
use crate::program::{FieldId, Leaf, Node, NodeId, Operation, Program, Statement, Version};

/// Each assignment is compared with all the rest of both spans, so longer ones are left as they are.
const MOST_STATEMENTS: usize = 64;

/// The `segment` of each run is the number of its span.
pub fn sink(
    program: &Program,
    levels: &Levels,
    snapshots: &Snapshots,
    flow: &Flow,
    spans: &mut [StatementSpan],
) {
    let Flow::Structured { body, .. } = flow else {
        return;
    };
    let mut sinker = Sinker {
        program,
        levels,
        snapshotted: snapshots.all.iter().map(|snapshot| snapshot.of).collect(),
        follow_snapshots: snapshots.all.iter().map(|kept| kept.before).collect(),
        spans,
    };
    sinker.body(body);
}

struct Sinker<'a> {
    program: &'a Program,
    levels: &'a Levels<'a>,
    /// The versions that have a snapshot.
    snapshotted: FxHashSet<Version>,
    /// The statements before which one is taken.
    follow_snapshots: FxHashSet<usize>,
    spans: &'a mut [StatementSpan],
}

/// What an operation does with fields.
struct FieldUse {
    statement: usize,
    operation: Operation,
    reads: Vec<Version>,
    /// The nodes of its arithmetic.
    computed: FxHashSet<NodeId>,
    /// Whether it reads no neighbours.
    is_pointwise: bool,
}

impl Sinker<'_> {
    fn body(&mut self, body: &[Control]) {
        for pair in body.windows(2) {
            if let [Control::Once(first), Control::Once(second)] = pair
                && let (Some(from), Some(to)) = (first.segment, second.segment)
            {
                self.sink_between(from, to);
            }
        }
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            for control in body {
                match control {
                    Control::Loop { body, .. } => self.body(body),
                    Control::If {
                        then, otherwise, ..
                    } => {
                        self.body(then);
                        self.body(otherwise);
                    }
                    Control::Once(_) | Control::Repeat { .. } | Control::Leave { .. } => {}
                }
            }
        });
    }

    /// The span `to` always runs right after `from`.
    fn sink_between(&mut self, from: usize, to: usize) {
        if !self.is_plain(&self.spans[from]) || !self.is_plain(&self.spans[to]) {
            return;
        }
        let mut staying = self.field_uses(&self.spans[from]);
        let mut arriving = self.field_uses(&self.spans[to]);
        // Backwards, so that those which sink keep their order.
        for position in (0..staying.len()).rev() {
            if !self.may_sink(&staying, position, &arriving) {
                continue;
            }
            let before = self.traffic(&staying) + self.traffic(&arriving);
            let statement = staying[position].statement;
            arriving.insert(0, staying.remove(position));
            if self.traffic(&staying) + self.traffic(&arriving) < before {
                self.spans[from].order.retain(|&other| other != statement);
                self.spans[to].order.insert(0, statement);
            } else {
                staying.insert(position, arriving.remove(0));
            }
        }
    }

    /// Whether its statements may be moved at all. A tape's are tied to their neighbours.
    fn is_plain(&self, span: &StatementSpan) -> bool {
        let is_tied = |&index: &usize| matches!(self.program.statements[index], Statement::Tape(_));
        span.kind == SegmentKind::OnGrid
            && !span.is_ordered
            && span.order.len() <= MOST_STATEMENTS
            && !span.order.iter().any(is_tied)
    }

    fn field_uses(&self, span: &StatementSpan) -> Vec<FieldUse> {
        let graph = &self.program.graph;
        let mut uses = Vec::new();
        for &statement in &span.order {
            let Some(&operation) = self.program.statements[statement].operation() else {
                continue;
            };
            let mut used = FieldUse {
                statement,
                operation,
                reads: Vec::new(),
                computed: FxHashSet::default(),
                is_pointwise: true,
            };
            for id in graph.below(operation.value()) {
                match graph[id] {
                    Node::Leaf(Leaf::Read(version)) => used.reads.push(version),
                    Node::Leaf(_) => {}
                    Node::Shift(..) | Node::Lookup(..) => used.is_pointwise = false,
                    Node::Apply(..) | Node::Hold(_) => {
                        used.computed.insert(id);
                    }
                }
            }
            uses.push(used);
        }
        uses
    }

    /// Whether the operation at `position` can follow the later ones of its span, with the same values and no more work.
    fn may_sink(&self, staying: &[FieldUse], position: usize, arriving: &[FieldUse]) -> bool {
        let sinking = &staying[position];
        let Operation::Assign { field, .. } = sinking.operation else {
            return false;
        };
        let earlier = &staying[..position];
        let later = &staying[position + 1..];
        let conflicts = |other: &FieldUse| {
            let overwrites = |target| target == field || self.reads_field(sinking, target);
            other.operation.target().is_some_and(overwrites) || self.reads_field(other, field)
        };
        let shares_work = |other: &FieldUse| !other.computed.is_disjoint(&sinking.computed);
        let operations = std::iter::once(sinking).chain(arriving);
        sinking.is_pointwise
            && !self.program.field(field).is_table
            && !self.follow_snapshots.contains(&sinking.statement)
            && !later.iter().any(conflicts)
            && !earlier.iter().chain(later).any(shares_work)
            && !self.reads_old_values(sinking, earlier)
            && !self.is_observed_after(field, sinking.statement, arriving)
            && self.levels.are_alike(operations.map(|used| used.statement))
    }

    /// Whether it may read a version that its field no longer holds. The next span could not find that.
    fn reads_old_values(&self, sinking: &FieldUse, earlier: &[FieldUse]) -> bool {
        sinking.reads.iter().any(|&version| {
            let replaces = |other: &FieldUse| {
                other.operation.target() == Some(self.program.field_of(version))
                    && self.program.version_of(other.statement) > version
            };
            self.snapshotted.contains(&version) || earlier.iter().any(replaces)
        })
    }

    /// Whether another version stands for what the statement leaves in its field, before the next span has begun.
    fn is_observed_after(&self, field: FieldId, statement: usize, arriving: &[FieldUse]) -> bool {
        let end = arriving.last().map_or(statement, |last| last.statement);
        let mut between = self.program.statements[statement..end].iter();
        between.any(|other| matches!(*other, Statement::Observe { field: seen } if seen == field))
    }

    fn reads_field(&self, used: &FieldUse, field: FieldId) -> bool {
        let mut reads = used.reads.iter();
        reads.any(|&version| self.program.field_of(version) == field)
    }

    /// The points that a segment of these operations moves from and to memory, if each field is moved as a whole.
    fn traffic(&self, uses: &[FieldUse]) -> f64 {
        // A field that is written is loaded too, to allocate its lines.
        let mut transfers = FxHashMap::<FieldId, f64>::default();
        for used in uses {
            for &version in &used.reads {
                transfers
                    .entry(self.program.field_of(version))
                    .or_insert(1.0);
            }
            if let Some(target) = used.operation.target() {
                transfers.insert(target, 2.0);
            }
        }
        let mut points = 0.0;
        for (field, count) in transfers {
            let field = self.program.field(field);
            if field.axes() == self.program.grid.has_axes() {
                points += count * field.span.volume() * field.layers().data_count() as f64;
            }
        }
        points
    }
}
