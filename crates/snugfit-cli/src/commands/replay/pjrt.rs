//! The probe on XLA, where a bucket's program is StableHLO compiled by a PJRT plugin.

use std::env;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Context;
use snugfit::device::{ArraySpec, Device};
use snugfit::padding::StepInputs;
use snugfit::pjrt::{Error, Executable, PLUGIN_VARIABLE, Pjrt, PjrtOptions, tensor_type};
use snugfit::{BoxError, Inputs, Model};

use super::probe::{ARRAYS, Checksums, Probe};
use crate::output::{self, count};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "With --device pjrt")]
pub(super) struct PjrtArgs {
    /// The shared library of a PJRT plugin [default: the one that `SNUGFIT_PJRT_PLUGIN` names]
    #[arg(long, value_name = "FILE")]
    pjrt_plugin: Option<PathBuf>,

    /// Keep compiled programs in this private folder [default: ~/.cache/snugfit/pjrt]
    #[arg(long, value_name = "FOLDER")]
    pjrt_cache: Option<PathBuf>,

    /// Compile every program, and keep none
    #[arg(long, conflicts_with = "pjrt_cache")]
    no_pjrt_cache: bool,
}

impl PjrtArgs {
    pub(super) fn any_given(&self) -> bool {
        self.pjrt_plugin.is_some() || self.pjrt_cache.is_some() || self.no_pjrt_cache
    }

    pub(super) fn open(&self) -> anyhow::Result<PjrtProbe> {
        let plugin = self.pjrt_plugin.clone().or_else(|| path_in(PLUGIN_VARIABLE));
        let plugin = plugin.with_context(|| {
            format!(
                "no PJRT plugin is named by --pjrt-plugin or {PLUGIN_VARIABLE}; name its shared \
                 library, such as xla_cpu_pjrt.so from `pip install xla-cpu-pjrt`"
            )
        })?;
        let probe = |device, cache| PjrtProbe { device, cache, loaded: AtomicU64::new(0) };

        let folder = self.pjrt_cache.clone().or_else(default_cache);
        if let Some(folder) = folder.filter(|_| !self.no_pjrt_cache) {
            match PjrtOptions::default().cache(&folder).open(&plugin) {
                // A read-only home is no reason to refuse a run that did not ask for a cache.
                Err(error @ (Error::Cache { .. } | Error::SharedCache(_)))
                    if self.pjrt_cache.is_none() =>
                {
                    let error = anyhow::Error::from(error);
                    output::note(format_args!("going on without a disk cache: {error:#}"));
                }
                opened => return Ok(probe(opened?, Some(folder))),
            }
        }
        Ok(probe(Pjrt::open(&plugin)?, None))
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Never a relative path, which would run code from wherever the command is started.
fn default_cache() -> Option<PathBuf> {
    let bases = [path_in("XDG_CACHE_HOME"), env::home_dir().map(|home| home.join(".cache"))];
    Some(bases.into_iter().flatten().find(|base| base.is_absolute())?.join("snugfit/pjrt"))
}

#[derive(Debug)]
pub(super) struct PjrtProbe {
    pub(super) device: Device<Pjrt>,
    cache: Option<PathBuf>,
    /// How many programs came from the disk cache.
    loaded: AtomicU64,
}

impl PjrtProbe {
    /// A program that is loaded stalls far less than one that is compiled, so the user must know.
    pub(super) fn note_cache_use(&self) {
        if let (Some(folder), loaded @ 1..) = (&self.cache, self.loaded.load(Relaxed)) {
            output::note(format_args!(
                "{} programs were loaded from {}; to time real compiles, pass --no-pjrt-cache",
                count(loaded),
                folder.display()
            ));
        }
    }
}

impl Probe<Pjrt> for &PjrtProbe {}

impl Model<Pjrt> for &PjrtProbe {
    type Executable = Executable;
    type Output = Checksums;

    fn compile(&self, inputs: Inputs<'_, Pjrt>) -> Result<Executable, BoxError> {
        let executable = Executable::compile(&self.device, program(inputs.specs)?)?;
        self.loaded.fetch_add(executable.was_cached().into(), Relaxed);
        Ok(executable)
    }

    fn execute(
        &self,
        executable: &Executable,
        inputs: Inputs<'_, Pjrt>,
    ) -> Result<Checksums, BoxError> {
        let outputs = executable.execute(inputs.buffers.each_ref())?;
        let mut sums = Checksums::default();
        self.device.download_into(&outputs[0], &mut sums)?;
        Ok(sums)
    }
}

/// Each [`checksum`](super::probe::checksum) is a dot product with the odd numbers, which XLA
/// compiles faster than a product and a sum. Its unsigned arithmetic wraps.
fn program(specs: &StepInputs<ArraySpec>) -> Result<String, BoxError> {
    const SUM: &str = "tensor<1xui32>";
    let (mut arguments, mut sums, mut body) = (Vec::new(), Vec::new(), String::new());
    for (name, spec) in StepInputs::NAMES.zip(*specs) {
        let given = tensor_type(&spec)?;
        let [signed, flat] = ["i32", "ui32"].map(|of| format!("tensor<{}x{of}>", spec.elements()));
        arguments.push(format!("%{name}: {given}"));
        sums.push(format!("%{name}.sum"));
        write!(
            body,
            "
  %{name}.flat = stablehlo.reshape %{name} : ({given}) -> {signed}
  %{name}.bits = stablehlo.bitcast_convert %{name}.flat : ({signed}) -> {flat}
  %{name}.index = stablehlo.iota dim = 0 : {flat}
  %{name}.one = stablehlo.constant dense<1> : {flat}
  %{name}.even = stablehlo.add %{name}.index, %{name}.index : {flat}
  %{name}.odd = stablehlo.add %{name}.even, %{name}.one : {flat}
  %{name}.dot = stablehlo.dot_general %{name}.bits, %{name}.odd, contracting_dims = [0] x [0]
    : ({flat}, {flat}) -> tensor<ui32>
  %{name}.sum = stablehlo.reshape %{name}.dot : (tensor<ui32>) -> {SUM}"
        )?;
    }
    let (arguments, sums, types) =
        (arguments.join(", "), sums.join(", "), [SUM; ARRAYS].join(", "));
    Ok(format!(
        "func.func @main({arguments}) -> tensor<{ARRAYS}xui32> {{{body}
  %sums = stablehlo.concatenate {sums}, dim = 0 : ({types}) -> tensor<{ARRAYS}xui32>
  return %sums : tensor<{ARRAYS}xui32>
}}"
    ))
}
