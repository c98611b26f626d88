//! The choices that depend on a segment's [traversal](crate::traversal).

mod choices;
mod time_tiled;
mod wavefront;

pub use choices::TraversalChoices;
use time_tiled::TimeTiledChoices;
use wavefront::WavefrontChoices;

use crate::model::{Model, TraversalModel};

pub fn choices_for(model: &Model) -> Box<dyn TraversalChoices> {
    match &model.traversal {
        TraversalModel::TimeTiled(growth) => Box::new(TimeTiledChoices { growth: *growth }),
        TraversalModel::Wavefront(wavefront) => Box::new(WavefrontChoices {
            coupling: wavefront.coupling,
            has_slabs: wavefront.has_slabs(),
        }),
    }
}
