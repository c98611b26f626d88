//! What is known while one derived program is written. The modules round this one each add a part of the work.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::Accounts;
use super::activity::{Variable, Variables, is_assigned, is_passing};
use super::draft::{Life, Origin, zero};
use super::gather::Piece;
use super::links::{Links, Mirror, Place, Reel, Share};
use super::outline::Outline;
use super::singular::{Forms, Hazards, hazards};
use super::slopes::Slopes;
use super::spec::AdjointSpec;
use super::taping::{Kept, Site};
use super::writer::{Writer, readable};
use crate::program::{
    Declared, Dimension, Direction, Field, FieldId, Graph, Leaf, Node, NodeId, Program, Scalar,
    ScalarId, Statement, Tape, Version,
};

/// What all derived programs are made from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub forward: &'a Program,
    pub outline: &'a Outline,
    pub spec: &'a AdjointSpec,
    pub slopes: &'a Slopes,
    pub active: &'a Variables,
    pub forms: &'a Forms,
    /// The nodes that go on the tape in place of the fields that they read, each with its statement.
    pub taped_parts: &'a FxHashMap<NodeId, usize>,
}

/// An `along` block whose adjoint is being written.
pub struct Sweep {
    /// Of the forward block.
    pub axes: Vec<Direction>,
    /// What is owed to the versions that the block makes.
    pub owed: BTreeMap<Version, Vec<Piece>>,
}

pub struct Reverser<'a> {
    pub from: Sources<'a>,
    /// That of the forward program, with the slopes of its nodes added.
    pub graph: Graph,
    pub out: Writer,
    pub accounts: Accounts<'a>,
    pub sweep: Option<Sweep>,
    /// The local that holds each expression that had to be stored, as it is read.
    pub stored: FxHashMap<NodeId, NodeId>,
    pub reels: Vec<Reel>,
    pub seeds: Vec<(FieldId, Vec<Share>)>,
    pub kept: Vec<Kept>,
    /// Each with its table in the derived program.
    pub sites: Vec<(Site, FieldId)>,
    /// The nodes of the forward graph that were asked for, each with the statement that asked.
    pub asked: Vec<(NodeId, usize)>,
    /// The forward statement whose adjoint is being written.
    pub statement: usize,
    /// Why the program has no gradient.
    pub refusal: Option<String>,
    /// The numbers that went to the gradients of tables since the last probe.
    pub yielded: Vec<NodeId>,
    pub probes: Vec<(Place, ScalarId)>,
    /// The versions after the program's own.
    more_versions: Vec<Site>,
    assigned: FxHashSet<Declared>,
    copies: FxHashMap<Declared, usize>,
    primals: FxHashMap<NodeId, NodeId>,
}

