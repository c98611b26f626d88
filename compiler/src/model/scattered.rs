//! What the runtime interprets in each step: sources, receivers, work off the grid, scatters and computed tables. Also
//! what it does with the terms of a projection.

use super::levels::Capacity;
use super::rate::{Counted, ListLookup, Rate};
use super::segment::Model;
use crate::machine::{Cycles, Fitted};
use crate::plan::Plan;
use crate::program::{Dimension, FieldId, Formula, Leaf, Node, Op, Program};
use crate::region::by_axis;
use crate::schedule::{Evaluation, Outcome, PointValue, Sweep, Work};

/// The time of a formula for each value of a batch.
fn evaluating(formula: &Formula, fitted: &Fitted) -> Cycles {
    let of_node = |node: &Node| match node {
        Node::Apply(Op::Call(_), _) | Node::Leaf(Leaf::Random(_) | Leaf::Normal(_)) => {
            fitted.formula_call
        }
        Node::Apply(Op::Div | Op::Sqrt, _) => fitted.formula_divide,
        Node::Lookup(..) => fitted.corner_read,
        _ => fitted.formula_node,
    };
    formula.nodes().map(of_node).sum()
}

/// Those of a segment, of whose places the busiest thread has this `share`.
pub(super) fn rates(model: &Model, plan: &Plan, share: f64) -> impl Iterator<Item = Rate> {
    let sweeps = model.schedule.sweeps.values();
    let at_points = sweeps.filter_map(move |sweep| corner_rate(sweep, model, plan, share));
    let sweeps = model.schedule.sweeps.values();
    let others = sweeps.filter_map(move |sweep| value_rate(sweep, model, plan, share));
    at_points.chain(others).chain(model.tables.iter().copied())
}

/// None unless the sweep is evaluated or a projection.
fn value_rate(sweep: &Sweep, model: &Model, plan: &Plan, share: f64) -> Option<Rate> {
    let fitted = &model.machine.fitted;
    let layers = sweep.layers.data_count() as f64;
    let results = layers * sweep.region.volume();
    let all = match &sweep.work {
        Work::Project(projection) => {
            let terms = projection.region.volume() * projection.layers.data_count() as f64;
            // A term stays in registers, so it costs a third of a formula's node. A result is settled and stored.
            share * (terms / 3.0 + 2.0 * results) * fitted.formula_node
        }
        Work::Evaluate(Evaluation { value, outcome }) => {
            let mut of_a_value = evaluating(&value.formula, fitted);
            let mut threads = plan.workers as f64;
            if let Outcome::Scattered { .. } = outcome {
                of_a_value += fitted.injected_corner;
                threads = 1.0;
            }
            let values = if sweep.layers.is_off_grid {
                layers
            } else {
                results / plan.ranks() as f64
            };
            values / threads * of_a_value
        }
        _ => return None,
    };
    let (counted, count) = match sweep.layers.points {
        Some(set) => (
            Counted::Positions(set),
            model.program.point_sets[set].positions.len(),
        ),
        None => (Counted::Once, 1),
    };
    Some(Rate {
        counted,
        count: count as f64,
        each: all / sweep.every as f64,
        lookup: None,
    })
}

/// None unless the sweep is a source or a receiver.
fn corner_rate(sweep: &Sweep, model: &Model, plan: &Plan, share: f64) -> Option<Rate> {
    let (Work::Inject {
        value: PointValue { set, value },
        ..
    }
    | Work::Sample(PointValue { set, value })) = &sweep.work
    else {
        return None;
    };
    let machine = model.machine;
    let fitted = &machine.fitted;
    let last = machine.last_cache();
    let last_cache = Capacity::of(machine, last, model.sharing(plan));
    let resident = model.resident_bytes(share * model.schedule.grid.volume());
    let misses = 1.0 - last_cache.hits(resident);

    // The threads share this work as they share the grid, but one thread does the serial part for all.
    let mut shared = fitted.corner;
    let mut serial = Cycles::ZERO;
    match sweep.work {
        Work::Sample(_) => serial += fitted.collected_corner,
        _ => shared += fitted.injected_corner,
    }
    shared += value.loads().count() as f64 * fitted.corner_read;
    shared += evaluating(&value.formula, fitted);
    shared += machine.caches[last]
        .link
        .loading(misses * fitted.scattered_line);

    let every = sweep.every as f64 / sweep.layers.data_count() as f64;
    Some(Rate {
        counted: Counted::Corners(*set),
        count: model.corners[*set],
        each: (share * shared + serial) / every,
        lookup: Some(ListLookup {
            miss: share * fitted.far_position / every,
            corner_size: fitted.corner_size,
            last_cache,
        }),
    })
}

/// The rate of each field over `t`, for a whole step. One thread computes them, between the time blocks.
pub(super) fn computed_tables(program: &Program, fitted: &Fitted) -> Vec<Rate> {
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
                field.span.extent()[axis] as f64
            } else {
                1.0
            }
        });
        let batch = field.start.nodes().count() as f64 * fitted.node_in_a_batch;
        let row = fitted.table_row + batch + evaluating(&field.start, fitted) * points;
        rates.push(Rate {
            counted: Counted::Layers(id),
            count: layers as f64,
            each: field.layers().data_count() as f64 * planes * rows * row,
            lookup: None,
        });
    }
    rates
}
