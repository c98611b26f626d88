//! The command line, driven as a user drives it.

mod axes;
mod checkpoints;
mod commands;
mod complex;
mod continuation;
mod derivatives;
mod examples;
mod explain;
mod files;
mod gradients;
mod host;
mod instability;
mod iterations;
mod launchers;
mod loading;
mod paper;
mod records;
mod refusals;
mod segy;
mod sweep;
mod systems;
mod types;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Once;

use ndarray::{ArrayD, ArrayViewD};
use serde_json::Value;
use stencilc_files::npy;
use tempfile::TempDir;

/// A source, receivers, a table over `t` and two records.
const SHOT: &str = include_str!("../data/shot.stencil");

/// A scratch folder that holds the program `p.stencil`.
struct Folder(TempDir);

impl Folder {
    fn with(source: impl AsRef<[u8]>) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::write(folder.path("p.stencil"), source).unwrap();
        // So that no test sees the host's description change, or a message about calibrating.
        static CALIBRATED: Once = Once::new();
        CALIBRATED.call_once(|| {
            folder.stdout("machine");
            let kept = fs::read_dir(env!("CARGO_TARGET_TMPDIR"))
                .unwrap()
                .map(|entry| entry.unwrap().path());
            kept.filter(|path| path.extension() == Some("busy".as_ref()))
                .for_each(|path| drop(fs::remove_file(path)));
        });
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    fn put(&self, name: &str, array: ArrayViewD<f64>) {
        npy::write(&mut fs::File::create(self.path(name)).unwrap(), array).unwrap();
    }

    fn array(&self, name: &str) -> ArrayD<f64> {
        let mut file = fs::File::open(self.path(name)).unwrap();
        let header = npy::Header::read(&mut file).unwrap();
        let mut array = ArrayD::zeros(header.shape.clone());
        header.read_all(&mut file, array.view_mut()).unwrap();
        array
    }

    fn launch(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("STENCILC_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
        command.env_remove("OMP_NUM_THREADS");
        command
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.launch(env!("CARGO_BIN_EXE_stencilc"));
        command.args(words.split_whitespace());
        command
    }

    /// A shell script in which `"$0"` is the command.
    fn script(&self, text: &str) -> Command {
        let mut command = self.launch("sh");
        command.args(["-c", text, env!("CARGO_BIN_EXE_stencilc")]);
        command
    }

    fn output(&self, words: &str) -> Output {
        self.command(words).output().unwrap()
    }

    /// The standard output of a command that succeeds.
    #[track_caller]
    fn stdout(&self, words: &str) -> String {
        let output = self.output(words);
        assert!(
            output.status.success(),
            "{words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The report of running the program with these flags.
    #[track_caller]
    fn run(&self, flags: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("run p.stencil --json {flags}"))).unwrap()
    }

    #[track_caller]
    fn refuses(&self, flags: &str, status: i32, mentions: &[&str]) {
        assert_failure(
            &self.output(&format!("run p.stencil {flags}")),
            status,
            mentions,
        );
    }
}

#[track_caller]
fn assert_failure(output: &Output, status: i32, mentions: &[&str]) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    assert!(
        output.stdout.is_empty() && !stderr.contains('\x1b'),
        "{stderr}"
    );
    assert!(
        mentions.iter().all(|word| stderr.contains(word)),
        "not all of {mentions:?} in: {stderr}"
    );
}
