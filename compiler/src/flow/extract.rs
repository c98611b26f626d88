//! Makes a segment of each span, with a graph and versions of its own.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::nature::{Nature, SegmentKind};
use super::segment::{AlongBlock, Segment};
use super::sizes::OperationSizes;
use super::snapshots::{Snapshot, Snapshots};
use super::spans::StatementSpan;
use crate::program::{
    Field, Formula, Graph, Leaf, Node, NodeId, Operation, Origin, Program, Statement, Version,
};

/// Those of the state, the locals, and then a local for each snapshot.
pub fn all_fields(program: &Program, snapshots: &Snapshots) -> Arc<[Field]> {
    let mut fields = [&program.fields[..], &program.locals[..]].concat();
    for snapshot in &snapshots.all {
        fields.push(program.field(program.field_of(snapshot.of)).clone());
    }
    fields.into()
}

/// One for each span.
pub fn segments(
    program: &Program,
    fields: Arc<[Field]>,
    spans: &[StatementSpan],
    snapshots: &Snapshots,
    sizes: &OperationSizes,
) -> Vec<Segment> {
    let mut snapshots_before = FxHashMap::<usize, Vec<Snapshot>>::default();
    for &snapshot in &snapshots.all {
        let before = snapshots_before.entry(snapshot.before).or_default();
        before.push(snapshot);
    }
    let mut record_names = FxHashMap::default();
    for record in &program.records {
        for statement in record.value.results_used() {
            record_names.insert(statement, record.name.as_str());
        }
    }
    let extractor = Extractor {
        program,
        sizes,
        fields,
        snapshots_before,
        record_names,
    };

    let mut segments = Vec::new();
    for (span, read) in spans.iter().zip(&snapshots.read_by_span) {
        let draft = extractor.draft(span, read);
        segments.push(extractor.segment(span, draft));
    }
    segments
}

/// What all spans have in common.
struct Extractor<'a> {
    program: &'a Program,
    sizes: &'a OperationSizes<'a>,

    /// See [`all_fields`].
    fields: Arc<[Field]>,
    /// The snapshots that are taken just before each statement.
    snapshots_before: FxHashMap<usize, Vec<Snapshot>>,
    /// For each reduction or receiver that serves a record, by its statement, the record's name.
    record_names: FxHashMap<usize, &'a str>,
}

/// The operations of a segment, still in terms of the program's graph.
#[derive(Default)]
struct SegmentDraft {
    operations: Vec<Drafted>,
    /// For each of those, the statement that it stands for or comes before.
    statements: Vec<usize>,
    along: Vec<AlongBlock>,
    /// The segment's name for each version of the program, unless it is what its field holds at the start.
    versions: FxHashMap<Version, Version>,
}

#[derive(Clone, Copy)]
enum Drafted {
    Written(Operation),
    Snapshot(Snapshot),
}

/// The part of the program's graph that a segment needs.
#[derive(Default)]
struct Subgraph {
    graph: Graph,
    /// For each node of the program that is in it, its node here.
    moved: FxHashMap<NodeId, NodeId>,
    /// For each uniform here, its node in the program's timeline.
    uniforms: Vec<NodeId>,
    /// See `Segment::named`.
    named: FxHashMap<NodeId, Origin>,
}

