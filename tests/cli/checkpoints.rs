//! `--checkpoint` and `--resume`.

use std::fs;

use ndarray::{ArrayD, array};

use crate::{Folder, SHOT};

/// The bytes of everything that a run with these flags ends with.
fn results(folder: &Folder, flags: &str) -> Vec<Vec<u8>> {
    let names = ["u", "old", "shot", "top"];
    folder.run(&names.iter().fold(flags.to_owned(), |flags, name| {
        format!("{flags} --save {name}={name}.npy")
    }));
    names
        .map(|name| folder.bytes(&format!("{name}.npy")))
        .into()
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_one() {
    let folder = Folder::with(SHOT);
    folder.put(
        "pulse.npy",
        ArrayD::from_shape_fn(vec![30], |at| at[0] as f64).view(),
    );
    folder.put(
        "line.npy",
        array![[1.0, 1.5], [0.0, 0.0], [11.0, 17.0]]
            .into_dyn()
            .view(),
    );
    for inputs in ["", "--start 4 --load pulse=pulse.npy --load line=line.npy"] {
        let whole = results(&folder, inputs);
        let _ = fs::remove_file(folder.path("c.npz"));
        folder.run(&format!(
            "{inputs} --steps 7 --checkpoint c.npz --checkpoint-every 2"
        ));
        assert_eq!(folder.run("--resume c.npz")["steps"], 0);
        assert_eq!(
            folder.run("--resume c.npz --steps 12 --checkpoint c.npz --verify")["steps"],
            5
        );
        assert_eq!(
            results(
                &folder,
                "--resume c.npz --steps 20 --threads 3 --time-block 3"
            ),
            whole
        );
    }
}

#[test]
fn version_1_still_loads() {
    let folder = Folder::with(SHOT);
    fs::write(
        folder.path("c.npz"),
        include_bytes!("../data/checkpoint-1.npz"),
    )
    .unwrap();
    assert_eq!(
        results(&folder, "--strict --resume c.npz --steps 20"),
        results(&folder, "--strict")
    );
}

#[test]
fn a_checkpoint_never_replaces_work_that_would_be_lost() {
    let folder = Folder::with(SHOT);
    folder.run("--steps 3 --checkpoint early.npz");
    folder.run("--checkpoint c.npz");
    let finished = folder.bytes("c.npz");
    folder.refuses(
        "--steps 7 --checkpoint c.npz",
        1,
        &["later state", "t = 20", "--resume c.npz"],
    );
    folder.refuses(
        "--resume early.npz --steps 9 --checkpoint c.npz",
        1,
        &["later state"],
    );
    assert_eq!(folder.bytes("c.npz"), finished);
    // The same job again, and another job after a finished one.
    folder.run("--checkpoint c.npz --checkpoint-every 3");
    assert_eq!(folder.bytes("c.npz"), finished);
    folder.run("--checkpoint c.npz -D rate=0.2 --steps 2");
    assert_eq!(
        folder.run("--resume c.npz -D rate=0.2 --steps 3")["steps"],
        1
    );

    let mut archive =
        stencilc_files::npz::Writer::new(fs::File::create(folder.path("data.npz")).unwrap());
    archive
        .integer("answer", 42)
        .and_then(|()| archive.finish())
        .unwrap();
    folder.refuses("--checkpoint data.npz", 1, &["other arrays"]);
}

#[test]
fn an_unfinished_run_keeps_its_checkpoint() {
    let folder =
        Folder::with("grid x = 4  steps 9  const rate = 1e100  field u = 1  step { u *= rate }");
    folder.refuses(
        "--checkpoint c.npz --checkpoint-every 1",
        1,
        &["--allow-nan"],
    );
    folder.refuses("--checkpoint c.npz", 1, &["later state", "t = 3"]);
    folder.refuses(
        "--checkpoint c.npz -D rate=1",
        1,
        &["unfinished run of another program"],
    );
}

#[test]
fn another_programs_state_is_refused() {
    let folder = Folder::with(SHOT);
    folder.run("--checkpoint c.npz");
    folder.refuses(
        "--resume c.npz -D rate=0.2",
        1,
        &["const rate = 0.25", "const rate = 0.2\n"],
    );
    folder.refuses("--resume c.npz --size 20", 1, &["y = 12", "y = 20"]);
    folder.refuses("--resume c.npz --precision f64", 1, &["f32", "f64"]);
    folder.refuses("--resume c.npz --strict", 1, &["strict"]);
    folder.refuses("--resume c.npz --steps 19", 1, &["20 steps", "19"]);

    let mut bytes = folder.bytes("c.npz");
    let in_a_field = bytes
        .windows(7)
        .position(|window| window == b"old.npy")
        .unwrap()
        + 500;
    bytes[in_a_field] ^= 1;
    fs::write(folder.path("c.npz"), bytes).unwrap();
    folder.refuses("--resume c.npz", 1, &["`old` is damaged"]);
}

#[test]
fn a_converged_run_stays_converged() {
    let folder = Folder::with(
        "grid x = 4  steps 99  field u  step { u += 1  record top = max(u) }  until top > 2",
    );
    folder.run("--checkpoint c.npz");
    let resumed = folder.run("--resume c.npz");
    assert!(
        resumed["steps"] == 0 && resumed["converged"] == true && resumed["records"]["top"] == 3.0,
        "{resumed}"
    );
}

#[cfg(unix)]
mod stopping {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Child, Stdio};
    use std::time::Duration;

    use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, c_int};

    use super::*;
    use crate::assert_failure;

    const ENDLESS: &str = "grid x = 64  steps 1e15  field u  step { u += 1 }";

    const STOPS: [c_int; 6] = [SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU];

    /// Starts a run, and waits until it has written a checkpoint.
    fn running(folder: &Folder, every: u64, ignored: &'static [c_int]) -> Child {
        let mut command = folder.command(&format!(
            "run p.stencil --checkpoint c.npz --checkpoint-every {every}"
        ));
        let disposition = |signal| {
            if ignored.contains(&signal) {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            }
        };
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe {
            command.pre_exec(move || {
                STOPS
                    .into_iter()
                    .for_each(|signal| _ = libc::signal(signal, disposition(signal)));
                Ok(())
            })
        };
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        await_checkpoint(folder, &mut child);
        child
    }

    fn await_checkpoint(folder: &Folder, child: &mut Child) {
        while !folder.path("c.npz").exists() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn send(child: &Child, signal: c_int) {
        // SAFETY: the call touches no memory.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    }

    /// Goes on to `total` steps, and gives the steps that the checkpoint had done.
    fn finish(folder: &Folder, total: u64) -> u64 {
        let report = folder.run(&format!("--resume c.npz --steps {total}"));
        assert_eq!(report["fields"]["u"]["min"], total as f64);
        total - report["steps"].as_u64().unwrap()
    }

    #[test]
    fn a_signal_writes_the_checkpoint_and_ends_the_process() {
        for signal in STOPS {
            let folder = Folder::with(ENDLESS);
            let child = running(&folder, 100_000, &[]);
            send(&child, signal);
            let output = child.wait_with_output().unwrap();
            let ending = if signal == SIGINT {
                (None, Some(SIGINT))
            } else {
                (Some(1), None)
            };
            assert_eq!((output.status.code(), output.status.signal()), ending);
            let stderr = String::from_utf8(output.stderr).unwrap();
            assert!(stderr.contains("--resume c.npz"), "{stderr}");
            let step: u64 = stderr
                .split_once("t = ")
                .unwrap()
                .1
                .split_once(';')
                .unwrap()
                .0
                .parse()
                .unwrap();
            assert_eq!(finish(&folder, step + 3), step);
        }
    }

    #[test]
    fn a_second_ctrl_c_abandons_an_endless_step() {
        let source =
            "grid x = 64  steps 9  field u  step { for _ in 0..1e15 { u += 1  until t == 0 } }";
        let folder = Folder::with(source);
        let mut child = running(&folder, 1, &[]);
        // Time for the second step to begin.
        std::thread::sleep(Duration::from_millis(500));
        while child.try_wait().unwrap().is_none() {
            send(&child, SIGINT);
            std::thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(child.wait().unwrap().signal(), Some(SIGINT));
        assert_eq!(folder.names(), ["c.npz", "p.stencil"]);
        assert_eq!(finish(&folder, 1), 1);
    }

    #[test]
    fn an_ignored_signal_stays_ignored() {
        let folder = Folder::with(ENDLESS);
        let mut child = running(&folder, 100_000, &[SIGHUP, SIGINT]);
        [SIGHUP, SIGINT]
            .into_iter()
            .for_each(|signal| send(&child, signal));
        for _ in 0..5 {
            fs::remove_file(folder.path("c.npz")).unwrap();
            await_checkpoint(&folder, &mut child);
        }
        send(&child, SIGTERM);
        assert_failure(&child.wait_with_output().unwrap(), 1, &["--resume c.npz"]);
    }

    #[test]
    fn a_killed_run_leaves_a_whole_checkpoint() {
        let folder = Folder::with(ENDLESS);
        let mut child = running(&folder, 1, &[]);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(finish(&folder, 100_000) > 0);
    }

    #[test]
    fn a_checkpoint_that_does_not_fit_leaves_the_last_one() {
        let folder = Folder::with(SHOT);
        folder.run("--steps 3 --checkpoint c.npz");
        let before = (folder.names(), folder.bytes("c.npz"));
        let limited = "ulimit -f 1; exec \"$0\" run p.stencil --resume c.npz --steps 5 --checkpoint c.npz --save top=top.npy";
        let output = folder.script(limited).output().unwrap();
        assert_failure(&output, 1, &["cannot write c.npz"]);
        assert_eq!(
            folder.array("top.npy").ndim(),
            1,
            "the other files are written"
        );
        fs::remove_file(folder.path("top.npy")).unwrap();
        assert_eq!((folder.names(), folder.bytes("c.npz")), before);
    }
}
