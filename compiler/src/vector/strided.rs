//! How a vector is read through a factor or a divisor along the row: some whole loads, blended, and then permuted once.
//!
//! ```text
//! e[2*x], 4 lanes     load at 0    0 . 2 .
//!                     load at 3    . 4 . 6
//!                     blended      0 4 2 6     permuted    0 2 4 6
//! ```

use super::code::LaneOrder;
use super::shape::RowShape;
use crate::program::Scale;
use crate::target::RowEnds;

/// One load.
pub struct Part {
    /// Of its stream.
    pub scale: Scale,
    /// In elements from there.
    pub offset: i64,
    /// A bit for each of its lanes that is used.
    pub lanes: u16,
}

/// The loads, and where each lane of the result is once they are blended. A vector may start at `anchor`.
pub fn gather(scale: Scale, shape: RowShape, anchor: i64) -> (Vec<Part>, LaneOrder) {
    let wanted: Vec<_> = (0..shape.lanes)
        .map(|lane| element(scale, lane, shape, anchor))
        .collect();
    let (mut parts, mut sources, mut taken) = (Vec::new(), vec![None; wanted.len()], 0u16);
    while let Some(first) = sources.iter().position(Option::is_none) {
        // The load is placed so that this lane's element falls into a lane that is still free.
        let (scale, offset) = (
            wanted[first].0,
            wanted[first].1 - i64::from(taken.trailing_ones()),
        );
        let mut lanes = 0;
        for (source, &(stream, element)) in sources
            .iter_mut()
            .zip(&wanted)
            .filter(|(source, _)| source.is_none())
        {
            let lane = element - offset;
            if stream == scale && (0..shape.lanes).contains(&lane) && taken >> lane & 1 == 0 {
                (*source, lanes) = (Some(lane), lanes | 1 << lane);
            }
        }
        taken |= lanes;
        parts.push(Part {
            scale,
            offset,
            lanes,
        });
    }
    (parts, LaneOrder::of(sources.into_iter().flatten()))
}

/// A stream, and the distance from it to what a lane reads. That must not depend on where the vector starts.
fn element(
    Scale { times, plus, over }: Scale,
    lane: i64,
    shape: RowShape,
    anchor: i64,
) -> (Scale, i64) {
    let (ahead, divisor) = (i64::from(times) * lane + i64::from(plus), i64::from(over));
    // Where every vector starts at the same remainder, one stream that divides exactly serves all lanes.
    let is_aligned = shape.row_ends != RowEnds::Scalar && shape.lanes % divisor == 0;
    let phase = if is_aligned { -anchor } else { ahead }.rem_euclid(divisor);
    (
        Scale {
            times,
            plus: phase as i32,
            over,
        },
        (ahead - phase).div_euclid(divisor),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::Offset;
    use crate::target::Target;

    #[test]
    fn each_lane_gets_its_element_from_few_loads() {
        let scales = (2..=Scale::MAX).flat_map(|n| [(n, 1), (1, n)]);
        let scales =
            scales.flat_map(|(times, over)| (-9..9).map(move |plus| Scale { times, plus, over }));
        for (scale, lanes) in scales.flat_map(|scale| [1, 2, 4, 8, 16].map(|lanes| (scale, lanes)))
        {
            for (row_ends, step) in [(RowEnds::Scalar, 1), (RowEnds::Masked, lanes)] {
                let shape = RowShape {
                    row_ends,
                    ..RowShape::plain(Target::Avx512, lanes)
                };
                let (parts, order) = gather(scale, shape, 3);
                assert!(parts.len() as i32 <= 2 * scale.times.max(scale.over));
                for (x, lane) in
                    (-4..4).flat_map(|turn| (0..lanes).map(move |lane| (3 + turn * step, lane)))
                {
                    let source = order.source(lane as u64) as i64;
                    let part = parts
                        .iter()
                        .find(|part| part.lanes >> source & 1 == 1)
                        .unwrap();
                    assert_eq!(
                        Offset::Scaled(part.scale).of(x) + part.offset + source,
                        Offset::Scaled(scale).of(x + lane)
                    );
                }
            }
        }
    }
}
