//! Finds the whole-field copies that need move no data.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::handles::Content;
use crate::flow::Segment;
use crate::program::{Boundary, Field, FieldId, Leaf, Node, Operation, Version};
use crate::region::{AXES, Axis};

pub struct Contents {
    of_version: PrimaryMap<Version, Content>,
    /// What each operation's target held before it.
    pub base: Vec<Option<Content>>,
    /// What each field holds when the segment ends.
    pub last: Vec<Content>,
}

impl Contents {
    pub fn of(&self, version: Version) -> Content {
        self.of_version[version]
    }

    pub fn is_rename(&self, version: Version) -> bool {
        self.of(version) != Content::Version(version)
    }
}

/// Fields that trade buffers, in any segment, form a family, which is named by one of them.
pub struct Families {
    pub of_field: Vec<FieldId>,
    /// The boundaries of each family's members, which do not conflict.
    pub rules: Vec<[Boundary; AXES]>,
}

impl Families {
    pub fn of(fields: &[Field]) -> Families {
        Families {
            of_field: (0..fields.len()).collect(),
            rules: fields.iter().map(|field| field.boundary).collect(),
        }
    }

    /// Joins the families of two fields, unless their ghost cells would have to differ.
    fn join(&mut self, a: FieldId, b: FieldId) -> bool {
        let (a, b) = (self.of_field[a], self.of_field[b]);
        let [Some(z), Some(y), Some(x)] =
            Axis::ALL.map(|axis| self.rules[a][axis].joined(self.rules[b][axis]))
        else {
            return false;
        };
        self.rules[a] = [z, y, x];
        self.of_field
            .iter_mut()
            .filter(|family| **family == b)
            .for_each(|family| *family = a);
        true
    }
}

pub fn find(segment: &Segment, families: &mut Families) -> Contents {
    let at_start: Vec<_> = (0..segment.fields.len())
        .map(|field| Content::Version(Version::new(field)))
        .collect();
    let mut contents = Contents {
        of_version: at_start.iter().copied().collect(),
        base: Vec::new(),
        last: at_start,
    };
    for (index, operation) in segment.operations.iter().enumerate() {
        let mut content = Content::Version(segment.version_of(index));
        if let Operation::Assign {
            field,
            region,
            value,
            ..
        } = *operation
            && segment.along.is_empty()
            && let Node::Leaf(Leaf::Read(version)) = segment.graph[value]
            && region == segment.fields[field].region()
            && region == segment.fields[segment.field_of(version)].region()
            && !segment.fields[segment.field_of(version)].is_table
            && !segment.fields[field].is_table
            && families.join(field, segment.field_of(version))
        {
            content = contents.of(version);
        }
        contents.of_version.push(content);
        let held = operation
            .target()
            .map(|field| std::mem::replace(&mut contents.last[field], content));
        contents
            .base
            .push(held.filter(|_| !matches!(operation, Operation::Assign { fresh: true, .. })));
    }
    contents
}
