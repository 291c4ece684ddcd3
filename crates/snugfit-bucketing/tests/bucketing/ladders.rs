//! One-axis ladders.

use snugfit_bucketing::{Fit, Ladder, LadderError, MissPolicy, Spacing};

use crate::support::{assert_mentions, environment};

#[test]
fn a_spaced_ladder_is_tidy_and_ends_at_its_maximum() {
    let exp =
        |min, step, max, count| Spacing::Exponential { min, step, max, count, exact_max: true };
    let sizes = |spacing| Ladder::spaced(spacing).map(Vec::from);
    assert_eq!(sizes(Spacing::Linear { min: 0, step: 16, max: 50 }), Ok(vec![16, 32, 48, 50]));
    assert_eq!(sizes(Spacing::Linear { min: 200, step: 128, max: 250 }), Ok(vec![250]));
    assert_eq!(sizes(exp(1, 2, 3, 3)), Ok(vec![1, 2, 3]));
    assert_mentions(sizes(exp(512, 128, 100, 4)).unwrap_err(), &["512", "above", "100"]);
}

#[test]
fn a_ladder_needs_a_positive_size() {
    assert_eq!(Ladder::new([]), Err(LadderError::Empty));
    assert_eq!(Ladder::new([2, 0]), Err(LadderError::Zero));
    assert!(serde_json::from_str::<Ladder>("[0]").is_err());
}

#[test]
fn a_split_holds_the_count_and_pads_only_its_last_part() {
    let ladder = Ladder::new([16, 3, 5, 5]).unwrap();
    for count in 0..100 {
        let parts: Vec<u32> = ladder.split(count).collect();
        assert!((count..count + 3).contains(&parts.iter().sum()), "{count}: {parts:?}");
        assert!(parts.is_sorted_by(|a, b| a >= b));
    }
    assert_eq!(ladder.largest_within(2), None);
    assert_eq!(ladder.largest_within(u32::MAX), Some(16));
}

#[test]
fn ladders_follow_the_miss_policies() {
    let ladder = Ladder::new([2816, 3072, 8192]).unwrap();
    assert_eq!(ladder.lookup(3208, MissPolicy::Error), Ok(Fit::Planned { index: 2, bucket: 8192 }));
    assert_eq!(ladder.lookup(3208, MissPolicy::EagerAbove(2.0)), Ok(Fit::Eager(3208)));
    assert_eq!(ladder.lookup(8193, MissPolicy::RoundUp), Ok(Fit::Extra(10_240)));
    assert_eq!(ladder.lookup(8193, MissPolicy::Eager), Ok(Fit::Eager(8193)));
    assert_mentions(ladder.lookup(8193, MissPolicy::Error).unwrap_err(), &["8193", "8192"]);
}

#[test]
fn vision_sizes_come_from_the_variable_or_the_model() {
    let ladder = |list: &str, model| {
        let env = environment(&format!("VLLM_MULTIMODAL_BUCKETS={list}")).unwrap();
        env.multimodal_ladder(model).map(|ladder| ladder.map(Vec::from))
    };
    assert_eq!(ladder("8, 2,2", "pixtral").unwrap(), Some(vec![2, 8]));
    assert_eq!(ladder("None", "pixtral").unwrap(), None);
    assert_eq!(ladder("", "gemma3").unwrap(), Some(vec![1, 2, 4, 8]));
    assert_eq!(ladder("", "gemma4").unwrap(), None);
    assert_eq!(ladder("", "ovis").unwrap().unwrap().len(), 4);
    assert_eq!(ladder("", "Ovis2.5").unwrap().unwrap().len(), 8);
    for list in ["-1", "0,2", "2,,4", "none"] {
        assert_mentions(ladder(list, "").unwrap_err(), &["VLLM_MULTIMODAL_BUCKETS", list]);
    }
}
