//! The adjoints of fields and numbers while the backward program is written.
//!
//! What is added to one is only noted, and written when its value is needed or a block begins or ends. So the reads of
//! several statements are gathered in one sweep, and a copy costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntityRef;

use super::draft::{Life, Origin, zero};
use super::gather::{Piece, batches};
use super::outline::Outline;
use super::writer::Writer;
use crate::program::{
    Declared, Dimension, FieldId, NodeId, Op, Program, Scalar, ScalarId, Statement, Version,
};
use crate::region::{AXES, Point, Region, by_axis};

/// Each piece keeps alive what it reads, so only so many wait.
const MAX_WAITING: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// What the field holds at this place of the step.
    Field(FieldId),
    /// A version that is read after its field was assigned. It joins the field's where it was made.
    Stale(Version),
    Scalar(ScalarId),
    Result(usize),
}

/// What the field or scalar of an account holds.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// Anything, in place of 0.
    Nothing,
    Known(NodeId),
    /// It depends on the way that the step took.
    Unseen,
}

struct Account {
    own: Declared,
    /// The depth of the block that it ends with, unless it is a part of the state.
    scope: Option<usize>,
    /// That of the block which the rest is about.
    depth: usize,
    held: Held,
    /// Where the field is to count as 0.
    hole: Option<Region>,
    /// Those of a number have no region.
    pieces: Vec<Piece>,
}

pub struct Accounts<'a> {
    forward: &'a Program,
    outline: &'a Outline,
    /// The tables over `t` whose adjoints the host takes after each step.
    taken: &'a [Declared],
    all: BTreeMap<Key, Account>,
    /// Those that were added to since they were last asked for.
    changed: BTreeSet<Key>,
}

/// The size of a field's adjoint. On an axis that a table lacks it has room for any statement that reads the table.
pub fn size_of_adjoint(forward: &Program, field: FieldId) -> Point {
    let (own, largest) = (forward.field(field), forward.largest_size());
    by_axis(|axis| {
        if own.axes()[axis] {
            own.size[axis]
        } else {
            largest[axis]
        }
    })
}

