//! Why a server compiled after its warm-up, and whether that amounts to a storm.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use snugfit::bucketing::{Limits, Phase, Shape};
use snugfit::planner::CostModel;
use snugfit::traffic::Server;

use super::finding::Finding;
use super::subject::Subject;
use super::usage::Usage;
use crate::prose::{self, counted};
use crate::{comparison, output, reach};

/// This many shapes with one cause are a storm: the cause keeps making new ones.
const STORM_SHAPES: usize = 10;

#[derive(Debug, Serialize)]
pub(super) struct Diagnosis {
    /// Whether a log tells of these compiles. If not, they follow from the traffic.
    logged: bool,
    /// Whether the log shows that the server had other buckets than those checked.
    #[serde(skip)]
    under_other_buckets: bool,
    storm: bool,
    /// The estimated time of compiling each shape once.
    stall_seconds: f64,
    /// The commonest first.
    causes: Vec<Group>,
}

#[derive(Debug, Serialize)]
struct Group {
    cause: Cause,
    phase: Phase,
    explanation: String,
    shapes: Vec<Shape>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    DecodeCliff,
    Hole,
    WarmUpSkipped,
    NeverWarmed,
    MergedContext,
    PartialSpeculation,
    ShortContiguousRow,
    Unknown,
}

impl Diagnosis {
    /// Gives nothing if there was and would be no late compile to explain.
    pub(super) fn new(
        subject: &Subject,
        usage: Option<&Usage>,
        server: &Server,
        limits: &Limits,
        cost: &CostModel,
    ) -> Option<Self> {
        let logged = !server.late_compiles.is_empty();
        let plan = server.plan.as_ref().filter(|_| logged).unwrap_or(&subject.plan);
        let top = reach::decode_top(plan);
        let mut shapes: Vec<_> = if logged {
            server.late_compiles.iter().map(|(phase, shape, _)| (phase, shape)).collect()
        } else {
            // The engine rounds other misses up, so only these are a compile each.
            let misses = usage?.misses.iter().map(|miss| (miss.phase, miss.shape));
            misses.filter(|(phase, shape)| *phase == Phase::Decode && shape.blocks > top).collect()
        };
        shapes.sort_unstable();

        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for &(phase, shape) in &shapes {
            let cause = match phase {
                _ if plan[phase].contains(shape) && server.skipped_warm_up => Cause::WarmUpSkipped,
                _ if plan[phase].contains(shape) => Cause::NeverWarmed,
                Phase::Decode if shape.blocks > top => Cause::DecodeCliff,
                Phase::Prompt if limits.merged_prefill && shape.blocks > 0 => Cause::MergedContext,
                _ if plan.first_fit(phase, shape).is_none() => Cause::Hole,
                Phase::Decode if limits.num_speculative_tokens > 1 => Cause::PartialSpeculation,
                Phase::Decode if limits.contiguous_pa => Cause::ShortContiguousRow,
                _ => Cause::Unknown,
            };
            by_cause.entry((cause, phase)).or_default().push(shape);
        }
        let group = |((cause, phase), shapes): ((Cause, _), _)| Group {
            explanation: cause.explain(top),
            cause,
            phase,
            shapes,
        };
        let mut causes: Vec<_> = by_cause.into_iter().map(group).collect();
        causes.sort_by_key(|group| std::cmp::Reverse(group.shapes.len()));
        Some(Self {
            logged,
            under_other_buckets: logged && server.plan.is_some() && !subject.is_logged,
            storm: causes.first()?.shapes.len() >= STORM_SHAPES,
            stall_seconds: comparison::warm_up_seconds(
                shapes.iter().map(|&(_, shape)| shape),
                cost,
            ),
            causes,
        })
    }

    /// What happened under other buckets is no fault of the checked ones.
    pub(super) fn finding(&self, subject: &Subject) -> Option<Finding> {
        let message = format!("the server ran {} that it had not warmed up", self.shapes());
        (self.logged && subject.is_logged).then(|| Finding::fault("late_compiles", message))
    }

    fn shapes(&self) -> String {
        counted(self.causes.iter().map(|group| group.shapes.len() as u64).sum(), "shape")
    }
}

impl Cause {
    fn explain(self, top: u32) -> String {
        match self {
            Self::DecodeCliff => {
                return format!(
                    "the decode buckets end at {top} blocks. Above that vllm-gaudi rounds nothing, \
                     so each new block count is a new graph. With prefix caching a shared block \
                     counts once for each request, which can exceed the cache; add a larger bucket"
                );
            }
            Self::Hole => {
                "no bucket held the step, so vllm-gaudi made one up; add buckets for them"
            }
            Self::WarmUpSkipped => {
                "warm-up was skipped, so each bucket compiles on first use; unset VLLM_SKIP_WARMUP"
            }
            Self::NeverWarmed => {
                "they are buckets, but warm-up never ran them; `snugfit plan` makes none such"
            }
            Self::MergedContext => {
                "merged prefill ignores the buckets' context sizes; no file can help, so turn \
                 VLLM_MERGED_PREFILL off if prompts are often cached or chunked"
            }
            Self::PartialSpeculation => {
                "a bucket holds them, but steps with only some of their draft tokens run shapes \
                 outside any file"
            }
            Self::ShortContiguousRow => {
                "under contiguous attention a decode row that ends early is mixed with a later \
                 one; end every row at the size of the cache"
            }
            Self::Unknown => {
                "a bucket holds them, yet the server ran another shape. It may count blocks in \
                 another size than its buckets do (see --decode-block-size), or they may be from \
                 an earlier start with other buckets"
            }
        }
        .to_owned()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.storm { "Recompile storm" } else { "No recompile storm" };
        let ran = if self.logged { "the logged server ran" } else { "the server would run" };
        let mut summary = format!(
            "{verdict}: {ran} {} without a warm-up, for an estimated {} of stalls.",
            self.shapes(),
            output::seconds(self.stall_seconds)
        );
        if self.under_other_buckets {
            summary += " That was under the log's buckets, not the checked ones, and these causes \
                        are about the log's too.";
        }
        f.write_str(&prose::paragraph("", summary))?;
        for Group { phase, explanation, shapes, .. } in &self.causes {
            let which = match &shapes[..] {
                [first, .., last] if shapes.len() > 3 => format!("from {first} to {last}"),
                few => few.iter().map(Shape::to_string).collect::<Vec<_>>().join(", "),
            };
            let count = counted(shapes.len() as u64, &format!("{phase} shape"));
            f.write_str(&prose::paragraph("  - ", format!("{count}, {which}: {explanation}.")))?;
        }
        Ok(())
    }
}
