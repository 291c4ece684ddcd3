//! Plans follow their traffic without depending on it.

use fastrand::Rng;
use snugfit_bucketing::{Histogram, Ladder, Limits, Phase, Settings, Shape, Strategy};
use snugfit_planner::{Budget, CostModel, GridPlanner, LadderPlanner, PlanError, Planner};

use crate::support::{chats, overhead, small};

#[test]
fn a_fitted_plan_beats_a_blind_one_which_beats_the_exponential_strategy() {
    let (cost, today, tomorrow) = (CostModel::default(), chats(1, 3000), chats(2, 3000));
    let exp = Settings::new(Strategy::Exponential).engine_plan(&small()).unwrap();
    let budget = Budget::Buckets(exp.len());
    let blind = Planner::new(&small(), &cost);
    let fitted = blind.clone().traffic(&today).plan(budget).unwrap().plan;
    let blind = blind.plan(budget).unwrap().plan;
    let overheads = [&fitted, &blind, &exp].map(|plan| overhead(plan, &tomorrow));
    assert!(overheads.is_sorted_by(|a, b| a < b), "{overheads:?}");
}

#[test]
fn the_reserve_keeps_a_plan_useful_when_traffic_changes() {
    let (cost, short, long) = (CostModel::default(), chats(1, 500), chats(2, 4000));
    let careful = Planner::new(&small(), &cost).traffic(&short);
    let plan = |planner: &Planner<'_>| planner.plan(Budget::Buckets(30)).unwrap().plan;
    let (exact, careful) = (plan(&careful.clone().reserve(0.0)), plan(&careful));
    assert!(overhead(&careful, &long) < overhead(&exact, &long) / 2.0);
    assert!(overhead(&careful, &short) < overhead(&exact, &short) + 1.5);
}

#[test]
fn the_plan_depends_only_on_the_reachable_steps() {
    let (cost, traffic) = (CostModel::default(), chats(1, 3000));
    let mut reordered: Histogram = traffic.iter().rev().collect();
    reordered.add(Phase::Prompt, Shape::new(1, 5000, 0), 1_000_000);
    let plan = |traffic| Planner::new(&small(), &cost).traffic(traffic).plan(Budget::Buckets(25));
    assert_eq!(plan(&traffic), plan(&reordered));
}

#[test]
fn speculative_steps_get_buckets_of_their_own_size() {
    let limits = Limits { num_speculative_tokens: 2, ..small() };
    let step = Shape::new(5 * 3, 1, 96 * 3);
    let (cost, traffic) =
        (CostModel::default(), [(Phase::Decode, step, 100_000)].into_iter().collect());
    let planned = Planner::new(&limits, &cost).traffic(&traffic).plan(Budget::Buckets(30)).unwrap();
    assert!(planned.entries.decode.contains(Shape::new(5, 1, 96)));
    assert_eq!(planned.plan.first_fit(Phase::Decode, step), Some(step));
}

#[test]
fn a_ladder_ends_exactly_at_its_top() {
    for top in [1, 317, 700, 16_640, u32::MAX] {
        let ladder = LadderPlanner::new(top).traffic([(200, 50)]).alignment(64).plan(4).unwrap();
        assert_eq!(ladder.top(), top);
        assert!(ladder.sizes().iter().all(|&size| size == top || size % 64 == 0));
    }
}

#[test]
fn a_token_ladder_halves_the_padding_of_doubling_on_later_steps() {
    // Short prompts, and the chunks of long ones, which nearly fill the budget.
    let steps = |seed| {
        let mut rng = Rng::with_seed(seed);
        (0..2000)
            .map(move |_| (if rng.bool() { rng.u32(200..1500) } else { rng.u32(4060..4096) }, 1))
    };
    let padding = |ladder: &Ladder| -> u32 {
        steps(2).map(|(size, _)| ladder.fit(size).unwrap() - size).sum()
    };
    let doubling = Ladder::new((4..=12).map(|power| 1 << power)).unwrap();
    let fitted = LadderPlanner::new(4096).traffic(steps(1)).plan(9).unwrap();
    assert!(2 * padding(&fitted) < padding(&doubling), "{fitted:?}");
}

#[test]
fn a_strict_engine_needs_the_next_size_up() {
    let planner = || LadderPlanner::new(1024).traffic([(256, 1)]).alignment(128).reserve(0.0);
    assert_eq!(planner().plan(5).unwrap().sizes(), [256, 1024]);
    assert_eq!(planner().strict().plan(5).unwrap().sizes(), [384, 1024]);
}

#[test]
fn ladders_and_grids_refuse_what_they_cannot_plan() {
    let range = |error| matches!(error, Some(PlanError::OutOfRange { .. }));
    assert!(range(LadderPlanner::new(0).plan(1).err()));
    assert!(range(LadderPlanner::new(8).pin([9]).plan(4).err()));
    assert!(range(GridPlanner::new(8, 8).alignment(0).plan(4).err()));
    assert_eq!(LadderPlanner::new(8).cost(|_| 0.0).plan(4), Err(PlanError::Cost(0.0)));
    assert_eq!(GridPlanner::new(8, 8).cost(|_, _| -1.0).plan(4), Err(PlanError::Cost(-1.0)));
    assert!(matches!(GridPlanner::new(8, 8).plan(0), Err(PlanError::BudgetTooSmall { .. })));
    assert!(matches!(LadderPlanner::new(30_000).plan(20_000), Err(PlanError::TooLarge { .. })));
}

#[test]
fn a_grid_without_traffic_holds_everything_with_less_padding_than_doubling() {
    let grid = GridPlanner::new(8, 64).plan(16).unwrap();
    let (mut ours, mut doubling) = (0.0, 0.0);
    for (batch, length) in (1..=8).flat_map(|batch| (1..=64).map(move |length| (batch, length))) {
        let relative = |(b, l): (u32, u32)| f64::from(b * l) / f64::from(batch * length).powi(2);
        ours += relative(grid.fit(batch, length).unwrap());
        doubling += relative((batch.next_power_of_two(), length.next_power_of_two().max(8)));
    }
    assert!(grid.len() == 16 && ours < doubling);
}
