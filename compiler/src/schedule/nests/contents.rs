//! Names the values that need a buffer. A whole-field copy makes no new one: it only renames a buffer.

use cranelift_entity::PrimaryMap;

use crate::flow::Segment;
use crate::program::{Boundary, Field, FieldId, Leaf, Node, Operation, Version};
use crate::region::{AXES, Axis};

/// A value that needs a buffer. Versions compare in the order in which operations make them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Content {
    /// One that is no mere copy of another.
    Version(Version),
    /// The stored expression with this number.
    Stored(u32),
}

impl Content {
    /// What a field holds when the segment starts.
    pub fn at_start(field: FieldId) -> Content {
        Content::Version(Version::at_start(field))
    }

    /// What an operation makes, unless it is a rename.
    pub fn made_by(segment: &Segment, operation: usize) -> Content {
        Content::Version(segment.version_of(operation))
    }
}

/// The contents of one segment's versions.
pub struct Contents {
    of_version: PrimaryMap<Version, Content>,
    /// For each operation, what its target held before it. `None` if it has no target, or declares a local.
    pub replaced: Vec<Option<Content>>,
    /// For each field, what it holds when the segment ends.
    pub at_end: Vec<Content>,
}

impl Contents {
    /// Also joins the families of the fields that a rename connects.
    pub fn of_segment(segment: &Segment, families: &mut Families) -> Contents {
        let mut held: Vec<_> = segment.field_ids().map(Content::at_start).collect();
        let mut of_version: PrimaryMap<Version, Content> = held.iter().copied().collect();
        let mut replaced = Vec::new();
        for (index, operation) in segment.operations.iter().enumerate() {
            let mut content = Content::made_by(segment, index);
            if let Some((field, source)) = whole_copy(segment, operation)
                && families.join(field, segment.field_of(source))
            {
                content = of_version[source];
            }
            of_version.push(content);

            let target = operation.target();
            replaced.push(
                target
                    .filter(|_| !operation.is_fresh())
                    .map(|field| held[field]),
            );
            if let Some(field) = target {
                held[field] = content;
            }
        }
        Contents {
            of_version,
            replaced,
            at_end: held,
        }
    }

    pub fn of(&self, version: Version) -> Content {
        self.of_version[version]
    }

    pub fn is_rename(&self, version: Version) -> bool {
        self.of(version) != Content::Version(version)
    }
}

/// The target and the source of an operation that copies all of a field, if their buffers may move. Those of tables and
/// of ordered segments may not.
fn whole_copy(segment: &Segment, operation: &Operation) -> Option<(FieldId, Version)> {
    let &Operation::Assign { field, value, .. } = operation else {
        return None;
    };
    let Node::Leaf(Leaf::Read(source)) = segment.graph[value] else {
        return None;
    };
    let target = &segment.fields[field];
    let suits = |other: &Field| {
        let has_the_same_storage =
            (other.element, other.layers()) == (target.element, target.layers());
        operation.assigns_all_of(other) && has_the_same_storage && !other.is_table
    };
    let may_rename =
        !segment.is_ordered() && suits(target) && suits(&segment.fields[segment.field_of(source)]);
    may_rename.then_some((field, source))
}

/// Fields that trade buffers, in any segment, form a family. All its buffers need the same ghost cells.
pub struct Families {
    /// For each field, the member that names its family.
    pub of_field: Vec<FieldId>,
    /// For each field that names a family, the boundaries of all its members, which do not conflict.
    pub rules: Vec<[Boundary; AXES]>,
}

impl Families {
    /// Each field alone.
    pub fn of(fields: &[Field]) -> Families {
        Families {
            of_field: FieldId::first(fields.len()).collect(),
            rules: fields.iter().map(|field| field.boundary).collect(),
        }
    }

    /// Joins the families of two fields, unless their ghost cells would have to differ. Tells whether it did.
    fn join(&mut self, first: FieldId, second: FieldId) -> bool {
        let kept = self.of_field[first];
        let absorbed = self.of_field[second];
        let joined =
            Axis::ALL.map(|axis| self.rules[kept][axis].joined(self.rules[absorbed][axis]));
        let [Some(z), Some(y), Some(x)] = joined else {
            return false;
        };
        self.rules[kept] = [z, y, x];
        for family in &mut self.of_field {
            if *family == absorbed {
                *family = kept;
            }
        }
        true
    }
}
