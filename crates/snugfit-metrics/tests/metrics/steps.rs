//! Steps, buckets, misses and compiles.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use snugfit_metrics::Phase::{Decode, Prompt};
use snugfit_metrics::{Options, Step};

use crate::support::{Page, setup};

#[test]
fn padding_is_the_bucket_against_the_real_step() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    let prompt = model.bucket(Prompt, [2, 512, 8]);
    prompt.record(Step::new(Prompt, [2, 500, 5]).tokens(700).blocks(6));
    prompt.record(Step::new(Prompt, [1, 300, 3]));
    model.bucket(Decode, [8, 1, 128]).record(Step::new(Decode, [5, 1, 100]));

    let page = Page::of(&registry);
    for (selector, expected) in [
        ("snugfit_steps_total prompt", 2),
        ("snugfit_real_tokens_total prompt", 1000),
        ("snugfit_padded_tokens_total prompt", 2048),
        ("snugfit_real_blocks_total prompt", 9),
        ("snugfit_padded_blocks_total prompt", 32),
        ("snugfit_real_tokens_total decode", 5),
        ("snugfit_padded_tokens_total decode", 8),
        ("snugfit_real_blocks_total decode", 100),
        ("snugfit_padded_blocks_total decode", 128),
        ("snugfit_bucket_steps_total prompt 2x512x8", 2),
        ("snugfit_bucket_real_batch_total 2x512x8", 3),
        ("snugfit_bucket_real_query_total 2x512x8", 800),
        ("snugfit_bucket_real_blocks_total 2x512x8", 8),
    ] {
        assert_eq!(page.value(selector), f64::from(expected), "{selector}");
    }
}

#[test]
fn what_alerts_watch_starts_at_zero() {
    let (registry, metrics) = setup(Options::default());
    let _bucket = metrics.model("m").bucket(Decode, [1, 1, 32]);
    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_misses_total"), [0.0, 0.0]);
    assert_eq!(page.values("snugfit_compiles_after_warmup_total"), [0.0, 0.0]);
    assert_eq!(page.value("snugfit_bucket_steps_total"), 0.0);
    assert_eq!(page.values("snugfit_step_host_seconds_count"), [0.0, 0.0]);
    assert!(!page.0.contains("snugfit_request"), "nobody records requests");
}

#[test]
fn a_bucket_that_left_the_plan_is_shown_only_if_it_was_used() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    model.bucket(Decode, [1, 1, 32]).record_unmeasured();
    drop(model.bucket(Decode, [1, 1, 64]));
    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_bucket_steps_total"), [1.0]);
    assert_eq!(page.value("snugfit_buckets decode"), 0.0);
}

#[test]
fn an_eager_step_has_no_padding_and_no_bucket() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    model.record_miss(Prompt);
    model.record_eager(Step::new(Prompt, [2, 3000, 0]).tokens(3208));

    let page = Page::of(&registry);
    for name in ["steps", "eager_steps", "misses"] {
        assert_eq!(page.values(&format!("snugfit_{name}_total")), [1.0, 0.0], "{name}");
    }
    assert_eq!(page.value("snugfit_real_tokens_total prompt"), 3208.0);
    assert_eq!(page.value("snugfit_padded_tokens_total prompt"), 3208.0);
    assert!(page.values("snugfit_bucket_steps_total").is_empty());
}

#[test]
fn a_step_of_unknown_size_leaves_the_ratio_alone() {
    let (registry, metrics) = setup(Options::default());
    let bucket = metrics.model("m").bucket(Prompt, [1, 128, 0]);
    bucket.record(Step::new(Prompt, [1, 100, 0]));
    bucket.record_unmeasured();

    let page = Page::of(&registry);
    assert_eq!(page.value("snugfit_bucket_steps_total"), 2.0);
    assert_eq!(page.value("snugfit_padded_tokens_total prompt"), 128.0);
    assert!(page.values("snugfit_bucket_real_query_total").is_empty(), "the mean would be wrong");
}

#[test]
fn host_time_bounds_are_inclusive() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    for (blocks, nanos) in [(1, 0), (1, 5_000), (2, 5_001), (2, 20_000_000_000)] {
        let step = Step::new(Decode, [1, 1, 1]).host_time(Duration::from_nanos(nanos));
        model.bucket(Decode, [1, 1, blocks]).record(step);
    }
    let page = Page::of(&registry);
    let up_to = |le| page.value(&format!("snugfit_step_host_seconds_bucket decode le=\"{le}\""));
    assert_eq!(["2e-06", "5e-06", "1e-05", "10", "+Inf"].map(up_to), [1.0, 2.0, 3.0, 3.0, 4.0]);
    assert_eq!(page.value("snugfit_step_host_seconds_sum decode"), 20.000_010_001);
}

