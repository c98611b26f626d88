//! What the runtime interprets in each step: sources, receivers and computed tables.

use super::levels::Capacity;
use super::rate::{Counted, ListLookup, Rate};
use super::segment::Model;
use crate::machine::{Cycles, Lines};
use crate::plan::Plan;
use crate::program::{Dimension, FieldId, Formula, Leaf, Node, Op, Program};
use crate::region::by_axis;
use crate::schedule::{Sweep, Work};

/// Finding a corner, weighting its value, and putting that in its place.
const CORNER: Cycles = Cycles(80.0);
/// Adding a source to its field, and to the ghost cells that mirror it.
const INJECTED_CORNER: Cycles = Cycles(70.0);
/// A receiver's corners are added up, and its record is kept, by one thread.
const COLLECTED_CORNER: Cycles = Cycles(6.0);
/// Reading a field at a corner.
const READ: Cycles = Cycles(12.0);
/// A line on its own takes as long as so many of a stream.
const SCATTERED_LINE: Lines = Lines(6.0);
/// Corners go in the order of the grid, so each looks its position up somewhere else in the list.
const FAR_POSITION: Cycles = Cycles(80.0);
/// Setting out on one row of a table.
const TABLE_ROW: Cycles = Cycles(400.0);
/// Setting out on one node of a formula, for a batch of values.
const NODE_IN_A_BATCH: Cycles = Cycles(200.0);

/// The time of a formula for each value of a batch.
fn evaluating(formula: &Formula) -> Cycles {
    let of_node = |node: &Node| match node {
        Node::Apply(Op::Call(_), _) | Node::Leaf(Leaf::Random(_) | Leaf::Normal(_)) => Cycles(60.0),
        Node::Apply(Op::Div | Op::Sqrt, _) => Cycles(5.0),
        _ => Cycles(2.0),
    };
    formula.nodes().map(of_node).sum()
}

/// Those of a segment, of whose places the busiest thread has this `share`.
pub(super) fn rates(model: &Model, plan: &Plan, share: f64) -> impl Iterator<Item = Rate> {
    let sweeps = model.schedule.sweeps.values();
    let at_points = sweeps.filter_map(move |sweep| corner_rate(sweep, model, plan, share));
    at_points.chain(model.tables.iter().copied())
}

/// None unless the sweep is a source or a receiver.
fn corner_rate(sweep: &Sweep, model: &Model, plan: &Plan, share: f64) -> Option<Rate> {
    let (Work::Inject { value, .. } | Work::Sample(value)) = &sweep.work else {
        return None;
    };
    let machine = model.machine;
    let last = machine.last_cache();
    let last_cache = Capacity::of(machine, last, model.sharing(plan));
    let resident = model.resident_bytes(share * model.schedule.grid.volume());
    let misses = 1.0 - last_cache.hits(resident);

    // The threads share this work as they share the grid, but one thread does the serial part for all.
    let mut shared = CORNER;
    let mut serial = Cycles::ZERO;
    match sweep.work {
        Work::Sample(_) => serial += COLLECTED_CORNER,
        _ => shared += INJECTED_CORNER,
    }
    shared += value.loads().count() as f64 * READ;
    shared += evaluating(&value.formula);
    shared += machine.caches[last].link.loading(misses * SCATTERED_LINE);

    let every = sweep.every as f64;
    Some(Rate {
        counted: Counted::Corners(value.set),
        count: model.corners[value.set],
        each: (share * shared + serial) / every,
        lookup: Some(ListLookup {
            miss: share * FAR_POSITION / every,
            last_cache,
        }),
    })
}

/// The rate of each field over `t`, for a whole step. One thread computes them, between the time blocks.
pub(super) fn computed_tables(program: &Program) -> Vec<Rate> {
    let mut rates = Vec::new();
    for (id, field) in FieldId::enumerate(&program.fields) {
        if !field.has(Dimension::Time) {
            continue;
        }
        let layers = match field.point_set() {
            Some(set) => program.point_sets[set].positions.len(),
            None => 1,
        };
        let [planes, rows, points] = by_axis(|axis| {
            if field.axes()[axis] {
                field.size[axis] as f64
            } else {
                1.0
            }
        });
        let batch = field.start.nodes().count() as f64 * NODE_IN_A_BATCH;
        let row = TABLE_ROW + batch + evaluating(&field.start) * points;
        rates.push(Rate {
            counted: Counted::Layers(id),
            count: layers as f64,
            each: planes * rows * row,
            lookup: None,
        });
    }
    rates
}
