//! How a vector is read through a factor or a divisor along the row: some whole loads, blended, and then permuted once.
//!
//! ```text
//! e[2*x], 4 lanes     load at 0    0 . 2 .
//!                     load at 3    . 4 . 6
//!                     blended      0 4 2 6     permuted    0 2 4 6
//! ```

use super::instruction::LaneOrder;
use super::shape::RowShape;
use crate::program::Scale;
use crate::target::RowEnds;

/// How one vector is put together.
pub struct Gather {
    pub loads: Vec<StridedLoad>,
    /// Where each lane of the result is once those are blended.
    pub order: LaneOrder,
}

pub struct StridedLoad {
    /// Of its stream.
    pub scale: Scale,
    /// In elements from there.
    pub offset: i64,
    /// A bit for each of its lanes that is used.
    pub lanes: u16,
}

/// What one lane reads.
#[derive(Clone, Copy)]
struct LaneRead {
    /// Of a stream.
    scale: Scale,
    /// In elements from there. This does not depend on where the vector starts.
    offset: i64,
}

/// A vector may start at `anchor`.
pub fn gather(scale: Scale, shape: RowShape, anchor: i64) -> Gather {
    let reads: Vec<_> = (0..shape.lanes)
        .map(|lane| lane_read(scale, lane, shape, anchor))
        .collect();
    let mut loads = Vec::new();
    // For each lane of the result, the lane of the blend that holds it.
    let mut sources = vec![None; reads.len()];
    // A bit for each lane of the blend that holds something.
    let mut taken = 0u16;
    while let Some(first) = sources.iter().position(Option::is_none) {
        // The load is placed so that this lane's element falls into the first lane that is still free.
        let mut load = StridedLoad {
            scale: reads[first].scale,
            offset: reads[first].offset - i64::from(taken.trailing_ones()),
            lanes: 0,
        };
        for (source, read) in sources.iter_mut().zip(&reads) {
            let lane = read.offset - load.offset;
            let is_loaded = read.scale == load.scale && (0..shape.lanes).contains(&lane);
            if source.is_none() && is_loaded && taken >> lane & 1 == 0 {
                *source = Some(lane);
                load.lanes |= 1 << lane;
            }
        }
        taken |= load.lanes;
        loads.push(load);
    }
    Gather {
        loads,
        order: LaneOrder::of(sources.into_iter().flatten()),
    }
}

/// The streams from which the lanes of a vector read, each with a bit for its lanes.
pub fn streams(scale: Scale, shape: RowShape, anchor: i64) -> Vec<(Scale, u16)> {
    let mut streams: Vec<(Scale, u16)> = Vec::new();
    for lane in 0..shape.lanes {
        let read = lane_read(scale, lane, shape, anchor);
        match streams.iter_mut().find(|(stream, _)| *stream == read.scale) {
            Some((_, lanes)) => *lanes |= 1 << lane,
            None => streams.push((read.scale, 1 << lane)),
        }
    }
    streams
}

/// Lane `l` of the vector at `x` reads `floor((times x + ahead) / over)`, where `ahead = times l + plus`. That is split
/// into a stream, `floor((times x + phase) / over)`, and a constant.
///
/// Take `e[x/2]`. For any `x`, the phase must be `ahead mod 2`: lanes 0 and 2 are 0 and 1 past the stream `x/2`, and
/// lanes 1 and 3 are 0 and 1 past the stream `(x+1)/2`. But if every vector starts at an even `x`, the first stream
/// serves all.
fn lane_read(
    Scale { times, plus, over }: Scale,
    lane: i64,
    shape: RowShape,
    anchor: i64,
) -> LaneRead {
    let ahead = i64::from(times) * lane + i64::from(plus);
    let divisor = i64::from(over);
    let starts_have_one_remainder = shape.row_ends != RowEnds::Scalar && shape.lanes % divisor == 0;
    let phase = if starts_have_one_remainder {
        (-anchor).rem_euclid(divisor)
    } else {
        ahead.rem_euclid(divisor)
    };
    LaneRead {
        scale: Scale {
            times,
            plus: phase as i32,
            over,
        },
        offset: (ahead - phase).div_euclid(divisor),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::Offset;
    use crate::target::Target;

    const ANCHOR: i64 = 3;

    /// Vectors start `step` apart.
    fn check(scale: Scale, shape: RowShape, step: i64) {
        let Gather { loads, order } = gather(scale, shape, ANCHOR);
        assert!(loads.len() as i32 <= 2 * scale.times.max(scale.over));
        for turn in -4..4 {
            let x = ANCHOR + turn * step;
            for lane in 0..shape.lanes {
                let source = order.source(lane as u64) as i64;
                let load = loads
                    .iter()
                    .find(|load| load.lanes >> source & 1 == 1)
                    .unwrap();
                assert_eq!(
                    Offset::Scaled(load.scale).of(x) + load.offset + source,
                    Offset::Scaled(scale).of(x + lane)
                );
            }
        }
    }

    #[test]
    fn each_lane_gets_its_element_from_few_loads() {
        for (times, over) in (2..=Scale::MAX).flat_map(|n| [(n, 1), (1, n)]) {
            for plus in -9..9 {
                let scale = Scale { times, plus, over };
                for lanes in [1, 2, 4, 8, 16] {
                    check(scale, RowShape::plain(Target::CraneliftX86, lanes), 1);
                    check(scale, RowShape::plain(Target::Avx512, lanes), lanes);
                }
            }
        }
    }
}
