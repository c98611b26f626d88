//! Gives the backward program what the forward one has left on the tape, the last first.

use std::collections::HashMap;

use ndarray::ArrayD;
use stencilc_compiler::adjoint::{Links, Reel};
use stencilc_compiler::program::FieldId;

use super::forward::Forward;
use super::objective::Seeds;
use crate::error::Error;
use crate::executor::tape::TapeKeeper;
use crate::storage::Buffer;

pub struct Player<'a, 'f, 'p> {
    pub forward: &'a mut Forward<'f, 'p>,
    pub tables: &'a mut HashMap<FieldId, ArrayD<f64>>,
    links: &'a Links,
    seeds: &'a Seeds,
    /// For each table of the backward program, the places of its layers that are yet to be read.
    left: HashMap<FieldId, Vec<usize>>,
}

impl<'a, 'f, 'p> Player<'a, 'f, 'p> {
    pub fn new(
        forward: &'a mut Forward<'f, 'p>,
        links: &'a Links,
        seeds: &'a Seeds,
        tables: &'a mut HashMap<FieldId, ArrayD<f64>>,
    ) -> Player<'a, 'f, 'p> {
        let (readers, mut left) = (
            links.tapes.iter().map(|&[written, read]| (written, read)),
            HashMap::<_, Vec<_>>::new(),
        );
        let readers: HashMap<_, _> = readers.collect();
        for (place, layer) in forward.history.recorder.layers.iter().enumerate() {
            left.entry(readers[&layer.table]).or_default().push(place);
        }
        Player {
            forward,
            tables,
            links,
            seeds,
            left,
        }
    }
}

// SAFETY: the two programs have one layout, so each layer is as large as the table that reads it. Where the tape is
// written again during the run, the table gets a copy.
unsafe impl TapeKeeper for Player<'_, '_, '_> {
    fn turn(&mut self, table: FieldId, own: &Buffer, _: u64) -> Result<Option<*mut u8>, Error> {
        let at = self
            .left
            .get_mut(&table)
            .and_then(Vec::pop)
            .expect("both directions take the same way");
        if self.forward.history.recorder.layers[at].place.is_none() {
            let last_unread = self
                .left
                .values()
                .filter_map(|places| places.last().copied())
                .fold(at, usize::max);
            self.forward.write_again(at, last_unread)?;
        }
        let layer = self.forward.history.recorder.layers[at]
            .place
            .expect("the budget holds a layer");
        if self.has_many_layers() {
            return Ok(Some(layer));
        }
        // SAFETY: both are this large, and no worker runs while a table turns.
        unsafe { own.allocation().copy_from_nonoverlapping(layer, own.bytes) };
        Ok(None)
    }

    fn keep(&mut self, reel: usize, step: u64, numbers: &[f64]) {
        let Reel::Yield(own) = &self.links.reels[reel] else {
            unreachable!("a backward program keeps only yields")
        };
        self.forward.state.add_yield(
            own,
            step,
            numbers,
            self.tables.get_mut(&own.table).expect("it was asked for"),
        );
    }

    fn recall(&mut self, reel: usize, step: u64) -> f64 {
        match &self.links.reels[reel] {
            Reel::Seed(shares) => self.seeds.owed(shares, step, None),
            _ => self.forward.history.recorder.reels[reel]
                .pop()
                .expect("both directions take the same way"),
        }
    }

    fn has_many_layers(&self) -> bool {
        !self.forward.history.recorder.is_short
    }
}
