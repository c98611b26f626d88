//! The adjoints of sources and receivers, which are receivers and sources.

use super::draft::{Life, Origin};
use super::links::{Reel, Share, Yield};
use super::reverser::Reverser;
use super::term::Term;
use crate::program::{
    Declared, Dimension, Field, FieldId, Leaf, Node, NodeId, Offset, Offsets, Operation,
    PointSetId, Statement, Tape,
};
use crate::region::{AXES, Axis, Region};

#[derive(Clone, Copy)]
pub struct Points {
    pub set: PointSetId,
    pub within: Region,
}

impl Reverser<'_> {
    /// A table that the host fills with the adjoint of a sample.
    pub fn seed_at_points(&mut self, set: PointSetId, shares: &[Share]) -> NodeId {
        let forward = self.from.forward;
        let name = format!("{}.adjoint", forward.records[shares[0].record].name);
        let dimensions = vec![Dimension::Time, Dimension::Points(set)];
        let table = Field {
            name,
            dimensions,
            is_table: true,
            ..forward.blank_field(forward.grid.size)
        };
        let table = self.out.draft.field(table, Life::State);
        self.seeds.push((table, shares.to_vec()));
        self.out.graph().read(Origin::Start(table).version())
    }

    /// `seed` is the adjoint of `root` at each corner of each point, but for the corner's weight.
    pub fn pull_at_points(&mut self, root: NodeId, seed: NodeId, points: Points) {
        for (input, slope) in self.slopes_of(root) {
            let slope = self.primal(slope);
            let owed = self.out.graph().chained(seed, slope);
            let (leaf, offsets) = if let Node::Shift(read, by) = self.graph[input] {
                (read, by)
            } else {
                (input, Offsets::NONE)
            };
            let Node::Leaf(Leaf::Read(version)) = self.graph[leaf] else {
                let sample = self.sample(owed, points);
                let total = self.out.graph().result(sample);
                self.reach_number(leaf, total);
                continue;
            };
            let id = self.field_of(version);
            let axes = self.from.forward.field(id).axes();
            let is_shifted = Axis::all().any(|axis| axes[axis] && offsets.0[axis] != Offset::By(0));
            if self.has_no_account(id) {
                self.reach_table_at_points(id, is_shifted.then_some(offsets), owed, points);
            } else if is_shifted
                || !self
                    .from
                    .forward
                    .field(id)
                    .region()
                    .contains(&points.within)
            {
                let local = self
                    .out
                    .local(self.from.forward.size_round(&points.within), [false; AXES]);
                self.out.clear(local);
                let spread = self.inject(local, owed, points);
                self.pull(input, Term::on(points.within, spread));
            } else {
                let key = self.key_of(version);
                let field = self.accounts.stored(&mut self.out, key);
                let made = self.inject(field, owed, points);
                self.accounts.made(&mut self.out, key, made);
            }
        }
    }

    fn inject(&mut self, field: FieldId, value: NodeId, Points { set, within }: Points) -> NodeId {
        self.out.make(Statement::OnGrid(Operation::Inject {
            field,
            set,
            within,
            value,
        }))
    }

    fn sample(&mut self, value: NodeId, Points { set, within }: Points) -> usize {
        self.out.emit(Statement::OnGrid(Operation::Sample {
            set,
            within,
            value,
            every: 1,
        }))
    }

    /// Along each axis of the table, a point's two corners are told apart by their parity.
    fn reach_table_at_points(
        &mut self,
        table: FieldId,
        offsets: Option<Offsets>,
        owed: NodeId,
        points: Points,
    ) {
        let (field, order) = (
            &self.from.forward.fields[table],
            self.from.forward.grid.declared_order(),
        );
        let has = order.map(|axis| field.axes()[axis]);
        let parities =
            (0..1 << AXES).map(|bits: usize| std::array::from_fn(|place| bits >> place & 1 == 1));
        let is_asked = self
            .from
            .spec
            .independents
            .contains(&Declared::Field(table));
        for is_odd in parities
            .filter(|is_odd: &[bool; AXES]| is_asked && (0..AXES).all(|at| has[at] || !is_odd[at]))
        {
            let graph = self.out.graph();
            let is_corner = (0..AXES).filter(|&at| has[at]).fold(None, |all, at| {
                let own = graph.congruent(order[at], is_odd[at].into(), 2);
                graph.both(all, Some(own))
            });
            let value = graph.only_where(is_corner, owed);
            let statement = self.sample(value, points);
            self.yielded.push(self.out.graph().result(statement));
            let offsets = offsets.unwrap_or(Offsets::NONE);
            let offsets = Offsets(order.map(|axis| offsets.0[axis]));
            let reel = self.reel(Reel::Yield(Yield {
                table,
                set: Some(points.set),
                is_odd,
                offsets,
            }));
            self.out
                .emit(Statement::Tape(Tape::Keep { reel, statement }));
        }
        match self.start_value(Declared::Field(table)) {
            Some(_)
                if offsets.is_some()
                    || field
                        .start_region
                        .is_some_and(|own| !own.contains(&points.within)) =>
            {
                self.refusal = Some(format!(
                    "cannot differentiate through the start value of `{}`, a table over both a point set and an axis \
                     that is read or computed at an offset; load it, or ask for its own derivative alone",
                    field.name
                ));
            }
            Some(value) => self.pull_at_points(value, owed, points),
            None => {}
        }
    }
}
