//! Whatever the limits, pins and alignment, a plan covers everything and the engine takes it whole.

use fastrand::Rng;
use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape};
use snugfit_planner::{Alignment, Budget, Caveat, CostModel, PlanError, Planned, Planner};

use crate::support::{assert_safe, chats, fewest, small};

fn safe_plan(limits: &Limits, buckets: usize) -> Planned {
    let planned =
        Planner::new(limits, &CostModel::default()).plan(Budget::Buckets(buckets)).unwrap();
    assert_safe(&planned, limits);
    planned
}

fn random_limits(rng: &mut Rng) -> Limits {
    let block_size = [16, 48, 128][rng.usize(..3)];
    let mut limits = Limits {
        max_num_seqs: rng.u32(1..=10),
        max_num_batched_tokens: rng.u32(16..=6 * block_size),
        max_model_len: rng.u32(16..=12 * block_size),
        block_size,
        num_blocks: rng.u32(2..=100),
        sharing_factor: rng.u32(1..=3),
        num_speculative_tokens: [0, 0, 1, 3][rng.usize(..4)],
        max_num_prefill_seqs: [1, 1, 3, 8][rng.usize(..4)],
        ..Limits::default()
    };
    match rng.u32(..4) {
        0 => limits.contiguous_pa = true,
        1 => limits.decode_block_size = Some(rng.u32(8..=256)),
        _ => {}
    }
    match rng.u32(..4) {
        // With less, the engine keeps no merged bucket for the longest context.
        0 if limits.max_num_seqs > 2 && limits.max_model_len > 2 * block_size => {
            limits.merged_prefill = true;
        }
        1 => {
            limits.mamba_chunk_size = 12;
            limits.max_num_batched_tokens = limits.max_num_batched_tokens.next_multiple_of(12);
        }
        _ => {}
    }
    limits
}

fn random_shape(limits: &Limits, rng: &mut Rng) -> (Phase, Shape) {
    let phase = Phase::ALL[rng.usize(..2)];
    let batch = rng.u32(1..=limits.largest_batch(phase));
    let query = if phase == Phase::Prompt { rng.u32(1..=limits.longest_query(batch)) } else { 1 };
    (phase, Shape::new(batch, query, rng.u32(..=limits.most_blocks(phase, batch, query).unwrap())))
}

#[test]
fn plans_are_safe_for_any_limits_traffic_pins_and_alignment() {
    let (mut rng, cost) = (Rng::with_seed(4), CostModel::default());
    let mut pinned = 0;
    for _ in 0..300 {
        let limits = random_limits(&mut rng);
        let steps = (0..rng.u32(..30)).map(|_| random_shape(&limits, &mut rng));
        let traffic: Histogram = steps.map(|(phase, shape)| (phase, shape, 100)).collect();
        let alignment = Alignment {
            query: rng.bool().then(|| rng.u32(40..200)),
            prompt_blocks: rng.u32(1..=3),
            decode_batch: rng.u32(1..=3),
            decode_blocks: [5, 32][rng.usize(..2)],
        };
        let mut planner = Planner::new(&limits, &cost).traffic(&traffic).alignment(alignment);
        let mut pins = Vec::new();
        for _ in 0..rng.u32(..3) {
            let (phase, pin) = random_shape(&limits, &mut rng);
            let with_pin = planner.clone().pin(phase, pin);
            if !matches!(with_pin.plan(Budget::Buckets(0)), Err(PlanError::Pin { .. })) {
                planner = with_pin;
                pins.push((phase, pin));
            }
        }

        let budget = fewest(&planner) + rng.usize(..12);
        let planned = planner.plan(Budget::Buckets(budget)).unwrap();
        assert_safe(&planned, &limits);
        assert!(planned.plan.len() <= budget);
        assert!(pins.iter().all(|&(phase, pin)| planned.plan[phase].contains(pin)));
        pinned += pins.len();
    }
    assert!(pinned > 100, "only {pinned} pins were accepted");
}

#[test]
fn no_bucket_is_above_the_shared_cache() {
    let limits = Limits { max_num_seqs: 256, max_model_len: 40_960, num_blocks: 7593, ..small() };
    let most = safe_plan(&limits, 8).plan.decode.iter().map(|bucket| bucket.blocks).max();
    assert_eq!(most, Some(3 * 7593));
}

#[test]
fn no_context_is_above_what_the_engine_keeps() {
    let limits =
        Limits { max_model_len: 131_072, block_size: 528, max_num_batched_tokens: 1056, ..small() };
    let most = safe_plan(&limits, 12).plan.prompt.iter().map(|bucket| bucket.blocks).max();
    assert_eq!(most, Some(249));
}

#[test]
fn a_shape_that_no_file_can_hold_is_an_error_and_not_a_hole() {
    let limits = Limits { merged_prefill: true, max_num_seqs: 1, ..small() };
    let error = Planner::new(&limits, &CostModel::default()).plan(Budget::Knee).unwrap_err();
    assert!(matches!(error, PlanError::Uncovered { phase: Phase::Prompt, .. }), "{error}");
}

#[test]
fn the_longest_query_is_exactly_the_token_budget() {
    for budget in [317, 700, 16_640] {
        let limits = Limits { max_num_batched_tokens: budget, max_model_len: 20_000, ..small() };
        let longest = safe_plan(&limits, 6).plan.prompt.iter().map(|bucket| bucket.query).max();
        assert_eq!(longest, Some(budget));
    }
}

#[test]
fn limits_need_not_be_round() {
    for limits in [
        Limits { max_model_len: 10_000, ..small() },
        Limits { max_model_len: 3000, max_num_batched_tokens: 8192, ..small() },
        Limits { max_model_len: 100, ..small() },
        Limits { max_num_seqs: 1, ..small() },
        Limits { max_num_seqs: 45, ..small() },
    ] {
        safe_plan(&limits, 12);
    }
}

