//! Lays the groups and the stored expressions end to end, each as a stage with the loop nests that compute it.

use super::builder::{BodyBuilder, BodySources, field_offsets};
use super::contents::{Content, Contents};
use super::far_reads::{BoxesAlike, OutOfReach};
use super::groups::Group;
use super::stored::{StoredBox, StoredNest};
use crate::flow::Segment;
use crate::program::{Dimension, ElementType, Formula, Layers, Offsets, Operation, Origin};
use crate::region::{AXES, Region};
use crate::schedule::ir::body::Body;

#[derive(Clone)]
pub struct StagedSegment<'a> {
    pub segment: &'a Segment,
    pub contents: &'a Contents,
    /// In the order in which they run.
    pub stages: Vec<NestStage>,
    /// For each stored expression, what its buffer holds.
    pub stored_boxes: Vec<StoredBox>,
}

impl StagedSegment<'_> {
    pub fn span_of(&self, content: Content) -> Region {
        match content {
            Content::Version(version) => self.segment.fields[self.segment.field_of(version)].span,
            Content::Stored(index) => self.stored_boxes[index as usize].span,
        }
    }

    pub fn element_of(&self, content: Content) -> ElementType {
        match content {
            Content::Version(version) => {
                self.segment.fields[self.segment.field_of(version)].element
            }
            Content::Stored(_) => self.segment.precision.into(),
        }
    }

    /// The contents that may be read after the segment.
    pub fn outliving(&self) -> impl Iterator<Item = Content> {
        let fields = self.segment.field_ids();
        fields
            .filter(|&field| self.segment.outlives[field])
            .map(|field| self.contents.at_end[field])
    }

    /// The axes along which a content varies.
    pub fn axes_of(&self, content: Content) -> [bool; AXES] {
        match content {
            Content::Version(version) => self.segment.fields[self.segment.field_of(version)].axes(),
            Content::Stored(_) => self.segment.grid.has_axes(),
        }
    }
}

/// All the work of one group of statements, or of one nest of stored expressions.
#[derive(Clone)]
pub struct NestStage {
    pub outputs: Vec<StageOutput>,
    /// The first ones cover the common box, which takes several if it is [cut](super::far_reads). Any others cover the rims,
    /// statement by statement.
    pub nests: Vec<LoopNest>,
    /// The [producers](super::producers) of those, in order. Each may run anywhere in its one region.
    pub producers: Vec<LoopNest>,
    /// The nests of the common box without their reductions for records. Empty unless those are taken only in some steps.
    pub between_records: Vec<NestBetweenRecords>,
    /// `Some` for an operation that has no kernel, and so no nests.
    pub formula: Option<FormulaWork>,
    /// `Some` if its nest computes the terms of a projection, which is this one of the segment's operations.
    pub projection: Option<usize>,
    /// It runs once in so many steps.
    pub every: u64,
}

#[derive(Clone)]
pub struct NestBetweenRecords {
    pub nest: LoopNest,
    /// The period of the records.
    pub every: u64,
}

/// What is evaluated for an operation that has no kernel.
#[derive(Clone)]
pub struct FormulaWork {
    /// An index into the segment's operations.
    pub operation: usize,
    pub formula: Formula,
    pub loads: Vec<(Content, Offsets)>,
}

#[derive(Clone, Copy)]
pub struct StageOutput {
    pub content: Content,
    /// The points that the stage computes.
    pub region: Region,
    /// Those in which it does.
    pub layers: Layers,
    pub outside: Outside,
    /// What its field held before, even if none of that is kept.
    pub replaces: Option<Content>,
}

/// What gives the points outside an output's region their values.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    /// There are none, or none is read.
    Nothing,
    Zero,
    /// They keep those of this content, the output's *base*.
    Kept(Content),
}

/// A kernel whose values have no buffers yet.
#[derive(Clone)]
pub struct LoopNest {
    pub label: String,
    pub body: Body<Content>,
    /// The boxes that it runs on. Only a rim or a piece of a cut has several.
    pub regions: Vec<Region>,
    /// The span whose indices those are in.
    pub span: Region,
    pub layers: Layers,
    /// It runs once in so many steps.
    pub every: u64,
}

impl StageOutput {
    /// The points that it computes in every layer.
    pub fn hole(&self) -> Region {
        if self.layers.is_whole() {
            self.region
        } else {
            Region::EMPTY
        }
    }

    /// The content from which it takes the points outside its region.
    pub fn base(&self) -> Option<Content> {
        match self.outside {
            Outside::Kept(base) => Some(base),
            Outside::Nothing | Outside::Zero => None,
        }
    }
}

