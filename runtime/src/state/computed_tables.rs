//! Fields over `t` that were not loaded. Only the rows of one time block exist at a time.

use std::ops::Range;

use stencilc_compiler::Compiled;
use stencilc_compiler::program::{Dimension, FieldId};

use super::start::{StartOperands, Target, start_field};
use crate::error::Error;
use crate::executor::site::Site;
use crate::storage::Buffer;
use crate::storage::points::PointSet;

/// The computed tables take at most this much memory together, or else one row each.
const MAX_BYTES: f64 = (64 << 20) as f64;

/// The rows that each computed table is to hold. This goes by the whole grid, so that all ranks agree.
pub fn table_rows(compiled: &Compiled, tables: &[FieldId], points: &[PointSet]) -> u64 {
    let program = &compiled.program;
    let mut bytes_per_step = 0.0;
    for &table in tables {
        let field = &program.fields[table];
        let mut row = field.element.bytes() as f64;
        for &dimension in &field.dimensions {
            row *= match dimension {
                Dimension::Data(axis) => axis.size.into(),
                Dimension::Axis(axis) => field.span.extent()[axis] as f64,
                Dimension::Points(set) => points[set].positions.len() as f64,
                Dimension::Time => 1.0,
            };
        }
        bytes_per_step += row;
    }
    let fitting = (MAX_BYTES / f64::max(bytes_per_step, 1.0)) as u64;
    fitting.clamp(1, compiled.steps_in_a_time_block())
}

/// Gives each computed table its rows for these steps, in halos too. All ranks call this together.
///
/// # Safety
/// Nothing else uses the site's buffers meanwhile.
pub unsafe fn compute_rows(site: &Site, scalars: &[f64], steps: Range<u64>) -> Result<(), Error> {
    if site.computed_tables.is_empty() {
        return Ok(());
    }
    // A table reads only fields that are never assigned, and those stay in their first buffers.
    let fields: Vec<&Buffer> = site.storage.buffers.values().collect();
    let operands = StartOperands {
        site,
        fields: &fields,
        scalars,
    };
    for &id in &site.computed_tables {
        let table = fields[id];
        table.move_to_step(steps.start);
        let target = Target::with_halos(table, steps.clone());
        // SAFETY: that is the table's buffer, and the caller keeps other threads away.
        unsafe { start_field(&site.program().fields[id], &target, operands, None) }?;
    }
    Ok(())
}
