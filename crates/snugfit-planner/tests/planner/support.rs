//! A small server, traffic for it, and the checks that every plan must pass.

use fastrand::Rng;
use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape, lint};
use snugfit_planner::{Budget, CostModel, PlanError, Planned, Planner, Score};

/// Small enough to plan quickly without optimisation.
pub(crate) fn small() -> Limits {
    Limits {
        max_num_seqs: 16,
        max_num_batched_tokens: 1024,
        max_model_len: 4096,
        num_blocks: 256,
        ..Limits::default()
    }
}

/// Steps of chats whose prompts are up to `longest` tokens, within [`small`].
pub(crate) fn chats(seed: u64, longest: u32) -> Histogram {
    let mut rng = Rng::with_seed(seed);
    let mut traffic = Histogram::new();
    for _ in 0..400 {
        let length = rng.u32(longest / 2..=longest);
        for done in (0..length).step_by(1024) {
            traffic.add(Phase::Prompt, Shape::new(1, (length - done).min(1024), done / 128), 1);
        }
        let batch = rng.u32(2..=8);
        traffic.add(Phase::Decode, Shape::new(batch, 1, (batch * length).div_ceil(128)), 10);
    }
    traffic
}

pub(crate) fn overhead(plan: &Plan, traffic: &Histogram) -> f64 {
    Score::new(plan, traffic, &small(), &CostModel::default()).overhead_percent()
}

/// The fewest buckets that the planner accepts.
pub(crate) fn fewest(planner: &Planner<'_>) -> usize {
    match planner.plan(Budget::Buckets(0)) {
        Err(PlanError::BudgetTooSmall { smallest: Budget::Buckets(count), .. }) => count,
        other => panic!("{other:?} from {planner:?}"),
    }
}

/// No reachable shape is without a bucket, and the engine keeps and warms exactly the plan.
pub(crate) fn assert_safe(planned: &Planned, limits: &Limits) {
    assert_eq!(planned.plan.holes(limits), [], "{limits}");
    let report = lint::check_plan(&planned.entries, limits).expect("the plan fits in a file");
    let faults: Vec<String> = report.faults().map(ToString::to_string).collect();
    assert!(faults.is_empty(), "{limits}: {faults:?}");
    assert_eq!(report.plan, planned.plan, "{limits}");
}
