//! Finds which spans the reads of a step join, from which [`Ratios`] tells strips from coarse levels.

use rustc_hash::FxHashSet;

use crate::places::{Link, Ratios};
use crate::program::{Leaf, Node, NodeId, Offset, Program};
use crate::region::{AXES, Axis, Region, by_axis};

/// A node is followed at no more scales than this, which keeps the pass linear. A lost link costs only speed.
const MOST_READERS: usize = 16;

/// Along one axis, a span over which a node is computed, and the scales of the shifts between the two.
#[derive(Clone, Copy, PartialEq)]
struct Reader {
    span: Region,
    scale: Offset,
}

pub fn ratios_of(program: &Program) -> Ratios {
    let fields = program.fields.iter().chain(&program.locals);
    let mut spans: Vec<Region> = fields.map(|field| field.span).collect();
    spans.push(program.grid.region());
    let links: [Vec<Link>; AXES] = by_axis(|axis| {
        let is_alike = |span: &Region| span.along(axis) == spans[0].along(axis);
        if spans.iter().all(is_alike) {
            return Vec::new();
        }
        links_along(axis, program)
    });
    Ratios::new(&spans, &links)
}

fn links_along(axis: Axis, program: &Program) -> Vec<Link> {
    let nodes = program.graph.nodes();
    let mut readers_of: Vec<Vec<Reader>> = vec![Vec::new(); nodes.len()];
    for (_, operation) in program.operations() {
        if let Some(target) = operation.target() {
            let reader = Reader {
                span: program.field(target).span,
                scale: Offset::By(0),
            };
            add_reader(&mut readers_of, operation.value(), reader, axis);
        }
    }

    let mut links = FxHashSet::default();
    for (index, node) in nodes.iter().enumerate().rev() {
        for mut reader in std::mem::take(&mut readers_of[index]) {
            if let Node::Shift(_, offsets) = node {
                match reader.scale.try_then(offsets.0[axis].only_scale()) {
                    Some(Offset::At(_)) | None => continue,
                    Some(scale) => reader.scale = scale,
                }
            }
            if let Node::Leaf(Leaf::Read(version)) = *node
                && let field = program.field(program.field_of(version))
                && field.axes()[axis]
                && let Some([times, _, over]) = reader.scale.terms()
            {
                links.insert(Link {
                    reader: reader.span.along(axis),
                    read: field.span.along(axis),
                    times,
                    over,
                });
            }
            for &operand in node.operands() {
                add_reader(&mut readers_of, operand, reader, axis);
            }
        }
    }
    links.into_iter().collect()
}

fn add_reader(readers_of: &mut [Vec<Reader>], node: NodeId, reader: Reader, axis: Axis) {
    let readers = &mut readers_of[node.index()];
    let is_same = |known: &Reader| {
        known.scale == reader.scale && known.span.along(axis) == reader.span.along(axis)
    };
    if readers.len() < MOST_READERS && !readers.iter().any(is_same) {
        readers.push(reader);
    }
}
