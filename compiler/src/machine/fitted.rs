//! The constants of the model and the planner that calibration does not measure. They are the same for all machines.
//!
//! `benches/fit/` fits them to the timings in `benches/timings/`, and rewrites the values in this file. A description may
//! try other values in a table `[fitted]`. To add a constant, add a line: `name: Unit = value, least..=most;`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::units::{Bytes, Cycles, Lines};

/// One field of [`Fitted`], for code that goes through them all.
pub struct Constant {
    pub name: &'static str,
    /// The values that make sense. A fit stays within them, and so must a description.
    pub range: RangeInclusive<f64>,
    pub get: fn(&Fitted) -> f64,
    pub set: fn(&mut Fitted, f64),
}

/// The plain number in a field, or the field that holds a number.
macro_rules! convert {
    (from f64, $field:expr) => {
        $field
    };
    (from $unit:ident, $field:expr) => {
        $field.0
    };
    (to f64, $number:expr) => {
        $number
    };
    (to $unit:ident, $number:expr) => {
        $unit($number)
    };
}

macro_rules! constants {
    ($($(#[$doc:meta])+ $name:ident: $unit:ident = $value:literal, $range:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(try_from = "BTreeMap<String, f64>", into = "BTreeMap<String, f64>")]
        pub struct Fitted {
            $($(#[$doc])+ pub $name: $unit,)*
        }

        impl Fitted {
            pub const BUILT_IN: Fitted = Fitted {
                $($name: convert!(to $unit, $value),)*
            };

            pub const CONSTANTS: &[Constant] = &[$(Constant {
                name: stringify!($name),
                range: $range,
                get: |fitted| convert!(from $unit, fitted.$name),
                set: |fitted, value| fitted.$name = convert!(to $unit, value),
            },)*];
        }
    };
}

constants! {
    // The core.

    /// Loads run ahead of what waits for them, so only this part of their time gets in its way.
    loads_in_the_way: f64 = 0.826, 0.1..=1.0;
    /// What a scalar instruction adds although its unit is free. Much of that work is on the way from one row to the
    /// next, where nothing overlaps.
    unhidden_scalar: Cycles = 0.0846, 0.01..=1.0;
    /// The same for a load that straddles two lines, as a part of its cost. It waits for both.
    unhidden_split: f64 = 0.39, 0.01..=1.0;
    /// The same for a mask or a move, as a part of its cost.
    unhidden_logic: f64 = 0.6, 0.01..=1.0;
    /// From the store of a vector until a load has it.
    store_forwarding: Cycles = 11.0, 4.0..=30.0;

    // The caches and the TLB.

    /// Lines fall into sets unevenly, so some sets overflow this many standard deviations before the mean one does.
    set_unevenness: f64 = 2.23, 0.3..=3.0;
    /// The part of a cache that serves every reuse, however few ways it has.
    least_whole_cache: f64 = 0.15, 0.05..=0.5;
    /// Others push lines out of a cache beyond L2, so it starts to miss at this part of what a core's own would hold.
    safe_part_of_a_shared_cache: f64 = 0.673, 0.05..=1.0;
    /// No cache is perfectly LRU, so each keeps some of a loop that is up to this many times its size.
    cache_lingering: f64 = 1.88, 1.0..=5.0;
    /// A thread's data stays in the caches of its core up to this many times the size of L2.
    stays_in_core: f64 = 2.21, 1.0..=4.0;
    /// Lines queue before the memory bandwidth is used up. They add this part to the time where it just is.
    queueing: f64 = 0.127, 0.01..=0.6;
    /// A missing page also halts the prefetchers, and so costs a stream this many times what it costs one load.
    page_miss_in_a_stream: f64 = 1.68, 0.5..=10.0;
    /// A wedge is thin and far from the last one, so its lines cost this many of a trapezoid's.
    wedge_cost: f64 = 2.94, 1.0..=6.0;

    // Stalls. One is given as the lines that its link could have loaded meanwhile.

    /// What hardware prefetchers lose where a stream from memory starts anew.
    lost_at_a_start: Lines = 21.2, 2.0..=80.0;
    /// The same on the link from a cache beyond L2.
    lost_at_a_start_in_a_cache: Lines = 4.85, 0.5..=40.0;
    /// What they lose beyond L2 on each row of a strip, which is too short for them.
    lost_in_a_strip: Lines = 3.4, 0.2..=20.0;
    /// The same on the link to L1.
    lost_in_a_strip_by_l1: Lines = 3.4, 0.2..=20.0;
    /// The ends of a streamed row are stored in the ordinary way, and each waits for a line of its own.
    lost_at_a_row_end: Lines = 5.71, 1.0..=60.0;
    /// The part of its time that a line loses if no instruction has asked for it in time.
    unannounced: f64 = 0.122, 0.005..=0.6;
    /// The part of L1 that prefetched lines may take before they are used.
    prefetched_part_of_l1: f64 = 0.113, 0.01..=0.5;
    /// Streams beyond those that the prefetchers follow crowd the others more and more, up to so many.
    crowding_streams: f64 = 4.25, 1.0..=64.0;
    /// So many streams that miss L1 slow each other by half of what very many do.
    half_a_crowd_in_l1: f64 = 13.9, 2.0..=128.0;
    /// The part of the streams that hit in L1 which take up a prefetcher all the same.
    followed_hits: f64 = 0.817, 0.05..=1.0;
    /// Half a streamed line may leave for memory before the next turn writes the rest. Then it goes so many times.
    half_line_trips: f64 = 2.0, 1.0..=4.0;
    /// The part of memory's stalls that pass while the tile before is computed.
    hidden_by_preloads: f64 = 0.663, 0.05..=1.0;

    // The runtime's own code, in any traversal.

    /// Setting out on a time block.
    time_block: Cycles = 631.0, 100.0..=1e4;
    /// Calling a sweep's kernel on one box.
    kernel_call: Cycles = 220.0, 20.0..=2000.0;
    /// The kernel's call of its row function, for one register block of planes.
    row_function_call: Cycles = 53.4, 10.0..=1000.0;
    /// Setting out on one row of a copy.
    copied_row: Cycles = 20.0, 2.0..=200.0;
    /// Each line of that row.
    copied_line: Cycles = 6.0, 1.0..=60.0;
    /// Writing one ghost cell at the end of a row.
    ghost_cell: Cycles = 0.961, 0.2..=30.0;
    /// The two lines at a row's end take as long as so many of a stream.
    ghost_row_end: Lines = 0.48, 0.05..=8.0;

    // The time-tiled traversal.

    /// Finding whether a sweep has a point in a tile.
    empty_piece: Cycles = 6.73, 1.0..=70.0;
    /// What the call of a row function takes more if the tile has strips.
    strip_call: Cycles = 51.8, 5.0..=700.0;
    /// Calling a producer or its consumer on a chunk, and finding ring buffers of planes, which have left the inner
    /// caches since the last chunk.
    producer_call_on_planes: Cycles = 1990.0, 100.0..=1e4;
    /// The same for ring buffers of rows, which have not.
    producer_call_on_rows: Cycles = 271.0, 30.0..=3000.0;
    /// Listing what the next tile has of one buffer.
    preloaded_buffer: Cycles = 162.0, 10.0..=2000.0;
    /// Handing a time block to other cores and taking their totals back, in barriers.
    barriers_to_start: f64 = 1.89, 0.5..=12.0;
    /// What passes between two cores in the time of one round of a barrier.
    lines_in_a_round: Lines = 23.0, 2.0..=200.0;

    // The wavefront traversal.

    /// What a load waits longer for two stores that it straddles than for one that is forwarded.
    failed_forwarding: Cycles = 15.0, 2.0..=60.0;
    /// Calling a kernel on a slab.
    slab_call: Cycles = 159.0, 10.0..=1500.0;
    /// Setting up the transpose of one cache line of lanes.
    transposed_group: Cycles = 305.0, 10.0..=2500.0;
    /// Writing a coordinate into a cell.
    filled_cell: Cycles = 2.0, 0.2..=20.0;
    /// Copying a cell to its ghost cells in the slab.
    mirrored_cell: Cycles = 60.0, 5.0..=600.0;
    /// The integer and address instructions for each line of a transpose.
    transpose_work: f64 = 6.49, 1.0..=60.0;
    /// Those for each line of a band of one row.
    copy_work: f64 = 3.0, 0.5..=30.0;

    // Sources, receivers and computed tables.

    /// Finding a corner, weighting its value, and putting that in its place.
    corner: Cycles = 41.3, 8.0..=800.0;
    /// Adding a source to its field, and to the ghost cells that mirror it.
    injected_corner: Cycles = 70.0, 7.0..=700.0;
    /// A receiver's corners are added up, and its record is kept, by one thread.
    collected_corner: Cycles = 5.65, 1.0..=60.0;
    /// Reading a field at a corner.
    corner_read: Cycles = 10.1, 1.0..=120.0;
    /// What a corner takes in the runtime's lists.
    corner_size: Bytes = 11.0, 4.0..=64.0;
    /// A line on its own takes as long as so many of a stream.
    scattered_line: Lines = 6.0, 1.0..=60.0;
    /// Corners go in the order of the grid, so each looks its position up somewhere else in the list.
    far_position: Cycles = 80.0, 8.0..=800.0;
    /// Setting out on one row of a table.
    table_row: Cycles = 400.0, 40.0..=4000.0;
    /// Setting out on one node of a formula, for a batch of values.
    node_in_a_batch: Cycles = 200.0, 20.0..=2000.0;
    /// A maths function or a random number in a formula, for each value.
    formula_call: Cycles = 60.0, 6.0..=600.0;
    /// A divide or a square root there.
    formula_divide: Cycles = 5.0, 1.0..=50.0;
    /// Any other node.
    formula_node: Cycles = 1.92, 0.2..=20.0;

    // Choices. These decide which code and plan there is, so no fit to the times of given plans can move them.

    /// A later value in a list of the planner wins only by more than this part, so that ties go to the earlier, safer one.
    plan_margin: f64 = 0.008, 1e-4..=0.2;
    /// Plans are ranked as if their barriers took so many times as long.
    barrier_caution: f64 = 2.0, 1.0..=10.0;
    /// A segment that touches less than this part of the largest grid moves few lines between cores, whoever runs it.
    narrow_segment: f64 = 0.125, 0.01..=1.0;
    /// Threads share a row only if each gets so much of it, or if there is no other way.
    least_split_row: Lines = 128.0, 1.0..=4096.0;
    /// Where preloads make memory take so many times as long, the stalls that they hide do not make up for it.
    hopeless_preloads: f64 = 1.3, 1.0..=3.0;
    /// A cache may have to be so many times as large as one pass needs. Smaller blocks lose more to their halos than they gain.
    spare_room: f64 = 2.0, 1.0..=16.0;
    /// With fewer rows, most of a block on three axes would be halo.
    useful_rows: f64 = 8.0, 1.0..=64.0;
    /// The part of the time for which the pipes can be kept busy, when lowering weighs the divider against them.
    pipe_utilization: f64 = 0.8, 0.1..=1.0;
}

impl Fitted {
    pub fn is_built_in(&self) -> bool {
        *self == Fitted::BUILT_IN
    }
}

impl Default for Fitted {
    fn default() -> Fitted {
        Fitted::BUILT_IN
    }
}

/// Reads the table `[fitted]`.
impl TryFrom<BTreeMap<String, f64>> for Fitted {
    type Error = String;

    fn try_from(table: BTreeMap<String, f64>) -> Result<Fitted, String> {
        let mut fitted = Fitted::BUILT_IN;
        for (name, value) in table {
            let Some(constant) = Fitted::CONSTANTS.iter().find(|known| known.name == name) else {
                return Err(format!("the model has no fitted constant `{name}`"));
            };
            (constant.set)(&mut fitted, value);
        }
        Ok(fitted)
    }
}

/// Writes that table, with only the values that differ from the built-in ones.
impl From<Fitted> for BTreeMap<String, f64> {
    fn from(fitted: Fitted) -> BTreeMap<String, f64> {
        let mut table = BTreeMap::new();
        for constant in Fitted::CONSTANTS {
            let value = (constant.get)(&fitted);
            if value != (constant.get)(&Fitted::BUILT_IN) {
                table.insert(constant.name.to_owned(), value);
            }
        }
        table
    }
}
