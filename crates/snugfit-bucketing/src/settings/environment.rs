//! Reads vllm-gaudi's environment variables.

use std::{collections::BTreeMap, env};

use serde::Deserialize;

use super::{
    Axis, Field, Settings, SettingsError, SlidingWindow, Strategy, Unused, UnusedReason, Variable,
};
use crate::{LimitsBuilder, limits::MOST_SEQUENCES};

/// What vllm-gaudi's variables say: the settings, and the few limits that it takes from them.
///
/// A value that the engine would misread is refused, so a plan made from an environment is the
/// plan that the engine makes from it.
///
/// ```
/// use snugfit_bucketing::{Environment, LimitsBuilder};
///
/// let env = Environment::from_vars([("VLLM_BUCKETING_STRATEGY", "pad"), ("VLLM_CONTIGUOUS_PA", "1")])?;
/// let limits = LimitsBuilder { num_blocks: Some(1000), ..env.limits }.build()?;
/// let plan = env.settings.plan(&limits)?;
/// assert!(plan.decode.rows().all(|row| row[row.len() - 1].blocks == 1000));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Environment {
    /// The strategy or file, and the axes.
    pub settings: Settings,
    /// Merged prefill, contiguous attention and the prefill batch, where they are set.
    pub limits: LimitsBuilder,
    /// Read on demand, since only vision models fail on a bad value.
    pub(super) multimodal_buckets: Option<String>,
}

/// The variables as text, under the lower-case names that envy gives them. They are parsed here
/// because envy's booleans and integers are not Python's, and its errors omit the variable.
#[derive(Deserialize)]
struct Raw {
    vllm_bucketing_strategy: Option<String>,
    vllm_exponential_bucketing: Option<String>,
    vllm_bucketing_from_file: Option<String>,
    vllm_enable_bucketing: Option<String>,
    vllm_merged_prefill: Option<String>,
    vllm_contiguous_pa: Option<String>,
    vllm_prefix_caching: Option<String>,
    vllm_multimodal_buckets: Option<String>,
    vllm_fusedsdpa_slide_thld: Option<String>,
    pt_hpu_sdpa_qkv_slice_mode_fwd: Option<String>,
    pt_hpu_sdpa_bc_factor: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, String>,
}

