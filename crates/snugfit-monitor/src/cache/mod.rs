//! The per-shape cache: look-up, compiling each shape once, sealing and dropping shapes.

mod cached;
mod late;
mod table;
mod warm_up;

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;

pub use self::cached::{Cached, Origin};
pub use self::late::{LateCompiles, LateCount, LatePolicy};
use self::table::Table;
pub use self::warm_up::{Progress, Stage, WarmUp, WarmUpSummary};
use crate::{Error, lock};

/// One executable `E` for each shape `K`, shared between threads.
///
/// [Warm it up](Self::warm_up), [seal](Self::seal) it, then serve through
/// [`get_or_compile`](Self::get_or_compile). A hit takes no lock, writes to no memory that other
/// readers use and, after a thread's first look-up, does not allocate.
///
/// To change plans while serving, warm up the new shapes from another thread, switch to them, and
/// [`retain`](Self::retain) only those. A warm-up never counts as late.
///
/// `E` need not be `Send` or `Sync` unless the cache is shared.
pub struct ShapeCache<K, E> {
    table: ArcSwap<Table<K, E>>,
    /// Also serialises changes to the table. Never held while a caller's closure runs.
    state: Mutex<State<K>>,
    compile_ended: Condvar,
}

struct State<K> {
    len: usize,
    sealed: Option<LatePolicy>,
    compiling: HashMap<K, (ThreadId, Instant)>,
    waiting: HashMap<ThreadId, K>,
    late: LateCompiles<K>,
}

/// Why a shape is wanted, which decides whether compiling it is late.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    WarmUp,
    Serving,
}

impl<K, E> ShapeCache<K, E> {
    /// An empty cache, not sealed.
    pub fn new() -> Self {
        Self {
            table: ArcSwap::from_pointee(Table::with_room_for(0)),
            state: Mutex::new(State {
                len: 0,
                sealed: None,
                compiling: HashMap::new(),
                waiting: HashMap::new(),
                late: LateCompiles::default(),
            }),
            compile_ended: Condvar::new(),
        }
    }

    /// Ends warm-up: from now on, a shape that serving has to compile is late.
    ///
    /// Sealing again changes the policy and keeps the counts.
    pub fn seal(&self, policy: LatePolicy) {
        lock(&self.state).sealed = Some(policy);
    }

    /// Whether [`seal`](Self::seal) has been called.
    pub fn is_sealed(&self) -> bool {
        lock(&self.state).sealed.is_some()
    }

    /// The number of cached shapes.
    pub fn len(&self) -> usize {
        lock(&self.state).len
    }

    /// Whether no shape is cached.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K: Clone + Eq + Hash + Debug, E> ShapeCache<K, E> {
    /// The shape's executable, if it is cached. Never waits.
    #[inline]
    pub fn get(&self, shape: &K) -> Option<Cached<K, E>> {
        let table = self.table.load();
        let slot = table.find(shape).ok()?;
        Some(Cached { table, slot, origin: Origin::Hit })
    }

    /// The shape's executable, compiled on this thread if need be.
    ///
    /// Of several callers that want one cold shape, one compiles and the others wait; callers of
    /// other shapes are not held up. If the compile fails or panics, nothing is cached and the
    /// next caller tries again.
    ///
    /// # Errors
    /// What `compile` returns; [`Error::NotWarmedUp`] under [`LatePolicy::Fail`]; or
    /// [`Error::Cycle`] if waiting would never end.
    #[inline]
    pub fn get_or_compile<F: From<Error>>(
        &self,
        shape: &K,
        compile: impl FnOnce(&K) -> Result<E, F>,
    ) -> Result<Cached<K, E>, F> {
        match self.get(shape) {
            Some(cached) => Ok(cached),
            None => self.compile_once(shape, Purpose::Serving, compile),
        }
    }