impl<'a> Accounts<'a> {
    pub fn new(forward: &'a Program, outline: &'a Outline, taken: &'a [Declared]) -> Accounts<'a> {
        Accounts {
            forward,
            outline,
            taken,
            all: BTreeMap::new(),
            changed: BTreeSet::new(),
        }
    }

    fn open(&self, out: &mut Writer, key: Key) -> Account {
        let (forward, outline) = (self.forward, self.outline);
        let scope = match key {
            Key::Field(id)
                if forward.field(id).has(Dimension::Time)
                    && !self.taken.contains(&Declared::Field(id)) =>
            {
                Some(0)
            }
            Key::Field(id) => outline.local_fields.get(&id).copied(),
            Key::Stale(version) => Some(
                forward
                    .maker_of(version)
                    .map_or(0, |maker| outline.depths[maker]),
            ),
            Key::Scalar(id) => outline.local_scalars.get(&id).copied(),
            Key::Result(statement) => Some(outline.depths[statement]),
        };
        let life = if scope.is_some() {
            Life::Local
        } else {
            Life::State
        };
        let mut field = |id: FieldId, suffix: String| {
            let (name, is_ring) = (
                &forward.field(id).name,
                forward.field(id).boundary.map(|own| own.is_periodic()),
            );
            Declared::Field(out.field(
                format!("{name}{suffix}.adjoint"),
                size_of_adjoint(forward, id),
                is_ring,
                life,
            ))
        };
        let own = match key {
            Key::Field(id) => field(id, String::new()),
            Key::Stale(version) => {
                field(forward.field_of(version), format!(".v{}", version.index()))
            }
            Key::Scalar(id) if life == Life::State => {
                let name = format!("{}.adjoint", forward.scalars[id].name);
                Declared::Scalar(out.draft.scalar(
                    Scalar {
                        name,
                        start: zero(),
                        reduced: None,
                    },
                    life,
                ))
            }
            Key::Scalar(_) | Key::Result(_) => Declared::Scalar(out.draft.local_scalar()),
        };
        let held = match (own, life) {
            (_, Life::Local) => Held::Nothing,
            (Declared::Field(field), _) => {
                Held::Known(out.graph().read(Origin::Start(field).version()))
            }
            (Declared::Scalar(_), _) => Held::Unseen,
        };
        Account {
            own,
            scope,
            depth: scope.unwrap_or(0),
            held,
            hole: None,
            pieces: Vec::new(),
        }
    }

    /// An account that the innermost block touches for the first time is settled before that block.
    fn get(&mut self, out: &mut Writer, key: Key) -> &mut Account {
        if !self.all.contains_key(&key) {
            let account = self.open(out, key);
            self.all.insert(key, account);
        }
        let account = self.all.get_mut(&key).expect("it was just opened");
        if account.depth < out.depth {
            let depth = std::mem::replace(&mut out.depth, account.depth);
            account.store(out);
            (out.depth, account.depth, account.held) = (depth, depth, Held::Unseen);
        }
        account
    }

    /// Makes an adjoint a part of the state, even if the step never touches it.
    pub fn declare(&mut self, out: &mut Writer, key: Key) {
        self.get(out, key);
    }

    pub fn add(&mut self, out: &mut Writer, key: Key, pieces: impl IntoIterator<Item = Piece>) {
        self.changed.insert(key);
        let account = self.get(out, key);
        if account.pieces.len() >= MAX_WAITING {
            account.settle(out);
        }
        account.pieces.extend(pieces);
    }

    pub fn add_number(&mut self, out: &mut Writer, key: Key, value: NodeId) {
        self.add(
            out,
            key,
            [Piece {
                region: Region::EMPTY,
                value,
            }],
        );
    }

    /// The adjoint so far, unless it is 0.
    pub fn value(&mut self, out: &mut Writer, key: Key) -> Option<NodeId> {
        let account = self.get(out, key);
        account.settle(out);
        account.held(out)
    }

    /// Gives the adjoint so far, and makes it 0.
    pub fn take(&mut self, out: &mut Writer, key: Key) -> Option<NodeId> {
        let value = self.value(out, key);
        self.get(out, key).held = Held::Nothing;
        value
    }

    /// Makes an adjoint that was just read 0 on a region.
    pub fn cut_out(&mut self, out: &mut Writer, key: Key, region: Region) {
        let account = self.get(out, key);
        account.hole = Some(region).filter(|_| account.held != Held::Nothing);
    }

    /// The field of an adjoint, with its value stored, so that a statement can add to it. `made` must follow.
    pub fn stored(&mut self, out: &mut Writer, key: Key) -> FieldId {
        let account = self.get(out, key);
        account.store(out);
        let Declared::Field(field) = account.own else {
            unreachable!("only fields are added to at points")
        };
        field
    }

    pub fn made(&mut self, out: &mut Writer, key: Key, value: NodeId) {
        self.changed.insert(key);
        self.get(out, key).held = Held::Known(value);
    }

    pub fn take_changed(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.changed)
    }

    /// That of an open account, unless it is a number's.
    pub fn region(&self, out: &Writer, key: Key) -> Option<Region> {
        match self.all[&key].own {
            Declared::Field(field) => Some(out.draft.program.fields[field].region()),
            Declared::Scalar(_) => None,
        }
    }

    /// Adds the adjoint of a version that was read late, if it was, to that of its field.
    pub fn join(&mut self, out: &mut Writer, version: Version) {
        let Some(mut stale) = self.all.remove(&Key::Stale(version)) else {
            return;
        };
        let field = self.forward.field_of(version);
        let region = Region::of_size(size_of_adjoint(self.forward, field));
        let held = stale.held(out).map(|value| Piece { region, value });
        self.add(out, Key::Field(field), held.into_iter().chain(stale.pieces));
    }