impl NestStage {
    /// With no producers.
    pub fn of_nests(nests: Vec<LoopNest>, outputs: Vec<StageOutput>, every: u64) -> NestStage {
        NestStage {
            outputs,
            nests,
            producers: Vec::new(),
            between_records: Vec::new(),
            formula: None,
            projection: None,
            every,
        }
    }
}

/// `stored` is in the order in which its nests run.
pub fn build<'a>(
    segment: &'a Segment,
    contents: &'a Contents,
    groups: &[Group],
    stored: &[StoredNest],
) -> StagedSegment<'a> {
    let names = segment.names_of(stored.iter().flat_map(|nest| &nest.nodes).copied());
    let mut sources = BodySources::new(segment, contents);
    let mut stages = Vec::new();
    let mut stored_boxes = Vec::new();
    let mut waiting = stored.iter().peekable();
    for (index, group) in groups.iter().enumerate() {
        while let Some(nest) = waiting.next_if(|nest| nest.stored_box.before_group == index) {
            stages.push(storing_stage(nest, &names, &mut sources));
            stored_boxes.resize(sources.stored.len(), nest.stored_box);
        }
        stages.push(group_stage(segment, contents, &sources, group));
    }
    StagedSegment {
        segment,
        contents,
        stages,
        stored_boxes,
    }
}

/// Numbers the nest's expressions, and lets later bodies load them. `names` has one for each stored expression.
fn storing_stage(stored: &StoredNest, names: &[Origin], sources: &mut BodySources) -> NestStage {
    let first = sources.stored.len();
    let StoredBox {
        span,
        region,
        layers,
        every,
        ..
    } = stored.stored_box;
    let mut outputs = Vec::new();
    for number in first..first + stored.nodes.len() {
        outputs.push(StageOutput {
            content: Content::Stored(number as u32),
            region,
            layers,
            outside: Outside::Nothing,
            replaces: None,
        });
    }
    let fill = |builder: &mut BodyBuilder| {
        for (&node, output) in stored.nodes.iter().zip(&outputs) {
            builder.store(output.content, node);
        }
    };
    let mut nests = Vec::new();
    for (piece, body) in bodies(sources, &[region], layers, fill) {
        nests.push(LoopNest {
            label: Origin::label(&names[first..first + outputs.len()]),
            body,
            regions: piece.regions,
            span,
            layers,
            every,
        });
    }
    for (&node, output) in stored.nodes.iter().zip(&outputs) {
        sources.stored.insert(node, output.content);
    }
    NestStage::of_nests(nests, outputs, every)
}

/// What `fill` builds, for each piece into which its far reads cut these regions.
fn bodies(
    sources: &BodySources,
    regions: &[Region],
    layers: Layers,
    fill: impl Fn(&mut BodyBuilder),
) -> Vec<(BoxesAlike, Body<Content>)> {
    let mut whole = BodyBuilder::new(sources, layers, &[]);
    fill(&mut whole);
    let pieces = whole.pieces_of(regions);
    let mut with_every_read = Some(whole.finish());
    let mut bodies = Vec::new();
    for piece in pieces {
        let body = match with_every_read.take_if(|_| piece.out_of_reach.is_empty()) {
            Some(body) => body,
            None => {
                let mut builder = BodyBuilder::new(sources, layers, &piece.out_of_reach);
                fill(&mut builder);
                builder.finish()
            }
        };
        bodies.push((piece, body));
    }
    bodies
}

fn group_stage(
    segment: &Segment,
    contents: &Contents,
    sources: &BodySources,
    group: &Group,
) -> NestStage {
    let first = group.statements[0];
    let mut outputs = Vec::new();
    for &statement in &group.statements {
        outputs.extend(output_of(segment, contents, statement));
    }
    let mut stage = NestStage::of_nests(Vec::new(), outputs, segment.operations[first].every());
    let leader = &segment.operations[first];
    if !leader.has_kernel() {
        stage.formula = Some(formula_work(segment, contents, first));
        return stage;
    }
    if let Operation::Project { region, .. } = *leader {
        // All terms of one result need one kernel, so far reads do not cut it.
        stage
            .nests
            .push(loop_nest(segment, sources, &[first], vec![region], &[]));
        stage.projection = Some(first);
        return stage;
    }
    let layers = leader.layers();
    let fill = |builder: &mut BodyBuilder| add_statements(builder, segment, &group.statements);
    for (piece, body) in bodies(sources, &[group.common], layers, fill) {
        let between = between_records(segment, sources, group, &piece);
        stage.between_records.extend(between);
        stage
            .nests
            .push(nest_with(segment, &group.statements, body, piece.regions));
    }
    stage.every = stage.nests[0].every;
    for &statement in &group.statements {
        let rim = segment.operations[statement]
            .covered()
            .without(&group.common);
        if rim.is_empty() {
            continue;
        }
        let fill = |builder: &mut BodyBuilder| add_statements(builder, segment, &[statement]);
        for (piece, body) in bodies(sources, &rim, layers, fill) {
            let mut nest = nest_with(segment, &[statement], body, piece.regions);
            nest.label += ", at the rim";
            stage.nests.push(nest);
        }
    }
    stage
}

