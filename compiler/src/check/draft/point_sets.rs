//! The point sets. Their positions are checked against each field that uses them, so they keep where they are written.

use std::ops::Range;

use stencilc_grammar::ast::Name;

use cranelift_entity::EntityRef;

use crate::check::errors::CheckResult;
use crate::check::errors::budget::ExpansionBudget;
use crate::check::errors::wording::{counted, show};
use crate::diagnostic::{Diagnostic, Span};
use crate::points::on_axis;
use crate::program::{Grid, Interpolation, PointSet, PointSetId, Shadow};
use crate::region::{AXES, Axis, Region, by_axis};

/// Where the positions of a set stand in the source.
#[derive(Default)]
pub struct WrittenPositions {
    pub whole: Span,
    /// Of each position. Empty unless they are written out as a list.
    pub items: Vec<Span>,
}

impl WrittenPositions {
    pub fn span_of(&self, number: usize) -> Span {
        self.items.get(number).copied().unwrap_or(self.whole)
    }

    /// The error for a position with the coordinate `at`, on an axis with these indices.
    pub fn outside(
        &self,
        grid: &Grid,
        number: usize,
        axis: Axis,
        at: f64,
        indices: Range<i64>,
    ) -> Diagnostic {
        let (what, help) = if indices == (0..grid.size[axis]) {
            ("the grid", "positions are in grid coordinates")
        } else {
            (
                "a field",
                "positions are indices of each field that uses them",
            )
        };
        let name = grid.name(axis);
        let message = format!(
            "point {number} is outside {what}, at `{name} = {}`",
            show(at)
        );
        Diagnostic::error(self.span_of(number), message)
            .label(format!(
                "`{name}` runs from {} to {}",
                indices.start,
                indices.end - 1
            ))
            .help(format!("{help}, in the order `{}`", grid.names.join(", ")))
    }
}

struct DeclaredSet {
    set: PointSet,
    name_span: Span,
    written: WrittenPositions,
    /// The box that holds the grid points round its positions. `None` until those are evaluated.
    hull: Option<Region>,
}

pub struct PointSets(Vec<DeclaredSet>);

impl PointSets {
    /// The names come first, because an error in a const may need them.
    pub fn named(names: &[Name<'_>]) -> PointSets {
        let declare = |name: &Name<'_>| DeclaredSet {
            set: PointSet {
                shadow_of: None,
                name: name.text.into(),
                interpolation: Interpolation::default(),
                positions: Vec::new(),
            },
            name_span: name.span,
            written: WrittenPositions::default(),
            hull: None,
        };
        PointSets(names.iter().map(declare).collect())
    }

    pub fn declare(
        &mut self,
        set: PointSetId,
        interpolation: Interpolation,
        positions: Vec<[f64; AXES]>,
        written: WrittenPositions,
        grid: &Grid,
    ) {
        let declared = &mut self.0[set];
        declared.hull = Some(interpolation.hull(&positions, grid));
        declared.set.interpolation = interpolation;
        declared.set.positions = positions;
        declared.written = written;
    }

    /// Adds a hidden set with every point of `region`, in the C order of the declared axes.
    pub fn add_box(&mut self, record: Name<'_>, region: Region, grid: &Grid) -> PointSetId {
        let order = grid.declared_order();
        let as_declared = Region {
            lo: order.map(|axis| region.lo[axis]),
            hi: order.map(|axis| region.hi[axis]),
        };
        let positions = as_declared
            .points()
            .map(|point| point.map(|index| index as f64));
        self.0.push(DeclaredSet {
            set: PointSet {
                shadow_of: None,
                name: format!("{record}.points"),
                interpolation: Interpolation::Linear,
                positions: positions.collect(),
            },
            name_span: record.span,
            written: WrittenPositions::default(),
            hull: Some(region),
        });
        PointSetId::new(self.0.len() - 1)
    }

    /// The set that has the positions of `root`, with 0 on the `ignored` axes.
    pub fn shadow(&mut self, root: PointSetId, ignored: [bool; AXES]) -> PointSetId {
        if ignored == [false; AXES] {
            return root;
        }
        let shadow_of = Some(Shadow { root, ignored });
        let mut sets = self.0.iter();
        if let Some(known) = sets.position(|declared| declared.set.shadow_of == shadow_of) {
            return PointSetId::new(known);
        }
        self.0.push(DeclaredSet {
            set: PointSet {
                name: format!("{}.shadow{}", self.name(root), self.0.len()),
                interpolation: self.interpolation(root),
                // They follow in the end, since those of `root` may yet move.
                positions: Vec::new(),
                shadow_of,
            },
            name_span: self.name_span(root),
            written: WrittenPositions::default(),
            hull: None,
        });
        PointSetId::new(self.0.len() - 1)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn name(&self, set: PointSetId) -> &str {
        &self.0[set].set.name
    }

    pub fn name_span(&self, set: PointSetId) -> Span {
        self.0[set].name_span
    }

    pub fn interpolation(&self, set: PointSetId) -> Interpolation {
        self.0[set].set.interpolation
    }

    pub fn positions(&self, set: PointSetId) -> &[[f64; AXES]] {
        &self.0[set].set.positions
    }

    /// Whether `region` holds the grid points round every position.
    pub fn is_within(&self, set: PointSetId, region: &Region) -> bool {
        self.0[set].hull.is_none_or(|hull| region.contains(&hull))
    }

    /// Checks that the positions lie within `indices`, and moves those that miss it only by rounding. `user` is the
    /// expression that has those.
    pub fn fit(
        &mut self,
        set: PointSetId,
        indices: Region,
        user: Option<Span>,
        grid: &Grid,
        budget: &mut ExpansionBudget,
    ) -> CheckResult<()> {
        if self.is_within(set, &indices) {
            return Ok(());
        }
        let declared = &mut self.0[set];
        budget.work(declared.set.positions.len(), declared.written.whole)?;
        for (number, position) in declared.set.positions.iter_mut().enumerate() {
            for &axis in &grid.axes {
                let Some(fitted) = on_axis(position[axis], indices.along(axis)) else {
                    let error = declared.written.outside(
                        grid,
                        number,
                        axis,
                        position[axis],
                        indices.along(axis),
                    );
                    let user = user.filter(|_| indices.along(axis) != (0..grid.size[axis]));
                    let points = counted(indices.extent()[axis] as usize, "point", "points");
                    return error.related(user, format!("this has {points}")).into();
                };
                position[axis] = fitted;
            }
        }
        let interpolation = declared.set.interpolation;
        declared.hull = Some(interpolation.hull(&declared.set.positions, grid));
        Ok(())
    }

    pub fn finish(self) -> Vec<PointSet> {
        let mut sets: Vec<PointSet> = self.0.into_iter().map(|declared| declared.set).collect();
        for set in PointSetId::first(sets.len()) {
            if let Some(Shadow { root, ignored }) = sets[set].shadow_of {
                let cast =
                    |at: &[f64; AXES]| by_axis(|axis| if ignored[axis] { 0.0 } else { at[axis] });
                sets[set].positions = sets[root].positions.iter().map(cast).collect();
            }
        }
        sets
    }
}
