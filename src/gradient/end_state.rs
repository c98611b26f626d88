//! Keeps what a forward run has left, since the way back overwrites it.

use stencilc_runtime::{SavedState, check_available};

use crate::{Error, Result, Simulation};

pub(super) struct EndState {
    state: SavedState,
    records: Vec<Vec<f64>>,
}

impl EndState {
    /// All ranks call this together.
    pub fn of(sim: &Simulation) -> Result<EndState> {
        let checked = sim.checked();
        let assigned = checked.assigned_fields();
        let bytes = sim.state.bytes_of(&assigned);
        checked.agree(check_available(bytes as f64).map_err(Error::run))?;
        let mut state = SavedState::default();
        sim.state.save_into(&assigned, &mut state);
        Ok(EndState {
            state,
            records: sim.state.records().to_vec(),
        })
    }

    pub fn restore(self, sim: &mut Simulation) {
        sim.state.go_back_to(&self.state);
        for (record, rows) in sim.state.records_mut().iter_mut().zip(self.records) {
            *record = rows;
        }
    }
}
