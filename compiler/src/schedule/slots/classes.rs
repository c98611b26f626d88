//! Sorts buffers into classes by their span, their layers, their type and the ghost cells that they carry.
//!
//! A buffer stays in its class for ever. So constant ghosts are written once, and a ghost cell always mirrors the same
//! point, which the tiling relies on.

use rustc_hash::FxHashMap;

use crate::flow::Segment;
use crate::program::{Boundary, ElementType, Layers, Operation};
use crate::region::{AXES, Axis, Point, Region, by_axis};
use crate::schedule::ir::ghosts::{ClassId, Ghosts, overhang};
use crate::schedule::nests::contents::{Content, Families};
use crate::schedule::nests::stages::StagedSegment;

/// What a buffer holds, without its ghosts.
type Contained = (Region, Layers, ElementType);

fn contained_in(class: &Ghosts) -> Contained {
    (class.span, class.layers, class.element)
}

#[derive(Default)]
pub struct Classes {
    /// For each class.
    pub ghosts: Vec<Ghosts>,
    /// For each field.
    pub of_field: Vec<ClassId>,
    /// For each field, whether any segment assigns it.
    pub is_assigned: Vec<bool>,
    /// The classes without ghosts. Stored expressions belong to those.
    bare: FxHashMap<Contained, ClassId>,
}

impl Classes {
    /// The class of a segment's ring buffers, which have its precision.
    pub fn of_ring_buffers(&self, segment: &Segment) -> ClassId {
        self.bare[&(
            segment.grid.region(),
            Layers::default(),
            segment.precision.into(),
        )]
    }

    pub fn of_content(&self, staged: &StagedSegment, content: Content) -> ClassId {
        match content {
            Content::Version(version) => self.of_field[staged.segment.field_of(version)],
            Content::Stored(index) => {
                let stored = &staged.stored_boxes[index as usize];
                self.bare[&(stored.span, stored.layers, staged.element_of(content))]
            }
        }
    }

    pub fn without_ghosts(&self, class: ClassId) -> ClassId {
        self.bare[&contained_in(&self.ghosts[class])]
    }

    /// Finds or adds the class, and deepens its ghosts if need be.
    fn add(&mut self, wanted: Ghosts) -> ClassId {
        for (id, class) in self.ghosts.iter_mut().enumerate() {
            let has_same_rules =
                Axis::all().all(|axis| class.rules[axis].is_same_as(wanted.rules[axis]));
            if contained_in(class) == contained_in(&wanted) && has_same_rules {
                widen(&mut class.depth, wanted.depth);
                return id;
            }
        }
        self.ghosts.push(wanted);
        self.ghosts.len() - 1
    }

    fn add_bare(&mut self, contained: Contained) {
        if !self.bare.contains_key(&contained) {
            let (span, layers, element) = contained;
            let class = self.add(Ghosts {
                span,
                layers,
                element,
                ..Ghosts::default()
            });
            self.bare.insert(contained, class);
        }
    }
}

/// For all the segments of a step.
pub fn classify(segments: &[&StagedSegment], families: &Families) -> Classes {
    let fields = &segments[0].segment.fields;
    let mut classes = Classes {
        is_assigned: vec![false; fields.len()],

        ..Classes::default()
    };
    for staged in segments {
        let segment = staged.segment;
        classes.add_bare((
            segment.grid.region(),
            Layers::default(),
            segment.precision.into(),
        ));
    }
    for field in fields.iter() {
        classes.add_bare((field.span, field.layers(), field.element));
    }
    let mut overhangs = Overhangs {
        families,
        of_family: vec![[0; AXES]; fields.len()],
        of_span: FxHashMap::default(),
    };
    for staged in segments {
        for stored in &staged.stored_boxes {
            classes.add_bare((stored.span, stored.layers, staged.segment.precision.into()));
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
            layers: field.layers(),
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
            if let Some(work) = &stage.formula {
                let region = staged.segment.operations[work.operation].covered();
                for &(content, offsets) in &work.loads {
                    self.touch(staged, content, &offsets.reach(&region));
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
