//! The instruction sets that the model knows.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    Sse,
    /// 256 bits without FMA.
    Avx,
    /// With FMA and F16C.
    Avx2,
    /// F, DQ and VL.
    Avx512,
    Neon,
}

impl Isa {
    pub fn widest_bits(self) -> u32 {
        match self {
            Isa::Sse | Isa::Neon => 128,
            Isa::Avx | Isa::Avx2 => 256,
            Isa::Avx512 => 512,
        }
    }

    /// Every width in bits, from scalar (0) upwards.
    pub fn widths(self) -> impl Iterator<Item = u32> {
        [0, 128, 256, 512]
            .into_iter()
            .filter(move |&bits| bits <= self.widest_bits())
    }

    /// As a description spells it.
    pub fn name(self) -> &'static str {
        match self {
            Isa::Sse => "sse",
            Isa::Avx => "avx",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Neon => "neon",
        }
    }

    pub fn has_fma(self) -> bool {
        matches!(self, Isa::Avx2 | Isa::Avx512 | Isa::Neon)
    }
}
