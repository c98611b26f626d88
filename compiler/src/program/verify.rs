//! Checks what later passes rely on in a program, without the checker's own summaries:
//!
//! - Blocks are balanced, and `Leave` stands in a loop.
//! - A version or a result is used only after its statement, and within that statement's block.
//! - Regions are on their targets, and every read from them is possible.
//! - Each kind of expression has only its own kinds of leaves.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::declaration::{Declared, Dimension, Field};
use super::formula::Formula;
use super::graph::{Leaf, Node, NodeId};
use super::statement::{Operation, Statement, Tape};
use super::whole::Program;
use crate::region::{Axis, Region};
use crate::verifier::{Verdict, ensure};

/// Nested stages can be read at very many offsets, of which only so many are followed.
const MAX_VISITS: usize = 20_000;
/// The language allows 64. An adjoint reaches there and back, and a little further.
const MAX_BEYOND_EDGE: i64 = 256;

impl Program {
    pub fn verify(&self) -> Verdict {
        ensure!(!self.grid.region().is_empty(), "the grid is empty");
        for field in self.fields.iter().chain(&self.locals) {
            let is_sound = |axis| {
                field.size[axis] == self.grid.size[axis]
                    || field.axes()[axis] && field.size[axis] > 0
            };
            ensure!(
                Axis::all().all(is_sound),
                "{} has the size {:?}",
                field.name,
                field.size
            );
        }
        self.verify_start_values()?;
        let mut scope = Scope {
            program: self,
            open: Vec::new(),
            is_visible: Vec::new(),
        };
        for (index, statement) in self.statements.iter().enumerate() {
            scope
                .statement(statement)
                .map_err(|violation| format!("s{index}: {violation}"))?;
        }
        ensure!(scope.open.is_empty(), "a block is not closed");
        for record in &self.records {
            for leaf in record
                .value
                .leaves()
                .filter(|&leaf| leaf != Leaf::PointIndex || record.set.is_none())
            {
                scope
                    .uniform(leaf, record.every, record.set)
                    .map_err(|violation| format!("{}: {violation}", record.name))?;
            }
        }
        for (until, leaf) in self
            .until
            .iter()
            .flat_map(|until| until.condition.leaves().map(move |leaf| (until, leaf)))
        {
            let is_known = match leaf {
                Leaf::Record(record) => {
                    until.records.contains(&(record as usize))
                        && self.records[record as usize].set.is_none()
                }
                Leaf::Scalar(scalar) => (scalar as usize) < self.scalars.len(),
                _ => matches!(leaf, Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time),
            };
            ensure!(is_known, "`until` has {leaf:?}");
        }
        Ok(())
    }

    fn verify_start_values(&self) -> Verdict {
        let (mut fields, mut scalars) = (
            vec![false; self.fields.len()],
            vec![false; self.scalars.len()],
        );
        for &declared in &self.start_order {
            let (name, formula, region, field) = match declared {
                Declared::Field(id) => {
                    let field = &self.fields[id];
                    let region = field.start_region.unwrap_or(field.region());
                    ensure!(
                        field.region().contains(&region),
                        "{} starts on {region}",
                        field.name
                    );
                    (&field.name, &field.start, region, Some(field))
                }
                Declared::Scalar(id) => {
                    let scalar = &self.scalars[id];
                    (
                        &scalar.name,
                        &scalar.start,
                        scalar
                            .reduced
                            .map_or(self.grid.region(), |(_, region)| region),
                        None,
                    )
                }
            };
            self.verify_start(formula, region, field, (&fields, &scalars))
                .map_err(|violation| format!("the start value of {name}: {violation}"))?;
            match declared {
                Declared::Field(id) => fields[id] = true,
                Declared::Scalar(id) => scalars[id] = true,
            }
        }
        ensure!(
            !fields.contains(&false) && !scalars.contains(&false),
            "a start value is never computed"
        );
        Ok(())
    }

