//! Fields over `t` that were not loaded. Only the rows of one time block exist at a time.

use std::ops::Range;

use stencilc_compiler::Compiled;
use stencilc_compiler::program::{Dimension, FieldId};

use super::start::{StartFormula, StartOperands, StartValue};
use crate::executor::site::Site;
use crate::storage::points::PointSet;
use crate::storage::{Buffer, HOME};

/// The computed tables take at most this much memory together, or else one row each.
const MAX_BYTES: f64 = (64 << 20) as f64;

/// The rows that each computed table is to hold. This goes by the whole grid, so that all ranks agree.
pub fn table_rows(compiled: &Compiled, tables: &[FieldId], points: &[PointSet]) -> u64 {
    let program = &compiled.program;
    let mut values_per_step = 0.0;
    for &table in tables {
        let field = &program.fields[table];
        let mut row = 1.0;
        for &dimension in &field.dimensions {
            row *= match dimension {
                Dimension::Data(_) => todo!("FIELDS"),
                Dimension::Axis(axis) => field.span.extent()[axis] as f64,
                Dimension::Points(set) => points[set].positions.len() as f64,
                Dimension::Time => 1.0,
            };
        }
        values_per_step += row;
    }
    let fitting = (MAX_BYTES / f64::max(values_per_step, 1.0)) as u64;
    (fitting / program.precision.bytes() as u64).clamp(1, compiled.main().plan.time_block)
}

/// Gives each computed table its rows for these steps, in halos too. All ranks call this together.
///
/// # Safety
/// Nothing else uses the site's buffers meanwhile.
pub unsafe fn compute_rows(site: &Site, scalars: &[f64], steps: Range<u64>) {
    if site.computed_tables.is_empty() {
        return;
    }
    // A table reads only fields that are never assigned, and those stay in their first buffers.
    let fields: Vec<&Buffer> = site.storage.buffers.values().collect();
    let operands = StartOperands {
        fields: &fields,
        scalars,
    };
    for &id in &site.computed_tables {
        let table = fields[id];
        let mut regions = Vec::new();
        let mut wraps = Vec::new();
        for patch in table.layout.patches() {
            regions.push(patch.region);
            wraps.push(patch.wraps);
        }
        // Even a rank that holds no point has the tables that are over no axis.
        if regions.is_empty() {
            regions.push(table.layout.owned);
            wraps.push(HOME);
        }
        table.move_to_step(steps.start);
        let formula = StartFormula::of(&site.program().fields[id]);
        // SAFETY: no table reads itself, and the caller keeps other threads away.
        let value = unsafe { StartValue::new(site, formula, operands, &regions, steps.clone()) };
        for (&region, &wraps) in regions.iter().zip(&wraps) {
            for layer in table.layers().take_while(|layer| layer.step < steps.end) {
                // SAFETY: the region is that patch's, and the caller keeps other threads away.
                unsafe { value.store(table, region, wraps, layer) };
            }
        }
    }
}
