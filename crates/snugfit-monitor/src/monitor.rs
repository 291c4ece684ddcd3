//! Timed compile scopes and the profiling-run guard.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::{CaptureSwitch, Clock, Counter, Counters, DebugDump, Error, Rank, lock};

/// The part of a model that a compile belongs to. Each has its own total.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Component {
    /// The language model.
    #[default]
    Backbone,
    /// An image or audio encoder.
    Encoder,
}

/// Times compiles, and holds the counters and capture switch of one engine. Share it by reference.
///
/// ```
/// use snugfit_monitor::{Component, Error, Monitor};
///
/// let monitor = Monitor::new();
/// let compile = || monitor.compile(Component::Backbone, "decode", |_| Ok::<_, Error>("a graph"));
/// assert_eq!(compile()?, "a graph");
/// // A run that measures memory must find everything compiled.
/// assert!(monitor.profiling_run(compile).is_err());
/// # Ok::<(), Error>(())
/// ```
pub struct Monitor {
    clock: Box<dyn Clock>,
    dump: DebugDump,
    rank: Rank,
    timing: bool,
    totals: Mutex<Totals>,
    counters: Counters,
    capture: CaptureSwitch,
}

#[derive(Debug, Default)]
struct Totals {
    time: [Duration; 2],
    scopes: u64,
}

impl Monitor {
    /// A monitor on the system's clock, for a single process, with no debug dump.
    pub fn new() -> Self {
        Self {
            clock: Box::new(Instant::now),
            dump: DebugDump::default(),
            rank: Rank::default(),
            timing: true,
            totals: Mutex::default(),
            counters: Counters::default(),
            capture: CaptureSwitch::default(),
        }
    }

    /// Reads the time from `clock`.
    #[must_use]
    pub fn with_clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// Opens `dump` for each compile scope.
    #[must_use]
    pub fn with_dump(self, dump: DebugDump) -> Self {
        Self { dump, ..self }
    }

    /// Sets the rank, which names the dump directory and decides whether times are logged.
    #[must_use]
    pub fn with_rank(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    /// With `false`, compile scopes run their bodies with no totals, log or dump. This is for
    /// modes in which something else does the compiling.
    #[must_use]
    pub fn with_timing(self, timing: bool) -> Self {
        Self { timing, ..self }
    }

    /// Runs a compile. If it succeeds, its time is logged under `name` and added to the
    /// component's total; if it fails or panics, nothing is recorded.
    ///
    /// The time includes opening the debug dump, but not closing it. Scopes may nest or overlap,
    /// and each adds its own time.
    ///
    /// # Errors
    /// What `body` returns, or [`Error::Dump`], in which case `body` has not run.
    pub fn compile<T, F: From<Error>>(
        &self,
        component: Component,
        name: impl fmt::Display,
        body: impl FnOnce(&Scope<'_>) -> Result<T, F>,
    ) -> Result<T, F> {
        let started = self.clock.now();
        let dump = if self.timing { self.dump.open(self.rank)? } else { None };
        let dump_directory = dump.as_ref().map(|dump| dump.directory.as_path());
        let scope = Scope { monitor: self, started, dump_directory };
        let value = body(&scope)?;
        let elapsed = if self.timing { scope.elapsed() } else { Duration::ZERO };
        lock(&self.totals).add(component, elapsed);
        if self.timing && self.rank.logs() {
            tracing::info!(?component, "compiled {name} in {:.2} s", elapsed.as_secs_f64());
        }
        Ok(value)
    }

    /// The time that the component's successful compiles took, added up.
    pub fn compile_time(&self, component: Component) -> Duration {
        lock(&self.totals).time[component as usize]
    }

    /// Runs a pass that must not compile, such as one that measures memory, and logs its time.
    ///
    /// # Errors
    /// What `body` returns. Otherwise [`Error::CompiledWhileProfiling`] if, on any thread,
    /// [`Counter::BackendCompilations`] rose or a [compile scope](Self::compile) succeeded.
    pub fn profiling_run<T, F: From<Error>>(
        &self,
        body: impl FnOnce() -> Result<T, F>,
    ) -> Result<T, F> {
        let compiles =
            || [self.counters.get(Counter::BackendCompilations), lock(&self.totals).scopes];
        let (before, started) = (compiles(), self.clock.now());
        let value = body()?;
        let elapsed = self.clock.now() - started;
        let mut counts = before.into_iter().zip(compiles());
        if let Some((before, after)) = counts.find(|(before, after)| before != after) {
            return Err(Error::CompiledWhileProfiling { before, after }.into());
        }
        if self.rank.logs() {
            tracing::info!("the profiling run took {:.2} s", elapsed.as_secs_f64());
        }
        Ok(value)
    }

    /// The counters, for the compiler back end to raise.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// The capture switch.
    pub fn capture(&self) -> &CaptureSwitch {
        &self.capture
    }
}

impl Totals {
    fn add(&mut self, component: Component, elapsed: Duration) {
        let time = &mut self.time[component as usize];
        *time = time.saturating_add(elapsed);
        self.scopes += 1;
    }
}

impl Default for Monitor {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("rank", &self.rank)
            .field("dump", &self.dump)
            .field("totals", &self.totals)
            .finish_non_exhaustive()
    }
}

/// What the body of a [compile scope](Monitor::compile) can ask about it.
#[derive(Debug)]
pub struct Scope<'a> {
    monitor: &'a Monitor,
    started: Instant,
    dump_directory: Option<&'a Path>,
}

impl Scope<'_> {
    /// The time since this scope began, for timing a stage such as tracing.
    pub fn elapsed(&self) -> Duration {
        self.monitor.clock.now() - self.started
    }

    /// The directory to dump into, if there is a [`DebugDump`].
    pub fn dump_directory(&self) -> Option<&Path> {
        self.dump_directory
    }
}
