//! The blocks of the forward step as a tree, and which of its reads are *stale*.
//!
//! A read is stale if its field has been assigned since the version that it names, as `old` is in
//! `let old = u;  u = 2 * u;  v = old`. Its adjoint must then not go to that of what the field holds now.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{FieldId, Leaf, Program, ScalarId, Statement, Version};

/// A part of a block. Statements go by their numbers.
pub enum BlockItem {
    Plain(usize),
    If {
        statement: usize,
        then: Vec<BlockItem>,
        otherwise: Vec<BlockItem>,
    },
    Loop {
        /// From the `Loop` to its `End`.
        statements: Range<usize>,
        body: Vec<BlockItem>,
        /// Its `Leave` statements.
        exits: Vec<usize>,
    },
    /// An ordered block, from the `Along` to its `End`.
    Ordered(Range<usize>),
    /// The rest of a block after a `Leave`, from `first` on. The last pass of the loop may not have reached it.
    AfterExit {
        first: usize,
        body: Vec<BlockItem>,
    },
}

#[derive(Default)]
pub struct BlockTree {
    /// The outermost block.
    pub items: Vec<BlockItem>,
    /// For each statement, the number of items round it. What stands in an ordered block counts as standing beside it.
    pub depths: Vec<usize>,
    /// For each local field, the depth of its declaration.
    pub local_fields: FxHashMap<FieldId, usize>,
    /// The same for each local scalar.
    pub local_scalars: FxHashMap<ScalarId, usize>,
    /// For the version of an `Observe` that can give only one version, that one.
    aliases: FxHashMap<Version, Version>,
    /// Each statement, with each stale version that it reads.
    stale_reads: FxHashSet<(usize, Version)>,
}

impl BlockTree {
    pub fn of(program: &Program) -> BlockTree {
        let mut reader = TreeReader {
            program,
            tree: BlockTree::default(),
            ends: block_ends(program),
            exits: Vec::new(),
        };
        let fields = program.field_ids();
        let mut current = fields
            .map(|field| (field, Version::at_start(field)))
            .collect();
        reader.tree.items = reader.block(0, &mut current);
        reader.tree
    }

    /// The first name of a version.
    pub fn resolved(&self, version: Version) -> Version {
        self.aliases.get(&version).copied().unwrap_or(version)
    }

    /// `version` is resolved. For a statement in an ordered block, the answer is about the start of that block.
    pub fn is_stale(&self, statement: usize, version: Version) -> bool {
        self.stale_reads.contains(&(statement, version))
    }

    /// The depth of a statement. `None` stands for the start of the step.
    pub fn depth_of(&self, statement: Option<usize>) -> usize {
        statement.map_or(0, |statement| self.depths[statement])
    }
}

/// For each statement that opens a block, its `End`.
fn block_ends(program: &Program) -> FxHashMap<usize, usize> {
    let mut ends = FxHashMap::default();
    let mut openers = Vec::new();
    for (index, statement) in program.statements.iter().enumerate() {
        match statement {
            Statement::End => {
                ends.insert(openers.pop().expect("a block is open"), index);
            }
            Statement::Else => {}
            _ if statement.opens_a_block() => openers.push(index),
            _ => {}
        }
    }
    ends
}

impl Program {
    /// The opener of the ordered block that a statement stands in, if it stands in one.
    pub(crate) fn enclosing_ordered_block(&self, statement: usize) -> Option<usize> {
        let is_marker =
            |other: &Statement| other.opens_a_block() || matches!(other, Statement::End);
        let marker = self.statements[..statement].iter().rposition(is_marker)?;
        matches!(self.statements[marker], Statement::Along { .. }).then_some(marker)
    }
}

/// The version that each field holds. A field is missing where that depends on the branches taken.
type CurrentVersions = FxHashMap<FieldId, Version>;

struct TreeReader<'a> {
    program: &'a Program,
    tree: BlockTree,
    /// See [`block_ends`].
    ends: FxHashMap<usize, usize>,
    /// The `Leave`s of the innermost loop so far.
    exits: Vec<usize>,
}