impl Extractor<'_> {
    /// `read` has the snapshots that the span reads in place of their versions.
    fn draft(&self, span: &StatementSpan, read: &[Snapshot]) -> SegmentDraft {
        let mut draft = SegmentDraft::default();
        for snapshot in read {
            let kept = Version::at_start(snapshot.local);
            draft.versions.insert(snapshot.of, kept);
        }
        // For each field that the span has assigned so far, its latest version.
        let mut latest = FxHashMap::default();
        for &index in &span.order {
            if !span.is_a_marker() || index > span.statements.start {
                self.take_snapshots(&mut draft, span, index);
            }
            let statement = &self.program.statements[index];
            let next = draft.operations.len();
            if let Statement::Along { axes } = statement {
                draft.along.push(AlongBlock {
                    axes: axes.clone(),
                    operations: next..next,
                });
            } else if let Statement::End = statement
                && let Some(block) = draft.along.last_mut()
            {
                block.operations.end = next;
            } else if let Some(&operation) = statement.operation() {
                if let Some(field) = operation.target() {
                    latest.insert(field, Version::new(self.fields.len() + next));
                }
                draft.operations.push(Drafted::Written(operation));
                draft.statements.push(index);
            }
            if let Some(field) = statement.versioned()
                && let Some(&version) = latest.get(&field)
            {
                let in_program = self.program.version_of(index);
                draft.versions.insert(in_program, version);
            }
        }
        if span.takes_closing_snapshots {
            self.take_snapshots(&mut draft, span, span.statements.end);
        }
        draft
    }

    fn take_snapshots(&self, draft: &mut SegmentDraft, span: &StatementSpan, statement: usize) {
        for &snapshot in self.snapshots_before.get(&statement).into_iter().flatten() {
            if self.fields[snapshot.local].is_off_grid() != (span.kind == SegmentKind::OffGrid) {
                continue;
            }
            draft.operations.push(Drafted::Snapshot(snapshot));
            draft.statements.push(statement);
        }
    }

    fn segment(&self, span: &StatementSpan, draft: SegmentDraft) -> Segment {
        let mut subgraph = self.subgraph(&draft);
        let mut operations = Vec::new();
        let mut index_spans = Vec::new();
        for &drafted in &draft.operations {
            match drafted {
                Drafted::Written(mut operation) => {
                    index_spans.push(self.sizes.span(&operation));
                    *operation.value_mut() = subgraph.moved[&operation.value()];
                    operations.push(operation);
                }
                Drafted::Snapshot(Snapshot { of, local, .. }) => {
                    index_spans.push(self.fields[local].span);
                    operations.push(Operation::Assign {
                        layers: self.fields[local].layers(),
                        field: local,
                        region: self.fields[local].span,
                        value: subgraph.graph.add(self.read(&draft, of)),
                        fresh: true,
                    });
                }
            }
        }
        let mut names = Vec::new();
        for (operation, &statement) in operations.iter().zip(&draft.statements) {
            names.push(self.name(operation, statement));
        }
        let nature = span
            .order
            .iter()
            .find_map(|&index| Nature::of(self.program, index));
        Segment {
            kind: span.kind,
            precision: nature.map_or(self.program.precision, |nature| nature.precision),
            grid: self.program.grid.clone(),
            ratios: self.program.ratios.clone(),
            fields: self.fields.clone(),
            graph: subgraph.graph,
            uniforms: Formula::extract_all(&self.program.timeline, &subgraph.uniforms),
            operations,
            along: draft.along,
            spans: index_spans,
            statements: draft.statements,
            names,
            named: subgraph.named,
            // Liveness fills this in, once all segments are known.
            outlives: Vec::new(),
            passes: span.passes,
        }
    }

    fn subgraph(&self, draft: &SegmentDraft) -> Subgraph {
        let mut roots = Vec::new();
        for drafted in &draft.operations {
            if let Drafted::Written(operation) = drafted {
                roots.push(operation.value());
            }
        }
        let mut subgraph = Subgraph::default();
        for id in self.program.graph.below_all(&roots) {
            let node = match self.program.graph[id] {
                Node::Leaf(Leaf::Read(version)) => self.read(draft, version),
                Node::Leaf(Leaf::Uniform(root)) => {
                    subgraph.uniforms.push(NodeId(root));
                    Node::Leaf(Leaf::Uniform(subgraph.uniforms.len() as u32 - 1))
                }
                node => node.map_operands(|operand| subgraph.moved[&operand]),
            };
            let moved = subgraph.graph.add(node);
            subgraph.moved.insert(id, moved);
            if let Some(origin) = self.program.origins.nodes.get(&id) {
                subgraph.named.insert(moved, origin.clone());
            }
        }
        subgraph
    }

    /// The segment's read of a version of the program.
    fn read(&self, draft: &SegmentDraft, version: Version) -> Node {
        let version = match draft.versions.get(&version) {
            Some(&renamed) => renamed,
            None => Version::at_start(self.program.field_of(version)),
        };
        Node::Leaf(Leaf::Read(version))
    }

    fn name(&self, operation: &Operation, statement: usize) -> Origin {
        let name = match operation.target() {
            Some(field) => self.fields[field].name.as_str(),
            None if self.program.index_checks.contains_key(&statement) => "the test of an index",
            None => *self.record_names.get(&statement).unwrap_or(&"a reduction"),
        };
        Origin {
            name: name.into(),
            line: self.program.origins.lines.get(statement).copied(),
        }
    }
}
