//! Sorts buffers into classes by the ghost cells that they carry.
//!
//! A buffer stays in its class for ever. So constant ghosts are written once, and a ghost cell always mirrors the same
//! point, which the tiling relies on.

use super::ghosts::{Ghosts, overhang};
use super::handles::Content;
use super::renames::Families;
use super::stages::Staged;
use crate::flow::Segment;
use crate::program::{Boundary, Operation};
use crate::region::{AXES, Axis, Point, by_axis};

/// The class without ghosts. Stored expressions belong to it.
pub const BARE: usize = 0;

pub struct Classes {
    pub ghosts: Vec<Ghosts>,
    pub of_field: Vec<usize>,
    /// For each field, whether any segment assigns it.
    pub is_assigned: Vec<bool>,
    pub margin: Point,
}

impl Classes {
    pub fn of_content(&self, segment: &Segment, content: Content) -> usize {
        match content {
            Content::Version(version) => self.of_field[segment.field_of(version)],
            Content::Stored(_) => BARE,
        }
    }
}

fn widen(depth: &mut Point, by: Point) {
    *depth = by_axis(|axis| depth[axis].max(by[axis]));
}

pub fn classify(all: &[Staged], families: &Families) -> Classes {
    let (fields, grid) = (&all[0].segment.fields, all[0].segment.grid.region());
    let (mut depths, mut is_assigned) = (vec![[0; AXES]; fields.len()], vec![false; fields.len()]);
    let mut margin = [0; AXES];
    for Staged { segment, stages, .. } in all {
        segment.operations.iter().filter_map(Operation::target).for_each(|field| is_assigned[field] = true);
        for (loads, region) in stages.iter().flat_map(|stage| stage.loads_by_region()) {
            widen(&mut margin, overhang(&region, &grid));
            for (content, offsets) in loads {
                let beyond = overhang(&offsets.reach(&region), &grid);
                widen(&mut margin, beyond);
                if let Content::Version(version) = content {
                    widen(&mut depths[families.of_field[segment.field_of(version)]], beyond);
                }
            }
        }
    }

    let mut ghosts = vec![Ghosts::default()];
    let class_of = |field: usize| {
        let (family, axes) = (families.of_field[field], fields[field].axes());
        let depth = by_axis(|axis| if axes[axis] { depths[family][axis] } else { 0 });
        let rules = by_axis(|axis| if depth[axis] > 0 { families.rules[family][axis] } else { Boundary::NONE });
        let alike = |class: &Ghosts| Axis::all().all(|axis| class.rules[axis].is_same_as(rules[axis]));
        let class = ghosts.iter().position(alike).unwrap_or_else(|| {
            ghosts.push(Ghosts { rules, depth });
            ghosts.len() - 1
        });
        widen(&mut ghosts[class].depth, depth);
        class
    };
    let of_field = (0..fields.len()).map(class_of).collect();
    Classes { ghosts, of_field, is_assigned, margin }
}
