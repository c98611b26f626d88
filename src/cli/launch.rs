//! What `mpirun`, `srun` and their kin say of this process, in its environment.

use std::{env, fs};

/// The variables that give a process its rank and the number of ranks. An `mpirun` may itself run under `srun`, so
/// Slurm comes last. `SLURM_NTASKS` would not do, because every process of an allocation has it.
const LAUNCHERS: [(&str, SizeVariable); 6] = [
    (
        "OMPI_COMM_WORLD_RANK",
        SizeVariable::Exact("OMPI_COMM_WORLD_SIZE"),
    ),
    (
        "MV2_COMM_WORLD_RANK",
        SizeVariable::Exact("MV2_COMM_WORLD_SIZE"),
    ),
    ("PMI_RANK", SizeVariable::Exact("PMI_SIZE")),
    ("PALS_RANKID", SizeVariable::OnThisNode("PALS_LOCAL_SIZE")),
    ("PMIX_RANK", SizeVariable::Untold),
    ("SLURM_PROCID", SizeVariable::Exact("SLURM_STEP_NUM_TASKS")),
];

/// The variable that gives the number of ranks.
#[derive(Clone, Copy)]
enum SizeVariable {
    Exact(&'static str),
    OnThisNode(&'static str),
    Untold,
}

/// A process that is, or may be, one of several ranks.
#[derive(Debug, PartialEq)]
pub struct Launch {
    pub rank: usize,
    /// There are at least so many.
    pub size: usize,
    pub size_is_exact: bool,
    pub lineage: Lineage,
}

/// A launcher's variables are inherited, so they alone do not make a process a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// The launcher started it.
    Rank,
    /// A script did, which may wrap one rank or do a job of its own.
    Descendant,
    /// An MPI program did, which has the rank itself.
    HelperOfRank,
}

impl Launch {
    /// `None` for a process on its own. `STENCILC_MPI` overrides what the launcher says.
    pub fn find() -> Result<Option<Launch>, String> {
        let found = || Launch::from_variables(|name| env::var(name).ok(), lineage);
        match env::var_os("STENCILC_MPI")
            .unwrap_or_default()
            .to_string_lossy()
            .as_ref()
        {
            "" | "auto" => Ok(found()),
            "off" => Ok(None),
            "on" => {
                let unknown = Launch {
                    rank: 0,
                    size: 1,
                    size_is_exact: false,
                    lineage: Lineage::Rank,
                };
                Ok(Some(Launch {
                    lineage: Lineage::Rank,
                    ..found().unwrap_or(unknown)
                }))
            }
            other => Err(format!(
                "STENCILC_MPI cannot be `{other}`: it is one of auto, on, off"
            )),
        }
    }

    fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
        lineage: impl Fn(&str) -> Lineage,
    ) -> Option<Launch> {
        for (rank_variable, size) in LAUNCHERS {
            if let Some(launch) = Launch::by_launcher(rank_variable, size, &variable, &lineage) {
                let is_surely_alone = launch.size <= 1 && launch.size_is_exact;
                return (!is_surely_alone).then_some(launch);
            }
        }
        None
    }

    /// `None` unless this launcher has set its variables.
    fn by_launcher(
        rank_variable: &str,
        size: SizeVariable,
        variable: &dyn Fn(&str) -> Option<String>,
        lineage: &dyn Fn(&str) -> Lineage,
    ) -> Option<Launch> {
        let number = |name: &str| variable(name)?.parse::<usize>().ok();
        let least_size = match size {
            // `srun --pty` runs one shell, however many tasks it was given.
            SizeVariable::Exact("SLURM_STEP_NUM_TASKS") if variable("SLURM_PTY_PORT").is_some() => {
                return None;
            }
            SizeVariable::Exact(size_variable) => {
                return Some(Launch {
                    rank: number(rank_variable).unwrap_or(0),
                    size: number(size_variable)?,
                    size_is_exact: true,
                    lineage: lineage(size_variable),
                });
            }
            SizeVariable::OnThisNode(size_variable) => number(size_variable).unwrap_or(1),
            // Slurm's own variables say more.
            SizeVariable::Untold
                if variable("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm")) =>
            {
                return None;
            }
            SizeVariable::Untold => 1,
        };
        let rank = number(rank_variable)?;
        Some(Launch {
            rank,
            size: least_size.max(rank + 1),
            size_is_exact: false,
            lineage: lineage(rank_variable),
        })
    }

    /// Whether several ranks were surely meant to share this command.
    pub fn is_one_of_several(&self) -> bool {
        self.size > 1 && self.lineage == Lineage::Rank
    }
}

/// From the ancestors that have `variable` as this process has it. Without `/proc`, there seem to be none.
fn lineage(variable: &str) -> Lineage {
    let entry = format!("{variable}={}", env::var(variable).unwrap_or_default());
    let mut lineage = Lineage::Rank;
    let mut process = "self".to_owned();
    while let Some(parent) = parent_of(&process)
        && read_proc(&parent, "environ")
            .split('\0')
            .any(|other| other == entry)
    {
        if read_proc(&parent, "maps").contains("/libmpi") {
            return Lineage::HelperOfRank;
        }
        lineage = Lineage::Descendant;
        process = parent;
    }
    lineage
}

fn parent_of(process: &str) -> Option<String> {
    let status = read_proc(process, "status");
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    Some(parent.trim().to_owned())
}

/// Empty if it cannot be read.
fn read_proc(process: &str, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launcher_is_read() {
        let read = |variables: &str| {
            let value = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
            };
            let launch =
                Launch::from_variables(|name| value(name).map(str::to_owned), |_| Lineage::Rank)?;
            Some((launch.rank, launch.size, launch.size_is_exact))
        };
        assert_eq!(
            read("PMIX_RANK=2 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4"),
            Some((2, 4, true))
        );
        assert_eq!(
            read("PMIX_RANK=0 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1"),
            None
        );
        assert_eq!(read("PMIX_RANK=0"), Some((0, 1, false)));
        assert_eq!(
            read("PMIX_RANK=5 SLURM_STEP_NUM_TASKS=1"),
            Some((5, 6, false))
        );
        assert_eq!(
            read("PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_NUM_TASKS=3"),
            Some((0, 3, true))
        );
        assert_eq!(read("PALS_RANKID=1 PALS_LOCAL_SIZE=8"), Some((1, 8, false)));
        assert_eq!(read("SLURM_STEP_NUM_TASKS=3 SLURM_PTY_PORT=1"), None);
        assert_eq!(read("SLURM_NTASKS=64 SLURM_PROCID=0"), None);
    }
}
