//! Checks what later passes rely on in a program, without the checker's own summaries:
//!
//! - Blocks are balanced, and `Leave` stands in a loop.
//! - A version or a result is used only after its statement, and within that statement's block.
//! - Regions are on their targets, and every read from them is possible.
//! - Each kind of expression has only its own kinds of leaves.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::declaration::{Declared, Dimension, Field, Record, Until};
use super::formula::Formula;
use super::graph::{Leaf, Node, NodeId, Version};
use super::handles::PointSetId;
use super::statement::{Operation, Statement, Tape};
use super::whole::Program;
use crate::program::Mode;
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
            self.verify_span(field)?;
        }
        self.verify_start_values()?;

        let mut scope = StepVerifier {
            program: self,
            open_blocks: Vec::new(),
            is_visible: Vec::new(),
        };
        for (index, statement) in self.statements.iter().enumerate() {
            scope
                .statement(statement)
                .map_err(|violation| format!("s{index}: {violation}"))?;
        }
        ensure!(scope.open_blocks.is_empty(), "a block is not closed");
        for record in &self.records {
            scope
                .record(record)
                .map_err(|violation| format!("{}: {violation}", record.name))?;
        }
        if let Some(until) = &self.until {
            self.verify_until(until)?;
        }
        Ok(())
    }

    /// A field may differ from the grid only on the axes that it has.
    fn verify_span(&self, field: &Field) -> Verdict {
        let Field { name, span, .. } = field;
        for axis in Axis::all() {
            let range = span.along(axis);
            let may_differ = field.axes()[axis] && range.start >= 0 && !range.is_empty();
            ensure!(
                range == (0..self.grid.size[axis]) || may_differ,
                "{name} has the span {span}"
            );
        }
        Ok(())
    }

    fn verify_until(&self, until: &Until) -> Verdict {
        for leaf in until.condition.leaves() {
            let is_known = match leaf {
                Leaf::Record(record) => {
                    until.records.contains(&(record as usize))
                        && self.records[record as usize].is_one_number()
                }
                Leaf::Scalar(scalar) => !self.is_local_scalar(scalar),
                _ => is_constant_or_time(leaf),
            };
            ensure!(is_known, "`until` has {leaf:?}");
        }
        Ok(())
    }

    fn verify_start_values(&self) -> Verdict {
        let mut started = Started {
            fields: vec![false; self.fields.len()],
            scalars: vec![false; self.scalars.len()],
        };
        let named = |name: &str, violation| format!("the start value of {name}: {violation}");
        for &declared in &self.start_order {
            match declared {
                Declared::Field(id) => {
                    let field = &self.fields[id];
                    let region = field.start_region.unwrap_or(field.span);
                    ensure!(
                        field.span.contains(&region),
                        "{} starts on {region}",
                        field.name
                    );
                    self.verify_start(&field.start, region, Some(field), &started)
                        .map_err(|violation| named(&field.name, violation))?;
                    started.fields[id] = true;
                }
                Declared::Scalar(id) => {
                    let scalar = &self.scalars[id];
                    let region = match scalar.reduced {
                        Some((_, region, _)) => region,
                        None => self.grid.region(),
                    };
                    self.verify_start(&scalar.start, region, None, &started)
                        .map_err(|violation| named(&scalar.name, violation))?;
                    started.scalars[id] = true;
                }
            }
        }
        ensure!(
            !started.fields.contains(&false) && !started.scalars.contains(&false),
            "a start value is never computed"
        );
        Ok(())
    }

    /// The start value `of` a field, or else of a scalar. A field over `t` is computed after all the others.
    fn verify_start(
        &self,
        formula: &Formula,
        region: Region,
        of: Option<&Field>,
        started: &Started,
    ) -> Verdict {
        let is_over_time = of.is_some_and(|field| field.has(Dimension::Time));
        for leaf in formula.leaves() {
            let is_known = if let Some((version, offsets)) = formula.read(leaf) {
                let id = version.start_field();
                let read = &self.fields[id];
                verify_read(read, &offsets.reach(&region))?;
                if is_over_time {
                    let is_computed = started.fields[id] || !read.has(Dimension::Time);
                    is_computed && !self.is_assigned(id)
                } else {
                    started.fields[id]
                }
            } else {
                match leaf {
                    Leaf::Scalar(scalar) => is_over_time || started.scalars[scalar],
                    Leaf::Coordinate(axis) => {
                        of.is_none_or(|field| field.has(Dimension::Axis(axis)))
                    }
                    Leaf::Time => is_over_time,
                    Leaf::PointIndex => of.is_some_and(|field| field.point_set().is_some()),
                    Leaf::Uniform(_) | Leaf::Result(_) | Leaf::Record(_) => false,
                    _ => true,
                }
            };
            ensure!(is_known, "it has {leaf:?}");
        }
        Ok(())
    }
}

