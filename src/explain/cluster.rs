//! Strong and weak scaling on a cluster of the modelled machine, with one rank a node.

use serde::Serialize;
use stencilc_compiler::machine::Seconds;
use stencilc_compiler::plan::{Plan, Request, Setting, ranks};
use stencilc_compiler::planner::Ranking;
use stencilc_compiler::region::{AXES, Axis, Point, by_axis};

use super::study::Study;
use crate::{Error, Options, Result};

const MAX_RANKS: u64 = 1 << 16;
/// The time blocks whose halos are compared.
const HALO_STEPS: [u64; 6] = [1, 2, 4, 8, 16, 32];

pub struct ClusterSize {
    ranks: usize,
    /// The ranks on each axis, if the user gave them.
    grid: Option<Vec<u64>>,
}

impl ClusterSize {
    /// From the numbers of `--ranks`.
    pub fn new(numbers: &[u64], axes: usize) -> Result<ClusterSize> {
        let count = numbers.len();
        if count != 1 && count != axes {
            return Err(Error::argument(format!(
                "`--ranks` has {count} numbers, but takes a count or one for each of {axes} axes"
            )));
        }
        let ranks = numbers.iter().copied().fold(1, u64::saturating_mul);
        if !(1..=MAX_RANKS).contains(&ranks) {
            return Err(Error::argument("the model takes from 1 to 65,536 ranks"));
        }
        Ok(ClusterSize {
            ranks: ranks as usize,
            grid: (count > 1).then(|| numbers.to_vec()),
        })
    }