    /// `fields` and `scalars` say which are computed by now. A field over `t` is computed after all the others.
    fn verify_start(
        &self,
        formula: &Formula,
        region: Region,
        of: Option<&Field>,
        (fields, scalars): (&[bool], &[bool]),
    ) -> Verdict {
        let is_over_time = of.is_some_and(|field| field.has(Dimension::Time));
        for leaf in formula.leaves() {
            let is_known = match (leaf, formula.read(leaf)) {
                (_, Some((version, offsets))) => {
                    let (id, read) = (version.index(), &self.fields[version.index()]);
                    possible(read, &offsets.reach(&region))?;
                    (fields[id] || is_over_time && !read.has(Dimension::Time))
                        && !(is_over_time && self.is_assigned(id))
                }
                (Leaf::Scalar(scalar), _) => is_over_time || scalars[scalar as usize],
                (Leaf::Coordinate(axis), _) => {
                    of.is_none_or(|field| field.has(Dimension::Axis(axis)))
                }
                (Leaf::Time, _) => is_over_time,
                (Leaf::PointIndex, _) => of.is_some_and(|field| field.point_set().is_some()),
                _ => !matches!(leaf, Leaf::Uniform(_) | Leaf::Result(_) | Leaf::Record(_)),
            };
            ensure!(is_known, "it has {leaf:?}");
        }
        Ok(())
    }
}

fn possible(field: &Field, read: &Region) -> Verdict {
    for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
        let ends = [field.boundary[axis].low, field.boundary[axis].high];
        let [below, above] = ends.map(|mode| mode.map_or(0, |_| MAX_BEYOND_EDGE));
        ensure!(
            -below <= read.lo[axis] && read.hi[axis] <= field.size[axis] + above,
            "{} is read on {read}",
            field.name
        );
    }
    Ok(())
}

struct Scope<'a> {
    program: &'a Program,
    /// The statements that opened the present blocks.
    open: Vec<usize>,
    /// For each statement so far, whether its block is still open.
    is_visible: Vec<bool>,
}

