//! A cost that a run can apply to its own counts, since it may load other points or whole tables.

use super::bottleneck::Overhead;
use super::levels::Capacity;
use crate::machine::{Bytes, Cycles};
use crate::program::{FieldId, PointSetId};

/// What a [`Rate`] is charged for.
#[derive(Clone, Copy, Debug)]
pub enum Counted {
    /// The grid points round the positions of a set, which its sources and receivers touch.
    Corners(PointSetId),
    /// The positions of a set, in work off the grid.
    Positions(PointSetId),
    /// Work that is the same in every run.
    Once,
    /// What is computed of a table in a step: one layer, or one for each point of its set.
    Layers(FieldId),
}

impl Counted {
    pub(super) fn overhead(self) -> Overhead {
        match self {
            Counted::Corners(_) | Counted::Positions(_) | Counted::Once => Overhead::Points,
            Counted::Layers(_) => Overhead::Tables,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub counted: Counted,
    /// As the program's text has it.
    pub count: f64,
    /// For each, in a mean pass on the busiest thread.
    pub(super) each: Cycles,
    /// None if nothing is looked up in a list.
    pub(super) lookup: Option<ListLookup>,
}

/// What each corner costs more where their list has left the caches.
#[derive(Clone, Copy, Debug)]
pub(super) struct ListLookup {
    pub miss: Cycles,
    pub corner_size: Bytes,
    pub last_cache: Capacity,
}

impl Rate {
    pub fn cycles_of(&self, count: f64) -> Cycles {
        let mut each = self.each;
        if let Some(lookup) = self.lookup {
            each += lookup.miss * (1.0 - lookup.last_cache.hits(count * lookup.corner_size));
        }
        count * each
    }

    /// What a run with other counts than the text's takes more.
    pub(super) fn added_by(&self, count: impl Fn(Counted) -> f64) -> Cycles {
        self.cycles_of(count(self.counted)) - self.cycles_of(self.count)
    }

    pub(super) fn divided_by(self, passes: f64) -> Rate {
        Rate {
            each: self.each / passes,
            ..self
        }
    }
}