    /// Writes what waits in the fields of the innermost block, those of `last` last.
    pub fn settle_fields(&mut self, out: &mut Writer, last: Key) {
        let mut waiting: Vec<_> = self
            .all
            .iter_mut()
            .filter(|(_, own)| own.depth == out.depth)
            .collect();
        waiting.sort_by_key(|(key, _)| **key == last);
        waiting
            .into_iter()
            .filter(|(_, own)| matches!(own.own, Declared::Field(_)))
            .for_each(|(_, own)| own.settle(out));
    }

    /// Stores what outlives the innermost block, which is about to end.
    pub fn end_block(&mut self, out: &mut Writer) {
        let depth = out.depth;
        self.all
            .retain(|_, account| account.scope.is_none_or(|scope| scope < depth));
        // What only adds reads the old values of what is replaced, which can then happen in place.
        let mut touched: Vec<_> = self
            .all
            .values_mut()
            .filter(|account| account.depth == depth)
            .collect();
        touched.sort_by_key(|account| {
            (
                account.hole.is_some() || account.held == Held::Nothing,
                account.hole.is_some(),
            )
        });
        for account in touched {
            account.store(out);
            (account.depth, account.held) = (depth.saturating_sub(1), Held::Unseen);
        }
    }

    /// Each part of the forward program's state that has an adjoint, with that.
    pub fn of_state(&self) -> Vec<[Declared; 2]> {
        let pair = |(key, account): (&Key, &Account)| match *key {
            Key::Field(field) if account.scope.is_none() => {
                Some([Declared::Field(field), account.own])
            }
            Key::Scalar(scalar) if account.scope.is_none() => {
                Some([Declared::Scalar(scalar), account.own])
            }
            _ => None,
        };
        self.all.iter().filter_map(pair).collect()
    }
}

impl Account {
    fn held(&mut self, out: &mut Writer) -> Option<NodeId> {
        let value = match (self.held, self.own) {
            (Held::Nothing, _) => return None,
            (Held::Known(value), _) => value,
            (Held::Unseen, Declared::Field(field)) => out.make(Statement::Observe { field }),
            (Held::Unseen, Declared::Scalar(scalar)) => out.compute(Statement::Get { scalar }),
        };
        self.held = Held::Known(value);
        Some(value)
    }

    /// Writes the hole and the pieces.
    fn settle(&mut self, out: &mut Writer) {
        if self.hole.is_none() && self.pieces.is_empty() {
            return;
        }
        let (mut old, mut hole, pieces) = (
            self.held(out),
            self.hole.take(),
            std::mem::take(&mut self.pieces),
        );
        match self.own {
            Declared::Scalar(scalar) => {
                let sum = out.graph().sum(
                    old.into_iter()
                        .chain(pieces.iter().map(|piece| piece.value)),
                );
                old = Some(out.compute(Statement::Set {
                    scalar,
                    value: out.formula(sum),
                }));
            }
            Declared::Field(field) => {
                for batch in batches(hole, pieces) {
                    let kept = match hole.take() {
                        None => old,
                        Some(hole) => out
                            .within(&hole, Some(&batch.region), [false; AXES])
                            .zip(old)
                            .map(|(inside, old)| {
                                let zero = out.graph().number(0.0);
                                out.graph().apply(Op::Select, &[inside, zero, old])
                            }),
                    };
                    let value = batch.added_to(out, kept);
                    old = Some(out.assign(field, batch.region, value, old.is_none()));
                }
            }
        }
        self.held = old.map_or(Held::Nothing, Held::Known);
    }

    /// Makes the field or scalar hold the adjoint, even if that is 0.
    fn store(&mut self, out: &mut Writer) {
        self.settle(out);
        if self.held == Held::Nothing {
            self.held = Held::Known(match self.own {
                Declared::Field(field) => out.clear(field),
                Declared::Scalar(scalar) => out.compute(Statement::Set {
                    scalar,
                    value: zero(),
                }),
            });
        }
    }
}