/// For each field and scalar of the state, whether its start value is computed by now.
struct Started {
    fields: Vec<bool>,
    scalars: Vec<bool>,
}

fn is_constant_or_time(leaf: Leaf) -> bool {
    matches!(leaf, Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time)
}

/// Checks that the points are on the field, or beyond an end that has a boundary.
fn verify_read(field: &Field, read: &Region) -> Verdict {
    for axis in Axis::all().filter(|&axis| field.axes()[axis]) {
        let ends = [field.boundary[axis].low, field.boundary[axis].high];
        let [below, above] = ends.map(|mode| match mode {
            None => 0,
            Some(Mode::Constant(_)) => i64::MAX,
            Some(_) => MAX_BEYOND_EDGE,
        });
        ensure!(
            field.span.lo[axis] - read.lo[axis] <= below
                && read.hi[axis] - field.span.hi[axis] <= above,
            "{} is read on {read}",
            field.name
        );
    }
    Ok(())
}

fn may_stand_in_an_ordered_block(statement: &Statement) -> bool {
    matches!(
        statement,
        Statement::OnGrid(Operation::Assign { fresh: false, .. })
            | Statement::Observe { .. }
            | Statement::Get { .. }
            | Statement::End
    )
}

struct StepVerifier<'a> {
    program: &'a Program,
    /// The statements that opened the present blocks, outermost first.
    open_blocks: Vec<usize>,
    /// For each statement so far, whether its block is still open.
    is_visible: Vec<bool>,
}

