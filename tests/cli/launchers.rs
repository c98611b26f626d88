//! What the variables of `mpirun` and `srun` do to a process that cannot join other ranks.

use crate::Folder;

const PROGRAM: &str = "grid x = 4  field u  step { u += 1 }";

#[cfg(not(feature = "mpi"))]
#[test]
fn several_copies_are_refused_by_a_build_without_mpi() {
    for size in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let output = Folder::with(PROGRAM)
            .command("run p.stencil")
            .env(size, "4")
            .output()
            .unwrap();
        crate::assert_failure(
            &output,
            1,
            &["4 ranks", "--features mpi", "STENCILC_MPI=off"],
        );
    }
    for variables in [
        &[("PMIX_RANK", "1")][..],
        &[("PALS_RANKID", "0"), ("PALS_LOCAL_SIZE", "2")],
    ] {
        let output = Folder::with(PROGRAM)
            .command("run p.stencil")
            .envs(variables.to_vec())
            .output()
            .unwrap();
        crate::assert_failure(&output, 1, &["several ranks", "--features mpi"]);
    }
}

#[cfg(all(target_os = "linux", not(feature = "mpi")))]
#[test]
fn a_script_that_a_launcher_started_may_run_on_its_own() {
    let folder = Folder::with(PROGRAM);
    let mut script = folder.script("\"$0\" run p.stencil --save u=u.npy; true");
    script
        .envs([("SLURM_STEP_NUM_TASKS", "4"), ("SLURM_PROCID", "2")])
        .output()
        .unwrap();
    assert_eq!(folder.array("u.npy")[0], 1.0);
}

#[test]
fn other_commands_and_the_override_need_no_mpi() {
    let folder = Folder::with(PROGRAM);
    let output = |words, choice| {
        folder
            .command(words)
            .env("PMI_SIZE", "4")
            .env("STENCILC_MPI", choice)
            .output()
            .unwrap()
    };
    for (words, choice) in [
        ("--version", ""),
        ("run --help", ""),
        ("check p.stencil --json", ""),
        ("run p.stencil", "off"),
    ] {
        let output = output(words, choice);
        assert!(
            output.status.success() && !output.stdout.is_empty(),
            "{words}"
        );
    }
    crate::assert_failure(
        &output("run p.stencil", "never"),
        2,
        &["STENCILC_MPI", "off"],
    );
}

#[test]
fn one_process_runs_inside_an_allocation() {
    let variables = [
        ("SLURM_JOB_ID", "7"),
        ("SLURM_NTASKS", "64"),
        ("SLURM_PROCID", "0"),
        ("PMI_SIZE", "1"),
    ];
    assert!(
        Folder::with(PROGRAM)
            .command("run p.stencil")
            .envs(variables)
            .output()
            .unwrap()
            .status
            .success()
    );
}
