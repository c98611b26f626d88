//! What all threads of a simulation share, and none changes but for the values in its buffers.

use std::sync::Arc;

use stencilc_compiler::Compiled;
use stencilc_compiler::model::rate::Counted;
use stencilc_compiler::program::FieldId;

use crate::cluster::Cluster;
use crate::code::executable::Executable;
use crate::storage::Storage;
use crate::storage::memory::Guard;
use crate::storage::points::PointSet;

pub struct Site {
    pub executable: Arc<Executable>,
    pub storage: Storage,
    pub points: Vec<PointSet>,
    /// The fields over `t` that are computed for each time block, in order.
    pub computed_tables: Vec<FieldId>,
    pub cluster: Option<Arc<dyn Cluster>>,
    pub guard: Option<Guard>,
}

impl Site {
    /// With the points and the tables that were loaded.
    pub fn count(&self, counted: Counted) -> f64 {
        match counted {
            Counted::Corners(set) => self.points[set].corner_count() as f64,
            Counted::Layers(field) if self.computed_tables.contains(&field) => {
                self.compiled().program.fields[field]
                    .point_set()
                    .map_or(1, |set| self.points[set].positions.len()) as f64
            }
            Counted::Layers(_) => 0.0,
        }
    }

    #[inline]
    pub fn compiled(&self) -> &Compiled {
        self.executable.compiled()
    }

    /// The cluster, if more than one of its ranks has a part of the grid.
    pub fn sharers(&self) -> Option<&dyn Cluster> {
        self.cluster
            .as_deref()
            .filter(|_| self.compiled().segments[0].plan.ranks() > 1)
    }
}
