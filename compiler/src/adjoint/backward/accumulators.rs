//! The adjoints of fields and numbers while a derived program is written.
//!
//! A contribution to an adjoint is at first only noted. It is *flushed*, as statements, when the adjoint's value is
//! needed or a block begins or ends. So for `a = u[x-1];  b = u[x+1]` one statement adds both `a.adjoint[x+1]` and
//! `b.adjoint[x-1]` to `u.adjoint`, and the adjoint of a copy costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;

use super::gather::{Contribution, batches};
use crate::adjoint::analysis::blocks::BlockTree;
use crate::adjoint::analysis::precision::{adjoint_precision, statement_precision};
use crate::adjoint::builder::draft::{DraftVersion, Lifetime, zero};
use crate::adjoint::builder::index_box::IndexBox;
use crate::adjoint::builder::writer::ProgramWriter;
use crate::adjoint::links::Counterpart;
use crate::program::{
    Declared, Dimension, Field, FieldId, Layers, NodeId, Program, ScalarId, Statement, Version,
};
use crate::region::{AXES, Region};

/// Each pending contribution keeps alive what it reads, so only so many wait.
const MAX_PENDING: usize = 6;

/// What of the forward program an adjoint belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdjointKey {
    /// What the field holds at the present statement.
    Field(FieldId),
    /// A version that is read after its field was assigned. Its adjoint joins the field's where the version was made.
    Stale(Version),
    Scalar(ScalarId),
    /// The result of the statement with this number.
    Result(usize),
    /// The array that it gives.
    Array(usize),
}

/// An adjoint without its pending changes.
#[derive(Clone, Copy, PartialEq)]
enum Flushed {
    /// It is 0, but its storage may hold anything.
    Zero,
    /// Its storage holds this version or result.
    Known(NodeId),
    /// Its storage holds it, but has no name here, since it depends on the branches taken.
    Unobserved,
}

struct Accumulator {
    /// The field or scalar of the derived program.
    storage: Declared,
    /// The depth of the block with which it ends, or `None` if it is a part of the state.
    scope: Option<usize>,
    /// The depth of the block that has touched it last. The fields below are about that block.
    depth: usize,
    flushed: Flushed,
    /// Where the field is to become 0, before the contributions are added.
    pending_zero: Option<IndexBox>,
    pending: Vec<Contribution>,
}

pub struct Accumulators<'a> {
    forward: &'a Program,
    blocks: &'a BlockTree,
    independents: &'a [Declared],
    by_key: BTreeMap<AdjointKey, Accumulator>,
    /// Those that were added to since [`Accumulators::take_changed`].
    changed: BTreeSet<AdjointKey>,
}

impl<'a> Accumulators<'a> {
    pub fn new(forward: &'a Program, blocks: &'a BlockTree, independents: &'a [Declared]) -> Self {
        Accumulators {
            forward,
            blocks,
            independents,
            by_key: BTreeMap::new(),
            changed: BTreeSet::new(),
        }
    }

    /// See [`Accumulator::scope`].
    fn scope_of(&self, key: AdjointKey) -> Option<usize> {
        match key {
            // Each step has another row of a table over `t`. Its adjoint outlives the step only for the runtime to
            // take.
            AdjointKey::Field(field)
                if self.forward.field(field).has(Dimension::Time)
                    && !self.independents.contains(&Declared::Field(field)) =>
            {
                Some(0)
            }
            AdjointKey::Field(field) => self.blocks.local_fields.get(&field).copied(),
            AdjointKey::Stale(version) => {
                Some(self.blocks.depth_of(self.forward.maker_of(version)))
            }
            AdjointKey::Scalar(scalar) => self.blocks.local_scalars.get(&scalar).copied(),
            AdjointKey::Result(statement) | AdjointKey::Array(statement) => {
                Some(self.blocks.depths[statement])
            }
        }
    }

