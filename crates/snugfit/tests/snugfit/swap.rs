//! Taking a new plan while serving.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Barrier, Mutex};
use std::thread;

use snugfit::Error;
use snugfit::bucketing::Phase::{Decode, Prompt};
use snugfit::bucketing::{Histogram, Shape};
use snugfit::planner::{Budget, CostModel, Planner};

use crate::support::{Rig, limits, plan};

#[test]
fn steps_go_on_while_a_plan_for_changed_traffic_compiles() {
    // Holds one compile open for as long as the test likes.
    let (hold, gate) = (AtomicBool::new(false), Barrier::new(2));
    let rig = Rig::new(limits(), |_| {
        if hold.swap(false, Relaxed) {
            gate.wait();
            gate.wait();
        }
        Ok(())
    });
    let fit = |traffic: &Histogram| {
        let cost = CostModel::default();
        Planner::new(&limits(), &cost).traffic(traffic).plan(Budget::Buckets(6)).unwrap().plan
    };
    let padded_length = |length| {
        let outcomes = (0..100).map(|_| rig.step(Prompt, 1, length, 0).unwrap());
        let padded = outcomes.inspect(|outcome| assert_eq!(outcome.output as u32, length));
        padded.map(|outcome| outcome.fit.padded().query).max().unwrap()
    };

    rig.runner.warm_up(plan(&[[1, 32, 0]], &[])).run().unwrap();
    assert_eq!(padded_length(30), 32);
    assert_eq!(rig.runner.take_histogram().total(), 100);
    assert_eq!(padded_length(200), 512);

    let next = fit(&rig.runner.take_histogram());
    hold.store(true, Relaxed);
    thread::scope(|scope| {
        scope.spawn(|| rig.runner.warm_up(next).run().unwrap());
        gate.wait();
        let meanwhile = padded_length(200);
        gate.wait();
        assert_eq!(meanwhile, 512);
    });
    assert_eq!(padded_length(200), 208);
    assert_eq!(rig.runner.late_compiles().total.compiled, 0);
    assert_eq!(rig.metric("snugfit_steps_total"), 400.0);
}

#[test]
fn a_failed_warm_up_keeps_the_old_plan_and_resumes_largest_first() {
    let (broken, order) = (AtomicBool::new(false), Mutex::new(Vec::new()));
    let rig = Rig::new(limits(), |bucket| {
        order.lock().unwrap().push(bucket.shape.query);
        let fails = bucket.shape.query == 64 && broken.swap(false, Relaxed);
        if fails { Err("out of memory".into()) } else { Ok(()) }
    });
    let old = plan(&[[1, 512, 0]], &[[1, 1, 8]]);
    let new = plan(&[[1, 32, 0], [1, 64, 0], [1, 128, 0]], &[[1, 1, 8]]);
    rig.runner.warm_up(old.clone()).keep_holes().run().unwrap();

    broken.store(true, Relaxed);
    let error = rig.runner.warm_up(new.clone()).keep_holes().run().unwrap_err();
    assert!(matches!(error, Error::Compile { bucket, .. } if bucket.shape == Shape::new(1, 64, 0)));
    assert_eq!(rig.runner.plan(), old);

    rig.runner.warm_up(new.clone()).keep_holes().run().unwrap();
    assert_eq!(rig.runner.plan(), new);
    assert_eq!(*order.lock().unwrap(), [512, 1, 128, 64, 64, 32]);
}

#[test]
fn swaps_that_fail_and_panic_lose_no_step_and_leak_no_memory() {
    const THREADS: u32 = 4;
    const STEPS: u32 = 1500;
    let (compiles, unreliable) = (AtomicU32::new(0), AtomicBool::new(false));
    let rig = Rig::new(limits(), |_| match compiles.fetch_add(1, Relaxed) % 23 {
        7 if unreliable.load(Relaxed) => Err("refused".into()),
        // Unlike `panic!`, this prints nothing.
        15 if unreliable.load(Relaxed) => resume_unwind(Box::new(())),
        _ => Ok(()),
    });
    let settle = || {
        // Two plans with no bucket in common, so that nothing older is left.
        for query in [513, 514] {
            let only = plan(&[[1, query, 128]], &[[16, 1, 2048 + query]]);
            rig.runner.warm_up(only).run().unwrap();
        }
        rig.device.memory_stats().unwrap().in_use
    };
    let before = settle();

    unreliable.store(true, Relaxed);
    thread::scope(|scope| {
        let rig = &rig;
        for seed in 0..THREADS {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed.into());
                for _ in 0..STEPS {
                    let (rows, length) = (random.u32(1..=16), random.u32(1..=512));
                    let (phase, rows, new) =
                        if random.bool() { (Prompt, 1, length) } else { (Decode, rows, 1) };
                    assert_eq!(
                        rig.step(phase, rows, new, length).unwrap().output as u32,
                        rows * new
                    );
                }
            });
        }
        for threads in [NonZeroUsize::MIN, NonZeroUsize::new(3).unwrap()] {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(threads.get() as u64);
                for _ in 0..100 {
                    let next = plan(&[[1, random.u32(1..512), 64]], &[[random.u32(1..16), 1, 256]]);
                    let swap = || rig.runner.warm_up(next).threads(threads).run();
                    let _ = catch_unwind(AssertUnwindSafe(swap));
                }
            });
        }
    });
    unreliable.store(false, Relaxed);

    assert_eq!(rig.runner.late_compiles().total, Default::default());
    assert_eq!(rig.runner.histogram().total(), u64::from(THREADS * STEPS));
    assert_eq!(rig.metric("snugfit_steps_total"), f64::from(THREADS * STEPS));
    assert_eq!(settle(), before);
}