impl StepVerifier<'_> {
    fn is_visible(&self, statement: usize) -> bool {
        self.is_visible.get(statement) == Some(&true)
    }

    fn statement(&mut self, statement: &Statement) -> Verdict {
        let program = self.program;
        let index = self.is_visible.len();
        if let Some(formula) = statement.formula() {
            for leaf in formula.leaves() {
                self.uniform(leaf, 1, None)?;
            }
        }
        if let Some(&opener) = self.open_blocks.last()
            && let Statement::Along { .. } = program.statements[opener]
        {
            ensure!(
                may_stand_in_an_ordered_block(statement),
                "it stands in an `along` block"
            );
        }
        match *statement {
            Statement::OnGrid(operation) => self.operation(operation)?,
            Statement::Observe { field } => {
                let fields = program.fields.len() + program.locals.len();
                ensure!(field.index() < fields, "there is no field {field:?}");
            }
            Statement::Tape(Tape::Turn { table }) => {
                ensure!(program.fields[table].is_table, "it turns no table");
            }
            Statement::Tape(Tape::Keep { statement, .. }) => {
                ensure!(self.is_visible(statement), "s{statement} may not have run");
            }
            Statement::Tape(Tape::Recall { .. }) => {}
            Statement::Get { scalar } | Statement::Set { scalar, .. } => {
                let scalars = program.scalars.len() + program.local_scalars;
                ensure!(scalar.index() < scalars, "there is no scalar {scalar:?}");
            }
            Statement::If { .. } | Statement::Along { .. } => self.open_blocks.push(index),
            Statement::Loop { passes, .. } => {
                ensure!(passes > 0, "a loop has no pass");
                self.open_blocks.push(index);
            }
            Statement::Leave { .. } => {
                let is_loop =
                    |&opener: &usize| matches!(program.statements[opener], Statement::Loop { .. });
                ensure!(
                    self.open_blocks.iter().any(is_loop),
                    "there is no loop to leave"
                );
            }
            Statement::Else => {
                let opener = &program.statements[self.close_block()?];
                ensure!(
                    matches!(opener, Statement::If { .. }),
                    "`else` follows no `if`"
                );
                self.open_blocks.push(index);
            }
            Statement::End => {
                self.close_block()?;
            }
        }
        self.is_visible.push(true);
        Ok(())
    }

    /// Gives the statement that opened it.
    fn close_block(&mut self) -> Result<usize, String> {
        let opener = self.open_blocks.pop().ok_or("no block is open")?;
        self.is_visible[opener..].fill(false);
        Ok(opener)
    }

    fn record(&self, record: &Record) -> Verdict {
        for leaf in record.value.leaves() {
            let numbers_its_points = leaf == Leaf::PointIndex && record.set.is_some();
            if !numbers_its_points {
                self.uniform(leaf, record.every, record.set)?;
            }
        }
        Ok(())
    }

    /// A leaf of something that is computed in every step that is a multiple of `every`, perhaps at a point set.
    fn uniform(&self, leaf: Leaf, every: u64, at: Option<PointSetId>) -> Verdict {
        let Leaf::Result(used) = leaf else {
            ensure!(is_constant_or_time(leaf), "it has {leaf:?}");
            return Ok(());
        };
        ensure!(self.is_visible(used as usize), "s{used} may not have run");
        let is_ready = match self.program.statements[used as usize] {
            Statement::OnGrid(Operation::Reduce { every: period, .. }) => {
                every.is_multiple_of(period)
            }
            Statement::OnGrid(Operation::Sample {
                set, every: period, ..
            }) => at.is_none_or(|at| at == set) && every.is_multiple_of(period),
            Statement::Get { .. } | Statement::Set { .. } | Statement::Loop { .. } => true,
            Statement::Tape(Tape::Recall { .. }) => true,
            _ => false,
        };
        ensure!(is_ready, "s{used} gives no result for it");
        Ok(())
    }

    fn operation(&self, operation: Operation) -> Verdict {
        let program = self.program;
        let region = operation.covered();
        let whole = match operation.target() {
            Some(field) => program.field(field).span,
            None => Region::of_size(region.hi),
        };
        ensure!(
            !region.is_empty() && whole.contains(&region) && operation.every() >= 1,
            "it runs on {region}"
        );
        if let Some(field) = operation.target()
            && program.field(field).is_table
        {
            ensure!(
                program.turned_tables().any(|table| table == field),
                "it assigns a table"
            );
        }
        self.value_of(operation)
    }

    /// Follows the operation's value down to its leaves, with the region on which each node is taken.
    fn value_of(&self, operation: Operation) -> Verdict {
        let Program {
            graph, timeline, ..
        } = self.program;
        let points = match operation {
            Operation::Project { .. } | Operation::Scatter { .. } => todo!("FIELDS"),
            Operation::Inject { set, .. } | Operation::Sample { set, .. } => Some(set),
            Operation::Assign { .. } | Operation::Reduce { .. } => None,
        };
        let mut seen = FxHashSet::default();
        let mut unvisited = vec![(operation.value(), operation.covered())];
        let mut uniforms = Vec::new();
        while seen.len() < MAX_VISITS
            && let Some((id, region)) = unvisited.pop()
        {
            if !seen.insert((id, region)) {
                continue;
            }
            match graph[id] {
                Node::Shift(operand, offsets) => {
                    let is_read = matches!(graph[operand], Node::Leaf(Leaf::Read(_)));
                    ensure!(
                        points.is_none() || is_read,
                        "at points, only reads are shifted"
                    );
                    unvisited.push((operand, offsets.reach(&region)));
                }
                Node::Leaf(Leaf::Read(version)) => self.read(version, &region, points)?,
                Node::Leaf(Leaf::PointIndex) if points.is_some() => {}
                Node::Leaf(Leaf::Uniform(root)) => uniforms.push(NodeId(root)),
                Node::Leaf(
                    leaf @ (Leaf::PointIndex
                    | Leaf::Result(_)
                    | Leaf::Record(_)
                    | Leaf::Scalar(_)
                    | Leaf::Neighbour(_)),
                ) => self.uniform(leaf, operation.every(), None)?,
                node => unvisited.extend(node.operands().iter().map(|&operand| (operand, region))),
            }
        }
        for id in timeline.below_all(&uniforms) {
            if let Node::Leaf(leaf) = timeline[id] {
                self.uniform(leaf, operation.every(), None)?;
            }
        }
        Ok(())
    }

    /// A read on `region`, by an operation that may be at a set of `points`.
    fn read(&self, version: Version, region: &Region, points: Option<PointSetId>) -> Verdict {
        let program = self.program;
        if let Some(maker) = program.maker_of(version) {
            let is_made = self.is_visible(maker) && program.statements[maker].versioned().is_some();
            ensure!(is_made, "{version} may not have been made");
        }
        let field = program.field(program.field_of(version));
        if let Some(set) = field.point_set() {
            ensure!(points == Some(set), "{} is read off its points", field.name);
        }
        verify_read(field, region)
    }
}
