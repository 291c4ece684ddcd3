//! Starts the binary and reads what it prints.

use assert_cmd::Command;

/// The binary, shielded from any engine settings in the tester's environment.
pub(crate) fn process() -> std::process::Command {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_snugfit"));
    for (name, _) in std::env::vars_os() {
        if ["VLLM_", "PT_HPU_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// The binary with `arguments`, which are split at white space.
pub(crate) fn snugfit(arguments: &str) -> Command {
    let mut command = Command::from_std(process());
    command.args(arguments.split_whitespace());
    command
}

/// How a run ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs `command`, which must exit with `status`.
pub(crate) fn run(command: &mut Command, status: i32) -> Outcome {
    let finished = command.assert().code(status);
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let output = finished.get_output();
    Outcome { stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