/// `None` if all the group's statements run in the same steps.
fn between_records(
    segment: &Segment,
    sources: &BodySources,
    group: &Group,
    piece: &BoxesAlike,
) -> Option<NestBetweenRecords> {
    let period_of = |statement: &usize| segment.operations[*statement].every();
    let every = group.statements.iter().map(period_of).max()?;
    let mut in_each_step = group.statements.clone();
    in_each_step.retain(|statement| period_of(statement) < every);
    if in_each_step.is_empty() {
        return None;
    }
    let nest = loop_nest(
        segment,
        sources,
        &in_each_step,
        piece.regions.clone(),
        &piece.out_of_reach,
    );
    Some(NestBetweenRecords { nest, every })
}

/// `None` for a reduction or a receiver.
fn output_of(segment: &Segment, contents: &Contents, index: usize) -> Option<StageOutput> {
    let operation = &segment.operations[index];
    let field = operation.target()?;
    let target = &segment.fields[field];
    let replaces = contents.replaced[index];
    let (region, layers) = match *operation {
        Operation::Assign { region, layers, .. } => (region, layers),
        Operation::Project { region, layers, .. } => {
            let mut kept = layers.filtered(|axis| target.has(Dimension::Data(axis)));
            kept.points = target.point_set();
            (target.flattened(region), kept)
        }
        _ => (target.span, target.layers()),
    };
    let adds = matches!(
        operation,
        Operation::Inject { .. } | Operation::Scatter { .. }
    );
    // A table of the tape is written in place, wherever the runtime has put it.
    let is_whole = region == target.span && layers.is_whole() && !adds && !target.is_table;
    let outside = if is_whole {
        Outside::Nothing
    } else {
        replaces.map_or(Outside::Zero, Outside::Kept)
    };
    Some(StageOutput {
        content: Content::made_by(segment, index),
        region,
        layers,
        outside,
        replaces,
    })
}

fn formula_work(segment: &Segment, contents: &Contents, operation: usize) -> FormulaWork {
    let value = segment.operations[operation].value();
    let roots = segment
        .graph
        .deposit(value)
        .map_or(vec![value], |deposit| deposit.values);
    let mut formula = Formula::extract_all(&segment.graph, &roots);
    formula.map_offsets(|version, offsets| field_offsets(segment, version, offsets));
    let loads = formula
        .reads()
        .map(|(version, offsets)| (contents.of(version), offsets))
        .collect();
    FormulaWork {
        operation,
        formula,
        loads,
    }
}

/// Computes these assignments and reductions, point by point.
pub fn loop_nest(
    segment: &Segment,
    sources: &BodySources,
    statements: &[usize],
    regions: Vec<Region>,
    out_of_reach: &[OutOfReach],
) -> LoopNest {
    let layers = segment.operations[statements[0]].layers();
    let mut builder = BodyBuilder::new(sources, layers, out_of_reach);
    add_statements(&mut builder, segment, statements);
    nest_with(segment, statements, builder.finish(), regions)
}

fn add_statements(builder: &mut BodyBuilder, segment: &Segment, statements: &[usize]) {
    for &index in statements {
        match segment.operations[index] {
            Operation::Reduce {
                reduction, value, ..
            } => builder.reduce(reduction, segment.statements[index], value),
            operation => builder.store(Content::made_by(segment, index), operation.value()),
        }
    }
}

fn nest_with(
    segment: &Segment,
    statements: &[usize],
    body: Body<Content>,
    regions: Vec<Region>,
) -> LoopNest {
    let periods = statements
        .iter()
        .map(|&index| segment.operations[index].every());
    LoopNest {
        label: Origin::label(statements.iter().map(|&index| &segment.names[index])),
        body,
        regions,
        span: segment.spans[statements[0]],
        layers: segment.operations[statements[0]].layers(),
        every: periods.min().expect("a nest has a statement"),
    }
}
