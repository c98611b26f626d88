//! A cost that a run can apply to its own counts, since it may load other points or whole tables.

use super::levels::Room;
use crate::program::{FieldId, PointSetId};

/// In the runtime's lists.
const CORNER_BYTES: f64 = 11.0;

#[derive(Clone, Copy, Debug)]
pub enum Counted {
    Corners(PointSetId),
    /// What is computed of a table in a step: one layer, or one for each point of its set.
    Layers(FieldId),
}

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub counted: Counted,
    /// As the program's text has it.
    pub count: f64,
    /// For each, in a mean pass on the busiest thread.
    pub(super) each: f64,
    /// What each costs more where so many have left the caches.
    pub(super) far: Option<(f64, Room)>,
}

impl Rate {
    pub fn cycles_of(&self, count: f64) -> f64 {
        count
            * (self.each
                + self.far.map_or(0.0, |(cycles, room)| {
                    cycles * (1.0 - room.hits(count * CORNER_BYTES))
                }))
    }

    pub(super) fn divided_by(self, passes: f64) -> Rate {
        Rate {
            each: self.each / passes,
            ..self
        }
    }
}
