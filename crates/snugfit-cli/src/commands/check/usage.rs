//! How the buckets serve some traffic: overhead, misses, unused buckets and lines to add.

use std::fmt;

use serde::Serialize;
use snugfit::bucketing::{Histogram, Limits, Phase, Plan, Shape};
use snugfit::planner::{CostModel, Planner, Score};
use snugfit::traffic::{Server, Traffic};

use super::finding::Finding;
use super::subject::Subject;
use crate::comparison::{self, percent};
use crate::prose::{self, counted};
use crate::{output, reach};

/// Beyond a few lines, a new plan is the better answer.
const ADDITIONS: usize = 5;
/// A line that saves less overhead than this, in points, is not worth its warm-up.
const LEAST_SAVING: f64 = 0.05;
/// Text shows this many missed shapes, and this many rows of unused buckets in each phase.
const SHOWN: usize = 6;

#[derive(Debug, Serialize)]
pub(super) struct Usage {
    /// 0 for a log that names only the steps which went wrong.
    steps: u64,
    padded_only: bool,
    /// Nothing if the input cannot tell.
    overhead_percent: Option<f64>,
    missed_steps: u64,
    pub(super) misses: Vec<Miss>,
    unused: Option<Plan>,
    unused_warm_up_seconds: Option<f64>,
    /// The sharing factor that the additions need, if it is above the one in force.
    raised_sharing_factor: Option<u32>,
    additions: Vec<Addition>,
    #[serde(skip)]
    beyond_limits: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Miss {
    pub(super) phase: Phase,
    pub(super) shape: Shape,
    steps: u64,
}

#[derive(Debug, Serialize)]
struct Addition {
    phase: Phase,
    bucket: Shape,
    rescued_steps: u64,
    /// With this and the additions before it.
    overhead_percent: Option<f64>,
}

impl Usage {
    /// Gives nothing if the input has no shape.
    pub(super) fn new(
        subject: &Subject,
        traffic: &Traffic,
        server: &Server,
        limits: &Limits,
        cost: &CostModel,
    ) -> anyhow::Result<Option<Self>> {
        let (plan, recorded) = (&subject.plan, traffic.histogram());
        let is_whole = !recorded.is_empty();
        // What ran in the logged buckets must be found in them as it is.
        let is_exact = !traffic.padded_only || subject.is_logged;
        let steps = match (is_whole, is_exact) {
            (true, true) => recorded,
            (true, false) => reach::trim_padding(&recorded, limits),
            (false, _) => reach::logged_misses(server),
        };
        if steps.is_empty() {
            return Ok(None);
        }
        let score = Score::new(plan, &steps, limits, cost);
        let tells_overhead =
            is_whole && score.total().steps > 0 && !(traffic.padded_only && subject.is_logged);
        let unused: Option<Plan> = if subject.is_logged && !server.used.is_empty() {
            Some(plan.iter().filter(|&(phase, b)| server.used.count(phase, b) == 0).collect())
        } else {
            is_whole.then(|| score.unused().collect())
        };

        let real = if traffic.padded_only { reach::trim_padding(&steps, limits) } else { steps };
        let widened = Limits { sharing_factor: reach::sharing_factor(&real, limits), ..*limits };
        let mut additions = additions(plan, &real, &widened, cost)?;
        if !tells_overhead {
            additions.retain(|addition| addition.rescued_steps > 0);
            additions.iter_mut().for_each(|addition| addition.overhead_percent = None);
        }
        let misses = score.misses.iter().map(|&(phase, shape, steps)| Miss { phase, shape, steps });
        Ok(Some(Self {
            steps: if is_whole { real.total() } else { 0 },
            padded_only: traffic.padded_only,
            overhead_percent: tells_overhead.then(|| score.overhead_percent()),
            missed_steps: score.missed_steps(),
            misses: misses.collect(),
            unused_warm_up_seconds: (unused.as_ref()).map(|unused| {
                comparison::warm_up_seconds(unused.iter().map(|(_, bucket)| bucket), cost)
            }),
            unused,
            raised_sharing_factor: (widened != *limits && !additions.is_empty())
                .then_some(widened.sharing_factor),
            additions,
            beyond_limits: reach::warning(&real, limits),
        }))
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        // The engine splits a batch of prompts that has no bucket.
        let stalls = |miss: &&Miss| miss.phase == Phase::Decode || miss.shape.batch == 1;
        let missed = self.misses.iter().find(stalls).map(|Miss { phase, shape, .. }| {
            let steps = counted(self.missed_steps, "step");
            let message = format!("no bucket holds {steps} of the input, such as {phase} {shape}");
            Finding::fault("missed_steps", message)
        });
        let beyond = self.beyond_limits.clone();
        missed.into_iter().chain(beyond.map(|text| Finding::advice("beyond_limits", None, text)))
    }
}

/// The end of the decode cliff, if steps go over it, and then the most useful buckets.
fn additions(
    plan: &Plan,
    steps: &Histogram,
    limits: &Limits,
    cost: &CostModel,
) -> anyhow::Result<Vec<Addition>> {
    let (mut plan, mut additions) = (plan.clone(), Vec::new());
    let mut score = Score::new(&plan, steps, limits, cost);
    let top = reach::decode_top(&plan);
    let is_over = |&(phase, shape, _): &(Phase, Shape, u64)| {
        phase == Phase::Decode && shape.blocks > top && limits.is_reachable(phase, shape)
    };
    // A bucket at the largest step seen would only move the cliff.
    if score.misses.iter().any(is_over) && limits.num_speculative_tokens == 0 {
        let batch = limits.largest_batch(Phase::Decode);
        let bucket = Shape::new(batch, 1, limits.most_decode_blocks(batch));
        plan.decode = plan.decode.iter().chain([bucket]).collect();
        let missed = score.missed_steps();
        score = Score::new(&plan, steps, limits, cost);
        additions.push(Addition {
            phase: Phase::Decode,
            bucket,
            rescued_steps: missed - score.missed_steps(),
            overhead_percent: Some(score.overhead_percent()),
        });
    }
    let mut overhead = score.overhead_percent();
    for found in Planner::new(limits, cost).traffic(steps).additions(&plan, ADDITIONS)? {
        if found.rescued_steps == 0 && overhead - found.overhead_percent < LEAST_SAVING {
            break;
        }
        overhead = found.overhead_percent;
        additions.push(Addition {
            phase: found.phase,
            bucket: found.bucket,
            rescued_steps: found.rescued_steps,
            overhead_percent: Some(overhead),
        });
    }
    Ok(additions)
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = match self.steps {
            0 => {
                "the log names only the steps that went wrong; VLLM_DEBUG=fwd logs them all".into()
            }
            steps => counted(steps, "step"),
        };
        let overhead = match self.overhead_percent {
            None if self.padded_only => "unknown, as the input has only padded shapes".to_owned(),
            None => "unknown".to_owned(),
            Some(overhead) if self.padded_only => {
                format!("{} on top of the padding that the input already has", percent(overhead))
            }
            Some(overhead) => percent(overhead),
        };
        let mut facts = vec![("Traffic", steps), ("Overhead", overhead), ("Misses", self.missed())];
        facts.extend(self.never_used().map(|unused| ("Unused", unused)));
        f.write_str(&prose::facts(&facts))?;

        if self.additions.is_empty() {
            return Ok(());
        }
        f.write_str("\nLines to add to the bucket file, the most useful first:\n\n")?;
        if let Some(factor) = self.raised_sharing_factor {
            writeln!(f, "# snugfit limits: sharing_factor={factor}")?;
        }
        for Addition { bucket, rescued_steps, overhead_percent, .. } in &self.additions {
            let effects = [
                (*rescued_steps > 0)
                    .then(|| format!("holds {}", counted(*rescued_steps, "missed step"))),
                overhead_percent.map(|overhead| format!("overhead is then {}", percent(overhead))),
            ];
            let effects: Vec<_> = effects.into_iter().flatten().collect();

            writeln!(f, "{:<18} # {}", bucket.to_string(), effects.join("; "))?;
        }
        Ok(())
    }
}

