//! Sorts buffers into classes by their size and the ghost cells that they carry.
//!
//! A buffer stays in its class for ever. So constant ghosts are written once, and a ghost cell always mirrors the same
//! point, which the tiling relies on.

use rustc_hash::FxHashMap;

use super::ghosts::{Ghosts, overhang};
use super::handles::Content;
use super::renames::Families;
use super::stages::Staged;
use crate::program::{Boundary, Operation};
use crate::region::{AXES, Axis, Point, Region, by_axis};

pub struct Classes {
    /// The first has the grid's size and no ghosts.
    pub ghosts: Vec<Ghosts>,
    pub of_field: Vec<usize>,
    /// For each field, whether any segment assigns it.
    pub is_assigned: Vec<bool>,
    /// For each size, the class without ghosts. Stored expressions belong to those.
    bare: FxHashMap<Point, usize>,
}

impl Classes {
    pub fn of_content(&self, staged: &Staged, content: Content) -> usize {
        match content {
            Content::Version(version) => self.of_field[staged.segment.field_of(version)],
            Content::Stored(_) => self.bare(staged.shape_of(content).0),
        }
    }

    pub fn bare(&self, size: Point) -> usize {
        self.bare[&size]
    }

    /// Finds or adds the class, and deepens its ghosts if need be.
    fn class(&mut self, wanted: Ghosts) -> usize {
        let alike = |class: &Ghosts| {
            class.size == wanted.size
                && Axis::all().all(|axis| class.rules[axis].is_same_as(wanted.rules[axis]))
        };
        let class = self.ghosts.iter().position(alike).unwrap_or_else(|| {
            self.ghosts.push(wanted);
            self.ghosts.len() - 1
        });
        widen(&mut self.ghosts[class].depth, wanted.depth);
        class
    }

    fn add_size(&mut self, size: Point) {
        if !self.bare.contains_key(&size) {
            let class = self.class(Ghosts {
                size,
                ..Ghosts::default()
            });
            self.bare.insert(size, class);
        }
    }
}

fn widen(depth: &mut Point, by: Point) {
    *depth = by_axis(|axis| depth[axis].max(by[axis]));
}

pub fn classify(all: &[Staged], families: &Families) -> Classes {
    let (fields, (ghosts, of_field, bare)) = (&all[0].segment.fields, Default::default());
    let mut classes = Classes {
        ghosts,
        of_field,
        is_assigned: vec![false; fields.len()],
        bare,
    };
    let stored = all
        .iter()
        .flat_map(|staged| staged.stored_sizes.iter().copied());
    let sizes = [all[0].segment.grid.size]
        .into_iter()
        .chain(fields.iter().map(|field| field.size))
        .chain(stored);
    sizes.for_each(|size| classes.add_size(size));

    let (mut depths, mut margins) = (
        vec![[0; AXES]; fields.len()],
        FxHashMap::<Point, Point>::default(),
    );
    for staged @ Staged {
        segment, stages, ..
    } in all
    {
        segment
            .operations
            .iter()
            .filter_map(Operation::target)
            .for_each(|field| classes.is_assigned[field] = true);
        let mut touch = |content: Content, region: &Region| {
            let (size, axes) = staged.shape_of(content);
            let beyond = overhang(region, &Region::of_size(size));
            let beyond = by_axis(|axis| if axes[axis] { beyond[axis] } else { 0 });
            widen(margins.entry(size).or_default(), beyond);
            if let Content::Version(version) = content {
                widen(
                    &mut depths[families.of_field[segment.field_of(version)]],
                    beyond,
                );
            }
        };
        for stage in stages {
            stage
                .outputs
                .iter()
                .for_each(|output| touch(output.content, &output.region));
            for (loads, region) in stage.loads_by_region() {
                loads
                    .into_iter()
                    .for_each(|(content, offsets)| touch(content, &offsets.reach(&region)));
            }
        }
    }

    for (field, &family) in fields.iter().zip(&families.of_field) {
        let depth = depths[family];
        let rules = by_axis(|axis| {
            if depth[axis] > 0 {
                families.rules[family][axis]
            } else {
                Boundary::NONE
            }
        });
        let class = classes.class(Ghosts {
            size: field.size,
            rules,
            depth,
            ..Ghosts::default()
        });
        classes.of_field.push(class);
    }
    classes
        .ghosts
        .iter_mut()
        .for_each(|class| class.margin = margins.get(&class.size).copied().unwrap_or_default());
    classes
}
