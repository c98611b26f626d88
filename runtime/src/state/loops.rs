//! Finds the loops that gave up before their `until` held, for a report to warn of.

use std::collections::{BTreeMap, BTreeSet};

use stencilc_compiler::program::Statement;

use super::simulation::State;

impl State {
    /// The line of each `for` that has run out of passes before its `until` held, and how often it has.
    pub fn exhausted_loops(&self) -> BTreeMap<usize, u64> {
        let program = self.site.program();
        let mut counts = BTreeMap::new();
        for statement in loops_with_until(&program.statements) {
            let count = self.numbers.full_loops[statement];
            if count > 0 {
                let line = program.origins.lines.get(statement).copied().unwrap_or(0);
                *counts.entry(line).or_default() += count;
            }
        }
        counts
    }
}

/// The statements that open them.
fn loops_with_until(statements: &[Statement]) -> BTreeSet<usize> {
    let is_a_loop = |opener: &&usize| matches!(statements[**opener], Statement::Loop { .. });
    let mut open_blocks = Vec::new();
    let mut loops = BTreeSet::new();
    for (index, statement) in statements.iter().enumerate() {
        match statement {
            Statement::If { .. } | Statement::Loop { .. } | Statement::Along { .. } => {
                open_blocks.push(index);
            }
            Statement::End => {
                open_blocks.pop();
            }
            Statement::Leave { .. } => {
                if let Some(&innermost) = open_blocks.iter().rfind(is_a_loop) {
                    loops.insert(innermost);
                }
            }
            _ => {}
        }
    }
    loops
}
