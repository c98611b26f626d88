//! What the runtime interprets in each step: sources, receivers and tables over `t`.

use super::levels::Room;
use super::rate::{Counted, Rate};
use super::segment::Model;
use crate::plan::Plan;
use crate::program::{Dimension, Field, FieldId, Formula, Leaf, Node, Op, Program};
use crate::region::by_axis;
use crate::schedule::{Sweep, Work};

// In cycles.
/// Finding a corner, weighting its value, and putting that in its place.
const CORNER: f64 = 80.0;
/// Adding a source to its field, and to the ghost cells that mirror it.
const INJECTED_CORNER: f64 = 70.0;
/// A receiver's corners are added up, and its record is kept, by one thread.
const COLLECTED_CORNER: f64 = 6.0;
const READ: f64 = 12.0;
/// A line of its own, in the lines of a stream.
const SCATTERED_LINE: f64 = 6.0;
/// Corners go in the order of the grid, so each looks its position up somewhere else in the list.
const FAR_POSITION: f64 = 80.0;
/// Setting out on one row of a table.
const ROW: f64 = 400.0;

/// For each value of a batch, and for the batch.
fn evaluating(formula: &Formula) -> (f64, f64) {
    let each = |node: &Node| match node {
        Node::Apply(Op::Call(_), _) | Node::Leaf(Leaf::Random(_) | Leaf::Normal(_)) => 60.0,
        Node::Apply(Op::Div | Op::Sqrt, _) => 5.0,
        _ => 2.0,
    };
    (
        formula.nodes().map(each).sum(),
        200.0 * formula.nodes().count() as f64,
    )
}

/// Those of a segment, of whose places the busiest thread has this `share`.
pub(super) fn rates(model: &Model, plan: &Plan, share: f64) -> impl Iterator<Item = Rate> {
    let (machine, last) = (model.machine, model.machine.caches.len() - 1);
    let at_points = move |sweep: &Sweep| {
        let (Work::Inject { value, .. } | Work::Sample(value)) = &sweep.work else {
            return None;
        };
        let bytes = model.resident_bytes(share * model.schedule.grid.volume());
        let room = Room::of(machine, last, model.sharing(plan));
        let misses = 1.0 - room.hits(bytes);
        let line = misses * SCATTERED_LINE * machine.caches[last].link.load;
        let (injected, alone) = if let Work::Sample(_) = sweep.work {
            (0.0, COLLECTED_CORNER)
        } else {
            (INJECTED_CORNER, 0.0)
        };
        let shared = CORNER
            + injected
            + value.loads().count() as f64 * READ
            + evaluating(&value.formula).0
            + line;
        let [each, far] = [share * shared + alone, share * FAR_POSITION]
            .map(|cycles| cycles / sweep.every as f64);
        Some(Rate {
            counted: Counted::Corners(value.set),
            count: model.corners[value.set],
            each,
            far: Some((far, room)),
        })
    };
    model
        .schedule
        .sweeps
        .values()
        .filter_map(at_points)
        .chain(model.tables.iter().copied())
}

/// For a whole step. One thread computes them, between the time blocks.
pub(super) fn tables_over_time(program: &Program) -> Vec<Rate> {
    let rate = |(id, field): (FieldId, &Field)| {
        let count = field
            .point_set()
            .map_or(1, |set| program.point_sets[set].positions.len()) as f64;
        let [planes, rows, points] = by_axis(|axis| {
            if field.axes()[axis] {
                field.size[axis] as f64
            } else {
                1.0
            }
        });
        let (each, batch) = evaluating(&field.start);
        Rate {
            counted: Counted::Layers(id),
            count,
            each: planes * rows * (ROW + batch + each * points),
            far: None,
        }
    };
    program
        .fields
        .iter()
        .enumerate()
        .filter(|(_, field)| field.has(Dimension::Time))
        .map(rate)
        .collect()
}
