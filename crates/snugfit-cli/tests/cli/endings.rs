//! How commands end when their surroundings fail them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use crate::support::{process, run, snugfit};

const SHORT_REPLAY: &str = "replay --strategy exp --max-steps 5";

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let finished = process().arg("buckets").stdout(writer).output().unwrap();
    assert_eq!(finished.status.code(), Some(0));
    assert!(!String::from_utf8_lossy(&finished.stderr).contains("error"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let finished =
        process().arg("buckets").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(finished.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&finished.stderr).contains("No space left"));
}

#[test]
#[cfg(unix)]
fn a_write_that_is_cut_short_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("page"), "old").unwrap();
    // A limit on file size fails the write part of the way through, as a full disk would.
    let script =
        format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {SHORT_REPLAY} --metrics-out page");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(process().get_program()).current_dir(&folder);
    assert!(run(&mut shell.into(), 2).stderr.contains("cannot write page"));
    assert_eq!(fs::read_to_string(folder.path().join("page")).unwrap(), "old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn an_unwritable_path_is_named_and_the_summary_is_not_lost() {
    let outcome = run(&mut snugfit(&format!("{SHORT_REPLAY} --metrics-out no/such/folder")), 2);
    assert!(outcome.stderr.contains("cannot write no/such/folder"));
    assert!(outcome.stdout.contains("in 5 steps"));
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert!(run(&mut snugfit(&format!("replay --listen {address}")), 2).stderr.contains(&address));
}

#[test]
#[cfg(unix)]
fn ctrl_c_ends_a_replay_that_is_serving_its_metrics() {
    let arguments = format!("{SHORT_REPLAY} --format json --listen 127.0.0.1:0 --linger 600");
    let mut command = process();
    command.args(arguments.split(' ')).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let summary = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(summary.contains("\"steps\":5,"));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}