    fn add_storage(
        &self,
        out: &mut ProgramWriter,
        key: AdjointKey,
        lifetime: Lifetime,
    ) -> Declared {
        let forward = self.forward;
        let (id, suffix) = match key {
            AdjointKey::Field(field) => (field, String::new()),
            AdjointKey::Stale(version) => {
                (forward.field_of(version), format!(".v{}", version.index()))
            }
            AdjointKey::Scalar(scalar) if lifetime == Lifetime::State => {
                let name = format!("{}.adjoint", forward.scalars[scalar].name);
                return Declared::Scalar(out.draft.add_state_scalar(name, zero()));
            }
            AdjointKey::Scalar(_) | AdjointKey::Result(_) => {
                return Declared::Scalar(out.draft.add_local_scalar());
            }
            AdjointKey::Array(statement) => {
                let whole = out.off_grid(forward.result_layers(statement));
                let storage = Field {
                    element: statement_precision(forward, statement).into(),
                    ..out.blank_local(whole, [false; AXES])
                };
                return Declared::Field(out.draft.add_field(storage, lifetime));
            }
        };
        let field = forward.field(id);
        let is_periodic = field.boundary.map(|boundary| boundary.is_periodic());
        let storage = Field {
            name: format!("{}{suffix}.adjoint", field.name),
            element: adjoint_precision(forward, id).into(),
            ..out.blank_local(forward.box_of_adjoint(id), is_periodic)
        };
        Declared::Field(out.draft.add_field(storage, lifetime))
    }

    fn new_accumulator(&self, out: &mut ProgramWriter, key: AdjointKey) -> Accumulator {
        let scope = self.scope_of(key);
        let lifetime = match scope {
            Some(_) => Lifetime::Local,
            None => Lifetime::State,
        };
        let storage = self.add_storage(out, key, lifetime);
        let flushed = match (lifetime, storage) {
            (Lifetime::Local, _) => Flushed::Zero,
            (_, Declared::Field(field)) => {
                Flushed::Known(out.draft.read(DraftVersion::Start(field)))
            }
            (_, Declared::Scalar(_)) => Flushed::Unobserved,
        };
        Accumulator {
            storage,
            scope,
            depth: scope.unwrap_or(0),
            flushed,
            pending_zero: None,
            pending: Vec::new(),
        }
    }

    /// An accumulator that the innermost block touches for the first time is stored before that block.
    fn touch(&mut self, out: &mut ProgramWriter, key: AdjointKey) -> &mut Accumulator {
        if !self.by_key.contains_key(&key) {
            let accumulator = self.new_accumulator(out, key);
            self.by_key.insert(key, accumulator);
        }
        let accumulator = self.by_key.get_mut(&key).expect("it was just added");
        if accumulator.depth < out.depth() {
            out.at_depth(accumulator.depth, |out| accumulator.store(out));
            accumulator.depth = out.depth();
            accumulator.flushed = Flushed::Unobserved;
        }
        accumulator
    }

    /// Makes an adjoint a part of the state, even if the step never touches it.
    pub fn declare(&mut self, out: &mut ProgramWriter, key: AdjointKey) {
        self.touch(out, key);
    }

    pub fn add(
        &mut self,
        out: &mut ProgramWriter,
        key: AdjointKey,
        contributions: impl IntoIterator<Item = Contribution>,
    ) {
        self.changed.insert(key);
        let accumulator = self.touch(out, key);
        if accumulator.pending.len() >= MAX_PENDING {
            accumulator.flush(out);
        }
        accumulator.pending.extend(contributions);
    }

    pub fn add_number(&mut self, out: &mut ProgramWriter, key: AdjointKey, value: NodeId) {
        let contribution = out.contribution(IndexBox::new(Region::EMPTY, Layers::default()), value);
        self.add(out, key, [contribution]);
    }

    /// The adjoint so far. `None` stands for 0.
    pub fn value(&mut self, out: &mut ProgramWriter, key: AdjointKey) -> Option<NodeId> {
        let accumulator = self.touch(out, key);
        accumulator.flush(out);
        accumulator.flushed_value(out)
    }

