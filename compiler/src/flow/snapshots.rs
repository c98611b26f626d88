//! Keeps the versions that a later segment reads although their field may have been assigned since.
//!
//! A `let` does that: in `let old = u  u = u / max(u)  v = old * sum(u)`, the last segment needs the first `u`. Each such
//! version is copied into a local of its own, as late as can be: just before the assignment, the copy is only a rename.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::spans::StatementSpan;
use crate::program::{FieldId, Leaf, Node, Program, Statement, Version};

#[derive(Clone, Copy)]
pub struct Snapshot {
    pub of: Version,
    /// The new local that keeps it.
    pub local: FieldId,
    /// The statement just before which it is taken.
    pub before: usize,
}

pub struct Snapshots {
    /// In the order of their locals, which follow the program's.
    pub all: Vec<Snapshot>,
    /// For each span, those that it reads in place of their versions.
    pub read_by_span: Vec<Vec<Snapshot>>,
}

pub fn find(program: &Program, spans: &[StatementSpan]) -> Snapshots {
    let first_local = program.fields.len() + program.locals.len();
    let nesting = Nesting::of(&program.statements);
    // For each field, the statements that assign it.
    let mut assignments = vec![Vec::new(); first_local];
    for (index, operation) in program.operations() {
        if let Some(field) = operation.target() {
            assignments[field].push(index);
        }
    }

    let mut all = Vec::new();
    let mut of_version = FxHashMap::default();
    let mut read_by_span = Vec::new();
    for span in spans {
        let mut read = Vec::new();
        for version in versions_read(program, span) {
            // The statements that may run between the making of the version and this read of it.
            let from = program.maker_of(version).map_or(0, |maker| maker + 1);
            let until = nesting.end_of_earlier_work(span, from);
            let assignments = &assignments[program.field_of(version)];
            let next = assignments.partition_point(|&at| at < from);
            let Some(&assignment) = assignments.get(next).filter(|&&at| at < until) else {
                continue;
            };
            let snapshot = of_version.entry(version).or_insert_with(|| {
                // Inside a block it might be taken again and again, or never.
                let outermost = nesting.openers_round(assignment, from).last();
                let snapshot = Snapshot {
                    of: version,
                    local: FieldId::new(first_local + all.len()),
                    before: outermost.unwrap_or(assignment),
                };
                all.push(snapshot);
                snapshot
            });
            read.push(*snapshot);
        }
        read_by_span.push(read);
    }
    Snapshots { all, read_by_span }
}

fn versions_read(program: &Program, span: &StatementSpan) -> Vec<Version> {
    let statements = program.statements[span.statements.clone()].iter();
    let operations = statements.filter_map(Statement::operation);
    let roots: Vec<_> = operations.map(|operation| operation.value()).collect();
    let mut versions = Vec::new();
    for id in program.graph.below_all(&roots) {
        if let Node::Leaf(Leaf::Read(version)) = program.graph[id] {
            versions.push(version);
        }
    }
    versions
}

/// The blocks of a step.
struct Nesting<'a> {
    statements: &'a [Statement],
    /// For each statement, the one that opens its innermost block.
    opener: Vec<Option<usize>>,
    /// For each opener, its `End`.
    end: Vec<usize>,
}

impl<'a> Nesting<'a> {
    fn of(statements: &'a [Statement]) -> Nesting<'a> {
        let mut opener = Vec::new();
        let mut end = vec![0; statements.len()];
        let mut open = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            opener.push(open.last().copied());
            match statement {
                Statement::If { .. } | Statement::Loop { .. } | Statement::Along { .. } => {
                    open.push(index);
                }
                Statement::End => end[open.pop().expect("a block is open")] = index,
                _ => {}
            }
        }
        Nesting {
            statements,
            opener,
            end,
        }
    }

    /// The openers of the blocks round a statement that begin at `from` or later, innermost first.
    fn openers_round(&self, statement: usize, from: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.opener[statement], |&opener| self.opener[opener])
            .take_while(move |&opener| opener >= from)
    }

    /// The end of the statements from `from` on that may have run before some part of a span does.
    fn end_of_earlier_work(&self, span: &StatementSpan, from: usize) -> usize {
        let start = span.statements.start;
        // All of a loop may have run before one of its passes.
        let is_loop = |&opener: &usize| matches!(self.statements[opener], Statement::Loop { .. });
        if let Some(outermost) = self.openers_round(start, from).filter(is_loop).last() {
            return self.end[outermost];
        }
        // So may all of an ordered block before one of its planes.
        let opens_a_block = matches!(self.statements[start], Statement::Along { .. });
        if span.is_ordered && opens_a_block && from <= start {
            return self.end[start];
        }
        start
    }
}
