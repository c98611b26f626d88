//! Gives each span a graph and versions of its own.

use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::segment::Segment;
use super::sizes::Sizes;
use super::snapshots::Snapshots;
use super::spans::Span;
use crate::places::Ratios;
use crate::program::{
    Direction, Field, FieldId, Formula, Graph, Leaf, Node, NodeId, Operation, Origin, Program,
    Statement, Version,
};

/// One for each span.
pub fn segments(
    program: &Program,
    spans: &[Span],
    snapshots: &Snapshots,
    sizes: &Sizes,
    ratios: &Arc<Ratios>,
) -> Vec<Segment> {
    let mut kept: Vec<_> = snapshots
        .kept
        .iter()
        .map(|(&version, &(local, before))| (local, version, before))
        .collect();
    kept.sort_unstable();
    let copies = kept
        .iter()
        .map(|&(_, version, _)| program.field(program.field_of(version)));
    let fields: Arc<[Field]> = program
        .fields
        .iter()
        .chain(&program.locals)
        .chain(copies)
        .cloned()
        .collect();
    let mut taken: FxHashMap<usize, Vec<(FieldId, Version)>> = FxHashMap::default();
    kept.into_iter().for_each(|(local, version, before)| {
        taken.entry(before).or_default().push((local, version))
    });
    let records = program
        .records
        .iter()
        .flat_map(|record| record.value.results_used().map(|used| (used, &record.name)));
    let served: FxHashMap<usize, &String> = records.collect();

    let extract = |(number, (span, stale)): (usize, (&Span, &Vec<Version>))| {
        let (operations, along, local) = Default::default();
        let mut draft = Draft {
            program,
            fields: fields.len(),
            operations,
            along,
            local,
        };
        draft.local.extend(
            stale
                .iter()
                .map(|version| (*version, Version::new(snapshots.kept[version].0))),
        );
        draft.gather(
            span,
            spans.get(number + 1).is_some_and(|next| next.is_ordered),
            &taken,
        );
        let mut named = FxHashMap::default();
        let (graph, uniforms, operations) = draft.graph(&mut named);
        let statements: Vec<_> = draft
            .operations
            .iter()
            .map(|&(statement, _)| statement)
            .collect();
        let name = |(operation, statement): (&Operation, &usize)| {
            let record = || served.get(statement).map_or("a reduction", |name| name);
            let name = operation
                .target()
                .map_or_else(record, |field| &fields[field].name);
            Origin {
                name: name.into(),
                line: program.origins.lines.get(*statement).copied(),
            }
        };
        let size = |(_, drafted): &(_, Drafted)| match drafted {
            Drafted::Written(operation) => sizes.size(operation),
            Drafted::Snapshot { local, .. } => fields[*local].size,
        };
        Segment {
            ratios: ratios.clone(),
            sizes: draft.operations.iter().map(size).collect(),
            precision: program.precision,
            grid: program.grid.clone(),
            fields: fields.clone(),
            graph,
            uniforms,
            names: operations.iter().zip(&statements).map(name).collect(),
            named,
            operations,
            along: draft.along,
            statements,
            outlives: Vec::new(),
            passes: span.passes,
        }
    };
    spans
        .iter()
        .zip(&snapshots.stale)
        .enumerate()
        .map(extract)
        .collect()
}

#[derive(Clone, Copy)]
enum Drafted {
    Written(Operation),
    Snapshot { local: FieldId, of: Version },
}

struct Draft<'a> {
    program: &'a Program,
    fields: usize,
    /// Each with its statement.
    operations: Vec<(usize, Drafted)>,
    along: Vec<(Vec<Direction>, Range<usize>)>,
    /// The segment's name for each version of the program, unless it is what its field holds at the start.
    local: FxHashMap<Version, Version>,
}

impl Draft<'_> {
    fn gather(
        &mut self,
        span: &Span,
        precedes_ordered: bool,
        taken: &FxHashMap<usize, Vec<(FieldId, Version)>>,
    ) {
        let (statements, mut present) = (&span.statements, FxHashMap::default());
        // A snapshot before a block ends the span before it.
        let opens = precedes_ordered
            || !span.is_ordered
                && matches!(
                    self.program.statements.get(statements.end),
                    Some(Statement::If { .. } | Statement::Loop { .. })
                );
        for index in statements.start..statements.end + usize::from(opens) {
            let snapshots = taken
                .get(&index)
                .filter(|_| !span.is_ordered || index > statements.start)
                .into_iter()
                .flatten();
            self.operations
                .extend(snapshots.map(|&(local, of)| (index, Drafted::Snapshot { local, of })));
            let (statement, next) = (&self.program.statements[index], self.operations.len());
            match (statement, self.along.last_mut()) {
                _ if index == statements.end => break,
                (Statement::Along { axes }, _) => self.along.push((axes.clone(), next..next)),
                (Statement::End, Some((_, operations))) => operations.end = next,
                _ => {}
            }
            if let Some(&operation) = statement.operation() {
                let made = Version::new(self.fields + self.operations.len());
                present.extend(operation.target().map(|field| (field, made)));
                self.operations.push((index, Drafted::Written(operation)));
            }
            if let Some(&version) = statement.versioned().and_then(|field| present.get(&field)) {
                self.local.insert(self.program.version_of(index), version);
            }
        }
    }

    fn read(&self, version: Version) -> Node {
        let at_start = || Version::new(self.program.field_of(version));
        Node::Leaf(Leaf::Read(
            self.local.get(&version).copied().unwrap_or_else(at_start),
        ))
    }

    fn graph(&self, named: &mut FxHashMap<NodeId, Origin>) -> (Graph, Formula, Vec<Operation>) {
        let value = |(_, drafted): &(_, Drafted)| {
            if let Drafted::Written(own) = drafted {
                Some(own.value())
            } else {
                None
            }
        };
        let roots: Vec<_> = self.operations.iter().filter_map(value).collect();
        let (mut graph, mut moved, mut uniforms) =
            (Graph::default(), FxHashMap::default(), Vec::new());
        for id in self.program.graph.below_all(&roots) {
            let node = match self.program.graph[id] {
                Node::Leaf(Leaf::Read(version)) => self.read(version),
                Node::Leaf(Leaf::Uniform(root)) => {
                    uniforms.push(NodeId(root));
                    Node::Leaf(Leaf::Uniform(uniforms.len() as u32 - 1))
                }
                node => node.map_operands(|operand| moved[&operand]),
            };
            moved.insert(id, graph.add(node));
            named.extend(
                self.program
                    .origins
                    .nodes
                    .get(&id)
                    .map(|origin| (moved[&id], origin.clone())),
            );
        }
        let operation = |&(_, drafted): &(_, Drafted)| match drafted {
            Drafted::Written(mut operation) => {
                *operation.value_mut() = moved[&operation.value()];
                operation
            }
            Drafted::Snapshot { local, of } => {
                let (region, value) = (
                    self.program.field(self.program.field_of(of)).region(),
                    graph.add(self.read(of)),
                );
                Operation::Assign {
                    field: local,
                    region,
                    value,
                    fresh: true,
                }
            }
        };
        let operations = self.operations.iter().map(operation).collect();
        (
            graph,
            Formula::extract_all(&self.program.timeline, &uniforms),
            operations,
        )
    }
}
