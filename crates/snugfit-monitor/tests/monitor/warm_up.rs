//! Order, progress and failure of warm-ups.

use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use snugfit_monitor::{LatePolicy, ShapeCache, Stage};

use crate::{Cache, Failure, compile, crash, fail, never, panics};

const FOUR: NonZeroUsize = NonZeroUsize::new(4).unwrap();

#[test]
fn goes_largest_first_and_skips_what_is_cached_or_repeated() {
    let cache = Cache::new();
    cache.warm_up([4]).run(compile).unwrap();
    let mut events = Vec::new();
    let summary = cache
        .warm_up([2, 8, 4, 2])
        .on_progress(|p| {
            events.push((*p.shape, matches!(p.stage, Stage::Started(_)), p.done, p.total))
        })
        .run(compile)
        .unwrap();
    assert_eq!(events, [(8, true, 1, 3), (8, false, 2, 3), (2, true, 2, 3), (2, false, 3, 3)]);
    assert_eq!((summary.compiled, summary.reused), (2, 1));
}

#[test]
fn takes_the_callers_sizes_and_executables_that_cannot_leave_the_thread() {
    let cache = ShapeCache::new();
    let mut order = Vec::new();
    let warm_up = cache.warm_up_by_size([(4, 1), (1, 64), (2, 8)], |(batch, query)| batch * query);
    let compile = |&shape: &(u32, u32)| {
        order.push(shape);
        Ok::<_, Failure>(Rc::new(shape))
    };
    warm_up.run(compile).unwrap();
    assert_eq!(order, [(1, 64), (2, 8), (4, 1)]);
}

#[test]
fn a_slow_compile_shows_its_shape_and_elapsed_time_while_it_runs() {
    let (cache, gate) = (Cache::new(), Barrier::new(2));
    let pause = Duration::from_millis(2);
    let stuck = |shape: &u32| {
        gate.wait();
        gate.wait();
        compile(shape)
    };
    // The callback runs while the compile is stuck, and is what releases it.
    let mut seen = None;
    let warm_up = cache.warm_up([9]).on_progress(|progress| {
        if let Stage::Started(at) = progress.stage {
            gate.wait();
            thread::sleep(pause);
            seen = Some((*progress.shape, at.elapsed(), cache.compiling()));
            gate.wait();
        }
    });
    warm_up.run_parallel(FOUR, stuck).unwrap();
    let (shape, elapsed, compiling) = seen.unwrap();
    assert!(shape == 9 && elapsed >= pause);
    assert!(matches!(compiling[..], [(9, elapsed)] if elapsed >= pause));
}

#[test]
fn parallel_compiles_overlap() {
    let (cache, all_four) = (Cache::new(), Barrier::new(4));
    let together = |shape: &u32| {
        all_four.wait();
        compile(shape)
    };
    let mut done = 0;
    let warm_up = cache.warm_up(0..12).on_progress(|progress| done = progress.done);
    assert_eq!(warm_up.run_parallel(FOUR, together).unwrap().compiled, 12);
    assert_eq!((done, cache.len()), (12, 12));
}

#[test]
fn a_failure_names_its_shape_stops_the_rest_and_can_be_resumed() {
    let cache = Cache::new();
    let mut last = None;
    let result = cache
        .warm_up(1..=5)
        .on_progress(|progress| last = Some((*progress.shape, progress.stage)))
        .run(|shape| if *shape == 3 { fail(shape) } else { compile(shape) });
    assert!(matches!(result, Err(Failure::Compiler)));
    assert!(matches!(last, Some((3, Stage::Failed(_)))));
    let summary = cache.warm_up(1..=5).run(compile).unwrap();
    assert_eq!((summary.compiled, summary.reused), (3, 2));
}

#[test]
fn a_parallel_failure_or_panic_reaches_the_caller() {
    let cache = Cache::new();
    assert!(matches!(cache.warm_up(0..99).run_parallel(FOUR, fail), Err(Failure::Compiler)));
    assert!(panics(|| cache.warm_up(0..99).run_parallel::<Failure>(FOUR, |_| crash())));
    assert!(panics(|| cache.warm_up(0..99).on_progress(|_| crash()).run_parallel(FOUR, compile)));
    cache.warm_up(0..99).run_parallel(FOUR, compile).unwrap();
    assert_eq!(cache.len(), 99);
}

#[test]
fn a_sealed_cache_takes_a_new_plan_without_counting_it_as_late() {
    let cache = Cache::new();
    cache.warm_up([1, 2]).run(compile).unwrap();
    cache.seal(LatePolicy::Fail);
    thread::scope(|scope| {
        scope.spawn(|| cache.warm_up([2, 3]).run(compile).unwrap());
        assert_eq!(*cache.get_or_compile(&1, never).unwrap(), 10);
    });
    cache.retain(|shape| [2, 3].contains(shape));
    assert_eq!(*cache.get_or_compile(&3, never).unwrap(), 30);
    assert!(cache.is_sealed() && cache.get(&1).is_none());
    assert!(cache.late_compiles().by_shape.is_empty());
}
