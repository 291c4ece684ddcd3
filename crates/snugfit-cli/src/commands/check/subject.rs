//! The buckets that are checked, and what can be said of them without traffic.

use std::path::Path;

use anyhow::ensure;
use snugfit::bucketing::{BucketFile, Limits, Plan, Settings, lint};
use snugfit::planner::export::gaudi_variables;
use snugfit::planner::{CostModel, Detour};
use snugfit::traffic::Server;

use super::finding::Finding;
use crate::limits::Resolved;
use crate::stored_plan::StoredPlan;

/// Detours are a matter of degree, and most plans have some; only the worst are worth reading.
const DETOURS_SHOWN: usize = 3;

#[derive(Debug)]
pub(super) struct Subject {
    pub(super) name: String,
    /// The buckets that the engine ends up with.
    pub(super) plan: Plan,
    /// Whether these are the buckets that the logged server ran on.
    pub(super) is_logged: bool,
    lint: Vec<lint::Finding>,
    file: Option<BucketFile>,
}

impl Subject {
    /// The file, or else what the variables say, or else the buckets in a log, or else `exp`.
    pub(super) fn new(
        file: Option<(&Path, StoredPlan)>,
        server: &Server,
        Resolved { limits, settings, .. }: &Resolved,
    ) -> anyhow::Result<Self> {
        let variables_choose = settings.strategy != Settings::default().strategy
            || !settings.axes.is_empty()
            || !settings.enabled;
        let subject = |name, plan: Plan, lint, file| Self {
            name,
            is_logged: server.plan.as_ref() == Some(&plan),
            plan,
            lint,
            file,
        };
        Ok(match (file, &server.plan) {
            (Some((path, StoredPlan::Gaudi(file))), _) => {
                let report = lint::check_file(&file, settings, limits)?;
                subject(format!("{path:?}"), report.plan, report.findings, Some(file))
            }
            (Some((path, StoredPlan::Json(file))), _) => {
                ensure!(
                    !file.plan.decode.is_empty(),
                    "{path:?} has no decode buckets, as an encoder's plan has none; check applies \
                     vllm-gaudi's rules for language models"
                );
                let findings = lint_compiled(&file.plan, limits)?;
                subject(format!("{path:?}"), file.plan, findings, None)
            }
            (None, Some(logged)) if !variables_choose => {
                let findings = lint_compiled(logged, limits)?;
                subject("the buckets in the log".to_owned(), logged.clone(), findings, None)
            }
            (None, _) => {
                let report = lint::check(settings, limits)?;
                let name = format!("the {} strategy", settings.strategy);
                subject(name, report.plan, report.findings, None)
            }
        })
    }

    pub(super) fn findings(&self, limits: &Limits, cost: &CostModel) -> Vec<Finding> {
        let mut findings: Vec<_> = self.lint.iter().cloned().map(Finding::Lint).collect();
        findings.extend(self.file.iter().flat_map(|file| header_advice(file, limits)));

        let entries = self.file.iter().flat_map(BucketFile::entries);
        for detour in Detour::find(&self.plan, limits, cost).into_iter().take(DETOURS_SHOWN) {
            let Detour { phase, bucket, shape, cheaper, slowdown, .. } = detour;
            let line = entries.clone().find(|entry| entry.bucket == bucket).map(|entry| entry.line);
            let message = format!(
                "{bucket} makes the {phase} shape {shape} take {slowdown:.1} times as long, \
                 because first fit finds it before {cheaper}; if such steps are common, remove it \
                 or give its row a bucket with fewer blocks"
            );
            findings.push(Finding::advice("detour", line, message));
        }
        findings
    }
}

/// Lints buckets among which those for speculation already are, so that none is derived again.
fn lint_compiled(plan: &Plan, limits: &Limits) -> anyhow::Result<Vec<lint::Finding>> {
    let repeats = limits.tokens_per_decode();
    let flattened = Limits {
        num_speculative_tokens: 0,
        max_num_seqs: limits.max_num_seqs.saturating_mul(repeats),
        sharing_factor: limits.sharing_factor.saturating_mul(repeats),
        ..*limits
    };
    Ok(lint::check_plan(plan, &flattened)?.findings)
}

/// The engine never reads a header, so the limits in it hold only if the server is started so.
fn header_advice(file: &BucketFile, limits: &Limits) -> Option<Finding> {
    let planned_for = file.header().limits.or((*limits).into()).build().ok()?;
    if planned_for != *limits {
        let message = format!("the file was planned for other limits: {planned_for}");
        return Some(Finding::advice("other_limits", None, message));
    }
    let variables = gaudi_variables(limits);
    let message = format!("the server needs these variables with this file: {variables}");
    (variables != gaudi_variables(&Limits::default()))
        .then(|| Finding::advice("variables", None, message))
}
