//! The cache under many threads, with compiles that fail and panic and a plan that keeps changing.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use snugfit_monitor::{LatePolicy, Origin, ShapeCache};

use crate::{Cache, Failure, compile, crash, never, panics};

const SHAPES: usize = 48;

#[derive(Debug)]
struct Executable {
    shape: usize,
    _alive: Arc<()>,
}

#[derive(Default)]
struct Tally {
    succeeded: AtomicU64,
    failed: AtomicU64,
}

struct Compiler {
    busy: [AtomicBool; SHAPES],
    /// Set if two threads ever compile one shape at once.
    overlapped: AtomicBool,
    alive: Arc<()>,
}

impl Compiler {
    /// Fails one time in five, and panics as often.
    fn compile(&self, shape: usize, tally: &Tally) -> Result<Executable, Failure> {
        self.overlapped.fetch_or(self.busy[shape].swap(true, SeqCst), SeqCst);
        thread::yield_now();
        self.busy[shape].store(false, SeqCst);
        let so_far = tally.succeeded.load(SeqCst) + tally.failed.load(SeqCst);
        let luck = fastrand::Rng::with_seed(so_far).u8(..5);
        if luck < 2 { &tally.failed } else { &tally.succeeded }.fetch_add(1, SeqCst);
        match luck {
            0 => Err(Failure::Compiler),
            1 => crash(),
            _ => Ok(Executable { shape, _alive: Arc::clone(&self.alive) }),
        }
    }
}

fn storm() {
    let cache = ShapeCache::new();
    cache.seal(LatePolicy::Warn);
    let compiler = Compiler {
        busy: std::array::from_fn(|_| AtomicBool::new(false)),
        overlapped: AtomicBool::new(false),
        alive: Arc::new(()),
    };
    let (late, planned) = (Tally::default(), Tally::default());
    let [told_late, wrong, dropped] = [0; 3].map(AtomicU64::new);

    let serve = |shape| {
        if let Ok(cached) = cache.get_or_compile(&shape, |&shape| compiler.compile(shape, &late)) {
            told_late.fetch_add(matches!(cached.origin(), Origin::Late(_)).into(), SeqCst);
            wrong.fetch_add((cached.shape != shape).into(), SeqCst);
        }
    };
    let change_plan = |first: usize| {
        let plan = (first % 3..SHAPES).step_by(3);
        dropped.fetch_add(cache.retain(|shape| shape % 3 == first % 3).len() as u64, SeqCst);
        let threads = NonZeroUsize::new(3).unwrap();
        cache.warm_up(plan).run_parallel(threads, |&shape| compiler.compile(shape, &planned))
    };
    thread::scope(|scope| {
        for seed in 0..12 {
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                for step in 0..1500 {
                    let shape = rng.usize(..SHAPES);
                    if step % 100 == 99 {
                        panics(|| change_plan(shape))
                    } else {
                        panics(|| serve(shape))
                    };
                }
            });
        }
    });

    let counted = cache.late_compiles();
    let [succeeded, failed] = [late.succeeded, late.failed].map(AtomicU64::into_inner);
    assert!(succeeded > 100 && failed > 100, "the storm was too mild: {counted:?}");
    assert_eq!((counted.total.compiled, counted.total.failed), (succeeded, failed));
    assert_eq!(counted.by_shape.values().map(|count| count.compiled).sum::<u64>(), succeeded);
    assert_eq!((told_late.into_inner(), wrong.into_inner()), (succeeded, 0));
    assert!(!compiler.overlapped.into_inner());

    // Each executable was dropped from the cache once or is still in it, and none has leaked.
    let kept = succeeded + planned.succeeded.into_inner() - dropped.into_inner();
    assert_eq!(
        [cache.len(), cache.shapes().len(), Arc::strong_count(&compiler.alive) - 1],
        [kept as usize; 3]
    );

    assert!(cache.compiling().is_empty());
    let reliable = |&shape: &usize| Ok::<_, Failure>(Executable { shape, _alive: Arc::new(()) });
    cache.warm_up(0..SHAPES).run(reliable).unwrap();
    assert_eq!(cache.len(), SHAPES);
}

#[test]
fn a_storm_leaves_no_deadlock_lost_count_or_poisoned_state() {
    let (alive, ended) = mpsc::channel::<()>();
    let storm = thread::spawn(move || {
        let _alive = alive;
        storm();
    });
    let waited = ended.recv_timeout(Duration::from_secs(120));
    assert_eq!(waited, Err(mpsc::RecvTimeoutError::Disconnected), "deadlock");
    storm.join().unwrap();
}

#[test]
fn a_warm_shape_is_never_missed_while_the_cache_grows_and_shrinks() {
    let cache = Cache::new();
    cache.warm_up(0..8).run(compile).unwrap();
    thread::scope(|scope| {
        let planner = scope.spawn(|| {
            for _ in 0..5 {
                cache.warm_up(8..2000).run(compile).unwrap();
                cache.retain(|&shape| shape < 8);
            }
        });
        for shape in (0..8).cycle().take_while(|_| !planner.is_finished()) {
            assert_eq!(*cache.get(&shape).unwrap(), *cache.get_or_compile(&shape, never).unwrap());
        }
    });
    assert_eq!(cache.len(), 8);
}
