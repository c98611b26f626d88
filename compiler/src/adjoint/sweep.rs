//! The adjoint of an `along` block: a block that goes the other way.
//!
//! A read in the block sees the last values of the planes before its own, the first values of those after it, and on its
//! own plane what the statements before it left. With a name for each of these over the whole field, the block is a set
//! of equations, and each assignment's adjoint gathers from planes that the backward block has already done.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::accounts::Key;
use super::activity::Variable;
use super::draft::Origin;
use super::gather::{Piece, batches};
use super::reverser::{Reverser, Sweep};
use super::taping::Site;
use super::term::Term;
use crate::program::{
    Beyond, Direction, FieldId, Leaf, Node, NodeId, Offsets, Op, Operation, Statement, Version,
};
use crate::region::Region;

#[derive(Clone, Copy)]
struct Assignment {
    statement: usize,
    field: FieldId,
    region: Region,
    value: NodeId,
}

struct Block<'a> {
    opener: usize,
    end: usize,
    axes: &'a [Direction],
    assignments: Vec<Assignment>,
}

impl Block<'_> {
    fn of(&self, field: FieldId) -> impl DoubleEndedIterator<Item = &Assignment> {
        self.assignments
            .iter()
            .filter(move |own| own.field == field)
    }

    /// What a field holds on each plane once the statements up to this one have run there.
    fn site(&self, field: FieldId, statement: usize) -> Site {
        match self.of(field).rfind(|own| own.statement <= statement) {
            None => Site::Before {
                statement: self.opener,
                field,
            },
            Some(_) if self.of(field).all(|own| own.statement <= statement) => Site::After {
                statement: self.end,
                field,
            },
            Some(own) => Site::Swept {
                statement: own.statement,
                opener: self.opener,
                end: self.end,
            },
        }
    }
}