impl Scope<'_> {
    fn statement(&mut self, statement: &Statement) -> Verdict {
        let (program, index) = (self.program, self.is_visible.len());
        statement
            .formula()
            .into_iter()
            .flat_map(Formula::leaves)
            .try_for_each(|leaf| self.uniform(leaf, 1, None))?;
        self.is_visible.push(false);
        let is_swept = self
            .open
            .last()
            .is_some_and(|&at| matches!(program.statements[at], Statement::Along { .. }));
        let may_be_swept = matches!(
            statement,
            Statement::OnGrid(Operation::Assign { fresh: false, .. })
                | Statement::Observe { .. }
                | Statement::Get { .. }
                | Statement::End
        );
        ensure!(may_be_swept || !is_swept, "it stands in an `along` block");
        match *statement {
            Statement::OnGrid(operation) => self.operation(operation)?,
            Statement::Observe { field } => {
                ensure!(
                    field < program.fields.len() + program.locals.len(),
                    "there is no field {field}"
                );
            }
            Statement::Tape(Tape::Turn { table }) => {
                ensure!(program.fields[table].is_table, "it turns no table");
            }
            Statement::Tape(Tape::Keep { statement, .. }) => {
                ensure!(
                    self.is_visible.get(statement) == Some(&true),
                    "s{statement} may not have run"
                );
            }
            Statement::Tape(Tape::Recall { .. }) => {}
            Statement::Get { scalar } | Statement::Set { scalar, .. } => {
                ensure!(
                    scalar < program.scalars.len() + program.local_scalars,
                    "there is no scalar {scalar}"
                );
            }
            Statement::If { .. } | Statement::Along { .. } => self.open.push(index),
            Statement::Loop { passes, .. } => {
                ensure!(passes > 0, "a loop has no pass");
                self.open.push(index);
            }
            Statement::Leave { .. } => {
                let is_loop =
                    |&opener: &usize| matches!(program.statements[opener], Statement::Loop { .. });
                ensure!(self.open.iter().any(is_loop), "there is no loop to leave");
            }
            Statement::Else | Statement::End => {
                let opener = self.open.pop().ok_or("no block is open")?;
                self.is_visible[opener..].fill(false);
                if let Statement::Else = statement {
                    ensure!(
                        matches!(program.statements[opener], Statement::If { .. }),
                        "`else` follows no `if`"
                    );
                    self.open.push(index);
                }
            }
        }
        self.is_visible[index] = true;
        Ok(())
    }

    /// A leaf of something that is computed in every step that is a multiple of `every`, perhaps at a point set.
    fn uniform(&self, leaf: Leaf, every: u64, at: Option<usize>) -> Verdict {
        let Leaf::Result(used) = leaf else {
            ensure!(
                matches!(leaf, Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time),
                "it has {leaf:?}"
            );
            return Ok(());
        };
        ensure!(
            self.is_visible.get(used as usize) == Some(&true),
            "s{used} may not have run"
        );
        let is_ready = match self.program.statements[used as usize] {
            Statement::OnGrid(Operation::Reduce { every: own, .. }) => every.is_multiple_of(own),
            Statement::OnGrid(Operation::Sample {
                set, every: own, ..
            }) => at.is_none_or(|at| at == set) && every.is_multiple_of(own),
            Statement::Get { .. } | Statement::Set { .. } | Statement::Loop { .. } => true,
            Statement::Tape(Tape::Recall { .. }) => true,
            _ => false,
        };
        ensure!(is_ready, "s{used} gives no result for it");
        Ok(())
    }

    fn operation(&self, operation: Operation) -> Verdict {
        let program = self.program;
        let (region, set) = match operation {
            Operation::Assign { region, .. } | Operation::Reduce { region, .. } => (region, None),
            Operation::Inject { set, within, .. } | Operation::Sample { set, within, .. } => {
                (within, Some(set))
            }
        };
        let whole = operation
            .target()
            .map_or(Region::of_size(region.hi), |field| {
                program.field(field).region()
            });
        ensure!(
            !region.is_empty() && whole.contains(&region) && operation.every() >= 1,
            "it runs on {region}"
        );
        ensure!(
            operation
                .target()
                .is_none_or(|field| !program.field(field).is_table
                    || program.turned_tables().any(|own| own == field)),
            "it assigns a table"
        );

        let (mut seen, mut unvisited) = (FxHashSet::default(), vec![(operation.value(), region)]);
        let mut uniforms: Vec<NodeId> = Vec::new();
        while let Some((id, region)) = unvisited.pop().filter(|_| seen.len() < MAX_VISITS) {
            match program.graph[id] {
                _ if !seen.insert((id, region)) => {}
                Node::Shift(operand, inner) => {
                    let is_read = matches!(program.graph[operand], Node::Leaf(Leaf::Read(_)));
                    ensure!(
                        set.is_none() || is_read,
                        "at points, only reads are shifted"
                    );
                    unvisited.push((operand, inner.reach(&region)));
                }
                Node::Leaf(Leaf::Read(version)) => {
                    let is_made = |maker: usize| {
                        self.is_visible.get(maker) == Some(&true)
                            && program.statements[maker].versioned().is_some()
                    };
                    ensure!(
                        program.maker_of(version).is_none_or(is_made),
                        "{version} may not have been made"
                    );
                    let field = program.field(program.field_of(version));
                    ensure!(
                        field.point_set().is_none_or(|own| Some(own) == set),
                        "{} is read off its points",
                        field.name
                    );
                    possible(field, &region)?;
                }
                Node::Leaf(Leaf::PointIndex) if set.is_some() => {}
                Node::Leaf(Leaf::Uniform(root)) => uniforms.push(NodeId(root)),
                Node::Leaf(
                    leaf @ (Leaf::PointIndex
                    | Leaf::Result(_)
                    | Leaf::Record(_)
                    | Leaf::Scalar(_)
                    | Leaf::Neighbour(_)),
                ) => {
                    self.uniform(leaf, operation.every(), None)?;
                }
                node => unvisited.extend(node.operands().iter().map(|&operand| (operand, region))),
            }
        }
        let leaf = |id| {
            if let Node::Leaf(leaf) = program.timeline[id] {
                Some(leaf)
            } else {
                None
            }
        };
        let mut leaves = program
            .timeline
            .below_all(&uniforms)
            .into_iter()
            .filter_map(leaf);
        leaves.try_for_each(|leaf| self.uniform(leaf, operation.every(), None))
    }
}
