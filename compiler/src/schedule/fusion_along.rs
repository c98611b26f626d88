//! The stages of an ordered segment: one kernel for each run of statements that can go point by point together.
//!
//! Nothing is stored or renamed, since each plane must see the latest values of all the others.

use std::ops::Range;

use super::builder::{BodyBuilder, Sources};
use super::handles::Content;
use super::reach::Reach;
use super::renames::Contents;
use super::stages::{Nest, Output, Rest, Stage};
use crate::flow::Segment;
use crate::program::{Direction, FieldId, Offset, Offsets, Operation, Origin};
use crate::region::Region;

const MAX_STATEMENTS: usize = 64;

/// Each `along` block with its operations. An operation outside them is a block without axes.
pub fn blocks_of(segment: &Segment) -> Vec<(&[Direction], Range<usize>)> {
    let (mut blocks, mut next) = (Vec::new(), 0);
    for (axes, operations) in &segment.along {
        blocks.extend((next..operations.start).map(|alone| (&[][..], alone..alone + 1)));
        blocks.push((&axes[..], operations.clone()));
        next = operations.end;
    }
    blocks
}

pub fn field_of(segment: &Segment, content: Content) -> FieldId {
    let Content::Version(version) = content else {
        unreachable!("an ordered segment stores no expression")
    };
    segment.field_of(version)
}

pub fn reach(segment: &Segment, (content, offsets): (Content, Offsets), region: &Region) -> Reach {
    let field = &segment.fields[field_of(segment, content)];
    Reach::of(offsets, region, field.size, &field.boundary)
}

/// The field that an operation assigns, where, and whether it is made afresh.
fn target(segment: &Segment, operation: usize) -> (FieldId, Region, bool) {
    let Operation::Assign {
        field,
        region,
        fresh,
        ..
    } = segment.operations[operation]
    else {
        unreachable!("an ordered segment only assigns")
    };
    (field, region, fresh)
}

pub fn stages(segment: &Segment, contents: &Contents) -> Vec<Stage> {
    let sources = Sources::new(segment, contents);
    let nest = |operations: Range<usize>| {
        let mut builder = BodyBuilder::new(&sources);
        for index in operations.clone() {
            builder.store(
                Content::Version(segment.version_of(index)),
                segment.operations[index].value(),
            );
        }
        let regions = vec![target(segment, operations.start).1];
        let size = segment.sizes[operations.start];
        Nest {
            label: Origin::label(&segment.names[operations]),
            body: builder.finish(),
            regions,
            size,
        }
    };
    let mut stages = Vec::new();
    for (axes, operations) in blocks_of(segment) {
        let mut groups: Vec<Range<usize>> = Vec::new();
        let mut loads = Vec::new();
        for index in operations {
            let own: Vec<_> = nest(index..index + 1).body.loads().collect();
            match groups.last_mut() {
                Some(group) if may_join(segment, axes, group.clone(), &loads, &own) => {
                    group.end += 1
                }
                _ => {
                    groups.push(index..index + 1);
                    loads.clear();
                }
            }
            loads.extend(own);
        }
        for group in groups {
            let outputs = group
                .clone()
                .map(|index| output(segment, contents, index, !axes.is_empty()))
                .collect();
            let mut nest = nest(group);
            if !axes.is_empty() {
                nest.label += &format!(", along {}", Direction::text(axes, &segment.grid));
            }
            stages.push(Stage {
                outputs,
                nests: vec![nest],
                producers: Vec::new(),
                points: None,
                every: 1,
            });
        }
    }
    stages
}

fn output(segment: &Segment, contents: &Contents, index: usize, is_swept: bool) -> Output {
    let ((field, region, fresh), replaces) = (target(segment, index), contents.base[index]);
    let rest = match replaces {
        // A plane reads the old values of the later ones.
        Some(base) if is_swept || region != segment.fields[field].region() => Rest::Kept(base),
        _ if fresh => Rest::Zero,
        _ => Rest::Nothing,
    };
    Output {
        content: Content::Version(segment.version_of(index)),
        region,
        rest,
        replaces,
    }
}

/// Whether the operation after `group`, which has the loads `own`, can share its kernel.
fn may_join(
    segment: &Segment,
    axes: &[Direction],
    group: Range<usize>,
    theirs: &[(Content, Offsets)],
    own: &[(Content, Offsets)],
) -> bool {
    let (field, region, _) = target(segment, group.end);
    let is_stored = |field| {
        group
            .clone()
            .any(|member| target(segment, member).0 == field)
    };
    let is_sideways = |&load: &(Content, Offsets)| {
        let read = field_of(segment, load.0);
        (read == field || is_stored(read)) && reach(segment, load, &region).is_sideways(axes)
    };
    // Until the kernel has stored a point, neither its ghost cells nor a fixed read have the new value.
    let first_made = Content::Version(segment.version_of(group.start));
    let meets_a_store = |&load @ (content, offsets): &(Content, Offsets)| {
        let is_relative = offsets
            .0
            .iter()
            .all(|offset| matches!(offset, Offset::By(_)));
        is_stored(field_of(segment, content))
            && offsets != Offsets::NONE
            && (content >= first_made || !is_relative)
            && reach(segment, load, &region).may_be_in_plane(axes)
    };
    region == target(segment, group.start).1
        && segment.sizes[group.end] == segment.sizes[group.start]
        && group.len() < MAX_STATEMENTS
        && !is_stored(field)
        && !theirs.iter().chain(own).any(is_sideways)
        && !own.iter().any(meets_a_store)
}