impl Reverser<'_> {
    /// `statements` go from the `Along` to its `End`.
    pub fn reverse_sweep(&mut self, statements: Range<usize>) {
        let all = &self.from.forward.statements;
        let Statement::Along { axes } = &all[statements.start] else {
            unreachable!("the block opens with `along`")
        };
        let assignment = |statement| match all[statement] {
            Statement::OnGrid(Operation::Assign {
                field,
                region,
                value,
                ..
            }) => Some(Assignment {
                statement,
                field,
                region,
                value,
            }),
            _ => None,
        };
        let assignments = statements.clone().filter_map(assignment).collect();
        let block = Block {
            opener: statements.start,
            end: statements.end - 1,
            axes,
            assignments,
        };
        let mut active = block.assignments.clone();
        active.retain(|own| self.is_active(Variable::field(own.field)));
        active
            .iter_mut()
            .for_each(|own| own.value = self.over_whole_fields(&block, own));

        let adjoints: Vec<_> = active
            .iter()
            .map(|own| self.adjoint_before(&block, own))
            .collect();
        self.sweep_back(&block, &active, &adjoints);
        let seeds: Vec<_> = adjoints
            .iter()
            .map(|&field| self.out.make(Statement::Observe { field }))
            .collect();
        for (own, &seed) in active.iter().zip(&seeds) {
            if block
                .of(own.field)
                .all(|other| other.statement >= own.statement)
            {
                let outside = self.outside(own, seed);
                self.accounts
                    .add(&mut self.out, Key::Field(own.field), outside);
            }
        }
        for (own, &seed) in active.iter().zip(&seeds) {
            self.statement = own.statement;
            self.pull(own.value, Term::on(own.region, seed));
            self.probe_statement(own.statement);
        }
        statements
            .filter(|&own| matches!(all[own], Statement::Get { .. }))
            .for_each(|get| self.reverse_statement(get));
    }

    /// What an assignment's adjoint owes to the values before it, which it leaves outside its region.
    fn outside(&self, own: &Assignment, value: NodeId) -> Vec<Piece> {
        let rest = self
            .from
            .forward
            .field(own.field)
            .region()
            .without(&own.region);
        rest.into_iter()
            .map(|region| Piece { region, value })
            .collect()
    }

    /// A local for the adjoint of what an assignment leaves. That of a field's last one starts with the field's own.
    fn adjoint_before(&mut self, block: &Block, own: &Assignment) -> FieldId {
        let field = self.from.forward.field(own.field);
        let local = self
            .out
            .local(field.size, field.boundary.map(|own| own.is_periodic()));
        let is_last = matches!(block.site(own.field, own.statement), Site::After { .. });
        match is_last
            .then(|| self.accounts.take(&mut self.out, Key::Field(own.field)))
            .flatten()
        {
            Some(value) => self.out.assign(local, field.region(), value, true),
            None => self.out.clear(local),
        };
        local
    }

    fn sweep_back(&mut self, block: &Block, active: &[Assignment], adjoints: &[FieldId]) {
        self.sweep = Some(Sweep {
            axes: block.axes.to_vec(),
            owed: BTreeMap::new(),
        });
        let (mut sums, mut passed) = (Vec::new(), Vec::new());
        for (own, &adjoint) in active.iter().zip(adjoints) {
            self.statement = own.statement;
            self.out.open();
            let seed = self.out.graph().read(Origin::Present(adjoint).version());
            self.pull(own.value, Term::on(own.region, seed));
            sums.push(self.out.close());
            passed.push((
                block.site(own.field, own.statement - 1),
                self.outside(own, seed),
            ));
        }
        let mut owed = self.sweep.take().expect("it was just begun").owed;
        passed.into_iter().for_each(|(site, pieces)| {
            owed.entry(self.version_of(site))
                .or_default()
                .extend(pieces)
        });

        self.out.open();
        for ((own, &adjoint), sums) in active.iter().zip(adjoints).zip(sums).rev() {
            let pieces = owed
                .remove(&self.version_of(block.site(own.field, own.statement)))
                .unwrap_or_default();
            let old = self.out.graph().read(Origin::Present(adjoint).version());
            for batch in batches(None, pieces) {
                let value = batch.added_to(&mut self.out, Some(old));
                self.out.assign(adjoint, batch.region, value, false);
            }
            self.out.place(sums);
        }
        let body = self.out.close();
        if !body.is_empty() {
            let axes = block
                .axes
                .iter()
                .map(|&own| Direction {
                    descends: !own.descends,
                    ..own
                })
                .collect();
            self.out.emit(Statement::Along { axes });
            self.place_in_order(body);
            self.out.emit(Statement::End);
        }
    }

    /// Makes each statement read the latest version of each field.
    fn place_in_order(&mut self, statements: Vec<usize>) {
        let mut latest = FxHashMap::default();
        for id in statements {
            let mut operation = *self.out.draft.program.statements[id]
                .operation()
                .expect("a sweep only assigns");
            let present = |leaf| match leaf {
                Leaf::Read(version) if let Origin::Present(field) = Origin::of(version) => {
                    Some(field)
                }
                _ => None,
            };
            for field in self
                .out
                .graph()
                .leaves(operation.value())
                .filter_map(present)
                .collect::<Vec<_>>()
            {
                latest
                    .entry(field)
                    .or_insert_with(|| self.out.emit(Statement::Observe { field }));
            }
            let read = |leaf| {
                present(leaf).map_or(leaf, |field| {
                    Leaf::Read(Origin::Made(latest[&field]).version())
                })
            };
            *operation.value_mut() = self.out.graph().with_leaves(operation.value(), read);
            self.out.draft.program.statements[id] = Statement::OnGrid(operation);
            self.out.place([id]);
            latest.extend(operation.target().map(|field| (field, id)));
        }
    }

    /// The value of an assignment, with each read of what the block has stored made a read of a site.
    fn over_whole_fields(&mut self, block: &Block, own: &Assignment) -> NodeId {
        let forward = self.from.forward;
        let is_inside = |version| {
            forward
                .maker_of(version)
                .is_some_and(|maker| maker > block.opener)
        };
        let inside = self.graph.reaching(
            own.value,
            |leaf| matches!(leaf, Leaf::Read(version) if is_inside(version)),
        );
        let (mut done, mut pending) = (FxHashMap::default(), vec![(own.value, Offsets::NONE)]);
        while let Some(&(id, at)) = pending.last() {
            let node = self.graph[id];
            let inner = if let Node::Shift(_, by) = node {
                at.try_then(by)
            } else {
                Some(at)
            };
            let value = match (node, inner) {
                _ if !inside.contains(&id) => self.graph.shifted(id, at),
                (_, None) => {
                    self.refusal = Some(
                        "cannot differentiate an `along` block that nests a factor in a divisor"
                            .into(),
                    );
                    self.graph.number(0.0)
                }
                (Node::Leaf(Leaf::Read(version)), _) => {
                    self.seen(block, own.region, version, at, 0)
                }
                (_, Some(inner)) => {
                    match node
                        .operands()
                        .iter()
                        .find(|&&operand| !done.contains_key(&(operand, inner)))
                    {
                        Some(&operand) => {
                            pending.push((operand, inner));
                            continue;
                        }
                        None if let Node::Shift(operand, _) = node => done[&(operand, inner)],
                        None => self
                            .graph
                            .add(node.map_operands(|operand| done[&(operand, inner)])),
                    }
                }
            };
            done.insert((id, at), value);
            pending.pop();
        }
        done[&(own.value, Offsets::NONE)]
    }

    /// What a read gives from the points whose first `same` swept coordinates are those of the point that it takes.
    fn seen(
        &mut self,
        block: &Block,
        region: Region,
        version: Version,
        offsets: Offsets,
        same: usize,
    ) -> NodeId {
        let (id, maker) = (
            self.field_of(version),
            self.from
                .forward
                .maker_of(version)
                .expect("the block makes it"),
        );
        let read = |this: &mut Self, statement| {
            let version = this.version_of(block.site(id, statement));
            let read = this.graph.read(version);
            this.graph.shifted(read, offsets)
        };
        let Some(&direction) = block
            .axes
            .get(same)
            .filter(|_| block.of(id).next().is_some())
        else {
            return read(self, maker);
        };
        let (axis, field) = (direction.axis, self.from.forward.field(id));
        let mut runs: Vec<(i64, Ordering)> = Vec::new();
        for index in region.lo[axis]..region.hi[axis] {
            let taken = offsets.0[axis].of(index);
            let source = field.boundary[axis]
                .at(taken, field.size[axis])
                .and_then(Beyond::point)
                .unwrap_or(taken);
            let order = (direction.sign() * (source - index)).cmp(&0);
            runs.extend(
                runs.last()
                    .is_none_or(|&(_, last)| last != order)
                    .then_some((index, order)),
            );
        }
        let mut value = None;
        for (first, order) in runs {
            let own = match order {
                Ordering::Less => read(self, block.end),
                Ordering::Equal => self.seen(block, region, version, offsets, same + 1),
                Ordering::Greater => read(self, block.opener),
            };
            let choice = value.map(|earlier| [self.graph.before(axis, first), earlier, own]);
            value = Some(choice.map_or(own, |choice| self.graph.apply(Op::Select, &choice)));
        }
        value.expect("a region is not empty")
    }
}
