//! Single steps: hits, misses and failures.

use snugfit::Error;
use snugfit::bucketing::Phase::{Decode, Prompt};
use snugfit::bucketing::{Fit, Limits, MissPolicy, Phase, Settings, Shape};
use snugfit::monitor::LatePolicy;
use snugfit::padding::Sequence;

use crate::support::{Rig, limits, plan};

fn modes() -> [Limits; 6] {
    [
        limits(),
        Limits { contiguous_pa: true, ..limits() },
        Limits { merged_prefill: true, ..limits() },
        Limits { max_num_prefill_seqs: 4, ..limits() },
        Limits { num_speculative_tokens: 2, ..limits() },
        Limits { decode_block_size: Some(32), ..limits() },
    ]
}

#[test]
fn no_reachable_batch_compiles_after_warm_up() {
    let mut random = fastrand::Rng::with_seed(1);
    for limits in modes() {
        let rig = Rig::new(limits, |_| Ok(()));
        rig.runner.warm_up(Settings::default().plan(&limits).unwrap()).run().unwrap();
        for _ in 0..200 {
            let group = random.u32(1..=limits.largest_batch(Prompt));
            let (new, drafts) = (random.u32(1..=512), random.u32(1..=limits.tokens_per_decode()));
            for (phase, rows, new, computed) in [
                (Prompt, 1, new, random.u32(0..=2048 - new)),
                (Prompt, group, random.u32(1..=512 / group), 0),
                (Decode, random.u32(1..=16), drafts, random.u32(1..=2048 - drafts)),
            ] {
                let outcome = rig.step(phase, rows, new, computed).unwrap();
                assert!(!outcome.fit.is_miss(), "{phase} {} under {limits}", outcome.shape);
                assert_eq!(outcome.output as u32, rows * new);
            }
        }
        assert_eq!(rig.runner.late_compiles().total.compiled, 0);
        assert_eq!(rig.runner.histogram().total(), 600);
        assert_eq!(rig.metric("snugfit_steps_total"), 600.0);
    }
}

#[test]
fn a_warm_step_does_not_allocate() {
    let (tokens, ids): (Vec<_>, Vec<_>) = (vec![1; 512], (0..2048).collect());
    for limits in modes() {
        let rig = Rig::new(limits, |_| Ok(()));
        rig.runner.warm_up(Settings::default().plan(&limits).unwrap()).run().unwrap();
        let step = |phase: Phase, new: usize, computed| {
            let sequence = Sequence { tokens: &tokens[..new], computed, block_table: &ids };
            rig.runner.step(phase, &[sequence]).unwrap();
        };
        let counted = allocation_counter::measure(|| {
            for length in 1..=512 {
                step(Prompt, length, length as u32 % 7 * 200);
                step(Decode, 1, length as u32 * 3);
            }
        });
        assert_eq!(counted.count_total, 0, "{limits}");
    }
}

#[test]
fn creeping_past_the_plan_compiles_a_few_buckets_and_counts_every_miss() {
    let rig = Rig::new(limits(), |_| Ok(()));
    rig.runner.warm_up(plan(&[[1, 512, 0]], &[[1, 1, 16]])).keep_holes().run().unwrap();
    for blocks in 17..=128 {
        let outcome = rig.step(Decode, 1, 1, blocks * 16 - 1).unwrap();
        assert!(matches!(outcome.fit, Fit::Extra(bucket) if bucket.blocks >= blocks));
    }
    assert_eq!(rig.runner.late_compiles().total.compiled, 4);
    assert_eq!(rig.metric("snugfit_compiles_after_warmup_total"), 4.0);
    assert_eq!(rig.metric("snugfit_misses_total"), 112.0);
}

#[test]
fn each_policy_decides_a_miss() {
    let miss = |miss_policy, late_policy| {
        let rig = Rig::new(limits(), |_| Ok(()));
        let runner = rig.runner.miss_policy(miss_policy).late_policy(late_policy);
        let rig = Rig { runner, ..rig };
        rig.runner.warm_up(plan(&[[1, 64, 0]], &[[1, 1, 16]])).keep_holes().run().unwrap();
        let outcome = rig.step(Prompt, 1, 100, 0);
        assert_eq!(rig.metric("snugfit_misses_total"), 1.0);
        assert_eq!(rig.runner.histogram().count(Prompt, Shape::new(1, 100, 0)), 1);
        outcome.map(|outcome| (outcome.fit, outcome.output))
    };
    assert!(matches!(miss(MissPolicy::Error, LatePolicy::Warn), Err(Error::Miss(_))));
    assert!(matches!(miss(MissPolicy::RoundUp, LatePolicy::Fail), Err(Error::Cache(_))));
    assert_eq!(
        miss(MissPolicy::Eager, LatePolicy::Fail).unwrap(),
        (Fit::Eager(Shape::new(1, 100, 0)), 100)
    );
    assert_eq!(
        miss(MissPolicy::RoundUp, LatePolicy::Warn).unwrap(),
        (Fit::Extra(Shape::new(1, 128, 0)), 100)
    );
}

#[test]
fn a_bad_batch_or_a_failed_copy_spoils_only_its_own_step() {
    let rig = Rig::new(limits(), |_| Ok(()));
    rig.runner.warm_up(plan(&[], &[])).run().unwrap();

    let no_blocks = Sequence { tokens: &[1], computed: 0, block_table: &[] };
    assert!(matches!(rig.runner.step(Prompt, &[no_blocks]), Err(Error::Padding(_))));
    rig.device.backend().fail_next_copies(1);
    assert!(matches!(rig.step(Prompt, 1, 9, 0), Err(Error::Execute { .. })));

    assert_eq!(rig.step(Prompt, 1, 5, 0).unwrap().output, 5);
    assert_eq!(rig.metric("snugfit_steps_total"), 1.0);
}
