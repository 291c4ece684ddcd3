//! Capturing what a test's own thread logs.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that `body` logs at the info level or above.
pub(crate) fn logged(body: impl FnOnce()) -> Vec<String> {
    // One subscriber for all threads: tracing caches per call site whether anyone listens, so a
    // scoped one can miss events that another test's thread reached first.
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing_subscriber::fmt()
            .with_writer(|| ThreadLog)
            .without_time()
            .with_target(false)
            .with_ansi(false)
            .init();
    });
    LOG.take();
    body();
    String::from_utf8(LOG.take()).unwrap().lines().map(|line| line.trim().to_owned()).collect()
}
