//! Strong and weak scaling on a cluster of the modelled machine, with one rank a node.

use serde::Serialize;
use stencilc_compiler::plan::{Plan, Request, Setting, ranks};
use stencilc_compiler::planner::Ranking;
use stencilc_compiler::region::{AXES, Axis, Point, by_axis};

use super::study::Study;
use crate::{Error, Options, Result};

const MAX_RANKS: u64 = 1 << 16;
const HALO_STEPS: [u64; 6] = [1, 2, 4, 8, 16, 32];

/// The largest cluster that is asked about.
pub struct Size {
    ranks: usize,
    grid: Option<Vec<u64>>,
}

impl Size {
    pub fn new(numbers: &[u64], axes: usize) -> Result<Size> {
        if numbers.len() != 1 && numbers.len() != axes {
            let count = numbers.len();
            return Err(Error::argument(format!(
                "`--ranks` has {count} numbers, but takes a count or one for each of {axes} axes"
            )));
        }
        match numbers
            .iter()
            .fold(1, |product: u64, &n| product.saturating_mul(n))
        {
            ranks @ 1..=MAX_RANKS => Ok(Size {
                ranks: ranks as usize,
                grid: (numbers.len() > 1).then(|| numbers.to_vec()),
            }),
            _ => Err(Error::argument("the model takes from 1 to 65,536 ranks")),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Cluster {
    pub latency_microseconds: f64,
    pub bandwidth_gb: f64,
    /// The same grid on more and more ranks.
    pub strong: Vec<Scaled>,
    /// The program's grid on each rank. It ends early where a grid that large is no valid program.
    pub weak: Vec<Scaled>,
    /// On the most ranks, in strong scaling.
    pub halos: Vec<Halo>,
    pub best_halo: Halo,
}

#[derive(Clone, Debug, Serialize)]
pub struct Scaled {
    pub ranks: usize,
    /// Its product is less than `ranks` if some are idle.
    pub rank_grid: Vec<u64>,
    pub size: Vec<u64>,
    /// The steps between two exchanges.
    pub time_block: u64,
    pub mlups: f64,
    /// The speed over that of so many single nodes.
    pub efficiency: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Halo {
    pub time_block: u64,
    /// In points, on the axis where it is deepest.
    pub depth: u64,
    pub mlups: f64,
    /// Of the time.
    pub network_share: f64,
}

impl Study<'_> {
    pub(super) fn cluster(&self, most: &Size) -> Result<Cluster> {
        let size: Vec<u64> = self.checked.grid().into_iter().map(|(_, n)| n).collect();
        let (grid, main) = (&self.compiled.program.grid, self.compiled.main_index());
        let one_node = self.mlups(self.seconds());
        let scaled = |ranks: usize, size: Vec<u64>, plan: &Plan, mlups: f64| Scaled {
            ranks,
            rank_grid: plan.rank_grid.asked(grid),
            size,
            time_block: plan.time_block,
            mlups,
            efficiency: mlups / (ranks as f64 * one_node),
        };
        let given_grid = |ranks: usize| most.grid.clone().filter(|_| ranks == most.ranks);
        let usable: f64 = ranks::most_parts(
            grid.size,
            self.compiled.segments.iter().map(|own| &own.schedule),
        )
        .iter()
        .map(|&n| n as f64)
        .product();
        let on = |ranks: usize| {
            let rank_grid = given_grid(ranks);
            let ranks = if rank_grid.is_some() {
                ranks
            } else {
                ranks.min(usable as usize)
            };
            Request {
                ranks,
                rank_grid,
                ..self.request.clone()
            }
        };

        let (mut strong, mut weak) = (Vec::new(), Vec::new());
        for ranks in (0..)
            .map(|power| 1 << power)
            .take_while(|&ranks| ranks < most.ranks)
            .chain([most.ranks])
        {
            let rankings = self.replan(&on(ranks))?;
            strong.push(scaled(
                ranks,
                size.clone(),
                &rankings[main].plan,
                self.mlups(seconds(&rankings)),
            ));

            let parts =
                given_grid(ranks).unwrap_or_else(|| even_parts(ranks, size.len()).asked(grid));
            let grown: Vec<u64> = size
                .iter()
                .zip(&parts)
                .map(|(n, parts)| n.saturating_mul(*parts))
                .collect();
            let options = Options {
                size: Some(grown.clone()),
                ..self.checked.options.clone()
            };
            let request = Request {
                ranks,
                rank_grid: Some(parts),
                ..self.request.clone()
            };
            weak.extend(
                self.variant(options, &request)
                    .map(|(plan, mlups)| scaled(ranks, grown, &plan, mlups)),
            );
        }

        let mut steps = HALO_STEPS.to_vec();
        let in_a_row = self
            .compiled
            .main()
            .schedule
            .passes
            .in_a_row
            .unwrap_or(self.checked.steps());
        steps.retain(|&steps| steps <= in_a_row.max(1));
        steps.extend(strong.last().map(|last| last.time_block));
        let halo = |steps| {
            Ok(self.halo(&self.replan(&Request {
                time_block: Some(steps),
                ..on(most.ranks)
            })?))
        };
        let mut halos = steps.into_iter().map(halo).collect::<Result<Vec<_>>>()?;
        halos.sort_by_key(|halo| halo.time_block);
        halos.dedup_by_key(|halo| halo.time_block);
        let best = halos
            .iter()
            .rev()
            .max_by(|a, b| a.mlups.total_cmp(&b.mlups))
            .expect("one step is always tried");

        let network = self.models[0].machine.network;
        Ok(Cluster {
            latency_microseconds: network.latency_microseconds,
            bandwidth_gb: network.bandwidth_gb,
            strong,
            weak,
            best_halo: best.clone(),
            halos,
        })
    }

    /// Of the main segment, with the speed of all.
    fn halo(&self, rankings: &[Ranking]) -> Halo {
        let (compiled, plan) = (self.compiled, &rankings[self.compiled.main_index()].plan);
        let network =
            compiled.in_a_step(rankings.iter().map(|own| own.prediction.overheads.network));
        let depth = ranks::Halos::of(&compiled.main().schedule, plan.time_block).deepest();
        let shared = Axis::all().filter(|&axis| plan.rank_grid[axis] > 1);
        Halo {
            time_block: plan.time_block,
            depth: shared
                .map(|axis| depth.below[axis].max(depth.above[axis]) as u64)
                .max()
                .unwrap_or(0),
            mlups: self.mlups(seconds(rankings)),
            network_share: self.models[0].machine.seconds(network)
                / compiled.in_a_step(seconds(rankings)),
        }
    }
}

fn seconds(rankings: &[Ranking]) -> impl Iterator<Item = f64> {
    rankings
        .iter()
        .map(|ranking| ranking.prediction.seconds_per_step)
}

/// The most nearly equal factors of `ranks` on the inner `axes` axes of storage, with the largest first.
fn even_parts(ranks: usize, axes: usize) -> Point {
    let most = by_axis(|axis| {
        if axis.index() < AXES - axes {
            1
        } else {
            ranks as i64
        }
    });
    ranks::factorings(ranks as i64, most)
        .into_iter()
        .min_by_key(|parts| parts.iter().sum::<i64>())
        .unwrap_or(most)
}
