//! Small problems, solved again by trying every set of buckets.

use fastrand::Rng;
use snugfit_bucketing::{Histogram, Limits, Phase, Shape};
use snugfit_planner::cost::StepCost;
use snugfit_planner::{Alignment, Budget, CostModel, GridPlanner, LadderPlanner, Planner};

/// For each number of `candidates`, the least `cost` of any set of at most that many.
/// A set that is not allowed costs `None`.
fn least_costs<T: Copy>(candidates: &[T], cost: impl Fn(&[T]) -> Option<f64>) -> Vec<f64> {
    let mut least = vec![f64::INFINITY; candidates.len() + 1];
    for mask in 0..1u32 << candidates.len() {
        let chosen = (0..candidates.len()).filter(|index| mask >> index & 1 == 1);
        let set: Vec<T> = chosen.map(|index| candidates[index]).collect();
        let cost = cost(&set).unwrap_or(f64::INFINITY);
        least[set.len()..].iter_mut().for_each(|least| *least = least.min(cost));
    }
    least
}

/// Checks costs found against the optimal ones: never below, nearly always equal, always close.
fn assert_near_optimal(pairs: &[(f64, f64)]) {
    let excess: Vec<f64> = pairs.iter().map(|(found, best)| found / best - 1.0).collect();
    let optimal = excess.iter().filter(|excess| **excess < 1e-9).count();
    let worst = excess.iter().copied().fold(0.0, f64::max);
    assert!(excess.iter().all(|&excess| excess > -1e-9), "a plan beats every allowed plan");
    assert!(optimal * 100 >= pairs.len() * 95, "only {optimal} of {} are optimal", pairs.len());
    assert!(worst < 0.02, "the worst costs {:.2}% more", 100.0 * worst);
}

#[test]
fn ladders_are_optimal_for_any_cost_pins_and_fit_rule() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..150 {
        let (step, strict) = (rng.u32(1..=3), rng.bool());
        let top = rng.u32(1..=9 * step);
        let steps: Vec<_> =
            (0..rng.u32(1..12)).map(|_| (rng.u32(1..=top), rng.u64(1..50))).collect();
        // Not monotonic, as measured times often are not.
        let costs: Vec<f64> = (0..=top).map(|size| f64::from(size + rng.u32(1..8))).collect();
        let (pin, forbidden) = (rng.bool().then(|| rng.u32(1..=top)), rng.u32(1..=top));

        let total = |sizes: &[u32]| {
            let fit = |size| sizes.iter().find(|&&b| if strict { b > size } else { b >= size });
            let cost =
                |&(size, n): &(u32, u64)| n as f64 * costs[*fit(size).unwrap_or(&top) as usize];
            let allowed = sizes.contains(&top) && pin.is_none_or(|pin| sizes.contains(&pin));
            allowed.then(|| steps.iter().map(cost).sum::<f64>())
        };
        let allowed = |&size: &u32| {
            size == top || Some(size) == pin || (size % step == 0 && size != forbidden)
        };
        let least = least_costs(&(1..=top).filter(allowed).collect::<Vec<_>>(), total);

        let planner = LadderPlanner::new(top).traffic(steps.clone()).alignment(step).reserve(0.0);
        let planner = planner.pin(pin).forbid([forbidden]).cost(|size| costs[size as usize]);
        let planner = if strict { planner.strict() } else { planner };
        for (length, &least) in least.iter().enumerate() {
            let Ok(ladder) = planner.plan(length) else {
                assert!(least.is_infinite());
                continue;
            };
            assert!(ladder.sizes().len() <= length && ladder.sizes().iter().all(allowed));
            assert_eq!(total(ladder.sizes()), Some(least), "{ladder:?} for {steps:?}");
        }
    }
}

#[test]
fn grids_are_near_optimal() {
    let mut rng = Rng::with_seed(2);
    let mut pairs = Vec::new();
    for _ in 0..30 {
        let (batches, lengths) = [(3, 4), (4, 3)][rng.usize(..2)];
        let step = |_| (rng.u32(1..=batches), rng.u32(1..=lengths), 1 << rng.u64(..6));
        let steps: Vec<_> = (0..12).map(step).collect();
        let total = |buckets: &[(u32, u32)]| {
            let fit = |batch, length| buckets.iter().find(|b| b.0 >= batch && b.1 >= length);
            fit(batches, lengths)?;
            let cost = |&(batch, length, count): &(u32, u32, u64)| {
                fit(batch, length).map(|bucket| f64::from(bucket.0 * bucket.1) * count as f64)
            };
            steps.iter().map(cost).sum::<Option<f64>>()
        };
        let all: Vec<_> = (1..=batches).flat_map(|b| (1..=lengths).map(move |l| (b, l))).collect();
        let least = least_costs(&all, total);

        let planner = GridPlanner::new(batches, lengths).traffic(steps.clone()).reserve(0.0);
        for (count, &least) in least.iter().enumerate().take(9).skip(1) {
            let buckets: Vec<_> = planner.plan(count).unwrap().iter().collect();
            assert!(buckets.len() <= count);
            pairs.push((total(&buckets).unwrap(), least));
        }
    }
    assert_near_optimal(&pairs);
}

