//! A request, checked against the grid and put in the order of storage.

use crate::model::Model;
use crate::plan::Request;
use crate::program::Grid;
use crate::region::{AXES, Point, Y, Z};

const MAX_UNROLL: i64 = 16;
/// Longer than any axis, and short enough that sums do not overflow.
pub const MAX_EXTENT: u64 = 1 << 50;
const UNCUT: Option<Point> = Some([0; AXES]);

/// A list is `None` where the planner may choose.
pub struct Asked<'a> {
    pub request: &'a Request,
    pub block: Option<Point>,
    pub tile: Option<Point>,
    pub unroll: Option<Point>,
    pub split: Option<Point>,
    pub rank_grid: Option<Point>,
    /// A block without a time block or a tile is plain spatial blocking, which tiles and strips would hide.
    pub only_spatial: bool,
    /// Whether it asks for a textbook loop nest: one row at a time, and ordinary loads and stores.
    pub is_plain: bool,
}

impl<'a> Asked<'a> {
    pub fn new(request: &'a Request, model: &Model) -> Result<Asked<'a>, String> {
        let grid = &model.program.grid;
        let rank_grid = as_stored("ranks", request.rank_grid.as_deref(), grid, 1)?;
        let block = as_stored("block", request.block.as_deref(), grid, 0)?;
        let tile = as_stored("tile", request.tile.as_deref(), grid, 0)?;
        let split = as_stored("split", request.split.as_deref(), grid, 1)?;
        let unroll = as_stored("unroll", request.unroll.as_deref(), grid, 1)?;
        if unroll.is_some_and(|unroll| unroll.iter().any(|&n| n > MAX_UNROLL)) {
            return Err(format!("`--unroll` goes up to {MAX_UNROLL}"));
        }
        let has_no_tile = tile.is_none() || tile == UNCUT;
        let only_spatial = block.is_some() && request.time_block == Some(1) && has_no_tile;
        let takes_one_row = unroll.is_none_or(|unroll| unroll[Z] == 1 && unroll[Y] == 1);
        let with_blocks = model.machine.assumptions.plain_loops.with_blocks;
        Ok(Asked {
            request,
            block,
            tile: if only_spatial { UNCUT } else { tile },
            unroll,
            split,
            rank_grid,
            only_spatial,
            is_plain: only_spatial && takes_one_row && (block == UNCUT || with_blocks),
        })
    }
}

/// Checks the list of a flag. `off` is its least number, and stands on the axes that the grid lacks.
fn as_stored(
    flag: &str,
    list: Option<&[u64]>,
    grid: &Grid,
    off: u64,
) -> Result<Option<Point>, String> {
    let Some(list) = list else {
        return Ok(None);
    };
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
    let stored = grid.as_stored(list.iter().copied().cycle(), off);
    Ok(Some(stored.map(|n| n.min(MAX_EXTENT) as i64)))
}
