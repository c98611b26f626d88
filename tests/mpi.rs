//! Runs the command under `mpirun`, on this machine alone, and compares its files with those of one process.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_stencilc");
const MPIRUN: &str = "--allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo --timeout 60";

/// Periodic, with a source between two ranks' rows, receivers, a table over `t` and two records.
const SHOT: &str = include_str!("data/shot.stencil");

/// No axis divides by 2, 3 or 4. It has tables over fewer axes, a region and a read at a fixed coordinate.
const BOX: &str = "
    grid z = 13, y = 11, x = 19
    steps 7
    field u = random(1)
    field rate[y] = 0.05 + y / 200
    field floor[y, x] = x - y
    field gain[t, z] = 1 / (1 + t + z)
    boundary u: periodic
    step {
        u += rate * laplace(u, 1) + gain * floor / 100
        u[z = 0] = u[z = 1]
        record top = max(u)
    }";

/// A scratch folder that holds the program `p.stencil`.
struct Folder(TempDir);

impl Folder {
    fn with(source: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::write(folder.path().join("p.stencil"), source).unwrap();
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    /// Those in a `.zarr` too.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                let name = path
                    .strip_prefix(self.path())
                    .unwrap()
                    .display()
                    .to_string();
                if path.is_file() {
                    files.insert(name, fs::read(path).unwrap());
                } else if name.contains(".zarr") {
                    folders.push(path);
                }
            }
        }
        files
    }

    fn launch(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path())
            .env("STENCILC_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// `words` follow mpirun's own flags, with `stencilc` for the binary.
    fn mpirun(&self, words: &str) -> Output {
        let words = words
            .split_whitespace()
            .map(|word| if word == "stencilc" { BINARY } else { word });
        self.launch("mpirun")
            .args(MPIRUN.split(' '))
            .args(words)
            .output()
            .unwrap()
    }

    /// The report of a run that succeeds. One rank is a plain process.
    #[track_caller]
    fn run(&self, ranks: usize, flags: &str) -> Value {
        let words = format!("run p.stencil --json {flags}");
        let output = match ranks {
            1 => self
                .launch(BINARY)
                .args(words.split_whitespace())
                .output()
                .unwrap(),
            _ => self.mpirun(&format!("-n {ranks} stencilc {words}")),
        };
        assert!(
            output.status.success(),
            "{ranks} ranks, {flags}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The job ends with one message, and changes no file.
    #[track_caller]
    fn refuses(&self, words: &str, status: i32, mentions: &[&str]) {
        let before = self.files();
        let output = self.mpirun(words);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            (
                output.status.code(),
                stderr.to_lowercase().matches("error:").count()
            ),
            (Some(status), 1),
            "{stderr}"
        );
        assert!(
            mentions.iter().all(|word| stderr.contains(word)),
            "not all of {mentions:?} in: {stderr}"
        );
        assert!(output.stdout.is_empty() && self.files() == before);
    }
}

#[track_caller]
fn assert_same_files(found: &Folder, expected: &Folder, context: &str) {
    let (found, expected) = (found.files(), expected.files());
    assert!(
        found.keys().eq(expected.keys()),
        "{context}: {:?}",
        found.keys()
    );
    found
        .iter()
        .for_each(|(name, bytes)| assert!(*bytes == expected[name], "{context}: {name} differs"));
}

/// Each job is a number of ranks and its plan flags. Gives their reports.
#[track_caller]
fn assert_as_one_process(source: &str, flags: &str, jobs: &[(usize, &str)]) -> Vec<Value> {
    let alone = Folder::with(source);
    let expected = alone.run(1, flags);
    let run = |&(ranks, plan): &(usize, &str)| {
        let folder = Folder::with(source);
        let report = folder.run(ranks, &format!("{flags} {plan}"));
        assert_same_files(&folder, &alone, &format!("{ranks} ranks, {plan}"));
        assert_eq!(report["ranks"], ranks);
        for key in [
            "/steps",
            "/converged",
            "/records",
            "/fields/u/min",
            "/fields/u/max",
        ] {
            assert_eq!(
                report.pointer(key),
                expected.pointer(key),
                "{key} on {ranks} ranks, {plan}"
            );
        }
        report
    };
    jobs.iter().map(run).collect()
}

#[test]
fn sources_and_receivers_on_a_cut_give_the_same_bits() {
    let flags = "--save u=u_{t}.npy --every 8 --save shot=shot.npy --save top=top.csv --save pulse=pulse.npy \
                 --save u=u.png --save u=u.csv --save u[y=9]=row.png --save u[y=11,x=17]=corner.npy";
    assert_as_one_process(
        SHOT,
        flags,
        &[
            (2, ""),
            (3, "--time-block 3"),
            (4, "--ranks 2x2 --threads 2 --time-block 2"),
        ],
    );
}

#[test]
fn uneven_parts_are_written_in_every_format() {
    let flags = "--save u=u.npy --save u=u.vti --save u=u.png --save u[x=18]=side.csv --save u[z=12]=top.npy \
                 --save rate=rate.npy --save floor=floor.npy --save gain=gain.npy --checkpoint state.npz";
    let reports = assert_as_one_process(
        BOX,
        flags,
        &[(3, ""), (4, "--ranks 2x2x1"), (4, "--ranks 1x2x2")],
    );
    assert_eq!(reports[2]["plan"]["ranks"], serde_json::json!([1, 2, 2]));
}

#[test]
fn complex_arrays_and_bloch_walls_give_the_same_files() {
    let source = "precision f32  grid y = 130, x = 101  steps 5  points p = [[64.5, 50]]
        field z = random(1) + 1j * random(2)  field f = [z, 1]  scalar s: complex
        boundary z: periodic(exp(0.3j))
        step { z += 0.1j * laplace(z, 2)  f *= z  s = mean(z)  record heard = z[@p] }";
    let flags = "--save z=z.npy --save f=f.npy --save z[y=129]=row.npy --save z[y=70,x=60]=one.npy --save s=s.npy \
                 --save heard=heard.npy --save z,f,s=z.zarr --save z=z.nc --checkpoint state.npz";
    assert_as_one_process(source, flags, &[(3, "--time-block 2"), (4, "--ranks 2x2")]);
}

#[test]
fn an_array_of_many_slabs_and_stripes_is_written_in_order() {
    let source = "precision f32  grid y = 1100, x = 500  field u = 500 * y + x  step { }";
    assert_as_one_process(
        source,
        "--save u=u.vti --save u=u.npy --save u=u.zarr",
        &[(4, "--ranks 2x2"), (3, "--ranks 1x3")],
    );
}

#[test]
fn windows_grow_in_zarr_and_netcdf_and_movies() {
    let flags = "--every 3 --save u=u.zarr --save u[z=5..9,x=3..]=part.zarr --save u[y=1..4]=u.nc --save u=u.gif \
                 --save u[z=12,x=11..]=corner.npy --save top=top.zarr --save floor=floor.sgy --range 90%";
    assert_as_one_process(BOX, flags, &[(3, ""), (4, "--ranks 2x1x2 --time-block 2")]);
}

#[test]
fn strides_cross_the_cuts() {
    let [alone, shared] = [1, 4].map(|ranks| {
        let folder = Folder::with(BOX);
        let mut command = folder.launch(if ranks > 1 { "mpirun" } else { BINARY });
        if ranks > 1 {
            command.args(MPIRUN.split(' ')).args(["-n", "4", BINARY]);
        }
        command.args([
            "run",
            "p.stencil",
            "--save",
            "u[every 4]=u.zarr",
            "--save",
            "u[x = 2.. every 17]=u.npy",
        ]);
        assert!(command.output().unwrap().status.success());
        folder
    });
    assert_same_files(&shared, &alone, "strides");
}

#[test]
fn ranks_stop_together_when_until_holds() {
    let source = "grid y = 17, x = 9  steps 1000  field u = random(2)  boundary u: periodic
                  step { u = (u[y-1] + u[y+1]) / 3  record top = max(u) }
                  until top < 1e-3";
    let reports = assert_as_one_process(source, "--save u=u.npy --save top=top.npy", &[(3, "")]);
    assert_eq!(reports[0]["converged"], true);
}

#[test]
fn a_grid_too_small_leaves_ranks_idle() {
    let source = "grid x = 2  steps 5  field u = 1 + x  boundary u: periodic  step { u += u[x+1]  record top = max(u) }";
    let jobs = [(4, ""), (3, "--ranks 1")];
    let reports = assert_as_one_process(source, "--save u=u.npy --checkpoint state.npz", &jobs);
    assert!(
        reports[0]["plan"]["notes"]
            .to_string()
            .contains("ranks are idle")
    );
}

#[test]
fn each_rank_loads_its_own_box() {
    let [alone, shared] = [1, 4].map(|ranks| {
        let folder = Folder::with(BOX);
        folder.run(
            1,
            "--save u=start.npy --save floor=floor.npy --steps 12 --save gain=gain.npy",
        );
        let cut = if ranks > 1 { "--ranks 2x1x2" } else { "" };
        let loads = "--load u=start.npy --load floor=floor.npy --load gain=gain.npy";
        folder.run(ranks, &format!("{loads} --start 4 --save u=u.npy {cut}"));
        folder
    });
    assert_same_files(&shared, &alone, "loaded");
}

#[test]
fn each_rank_loads_its_own_box_of_any_format() {
    let source =
        "grid y = 11, x = 14  field f = [random(q) for q in 0..6]  field u = random(7)  step { }";
    let [alone, shared] = [1, 4].map(|ranks| {
        let folder = Folder::with(source);
        folder.run(1, "--save u=u.csv --save u=u.nc --save u=u.sgy --save u=u.png --checkpoint u.npz");
        fs::write(folder.path().join("u.bin"), Vec::from_iter(0..11 * 14)).unwrap();
        let loads = "--load f[0]=u.csv --load f[1]=u.nc --load f[2]=u.sgy --load f[3]=u.png --load f[4]=u.npz:u \
                     --load f[5]=u.bin:u8 --transpose f[5]";
        folder.run(ranks, &format!("{loads} --save f=f.npy {}", if ranks > 1 { "--ranks 2x2" } else { "" }));
        folder
    });
    assert_same_files(&shared, &alone, "loaded");
}

#[test]
fn a_checkpoint_resumes_on_any_number_of_ranks() {
    let [alone, relay] = [(); 2].map(|()| Folder::with(SHOT));
    let outputs = "--checkpoint state.npz --save u=u.npy --save shot=shot.npy";
    alone.run(1, outputs);
    relay.run(3, &format!("{outputs} --steps 5"));
    for (ranks, flags) in [
        (4, "--steps 11 --ranks 2x2"),
        (1, "--steps 13"),
        (2, "--steps 20"),
    ] {
        relay.run(ranks, &format!("{outputs} --resume state.npz {flags}"));
    }
    assert_same_files(&relay, &alone, "resumed");

    let mut state = relay.files().remove("state.npz").unwrap();
    let old = state
        .windows(7)
        .position(|name| name == b"old.npy")
        .unwrap();
    state[old + 400] ^= 1;
    fs::write(relay.path().join("state.npz"), state).unwrap();
    relay.refuses(
        "-n 3 stencilc run p.stencil --resume state.npz",
        1,
        &["`old` is damaged"],
    );
}

#[test]
fn scalars_and_lists_are_saved_loaded_and_resumed() {
    const SYSTEM: &str = include_str!("data/system.stencil");
    let outputs = "--save f=f.npy --save f[y=4]=f.csv --save f=f.vti --save f=f.png --save push=push.npy \
                   --save total=total.npy --checkpoint c.npz";
    assert_as_one_process(SYSTEM, outputs, &[(2, ""), (4, "--ranks 2x2")]);
    let [alone, shared] = [1, 4].map(|ranks| {
        let folder = Folder::with(SYSTEM);
        folder.run(1, outputs);
        fs::remove_file(folder.path().join("c.npz")).unwrap();
        let cut = if ranks > 1 { "--ranks 2x2" } else { "" };
        folder.run(
            ranks,
            &format!("--load f=f.npy --load rate=total.npy --steps 2 --checkpoint c.npz {cut}"),
        );
        folder.run(ranks.min(3), &format!("--resume c.npz --steps 4 {outputs}"));
        folder
    });
    assert_same_files(&shared, &alone, "resumed");
}

#[test]
fn a_nan_on_one_rank_stops_all_and_spares_the_checkpoint() {
    let folder = Folder::with("grid x = 30  steps 9  field u = 1  step { u[x = 29] *= 1e100 }");
    let place = ["p.stencil:1: ", "t = 3, first at x = 29"];
    folder.refuses("-n 3 stencilc run p.stencil", 1, &place);
    folder.run(3, "--steps 3 --checkpoint c.npz");
    folder.refuses(
        "-n 3 stencilc run p.stencil --steps 9 --resume c.npz --checkpoint c.npz",
        1,
        &place,
    );
    folder.run(
        3,
        "--allow-nan --steps 9 --resume c.npz --checkpoint c.npz --checkpoint-every 1",
    );
    assert_eq!(folder.run(1, "--resume c.npz --steps 3")["steps"], 0);
    folder.refuses(
        "-n 3 stencilc run p.stencil --steps 2 --checkpoint c.npz",
        1,
        &["later state"],
    );
}

#[test]
fn a_mask_spreads_across_ranks_and_hides_no_blow_up() {
    let source =
        "grid x = 30  steps 400  const rate = 1  field u = 1 / (x - 2) * (x - 2)  field v = 1
                  step { u = exp(-u[x-1]) + u  v[x = 20] *= rate }";
    let folder = Folder::with(source);
    assert_eq!(folder.run(3, "")["steps"], 400);
    folder.refuses(
        "-n 3 stencilc run p.stencil -D rate=1e10",
        1,
        &["t = 30, first at x = 20, in `v`"],
    );
}

#[test]
fn ranks_put_several_arrays_into_one_file() {
    let folder = Folder::with(SHOT);
    for ranks in [1, 3] {
        let saves = ["nc", "zarr"]
            .map(|ending| format!("--save u,old,top={ranks}.{ending}"))
            .join(" ");
        folder.run(
            ranks,
            &format!("{saves} --every 4 --steps 8 --checkpoint {ranks}.npz"),
        );
        folder.run(ranks, &format!("{saves} --resume {ranks}.npz --steps 10"));
    }
    let bytes = |name: String| fs::read(folder.path().join(name)).unwrap();
    for file in ["nc", "zarr/old/2.0.0", "zarr/top/0", "zarr/.zmetadata"] {
        assert_eq!(
            bytes(format!("1.{file}")),
            bytes(format!("3.{file}")),
            "{file}"
        );
    }
}

#[test]
fn scripts_and_other_commands_work_under_mpirun() {
    let folder = Folder::with(SHOT);
    fs::write(
        folder.path().join("wrapper"),
        format!("'{BINARY}' \"$@\"; exit $?"),
    )
    .unwrap();
    let stdout = |words: &str| String::from_utf8(folder.mpirun(words).stdout).unwrap();
    let count = |words: &str, text: &str| stdout(words).matches(text).count();
    assert_eq!(
        count("-n 2 sh wrapper run p.stencil --json", r#""ranks": 2"#),
        1
    );
    assert_eq!(
        count(
            "-n 2 -x STENCILC_MPI=off sh wrapper run p.stencil --json",
            r#""ranks": 1"#
        ),
        2
    );
    assert_eq!(
        count("-n 2 stencilc check p.stencil --json", "precision"),
        1
    );
    assert_eq!(
        count("-n 2 sh wrapper check p.stencil --json", "precision"),
        2
    );
}

#[cfg(unix)]
#[test]
fn sigusr1_to_mpirun_writes_the_checkpoint() {
    let folder = Folder::with("grid x = 64  steps 1e15  field u  step { u += 1 }");
    let words = "run p.stencil --checkpoint c.npz --every 1000 --save u=u{t}.npy".split(' ');
    let mut command = folder.launch("mpirun");
    command
        .args(MPIRUN.split(' '))
        .args(["-n", "2", BINARY])
        .args(words)
        .stderr(std::process::Stdio::null());
    let mut job = command.spawn().unwrap();
    while !folder.path().join("u1000.npy").exists() {
        assert!(job.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    // SAFETY: the call touches no memory.
    unsafe { libc::kill(job.id() as i32, libc::SIGUSR1) };
    assert!(job.wait().unwrap().code() == Some(1) && folder.path().join("c.npz").exists());
}

#[test]
fn an_error_on_every_rank_is_told_once() {
    Folder::with("grid x = 9  field u  step { u = v }").refuses(
        "-n 3 stencilc run p.stencil",
        1,
        &["p.stencil:1:33"],
    );
    let folder = Folder::with(SHOT);
    folder.refuses(
        "-n 2 stencilc run p.stencil --no-such-flag",
        2,
        &["--no-such-flag"],
    );
    folder.refuses(
        "-n 2 stencilc run p.stencil --ranks 2x2",
        1,
        &["4 ranks, but there are 2"],
    );
    folder.refuses("-n 2 stencilc run p.stencil --verify", 1, &["--verify"]);
}

#[test]
fn an_error_on_one_rank_ends_them_all() {
    let folder = Folder::with(SHOT);
    folder.run(1, "--save u=start.npy");
    fs::create_dir(folder.path().join("elsewhere")).unwrap();
    let run = "stencilc run p.stencil --load u=start.npy --save u=u.npy";
    folder.refuses(
        &format!("-n 2 {run} : -n 1 --wdir elsewhere {run}"),
        1,
        &["start.npy", "on rank 2"],
    );
    folder.refuses(
        &format!("-n 1 {run} : -n 1 {run} --steps 3"),
        1,
        &["rank 1 has other flags"],
    );
    // Here the others are left waiting for it.
    folder.refuses(
        &format!("-n 2 {run} : -n 1 {run} --tune"),
        1,
        &["--tune", "on rank 2"],
    );
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_on_one_rank_keeps_the_old_file() {
    // MPI's own shared memory must fit under the limit, so the second rank's part lies beyond it.
    let folder = Folder::with("grid y = 2500, x = 1000  steps 0  field u  step { }");
    fs::write(folder.path().join("u.npy"), "old").unwrap();
    fs::write(
        folder.path().join("limited"),
        format!("ulimit -f 16000; exec '{BINARY}' \"$@\""),
    )
    .unwrap();
    let run = "run p.stencil --save u=u.npy";
    folder.refuses(
        &format!("-n 1 stencilc {run} : -n 1 bash limited {run}"),
        1,
        &["cannot write u.npy", "on rank 1"],
    );
}

/// Conjugate gradients, whose loop is on line 4.
const SOLVE: &str = "grid y = 13, x = 11  steps 2  field f = random(1)  field u  field k[y] = 1 + y / 9
    step {
        field r = u + f - (k * u - laplace(u, 1))  field p = r  scalar rr = sum(r^2)
        for _ in 0..200 {
            until rr < 1e-20
            let q = k * p - laplace(p, 1)  let alpha = rr / sum(p * q)  u += alpha * p  r -= alpha * q
            let next = sum(r^2)  p = r + next / rr * p  rr = next
        }
    }";

#[test]
fn a_gradient_through_a_solve_is_checked_alike_on_all_ranks() {
    let words = "gradient p.stencil --sum u --wrt f=f.npy --wrt k=k.npy";
    let alone = Folder::with(SOLVE);
    assert!(
        alone
            .launch(BINARY)
            .args(words.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    );
    for (ranks, flags) in [(2, ""), (3, "--memory 12K")] {
        let folder = Folder::with(SOLVE);
        let output = folder.mpirun(&format!("-n {ranks} stencilc {words} {flags}"));
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert_same_files(&folder, &alone, flags);
    }
    let loose = Folder::with(&SOLVE.replace("1e-20", "1"));
    loose.refuses(
        "-n 2 stencilc gradient p.stencil --sum u --wrt f=f.npy",
        1,
        &["p.stencil:4", "`solver`"],
    );
}

#[test]
fn a_root_of_zero_on_one_rank_is_found_by_all() {
    let source = "grid y = 8, x = 40  field u = abs(x - 30) + abs(y - 6)  field v
        field s = (1 + x) * sqrt(u)
        step { v = s[x-1]^2 }";
    let words = "gradient p.stencil --sum v --wrt u=g.npy --save v=v.npy";
    let folder = Folder::with(source);
    folder.refuses(&format!("-n 2 stencilc {words}"), 1, &["p.stencil:2"]);

    let words = format!("{words} --allow-nan");
    let alone = Folder::with(source);
    let output = alone.launch(BINARY).args(words.split(' ')).output();
    assert!(output.unwrap().status.success());
    let output = folder.mpirun(&format!("-n 2 stencilc {words}"));
    assert!(output.status.success());
    assert_same_files(&folder, &alone, &words);
}

#[test]
fn an_infinite_derivative_on_one_rank_ends_them_all() {
    let folder = Folder::with("grid y = 12, x = 8  field u = 11 - y\nstep { u = sqrt(u) }");
    folder.refuses(
        "-n 3 stencilc gradient p.stencil --sum u --wrt u=g.npy",
        1,
        &["p.stencil:2", "t = 0"],
    );
}

#[test]
fn each_type_and_each_kind_of_axis_is_written_and_resumed() {
    let source = "precision f32  grid y = 67, x = 130  steps 4  axis k = 3  points p = [[33.5, 64.5], [66, 0]]
        field u[k, y, x]: bf16 = random(1)  field kind: u8 = 200 * random(2)  field line[x]: f16  field total[k, y]: f64
        field held[k, p]: i16  boundary u: periodic
        step { u += 0.1 * laplace(u, 1) + kind / 1000  line = mean(u along k, y)  total += sum(u along x)
               held += 100 * u[@p]  record zonal = max(u along x) }";
    let flags = "--save u=u.npy --save u[k=1]=u.vti --save kind=kind.npy --save line=line.npy --save held=held.npy \
                 --save u,kind,line,total,held=all.nc --save u,kind,line,total,zonal=all.zarr --checkpoint state.npz";
    assert_as_one_process(source, flags, &[(3, ""), (4, "--ranks 2x2")]);

    let folder = Folder::with(source);
    folder.run(1, "--checkpoint whole.npz");
    folder.run(3, "--checkpoint parts.npz --steps 2");
    folder.run(
        4,
        "--resume parts.npz --checkpoint parts.npz --steps 4 --ranks 2x2",
    );
    let files = folder.files();
    assert!(files["parts.npz"] == files["whole.npz"]);
}

#[test]
fn start_values_reduce_sample_and_look_up_across_ranks() {
    let source = "grid y = 13, x = 11  steps 3  axis k = 3  points p: sinc = [[6.5, 5.25], [12, 0]]
        field g[k, y, x] = random(1)  boundary g: periodic  field ramp[x] = x^2
        field columns[k, x] = sum(g along y)  field rows[y] = mean(g along k, x)  field most[k] = max(g along y, x)
        field heard = g[@p]  field sloped[p] = ramp[@p]  field far[k, p] = g[y = 9 * heard, x = 30 * heard]
        field warped = g[k = 1, y = 40 * g[k = 0], x - 3 * g[k = 2]]  scalar all = sum(g * k)
        field push[t, y, x] = g[k = t / 2, y = 12 - y] + t * sum(g[k = 0] along y)
        field u  boundary u: periodic
        step { u = u[y-1] + push[y = 0] + push + sum(far) }";
    let jobs = [
        (3, "--time-block 2"),
        (4, "--ranks 2x2"),
        (3, "--ranks 1"),
        (3, "--ranks 1x2"),
    ];
    assert_as_one_process(source, "--save push=push.npy --checkpoint state.npz", &jobs);

    let folder = Folder::with(
        "grid y = 12, x = 12  field u\nfield v = u[x = x + (if y > 6 then y else 0)]\nstep { }",
    );
    folder.refuses(
        "-n 4 stencilc run p.stencil --ranks 2x2",
        1,
        &["p.stencil:2", "`x = 12`", "y = 7, x = 5"],
    );
}