impl Usage {
    fn missed(&self) -> String {
        if self.misses.is_empty() {
            return "none".to_owned();
        }
        let shapes = self.misses.iter().map(|Miss { phase, shape, steps }| {
            format!("{phase} {shape} in {}", counted(*steps, "step"))
        });
        format!(
            "{}, of {}:\n{}",
            counted(self.missed_steps, "step"),
            counted(self.misses.len() as u64, "shape"),
            first_few(shapes)
        )
    }

    fn never_used(&self) -> Option<String> {
        let (unused, seconds) = self.unused.as_ref().zip(self.unused_warm_up_seconds)?;
        if unused.is_empty() {
            return Some("none".to_owned());
        }
        let mut text = format!(
            "{} ({} of warm-up) ran no step. Other traffic may need them, and `snugfit plan` \
             thins them out without leaving a hole:",
            counted(unused.len() as u64, "bucket"),
            output::seconds(seconds)
        );
        for phase in Phase::ALL.into_iter().filter(|&phase| !unused[phase].is_empty()) {
            let rows = unused[phase].to_string();
            text += &format!("\n{}", first_few(rows.lines().map(|row| format!("{phase} {row}"))));
        }
        Some(text)
    }
}

fn first_few(mut lines: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = lines.by_ref().take(SHOWN).collect();
    if let more @ 1.. = lines.count() {
        shown.push(format!("and {more} more lines, which --format json lists"));
    }
    shown.join("\n")
}
