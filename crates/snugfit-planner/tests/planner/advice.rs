//! Scores of plans that someone else made, and what to do about them.

use snugfit_bucketing::{Histogram, Limits, Phase, Plan, Shape, lint};
use snugfit_planner::{CostModel, Detour, Planner, Score};

use crate::support::{chats, overhead, small};

fn prompt(query: u32, blocks: u32) -> Shape {
    Shape::new(1, query, blocks)
}

fn with(plan: &Plan, phase: Phase, bucket: Shape) -> Plan {
    plan.iter().chain([(phase, bucket)]).collect()
}

#[test]
fn a_score_accounts_for_every_step() {
    let limits = Limits { decode_block_size: Some(100), ..small() };
    let plan = Plan::new([prompt(200, 0), prompt(1024, 32)], [Shape::new(4, 1, 20)]);
    let traffic: Histogram = [
        (Phase::Prompt, prompt(100, 0), 2),
        (Phase::Prompt, prompt(200, 0), 1),
        (Phase::Decode, Shape::new(2, 1, 10), 3),
        (Phase::Decode, Shape::new(5, 1, 10), 4),
        (Phase::Decode, Shape::new(6, 1, 10), 9),
    ]
    .into_iter()
    .collect();
    let score = Score::new(&plan, &traffic, &limits, &CostModel::default());

    // Prompts take 13,035 and 18,140 µs. The decode takes 8,165 µs, or 8,330 padded.
    let (useful, padding) = (2.0 * 13_035.0 + 18_140.0 + 3.0 * 8165.0, 2.0 * 5105.0 + 3.0 * 165.0);
    assert!((score.overhead_percent() - 100.0 * padding / useful).abs() < 1e-9);
    assert_eq!(score.buckets.iter().map(|used| used.tally.steps).collect::<Vec<_>>(), [3, 0, 3]);
    assert_eq!(score.phase(Phase::Decode).padding_micros.round(), 495.0);
    assert_eq!(score.unused().collect::<Vec<_>>(), [(Phase::Prompt, prompt(1024, 32))]);
    assert_eq!((score.missed_steps(), score.misses[0].1.batch), (13, 6));
    let costliest: Vec<Shape> = score.costliest.iter().map(|padded| padded.shape).collect();
    assert_eq!(costliest, [prompt(100, 0), Shape::new(2, 1, 10)]);
}

#[test]
fn a_bucket_that_hides_a_far_cheaper_one_is_pointed_out() {
    let (limits, cost) = (Limits::default(), CostModel::default());
    let before = Plan::new([prompt(640, 8)], []);
    let after = with(&before, Phase::Prompt, prompt(512, 200));
    assert_eq!(Detour::find(&before, &limits, &cost), []);

    let [detour] = Detour::find(&after, &limits, &cost)[..] else { panic!("not one detour") };
    assert_eq!((detour.bucket, detour.cheaper), (prompt(512, 200), prompt(640, 8)));
    for shape in [detour.shape, prompt(500, 4)] {
        assert_eq!(before.first_fit(Phase::Prompt, shape), Some(detour.cheaper));
        assert_eq!(after.first_fit(Phase::Prompt, shape), Some(detour.bucket));
    }
    assert!((detour.slowdown - 1.84).abs() < 0.01);
    assert_eq!(Detour::find(&with(&after, Phase::Prompt, prompt(512, 8)), &limits, &cost), []);
}

#[test]
fn each_addition_is_the_best_single_bucket() {
    let (limits, cost, traffic) = (small(), CostModel::default(), chats(1, 3000));
    let mut plan = Plan::new([prompt(512, 32), prompt(1024, 28)], [Shape::new(16, 1, 512)]);
    let prompts = (1..=8).flat_map(|q| (0..24).map(move |c| (Phase::Prompt, prompt(q * 128, c))));
    let decodes =
        (1..=16).flat_map(|b| (1..=b).map(move |c| (Phase::Decode, Shape::new(b, 1, c * 32))));
    let candidates: Vec<_> = prompts.chain(decodes).collect();
    let traffic: Histogram = traffic.iter().step_by(8).collect();

    let additions = Planner::new(&limits, &cost).traffic(&traffic).additions(&plan, 4).unwrap();
    assert_eq!(additions.len(), 4);
    for addition in additions {
        let after = |&(phase, bucket): &_| overhead(&with(&plan, phase, bucket), &traffic);
        let best = candidates.iter().map(after).fold(f64::INFINITY, f64::min);
        assert!((addition.overhead_percent - best).abs() < 1e-9, "{addition:?} against {best}");
        plan = with(&plan, addition.phase, addition.bucket);
        assert!(!lint::check_plan(&plan, &limits).unwrap().has_faults());
    }
}

#[test]
fn additions_rescue_misses_before_they_save_time() {
    let (cost, mut traffic) = (CostModel::default(), chats(1, 500));
    traffic.add(Phase::Decode, Shape::new(12, 1, 300), 1);
    let plan = Plan::new([prompt(1024, 32)], [Shape::new(8, 1, 256)]);
    let additions = Planner::new(&small(), &cost).traffic(&traffic).additions(&plan, 2).unwrap();
    assert_eq!((additions[0].bucket, additions[0].rescued_steps), (Shape::new(12, 1, 320), 1));
    assert_eq!((additions[1].phase, additions[1].rescued_steps), (Phase::Prompt, 0));
}

#[test]
fn additions_keep_contiguous_rows_whole() {
    let limits = Limits { contiguous_pa: true, ..small() };
    let (cost, traffic) = (CostModel::default(), chats(1, 1000));
    let mut plan = Plan::new([prompt(1024, 32)], [Shape::new(16, 1, 256)]);
    for addition in Planner::new(&limits, &cost).traffic(&traffic).additions(&plan, 20).unwrap() {
        plan = with(&plan, addition.phase, addition.bucket);
        assert!(!lint::check_plan(&plan, &limits).unwrap().has_faults(), "{addition:?}");
    }
    assert!(plan.decode.len() > 1);
}
