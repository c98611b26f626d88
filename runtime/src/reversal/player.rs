//! Gives the backward program what the forward one has left on the tape, the last first.

use std::collections::HashMap;

use stencilc_compiler::adjoint::{AdjointLinks, Reel};
use stencilc_compiler::program::FieldId;

use super::forward::ForwardRun;
use super::seeds::RecordSeeds;
use super::tables::TableGradients;
use crate::error::Error;
use crate::executor::tape::TapeKeeper;
use crate::storage::Buffer;

const SAME_BRANCHES: &str = "both directions take the same branches";

pub struct TapePlayer<'a, 'f, 'p> {
    pub forward: &'a mut ForwardRun<'f, 'p>,
    pub tables: &'a mut TableGradients,
    links: &'a AdjointLinks,
    seeds: &'a RecordSeeds,
    /// For each table of the backward program, the numbers of its layers that are yet to be read, in ascending order.
    unread: HashMap<FieldId, Vec<usize>>,
}

impl<'a, 'f, 'p> TapePlayer<'a, 'f, 'p> {
    pub fn new(
        forward: &'a mut ForwardRun<'f, 'p>,
        links: &'a AdjointLinks,
        seeds: &'a RecordSeeds,
        tables: &'a mut TableGradients,
    ) -> TapePlayer<'a, 'f, 'p> {
        let readers: HashMap<_, _> = links
            .tapes
            .iter()
            .map(|tape| (tape.written, tape.read))
            .collect();
        let mut unread = HashMap::<_, Vec<_>>::new();
        for (number, layer) in forward.history.recorder.layers.iter().enumerate() {
            unread
                .entry(readers[&layer.table])
                .or_default()
                .push(number);
        }
        TapePlayer {
            forward,
            tables,
            links,
            seeds,
            unread,
        }
    }

    fn address_of(&self, layer: usize) -> Option<*mut u8> {
        self.forward.history.recorder.layers[layer].address
    }
}

// SAFETY: the two programs have one layout, so each layer is as large as the table that reads it. Where a replay may
// overwrite the layer during the run, the table gets a copy.
unsafe impl TapeKeeper for TapePlayer<'_, '_, '_> {
    fn turn(&mut self, table: FieldId, buffer: &Buffer, _: u64) -> Result<Option<*mut u8>, Error> {
        let layer = self
            .unread
            .get_mut(&table)
            .and_then(Vec::pop)
            .expect(SAME_BRANCHES);
        if self.address_of(layer).is_none() {
            let others = self
                .unread
                .values()
                .filter_map(|layers| layers.last().copied());
            self.forward.replay(layer, others.fold(layer, usize::max))?;
        }
        let address = self.address_of(layer).expect("the budget holds a layer");
        if !self.forward.history.recorder.has_overflowed {
            return Ok(Some(address));
        }
        // SAFETY: both are this large, and no worker runs while a table turns.
        unsafe {
            buffer
                .allocation()
                .copy_from_nonoverlapping(address, buffer.bytes)
        };
        Ok(None)
    }

    fn keep(&mut self, reel: usize, step: u64, numbers: &[f64]) {
        let Reel::Gradient(target) = &self.links.reels[reel] else {
            unreachable!("a backward program keeps only gradients")
        };
        let gradient = self
            .tables
            .get_mut(&target.table)
            .expect("it was asked for");
        self.forward
            .state
            .add_to_table_gradient(target, step, numbers, gradient);
    }

    fn recall(&mut self, reel: usize, step: u64) -> f64 {
        match &self.links.reels[reel] {
            Reel::Seed(sources) => self.seeds.sum(sources, step),
            _ => self.forward.history.recorder.reels[reel]
                .pop()
                .expect(SAME_BRANCHES),
        }
    }

    /// A table has only one buffer for copies.
    fn allows_time_blocks(&self) -> bool {
        !self.forward.history.recorder.has_overflowed
    }
}