#[test]
fn the_largest_limits_do_not_overflow() {
    let limits = Limits {
        max_num_seqs: 1 << 16,
        max_num_batched_tokens: 1 << 26,
        max_model_len: 1 << 26,
        block_size: 1 << 20,
        num_blocks: 1 << 26,
        num_speculative_tokens: 255,
        sharing_factor: 1 << 16,
        decode_block_size: Some(1),
        ..Limits::default()
    };
    let mut traffic = Histogram::new();
    for phase in Phase::ALL {
        traffic.add(phase, Shape::new(u32::MAX, u32::MAX, u32::MAX), u64::MAX);
        traffic.add(phase, Shape::new(1, 1, 1), u64::MAX);
    }
    let coarse =
        Alignment { decode_batch: 1 << 14, decode_blocks: 1 << 30, ..Alignment::default() };
    let cost = CostModel::default();
    let planner = Planner::new(&limits, &cost).traffic(&traffic).alignment(coarse);
    assert_safe(&planner.plan(Budget::Buckets(8)).unwrap(), &limits);
}

#[test]
fn buckets_are_aligned_to_blocks_and_mamba_chunks() {
    let limits = Limits { max_num_batched_tokens: 1920, mamba_chunk_size: 192, ..small() };
    let plan = safe_plan(&limits, 30).plan;
    assert!(plan.prompt.iter().all(|bucket| bucket.query % 384 == 0));
    assert!(plan.decode.iter().all(|bucket| bucket.blocks % 32 == 0));
    assert!(plan.prompt.rows().count() > 2);
}

#[test]
fn what_no_file_can_make_safe_is_said() {
    let caveats = |limits| safe_plan(&limits, 10).caveats;
    assert_eq!(caveats(Limits { num_speculative_tokens: 1, ..small() }), []);
    assert_eq!(
        caveats(Limits { num_speculative_tokens: 2, ..small() }),
        [Caveat::PartialSpeculation]
    );
    assert_eq!(
        caveats(Limits { merged_prefill: true, ..small() }),
        [Caveat::MergedPrefillWithContext]
    );
}

#[test]
fn forbidden_buckets_are_planned_around() {
    let (cost, traffic) = (CostModel::default(), chats(1, 1500));
    let free = Planner::new(&small(), &cost).traffic(&traffic);
    let favourites = free.plan(Budget::Buckets(12)).unwrap().plan;
    let only_top = (Phase::Decode, Shape::new(16, 1, 512));
    let forbidden = || favourites.iter().filter(|&bucket| bucket != only_top);

    let planner = forbidden().fold(free, |planner, (phase, bucket)| planner.forbid(phase, bucket));
    let planned = planner.plan(Budget::Buckets(12)).unwrap();
    assert_safe(&planned, &small());
    assert!(forbidden().all(|(phase, bucket)| !planned.plan[phase].contains(bucket)));

    let (phase, shape) = only_top;
    let error = planner.forbid(phase, shape).plan(Budget::Knee).unwrap_err();
    assert_eq!(error, PlanError::Uncovered { phase, shape });
}

#[test]
fn pins_that_the_engine_would_lose_are_refused() {
    let cost = CostModel::default();
    let planner = || Planner::new(&small(), &cost);
    let prompt = |query, blocks| Shape::new(1, query, blocks);
    let refusal = |planner: Planner<'_>| planner.plan(Budget::Knee).unwrap_err().to_string();

    for (phase, pin) in [
        (Phase::Prompt, prompt(2048, 0)),
        (Phase::Prompt, prompt(128, 33)),
        (Phase::Prompt, Shape::new(2, 128, 0)),
        (Phase::Decode, Shape::new(8, 1, 4)),
        (Phase::Decode, Shape::new(1, 1, 64)),
        (Phase::Decode, Shape::new(u32::MAX, 0, 0)),
    ] {
        assert!(refusal(planner().pin(phase, pin)).contains("within these limits"), "{pin}");
    }
    let twins = planner().pin(Phase::Prompt, prompt(1024, 24)).pin(Phase::Prompt, prompt(1024, 30));
    assert!(refusal(twins).contains("would compile (1, 1024, 24) in its place"));
    let both = planner().pin(Phase::Prompt, prompt(128, 0)).forbid(Phase::Prompt, prompt(128, 0));
    assert!(refusal(both).contains("is forbidden"));
}

#[test]
fn invalid_settings_and_huge_problems_are_refused() {
    let cost = CostModel::default();
    let planner = || Planner::new(&small(), &cost);
    let error = |planner: Planner<'_>| planner.plan(Budget::Knee).unwrap_err();

    let no_blocks = Limits { block_size: 0, ..small() };
    assert!(matches!(error(Planner::new(&no_blocks, &cost)), PlanError::Limits(_)));
    assert!(matches!(error(planner().reserve(f64::NAN)), PlanError::OutOfRange { .. }));
    let zero = Alignment { decode_blocks: 0, ..Alignment::default() };
    assert!(matches!(error(planner().alignment(zero)), PlanError::OutOfRange { .. }));

    let many = 1 << 16;
    let huge = Limits {
        max_num_seqs: many,
        max_num_prefill_seqs: many,
        max_num_batched_tokens: 1 << 26,
        max_model_len: 1 << 26,
        ..small()
    };
    assert!(matches!(error(Planner::new(&huge, &cost)), PlanError::TooLarge { .. }));
    let additions =
        Planner::new(&huge, &cost).traffic(&chats(1, 500)).additions(&Plan::default(), 1);
    assert!(matches!(additions, Err(PlanError::TooLarge { .. })));
}
