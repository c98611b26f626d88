//! Lays the groups and the stored expressions end to end, each with the kernels that compute it.

use super::body::Body;
use super::builder::{BodyBuilder, Sources, field_offsets};
use super::groups::{Group, Groups};
use super::handles::Content;
use super::renames::Contents;
use super::stored::Stored;
use crate::flow::Segment;
use crate::program::{Formula, Offsets, Operation, Origin};
use crate::region::{AXES, Point, Region};

pub struct Staged<'a> {
    pub segment: &'a Segment,
    pub contents: Contents,
    pub stages: Vec<Stage>,
    /// Of each stored expression.
    pub stored_sizes: Vec<Point>,
}

impl Staged<'_> {
    /// The size of a content, and the axes that it has.
    pub fn shape_of(&self, content: Content) -> (Point, [bool; AXES]) {
        match content {
            Content::Version(version) => {
                let field = &self.segment.fields[self.segment.field_of(version)];
                (field.size, field.axes())
            }
            Content::Stored(index) => (
                self.stored_sizes[index as usize],
                self.segment.grid.has_axes(),
            ),
        }
    }
}

#[derive(Clone)]
pub struct Stage {
    pub outputs: Vec<Output>,
    /// The first covers the common box. Any others cover what is left of one operation each, in order.
    pub nests: Vec<Nest>,
    /// The [producers](super::producers) of those, in order. Each may run anywhere in its one region.
    pub producers: Vec<Nest>,
    /// An injection or a sample, which has no nests.
    pub points: Option<AtPoints>,
    pub every: u64,
}

#[derive(Clone)]
pub struct AtPoints {
    pub operation: usize,
    pub set: usize,
    pub within: Region,
    pub size: Point,
    pub formula: Formula,
    pub loads: Vec<(Content, Offsets)>,
}

#[derive(Clone, Copy)]
pub struct Output {
    pub content: Content,
    pub region: Region,
    pub rest: Rest,
    /// What its field held before, even if none of that is kept.
    pub replaces: Option<Content>,
}

/// What gives the points outside an output's region their values.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    /// There are none, or none is read.
    Nothing,
    Zero,
    Kept(Content),
}

#[derive(Clone)]
pub struct Nest {
    pub label: String,
    pub body: Body<Content>,
    pub regions: Vec<Region>,
    /// The size whose indices those are in.
    pub size: Point,
}

impl Output {
    pub fn base(&self) -> Option<Content> {
        if let Rest::Kept(base) = self.rest {
            Some(base)
        } else {
            None
        }
    }
}