impl<'a> Reverser<'a> {
    pub fn new(from: Sources<'a>) -> Reverser<'a> {
        let forward = from.forward;
        Reverser {
            from,
            graph: forward.graph.clone(),
            out: Writer::beside(forward),
            accounts: Accounts::new(forward, from.outline, &from.spec.independents),
            sweep: None,
            stored: FxHashMap::default(),
            reels: Vec::new(),
            seeds: Vec::new(),
            kept: Vec::new(),
            sites: Vec::new(),
            asked: Vec::new(),
            statement: forward.statements.len(),
            refusal: None,
            yielded: Vec::new(),
            probes: Vec::new(),
            more_versions: Vec::new(),
            assigned: forward
                .start_order
                .iter()
                .copied()
                .filter(|&own| is_assigned(forward, own))
                .collect(),
            copies: FxHashMap::default(),
            primals: FxHashMap::default(),
        }
    }

    fn own_versions(&self) -> usize {
        self.from.forward.fields.len() + self.from.forward.statements.len()
    }

    /// A name for a site in the forward graph.
    pub fn version_of(&mut self, site: Site) -> Version {
        let known = self
            .more_versions
            .iter()
            .position(|&own| own == site)
            .unwrap_or_else(|| {
                self.more_versions.push(site);
                self.more_versions.len() - 1
            });
        Version::new(self.own_versions() + known)
    }

    pub fn site_of(&self, version: Version) -> Site {
        let more = version.index().checked_sub(self.own_versions());
        more.map_or_else(
            || Site::Version(self.from.outline.resolved(version)),
            |more| self.more_versions[more],
        )
    }

    pub fn field_of(&self, version: Version) -> FieldId {
        self.site_of(version).field(self.from.forward)
    }

    pub fn is_active(&self, variable: Variable) -> bool {
        self.from.active.contains(&variable)
    }

    /// Whether the adjoint of a leaf is wanted now. Within a sweep that is only for what the sweep itself makes.
    pub fn wants(&self, leaf: Leaf) -> bool {
        let (variable, is_swept) = match leaf {
            Leaf::Read(version) => {
                let is_swept = matches!(
                    self.site_of(version),
                    Site::After { .. } | Site::Swept { .. }
                );
                (Some(Variable::field(self.field_of(version))), is_swept)
            }
            _ => (Variable::of(leaf, self.from.forward), false),
        };
        is_swept == self.sweep.is_some() && variable.is_some_and(|own| self.is_active(own))
    }

    /// Those of the nodes of an expression in the forward graph.
    pub fn hazards(&mut self, root: NodeId) -> Hazards {
        let mut forms = FxHashMap::default();
        for leaf in self.graph.leaves(root) {
            let variable = match leaf {
                Leaf::Read(version) => Some(Variable::field(self.field_of(version))),
                _ => Variable::of(leaf, self.from.forward),
            };
            forms.insert(leaf, self.from.forms.get(variable));
        }
        hazards(&mut self.graph, root, |leaf| forms[&leaf])
    }

    pub fn reel(&mut self, reel: Reel) -> usize {
        self.reels.push(reel);
        self.reels.len() - 1
    }

    /// Says what stands for the counter of a loop.
    pub fn count_with(&mut self, statement: usize, counter: NodeId) {
        self.primals.insert(self.graph.result(statement), counter);
    }

    /// The value that a node had in the forward run.
    pub fn primal(&mut self, root: NodeId) -> NodeId {
        self.asked.push((root, self.statement));
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let node = self.graph[id];
            let copy = match (node, self.from.taped_parts.get(&id)) {
                _ if self.primals.contains_key(&id) => self.primals[&id],
                (_, Some(&statement)) => self.taped(Site::Part {
                    statement,
                    node: id,
                }),
                (Node::Leaf(leaf), _) => self.primal_leaf(leaf),
                _ => match node
                    .operands()
                    .iter()
                    .find(|operand| !self.primals.contains_key(operand))
                {
                    Some(&operand) => {
                        pending.push(operand);
                        continue;
                    }
                    None => self
                        .out
                        .graph()
                        .add(node.map_operands(|operand| self.primals[&operand])),
                },
            };
            self.primals.insert(id, copy);
            pending.pop();
        }
        self.primals[&root]
    }

    pub fn is_constant(&self, field: FieldId) -> bool {
        field < self.from.forward.fields.len() && !self.assigned.contains(&Declared::Field(field))
    }

    fn primal_leaf(&mut self, leaf: Leaf) -> NodeId {
        let (forward, outline) = (self.from.forward, self.from.outline);
        let (depth, statement) = match leaf {
            Leaf::Read(version) if self.is_constant(self.field_of(version)) => {
                let copy = self.copy(Declared::Field(self.field_of(version)));
                return self.out.graph().read(Origin::Start(copy).version());
            }
            Leaf::Read(version) => return self.taped(self.site_of(version)),
            Leaf::Scalar(scalar) => (
                0,
                Statement::Get {
                    scalar: self.copy(Declared::Scalar(scalar as usize)),
                },
            ),
            Leaf::Result(result) => match forward.statements[result as usize] {
                Statement::Get { scalar }
                    if scalar < forward.scalars.len()
                        && !self.assigned.contains(&Declared::Scalar(scalar)) =>
                {
                    (
                        0,
                        Statement::Get {
                            scalar: self.copy(Declared::Scalar(scalar)),
                        },
                    )
                }
                _ => {
                    let (reel, statement) = (self.reel(Reel::Kept), result as usize);
                    self.kept.push(Kept::Result { reel, statement });
                    (
                        outline.depths[statement],
                        Statement::Tape(Tape::Recall { reel }),
                    )
                }
            },
            _ => return self.out.graph().leaf(leaf),
        };
        let id = self.out.emit_first(depth, statement);
        self.out.graph().result(id)
    }

