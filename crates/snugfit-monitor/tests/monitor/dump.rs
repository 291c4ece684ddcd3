//! The debug dump around a compile scope.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::{fs, io};

use snugfit_monitor::Component::Backbone;
use snugfit_monitor::{DebugDump, DumpSink, Error, Monitor, Rank};

use crate::log::logged;
use crate::scopes::{Time, monitor, totals};
use crate::{Failure, crash, panics};

type Outcome = fn() -> io::Result<()>;

const WORKS: Outcome = || Ok(());
const FAILS: Outcome = || Err(io::Error::other("disk full"));

/// Takes 10 seconds to open and 100 to close.
struct Sink {
    open: Outcome,
    close: Outcome,
    time: Time,
    calls: Sender<&'static str>,
}

impl DumpSink for Sink {
    fn open(&self, directory: &Path) -> io::Result<()> {
        assert!(directory.is_dir());
        self.calls.send("open").unwrap();
        self.time.pass(10).unwrap();
        (self.open)()
    }

    fn close(&self, _: &Path) -> io::Result<()> {
        self.calls.send("close").unwrap();
        self.time.pass(100).unwrap();
        (self.close)()
    }
}

fn dumping(base: &Path, open: Outcome, close: Outcome) -> (Monitor, Receiver<&'static str>) {
    let ((monitor, time), (calls, received)) = (monitor(), channel());
    (monitor.with_dump(DebugDump::new(base).with_sink(Sink { open, close, time, calls })), received)
}

fn directory(monitor: &Monitor) -> Result<Option<PathBuf>, Error> {
    monitor.compile(Backbone, "", |scope| Ok(scope.dump_directory().map(Path::to_owned)))
}

#[test]
fn each_rank_gets_a_directory_whose_files_are_kept() {
    let base = tempfile::tempdir().unwrap();
    let (monitor, calls) = dumping(&base.path().join("a/b"), WORKS, WORKS);
    let monitor = monitor.with_rank(Rank { worker: 3, data_parallel: 1, local: 0 });
    let file = directory(&monitor).unwrap().unwrap().join("graph.txt");
    fs::write(&file, "").unwrap();
    directory(&monitor).unwrap();
    assert!(base.path().join("a/b/rank_3_dp_1/graph.txt").exists());
    assert!(calls.try_iter().eq(["open", "close", "open", "close"]));
    assert_eq!(totals(&monitor), [20, 0], "opening is timed and closing is not");
}

#[test]
fn a_dump_that_cannot_open_keeps_the_body_from_running() {
    let base = tempfile::tempdir().unwrap();
    let file = base.path().join("file");
    fs::write(&file, "").unwrap();
    for (base, open, expected) in [(base.path(), FAILS, &["open"][..]), (&file, WORKS, &[])] {
        let (monitor, calls) = dumping(base, open, WORKS);
        let result = monitor.compile::<(), _>(Backbone, "", |_| panic!("the body ran"));
        assert!(
            matches!(result, Err(Error::Dump { directory, .. }) if directory.starts_with(base))
        );
        assert_eq!(calls.try_iter().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn trouble_in_closing_changes_no_outcome() {
    let base = tempfile::tempdir().unwrap();
    for close in [FAILS, crash] {
        let (monitor, calls) = dumping(base.path(), WORKS, close);
        let log = logged(|| {
            assert_eq!(monitor.compile(Backbone, "", |_| Ok::<_, Error>(7)).unwrap(), 7);
            let failed = monitor.compile::<(), _>(Backbone, "", |_| Err(Failure::Compiler));
            assert!(matches!(failed, Err(Failure::Compiler)));
            assert!(panics(|| monitor.compile::<(), Error>(Backbone, "", |_| crash())));
        });
        assert_eq!(calls.try_iter().filter(|&call| call == "close").count(), 3);
        assert_eq!(log.iter().filter(|line| line.starts_with("WARN cannot close")).count(), 3);
    }
}

#[test]
fn the_variable_overrides_the_configured_base_with_a_warning() {
    let root = tempfile::tempdir().unwrap();
    let [configured, set] = ["configured", "set"].map(|name| root.path().join(name));
    let resolve = |dump: DebugDump, value: &Path| {
        let mut monitor = Monitor::new();
        let vars = [("HOME", root.path()), ("VLLM_DEBUG_DUMP_PATH", value)];
        let log = logged(|| monitor = Monitor::new().with_dump(dump.with_vars(vars)));
        (directory(&monitor).unwrap().map(|path| path.parent().unwrap().to_owned()), log.len())
    };
    assert_eq!(resolve(DebugDump::new(&configured), &set), (Some(set.clone()), 1));
    assert_eq!(resolve(DebugDump::default(), &set), (Some(set), 0));
    assert_eq!(resolve(DebugDump::new(&configured), Path::new("")), (Some(configured), 0));
    assert_eq!(resolve(DebugDump::default(), Path::new("")), (None, 0));
}

#[test]
fn nothing_is_dumped_without_timing() {
    let base = tempfile::tempdir().unwrap();
    let (monitor, calls) = dumping(base.path(), WORKS, WORKS);
    assert_eq!(directory(&monitor.with_timing(false)).unwrap(), None);
    assert_eq!((calls.try_iter().count(), fs::read_dir(&base).unwrap().count()), (0, 0));
}
