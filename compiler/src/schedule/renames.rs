//! Finds the whole-field copies that need move no data.

use crate::program::{Boundary, FieldId, Leaf, Node, Program, Statement, Version};
use crate::region::AXES;

/// Values that need a buffer: a version that is no mere copy, or, past the versions, a stored `let`.
pub type Content = usize;

pub type Rules = [Option<Boundary>; AXES];

pub struct Contents {
    of_version: Vec<Content>,
    /// What each statement's target held before it.
    pub base: Vec<Option<Content>>,
    /// What each field holds when the step ends.
    pub last: Vec<Content>,
    /// Fields that trade buffers form a family, named by one of them.
    pub family: Vec<FieldId>,
    /// The boundary rules of each family's members, which do not conflict.
    pub rules: Vec<Rules>,
}

impl Contents {
    pub fn of(&self, version: Version) -> Content {
        self.of_version[version as usize]
    }

    pub fn is_rename(&self, version: Version) -> bool {
        self.of(version) != version as usize
    }

    pub fn versions(&self) -> usize {
        self.of_version.len()
    }

    /// Joins two families, unless their ghost cells would have to differ.
    fn join(&mut self, a: FieldId, b: FieldId) -> bool {
        let (a, b) = (self.family[a], self.family[b]);
        let (ours, theirs) = (self.rules[a], self.rules[b]);
        if ours.iter().zip(theirs).any(|(&x, y)| x.is_some() && y.is_some() && !same_rule(x, y)) {
            return false;
        }
        self.rules[a] = std::array::from_fn(|axis| ours[axis].or(theirs[axis]));
        self.family.iter_mut().filter(|family| **family == b).for_each(|family| *family = a);
        true
    }
}

pub fn same_rule(a: Option<Boundary>, b: Option<Boundary>) -> bool {
    match (a, b) {
        (Some(Boundary::Constant(a)), Some(Boundary::Constant(b))) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}

pub fn find(program: &Program) -> Contents {
    let fields: Vec<_> = (0..program.fields.len()).collect();
    let mut contents = Contents {
        of_version: fields.clone(),
        base: Vec::new(),
        last: fields.clone(),
        family: fields,
        rules: program.fields.iter().map(|field| field.boundary).collect(),
    };
    for (index, statement) in program.statements.iter().enumerate() {
        let mut content = program.version_of(index) as Content;
        if let Statement::Assign { field, region, value } = statement
            && let Node::Leaf(Leaf::Read(version)) = program.graph[*value]
            && *region == program.grid.region()
            && !program.fields[program.field_of(version)].is_table
            && contents.join(*field, program.field_of(version))
        {
            content = contents.of(version);
        }
        contents.of_version.push(content);
        contents.base.push(statement.target().map(|field| std::mem::replace(&mut contents.last[field], content)));
    }
    contents
}
