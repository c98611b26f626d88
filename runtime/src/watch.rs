//! Lets a caller abandon a step in the middle of a long loop.

use crate::cluster::Cluster;
use crate::error::Error;

/// The caller is asked after about this many points. Ranks must ask at the same passes, so no clock decides.
const POINTS_BETWEEN_QUESTIONS: f64 = (1 << 20) as f64;
/// What a pass costs on however small a grid, in points.
const POINTS_OF_A_PASS: f64 = 4096.0;

pub struct Watch<'a> {
    abandons: &'a mut dyn FnMut() -> bool,
    cluster: Option<&'a dyn Cluster>,
    grid_points: f64,
    unasked_points: f64,
}

impl<'a> Watch<'a> {
    pub fn new(abandons: &'a mut dyn FnMut() -> bool, cluster: Option<&'a dyn Cluster>, grid_points: f64) -> Watch<'a> {
        Watch { abandons, cluster, grid_points, unasked_points: 0.0 }
    }

    pub fn after_passes(&mut self, passes: u64, step: u64) -> Result<(), Error> {
        self.unasked_points += passes as f64 * (self.grid_points + POINTS_OF_A_PASS);
        if self.unasked_points < POINTS_BETWEEN_QUESTIONS {
            return Ok(());
        }
        self.unasked_points = 0.0;
        let mut abandons = [u64::from((self.abandons)())];
        self.cluster.inspect(|cluster| cluster.merge_bits(&mut abandons));
        if abandons == [0] { Ok(()) } else { Err(Error::Abandoned { step }) }
    }
}
