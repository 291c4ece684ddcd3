//! Runs a server beside a test, and waits for it however slow the machine is.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(180);

/// Repeats `attempt` until it succeeds. Its last error is the test's failure.
#[track_caller]
pub(crate) fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) => assert!(start.elapsed() < PATIENCE, "gave up waiting: {why}"),
        }
        thread::sleep(Duration::from_millis(100));
    }
}

/// A running program, which is killed if the test leaves it behind.
pub(crate) struct Background {
    child: Child,
    /// Files, unlike pipes, never fill up and block the program.
    output: TempDir,
}

impl Background {
    pub(crate) fn start(command: &mut Command) -> Self {
        let output = tempfile::tempdir().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr"));
        Self { child: command.spawn().unwrap(), output }
    }

    pub(crate) fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub(crate) fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.output.path().join(name)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The address on the first line of standard error that has `marker`.
    pub(crate) fn address(&mut self, marker: &str) -> SocketAddr {
        eventually(|| {
            assert_eq!(self.status(), None, "it ended early: {}", self.stderr());
            let log = self.stderr();
            let line = log.split_inclusive('\n').find(|l| l.contains(marker) && l.ends_with('\n'));
            let mut words = line.unwrap_or_default().split([' ', '=', '/', '\n']);
            words.find_map(|word| word.parse().ok()).ok_or(format!("no address in: {log}"))
        })
    }

    pub(crate) fn send(&mut self, input: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
    }

    pub(crate) fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Sends the signal that Ctrl-C sends.
    #[cfg(unix)]
    pub(crate) fn interrupt(&self) {
        let kill = format!("kill -INT {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().is_ok_and(|end| end.success()));
    }

    /// Waits for the program to end by itself.
    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.status().ok_or("it is still running".into())).code()
    }

    /// Waits for the first line of standard output.
    pub(crate) fn json(&mut self) -> serde_json::Value {
        eventually(|| {
            let (ended, stdout) = (self.status().is_some(), self.stdout());
            assert!(!ended || stdout.ends_with('\n'), "it ended early: {}", self.stderr());
            serde_json::from_str(&stdout).map_err(|error| format!("{error}: {stdout}"))
        })
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // Killing fails only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The metrics page at `address`, in the classic format.
pub(crate) fn scrape(address: SocketAddr) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let reply = io::read_to_string(stream).unwrap();
    reply.split_once("\r\n\r\n").unwrap().1.to_owned()
}