    /// Gives the adjoint so far, and makes it 0.
    pub fn take(&mut self, out: &mut ProgramWriter, key: AdjointKey) -> Option<NodeId> {
        let value = self.value(out, key);
        self.touch(out, key).flushed = Flushed::Zero;
        value
    }

    /// Whether an adjoint has been touched.
    pub fn has(&self, key: AdjointKey) -> bool {
        self.by_key.contains_key(&key)
    }

    /// As [`Accumulators::take`], but gives no storage to an adjoint that nothing was added to.
    pub fn take_if_used(&mut self, out: &mut ProgramWriter, key: AdjointKey) -> Option<NodeId> {
        if !self.has(key) {
            return None;
        }
        self.take(out, key)
    }

    /// Makes an adjoint 0 on a box. Its value has just been asked for, so nothing is pending.
    pub fn zero_box(&mut self, out: &mut ProgramWriter, key: AdjointKey, indices: IndexBox) {
        let accumulator = self.touch(out, key);
        accumulator.pending_zero = (accumulator.flushed != Flushed::Zero).then_some(indices);
    }

    /// Lets `update` emit a statement that adds to the stored field of an adjoint. It gets that field and a read of it, and
    /// gives a read of the new version.
    pub fn update_in_place(
        &mut self,
        out: &mut ProgramWriter,
        key: AdjointKey,
        update: impl FnOnce(&mut ProgramWriter, FieldId, NodeId) -> NodeId,
    ) {
        self.changed.insert(key);
        let accumulator = self.touch(out, key);
        accumulator.store(out);
        let Declared::Field(field) = accumulator.storage else {
            unreachable!("only fields are updated in place")
        };
        let old = accumulator.flushed_value(out).expect("it was just stored");
        accumulator.flushed = Flushed::Known(update(out, field, old));
    }

    pub fn take_changed(&mut self) -> BTreeSet<AdjointKey> {
        std::mem::take(&mut self.changed)
    }

    /// All points of an adjoint that exists, or `None` if it is that of a number.
    pub fn whole_box(&self, out: &ProgramWriter, key: AdjointKey) -> Option<IndexBox> {
        match self.by_key[&key].storage {
            Declared::Field(field) => Some(IndexBox::of_field(&out.draft.program.fields[field])),
            Declared::Scalar(_) => None,
        }
    }

    /// Adds the adjoint of the stale reads of a version, if there were any, to that of its field.
    pub fn merge_stale(&mut self, out: &mut ProgramWriter, version: Version) {
        let Some(mut stale) = self.by_key.remove(&AdjointKey::Stale(version)) else {
            return;
        };
        let field = self.forward.field_of(version);
        let mut contributions = Vec::new();
        if let Some(value) = stale.flushed_value(out) {
            contributions.push(Contribution {
                indices: self.forward.box_of_adjoint(field),
                value,
                precision: adjoint_precision(self.forward, field),
            });
        }
        contributions.extend(stale.pending);
        self.add(out, AdjointKey::Field(field), contributions);
    }

    /// Flushes the fields that the innermost block has touched, and that of `last` after the others.
    pub fn flush_fields(&mut self, out: &mut ProgramWriter, last: AdjointKey) {
        let mut all = Vec::from_iter(&mut self.by_key);
        all.sort_by_key(|(key, _)| **key == last);
        for (_, accumulator) in all {
            if accumulator.depth == out.depth() && matches!(accumulator.storage, Declared::Field(_))
            {
                accumulator.flush(out);
            }
        }
    }

