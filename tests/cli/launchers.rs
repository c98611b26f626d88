//! What the variables of `mpirun` and `srun` do to a process that cannot join other ranks.

use crate::Folder;

const PROGRAM: &str = "grid x = 4  field u  step { u += 1 }";

#[cfg(not(feature = "mpi"))]
#[test]
fn several_copies_are_refused_by_a_build_without_mpi() {
    for size in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let output = Folder::with(PROGRAM).command("run p.stencil").env(size, "4").output().unwrap();
        crate::assert_failure(&output, 1, &["4 ranks", "--features mpi"]);
    }
}

#[test]
fn one_process_runs_inside_an_allocation() {
    let variables = [("SLURM_JOB_ID", "7"), ("SLURM_NTASKS", "64"), ("SLURM_PROCID", "0"), ("PMI_SIZE", "1")];
    assert!(Folder::with(PROGRAM).command("run p.stencil").envs(variables).output().unwrap().status.success());
}
