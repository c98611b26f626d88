//! Sorts buffers into classes by the ghost cells that they carry.
//!
//! A buffer stays in its class for ever. So constant ghosts are written once a run, and a ghost cell always mirrors
//! the same point, which the tiling relies on.

use super::renames::{Content, Contents, Rules, same_rule};
use super::stages::Stage;
use crate::program::{Boundary, Program, Version};
use crate::region::{AXES, Point, Region};

#[derive(Clone, Copy, Debug, Default)]
pub struct Ghosts {
    /// `None` where nothing is read beyond the edge.
    pub rules: Rules,
    pub depth: Point,
}

impl Ghosts {
    /// Whether a write must be followed by copies into ghost cells.
    pub fn has_images(&self) -> bool {
        self.rules.iter().flatten().any(|rule| !matches!(rule, Boundary::Constant(_)))
    }
}

pub struct Classes {
    /// The first has no ghosts. Stored expressions belong to it.
    pub ghosts: Vec<Ghosts>,
    pub of_field: Vec<usize>,
    pub margin: Point,
}

impl Classes {
    pub fn of_content(&self, program: &Program, contents: &Contents, content: Content) -> usize {
        if content < contents.versions() { self.of_field[program.field_of(content as Version)] } else { 0 }
    }
}

pub fn overhang(region: &Region, grid: &Region) -> Point {
    std::array::from_fn(|axis| (-region.lo[axis]).max(region.hi[axis] - grid.hi[axis]).max(0))
}

pub fn classify(program: &Program, contents: &Contents, stages: &[Stage]) -> Classes {
    let grid = program.grid.region();
    let mut depths = vec![[0; AXES]; program.fields.len()];
    let mut margin = [0; AXES];
    let widen = |depth: &mut Point, by: Point| *depth = std::array::from_fn(|axis| depth[axis].max(by[axis]));
    for nest in stages.iter().flat_map(|stage| &stage.nests) {
        for region in &nest.regions {
            widen(&mut margin, overhang(region, &grid));
            for (content, offsets) in nest.body.loads() {
                let beyond = overhang(&offsets.reach(region), &grid);
                widen(&mut margin, beyond);
                if content < contents.versions() {
                    widen(&mut depths[contents.family[program.field_of(content as Version)]], beyond);
                }
            }
        }
    }

    let mut ghosts = vec![Ghosts::default()];
    let mut class_of = |field: usize| {
        let (family, axes) = (contents.family[field], program.fields[field].axes());
        let depth = std::array::from_fn(|axis| if axes[axis] { depths[family][axis] } else { 0 });
        let rules: Rules = std::array::from_fn(|axis| contents.rules[family][axis].filter(|_| depth[axis] > 0));
        let alike = |class: &Ghosts| (0..AXES).all(|axis| same_rule(class.rules[axis], rules[axis]));
        let class = ghosts.iter().position(alike).unwrap_or_else(|| {
            ghosts.push(Ghosts { rules, depth });
            ghosts.len() - 1
        });
        widen(&mut ghosts[class].depth, depth);
        class
    };
    let of_field = (0..program.fields.len()).map(&mut class_of).collect();
    Classes { ghosts, of_field, margin }
}
