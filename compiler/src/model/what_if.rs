//! Changes to the model's inputs, which ask what a program would gain if its code or its traffic were otherwise.

use super::ecm::{Ecm, InCore, Instructions, Traffic, in_core};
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
    pub fn in_core(
        &self,
        counts: &Instructions,
        machine: &Machine,
        bits: u32,
        precision: Precision,
    ) -> InCore {
        let mut core = self
            .in_core
            .unwrap_or_else(|| in_core(counts, machine, bits, precision));
        let slow = counts.divides + counts.square_roots;
        if self.no_divide && slow > 0.0 {
            let counts = Instructions {
                multiplies: counts.multiplies + slow,
                divides: 0.0,
                square_roots: 0.0,
                ..*counts
            };
            core.t_ol = core
                .t_ol
                .min(in_core(&counts, machine, bits, precision).t_ol);
        }
        if self.half_in_core {
            core.scaled(0.5)
        } else {
            core
        }
    }

    pub fn ecm(&self, core: InCore, traffic: &[Traffic], machine: &Machine) -> Ecm {
        match self.no_memory_traffic {
            true => Ecm::new(
                core,
                &[&traffic[..traffic.len() - 1], &[Traffic::default()]].concat(),
                machine,
            ),
            false => Ecm::new(core, traffic, machine),
        }
    }
}
