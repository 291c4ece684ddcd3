//! Tests against a real plugin, which `SNUGFIT_PJRT_PLUGIN` names.
#![allow(clippy::unwrap_used, reason = "a helper of a test may panic too")]

mod cache;
mod copies;
mod opening;
mod programs;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use snugfit_pjrt::device::Device;
use snugfit_pjrt::{Executable, PLUGIN_VARIABLE, Pjrt};

fn plugin() -> Option<PathBuf> {
    let plugin = std::env::var_os(PLUGIN_VARIABLE);
    if plugin.is_none() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{PLUGIN_VARIABLE} is not set");
        // Not `eprintln!`, which the harness hides when a test passes.
        let _ = writeln!(std::io::stderr(), "SKIPPED: {PLUGIN_VARIABLE} is not set");
    }
    plugin.map(PathBuf::from)
}

fn device() -> Option<Device<Pjrt>> {
    Some(Pjrt::open(plugin()?).unwrap())
}

/// Builds a shared library from C.
fn library(folder: &Path, source: &str) -> PathBuf {
    let (file, library) = (folder.join("library.c"), folder.join("library.so"));
    std::fs::write(&file, source).unwrap();
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC", "-o"]).args([&library, &file]).status().unwrap().success()
    );
    library
}

/// A program that multiplies four integers by `factor`.
fn times(factor: i32) -> String {
    format!(
        "func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {{
           %factor = stablehlo.constant dense<{factor}> : tensor<4xi32>
           %y = stablehlo.multiply %x, %factor : tensor<4xi32>
           return %y : tensor<4xi32>
         }}"
    )
}

/// Compiles and checks [`times`], and says whether it came from the disk cache.
fn run_times(device: &Device<Pjrt>, factor: i32) -> bool {
    let executable = Executable::compile(device, times(factor)).unwrap();
    let input = device.upload_slice(&[4], &[1, 2, 3, 4]).unwrap();
    let output = executable.execute([&input]).unwrap();
    assert_eq!(device.download::<i32>(&output[0]).unwrap(), [1, 2, 3, 4].map(|x| x * factor));
    executable.was_cached()
}
