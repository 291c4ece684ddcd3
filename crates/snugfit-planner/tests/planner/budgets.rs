//! Each kind of budget is kept, is used, and says what would be enough.

use std::time::Duration;

use snugfit_planner::cost::BucketCost;
use snugfit_planner::{Budget, CostModel, PlanError, Planner};

use crate::support::{assert_safe, chats, overhead, small};

#[test]
fn a_bucket_budget_is_spent_in_full() {
    let (cost, traffic) = (CostModel::default(), chats(1, 3000));
    let planner = Planner::new(&small(), &cost).traffic(&traffic);
    for count in [2, 3, 17, 60] {
        assert_eq!(planner.plan(Budget::Buckets(count)).unwrap().plan.len(), count);
    }
}

#[test]
fn warm_up_fits_a_start_up_probe() {
    let cost = CostModel::default().with_compile_seconds(BucketCost::flat(14.0)).unwrap();
    let probe = Budget::WarmUp(Duration::from_secs(900));
    let planned = Planner::new(&small(), &cost).plan(probe).unwrap();
    assert_eq!((planned.plan.len(), planned.warm_up), (64, Duration::from_secs(896)));
}

#[test]
fn a_memory_budget_prefers_small_graphs() {
    let bytes = BucketCost { base: 10.0, per_token: 1.0 };
    let cost = CostModel::default().with_graph_bytes(bytes).unwrap();
    let planner = Planner::new(&small(), &cost);
    let by_count = planner.plan(Budget::Buckets(20)).unwrap();
    let by_memory = planner.plan(Budget::GraphMemory(by_count.graph_bytes)).unwrap();

    let bytes: f64 = by_memory.plan.iter().map(|(_, bucket)| cost.graph_bytes(bucket)).sum();
    assert_eq!(bytes as u64, by_memory.graph_bytes);
    assert!(by_memory.graph_bytes <= by_count.graph_bytes);
    assert!(by_memory.plan.len() > 20 && by_memory.overhead_percent < by_count.overhead_percent);
}

#[test]
fn an_overhead_budget_takes_no_bucket_more_than_it_needs() {
    let (cost, traffic) = (CostModel::default(), chats(1, 3000));
    let planner = Planner::new(&small(), &cost).traffic(&traffic);
    let planned = planner.plan(Budget::Overhead(8.0)).unwrap();
    assert_eq!(planned.overhead_percent, overhead(&planned.plan, &traffic));
    assert!(planned.overhead_percent <= 8.0);
    assert!(planner.plan(Budget::Buckets(planned.plan.len() - 1)).unwrap().overhead_percent > 8.0);
}

#[test]
fn a_budget_that_is_too_small_names_the_smallest_that_works() {
    let (cost, traffic) = (CostModel::default(), chats(1, 3000));
    let planner = Planner::new(&small(), &cost).traffic(&traffic);
    let error = planner.plan(Budget::Buckets(1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a budget of 1 bucket is too small for these limits; the smallest that works is 2 buckets"
    );

    for budget in [Budget::WarmUp(Duration::ZERO), Budget::GraphMemory(1), Budget::Overhead(0.1)] {
        let Err(PlanError::BudgetTooSmall { smallest, .. }) = planner.plan(budget) else {
            panic!("{budget} was accepted");
        };
        assert_safe(&planner.plan(smallest).unwrap(), &small());
        let less = match smallest {
            Budget::WarmUp(time) => Budget::WarmUp(time - Duration::from_micros(1)),
            Budget::GraphMemory(bytes) => Budget::GraphMemory(bytes - 1),
            Budget::Overhead(percent) => Budget::Overhead(percent - 0.01),
            other => panic!("{other} is another kind of budget"),
        };
        assert!(planner.plan(less).is_err(), "{less} is enough too");
    }
}

#[test]
fn doubling_the_buckets_at_the_knee_saves_about_two_points() {
    let cost = CostModel::default();
    let planner = Planner::new(&small(), &cost);
    let knee = planner.plan(Budget::Knee).unwrap();
    let with = |count| planner.plan(Budget::Buckets(count)).unwrap().overhead_percent;
    assert!(knee.overhead_percent - with(knee.plan.len() * 2) < 2.4);
    assert!(with(knee.plan.len() / 2) - knee.overhead_percent > 2.0);
}

#[test]
fn the_curve_falls_from_the_smallest_plan_to_the_size_asked_for() {
    let cost = CostModel::default();
    let curve = Planner::new(&small(), &cost).curve(50).unwrap();
    let sizes: Vec<usize> = curve.iter().map(|planned| planned.plan.len()).collect();
    assert!(matches!(sizes[..], [2, _, _, .., ..50, (50..)]), "{sizes:?}");
    assert!(curve.is_sorted_by(|a, b| a.overhead_percent > b.overhead_percent));
    curve.iter().for_each(|planned| assert_safe(planned, &small()));
}

#[test]
fn an_endless_budget_stops_when_buckets_save_nothing() {
    let free = CostModel::default().with_compile_seconds(BucketCost::flat(0.0)).unwrap();
    let traffic = chats(1, 500);
    let planner = Planner::new(&small(), &free).traffic(&traffic).reserve(0.0);
    for budget in [Budget::Buckets(usize::MAX), Budget::WarmUp(Duration::MAX)] {
        assert!(planner.plan(budget).unwrap().plan.len() < 20);
    }
}
