//! Every reachable shape has a bucket that holds it.

use proptest::{collection::vec, prelude::*};
use snugfit_bucketing::{
    Bucketer, Limits, MissPolicy, Phase, Plan, Settings, Shape, Strategy as Spaced,
};

use crate::support::{seeded, small};

/// The largest shapes that a scheduler can form, worked out from sequences and tokens and not
/// from the methods of [`Limits`].
fn scheduled_shapes(limits: &Limits) -> Vec<(Phase, Shape)> {
    let &Limits { max_num_seqs: sequences, max_model_len: length, block_size, .. } = limits;
    let budget = limits.max_num_batched_tokens;
    let mut shapes = Vec::new();
    for query in 1..=budget.min(length) {
        shapes.push((Phase::Prompt, Shape::new(1, query, (length - query).div_ceil(block_size))));
    }
    for prompts in (2..=sequences).filter(|_| limits.mamba_chunk_size == 0) {
        if limits.merged_prefill {
            shapes.push((Phase::Prompt, Shape::new(1, budget.min(prompts * length), 0)));
        } else if prompts <= limits.max_num_prefill_seqs && 2 * prompts <= budget {
            shapes.push((Phase::Prompt, Shape::new(prompts, length.min(budget / prompts), 0)));
        }
    }
    let decode_block = limits.decode_block_size.unwrap_or(block_size);
    let cache = (limits.num_blocks * block_size).div_ceil(decode_block);
    for running in 1..=sequences.min(cache) {
        let held = (running * length.div_ceil(decode_block)).min(limits.sharing_factor * cache);
        for tokens in 1..=limits.num_speculative_tokens + 1 {
            let blocks = if limits.contiguous_pa { cache } else { tokens * held };
            shapes.push((Phase::Decode, Shape::new(running * tokens, 1, blocks)));
        }
    }
    shapes
}

#[track_caller]
fn assert_covers(plan: Plan, limits: Limits) {
    assert_eq!(plan.holes(&limits), []);
    let bucketer = Bucketer::with_holes(plan, limits).with_policy(MissPolicy::Error);
    for (phase, shape) in scheduled_shapes(&limits) {
        assert!(limits.is_reachable(phase, shape), "{phase} {shape} under {limits}");
        let fit = bucketer.lookup(phase, shape);
        assert!(fit.is_ok_and(|fit| fit.padded().holds(shape)), "{phase} {shape} under {limits}");
    }
}

prop_compose! {
    fn any_limits()(
        (max_num_seqs, chunks, max_model_len) in (1..50u32, 1..300u32, 1..600u32),
        (block_size, num_blocks, sharing_factor) in (8..70u32, 1..300u32, 1..4u32),
        (num_speculative_tokens, max_num_prefill_seqs) in (0..4u32, 1..9u32),
        (merged_prefill, contiguous_pa, is_long, is_mamba) in any::<(bool, bool, bool, [bool; 2])>(),
        decode_block_size in prop::option::weighted(0.2, 8..70u32),
    ) -> Limits {
        let mamba_chunk_size = if is_mamba == [true; 2] { 4 } else { 0 };
        Limits {
            max_num_seqs,
            max_num_batched_tokens: chunks * mamba_chunk_size.max(1),
            max_model_len: max_model_len + if is_long && block_size > 60 { 8000 } else { 0 },
            block_size,
            num_blocks,
            num_speculative_tokens,
            mamba_chunk_size,
            max_num_prefill_seqs,
            decode_block_size,
            sharing_factor,
            merged_prefill,
            contiguous_pa,
        }
    }
}

prop_compose! {
    fn any_plan()(
        prompt in vec([0..6u32, 0..400u32, 0..40u32], 0..12),
        decode in vec([0..120u32, 0..3u32, 0..900u32], 0..12),
    ) -> Plan {
        Plan::new(prompt.into_iter().map(Shape::from), decode.into_iter().map(Shape::from))
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_strategy_serves_every_reachable_shape(limits in any_limits()) {
        for strategy in Spaced::ALL {
            assert_covers(Settings::new(strategy).plan(&limits).unwrap(), limits);
        }
    }

    #[test]
    fn completion_closes_any_plan_and_keeps_its_buckets(limits in any_limits(), plan in any_plan()) {
        let complete = plan.clone().complete(&limits);
        prop_assert!(plan.iter().all(|(phase, bucket)| complete[phase].contains(bucket)));
        assert_covers(complete, limits);
    }

    #[test]
    fn each_hole_is_real_and_its_fix_closes_it(limits in any_limits(), plan in any_plan()) {
        for hole in plan.holes(&limits) {
            prop_assert!(limits.is_reachable(hole.phase, hole.example), "{hole}");
            prop_assert_eq!(plan.first_fit(hole.phase, hole.example), None);
            prop_assert!(hole.fix.holds(hole.example));
        }
    }
}

#[test]
fn limits_need_not_be_powers_of_two() {
    for limits in [
        Limits { max_model_len: 10_000, ..small() },
        Limits { max_model_len: 3000, max_num_batched_tokens: 8192, ..small() },
        Limits { max_model_len: 100, ..small() },
        Limits { max_num_seqs: 1, ..small() },
        Limits { max_num_seqs: 45, ..small() },
        Limits { max_num_seqs: 8, max_model_len: 3000, ..small() },
        Limits { max_num_seqs: 24, num_speculative_tokens: 2, ..small() },
        Limits { max_num_batched_tokens: 1, ..small() },
    ] {
        for strategy in Spaced::ALL {
            assert_covers(Settings::new(strategy).plan(&limits).unwrap(), limits);
        }
    }
}

#[test]
fn the_engines_default_plan_lacks_the_last_context_block() {
    let plan = Settings::default().engine_plan(&small()).unwrap();
    let holes: Vec<_> = plan.holes(&small()).iter().map(ToString::to_string).collect();
    assert_eq!(holes, ["no bucket holds the prompt shape (1, 127, 32); add (1, 128, 32)"]);
}