    /// Stores what outlives the innermost block, which is about to end.
    pub fn end_block(&mut self, out: &mut ProgramWriter) {
        let depth = out.depth();
        self.by_key
            .retain(|_, accumulator| accumulator.scope.is_none_or(|scope| scope < depth));
        let mut touched = Vec::from_iter(self.by_key.values_mut());
        touched.retain(|accumulator| accumulator.depth == depth);
        // Those that are only added to go first. They read the old values of the others, which can then be overwritten
        // in place.
        touched.sort_by_key(|accumulator| match accumulator.pending_zero {
            None if accumulator.flushed != Flushed::Zero => 0,
            None => 1,
            Some(_) => 2,
        });
        for accumulator in touched {
            accumulator.store(out);
            accumulator.depth = depth.saturating_sub(1);
            accumulator.flushed = Flushed::Unobserved;
        }
    }

    /// Each part of the forward program's state that has an adjoint, with that.
    pub fn of_state(&self) -> Vec<Counterpart> {
        let mut pairs = Vec::new();
        for (key, accumulator) in &self.by_key {
            let forward = match (*key, accumulator.scope) {
                (AdjointKey::Field(field), None) => Declared::Field(field),
                (AdjointKey::Scalar(scalar), None) => Declared::Scalar(scalar),
                _ => continue,
            };
            let derived = accumulator.storage;
            pairs.push(Counterpart { forward, derived });
        }
        pairs
    }
}

impl Accumulator {
    /// `None` stands for 0.
    fn flushed_value(&mut self, out: &mut ProgramWriter) -> Option<NodeId> {
        let value = match (self.flushed, self.storage) {
            (Flushed::Zero, _) => return None,
            (Flushed::Known(value), _) => value,
            (_, Declared::Field(field)) => out.emit_for_version(Statement::Observe { field }),
            (_, Declared::Scalar(scalar)) => out.emit_for_result(Statement::Get { scalar }),
        };
        self.flushed = Flushed::Known(value);
        Some(value)
    }

    /// Writes the statements for all that is pending.
    fn flush(&mut self, out: &mut ProgramWriter) {
        if self.pending_zero.is_none() && self.pending.is_empty() {
            return;
        }
        let mut current = self.flushed_value(out);
        let mut pending_zero = self.pending_zero.take();
        let pending = std::mem::take(&mut self.pending);
        match self.storage {
            Declared::Scalar(scalar) => {
                let mut terms = Vec::from_iter(current);
                terms.extend(pending.iter().map(|contribution| contribution.value));
                let sum = out.graph().sum(&terms);
                let set = out.set(scalar, sum);
                current = Some(out.graph().result(set));
            }
            Declared::Field(field) => {
                let outer_precision = out.precision;
                for batch in batches(pending_zero, pending) {
                    out.precision = batch.precision().unwrap_or(outer_precision);
                    // The first batch covers the region that becomes 0.
                    let kept = match pending_zero.take() {
                        Some(zeroed) => {
                            zero_within(out, current, &zeroed.region, &batch.indices.region)
                        }
                        None => current,
                    };
                    let value = batch.added_to(out, kept);
                    current = Some(out.assign(field, batch.indices, value, current.is_none()));
                }
                out.precision = outer_precision;
            }
        }
        self.flushed = current.map_or(Flushed::Zero, Flushed::Known);
    }

    /// Makes the storage hold the adjoint, even if that is 0.
    fn store(&mut self, out: &mut ProgramWriter) {
        self.flush(out);
        if self.flushed == Flushed::Zero {
            self.flushed = Flushed::Known(match self.storage {
                Declared::Field(field) => out.clear(field),
                Declared::Scalar(scalar) => out.emit_for_result(Statement::Set {
                    scalar,
                    value: zero(),
                }),
            });
        }
    }
}

/// On `outer`, what is 0 within `inner` and `value` elsewhere. `None` stands for 0.
fn zero_within(
    out: &mut ProgramWriter,
    value: Option<NodeId>,
    inner: &Region,
    outer: &Region,
) -> Option<NodeId> {
    let is_inside = out.mask(inner, outer)?;
    let value = value?;
    let zero = out.graph().number(0.0);
    Some(out.graph().select(is_inside, zero, value))
}
