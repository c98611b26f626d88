//! Keeps the versions that a later segment reads although their field may have been assigned since.
//!
//! A `let` does that. Each such version is copied into a local of its own, as late as can be: just before the
//! assignment, the copy is only a change of names.

use std::collections::BTreeMap;

use super::spans::Span;
use crate::program::{FieldId, Leaf, Node, Program, Statement, Version};

pub struct Snapshots {
    /// The local that keeps each version, and the statement before which it takes it.
    pub kept: BTreeMap<Version, (FieldId, usize)>,
    /// For each span, the versions that it reads from their locals. Sorted.
    pub stale: Vec<Vec<Version>>,
}

/// The blocks of a step.
struct Nesting {
    /// For each statement, the one that opens its innermost block.
    opener: Vec<Option<usize>>,
    /// For each opener, its `End`.
    end: Vec<usize>,
}

impl Nesting {
    fn of(statements: &[Statement]) -> Nesting {
        let (mut nesting, mut open) = (
            Nesting {
                opener: Vec::new(),
                end: vec![0; statements.len()],
            },
            Vec::new(),
        );
        for (index, statement) in statements.iter().enumerate() {
            nesting.opener.push(open.last().copied());
            match statement {
                Statement::If { .. } | Statement::Loop { .. } | Statement::Along { .. } => {
                    open.push(index)
                }
                Statement::End => nesting.end[open.pop().expect("a block is open")] = index,
                _ => {}
            }
        }
        nesting
    }

    /// The openers of the blocks round a statement that begin at `from` or later, innermost first.
    fn round(&self, statement: usize, from: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.opener[statement], |&opener| self.opener[opener])
            .take_while(move |&at| at >= from)
    }
}

pub fn find(program: &Program, spans: &[Span]) -> Snapshots {
    let (nesting, fields) = (
        Nesting::of(&program.statements),
        program.fields.len() + program.locals.len(),
    );
    let mut assignments = vec![Vec::new(); fields];
    for (index, operation) in program.operations() {
        operation
            .target()
            .into_iter()
            .for_each(|field| assignments[field].push(index));
    }
    let mut snapshots = Snapshots {
        kept: BTreeMap::new(),
        stale: Vec::new(),
    };
    for Span {
        statements,
        is_ordered,
        ..
    } in spans
    {
        let mut stale = Vec::new();
        for version in versions_read(program, &program.statements[statements.clone()]) {
            let from = program.maker_of(version).map_or(0, |maker| maker + 1);
            // All of a loop may have run before one of its passes.
            let is_loop =
                |&opener: &usize| matches!(program.statements[opener], Statement::Loop { .. });
            let outermost = nesting.round(statements.start, from).filter(is_loop).last();
            // So may all of an `along` block before one of its planes.
            let is_swept = *is_ordered
                && from <= statements.start
                && matches!(
                    program.statements[statements.start],
                    Statement::Along { .. }
                );
            let until = outermost
                .or(is_swept.then_some(statements.start))
                .map_or(statements.start, |at| nesting.end[at]);
            let all = &assignments[program.field_of(version)];
            if let Some(&assignment) = all
                .get(all.partition_point(|&at| at < from))
                .filter(|&&at| at < until)
            {
                let (local, before) = (
                    fields + snapshots.kept.len(),
                    nesting.round(assignment, from).last(),
                );
                snapshots
                    .kept
                    .entry(version)
                    .or_insert((local, before.unwrap_or(assignment)));
                stale.push(version);
            }
        }
        stale.sort_unstable();
        snapshots.stale.push(stale);
    }
    snapshots
}

fn versions_read(program: &Program, statements: &[Statement]) -> impl Iterator<Item = Version> {
    let roots: Vec<_> = statements
        .iter()
        .filter_map(|statement| Some(statement.operation()?.value()))
        .collect();
    let read = |id| {
        if let Node::Leaf(Leaf::Read(version)) = program.graph[id] {
            Some(version)
        } else {
            None
        }
    };
    program.graph.below_all(&roots).into_iter().filter_map(read)
}