/// A server small enough to search in full, with the engine's rules written out afresh.
struct Toy {
    limits: Limits,
    cost: CostModel,
    traffic: Histogram,
}

impl Toy {
    fn new(rng: &mut Rng) -> Self {
        let limits = Limits {
            max_num_seqs: 3,
            max_num_batched_tokens: rng.u32(5..=6),
            max_model_len: rng.u32(6..=7),
            block_size: 2,
            num_blocks: 6,
            sharing_factor: rng.u32(1..=2),
            contiguous_pa: rng.u32(..4) == 0,
            ..Limits::default()
        };
        let mut step_cost = || StepCost { base: 4.0, per_token: 1.0, per_attention: rng.f64() };
        let cost = CostModel::new("toy", step_cost(), step_cost()).unwrap();
        let mut traffic = Histogram::new();
        for phase in Phase::ALL {
            let shapes = reachable(&limits, phase);
            (0..10).for_each(|_| {
                traffic.add(phase, shapes[rng.usize(..shapes.len())], 1 << rng.u64(..6))
            });
        }
        Self { limits, cost, traffic }
    }

    fn candidates(&self, phase: Phase) -> Vec<Shape> {
        let limits = &self.limits;
        let longest = limits.longest_query(1);
        match phase {
            Phase::Prompt => [2, 4, longest]
                .into_iter()
                .flat_map(|query| {
                    (0..=limits.most_prompt_blocks(1)).map(move |c| Shape::new(1, query, c))
                })
                .collect(),
            Phase::Decode => (reachable(limits, phase).into_iter())
                .filter(|b| b.blocks % 2 == 0 || b.blocks == limits.most_decode_blocks(b.batch))
                .collect(),
        }
    }

    /// The time of a phase's traffic in these buckets, if they cover everything and get warmed.
    fn total(&self, phase: Phase, buckets: &[Shape], shapes: &[Shape]) -> Option<f64> {
        let limits = &self.limits;
        let fit = |shape| buckets.iter().copied().find(|bucket| bucket.holds(shape));
        let is_safe = |&bucket: &Shape| match phase {
            Phase::Prompt => {
                let blocks =
                    bucket.blocks.min((limits.max_model_len - bucket.query) / limits.block_size);
                fit(Shape { blocks, ..bucket }) == Some(bucket)
            }
            Phase::Decode => {
                !limits.contiguous_pa
                    || buckets.contains(&Shape { blocks: limits.num_blocks, ..bucket })
            }
        };
        if !shapes.iter().rev().all(|&shape| fit(shape).is_some()) || !buckets.iter().all(is_safe) {
            return None;
        }
        let steps = self.traffic.iter_unsorted().filter(|step| step.0 == phase);
        steps
            .map(|(_, shape, n)| Some(n as f64 * self.cost.step_micros(phase, fit(shape)?, 2)))
            .sum()
    }
}

fn reachable(limits: &Limits, phase: Phase) -> Vec<Shape> {
    let all =
        (1..=3).flat_map(|b| (1..=6).flat_map(move |q| (0..=12).map(move |c| Shape::new(b, q, c))));
    all.filter(|&s| {
        limits.is_reachable(phase, s) && (phase == Phase::Prompt || s.blocks >= s.batch)
    })
    .collect()
}

#[test]
fn plans_are_near_optimal_and_refused_only_when_none_exists() {
    let mut rng = Rng::with_seed(3);
    let mut pairs = Vec::new();
    for _ in 0..20 {
        let toy = Toy::new(&mut rng);
        let shapes = Phase::ALL.map(|phase| reachable(&toy.limits, phase));
        let total = |phase, buckets: &[Shape]| toy.total(phase, buckets, &shapes[phase as usize]);
        let [prompt, decode] = Phase::ALL
            .map(|phase| least_costs(&toy.candidates(phase), |buckets| total(phase, buckets)));

        let planner = (Planner::new(&toy.limits, &toy.cost).traffic(&toy.traffic).reserve(0.0))
            .alignment(Alignment { decode_blocks: 2, ..Alignment::default() });
        for count in 0..=12 {
            let split = |n: usize| Some(prompt.get(n)? + decode.get(count - n)?);
            let least = (0..=count).filter_map(split).fold(f64::INFINITY, f64::min);
            let Ok(planned) = planner.plan(Budget::Buckets(count)) else {
                assert!(least.is_infinite());
                continue;
            };
            assert!(planned.plan.len() <= count);
            let found =
                Phase::ALL.map(|phase| total(phase, planned.plan[phase].as_slice()).unwrap());
            pairs.push((found[0] + found[1], least));
        }
    }
    assert_near_optimal(&pairs);
}
