//! The stages of an ordered segment: one kernel for each run of statements that can go point by point together.
//!
//! Nothing is stored or renamed, since each plane must see the latest values of all the others.

use super::builder::BodySources;
use super::contents::{Content, Contents};
use super::groups::MAX_STATEMENTS;
use super::stages::{LoopNest, NestStage, Outside, StageOutput, StagedSegment, loop_nest};
use crate::flow::{AlongBlock, Segment};
use crate::program::{Direction, FieldId, Offset, Offsets};
use crate::region::Region;
use crate::schedule::ir::distances::ReadDistances;

/// All operations of the segment, in order. One that is in no ordered block is a block without axes.
pub fn blocks_of(segment: &Segment) -> Vec<AlongBlock> {
    let mut blocks = Vec::new();
    let mut next = 0;
    for block in &segment.along {
        for alone in next..block.operations.start {
            blocks.push(AlongBlock {
                axes: Vec::new(),
                operations: alone..alone + 1,
            });
        }
        blocks.push(block.clone());
        next = block.operations.end;
    }
    blocks
}

pub fn field_of(segment: &Segment, content: Content) -> FieldId {
    let Content::Version(version) = content else {
        unreachable!("an ordered segment stores no expression")
    };
    segment.field_of(version)
}

/// Of a load by a nest over `region`.
pub fn distances_of(
    segment: &Segment,
    (content, offsets): (Content, Offsets),
    region: &Region,
) -> ReadDistances {
    let field = &segment.fields[field_of(segment, content)];
    ReadDistances::of(offsets, region, &field.span, &field.boundary)
}

pub fn stage<'a>(segment: &'a Segment, contents: &'a Contents) -> StagedSegment<'a> {
    let sources = BodySources::new(segment, contents);
    let mut stages = Vec::new();
    for block in blocks_of(segment) {
        let is_swept = !block.axes.is_empty();
        for group in fuse(segment, &sources, &block) {
            let mut outputs = Vec::new();
            for &index in &group {
                outputs.push(output_of(segment, contents, index, is_swept));
            }
            let mut nest = nest_of(segment, &sources, &group);
            if is_swept {
                nest.label += &format!(", along {}", Direction::text(&block.axes, &segment.grid));
            }
            stages.push(NestStage::of_nests(vec![nest], outputs, 1));
        }
    }
    StagedSegment {
        segment,
        contents,
        stages,
        stored_boxes: Vec::new(),
    }
}

fn target_of(segment: &Segment, operation: usize) -> FieldId {
    let target = segment.operations[operation].target();
    target.expect("an ordered segment only assigns")
}

fn nest_of(segment: &Segment, sources: &BodySources, statements: &[usize]) -> LoopNest {
    let region = segment.operations[statements[0]].covered();
    loop_nest(segment, sources, statements, vec![region], &[])
}

/// The operations of each kernel of a block.
fn fuse(segment: &Segment, sources: &BodySources, block: &AlongBlock) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut group_loads = Vec::new();
    let mut follows_a_lookup = false;
    let targets: Vec<_> = block
        .operations
        .clone()
        .map(|index| target_of(segment, index))
        .collect();
    for index in block.operations.clone() {
        let body = nest_of(segment, sources, &[index]).body;
        let loads: Vec<_> = body.loads().collect();
        // One that reads other layers of what the block assigns needs all of them done first, and none changed.
        let stays_alone = body
            .looked_up()
            .any(|content| targets.contains(&field_of(segment, content)));
        let is_parted = std::mem::replace(&mut follows_a_lookup, stays_alone) || stays_alone;
        match groups.last_mut() {
            Some(group)
                if !is_parted
                    && may_join(segment, &block.axes, group, &group_loads, index, &loads) =>
            {
                group.push(index);
            }
            _ => {
                groups.push(vec![index]);
                group_loads.clear();
            }
        }
        group_loads.extend(loads);
    }
    groups
}

fn output_of(segment: &Segment, contents: &Contents, index: usize, is_swept: bool) -> StageOutput {
    let operation = &segment.operations[index];
    let region = operation.covered();
    let is_whole = operation.assigns_all_of(&segment.fields[target_of(segment, index)]);
    let replaces = contents.replaced[index];
    let outside = match replaces {
        // A plane reads the old values of the later ones.
        Some(base) if is_swept || !is_whole => Outside::Kept(base),
        _ if operation.is_fresh() => Outside::Zero,
        _ => Outside::Nothing,
    };
    StageOutput {
        content: Content::made_by(segment, index),
        region,
        layers: operation.layers(),
        outside,
        replaces,
    }
}

/// Whether the operation `index`, which has these `loads`, can share the kernel of the `group` before it.
fn may_join(
    segment: &Segment,
    axes: &[Direction],
    group: &[usize],
    group_loads: &[(Content, Offsets)],
    index: usize,
    loads: &[(Content, Offsets)],
) -> bool {
    let first = group[0];
    let target = target_of(segment, index);
    let region = segment.operations[index].covered();
    let group_writes = |field| {
        let mut members = group.iter();
        members.any(|&member| target_of(segment, member) == field)
    };
    // A kernel that updates a field in place must not read it at other points of the plane.
    let is_sideways = |&load: &(Content, Offsets)| {
        let field = field_of(segment, load.0);
        (field == target || group_writes(field))
            && distances_of(segment, load, &region).is_sideways(axes)
    };
    // Until the kernel has stored a point, neither its ghost cells nor a fixed read have the new value.
    let meets_a_store = |&(content, offsets): &(Content, Offsets)| {
        let is_new = content >= Content::made_by(segment, first);
        let is_relative = matches!(offsets.0, [Offset::By(_), Offset::By(_), Offset::By(_)]);
        group_writes(field_of(segment, content))
            && offsets != Offsets::NONE
            && (is_new || !is_relative)
            && distances_of(segment, (content, offsets), &region).may_be_in_plane(axes)
    };
    region == segment.operations[first].covered()
        && segment.spans[index] == segment.spans[first]
        && segment.operations[index].layers() == segment.operations[first].layers()
        && group.len() < MAX_STATEMENTS
        && !group_writes(target)
        && !group_loads.iter().chain(loads).any(is_sideways)
        && !loads.iter().any(meets_a_store)
}
