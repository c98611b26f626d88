//! The text form of the vector IR.

use std::fmt;

use super::code::{Address, RingLayer, RowCode, VectorOp};
use crate::program::{Precision, Real};

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{}[{}]", self.stream, self.offset)
    }
}

impl fmt::Display for RowCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [planes, rows, vectors] = self.shape.unroll;
        writeln!(
            f,
            "  {}x{}, register block {planes}x{rows}x{vectors}",
            self.precision, self.shape.lanes
        )?;
        for (index, stream) in self.streams.iter().enumerate() {
            write!(
                f,
                "  s{index} = argument {} + {}, strides {:?}",
                stream.buffer, stream.base, stream.strides
            )?;
            if let Some(RingLayer { axis, plus, layers }) = stream.ring {
                write!(f, ", at ({axis:?} + {plus}) mod {layers}")?;
            }
            if stream.scales.is_scaled() {
                write!(f, ", at {:?}", stream.scales.0)?;
            }
            writeln!(f)?;
        }
        for (title, values) in [
            ("each row", &self.setup),
            ("inner loop", &self.main),
            ("row end", &self.edge),
        ] {
            if !values.is_empty() {
                writeln!(f, "  {title}:")?;
            }
            for &value in values {
                let instruction = self.at(value);
                write!(f, "    ")?;
                if instruction.kind.has_result() {
                    write!(f, "v{value} = ")?;
                }
                if instruction.precision != self.precision {
                    write!(f, "{} ", instruction.precision)?;
                }
                match instruction.kind {
                    VectorOp::Constant(bits) if instruction.precision == Precision::F32 => {
                        write!(f, "{:?}", f32::with_bits(bits))?
                    }
                    VectorOp::Constant(bits) => write!(f, "{:?}", f64::from_bits(bits))?,
                    VectorOp::Load(address) => write!(f, "Load {address}")?,
                    VectorOp::Splat(address) => write!(f, "Splat {address}")?,
                    VectorOp::Store(address) => write!(f, "Store {address}")?,
                    VectorOp::StoreStreaming(address) => write!(f, "StoreStreaming {address}")?,
                    VectorOp::StoreMasked(address) => write!(f, "StoreMasked {address}")?,
                    VectorOp::Apply(op) => write!(f, "{op:?}")?,
                    kind => write!(f, "{kind:?}")?,
                }
                instruction
                    .operands()
                    .iter()
                    .try_for_each(|operand| write!(f, " v{operand}"))?;
                writeln!(f)?;
            }
        }
        self.prefetches
            .iter()
            .try_for_each(|address| writeln!(f, "  each turn prefetches {address}"))
    }
}
