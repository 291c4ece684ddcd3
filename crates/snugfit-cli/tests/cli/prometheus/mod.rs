//! The metrics, rules and dashboard, as Prometheus itself reads them.

mod exposition;
mod replicas;
mod server;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use crate::support::run;

/// Whether `program` can be run. If not the test is skipped, which continuous integration forbids.
fn installed(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    if !found {
        assert!(env::var("CI").as_deref() != Ok("true"), "{program} is not installed");
        let test = thread::current().name().unwrap_or_default().to_owned();
        // Not `eprintln!`, which the harness hides when a test passes.
        let _ = writeln!(io::stderr(), "SKIPPED {test}: {program} is not installed");
    }
    found
}

fn promtool(arguments: &str) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::new("promtool");
    command.args(arguments.split(' '));
    command
}

fn docs(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(file)
}

#[test]
fn the_rules_pass_their_unit_tests() {
    if installed("promtool") {
        run(promtool("test rules").arg(docs("monitoring/rules.test.yml")), 0);
    }
}
