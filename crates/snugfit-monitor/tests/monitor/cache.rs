//! Look-up, single compiles, sealing and dropping shapes.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use snugfit_monitor::{Error, LatePolicy, Origin};

use crate::log::logged;
use crate::{Cache, Failure, compile, crash, fail, never, panics};

#[test]
fn a_shape_is_compiled_once_and_then_hit() {
    let cache = Cache::new();
    assert!(cache.get(&3).is_none());
    assert!(matches!(cache.get_or_compile(&3, compile).unwrap().origin(), Origin::Compiled(_)));
    let hit = cache.get_or_compile(&3, never).unwrap();
    assert_eq!((*hit, hit.origin(), cache.len()), (30, Origin::Hit, 1));
    assert_eq!(cache.late_compiles().total.compiled, 0);
}

#[test]
fn a_hit_does_not_allocate() {
    let cache = Cache::new();
    cache.warm_up(0..100).run(compile).unwrap();
    let allocations = allocation_counter::measure(|| {
        for shape in 0..100 {
            assert_eq!(*cache.get_or_compile(&shape, never).unwrap(), shape * 10);
        }
    });
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn callers_of_a_cold_shape_share_one_compile_while_others_are_served() {
    let cache = Cache::new();
    cache.warm_up([1]).run(compile).unwrap();
    let (compiles, gate) = (AtomicU32::new(0), Barrier::new(2));
    let slow = |shape: &u32| {
        compiles.fetch_add(1, Ordering::Relaxed);
        gate.wait();
        gate.wait();
        compile(shape)
    };
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(*cache.get_or_compile(&2, slow).unwrap(), 20));
        }
        gate.wait();
        assert_eq!(*cache.get_or_compile(&1, never).unwrap(), 10);
        assert_eq!(*cache.get_or_compile(&3, compile).unwrap(), 30);
        gate.wait();
    });
    assert_eq!(compiles.into_inner(), 1);
}

#[test]
fn a_failed_or_panicked_compile_can_be_retried() {
    let cache = Cache::new();
    assert!(matches!(cache.get_or_compile(&1, fail), Err(Failure::Compiler)));
    assert!(panics(|| cache.get_or_compile::<Failure>(&1, |_| crash())));
    assert!(cache.is_empty() && cache.compiling().is_empty());
    assert_eq!(*cache.get_or_compile(&1, compile).unwrap(), 10);
}

#[test]
fn a_late_compile_is_counted_with_its_shape_and_stall() {
    let cache = Cache::new();
    cache.seal(LatePolicy::Warn);
    let pause = Duration::from_millis(2);
    let slow = |shape: &u32| {
        thread::sleep(pause);
        compile(shape)
    };
    let Origin::Late(stall) = cache.get_or_compile(&7, slow).unwrap().origin() else {
        panic!("the compile was not reported as late")
    };
    cache.get_or_compile(&7, never).unwrap();
    cache.get_or_compile(&8, fail).unwrap_err();
    let late = cache.late_compiles();
    assert!(stall >= pause);
    assert_eq!((late.by_shape[&7].compiled, late.by_shape[&7].stall), (1, stall));
    assert_eq!((late.total.compiled, late.total.failed, late.by_shape[&8].failed), (1, 1, 1));
}

#[test]
fn only_a_late_compile_is_warned_about() {
    let cache = Cache::new();
    let log = logged(|| {
        cache.get_or_compile(&6, compile).unwrap();
        cache.seal(LatePolicy::Warn);
        cache.get_or_compile(&7, compile).unwrap();
        cache.get_or_compile(&7, never).unwrap();
    });
    assert!(
        matches!(&log[..], [line] if line.starts_with("WARN compile after warm-up shape=7 stall=")),
        "{log:?}"
    );
}

#[test]
fn a_strict_cache_refuses_and_counts_a_cold_shape() {
    let cache = Cache::new();
    cache.seal(LatePolicy::Fail);
    let error = cache.get_or_compile(&7, never).unwrap_err();
    assert!(error.to_string().starts_with("shape 7 was not warmed up"), "{error}");
    assert_eq!(cache.late_compiles().by_shape[&7].refused, 1);
}

#[test]
fn the_record_of_late_shapes_is_bounded_but_the_total_is_exact() {
    let cache = Cache::new();
    cache.seal(LatePolicy::Fail);
    for shape in (0..2000).chain([0]) {
        cache.get_or_compile(&shape, never).unwrap_err();
    }
    let late = cache.late_compiles();
    assert_eq!(
        (late.by_shape.len(), late.total.refused, late.by_shape[&0].refused),
        (1024, 2001, 2)
    );
}

#[test]
fn a_dropped_shape_lives_until_its_step_ends() {
    let cache = Cache::new();
    cache.warm_up(0..50).run(compile).unwrap();
    let running = cache.get(&7).unwrap();
    let executable = Arc::downgrade(&running.to_arc());
    assert_eq!(cache.retain(|shape| shape % 2 == 0).len(), 25);
    assert_eq!((cache.len(), cache.shapes().len(), *running), (25, 25, 70));
    assert!((0..50).all(|shape| cache.get(&shape).is_some() == (shape % 2 == 0)));
    drop(running);
    assert!(executable.upgrade().is_none());
}

#[test]
fn a_compile_may_use_other_shapes_but_not_its_own() {
    let cache = Cache::new();
    let from = |other| cache.get_or_compile(&other, compile).map(|executable| *executable + 1);
    assert_eq!(*cache.get_or_compile(&1, |_| from(2)).unwrap(), 21);
    let cycle = cache.get_or_compile(&3, |_| from(3));
    assert!(matches!(cycle, Err(Failure::Monitor(Error::Cycle { .. }))));
}

#[test]
fn two_compiles_that_need_each_other_do_not_deadlock() {
    let (cache, both_compiling) = (Cache::new(), Barrier::new(2));
    let needs = |shape, other| {
        let result = cache.get_or_compile(&shape, |_| {
            both_compiling.wait();
            cache.get_or_compile(&other, compile).map(|executable| *executable)
        });
        matches!(result, Err(Failure::Monitor(Error::Cycle { .. })))
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| needs(2, 1));
        assert_ne!(needs(1, 2), other.join().unwrap(), "exactly one side is refused");
    });
}
