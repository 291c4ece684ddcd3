//! Timed compile scopes and the profiling run, on a clock that the tests move.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use snugfit_monitor::Component::{Backbone, Encoder};
use snugfit_monitor::{Counter, Error, Monitor, Rank};

use crate::log::logged;
use crate::{Failure, crash, panics};

#[derive(Clone)]
pub(crate) struct Time(Arc<Mutex<Instant>>);

impl Time {
    pub(crate) fn pass(&self, seconds: u64) -> Result<(), Failure> {
        *self.0.lock().unwrap() += Duration::from_secs(seconds);
        Ok(())
    }
}

pub(crate) fn monitor() -> (Monitor, Time) {
    let time = Time(Arc::new(Mutex::new(Instant::now())));
    let clock = time.clone();
    (Monitor::new().with_clock(move || *clock.0.lock().unwrap()), time)
}

pub(crate) fn totals(monitor: &Monitor) -> [u64; 2] {
    [Backbone, Encoder].map(|component| monitor.compile_time(component).as_secs())
}

#[test]
fn each_component_has_its_own_total() {
    let (monitor, time) = monitor();
    let log = logged(|| {
        for (component, seconds) in [(Backbone, 2), (Encoder, 5), (Backbone, 1)] {
            monitor.compile(component, "a graph", |_| time.pass(seconds)).unwrap();
        }
    });
    assert_eq!(totals(&monitor), [3, 5]);
    assert_eq!((log.len(), &*log[1]), (3, "INFO compiled a graph in 5.00 s component=Encoder"));
}

#[test]
fn a_nested_scope_leaves_the_outer_start_alone() {
    let (monitor, time) = monitor();
    let elapsed = monitor.compile(Backbone, "outer", |outer| {
        time.pass(1)?;
        monitor.compile(Encoder, "inner", |_| time.pass(2))?;
        Ok::<_, Failure>(outer.elapsed().as_secs())
    });
    assert_eq!((elapsed.unwrap(), totals(&monitor)), (3, [3, 2]));
}

#[test]
fn a_failure_or_panic_records_nothing() {
    let (monitor, time) = monitor();
    let log = logged(|| {
        let failed =
            monitor.compile(Backbone, "", |_| time.pass(1).and(Err::<(), _>(Failure::Compiler)));
        assert!(matches!(failed, Err(Failure::Compiler)));
        assert!(panics(|| monitor.compile(Backbone, "", |_| time.pass(1).map(|()| crash::<()>()))));
    });
    assert_eq!((totals(&monitor), log), ([0, 0], vec![]));
}

#[test]
fn without_timing_a_scope_only_runs_its_body() {
    let (monitor, time) = monitor();
    let monitor = monitor.with_timing(false);
    let log = logged(|| {
        assert_eq!(monitor.compile(Backbone, "", |_| time.pass(1).and(Ok(7))).unwrap(), 7)
    });
    assert_eq!((totals(&monitor), log), ([0, 0], vec![]));
}

#[test]
fn only_the_first_rank_of_a_node_logs() {
    let (monitor, time) = monitor();
    let monitor = monitor.with_rank(Rank { local: 1, ..Rank::default() });
    let log = logged(|| {
        monitor.compile(Backbone, "", |_| time.pass(1)).unwrap();
        monitor.profiling_run(|| time.pass(1)).unwrap();
    });
    assert_eq!((totals(&monitor), log), ([1, 0], vec![]));
}

#[test]
fn a_clean_profiling_run_logs_its_time() {
    let (monitor, time) = monitor();
    let log = logged(|| monitor.profiling_run(|| time.pass(4)).unwrap());
    assert_eq!(log, ["INFO the profiling run took 4.00 s"]);
}

#[test]
fn a_profiling_run_that_compiles_fails_unless_it_has_its_own_error() {
    let (monitor, time) = monitor();
    let counted = |result: Result<(), Failure>| {
        monitor.counters().add(Counter::BackendCompilations, 2);
        result
    };
    let counts = |result| match result {
        Err(Failure::Monitor(Error::CompiledWhileProfiling { before, after })) => (before, after),
        other => panic!("{other:?}"),
    };
    let log = logged(|| {
        let failed = monitor.profiling_run(|| counted(Err(Failure::Compiler)));
        assert!(matches!(failed, Err(Failure::Compiler)));
        assert_eq!(counts(monitor.profiling_run(|| counted(Ok(())))), (2, 4));
    });
    assert_eq!(log, [""; 0]);
    assert_eq!(
        counts(monitor.profiling_run(|| monitor.compile(Encoder, "", |_| time.pass(1)))),
        (0, 1)
    );
}
