//! `snugfit replay --device pjrt`, on the plugin that `SNUGFIT_PJRT_PLUGIN` names.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use snugfit::pjrt::PLUGIN_VARIABLE;

use crate::support::{run, snugfit};

fn plugin() -> Option<PathBuf> {
    let plugin = std::env::var_os(PLUGIN_VARIABLE);
    if plugin.is_none() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{PLUGIN_VARIABLE} is not set");
        // Not `eprintln!`, which the harness hides when a test passes.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {PLUGIN_VARIABLE} is not set");
    }
    plugin.map(|plugin| std::path::absolute(plugin).unwrap())
}

/// A replay of two requests in two buckets, for a user whose home is `home`.
fn replay(home: &Path, flags: &str) -> Command {
    fs::write(home.join("buckets.txt"), "(1, 256, 2)\n(4, 1, 8)\n").unwrap();
    let limits = "--max-num-seqs 4 --max-model-len 256 --max-num-batched-tokens 256";
    let mut command = snugfit(&format!(
        "replay - --device pjrt --buckets buckets.txt --keep-holes --format json {limits} {flags}"
    ));
    command.write_stdin("arrived_at,num_prefill_tokens,num_decode_tokens\n0,200,9\n0,7,30\n");
    command.current_dir(home).env("HOME", home).env_remove("XDG_CACHE_HOME");
    command.env(PLUGIN_VARIABLE, plugin().unwrap_or_default());
    command
}

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&run(command, 0).stdout).unwrap()
}

#[test]
fn every_layout_of_a_step_reaches_xla() {
    let Some(plugin) = plugin() else { return };
    let home = tempfile::tempdir().unwrap();
    for mode in ["", "--contiguous-pa --merged-prefill"] {
        let mut command = replay(home.path(), &format!("--no-pjrt-cache {mode} --pjrt-plugin"));
        let result = json(command.arg(&plugin).env(PLUGIN_VARIABLE, "overridden.so"));
        assert_eq!(result["device"], "pjrt-cpu:0");
        assert_eq!(result["requests"], 2, "{mode}");
    }
    assert!(!home.path().join(".cache").exists());
}

#[test]
fn a_second_replay_loads_its_programs_from_the_users_cache() {
    let Some(_) = plugin() else { return };
    let home = tempfile::tempdir().unwrap();
    let (home, cache) = (home.path(), home.path().join(".cache"));
    let first = json(replay(home, "").env("XDG_CACHE_HOME", "relative"));
    assert_eq!((&first["buckets"], &first["compiles_after_warmup"]), (&2.into(), &0.into()));

    let moved = home.join("elsewhere");
    fs::rename(cache, &moved).unwrap();
    let stderr = run(replay(home, "").env("XDG_CACHE_HOME", &moved), 0).stderr;
    let loaded = format!("2 programs were loaded from {}/snugfit/pjrt;", moved.display());
    assert!(stderr.contains(&loaded), "{stderr}");
}

#[test]
fn a_cache_that_others_can_write_is_passed_over_by_default_and_refused_by_name() {
    let Some(_) = plugin() else { return };
    let home = tempfile::tempdir().unwrap();
    let cache = home.path().join(".cache/snugfit/pjrt");
    fs::create_dir_all(&cache).unwrap();
    fs::set_permissions(&cache, Permissions::from_mode(0o777)).unwrap();

    for (flags, status) in [("", 0), ("--pjrt-cache .cache/snugfit/pjrt", 2)] {
        let stderr = run(&mut replay(home.path(), flags), status).stderr;
        assert!(stderr.contains("another user can write"), "{stderr}");
    }
    assert_eq!(cache.read_dir().unwrap().count(), 0);
}

#[test]
fn nothing_runs_in_place_of_a_plugin() {
    for (flags, expected) in [
        ("--device pjrt", "--pjrt-plugin or SNUGFIT_PJRT_PLUGIN"),
        ("--device pjrt --pjrt-plugin /absent/xla.so", "/absent/xla.so: No such file"),
        ("--pjrt-plugin /absent/xla.so", "--device pjrt"),
    ] {
        let outcome = run(snugfit(&format!("replay {flags}")).env(PLUGIN_VARIABLE, ""), 2);
        assert!(outcome.stderr.contains(expected), "{}", outcome.stderr);
        assert_eq!(outcome.stdout, "");
    }
}