impl Stage {
    /// Everything whose values the stage needs.
    pub fn inputs(&self) -> Vec<Content> {
        let at_points = self
            .points
            .iter()
            .flat_map(|points| points.loads.iter().copied());
        let loads = self
            .nests
            .iter()
            .flat_map(|nest| self.loads(nest))
            .chain(at_points)
            .map(|(content, _)| content);
        let mut inputs: Vec<_> = loads
            .chain(self.outputs.iter().filter_map(Output::base))
            .collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// Each box that it covers, with the loads of a point there.
    pub fn loads_by_region(&self) -> impl Iterator<Item = (Vec<(Content, Offsets)>, Region)> {
        let nests = self.nests.iter();
        let boxes = nests.flat_map(|nest| {
            nest.regions
                .iter()
                .map(|&region| (self.loads(nest), region))
        });
        boxes.chain(
            self.points
                .iter()
                .map(|points| (points.loads.clone(), points.within)),
        )
    }
}

pub fn build(
    segment: &Segment,
    contents: &Contents,
    groups: &Groups,
    stored: &[Stored],
) -> Vec<Stage> {
    let names = segment.names_of(stored.iter().flat_map(|nest| &nest.nodes).copied());
    let mut waiting = stored.iter().peekable();
    let mut sources = Sources::new(segment, contents);
    let mut stages = Vec::new();
    for (index, group) in groups.groups.iter().enumerate() {
        while let Some(stored) = waiting.next_if(|stored| stored.before == index) {
            stages.push(storing(stored, &names, &mut sources));
        }
        let (first, every) = (
            group.statements[0],
            segment.operations[group.statements[0]].every(),
        );
        let outputs = group
            .statements
            .iter()
            .filter_map(|&index| output(segment, contents, index))
            .collect();
        let points = at_points(segment, contents, first);
        let nests = if points.is_some() {
            Vec::new()
        } else {
            nests(segment, &sources, group)
        };
        stages.push(Stage {
            outputs,
            nests,
            producers: Vec::new(),
            points,
            every,
        });
    }
    stages
}

/// `names` has one for each stored expression.
fn storing(
    &Stored {
        ref nodes,
        size,
        region,
        every,
        ..
    }: &Stored,
    names: &[Origin],
    sources: &mut Sources,
) -> Stage {
    let earlier = sources.stored.len();
    let values = || {
        nodes
            .iter()
            .copied()
            .zip((earlier as u32..).map(Content::Stored))
    };
    let mut builder = BodyBuilder::new(sources);
    values().for_each(|(node, content)| builder.store(content, node));
    let label = Origin::label(&names[earlier..][..nodes.len()]);
    let nests = vec![Nest {
        label,
        body: builder.finish(),
        regions: vec![region],
        size,
    }];
    let outputs = values().map(|(_, content)| Output {
        content,
        region,
        rest: Rest::Nothing,
        replaces: None,
    });
    sources.stored.extend(values());
    Stage {
        outputs: outputs.collect(),
        nests,
        producers: Vec::new(),
        points: None,
        every,
    }
}

fn output(segment: &Segment, contents: &Contents, index: usize) -> Option<Output> {
    let (operation, grid) = (
        &segment.operations[index],
        Region::of_size(segment.sizes[index]),
    );
    let (field, replaces) = (operation.target()?, contents.base[index]);
    // A table of the tape is written in place, wherever the runtime has put it.
    let is_whole = operation.region() == Some(grid) && !segment.fields[field].is_table;
    let rest = if is_whole {
        Rest::Nothing
    } else {
        replaces.map_or(Rest::Zero, Rest::Kept)
    };
    let content = Content::Version(segment.version_of(index));
    Some(Output {
        content,
        region: operation.region().unwrap_or(grid),
        rest,
        replaces,
    })
}

fn at_points(segment: &Segment, contents: &Contents, operation: usize) -> Option<AtPoints> {
    let (Operation::Inject {
        set, within, value, ..
    }
    | Operation::Sample {
        set, within, value, ..
    }) = segment.operations[operation]
    else {
        return None;
    };
    let mut formula = Formula::extract(&segment.graph, value);
    formula.map_offsets(|version, offsets| field_offsets(segment, version, offsets));
    let loads = formula
        .reads()
        .map(|(version, offsets)| (contents.of(version), offsets))
        .collect();
    Some(AtPoints {
        operation,
        set,
        within,
        size: segment.sizes[operation],
        formula,
        loads,
    })
}

fn nests(segment: &Segment, sources: &Sources, group: &Group) -> Vec<Nest> {
    let nest = |members: &[usize], regions: Vec<Region>, suffix: &str| {
        let mut builder = BodyBuilder::new(sources);
        for &index in members {
            match segment.operations[index] {
                Operation::Reduce {
                    reduction, value, ..
                } => builder.reduce(reduction, segment.statements[index], value),
                operation => builder.store(
                    Content::Version(segment.version_of(index)),
                    operation.value(),
                ),
            }
        }
        let label = Origin::label(members.iter().map(|&index| &segment.names[index])) + suffix;
        Nest {
            label,
            body: builder.finish(),
            regions,
            size: segment.sizes[members[0]],
        }
    };
    let mut nests = vec![nest(&group.statements, vec![group.common], "")];
    for &index in &group.statements {
        let rest = segment.operations[index]
            .region()
            .unwrap_or_default()
            .without(&group.common);
        if !rest.is_empty() {
            nests.push(nest(&[index], rest, ", at the rim"));
        }
    }
    nests
}
