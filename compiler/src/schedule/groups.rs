//! Fuses consecutive statements into groups that one loop nest computes.

use cranelift_entity::EntityRef;
use cranelift_entity::SecondaryMap;

use super::handles::Content;
use super::renames::Contents;
use super::rows::{Limits, Rows};
use crate::flow::Segment;
use crate::program::{Leaf, Node, Operation, Version};
use crate::region::Region;

const MAX_STATEMENTS: usize = 64;
/// Statements are fused on their common box only if it is this much of each one's region.
const LEAST_SHARE: f64 = 0.6;
/// The rest of each region gets code of its own. A program whose copies could pass this size is bound by its
/// arithmetic, and would gain nothing for them.
const MAX_RIM_NODES: usize = 32768;

pub struct Group {
    pub statements: Vec<usize>,
    /// The box that all its statements cover.
    pub common: Region,
    /// Whether that is all that they cover.
    pub uniform: bool,
}

pub struct Groups {
    pub groups: Vec<Group>,
    /// For each node, the first group that can read all its operands from memory.
    pub ready: Vec<usize>,
    /// For each node, the contents that it reads, hashed to 64 bits.
    pub read: Vec<u64>,
}

/// What an expression reads. The sets of contents are hashed to 64 bits and serve heuristics only.
#[derive(Clone, Copy, Default)]
struct Reads {
    latest: Option<Content>,
    latest_shifted: Option<Content>,
    all: u64,
    shifted: u64,
}

impl Reads {
    fn union(self, other: Reads) -> Reads {
        Reads {
            latest: self.latest.max(other.latest),
            latest_shifted: self.latest_shifted.max(other.latest_shifted),
            all: self.all | other.all,
            shifted: self.shifted | other.shifted,
        }
    }
}

fn bit(content: Content) -> u64 {
    if let Content::Version(version) = content {
        1 << (version.index() % 64)
    } else {
        0
    }
}

fn summarize(segment: &Segment, contents: &Contents) -> Vec<Reads> {
    let mut reads: Vec<Reads> = Vec::with_capacity(segment.graph.nodes().len());
    for node in segment.graph.nodes() {
        let below = node
            .operands()
            .iter()
            .fold(Reads::default(), |all, id| all.union(reads[id.index()]));
        reads.push(match node {
            Node::Leaf(Leaf::Read(version)) => Reads {
                latest: Some(contents.of(*version)),
                all: bit(contents.of(*version)),
                ..below
            },
            Node::Shift(..) => Reads {
                latest_shifted: below.latest,
                shifted: below.all,
                ..below
            },
            _ => below,
        });
    }
    reads
}

pub fn fuse(segment: &Segment, contents: &Contents, limits: Limits) -> Groups {
    let reads = summarize(segment, contents);
    let mut groups: Vec<Group> = Vec::new();
    let (mut group_reads, mut group_rows) = (Reads::default(), Rows::default());
    let mut written_before = SecondaryMap::<Version, usize>::new();
    for (index, statement) in segment.operations.iter().enumerate() {
        let version = segment.version_of(index);
        if contents.is_rename(version) {
            continue;
        }
        let own = reads[statement.value().index()];
        let rows = Rows::read_by(segment, statement.value());
        let is_better_apart = |group: &Group| {
            // After the group's stores, the values that they replace would need buffers of their own.
            let replaced = group
                .statements
                .iter()
                .filter_map(|&member| contents.base[member]);
            group_rows.is_crowded_by(&rows, limits)
                && replaced.map(bit).all(|base| own.all & base == 0)
        };
        match groups.last_mut() {
            Some(group)
                if may_join(segment, contents, group, group_reads, index, own)
                    && !is_better_apart(group) =>
            {
                let region = statement.region().expect("points are not fused");
                group.uniform &= group.common == region;
                group.common = group.common.intersect(&region);
                group.statements.push(index);
                group_reads = group_reads.union(own);
                group_rows.absorb(rows);
            }
            _ => {
                let common = statement.covered();
                groups.push(Group {
                    statements: vec![index],
                    common,
                    uniform: true,
                });
                (group_reads, group_rows) = (own, rows);
            }
        }
        group_reads.all |= bit(Content::Version(version));
        written_before[version] = groups.len();
    }
    let ready = |reads: &Reads| {
        if let Some(Content::Version(last)) = reads.latest {
            written_before[last]
        } else {
            0
        }
    };
    let ready = reads.iter().map(ready).collect();
    Groups {
        groups,
        ready,
        read: reads.iter().map(|reads| reads.all).collect(),
    }
}

fn may_join(
    segment: &Segment,
    contents: &Contents,
    group: &Group,
    theirs: Reads,
    index: usize,
    own: Reads,
) -> bool {
    let statement = &segment.operations[index];
    let members = || {
        group
            .statements
            .iter()
            .map(|&member| &segment.operations[member])
    };
    let (Some(region), true) = (
        statement.region(),
        members().all(|member| member.region().is_some()),
    ) else {
        return false;
    };
    let first_written = Content::Version(segment.version_of(group.statements[0]));
    let base = contents.base[index];
    let independent = own.latest_shifted < Some(first_written)
        && base.is_none_or(|base| base < first_written)
        && members().all(|member| member.every() == statement.every())
        && segment.ratios.ratio(segment.sizes[index])
            == segment.ratios.ratio(segment.sizes[group.statements[0]]);

    let common = group.common.intersect(&region).volume();
    let may_have_rims = segment.graph.nodes().len() * (group.statements.len() + 1) <= MAX_RIM_NODES;
    let alike = group.uniform && group.common == region
        || may_have_rims
            && members()
                .filter_map(Operation::region)
                .chain([region])
                .all(|r| common >= LEAST_SHARE * r.volume());

    let shares_data = own.all & theirs.all != 0;
    let costs_a_buffer = base.is_some_and(|base| theirs.shifted & !own.shifted & bit(base) != 0);
    independent
        && alike
        && shares_data
        && !costs_a_buffer
        && group.statements.len() < MAX_STATEMENTS
}
