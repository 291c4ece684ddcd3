//! Reads the device's settings from vllm-gaudi's environment variables.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use serde::Deserialize;

use super::CompileSettings;

/// Whether an engine runs on a Gaudi card or pretends to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DeviceKind {
    /// A real card.
    #[default]
    Hpu,
    /// The CPU in its place: here, the [`Host`](crate::Host) device.
    FakeHpu,
}

impl DeviceKind {
    /// PyTorch's name for the device: `hpu` or `cpu`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hpu => "hpu",
            Self::FakeHpu => "cpu",
        }
    }

    /// The library for collective operations between ranks: `hccl` or `gloo`.
    pub fn collective(self) -> &'static str {
        match self {
            Self::Hpu => "hccl",
            Self::FakeHpu => "gloo",
        }
    }
}

/// The device's settings, read once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Settings {
    /// From `VLLM_USE_FAKE_HPU`.
    pub device: DeviceKind,
    /// From the `VLLM_T_COMPILE_*` variables.
    pub compile: CompileSettings,
    /// Whether `QUANT_CONFIG` is set, even to nothing. The file that it names is not opened.
    pub quant_config_set: bool,
}

/// A variable that cannot be read, or that vllm-gaudi would read against its plain meaning.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// A switch is neither on nor off.
    #[error(
        "{variable}={value:?} is neither true nor false (vllm-gaudi would take it as false); \
         set it to `true` or `false`"
    )]
    NotBoolean {
        /// The variable's name.
        variable: &'static str,
        /// Its value.
        value: String,
    },
    /// `VLLM_USE_FAKE_HPU` is neither `0` nor a word for true.
    #[error(
        "VLLM_USE_FAKE_HPU={value:?} would make vllm-gaudi run on the CPU; \
         set it to `0` for the card, or to `1` for the CPU"
    )]
    UnclearDevice {
        /// The variable's value.
        value: String,
    },
    /// The variables could not be deserialised.
    #[error("cannot read the environment: {0}")]
    Unreadable(String),
}

/// The variables as text. envy's own booleans refuse `1`, and its errors name no variable.
#[derive(Deserialize)]
struct Variables {
    vllm_use_fake_hpu: Option<String>,
    vllm_t_compile_fullgraph: Option<String>,
    vllm_t_compile_dynamic_shapes: Option<String>,
    vllm_t_compile_regional_compilation: Option<String>,
    quant_config: Option<String>,
}

impl Settings {
    /// Reads the process's environment.
    ///
    /// # Errors
    ///
    /// As [`from_vars`](Self::from_vars).
    pub fn from_process() -> Result<Self, SettingsError> {
        Self::from_vars(std::env::vars_os())
    }

    /// Reads pairs of name and value, of which the last for each name counts.
    ///
    /// A switch is `true`, `t`, `yes`, `y`, `on` or `1`, or their opposites, in any case and with
    /// any space around it. An empty `VLLM_T_COMPILE_*` variable counts as unset.
    ///
    /// # Errors
    ///
    /// If a switch has any other value, or `VLLM_USE_FAKE_HPU` is neither exactly `0` nor true.
    pub fn from_vars(
        vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self, SettingsError> {
        let text = |text: &OsStr| text.to_string_lossy().into_owned();
        // envy ignores the case of names, and the engine does not.
        let vars: BTreeMap<_, _> = (vars.into_iter())
            .map(|(name, value)| (text(name.as_ref()), text(value.as_ref())))
            .filter(|(name, _)| name.is_ascii() && *name == name.to_ascii_uppercase())
            .collect();
        let vars: Variables =
            envy::from_iter(vars).map_err(|error| SettingsError::Unreadable(error.to_string()))?;

        let device = match vars.vllm_use_fake_hpu {
            None => DeviceKind::Hpu,
            Some(value) if value == "0" => DeviceKind::Hpu,
            Some(value) if boolean(&value) == Some(true) => DeviceKind::FakeHpu,
            Some(value) => return Err(SettingsError::UnclearDevice { value }),
        };
        let mut compile = CompileSettings::default();
        for (setting, variable, value) in [
            (&mut compile.fullgraph, "VLLM_T_COMPILE_FULLGRAPH", vars.vllm_t_compile_fullgraph),
            (
                &mut compile.dynamic,
                "VLLM_T_COMPILE_DYNAMIC_SHAPES",
                vars.vllm_t_compile_dynamic_shapes,
            ),
            (
                &mut compile.regional,
                "VLLM_T_COMPILE_REGIONAL_COMPILATION",
                vars.vllm_t_compile_regional_compilation,
            ),
        ] {
            if let Some(value) = value.filter(|value| !value.trim().is_empty()) {
                *setting = boolean(&value).ok_or(SettingsError::NotBoolean { variable, value })?;
            }
        }
        let settings = Self { device, compile, quant_config_set: vars.quant_config.is_some() };
        tracing::debug!(?settings, "read the device's settings");
        Ok(settings)
    }

    /// Whether Intel Neural Compressor quantises a model whose own configuration names the method
    /// `quantization`.
    pub fn has_quant_config(&self, quantization: Option<&str>) -> bool {
        self.quant_config_set || quantization == Some("inc")
    }
}

fn boolean(value: &str) -> Option<bool> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}
