//! First fit and the miss policies.

use std::collections::BTreeSet;

use proptest::{collection::vec, prelude::*};
use snugfit_bucketing::{
    BucketSet, Bucketer, Fit, Limits, MissPolicy, Phase, Plan, Settings, Shape, Strategy as Spaced,
};

use crate::support::{assert_mentions, seeded, set, small};

/// Small and huge values together, which crowd the index's first cell.
fn any_value() -> impl Strategy<Value = u32> {
    prop_oneof![0..8u32, 0..5000u32, any::<u32>(), Just(u32::MAX)]
}

fn any_shape() -> impl Strategy<Value = Shape> {
    [any_value(), any_value(), any_value()].prop_map(Shape::from)
}

proptest! {
    #![proptest_config(seeded(60))]

    // The larger sets are too irregular to tabulate, so both paths are taken.
    #[test]
    fn first_fit_is_the_smallest_bucket_that_holds(
        buckets in prop_oneof![vec(any_shape(), 0..25), vec(any_shape(), 170..200)],
        shapes in vec(any_shape(), 60),
    ) {
        let set = BucketSet::new(buckets.iter().copied());
        for &shape in shapes.iter().chain(&buckets) {
            let expected = buckets.iter().copied().filter(|bucket| bucket.holds(shape)).min();
            prop_assert_eq!(set.first_fit(shape), expected);
            prop_assert_eq!(set.first_fit_index(shape).map(|at| set.as_slice()[at]), expected);
        }
    }

    #[test]
    fn rounding_up_holds_any_request(buckets in vec(any_shape(), 0..6), shape in any_shape()) {
        let bucketer = Bucketer::with_holes(Plan::new(buckets.clone(), buckets), small());
        for phase in Phase::ALL {
            prop_assert!(bucketer.lookup(phase, shape).unwrap().padded().holds(shape));
        }
    }
}

fn bucketer(strategy: Spaced, limits: Limits) -> Bucketer {
    Bucketer::with_holes(Settings::new(strategy).engine_plan(&limits).expect("a plan"), limits)
}

#[test]
fn blocks_growing_past_the_plan_make_few_new_shapes() {
    let limits = Limits { max_model_len: 262_144, num_blocks: 4488, ..small() };
    let bucketer = bucketer(Spaced::Exponential, limits);
    assert_eq!(bucketer.plan().decode.iter().map(|bucket| bucket.blocks).max(), Some(13_464));
    let mut extras = BTreeSet::new();
    for blocks in 13_465..=25_000 {
        let shape = Shape::new(16, 1, blocks);
        let fit = bucketer.lookup(Phase::Decode, shape).unwrap();
        assert!(fit.is_miss() && fit.padded().holds(shape));
        extras.insert(fit.padded());
    }
    assert_eq!(extras.len(), 5);
}

#[test]
fn a_miss_is_never_answered_with_a_smaller_bucket() {
    let short = Limits { max_num_seqs: 8, max_model_len: 3000, ..small() };
    let drafting = Limits { max_num_seqs: 24, num_speculative_tokens: 2, ..small() };
    for (strategy, limits, phase, shape) in [
        (Spaced::Linear, short, Phase::Decode, [8, 1, 129]),
        (Spaced::PaddingAware, short, Phase::Decode, [8, 1, 189]),
        (
            Spaced::Exponential,
            Limits { max_model_len: 32_768, ..small() },
            Phase::Decode,
            [32, 1, 8192],
        ),
        (Spaced::Exponential, small(), Phase::Prompt, [1, 2049, 0]),
        (Spaced::Exponential, small(), Phase::Prompt, [1, 128, 33]),
        (Spaced::Exponential, small(), Phase::Decode, [33, 1, 40]),
        (Spaced::Linear, drafting, Phase::Decode, [72, 1, 100]),
    ] {
        let (shape, bucketer) = (Shape::from(shape), bucketer(strategy, limits));
        let Ok(Fit::Extra(extra)) = bucketer.lookup(phase, shape) else { panic!("{shape}") };
        assert!(extra.holds(shape));

        let eager = bucketer.with_policy(MissPolicy::Eager);
        assert_eq!(eager.lookup(phase, shape), Ok(Fit::Eager(shape)));
        let error = eager.with_policy(MissPolicy::Error).lookup(phase, shape).unwrap_err();
        let cause = if limits.is_reachable(phase, shape) { "complete the plan" } else { "beyond" };
        assert_mentions(error, &[&shape.to_string(), cause]);
    }
}

#[test]
fn rounding_up_stays_within_the_cache() {
    let limits = Limits { contiguous_pa: true, ..small() };
    let bucketer = Bucketer::with_holes(Plan::new([], [Shape::new(24, 1, 64)]), limits);
    let fit = bucketer.lookup(Phase::Decode, Shape::new(25, 1, 999));
    assert_eq!(fit, Ok(Fit::Extra(Shape::new(32, 1, 1000))));
}

#[test]
fn look_ups_leave_no_trace_and_do_not_allocate() {
    let bucketer = bucketer(Spaced::Linear, Limits { max_num_seqs: 48, ..small() });
    let fresh = bucketer.clone();
    let first = bucketer.lookup(Phase::Decode, Shape::new(33, 1, 40));
    let usage = allocation_counter::measure(|| {
        for _ in 0..1000 {
            assert!(bucketer.lookup(Phase::Prompt, Shape::new(1, 2049, 0)).unwrap().is_miss());
            assert!(bucketer.lookup(Phase::Decode, Shape::new(48, 1, 1500)).unwrap().is_miss());
        }
    });
    assert_eq!(usage.count_total, 0);
    assert_eq!(bucketer.lookup(Phase::Decode, Shape::new(33, 1, 40)), first);
    assert_eq!(bucketer, fresh);
}

#[test]
fn eager_can_be_preferred_to_much_padding() {
    let plan = Plan::new([2816, 3072, 8192].map(|query| Shape::new(1, query, 0)), []);
    let bucketer = Bucketer::with_holes(plan, small()).with_policy(MissPolicy::EagerAbove(2.0));
    let lookup = |query| bucketer.lookup(Phase::Prompt, Shape::new(1, query, 0));
    assert_eq!(lookup(3208), Ok(Fit::Eager(Shape::new(1, 3208, 0))));
    assert_eq!(lookup(4096), Ok(Fit::Planned { index: 2, bucket: Shape::new(1, 8192, 0) }));
}

#[test]
fn ranks_share_the_first_bucket_that_holds_them_all() {
    let buckets = set([[4, 1, 64], [4, 1, 512], [8, 1, 64], [8, 1, 256]]);
    let shared = |shapes: &[[u32; 3]]| buckets.first_fit_all(shapes.iter().map(|&s| s.into()));
    assert_eq!(shared(&[[2, 1, 200], [7, 1, 30]]), Some(Shape::new(8, 1, 256)));
    assert_eq!(shared(&[[7, 1, 30], [2, 1, 200]]), Some(Shape::new(8, 1, 256)));
    assert_eq!(shared(&[[2, 1, 300], [7, 1, 30]]), None);
    assert_eq!(shared(&[]), None);
}

#[test]
fn the_largest_chunk_needs_no_padding_at_its_context() {
    let buckets = set([[1, 128, 64], [1, 512, 8], [1, 1024, 64]]);
    let chunk = |query, blocks| buckets.largest_chunk(Shape::new(1, query, blocks));
    assert_eq!(chunk(1000, 8), Some(512));
    assert_eq!(chunk(1000, 9), Some(128));
    assert_eq!(chunk(u32::MAX, 0), Some(1024));
    assert_eq!(chunk(127, 0), None);
}