    /// Drops the shapes that `keep` rejects, and returns them.
    ///
    /// Steps that are running one of them finish undisturbed. An executable is freed once the
    /// returned `Arc` and the [`Cached`] handles taken before this call are gone.
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) -> Vec<(K, Arc<E>)> {
        let unwanted: HashSet<K> = self.shapes().into_iter().filter(|shape| !keep(shape)).collect();
        let mut state = lock(&self.state);
        let old = self.table.load_full();
        let dropped: Vec<_> =
            old.entries().filter(|(shape, _)| unwanted.contains(shape)).cloned().collect();
        let len = state.len - dropped.len();
        self.table.store(Arc::new(old.rebuilt(len, |shape| !unwanted.contains(shape))));
        state.len = len;
        dropped
    }

    /// The cached shapes, in no particular order.
    pub fn shapes(&self) -> Vec<K> {
        self.table.load().entries().map(|(shape, _)| shape.clone()).collect()
    }

    /// The shapes being compiled right now and for how long so far, longest first.
    ///
    /// Poll this from another thread to show that a compile of several minutes is still going.
    pub fn compiling(&self) -> Vec<(K, Duration)> {
        let now = Instant::now();
        let mut compiling: Vec<_> = lock(&self.state)
            .compiling
            .iter()
            .map(|(shape, &(_, started))| (shape.clone(), now - started))
            .collect();
        compiling.sort_by_key(|&(_, elapsed)| std::cmp::Reverse(elapsed));
        compiling
    }

    /// What was needed since the cache was sealed, but had not been warmed up.
    pub fn late_compiles(&self) -> LateCompiles<K> {
        lock(&self.state).late.clone()
    }

    #[cold]
    fn compile_once<F: From<Error>>(
        &self,
        shape: &K,
        purpose: Purpose,
        compile: impl FnOnce(&K) -> Result<E, F>,
    ) -> Result<Cached<K, E>, F> {
        match self.claim(shape, purpose)? {
            Claim::Ready(cached) => Ok(cached),
            Claim::Ours(turn) => Ok(turn.complete(compile(shape)?)),
        }
    }

    /// Waits until the shape is either cached or this thread's to compile.
    fn claim<'a>(&'a self, shape: &'a K, purpose: Purpose) -> Result<Claim<'a, K, E>, Error> {
        let (asked, thread) = (Instant::now(), thread::current().id());
        let mut state = lock(&self.state);
        let mut origin = Origin::Hit;
        while state.compiling.contains_key(shape) && self.get(shape).is_none() {
            if state.is_held_up_by(shape, thread) {
                return Err(Error::Cycle { shape: format!("{shape:?}") });
            }
            state.waiting.insert(thread, shape.clone());
            state = self.compile_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting.remove(&thread);
            origin = Origin::Waited(asked.elapsed());
        }
        if let Some(cached) = self.get(shape) {
            return Ok(Claim::Ready(Cached { origin, ..cached }));
        }
        let policy = state.sealed.filter(|_| purpose == Purpose::Serving);
        if policy == Some(LatePolicy::Fail) {
            state.late.record(shape, |count| count.refused += 1);
            return Err(Error::NotWarmedUp { shape: format!("{shape:?}") });
        }
        state.compiling.insert(shape.clone(), (thread, Instant::now()));
        Ok(Claim::Ours(Turn { cache: self, shape, asked, late: policy.is_some(), stall: None }))
    }
}

impl<K: Eq + Hash> State<K> {
    /// Whether the shape's compile is running on `thread`, or waits for one that is.
    fn is_held_up_by(&self, shape: &K, thread: ThreadId) -> bool {
        let compiler = |shape: &K| self.compiling.get(shape).map(|&(thread, _)| thread);
        // The chain ends, because the wait that would have closed a loop was refused.
        std::iter::successors(compiler(shape), |thread| compiler(self.waiting.get(thread)?))
            .any(|blocker| blocker == thread)
    }
}

enum Claim<'a, K: Clone + Eq + Hash + Debug, E> {
    Ready(Cached<K, E>),
    Ours(Turn<'a, K, E>),
}

/// A thread's turn to compile a shape. Dropping it wakes the waiters, however the compile ended.
struct Turn<'a, K: Clone + Eq + Hash + Debug, E> {
    cache: &'a ShapeCache<K, E>,
    shape: &'a K,
    asked: Instant,
    late: bool,
    /// Set when the compile has succeeded.
    stall: Option<Duration>,
}

impl<K: Clone + Eq + Hash + Debug, E> Turn<'_, K, E> {
    fn complete(mut self, executable: E) -> Cached<K, E> {
        let cache = self.cache;
        let mut state = lock(&cache.state);
        let len = state.len + 1;
        let mut table = cache.table.load();
        if !table.has_room_for(len) {
            cache.table.store(Arc::new(table.rebuilt(len, |_| true)));
            table = cache.table.load();
        }
        let slot = table.insert(self.shape.clone(), Arc::new(executable));
        state.len = len;
        let stall = *self.stall.insert(self.asked.elapsed());
        let origin = if self.late { Origin::Late(stall) } else { Origin::Compiled(stall) };
        Cached { table, slot, origin }
    }
}

impl<K: Clone + Eq + Hash + Debug, E> Drop for Turn<'_, K, E> {
    fn drop(&mut self) {
        let succeeded = self.stall.is_some();
        let stall = self.stall.unwrap_or_else(|| self.asked.elapsed());
        let mut state = lock(&self.cache.state);
        state.compiling.remove(self.shape);
        if self.late {
            state.late.record(self.shape, |count| {
                *if succeeded { &mut count.compiled } else { &mut count.failed } += 1;
                count.stall = count.stall.saturating_add(stall);
            });
        }
        drop(state);
        self.cache.compile_ended.notify_all();
        if self.late {
            tracing::warn!(shape = ?self.shape, ?stall, succeeded, "compile after warm-up");
        }
    }
}

impl<K, E> Default for ShapeCache<K, E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, E> Debug for ShapeCache<K, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShapeCache")
            .field("len", &self.len())
            .field("sealed", &self.is_sealed())
            .finish_non_exhaustive()
    }
}
