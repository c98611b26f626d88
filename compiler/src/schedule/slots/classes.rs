//! Sorts buffers into classes by their span and the ghost cells that they carry.
//!
//! A buffer stays in its class for ever. So constant ghosts are written once, and a ghost cell always mirrors the same
//! point, which the tiling relies on.

use rustc_hash::FxHashMap;

use crate::program::{Boundary, Operation};
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::ir::ghosts::{ClassId, Ghosts, overhang};
use crate::schedule::nests::contents::{Content, Families};
use crate::schedule::nests::stages::StagedSegment;

#[derive(Default)]
pub struct Classes {
    /// For each class.
    pub ghosts: Vec<Ghosts>,
    /// For each field.
    pub of_field: Vec<ClassId>,
    /// For each field, whether any segment assigns it.
    pub is_assigned: Vec<bool>,
    /// For each span, the class without ghosts. Stored expressions belong to those.
    bare: FxHashMap<Region, ClassId>,
    element: crate::program::ElementType,
}

impl Classes {
    /// It has the grid's span, and no ghosts.
    pub const OF_THE_GRID: ClassId = 0;

    pub fn of_content(&self, staged: &StagedSegment, content: Content) -> ClassId {
        match content {
            Content::Version(version) => self.of_field[staged.segment.field_of(version)],
            Content::Stored(_) => self.without_ghosts(staged.span_of(content)),
        }
    }

    pub fn without_ghosts(&self, span: Region) -> ClassId {
        self.bare[&span]
    }

    /// Finds or adds the class, and deepens its ghosts if need be.
    fn add(&mut self, wanted: Ghosts) -> ClassId {
        for (id, class) in self.ghosts.iter_mut().enumerate() {
            let has_same_rules =
                Axis::all().all(|axis| class.rules[axis].is_same_as(wanted.rules[axis]));
            if class.span == wanted.span && has_same_rules {
                widen(&mut class.depth, wanted.depth);
                return id;
            }
        }
        self.ghosts.push(wanted);
        self.ghosts.len() - 1
    }

    fn add_span(&mut self, span: Region) {
        if !self.bare.contains_key(&span) {
            let class = self.add(Ghosts {
                span,
                element: self.element,
                ..Ghosts::default()
            });
            self.bare.insert(span, class);
        }
    }
}

/// For all the segments of a step.
pub fn classify(segments: &[&StagedSegment], families: &Families) -> Classes {
    let fields = &segments[0].segment.fields;
    let mut classes = Classes {
        is_assigned: vec![false; fields.len()],
        element: segments[0].segment.precision.into(),
        ..Classes::default()
    };
    classes.add_span(segments[0].segment.grid.region());
    for field in fields.iter() {
        classes.add_span(field.span);
    }
    let mut overhangs = Overhangs {
        families,
        of_family: vec![[0; AXES]; fields.len()],
        of_span: FxHashMap::default(),
    };
    for staged in segments {
        for &span in &staged.stored_spans {
            classes.add_span(span);
        }
        let operations = staged.segment.operations.iter();
        for field in operations.filter_map(Operation::target) {
            classes.is_assigned[field] = true;
        }
        overhangs.measure(staged);
    }

    for (field, &family) in fields.iter().zip(&families.of_field) {
        let depth = overhangs.of_family[family];
        let rules = by_axis(|axis| match depth[axis] {
            0 => Boundary::NONE,
            _ => families.rules[family][axis],
        });
        let class = classes.add(Ghosts {
            span: field.span,
            element: field.element,
            rules,
            depth,
            ..Ghosts::default()
        });
        classes.of_field.push(class);
    }
    for class in &mut classes.ghosts {
        if let Some(&margin) = overhangs.of_span.get(&class.span) {
            class.margin = margin;
        }
    }
    classes
}

/// How far beyond their edges buffers are read or written.
struct Overhangs<'a> {
    families: &'a Families,
    /// For each field that names a family. This is the depth of its ghosts.
    of_family: Vec<Point>,
    /// For all buffers of a span, stored expressions included. This is their margin.
    of_span: FxHashMap<Region, Point>,
}

impl Overhangs<'_> {
    fn measure(&mut self, staged: &StagedSegment) {
        for stage in &staged.stages {
            for output in &stage.outputs {
                self.touch(staged, output.content, &output.region);
            }
            for nest in &stage.nests {
                for (content, offsets) in stage.loads(nest) {
                    for region in &nest.regions {
                        self.touch(staged, content, &offsets.reach(region));
                    }
                }
            }
            if let Some(points) = &stage.points {
                for &(content, offsets) in &points.loads {
                    self.touch(staged, content, &offsets.reach(&points.within));
                }
            }
        }
    }

    fn touch(&mut self, staged: &StagedSegment, content: Content, region: &Region) {
        let span = staged.span_of(content);
        let axes = staged.axes_of(content);
        let beyond = overhang(region, &span);
        let beyond = by_axis(|axis| if axes[axis] { beyond[axis] } else { 0 });
        widen(self.of_span.entry(span).or_default(), beyond);
        if let Content::Version(version) = content {
            let family = self.families.of_field[staged.segment.field_of(version)];
            widen(&mut self.of_family[family], beyond);
        }
    }
}

fn widen(depth: &mut Point, to: Point) {
    *depth = by_axis(|axis| depth[axis].max(to[axis]));
}
