//! Loads buckets from either kind of file that `snugfit plan` writes.

use std::path::Path;

use anyhow::{Context, ensure};
use snugfit::bucketing::{BucketFile, Limits, LimitsBuilder, Plan, PlanFile, Settings, lint};

use crate::document;

/// A vllm-gaudi bucket file or a JSON plan, told apart by content.
#[derive(Debug)]
pub(crate) enum StoredPlan {
    Gaudi(BucketFile),
    Json(Box<PlanFile>),
}

impl StoredPlan {
    /// Reads the file at `path`. `-` is standard input.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&document::bytes(path)?).with_context(|| path.display().to_string())
    }

    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if !unmarked.trim_ascii_start().starts_with(b"{") {
            return Ok(Self::Gaudi(BucketFile::read(bytes)?));
        }
        let file: PlanFile = serde_json::from_slice(unmarked).context("not a snugfit plan")?;
        ensure!(
            file.ladders.is_empty() || !file.plan.is_empty(),
            "this plan has only another engine's lists of sizes, and no (batch, query, blocks) buckets"
        );
        Ok(Self::Json(Box::new(file)))
    }

    /// The limits that the file was made for, as far as it says.
    pub(crate) fn limits(&self) -> LimitsBuilder {
        match self {
            Self::Gaudi(file) => file.header().limits,
            Self::Json(file) => file.limits.into(),
        }
    }

    /// The name of the cost model that it was fitted under, if it says.
    pub(crate) fn cost_model(&self) -> Option<&str> {
        match self {
            Self::Gaudi(file) => file.header().cost_model.as_deref(),
            Self::Json(file) => file.cost_model.as_deref(),
        }
    }

    /// The buckets that get compiled: what vllm-gaudi makes of a bucket file, or a JSON plan's own.
    pub(crate) fn plan(&self, settings: &Settings, limits: &Limits) -> anyhow::Result<Plan> {
        match self {
            Self::Gaudi(file) => Ok(lint::check_file(file, settings, limits)?.plan),
            Self::Json(file) => Ok(file.plan.clone()),
        }
    }
}
