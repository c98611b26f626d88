//! The text form of the vector IR.

use std::fmt;

use super::code::RowCode;
use super::instruction::{ValueId, VectorOp};
use super::stream::{Address, RingLayer, Stream};
use crate::program::{Precision, Real};

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{}[{}]", self.stream, self.offset)
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "argument {} + {}, strides {:?}",
            self.buffer, self.base, self.strides
        )?;
        if let Some(aim) = self.aim {
            write!(f, ", aimed by v{aim}")?;
        }
        if let Some(RingLayer { axis, plus, layers }) = self.ring {
            write!(f, ", at ({axis:?} + {plus}) mod {layers}")?;
        }
        if self.scales.is_scaled() {
            write!(f, ", at {:?}", self.scales.0)?;
        }
        Ok(())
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
            write!(f, "  s{index} = {stream}")?;
            if stream.element_type != self.precision.into() {
                write!(f, ", of {}", stream.element_type)?;
            }
            writeln!(f)?;
        }
        for (title, values) in [
            ("each row", &self.setup),
            ("before the inner loop", &self.lead_in),
            ("inner loop", &self.main),
            ("row end", &self.edge),
        ] {
            if !values.is_empty() {
                writeln!(f, "  {title}:")?;
            }
            for &value in values {
                self.write_instruction(f, value)?;
            }
        }
        for address in &self.prefetches {
            writeln!(f, "  each turn prefetches {address}")?;
        }
        Ok(())
    }
}

impl RowCode {
    fn write_instruction(&self, f: &mut fmt::Formatter<'_>, value: ValueId) -> fmt::Result {
        let instruction = self.at(value);
        write!(f, "    ")?;
        if instruction.kind.has_result() {
            write!(f, "v{value} = ")?;
        }
        if instruction.precision != self.precision {
            write!(f, "{} ", instruction.precision)?;
        }
        match instruction.kind {
            VectorOp::Constant(bits) => match instruction.precision {
                Precision::F32 => write!(f, "{:?}", f32::with_bits(bits))?,
                Precision::F64 => write!(f, "{:?}", f64::with_bits(bits))?,
            },
            VectorOp::Load(address) => write!(f, "Load {address}")?,
            VectorOp::Table(address) => write!(f, "Table {address}")?,
            VectorOp::Aim(stream) => write!(f, "Aim s{stream}")?,
            VectorOp::Gather { address, .. } => write!(f, "Gather {address}")?,
            VectorOp::GatherPairs { address, high, .. } => {
                let half = if high { "high" } else { "low" };
                write!(f, "GatherPairs {half} {address}")?
            }
            VectorOp::PrefetchAt(address) => write!(f, "PrefetchAt {address}")?,
            VectorOp::GatherFar(address) => write!(f, "GatherFar {address}")?,
            VectorOp::Splat(address) => write!(f, "Splat {address}")?,
            VectorOp::Store(address) => write!(f, "Store {address}")?,
            VectorOp::StoreStreaming(address) => write!(f, "StoreStreaming {address}")?,
            VectorOp::StoreMasked(address) => write!(f, "StoreMasked {address}")?,
            VectorOp::Apply(op) => write!(f, "{op:?}")?,
            kind => write!(f, "{kind:?}")?,
        }
        for operand in instruction.operands() {
            write!(f, " v{operand}")?;
        }
        writeln!(f)
    }
}