    fn taped(&mut self, site: Site) -> NodeId {
        let (forward, depths) = (self.from.forward, &self.from.outline.depths);
        let known = self
            .sites
            .iter()
            .find(|(own, _)| *own == site)
            .map(|&(_, table)| table);
        let table = known.unwrap_or_else(|| {
            let table = self
                .out
                .draft
                .field(readable(&site.table(forward)), Life::State);
            let depth = match site {
                Site::Version(version) => {
                    forward.maker_of(version).map_or(0, |maker| depths[maker])
                }
                Site::Before { statement, .. }
                | Site::After { statement, .. }
                | Site::Swept { statement, .. }
                | Site::Part { statement, .. } => depths[statement],
            };
            self.out
                .emit_first(depth, Statement::Tape(Tape::Turn { table }));
            self.sites.push((site, table));
            table
        });
        self.out.graph().read(Origin::Start(table).version())
    }

    fn is_computed_over_time(&self, declared: Declared) -> bool {
        matches!(declared, Declared::Field(field) if self.from.forward.fields[field].has(Dimension::Time))
            && !self.from.spec.loaded.contains(&declared)
    }

    /// The number of a constant's copy. A table that is computed over `t` is computed again.
    fn copy(&mut self, declared: Declared) -> usize {
        if let Some(&copy) = self.copies.get(&declared) {
            return copy;
        }
        let copy = match declared {
            Declared::Scalar(scalar) => {
                let name = self.from.forward.scalars[scalar].name.clone();
                self.out.draft.scalar(
                    Scalar {
                        name,
                        start: zero(),
                        reduced: None,
                    },
                    Life::State,
                )
            }
            Declared::Field(field) => {
                let mut field = readable(&self.from.forward.fields[field]);
                if self.is_computed_over_time(declared) {
                    field.start.redirect_reads(|read| {
                        Version::new(self.copy(Declared::Field(read.index())))
                    });
                    field.start.map_leaves(|leaf| {
                        leaf.scalar().map_or(leaf, |scalar| {
                            Leaf::Scalar(self.copy(Declared::Scalar(scalar)) as u32)
                        })
                    });
                } else {
                    field = Field {
                        start: zero(),
                        start_region: None,
                        ..field
                    };
                }
                self.out.draft.field(field, Life::State)
            }
        };
        self.copies.insert(declared, copy);
        copy
    }

    /// An expression with the derivatives of a start value, if that is computed from something active.
    pub fn start_value(&mut self, declared: Declared) -> Option<NodeId> {
        Some(
            self.from
                .slopes
                .of_start
                .get(&declared)?
                .expression(&mut self.graph),
        )
    }

    /// Whether the reads of a field hand their adjoints on at once, and not to a field.
    pub fn has_no_account(&self, field: FieldId) -> bool {
        let field = self.from.forward.field(field);
        field.point_set().is_some() || is_passing(field) && !field.axes().contains(&true)
    }

    /// `tapes` of the links have only the tables of the derived program so far, and those are in `backward`.
    pub fn finish(mut self) -> (Program, Links) {
        self.accounts.end_block(&mut self.out);
        let copied = self
            .from
            .forward
            .start_order
            .iter()
            .filter(|&&own| !self.is_computed_over_time(own));
        let pair = |&own: &Declared| match own {
            Declared::Field(_) => Some([own, Declared::Field(*self.copies.get(&own)?)]),
            Declared::Scalar(_) => Some([own, Declared::Scalar(*self.copies.get(&own)?)]),
        };
        let copies = copied.filter_map(pair).collect();
        let mut mirror = Mirror {
            copies,
            adjoints: self.accounts.of_state(),
            probes: self.probes,
        };
        let order = self.out.close();
        let (program, numbering) = self.out.draft.finish(&order);
        mirror
            .copies
            .iter_mut()
            .chain(&mut mirror.adjoints)
            .for_each(|[_, own]| *own = numbering.of(*own));
        for (_, scalar) in &mut mirror.probes {
            *scalar = numbering.scalars[*scalar];
        }
        let tapes = self
            .sites
            .iter()
            .map(|&(_, table)| [numbering.fields[table]; 2])
            .collect();
        let seeds = self
            .seeds
            .into_iter()
            .map(|(table, shares)| (numbering.fields[table], shares))
            .collect();
        (
            program,
            Links {
                tapes,
                reels: self.reels,
                seeds,
                backward: mirror,
                ..Links::default()
            },
        )
    }
}