#[test]
fn recording_does_not_allocate() {
    let (_registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    let bucket = model.bucket(Decode, [8, 1, 128]);
    let step = Step::new(Decode, [5, 1, 100]).host_time(Duration::from_micros(7));
    let allocations = allocation_counter::measure(|| {
        bucket.record(step);
        model.record_miss(Decode);
        model.record_eager(step);
    });
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn a_large_plan_shows_its_busiest_buckets_and_counts_them_all() {
    let (registry, metrics) = setup(Options::default().max_bucket_series(3));
    let model = metrics.model("m");
    let plan: Vec<_> = (0..100).map(|blocks| model.bucket(Decode, [1, 1, blocks])).collect();
    for (bucket, steps) in [(90, 5), (7, 1), (50, 3), (20, 4)] {
        (0..steps).for_each(|_| plan[bucket].record_unmeasured());
    }
    let page = Page::of(&registry);
    assert_eq!(page.values("snugfit_bucket_steps_total"), [4.0, 3.0, 5.0]);
    assert_eq!(page.value("snugfit_steps_total decode"), 13.0);
    assert_eq!(page.value("snugfit_buckets decode"), 100.0);
}

#[test]
fn plan_swaps_lose_no_step_and_leave_memory_flat() {
    let (registry, metrics) = setup(Options::default().max_bucket_series(101));
    let model = metrics.model("m");
    let kept = model.bucket(Prompt, [1, 128, 0]);
    let mut plan = Vec::new();
    let mut swap = |generation: u32| {
        plan = (0..100).map(|blocks| model.bucket(Decode, [generation, 1, blocks])).collect();
        plan.iter().for_each(|bucket| bucket.record(Step::new(Decode, [1, 1, 0])));
        model.bucket(Prompt, [1, 128, 0]).record_unmeasured();
    };
    let grown = allocation_counter::measure(|| (1..=300).for_each(&mut swap)).bytes_max;
    assert!(grown < 2 << 20, "30,000 buckets came and went, and {grown} bytes were held");

    let page = Page::of(&registry);
    assert_eq!(page.value("snugfit_steps_total decode"), 30_000.0);
    assert_eq!(page.value("snugfit_real_tokens_total decode"), 30_000.0);
    assert_eq!(page.value("snugfit_bucket_steps_total 1x128x0"), 300.0);
    assert_eq!(page.values("snugfit_bucket_steps_total decode").len(), 100);
    assert_eq!(page.values("snugfit_bucket_steps_total \"300x1x").len(), 100);
    drop(kept);
}

#[test]
fn threads_that_record_swap_and_panic_lose_no_count() {
    const THREADS: u32 = 8;
    const STEPS: u32 = 3_000;
    let (registry, metrics) = setup(Options::default().max_bucket_series(8));
    let model = &metrics.model("m");
    thread::scope(|scope| {
        let work = |id| {
            let shared = model.bucket(Decode, [4, 1, 0]);
            for round in 0..STEPS {
                shared.record(Step::new(Decode, [3, 1, 0]));
                model
                    .bucket(Decode, [4, 1, id * STEPS + round])
                    .record(Step::new(Decode, [3, 1, 0]));
                model.record_late_compile(Decode, Duration::from_millis(1));
            }
            let _request = model.requests().enqueue();
            model.time_compile("f", || -> Result<(), ()> { panic!("the compiler crashed") })
        };
        let workers: Vec<_> = (0..THREADS).map(|id| scope.spawn(move || work(id))).collect();
        let mut last = 0.0;
        while !workers.iter().all(|worker| worker.is_finished()) {
            let page = Page::of(&registry);
            let steps = page.value("snugfit_steps_total decode");
            assert!(steps >= last, "a counter went down");
            assert_eq!(page.value("snugfit_real_tokens_total decode"), 3.0 * steps);
            assert_eq!(page.value("snugfit_padded_tokens_total decode"), 4.0 * steps);
            last = steps;
        }
        assert!(workers.into_iter().all(|worker| worker.join().is_err()));
    });
    let page = Page::of(&registry);
    assert_eq!(page.value("snugfit_steps_total decode"), f64::from(2 * THREADS * STEPS));
    assert_eq!(page.value("snugfit_compile_stall_seconds_total decode"), 24.0);
    assert_eq!(page.value("snugfit_requests_total error"), f64::from(THREADS));
}

#[test]
fn the_largest_values_do_not_overflow() {
    let (registry, metrics) = setup(Options::default().max_bucket_series(usize::MAX));
    let model = metrics.model("m");
    let step = Step::new(Prompt, [u32::MAX; 3]).host_time(Duration::MAX);
    for _ in 0..3 {
        model.bucket(Prompt, [u32::MAX; 3]).record(step);
        model.record_eager(step.tokens(u64::MAX));
        model.record_late_compile(Prompt, Duration::MAX);
    }
    assert_eq!(Page::of(&registry).value("snugfit_steps_total prompt"), 6.0);
}

#[test]
fn only_successful_compiles_are_timed() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    assert_eq!(model.time_compile("decode", || Ok::<_, ()>(7)), Ok(7));
    assert_eq!(model.time_compile("decode", || Err::<(), _>("no")), Err("no"));
    let crash = || model.time_compile("decode", || -> Result<(), ()> { panic!("crashed") });
    assert!(catch_unwind(AssertUnwindSafe(crash)).is_err());
    model.record_compile("prompt", Duration::from_secs(140));

    let page = Page::of(&registry);
    assert_eq!(page.value("snugfit_compile_seconds_count decode"), 1.0);
    assert_eq!(page.value("snugfit_compile_seconds_bucket prompt le=\"80\""), 0.0);
    assert_eq!(page.value("snugfit_compile_seconds_bucket prompt le=\"160\""), 1.0);
}

#[test]
fn warm_up_and_late_compiles_are_shown() {
    let (registry, metrics) = setup(Options::default());
    let model = metrics.model("m");
    model.set_warmup_progress(3, 126);
    model.record_late_compile(Prompt, Duration::from_millis(1500));

    let page = Page::of(&registry);
    assert_eq!(page.value("snugfit_warmup_buckets_done"), 3.0);
    assert_eq!(page.value("snugfit_warmup_buckets"), 126.0);
    assert_eq!(page.values("snugfit_compiles_after_warmup_total"), [1.0, 0.0]);
    assert_eq!(page.values("snugfit_compile_stall_seconds_total"), [1.5, 0.0]);
}
