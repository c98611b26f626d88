//! Checks what later passes rely on in a program, without the checker's own summaries:
//!
//! - Blocks are balanced, and `Leave` stands in a loop.
//! - A version or a result is used only after its statement, and within that statement's block.
//! - Regions are on their targets, and every read from them is possible.
//! - An operation has the data axes and the point set of all that it reads at the present layer.
//! - Each kind of expression has only its own kinds of leaves.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::declaration::{Declared, Dimension, Field, Record, Until};
use super::formula::Formula;
use super::graph::{Leaf, Node, NodeId, Version};
use super::handles::PointSetId;
use super::statement::{Operation, Statement, Tape};
use super::whole::Program;
use super::{DataRange, Layers, Lookup, Reduction, StartKind};
use crate::program::Mode;
use crate::region::AXES;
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
                !field.flat_axes[axis] || range == (0..1),
                "{name} is not flat on {span}"
            );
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
                    let region = match field.start_kind {
                        StartKind::Reduced { region, .. }
                        | StartKind::Sampled { within: region, .. } => region,
                        StartKind::Plain | StartKind::Listed(_) => region,
                    };
                    let of = Some(field).filter(|field| field.start_kind == StartKind::Plain);
                    self.verify_start(&field.start, region, of, &started)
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

    /// The start value `of` a field, or else a scalar's or the terms of a hidden field. A field over `t` is computed after all the others.
    fn verify_start(
        &self,
        formula: &Formula,
        region: Region,
        of: Option<&Field>,
        started: &Started,
    ) -> Verdict {
        let is_over_time = of.is_some_and(|field| field.has(Dimension::Time));
        for (version, offsets) in formula.reads() {
            let id = version.start_field();
            let read = &self.fields[id];
            verify_read(read, &offsets.reach(&region))?;
            let is_known = if is_over_time {
                let is_computed = started.fields[id] || !read.has(Dimension::Time);
                is_computed && !self.is_assigned(id)
            } else {
                started.fields[id]
            };
            ensure!(is_known, "it reads {} too soon", read.name);
        }
        for leaf in formula.leaves() {
            let is_known = match leaf {
                Leaf::Scalar(scalar) => is_over_time || started.scalars[scalar],
                Leaf::Coordinate(axis) => of.is_none_or(|field| field.has(Dimension::Axis(axis))),
                Leaf::DataCoordinate(axis) => {
                    of.is_none_or(|field| field.has(Dimension::Data(axis)))
                }
                Leaf::Time => is_over_time,
                Leaf::PointIndex => of.is_none_or(|field| field.point_set().is_some()),
                Leaf::Uniform(_) | Leaf::Result(_) | Leaf::Collected(_) | Leaf::Record(_) => false,
                _ => true,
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
            match leaf {
                Leaf::PointIndex => ensure!(record.set.is_some(), "it has no points"),
                Leaf::DataCoordinate(axis) => {
                    ensure!(record.data.range(axis).is_some(), "it has {leaf:?}")
                }
                _ => self.uniform(leaf, record.every, Some(record))?,
            }
        }
        Ok(())
    }

    /// A leaf of something that is computed in every step that is a multiple of `every`. Only a record takes arrays.
    fn uniform(&self, leaf: Leaf, every: u64, record: Option<&Record>) -> Verdict {
        let Leaf::Result(used) = leaf else {
            ensure!(is_constant_or_time(leaf), "it has {leaf:?}");
            return Ok(());
        };
        ensure!(self.is_visible(used as usize), "s{used} may not have run");
        let array = self.program.result_layers(used as usize);
        let suits_the_record = record.is_some_and(|record| {
            let has_range = |range: &DataRange| {
                let taken = record.data.range(range.axis);
                taken.is_some_and(|taken| range.start <= taken.start && taken.end <= range.end)
            };
            let has_points =
                array.points.is_none() || record.set.is_none() || array.points == record.set;
            has_points && array.ranges().iter().all(has_range)
        });
        let is_ready = match self.program.statements[used as usize] {
            Statement::OnGrid(Operation::Reduce { every: period, .. }) => {
                (array.is_single() || suits_the_record) && every.is_multiple_of(period)
            }
            Statement::OnGrid(Operation::Sample { every: period, .. }) => {
                (record.is_none() || suits_the_record) && every.is_multiple_of(period)
            }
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
        let layers = operation.layers();
        let is_on_its_target = match operation {
            Operation::Assign { field, .. } | Operation::Inject { field, .. } => {
                let target = program.field(field);
                let has_its_layers = Layers::whole(layers.axes())
                    == Layers::whole(target.layers().axes())
                    && (layers.is_off_grid, layers.points)
                        == (target.is_off_grid(), target.point_set());
                has_its_layers && target.span.contains(&region)
            }
            Operation::Project { field, .. } => {
                let target = program.field(field);
                let has_its_axes = target
                    .layers()
                    .axes()
                    .all(|axis| layers.range(axis).is_some());
                let is_on_the_grid = !layers.is_off_grid && !target.is_off_grid();
                has_its_axes && is_on_the_grid && target.span.contains(&target.flattened(region))
            }
            Operation::Scatter { .. } => true,
            Operation::Sample { .. } | Operation::Reduce { .. } => {
                Region::of_size(region.hi).contains(&region)
            }
        };
        ensure!(
            !region.is_empty() && is_on_its_target && operation.every() >= 1,
            "it runs on {region}{}",
            program.layers_text(&layers)
        );

        if let Operation::Reduce { kept, .. } = operation {
            let has_its_ranges = kept
                .ranges()
                .iter()
                .all(|range| layers.range(range.axis) == Some(*range));
            ensure!(
                has_its_ranges && (kept.points.is_none() || kept.points == layers.points),
                "it keeps what it lacks"
            );
        }
        if let Operation::Scatter { field, value, .. } = operation {
            let deposit = program.graph.deposit(value);
            let is_in_its_target =
                deposit.is_some_and(|deposit| program.field_of(deposit.version) == field);
            ensure!(is_in_its_target, "it deposits nothing in its target");
        }
        let is_check = matches!(
            operation,
            Operation::Reduce {
                reduction: Reduction::FirstNonzero,
                ..
            } | Operation::Sample { is_check: true, .. }
        );
        ensure!(
            is_check == program.index_checks.contains_key(&self.is_visible.len()),
            "the checks are listed wrongly"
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
        let layers = operation.layers();
        let points = match operation {
            Operation::Inject { set, .. } | Operation::Sample { set, .. } => {
                Some(self.program.root_set(set))
            }
            _ => layers.points,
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
                        operation.has_kernel() || is_read,
                        "outside a kernel, only reads are shifted"
                    );
                    unvisited.push((operand, offsets.reach(&region)));
                }
                Node::Leaf(Leaf::Read(version)) => {
                    let field = self.field_read(version, points)?;
                    let has_its_axes = field
                        .layers()
                        .axes()
                        .all(|axis| layers.range(axis).is_some());
                    ensure!(
                        has_its_axes && (field.is_off_grid() || !layers.is_off_grid),
                        "{} has more axes than its reader",
                        field.name
                    );
                    verify_read(field, &region)?;
                }
                node @ Node::Lookup(lookup, [read, ..]) => {
                    let Node::Leaf(Leaf::Read(version)) = graph[read] else {
                        return Err("a lookup names no read".into());
                    };
                    verify_lookup(self.field_read(version, points)?, lookup, &region, &layers)?;
                    unvisited.extend(
                        node.computed_operands()
                            .iter()
                            .map(|&steps| (steps, region)),
                    );
                }
                Node::Leaf(Leaf::DataCoordinate(axis)) => {
                    ensure!(layers.range(axis).is_some(), "it lacks a data axis")
                }
                Node::Leaf(Leaf::Coordinate(_) | Leaf::Index(_)) => {
                    ensure!(!layers.is_off_grid, "it has a coordinate off the grid")
                }
                Node::Leaf(Leaf::Collected(statement)) => {
                    let is_its_array = self.is_visible(statement as usize)
                        && self.program.result_layers(statement as usize) == layers;
                    ensure!(
                        is_its_array && id == operation.value(),
                        "it cannot collect s{statement}"
                    );
                }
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

    /// The field of a version that is read by an operation, which may be at a set of `points`.
    fn field_read(&self, version: Version, points: Option<PointSetId>) -> Result<&Field, String> {
        let program = self.program;
        if let Some(maker) = program.maker_of(version) {
            let is_made = self.is_visible(maker) && program.statements[maker].versioned().is_some();
            ensure!(is_made, "{version} may not have been made");
        }
        let field = program.field(program.field_of(version));
        if let Some(set) = field.point_set() {
            ensure!(points == Some(set), "{} is read off its points", field.name);
        }
        Ok(field)
    }
}

/// Of a lookup by an operation on `region` and `layers`.
fn verify_lookup(field: &Field, lookup: Lookup, region: &Region, layers: &Layers) -> Verdict {
    let name = &field.name;
    let reach = lookup
        .least()
        .reach(region)
        .hull(&lookup.greatest().reach(region));
    verify_read(field, &reach)?;
    for axis in Axis::all() {
        let is_on_the_span =
            field.span.lo[axis] <= reach.lo[axis] && reach.hi[axis] <= field.span.hi[axis];
        let is_possible = if !field.axes()[axis] {
            lookup.counts[axis] == 0
        } else {
            !layers.is_off_grid || lookup.is_fixed[axis] && is_on_the_span
        };
        ensure!(is_possible, "{name} is looked up on {reach}");
    }
    let mut data_axes = field.layers().axes().collect::<Vec<_>>().into_iter();
    for &count in &lookup.counts[AXES..] {
        let is_possible = match data_axes.next() {
            Some(axis) if count == 0 => layers.range(axis).is_some(),
            Some(axis) => count == axis.size,
            None => count == 0,
        };
        ensure!(is_possible, "{name} is looked up off its data axes");
    }
    Ok(())
}
