//! Where results, notes and progress go, and how numbers and tables look.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::Context;
use atomic_write_file::AtomicWriteFile;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// The choice of commands that print nothing but a summary.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Writes a result to standard output.
///
/// A reader that has gone away, as `head` does, is no error: the command keeps its own status.
pub(crate) fn print(result: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(result.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a result to standard output as one line of JSON.
pub(crate) fn print_json(result: &impl Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string(result)? + "\n")
}

/// Tells the user something on standard error.
pub(crate) fn note(message: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "note: {message}");
}

/// Reports the error that ends the command, with its causes.
pub(crate) fn error(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "error: {error:#}");
}

/// Replaces the file at `path` whole, or leaves it as it was. `-` is standard output.
pub(crate) fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> anyhow::Result<()> {
    if path == Path::new("-") {
        return print(contents);
    }
    replace(path, contents.as_ref()).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    // Renaming over a pipe, a device or a link would destroy it instead of writing to it.
    let target = match fs::metadata(path) {
        Ok(found) if found.is_file() => fs::canonicalize(path)?,
        Ok(_) => return fs::write(path, contents),
        Err(_) => path.to_owned(),
    };
    let mut file = AtomicWriteFile::open(target)?;
    file.write_all(contents)?;
    file.commit()
}

/// A borderless table whose first column is aligned left and the others right.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// A bar on standard error, drawn only on a terminal and cleared when dropped.
///
/// `template` is in indicatif's syntax. Without a `length` there is no end to measure against.
pub(crate) fn progress(template: &'static str, length: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is a constant");
    length
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

/// A count with thousands separators.
pub(crate) fn count(value: u64) -> String {
    HumanCount(value).to_string()
}

/// A time in the unit that suits its size.
pub(crate) fn seconds(value: f64) -> String {
    match value {
        ..1e-6 => format!("{:.0} ns", value * 1e9),
        ..1e-3 => format!("{:.1} µs", value * 1e6),
        ..1.0 => format!("{:.1} ms", value * 1e3),
        ..120.0 => format!("{value:.1} s"),
        ..7200.0 => format!("{:.1} min", value / 60.0),
        _ => format!("{:.1} h", value / 3600.0),
    }
}
