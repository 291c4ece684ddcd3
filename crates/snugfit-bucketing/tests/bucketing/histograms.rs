//! Histograms of shapes.

use snugfit_bucketing::{BoundedHistogram, Histogram, Phase, Shape};

#[test]
fn histograms_add_up_and_iterate_in_order() {
    let (small, large) = (Shape::new(1, 1, 2), Shape::new(2, 1, 1));
    let mut total = Histogram::from_iter([(Phase::Decode, large, 2), (Phase::Prompt, small, 0)]);
    total.merge(&Histogram::from_iter([
        (Phase::Decode, large, u64::MAX),
        (Phase::Decode, small, 1),
        (Phase::Prompt, large, 4),
    ]));
    assert_eq!(
        Vec::from_iter(&total),
        [(Phase::Prompt, large, 4), (Phase::Decode, small, 1), (Phase::Decode, large, u64::MAX)]
    );
    assert_eq!(total.total(), u64::MAX);
}

#[test]
fn a_bounded_histogram_only_rounds_up_and_never_allocates() {
    for (capacity, top) in [(0, u32::MAX), (64, 5000), (1024, 5000)] {
        let mut random = fastrand::Rng::with_seed(1);
        let shapes: Vec<_> =
            (0..5000).map(|_| Shape::new(random.u32(1..=32), 1, random.u32(..=top))).collect();
        let mut bounded = BoundedHistogram::new(capacity);
        let usage = allocation_counter::measure(|| {
            shapes.iter().for_each(|&shape| bounded.record(Phase::Decode, shape));
        });
        assert_eq!(usage.count_total, 0);

        let recorded = bounded.histogram();
        assert!(!bounded.is_exact() && recorded.len() <= capacity.max(8));
        let largest = shapes.iter().copied().reduce(Shape::union).unwrap();
        let steps_within = |bucket: Shape| -> u64 {
            recorded.iter().filter(|&(_, shape, _)| bucket.holds(shape)).map(|entry| entry.2).sum()
        };
        assert_eq!(steps_within(largest), 5000);
        for &bucket in &shapes[..20] {
            let real = shapes.iter().filter(|&&shape| bucket.holds(shape)).count();
            assert!(steps_within(bucket) <= real as u64);
        }
    }
}

#[test]
fn a_bounded_histogram_is_exact_until_full_and_again_once_cleared() {
    let mut bounded = BoundedHistogram::new(100);
    for _ in 0..2 {
        (1..100).for_each(|blocks| bounded.record(Phase::Decode, Shape::new(1, 1, blocks * 7)));
        assert!(bounded.is_exact());
        assert_eq!(bounded.histogram().count(Phase::Decode, Shape::new(1, 1, 693)), 1);
        bounded.record(Phase::Prompt, Shape::new(1, 77, 0));
        assert!(!bounded.is_exact());
        bounded.clear();
    }
}
