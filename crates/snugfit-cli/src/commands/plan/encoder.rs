//! Plans (batch, length) buckets for a model without a cache.

use std::iter;

use snugfit::bucketing::{Histogram, LimitsBuilder, Phase, Shape};
use snugfit::planner::Budget;
use snugfit::planner::export::Encoder;

use super::Job;
use super::proposal::{Paste, Proposal, fit_alike};
use super::split::Split;
use crate::comparison::Judge;
use crate::limits::{LimitArgs, Resolved};
use crate::{reach, report};

/// The limits of a BERT-like model, where none are given.
const DEFAULT_BATCH: u32 = 32;
const DEFAULT_LENGTH: u32 = 512;

/// Limits under which a scheduler forms an encoder's batches: whole texts, with room for all.
pub(super) fn limits(flags: &LimitArgs, recorded: LimitsBuilder) -> anyhow::Result<Resolved> {
    let given = flags.resolve(recorded)?;
    let batch = given.stated.max_num_seqs.unwrap_or(DEFAULT_BATCH);
    let length = given.stated.max_model_len.unwrap_or(DEFAULT_LENGTH);
    flags.resolve(recorded.or(LimitsBuilder {
        max_num_seqs: Some(batch),
        max_num_prefill_seqs: Some(batch),
        max_model_len: Some(length),
        max_num_batched_tokens: Some(batch.saturating_mul(length)),
        num_blocks: Some(batch.saturating_mul(given.limits.blocks_for(Phase::Prompt, length))),
        ..LimitsBuilder::default()
    }))
}

pub(super) fn run(job: &Job) -> anyhow::Result<()> {
    let (limits, cost) = (&job.resolved.limits, &job.cost);
    let encoder = Encoder { limits, cost, alignment: job.args.choices.encoder_alignment()? };
    let (usual, traffic) = (encoder.powers_of_two(), batches(&job.traffic.histogram()));
    let default = if traffic.is_empty() { Budget::Buckets(usual.len()) } else { Budget::Knee };
    let budget = job.args.budget.given().unwrap_or(default);
    let plan = encoder.plan(&traffic, budget)?;

    let Split { fit, held_out, description } = Split::new(&job.traffic);
    let (fit, held_out) = (batches(&fit.histogram), batches(&held_out.histogram));
    let current = job.current.clone().map(|plan| ("current".to_owned(), plan));
    let proposal = Proposal {
        plan: &plan,
        trial: fit_alike(&plan, |budget| encoder.plan(&fit, budget))?,
        rivals: [("powers of two".to_owned(), usual)].into_iter().chain(current).collect(),
        judge: Judge { steps: &held_out, limits, cost },
        judged_on: description,
        traffic: &traffic,
        views: &report::ENCODER,
        limits: format!(
            "batches of {} (--max-num-seqs), length {} (--max-model-len)",
            limits.max_num_seqs, limits.max_model_len
        ),
        budget,
        warnings: reach::warning(&traffic, limits).into_iter().collect(),
        paste: Paste {
            instructions: "The buckets, which `--output plan.json` stores for a runtime:"
                .to_owned(),
            lines: plan.prompt.as_slice().chunk_by(|a, b| a.batch == b.batch).map(line).collect(),
        },
    };
    proposal.deliver(job, None, |most| {
        let sizes = iter::successors(Some(1), |&size| (size < most).then_some(size + size / 2 + 1));
        sizes.map(|size| encoder.plan(&fit, Budget::Buckets(size))).collect()
    })
}

/// The steps that an encoder has: prompts, with no context.
fn batches(steps: &Histogram) -> Histogram {
    let prompts = steps.iter_unsorted().filter(|&(phase, ..)| phase == Phase::Prompt);
    prompts.map(|(phase, shape, count)| (phase, Shape { blocks: 0, ..shape }, count)).collect()
}

fn line(row: &[Shape]) -> String {
    let lengths: Vec<_> = row.iter().map(|bucket| bucket.query).collect();
    format!("batch {}: lengths {lengths:?}\n", row[0].batch)
}
