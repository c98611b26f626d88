//! Turns what an adjoint is owed into assignments.

use std::collections::BTreeMap;

use super::term::Term;
use super::writer::Writer;
use crate::program::{Beyond, Boundary, NodeId, Offset, Offsets};
use crate::region::{AXES, Axis, Point, Region, by_axis};

/// A piece shares a statement with others if that makes it reach at most this much further.
const SLACK: i64 = 8;

/// Something to add to an adjoint, on a box of its field.
#[derive(Clone, Copy)]
pub struct Piece {
    pub region: Region,
    /// It may be anything outside the region.
    pub value: NodeId,
}

/// The adjoint of reads of a field, on its own points. What was read beyond an edge goes to the point that it mirrors.
pub fn folded(
    out: &mut Writer,
    term: &Term,
    size: Point,
    boundary: [Boundary; AXES],
) -> Vec<Piece> {
    let mut layers: BTreeMap<[Option<i64>; AXES], (Region, f64)> = BTreeMap::new();
    for read in &term.support {
        let [planes, rows, columns] = by_axis(|axis| {
            let (lo, hi) = (read.lo[axis], read.hi[axis]);
            let image = |ghost: i64| {
                let source = boundary[axis].at(ghost, size[axis])?;
                let sign = if let Beyond::Opposite { .. } = source {
                    -1.0
                } else {
                    1.0
                };
                source
                    .point()
                    .map(|point| (Some(ghost), point..point + 1, sign))
            };
            let inside = Some((None, lo.max(0)..hi.min(size[axis]), 1.0))
                .filter(|(_, range, _)| !range.is_empty());
            inside
                .into_iter()
                .chain(
                    (lo..hi.min(0))
                        .chain(lo.max(size[axis])..hi)
                        .filter_map(image),
                )
                .collect::<Vec<_>>()
        });
        let (rows, columns) = (&rows, &columns);
        for parts in planes.iter().flat_map(|z| {
            rows.iter()
                .flat_map(move |y| columns.iter().map(move |x| [z, y, x]))
        }) {
            let region = Region {
                lo: parts.map(|part| part.1.start),
                hi: parts.map(|part| part.1.end),
            };
            let sign = parts.iter().map(|part| part.2).product();
            let (hull, _) = layers
                .entry(parts.map(|part| part.0))
                .or_insert((region, sign));
            *hull = hull.hull(&region);
        }
    }
    let (value, graph) = (term.gated(out.graph()), out.graph());
    let piece = |(ghosts, (region, sign)): ([Option<i64>; AXES], _)| {
        let value = graph.shifted(
            value,
            Offsets(ghosts.map(|ghost| ghost.map_or(Offset::By(0), Offset::At))),
        );
        Piece {
            region,
            value: graph.scaled(sign, value),
        }
    };
    layers.into_iter().map(piece).collect()
}

/// Pieces that one statement adds.
pub struct Batch {
    pub region: Region,
    /// The box that all of them cover, if any.
    core: Region,
    pieces: Vec<Piece>,
}

impl Batch {
    fn takes(&mut self, piece: Piece) -> bool {
        let region = self.region.hull(&piece.region);
        let core = Region {
            lo: by_axis(|axis| self.core.lo[axis].max(piece.region.lo[axis])),
            hi: by_axis(|axis| self.core.hi[axis].min(piece.region.hi[axis])),
        };
        let is_near = |axis: Axis| {
            core.lo[axis] - region.lo[axis] <= SLACK && region.hi[axis] - core.hi[axis] <= SLACK
        };
        let takes = Axis::all().all(is_near);
        if takes {
            (self.region, self.core) = (region, core);
            self.pieces.push(piece);
        }
        takes
    }

    /// The new value of the region, where the field holds `old`, or else 0.
    pub fn added_to(&self, out: &mut Writer, old: Option<NodeId>) -> NodeId {
        let mut masks: Vec<(Option<NodeId>, Vec<NodeId>)> = Vec::new();
        for piece in &self.pieces {
            let mask = out.within(&piece.region, Some(&self.region), [false; AXES]);
            match masks.iter_mut().find(|(own, _)| *own == mask) {
                Some((_, values)) => values.push(piece.value),
                None => masks.push((mask, vec![piece.value])),
            }
        }
        let graph = out.graph();
        let masked = |(mask, values): (_, Vec<_>)| {
            let sum = graph.sum(values);
            graph.only_where(mask, sum)
        };
        let terms: Vec<_> = old
            .into_iter()
            .chain(masks.into_iter().map(masked))
            .collect();
        graph.sum(terms)
    }
}

/// The first batch covers `first`, if that is given, even if it has no piece. The others follow from large to small.
pub fn batches(first: Option<Region>, mut pieces: Vec<Piece>) -> Vec<Batch> {
    pieces.sort_by(|a, b| b.region.volume().total_cmp(&a.region.volume()));
    let mut batches = Vec::from_iter(first.map(|region| Batch {
        region,
        core: region,
        pieces: Vec::new(),
    }));
    for piece in pieces {
        if !batches.iter_mut().any(|batch| batch.takes(piece)) {
            batches.push(Batch {
                region: piece.region,
                core: piece.region,
                pieces: vec![piece],
            });
        }
    }
    batches
}