impl Environment {
    /// Reads the variables of this process.
    ///
    /// # Errors
    ///
    /// As [`from_vars`](Self::from_vars).
    pub fn from_process() -> Result<Self, SettingsError> {
        Self::from_vars(env::vars_os().map(|(name, value)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
        }))
    }

    /// Reads these variables in place of the process's. Of two with one name, the later counts.
    ///
    /// # Errors
    ///
    /// If a variable has a value that vllm-gaudi would refuse or misread.
    pub fn from_vars(
        vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, SettingsError> {
        let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into()));
        // envy folds case, which the engine does not.
        let (vars, miscased): (BTreeMap<String, String>, _) = vars
            .filter(|(name, _)| name.starts_with("VLLM_") || name.starts_with("PT_HPU_SDPA_"))
            .partition(|(name, _)| name.is_ascii() && *name == name.to_ascii_uppercase());
        let mut raw: Raw = envy::from_iter(vars)
            .map_err(|error| SettingsError::bad_value("the environment", error, "readable"))?;

        let mut env =
            Self { multimodal_buckets: raw.vllm_multimodal_buckets.take(), ..Self::default() };
        env.read_source(&raw)?;
        env.read_modes(&raw)?;
        env.read_sliding_window(&raw)?;
        env.read_axes(&mut raw.others)?;
        let others = raw.others.into_keys().map(|name| name.to_ascii_uppercase());
        let unknown = others.chain(miscased.into_keys()).filter(|name| is_misspelt(name));
        env.settings.strays.extend(unknown.map(|name| Unused::new(name, UnusedReason::Unknown)));
        Ok(env)
    }

    fn read_source(&mut self, raw: &Raw) -> Result<(), SettingsError> {
        const OLD_SWITCH: &str = "VLLM_EXPONENTIAL_BUCKETING";
        let settings = &mut self.settings;
        let named = raw.vllm_bucketing_strategy.as_deref().map(str::parse).transpose()?;
        let forced = switch(OLD_SWITCH, &raw.vllm_exponential_bucketing, Blank::Refused)?
            .map(|on| if on { Strategy::Exponential } else { Strategy::Linear });
        if named.zip(forced).is_some_and(|(named, forced)| named != forced) {
            let reason = UnusedReason::Overridden(OLD_SWITCH);
            settings.strays.push(Unused::new("VLLM_BUCKETING_STRATEGY", reason));
        }
        settings.strategy = forced.or(named).unwrap_or_default();
        log("VLLM_BUCKETING_STRATEGY", settings.strategy, forced.or(named).is_some());

        let file = raw.vllm_bucketing_from_file.as_deref().filter(|path| !path.is_empty());
        settings.file = file.map(Into::into);
        log("VLLM_BUCKETING_FROM_FILE", file.unwrap_or_default().escape_debug(), file.is_some());

        let enabled = switch("VLLM_ENABLE_BUCKETING", &raw.vllm_enable_bucketing, Blank::Refused)?;
        settings.enabled = enabled.unwrap_or(true);
        log("VLLM_ENABLE_BUCKETING", settings.enabled, enabled.is_some());
        Ok(())
    }

    fn read_modes(&mut self, raw: &Raw) -> Result<(), SettingsError> {
        let merged = switch("VLLM_MERGED_PREFILL", &raw.vllm_merged_prefill, Blank::Unset)?;
        self.limits.merged_prefill = merged;
        log("VLLM_MERGED_PREFILL", merged.unwrap_or(false), merged.is_some());

        let caching = switch("VLLM_PREFIX_CACHING", &raw.vllm_prefix_caching, Blank::Refused)?;
        let implied = (caching == Some(false)).then_some(true);
        let blank = if implied.is_some() { Blank::Refused } else { Blank::Unset };
        let contiguous = switch("VLLM_CONTIGUOUS_PA", &raw.vllm_contiguous_pa, blank)?.or(implied);
        self.limits.contiguous_pa = contiguous;
        log("VLLM_CONTIGUOUS_PA", contiguous.unwrap_or(false), contiguous.is_some());
        Ok(())
    }

    fn read_sliding_window(&mut self, raw: &Raw) -> Result<(), SettingsError> {
        const SWITCH: &str = "PT_HPU_SDPA_QKV_SLICE_MODE_FWD";
        let set = switch(SWITCH, &raw.pt_hpu_sdpa_qkv_slice_mode_fwd, Blank::Unset)?;
        let is_on = set.unwrap_or(false);
        log(SWITCH, is_on, set.is_some());

        let mut window = SlidingWindow::default();
        for (name, text, value) in [
            ("PT_HPU_SDPA_BC_FACTOR", &raw.pt_hpu_sdpa_bc_factor, &mut window.slice),
            ("VLLM_FUSEDSDPA_SLIDE_THLD", &raw.vllm_fusedsdpa_slide_thld, &mut window.threshold),
        ] {
            if let Some(text) = text {
                *value = integer(name, text)?;
                if !is_on {
                    self.settings.strays.push(Unused::new(name, UnusedReason::NoSlidingWindow));
                }
            }
            log(name, *value, text.is_some());
        }
        self.settings.sliding_window = is_on.then_some(window);
        Ok(())
    }

    /// Takes the axis variables out of `others`.
    fn read_axes(&mut self, others: &mut BTreeMap<String, String>) -> Result<(), SettingsError> {
        for variable @ Variable { axis, field } in Variable::all() {
            let name = variable.to_string();
            let Some(text) = others.remove(&name.to_ascii_lowercase()) else { continue };
            let value = integer(&name, &text)?;
            if axis == Axis::PromptSeq {
                let current = Variable::new(Axis::PromptQuery, field);
                tracing::warn!("{name} is deprecated; set {current} instead");
            }
            if (axis, field) != (Axis::PromptBatch, Field::Max) {
                self.settings.axes.entry(axis).or_default().insert(field, value);
            } else if !(1..=MOST_SEQUENCES).contains(&value) {
                return Err(SettingsError::bad_value(name, text, "at least 1 and at most 65536"));
            } else {
                // It bounds the engine's prompt batches under every strategy, and with a file.
                self.limits.max_num_prefill_seqs = Some(value);
                log(&name, value, true);
            }
        }
        Ok(())
    }
}

fn log(name: &str, value: impl std::fmt::Display, is_set: bool) {
    tracing::info!(%value, source = if is_set { "environment" } else { "default" }, "{name}");
}

/// Whether a variable that was not read is meant as a bucketing setting. Other parts of the
/// engine have variables with `BUCKET` in their names.
fn is_misspelt(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let starts = ["VLLM_PROMPT_", "VLLM_DECODE_", "VLLM_BUCKET"];
    name.contains("BUCKET") && starts.iter().any(|start| name.starts_with(start))
}

/// What a blank switch means. The engine reads it as false, which is harmless only where that is
/// also what unsetting it gives.
#[derive(Clone, Copy, PartialEq)]
enum Blank {
    Unset,
    Refused,
}

fn switch(
    variable: &'static str,
    value: &Option<String>,
    blank: Blank,
) -> Result<Option<bool>, SettingsError> {
    let Some(value) = value else { return Ok(None) };
    let word = value.to_lowercase();
    if ["1", "t", "true", "y", "yes", "on"].contains(&word.as_str()) {
        Ok(Some(true))
    } else if ["0", "f", "false", "n", "no", "off"].contains(&word.trim()) {
        Ok(Some(false))
    } else if word.trim().is_empty() && blank == Blank::Unset {
        Ok(None)
    } else {
        Err(SettingsError::Misread { variable, value: value.clone() })
    }
}

/// A count as Python's `int` reads it.
pub(super) fn integer(variable: &str, text: &str) -> Result<u32, SettingsError> {
    let digits = text.trim();
    let digits = digits.strip_prefix('+').unwrap_or(digits);
    let is_group = |group: &str| !group.is_empty() && group.bytes().all(|b| b.is_ascii_digit());
    let value = digits.split('_').all(is_group).then(|| digits.replace('_', "").parse().ok());
    value.flatten().ok_or_else(|| {
        SettingsError::bad_value(variable, text, "a whole number from 0 to 4294967295, or unset")
    })
}
