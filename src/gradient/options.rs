//! The options of a gradient.

use stencilc_runtime::with_standard_arithmetic;

use crate::{Error, Result};

/// What [`Program::gradient`](crate::Program::gradient) may be told beyond the objective.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GradientOptions {
    /// The most bytes that stored states may take, without padding. The default is half of what is free. Less memory
    /// costs time, and never changes a bit of the result.
    pub memory: Option<u64>,
    /// In place of [`Checked::steps`](crate::Checked::steps).
    pub steps: Option<u64>,
}

impl GradientOptions {
    /// Sets the memory from text as `--memory` takes it, such as `2G`.
    pub fn set_memory(&mut self, text: &str) -> Result<()> {
        self.memory = Some(
            with_standard_arithmetic(|| crate::options::spelling::bytes(text))
                .map_err(Error::argument)?,
        );
        Ok(())
    }
}
