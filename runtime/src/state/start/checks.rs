//! Finds the first computed index of a start value that cannot be read.
//!
//! "First" goes by the declared order of the axes, so the error does not depend on the threads or the ranks.

use std::sync::{Mutex, PoisonError};

use stencilc_compiler::program::{Grid, IndexSite, Layers, Program};
use stencilc_compiler::region::{AXES, Point, X};

use super::layer::StartLayer;
use crate::error::Error;
use crate::executor::site::Site;

/// The axes of a start value, by which an error names a place.
#[derive(Clone, Copy, Default)]
pub struct Domain {
    pub has_time: bool,
    pub layers: Layers,
    pub axes: [bool; AXES],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BadIndex {
    step: u64,
    /// The number of its layer along the data axes.
    data_layer: u64,
    point: u64,
    /// In the order of the declared axes.
    coordinates: [u64; AXES],
    /// Which of the checks has found it.
    check: u64,
    /// The bits of that check's term, which is not 0.
    term: u64,
}

impl BadIndex {
    const WORDS: usize = 5 + AXES;

    fn to_words(self) -> [u64; BadIndex::WORDS] {
        let [z, y, x] = self.coordinates;
        [
            self.step,
            self.data_layer,
            self.point,
            z,
            y,
            x,
            self.check,
            self.term,
        ]
    }

    /// Zeros stand for none.
    fn from_words(words: [u64; BadIndex::WORDS]) -> Option<BadIndex> {
        let [step, data_layer, point, z, y, x, check, term] = words;
        (term != 0).then_some(BadIndex {
            step,
            data_layer,
            point,
            coordinates: [z, y, x],
            check,
            term,
        })
    }
}

pub struct IndexChecks<'a> {
    sites: &'a [IndexSite],
    domain: Domain,
    first: Mutex<Option<BadIndex>>,
}

impl<'a> IndexChecks<'a> {
    pub fn new(sites: &'a [IndexSite], domain: Domain) -> IndexChecks<'a> {
        IndexChecks {
            sites,
            domain,
            first: Mutex::new(None),
        }
    }

    /// Takes the terms of one check on a piece of a row.
    pub fn note(&self, check: usize, terms: &[f64], layer: &StartLayer, start: Point, grid: &Grid) {
        let Some(along) = terms.iter().position(|&term| term != 0.0) else {
            return;
        };
        let mut at = start;
        at[X] += along as i64;
        let found = BadIndex {
            step: layer.step,
            data_layer: self.domain.layers.number_of(&layer.data) as u64,
            point: layer.point as u64,
            coordinates: grid.declared_order().map(|axis| at[axis] as u64),
            check: check as u64,
            term: terms[along].to_bits(),
        };
        let mut first = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        if first.is_none_or(|earlier| found < earlier) {
            *first = Some(found);
        }
    }

    /// Fails if any rank has met a bad index. All ranks call this together.
    pub fn finish(&self, site: &Site) -> Result<(), Error> {
        if self.sites.is_empty() {
            return Ok(());
        }
        let mut first = *self.first.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cluster) = site.cluster.as_deref() {
            let gathered = cluster.gather(&first.map_or([0; BadIndex::WORDS], BadIndex::to_words));
            let (of_each_rank, _) = gathered.as_chunks();
            first = of_each_rank
                .iter()
                .copied()
                .filter_map(BadIndex::from_words)
                .min();
        }
        match first {
            Some(bad) => Err(self.error(site.program(), bad)),
            None => Ok(()),
        }
    }

    fn error(&self, program: &Program, bad: BadIndex) -> Error {
        let layers = &self.domain.layers;
        let mut point = Vec::new();
        for (axis, index) in layers.nth(bad.data_layer as usize).entries() {
            let name = &program.data_axis_names[axis.number as usize];
            point.push((name.clone(), index.into()));
        }
        if let Some(set) = layers.points {
            point.push((program.point_sets[set].name.clone(), bad.point as i64));
        }
        let grid = &program.grid;
        let coordinates = &bad.coordinates[AXES - grid.axes.len()..];
        for (&axis, &index) in grid.axes.iter().zip(coordinates) {
            if self.domain.axes[axis] {
                point.push((grid.name(axis).to_owned(), index as i64));
            }
        }
        let site = &self.sites[bad.check as usize];
        Error::BadIndex {
            line: site.line,
            axis: site.axis.clone(),
            index: IndexSite::index_of(f64::from_bits(bad.term)),
            step: self.domain.has_time.then_some(bad.step),
            point,
        }
    }
}
