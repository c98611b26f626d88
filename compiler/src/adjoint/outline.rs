//! The blocks of the forward step as a tree, and which of its reads are of values that have been replaced since.

use std::ops::Range;

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{FieldId, Leaf, Program, Statement, Version};

/// Statements go by their numbers.
pub enum Item {
    Plain(usize),
    If {
        statement: usize,
        then: Vec<Item>,
        otherwise: Vec<Item>,
    },
    /// `leaves` are the statements that leave it.
    Loop {
        statements: Range<usize>,
        body: Vec<Item>,
        leaves: Vec<usize>,
    },
    /// From the `Along` to its `End`.
    Along(Range<usize>),
    /// The rest of a block, from `first` on, which the last pass of a loop may not have reached.
    Rest {
        first: usize,
        body: Vec<Item>,
    },
}

pub struct Outline {
    /// For each statement, the items round it. What stands in an `along` block counts as standing beside it.
    pub depths: Vec<usize>,
    /// For each local, the depth of its declaration.
    pub local_fields: FxHashMap<FieldId, usize>,
    pub local_scalars: FxHashMap<usize, usize>,
    /// For an `Observe` that can give only one version, that one.
    aliases: FxHashMap<Version, Version>,
    /// Each statement with the versions that it reads after their fields were assigned.
    stale: FxHashSet<(usize, Version)>,
}

/// The version that each field holds, where only one is possible.
type Held = FxHashMap<FieldId, Version>;

struct Reader<'a> {
    program: &'a Program,
    outline: Outline,
    /// For each statement that opens a block, its `End`.
    ends: FxHashMap<usize, usize>,
    /// The `Leave`s of the innermost loop so far.
    leaves: Vec<usize>,
}

impl Outline {
    pub fn of(program: &Program) -> (Outline, Vec<Item>) {
        let (mut ends, mut open) = (FxHashMap::default(), Vec::new());
        for (index, statement) in program.statements.iter().enumerate() {
            match statement {
                Statement::End => drop(ends.insert(open.pop().expect("a block is open"), index)),
                Statement::Else => {}
                _ => open.extend(statement.opens_a_block().then_some(index)),
            }
        }
        let (depths, (local_fields, local_scalars, aliases, stale)) = Default::default();
        let outline = Outline {
            depths,
            local_fields,
            local_scalars,
            aliases,
            stale,
        };
        let mut reader = Reader {
            program,
            outline,
            ends,
            leaves: Vec::new(),
        };
        let items = reader.block(
            0,
            &mut (0..program.fields.len())
                .map(|field| (field, Version::new(field)))
                .collect(),
        );
        (reader.outline, items)
    }

    /// The first name of a version.
    pub fn resolved(&self, version: Version) -> Version {
        self.aliases.get(&version).copied().unwrap_or(version)
    }

    /// `version` is resolved. For a statement in an `along` block, it is about the start of that.
    pub fn is_stale(&self, statement: usize, version: Version) -> bool {
        self.stale.contains(&(statement, version))
    }
}

impl Reader<'_> {
    fn next(&self) -> usize {
        self.outline.depths.len()
    }

    /// Goes up to the `Else` or the `End` of the present block.
    fn block(&mut self, depth: usize, held: &mut Held) -> Vec<Item> {
        let (mut items, leaves) = (Vec::new(), self.leaves.len());
        while let Some(statement) = self
            .program
            .statements
            .get(self.next())
            .filter(|own| !matches!(own, Statement::Else | Statement::End))
        {
            let index = self.next();
            if self.leaves.len() > leaves {
                items.push(Item::Rest {
                    first: index,
                    body: self.inner(depth, held),
                });
                break;
            }
            self.outline.depths.push(depth);
            if statement.opens_a_block() {
                items.push(self.compound(index, depth, held));
                continue;
            }
            self.note_reads(index, held);
            self.note_effect(index, depth, held);
            items.push(Item::Plain(index));
        }
        items
    }

    fn inner(&mut self, depth: usize, held: &Held) -> Vec<Item> {
        stacker::maybe_grow(128 << 10, 4 << 20, || {
            self.block(depth + 1, &mut held.clone())
        })
    }

    fn compound(&mut self, index: usize, depth: usize, held: &mut Held) -> Item {
        let (statements, before) = (index..self.ends[&index] + 1, held.clone());
        for field in self.program.statements[statements.clone()]
            .iter()
            .filter_map(|own| own.operation()?.target())
        {
            held.remove(&field);
        }
        let item = match self.program.statements[index] {
            Statement::If { .. } => {
                let (then, mut otherwise) = (self.inner(depth, &before), Vec::new());
                if self.next() + 1 < statements.end {
                    self.outline.depths.push(depth);
                    otherwise = self.inner(depth, &before);
                }
                Item::If {
                    statement: index,
                    then,
                    otherwise,
                }
            }
            Statement::Loop { .. } => {
                let outer = std::mem::take(&mut self.leaves);
                let body = self.inner(depth, held);
                Item::Loop {
                    statements: statements.clone(),
                    body,
                    leaves: std::mem::replace(&mut self.leaves, outer),
                }
            }
            _ => {
                statements
                    .clone()
                    .for_each(|inner| self.note_reads(inner, &before));
                Item::Along(statements.clone())
            }
        };
        self.outline.depths.resize(statements.end, depth);
        item
    }

    fn note_reads(&mut self, index: usize, held: &Held) {
        let Some(operation) = self.program.statements[index].operation() else {
            return;
        };
        for leaf in self.program.graph.leaves(operation.value()) {
            if let Leaf::Read(version) = leaf {
                let version = self.outline.resolved(version);
                if held.get(&self.program.field_of(version)) != Some(&version) {
                    self.outline.stale.insert((index, version));
                }
            }
        }
    }

    fn note_effect(&mut self, index: usize, depth: usize, held: &mut Held) {
        let (statement, made) = (
            &self.program.statements[index],
            self.program.version_of(index),
        );
        match (statement, statement.versioned()) {
            (Statement::Observe { field }, _) if held.contains_key(field) => {
                self.outline.aliases.insert(made, held[field]);
            }
            (_, Some(field)) => {
                held.insert(field, made);
                if field >= self.program.fields.len() {
                    self.outline.local_fields.entry(field).or_insert(depth);
                }
            }
            (&Statement::Set { scalar, .. }, _) if scalar >= self.program.scalars.len() => {
                self.outline.local_scalars.entry(scalar).or_insert(depth);
            }
            (Statement::Leave { .. }, _) => self.leaves.push(index),
            _ => {}
        }
    }
}
