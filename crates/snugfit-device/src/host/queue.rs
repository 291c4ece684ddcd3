//! The host device's ordered queue of copies, which any thread can work off.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};

use super::memory::{Array, Part};
use crate::backend::Words;

/// A thread that finds this many copies waiting does the oldest itself before adding its own.
const CAPACITY: usize = 1024;

/// A copy's place in the queue, counting from 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket(u64);

impl Ticket {
    pub(super) const NONE: Self = Self(0);
}

struct Job {
    target: Arc<RwLock<Array>>,
    source: Arc<Words>,
    part: Part<Vec<usize>>,
}

struct Waiting {
    jobs: VecDeque<Job>,
    issued: u64,
    closed: bool,
}

pub(super) struct Queue {
    waiting: Mutex<Waiting>,
    arrived: Condvar,
    /// Held from taking a job until it is counted as done, which keeps jobs in order.
    turn: Mutex<()>,
    done: AtomicU64,
}

impl Queue {
    pub(super) fn new() -> Self {
        let jobs = VecDeque::with_capacity(CAPACITY);
        Self {
            waiting: Mutex::new(Waiting { jobs, issued: 0, closed: false }),
            arrived: Condvar::new(),
            turn: Mutex::new(()),
            done: AtomicU64::new(0),
        }
    }

    pub(super) fn push(
        &self,
        target: &Arc<RwLock<Array>>,
        source: &Arc<Words>,
        part: Part<Vec<usize>>,
    ) -> Ticket {
        let job = Job { target: Arc::clone(target), source: Arc::clone(source), part };
        let mut waiting = self.waiting.lock();
        while waiting.jobs.len() == CAPACITY {
            let oldest = Ticket(waiting.issued + 1 - CAPACITY as u64);
            MutexGuard::unlocked(&mut waiting, || self.wait(oldest));
        }
        waiting.jobs.push_back(job);
        waiting.issued += 1;
        let ticket = Ticket(waiting.issued);
        drop(waiting);
        self.arrived.notify_one();
        ticket
    }

    #[inline]
    pub(super) fn is_done(&self, ticket: Ticket) -> bool {
        self.done.load(Ordering::Acquire) >= ticket.0
    }

    /// Returns when the ticket's copy is done, doing it and those before it if no one else is.
    #[inline]
    pub(super) fn wait(&self, ticket: Ticket) {
        while !self.is_done(ticket) {
            self.advance_towards(ticket);
        }
    }

    pub(super) fn wait_for_all(&self) {
        let last = Ticket(self.waiting.lock().issued);
        self.wait(last);
    }

    fn advance_towards(&self, ticket: Ticket) {
        let turn = self.turn.lock();
        let job = if self.is_done(ticket) { None } else { self.waiting.lock().jobs.pop_front() };
        if let Some(job) = job {
            job.target.write().receive(&job.source, &job.part);
            // The source must be its owner's alone by the time the copy counts as done.
            drop(job);
            self.done.fetch_add(1, Ordering::Release);
        }
        // A thread whose copy has just ended should not sit through the next one.
        MutexGuard::unlock_fair(turn);
    }

    /// The background thread: works the queue off until it is closed.
    pub(super) fn serve(&self) {
        let mut waiting = self.waiting.lock();
        while !waiting.closed {
            if waiting.jobs.is_empty() {
                self.arrived.wait(&mut waiting);
            } else {
                MutexGuard::unlocked(&mut waiting, || self.wait_for_all());
            }
        }
    }

    pub(super) fn close(&self) {
        self.waiting.lock().closed = true;
        self.arrived.notify_one();
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("done", &self.done).finish_non_exhaustive()
    }
}
