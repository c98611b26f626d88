//! Changes to the model's inputs, which ask what a program would gain if its code or its traffic were otherwise.

use super::ecm::{ByLevel, Ecm, Traffic};
use super::in_core::{InCore, Instructions};
use crate::machine::Machine;
use crate::program::Precision;

/// The default supposes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Supposed {
    /// Stands for every kernel's counted times.
    pub in_core: Option<InCore>,
    /// Each divide and square root costs a multiply.
    pub no_divide: bool,
    pub half_in_core: bool,
    /// Ideal temporal blocking in the last cache.
    pub no_memory_traffic: bool,
}

impl Supposed {
    /// [`InCore::of`] under these suppositions.
    pub fn in_core(
        &self,
        counts: &Instructions,
        machine: &Machine,
        bits: u32,
        precision: Precision,
    ) -> InCore {
        let mut in_core = match self.in_core {
            Some(given) => given,
            None => InCore::of(counts, machine, bits, precision),
        };
        let slow = counts.divides + counts.square_roots;
        if self.no_divide && slow > 0.0 {
            let multiplied = Instructions {
                multiplies: counts.multiplies + slow,
                divides: 0.0,
                square_roots: 0.0,
                ..*counts
            };
            let without = InCore::of(&multiplied, machine, bits, precision);
            in_core.t_ol = in_core.t_ol.min(without.t_ol);
        }
        if self.half_in_core {
            in_core = in_core.scaled(0.5);
        }
        in_core
    }

    /// [`Ecm::new`] under these suppositions.
    pub fn ecm(&self, in_core: InCore, traffic: &[Traffic], machine: &Machine) -> Ecm {
        if !self.no_memory_traffic {
            return Ecm::new(in_core, traffic, machine);
        }
        let mut in_caches = ByLevel::from_slice(traffic);
        in_caches[traffic.len() - 1] = Traffic::default();
        Ecm::new(in_core, &in_caches, machine)
    }
}
