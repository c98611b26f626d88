//! What all threads of a simulation share. Only the values in its buffers change during a run.

use std::sync::Arc;

use stencilc_compiler::Compiled;
use stencilc_compiler::model::Counted;
use stencilc_compiler::program::{DataIndex, FieldId, Layers, Program};

use crate::cluster::Cluster;
use crate::code::executable::Executable;
use crate::storage::ghosts::GhostCells;
use crate::storage::memory::Guard;
use crate::storage::points::PointSet;
use crate::storage::{Buffer, BufferId, Storage};

pub struct Site {
    pub executable: Arc<Executable>,
    pub storage: Storage,
    /// For each point set of the program.
    pub points: Vec<PointSet>,
    /// The fields over `t` that were not loaded, in order. Their rows are computed anew for each time block.
    pub computed_tables: Vec<FieldId>,
    /// `None` for a process that runs alone.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// For tests.
    pub guard: Option<Guard>,
    /// For tests: positive speeds to start from, which the workers take in turn.
    pub speeds: Option<Vec<f64>>,
}

impl Site {
    #[inline]
    pub fn compiled(&self) -> &Compiled {
        self.executable.compiled()
    }

    #[inline]
    pub fn program(&self) -> &Program {
        &self.compiled().program
    }

    /// The buffer that a field starts in. A table stays there. Any other buffer that holds the field has its shape.
    pub fn first_buffer(&self, field: FieldId) -> &Buffer {
        &self.storage.buffers[BufferId::first_of(field)]
    }

    pub fn ghosts_of(&self, buffer: &Buffer) -> &GhostCells {
        &self.executable.ghosts[buffer.spec.class]
    }

    /// The points of the layers' set, or 1 if they have none.
    #[inline]
    pub fn point_count(&self, layers: &Layers) -> usize {
        layers
            .points
            .map_or(1, |set| self.points[set].positions.len())
    }

    /// In C order.
    pub fn each_layer(&self, layers: Layers) -> impl Iterator<Item = DataIndex> + use<> {
        layers.indices(self.point_count(&layers))
    }

    /// The cluster, if more than one of its ranks has a part of the grid.
    pub fn sharers(&self) -> Option<&dyn Cluster> {
        let is_shared = self.compiled().segments[0].plan.ranks() > 1;
        self.cluster.as_deref().filter(|_| is_shared)
    }

    /// Whether this rank has no part of the grid. It still takes part in all that the ranks do together.
    pub fn is_idle(&self) -> bool {
        self.compiled().layout().owned.is_empty()
    }

    /// A count that a prediction depends on, and that is known only once points and tables have been loaded.
    pub fn count(&self, counted: Counted) -> f64 {
        let count = match counted {
            Counted::Corners(set) => self.points[set].corner_count(),
            Counted::Layers(field) if self.computed_tables.contains(&field) => {
                self.first_buffer(field).spec.points.unwrap_or(1)
            }
            Counted::Layers(_) => 0,
            Counted::Positions(set) => self.points[set].positions.len(),
            Counted::Once => 1,
        };
        count as f64
    }
}
