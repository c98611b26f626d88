//! Declares the tables and scalars that hold what is computed along with a start value, such as its partials.

use super::partials::Lineariser;
use crate::adjoint::analysis::precision::start_precision;
use crate::adjoint::builder::draft::{Lifetime, start_leaf};
use crate::adjoint::builder::index_box::IndexBox;
use crate::program::{
    Boundary, Declared, ElementType, Field, FieldId, Formula, Graph, Layers, Leaf, NodeId,
    Reduction, Scalar, StartKind,
};
use crate::region::{AXES, Region};

impl Lineariser<'_> {
    /// The box over which a start value is reduced, and how.
    pub(super) fn reduction_of(&self, declared: Declared) -> Option<(Reduction, Region, Layers)> {
        match declared {
            Declared::Scalar(scalar) => self.program.scalars[scalar].reduced,
            Declared::Field(field) => match self.program.fields[field].start_kind {
                StartKind::Reduced {
                    reduction,
                    region,
                    layers,
                    ..
                } => Some((reduction, region, layers)),
                _ => None,
            },
        }
    }

    pub(super) fn is_computed_off_grid(&self, declared: Declared) -> bool {
        match (self.reduction_of(declared), declared) {
            (Some((_, _, layers)), _) => layers.is_off_grid,
            (None, Declared::Field(field)) => {
                let field = &self.program.fields[field];
                field.is_off_grid() && field.start_kind == StartKind::Plain
            }
            (None, Declared::Scalar(_)) => true,
        }
    }

    /// As a start value reads it.
    pub(super) fn read_of(&self, declared: Declared, graph: &mut Graph) -> NodeId {
        let leaf = graph.leaf(start_leaf(declared));
        match declared {
            Declared::Field(field) => {
                graph.shifted(leaf, self.draft.program.fields[field].flat_offsets())
            }
            Declared::Scalar(_) => leaf,
        }
    }

    /// Declares a table with the points at which the start value of `declared` is computed. A scalar that is not reduced
    /// gets a scalar.
    pub(super) fn store(&mut self, declared: Declared, suffix: &str, start: Formula) -> Declared {
        let program = self.program;
        let shape = match (declared, self.reduction_of(declared)) {
            (Declared::Scalar(scalar), None) => {
                let name = format!("{}.{suffix}", program.scalars[scalar].name);
                return Declared::Scalar(self.draft.add_state_scalar(name, start));
            }
            (_, Some((_, region, layers))) => self.table_over(declared, region, layers),
            (Declared::Field(id), None) => match program.fields[id].start_kind {
                StartKind::Sampled { within, .. } => self.table_for_corners(id, within, &start),
                _ => program.fields[id].clone(),
            },
        };
        let table = Field {
            element: start_precision(program, declared).into(),
            boundary: [Boundary::NONE; AXES],
            ..shape.constant_like(suffix, start)
        };
        Declared::Field(self.draft.add_field(table, Lifetime::State))
    }

    /// A table for the terms of the start value of `declared`.
    fn table_over(&self, declared: Declared, region: Region, layers: Layers) -> Field {
        let program = self.program;
        let mut table = if layers.is_off_grid {
            program.blank_field(IndexBox::new(program.grid.region(), layers))
        } else {
            Field {
                start_region: Some(region),
                ..program.blank_field(IndexBox::new(program.span_covering(&region), layers))
            }
        };
        table.name.clone_from(match declared {
            Declared::Scalar(scalar) => &program.scalars[scalar].name,
            Declared::Field(field) => &program.fields[field].name,
        });
        table
    }

    /// A table for `value` at the corners of a sampled field. It would be large with both the grid and the point set, so it
    /// has each only if it needs it.
    fn table_for_corners(&self, id: FieldId, within: Region, value: &Formula) -> Field {
        let fields = &self.draft.program.fields;
        let reads = || value.reads().map(|(read, _)| &fields[read.start_field()]);
        let is_random = |leaf| matches!(leaf, Leaf::Random(_) | Leaf::Normal(_));
        let has_points = value.leaves().any(|leaf| leaf == Leaf::PointIndex)
            || reads().any(|read| read.point_set().is_some());
        let has_grid = value
            .leaves()
            .any(|leaf| is_random(leaf) || matches!(leaf, Leaf::Coordinate(_)))
            || reads().any(|read| !read.is_off_grid());
        let mut layers = fields[id].layers();
        layers.points = layers.points.filter(|_| has_points || !has_grid);
        layers.is_off_grid = !has_grid;
        self.table_over(Declared::Field(id), within, layers)
    }

    /// Declares another reduction in f64, over the same terms as that of `declared` and along the same axes.
    pub(super) fn reduce_like(
        &mut self,
        declared: Declared,
        suffix: &str,
        reduction: Reduction,
        start: Formula,
    ) -> Declared {
        let (_, region, layers) = self.reduction_of(declared).expect("it is reduced");
        match declared {
            Declared::Scalar(scalar) => {
                let scalar = Scalar {
                    name: format!("{}.{suffix}", self.program.scalars[scalar].name),
                    start,
                    start_checks: Vec::new(),
                    reduced: Some((reduction, region, layers)),
                };
                Declared::Scalar(self.draft.add_scalar(scalar, Lifetime::State))
            }
            Declared::Field(field) => {
                let field = Field {
                    element: ElementType::F64,
                    start_kind: StartKind::Reduced {
                        reduction,
                        region,
                        layers,
                        divisor: 1,
                    },
                    ..self.program.fields[field].constant_like(suffix, start)
                };
                Declared::Field(self.draft.add_field(field, Lifetime::State))
            }
        }
    }
}
