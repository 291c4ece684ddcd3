//! A dry run by vllm-gaudi's rules: what it would drop, change, never warm, miss or crash on.
//!
//! ```
//! use snugfit_bucketing::{Limits, Settings, lint};
//!
//! let file = "(1, 2048, 256)\n(1, 4096, 0)\n(256, 1, 12288)".parse()?;
//! let report = lint::check_file(&file, &Settings::default(), &Limits::default())?;
//! let faults: Vec<_> = report.faults().map(ToString::to_string).collect();
//! assert_eq!(
//!     faults,
//!     ["line 2: (1, 4096, 0) is dropped, because its batch × query is above max_num_batched_tokens 2048"]
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod finding;
mod runner;

use std::mem::discriminant;

pub use self::finding::{Finding, Problem, Severity, Unwarmed};
use crate::{
    BucketFile, Limits, Phase, Plan, Settings, SettingsError, Shape,
    coverage::{decode_holes, lone_prompt_holes},
};

/// The outcome of a check.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The buckets that the engine ends up with.
    pub plan: Plan,
    /// Faults, then advice; within each, those with a line come first, in the file's order.
    pub findings: Vec<Finding>,
}

impl Report {
    /// The findings that should fail a check.
    pub fn faults(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_fault())
    }

    /// Whether there is a fault.
    pub fn has_faults(&self) -> bool {
        self.faults().next().is_some()
    }
}

/// Checks the buckets that these settings give, from their strategy or their file.
///
/// # Errors
///
/// If the settings give no plan, or their file cannot be parsed.
pub fn check(settings: &Settings, limits: &Limits) -> Result<Report, SettingsError> {
    let mut lint = Lint { settings, limits, findings: Vec::new() };
    if !settings.enabled {
        limits.validate()?;
        return Ok(lint.finish_disabled(false));
    }
    if let Some(file) = settings.read_file()? {
        return check_file(&file, settings, limits);
    }
    let seeds = settings.engine_seeds(limits)?;
    for (phase, bucket) in seeds.iter() {
        lint.extend(None, runner::bucket_problem(&seeds, limits, phase, bucket));
    }
    Ok(lint.finish(seeds, false))
}

/// Checks a bucket file, which takes the place of the settings' strategy or file.
///
/// # Errors
///
/// If the limits or the sliding window are invalid.
pub fn check_file(
    file: &BucketFile,
    settings: &Settings,
    limits: &Limits,
) -> Result<Report, SettingsError> {
    let mut lint = Lint { settings, limits, findings: Vec::new() };
    for &(line, quirk) in &file.quirks {
        lint.extend(Some(line), [Problem::Syntax { quirk }]);
    }
    for &line in &file.empty_lines {
        lint.extend(Some(line), [Problem::EmptyLine]);
    }
    lint.finish_entries(
        file.entries().iter().map(|entry| (Some(entry.line), entry.phase(), entry.bucket)),
    )
}

/// Checks a plan as if it were written to a bucket file and used with no other setting.
///
/// # Errors
///
/// If the limits are invalid, or no file can hold the plan.
pub fn check_plan(plan: &Plan, limits: &Limits) -> Result<Report, SettingsError> {
    plan.check_writable()?;
    let lint = Lint { settings: &Settings::default(), limits, findings: Vec::new() };
    lint.finish_entries(plan.iter().map(|(phase, bucket)| (None, phase, bucket)))
}

struct Lint<'a> {
    settings: &'a Settings,
    limits: &'a Limits,
    findings: Vec<Finding>,
}

impl Lint<'_> {
    /// Adds problems, counting those that repeat one of the same line.
    fn extend(&mut self, line: Option<u32>, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            let recent = self.findings.iter_mut().rev().take(KINDS_OF_BUCKET_PROBLEM);
            let mut of_line = recent.take_while(|finding| finding.line == line);
            match of_line.find(|finding| are_alike(&finding.problem, &problem)) {
                Some(finding) => finding.count += 1,
                None => self.findings.push(Finding { line, count: 1, problem }),
            }
        }
    }

    fn finish_entries(
        mut self,
        entries: impl Iterator<Item = (Option<u32>, Phase, Shape)> + Clone,
    ) -> Result<Report, SettingsError> {
        let rules = self.settings.rules(self.limits)?;
        if !self.settings.enabled {
            return Ok(self.finish_disabled(true));
        }
        let seeds = rules.admit_all(entries.clone().map(|(_, phase, bucket)| (phase, bucket)));
        for (line, phase, bucket) in entries {
            match rules.admit(phase, bucket) {
                Err(rule) => self.extend(line, [Problem::Dropped { bucket, rule }]),
                Ok(to) => {
                    self.extend(line, (to != bucket).then_some(Problem::Changed { bucket, to }));
                    self.extend(line, runner::bucket_problem(&seeds, self.limits, phase, to));
                }
            }
        }
        Ok(self.finish(seeds, true))
    }

    fn finish_disabled(mut self, has_file: bool) -> Report {
        self.extend(None, [Problem::Disabled]);
        self.report(Plan::default(), has_file)
    }

    /// Adds what concerns the plan as a whole.
    fn finish(mut self, seeds: Plan, has_file: bool) -> Report {
        // The engine derives the buckets for speculation, so it is the seeds that must be whole.
        let limits = &Limits { num_speculative_tokens: 0, ..*self.limits };
        for phase in Phase::ALL {
            if seeds[phase].is_empty() {
                self.extend(None, [Problem::MissingPhase { phase }]);
            }
        }
        // A batch of prompts without a bucket is no hole there: the engine splits it.
        self.extend(None, lone_prompt_holes(&seeds.prompt, limits).into_iter().map(Problem::Hole));
        self.extend(
            None,
            runner::unplanned_group(&seeds.prompt, limits, self.settings.sliding_window),
        );
        self.extend(None, decode_holes(&seeds.decode, limits).into_iter().map(Problem::Hole));
        self.extend(None, runner::mixed_decodes(&seeds.decode, limits));
        self.extend(None, runner::decode_cliff(&seeds.decode, limits));

        let drafts = self.limits.num_speculative_tokens;
        self.extend(None, limits.merged_prefill.then_some(Problem::MergedContext));
        self.extend(None, (drafts > 1).then_some(Problem::PartialSpeculation { drafts }));
        let plan = seeds.with_speculation(self.limits);
        self.report(plan, has_file)
    }

    fn report(mut self, plan: Plan, has_file: bool) -> Report {
        let unused = self.settings.unused_beside(has_file, self.limits);
        self.extend(None, unused.into_iter().map(Problem::Unused));
        self.findings
            .sort_by_key(|finding| (finding.severity(), finding.line.is_none(), finding.line));
        Report { plan, findings: self.findings }
    }
}

/// At least the number of ways in which [`are_alike`] tells problems with a bucket apart.
const KINDS_OF_BUCKET_PROBLEM: usize = 16;

/// Whether two buckets have the same problem.
fn are_alike(a: &Problem, b: &Problem) -> bool {
    use Problem::{AboveCache, BelowChunk, Changed, Dropped, NeverWarmed};
    match (a, b) {
        (Dropped { rule: a, .. }, Dropped { rule: b, .. }) => discriminant(a) == discriminant(b),
        (NeverWarmed { reason: a, phase, .. }, NeverWarmed { reason: b, phase: other, .. }) => {
            phase == other && discriminant(a) == discriminant(b)
        }
        (Changed { .. } | AboveCache { .. } | BelowChunk { .. }, _) => {
            discriminant(a) == discriminant(b)
        }
        _ => false,
    }
}
