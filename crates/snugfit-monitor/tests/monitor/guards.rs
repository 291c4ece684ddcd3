//! Counters, the capture switch and log-once.

use snugfit_monitor::Counter::{GraphsCaptured, GraphsSeen, ModelsSeen};
use snugfit_monitor::{CaptureSwitch, Counter, Counters, Error, LogOnce, Rank};

use crate::Failure;

#[test]
fn counters_are_independent_and_snapshots_subtract() {
    let counters = Counters::default();
    counters.add(GraphsSeen, u64::MAX);
    let before = counters.snapshot();
    for (&counter, events) in Counter::ALL.iter().zip(1..) {
        counters.add(counter, events);
    }
    let risen = counters.snapshot() - before;
    assert!(Counter::ALL.iter().map(|&counter| risen[counter]).eq(1..=16));
}

#[test]
fn expect_reports_the_first_mismatch_among_the_listed_counters() {
    let counters = Counters::default();
    let body = || {
        counters.add(GraphsSeen, 2);
        counters.increment(ModelsSeen);
        Ok::<_, Error>(7)
    };
    assert_eq!(counters.expect(&[(GraphsSeen, 2), (GraphsCaptured, 0)], body).unwrap(), 7);
    let error = counters.expect(&[(GraphsSeen, 1), (ModelsSeen, 0)], body).unwrap_err();
    assert_eq!(
        error.to_string(),
        "num_graphs_seen went from 2 to 4, but was expected to rise by 1"
    );
    let failed = counters.expect::<(), _>(&[(GraphsSeen, 1)], || Err(Failure::Compiler));
    assert!(matches!(failed, Err(Failure::Compiler)));
}

#[test]
fn capture_is_allowed_until_switched_off_and_while_any_guard_lives() {
    let capture = CaptureSwitch::default();
    capture.check().unwrap();
    capture.set(false);
    assert!(matches!(capture.check(), Err(Error::CaptureForbidden)));
    let (first, second) = (capture.allow(), capture.allow());
    drop(first);
    capture.check().unwrap();
    drop(second);
    capture.check().unwrap_err();
    capture.set(true);
    capture.check().unwrap();
}

#[test]
fn log_once_forgets_the_key_seen_longest_ago() {
    let once = LogOnce::default();
    assert!((0..128).all(|key| once.should_log(&key)));
    assert!(!once.should_log(&0));
    assert!(once.should_log(&128));
    assert_eq!([0, 2, 1].map(|key| once.should_log(&key)), [false, false, true]);
}

#[test]
fn log_once_is_silent_after_the_first_rank_of_a_node() {
    assert!(!LogOnce::for_rank(Rank { local: 1, ..Rank::default() }).should_log("message"));
    assert!(LogOnce::for_rank(Rank { worker: 8, ..Rank::default() }).should_log("message"));
}