    /// The powers of two below this size.
    fn smaller(&self) -> Vec<ClusterSize> {
        let powers = (0..).map(|power| 1 << power);
        let below = powers.take_while(|&ranks| ranks < self.ranks);
        below
            .map(|ranks| ClusterSize { ranks, grid: None })
            .collect()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ClusterScaling {
    pub latency_microseconds: f64,
    pub bandwidth_gb: f64,
    /// The same grid on more and more ranks.
    pub strong: Vec<SpeedOnRanks>,
    /// The program's grid on each rank. It ends early where a grid that large is no valid program.
    pub weak: Vec<SpeedOnRanks>,
    /// On the most ranks, in strong scaling.
    pub halos: Vec<SpeedWithHalo>,
    pub best_halo: SpeedWithHalo,
}

#[derive(Clone, Debug, Serialize)]
pub struct SpeedOnRanks {
    pub ranks: usize,
    /// Its product is less than `ranks` if some are idle.
    pub rank_grid: Vec<u64>,
    /// Of the whole grid.
    pub size: Vec<u64>,
    /// The steps between two exchanges.
    pub time_block: u64,
    pub mlups: f64,
    /// The speed over that of so many single nodes.
    pub efficiency: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct SpeedWithHalo {
    pub time_block: u64,
    /// In points, on the axis where it is deepest.
    pub depth: u64,
    pub mlups: f64,
    /// Of the time.
    pub network_share: f64,
}

impl Study<'_> {
    pub(super) fn cluster(&self, largest: &ClusterSize) -> Result<ClusterScaling> {
        let mut strong = Vec::new();
        let mut weak = Vec::new();
        for cluster in largest.smaller().iter().chain([largest]) {
            strong.push(self.strong_scaling(cluster)?);
            weak.extend(self.weak_scaling(cluster));
        }
        let chosen_time_block = strong[strong.len() - 1].time_block;
        let halos = self.halos(largest, chosen_time_block)?;
        // Ties go to the shallowest.
        let best = halos
            .iter()
            .rev()
            .max_by(|a, b| a.mlups.total_cmp(&b.mlups));
        let network = self.machine().network;
        Ok(ClusterScaling {
            latency_microseconds: network.latency_microseconds,
            bandwidth_gb: network.bandwidth_gb,
            strong,
            weak,
            best_halo: best.expect("one step is always tried").clone(),
            halos,
        })
    }

    fn grid_size(&self) -> Vec<u64> {
        self.checked.grid().into_iter().map(|(_, n)| n).collect()
    }

    /// For the program's own grid, which may have no room for all the ranks.
    fn request_on(&self, cluster: &ClusterSize) -> Request {
        let mut ranks = cluster.ranks;
        if cluster.grid.is_none() {
            let schedules = self
                .compiled
                .segments
                .iter()
                .map(|segment| &segment.schedule);
            let most = ranks::most_parts(self.compiled.program.grid.size, schedules);
            let usable: f64 = most.iter().map(|&n| n as f64).product();
            ranks = ranks.min(usable as usize);
        }
        Request {
            ranks,
            rank_grid: cluster.grid.clone(),
            ..self.request.clone()
        }
    }

    fn strong_scaling(&self, cluster: &ClusterSize) -> Result<SpeedOnRanks> {
        let rankings = self.replan(&self.request_on(cluster))?;
        let plan = &rankings[self.compiled.main_index()].plan;
        let mlups = self.mlups(pass_times(&rankings));
        Ok(self.speed_on(cluster, self.grid_size(), plan, mlups))
    }

    /// None if the grown grid makes no valid program.
    fn weak_scaling(&self, cluster: &ClusterSize) -> Option<SpeedOnRanks> {
        let mut size = self.grid_size();
        let rank_grid = match &cluster.grid {
            Some(given) => given.clone(),
            None => even_parts(cluster.ranks, size.len()).asked(&self.compiled.program.grid),
        };
        for (extent, &parts) in size.iter_mut().zip(&rank_grid) {
            *extent = extent.saturating_mul(parts);
        }
        let options = Options {
            size: Some(size.clone()),
            ..self.checked.options.clone()
        };
        let request = Request {
            ranks: cluster.ranks,
            rank_grid: Some(rank_grid),
            ..self.request.clone()
        };
        let (plan, mlups) = self.variant(options, &request).ok()?;
        Some(self.speed_on(cluster, size, &plan, mlups))
    }

    fn speed_on(
        &self,
        cluster: &ClusterSize,
        size: Vec<u64>,
        plan: &Plan,
        mlups: f64,
    ) -> SpeedOnRanks {
        let one_node = self.mlups(self.pass_times());
        SpeedOnRanks {
            ranks: cluster.ranks,
            rank_grid: plan.rank_grid.asked(&self.compiled.program.grid),
            size,
            time_block: plan.time_block,
            mlups,
            efficiency: mlups / (cluster.ranks as f64 * one_node),
        }
    }

    /// From the shallowest to the deepest, with the planner's choice among them.
    fn halos(&self, cluster: &ClusterSize, chosen_time_block: u64) -> Result<Vec<SpeedWithHalo>> {
        let in_a_row = self.compiled.main().schedule.passes.in_a_row;
        let longest = in_a_row.unwrap_or(self.checked.steps()).max(1);
        let possible = HALO_STEPS.into_iter().filter(|&steps| steps <= longest);
        let mut halos = Vec::new();
        for time_block in possible.chain([chosen_time_block]) {
            let request = Request {
                time_block: Some(time_block),
                ..self.request_on(cluster)
            };
            halos.push(self.halo(&self.replan(&request)?));
        }
        halos.sort_by_key(|halo| halo.time_block);
        halos.dedup_by_key(|halo| halo.time_block);
        Ok(halos)
    }

    /// Of the main segment, with the speed of all.
    fn halo(&self, rankings: &[Ranking]) -> SpeedWithHalo {
        let compiled = self.compiled;
        let plan = &rankings[compiled.main_index()].plan;
        let deepest = ranks::Halos::of(&compiled.main().schedule, plan.time_block).deepest();
        let cut_axes = Axis::all().filter(|&axis| plan.rank_grid[axis] > 1);
        let depths = cut_axes.map(|axis| deepest.below[axis].max(deepest.above[axis]) as u64);

        let exchanges = rankings
            .iter()
            .map(|ranking| ranking.prediction.overheads.network);
        let network = self.machine().seconds(compiled.in_a_step(exchanges));
        SpeedWithHalo {
            time_block: plan.time_block,
            depth: depths.max().unwrap_or(0),
            mlups: self.mlups(pass_times(rankings)),
            network_share: network / compiled.in_a_step(pass_times(rankings)),
        }
    }
}

fn pass_times(rankings: &[Ranking]) -> impl Iterator<Item = Seconds> {
    rankings.iter().map(|ranking| ranking.prediction.pass_time)
}

/// The most nearly equal factors of `ranks` on the inner `axes` axes of storage, with the largest first.
fn even_parts(ranks: usize, axes: usize) -> Point {
    let most = by_axis(|axis| {
        let is_present = axis.index() >= AXES - axes;
        if is_present { ranks as i64 } else { 1 }
    });
    ranks::factorings(ranks as i64, most)
        .into_iter()
        .min_by_key(|parts| parts.iter().sum::<i64>())
        .unwrap_or(most)
}
