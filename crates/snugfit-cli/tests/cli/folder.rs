//! A scratch folder with a small server's traffic in it, for the planning commands.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, run, snugfit};

/// Limits that keep planning quick in a debug build.
pub(crate) const SMALL: &str =
    "--max-num-seqs 16 --max-num-batched-tokens 1024 --max-model-len 2048 --num-blocks 256";

pub(crate) struct Folder(TempDir);

impl Folder {
    /// It holds `requests.csv`, a steady trace within [`SMALL`], and a copy of `server.log`.
    pub(crate) fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        let mut trace = "TIMESTAMP,ContextTokens,GeneratedTokens\n".to_owned();
        for index in 0..300 {
            let prompt = [340, 600, 1300][index % 3] + index * 7 % 30;
            let (minute, second, output) = (index / 240, index % 240, 20 + index * 13 % 60);
            let second = second as f64 / 4.0;
            writeln!(trace, "2026-03-04 10:0{minute}:{second:05.2},{prompt},{output}").unwrap();
        }
        folder.write("requests.csv", trace);
        fs::copy(sample("server.log"), folder.path("server.log")).unwrap();
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The binary with `arguments`, to be run in this folder.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = snugfit(arguments);
        command.current_dir(&self.0);
        command
    }

    pub(crate) fn run(&self, arguments: &str, status: i32) -> Outcome {
        run(&mut self.command(arguments), status)
    }

    /// What `arguments` print with `--format json`.
    pub(crate) fn json(&self, arguments: &str, status: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --format json"), status).stdout)
            .unwrap()
    }
}

pub(crate) fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

/// Asserts that `text` says `phrase`, wherever its lines happen to break.
#[track_caller]
pub(crate) fn assert_says(text: &str, phrase: &str) {
    let words: Vec<_> = text.split_whitespace().collect();
    assert!(words.join(" ").contains(phrase), "{phrase:?} is not in:\n{text}");
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