impl TreeReader<'_> {
    /// The first statement that has no depth yet.
    fn next_statement(&self) -> usize {
        self.tree.depths.len()
    }

    /// Reads up to the `Else` or the `End` of the present block.
    fn block(&mut self, depth: usize, current: &mut CurrentVersions) -> Vec<BlockItem> {
        let mut items = Vec::new();
        let earlier_exits = self.exits.len();
        while let Some(statement) = self.program.statements.get(self.next_statement()) {
            if matches!(statement, Statement::Else | Statement::End) {
                break;
            }
            let index = self.next_statement();
            if self.exits.len() > earlier_exits {
                let body = self.inner_block(depth, current);
                items.push(BlockItem::AfterExit { first: index, body });
                break;
            }
            self.tree.depths.push(depth);
            if statement.opens_a_block() {
                items.push(self.compound(index, depth, current));
            } else {
                self.note_reads(index, current);
                self.note_effect(index, depth, current);
                items.push(BlockItem::Plain(index));
            }
        }
        items
    }

    fn inner_block(&mut self, depth: usize, current: &CurrentVersions) -> Vec<BlockItem> {
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            self.block(depth + 1, &mut current.clone())
        })
    }

    fn compound(
        &mut self,
        opener: usize,
        depth: usize,
        current: &mut CurrentVersions,
    ) -> BlockItem {
        let statements = opener..self.ends[&opener] + 1;
        let before = current.clone();
        for statement in &self.program.statements[statements.clone()] {
            if let Some(operation) = statement.operation()
                && let Some(field) = operation.target()
            {
                current.remove(&field);
            }
        }
        let item = match self.program.statements[opener] {
            Statement::If { .. } => {
                let then = self.inner_block(depth, &before);
                let mut otherwise = Vec::new();
                let has_else = self.next_statement() + 1 < statements.end;
                if has_else {
                    self.tree.depths.push(depth);
                    otherwise = self.inner_block(depth, &before);
                }
                BlockItem::If {
                    statement: opener,
                    then,
                    otherwise,
                }
            }
            Statement::Loop { .. } => {
                let outer_exits = std::mem::take(&mut self.exits);
                // A later pass begins with what the body has assigned, so it cannot count on `before`.
                let body = self.inner_block(depth, current);
                BlockItem::Loop {
                    statements: statements.clone(),
                    body,
                    exits: std::mem::replace(&mut self.exits, outer_exits),
                }
            }
            _ => {
                for statement in statements.clone() {
                    self.note_reads(statement, &before);
                }
                BlockItem::Ordered(statements.clone())
            }
        };
        self.tree.depths.resize(statements.end, depth);
        item
    }

    fn note_reads(&mut self, index: usize, current: &CurrentVersions) {
        let Some(operation) = self.program.statements[index].operation() else {
            return;
        };
        for leaf in self.program.graph.leaves_below(operation.value()) {
            if let Leaf::Read(version) = leaf {
                let version = self.tree.resolved(version);
                if current.get(&self.program.field_of(version)) != Some(&version) {
                    self.tree.stale_reads.insert((index, version));
                }
            }
        }
    }

    fn note_effect(&mut self, index: usize, depth: usize, current: &mut CurrentVersions) {
        let statement = &self.program.statements[index];
        let made = self.program.version_of(index);
        match (statement, statement.versioned()) {
            (Statement::Observe { field }, _) if current.contains_key(field) => {
                self.tree.aliases.insert(made, current[field]);
            }
            (_, Some(field)) => {
                current.insert(field, made);
                if self.program.is_local_field(field) {
                    self.tree.local_fields.entry(field).or_insert(depth);
                }
            }
            (&Statement::Set { scalar, .. }, _) if self.program.is_local_scalar(scalar) => {
                self.tree.local_scalars.entry(scalar).or_insert(depth);
            }
            (Statement::Leave { .. }, _) => self.exits.push(index),
            _ => {}
        }
    }
}
