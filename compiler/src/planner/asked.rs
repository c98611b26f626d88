//! A request, checked against the grid and put in the order of storage.

use crate::model::Model;
use crate::plan::Request;
use crate::program::Grid;
use crate::region::{AXES, Point, Y, Z};

const MAX_UNROLL: i64 = 16;
/// Longer than any axis, and short enough that sums do not overflow.
pub const MAX_EXTENT: u64 = 1 << 50;

pub struct Asked<'a> {
    pub request: &'a Request,
    pub block: Option<Point>,
    pub tile: Option<Point>,
    pub unroll: Option<Point>,
    pub split: Option<Point>,
    pub rank_grid: Option<Point>,
    /// A block without a time block or a tile is plain spatial blocking, which tiles and strips would hide.
    pub only_spatial: bool,
    /// Whether the plan is the paper's: one row at a time, and ordinary stores.
    pub is_plain: bool,
}

impl<'a> Asked<'a> {
    pub fn new(request: &'a Request, model: &Model) -> Result<Asked<'a>, String> {
        let grid = &model.program.grid;
        let list = |flag, list: &Option<Vec<u64>>, off| {
            list.as_ref()
                .map(|list| stored(flag, list, grid, off))
                .transpose()
        };
        let rank_grid = list("ranks", &request.rank_grid, 1)?;
        let (block, tile) = (
            list("block", &request.block, 0)?,
            list("tile", &request.tile, 0)?,
        );
        let (split, unroll) = (
            list("split", &request.split, 1)?,
            list("unroll", &request.unroll, 1)?,
        );
        if unroll.is_some_and(|unroll| unroll.iter().any(|&n| n > MAX_UNROLL)) {
            return Err(format!("`--unroll` goes up to {MAX_UNROLL}"));
        }
        let uncut = Some([0; AXES]);
        let only_spatial =
            block.is_some() && request.time_block == Some(1) && (tile.is_none() || tile == uncut);
        let takes_one_row = unroll.is_none_or(|unroll| unroll[Z] == 1 && unroll[Y] == 1);
        let with_blocks = model.machine.assumptions.plain_loops.with_blocks;
        let is_plain = only_spatial && takes_one_row && (block == uncut || with_blocks);
        let tile = if only_spatial { uncut } else { tile };
        Ok(Asked {
            request,
            block,
            tile,
            unroll,
            split,
            rank_grid,
            only_spatial,
            is_plain,
        })
    }
}

/// `off` is the least number, and stands on the axes that the grid lacks.
fn stored(flag: &str, list: &[u64], grid: &Grid, off: u64) -> Result<Point, String> {
    let axes = grid.axes.len();
    if list.len() != 1 && list.len() != axes {
        return Err(format!(
            "`--{flag}` has {} numbers, but the grid needs {axes}, or one for every axis",
            list.len()
        ));
    }
    if list.iter().any(|&n| n < off) {
        return Err(format!("each number of `--{flag}` must be at least {off}"));
    }
    Ok(grid
        .as_stored(list.iter().copied().cycle(), off)
        .map(|n| n.min(MAX_EXTENT) as i64))
}
